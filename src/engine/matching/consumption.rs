//! Consumption policies: what a match takes from a partitionable slot.

use std::borrow::Cow;
use std::sync::Arc;

use classad::{Ad, Attribute, Context, Name, Value};

use super::room::whole_if_possible;

/// What stock takes a consumption for that is not a number.
const NOT_A_NUMBER: f64 = -999.0;

/// One of a slot's `MachineResources`, with the attribute names that go with it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Asset {
    pub name: Name,
    pub consumption: Name,
    pub request: Name,
    pub original_request: Name,
    request_override: Name,
}

impl Asset {
    fn new(name: &str) -> Self {
        let prefixed = |prefix: &str| Name::new(&format!("{prefix}{name}"));
        Self {
            name: Name::new(name),
            consumption: prefixed("Consumption"),
            request: prefixed("Request"),
            original_request: prefixed("_cp_orig_Request"),
            request_override: prefixed("_condor_Request"),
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

/// Why a slot's policy gives a job nothing.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Shortfall {
    /// The ordinary case: not enough is left.
    TooLittleLeft,
    /// The consumption of this asset is negative, or (`None`) no number.
    Invalid(Name, Option<f64>),
    /// The job would take nothing at all.
    AllZero,
    /// The slot lists this asset but has no amount of it.
    NoSuchAsset(Name),
}

impl Shortfall {
    /// Writes stock's warnings for a bad policy.
    pub fn warn(&self, slot: &str) {
        match self {
            Self::TooLittleLeft => {}
            Self::Invalid(name, amount) => {
                let amount = amount.unwrap_or(NOT_A_NUMBER);
                tracing::warn!(
                    "WARNING: consumption policy for Consumption{name} on resource {slot} failed to evaluate to a \
                     non-negative numeric value"
                );
                tracing::warn!("WARNING: Consumption for asset {name} on resource {slot} was negative: {amount}");
            }
            Self::AllZero => tracing::warn!("WARNING: Consumption for all assets on resource {slot} was zero"),
            Self::NoSuchAsset(name) => tracing::warn!(
                "WARNING: ignoring resource {slot}: its MachineResources lists {name}, which is not a number in its ad"
            ),
        }
    }
}

/// The assets of a slot that has a `Consumption` expression for each.
#[derive(Debug, Clone)]
pub(super) struct ConsumptionPolicy {
    pub assets: Arc<[Asset]>,
}

/// Whether a partitionable slot says what a match takes of each of its resources.
pub fn has_consumption_policy(slot: &Ad) -> bool {
    ConsumptionPolicy::of(slot).is_some()
}

impl ConsumptionPolicy {
    /// The policy of a partitionable slot, if it has one.
    pub fn of(slot: &Ad) -> Option<Self> {
        let listed = slot.string("MachineResources")?;
        let mut assets: Vec<Asset> = Vec::new();
        for name in resource_names(&listed).filter(|name| !name.eq_ignore_ascii_case("Swap")) {
            slot.get(format!("Consumption{name}"))?;
            let asset = Asset::new(name);
            if !assets.contains(&asset) {
                assets.push(asset);
            }
        }
        Some(Self { assets: assets.into() })
    }

    /// How much of each asset `job` would take, or why it cannot.
    pub fn amounts(&self, slot: &Ad, job: &Ad, cx: &dyn Context) -> Result<Vec<f64>, Shortfall> {
        let mut amounts = Vec::with_capacity(self.assets.len());
        for asset in self.assets.iter() {
            match asset.consumed(slot, job, cx) {
                Some(amount) if amount >= 0.0 => amounts.push(amount),
                other => return Err(Shortfall::Invalid(asset.name.clone(), other)),
            }
        }
        self.check_left(slot, &amounts, cx)?;
        if amounts.iter().all(|amount| *amount == 0.0) { Err(Shortfall::AllZero) } else { Ok(amounts) }
    }

    /// The same for a slot that eviction has enlarged. There stock lets a broken policy pass, and charges by it.
    pub fn amounts_after_eviction(&self, slot: &Ad, job: &Ad, cx: &dyn Context) -> Option<Vec<f64>> {
        let amounts: Vec<f64> =
            self.assets.iter().map(|asset| asset.consumed(slot, job, cx).unwrap_or(NOT_A_NUMBER)).collect();
        self.check_left(slot, &amounts, cx).ok().map(|()| amounts)
    }

    fn check_left(&self, slot: &Ad, amounts: &[f64], cx: &dyn Context) -> Result<(), Shortfall> {
        for (asset, amount) in self.assets.iter().zip(amounts) {
            match slot.evaluate(&asset.name, None, cx).as_number() {
                Some(left) if left >= *amount => {}
                Some(_) => return Err(Shortfall::TooLittleLeft),
                None => return Err(Shortfall::NoSuchAsset(asset.name.clone())),
            }
        }
        Ok(())
    }

    /// The job as both `Requirements` see it: asking for what it would be given.
    pub fn as_consumed(&self, job: &Ad, amounts: &[f64]) -> Ad {
        let mut changed = job.clone();
        for (asset, amount) in self.assets.iter().zip(amounts) {
            if let Some(original) = job.get(&asset.request) {
                changed.set(&asset.original_request, original.expr().clone());
                changed.set(&asset.request, whole_if_possible(*amount));
            }
        }
        changed
    }

    /// The assets of `slot` once `amounts` are taken.
    pub fn deduction(&self, slot: &Ad, amounts: &[f64], cx: &dyn Context) -> Vec<Attribute> {
        let left = |(asset, amount): (&Asset, &f64)| {
            let before = slot.evaluate(&asset.name, None, cx).as_number()?;
            Some(Attribute::new(&asset.name, whole_if_possible(before - amount)))
        };
        self.assets.iter().zip(amounts).filter_map(left).collect()
    }
}

/// The names in a `MachineResources` string.
pub(super) fn resource_names(listed: &str) -> impl Iterator<Item = &str> {
    listed.split(|c: char| c == ',' || c.is_ascii_whitespace()).filter(|name| !name.is_empty())
}
