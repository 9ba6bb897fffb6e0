//! The file, as its one writer has it.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use nix::sys::statvfs::fstatvfs;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};
use tracing::warn;

use super::entry::{Entry, SeriesIds, run};
use super::{APPLICATION_ID, FORMAT, Settings, beside, prune};
use crate::daemon::accountant_file::lock::{LockedFolder, lock_alone};
use engine::explain::Scores;
use engine::plan::{FinishedJob, JobSize};

const PAGE_SIZE: u64 = 4096;
/// The part of the bound that is left for SQLite's write-ahead log is an eighth, and at most this.
const LARGEST_LOG: u64 = 64 << 20;
/// The file does not grow into the last twentieth of its disk, or the last so many bytes: HTCondor's daemons exit when
/// they cannot log.
const LARGEST_RESERVE: u64 = 256 << 20;
/// A file of up to this size is checked whole when it is opened.
const LARGEST_CHECKED: u64 = 64 << 20;
/// From how many jobs a new process learns run times.
const MOST_FINISHED_JOBS: i64 = 100_000;
/// Another program may hold the lock for a moment.
const LOCK_WAIT: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
pub(super) enum StoreError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
    #[error("another negotiator writes it, so give each its own NEGOTIATOR_HISTORY_FILE")]
    Taken,
    #[error("it is another program's database")]
    Foreign,
    #[error("it has format {0}, which only a later release writes")]
    LaterFormat(i32),
    #[error("it has been removed or replaced")]
    Replaced,
    #[error("a reader has kept it open for too long")]
    HeldByReader,
    #[error("what runs now does not fit into NEGOTIATOR_HISTORY_MAX_SIZE")]
    TooSmall,
}

impl StoreError {
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Sql(error) if is_damage(error))
    }
}

fn is_damage(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
}

pub(super) struct Store {
    pub settings: Settings,
    connection: Connection,
    series: SeriesIds,
    inode: u64,
    /// It comes after the connection, so that the lock is given up last.
    folder: LockedFolder,
}

impl Store {
    /// Opens the file or begins one, and gives the time to which it reaches. What was open then has ended there.
    pub fn open(settings: &Settings, now: i64) -> Result<(Self, i64), StoreError> {
        let path = &settings.path;
        let folder = LockedFolder(File::open(path.parent().filter(|it| *it != "").unwrap_or(Path::new(".")))?);
        if !lock_alone(&folder.0, path.file_name().unwrap_or_default()).unwrap_or(true) {
            return Err(StoreError::Taken);
        }
        let is_small = fs::metadata(path).is_ok_and(|file| file.len() <= LARGEST_CHECKED);
        if is_small && is_damaged(path) {
            set_aside(path, now)?;
        }
        let (connection, end) = match connect(path) {
            Err(error) if error.is_damage() => {
                set_aside(path, now)?;
                connect(path)?
            }
            other => other?,
        };
        let inode = fs::metadata(path)?.ino();
        Ok((Self { settings: settings.clone(), connection, series: SeriesIds::default(), inode, folder }, end))
    }

    /// Commits the entries, and takes each out of the list once it is safe.
    pub fn write(&mut self, entries: &mut Vec<Entry>, now: i64) -> Result<(), StoreError> {
        if fs::metadata(&self.settings.path).map(|file| file.ino()).ok() != Some(self.inode) {
            return Err(StoreError::Replaced);
        }
        if self.settings.detail_days == 0 {
            entries.retain(|entry| !entry.is_detail());
        }
        // A transaction must fit into the log's part of the bound, even if each entry changes pages of its own.
        let most = (self.log_limit() / PAGE_SIZE / 4) as usize;
        let mut written = 0;
        let outcome = entries.chunks(most).try_for_each(|some| {
            self.write_at_once(some, now)?;
            written += some.len();
            Ok(())
        });
        entries.drain(..written);
        entries.shrink_to(1000);
        // The entries are safe in the log, whether or not this works.
        let _ = self.checkpoint();
        outcome
    }

    /// Sums up the hours before `settled`, and removes what is too old. This was last done `period` seconds ago.
    pub fn tidy(&mut self, now: i64, settled: i64, period: i64) -> Result<(), StoreError> {
        // Each series that is still in use then has its time renewed.
        self.series.clear();
        self.make_room(now)?;
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        prune::roll_up(&transaction, settled)?;
        prune::by_age(&transaction, &self.settings, now, period)?;
        transaction.commit()?;
        self.checkpoint()
    }

    /// The last jobs that ran to their end, oldest first.
    pub fn finished_jobs(&self) -> Result<Vec<FinishedJob>, StoreError> {
        let sql = "SELECT submitter, cores, gpus, end - start FROM (
                       SELECT * FROM jobs WHERE ending = 'left' AND cores IS NOT NULL ORDER BY start DESC LIMIT ?
                   ) ORDER BY end";
        let mut select = self.connection.prepare(sql)?;
        let jobs = select.query_map([MOST_FINISHED_JOBS], |row| {
            let size = JobSize::new(row.get(1)?, row.get(2)?);
            Ok(FinishedJob { submitter: row.get(0)?, size, seconds: row.get(3)?, limit: None })
        })?;
        Ok(jobs.collect::<Result<_, _>>()?)
    }

    /// The start estimates that earlier processes have scored.
    pub fn scores(&self) -> Result<Scores, StoreError> {
        Ok(Scores::of(super::estimates::read(&self.connection, i64::MIN, i64::MAX)?))
    }

    /// Gives up a damaged file.
    pub fn set_aside(self, now: i64) -> Result<(), StoreError> {
        self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        drop(self.connection);
        Ok(set_aside(&self.settings.path, now)?)
    }

    fn write_at_once(&mut self, entries: &[Entry], now: i64) -> Result<(), StoreError> {
        self.make_room(now)?;
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let written = entries.iter().try_for_each(|entry| entry.write(&transaction, &mut self.series));
        written.and_then(|()| transaction.commit()).inspect_err(|_| self.series.clear())?;
        Ok(())
    }

    /// Moves the log into the file, so that a copy of that alone is whole.
    fn checkpoint(&self) -> Result<(), StoreError> {
        Ok(self.connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")?)
    }

    fn log_limit(&self) -> u64 {
        (self.settings.max_size / 8).min(LARGEST_LOG)
    }

    fn log_size(&self) -> u64 {
        fs::metadata(beside(&self.settings.path, "-wal")).map_or(0, |log| log.len())
    }

    /// If it is half full.
    fn empty_log(&self) -> Result<(), StoreError> {
        if self.log_size() > self.log_limit() / 2 {
            self.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
            if self.log_size() > self.log_limit() / 2 {
                return Err(StoreError::HeldByReader);
            }
        }
        Ok(())
    }

    fn pages(&self, pragma: &str) -> rusqlite::Result<u64> {
        self.connection.pragma_query_value(None, pragma, |row| row.get::<_, u32>(0).map(u64::from))
    }

    /// Removes the oldest rows until a tenth of the bound is free, and has SQLite refuse to grow beyond the bound.
    fn make_room(&mut self, now: i64) -> Result<(), StoreError> {
        self.empty_log()?;
        let most = (self.settings.max_size - self.log_limit()) / PAGE_SIZE;
        let wanted = most - most / 10;
        while self.pages("page_count")? - self.pages("freelist_count")? > wanted {
            self.series.clear();
            let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            if !prune::oldest(&transaction, wanted * PAGE_SIZE, now)? {
                return Err(StoreError::TooSmall);
            }
            transaction.commit()?;
            self.empty_log()?;
        }
        // The bound has been lowered.
        while self.pages("page_count")? > most {
            let step = self.log_limit() / PAGE_SIZE / 4;
            self.connection.pragma(None, "incremental_vacuum", step as i64, |_| Ok(()))?;
            self.empty_log()?;
            if self.pages("freelist_count")? == 0 {
                break;
            }
        }
        let disk = fstatvfs(&self.folder.0).map_err(io::Error::from)?;
        let reserve = (disk.blocks() * disk.fragment_size() / 20).min(LARGEST_RESERVE);
        let free = (disk.blocks_available() * disk.fragment_size()).saturating_sub(reserve);
        let allowed = if disk.blocks() == 0 { most } else { most.min(self.pages("page_count")? + free / PAGE_SIZE) };
        Ok(self.connection.pragma_update(None, "max_page_count", allowed.min(u32::MAX.into()) as i64)?)
    }
}

/// Gives the time to which the file reaches too.
fn connect(path: &Path) -> Result<(Connection, i64), StoreError> {
    // SQLite would let everybody read it, and gives its other files the mode of this one.
    match OpenOptions::new().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
        _ => {}
    }
    let mut connection = open_existing(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.set_prepared_statement_cache_capacity(64);
    let number = |pragma| connection.pragma_query_value(None, pragma, |row| row.get::<_, i32>(0));
    let is_new = number("schema_version")? == 0 || !has_tables(&connection)?;
    match (number("application_id")?, number("user_version")?) {
        _ if is_new => connection.execute_batch(&format!("PRAGMA page_size = {PAGE_SIZE}; PRAGMA auto_vacuum = 2"))?,
        (APPLICATION_ID, FORMAT) => {}
        (APPLICATION_ID, format) => return Err(StoreError::LaterFormat(format)),
        _ => return Err(StoreError::Foreign),
    }
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY")?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if is_new {
        transaction.execute_batch(include_str!("schema.sql"))?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", FORMAT)?;
    }
    let last_span = "SELECT coalesce((SELECT end FROM coverage ORDER BY start DESC LIMIT 1), 0)";
    let end: i64 = transaction.query_one(last_span, [], |row| row.get(0))?;
    run(&transaction, "UPDATE verdicts SET end = max(start, ?) WHERE end IS NULL", [end])?;
    for table in ["claims", "jobs"] {
        run(&transaction, &format!("UPDATE {table} SET end = max(start, ?), ending = 'gap' WHERE end IS NULL"), [end])?;
    }
    transaction.commit()?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    Ok((connection, end))
}

fn has_tables(connection: &Connection) -> rusqlite::Result<bool> {
    connection.query_one("SELECT EXISTS (SELECT 1 FROM sqlite_schema)", [], |row| row.get(0))
}

/// Closing it writes nothing, since the file may turn out to be damaged.
fn open_existing(path: &Path, access: OpenFlags) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.busy_timeout(LOCK_WAIT)?;
    Ok(connection)
}

/// Reads the whole file. One that cannot be read at all, because it is locked say, is not damaged.
pub(super) fn is_damaged(path: &Path) -> bool {
    let check =
        |connection: Connection| connection.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0));
    match open_existing(path, OpenFlags::SQLITE_OPEN_READ_ONLY).and_then(check) {
        Ok(finding) => finding != "ok",
        Err(error) => is_damage(&error),
    }
}

/// Renames the file and its log.
fn set_aside(path: &Path, now: i64) -> io::Result<()> {
    let names = (now..).map(|time| beside(path, &format!(".damaged-{time}")));
    let aside = names.take(1000).find(|name| !name.exists()).ok_or(ErrorKind::AlreadyExists)?;
    for suffix in ["-wal", "-shm", ""] {
        match fs::rename(beside(path, suffix), beside(&aside, suffix)) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    warn!("WARNING: the history {} is damaged. It is now {}, and a new one begins", path.display(), aside.display());
    Ok(())
}
