//! The partitionable slots that could be reserved, and how soon each is likely to have room for a job.

use std::sync::Arc;

use classad::{Ad, Context, Expr, Name, Scope, Value};
use foldhash::HashMap;

use crate::matching::Mark;
use crate::policies::policy::{Actions, AttemptView};
use crate::pool::attributes::slot_ad;
use crate::pool::{CyclePool, Reservation, Resource, Resources, Slot, SlotId, SlotMap, SlotRestriction, parent_name};

/// An online partitionable slot with its dynamic slots.
pub(super) struct ReservableSlot {
    pub id: SlotId,
    pub slot: Arc<Slot>,
    /// In use or not.
    pub cores: f64,
    free: Resources,
    when_empty: Resources,
    dynamic_slots: Vec<SlotId>,
    /// The weight that each submitter holds here.
    held: HashMap<String, f64>,
    restriction: Option<Arc<SlotRestriction>>,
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
            slots.add(id, &each.slot, cx);
        }
        for (id, each) in &pool.slots {
            if let Some(parent) = parent_name(each.slot.name()).and_then(|name| slots.named_mut(&name)) {
                parent.dynamic_slots.push(*id);
                if let Some(submitter) = each.slot.charged_to() {
                    parent.charge(submitter, each.weight);
                }
            }
        }
        slots
    }

    fn add(&mut self, id: SlotId, slot: &Arc<Slot>, cx: &dyn Context) {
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
            cores,
            free: Resources::of_slot(slot.ad(), cx),
            when_empty,
            dynamic_slots: Vec::new(),
            held: HashMap::default(),
            restriction: None,
        };
        self.all.insert(id, reservable);
    }

    pub fn iter(&self) -> impl Iterator<Item = &ReservableSlot> {
        self.all.values()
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

    /// The weight of the slots that are reserved for a submitter, less what it holds there already.
    pub fn reserved_weight(&self, submitter: &str, attempt: &AttemptView<'_>) -> f64 {
        let still_to_come = |reservable: &ReservableSlot| {
            let weight = attempt.matcher.weight(&reservable.emptied(attempt)?, attempt.cx);
            Some(weight - reservable.held_by(submitter))
        };
        self.iter().filter(|reservable| reservable.is_reserved_for(submitter)).filter_map(still_to_come).sum()
    }

    /// The cores that may still be reserved. One slot always may, or a small pool could reserve none.
    pub fn cores_to_spare(&self, fraction: f64) -> f64 {
        let reserved: f64 = self.iter().filter(|each| each.restriction.is_some()).map(|each| each.cores).sum();
        let all: f64 = self.iter().map(|each| each.cores).sum();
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

    /// Reserves or frees the slot. Its dynamic slots go with it, since a job that preempts one keeps the room taken.
    pub fn set_reservation(&mut self, reservation: Option<Reservation>, actions: &mut Actions) {
        self.restriction = reservation.map(|reservation| Arc::new(SlotRestriction::Reserved(reservation)));
        actions.marks.extend(self.dynamic_slots.iter().chain([&self.id]).map(|id| (*id, self.mark())));
    }

    fn is_reserved_for(&self, submitter: &str) -> bool {
        matches!(self.restriction.as_deref(), Some(SlotRestriction::Reserved(it)) if it.submitter == submitter)
    }

    pub fn mark(&self) -> Mark {
        Mark { restriction: self.restriction.clone(), ..Mark::default() }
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
        self.restriction.is_none() && self.cores <= cores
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
