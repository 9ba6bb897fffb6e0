//! What is kept of a cycle, so that any of its decisions can be looked at again.
//!
//! Only cheap values are noted. Ads are shared with the cycle, and nothing is evaluated until somebody asks.

mod compact;
mod recorder;
mod subpool;

use std::sync::Arc;

use classad::{Ad, Attribute, Name};

use super::{ClaimedSlots, Settings, inject};
use crate::fairshare::{Accounts, Entitlement, Shares, Stop};
use crate::matching::{KeptRoom, LimitCounts, Mark};
use crate::plan::RunTimes;
use crate::policies::{PolicyNotes, ReservationStatus};
use crate::pool::attributes::slot_ad;
use crate::pool::{
    Autocluster, CyclePool, Decision, IdVec, JobId, PackedAd, Request, RequestId, Resources, RestrictionCategory,
    RestrictionKind, Slot, SlotId, SlotRestriction, SubmitterId, SubpoolId, id_type,
};
pub(super) use recorder::Recorder;
pub use subpool::{Offered, RecordedSubpool};

id_type! {
    /// One of a cycle's turns, in their order.
    pub TurnId
}

id_type! {
    /// One of a cycle's decisions, in their order.
    pub DecisionId
}

/// One cycle: how it began, and what it decided in which order.
#[derive(Debug, Clone)]
pub struct Record {
    /// The cycle's clock reading.
    pub start: i64,
    /// The knobs in force.
    pub settings: Arc<Settings>,
    /// The slots, and the submitters with nothing of their ads but `WeightedIdleJobs`.
    pub pool: CyclePool,
    /// The weight of the slots that count toward shares.
    pub weight: f64,
    /// The accounts before the first match, with the groups' quotas of the cycle before.
    pub accounts: Arc<Accounts>,
    /// The significant attributes, joined by commas.
    pub significant: String,
    /// What was known of how long jobs run.
    pub run_times: Arc<RunTimes>,
    /// Each time that a submitter with idle jobs came up in a spin.
    pub turns: IdVec<TurnId, RecordedTurn>,
    /// The requests that were tried.
    pub requests: IdVec<RequestId, RecordedRequest>,
    /// What came of each attempt.
    pub decisions: IdVec<DecisionId, Decision>,
    /// What fair share came to.
    pub shares: Shares,
    /// Each subpool's own weight, accounts and shares, of which those above are the sums. There is at least one.
    pub subpools: IdVec<SubpoolId, RecordedSubpool>,
    /// With several subpools, all that each schedd offered, since a turn gets only what may fit. Otherwise it is empty.
    pub offered: IdVec<SubmitterId, Offered>,
    /// For each submitter ad, the jobs that have started and ended since it was sent. It counts them as idle.
    pub left_since_ads: IdVec<SubmitterId, i64>,
    /// What policies kept back at the end.
    pub restrictions: Vec<SlotRestriction>,
    /// How the timed reservations stood at the end, in the order of their list.
    pub reservations: Vec<ReservationStatus>,
    /// What was remembered then of their seats, and of the slots that are backfilled.
    pub(super) plan_notes: Arc<PolicyNotes>,
    /// False if the cycle was too long for its turns, requests and decisions to be noted to the end.
    pub is_complete: bool,
    /// It is only a part of a cycle, from [`Self::of_subpool`].
    pub is_of_one_subpool: bool,
    /// False if the slots that are in use have been left out since.
    pub has_claimed_slots: bool,
    pub(super) marks: Vec<RecordedMark>,
    /// The concurrency limits in use before the first match.
    pub(super) counts: LimitCounts,
    pub(super) fetched: ClaimedSlots,
}

/// A submitter's turn in one spin.
#[derive(Debug, Clone)]
pub struct RecordedTurn {
    /// What fair share allowed it.
    pub entitlement: Entitlement,
    /// Why it ended, or did not take place.
    pub stop: Stop,
    /// The cost of its matches.
    pub spent: f64,
    /// The first decision after it.
    pub next_decision: DecisionId,
    /// What the negotiator added to its requests; `None` if it did not take place.
    pub injected: Option<Vec<Attribute>>,
}

/// A request in one turn.
#[derive(Debug, Clone)]
pub struct RecordedRequest {
    /// As the schedd sent it. It is kept if the request got a match, or was among the first to be rejected.
    pub ad: Option<PackedAd>,
    /// The first of its jobs.
    pub job: JobId,
    /// `AutoClusterId`.
    pub autocluster: Option<i64>,
    /// How many jobs it stood for.
    pub count: i64,
    /// The turn in which it came up.
    pub turn: TurnId,
    /// Its matches.
    pub matched: u32,
    /// The jobs that those are for. Under `NEGOTIATOR_DEPTH_FIRST` one match serves several.
    pub served: u32,
    /// The jobs of its autocluster that were not tried after it was rejected.
    pub skipped_jobs: i64,
}

/// The policies' mark on a slot, which holds from this decision on.
#[derive(Debug, Clone)]
pub(super) struct RecordedMark {
    pub from: DecisionId,
    pub slot: SlotId,
    pub mark: Mark,
}

impl Record {
    /// Whose request it is.
    pub fn submitter_of(&self, request: RequestId) -> SubmitterId {
        self.turns[self.requests[request].turn].submitter()
    }

    /// The subpool in which a request was tried.
    pub fn subpool_of(&self, request: RequestId) -> SubpoolId {
        self.turns[self.requests[request].turn].entitlement.subpool
    }

    /// The name under which a submitter is charged.
    pub fn name_of(&self, submitter: SubmitterId) -> &str {
        &self.pool.submitters[submitter].name
    }

    /// The last turn of a submitter that came up at all.
    pub fn last_turn(&self, submitter: SubmitterId) -> Option<&RecordedTurn> {
        self.turns.iter().rfind(|turn| turn.submitter() == submitter)
    }

    /// How many matches each submitter got.
    pub(crate) fn matches_by_submitter(&self) -> IdVec<SubmitterId, i64> {
        self.sum_by_submitter(|request| request.matched)
    }

    /// How many of each submitter's jobs those matches are for.
    pub(crate) fn served_by_submitter(&self) -> IdVec<SubmitterId, i64> {
        self.sum_by_submitter(|request| request.served)
    }

    fn sum_by_submitter(&self, amount: impl Fn(&RecordedRequest) -> u32) -> IdVec<SubmitterId, i64> {
        let mut sums: IdVec<SubmitterId, i64> = self.pool.submitters.iter().map(|_| 0).collect();
        for request in &self.requests {
            sums[self.turns[request.turn].submitter()] += i64::from(amount(request));
        }
        sums
    }

    /// Whether all jobs of an autocluster agree in this attribute of `request`. A job's id counts once something reads it.
    pub(crate) fn is_common(&self, name: &Name, request: &Ad) -> bool {
        Request::is_common(name)
            || self.significant.split(',').any(|each| each.eq_ignore_ascii_case(name.as_str()))
            || request.iter().flat_map(Attribute::references).any(|each| each.name == *name)
    }

    /// The last decision for each submitter's autocluster, in order.
    pub(crate) fn last_decisions(&self) -> Vec<DecisionId> {
        let mut seen = foldhash::HashSet::default();
        let is_last = |id: &DecisionId| {
            let request = self.decisions[*id].request;
            seen.insert((self.submitter_of(request), self.requests[request].autocluster()))
        };
        let mut last: Vec<DecisionId> = self.decisions.keys().rev().filter(is_last).collect();
        last.reverse();
        last
    }

    /// Whether the decision can be made again without asking a schedd for the job.
    pub(crate) fn has_ad_for(&self, decision: DecisionId) -> bool {
        self.requests[self.decisions[decision].request].ad.is_some()
    }

    /// The job that a decision matched, supposing that its request's jobs are numbered in a row.
    pub fn matched_job(&self, decision: DecisionId) -> Option<JobId> {
        let decision = &self.decisions[decision];
        let first = self.requests[decision.request].job;
        Some(JobId { proc: first.proc.saturating_add(decision.outcome.matched()?.number.into()), ..first })
    }

    /// What the requests of the submitter with this `name` got in its last turn, or would have got in one.
    pub(crate) fn injected_for(&self, name: &str, submitter: Option<SubmitterId>) -> Vec<Attribute> {
        let own_turns = self.turns.iter().filter(|turn| Some(turn.submitter()) == submitter);
        if let Some(injected) = own_turns.filter_map(|turn| turn.injected.as_ref()).next_back() {
            return injected.clone();
        }
        let groups = &self.accounts.settings().groups;
        let accounts = self.accounts.with_quotas(&self.shares.groups);
        inject::for_requests(name, &accounts, groups.in_force().then(|| groups.group_of(name)))
    }

    /// The slots with room that is kept for a waiting wide job, or for a reservation that has begun; and what is spare on
    /// each. A slot's mark is lifted while the holder's own request is tried, so the last that keeps room counts.
    pub(crate) fn reserved_slots(&self) -> foldhash::HashMap<SlotId, Vec<Resources>> {
        let mut reserved = foldhash::HashMap::default();
        for RecordedMark { slot, mark, .. } in &self.marks {
            let is_needed = |kept: &&KeptRoom| match kept.reason.kind() {
                RestrictionKind::Reserved => kept.from < i64::MAX,
                _ => kept.from <= self.start,
            };
            let whole = mark.restriction.iter().filter(|it| it.category() == RestrictionCategory::Reserved);
            let spare = mark.kept.iter().filter(is_needed).map(|kept| kept.spare.clone());
            let spare: Vec<Resources> = spare.chain(whole.map(|_| Resources::default())).collect();
            if !spare.is_empty() {
                reserved.insert(*slot, spare);
            }
        }
        reserved
    }

    /// Whether `slot` may have an attribute `name` that was not fetched.
    pub(crate) fn may_hide(&self, slot: &Slot, name: &Name) -> bool {
        slot.is_in_use()
            && match &self.fetched {
                ClaimedSlots::Whole => false,
                ClaimedSlots::Accounting => slot_ad::MY_ADDRESS.get(slot.ad()).is_none(),
                ClaimedSlots::Unpreemptable(names) => !names.contains(name),
            }
    }
}

impl RecordedTurn {
    /// Whose it was.
    pub fn submitter(&self) -> SubmitterId {
        self.entitlement.queue.submitter
    }
}

impl RecordedRequest {
    /// The jobs that its schedd holds to be like it.
    pub fn autocluster(&self) -> Autocluster {
        Autocluster::of(self.autocluster, self.job)
    }
}
