//! All that keeps one job idle, the most lasting first.

use std::collections::BTreeSet;

use classad::{Ad, At};

use super::devices::{DeviceRequest, startd_refuses};
use super::operands::Pair;
use super::shares::Sharing;
use super::standings::{ReplayedAttempt, Standings};
use super::summary::bounded;
use super::{Category, Cause, Job, JobId, Side, Standing};
use crate::cycle::{DecisionId, Offered, Record, TurnId};
use crate::pool::attributes::{job_ad, slot_ad, submitter_ad};
use crate::pool::{Outcome, Resources, RestrictionKind, SlotId, SlotKind, Submitter, SubmitterId, SubpoolId, passes};

/// One job, and how the slots stood toward it.
pub(super) struct Diagnosis<'a> {
    pub id: JobId,
    pub attempt: ReplayedAttempt<'a>,
    pub standings: &'a Standings,
    pub sharing: &'a Sharing<'a>,
}

/// At least one cause.
pub(super) struct Causes {
    pub first: Cause,
    pub further: Vec<Cause>,
}

impl Diagnosis<'_> {
    fn record(&self) -> &Record {
        self.sharing.record
    }

    /// Fair share in the subpool whose slots come nearest to a match. `None` if no slot suits the job.
    pub fn nearest_subpool(&self, submitter: &str) -> Option<&Sharing<'_>> {
        let subpools_with = |is_wanted: fn(Standing) -> bool| -> BTreeSet<SubpoolId> {
            self.standings.slots_where(is_wanted).map(|slot| self.record().pool.slots[&slot].subpool).collect()
        };
        if self.sharing.subpools.is_empty() {
            return None;
        }
        let would_do = subpools_with(|it| matches!(it, Standing::Candidate | Standing::SubmitterLimit));
        let nearest = if would_do.is_empty() { subpools_with(Standing::suits) } else { would_do };
        self.sharing.most_open(nearest, submitter)
    }

    /// The shares, ceilings and quotas that concern the job.
    pub fn limits(&self, submitter: &str) -> &Sharing<'_> {
        self.nearest_subpool(submitter).unwrap_or(self.sharing)
    }

    /// For a job whose request was rejected, or left for a later cycle, by this decision.
    pub fn of_rejection(&self, decision: DecisionId) -> Causes {
        let record = self.record();
        let decision = &record.decisions[decision];
        let submitter = record.submitter_of(decision.request);
        let direct = match &decision.outcome {
            Outcome::Deferred { slot, .. } => {
                let slot = record.pool.slot(*slot);
                Cause::AwaitsRoom { slot: slot.name().to_owned(), is_offline: slot.is_offline() }
            }
            Outcome::Rejected(rejection) if let Some(restriction) = rejection.restriction_of_request() => {
                Cause::Restricted(restriction.clone())
            }
            _ if let Some(cause) = self.among_slots() => cause,
            _ if self.standings.first(Standing::Candidate).is_some() => Cause::Chance,
            _ => self.limits(record.name_of(submitter)).cause_of_limit(submitter, self.standings.least_cost),
        };
        self.with_limits(direct, None, record.name_of(submitter))
    }

    /// For a job that no request stood for.
    pub fn of_untried(&self, job: &Job, submitter: &Submitter, advertised: Option<SubmitterId>) -> Causes {
        let why_untried = self.why_untried(job, submitter, advertised);
        let Some(direct) = self.among_slots() else { return self.with_limits(why_untried, None, &submitter.name) };
        // A share grows when slots come free, and whether a quota would still bind is looked at below.
        let is_of_the_moment = matches!(
            why_untried,
            Cause::Share { .. }
                | Cause::GroupQuota(_)
                | Cause::Ceiling { .. }
                | Cause::WholeSlotCharge(_)
                | Cause::NotReached
                | Cause::NotOffered { .. }
        );
        self.with_limits(direct, (!is_of_the_moment).then_some(why_untried), &submitter.name)
    }

    /// Adds what would stop the job even with a slot to spare, and puts all in order.
    fn with_limits(&self, direct: Cause, other: Option<Cause>, submitter: &str) -> Causes {
        let mut causes = Causes { first: direct, further: Vec::new() };
        if causes.first == Cause::NoSlots {
            return causes;
        }
        let limit = self.standings.concurrency_limit.clone().map(Cause::ConcurrencyLimit);
        // The sums over subpools bind nobody.
        let limits = Some(self.limits(submitter)).filter(|limits| limits.subpools.is_empty());
        let ceiling = limits.and_then(|limits| limits.reached_ceiling(submitter));
        let quota = limits.and_then(|limits| limits.reached_quota(submitter));
        for cause in [self.refused_claim(), limit, ceiling, quota, other].into_iter().flatten() {
            causes.add(cause);
        }
        causes
    }

    /// What stops the slots that come nearest to a match; `None` if one would do, given enough share.
    fn among_slots(&self) -> Option<Cause> {
        let standings = self.standings;
        let pool = &self.record().pool;
        let name = |slot| pool.slot(slot).name().to_owned();
        let count = |standing| standings.slots(standing).count();
        let busy = || standings.slots_where(Standing::is_busy);
        let cause = if pool.slots.is_empty() {
            Cause::NoSlots
        } else if standings.rejection.too_slow {
            Cause::TooSlow
        } else if let Some(limit) =
            standings.concurrency_limit.as_ref().filter(|_| count(Standing::ConcurrencyLimit) > 0)
        {
            Cause::ConcurrencyLimit(limit.clone())
        } else if count(Standing::Candidate) + count(Standing::SubmitterLimit) > 0 {
            return None;
        } else if let Some(restriction) = &standings.restriction {
            Cause::Restricted(restriction.clone())
        } else if let Some(slot) = standings.first(Standing::NoClaimId) {
            Cause::NoClaimId { slot: name(slot) }
        } else if let Some(cause) = self.matched_with_room() {
            cause
        } else if busy().next().is_some() {
            // A dynamic slot is part of a partitionable one, which is counted already.
            let whole = busy().filter(|slot| pool.slot(*slot).kind() != SlotKind::Dynamic).count();
            Cause::Busy {
                fitting: if whole > 0 { whole } else { busy().count() },
                protected: count(Standing::Protected),
            }
        } else if let Some(not_yet) = &standings.not_yet {
            Cause::NotYet(not_yet.clone())
        } else if count(Standing::Draining) > 0 {
            Cause::Draining { fitting: count(Standing::Draining) }
        } else if count(Standing::Unreachable) > 0 {
            Cause::Unreachable { fitting: count(Standing::Unreachable) }
        } else if let Some((slot, flaw)) = &standings.flaw {
            Cause::BadConsumption { slot: name(*slot), flaw: flaw.clone() }
        } else {
            Cause::NeverFits
        };
        Some(cause)
    }

    /// If a partitionable slot has left the list with a match, and has room for the job all the same.
    fn matched_with_room(&self) -> Option<Cause> {
        let record = self.record();
        let cx = &self.attempt.replay.context();
        let job = self.attempt.request.ad();
        let has_room = |id: &SlotId| {
            let mut slot = self.attempt.replay.fetched_ad(*id);
            if let Some(request) = self.sharing.holdings.matched_partitionable.get(id) {
                let request = &record.requests[*request];
                let Some(earlier) = request.ad.as_ref().map(|packed| packed.unpack()) else { return false };
                // The schedd fills the slot with further jobs of the request, unless they have concurrency limits.
                let jobs = match self.id.proc.saturating_sub(request.job.proc) {
                    _ if has_limits(&earlier, record) => 1,
                    ahead if request.job.cluster == self.id.cluster => ahead.clamp(1, request.count),
                    _ => request.count,
                };
                let each = Resources::asked(&earlier, &slot, cx);
                Resources::of_slot(&slot, cx).after(jobs, &each, &earlier, cx).write_to(&mut slot);
            } else if !record.pool.slots[id].is_pending {
                return false;
            }
            let pair = Pair { job, slot: &slot, cx };
            let accepts = |side| slot_ad::REQUIREMENTS.expr(pair.ad(side)).is_some_and(|expr| pair.holds(expr, side));
            accepts(Side::Job)
                && accepts(Side::Slot)
                && Resources::of_slot(&slot, cx).room_for(&Resources::asked(job, &slot, cx), job, cx) > 0
        };
        let matched = self.standings.slots_where(|standing| matches!(standing, Standing::Taken | Standing::Pending));
        let mut restricted = None;
        for id in matched.filter(|id| record.pool.slot(*id).is_partitionable()).filter(has_room) {
            let slot = record.pool.slot(id);
            let taken = || Resources::taken(job, slot.ad(), cx);
            let mark = self.attempt.replay.mark(id);
            match mark.and_then(|mark| mark.against(self.attempt.request.run_time(), taken, record.start)) {
                Some(restriction) => restricted = restricted.max(Some(restriction)),
                None => {
                    return Some(Cause::OneAtATime {
                        slot: slot.name().to_owned(),
                        has_limits: has_limits(job, record),
                    });
                }
            }
        }
        restricted.map(|restriction| Cause::Restricted(restriction.as_ref().clone()))
    }

    /// If slots pass the negotiator's tests, and the startd of each would refuse the job.
    fn refused_claim(&self) -> Option<Cause> {
        let replay = self.attempt.replay;
        let job = self.attempt.request.ad();
        let cx = &replay.context();
        DeviceRequest::all_of(job, cx).first()?;
        let is_whole = |id: &SlotId| replay.record.pool.slot(*id).kind() != SlotKind::Dynamic;
        let suiting = || self.standings.slots_where(Standing::suits).filter(is_whole);
        let slot = suiting().next()?;
        let is_refused = |id| startd_refuses(replay.record.pool.slot(id).ad(), job, cx);
        suiting().all(is_refused).then(|| Cause::ClaimRefused { slot: self.record().pool.slot(slot).name().to_owned() })
    }

    fn why_untried(&self, job: &Job, submitter: &Submitter, advertised: Option<SubmitterId>) -> Cause {
        let record = self.record();
        let cx = &At(record.start);
        if let Some(constraint) = &record.settings.significant.job_constraint
            && !passes(&job.ad, Some(constraint), cx)
        {
            return Cause::JobConstraint { constraint: constraint.to_string() };
        }
        if let Some(until) = job_ad::JOB_COOL_DOWN_EXPIRATION.integer(&job.ad, cx).filter(|end| *end > record.start) {
            return Cause::CoolDown { until };
        }
        if let Some(cause) = hidden_submitter(record, submitter).filter(|_| advertised.is_none()) {
            return cause;
        }
        let idle_since =
            job_ad::ENTERED_CURRENT_STATUS.integer(&job.ad, cx).or_else(|| job_ad::Q_DATE.integer(&job.ad, cx));
        let is_new = idle_since.is_some_and(|since| since >= record.start);
        let Some(id) = advertised.filter(|_| submitter.idle_jobs > 0) else {
            return if is_new { Cause::TooNew } else { Cause::NotAdvertised };
        };
        let limits = self.limits(&submitter.name);
        // A subpool counts no demand of a submitter that has offered nothing for it, whatever was advertised.
        let has_offered_elsewhere = record
            .offered
            .get(id)
            .zip(limits.scope.subpool)
            .is_some_and(|(offered, subpool)| !offered.subpools.contains(&subpool));
        let is_true = |cause: &Cause| !(has_offered_elsewhere && *cause == Cause::NotAdvertised);
        match limits.cause_of_stop(id, self.standings.least_cost).filter(is_true) {
            Some(cause) => cause,
            None if is_new => Cause::TooNew,
            None => behind_others(record, id)
                .unwrap_or_else(|| Cause::NotOffered { matched: record.matches_by_submitter()[id] }),
        }
    }
}

fn has_limits(job: &Ad, record: &Record) -> bool {
    job_ad::CONCURRENCY_LIMITS.get(job).is_some()
        && job_ad::CONCURRENCY_LIMITS.string(job, &At(record.start)).is_none_or(|list| !list.is_empty())
}

/// If `NEGOTIATOR_SUBMITTER_CONSTRAINT` reads only what is known of an ad that was not fetched, and is not true of that.
pub(super) fn hidden_submitter(record: &Record, submitter: &Submitter) -> Option<Cause> {
    let constraint = record.settings.submitter_constraint.as_ref()?;
    let mut ad = Ad::new();
    submitter_ad::NAME.set(&mut ad, submitter.name.as_str());
    submitter_ad::SCHEDD_NAME.set(&mut ad, submitter.schedd_name.as_deref().unwrap_or_default());
    let is_known = constraint.references().iter().all(|each| ad.contains(&each.name));
    let is_hidden = is_known && !passes(&ad, Some(constraint), &At(record.start));
    is_hidden.then(|| Cause::SubmitterConstraint { constraint: constraint.to_string() })
}

/// If the schedd offered fewer jobs than are idle in the submitter's last turn, and some of those got no slot.
pub(super) fn behind_others(record: &Record, submitter: SubmitterId) -> Option<Cause> {
    if let Some(Offered { jobs, matched, first_refused, .. }) = record.offered.get(submitter) {
        let served_earlier = record.matches_by_submitter()[submitter] - matched;
        let idle = bounded(record.pool.submitters[submitter].idle_jobs) - served_earlier;
        let cause = Cause::BehindOthers { offered: *jobs, idle, rejected: jobs - matched, example: (*first_refused)? };
        return (*jobs < idle).then_some(cause);
    }
    let is_own = |turn: &TurnId| record.turns[*turn].submitter() == submitter;
    let turn = record.requests.iter().map(|request| request.turn).rfind(is_own)?;
    let requests = || record.requests.iter().filter(|request| request.turn == turn);
    let offered: i64 = requests().map(|request| bounded(request.count) + bounded(request.skipped_jobs)).sum();
    let unserved = requests().find(|request| i64::from(request.served) < request.count)?;
    let earlier = record.requests.iter().filter(|request| request.turn != turn && is_own(&request.turn));
    let served_earlier: i64 = earlier.map(|request| i64::from(request.served)).sum();
    let idle = bounded(record.pool.submitters[submitter].idle_jobs) - served_earlier;
    (offered < idle).then(|| Cause::BehindOthers {
        offered,
        idle,
        rejected: offered - requests().map(|request| i64::from(request.served)).sum::<i64>(),
        example: JobId { proc: unserved.job.proc.saturating_add(unserved.served.into()), ..unserved.job },
    })
}

impl Causes {
    pub fn iter(&self) -> impl Iterator<Item = &Cause> {
        [&self.first].into_iter().chain(&self.further)
    }

    /// Adds a cause in its place, unless there is one of its kind.
    fn add(&mut self, mut cause: Cause) {
        let is_same_kind = |known: &Cause| std::mem::discriminant(known) == std::mem::discriminant(&cause);
        if is_same_kind(&self.first) || self.further.iter().any(is_same_kind) {
            return;
        }
        if cause.ends() < self.first.ends() {
            std::mem::swap(&mut cause, &mut self.first);
        }
        self.further.push(cause);
        self.further.sort_by_key(Cause::ends);
    }
}

/// What it takes for a cause to end. The most lasting comes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Ends {
    /// The claims that have failed are the plainest sign of what is wrong, so they go before their reason.
    WhenClaimsSucceed,
    WhenTheJobOrTheSlotsChange,
    WhenAKnobChanges,
    AtItsTime,
    WhenTheDaemonsRecover,
    WhenItsOwnJobsEnd,
    WhenItsOwnJobsStart,
    WhenAnyJobsEnd,
    InTheNextCycles,
}

impl Cause {
    /// Whether it lasts until the job, the slots or a knob is changed.
    pub(super) fn needs_a_change(&self) -> bool {
        matches!(self.ends(), Ends::WhenTheJobOrTheSlotsChange | Ends::WhenAKnobChanges)
    }

    /// Whether it lasts until some job ends.
    pub(super) fn waits_for_jobs(&self) -> bool {
        matches!(self.ends(), Ends::WhenItsOwnJobsEnd | Ends::WhenAnyJobsEnd)
    }

    fn ends(&self) -> Ends {
        match self {
            Self::Restricted(restriction) if restriction.kind() == RestrictionKind::FailedMatches => {
                Ends::WhenClaimsSucceed
            }
            Self::NoSlots
            | Self::NeverFits
            | Self::ClaimRefused { .. }
            | Self::Parallel(_)
            | Self::BadConsumption { .. }
            | Self::Unreachable { .. }
            | Self::TooSlow => Ends::WhenTheJobOrTheSlotsChange,
            Self::JobConstraint { .. } | Self::SubmitterConstraint { .. } => Ends::WhenAKnobChanges,
            Self::ConcurrencyLimit(limit) if limit.asked > limit.maximum => Ends::WhenAKnobChanges,
            Self::GroupQuota(quota) if quota.quota < 1.0 && !quota.accepts_surplus => Ends::WhenAKnobChanges,
            Self::NotYet(_) | Self::CoolDown { .. } | Self::Draining { .. } => Ends::AtItsTime,
            Self::ScheddFailed | Self::OutOfTime => Ends::WhenTheDaemonsRecover,
            Self::GroupQuota(_) | Self::Ceiling { .. } | Self::ConcurrencyLimit(_) => Ends::WhenItsOwnJobsEnd,
            Self::BehindOthers { .. } => Ends::WhenItsOwnJobsStart,
            Self::Busy { .. } | Self::Restricted(_) | Self::Share { .. } => Ends::WhenAnyJobsEnd,
            Self::OneAtATime { .. }
            | Self::WholeSlotCharge(_)
            | Self::AwaitsRoom { .. }
            | Self::NoClaimId { .. }
            | Self::TooNew
            | Self::NotAdvertised
            | Self::NotOffered { .. }
            | Self::NotReached
            | Self::Chance => Ends::InTheNextCycles,
        }
    }

    /// The heading under which it is counted.
    pub fn category(&self) -> Category {
        match self {
            Self::NoSlots => Category::NoSlots,
            Self::NeverFits | Self::ClaimRefused { .. } => Category::NeverFits,
            Self::NotYet(_) | Self::CoolDown { .. } => Category::NotYet,
            Self::Busy { .. } => Category::Busy,
            Self::OneAtATime { .. } | Self::WholeSlotCharge(_) => Category::NextCycle,
            Self::Restricted(restriction) => Category::Restricted(restriction.category()),
            Self::AwaitsRoom { .. } => Category::AwaitsRoom,
            Self::Chance => Category::NoFreeSlotFits,
            Self::Draining { .. } | Self::Unreachable { .. } | Self::BadConsumption { .. } | Self::NoClaimId { .. } => {
                Category::SlotUnusable
            }
            Self::ConcurrencyLimit(_) => Category::ConcurrencyLimit,
            Self::Share { .. } => Category::Share,
            Self::Ceiling { .. } => Category::Ceiling,
            Self::GroupQuota(_) => Category::GroupQuota,
            Self::TooSlow => Category::TooSlow,
            Self::OutOfTime => Category::OutOfTime,
            Self::ScheddFailed => Category::ScheddFailed,
            Self::BehindOthers { .. } => Category::BehindOthers,
            Self::JobConstraint { .. }
            | Self::SubmitterConstraint { .. }
            | Self::Parallel(_)
            | Self::TooNew
            | Self::NotAdvertised
            | Self::NotOffered { .. } => Category::NotOffered,
            Self::NotReached => Category::NotReached,
        }
    }
}
