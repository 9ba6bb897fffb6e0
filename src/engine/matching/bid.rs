//! A request as it stands for an attempt.

use std::borrow::Cow;
use std::sync::OnceLock;

use classad::{Ad, Context, Expr, Value};

use super::consumption::ConsumptionPolicy;
use super::offer::requirements_of;
use crate::pool::{IpFamilies, Maximum};

/// Who asks, and from where.
#[derive(Debug, Clone, Copy)]
pub struct Bidder<'a> {
    /// The submitter's name.
    pub submitter: &'a str,
    /// Its schedd's name.
    pub schedd: &'a str,
    /// How its schedd can be reached.
    pub families: IpFamilies,
    /// With exact shares, what ceilings and strict quotas left at the start of its turn.
    pub maximum: Option<Maximum>,
}

/// When a request's `ConcurrencyLimits` can be tested.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Limits {
    None,
    /// Before looking at any slot.
    Fixed(String),
    /// Only against a slot.
    PerSlot,
}

/// A request with the negotiator's attributes in it.
#[derive(Debug, Clone)]
pub struct Bid<'a> {
    pub(super) bidder: Bidder<'a>,
    pub(super) ad: Ad,
    fold: bool,
    requirements: OnceLock<Expr>,
    pub(super) limits: Limits,
    /// The job as the first consumption policy that it met made it ask. Most slots of a pool agree on that.
    consumed: OnceLock<(ConsumptionPolicy, Vec<f64>, Ad)>,
}

impl<'a> Bid<'a> {
    /// Stock folds `Requirements` with the job's own attributes unless a consumption policy might override some.
    pub(super) fn new(bidder: Bidder<'a>, ad: Ad, fold: bool, cx: &dyn Context) -> Self {
        let limits = match ad.get("ConcurrencyLimits").map(|limits| classad::evaluate(limits.expr(), &ad, None, cx)) {
            None => Limits::None,
            Some(Value::String(list)) => Limits::Fixed(list.to_string_lossy().into()),
            Some(_) => Limits::PerSlot,
        };
        Self { bidder, ad, fold, requirements: OnceLock::new(), limits, consumed: OnceLock::new() }
    }

    /// The job as both `Requirements` see it where `policy` would take `amounts`.
    pub(super) fn as_consumed(&self, policy: &ConsumptionPolicy, amounts: &[f64]) -> Cow<'_, Ad> {
        let make = || policy.as_consumed(&self.ad, amounts);
        match self.consumed.get_or_init(|| (policy.clone(), amounts.to_vec(), make())) {
            (first, taken, job) if taken == amounts && first.assets == policy.assets => Cow::Borrowed(job),
            _ => Cow::Owned(make()),
        }
    }

    /// `Requirements` as it is evaluated. Many a request is rejected before this is needed.
    pub(super) fn requirements(&self, cx: &dyn Context) -> &Expr {
        self.requirements.get_or_init(|| {
            let written = requirements_of(&self.ad);
            if self.fold { classad::flatten(&written, &self.ad, cx) } else { written }
        })
    }

    /// The request's ad.
    pub fn ad(&self) -> &Ad {
        &self.ad
    }

    /// Whether its concurrency limits are tested before any slot is.
    pub fn has_fixed_limits(&self) -> bool {
        matches!(self.limits, Limits::Fixed(_))
    }
}

/// Evaluates `name` as stock's match code does: in `first` if that has it, and otherwise in `second`.
pub(super) fn evaluate_in_either(name: &str, first: &Ad, second: &Ad, cx: &dyn Context) -> Value {
    match first.get(name) {
        Some(_) => first.evaluate(name, Some(second), cx),
        None => second.evaluate(name, Some(first), cx),
    }
}
