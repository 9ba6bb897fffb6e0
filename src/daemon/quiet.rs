//! Which cycles are worth a record, when they come every second.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use engine::cycle::Report;
use engine::pool::{SlotRestriction, Snapshot, State};

/// What a cycle found and did, as far as it is news when it changes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outline {
    slots: usize,
    claimed_slots: usize,
    submitters: BTreeSet<String>,
    failed_submitters: BTreeSet<String>,
    idle_jobs: i64,
    rejections: usize,
    matches: usize,
    restrictions: Vec<SlotRestriction>,
}

impl Outline {
    /// Of the cycle that got `snapshot` and gave `report`.
    pub fn of(snapshot: &Snapshot, report: &Report) -> Self {
        Self {
            slots: snapshot.slots.len(),
            claimed_slots: snapshot.slots.iter().filter(|entry| entry.slot.state() == State::Claimed).count(),
            submitters: report.submitters.clone(),
            failed_submitters: report.submitters_failed.clone(),
            idle_jobs: report.idle_jobs,
            rejections: report.rejections,
            matches: report.matches,
            restrictions: report.restrictions.clone(),
        }
    }
}

/// Remembers the last cycle that was logged, saved and published.
#[derive(Debug, Default)]
pub struct Quiet(Option<(Outline, Instant)>);

impl Quiet {
    /// Whether this cycle is to be recorded: it made a match, differs from the last that was, or is `interval` later.
    pub fn is_news(&mut self, outline: Outline, now: Instant, interval: Duration) -> bool {
        let repeats = |(last, when): &(Outline, Instant)| *last == outline && now < *when + interval;
        let news = outline.matches > 0 || !self.0.as_ref().is_some_and(repeats);
        if news {
            self.0 = Some((outline, now));
        }
        news
    }

    /// Makes the next cycle news, whatever it does.
    pub fn disturb(&mut self) {
        self.0 = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For cycles a second apart.
    fn recorded(interval: u64, cycles: &[&Outline]) -> Vec<bool> {
        let mut quiet = Quiet::default();
        let origin = Instant::now();
        let times = (0..).map(|second| origin + Duration::from_secs(second));
        let interval = Duration::from_secs(interval);
        cycles.iter().zip(times).map(|(&outline, now)| quiet.is_news(outline.clone(), now, interval)).collect()
    }

    #[test]
    fn a_repeated_cycle_is_recorded_once_in_each_interval() {
        let stuck = Outline { idle_jobs: 1, rejections: 1, ..Outline::default() };
        assert_eq!(recorded(3, &[&stuck; 5]), [true, false, false, true, false]);
        assert_eq!(recorded(0, &[&stuck; 3]), [true; 3]);
    }

    #[test]
    fn changes_and_matches_are_always_recorded() {
        let empty = Outline::default();
        let busy = Outline { matches: 1, ..Outline::default() };
        let claimed = Outline { claimed_slots: 1, ..Outline::default() };
        assert_eq!(recorded(60, &[&empty, &busy, &busy, &claimed, &claimed]), [true, true, true, true, false]);
    }
}
