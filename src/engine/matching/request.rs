//! A request as the judge sees it.

use std::borrow::Cow;
use std::sync::OnceLock;

use classad::{Ad, Context, Expr, Node};

use super::consumption::ConsumptionPolicy;
use super::listed_slot::requirements_of;
use crate::plan::RunTime;
use crate::pool::attributes::{job_ad, text_of};
use crate::pool::{IpFamilies, Resources, Submitter};

/// Who asks, and from where.
#[derive(Debug, Clone, Copy)]
pub struct Requester<'a> {
    /// The submitter's name.
    pub submitter: &'a str,
    /// Its schedd's name.
    pub schedd: &'a str,
    /// How its schedd can be reached.
    pub families: IpFamilies,
}

impl<'a> From<&'a Submitter> for Requester<'a> {
    fn from(submitter: &'a Submitter) -> Self {
        Self {
            submitter: &submitter.name,
            schedd: submitter.schedd_name.as_deref().unwrap_or_default(),
            families: IpFamilies::of(&submitter.schedd_address),
        }
    }
}

/// When a request's `ConcurrencyLimits` can be tested.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum ConcurrencyLimits {
    None,
    /// Before looking at any slot.
    Fixed(String),
    /// Only against a slot.
    PerSlot,
}

/// A request with the negotiator's attributes in it.
#[derive(Debug, Clone)]
pub struct PreparedRequest<'a> {
    pub(super) requester: Requester<'a>,
    pub(super) ad: Ad,
    pub(super) concurrency_limits: ConcurrencyLimits,
    pub(super) run_time: Option<RunTime>,
    folds_requirements: bool,
    requirements: OnceLock<Expr>,
    /// For the first consumption policy that the request meets. Most slots of a pool give the same.
    first_consumed: OnceLock<Consumed>,
}

/// The job asking for what a consumption policy takes.
#[derive(Debug, Clone)]
struct Consumed {
    taken: Resources,
    job: Ad,
}

impl<'a> PreparedRequest<'a> {
    /// Stock folds `Requirements` with the job's own attributes, unless a consumption policy might override some.
    pub(super) fn new(requester: Requester<'a>, ad: Ad, folds_requirements: bool, cx: &dyn Context) -> Self {
        let concurrency_limits = match job_ad::CONCURRENCY_LIMITS.expr(&ad) {
            None => ConcurrencyLimits::None,
            Some(limits) => match text_of(&classad::evaluate(limits, &ad, None, cx)) {
                Some(list) => ConcurrencyLimits::Fixed(list),
                None => ConcurrencyLimits::PerSlot,
            },
        };
        Self {
            requester,
            ad,
            concurrency_limits,
            run_time: None,
            folds_requirements,
            requirements: OnceLock::new(),
            first_consumed: OnceLock::new(),
        }
    }

    /// The job as both `Requirements` see it where `policy` would take `taken`.
    pub(super) fn as_consumed(&self, policy: &ConsumptionPolicy, taken: &Resources) -> Cow<'_, Ad> {
        let make = || policy.as_consumed(&self.ad, taken);
        let first = self.first_consumed.get_or_init(|| Consumed { taken: taken.clone(), job: make() });
        if first.taken == *taken { Cow::Borrowed(&first.job) } else { Cow::Owned(make()) }
    }

    /// `Requirements` as it is evaluated. Many a request is rejected before this is needed.
    pub(super) fn requirements(&self, cx: &dyn Context) -> &Expr {
        self.requirements.get_or_init(|| {
            let written = requirements_of(&self.ad);
            if self.folds_requirements { classad::flatten(&written, &self.ad, cx) } else { written }
        })
    }

    /// Has each test call `random()` anew. A cycle calls it once, as it folds the job's `Requirements`.
    pub(crate) fn unfold_random(&mut self) {
        let is_random =
            |expr: &Expr| matches!(expr.node(), Node::Call(name, _) if name.as_str().eq_ignore_ascii_case("random"));
        let mut formulas = self.ad.iter().filter(|attribute| !attribute.is_constant());
        self.folds_requirements &= !formulas.any(|attribute| attribute.expr().walk().any(is_random));
    }

    /// The request's ad.
    pub fn ad(&self) -> &Ad {
        &self.ad
    }

    /// How long its jobs run at most. `None` if that is unknown, or if nothing plans ahead.
    pub fn run_time(&self) -> Option<RunTime> {
        self.run_time
    }

    /// Whether it computes its concurrency limits from the slot.
    pub(crate) fn has_limits_per_slot(&self) -> bool {
        self.concurrency_limits == ConcurrencyLimits::PerSlot
    }

    /// Whether its concurrency limits are tested before any slot is.
    pub(crate) fn has_fixed_concurrency_limits(&self) -> bool {
        matches!(self.concurrency_limits, ConcurrencyLimits::Fixed(_))
    }
}
