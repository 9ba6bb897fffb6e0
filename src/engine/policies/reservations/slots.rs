//! The partitionable slots that could be reserved, and how soon each is likely to have room for a job.

use std::cell::OnceCell;
use std::sync::Arc;

use classad::{Ad, Context, Expr, Name, Scope, Value};
use foldhash::HashMap;

use crate::matching::{Guesses, KeptRoom, Mark, as_consumed};
use crate::plan::{RunTimes, Timeline};
use crate::policies::policy::{Actions, AttemptView};
use crate::pool::attributes::slot_ad;
use crate::pool::{
    CyclePool, CycleSlot, Reservation, Resource, Resources, Slot, SlotId, SlotMap, SlotRestriction, SubpoolId,
};

/// An online partitionable slot with its dynamic slots.
pub(super) struct ReservableSlot {
    pub id: SlotId,
    pub slot: Arc<Slot>,
    pub subpool: SubpoolId,
    /// In use or not.
    pub cores: f64,
    free: Resources,
    when_empty: Resources,
    dynamic_slots: Vec<SlotId>,
    /// The weight that each submitter holds here.
    held: HashMap<String, f64>,
    /// A match has taken an unknown part of it, which the collector does not show yet.
    pub is_changing: bool,
    timeline: OnceCell<Timeline>,
    reserved: Option<ReservedRoom>,
}

/// A reservation as its slot has it.
struct ReservedRoom {
    restriction: Arc<SlotRestriction>,
    needed: Resources,
    /// With backfill, once it is known when the slot will have room.
    kept: Option<KeptRoom>,
}

#[derive(Default)]
pub(super) struct ReservableSlots {
    all: SlotMap<ReservableSlot>,
    by_name: HashMap<String, SlotId>,
    /// Of the resources that any of them has.
    resource_names: Vec<Name>,
}

/// What a job asks of those slots.
pub(super) struct Asked<'a> {
    /// Without the amounts that depend on the slot, as in `RequestCpus = TARGET.TotalCpus`.
    of_any_slot: Resources,
    job: &'a Ad,
    cx: &'a dyn Context,
}

/// What a slot's [`Timeline`] is made from.
#[derive(Clone, Copy)]
pub(super) struct Forecast<'a> {
    pub pool: &'a CyclePool,
    pub run_times: &'a RunTimes,
    pub cx: &'a dyn Context,
}

/// A resource of one slot, beside what a job asks of it.
struct Amounts {
    asked: f64,
    free: f64,
    total: f64,
}

/// The wait for room on a slot. Less is sooner.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct ExpectedWait {
    /// The seconds until enough jobs have used up the run time that the slot promised them.
    retirement: f64,
    /// The wait in mean run times, if jobs end at random.
    run_times: f64,
}

impl ReservableSlots {
    pub fn new(pool: &CyclePool, cx: &dyn Context) -> Self {
        let mut slots = Self::default();
        for (id, each) in pool.listed().filter(|(_, each)| each.slot.is_partitionable() && !each.slot.is_offline()) {
            slots.add(id, each, cx);
        }
        for (id, each) in &pool.slots {
            if let Some(parent) = each.slot.parent_name().and_then(|name| slots.named_mut(&name)) {
                parent.dynamic_slots.push(*id);
                if let Some(submitter) = each.slot.charged_to() {
                    parent.charge(submitter, each.weight);
                }
            }
        }
        slots
    }

    fn add(&mut self, id: SlotId, source: &CycleSlot, cx: &dyn Context) {
        let slot = &source.slot;
        let when_empty = Resources::when_empty(slot.ad(), cx);
        let Some(cores) = when_empty.cores().filter(|cores| *cores > 0.0 && cores.is_finite()) else { return };
        for resource in when_empty.iter() {
            if !self.resource_names.contains(&resource.name) {
                self.resource_names.push(resource.name.clone());
            }
        }
        self.by_name.insert(slot.name().to_owned(), id);
        let reservable = ReservableSlot {
            id,
            slot: Arc::clone(slot),
            subpool: source.subpool,
            cores,
            free: Resources::of_slot(slot.ad(), cx),
            when_empty,
            dynamic_slots: Vec::new(),
            held: HashMap::default(),
            is_changing: source.is_pending,
            timeline: OnceCell::new(),
            reserved: None,
        };
        self.all.insert(id, reservable);
    }

    pub fn within(&self, subpool: SubpoolId) -> impl Iterator<Item = &ReservableSlot> {
        self.all.values().filter(move |each| each.subpool == subpool)
    }

    pub fn named(&self, name: &str) -> Option<&ReservableSlot> {
        self.all.get(self.by_name.get(name)?)
    }

    pub fn named_mut(&mut self, name: &str) -> Option<&mut ReservableSlot> {
        self.all.get_mut(self.by_name.get(name)?)
    }

    /// Evaluates once what the job asks of every slot alike.
    pub fn asked_by<'a>(&self, job: &'a Ad, cx: &'a dyn Context) -> Asked<'a> {
        let is_same_everywhere = |name: &&Name| {
            job.get(format!("Request{name}")).is_none_or(|request| {
                request.references().iter().all(|reference| reference.scope != Scope::Target)
                    && job.evaluate(request.name(), None, cx).as_number().is_some()
            })
        };
        let names = self.resource_names.iter().filter(is_same_everywhere);
        Asked { of_any_slot: names.map(|name| Resource::asked(name, job, &Ad::new(), cx)).collect(), job, cx }
    }

    /// The weight that is reserved for a submitter, less what it holds on those slots already.
    pub fn reserved_weight(&self, submitter: &str, subpool: SubpoolId, attempt: &AttemptView<'_>) -> f64 {
        let still_to_come = |reservable: &ReservableSlot| {
            let with_room = reservable.reserved.as_ref()?.needed.in_ad_of(attempt.matcher.slot(reservable.id)?.ad());
            Some((attempt.matcher.weight(&with_room, attempt.cx) - reservable.held_by(submitter)).max(0.0))
        };
        self.within(subpool).filter(|reservable| reservable.is_reserved_for(submitter)).filter_map(still_to_come).sum()
    }

    /// Whether any slot of the subpool is reserved for the submitter.
    pub fn has_reservation_of(&self, submitter: &str, subpool: SubpoolId) -> bool {
        self.within(subpool).any(|reservable| reservable.is_reserved_for(submitter))
    }

    /// The cores that may still be reserved, besides those `promised` to others. One slot always may, or a small pool
    /// could reserve none.
    pub fn cores_to_spare(&self, subpool: SubpoolId, fraction: f64, promised: f64) -> f64 {
        let reserved =
            promised + self.within(subpool).filter(|each| each.reserved.is_some()).map(|each| each.cores).sum::<f64>();
        let all: f64 = self.within(subpool).map(|each| each.cores).sum();
        if reserved > 0.0 { fraction * all - reserved } else { f64::INFINITY }
    }
}

impl ReservableSlot {
    pub fn charge(&mut self, submitter: &str, weight: f64) {
        *self.held.entry(submitter.to_owned()).or_default() += weight;
    }

    pub fn held_by(&self, submitter: &str) -> f64 {
        self.held.get(submitter).copied().unwrap_or(0.0)
    }

    /// Takes in a match of this cycle. What a further job could take beside a reservation is then no longer known.
    pub fn note_match(&mut self, actions: &mut Actions) {
        self.is_changing = true;
        if let Some(kept) = self.reserved.as_mut().and_then(|reserved| reserved.kept.as_mut()) {
            kept.spare = Resources::default();
            actions.marks.push((self.id, self.mark()));
        }
    }

    /// When the `needed` amounts will be free, by the run times of its jobs.
    pub fn room_at(&self, needed: &Resources, forecast: &Forecast<'_>) -> Option<i64> {
        if self.is_changing { None } else { self.timeline(forecast).room_at(needed, forecast.cx.now()) }
    }

    fn timeline(&self, forecast: &Forecast<'_>) -> &Timeline {
        let Forecast { pool, run_times, cx } = *forecast;
        self.timeline.get_or_init(|| Timeline::new(self.id, &self.dynamic_slots, pool, run_times, cx))
    }

    /// Keeps what is `needed` for a job. Until the reservation's `room_at`, other jobs may be backfilled.
    pub fn reserve(
        &mut self,
        reservation: Reservation,
        needed: Resources,
        forecast: &Forecast<'_>,
        actions: &mut Actions,
    ) {
        let room_at = reservation.room_at;
        let restriction = Arc::new(SlotRestriction::Reserved(reservation));
        let kept = room_at.map(|from| {
            let spare = self.timeline(forecast).free_at(from).minus(&needed);
            let is_sure = !self.is_changing && spare.iter().all(|resource| resource.amount >= 0.0);
            KeptRoom {
                reason: Arc::clone(&restriction),
                from,
                guesses: Guesses::default(),
                spare: if is_sure { spare } else { Resources::default() },
            }
        });
        self.reserved = Some(ReservedRoom { restriction, needed, kept });
        self.put_marks(actions);
    }

    pub fn release(&mut self, actions: &mut Actions) {
        self.reserved = None;
        self.put_marks(actions);
    }

    /// Its dynamic slots are closed to all, since a job that preempts one keeps the room taken.
    fn put_marks(&self, actions: &mut Actions) {
        actions.marks.extend(self.dynamic_slots.iter().map(|id| (*id, self.closed_mark())));
        actions.marks.push((self.id, self.mark()));
    }

    fn is_reserved_for(&self, submitter: &str) -> bool {
        let restriction = self.reserved.as_ref().map(|reserved| &*reserved.restriction);
        matches!(restriction, Some(SlotRestriction::Reserved(it)) if it.submitter == submitter)
    }

    pub fn mark(&self) -> Mark {
        match self.reserved.as_ref().and_then(|reserved| reserved.kept.clone()) {
            Some(kept) => Mark { kept: vec![kept], ..Mark::default() },
            None => self.closed_mark(),
        }
    }

    fn closed_mark(&self) -> Mark {
        Mark {
            restriction: self.reserved.as_ref().map(|reserved| Arc::clone(&reserved.restriction)),
            ..Mark::default()
        }
    }

    /// All that it has, in use or not. Devices are only counted.
    pub fn whole(&self) -> Resources {
        self.when_empty.iter().map(|total| Resource::new(total.name.clone(), total.amount)).collect()
    }

    /// What must be free for the job. If it accepts only some of the devices, the others may be the first to come free.
    pub fn needed(&self, job: &Ad, cx: &dyn Context) -> Resources {
        let empty = self.when_empty.in_ad_of(self.slot.ad());
        let Ok(job) = as_consumed(&empty, job, cx) else { return self.whole() };
        let needed = |total: &Resource| {
            let asked = Resource::asked(&total.name, &job, &empty, cx).amount;
            let accepted = total.devices_for(&job, cx).filter(|_| asked > 0.0);
            let unsuited = accepted.map_or(0.0, |accepted| (total.amount - accepted.len() as f64).max(0.0));
            Resource::new(total.name.clone(), asked + unsuited)
        };
        self.when_empty.iter().map(needed).collect()
    }

    /// Its ad on the slot list, as it would be with nothing running.
    pub fn emptied(&self, attempt: &AttemptView<'_>) -> Option<Ad> {
        Some(self.when_empty.in_ad_of(attempt.matcher.slot(self.id)?.ad()))
    }

    /// Whether `exclude` is true of the slot or of a dynamic slot in it.
    pub fn is_excluded(&self, exclude: &Expr, attempt: &AttemptView<'_>) -> bool {
        let is_true = |id: &SlotId| {
            let slot = attempt.pool.slot(*id).ad();
            classad::evaluate(exclude, slot, Some(attempt.prepared.ad()), attempt.cx).as_bool() == Some(true)
        };
        is_true(&self.id) || self.dynamic_slots.iter().any(is_true)
    }

    /// Whether it may be reserved while only this many `cores` may be.
    pub fn is_open(&self, cores: f64) -> bool {
        self.reserved.is_none() && self.cores <= cores
    }

    fn asked(&self, asked: &Asked<'_>, name: &Name) -> f64 {
        let of_this_slot = || Resource::asked(name, asked.job, self.slot.ad(), asked.cx).amount;
        asked.of_any_slot.amount(name).unwrap_or_else(of_this_slot)
    }

    fn amounts(&self, asked: &Asked<'_>) -> impl Iterator<Item = Amounts> {
        self.when_empty.iter().filter_map(|total| {
            let free = self.free.amount(&total.name)?;
            Some(Amounts { asked: self.asked(asked, &total.name), free, total: total.amount })
        })
    }

    /// What the job asks of each of its resources.
    pub fn amounts_of(&self, asked: &Asked<'_>) -> Resources {
        self.when_empty.iter().map(|total| Resource::new(total.name.clone(), self.asked(asked, &total.name))).collect()
    }

    fn lacking(&self, asked: &Asked<'_>) -> impl Iterator<Item = Amounts> {
        self.amounts(asked).filter(|amounts| amounts.asked > amounts.free)
    }

    pub fn is_large_enough(&self, asked: &Asked<'_>) -> bool {
        self.amounts(asked).all(|amounts| amounts.asked <= amounts.total)
    }

    /// Whether smaller jobs can take the room before the job has enough. A one-core job that fits in the place of an
    /// average one gets its turn by fair share alone.
    pub fn can_starve(&self, asked: &Asked<'_>) -> bool {
        let running = self.dynamic_slots.len().max(1) as f64;
        let is_above_average = |amounts: Amounts| amounts.asked > ((amounts.total - amounts.free) / running).max(1.0);
        self.asked(asked, slot_ad::CPUS.name()) > 1.0 || self.lacking(asked).any(is_above_average)
    }

    pub fn expected_wait(&self, asked: &Asked<'_>) -> ExpectedWait {
        let part_to_free = |amounts: Amounts| (amounts.asked - amounts.free) / (amounts.total - amounts.free);
        let part = self.lacking(asked).map(part_to_free).fold(0.0, f64::max);
        let running = self.dynamic_slots.len().max(1);
        let must_end = ((part * running as f64).ceil() as usize).min(running);
        let retirements = slot_ad::CHILD_RETIREMENT_TIME_REMAINING.list(self.slot.ad(), asked.cx);
        let mut promised: Vec<f64> =
            retirements.iter().filter_map(Value::as_number).filter(|it| !it.is_nan()).collect();
        promised.sort_by(f64::total_cmp);
        ExpectedWait {
            retirement: promised.into_iter().take(must_end).fold(0.0, f64::max),
            run_times: (running - must_end + 1..=running).map(|left| 1.0 / left as f64).sum(),
        }
    }
}
