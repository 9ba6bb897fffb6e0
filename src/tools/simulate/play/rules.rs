//! What the model takes from the configuration, and from the attributes that only it reads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use classad::{Ad, Context, Expr, Name};

use super::Script;
use crate::config::{Config, ConfigError};
use crate::tools::simulate::slots::Collector;
use engine::cycle;
use sys::lock;

const MODIFY_REQUEST: &str = "MODIFY_REQUEST_EXPR_REQUEST";

/// Times from ads are held within this, so that sums of them cannot overflow.
const LONGEST: f64 = 1e12;

pub(super) struct Rules {
    pub start: i64,
    pub end: i64,
    pub interval: i64,
    pub run_time: i64,
    pub wake_time: i64,
    pub collector: Collector,
    pub claims_leftovers: bool,
    /// Negative for no limit.
    pub worklife: i64,
    /// How a startd rounds a request, by asset.
    pub roundings: BTreeMap<Name, Expr>,
    pub must_round: bool,
    /// What a startd copies from a job to its slot.
    pub job_attributes: BTreeSet<Name>,
    /// What a partitionable slot lists of its dynamic slots, beyond the usual.
    pub child_attributes: Vec<String>,
    pub wake_domain: Option<Expr>,
}

impl Rules {
    pub fn read(config: &Config, settings: &cycle::Settings, script: Script, start: i64) -> Result<Self, ConfigError> {
        let mut roundings = BTreeMap::new();
        for knob in config.names() {
            if let Some(asset) = knob.to_ascii_uppercase().strip_prefix(MODIFY_REQUEST) {
                roundings.extend(config.expression(&knob)?.map(|rounding| (Name::new(asset), rounding)));
            }
        }
        Ok(Self {
            start,
            end: start + i64::from(script.duration),
            interval: config.integer("NEGOTIATOR_INTERVAL", 0..)?.max(1),
            run_time: script.run_time.max(1).into(),
            wake_time: script.wake_time.into(),
            collector: Collector::new(config, settings)?,
            claims_leftovers: config.boolean("CLAIM_PARTITIONABLE_LEFTOVERS")?,
            worklife: config.integer("CLAIM_WORKLIFE", ..)?,
            roundings,
            must_round: config.boolean("MUST_MODIFY_REQUEST_EXPRS")?,
            job_attributes: settings.significant.copied_to_slots.clone(),
            child_attributes: config.list("STARTD_PARTITIONABLE_SLOT_ATTRS")?,
            wake_domain: config.expression("NEGOTIATOR_WAKE_DOMAIN")?,
        })
    }

    /// Whether a claim of this age may take a further job.
    pub fn may_reuse(&self, age: i64) -> bool {
        self.worklife < 0 || age <= self.worklife
    }
}

/// An attribute that is a time or a number of seconds.
pub(super) fn seconds(ad: &Ad, name: &str, target: Option<&Ad>, context: &dyn Context) -> Option<i64> {
    let number = ad.evaluate(name, target, context).as_number().filter(|number| !number.is_nan())?;
    Some(number.clamp(-LONGEST, LONGEST) as i64)
}

/// A context whose `random()` depends on a seed alone, so that a job runs equally long whatever is set.
pub(super) struct Seeded(i64, Mutex<fastrand::Rng>);

impl Seeded {
    pub fn new(now: i64, position: usize, index: i64) -> Self {
        let seed = fastrand::Rng::with_seed(position as u64).u64(..) ^ index as u64;
        Self(now, Mutex::new(fastrand::Rng::with_seed(seed).fork()))
    }
}

impl Context for Seeded {
    fn now(&self) -> i64 {
        self.0
    }

    fn random(&self) -> f64 {
        lock(&self.1).f64()
    }
}
