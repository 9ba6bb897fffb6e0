//! Matches whose outcome the pool does not show yet. See `docs/pending.md`.
//!
//! A startd reports a claim a second or more after it was matched. Until then a cycle that trusted the collector alone
//! would give the claim id out again, and would not count the match towards any limit.

mod pending_match;
mod stored;
mod withholding;

use std::sync::Arc;

use classad::Context;
use foldhash::{HashMap, HashSet};

use crate::fairshare::{Accountant, PendingCharge};
use crate::policies::Settings;
use crate::pool::{ClaimDigest, CyclePool, Matched, Request, SentClaim, Slot, SlotId, Submitter, SubpoolId};
pub use pending_match::ClaimOutcome;
pub(crate) use pending_match::QueuedJob;
use pending_match::{PendingMatch, SentMatch};
pub use stored::NewMatches;
use stored::StoredCycles;

/// How many seconds after a match its job may still be offered again to show that the match failed. At stock's pace
/// that can take several cycles.
const LONGEST_WAIT_FOR_OFFER: i64 = 600;

/// The matches of recent cycles.
#[derive(Debug, Default)]
pub(crate) struct PendingMatches {
    /// Those of earlier cycles, by the job that they were made for.
    earlier: indexmap::IndexMap<Arc<QueuedJob>, Vec<PendingMatch>, foldhash::fast::RandomState>,
    new: NewMatches,
    stored: StoredCycles,
    /// Whether the matches of the process before this one have been read.
    is_loaded: bool,
}

/// What the pending matches add to the pool that the collector shows.
#[derive(Debug, Default)]
pub(crate) struct PendingUse {
    pub charges: Vec<PendingCharge>,
    /// Lists such as `MatchedConcurrencyLimits`.
    pub concurrency_limits: Vec<String>,
    /// By subpool, the weight that they take of slots which the collector shows as free.
    pub free_weight: HashMap<SubpoolId, f64>,
    /// What this look at the pool has settled.
    pub outcomes: Vec<ClaimOutcome>,
    /// How many still await an outcome.
    pub count: usize,
}

impl PendingMatches {
    pub fn new_matches(&self) -> NewMatches {
        self.new.clone()
    }

    /// Removes old matches from the accountant's file. In the first cycle, takes over those of the last process.
    pub fn read_file(&mut self, settings: &Settings, now: i64, accountant: &mut Accountant) {
        let timeout = settings.pending_match_timeout;
        if !std::mem::replace(&mut self.is_loaded, true) {
            let mut matches = self.stored.load(&self.new, now, accountant);
            // The file does not say which of the older ones were claimed, so they would all seem to have failed.
            matches.retain(|made| timeout.is_some_and(|timeout| made.age(now) <= timeout));
            self.add(matches);
        }
        self.stored.forget(timeout.map(|timeout| timeout.max(settings.stock_period.unwrap_or(0))), now, accountant);
    }

    /// The submitters that have got a match which stock's next cycle would not yet follow.
    pub fn recently_matched(&self, settings: &Settings, now: i64) -> impl Iterator<Item = &str> {
        settings.stock_period.into_iter().flat_map(move |period| self.stored.matched_after(now.saturating_sub(period)))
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
        let mut by_slot: HashMap<SlotId, Vec<&PendingMatch>> = HashMap::default();
        for matches in self.earlier.values_mut() {
            matches.retain_mut(|made| {
                in_use.outcomes.extend(made.follow(pool, &claimed, now, timeout));
                !made.has_timed_out || made.awaits_offer() && made.age(now) <= LONGEST_WAIT_FOR_OFFER
            });
        }
        self.earlier.retain(|_, matches| !matches.is_empty());
        let matters = |made: &&PendingMatch| !made.has_timed_out && (made.is_charged() || made.shown.is_id_listed);
        for made in self.earlier.values().flatten().filter(matters) {
            in_use.add(made, pool);
            by_slot.entry(made.sent.slot).or_default().push(made);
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
        self.new.push(job, SentMatch::new(matched, claim, slot));
    }

    /// Starts the timeouts of the cycle's matches at its `end`, as stock starts its pause, and returns their number.
    /// The accountant's file gets all that a new process must not forget.
    pub fn end_cycle(&mut self, end: i64, accountant: &mut Accountant) -> usize {
        let matches = self.stored.end_cycle(&self.new, end, accountant);
        let count = matches.len();
        self.add(matches);
        count
    }

    fn add(&mut self, matches: Vec<PendingMatch>) {
        for made in matches {
            self.earlier.entry(Arc::clone(&made.job)).or_insert_with(|| Vec::with_capacity(1)).push(made);
        }
    }
}

impl PendingUse {
    fn add(&mut self, made: &PendingMatch, pool: &CyclePool) {
        let PendingMatch { job, sent, shown, .. } = made;
        if !made.is_charged() {
            // A dynamic slot can be shown before its parent's new claim id is.
            self.count += usize::from(pool.slots.get(&sent.slot).is_some_and(|each| each.slot.is_partitionable()));
            return;
        }
        self.count += 1;
        self.charges.push(PendingCharge { slot: sent.slot, submitter: job.submitter.clone(), weight: sent.cost });
        // The slot's ad lists the limits of a preemptor that waits.
        if !shown.is_waiting_to_preempt {
            self.concurrency_limits.extend(sent.concurrency_limits.clone());
        }
        if sent.was_free && shown.is_id_listed {
            let subpool = pool.slots.get(&sent.slot).map_or(SubpoolId::FIRST, |each| each.subpool);
            *self.free_weight.entry(subpool).or_default() += sent.cost;
        }
    }
}
