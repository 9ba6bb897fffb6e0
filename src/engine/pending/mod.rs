//! Matches whose outcome the pool does not show yet. See `docs/pending.md`.
//!
//! A startd reports a claim a second or more after it was matched. Until then a cycle that trusted the collector alone
//! would give the claim id out again, and would not count the match towards any limit.

mod pending_match;
mod withholding;

use classad::Context;
use foldhash::{HashMap, HashSet};

use crate::fairshare::{Accountant, Notes, PendingCharge};
use crate::pool::stored_ad::{from_note, to_note};
use crate::pool::{ClaimDigest, CyclePool, Matched, Request, SentClaim, Slot, SlotId, Submitter};
pub(crate) use pending_match::{ClaimOutcome, QueuedJob};
use pending_match::{PendingMatch, Shown};

/// What the keys of pending matches in the accountant's file begin with.
const NOTES: &str = "Pending";

/// How many seconds after a match its job may still be offered again to show that the match failed. At stock's pace
/// that can take several cycles.
const LONGEST_WAIT_FOR_OFFER: i64 = 600;

/// The matches of recent cycles.
#[derive(Debug, Default)]
pub(crate) struct PendingMatches {
    /// Those of earlier cycles, by the job that they were made for.
    earlier: indexmap::IndexMap<QueuedJob, Vec<PendingMatch>, foldhash::fast::RandomState>,
    /// Those of the cycle under way.
    new: Vec<PendingMatch>,
    /// Whether the matches of the process before this one have been read.
    is_loaded: bool,
}

/// What the pending matches add to the pool that the collector shows.
#[derive(Debug, Default)]
pub(crate) struct PendingUse {
    pub charges: Vec<PendingCharge>,
    /// Lists such as `MatchedConcurrencyLimits`.
    pub concurrency_limits: Vec<String>,
    /// The weight that they take of slots which the collector shows as free.
    pub free_weight: f64,
    /// What this look at the pool has settled.
    pub outcomes: Vec<ClaimOutcome>,
    /// How many still await an outcome.
    pub count: usize,
}

impl PendingMatches {
    /// In the first cycle, takes over what the last process left in the accountant's file.
    pub fn load(&mut self, accountant: &Accountant) {
        if !std::mem::replace(&mut self.is_loaded, true) {
            for made in accountant.notes(NOTES).values().filter_map(from_note::<PendingMatch>) {
                self.earlier.entry(made.job.clone()).or_default().push(made);
            }
        }
    }

    /// Compares the matches with the pool, and withholds from its slots what those that are pending have been given.
    /// Without a `timeout` all are forgotten.
    pub fn begin_cycle(&mut self, pool: &mut CyclePool, timeout: Option<i64>, cx: &dyn Context) -> PendingUse {
        let mut in_use = PendingUse::default();
        let Some(timeout) = timeout.filter(|_| !self.earlier.is_empty()) else {
            self.earlier.clear();
            return in_use;
        };
        let now = cx.now();
        let claimed: HashSet<ClaimDigest> = pool.slots.values().filter_map(|each| each.slot.claim()).collect();
        let mut by_slot: HashMap<SlotId, Vec<(&PendingMatch, Shown)>> = HashMap::default();
        for matches in self.earlier.values_mut() {
            matches.retain_mut(|made| {
                let shown = Shown::of(made, pool, &claimed);
                in_use.outcomes.extend(made.follow(shown, now, timeout));
                let age = made.age(now);
                age <= timeout || made.awaits_offer() && age <= LONGEST_WAIT_FOR_OFFER
            });
        }
        self.earlier.retain(|_, matches| !matches.is_empty());
        for made in self.earlier.values().flatten().filter(|made| made.age(now) <= timeout) {
            let shown = Shown::of(made, pool, &claimed);
            in_use.add(made, shown, pool);
            by_slot.entry(made.slot).or_default().push((made, shown));
        }
        for (slot, matches) in by_slot {
            if let Some(slot) = pool.slots.get_mut(&slot) {
                withholding::withhold(slot, &matches, cx);
            }
        }
        in_use
    }

    /// A schedd offers no job for which it holds a match, so an offer tells that the job's earlier matches have ended.
    pub fn note_request(&mut self, request: &Request, submitter: &Submitter) -> Vec<ClaimOutcome> {
        if self.earlier.is_empty() {
            return Vec::new();
        }
        let matches = self.earlier.get_mut(&QueuedJob::of(request, submitter));
        matches.into_iter().flatten().filter_map(PendingMatch::note_offered_again).collect()
    }

    /// Remembers a match of the cycle under way.
    pub fn note_match(&mut self, matched: &Matched, claim: SentClaim, slot: &Slot, job: QueuedJob) {
        self.new.push(PendingMatch::new(matched, claim, slot, job));
    }

    /// Starts the timeouts of the cycle's matches at its `end`, as stock starts its pause, and returns their number.
    /// The accountant's file gets all that a new process must not forget.
    pub fn end_cycle(&mut self, end: i64, accountant: &mut Accountant) -> usize {
        let count = self.new.len();
        for mut made in std::mem::take(&mut self.new) {
            made.since = end;
            self.earlier.entry(made.job.clone()).or_default().push(made);
        }
        let unsettled = self.earlier.values().flatten().filter(|made| made.is_unsettled());
        let notes: Notes = unsettled.map(|made| (made.claim.to_string(), to_note(made))).collect();
        accountant.replace_notes(NOTES, notes);
        count
    }
}

impl PendingUse {
    fn add(&mut self, made: &PendingMatch, shown: Shown, pool: &CyclePool) {
        let is_charged = made.is_charged(shown);
        let is_partitionable = pool.slots.get(&made.slot).is_some_and(|each| each.slot.is_partitionable());
        // A dynamic slot can be shown before its parent's new claim id is.
        self.count += usize::from(is_charged || shown.is_id_listed && is_partitionable);
        if !is_charged {
            return;
        }
        self.charges.push(PendingCharge { slot: made.slot, submitter: made.job.submitter.clone(), weight: made.cost });
        // The slot's ad lists the limits of a preemptor that waits.
        if !shown.is_waiting_to_preempt {
            self.concurrency_limits.extend(made.concurrency_limits.clone());
        }
        if made.was_free && shown.is_id_listed {
            self.free_weight += made.cost;
        }
    }
}
