//! The pool as a cycle sees it before its first turn.

use std::borrow::Cow;

use classad::Context;

use super::measure::{self, Size};
use super::reevaluation::Reevaluated;
use super::{Settings, prepare, significant};
use crate::pool::{PoolSlot, Slot, Snapshot, Submitter};

pub(super) struct Opening<'a> {
    /// Every fetched slot.
    pub slots: Cow<'a, [PoolSlot]>,
    /// What each of those is charged at.
    weights: Vec<f64>,
    pub size: Size,
    /// The submitters that take part.
    pub submitters: Vec<Submitter>,
    /// Every fetched submitter.
    pub advertised: &'a [Submitter],
    /// The significant attributes, joined by commas.
    pub significant: String,
}

impl<'a> Opening<'a> {
    pub fn of(snapshot: &'a Snapshot, reevaluated: &mut Reevaluated, settings: &Settings, cx: &dyn Context) -> Self {
        let slots = reevaluated.substitute(&snapshot.slots, settings, cx);
        let submitters = prepare::submitters(&snapshot.submitters, settings);
        let significant = significant::attributes(&slots, settings);
        let weights = measure::weights(&slots, settings, cx);
        let size = measure::pool(&slots, &weights, settings, cx);
        Self { slots, weights, size, submitters, advertised: &snapshot.submitters, significant }
    }

    pub fn weighed_slots(&self) -> impl Iterator<Item = (&Slot, f64)> {
        self.slots.iter().map(|each| &*each.slot).zip(self.weights.iter().copied())
    }

    pub fn has_idle_jobs(&self) -> bool {
        self.submitters.iter().any(|submitter| submitter.idle_jobs != 0)
    }
}
