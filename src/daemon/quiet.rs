//! Which cycles are worth a record, when they come every second.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::schedule::CycleKind;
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
    /// Whether any of those can lead to a claim. Offline slots are matched again in every cycle.
    gave_claims: bool,
    /// The offline slots that are to hear of a match.
    merged_slots: BTreeSet<String>,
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
            gave_claims: report.matches > 0 && report.pending_matches > 0,
            merged_slots: report.offline_merges.iter().filter_map(|merge| merge.string("Name")).collect(),
            restrictions: report.restrictions.clone(),
        }
    }
}

/// Remembers the last cycle that was logged, saved and published.
#[derive(Debug, Default)]
pub struct Quiet(Option<(Outline, Instant)>);

impl Quiet {
    /// Whether this cycle is to be recorded: it made a match, or differs from the last that was. A regular cycle is also
    /// recorded if it is `interval` later.
    pub fn is_news(&mut self, kind: CycleKind, outline: Outline, now: Instant, interval: Duration) -> bool {
        let repeated_since = self.0.as_ref().filter(|(last, _)| *last == outline).map(|(_, when)| *when);
        let news = repeated_since.is_none_or(|since| match kind {
            CycleKind::Regular => outline.matches > 0 || now >= since + interval,
            CycleKind::Extra => outline.gave_claims,
        });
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
    use super::CycleKind::{Extra, Regular};
    use super::*;

    /// For cycles a second apart.
    fn recorded(kind: CycleKind, interval: u64, cycles: &[&Outline]) -> Vec<bool> {
        let mut quiet = Quiet::default();
        let origin = Instant::now();
        let times = (0..).map(|second| origin + Duration::from_secs(second));
        let interval = Duration::from_secs(interval);
        cycles.iter().zip(times).map(|(&outline, now)| quiet.is_news(kind, outline.clone(), now, interval)).collect()
    }

    #[test]
    fn a_repeated_cycle_is_recorded_once_in_each_interval() {
        let stuck = Outline { idle_jobs: 1, rejections: 1, ..Outline::default() };
        assert_eq!(recorded(Regular, 3, &[&stuck; 5]), [true, false, false, true, false]);
        assert_eq!(recorded(Regular, 0, &[&stuck; 3]), [true; 3]);
    }

    #[test]
    fn changes_and_matches_are_always_recorded() {
        let empty = Outline::default();
        let busy = Outline { matches: 1, gave_claims: true, ..Outline::default() };
        let claimed = Outline { claimed_slots: 1, ..Outline::default() };
        for kind in [Regular, Extra] {
            assert_eq!(
                recorded(kind, 60, &[&empty, &busy, &busy, &claimed, &claimed]),
                [true, true, true, true, false]
            );
        }
    }

    #[test]
    fn an_extra_cycle_that_matches_the_same_offline_slots_again_is_not_recorded() {
        let waking = |name: &str| Outline { matches: 1, merged_slots: [name.to_owned()].into(), ..Outline::default() };
        let cycles = [&waking("a"), &waking("a"), &waking("b")];
        assert_eq!(recorded(Extra, 0, &cycles), [true, false, true]);
        assert_eq!(recorded(Regular, 60, &cycles), [true; 3]);
    }
}
