//! What the daemon does at each event. None of it waits for a peer.

use std::sync::Arc;
use std::time::Instant;

use nix::sys::signal::Signal;
use tracing::{debug, error, info, warn};

use super::{Control, Ending, PARENT_CHECK_PERIOD, Service};
use crate::config::Recheck;
use crate::daemon::peers::master::keep_alive_period;
use crate::daemon::schedule::CycleKind;
use crate::daemon::worker::{Aborted, Finished};
use crate::daemon::{Status, ad, banner};
use sys::time::unix_time;

impl Service {
    pub(super) fn obey(&mut self, control: Control) {
        match control {
            Control::Signal(Signal::SIGHUP) => {
                info!("Got SIGHUP.  Re-reading config files.");
                self.reconfigure();
            }
            Control::Signal(Signal::SIGTERM) => {
                info!("Got SIGTERM. Performing graceful shutdown.");
                self.end(Status::Stopped, false);
            }
            Control::Signal(signal @ (Signal::SIGQUIT | Signal::SIGINT)) => {
                info!("Got {signal}.  Performing fast shutdown.");
                self.end(Status::Stopped, true);
            }
            Control::Signal(signal) => info!("Ignoring {signal}"),
            Control::Reschedule => self.schedule.request(),
            Control::AccountsChanged => self.worker.disturb(),
            Control::Describe(answer) => {
                let _ = answer.send(ad::build(&self.settings, &self.node, &self.history, &self.monitor));
            }
            Control::Set { knob, value } => self.source.set_at_runtime(knob, value),
        }
    }

    /// Decides to end. The first reason gives the status; a later one can only hurry.
    fn end(&mut self, status: Status, fast: bool) {
        if self.ending.is_none() {
            self.manager.notify("STOPPING=1");
            self.worker.stop_waiting();
        }
        self.ending.get_or_insert(Ending { status, fast }).fast |= fast;
    }

    pub(super) fn end_run(&mut self) {
        info!("The time given with -r is over. Performing graceful shutdown.");
        self.last_moment = None;
        self.end(Status::Stopped, false);
    }

    fn reconfigure(&mut self) {
        self.manager.notify("RELOADING=1");
        if !self.reload(Recheck::Always) {
            return self.manager.notify("READY=1");
        }
        if let Err(error) = self.log.reconfigure(&self.settings.log) {
            error!("ERROR: {error}; the logs stay as they were");
        }
        self.node.reconfigure(self.settings.cedar.clone());
        self.worker.reconfigure_accountant();
        self.worker.disturb();
        self.announce();
    }

    /// Reads the files again, for the cycles and the commands. Returns whether they were usable.
    fn reload(&mut self, recheck: Recheck) -> bool {
        let config = self.source.reload(&self.settings.config, recheck);
        let settings = match config.and_then(|config| self.source.settings(config)) {
            Ok(settings) => Arc::new(settings),
            Err(error) => {
                error!("ERROR: {error}; the previous configuration stays in force");
                return false;
            }
        };
        if settings.threads != self.settings.threads {
            settings.config.warn("NEGOTIATOR_NUM_THREADS", "the change takes effect at the next restart");
        }
        self.worker.adopt(settings.clone());
        self.served_settings.send_replace(settings.clone());
        self.settings = settings;
        true
    }

    /// Tells everyone who needs to know that a configuration has come into force.
    pub(super) fn announce(&mut self) {
        banner::configured(&self.settings);
        self.publisher.reconfigure(&self.settings.collector.collectors, unix_time());
        self.publish_ad();
        self.next_keep_alive = Instant::now();
        self.log.flush();
        self.manager.notify("READY=1");
    }

    pub(super) fn start_cycle(&mut self) {
        let kind = self.schedule.start(Instant::now(), &self.settings.pauses);
        if self.settings.reread_before_cycle {
            if kind == CycleKind::Regular {
                debug!("Re-reading config.");
            }
            self.reload(Recheck::IfReplaced);
        }
        self.worker.start_cycle(kind, self.own_ad.clone());
    }

    pub(super) fn end_cycle(&mut self, outcome: Result<Finished, Aborted>) {
        if self.source.options.one_cycle {
            self.end(Status::Refused, false);
        }
        self.http.note_cycle(&outcome);
        let Ok(Finished { kind, mut statistics, is_news, accounting_ads, outlook }) = outcome else {
            return self.schedule.abort(Instant::now());
        };
        self.schedule.finish(Instant::now(), outlook, is_news, &self.settings.pauses);
        self.monitor.add_cycle(statistics.total.wall);
        if kind == CycleKind::Extra && !is_news {
            return;
        }
        self.publisher.offline_merges(std::mem::take(&mut statistics.report.offline_merges));
        self.history.push(statistics, self.settings.publishing.history_length);
        if is_news && self.settings.publishing.after_cycle {
            self.publish_ad();
        }
        if !accounting_ads.is_empty() {
            self.publisher.accounting_ads(accounting_ads);
        }
    }

    pub(super) fn publish_ad(&mut self) {
        let settings = self.settings.clone();
        self.next_ad = Instant::now() + settings.publishing.interval;
        self.own_ad = ad::build(&settings, &self.node, &self.history, &self.monitor);
        let mut published = self.own_ad.clone();
        if let Some(capability) = self.node.administration_capability() {
            published.set("_condor_PrivRemoteAdminCapability", capability);
        }
        // The address follows that of condor_shared_port, which may change.
        if let Some(address) = self.node.address() {
            let text = format!("{address}\n{}\n{}\n", cedar::VERSION, ad::platform());
            self.address_file.post(settings.address_file.as_deref(), &text);
        }
        self.publisher.negotiator_ad(published);

        let fast = ad::holding(&self.own_ad, settings.publishing.shutdown_fast.as_ref());
        if let Some(reason) = fast.or_else(|| ad::holding(&self.own_ad, settings.publishing.shutdown.as_ref())) {
            let kind = if fast.is_some() { "fast" } else { "graceful" };
            info!("The {} expression \"{}\" evaluated to TRUE: starting {kind} shutdown", reason.name(), reason.expr());
            self.end(Status::Retired, fast.is_some());
        }
    }

    /// A cycle that hangs must look to the master like a daemon that hangs, so that it restarts us.
    pub(super) fn keep_alive(&mut self) {
        let now = Instant::now();
        let patience = self.settings.patience;
        self.next_keep_alive = now + keep_alive_period(patience);
        if self.schedule.running_since().is_some_and(|start| now > start + patience) {
            warn!("The cycle has run for longer than NOT_RESPONDING_TIMEOUT, so the master gets no keep-alive");
        } else if let Some(master) = self.master.clone() {
            tokio::spawn(master.keep_alive(patience));
        }
    }

    pub(super) fn check_parent(&mut self) {
        self.next_parent_check = Instant::now() + PARENT_CHECK_PERIOD;
        if let Some(master) = self.master.as_ref().filter(|master| master.is_gone()) {
            warn!("Our parent process (pid {}) went away; shutting down fast", master.pid());
            self.end(Status::Stopped, true);
        }
    }
}
