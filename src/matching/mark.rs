//! What opt-in policies put on an offer, and the questions that they ask of one.

use std::cmp::Reverse;
use std::sync::Arc;

use classad::{Ad, Context};

use super::judge::Judge;
use super::{Bid, Budget, Matcher};
use crate::pool::Hold;

/// How soon a slot could start a job. It counts before every rank, and greater is preferred.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Readiness {
    /// Its machine has failed to wake this many times in a row.
    Unreliable(Reverse<u8>),
    /// Its machine would have to be woken.
    Asleep,
    /// Its machine is being woken anyway.
    Waking,
    /// It is awake, or no policy cares.
    #[default]
    Ready,
}

/// The default leaves a slot as stock has it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Mark {
    /// Where it stands among the candidates.
    pub readiness: Readiness,
    /// Why it is no candidate at all.
    pub hold: Option<Arc<Hold>>,
}

impl Matcher<'_> {
    /// Marks the offer at `place`, and tells whether that outdates a search that is under way.
    pub fn mark(&mut self, place: usize, mark: Mark) -> bool {
        let is_listed = self.listed(place).is_some();
        let Some(offer) = self.offers.get_mut(place) else { return false };
        std::mem::replace(&mut offer.mark, mark) != offer.mark && is_listed
    }

    /// Whether the offer at `place` would pass every test if it were listed, unmarked and had this `ad`.
    pub fn would_pass(&self, place: usize, ad: Ad, bid: &Bid<'_>, budget: &Budget, cx: &dyn Context) -> bool {
        let judge = Judge { policy: self.policy, counts: &self.counts, bid, budget, cx };
        self.offers.get(place).is_some_and(|offer| judge.verdict(&offer.supposing(ad)).is_ok())
    }

    /// What keeps back the offer at `place`.
    pub fn hold(&self, place: usize) -> Option<&Hold> {
        self.offers.get(place)?.mark.hold.as_deref()
    }

    /// The ad of the offer at `place`, also after it has left the list.
    pub fn ad(&self, place: usize) -> Option<&Ad> {
        Some(&self.offers.get(place)?.ad)
    }
}
