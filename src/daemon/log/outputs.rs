//! The open logs, and the routing of a line to those that take it.

use std::io;

use jiff::tz::TimeZone;

use super::file::LogFile;
use super::line::Line;
use super::syslog::Syslog;
use super::{Destination, LogError, Output, Selection, Settings};

enum Sink {
    File(Box<LogFile>),
    Syslog(Syslog),
}

/// The main log is the first.
pub struct Outputs(Vec<(Selection, Sink)>);

impl Outputs {
    pub fn open(settings: &Settings, zone: &TimeZone, is_start: bool) -> Result<Self, LogError> {
        let open = |output: &Output| {
            let file = |opened: io::Result<LogFile>| opened.map(|file| Sink::File(Box::new(file)));
            let (sink, name) = match &output.destination {
                Destination::File(path) => {
                    (file(LogFile::open(path, output, settings, zone.clone(), is_start)), path.as_path())
                }
                Destination::Stdout => {
                    (file(LogFile::stream(io::stdout(), settings, zone.clone())), "/dev/stdout".as_ref())
                }
                Destination::Stderr => {
                    (file(LogFile::stream(io::stderr(), settings, zone.clone())), "/dev/stderr".as_ref())
                }
                Destination::Syslog(path) => (Syslog::open(path).map(Sink::Syslog), path.as_path()),
            };
            Ok((output.selection, sink.map_err(|cause| LogError::Open { path: name.to_owned(), cause })?))
        };
        settings.outputs().map(open).collect::<Result<_, _>>().map(Self)
    }

    /// What any of them takes.
    pub fn selection(&self) -> Selection {
        self.0.iter().fold(Selection::default(), |all, (selection, _)| all.with(*selection))
    }

    pub fn write(&mut self, line: Line<'_>) {
        let kind = line.kind.selection();
        for (_, sink) in self.0.iter_mut().filter(|(selection, _)| selection.overlaps(kind)) {
            match sink {
                Sink::File(file) => file.write(line),
                Sink::Syslog(syslog) => syslog.write(line),
            }
        }
    }

    /// The main log goes last, so that whoever sees a line there finds all earlier ones in the others.
    pub fn flush(&mut self) {
        for (_, sink) in self.0.iter_mut().rev() {
            if let Sink::File(file) = sink {
                file.flush();
            }
        }
    }

    pub fn touch(&self) {
        if let Some((_, Sink::File(main))) = self.0.first() {
            main.touch();
        }
    }
}
