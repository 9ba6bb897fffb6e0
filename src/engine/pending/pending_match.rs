//! One match on its way to a claim, and what the pool shows of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use serde::{Deserialize, Serialize, Serializer};

use crate::pool::{ClaimDigest, CyclePool, JobId, Matched, Request, SentClaim, Slot, SlotId, Submitter};

/// How many whole seconds a claim may take to be shown once its id has left the slot. The ads of a partitionable slot
/// and of its new dynamic slot, like a slot's public and private ads, are not fetched at one moment.
const LONGEST_LAG: i64 = 2;

/// The first job of a request, which stands for the request from cycle to cycle.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct QueuedJob {
    pub submitter: String,
    pub schedd: String,
    pub id: JobId,
    /// It changes when the job is edited, which then counts as another job.
    pub autocluster: Option<i64>,
}

impl QueuedJob {
    pub fn of(request: &Request, submitter: &Submitter) -> Self {
        Self {
            submitter: submitter.name.clone(),
            schedd: submitter.schedd_name.clone().unwrap_or_default(),
            id: request.job(),
            autocluster: request.autocluster,
        }
    }

    /// The scheduler of parallel jobs asks anew for slots that it has not claimed yet, so its offers tell nothing.
    fn is_offered_only_without_a_match(&self) -> bool {
        self.id.proc >= 0 && !self.submitter.starts_with("DedicatedScheduler@")
    }
}

/// What became of a match.
#[derive(Debug, Clone)]
pub struct ClaimOutcome {
    pub job: Arc<QueuedJob>,
    /// Whether the match was for that very job, and not for a later one of its request.
    pub is_for_first_job: bool,
    pub slot: SlotId,
    pub slot_name: Arc<str>,
    /// If not, no claim was ever shown and the job was offered again.
    pub was_claimed: bool,
}

impl ClaimOutcome {
    /// For a match of `request` that was claimed, until a caller who knows better says otherwise.
    pub fn claimed(request: &Request, submitter: &Submitter, slot: &Slot, is_for_first_job: bool) -> Self {
        let job = Arc::new(QueuedJob::of(request, submitter));
        Self { job, is_for_first_job, slot: slot.id(), slot_name: slot.name().into(), was_claimed: true }
    }
}

/// A match that has been sent to a schedd. Times are Unix seconds.
#[derive(Debug, Clone)]
pub(super) struct PendingMatch {
    pub job: Arc<QueuedJob>,
    pub sent: SentMatch,
    /// In the cycle under way.
    pub shown: Shown,
    /// It stays so, even if the clock is set back.
    pub has_timed_out: bool,
    /// When its cycle ended.
    since: i64,
    /// When its slot was last seen with its claim id.
    listed_at: i64,
    stage: Stage,
    offer: Offer,
}

/// What never changes of a match.
#[derive(Debug, Clone, Deserialize)]
pub(super) struct SentMatch {
    pub slot: SlotId,
    slot_name: Arc<str>,
    pub claim: ClaimDigest,
    is_for_first_job: bool,
    pub cost: f64,
    pub was_free: bool,
    pub concurrency_limits: Option<String>,
    /// What a consumption policy has taken, by resource.
    pub taken: BTreeMap<String, f64>,
}

impl SentMatch {
    pub fn new(matched: &Matched, claim: SentClaim, slot: &Slot) -> Self {
        Self {
            slot: matched.slot,
            slot_name: slot.name().into(),
            claim: claim.digest,
            is_for_first_job: matched.number == 0,
            // JSON has no other numbers, and the accountant charges a claimed slot of such a weight as 1 too.
            cost: if matched.cost.is_finite() { matched.cost } else { 1.0 },
            was_free: matched.was_free,
            concurrency_limits: matched.concurrency_limits.as_deref().map(str::to_owned),
            taken: claim.taken,
        }
    }
}

/// The fields in their order, which `Deserialize` reads too. Their names would triple the size of a note.
impl Serialize for SentMatch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { slot, slot_name, claim, is_for_first_job, cost, was_free, concurrency_limits, taken } = self;
        (slot, slot_name, claim, is_for_first_job, cost, was_free, concurrency_limits, taken).serialize(serializer)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// The pool shows nothing yet.
    Sent,
    /// Since this time the slot has been without the claim id, and no claim was shown.
    IdGone(i64),
    Claimed,
    /// No claim has been shown, and none is expected. It was refused or dropped, or it ended between two cycles.
    NeverShown,
}

/// Whether the schedd has offered the job again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Offer {
    NotSeen,
    Seen,
    /// And the match has been counted as failed.
    Counted,
}

/// What one cycle's pool shows of a match.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Shown {
    /// Some slot is claimed with its id.
    pub is_claimed: bool,
    /// Its slot still offers that id.
    pub is_id_listed: bool,
    /// Its slot is there, and offers other ids.
    pub is_id_replaced: bool,
    /// The startd has accepted it, and waits for the job before it to end.
    pub is_waiting_to_preempt: bool,
}

impl Shown {
    fn of(made: &PendingMatch, pool: &CyclePool, claimed: &HashSet<ClaimDigest>) -> Self {
        let slot = pool.slots.get(&made.sent.slot);
        let lists_id = slot.and_then(|each| each.claims.as_ref()).map(|claims| claims.lists(made.sent.claim));
        let preemptor = slot.filter(|_| !made.sent.was_free).and_then(|each| each.slot.waiting_preemptor());
        Self {
            is_claimed: claimed.contains(&made.sent.claim),
            is_id_listed: lists_id == Some(true),
            is_id_replaced: lists_id == Some(false),
            is_waiting_to_preempt: preemptor.as_ref() == Some(&made.job.submitter),
        }
    }
}

impl PendingMatch {
    pub fn new(job: Arc<QueuedJob>, sent: SentMatch) -> Self {
        Self {
            job,
            sent,
            shown: Shown::default(),
            has_timed_out: false,
            since: 0,
            listed_at: 0,
            stage: Stage::Sent,
            offer: Offer::NotSeen,
        }
    }

    /// Its cycle has ended at `end`.
    pub fn start_timeout(&mut self, end: i64) {
        self.since = end;
        self.listed_at = end;
    }

    pub fn age(&self, now: i64) -> i64 {
        now.saturating_sub(self.since)
    }

    /// Takes in what the pool shows, and returns the outcome if that is now known. `claimed` has the claims of all slots.
    pub fn follow(
        &mut self,
        pool: &CyclePool,
        claimed: &HashSet<ClaimDigest>,
        now: i64,
        timeout: i64,
    ) -> Option<ClaimOutcome> {
        let shown = Shown::of(self, pool, claimed);
        self.shown = shown;
        // A clock that is set back must not lengthen the wait.
        self.since = self.since.min(now);
        if shown.is_id_listed {
            self.listed_at = now;
        }
        self.has_timed_out |= self.age(now) > timeout;
        let gone_since =
            |time: i64| if now.saturating_sub(time) > LONGEST_LAG { Stage::NeverShown } else { Stage::IdGone(time) };
        let before = self.stage;
        self.stage = match before {
            Stage::Claimed => Stage::Claimed,
            _ if shown.is_claimed || shown.is_waiting_to_preempt && self.has_timed_out => Stage::Claimed,
            _ if self.has_timed_out => Stage::NeverShown,
            Stage::NeverShown => Stage::NeverShown,
            _ if shown.is_waiting_to_preempt || shown.is_id_listed => Stage::Sent,
            Stage::IdGone(time) => gone_since(time.min(now)),
            Stage::Sent if shown.is_id_replaced => gone_since(self.id_gone_by(pool, now)),
            Stage::Sent => Stage::Sent,
        };
        if self.stage == Stage::Claimed && before != Stage::Claimed { Some(self.outcome()) } else { self.failure() }
    }

    /// The time of the slot's ad that lacks the claim id. It is `now` if that time shows the collector's clock to
    /// differ from ours.
    fn id_gone_by(&self, pool: &CyclePool, now: i64) -> i64 {
        let advertised = pool.slots.get(&self.sent.slot).and_then(|each| each.slot.last_heard_from());
        advertised.filter(|time| (self.listed_at..=now).contains(time)).unwrap_or(now)
    }

    /// Returns the failure, if this shows one.
    pub fn note_offered_again(&mut self) -> Option<ClaimOutcome> {
        if self.offer == Offer::NotSeen && self.job.is_offered_only_without_a_match() {
            self.offer = Offer::Seen;
        }
        self.failure()
    }

    /// The offer names only the request's first job, so the matches of its other jobs may still be claimed.
    fn failure(&mut self) -> Option<ClaimOutcome> {
        let has_failed = match self.stage {
            Stage::Claimed => false,
            Stage::Sent | Stage::IdGone(_) => self.sent.is_for_first_job,
            Stage::NeverShown => true,
        };
        (has_failed && self.offer == Offer::Seen).then(|| {
            self.offer = Offer::Counted;
            self.outcome()
        })
    }

    fn outcome(&self) -> ClaimOutcome {
        ClaimOutcome {
            job: Arc::clone(&self.job),
            is_for_first_job: self.sent.is_for_first_job,
            slot: self.sent.slot,
            slot_name: Arc::clone(&self.sent.slot_name),
            was_claimed: self.stage == Stage::Claimed,
        }
    }

    /// Whether it counts towards usage and limits in this cycle. A claim that is shown counts by itself. A collector that
    /// still lists the id of a claim which another has shown is behind, and so would miss it.
    pub fn is_charged(&self) -> bool {
        let is_unsettled = matches!(self.stage, Stage::Sent | Stage::IdGone(_));
        !self.shown.is_claimed && (is_unsettled || self.shown.is_id_listed)
    }

    /// Whether an offer of its job would show it to have failed.
    pub fn awaits_offer(&self) -> bool {
        self.stage == Stage::NeverShown && self.offer == Offer::NotSeen
    }
}
