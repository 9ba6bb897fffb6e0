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
        match &mut file {
            Some(file) => _ = file.seek(SeekFrom::End(0))?,
            None => {
                _ = path.parent().filter(|folder| !folder.as_os_str().is_empty()).map(Path::metadata).transpose()?
            }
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
            let (held_now, named_now) = (held.get_ref().metadata()?, named.get_ref().metadata()?);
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
mod tests {
    use std::fs;
    use std::io::Write;

    use super::*;

    #[test]
    fn no_line_is_lost_or_repeated() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("MatchLog");
        let write = |text: &str| {
            File::options().append(true).create(true).open(&path).unwrap().write_all(text.as_bytes()).unwrap()
        };
        let rotate = || fs::rename(&path, folder.path().join("MatchLog.old")).unwrap();
        let read = |tail: &mut Tail| {
            let mut lines = Vec::new();
            tail.read(&mut |line| lines.push(line.to_owned())).unwrap();
            lines.join(" ")
        };
        let mut early = Tail::open(&path).unwrap();
        write("before\n");
        let mut tail = Tail::open(&path).unwrap();
        write("one\ntw");
        assert_eq!((read(&mut early), read(&mut tail)), ("before one".into(), "one".into()));
        write("o\n");
        rotate();
        assert_eq!(read(&mut tail), "two");
        write("three\n");
        assert_eq!(read(&mut tail), "three");
        for line in ["four\n", "five\n"] {
            write(line);
            rotate();
        }
        write("the sixth\n");
        assert_eq!(read(&mut tail), "four five the sixth");
        fs::write(&path, "seven\n").unwrap();
        assert_eq!((read(&mut tail), read(&mut tail)), ("seven".into(), String::new()));
        assert!(Tail::open(&folder.path().join("none/MatchLog")).is_err());
    }
}
