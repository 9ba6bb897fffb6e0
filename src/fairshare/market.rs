//! What fair share asks of matchmaking, and the arithmetic of one turn.

use tracing::info;

use super::groups::ROOT;
use super::ledger::{AccountId, Charge, GroupStanding, Ledger};
use crate::pool::Allowance;

/// A submitter ad's place in a round.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Seat {
    /// The ad's index among the cycle's submitters.
    pub submitter: usize,
    /// `JOBPRIO_MIN` and `JOBPRIO_MAX`, with global job priorities.
    pub job_priorities: Option<(i32, i32)>,
}

/// Whole seconds of this cycle spent so far.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct TimeUsed {
    /// On this submitter ad.
    pub submitter: i64,
    /// On its schedd.
    pub schedd: i64,
}

/// The arithmetic behind a seat's turn in one spin.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Entitlement {
    /// Whose it is.
    pub seat: Seat,
    /// Its fraction of `whole`.
    pub share: f64,
    /// The pool's weight, or the group's cap.
    pub whole: f64,
    /// What the submitter holds.
    pub usage: f64,
    /// What it may add.
    pub limit: f64,
    /// What its ceiling leaves.
    pub headroom: f64,
    /// After the first spin, a smaller limit gets no turn. A smaller headroom never does.
    pub least_weight: f64,
    /// Whether a group's cap applies.
    pub is_capped: bool,
}

/// What a group was allowed in one pass over the groups.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GroupPass {
    /// The quota of its own submitters.
    pub quota: f64,
    /// The quota that it shares with its descendants.
    pub subtree_quota: f64,
    /// What its own submitters hold and want.
    pub demand: f64,
    /// The most that they may hold.
    pub cap: f64,
}

/// Where requests meet slots.
pub trait Market {
    /// The time, for billing matches.
    fn now(&self) -> i64;

    /// How many slots are still on offer.
    fn slots_left(&self) -> usize;

    /// A spin begins, in which these seats may get a turn, in this order.
    fn begin_spin(&mut self, seats: &[Seat]);

    /// A group comes up, whether or not it will be served.
    fn note_group(&mut self, _name: &str, _pass: GroupPass) {}

    /// A seat with idle jobs comes up, whether or not it will get a turn.
    fn note_entitlement(&mut self, _entitlement: Entitlement) {}

    /// `None` if one of the seat's time budgets is spent. The seat then leaves the round.
    fn time_used(&mut self, seat: Seat) -> Option<TimeUsed>;

    /// Matches the seat's requests for as long as `turn` allows.
    fn take_turn(&mut self, turn: &mut Turn<'_>) -> TurnEnd;
}

/// How a turn ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TurnEnd {
    /// The schedd has no more requests.
    OutOfRequests,
    /// [`Turn::next_attempt`] allowed no more.
    Stopped,
    /// Time ran out.
    Deadline,
    /// The conversation with the schedd broke down.
    Failed,
}

/// What the next match may be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Attempt {
    /// Of any kind.
    Any,
    /// Only a preemption by the slot's `Rank`: the share is used up.
    RankOnly,
}

/// One seat's go in one spin.
#[derive(Debug)]
pub struct Turn<'a> {
    pub(super) seat: Seat,
    pub(super) ledger: &'a mut Ledger,
    pub(super) account: AccountId,
    /// The account of the group whose cap applies.
    pub(super) capped_group: Option<AccountId>,
    pub(super) started_at: i64,
    /// Whether a seat that has used its limit must stop, or may go on preempting by rank.
    pub(super) strict: bool,
    pub(super) any: Allowance,
    pub(super) free: Allowance,
    /// What the ceiling leaves.
    pub(super) headroom: f64,
    pub(super) pie: &'a mut f64,
    pub(super) met_limit: bool,
}

impl Turn<'_> {
    /// Whose turn it is.
    pub fn seat(&self) -> Seat {
        self.seat
    }

    /// The accounts, with live usage.
    pub fn ledger(&self) -> &Ledger {
        self.ledger
    }

    /// `SubmitterUserPrio`.
    pub fn priority(&self) -> f64 {
        self.ledger.accounts[self.account].priority
    }

    /// `SubmitterUserResourcesInUse`, which rises with each match.
    pub fn usage(&self) -> f64 {
        self.ledger.weight(self.account)
    }

    /// `SubmitterGroup`, `SubmitterGroupQuota` and `SubmitterGroupResourcesInUse`.
    pub fn group(&self) -> Option<GroupStanding<'_>> {
        self.ledger.standing(self.ledger.accounts[self.account].group)
    }

    /// `SubmitterNegotiatingGroup`.
    pub fn negotiating_group(&self) -> &str {
        self.capped_group.map_or(ROOT, |group| &self.ledger.accounts[group].name)
    }

    /// `SubmitterAutoregroup`.
    pub fn autoregroup(&self) -> bool {
        self.capped_group.is_none() && self.ledger.settings.groups.autoregroup()
    }

    /// Whether another match may be attempted. Ask before fetching each request; a refusal is logged.
    pub fn next_attempt(&self) -> Option<Attempt> {
        let Allowance { used, limit } = self.any;
        let settings = &self.ledger.settings;
        if self.met_limit && !settings.consider_preemption && !settings.use_slot_weights {
            info!("    Hit submitter limit: done negotiating");
            None
        } else if used >= limit && self.strict {
            info!("    Reached submitter resource limit: {used:.6} ... stopping");
            None
        } else if used >= self.headroom {
            info!("  This submitter has hit the ceiling (got {used:.6} new slots this cycle), stopping negotiation");
            None
        } else if used >= limit {
            Some(Attempt::RankOnly)
        } else {
            Some(Attempt::Any)
        }
    }

    /// What may be spent on slots without an occupant.
    pub fn free_allowance(&self) -> Allowance {
        self.free
    }

    /// What may be spent in all; this bounds preemption by priority.
    pub fn allowance(&self) -> Allowance {
        self.any
    }

    /// Bills a match.
    pub fn charge(&mut self, charge: Charge<'_>) {
        self.ledger.charge(self.account, &charge, self.started_at);
        self.any.used += charge.cost;
        if charge.was_free {
            self.free.used += charge.cost;
        }
        *self.pie -= charge.cost;
    }

    /// Notes that a request was rejected although a slot that the seat could not afford would have done.
    pub fn rejected_for_limit(&mut self) {
        self.met_limit = true;
    }
}
