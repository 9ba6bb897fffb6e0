//! When the next cycle is due. Pure: every time is an argument.

use std::time::{Duration, Instant};

use super::Pauses;

/// Keeps a dead collector from being asked in a tight loop when all pauses are zero.
const LEAST_RETRY_PAUSE: Duration = Duration::from_secs(1);

/// What decides the start of the next cycle.
#[derive(Debug)]
pub struct Schedule {
    state: State,
    requested: bool,
}

#[derive(Clone, Copy, Debug)]
enum State {
    Launched(Instant),
    Running { start: Instant },
    Finished { start: Instant, end: Instant },
    Aborted { start: Instant, end: Instant },
}

impl Schedule {
    /// The first cycle is due at once.
    pub fn new(now: Instant) -> Self {
        Self { state: State::Launched(now), requested: false }
    }

    /// When the next cycle should start; `None` while one is running.
    pub fn due(&self, pauses: &Pauses) -> Option<Instant> {
        let (start, earliest) = match self.state {
            State::Launched(now) => return Some(now),
            State::Running { .. } => return None,
            State::Finished { start, end } => (start, (end + pauses.cycle_delay).max(start + pauses.min_interval)),
            State::Aborted { start, end } => (start, end + LEAST_RETRY_PAUSE),
        };
        Some(if self.requested { earliest } else { earliest.max(start + pauses.interval) })
    }

    /// RESCHEDULE. During a cycle it asks for another, since that one may have fetched its ads already.
    pub fn request(&mut self) {
        self.requested = true;
    }

    /// The start of the cycle that is running, if one is.
    pub fn running_since(&self) -> Option<Instant> {
        if let State::Running { start } = self.state { Some(start) } else { None }
    }

    /// A cycle starts, and serves all requests so far.
    pub fn start(&mut self, now: Instant) {
        *self = Self { state: State::Running { start: now }, requested: false };
    }

    /// The running cycle has negotiated.
    pub fn finish(&mut self, now: Instant) {
        if let State::Running { start } = self.state {
            self.state = State::Finished { start, end: now };
        }
    }

    /// The running cycle got no ads. It matched nothing, so a request need not wait for the startds.
    pub fn abort(&mut self, now: Instant) {
        if let State::Running { start } = self.state {
            self.state = State::Aborted { start, end: now };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STOCK: Pauses = pauses(60, 5, 20);

    const fn pauses(interval: u64, min_interval: u64, cycle_delay: u64) -> Pauses {
        Pauses { interval: seconds(interval), min_interval: seconds(min_interval), cycle_delay: seconds(cycle_delay) }
    }

    const fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    /// Seconds from the start of a cycle to the next, given what happens after that start.
    fn period(pauses: Pauses, events: impl FnOnce(&mut Schedule, &dyn Fn(u64) -> Instant)) -> Option<u64> {
        let origin = Instant::now();
        let mut schedule = Schedule::new(origin);
        schedule.start(origin);
        events(&mut schedule, &|count| origin + seconds(count));
        schedule.due(&pauses).map(|due| (due - origin).as_secs())
    }

    #[test]
    fn the_first_cycle_is_due_at_once() {
        let now = Instant::now();
        assert_eq!(Schedule::new(now).due(&STOCK), Some(now));
    }

    #[test]
    fn nothing_is_due_during_a_cycle() {
        assert_eq!(period(STOCK, |schedule, _| schedule.request()), None);
    }

    #[test]
    fn the_interval_runs_from_start_to_start() {
        assert_eq!(period(STOCK, |schedule, at| schedule.finish(at(7))), Some(60));
    }

    #[test]
    fn a_long_cycle_is_followed_by_the_delay() {
        assert_eq!(period(STOCK, |schedule, at| schedule.finish(at(90))), Some(110));
    }

    #[test]
    fn a_request_waits_only_for_the_delay_and_the_least_interval() {
        for (pauses, expected) in [(STOCK, 22), (pauses(60, 5, 1), 5), (pauses(60, 0, 0), 2)] {
            let period = period(pauses, |schedule, at| {
                schedule.finish(at(2));
                schedule.request();
            });
            assert_eq!(period, Some(expected));
        }
    }

    #[test]
    fn a_request_during_a_cycle_brings_one_more() {
        let request_then_finish = |schedule: &mut Schedule, at: &dyn Fn(u64) -> Instant| {
            schedule.request();
            schedule.finish(at(2));
        };
        assert_eq!(period(STOCK, request_then_finish), Some(22));
        let after_the_next = period(STOCK, |schedule, at| {
            request_then_finish(schedule, at);
            schedule.start(at(22));
            schedule.finish(at(23));
        });
        assert_eq!(after_the_next, Some(82));
    }

    #[test]
    fn an_aborted_cycle_is_retried_at_the_interval_or_soon_on_request() {
        assert_eq!(period(STOCK, |schedule, at| schedule.abort(at(0))), Some(60));
        assert_eq!(period(pauses(0, 0, 0), |schedule, at| schedule.abort(at(0))), Some(1));
        let on_request = period(STOCK, |schedule, at| {
            schedule.abort(at(3));
            schedule.request();
        });
        assert_eq!(on_request, Some(4));
    }
}
