//! The slots by themselves: which run jobs, which are idle whatever jobs wait, and which are free.

use classad::{At, Expr};
use foldhash::{HashMap, HashSet};

use super::{IdleCause, Quantity};
use crate::cycle::Record;
use crate::explain::holdings::weight_under;
use crate::pool::attributes::{KnownAttribute, slot_ad};
use crate::pool::{CycleSlot, IdVec, Resources, SlotId, SlotMap, State, SubpoolId, Trimmed};

/// All of a cycle's capacity, each part of it once.
pub(super) struct Capacity<'a> {
    pub subpools: IdVec<SubpoolId, SubpoolCapacity<'a>>,
    /// What a job could have been given, and was not.
    pub free: SlotMap<Quantity>,
}

/// What is not free of one subpool.
#[derive(Default)]
pub(super) struct SubpoolCapacity<'a> {
    /// By the name that is charged.
    pub running: HashMap<&'a str, Running>,
    /// Idle for a reason that lies in the slot.
    pub withheld: Vec<(IdleCause, Quantity)>,
    /// Of all its slots, the free ones too.
    pub cores: f64,
}

/// One user's running jobs.
#[derive(Clone, Copy, Default)]
pub(super) struct Running {
    pub jobs: f64,
    pub size: Quantity,
}

/// What a slot has now. A claimed slot may have been fetched without its cores, and then its weight is all there is.
pub(super) fn size_of(each: &CycleSlot) -> Quantity {
    Quantity { cores: each.slot.cores().unwrap_or(each.weight), gpus: each.slot.gpus(), weight: each.weight }
}

/// Who runs a job on the slot.
pub(super) fn user_of(each: &CycleSlot) -> Option<&str> {
    each.slot.charged_to().filter(|name| each.slot.runs_a_job() && !each.slot.is_offline() && !name.is_empty())
}

impl<'a> Capacity<'a> {
    pub fn of(record: &'a Record) -> Self {
        let subpools = record.subpools.iter().map(|_| SubpoolCapacity::default()).collect();
        let mut capacity = Self { subpools, free: SlotMap::default() };
        let mut split_off: HashMap<SlotId, Quantity> = HashMap::default();
        let mut without_job = Vec::new();
        let cx = &At(record.start);
        // A startd's backfill slots offer again what its other slots have. So they count only where they run a job.
        let is_backfill = |each: &CycleSlot| {
            let whole = each.slot.parent().and_then(|parent| record.pool.slots.get(&parent)).unwrap_or(each);
            slot_ad::BACKFILL_SLOT.is_true(whole.slot.ad(), cx)
        };
        let mut lent_by_machine: HashMap<String, Quantity> = HashMap::default();
        for (id, each) in &record.pool.slots {
            let size = size_of(each);
            if let Some(parent) = each.slot.parent() {
                *split_off.entry(parent).or_default() += size;
            }
            let subpool = &mut capacity.subpools[each.subpool];
            subpool.cores += size.cores;
            match user_of(each) {
                Some(user) => {
                    let running = subpool.running.entry(user).or_default();
                    running.jobs += 1.0;
                    running.size += size;
                    if is_backfill(each) {
                        *lent_by_machine.entry(each.slot.machine()).or_default() += size;
                    }
                }
                None if is_backfill(each) => {}
                None => without_job.push((*id, each)),
            }
        }

        let decided = Decided::of(record);
        for (id, each) in without_job {
            let withheld = &mut capacity.subpools[each.subpool].withheld;
            let mut size = size_of(each);
            if each.slot.is_partitionable() {
                let unlisted = reconcile(record, each, &mut size, split_off.get(&id).copied().unwrap_or_default());
                withheld.push((IdleCause::Unknown, unlisted));
            }
            if !lent_by_machine.is_empty()
                && let Some(lent) = lent_by_machine.get_mut(&each.slot.machine())
            {
                *lent -= size.take(*lent);
            }
            if size.is_nothing() {
                continue;
            }
            if let Some(cause) = cause_of_state(id, each, &decided, cx) {
                withheld.push((cause, size));
                continue;
            }
            let is_without_cores = size.cores <= 0.0;
            for spare in decided.reserved.get(&id).into_iter().flatten() {
                withheld.push((IdleCause::Reservation, size.take(size.beyond(Quantity::of(spare)))));
            }
            if is_without_cores {
                withheld.push((IdleCause::StrandedWithoutCores, size));
            } else if each.slot.is_partitionable() && slot_ad::MEMORY.number(each.slot.ad(), cx) == Some(0.0) {
                withheld.push((IdleCause::StrandedWithoutMemory, size));
            } else if decided.withdrawn.contains(&id) {
                withheld.push((IdleCause::Unusable, size));
            } else if !size.is_nothing() {
                capacity.free.insert(id, size);
            }
        }
        capacity
    }
}

/// The ads of a partitionable slot and its dynamic slots reach the collector one by one, so for a moment they may not add
/// up. What two ads show is taken out of `left`, and what none shows is returned.
fn reconcile(record: &Record, parent: &CycleSlot, left: &mut Quantity, split_off: Quantity) -> Quantity {
    let cx = &At(record.start);
    let shown = *left + split_off;
    let total =
        |attribute: &KnownAttribute| attribute.number(parent.slot.ad(), cx).filter(|it| (0.0..1e15).contains(it));
    let whole = Quantity {
        cores: total(&slot_ad::TOTAL_SLOT_CPUS).unwrap_or(shown.cores),
        gpus: total(&slot_ad::TOTAL_SLOT_GPUS).unwrap_or(shown.gpus),
        weight: shown.weight,
    };
    left.take(shown.beyond(whole));
    let mut unlisted = whole.beyond(shown);
    if unlisted.has_cores_or_gpus() {
        let mut with_it = parent.slot.ad().clone();
        slot_ad::CPUS.set(&mut with_it, left.cores + unlisted.cores);
        slot_ad::GPUS.set(&mut with_it, left.gpus + unlisted.gpus);
        let settings = record.settings.of_subpool(&record.pool.subpools[parent.subpool]);
        unlisted.weight = (weight_under(settings, with_it, cx) - left.weight).max(0.0);
    }
    unlisted
}

/// What the cycle did with slots.
struct Decided {
    matched: HashSet<SlotId>,
    withdrawn: HashSet<SlotId>,
    /// What is spare beside each room that is kept.
    reserved: HashMap<SlotId, Vec<Resources>>,
}

impl Decided {
    fn of(record: &Record) -> Self {
        let outcomes = || record.decisions.iter().map(|decision| &decision.outcome);
        Self {
            matched: outcomes().filter_map(|outcome| Some(outcome.matched()?.slot)).collect(),
            withdrawn: outcomes().filter(|it| it.matched().is_none()).filter_map(|outcome| outcome.slot()).collect(),
            reserved: record.reserved_slots(),
        }
    }
}

/// Why a slot runs no job, if its state tells.
fn cause_of_state(id: SlotId, each: &CycleSlot, decided: &Decided, cx: &At) -> Option<IdleCause> {
    let slot = &each.slot;
    let ad = slot.ad();
    let is_in_state = |state| slot_ad::STATE.value(ad, cx).as_str() == Some(state);
    let never_starts = || slot_ad::START.expr(ad).and_then(Expr::as_literal) == Some(&false.into());
    let cause = if slot.is_offline() {
        IdleCause::Asleep
    } else if slot.runs_a_job() {
        // Its ad names no user.
        IdleCause::Unknown
    } else if slot.is_in_use() || each.trimmed == Some(Trimmed::KeptBySchedd) {
        IdleCause::ClaimedIdle
    } else if decided.matched.contains(&id) || each.is_pending || slot.state() == State::Matched {
        IdleCause::Matched
    } else if slot_ad::DRAINING.is_true(ad, cx) || is_in_state("Drained") || each.trimmed == Some(Trimmed::ShuttingDown)
    {
        IdleCause::Draining
    } else if is_in_state("Owner") || never_starts() {
        IdleCause::Owner
    } else {
        return None;
    };
    Some(cause)
}
