//! `Accountantnew.log` on disk: the daemon's only state, in stock's format.

#[cfg(test)]
#[path = "../../../tests/unit/daemon/accountant_file/crash_tests.rs"]
mod crash_tests;
pub(super) mod lock;
#[cfg(test)]
#[path = "../../../tests/unit/daemon/accountant_file/tests.rs"]
mod tests;

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use tracing::{error, info, warn};

use self::lock::LockedFolder;
use engine::fairshare::{self, Accountant, Damage, Header, Journal, Loss};
use sys::lock;

/// Unlike a wrong path or permission, these are no mistake in setting the daemon up.
const DISK_TROUBLES: [ErrorKind; 4] =
    [ErrorKind::StorageFull, ErrorKind::QuotaExceeded, ErrorKind::FileTooLarge, ErrorKind::ReadOnlyFilesystem];

/// Where the file is, and how large it may grow.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Settings {
    /// `ACCOUNTANT_DATABASE_FILE`.
    pub path: PathBuf,
    /// `MAX_ACCOUNTANT_DATABASE_SIZE`: bytes at which it is compacted, unless that would not halve it.
    pub max_size: u64,
}

/// Why the accountant's file cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    /// The system refused.
    #[error("cannot {action} the accountant's file {}: {source}", path.display())]
    Io {
        /// What was tried.
        action: &'static str,
        /// The file.
        path: PathBuf,
        /// The system's reason.
        source: io::Error,
    },
    /// Reading on would lose history.
    #[error(
        "in the accountant's file {}, {damage}. The file is untouched. Copy it, then mend or delete line {}; or \
         restore a backup; or move it away to start without history",
        path.display(), damage.line
    )]
    Damaged {
        /// The file.
        path: PathBuf,
        /// Where and how.
        damage: Damage,
    },
    /// Another daemon has it.
    #[error(
        "another negotiator is using the accountant's file {}. Stop it, or give each its own ACCOUNTANT_DATABASE_FILE",
        .0.display()
    )]
    InUse(PathBuf),
}

/// Reads a file without locking or changing it.
pub fn load(path: &Path, settings: fairshare::Settings) -> Result<Accountant, FileError> {
    let bytes = fs::read(path).map_err(failed_to("read", path))?;
    Ok(Accountant::restore(settings, replay(path, &bytes)?))
}

/// The accountant, and the file that it is kept in.
#[derive(Debug)]
pub struct AccountantFile {
    accountant: Mutex<Accountant>,
    /// Locked before `accountant`, so that changes reach the disk in the order in which they were taken.
    disk: Mutex<Disk>,
}

impl AccountantFile {
    /// Locks and loads the file, or makes it; brings priorities up to `now`; and compacts it.
    pub fn open(file: &Settings, settings: fairshare::Settings, now: i64) -> Result<Self, FileError> {
        // A symbolic link must outlive compaction, and lead to the same lock as its target.
        let path = fs::canonicalize(&file.path).unwrap_or_else(|_| file.path.clone());
        let folder = lock_folder(&path)?;
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read.map_err(failed_to("read", &path))?,
        };
        if bytes.is_empty() {
            info!("The accountant's file {} is missing or empty: starting without history", path.display());
        }
        let journal = replay(&path, &bytes)?;
        if journal.losses.iter().any(|loss| !matches!(loss, Loss::Unfinished(_))) {
            let copy = beside(&path, &format!(".damaged.{now}"));
            write_new(&copy, &bytes).map_err(failed_to("keep a copy of", &path))?;
            warn!("The accountant's file as it was is kept in {}", copy.display());
        }
        let header = journal.header.unwrap_or(Header { sequence: 0, created_at: now });
        let mut accountant = Accountant::restore(settings, journal);
        accountant.update_priorities(now);
        let accountant = Mutex::new(accountant);
        let mut disk = Disk { path, folder, header, max_size: file.max_size, compacted_size: 0, open: None };
        match disk.compact(&accountant) {
            // The history has been read, and the pool must not stand still until the disk is mended.
            Err(cause) if DISK_TROUBLES.contains(&cause.kind()) => disk.complain(&cause),
            other => other.map_err(failed_to("write", &disk.path))?,
        }
        Ok(Self { accountant, disk: Mutex::new(disk) })
    }

    /// The accountant, to hand to a cycle.
    pub fn accountant(&self) -> &Mutex<Accountant> {
        &self.accountant
    }

    /// The accountant, locked.
    pub fn lock(&self) -> MutexGuard<'_, Accountant> {
        lock(&self.accountant)
    }

    /// Takes a new policy and size limit. The file stays where it is until a restart.
    pub fn reconfigure(&self, file: &Settings, settings: fairshare::Settings, now: i64) {
        lock(&self.disk).max_size = file.max_size;
        self.lock().reconfigure(settings, now);
    }

    /// Writes and syncs what has changed, if anything matters yet. A failure is logged, and made good by a later call.
    pub fn save(&self) {
        self.write(false);
    }

    /// Like [`Self::save`], but also writes priorities that have merely aged. For shutdown.
    pub fn save_all(&self) {
        self.write(true);
    }

    /// Writes the notes that have changed, so that they outlive this process. It does not wait for the disk.
    pub fn append_notes(&self) {
        let mut disk = lock(&self.disk);
        disk.append_notes(&self.accountant).unwrap_or_else(|cause| disk.complain(&cause));
    }

    /// Makes good a failed write, if there was one. It may be called every second, so failing again is not logged.
    pub fn retry(&self) {
        let mut disk = lock(&self.disk);
        if disk.open.is_none() {
            let _ = disk.save(&self.accountant, false);
        }
    }

    fn write(&self, all: bool) {
        let mut disk = lock(&self.disk);
        disk.save(&self.accountant, all).unwrap_or_else(|cause| disk.complain(&cause));
    }
}

#[derive(Debug)]
struct Disk {
    path: PathBuf,
    folder: LockedFolder,
    header: Header,
    max_size: u64,
    compacted_size: u64,
    /// `None` after a failure: the file may then end in half a transaction, and must be replaced whole.
    open: Option<File>,
}

impl Disk {
    fn save(&mut self, accountant: &Mutex<Accountant>, all: bool) -> io::Result<()> {
        let Some(mut file) = self.open.take() else {
            self.compact(accountant)?;
            info!("The accountant's file {} is up to date again", self.path.display());
            return Ok(());
        };
        let Some(size) = self.size_if_untouched(&mut file)? else { return self.compact(accountant) };
        // The changes go first, so that nothing depends on the room for a second copy.
        let is_large = size > self.max_size.max(2 * self.compacted_size);
        let mut accountant = lock(accountant);
        let changes = (all || is_large || accountant.is_due_for_saving()).then(|| accountant.take_changes());
        let snapshot = is_large.then(|| accountant.take_snapshot(self.next_header()));
        drop(accountant);
        if let Some(changes) = changes {
            file.write_all(changes.as_bytes())?;
            file.sync_data()?;
        }
        self.open = Some(file);
        match snapshot.map_or(Ok(()), |text| self.replace(&text)) {
            Err(cause) if self.open.is_some() => {
                let path = self.path.display();
                warn!("Cannot compact the accountant's file {path}: {cause}. It is tried again at twice the size");
                self.compacted_size = size;
                Ok(())
            }
            other => other,
        }
    }

    /// After a failure this waits for the next [`Self::save`], since each try writes the whole file.
    fn append_notes(&mut self, accountant: &Mutex<Accountant>) -> io::Result<()> {
        let Some(mut file) = self.open.take() else { return Ok(()) };
        if self.size_if_untouched(&mut file)?.is_none() {
            return self.compact(accountant);
        }
        let changes = lock(accountant).take_changed_notes();
        file.write_all(changes.unwrap_or_default().as_bytes())?;
        self.open = Some(file);
        Ok(())
    }

    /// `None`, with a warning, if another program has changed or replaced the file.
    fn size_if_untouched(&self, file: &mut File) -> io::Result<Option<u64>> {
        let ours = file.metadata()?;
        let is_ours = |named: fs::Metadata| (named.dev(), named.ino()) == (ours.dev(), ours.ino());
        if !fs::metadata(&self.path).is_ok_and(is_ours) || ours.len() != io::Seek::stream_position(file)? {
            warn!("Another program changed the accountant's file {}; writing it again", self.path.display());
            return Ok(None);
        }
        Ok(Some(ours.len()))
    }

    fn compact(&mut self, accountant: &Mutex<Accountant>) -> io::Result<()> {
        let text = lock(accountant).take_snapshot(self.next_header());
        self.replace(&text)
    }

    fn next_header(&self) -> Header {
        Header { sequence: self.header.sequence.saturating_add(1), ..self.header }
    }

    /// Puts `text` in the file's place, in one step.
    fn replace(&mut self, text: &str) -> io::Result<()> {
        let temporary = beside(&self.path, ".tmp");
        let written = write_new(&temporary, text.as_bytes());
        let file = written.and_then(|file| fs::rename(&temporary, &self.path).map(|()| file)).inspect_err(|_| {
            // On a full disk, the half-written copy holds the space that the next try needs.
            let _ = fs::remove_file(&temporary);
        })?;
        self.open = None;
        self.folder.0.sync_all()?;
        (self.header, self.compacted_size, self.open) = (self.next_header(), text.len() as u64, Some(file));
        Ok(())
    }

    fn complain(&self, cause: &io::Error) {
        error!(
            "Cannot write the accountant's file {}: {cause}. Accounting goes on in memory, and the write is tried \
             again after each cycle",
            self.path.display()
        );
    }
}

fn replay(path: &Path, bytes: &[u8]) -> Result<Journal, FileError> {
    let journal = Journal::read(bytes).map_err(|damage| FileError::Damaged { path: path.to_owned(), damage })?;
    for loss in &journal.losses {
        warn!("WARNING: the accountant's file {}: {loss}", path.display());
    }
    Ok(journal)
}

/// Opens the file's folder, with the lock.
fn lock_folder(path: &Path) -> Result<LockedFolder, FileError> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let folder = File::open(parent).map_err(failed_to("open the folder of", path))?;
    match lock::lock_alone(&folder, path.file_name().unwrap_or_default()) {
        Ok(true) => {}
        Ok(false) => return Err(FileError::InUse(path.to_owned())),
        Err(cause) => warn!("Cannot lock {}: {cause}. Make sure that no other negotiator uses it", path.display()),
    }
    Ok(LockedFolder(folder))
}

fn write_new(path: &Path, bytes: &[u8]) -> io::Result<File> {
    let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    Ok(file)
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn failed_to(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> FileError {
    move |source| FileError::Io { action, path: path.to_owned(), source }
}
