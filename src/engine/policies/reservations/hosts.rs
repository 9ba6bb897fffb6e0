//! The partitionable slots that could be reserved, and how soon each is likely to have room for a job.

use std::sync::Arc;

use classad::{Ad, Context, Expr, Scope, Value};
use foldhash::HashMap;

use crate::matching::{Mark, charged_weight, room};
use crate::policies::{Marks, Scene};
use crate::pool::{Hold, Slot, parent_name};

/// A partitionable slot with its dynamic slots.
pub(super) struct Host<'a> {
    pub slot: &'a Slot,
    /// On the list.
    pub place: usize,
    pub cores: f64,
    children: Vec<&'a Slot>,
    /// Of those that are listed.
    child_places: Vec<usize>,
    /// The weight that each submitter holds here.
    held: HashMap<&'a str, f64>,
    amounts: Vec<Amount>,
    pub hold: Option<Arc<Hold>>,
}

struct Amount {
    /// The place in [`Hosts::resources`].
    resource: usize,
    free: f64,
    total: f64,
}

pub(super) struct Hosts<'a> {
    pub all: Vec<Host<'a>>,
    by_name: HashMap<&'a str, usize>,
    /// The names of the resources, `Cpus` first.
    resources: Vec<String>,
    use_slot_weights: bool,
}

/// How much a job asks of each of [`Hosts::resources`].
pub(super) struct Demand<'a> {
    /// With the name in place of an amount that depends on the slot, as in `RequestCpus = TARGET.TotalCpus`.
    amounts: Vec<Result<f64, String>>,
    job: &'a Ad,
    cx: &'a dyn Context,
}

/// The wait for room on a host. Less is sooner.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct Outlook {
    /// The seconds until enough jobs have used up the run time that the slot promised them.
    retirement: f64,
    /// The wait in mean run times, if jobs end at random.
    expected: f64,
}

impl<'a> Hosts<'a> {
    pub fn new(scene: Scene<'a>) -> Self {
        let mut hosts = Self {
            all: Vec::new(),
            by_name: HashMap::default(),
            resources: Vec::new(),
            use_slot_weights: scene.use_slot_weights,
        };
        let listed = || scene.listed.iter().map(|each| &*each.slot).enumerate();
        for (place, slot) in listed().filter(|(_, slot)| slot.is_partitionable() && !slot.is_offline()) {
            hosts.add(place, slot);
        }
        for slot in scene.slots.iter().map(|each| &*each.slot) {
            if let Some(host) = hosts.parent_of(slot) {
                let weight = charged_weight(slot.fixed_weight(), scene.use_slot_weights);
                slot.charged_to().into_iter().for_each(|submitter| host.charge(submitter, weight));
                host.children.push(slot);
            }
        }
        for (place, slot) in listed() {
            hosts.parent_of(slot).into_iter().for_each(|host| host.child_places.push(place));
        }
        hosts
    }

    fn add(&mut self, place: usize, slot: &'a Slot) {
        let (ad, mut amounts) = (slot.ad(), Vec::new());
        for name in ["Cpus".to_owned()].into_iter().chain(room::resources(ad)) {
            let known = self.resources.iter().position(|known| known.eq_ignore_ascii_case(&name));
            let resource = known.unwrap_or(self.resources.len());
            let sizes = ad.number(&name).zip(ad.number(format!("TotalSlot{name}")));
            amounts.extend(sizes.map(|(free, total)| Amount { resource, free, total }));
            self.resources.extend(known.is_none().then_some(name));
        }
        let cores = ad.number("TotalSlotCpus").filter(|cores| *cores > 0.0 && cores.is_finite());
        let Some(cores) = cores else { return };
        self.by_name.insert(slot.name(), self.all.len());
        let (children, child_places, held) = Default::default();
        self.all.push(Host { slot, place, cores, children, child_places, held, amounts, hold: None });
    }

    fn parent_of(&mut self, slot: &Slot) -> Option<&mut Host<'a>> {
        self.named(&parent_name(slot.name())?)
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub fn named(&mut self, name: &str) -> Option<&mut Host<'a>> {
        self.all.get_mut(*self.by_name.get(name)?)
    }

    pub fn demand<'d>(&self, job: &'d Ad, cx: &'d dyn Context) -> Demand<'d> {
        let amount = |name: &String| {
            let is_fixed = job.get(format!("Request{name}")).is_none_or(|request| {
                request.references().iter().all(|reference| reference.scope != Scope::Target)
                    && job.evaluate(request.name(), None, cx).as_number().is_some()
            });
            if is_fixed { Ok(room::asked(job, name, &Ad::new(), cx)) } else { Err(name.clone()) }
        };
        Demand { amounts: self.resources.iter().map(amount).collect(), job, cx }
    }

    /// The weight of the hosts that are reserved for a submitter, less what it holds there already.
    pub fn reserved_by(&self, submitter: &str) -> f64 {
        let is_theirs =
            |host: &&Host<'_>| matches!(host.hold.as_deref(), Some(Hold::Reserved(it)) if it.submitter == submitter);
        let weight =
            |host: &Host<'_>| charged_weight(Some(host.cores), self.use_slot_weights) - host.held_by(submitter);
        self.all.iter().filter(is_theirs).map(weight).sum()
    }

    /// The cores that may still be reserved. One slot always may, or a small pool could reserve none.
    pub fn cores_to_spare(&self, fraction: f64) -> f64 {
        let reserved: f64 = self.all.iter().filter(|host| host.hold.is_some()).map(|host| host.cores).sum();
        let all: f64 = self.all.iter().map(|host| host.cores).sum();
        if reserved > 0.0 { fraction * all - reserved } else { f64::INFINITY }
    }
}

impl<'a> Host<'a> {
    pub fn charge(&mut self, submitter: &'a str, weight: f64) {
        *self.held.entry(submitter).or_default() += weight;
    }

    pub fn held_by(&self, submitter: &str) -> f64 {
        self.held.get(submitter).copied().unwrap_or(0.0)
    }

    /// Holds or frees the slot. Its dynamic slots go with it, since a job that preempts one keeps the room taken.
    pub fn set_hold(&mut self, hold: Option<Hold>, marks: &mut Marks) {
        self.hold = hold.map(Arc::new);
        marks.extend(self.child_places.iter().chain([&self.place]).map(|place| (*place, self.mark())));
    }

    pub fn mark(&self) -> Mark {
        Mark { hold: self.hold.clone(), ..Mark::default() }
    }

    /// Whether `exclude` is true of the slot or of a dynamic slot in it.
    pub fn is_excluded(&self, exclude: &Expr, job: &Ad, cx: &dyn Context) -> bool {
        let is_true = |slot: &Slot| classad::evaluate(exclude, slot.ad(), Some(job), cx).as_bool() == Some(true);
        is_true(self.slot) || self.children.iter().any(|child| is_true(child))
    }

    /// Whether it may be reserved while only this many `cores` may be.
    pub fn is_open(&self, cores: f64) -> bool {
        self.hold.is_none() && self.cores <= cores
    }

    fn asked(&self, demand: &Demand<'_>, resource: usize) -> f64 {
        match &demand.amounts[resource] {
            Ok(amount) => *amount,
            Err(name) => room::asked(demand.job, name, self.slot.ad(), demand.cx),
        }
    }

    pub fn is_large_enough(&self, demand: &Demand<'_>) -> bool {
        self.amounts.iter().all(|amount| self.asked(demand, amount.resource) <= amount.total)
    }

    fn lacking(&self, demand: &Demand<'_>) -> impl Iterator<Item = (f64, &Amount)> {
        self.amounts
            .iter()
            .map(|each| (self.asked(demand, each.resource), each))
            .filter(|(asked, each)| *asked > each.free)
    }

    /// Whether smaller jobs can take the room before the job has enough. A one-core job that fits in the place of an
    /// average one gets its turn by fair share alone.
    pub fn can_starve(&self, demand: &Demand<'_>) -> bool {
        let average = |amount: &Amount| (amount.total - amount.free) / self.children.len().max(1) as f64;
        self.asked(demand, 0) > 1.0 || self.lacking(demand).any(|(asked, amount)| asked > average(amount).max(1.0))
    }

    pub fn outlook(&self, demand: &Demand<'_>) -> Outlook {
        let needed = |(asked, amount): (f64, &Amount)| (asked - amount.free) / (amount.total - amount.free);
        let (part, running) = (self.lacking(demand).map(needed).fold(0.0, f64::max), self.children.len().max(1));
        let must_end = ((part * running as f64).ceil() as usize).min(running);
        let mut promised: Vec<f64> =
            match self.slot.ad().evaluate("ChildRetirementTimeRemaining", None, &classad::At(0)) {
                Value::List(times) => times.iter().filter_map(Value::as_number).filter(|it| !it.is_nan()).collect(),
                _ => Vec::new(),
            };
        promised.sort_by(f64::total_cmp);
        Outlook {
            retirement: promised.into_iter().take(must_end).fold(0.0, f64::max),
            expected: (running - must_end + 1..=running).map(|left| 1.0 / left as f64).sum(),
        }
    }
}
