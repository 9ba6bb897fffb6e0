//! The arithmetic of one turn.

use tracing::info;

use super::exact::Terms;
use super::groups::ROOT;
use super::ledger::{AccountId, Charge, GroupStanding, Ledger};
use super::market::Seat;
use crate::pool::{Allowance, Maximum};

/// What the next match may be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AttemptKind {
    /// Of any kind.
    Any,
    /// Only a preemption by the slot's `Rank`: the share is used up.
    RankOnly,
}

/// What a turn may spend.
#[derive(Debug)]
pub(super) struct Purse {
    pub any: Allowance,
    pub free: Allowance,
    /// A request was rejected for a slot that was too dear.
    pub met_limit: bool,
}

impl Purse {
    pub fn new(any: Allowance, free: Allowance) -> Self {
        Self { any, free, met_limit: false }
    }
}

/// What ends a turn.
#[derive(Debug)]
pub(super) enum Rule<'a> {
    Stock {
        /// Whether a seat that has used its limit must stop, or may go on preempting by rank.
        strict: bool,
        /// What the ceiling leaves.
        headroom: f64,
        pie: &'a mut f64,
    },
    Exact(&'a mut Terms),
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
    pub(super) purse: &'a mut Purse,
    pub(super) rule: Rule<'a>,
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
    pub fn next_attempt(&self) -> Option<AttemptKind> {
        match &self.rule {
            Rule::Stock { strict, headroom, .. } => self.next_stock_attempt(*strict, *headroom),
            Rule::Exact(terms) => terms.next_attempt(self.purse.met_limit),
        }
    }

    fn next_stock_attempt(&self, strict: bool, headroom: f64) -> Option<AttemptKind> {
        let Allowance { used, limit } = self.purse.any;
        let settings = &self.ledger.settings;
        if self.purse.met_limit && !settings.consider_preemption && !settings.use_slot_weights {
            info!("    Hit submitter limit: done negotiating");
            None
        } else if used >= limit && strict {
            info!("    Reached submitter resource limit: {used:.6} ... stopping");
            None
        } else if used >= headroom {
            info!("  This submitter has hit the ceiling (got {used:.6} new slots this cycle), stopping negotiation");
            None
        } else if used >= limit {
            Some(AttemptKind::RankOnly)
        } else {
            Some(AttemptKind::Any)
        }
    }

    /// What may be spent on slots without an occupant.
    pub fn free_allowance(&self) -> Allowance {
        self.purse.free
    }

    /// What may be spent in all; this bounds preemption by priority.
    pub fn allowance(&self) -> Allowance {
        self.purse.any
    }

    /// With exact shares, what the turn's matches together may not exceed.
    pub fn maximum(&self) -> Option<Maximum> {
        match &self.rule {
            Rule::Stock { .. } => None,
            Rule::Exact(terms) => Some(terms.maximum),
        }
    }

    /// Bills a match.
    pub fn charge(&mut self, charge: Charge<'_>) {
        self.ledger.charge(self.account, &charge, self.started_at);
        self.purse.any.used += charge.cost;
        if charge.was_free {
            self.purse.free.used += charge.cost;
        }
        match &mut self.rule {
            Rule::Stock { pie, .. } => **pie -= charge.cost,
            Rule::Exact(terms) => terms.book(&charge, self.ledger),
        }
    }

    /// Notes that a request was rejected although a slot that the seat could not afford would have done.
    pub fn rejected_for_limit(&mut self) {
        self.purse.met_limit = true;
    }
}
