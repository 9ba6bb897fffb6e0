//! Each user's and each group's usage, entitlement and demand.

use super::slots::Capacity;
use super::waiting::Waiting;
use super::{Account, SubpoolSample};
use crate::cycle::{Record, RecordedSubpool};
use crate::explain::overview::{group_shares, user_shares, weight_per_quota};
use crate::pool::{GroupId, IdVec, SubpoolId};

/// The `samples` must have all that is idle, since entitlements are parts of the whole.
pub(super) fn add_to(
    samples: &mut IdVec<SubpoolId, SubpoolSample>,
    record: &Record,
    capacity: &Capacity<'_>,
    waiting: &[Waiting],
) {
    for each in waiting {
        // The jobs are divided among their subpools by the size of those.
        let size = |id: &SubpoolId| capacity.subpools[*id].cores.max(1.0);
        let all: f64 = each.subpools.iter().map(size).sum();
        for id in &each.subpools {
            let subpool = &record.subpools[*id];
            let jobs = each.jobs * (size(id) / all);
            let settings = record.settings.of_subpool(&subpool.name);
            let has_own_knobs = !std::ptr::eq(settings, &*record.settings);
            let asked = if has_own_knobs { each.each.size_by(settings, record.start) } else { each.each.size };
            samples[*id].change_accounts(subpool, record.name_of(each.submitter), |account| {
                account.add_demand(asked * jobs);
                *account.waiting.entry(each.category).or_default() += jobs;
            });
        }
    }
    for (id, sample) in samples.iter_mut_enumerated() {
        let subpool = &record.subpools[id];
        for (user, running) in &capacity.subpools[id].running {
            sample.change_accounts(subpool, user, |account| account.add_usage(running.size));
            sample.used += running.size;
        }
        sample.set_entitlements(subpool);
    }
}

impl SubpoolSample {
    /// Changes the accounts of a user, of its group and of the groups above that.
    pub(super) fn change_accounts(&mut self, subpool: &RecordedSubpool, user: &str, change: impl Fn(&mut Account)) {
        change(self.users.entry(user.to_owned()).or_default());
        let tree = &subpool.accounts.settings().groups;
        if tree.in_force() {
            let own = tree.group_of(user);
            for group in tree.ancestors(own).filter(|above| *above != GroupId::ROOT).chain([own]) {
                change(self.groups.entry(tree.get(group).name.clone()).or_default());
            }
        }
    }

    /// The users that it has by now divide the subpool.
    fn set_entitlements(&mut self, subpool: &RecordedSubpool) {
        let RecordedSubpool { weight, accounts, shares, .. } = subpool;
        let whole = self.capacity();
        let part = |weight: f64| whole * if whole.weight > 0.0 { weight / whole.weight } else { 0.0 };
        let names: Vec<String> = self.users.keys().cloned().collect();
        let of_groups = group_shares(*weight, accounts, shares);
        for (name, share) in user_shares(accounts, &of_groups, names.iter().map(String::as_str)) {
            self.users.entry(name.to_owned()).or_default().set_entitlement(part(share));
        }
        for (id, group) in shares.groups.iter_enumerated() {
            let quota = if id == GroupId::ROOT { group.quota } else { group.subtree_quota };
            if quota > 0.0 {
                let account = self.groups.entry(accounts.settings().groups.get(id).name.clone()).or_default();
                account.set_entitlement(part(quota * weight_per_quota(*weight, shares)));
            }
        }
    }
}
