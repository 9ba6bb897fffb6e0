//! Slots with `WantAdRevaluate`, whose ads the negotiator keeps from cycle to cycle so that `CurMatches` adds up.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use classad::{Ad, Context};

use super::Settings;
use crate::pool::attributes::slot_ad;
use crate::pool::{PoolSlot, Slot, SlotId};

/// The remembered copies. A slot that leaves the pool is forgotten.
#[derive(Debug, Default)]
pub(super) struct Reevaluated(HashMap<SlotId, Arc<Slot>>);

impl Reevaluated {
    /// `fetched`, with remembered copies in place of the ads that `STARTD_AD_REEVAL_EXPR` finds no newer.
    pub fn substitute<'a>(
        &mut self,
        fetched: &'a [PoolSlot],
        settings: &Settings,
        cx: &dyn Context,
    ) -> Cow<'a, [PoolSlot]> {
        let mut before = std::mem::take(&mut self.0);
        let mut slots = Cow::Borrowed(fetched);
        for (index, PoolSlot { slot, .. }) in fetched.iter().enumerate() {
            if !slot.wants_reevaluation() || slot_ad::UPDATE_SEQUENCE_NUMBER.integer(slot.ad(), cx).is_none() {
                continue;
            }
            let still_stands = |copy: &Arc<Slot>| {
                let is_newer = |test| classad::evaluate(test, copy.ad(), Some(slot.ad()), cx).as_bool();
                settings.reevaluation.as_ref().and_then(is_newer) == Some(false)
            };
            let current = before.remove(&slot.id()).filter(still_stands).unwrap_or_else(|| Arc::clone(slot));
            slots.to_mut()[index].slot = Arc::clone(&current);
            self.0.insert(slot.id(), current);
        }
        slots
    }

    /// Keeps the count of matches that `matched` has reached, if the slot is one of those remembered.
    pub fn count_match(&mut self, slot: &Slot, matched: &Ad) {
        if slot.wants_reevaluation()
            && let Some(copy) = self.0.get_mut(&slot.id())
            && let Some(count) = slot_ad::CUR_MATCHES.get(matched)
        {
            let mut ad = copy.ad().clone();
            ad.insert(count.clone());
            *copy = Slot::new(ad).map_or_else(|_| Arc::clone(copy), Arc::new);
        }
    }
}
