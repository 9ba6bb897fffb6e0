//! Which lines go where.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Fields, Selection};

/// All the logs. The default sends the main log's usual lines to standard error.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// NegotiatorLog.
    pub main: Output,
    /// MatchLog, and the file of any other category.
    pub others: Vec<Output>,
    /// What each line's header has besides the time.
    pub fields: Fields,
    /// The header's time, for `strftime`.
    pub time_format: String,
    /// How often the main log's modification time is renewed, to show that the daemon lives.
    pub touch_interval: Duration,
}

/// One log.
#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    /// Where its lines go.
    pub destination: Destination,
    /// Which lines it takes.
    pub selection: Selection,
    /// When a file is rotated.
    pub limit: Limit,
    /// How many rotated files are kept.
    pub old_files: usize,
    /// Whether a file is emptied when the daemon starts.
    pub truncate: bool,
}

/// Where a log's lines go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    /// A file, appended to.
    File(PathBuf),
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
    /// The system logger that listens on this socket.
    Syslog(PathBuf),
}

/// When a file is rotated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// Never.
    None,
    /// When it holds this many bytes.
    Bytes(u64),
    /// At each multiple of this many seconds, in local time.
    Seconds(u64),
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            main: Output {
                destination: Destination::Stderr,
                selection: Selection::BASIC,
                limit: Limit::None,
                old_files: 1,
                truncate: false,
            },
            others: Vec::new(),
            fields: Fields::default(),
            time_format: "%m/%d/%y %H:%M:%S".into(),
            touch_interval: Duration::from_secs(60),
        }
    }
}

impl Settings {
    /// For `-t`: the main log goes to standard error, and no file is written.
    pub fn to_stderr(&mut self) {
        self.main.destination = Destination::Stderr;
        self.others.clear();
    }

    /// For `-a`: adds a dot and `text` to the main log's name.
    pub fn append_to_name(&mut self, text: &str) {
        if let Destination::File(path) = &mut self.main.destination {
            path.as_mut_os_string().push(format!(".{text}"));
        }
    }

    /// The main log's file, if it has one.
    pub fn main_path(&self) -> Option<&Path> {
        match &self.main.destination {
            Destination::File(path) => Some(path),
            _ => None,
        }
    }

    /// The start-up line that lists the main log's categories.
    pub fn categories_line(&self) -> String {
        format!("Daemon Log is logging: {}", self.main.selection)
    }

    pub(super) fn outputs(&self) -> impl Iterator<Item = &Output> {
        std::iter::once(&self.main).chain(&self.others)
    }
}
