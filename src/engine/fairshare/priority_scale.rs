//! Shares in inverse proportion to effective priority, in stock's order of operations.

/// Turns the priority of one of some submitters into its share among them.
#[derive(Debug, Clone, Copy)]
pub struct PriorityScale {
    worst: f64,
    /// The sum of `worst / priority` over the submitters.
    normalizer: f64,
}

impl PriorityScale {
    /// `priorities` has one for each submitter.
    pub fn new(priorities: &[f64]) -> Self {
        let worst = priorities.iter().copied().fold(0.0, f64::max);
        Self { worst, normalizer: priorities.iter().map(|priority| worst / priority).sum() }
    }

    /// A fraction. Those of all the submitters add up to 1.
    pub fn share(&self, priority: f64) -> f64 {
        self.worst / (priority * self.normalizer)
    }
}
