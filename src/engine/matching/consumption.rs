//! Consumption policies: what a match takes from a partitionable slot.

use std::borrow::Cow;
use std::sync::Arc;

use classad::{Ad, Context, Name, Value};
use tracing::warn;

use crate::pool::attributes::{WhenAdvertised, slot_ad};
use crate::pool::{ConsumptionFlaw, Refusal, Resource, Resources, listed_resources};

/// What stock takes a consumption for that is not a number.
const NOT_A_NUMBER: f64 = -999.0;
const CONSUMPTION: &str = "Consumption";

/// The names of the attributes that go with one of a slot's `MachineResources`, which stock here calls an asset.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Asset {
    pub name: Name,
    pub consumption: Name,
    pub request: Name,
    pub original_request: Name,
    request_override: Name,
}

impl Asset {
    fn new(name: Name) -> Self {
        let prefixed = |prefix: &str| Name::new(&format!("{prefix}{name}"));
        Self {
            consumption: prefixed(CONSUMPTION),
            request: prefixed("Request"),
            original_request: prefixed("_cp_orig_Request"),
            request_override: prefixed("_condor_Request"),
            name,
        }
    }

    fn consumed(&self, slot: &Ad, job: &Ad, cx: &dyn Context) -> Option<f64> {
        slot.evaluate(&self.consumption, Some(&self.view(job, cx)), cx).as_number()
    }

    /// The job as this asset's `Consumption` expression sees it: the request is never missing, and may be overridden.
    pub fn view<'a>(&self, job: &'a Ad, cx: &dyn Context) -> Cow<'a, Ad> {
        let request = match job.evaluate(&self.request_override, None, cx).as_number() {
            Some(amount) => Value::Real(amount),
            None if job.get(&self.request).is_none() => Value::Integer(0),
            None => return Cow::Borrowed(job),
        };
        let mut job = job.clone();
        job.set(&self.request, request);
        Cow::Owned(job)
    }
}

/// The assets of a slot that has a `Consumption` expression for each.
#[derive(Debug, Clone)]
pub(super) struct ConsumptionPolicy {
    pub assets: Arc<[Asset]>,
}

/// What a consumption policy would do to a slot for one job.
#[derive(Debug)]
pub(super) struct Consumption {
    pub taken: Resources,
    pub left: Resources,
}

impl ConsumptionPolicy {
    /// The policy of a partitionable slot, if it has one.
    pub fn of(slot: &Ad, cx: &dyn Context) -> Option<Self> {
        let names = listed_resources(slot, cx)?.into_iter().filter(|name| !name.as_str().eq_ignore_ascii_case("Swap"));
        let asset = |name: Name| slot.contains(format!("{CONSUMPTION}{name}")).then(|| Asset::new(name));
        Some(Self { assets: names.map(asset).collect::<Option<_>>()? })
    }

    /// What `job` would take and leave, or why it cannot have the slot.
    pub fn consume(&self, slot: &Ad, job: &Ad, cx: &dyn Context) -> Result<Consumption, Refusal> {
        let take = |asset: &Asset| {
            let attribute = || asset.consumption.to_string();
            match asset.consumed(slot, job, cx) {
                Some(amount) if amount >= 0.0 => Ok(Resource::new(asset.name.clone(), amount)),
                Some(amount) => Err(ConsumptionFlaw::Negative { attribute: attribute(), amount }),
                None => Err(ConsumptionFlaw::NotANumber { attribute: attribute() }),
            }
        };
        let taken: Resources =
            self.assets.iter().map(take).collect::<Result<_, _>>().map_err(Refusal::BadConsumption)?;
        let left = left_after(slot, &taken, cx)?;
        if taken.iter().all(|resource| resource.amount == 0.0) {
            return Err(Refusal::BadConsumption(ConsumptionFlaw::TakesNothing));
        }
        Ok(Consumption { taken, left })
    }

    /// What `job` would leave of a slot that eviction has enlarged. There stock lets a broken policy pass.
    pub fn left_after_eviction(&self, slot: &Ad, job: &Ad, cx: &dyn Context) -> Result<Resources, Refusal> {
        let take =
            |asset: &Asset| Resource::new(asset.name.clone(), asset.consumed(slot, job, cx).unwrap_or(NOT_A_NUMBER));
        left_after(slot, &self.assets.iter().map(take).collect(), cx)
    }

    /// The job as both `Requirements` see it: asking for what it would be given.
    pub fn as_consumed(&self, job: &Ad, taken: &Resources) -> Ad {
        let mut changed = job.clone();
        for (asset, resource) in self.assets.iter().zip(taken.iter()) {
            if let Some(original) = job.get(&asset.request) {
                changed.set(&asset.original_request, original.expr().clone());
                changed.set(&asset.request, resource.value());
            }
        }
        changed
    }
}

/// As in stock, only amounts are deducted: the slot goes on listing all its devices.
fn left_after(slot: &Ad, taken: &Resources, cx: &dyn Context) -> Result<Resources, Refusal> {
    let left = |taken: &Resource| match slot.evaluate(&taken.name, None, cx).as_number() {
        Some(present) if present >= taken.amount => Ok(Resource::new(taken.name.clone(), present - taken.amount)),
        Some(_) => Err(Refusal::TooLittleLeft(taken.name.clone())),
        None => Err(Refusal::BadConsumption(ConsumptionFlaw::NoAmount { attribute: taken.name.to_string() })),
    };
    taken.iter().map(left).collect()
}

/// Whether a partitionable slot says what a match takes of each of its resources.
pub fn has_consumption_policy(slot: &Ad) -> bool {
    ConsumptionPolicy::of(slot, &WhenAdvertised(slot)).is_some()
}

/// The job as both `Requirements` see it against `slot`, or why the slot's consumption policy gives it nothing.
pub fn as_consumed<'a>(slot: &Ad, job: &'a Ad, cx: &dyn Context) -> Result<Cow<'a, Ad>, Refusal> {
    if slot_ad::PARTITIONABLE_SLOT.is_true(slot, cx)
        && let Some(policy) = ConsumptionPolicy::of(slot, cx)
    {
        let consumption = policy.consume(slot, job, cx)?;
        return Ok(Cow::Owned(policy.as_consumed(job, &consumption.taken)));
    }
    Ok(Cow::Borrowed(job))
}

/// Writes stock's warnings for a bad policy.
pub(super) fn warn_of(flaw: &ConsumptionFlaw, slot: &str) {
    match flaw {
        ConsumptionFlaw::Negative { attribute, amount } => warn_of_amount(attribute, *amount, slot),
        ConsumptionFlaw::NotANumber { attribute } => warn_of_amount(attribute, NOT_A_NUMBER, slot),
        ConsumptionFlaw::TakesNothing => warn!("WARNING: Consumption for all assets on resource {slot} was zero"),
        ConsumptionFlaw::NoAmount { attribute } => warn!(
            "WARNING: ignoring resource {slot}: its MachineResources lists {attribute}, which is not a number in its ad"
        ),
        ConsumptionFlaw::NoWeight { attribute } => {
            warn!("WARNING: ignoring resource {slot}: its {attribute} is not a number, before or after a match");
        }
    }
}

fn warn_of_amount(attribute: &str, amount: f64, slot: &str) {
    warn!(
        "WARNING: consumption policy for {attribute} on resource {slot} failed to evaluate to a non-negative numeric \
         value"
    );
    let asset = attribute.strip_prefix(CONSUMPTION).unwrap_or(attribute);
    warn!("WARNING: Consumption for asset {asset} on resource {slot} was negative: {amount}");
}
