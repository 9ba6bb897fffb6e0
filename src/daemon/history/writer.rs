//! The history's thread. It alone waits for the disk, and whatever goes wrong there costs only a gap.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::entry::Entry;
use super::inbox::{MOST_WAITING_ROWS, Mail, PostedCycle, Shared};
use super::recorder::Recorder;
use super::store::{self, Store, StoreError};
use super::{MINUTE, policy};
use crate::config::daemon::Settings;
use sys::lock;
use sys::time::unix_time;

/// About what a kill loses.
const COMMIT_PERIOD: Duration = Duration::from_secs(5);
/// How often hours are summed up and what is old is removed, in seconds.
const TIDY_PERIOD: i64 = 10 * MINUTE;
/// How many seconds a cycle may be overdue before the time since the last counts as a gap.
const LONGEST_DELAY: i64 = 5 * MINUTE;

pub(super) struct Writer {
    settings: Arc<Settings>,
    /// `None` while there is no file to write.
    open: Option<OpenFile>,
    has_had_a_file: bool,
    /// When the last cycle was posted, by both clocks. The time is counted on from there.
    clock: (i64, Instant),
    next_commit: Instant,
    /// What has been logged of the failure that goes on.
    complaint: Option<String>,
    shared: Arc<Shared>,
}

struct OpenFile {
    store: Store,
    recorder: Recorder,
    /// Until the claims have been listed once, their changes tell only a part.
    has_all_claims: bool,
    /// When it was last tidied. That is also done at the first commit, since a daemon may be restarted often.
    tidied_at: i64,
}

impl Writer {
    pub fn new(shared: Arc<Shared>) -> Self {
        let settings = Arc::clone(&lock(&shared.inbox).settings);
        let now = Instant::now();
        Self {
            shared,
            settings,
            open: None,
            has_had_a_file: false,
            clock: (unix_time(), now),
            next_commit: now,
            complaint: None,
        }
    }

    pub fn work(mut self) {
        // Replays then keep to this thread, where their time is counted, and leave the matcher's to the cycles.
        let _alone = rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build();
        loop {
            let mail = self.wait_for_mail();
            if mail.has_overflowed || mail.is_damage_suspected && self.set_aside_if_damaged() {
                self.open = None;
            }
            if mail.has_new_settings {
                self.adopt_settings();
            }
            let is_due = Instant::now() >= self.next_commit || !mail.flushes.is_empty() || mail.is_closed;
            if self.open.is_none() && (is_due || mail.has_new_settings) && !mail.is_closed {
                self.open_file();
            }
            if let Some(OpenFile { recorder, .. }) = &mut self.open {
                for scored in mail.estimates {
                    recorder.estimates.add(scored, &mut recorder.entries);
                }
            }
            for cycle in mail.cycles {
                if catch_unwind(AssertUnwindSafe(|| self.note_cycle(cycle))).is_err() {
                    self.open = None;
                }
            }
            if let Some(open) = &self.open {
                lock(&self.shared.inbox).scores = Arc::clone(&open.recorder.estimates.scores);
            }
            if is_due {
                self.commit();
                self.next_commit = Instant::now() + COMMIT_PERIOD;
            }
            for flush in mail.flushes {
                let _ = flush.send(());
            }
            if mail.is_closed {
                return;
            }
        }
    }

    fn wait_for_mail(&mut self) -> Mail {
        let pause = self.next_commit.saturating_duration_since(Instant::now());
        let waited = self.shared.has_mail.wait_timeout_while(lock(&self.shared.inbox), pause, |it| it.mail.is_empty());
        let (mut inbox, _) = waited.unwrap_or_else(PoisonError::into_inner);
        self.settings = Arc::clone(&inbox.settings);
        std::mem::take(&mut inbox.mail)
    }

    fn now(&self) -> i64 {
        let (time, instant) = self.clock;
        time.saturating_add_unsigned(instant.elapsed().as_secs())
    }

    /// How many seconds may pass from one cycle to the next.
    fn patience(&self) -> i64 {
        let pauses = &self.settings.pauses;
        let longest = pauses.interval.max(pauses.stock.cycle_delay).max(pauses.stock.min_interval);
        LONGEST_DELAY.saturating_add_unsigned(longest.as_secs())
    }

    fn adopt_settings(&mut self) {
        let time = self.now();
        let Some(open) = &mut self.open else { return };
        match self.settings.history.as_ref().filter(|settings| settings.path == open.store.settings.path) {
            Some(settings) => {
                open.store.settings = settings.clone();
                open.recorder.entries.push(Entry::Knobs { time, knobs: policy::knobs(&self.settings.config) });
            }
            None => {
                self.commit();
                self.open = None;
            }
        }
    }

    fn open_file(&mut self) {
        let Some(settings) = self.settings.history.clone() else { return };
        let now = self.now();
        let opened = Store::open(&settings, now);
        let refusal = opened.as_ref().err().filter(|error| matches!(error, StoreError::Taken));
        lock(&self.shared.inbox).refusal =
            refusal.map(|error| format!("the negotiator keeps no history in {}: {error}", settings.path.display()));
        match opened {
            Ok((store, end)) => {
                if !std::mem::replace(&mut self.has_had_a_file, true) {
                    let jobs = store.finished_jobs().unwrap_or_default();
                    lock(&self.shared.inbox).finished_jobs = jobs;
                }
                let mut recorder = Recorder::after(end);
                recorder.totals = self.shared.totals.clone();
                recorder.estimates.scores = Arc::new(store.scores().unwrap_or_default());
                recorder.entries.push(Entry::Knobs { time: now, knobs: policy::knobs(&self.settings.config) });
                self.open = Some(OpenFile { store, recorder, has_all_claims: false, tidied_at: 0 });
            }
            Err(error) => self.complain(&error),
        }
    }

    fn note_cycle(&mut self, cycle: Option<PostedCycle>) {
        let patience = self.patience();
        match (cycle, &mut self.open) {
            (Some(cycle), open) => {
                self.clock = cycle.posted;
                let Some(open) = open else { return };
                open.has_all_claims |= cycle.has_all_claims;
                if !open.has_all_claims {
                    lock(&self.shared.inbox).wants_all_claims = true;
                }
                open.recorder.note_cycle(cycle, patience);
            }
            (None, Some(open)) => open.recorder.interrupt(),
            (None, None) => {}
        }
    }

    fn commit(&mut self) {
        let now = self.now();
        let patience = self.patience();
        let has_failed_before = self.complaint.is_some();
        let Some(open) = &mut self.open else { return };
        open.recorder.hold_until(now, patience);
        match open.commit(now, has_failed_before) {
            Ok(()) => {
                if self.complaint.take().is_some() {
                    info!("The history {} is written again", open.store.settings.path.display());
                }
            }
            Err(error) => {
                let is_lost = matches!(error, StoreError::Replaced) || open.recorder.entries.len() > MOST_WAITING_ROWS;
                self.complain(&error);
                if error.is_damage() && self.set_aside_if_damaged() || is_lost {
                    self.open = None;
                }
            }
        }
    }

    /// Returns whether it was damaged.
    fn set_aside_if_damaged(&mut self) -> bool {
        let now = self.now();
        let Some(open) = self.open.take_if(|open| store::is_damaged(&open.store.settings.path)) else { return false };
        if let Err(error) = open.store.set_aside(now) {
            self.complain(&error);
        }
        true
    }

    fn complain(&mut self, error: &StoreError) {
        let Some(settings) = &self.settings.history else { return };
        let complaint = format!("Cannot write the history {}: {error}", settings.path.display());
        if self.complaint.as_ref() != Some(&complaint) {
            warn!("WARNING: {complaint}; negotiation goes on, and the history may have a gap");
            self.complaint = Some(complaint);
        }
    }
}

impl OpenFile {
    fn commit(&mut self, now: i64, has_failed_before: bool) -> Result<(), StoreError> {
        // While commits fail, the figures are summed in memory, where they take the least room.
        if has_failed_before {
            self.store.write(&mut self.recorder.entries, now)?;
        }
        self.recorder.write_figures();
        self.store.write(&mut self.recorder.entries, now)?;
        if now.abs_diff(self.tidied_at) >= TIDY_PERIOD.unsigned_abs() {
            self.store.tidy(now, self.recorder.settled(), TIDY_PERIOD)?;
            self.tidied_at = now;
        }
        Ok(())
    }
}
