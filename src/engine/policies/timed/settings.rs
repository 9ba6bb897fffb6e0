//! Timed reservations as the configuration gives them.

use std::sync::LazyLock;

use classad::{Ad, BinaryOp, Context, Expr, Name, Node, Reference, Scope};

use super::Schedule;
use crate::pool::attributes::slot_ad;
use crate::pool::{Resource, Resources, passes};

/// What every job asks for besides cores.
static NEEDED_BY_ALL: LazyLock<[Name; 2]> = LazyLock::new(|| ["Memory", "Disk"].map(Name::new));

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

    /// What is kept for one seat on a partitionable slot of this size. Cores without memory or disk would be of no use, so
    /// a seat that names none gets its cores' part of them.
    pub(super) fn on_slot(&self, whole: &Resources) -> Resources {
        let implied = NEEDED_BY_ALL.iter().filter(|name| self.each.amount(name).is_none()).filter_map(|name| {
            let part = whole.amount(name)? * self.each.cores()? / whole.cores()?;
            part.is_finite().then(|| Resource::new(name.clone(), part.floor()))
        });
        self.each.iter().map(Resource::rounded_up).chain(implied).collect()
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

    /// Whether a clause of the slot's `Start` refuses all of its jobs, such as `RequestGPUs > 0` if the seat has no GPU.
    pub(super) fn are_refused_by(&self, slot: &Ad, has: &Resources, cx: &dyn Context) -> bool {
        let Some(start) = slot_ad::START.expr(slot).filter(|start| start.as_literal().is_none()) else { return false };
        let mut job = self.demanded_of_jobs();
        let is_unasked = |name: &Name| self.each.amount(name).is_none() && !NEEDED_BY_ALL.contains(name);
        for unasked in has.iter().filter(|each| is_unasked(&each.name)) {
            job.set(format!("Request{}", unasked.name).as_str(), 0);
        }
        let is_known =
            |each: &Reference| job.contains(&each.name) && (each.scope == Scope::Target || !slot.contains(&each.name));
        start.conjuncts().into_iter().any(|clause| {
            let read = clause.references();
            !read.is_empty()
                && read.iter().all(is_known)
                && classad::evaluate(clause, slot, Some(&job), cx).as_bool() == Some(false)
        })
    }

    /// What a job for one seat is likely to be: of its size, and with the values that `_JOBS` demands.
    pub(super) fn sample_job(&self) -> Ad {
        let mut job = self.demanded_of_jobs();
        for each in self.each.iter() {
            job.set(format!("Request{}", each.name).as_str(), each.value());
        }
        job
    }

    fn demanded_of_jobs(&self) -> Ad {
        let mut job = Ad::new();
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
