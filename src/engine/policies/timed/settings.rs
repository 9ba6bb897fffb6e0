//! Timed reservations as the configuration gives them.

use classad::{Ad, BinaryOp, Context, Expr, Name, Node};

use super::Schedule;
use crate::pool::attributes::slot_ad;
use crate::pool::{Resource, Resources, passes};

/// `NEGOTIATOR_RESERVATIONS`.
#[derive(Debug, Clone)]
pub struct TimedSettings {
    /// In the order of the list.
    pub reservations: Vec<TimedReservation>,
    /// The machines' `CLAIM_WORKLIFE`, in seconds. `None` if a claim is reused for ever.
    pub claim_worklife: Option<i64>,
}

/// The `RESERVATION_<name>_...` knobs.
#[derive(Debug, Clone)]
pub struct TimedReservation {
    /// As it is listed.
    pub name: String,
    /// `_START` and `_DURATION`.
    pub schedule: Schedule,
    /// `_SLOTS`.
    pub slots: Option<Expr>,
    /// `None` for a maintenance window, which takes all of its slots.
    pub seats: Option<Seats>,
}

/// Room for some jobs.
#[derive(Debug, Clone)]
pub struct Seats {
    /// `_JOBS`.
    pub jobs: Expr,
    /// `_SEATS`.
    pub count: u32,
    /// `_SEAT`, which always has `Cpus`. Each amount is above 0.
    pub each: Resources,
    /// `_RELEASE_AFTER`, in seconds.
    pub release_after: Option<i64>,
}

impl Seats {
    pub(crate) fn is_for(&self, job: &Ad, cx: &dyn Context) -> bool {
        passes(job, Some(&self.jobs), cx)
    }

    /// What a schedd can test in place of `_JOBS`. It does not have the negotiator's user maps.
    pub(super) fn constraint_for_schedds(&self) -> Expr {
        let is_map = |part: &Expr| matches!(part.node(), Node::Call(function, _) if *function == Name::new("userMap"));
        if self.jobs.walk().any(is_map) { true.into() } else { self.jobs.clone() }
    }

    /// What is kept for one seat on a partitionable slot of this size. Cores without memory would be of no use, so a
    /// seat that names none gets its cores' part of it.
    pub(super) fn on_slot(&self, whole: &Resources) -> Resources {
        let memory = slot_ad::MEMORY.name();
        let part = || Some(whole.amount(memory)? * self.each.cores()? / whole.cores()?);
        let implied = part().filter(|part| part.is_finite() && self.each.amount(memory).is_none());
        self.each
            .iter()
            .map(Resource::rounded_up)
            .chain(implied.map(|part| Resource::new(memory.clone(), part.floor())))
            .collect()
    }

    /// How many seats these resources take up. That is a fraction for a job that is smaller than a seat.
    pub(super) fn taken_by(&self, resources: &Resources) -> f64 {
        let seats = |each: &Resource| resources.amount(&each.name).unwrap_or(0.0) / each.amount;
        self.each.iter().map(seats).fold(0.0, f64::max)
    }

    /// How many seats a job asks for, as far as that does not depend on the slot.
    pub(crate) fn asked_by(&self, job: &Ad, cx: &dyn Context) -> f64 {
        self.taken_by(&self.each.iter().map(|each| Resource::asked(&each.name, job, &Ad::new(), cx)).collect())
    }

    /// All that is known of a job for one seat: its size, and the values that `_JOBS` demands.
    pub(super) fn sample_job(&self) -> Ad {
        let mut job = Ad::new();
        for each in self.each.iter() {
            job.set(format!("Request{}", each.name).as_str(), each.value());
        }
        for clause in self.jobs.conjuncts() {
            if let Some((BinaryOp::Equal | BinaryOp::Is, attribute, value)) = clause.as_binary()
                && let Node::Reference(_, name) = attribute.node()
                && value.as_literal().is_some()
            {
                job.set(name, value.clone());
            }
        }
        job
    }
}
