//! The arithmetic of a partitionable slot: what it has, and what a job takes of that.

use classad::{Ad, At, Name, Value};

use super::Settings;

/// Amounts are held within this, so that sums of them cannot overflow.
const MOST: f64 = 1e14;

/// An amount of each resource that a partitionable slot divides. A static slot divides none.
///
/// Those of one partitionable slot and its dynamic slots have the same names in the same order.
#[derive(Debug, Clone, Default)]
pub struct Resources(Vec<(Name, i64)>);

impl Resources {
    /// What a partitionable slot has free.
    pub fn free_in(slot: &Ad, now: i64) -> Self {
        let mut free = Self::default();
        for name in engine::pool::Resources::names(slot, &At(now)).into_iter().filter(|name| *name != Name::new("Swap"))
        {
            if let Some(amount) = amount(slot, &name, now)
                && free.names().all(|known| *known != name)
            {
                free.0.push((name, amount));
            }
        }
        free
    }

    /// What a dynamic slot has of the same resources.
    pub fn held_by(&self, dynamic_slot: &Ad, now: i64) -> Self {
        Self(self.names().map(|name| (name.clone(), amount(dynamic_slot, name, now).unwrap_or(0))).collect())
    }

    /// What a job would take of these resources, which are those of `slot`. `None` if that is more than there is.
    pub fn taken_by(&self, job: &Ad, slot: &Ad, settings: &Settings, now: i64) -> Option<Self> {
        let context = At(now);
        if self.names().all(|name| slot.contains(format!("Consumption{name}"))) {
            return self.part(|name| whole(&slot.evaluate(format!("Consumption{name}"), Some(job), &context)));
        }
        let with_a_core =
            |name: &Name, amount: &Value| whole(amount).max(i64::from(name.as_str().eq_ignore_ascii_case("Cpus")));
        let requested = |name: &Name| job.evaluate(format!("Request{name}"), Some(slot), &context);
        let rounded = |name: &Name| {
            let rounded = settings.roundings.get(name).map(|rule| classad::evaluate(rule, job, Some(slot), &context));
            rounded.filter(|rounded| rounded.as_number().is_some()).unwrap_or_else(|| requested(name))
        };
        match self.part(|name| with_a_core(name, &rounded(name))) {
            None if !settings.must_round => self.part(|name| with_a_core(name, &requested(name))),
            taken => taken,
        }
    }

    fn part(&self, wanted: impl Fn(&Name) -> i64) -> Option<Self> {
        let part = Self(self.names().map(|name| (name.clone(), wanted(name))).collect());
        let fits = part.iter().zip(self.iter()).all(|((_, wanted), (_, available))| wanted <= available);
        fits.then_some(part)
    }

    pub fn add(&mut self, other: &Self) {
        for ((_, amount), (_, more)) in self.0.iter_mut().zip(other.iter()) {
            *amount = amount.saturating_add(more);
        }
    }

    pub fn subtract(&mut self, other: &Self) {
        for ((_, amount), (_, less)) in self.0.iter_mut().zip(other.iter()) {
            *amount = amount.saturating_sub(less);
        }
    }

    pub fn is_nothing(&self) -> bool {
        self.iter().all(|(_, amount)| amount == 0)
    }

    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.0.iter().map(|(name, _)| name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, i64)> {
        self.0.iter().map(|(name, amount)| (name, *amount))
    }

    /// Sets `Cpus`, `Memory` and so on.
    pub fn write_to(&self, slot: &mut Ad) {
        for (name, amount) in self.iter() {
            slot.set(name, amount);
        }
    }

    /// Gives a partitionable slot back the devices, such as `AvailableGPUs`, that a dynamic slot lists. The model counts
    /// devices, and does not tell which job has which.
    pub fn return_devices(&self, dynamic_slot: &Ad, parent: &mut Ad) {
        for name in self.names().map(|name| format!("Available{name}")) {
            if let Some(held) = list_items(dynamic_slot, &name) {
                let all: Vec<String> = list_items(parent, &name).into_iter().chain([held]).collect();
                super::ads::set_formula(parent, &name, &format!("{{{}}}", all.join(",")));
            }
        }
    }
}

/// A slot's `Cpus`.
pub fn cores(slot: &Ad, now: i64) -> f64 {
    let cores = slot.evaluate("Cpus", None, &At(now)).as_number().filter(|cores| cores.is_finite());
    cores.unwrap_or(1.0).clamp(0.0, MOST)
}

fn amount(slot: &Ad, resource: &Name, now: i64) -> Option<i64> {
    slot.evaluate(resource, None, &At(now)).as_number().map(|amount| amount.clamp(0.0, MOST) as i64)
}

fn whole(amount: &Value) -> i64 {
    (amount.as_number().unwrap_or(0.0).ceil() as i64).max(0)
}

/// The text between a list's braces, unless there is none.
fn list_items(ad: &Ad, name: &str) -> Option<String> {
    let list = ad.get(name).filter(|list| list.is_list())?.expr().to_string();
    let items = list.trim().strip_prefix('{')?.strip_suffix('}')?.trim();
    (!items.is_empty()).then(|| items.to_owned())
}
