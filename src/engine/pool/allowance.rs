//! What a submitter can still afford in its turn.

/// A limit on a turn's matches, and their cost so far.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Allowance {
    /// The cost so far.
    pub used: f64,
    /// The limit.
    pub limit: f64,
}

impl Allowance {
    /// Affords nothing.
    pub const NONE: Self = Self { used: 0.0, limit: -1.0 };

    /// Affords `limit` and no more: it counts as begun, so the first match is bound like any other.
    pub fn exactly(limit: f64) -> Self {
        Self { used: f64::MIN_POSITIVE, limit }
    }

    /// Whether a match of this cost is affordable. The first of a turn may be of any size.
    pub fn fits(self, cost: f64) -> bool {
        self.used + cost <= self.limit || (self.used <= 0.0 && self.limit > 0.0)
    }
}
