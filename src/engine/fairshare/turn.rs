//! One submitter's turn in one spin: what it may still spend, and the charging of its matches.

use std::sync::Arc;

use super::accounts::{AccountId, Accounts, Charge};
use super::matchmaker::{QueueId, Stop};
use crate::pool::{GroupId, TurnLimits};

/// What the next match of a turn may be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Next {
    AnyMatch,
    /// Only a preemption by the slot's `Rank`: the share is used up.
    RankOnly,
    /// Nothing, because of the share.
    ShareUsedUp,
    /// Nothing, because of the ceiling.
    CeilingReached,
}

/// When a turn ends. Stock's shares and exact shares each have their own rule.
pub(super) trait TurnRule {
    /// Logs the reason if it allows nothing.
    fn next(&self, progress: &TurnProgress) -> Next;

    fn note_match(&mut self, charge: &Charge<'_>, accounts: &Accounts);
}

impl Charge<'_> {
    /// The free weight that the match takes off the slot list.
    pub(super) fn free_weight(&self, accounts: &Accounts) -> f64 {
        // Such a slot leaves the list whole, even if the submitter pays for a part.
        let leaves_whole =
            self.slot.is_partitionable() && !self.consumption_policy && accounts.settings.use_slot_weights;
        if self.was_free { self.slot.fixed_weight().filter(|_| leaves_whole).unwrap_or(self.cost) } else { 0.0 }
    }
}

/// How far a turn has got.
#[derive(Debug)]
pub(super) struct TurnProgress {
    /// Shared with the decisions that are made while they stay the same.
    pub limits: Arc<TurnLimits>,
    /// A request was rejected for a slot that these limits did not allow.
    pub met_limit: bool,
    /// What its matches have taken off the slot list.
    pub free_weight_taken: f64,
}

/// A turn that is being taken.
pub struct Turn<'a> {
    pub(super) queue: QueueId,
    pub(super) accounts: &'a mut Accounts,
    pub(super) account: AccountId,
    pub(super) capped_group: Option<GroupId>,
    pub(super) started_at: i64,
    pub(super) progress: TurnProgress,
    pub(super) rule: &'a mut dyn TurnRule,
}

impl Turn<'_> {
    /// Whose turn it is.
    pub fn queue(&self) -> QueueId {
        self.queue
    }

    /// The accounts, with live usage.
    pub fn accounts(&self) -> &Accounts {
        self.accounts
    }

    /// The group whose cap applies; none without groups and in the autoregroup stage.
    pub(crate) fn capped_group(&self) -> Option<GroupId> {
        self.capped_group
    }

    /// The limits on the next match, or why there may be none. Ask before fetching each request.
    pub fn next_limits(&mut self) -> Result<Arc<TurnLimits>, Stop> {
        let rank_only = match self.rule.next(&self.progress) {
            Next::AnyMatch => false,
            Next::RankOnly => true,
            Next::ShareUsedUp => return Err(self.share_stop()),
            Next::CeilingReached => return Err(self.accounts.ceiling_stop(self.account)),
        };
        if rank_only != self.progress.limits.rank_only {
            Arc::make_mut(&mut self.progress.limits).rank_only = rank_only;
        }
        Ok(Arc::clone(&self.progress.limits))
    }

    /// What is behind the turn's limits: the quota of the submitter's group if that is used up, or else its share.
    pub(crate) fn share_stop(&self) -> Stop {
        let account = &self.accounts[self.account];
        match self.accounts.group_figures(account.group) {
            Some(group) if group.usage >= group.quota => {
                Stop::GroupQuota { group: account.group, cap: group.quota, usage: group.usage }
            }
            _ => Stop::Share { usage: account.usage.weight },
        }
    }

    /// Bills a match.
    pub fn charge(&mut self, charge: Charge<'_>) {
        self.accounts.charge(self.account, &charge, self.started_at);
        Arc::make_mut(&mut self.progress.limits).spend(charge.cost, charge.was_free);
        self.progress.free_weight_taken += charge.free_weight(self.accounts);
        self.rule.note_match(&charge, self.accounts);
    }

    /// Notes that a request was rejected although a slot that the limits did not allow would have done.
    pub fn rejected_for_limit(&mut self) {
        self.progress.met_limit = true;
    }
}
