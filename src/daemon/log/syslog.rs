//! Lines for the system logger, which adds its own header.

use std::io;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::line::Line;

pub struct Syslog {
    socket: UnixDatagram,
    path: PathBuf,
    is_stuck: bool,
}

impl Syslog {
    pub fn open(path: &Path) -> io::Result<Self> {
        let socket = UnixDatagram::unbound()?;
        socket.set_write_timeout(Some(Duration::from_secs(1)))?;
        Ok(Self { socket, path: path.to_owned(), is_stuck: false })
    }

    /// Waits for a busy logger, but not again for one that has failed to take a line, until it takes one.
    pub fn write(&mut self, line: Line<'_>) {
        const DAEMON_FACILITY: u8 = 3 << 3;
        let priority = DAEMON_FACILITY | line.kind.severity();
        let message = format!("<{priority}>condor_negotiator[{}]: {}", std::process::id(), line.text);
        let is_stuck = self.socket.send_to(message.as_bytes(), &self.path).is_err();
        if is_stuck != self.is_stuck && self.socket.set_nonblocking(is_stuck).is_ok() {
            self.is_stuck = is_stuck;
        }
    }
}
