//! All that a rule may look at.

use std::collections::BTreeSet;
use std::sync::Arc;

use classad::{Ad, At, BinaryOp, Expr, Value};

use super::Location;
use crate::config::Config;
use crate::config::daemon::Settings;
use crate::tools::image::PoolImage;
use engine::cycle;
use engine::cycle::Membership;
use engine::fairshare::{Accountant, PoolSize};
use engine::matching::{Environment, has_consumption_policy};
use engine::policies::Overbooking;
use engine::pool::{IdVec, PoolSlot, Resources, Slot, Submitter, SubpoolId, passes};

/// A configuration with its pool.
pub struct Site<'a> {
    pub config: &'a Config,
    pub settings: &'a Settings,
    /// Empty if it could not be read.
    pub image: &'a PoolImage,
    pub accountant: Option<&'a Accountant>,
    /// The files that the configuration names are on this host, as they are not for a snapshot.
    pub is_this_host: bool,
    /// `None` if this negotiator sees no slot.
    pub pool_size: Option<PoolSize>,
    /// The subpools of the slots that it sees.
    pub membership: Membership,
    /// The slots that pass `NEGOTIATOR_SLOT_CONSTRAINT`, each with its weight.
    pub weighed_slots: Vec<(Arc<Slot>, f64)>,
}

/// Whether a slot is split by the negotiator, which then charges only what each job takes.
pub fn uses_consumption_policy(slot: &Slot) -> bool {
    slot.is_partitionable() && has_consumption_policy(slot.ad())
}

impl<'a> Site<'a> {
    pub fn new(
        config: &'a Config,
        settings: &'a Settings,
        image: &'a PoolImage,
        accountant: Option<&'a Accountant>,
        is_this_host: bool,
    ) -> Self {
        let constraint = settings.collector.slot_constraint.as_ref();
        let seen = image.slots.iter().filter(|slot| passes(slot.ad(), constraint, &At(image.time)));
        let seen: Vec<PoolSlot> = seen.map(|slot| PoolSlot { slot: slot.clone(), claims: None }).collect();
        let context = Environment::new(image.time, &settings.cycle.expressions, None);
        let (size, weights) = cycle::measure(&seen, &settings.cycle, &context);
        let pool_size = (!seen.is_empty()).then_some(size);
        let membership = Membership::of(&seen, settings.cycle.subpools.as_deref(), &context);
        let weighed_slots = seen.into_iter().map(|each| each.slot).zip(weights).collect();
        Self { config, settings, image, accountant, is_this_host, pool_size, membership, weighed_slots }
    }

    /// The weight of each subpool's slots.
    pub fn subpool_weights(&self) -> IdVec<SubpoolId, f64> {
        let mut weights: IdVec<SubpoolId, f64> = self.membership.names.iter().map(|_| 0.0).collect();
        for ((_, weight), subpool) in self.weighed_slots.iter().zip(&self.membership.of_slots) {
            weights[*subpool] += weight;
        }
        weights
    }

    pub fn at(&self, knob: &str) -> Location {
        Location::of(self.config, knob)
    }

    /// Whether a knob that is off by default is true, or a number other than 0.
    pub fn is_on(&self, knob: &str) -> bool {
        self.config.optional_boolean(knob) == Ok(Some(true))
    }

    pub fn has_exact_shares(&self) -> bool {
        self.settings.cycle.fairshare.exact_shares
    }

    /// Whether a knob has the text of its built-in default, even if the site repeats it.
    pub fn has_default(&self, knob: &str) -> bool {
        self.config.origin(knob).map(|origin| origin.raw) == self.config.raw_default(knob)
    }

    pub fn context(&self) -> Environment<'_> {
        Environment::new(self.image.time, &self.settings.cycle.expressions, None)
    }

    pub fn evaluate(&self, expr: &Expr, my: &Ad, target: &Ad) -> Value {
        classad::evaluate(expr, my, Some(target), &self.context())
    }

    /// The slots that this negotiator sees.
    pub fn slots(&self) -> impl Iterator<Item = &Slot> + Clone {
        self.weighed_slots.iter().map(|(slot, _)| &**slot)
    }

    /// The timed reservations that those slots cannot hold. There are none if the pool is not known.
    pub fn overbookings(&self) -> Vec<Overbooking> {
        let unclaimable = |(slot, _): &(Arc<Slot>, f64)| PoolSlot { slot: Arc::clone(slot), claims: None };
        let slots: Vec<PoolSlot> = self.weighed_slots.iter().map(unclaimable).collect();
        if slots.is_empty() { Vec::new() } else { cycle::overbookings(&slots, &self.settings.cycle, &self.context()) }
    }

    /// The slots that could take a job now, with their weights.
    pub fn free_slots(&self) -> impl Iterator<Item = (&Slot, f64)> {
        let slots = self.weighed_slots.iter().map(|(slot, weight)| (&**slot, *weight));
        slots.filter(|(slot, weight)| !slot.is_claimed() && *weight > 0.0)
    }

    /// The submitters that this negotiator serves.
    pub fn submitters(&self) -> impl Iterator<Item = &Submitter> {
        let constraint = self.settings.collector.submitter_constraint.as_ref();
        self.image.submitters.iter().filter(move |submitter| passes(&submitter.ad, constraint, &At(self.image.time)))
    }

    /// The names of the submitters with idle jobs.
    pub fn waiting(&self) -> BTreeSet<&str> {
        self.submitters().filter(|each| each.idle_jobs > 0).map(|each| each.name.as_str()).collect()
    }

    pub fn idle_jobs(&self) -> impl Iterator<Item = &Ad> {
        self.image.jobs.iter().filter(|job| job.integer("JobStatus").unwrap_or(1) == 1)
    }

    /// Whether an expression is not true of any ads, at any time.
    pub fn is_never_true(&self, expr: &Expr) -> bool {
        self.hopeless_clause(expr).is_some()
    }

    /// The clause that keeps an expression from ever being true: a constant, or a comparison with a group's figure where
    /// there are no groups.
    pub fn hopeless_clause<'e>(&self, expr: &'e Expr) -> Option<&'e Expr> {
        use BinaryOp::{Greater, GreaterOrEqual, Less, LessOrEqual, Or};
        let is_unset = |operand: &Expr| {
            let text = operand.to_string().to_ascii_lowercase();
            let name = text.trim_start_matches("my.").trim_start_matches("target.");
            let figure = name.strip_prefix("submittergroup").or_else(|| name.strip_prefix("remotegroup"));
            matches!(figure, Some("quota" | "resourcesinuse")) && !self.settings.cycle.fairshare.groups.in_force()
        };
        expr.conjuncts().into_iter().find(|clause| match (clause.as_literal(), clause.as_binary()) {
            (Some(value), _) => value.as_bool() != Some(true),
            (_, Some((Or, left, right))) => self.is_never_true(left) && self.is_never_true(right),
            (_, Some((Less | LessOrEqual | Greater | GreaterOrEqual, left, right))) => {
                is_unset(left) || is_unset(right)
            }
            _ => false,
        })
    }

    /// Whether some job says which GPUs it takes, or could, since some slot tells its GPUs apart.
    pub fn has_choice_of_gpus(&self) -> bool {
        let tells_apart = |slot: &Slot| {
            slot.is_partitionable()
                && Resources::when_empty(slot.ad(), &At(self.image.time)).iter().any(|each| each.devices.is_some())
        };
        self.image.jobs.iter().any(|job| job.contains("RequireGPUs")) || self.slots().any(tells_apart)
    }

    /// Whether `PREEMPTION_REQUIREMENTS` can ever let one submitter evict another.
    pub fn preempts_by_priority(&self) -> bool {
        let policy = &self.settings.cycle.matching;
        let may_hold = |expr: &Expr| {
            let is_true = || matches!(self.evaluate(expr, &Ad::new(), &Ad::new()), Value::Boolean(true));
            !self.is_never_true(expr) && (!expr.references().is_empty() || is_true())
        };
        policy.consider_preemption && policy.preemption_requirements.as_ref().is_none_or(may_hold)
    }
}

/// `cluster.proc`.
pub fn job_id(job: &Ad) -> String {
    let [cluster, proc] = ["ClusterId", "ProcId"].map(|name| job.integer(name).unwrap_or(0));
    format!("{cluster}.{proc}")
}

/// Whether an expression mentions an attribute whose name ends like this.
pub fn reads(expr: &Expr, ending: &str) -> bool {
    let ending = ending.to_ascii_lowercase();
    expr.references().iter().any(|reference| reference.name.as_str().to_ascii_lowercase().ends_with(&ending))
}
