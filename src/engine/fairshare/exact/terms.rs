//! The terms of one turn, and the matches made on them.

use tracing::info;

use super::TOLERANCE;
use crate::fairshare::groups::GroupId;
use crate::fairshare::ledger::{Charge, Ledger};
use crate::fairshare::turn::{AttemptKind, Purse};
use crate::pool::{Allowance, Maximum};

/// What a turn is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Free slots, until the floor is reached.
    Floor,
    /// The free slots that fit in the submitter's part. With `then_by_rank`, preemption by rank follows.
    Share { then_by_rank: bool },
    /// A free slot of any size, and then those that fit in the submitter's part.
    Rounding,
    /// Preemption by priority.
    Preemption,
}

/// One match.
#[derive(Debug, Clone, Copy)]
pub struct Gain {
    pub cost: f64,
    /// The free weight that it took off the list.
    pub taken: f64,
    /// The group of the one who was displaced.
    pub victim: Option<GroupId>,
    /// The machine is offline, so the schedd will offer the job again.
    pub is_offline: bool,
}

/// One turn's limits.
#[derive(Debug)]
pub struct Terms {
    pub purpose: Purpose,
    pub limit: f64,
    used: f64,
    pub maximum: Maximum,
    pub gains: Vec<Gain>,
}

impl Terms {
    pub fn new(purpose: Purpose, limit: f64, mut maximum: Maximum) -> Self {
        if purpose == Purpose::Floor {
            maximum.whole_up_to = maximum.whole_up_to.min(limit);
        }
        Self { purpose, limit, used: 0.0, maximum: maximum.less(-TOLERANCE), gains: Vec::new() }
    }

    pub fn purse(&self) -> Purse {
        let limit = self.limit + TOLERANCE;
        match self.purpose {
            Purpose::Floor => Purse::new(Allowance::NONE, Allowance::exactly(f64::MAX)),
            Purpose::Share { .. } => Purse::new(Allowance::NONE, Allowance::exactly(limit)),
            Purpose::Rounding => Purse::new(Allowance::NONE, Allowance { used: 0.0, limit }),
            Purpose::Preemption => Purse::new(Allowance { used: 0.0, limit }, Allowance::NONE),
        }
    }

    /// Whether the limit stands in the way. One of 0 does not at first, so that the jobs that fit nothing are found.
    ///
    /// A job for which a share is too small ends it too: those behind it must not use up what rounding may add to.
    pub fn is_spent(&self, met_limit: bool) -> bool {
        let is_used_up = self.used > 0.0 && self.used >= self.limit - TOLERANCE;
        is_used_up || met_limit && matches!(self.purpose, Purpose::Share { .. })
    }

    pub fn next_attempt(&self, met_limit: bool) -> Option<AttemptKind> {
        if !self.is_spent(met_limit) {
            Some(AttemptKind::Any)
        } else if self.purpose == (Purpose::Share { then_by_rank: true }) {
            Some(AttemptKind::RankOnly)
        } else {
            info!("    Reached submitter resource limit: {:.6} ... stopping", self.used);
            None
        }
    }

    pub fn book(&mut self, charge: &Charge<'_>, ledger: &Ledger) {
        let Charge { slot, cost, was_free, consumption_policy, .. } = *charge;
        self.used += cost;
        let leaves_whole = slot.is_partitionable() && !consumption_policy && ledger.settings.use_slot_weights;
        let weight = leaves_whole.then(|| slot.fixed_weight()).flatten().unwrap_or(cost);
        let victim = slot.charged_to().filter(|_| !was_free && slot.is_claimed() && !slot.is_partitionable());
        self.gains.push(Gain {
            cost,
            taken: if was_free { weight } else { 0.0 },
            victim: victim.map(|name| ledger.settings.groups.group_of(name)),
            is_offline: slot.is_offline(),
        });
    }
}
