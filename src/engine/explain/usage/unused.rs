//! Why free slots got no job, although jobs wait.
//!
//! A waiting job accounts for no more than it asks for: two jobs over their quota explain two of a hundred idle cores, and
//! the other 98 have no demand. Jobs that fit a slot as it stands explain it first, then those that would fit it when
//! empty, then those that were not tried, and last those that do not fit it.

use classad::Name;

use super::waiting::{Basis, Waiting};
use super::{IdleCause, Quantity};
use crate::cycle::Replay;
use crate::explain::standings::{ReplayedAttempt, Standings};
use crate::explain::summary::Replayed;
use crate::explain::{Side, Standing};
use crate::pool::attributes::slot_ad;
use crate::pool::{Resources, RestrictionKind, SlotId, SlotMap};

/// How many pairs of a request and a slot go before the judge. What is left then has an unknown cause.
const MOST_PAIRS: usize = 50_000;

/// Free slots, and waiting jobs that have yet to be set against them.
pub(super) struct Unused<'w> {
    free: SlotMap<Quantity>,
    wanted: Vec<Wanted<'w>>,
    explained: Vec<(IdleCause, Quantity)>,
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
    pub fn new(free: SlotMap<Quantity>, waiting: &'w [Waiting]) -> Self {
        let wanted = |waiting: &'w Waiting| Wanted { waiting, left: waiting.each * waiting.jobs, is_examined: false };
        Self { free, wanted: waiting.iter().map(wanted).collect(), explained: Vec::new(), pairs: 0 }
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
                Pass::FitAsTheyStand => wanted.fill(free, room(&attempt, id)),
                Pass::FitWhenEmpty => wanted.take(free),
            };
            self.explained.push((cause, taken));
            if !free.has_cores_or_gpus() {
                self.free.swap_remove(&id);
            }
        }
        wanted.is_examined = pass == Pass::FitWhenEmpty;
    }

    /// Gives all that was free its cause. If not `is_complete`, more jobs may wait than are known.
    pub fn finish(mut self, is_complete: bool) -> Vec<(IdleCause, Quantity)> {
        let mut free: Quantity = self.free.values().copied().sum();
        self.wanted.sort_by_key(|wanted| wanted.is_examined);
        for wanted in &mut self.wanted {
            let category = wanted.waiting.category;
            let cause = match wanted.is_examined {
                true => IdleCause::of_unsuited_jobs(category),
                false => IdleCause::of_stopped_jobs(category),
            };
            self.explained.push((cause, wanted.take(&mut free)));
        }
        let unknown = self.wanted.iter().filter(|wanted| wanted.waiting.basis == Basis::SubmitterAd);
        let perhaps = Quantity { gpus: unknown.map(|wanted| wanted.waiting.jobs).sum(), ..Quantity::default() };
        self.explained.push((IdleCause::Unknown, free.take(perhaps)));
        self.explained.push((if is_complete { IdleCause::NoDemand } else { IdleCause::Unknown }, free));
        self.explained
    }
}

/// How many jobs of a request a slot would take.
#[derive(Clone, Copy)]
enum Room {
    /// One, which gets all of it.
    WholeSlot,
    Jobs(f64),
}

impl Wanted<'_> {
    /// Takes what is still wanted out of `free`.
    fn take(&mut self, free: &mut Quantity) -> Quantity {
        let taken = free.take(self.left);
        self.left = self.left.beyond(taken);
        taken
    }

    /// Takes what the jobs would get of a slot that they fit. If they would fill it, that includes what they leave over.
    fn fill(&mut self, free: &mut Quantity, room: Room) -> Quantity {
        let each = self.waiting.each;
        let (jobs, all) = match room {
            Room::WholeSlot => (1.0, *free),
            Room::Jobs(jobs) if !self.left.beyond(each * jobs).has_cores_or_gpus() => return self.take(free),
            Room::Jobs(jobs) if each.gpus > 0.0 => (jobs, *free),
            Room::Jobs(jobs) => (jobs, *free - free.only_gpus()),
        };
        let taken = free.take(all);
        self.left = self.left.beyond(taken.min(each * jobs));
        taken
    }
}

fn room(attempt: &ReplayedAttempt<'_>, id: SlotId) -> Room {
    let slot = attempt.replay.record.pool.slot(id);
    if !slot.is_partitionable() {
        return Room::WholeSlot;
    }
    let job = attempt.request.ad();
    let cx = &attempt.replay.context();
    let each = Resources::asked(job, slot.ad(), cx);
    Room::Jobs(Resources::of_slot(slot.ad(), cx).room_for(&each, job, cx).max(1) as f64)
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
    Some(match (pass, standing) {
        (Pass::FitAsTheyStand, Standing::SubmitterLimit) => IdleCause::of_stopped_jobs(waiting.category),
        (Pass::FitAsTheyStand, Standing::ConcurrencyLimit) => IdleCause::Limit,
        (Pass::FitAsTheyStand, Standing::Restricted(RestrictionKind::Reserved)) => IdleCause::Reservation,
        (Pass::FitAsTheyStand, Standing::Restricted(_)) => IdleCause::Unusable,
        (Pass::FitAsTheyStand, Standing::Candidate) => IdleCause::Unknown,
        (Pass::FitWhenEmpty, Standing::Full) => stranded(attempt.replay, attempt.request.ad(), id),
        (Pass::FitWhenEmpty, Standing::Unreachable | Standing::BadConsumption) => IdleCause::Unusable,
        (Pass::FitWhenEmpty, Standing::NotYet) if found.not_yet.as_ref()?.side == Side::Slot => IdleCause::Owner,
        _ => return None,
    })
}

/// For a partitionable slot that would fit the job if it had more left.
fn stranded(replay: &Replay<'_>, job: &classad::Ad, id: SlotId) -> IdleCause {
    let slot = replay.record.pool.slot(id).ad();
    let cx = &replay.context();
    let left = Resources::of_slot(slot, cx);
    let asked = Resources::asked(job, slot, cx);
    let lacks = |name: &Name| asked.amount(name) > left.amount(name);
    if lacks(slot_ad::CPUS.name()) {
        IdleCause::StrandedWithoutCores
    } else if lacks(slot_ad::MEMORY.name()) {
        IdleCause::StrandedWithoutMemory
    } else {
        IdleCause::StrandedOther
    }
}
