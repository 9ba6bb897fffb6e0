//! The folder on disk. Nothing but an earlier snapshot is ever replaced, and only its owner can read it.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::Error;
use crate::tools::image::Manifest;
use crate::tools::image::folder::{ACCOUNTS_FILE, CONFIG_FILE, JOBS_FILE, SLOTS_FILE, SUBMITTERS_FILE};

/// In the order in which they are put in place. The manifest is first, so that a half-replaced folder is still ours.
const FILES: [&str; 6] = [Manifest::FILE, CONFIG_FILE, SLOTS_FILE, JOBS_FILE, SUBMITTERS_FILE, ACCOUNTS_FILE];
/// Follows a file's name until all files are complete.
const DRAFT: &str = ".snapshot-draft";

const FOLDER_MODE: u32 = 0o700;
const FILE_MODE: u32 = 0o600;
/// Marks a folder that many accounts share, such as `/tmp`.
const STICKY_BIT: u32 = 0o1000;

pub(super) struct Contents {
    pub manifest: Manifest,
    pub config: String,
    pub slots: Vec<u8>,
    pub jobs: Vec<u8>,
    pub submitters: Option<Vec<u8>>,
    pub history: Option<String>,
}

/// Passes a folder that is missing, is empty, or holds a snapshot and nothing else.
pub(super) fn check(folder: &Path) -> Result<(), Error> {
    let entries = match fs::read_dir(folder) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(()),
        entries => entries.map_err(failed(folder))?,
    };
    if fs::metadata(folder).map_err(failed(folder))?.permissions().mode() & STICKY_BIT != 0 {
        return Err(Error::Shared(folder.to_owned()));
    }
    let is_snapshot = matches!(Manifest::read(folder), Ok(Some(_)));
    for entry in entries {
        let file = entry.map_err(failed(folder))?.file_name().to_string_lossy().into_owned();
        let is_draft = file.strip_suffix(DRAFT).is_some_and(|name| FILES.contains(&name));
        if !(is_draft || is_snapshot && FILES.contains(&file.as_str())) {
            return Err(Error::Occupied { folder: folder.to_owned(), file });
        }
    }
    Ok(())
}

/// Writes every file beside its place first, so that a full disk leaves an earlier snapshot whole.
pub(super) fn write(folder: &Path, contents: &Contents) -> Result<(), Error> {
    check(folder)?;
    make_private(folder).map_err(failed(folder))?;
    let manifest =
        serde_json::to_string_pretty(&contents.manifest).map_err(|cause| failed(folder)(cause.into()))? + "\n";
    let texts = [
        Some(manifest.as_bytes()),
        Some(contents.config.as_bytes()),
        Some(&contents.slots[..]),
        Some(&contents.jobs[..]),
        contents.submitters.as_deref(),
        contents.history.as_deref().map(str::as_bytes),
    ];
    let files = || FILES.iter().zip(texts).map(|(name, text)| (folder.join(name), draft(folder, name), text));
    let drafted = files().try_for_each(|(path, draft, text)| write_new(&draft, text).map_err(failed(&path)));
    if drafted.is_err() {
        files().for_each(|(_, draft, _)| drop(remove(&draft)));
        return drafted;
    }
    files().try_for_each(|(path, draft, text)| {
        if text.is_some() { fs::rename(&draft, &path) } else { remove(&path) }.map_err(failed(&path))
    })
}

fn draft(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}{DRAFT}"))
}

/// The mode is set again because the folder may be an old one, and because the umask may have taken the owner's rights.
fn make_private(folder: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(FOLDER_MODE).create(folder)?;
    fs::set_permissions(folder, fs::Permissions::from_mode(FOLDER_MODE))
}

/// Never writes through a link that has the file's name.
fn write_new(path: &Path, text: Option<&[u8]>) -> io::Result<()> {
    remove(path)?;
    let Some(text) = text else { return Ok(()) };
    let mut file = fs::File::options().write(true).create_new(true).mode(FILE_MODE).open(path)?;
    file.set_permissions(fs::Permissions::from_mode(FILE_MODE))?;
    file.write_all(text)
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(()) } else { Err(cause) })
}

fn failed(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Write { path: path.to_owned(), cause }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn contents(time: u32, history: Option<&str>) -> Contents {
        Contents {
            manifest: Manifest { format: 1, time, ..Manifest::default() },
            config: format!("A = {time}\n"),
            slots: Vec::new(),
            jobs: Vec::new(),
            submitters: None,
            history: history.map(str::to_owned),
        }
    }

    fn names(folder: &Path) -> Vec<String> {
        let mut names: Vec<_> = fs::read_dir(folder).unwrap().map(|each| each.unwrap().file_name()).collect();
        names.sort();
        names.into_iter().map(|name| name.into_string().unwrap()).collect()
    }

    #[test]
    fn an_earlier_snapshot_is_replaced_whole() {
        let parent = tempfile::tempdir().unwrap();
        let folder = parent.path().join("a/b");
        write(&folder, &contents(1, Some("old"))).unwrap();
        fs::write(draft(&folder, "submitters.ads"), "left by a crash").unwrap();
        write(&folder, &contents(2, None)).unwrap();
        assert_eq!(names(&folder), ["condor_config", "jobs.ads", "slots.ads", "snapshot.json"]);
        assert_eq!(Manifest::read(&folder).unwrap().unwrap().time, 2);
    }

    #[test]
    fn a_folder_that_others_could_read_becomes_private_unless_they_share_it() {
        let folder = tempfile::tempdir().unwrap();
        let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o7777;
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o1777)).unwrap();
        assert!(matches!(write(folder.path(), &contents(1, None)), Err(Error::Shared(_))));
        assert_eq!(mode(folder.path()), 0o1777);
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
        write(folder.path(), &contents(1, Some("accounts"))).unwrap();
        assert_eq!(mode(folder.path()), 0o700);
        assert!(names(folder.path()).iter().all(|name| mode(&folder.path().join(name)) == 0o600));
    }

    #[test]
    fn nothing_else_is_touched() {
        for (is_snapshot, name) in [(false, "condor_config"), (false, "snapshot.json"), (true, "notes.txt")] {
            let folder = tempfile::tempdir().unwrap();
            if is_snapshot {
                write(folder.path(), &contents(1, None)).unwrap();
            }
            fs::write(folder.path().join(name), "mine").unwrap();
            let before = names(folder.path());
            assert!(
                matches!(write(folder.path(), &contents(2, None)), Err(Error::Occupied { file, .. }) if file == name)
            );
            assert_eq!(
                (names(folder.path()), fs::read_to_string(folder.path().join(name)).unwrap()),
                (before, "mine".into())
            );
        }
    }

    #[test]
    fn a_failure_leaves_the_earlier_snapshot() {
        let folder = tempfile::tempdir().unwrap();
        write(folder.path(), &contents(1, None)).unwrap();
        fs::create_dir(draft(folder.path(), "jobs.ads")).unwrap();
        assert!(matches!(write(folder.path(), &contents(2, None)), Err(Error::Write { .. })));
        assert_eq!(fs::read_to_string(folder.path().join("condor_config")).unwrap(), "A = 1\n");
        assert!(!draft(folder.path(), "condor_config").exists());
    }
}
