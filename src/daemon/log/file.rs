//! A log's file: its buffer, its rotation, and what happens when it cannot be written.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jiff::tz::TimeZone;

use super::line::{Header, Kind, Line, since_1970};
use super::{Limit, Output, Settings};

const BUFFER: usize = 128 << 10;

pub struct LogFile {
    file: File,
    /// None for a device or a standard stream, which is neither rotated nor reopened.
    path: Option<PathBuf>,
    header: Header,
    limit: Limit,
    old_files: usize,
    /// Whole lines only, so that another process that appends to the file never splits one.
    buffer: Vec<u8>,
    /// Of the file, without the buffer.
    length: u64,
    /// What of the length does not count toward the limit, after a rotation has failed.
    excused: u64,
    /// The time of the file's last line, in seconds.
    last_line: u64,
    loss: Option<Loss>,
}

/// Lines that could not be written, to be reported when writing works again.
struct Loss {
    lines: usize,
    cause: io::Error,
    /// The file ends in the middle of a line.
    is_torn: bool,
}

fn append_to(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).mode(0o644).open(path)
}

impl LogFile {
    pub fn open(path: &Path, output: &Output, settings: &Settings, zone: TimeZone, is_start: bool) -> io::Result<Self> {
        let file = append_to(path)?;
        let is_regular = file.metadata()?.is_file();
        if is_regular && is_start && output.truncate {
            file.set_len(0)?;
        }
        let metadata = file.metadata()?;
        Ok(Self {
            path: is_regular.then(|| std::path::absolute(path)).transpose()?,
            limit: if is_regular { output.limit } else { Limit::None },
            old_files: output.old_files,
            length: metadata.len(),
            last_line: since_1970(metadata.modified()?).as_secs(),
            ..Self::new(file, settings, zone)
        })
    }

    pub fn stream(stream: impl AsFd, settings: &Settings, zone: TimeZone) -> io::Result<Self> {
        Ok(Self::new(stream.as_fd().try_clone_to_owned()?.into(), settings, zone))
    }

    fn new(file: File, settings: &Settings, zone: TimeZone) -> Self {
        let header = Header::new(settings, zone, file.as_raw_fd());
        Self {
            file,
            path: None,
            header,
            limit: Limit::None,
            old_files: 1,
            buffer: Vec::new(),
            length: 0,
            excused: 0,
            last_line: 0,
            loss: None,
        }
    }

    pub fn write(&mut self, line: Line<'_>) {
        if self.is_due(line.time.as_secs()) {
            // Another process may have rotated the file first.
            self.flush();
            if self.is_due(line.time.as_secs()) {
                self.rotate(line);
            }
        }
        self.last_line = self.last_line.max(line.time.as_secs());
        self.header.render(line, &mut self.buffer);
        if self.buffer.len() >= BUFFER {
            self.flush();
        }
    }

    fn is_due(&self, now: u64) -> bool {
        let length = self.length + self.buffer.len() as u64;
        match self.limit {
            Limit::None => false,
            Limit::Bytes(most) => length.saturating_sub(self.excused) >= most,
            Limit::Seconds(period) => {
                now > self.last_line && length > 0 && self.header.period_start(now, period) > self.last_line
            }
        }
    }

    pub fn flush(&mut self) {
        if self.buffer.is_empty() {
            return;
        }
        self.follow_path();
        let mut bytes = std::mem::take(&mut self.buffer);
        if let Some(loss) = self.loss.take()
            && let Err(cause) = self.report(&loss)
        {
            self.loss = Some(Loss { lines: loss.lines + count_lines(&bytes), cause, ..loss });
        } else if let Err((written, cause)) = self.write_through(&bytes) {
            let is_torn = bytes[..written].last().is_some_and(|last| *last != b'\n');
            self.loss = Some(Loss { lines: count_lines(&bytes[written..]), cause, is_torn });
        }
        bytes.clear();
        self.buffer = bytes;
    }

    fn report(&mut self, loss: &Loss) -> io::Result<()> {
        let text = format!("WARNING: {} lines could not be written to this log: {}", loss.lines, loss.cause);
        let mut bytes = if loss.is_torn { vec![b'\n'] } else { Vec::new() };
        self.header.render(Line { kind: Kind::REMARK, time: since_1970(SystemTime::now()), text: &text }, &mut bytes);
        self.write_through(&bytes).map_err(|(_, cause)| cause)
    }

    /// On failure, also says how much was written.
    fn write_through(&mut self, bytes: &[u8]) -> Result<(), (usize, io::Error)> {
        let mut written = 0;
        while written < bytes.len() {
            match self.file.write(&bytes[written..]) {
                Ok(0) => return Err((written, io::ErrorKind::WriteZero.into())),
                Ok(count) => (written, self.length) = (written + count, self.length + count as u64),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err((written, error)),
            }
        }
        Ok(())
    }

    /// Goes over to the file that has the log's name now, in case a second negotiator or logrotate has moved ours.
    fn follow_path(&mut self) {
        let Some(path) = &self.path else { return };
        let identity = |metadata: io::Result<fs::Metadata>| metadata.ok().map(|file| (file.dev(), file.ino()));
        if identity(path.metadata()) != identity(self.file.metadata())
            && let Ok(file) = append_to(path)
        {
            (self.file, self.excused) = (file, 0);
        }
        self.length = self.file.metadata().map_or(self.length, |file| file.len());
    }

    fn rotate(&mut self, next: Line<'_>) {
        let Some(path) = self.path.clone() else { return };
        let now = next.time.as_secs();
        let (why, time) = match self.limit {
            Limit::Seconds(period) => {
                let start = self.header.period_start(self.last_line, period);
                (
                    format!("{period} sec, length = {}", self.header.period_start(now, period).saturating_sub(start)),
                    start,
                )
            }
            Limit::Bytes(most) => (format!("{most} bytes, length = {}", self.length), now),
            Limit::None => return,
        };
        let old = self.old_name(&path, time);
        self.remark(next, &format!("MaxLog = {why}"));
        self.remark(next, &format!("Saving log file to \"{}\"", old.display()));
        match fs::rename(&path, &old) {
            Ok(()) => {
                self.remark(next, &format!("Now in new log file {}", path.display()));
                remove_oldest(&path, self.old_files);
            }
            Err(error) => {
                self.remark(next, &format!("WARNING: Failed to rotate old log into file {}: {error}", old.display()));
                self.excused = self.length;
            }
        }
    }

    fn remark(&mut self, next: Line<'_>, text: &str) {
        self.header.render(next.remark(text), &mut self.buffer);
        self.flush();
    }

    fn old_name(&self, path: &Path, time: u64) -> PathBuf {
        if self.old_files <= 1 {
            return path.with_added_extension("old");
        }
        let dated = |time| path.with_added_extension(self.header.local_time("%Y%m%dT%H%M%S", time));
        // We can fill several files in a second, and each must sort after those before it.
        let newest = dated_files(path).pop();
        (time..time + 86_400).map(dated).find(|name| Some(name) > newest.as_ref()).unwrap_or_else(|| dated(time))
    }

    /// Renews the modification time. Under a limit in time that would make an old file pass for a current one.
    pub fn touch(&self) {
        if self.path.is_some() && !matches!(self.limit, Limit::Seconds(_)) {
            let _ = self.file.set_modified(SystemTime::now());
        }
    }
}

fn count_lines(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count()
}

/// The rotated files that have a time in their names, oldest first.
fn dated_files(path: &Path) -> Vec<PathBuf> {
    let is_time = |suffix: &[u8]| {
        suffix.len() == 15
            && suffix.iter().enumerate().all(|(at, c)| if at == 8 { *c == b'T' } else { c.is_ascii_digit() })
    };
    let is_dated = |file: &PathBuf| {
        file.file_stem() == path.file_name()
            && file.extension().is_some_and(|suffix| is_time(suffix.as_encoded_bytes()))
    };
    let entries = path.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
    let mut files: Vec<PathBuf> = entries.map(|entry| entry.path()).filter(is_dated).collect();
    files.sort();
    files
}

fn remove_oldest(path: &Path, keep: usize) {
    if keep > 1 {
        let undated = Some(path.with_added_extension("old")).filter(|old| old.exists());
        let files: Vec<PathBuf> = undated.into_iter().chain(dated_files(path)).collect();
        for file in files.iter().rev().skip(keep) {
            // One that cannot be removed is tried again at the next rotation.
            let _ = fs::remove_file(file);
        }
    }
}
