//! How much each of a series of fetches asks for.

use std::time::{Duration, Instant};

use crate::daemon::peers::collector::scope::{History, Reading, Scope, SlotCounts};
use crate::daemon::peers::collector::statistics::Statistics;

/// A pool of 10,000 slots, fetched once.
struct Fetches {
    history: History,
    next: Reading,
    held: SlotCounts,
    negotiator_interval: Duration,
}

impl Fetches {
    fn new() -> Self {
        let statistics =
            Statistics { updates: 0, merges: 0, invalidations: Some(0), acknowledged_updates: None, start_time: 1 };
        let first = Reading { time: Instant::now(), statistics: Some(statistics) };
        Self {
            history: History::new(first),
            next: first,
            held: SlotCounts { slots: 10_000, most_attributes: 200, ..SlotCounts::default() },
            negotiator_interval: Duration::from_secs(60),
        }
    }

    fn statistics(&mut self) -> &mut Statistics {
        self.next.statistics.as_mut().unwrap()
    }

    fn after(&mut self, seconds: u64) -> Scope {
        self.next.time += Duration::from_secs(seconds);
        let scope = self.history.next_scope(self.next, self.held, self.negotiator_interval);
        self.history.record(self.next, scope);
        scope
    }

    /// Fetches every second for a minute. Gives the seconds in which the scope was `scope`.
    fn seconds_with(&mut self, scope: Scope, merges_per_second: i64) -> Vec<u64> {
        let mut seconds = Vec::new();
        for second in 1..=60 {
            if let Some(statistics) = &mut self.next.statistics {
                statistics.merges += merges_per_second;
            }
            if self.after(1) == scope {
                seconds.push(second);
            }
        }
        seconds
    }
}

#[test]
fn without_merges_only_the_claims_are_refreshed() {
    assert_eq!(Fetches::new().seconds_with(Scope::ChangesAndClaims, 0), [20, 40, 60]);
    assert!(Fetches::new().seconds_with(Scope::Everything, 0).is_empty());
}

#[test]
fn a_cycle_on_the_timer_refreshes_although_it_comes_early() {
    let mut fetches = Fetches { negotiator_interval: Duration::from_secs(10), ..Fetches::new() };
    assert_eq!(fetches.after(9), Scope::ChangesAndClaims);
}

#[test]
fn with_the_default_timers_a_merge_is_seen_in_the_next_cycle_at_any_size() {
    let mut fetches = Fetches::new();
    fetches.held.slots = 1_000_000;
    fetches.statistics().merges += 1;
    assert_eq!(fetches.after(20), Scope::Everything);
}

#[test]
fn a_merge_whose_ad_may_have_followed_the_fetch_causes_one_more() {
    let mut fetches = Fetches::new();
    fetches.statistics().merges += 1;
    assert_eq!(fetches.seconds_with(Scope::Everything, 0), [10, 30]);
}

#[test]
fn constant_merges_do_not_make_every_fetch_a_full_one() {
    assert_eq!(Fetches::new().seconds_with(Scope::Everything, 1), [10, 20, 30, 40, 50, 60]);
}

#[test]
fn if_a_change_might_not_show_everything_is_refreshed() {
    let mut no_statistics = Fetches::new();
    no_statistics.next.statistics = None;
    assert_eq!(no_statistics.seconds_with(Scope::Everything, 0), [20, 40, 60]);

    let mut uncounted = Fetches::new();
    uncounted.held.without_updates_total = 1;
    assert_eq!(uncounted.seconds_with(Scope::Everything, 0), [20, 40, 60]);

    let mut reset = Fetches::new();
    reset.statistics().start_time += 100;
    assert_eq!(reset.seconds_with(Scope::Everything, 0), [20]);
}

#[test]
fn if_over_half_of_the_slots_may_have_changed_everything_is_fetched_straight_away() {
    let mut fetches = Fetches::new();
    fetches.statistics().updates += 5000;
    assert_eq!(fetches.after(1), Scope::Changes);
    fetches.statistics().updates += 5001;
    assert_eq!(fetches.after(1), Scope::Everything);
    fetches.held.without_stamp = 5001;
    assert_eq!(fetches.after(1), Scope::Everything);
}

#[test]
fn small_ads_are_all_fetched_after_fewer_changes() {
    let mut fetches = Fetches::new();
    fetches.held.most_attributes = 20;
    fetches.statistics().updates += 1000;
    assert_eq!(fetches.after(1), Scope::Changes);
    fetches.statistics().updates += 2000;
    assert_eq!(fetches.after(1), Scope::Everything);
}

#[test]
fn counts_are_trusted_once_two_fetches_have_seen_them_and_until_a_refresh_is_due() {
    let is_unchanged = |fetches: &Fetches| fetches.history.is_unchanged(fetches.next, fetches.negotiator_interval);
    let mut fetches = Fetches::new();
    fetches.statistics().updates += 1;
    fetches.after(1);
    assert!(!is_unchanged(&fetches), "the update may have been counted before its ad came");
    fetches.after(1);
    assert!(is_unchanged(&fetches));
    fetches.next.time += Duration::from_secs(18);
    assert!(!is_unchanged(&fetches));

    fetches.statistics().invalidations = None;
    fetches.after(1);
    fetches.after(1);
    assert!(!is_unchanged(&fetches));
}
