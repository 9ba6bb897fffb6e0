//! What matching keeps from one cycle for the next, so that a slot which has not changed is not analysed again.

use std::sync::Arc;

use classad::Context;
use foldhash::HashMap;

use super::index::Index;
use super::{LimitCounts, Matcher, Offer};
use crate::pool::Slot;

/// A finished cycle's offers, and the index over them. It is good only under the settings of that cycle.
#[derive(Debug, Default)]
pub struct Carried {
    offers: Vec<Offer>,
    /// By the address of the slot, which stays the same for as long as its ad does.
    id_of: HashMap<usize, u32>,
    index: Index,
}

impl Carried {
    /// The offer that was made from `slot`.
    pub fn offer_of(&self, slot: &Arc<Slot>) -> Option<&Offer> {
        self.id_of.get(&address(slot)).map(|id| &self.offers[*id as usize])
    }
}

impl Matcher<'_> {
    /// Takes over the rows and results that still hold. Call it before the first choice.
    pub fn resume(mut self, carried: Carried, cx: &dyn Context) -> Self {
        let Carried { offers, id_of, index } = carried;
        let earlier = |offer: &Offer| {
            id_of.get(&address(&offer.slot)).copied().filter(|id| offer.continues(&offers[*id as usize]))
        };
        self.index = index;
        self.unindexed = self.index.carry_over(&self.offers, earlier, self.policy, cx);
        self
    }

    /// Ends the cycle. Gives the concurrency limits in use, and what the next cycle may build on.
    pub fn close(self) -> (LimitCounts, Carried) {
        let id_of = self.offers.iter().map(|offer| address(&offer.slot)).zip(0..).collect();
        (self.counts, Carried { offers: self.offers, id_of, index: self.index })
    }
}

fn address(slot: &Arc<Slot>) -> usize {
    Arc::as_ptr(slot).addr()
}
