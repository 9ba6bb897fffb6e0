//! What one turn is for, the limits that follow from that, and the matches made in it.

use std::sync::Arc;

use tracing::info;

use super::TOLERANCE;
use crate::fairshare::accounts::{Accounts, Charge};
use crate::fairshare::turn::{Next, TurnProgress, TurnRule};
use crate::pool::{GroupId, Limit, Maximum, TurnLimits};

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

/// A match, as the next division needs to know it.
#[derive(Debug, Clone, Copy)]
pub struct MadeMatch {
    pub cost: f64,
    /// The free weight that it took off the list.
    pub free_weight: f64,
    /// The group of the one who was displaced.
    pub victim: Option<GroupId>,
    /// The machine is offline, so the schedd will offer the job again.
    pub is_offline: bool,
}

/// One turn under exact shares.
#[derive(Debug)]
pub struct ExactTurn {
    pub purpose: Purpose,
    pub limit: f64,
    pub matches: Vec<MadeMatch>,
}

impl ExactTurn {
    pub fn new(purpose: Purpose, limit: f64) -> Self {
        Self { purpose, limit, matches: Vec::new() }
    }

    /// `maximum` is what ceilings and strict quotas leave.
    pub fn limits(&self, mut maximum: Maximum) -> TurnLimits {
        let limit = self.limit + TOLERANCE;
        let limits = match self.purpose {
            Purpose::Floor => TurnLimits::new(Limit::Unlimited, Limit::Nothing),
            Purpose::Share { .. } => TurnLimits::new(Limit::AtMost(limit), Limit::Nothing),
            Purpose::Rounding => TurnLimits::new(Limit::AfterFirstMatch(limit), Limit::Nothing),
            Purpose::Preemption => TurnLimits::new(Limit::Nothing, Limit::AfterFirstMatch(limit)),
        };
        if self.purpose == Purpose::Floor {
            maximum.whole_up_to = maximum.whole_up_to.min(self.limit);
        }
        for room in [&mut maximum.room, &mut maximum.room_within_group, &mut maximum.whole_up_to] {
            *room = (*room + TOLERANCE).max(0.0);
        }
        let maximum = maximum.whole_up_to.is_finite().then(|| Arc::new(maximum));
        TurnLimits { maximum, is_retried: true, ..limits }
    }

    /// Whether the turn's matches have reached its limit. One of 0 is not reached at first, so that the jobs that fit
    /// nothing are found.
    pub fn is_used_up(&self, progress: &TurnProgress) -> bool {
        let spent = progress.limits.spent;
        spent > 0.0 && spent >= self.limit - TOLERANCE
    }
}

impl TurnRule for ExactTurn {
    fn next(&self, progress: &TurnProgress) -> Next {
        // The jobs behind one for which the part is too small must not use up what rounding may add to.
        let is_too_small = progress.met_limit && matches!(self.purpose, Purpose::Share { .. });
        if !self.is_used_up(progress) && !is_too_small {
            Next::AnyMatch
        } else if self.purpose == (Purpose::Share { then_by_rank: true }) {
            Next::RankOnly
        } else {
            info!("    Reached submitter resource limit: {:.6} ... stopping", progress.limits.spent);
            Next::ShareUsedUp
        }
    }

    fn note_match(&mut self, charge: &Charge<'_>, accounts: &Accounts) {
        let Charge { slot, cost, was_free, .. } = *charge;
        let victim = slot.charged_to().filter(|_| !was_free && slot.is_in_use());
        self.matches.push(MadeMatch {
            cost,
            free_weight: charge.free_weight(accounts),
            victim: victim.map(|name| accounts.settings.groups.group_of(name)),
            is_offline: slot.is_offline(),
        });
    }
}
