//! From cycles to entries. It touches no file.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashSet;

use super::ads::Ads;
use super::budget::{Budget, thread_time};
use super::entry::Entry;
use super::estimates::Estimates;
use super::figures::Integral;
use super::inbox::PostedCycle;
use super::matches::OpenMatches;
use super::policy::Priorities;
use super::totals::Totals;
use super::verdicts::OpenVerdicts;
use super::{Figures, HOUR, MINUTE, Series, SeriesKind};
use engine::claims::{ClaimChanges, StartedJob};
use engine::cycle::{Record, RecordedRequest, Settings};
use engine::explain::Effort;
use engine::explain::usage::Meter;
use engine::pool::GroupId;

// About what a replay takes, in CPU seconds. A large pool saves up for its first, which would slow its first cycles.
const REPLAY_COST_OF_A_SLOT: f64 = 10e-6;
const REPLAY_COST_OF_A_REQUEST: f64 = 100e-6;

/// A span of time without a gap.
struct Covered {
    start: i64,
    /// When its last cycle began.
    last_cycle: i64,
    meter: Meter,
}

#[derive(Default)]
pub(super) struct Recorder {
    /// What is yet to be committed, besides the figures.
    pub entries: Vec<Entry>,
    pub totals: Totals,
    pub estimates: Estimates,
    /// `None` in a gap.
    covered: Option<Covered>,
    /// The newest cycle, if the budget has not allowed a look at it.
    unexamined: Option<Arc<Record>>,
    /// Those of the last cycle that was looked at, which tell each submitter's group.
    settings: Option<Arc<Settings>>,
    integral: Integral,
    ads: Ads,
    verdicts: OpenVerdicts,
    matches: OpenMatches,
    priorities: Priorities,
    /// For looking at what cycles have noted.
    readings: Budget,
    /// For making their attempts again.
    replays: Budget,
    /// The autoclusters that the last replay saw, as hashes.
    replayed: HashSet<u64>,
}

impl Recorder {
    /// For a file whose figures reach to `end`.
    pub fn after(end: i64) -> Self {
        let mut recorder = Self::default();
        recorder.integral.begin(end);
        recorder
    }

    /// No figure before this time will change.
    pub fn settled(&self) -> i64 {
        self.integral.settled()
    }

    /// Takes in a cycle. After `patience` seconds without one, nothing is known of the pool.
    pub fn note_cycle(&mut self, cycle: PostedCycle, patience: i64) {
        let PostedCycle { time, record, significant, slots, cpu, matches, outcomes, changes, .. } = cycle;
        if self.covered.as_ref().is_some_and(|it| !(-HOUR..=patience).contains(&(time - it.last_cycle))) {
            self.interrupt();
        }
        let covered = self.covered.get_or_insert_with(|| {
            // If the clock has been set back a little, no second is counted twice.
            let start = if time < self.integral.end() - HOUR { time } else { time.max(self.integral.end()) };
            self.integral.begin(start);
            Covered { start, last_cycle: time, meter: Meter::default() }
        });
        let cycle_before = std::mem::replace(&mut covered.last_cycle, time);
        // A job that started before that is known already, or belongs to a gap.
        let earliest_start = covered.start.max(cycle_before - MINUTE);
        self.readings.earn(cpu, time - cycle_before, slots);
        self.replays.earn(cpu, time - cycle_before, slots);
        self.estimates.earn(cpu, time - cycle_before, slots);
        self.estimates.note_starts(&changes.new_jobs, &mut self.entries);

        self.ads.use_significant(&significant);
        for outcome in &outcomes {
            self.matches.settle(outcome, &mut self.entries);
        }
        self.matches.add(time, matches, &mut self.ads, &mut self.entries);
        if let Some(record) = record {
            self.estimates.examine(&record, &mut self.entries);
            self.settings = Some(Arc::clone(&record.settings));
            self.unexamined = Some(record);
        }
        for job in changes.new_jobs.iter().filter(|job| job.start >= earliest_start) {
            self.count_start(job, time);
        }
        self.note_claims(changes);
        if let Some(record) = self.unexamined.take_if(|_| self.readings.allows_work()) {
            self.examine(&record);
        }
    }

    /// Begins a gap.
    pub fn interrupt(&mut self) {
        if let Some(record) = self.unexamined.take() {
            self.examine(&record);
        }
        self.write_figures();
        self.verdicts.end_all(self.integral.end(), &mut self.entries);
        self.covered = None;
    }

    /// Supposes that the pool has stayed as it was until `now`, unless the next cycle is overdue.
    pub fn hold_until(&mut self, now: i64, patience: i64) {
        match &self.covered {
            Some(covered) if now - covered.last_cycle > patience => self.interrupt(),
            Some(covered) => self.integral.hold_until(now.max(covered.last_cycle)),
            None => {}
        }
    }

    /// Adds entries for the figures so far, and for the time that they cover.
    pub fn write_figures(&mut self) {
        self.entries.extend(self.integral.take_entries());
        if let Some(covered) = &self.covered {
            self.entries.push(Entry::Coverage { start: covered.start, end: self.integral.end() });
        }
    }

    fn note_claims(&mut self, changes: ClaimChanges) {
        let ClaimChanges { mut new_claims, mut new_jobs, ended_claims, ended_jobs } = changes;
        // The first cycle has all claims, and SQLite takes rows fastest in the order of their keys.
        new_claims.sort_unstable_by(|a, b| (a.start, &a.slot_name).cmp(&(b.start, &b.slot_name)));
        new_jobs.sort_unstable_by(|a, b| (a.start, &a.claim.slot_name).cmp(&(b.start, &b.claim.slot_name)));
        self.entries.extend(ended_jobs.into_iter().map(Entry::JobEnded));
        self.entries.extend(ended_claims.into_iter().map(Entry::ClaimEnded));
        self.entries.extend(new_claims.into_iter().map(Entry::ClaimBegan));
        self.entries.extend(new_jobs.into_iter().map(Entry::JobBegan));
    }

    fn count_start(&mut self, started: &StartedJob, time: i64) {
        let Some(submitted) = started.job.as_ref().and_then(|job| job.submitted) else { return };
        let figures =
            Figures { started_jobs: 1.0, waited: (started.start - submitted).max(0) as f64, ..Figures::default() };
        let claim = &started.claim;
        let time = time.max(self.integral.settled());
        let mut count = |kind, name: &str| self.integral.count(Series::new(&claim.subpool, kind, name), time, figures);
        count(SeriesKind::Pool, "");
        count(SeriesKind::User, &claim.submitter);
        let tree = self.settings.as_ref().map(|it| &it.of_subpool(&claim.subpool).fairshare.groups);
        if let Some(tree) = tree.filter(|tree| tree.in_force()) {
            let above = |group: &GroupId| tree.parent(*group).filter(|parent| *parent != GroupId::ROOT);
            for group in std::iter::successors(Some(tree.group_of(&claim.submitter)), above) {
                count(SeriesKind::Group, &tree.get(group).name);
            }
        }
    }

    /// Takes the figures and the verdicts of a cycle.
    fn examine(&mut self, record: &Record) {
        let start = thread_time();
        let Some(covered) = &mut self.covered else { return };
        let time = record.start.max(self.integral.settled());
        let waiting = waiting_autoclusters(record);
        let pool = record.pool.slots.len() as f64 * REPLAY_COST_OF_A_SLOT;
        self.replays.expect_cost(pool + waiting.len() as f64 * REPLAY_COST_OF_A_REQUEST);
        let has_news = !waiting.is_subset(&self.replayed);
        let is_replayed = !waiting.is_empty() && (self.replays.has_plenty() || has_news && self.replays.allows_work());
        let reading = covered.meter.read(record, if is_replayed { Effort::Replayed } else { Effort::AsRecorded });
        self.integral.read(time, &reading.mean, &reading.now);
        self.totals.add(&reading);
        self.verdicts.update(record, time, &reading.verdicts, &mut self.ads, &mut self.entries);
        self.priorities.update(record, time, &mut self.entries);
        if is_replayed {
            self.verdicts.explain(record, &mut self.entries);
            self.replayed = waiting;
            self.replays.pay_since(start);
        } else {
            self.readings.pay_since(start);
        }
    }
}

/// Those with jobs that got no match.
fn waiting_autoclusters(record: &Record) -> HashSet<u64> {
    let waiting = record.requests.iter_enumerated().filter(|(_, request)| i64::from(request.served) < request.count);
    let hash = |(id, request): (_, &RecordedRequest)| {
        let submitter = &record.pool.submitters[record.submitter_of(id)];
        let key = (&submitter.name, &submitter.schedd_name, request.autocluster());
        foldhash::quality::FixedState::default().hash_one(key)
    };
    waiting.map(hash).collect()
}
