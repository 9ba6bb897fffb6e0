//! When the next cycle is due. Pure: every time is an argument.
//!
//! A *regular* cycle is one that stock's timers call for. With prompt cycles, *extra* ones run in between, while there
//! may be something to match or to note in the history, and as far as the peers can afford them.

#[cfg(test)]
#[path = "../../tests/unit/daemon/schedule.rs"]
mod tests;

use std::time::{Duration, Instant};

use super::{LeastPauses, Pauses};

/// Keeps a dead collector from being asked in a tight loop when all pauses are zero.
const LEAST_RETRY_PAUSE: Duration = Duration::from_secs(1);
/// From start to start, when a schedd has asked or a claim is about to show.
const SHORT_PERIOD: Duration = Duration::from_millis(250);
/// From start to start while jobs wait. Startds report no more often than this.
const WAITING_PERIOD: Duration = Duration::from_secs(1);
/// From start to start while only the history needs cycles. Several jobs of one machine that end within it seem to end at once.
const WATCHING_PERIOD: Duration = Duration::from_secs(5);
/// A peer is to work for at most one part in ten. The rest is for what a wait does not show, such as a worker's exit.
const TIME_PER_COST: u32 = 12;
/// How much unused time can be made up for, so that one costly fetch among cheap ones causes no long pause.
const MOST_SAVED: Duration = Duration::from_secs(10);

/// Why a cycle runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CycleKind {
    /// Stock's timers call for it.
    Regular,
    /// It comes sooner than that.
    Extra,
}

/// What a finished cycle means for the next.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outlook {
    /// Some submitter's ad shows idle jobs.
    pub has_idle_jobs: bool,
    /// The pool has yet to show the outcome of some match.
    pub has_pending_matches: bool,
    /// Some slot is in use, and the history is to know when that ends.
    pub has_watched_claims: bool,
    /// The time that the cycle took of the collector or of the busiest schedd, whichever is more.
    pub cost: Duration,
}

/// What decides the start of the next cycle.
#[derive(Debug)]
pub struct Schedule {
    state: State,
    requested: bool,
    /// When the cost of the cycles so far has been made up for. No extra cycle starts before.
    affordable_at: Instant,
}

#[derive(Clone, Copy, Debug)]
enum State {
    Launched(Instant),
    Running {
        start: Instant,
        was_requested: bool,
        /// Of an extra cycle, the one that the timers run from.
        timed_from: Option<Span>,
    },
    Finished {
        last: Span,
        /// The last cycle that was regular or logged.
        timed_from: Span,
        /// How soon after the last start there is reason for an extra cycle.
        period: Option<Duration>,
    },
    Aborted(Span),
}

#[derive(Clone, Copy, Debug)]
struct Span {
    start: Instant,
    end: Instant,
}

impl Span {
    fn after(self, pauses: LeastPauses) -> Instant {
        (self.end + pauses.cycle_delay).max(self.start + pauses.min_interval)
    }

    fn duration(self) -> Duration {
        self.end - self.start
    }
}

impl Schedule {
    /// The first cycle is due at once.
    pub fn new(now: Instant) -> Self {
        let affordable_at = now.checked_sub(MOST_SAVED).unwrap_or(now);
        Self { state: State::Launched(now), requested: false, affordable_at }
    }

    /// When the next cycle should start; `None` while one is running.
    pub fn due(&self, pauses: &Pauses) -> Option<Instant> {
        match self.state {
            State::Launched(now) => Some(now),
            State::Running { .. } => None,
            State::Finished { last, timed_from, period } => {
                let regular = self.regular_due(timed_from, pauses);
                let extra = pauses.prompt.and(self.extra_due(last, period));
                Some(extra.map_or(regular, |extra| extra.min(regular)).max(last.after(pauses.in_force())))
            }
            State::Aborted(last) => {
                let earliest = last.end + LEAST_RETRY_PAUSE;
                Some(if self.requested { earliest } else { earliest.max(last.start + pauses.interval) })
            }
        }
    }

    fn regular_due(&self, timed_from: Span, pauses: &Pauses) -> Instant {
        let rested = timed_from.after(pauses.stock);
        // A pause that the site has not set must not stretch a short interval. `due` applies those that it has set.
        let rested_for_the_timer = rested.min(timed_from.end + SHORT_PERIOD.max(pauses.interval / 2));
        let on_the_timer = rested_for_the_timer.max(timed_from.start + pauses.interval);
        if self.requested { rested.min(on_the_timer) } else { on_the_timer }
    }

    fn extra_due(&self, last: Span, period: Option<Duration>) -> Option<Instant> {
        let period = if self.requested { SHORT_PERIOD } else { period? };
        // The collector usually shares our host, so cycles take at most half of the time.
        let rested = last.end + last.duration();
        Some((last.start + period).max(rested).max(self.affordable_at))
    }

    /// RESCHEDULE. During a cycle it asks for another, since that one may have fetched its ads already.
    pub fn request(&mut self) {
        self.requested = true;
    }

    /// The start of the cycle that is running, if one is.
    pub fn running_since(&self) -> Option<Instant> {
        if let State::Running { start, .. } = self.state { Some(start) } else { None }
    }

    /// A cycle starts, and serves all requests so far.
    pub fn start(&mut self, now: Instant, pauses: &Pauses) -> CycleKind {
        let timed_from = match (self.state, pauses.prompt) {
            (State::Finished { last, timed_from, .. }, Some(least)) => {
                // A cycle that would make the regular one late takes its place.
                let next_start = now + last.duration() + least.period();
                (next_start < self.regular_due(timed_from, pauses)).then_some(timed_from)
            }
            _ => None,
        };
        self.state = State::Running { start: now, was_requested: self.requested, timed_from };
        self.requested = false;
        if timed_from.is_some() { CycleKind::Extra } else { CycleKind::Regular }
    }

    /// The running cycle has negotiated.
    pub fn finish(&mut self, now: Instant, outlook: Outlook, was_logged: bool, pauses: &Pauses) {
        let State::Running { start, was_requested, timed_from } = self.state else { return };
        let period = if outlook.has_pending_matches {
            Some(SHORT_PERIOD)
        } else if outlook.has_idle_jobs || was_requested {
            // A schedd's request can overtake the ad that shows its new jobs, so one more cycle follows.
            Some(WAITING_PERIOD)
        } else {
            outlook.has_watched_claims.then_some(WATCHING_PERIOD)
        };
        let last = Span { start, end: now };
        self.state = State::Finished { last, timed_from: timed_from.filter(|_| !was_logged).unwrap_or(last), period };

        let counted_from = self.affordable_at.max(start.checked_sub(MOST_SAVED).unwrap_or(start));
        // The next regular cycle comes before this limit. So a peer that stalled once does not slow the pool for long.
        self.affordable_at = (counted_from + outlook.cost * TIME_PER_COST).min(now + pauses.interval);
    }

    /// The running cycle got no ads. It matched nothing, so a request need not wait for the startds.
    pub fn abort(&mut self, now: Instant) {
        if let State::Running { start, .. } = self.state {
            self.state = State::Aborted(Span { start, end: now });
        }
    }
}
