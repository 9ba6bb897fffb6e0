//! Each user's and each group's usage, entitlement and demand.

use super::slots::Capacity;
use super::waiting::Waiting;
use super::{Account, SubpoolSample};
use crate::cycle::Record;
use crate::explain::overview::{group_shares, submitters, weight_per_quota};
use crate::explain::shares::Sharing;
use crate::pool::GroupId;

impl SubpoolSample {
    /// Its `used` and `idle` must be complete, since entitlements are parts of their sum.
    pub(super) fn add_accounts(&mut self, sharing: &Sharing<'_>, capacity: &Capacity<'_>, waiting: &[Waiting]) {
        let record = sharing.record;
        let whole = self.capacity();
        let entitled_to = |weight: f64| Account {
            entitlement: whole * if whole.weight > 0.0 { weight / whole.weight } else { 0.0 },
            ..Account::default()
        };
        let users = submitters(record, &sharing.holdings, &group_shares(record));
        self.users = users.into_iter().map(|user| (user.name, entitled_to(user.share))).collect();
        let tree = &record.accounts.settings().groups;
        for (id, group) in record.shares.groups.iter_enumerated() {
            let quota = if id == GroupId::ROOT { group.quota } else { group.subtree_quota };
            if quota > 0.0 {
                self.groups.insert(tree.get(id).name.clone(), entitled_to(quota * weight_per_quota(record)));
            }
        }

        for (user, running) in &capacity.running {
            self.change_accounts(record, user, |account| account.add_usage(running.size));
        }
        for each in waiting {
            self.change_accounts(record, record.name_of(each.submitter), |account| {
                account.add_demand(each.each * each.jobs);
                *account.waiting.entry(each.category).or_default() += each.jobs;
            });
        }
        self.users.retain(|_, account| *account != Account::default());
    }

    /// Changes the accounts of a user, of its group and of the groups above that.
    pub(super) fn change_accounts(&mut self, record: &Record, user: &str, change: impl Fn(&mut Account)) {
        change(self.users.entry(user.to_owned()).or_default());
        let tree = &record.accounts.settings().groups;
        if tree.in_force() {
            let own = tree.group_of(user);
            for group in tree.ancestors(own).filter(|above| *above != GroupId::ROOT).chain([own]) {
                change(self.groups.entry(tree.get(group).name.clone()).or_default());
            }
        }
    }
}
