//! Why free slots got no job, although jobs wait.
//!
//! A waiting job accounts for no more than it asks for: two jobs over their quota explain two of a hundred idle cores, and
//! the other 98 have no demand. Jobs that fit a slot as it stands explain it first, then those that would fit it when
//! empty, then those that were not tried, and last those that do not fit it.

use classad::Name;

use super::waiting::{Basis, Waiting};
use super::{IdleCause, Quantity, SubpoolSample};
use crate::cycle::Record;
use crate::explain::standings::{ReplayedAttempt, Standings};
use crate::explain::summary::Replayed;
use crate::explain::{Side, Standing};
use crate::fairshare::Stop;
use crate::pool::attributes::slot_ad;
use crate::pool::{IdVec, Resources, RestrictionKind, SlotId, SlotMap, SubpoolId};

/// How many pairs of a request and a slot go before the judge. What is left then has an unknown cause.
const MOST_PAIRS: usize = 50_000;

/// Free slots, and waiting jobs that have yet to be set against them.
pub(super) struct Unused<'w> {
    free: SlotMap<Quantity>,
    wanted: Vec<Wanted<'w>>,
    /// They have nothing but what is idle and has been given its cause.
    explained: IdVec<SubpoolId, SubpoolSample>,
    pairs: usize,
}

struct Wanted<'w> {
    waiting: &'w Waiting,
    /// What the jobs ask for and have not yet explained.
    left: Quantity,
    /// They have been set against every free slot that might suit them.
    is_examined: bool,
}

/// Which slots a request is set against.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pass {
    FitAsTheyStand,
    FitWhenEmpty,
}

impl<'w> Unused<'w> {
    pub fn new(record: &Record, free: SlotMap<Quantity>, waiting: &'w [Waiting]) -> Self {
        let wanted =
            |waiting: &'w Waiting| Wanted { waiting, left: waiting.each.size * waiting.jobs, is_examined: false };
        let explained = record.subpools.iter().map(SubpoolSample::empty).collect();
        Self { free, wanted: waiting.iter().map(wanted).collect(), explained, pairs: 0 }
    }

    /// Puts the rejected requests and the free slots before the judge, at the end of the cycle.
    pub fn examine(&mut self, replayed: &mut Replayed<'_>) {
        replayed.replay.advance_to(replayed.replay.record.decisions.next_key());
        let mut all_wanted = std::mem::take(&mut self.wanted);
        for pass in [Pass::FitAsTheyStand, Pass::FitWhenEmpty] {
            for wanted in all_wanted.iter_mut().filter(|wanted| wanted.left.has_cores_or_gpus()) {
                if self.free.is_empty() || self.pairs > MOST_PAIRS {
                    break;
                }
                self.examine_one(wanted, pass, replayed);
            }
        }
        self.wanted = all_wanted;
    }

    fn examine_one(&mut self, wanted: &mut Wanted<'_>, pass: Pass, replayed: &mut Replayed<'_>) {
        let Replayed { replay, empty_pool, forecasts } = replayed;
        let record = replay.record;
        let Basis::Request(decision) = wanted.waiting.basis else { return };
        let decision = &record.decisions[decision];
        if decision.outcome.rejection().is_some_and(|it| it.too_slow || it.restriction_of_request().is_some()) {
            return;
        }
        let Some(request) = replay.recorded_request(decision.request) else { return };
        let slots = match (pass, empty_pool) {
            (Pass::FitAsTheyStand, _) => replay.may_suit(&request),
            (Pass::FitWhenEmpty, None) => self.free.keys().copied().collect(),
            (Pass::FitWhenEmpty, Some(empty_pool)) => {
                empty_pool.may_fit(replay, &request, (&record.pool.submitters[wanted.waiting.submitter]).into())
            }
        };
        let attempt = ReplayedAttempt { replay, request: &request, limits: &decision.limits };
        let mut filled = Vec::new();
        for id in slots {
            let Some(free) = self.free.get_mut(&id).filter(|free| free.min(wanted.left).has_cores_or_gpus()) else {
                continue;
            };
            self.pairs += 1;
            if self.pairs > MOST_PAIRS {
                return;
            }
            let found = attempt.standings_of([id].into_iter(), forecasts);
            let Some(cause) = cause(&attempt, id, &found, wanted.waiting, pass) else { continue };
            let taken = match pass {
                Pass::FitAsTheyStand if record.pool.slot(id).is_partitionable() => {
                    let (jobs, then) = room(&attempt, id);
                    filled.push((id, then));
                    wanted.take_at_most(jobs, free)
                }
                Pass::FitAsTheyStand => wanted.take_whole(free),
                Pass::FitWhenEmpty => wanted.take(free),
            };
            self.explained[record.pool.slots[&id].subpool].add_idle(cause, taken);
            if !free.has_cores_or_gpus() {
                self.free.swap_remove(&id);
            }
        }
        // Jobs are left only if they would have filled all these slots, whose rest would then be stranded.
        for (id, cause) in filled {
            if let Some(free) = self.free.get_mut(&id) {
                self.explained[record.pool.slots[&id].subpool].add_idle(cause, wanted.take(free));
            }
        }
        wanted.is_examined = pass == Pass::FitWhenEmpty;
    }

    /// Gives all that was free its cause.
    pub fn finish(mut self, record: &Record) -> IdVec<SubpoolId, SubpoolSample> {
        let mut free = by_subpool(record, &self.free);
        let everywhere: Vec<SubpoolId> = free.keys().collect();
        let mut explain = |cause, wanted: Quantity, subpools: &[SubpoolId]| {
            let all: Quantity = subpools.iter().map(|id| free[*id]).sum();
            for id in subpools {
                let part = free[*id].in_proportion(wanted.min(all), all);
                self.explained[*id].add_idle(cause, free[*id].take(part));
            }
        };
        self.wanted.sort_by_key(|wanted| wanted.is_examined);
        for Wanted { waiting, left, is_examined } in &self.wanted {
            match is_examined {
                true => explain(IdleCause::of_unsuited_jobs(waiting.category), *left, &everywhere),
                false => explain(IdleCause::of_stopped_jobs(waiting.category), *left, &waiting.subpools),
            }
        }
        let unknown = self.wanted.iter().filter(|wanted| wanted.waiting.basis == Basis::SubmitterAd);
        let perhaps = Quantity { gpus: unknown.map(|wanted| wanted.waiting.jobs).sum(), ..Quantity::default() };
        explain(IdleCause::Unknown, perhaps, &everywhere);
        let cause = if record.is_complete { IdleCause::NoDemand } else { IdleCause::Unknown };
        for (subpool, rest) in self.explained.iter_mut().zip(free) {
            subpool.add_idle(cause, rest);
        }
        self.explained
    }
}

/// What these slots add up to.
pub(super) fn by_subpool(record: &Record, slots: &SlotMap<Quantity>) -> IdVec<SubpoolId, Quantity> {
    let mut sums: IdVec<SubpoolId, Quantity> = record.subpools.iter().map(|_| Quantity::default()).collect();
    for (id, size) in slots {
        sums[record.pool.slots[id].subpool] += *size;
    }
    sums
}

impl Wanted<'_> {
    /// Takes what is still wanted out of `free`.
    fn take(&mut self, free: &mut Quantity) -> Quantity {
        self.take_part(self.left, free)
    }

    /// The same for so many jobs at most.
    fn take_at_most(&mut self, jobs: f64, free: &mut Quantity) -> Quantity {
        self.take_part(self.left.min(self.waiting.each.size * jobs), free)
    }

    fn take_part(&mut self, part: Quantity, free: &mut Quantity) -> Quantity {
        let taken = free.take(part);
        self.left = self.left.beyond(taken);
        taken
    }

    /// One job gets all of a static slot.
    fn take_whole(&mut self, free: &mut Quantity) -> Quantity {
        let taken = std::mem::take(free);
        self.left = self.left.beyond(taken.min(self.waiting.each.size));
        taken
    }
}

/// How many jobs of the request a partitionable slot has room for, and why it would take no more.
fn room(attempt: &ReplayedAttempt<'_>, id: SlotId) -> (f64, IdleCause) {
    let slot = attempt.replay.record.pool.slot(id).ad();
    let job = attempt.request.ad();
    let cx = &attempt.replay.context();
    let each = Resources::asked(job, slot, cx);
    let left = Resources::of_slot(slot, cx);
    let jobs = left.room_for(&each, job, cx).max(1);
    (jobs as f64, stranded(&each, &left.after(jobs, &each, job, cx)))
}

/// What the judge has `found` of one slot, as the cause of its being idle. `None` if these jobs do not explain that.
fn cause(
    attempt: &ReplayedAttempt<'_>,
    id: SlotId,
    found: &Standings,
    waiting: &Waiting,
    pass: Pass,
) -> Option<IdleCause> {
    let (_, standing) = found.of_slots.first()?;
    let record = attempt.replay.record;
    Some(match (pass, standing) {
        // The limits of the attempt may be those of another subpool.
        (Pass::FitAsTheyStand, Standing::SubmitterLimit | Standing::Candidate) if record.subpools.len() > 1 => {
            let share = record.subpools[record.pool.slots[&id].subpool].shares.submitters.get(waiting.submitter)?;
            IdleCause::of_stop(match share.stop(found.least_cost) {
                Stop::OutOfRequests => share.limit(found.least_cost),
                stop => stop,
            })
        }
        (Pass::FitAsTheyStand, Standing::SubmitterLimit) => IdleCause::of_stopped_jobs(waiting.category),
        (Pass::FitAsTheyStand, Standing::ConcurrencyLimit) => IdleCause::Limit,
        (Pass::FitAsTheyStand, Standing::Restricted(RestrictionKind::Reserved | RestrictionKind::Timed)) => {
            IdleCause::Reservation
        }
        (Pass::FitAsTheyStand, Standing::Restricted(_)) => IdleCause::Unusable,
        (Pass::FitAsTheyStand, Standing::Candidate) => IdleCause::Unknown,
        (Pass::FitWhenEmpty, Standing::Full) => {
            let slot = record.pool.slot(id).ad();
            let cx = &attempt.replay.context();
            stranded(&Resources::asked(attempt.request.ad(), slot, cx), &Resources::of_slot(slot, cx))
        }
        (Pass::FitWhenEmpty, Standing::Unreachable | Standing::BadConsumption) => IdleCause::Unusable,
        (Pass::FitWhenEmpty, Standing::NotYet) if found.not_yet.as_ref()?.side == Side::Slot => IdleCause::Owner,
        _ => return None,
    })
}

/// For a partitionable slot that would fit the job if it had more left.
fn stranded(asked: &Resources, left: &Resources) -> IdleCause {
    let lacks = |name: &Name| asked.amount(name) > left.amount(name);
    if lacks(slot_ad::CPUS.name()) {
        IdleCause::StrandedWithoutCores
    } else if lacks(slot_ad::MEMORY.name()) {
        IdleCause::StrandedWithoutMemory
    } else {
        IdleCause::StrandedOther
    }
}
