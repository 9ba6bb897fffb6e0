//! A cycle's accounts when the pool is divided into subpools.
//!
//! Each subpool has [`Accounts`] of its own, in which only its slots count, and is shared out on those as a pool is.
//! The whole pool's accounts are what the accountant keeps and `condor_userprio` shows. They are billed for the subpools
//! with shared accounting, and so tell how much of its ceiling and floor a submitter has used elsewhere.

mod static_quotas;
mod sums;

use std::sync::Arc;

use static_quotas::StaticQuotas;

use super::accountant::{Accountant, SubpoolSlots};
use super::accounts::{Accounts, CeilingSource};
use super::settings::Accounting;
use super::sharing::PoolSize;
use crate::pool::{IdVec, Submitter, SubpoolId};

/// Usage is kept to six decimals.
const TOLERANCE: f64 = 1e-6;

/// The accounts of the whole pool, and of each subpool.
#[derive(Debug)]
pub struct PoolAccounts {
    whole: Accounts,
    /// Empty without `NEGOTIATOR_SUBPOOL`.
    subpools: IdVec<SubpoolId, Subpool>,
    static_quotas: StaticQuotas,
}

#[derive(Debug)]
struct Subpool {
    name: Arc<str>,
    accounts: Accounts,
    weight: f64,
}

impl Subpool {
    fn is_shared(&self) -> bool {
        self.accounts.settings.subpool.accounting == Accounting::Shared
    }
}

impl PoolAccounts {
    /// For a pool that is not divided.
    pub fn undivided(whole: Accounts) -> Self {
        Self { whole, subpools: IdVec::new(), static_quotas: StaticQuotas::default() }
    }

    /// Opens each subpool's accounts. In `whole`, slots with separate accounting must have been billed at no weight.
    pub fn divided(
        whole: Accounts,
        accountant: &Accountant,
        subpools: &[SubpoolSlots<'_>],
        sizes: &IdVec<SubpoolId, PoolSize>,
        submitters: &[Submitter],
    ) -> Self {
        let open = |subpool: &SubpoolSlots<'_>| Subpool {
            name: subpool.name.into(),
            accounts: accountant.open_subpool(subpool, submitters),
            weight: sizes[subpool.id].weight,
        };
        let static_quotas = StaticQuotas::divide(&whole.settings.groups, subpools, sizes);
        let mut accounts = Self { whole, subpools: subpools.iter().map(open).collect(), static_quotas };
        for id in accounts.subpools.keys() {
            accounts.set_bounds(id);
        }
        accounts
    }

    /// The accounts on which a subpool is shared out.
    pub fn of(&self, id: SubpoolId) -> &Accounts {
        self.subpools.get(id).map_or(&self.whole, |subpool| &subpool.accounts)
    }

    /// Notes in every subpool that a submitter has got a match since the last cycle that stock would have run.
    pub fn note_recent_match(&mut self, name: &str) {
        self.whole.note_recent_match(name);
        for subpool in self.subpools.iter_mut().filter(|subpool| subpool.accounts.account(name).is_some()) {
            subpool.accounts.note_recent_match(name);
        }
    }

    /// Lets `share` make matches on a subpool's accounts, within what the matches in other subpools have left.
    pub fn share_in<T>(&mut self, id: SubpoolId, share: impl FnOnce(&mut Accounts) -> T) -> T {
        if self.subpools.is_empty() {
            return share(&mut self.whole);
        }
        if !self.whole.matches.is_empty() {
            self.set_bounds(id);
        }
        let subpool = &mut self.subpools[id];
        let result = share(&mut subpool.accounts);
        let is_shared = subpool.is_shared();
        for mut made in std::mem::take(&mut subpool.accounts.matches) {
            if !is_shared {
                made.resource.weight = 0.0;
            }
            self.whole.add_match(made);
        }
        result
    }

    /// Sets each submitter's floor and ceiling in a subpool, and each group's part of a static quota.
    fn set_bounds(&mut self, id: SubpoolId) {
        self.static_quotas.apply(id, &mut self.subpools, &self.whole);
        let subpool = &mut self.subpools[id];
        let whole = subpool.is_shared().then_some(&self.whole);
        let user_maximum = subpool.accounts.settings.subpool.user_maximum;
        let user_maximum = user_maximum.map(|most| if most < 1.0 { most * subpool.weight } else { most });
        // A third of two GPUs is one, or else nobody could run.
        let user_maximum = user_maximum.map(|most| ((most + TOLERANCE) as i64).max(1));
        for account in &mut subpool.accounts.all {
            let in_pool = whole.and_then(|whole| whole.account(&account.name));
            let elsewhere = in_pool.map_or(0.0, |all| (all.held() - account.held()).max(0.0));
            account.held_elsewhere = elsewhere;
            let held_elsewhere = (elsewhere - TOLERANCE).ceil() as i64;
            let left = |bound: i64| bound.saturating_sub(held_elsewhere).max(0);
            account.floor = in_pool.map_or(0, |all| left(all.floor));
            account.ceiling = in_pool.and_then(|all| all.ceiling).map(left);
            account.ceiling_source = CeilingSource::Ceiling { held_elsewhere };
            if let Some(most) = user_maximum.filter(|most| account.ceiling.is_none_or(|ceiling| *most < ceiling)) {
                account.ceiling = Some(most);
                account.ceiling_source = CeilingSource::UserMaximum;
            }
        }
    }

    /// Hands the accounts back. `concurrency_limits` has the use of each.
    pub fn end_cycle(
        mut self,
        accountant: &mut Accountant,
        concurrency_limits: impl IntoIterator<Item = (String, f64)>,
    ) {
        accountant.close_subpools(self.subpools.iter().map(|subpool| (&*subpool.name, &subpool.accounts)));
        self.publish_sums();
        accountant.end_cycle(self.whole, concurrency_limits);
    }

    /// Whether a submitter holds less than its floor, in the subpools with shared accounts.
    pub fn is_below_floor(&self, name: &str) -> bool {
        self.whole.usage(name) < self.whole.floor(name) as f64
    }
}
