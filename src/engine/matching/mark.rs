//! What opt-in policies put on an offer.

use std::cmp::Reverse;
use std::sync::Arc;

use super::Matcher;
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

    /// What keeps back the offer at `place`.
    pub fn hold(&self, place: usize) -> Option<&Hold> {
        self.offers.get(place)?.mark.hold.as_deref()
    }
}
