//! The signals by which condor_master, or anyone else, steers the daemon.

use std::io;

use nix::sys::signal::{SigSet, Signal};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::Sender;

use super::service::Control;

const HEEDED: [Signal; 4] = [Signal::SIGHUP, Signal::SIGTERM, Signal::SIGQUIT, Signal::SIGINT];

/// Keeps signals that come during start-up waiting. Under condor_master they are blocked already.
///
/// `SIGXFSZ` stays blocked, so that a file which reaches `ulimit -f` fails a write as a full disk does.
pub fn block() -> nix::Result<()> {
    SigSet::from_iter(HEEDED.into_iter().chain([Signal::SIGXFSZ])).thread_block()
}

/// Sends each signal to `controls` from now on, those that have been waiting included.
pub fn forward(controls: &Sender<Control>) -> io::Result<()> {
    for heeded in HEEDED {
        let mut arrivals = signal(SignalKind::from_raw(heeded as i32))?;
        let controls = controls.clone();
        tokio::spawn(async move {
            while arrivals.recv().await.is_some() && controls.send(Control::Signal(heeded)).await.is_ok() {}
        });
    }
    // The master sends SIGABRT to get a core file of a daemon that hangs.
    sys::dump_core_on_abort()?;
    Ok(SigSet::from_iter(HEEDED.into_iter().chain([Signal::SIGABRT])).thread_unblock()?)
}
