//! The subpools in which one job could start. A forecast takes them as one, with their quotas and ceilings added up.

use std::collections::BTreeSet;

use super::model::Group;
use crate::cycle::Record;
use crate::explain::Standing;
use crate::explain::standings::Standings;
use crate::fairshare::{Accounting, Accounts, Shares};
use crate::pool::{GroupId, IdVec, SubpoolId};

pub(super) struct SuitingSubpools<'a> {
    record: &'a Record,
    ids: BTreeSet<SubpoolId>,
    /// Its groups and priorities stand for those of all.
    heaviest: SubpoolId,
}

impl<'a> SuitingSubpools<'a> {
    pub fn of(record: &'a Record, standings: &Standings) -> Self {
        let suiting = standings.of_slots.iter().filter(|(_, standing)| may_suit(*standing));
        let mut ids: BTreeSet<SubpoolId> = suiting.map(|(slot, _)| record.pool.slots[slot].subpool).collect();
        if ids.is_empty() {
            ids.extend(record.subpools.keys());
        }
        let weight = |id: &SubpoolId| record.subpools[*id].weight;
        let heaviest = ids.iter().copied().max_by(|a, b| weight(a).total_cmp(&weight(b))).unwrap_or(SubpoolId::FIRST);
        Self { record, ids, heaviest }
    }

    pub fn contains(&self, id: SubpoolId) -> bool {
        self.ids.contains(&id)
    }

    pub fn accounts(&self) -> &'a Accounts {
        &self.record.subpools[self.heaviest].accounts
    }

    /// The most that a submitter may hold in them together.
    pub fn ceiling(&self, name: &str) -> f64 {
        let ceiling = |accounts: &Accounts| accounts.ceiling(name).map_or(f64::INFINITY, |ceiling| ceiling as f64);
        let sum = |accounting: Accounting| -> f64 {
            let all = self.ids.iter().map(|id| &self.record.subpools[*id].accounts);
            all.filter(|each| each.settings().subpool.accounting == accounting).map(|each| ceiling(each)).sum()
        };
        sum(Accounting::Shared).min(ceiling(&self.record.accounts)) + sum(Accounting::Separate)
    }

    /// Empty if they have no groups.
    pub fn groups(&self) -> IdVec<GroupId, Group> {
        let sum = |id: GroupId| {
            let name = &self.accounts().settings().groups.get(id).name;
            let mut sum = Group { quota: 0.0, most: 0.0, usage: 0.0 };
            for subpool in self.ids.iter().map(|id| &self.record.subpools[*id]) {
                let (quota, most) =
                    quota_and_most(name, &subpool.accounts, &subpool.shares).unwrap_or((0.0, f64::INFINITY));
                sum.quota += quota;
                sum.most += most;
            }
            Group { most: sum.most.max(1.0), ..sum }
        };
        self.record.subpools[self.heaviest].shares.groups.keys().map(sum).collect()
    }
}

/// Whether the job could get a slot of this standing, now or once jobs or time have passed.
fn may_suit(standing: Standing) -> bool {
    use Standing::{Candidate, ConcurrencyLimit, NotYet, Pending, Restricted, SubmitterLimit, Taken};
    standing.is_busy()
        || matches!(standing, Candidate | ConcurrencyLimit | NotYet | Pending | Restricted(_) | SubmitterLimit | Taken)
}

/// A group's quota in one subpool, and what its own submitters may hold there.
fn quota_and_most(name: &str, accounts: &Accounts, shares: &Shares) -> Option<(f64, f64)> {
    let tree = &accounts.settings().groups;
    let id = tree.named(name)?;
    let share = shares.groups.get(id)?;
    let most = match tree.get(id) {
        group if group.autoregroup || id == GroupId::ROOT => f64::INFINITY,
        group if !group.accept_surplus => share.quota.trunc(),
        _ if share.full_ancestor.is_some() => share.held.max(share.quota),
        _ => f64::INFINITY,
    };
    Some((share.quota, most))
}
