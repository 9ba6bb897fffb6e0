//! Usage that is averaged with a half-life, as a real priority is, but has no least value.

use classad::{Ad, Attribute};

use crate::pool::stored_ad::StoredAd;

/// An average, and the usage from then on. So its note in the accountant's file changes only when usage does.
#[derive(Debug, Clone, Copy)]
pub(super) struct Average {
    pub average: f64,
    pub usage: f64,
    pub since: i64,
}

impl Average {
    pub fn read(ad: &Ad) -> Option<Self> {
        let weight = |name: &str| ad.stored_number(name).filter(|weight| weight.is_finite());
        Some(Self { average: weight("Average")?, usage: weight("Usage")?, since: ad.stored_integer("Since")? })
    }

    pub fn ad(self) -> Ad {
        let weights = [("Average", self.average), ("Usage", self.usage)].map(|(name, it)| Attribute::new(name, it));
        weights.into_iter().chain([Attribute::new("Since", self.since)]).collect()
    }

    /// At least one second counts as passed, so that groups take turns even if cycles follow within a second.
    pub fn at(self, now: i64, half_life: f64) -> f64 {
        let seconds = now.saturating_sub(self.since).max(1) as f64;
        let forgotten = -(-seconds / half_life * std::f64::consts::LN_2).exp_m1();
        self.average + (self.usage - self.average) * forgotten
    }
}
