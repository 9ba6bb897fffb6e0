//! What a slot has and what a job takes of it: cores, memory, disk, and devices such as GPUs.

use std::sync::Arc;

use classad::{Ad, Attribute, Context, Expr, Name, Value};

use super::attributes::{TIMELESS, slot_ad, text_of};

/// The steps in which a startd hands out these resources by default.
const QUANTA: [(&str, f64); 3] = [("Cpus", 1.0), ("Memory", 128.0), ("Disk", 1024.0)];

/// Amounts of some resources, in the order of the slot's `MachineResources`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Resources(Vec<Resource>);

/// An amount of one resource.
#[derive(Debug, Clone, PartialEq)]
pub struct Resource {
    /// Such as `Cpus` or `GPUs`.
    pub name: Name,
    /// In the unit of the slot's attribute of that name.
    pub amount: f64,
    /// The devices that make up the amount, if the slot tells them apart, as it does in `AvailableGPUs`.
    pub devices: Option<Vec<Device>>,
    /// It is written as a real even when it is whole, which matters to an expression that divides it.
    is_real: bool,
}

/// One of a slot's GPUs, or the like.
#[derive(Debug, Clone, PartialEq)]
pub struct Device {
    /// A record, such as `[ Id = "GPU-1a2b"; Capability = 8.0 ]`.
    pub properties: Arc<Ad>,
}

impl Device {
    /// What `AssignedGPUs` and the like call it.
    pub fn id(&self) -> Option<String> {
        text_of(&self.properties.evaluate("Id", None, &TIMELESS))
    }
}

impl Resource {
    /// An amount without devices.
    pub fn new(name: Name, amount: f64) -> Self {
        Self { name, amount, devices: None, is_real: false }
    }

    /// The amount that a startd wrote as `value`, if that is an integer or a real.
    pub(crate) fn written_as(name: Name, value: &Value) -> Option<Self> {
        match *value {
            Value::Integer(amount) => Some(Self::new(name, amount as f64)),
            Value::Real(amount) => Some(Self { is_real: true, ..Self::new(name, amount) }),
            _ => None,
        }
    }

    /// How much of the resource `name` the job asks of this slot. Every job takes a core.
    pub(crate) fn asked(name: &Name, job: &Ad, slot: &Ad, cx: &dyn Context) -> Self {
        let amount = job.evaluate(format!("Request{name}"), Some(slot), cx).as_number();
        let least = if name == slot_ad::CPUS.name() { 1.0 } else { 0.0 };
        Self::new(name.clone(), amount.filter(|amount| *amount > 0.0).unwrap_or(least))
    }

    /// What a startd hands out, by default, if so much is asked for.
    pub(crate) fn rounded_up(&self) -> Self {
        let quantum = QUANTA.iter().find(|(name, _)| self.name.as_str().eq_ignore_ascii_case(name));
        let amount = quantum.map_or(self.amount, |(_, quantum)| (self.amount / quantum).ceil() * quantum);
        Self::new(self.name.clone(), amount)
    }

    /// The amount as an ad holds it.
    pub(crate) fn value(&self) -> Value {
        if self.is_real { Value::Real(self.amount) } else { whole_if_possible(self.amount) }
    }

    /// Those of its devices that the job's `Require<name>` accepts. `None` if the job takes any.
    pub fn devices_for(&self, job: &Ad, cx: &dyn Context) -> Option<Vec<Device>> {
        let devices = self.devices.as_ref()?;
        let requirement = job.get(format!("Require{}", self.name))?;
        let available = Name::new(&format!("Available{}", self.name));
        let count = Expr::call("countMatches", [Expr::reference(requirement.name()), Expr::reference(&available)]);
        // The record must be a slot's, since only then does a name such as `GPUsMinCapability` reach the job.
        let is_accepted = |device: &&Device| {
            let only_this = Attribute::new(&available, list_of([*device]));
            classad::evaluate(&count, job, Some(&Ad::from_iter([only_this])), cx) == Value::Integer(1)
        };
        Some(devices.iter().filter(is_accepted).cloned().collect())
    }

    /// Takes `amount` out for the job, which gets the first devices that it accepts.
    fn take(&mut self, amount: f64, job: &Ad, cx: &dyn Context) {
        let accepted = self.devices_for(job, cx);
        self.amount -= amount;
        let mut wanted = amount.ceil() as usize;
        if let Some(devices) = &mut self.devices {
            devices.retain(|device| {
                let is_taken = wanted > 0 && accepted.as_ref().is_none_or(|accepted| accepted.contains(device));
                wanted -= usize::from(is_taken);
                !is_taken
            });
        }
    }
}

impl Resources {
    /// The names of what a slot hands out.
    pub fn names(slot: &Ad, cx: &dyn Context) -> Vec<Name> {
        listed_resources(slot, cx).unwrap_or_else(|| ["Cpus", "Memory", "Disk", "GPUs"].map(Name::new).into())
    }

    /// What a slot has now. For a partitionable slot, that is what its dynamic slots have left.
    pub fn of_slot(slot: &Ad, cx: &dyn Context) -> Self {
        let resource = |name: Name| {
            let amount = slot.evaluate(&name, None, cx).as_number()?;
            let devices = match slot.evaluate(format!("Available{name}"), None, cx) {
                Value::List(available) => devices_among(available.iter().cloned()),
                _ => None,
            };
            Some(Resource { devices, ..Resource::new(name, amount) })
        };
        Self::names(slot, cx).into_iter().filter_map(resource).collect()
    }

    /// What a partitionable slot has when nothing runs on it, as far as its `TotalSlot...` attributes tell.
    pub fn when_empty(slot: &Ad, cx: &dyn Context) -> Self {
        let resource = |name: Name| {
            let mut devices = assigned_devices(slot, &name, cx);
            let total = slot.evaluate(format!("TotalSlot{name}"), None, cx).as_number();
            let mut amount = total.or_else(|| Some(devices.as_ref()?.len() as f64))?;
            // A device that is taken offline stays in the total.
            if let Some(offline) = words_in(slot, &format!("Offline{name}"), cx) {
                let assigned = words_in(slot, &format!("Assigned{name}"), cx).unwrap_or_default();
                amount = (amount - assigned.iter().filter(|id| offline.contains(id)).count() as f64).max(0.0);
                if let Some(devices) = &mut devices {
                    devices.retain(|device| device.id().is_none_or(|id| !offline.contains(&id)));
                    amount = devices.len() as f64;
                }
            }
            Some(Resource { devices, ..Resource::new(name, amount) })
        };
        Self::names(slot, cx).into_iter().filter_map(resource).collect()
    }

    /// What a job asks of each of a slot's resources.
    pub fn asked(job: &Ad, slot: &Ad, cx: &dyn Context) -> Self {
        Self::names(slot, cx).iter().map(|name| Resource::asked(name, job, slot, cx)).collect()
    }

    /// What a startd gives a job of a partitionable slot. By default it rounds memory and disk up, if it has that much.
    pub fn taken(job: &Ad, slot: &Ad, cx: &dyn Context) -> Self {
        let taken = |present: &Resource| {
            let asked = Resource::asked(&present.name, job, slot, cx);
            Some(asked.rounded_up()).filter(|rounded| rounded.amount <= present.amount).unwrap_or(asked)
        };
        Self::of_slot(slot, cx).iter().map(taken).collect()
    }

    /// These resources with those amounts of `more` added. Their devices stay as they are.
    pub fn plus(mut self, more: &Self) -> Self {
        for resource in &mut self.0 {
            resource.amount += more.amount(&resource.name).unwrap_or(0.0);
        }
        self
    }

    /// The same with amounts taken away, which may leave less than nothing.
    pub fn minus(mut self, less: &Self) -> Self {
        for resource in &mut self.0 {
            resource.amount -= less.amount(&resource.name).unwrap_or(0.0);
        }
        self
    }

    /// Whether these are some resources, and at least each amount that is `needed`.
    pub fn covers(&self, needed: &Self) -> bool {
        let is_there = |each: &Resource| each.amount <= 0.0 || self.amount(&each.name) >= Some(each.amount);
        !self.0.is_empty() && needed.iter().all(is_there)
    }

    /// Each resource.
    pub fn iter(&self) -> std::slice::Iter<'_, Resource> {
        self.0.iter()
    }

    /// The amount of one resource.
    pub fn amount(&self, name: &Name) -> Option<f64> {
        self.iter().find(|resource| resource.name == *name).map(|resource| resource.amount)
    }

    /// The amount of `Cpus`.
    pub fn cores(&self) -> Option<f64> {
        self.amount(slot_ad::CPUS.name())
    }

    /// Whether no core or no memory is left, so that no job can start.
    pub(crate) fn is_used_up(&self) -> bool {
        let amounts = [self.cores(), self.amount(slot_ad::MEMORY.name())];
        amounts.into_iter().flatten().any(|amount| amount <= 0.0)
    }

    /// How many jobs there is room for, if each is like `job` and takes `each`.
    pub fn room_for(&self, each: &Self, job: &Ad, cx: &dyn Context) -> i64 {
        let jobs = |resource: &Resource| {
            let taken = each.amount(&resource.name).filter(|taken| *taken > 0.0)?;
            let usable = resource.devices_for(job, cx).map_or(resource.amount, |devices| devices.len() as f64);
            Some((usable.min(resource.amount) / taken) as i64)
        };
        self.iter().filter_map(jobs).min().unwrap_or(0).max(0)
    }

    /// What is left after this many `jobs`, if each is like `job` and takes `each`.
    pub fn after(mut self, jobs: i64, each: &Self, job: &Ad, cx: &dyn Context) -> Self {
        for resource in &mut self.0 {
            if let Some(taken) = each.amount(&resource.name) {
                resource.take(taken * jobs as f64, job, cx);
            }
        }
        self
    }

    /// Puts these resources in a slot's ad, in place of its own.
    pub fn write_to(&self, slot: &mut Ad) {
        for resource in self.iter() {
            slot.set(&resource.name, resource.value());
            if let Some(devices) = &resource.devices {
                slot.set(format!("Available{}", resource.name).as_str(), list_of(devices));
            }
        }
    }

    /// The ad that `slot` would have with these resources.
    pub fn in_ad_of(&self, slot: &Ad) -> Ad {
        let mut changed = slot.clone();
        self.write_to(&mut changed);
        changed
    }

    /// Adds an evicted dynamic slot's amounts to its parent's. Stock first rounds those down, and returns no devices.
    pub(crate) fn give_back_to(&self, parent: &mut Ad, cx: &dyn Context) {
        for resource in self.iter() {
            if let Some(before) = parent.evaluate(&resource.name, None, cx).as_number() {
                let sum = Resource { amount: before.floor() + resource.amount, ..resource.clone() };
                parent.set(&resource.name, sum.value());
            }
        }
    }
}

impl FromIterator<Resource> for Resources {
    fn from_iter<I: IntoIterator<Item = Resource>>(resources: I) -> Self {
        Self(Vec::from_iter(resources))
    }
}

/// The names in a slot's `MachineResources`, each once.
pub fn listed_resources(slot: &Ad, cx: &dyn Context) -> Option<Vec<Name>> {
    let listed = slot_ad::MACHINE_RESOURCES.string(slot, cx)?;
    let names: indexmap::IndexSet<Name, foldhash::fast::RandomState> = words(&listed).map(Name::new).collect();
    Some(names.into_iter().collect())
}

fn words(list: &str) -> impl Iterator<Item = &str> {
    list.split(|c: char| c == ',' || c.is_ascii_whitespace()).filter(|word| !word.is_empty())
}

fn words_in(slot: &Ad, attribute: &str, cx: &dyn Context) -> Option<Vec<String>> {
    Some(words(slot.evaluate(attribute, None, cx).as_str()?).map(str::to_owned).collect())
}

/// An integer if the amount is one, as startds write it.
fn whole_if_possible(amount: f64) -> Value {
    let is_integer = amount.fract() == 0.0 && amount.abs() < i64::MAX as f64;
    if is_integer { Value::Integer(amount as i64) } else { Value::Real(amount) }
}

/// A slot's devices, in use or not, in the order in which its startd hands them out.
///
/// It has a record for each, such as `GPUs_GPU_1a2b`, and lists their ids in that order in `AssignedGPUs`.
fn assigned_devices(slot: &Ad, resource: &Name, cx: &dyn Context) -> Option<Vec<Device>> {
    slot.get(format!("Available{resource}"))?;
    let prefix = format!("{resource}_");
    let has_prefix =
        |name: &&Name| name.as_str().get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(&prefix));
    let named = slot.iter().map(Attribute::name).filter(has_prefix);
    let mut devices = devices_among(named.map(|name| slot.evaluate(name, None, cx)))?;
    if let Some(assigned) = words_in(slot, &format!("Assigned{resource}"), cx)
        && let Some(ids) = devices.iter().map(Device::id).collect::<Option<Vec<String>>>()
    {
        // A device that is shared between jobs is listed once for each.
        let device = |id: &String| Some(devices[ids.iter().position(|own| own == id)?].clone());
        devices = assigned.iter().filter_map(device).collect();
    }
    Some(devices)
}

/// A list for a slot's ad, such as `AvailableGPUs`.
fn list_of<'a>(devices: impl IntoIterator<Item = &'a Device>) -> Expr {
    Expr::list(devices.into_iter().map(|device| Expr::record(Arc::clone(&device.properties))).collect())
}

/// `None` if no value is a record.
fn devices_among(values: impl Iterator<Item = Value>) -> Option<Vec<Device>> {
    let device = |value| if let Value::Record(properties) = value { Some(Device { properties }) } else { None };
    let devices: Vec<Device> = values.filter_map(device).collect();
    (!devices.is_empty()).then_some(devices)
}

#[cfg(test)]
#[path = "../../../tests/unit/engine/pool/resources.rs"]
mod tests;
