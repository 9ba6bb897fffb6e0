//! The process: start-up, timers, signals and served commands.
//!
//! `launch` prepares the process while it has one thread. `service` then reacts to timers, signals and commands, and
//! has `worker` run each cycle on a thread of its own.

mod account;
pub mod accountant_file;
mod ad;
mod banner;
mod commands;
mod files;
pub mod history;
mod launch;
pub mod log;
mod monitor;
pub mod peers;
mod projection;
mod quiet;
mod schedule;
mod service;
pub(crate) mod signals;
mod source;
mod statistics;
mod status;
mod systemd;
#[cfg(test)]
#[path = "../../tests/unit/daemon/trials/mod.rs"]
pub(crate) mod trials;
pub mod userprio;
pub mod why;
mod worker;

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use crate::config::daemon::{HELP, HttpAddress, LeastPauses, Options, Pauses, Settings};

/// The exit statuses that condor_master knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    /// It was asked to stop.
    Stopped = 0,
    /// Bad arguments, or a configuration that cannot be read. Also the end of `-z`.
    Refused = 1,
    /// Any other error that it cannot work with.
    Fatal = 4,
    /// It cannot write its log.
    NoLog = 44,
    /// `DAEMON_SHUTDOWN` was true, and the master is not to restart it.
    Retired = 99,
}

impl Status {
    /// Makes any error a reason to end with this status.
    fn because<E: Display>(self) -> impl FnOnce(E) -> Failure {
        move |cause| Failure { status: self, cause: cause.to_string() }
    }
}

/// Why the daemon cannot start or go on.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
struct Failure {
    status: Status,
    cause: String,
}

/// Runs the daemon with the arguments that follow the program's name. No other thread may have been started.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let options = Options::parse(arguments).map_err(|error| Status::Refused.because()(format!("{error}\n\n{HELP}")));
    let status = options.and_then(launch::launch).unwrap_or_else(|failure| {
        let _ = writeln!(io::stderr(), "negotiator: {failure}");
        failure.status
    });
    ExitCode::from(status as u8)
}
