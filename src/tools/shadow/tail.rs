//! Follows a log by its name, through rotation and truncation.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The rest of a longer line is dropped.
const LONGEST_LINE: usize = 1 << 16;

pub(super) struct Tail {
    path: PathBuf,
    /// `None` until the log exists.
    file: Option<BufReader<File>>,
    /// A line whose end has not been written yet.
    partial: Vec<u8>,
}

impl Tail {
    /// Starts at the log's end. Its folder must exist, but the log need not.
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut file = open(path)?;
        if let Some(file) = &mut file {
            file.seek(SeekFrom::End(0))?;
        } else if let Some(folder) = path.parent().filter(|folder| !folder.as_os_str().is_empty()) {
            folder.metadata()?;
        }
        Ok(Self { path: path.to_owned(), file, partial: Vec::new() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Gives `take` each whole line that has been written since the last call.
    pub fn read(&mut self, take: &mut dyn FnMut(&str)) -> io::Result<()> {
        // Opened first: if this is a newer file, the writer has finished with the one that is held.
        let Some(named) = open(&self.path)? else { return self.drain(take) };
        if let Some(held) = &mut self.file {
            let held_now = held.get_ref().metadata()?;
            let named_now = named.get_ref().metadata()?;
            if held_now.ino() == named_now.ino() {
                if held_now.len() < held.stream_position()? {
                    held.rewind()?;
                    self.partial.clear();
                }
                return self.drain(take);
            }
            self.drain(take)?;
            // After two rotations, the file in between has the old name.
            if let Some(old) = open(&self.path.with_added_extension("old"))? {
                let old_now = old.get_ref().metadata()?;
                if ![held_now.ino(), named_now.ino()].contains(&old_now.ino()) && held_now.nlink() == 0 {
                    self.file = Some(old);
                    self.drain(take)?;
                }
            }
        }
        self.file = Some(named);
        self.drain(take)
    }

    fn drain(&mut self, take: &mut dyn FnMut(&str)) -> io::Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        while file.by_ref().take(LONGEST_LINE as u64).read_until(b'\n', &mut self.partial)? > 0 {
            if self.partial.ends_with(b"\n") {
                take(String::from_utf8_lossy(&self.partial).trim_end());
                self.partial.clear();
            }
            self.partial.truncate(LONGEST_LINE);
        }
        Ok(())
    }
}

fn open(path: &Path) -> io::Result<Option<BufReader<File>>> {
    match File::open(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        file => file.map(BufReader::new).map(Some),
    }
}

#[cfg(test)]
#[path = "../../../tests/unit/tools/shadow/tail.rs"]
mod tests;
