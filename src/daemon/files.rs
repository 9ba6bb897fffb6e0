//! The small files that the daemon writes for others to read.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tracing::warn;

/// Writes a file so that no reader ever sees a part of it.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    // This may run as root in a folder that others can write, so a draft that is there already is never opened.
    let _ = std::fs::remove_file(&draft);
    File::create_new(&draft)?.write_all(text.as_bytes())?;
    std::fs::rename(draft, path)
}

/// A pid or address file, which is removed when the daemon ends.
#[derive(Debug, Default)]
pub struct TransientFile(Option<PathBuf>);

impl TransientFile {
    /// Puts `text` at `path`, or nowhere. As in stock, a failure costs only a warning.
    pub fn post(&mut self, path: Option<&Path>, text: &str) {
        if self.0.as_deref() != path {
            *self = Self(None);
        }
        let Some(path) = path else { return };
        match replace(path, text) {
            Ok(()) => self.0 = Some(path.to_owned()),
            Err(error) => warn!("WARNING: cannot write {}: {error}", path.display()),
        }
    }
}

impl Drop for TransientFile {
    fn drop(&mut self) {
        if let Some(path) = &self.0 {
            let _ = std::fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_in_the_drafts_place_is_not_followed() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        let other = folder.path().join("other");
        std::fs::write(&other, "kept").unwrap();
        std::os::unix::fs::symlink(&other, folder.path().join("file.new")).unwrap();
        replace(&path, "text").unwrap();
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "text");
        assert_eq!(std::fs::read_to_string(&other).unwrap(), "kept");
    }

    #[test]
    fn a_notice_moves_and_goes_with_its_owner() {
        let folder = tempfile::tempdir().unwrap();
        let first = folder.path().join("first");
        let second = folder.path().join("second");
        let mut notice = TransientFile::default();
        notice.post(Some(&first), "a");
        notice.post(Some(&second), "b");
        notice.post(Some(&second), "c");
        assert!(!first.exists());
        assert_eq!(std::fs::read_to_string(&second).unwrap(), "c");
        drop(notice);
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
