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
    pub accounts: Option<String>,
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
        contents.accounts.as_deref().map(str::as_bytes),
    ];
    for (name, text) in FILES.into_iter().zip(texts) {
        if let Err(cause) = write_new(&draft(folder, name), text) {
            remove_drafts(folder);
            return Err(Error::Write { path: folder.join(name), cause });
        }
    }
    for (name, text) in FILES.into_iter().zip(texts) {
        let path = folder.join(name);
        let placed = if text.is_some() { fs::rename(draft(folder, name), &path) } else { remove(&path) };
        placed.map_err(failed(&path))?;
    }
    Ok(())
}

/// One that cannot be removed does no harm: the next snapshot replaces it.
fn remove_drafts(folder: &Path) {
    for name in FILES {
        let _ = remove(&draft(folder, name));
    }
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
#[path = "../../../tests/unit/tools/snapshot/folder.rs"]
mod tests;
