//! What the accountant remembers of each subpool: separate priorities, and what its groups have had.

use std::collections::BTreeMap;
use std::sync::Arc;

use classad::Attribute;
use foldhash::{HashMap, HashSet};

use super::{Accountant, CustomerRecord, MIN_PRIORITY, billed_to};
use crate::fairshare::accounts::{AccountId, Accounts, PendingCharge};
use crate::fairshare::average::Average;
use crate::fairshare::groups::GroupStatus;
use crate::fairshare::settings::{Accounting, Settings};
use crate::pool::stored_ad::StoredAd;
use crate::pool::{CycleSlot, GroupId, SlotId, Submitter, SubpoolId};

/// The kind of the accountant's notes.
const KIND: &str = "Subpool";
/// An average that has decayed below this is forgotten.
const NEGLIGIBLE: f64 = 0.001;

/// One subpool as a cycle finds it.
pub struct SubpoolSlots<'a> {
    /// Its id in this cycle.
    pub id: SubpoolId,
    /// Its name.
    pub name: &'a str,
    /// Its knobs.
    pub settings: &'a Settings,
    /// All its slots, trimmed or not.
    pub slots: &'a [&'a CycleSlot],
    /// The pending matches with those.
    pub pending: &'a [&'a PendingCharge],
}

#[derive(Debug, Clone, Default)]
pub(super) struct SubpoolRecord {
    /// The real priorities of separate accounts, and under exact shares each group's average usage.
    averages: BTreeMap<Arc<str>, Ageing>,
    /// What the last cycle worked out for each group, by name.
    groups: HashMap<Arc<str>, GroupStatus>,
}

/// The half-life is kept too, since a subpool's priorities go on ageing while it has no slots.
#[derive(Debug, Clone, Copy)]
struct Ageing {
    average: Average,
    half_life: f64,
}

impl Ageing {
    fn at(self, now: i64) -> f64 {
        self.average.at(now, self.half_life)
    }
}

impl SubpoolRecord {
    /// As at a reconfiguration of the pool's groups.
    pub fn forget_turns(&mut self) {
        for status in self.groups.values_mut() {
            *status = GroupStatus { announced_quota: status.announced_quota, ..GroupStatus::default() };
        }
    }

    fn average(&self, name: &str, now: i64) -> f64 {
        self.averages.get(name).map_or(0.0, |ageing| ageing.at(now))
    }
}

impl Accountant {
    /// A subpool's accounts, in which only its own slots count. Call it after [`Self::begin_cycle`].
    pub(crate) fn open_subpool(&self, subpool: &SubpoolSlots<'_>, submitters: &[Submitter]) -> Accounts {
        let now = self.updated_at;
        let settings = subpool.settings;
        let blank = SubpoolRecord::default();
        let record = self.subpools.get(&subpool.name.to_ascii_lowercase()).unwrap_or(&blank);
        let status = |name: &str| GroupStatus {
            average_usage: record.average(name, now),
            ..record.groups.get(name).copied().unwrap_or_default()
        };
        let groups = settings.groups.iter().map(|group| status(&group.name)).collect();
        let mut accounts = Accounts::new(Arc::new(settings.clone()), groups, now, &self.records);
        accounts.subpool = subpool.id;
        for submitter in submitters {
            accounts.id_from(&submitter.name, &self.records);
        }
        self.bill_slots(subpool, &mut accounts);
        if settings.subpool.accounting == Accounting::Separate {
            for account in &mut accounts.all {
                let factor = self.factor_in(&account.name, settings);
                account.priority = record.average(&account.name, now).max(MIN_PRIORITY) * factor;
            }
        }
        accounts
    }

    fn bill_slots(&self, subpool: &SubpoolSlots<'_>, accounts: &mut Accounts) {
        for charge in subpool.pending {
            let account = accounts.id_from(&charge.submitter, &self.records);
            accounts.bill(account, charge.weight, self.updated_at);
        }
        let pending_slots: HashSet<SlotId> = subpool.pending.iter().map(|charge| charge.slot).collect();
        for CycleSlot { slot, weight, .. } in subpool.slots {
            if let Some(user) = billed_to(slot, subpool.settings) {
                let account = accounts.id_from(user, &self.records);
                accounts.bill(account, *weight, self.updated_at);
            }
            // A waiting preemptor needs an account in any case, for `RemoteUserPrio`.
            if let Some(name) = self.awaited_by(slot) {
                accounts.id_from(&name, &self.records);
                if subpool.settings.exact_shares && !pending_slots.contains(&slot.id()) {
                    accounts.promise(slot, &name, *weight);
                }
            }
        }
    }

    /// A factor that is not the pool's default was set by the administrator, and holds everywhere.
    fn factor_in(&self, name: &str, subpool: &Settings) -> f64 {
        let stored = self.records.get(name).and_then(CustomerRecord::factor);
        let chosen = stored.filter(|factor| *factor != self.settings.first_factor(name));
        chosen.unwrap_or_else(|| subpool.first_factor(name))
    }

    /// Records how a cycle ends in each subpool. Nobody holds anything in one that is not among them.
    pub(crate) fn close_subpools<'a>(&mut self, subpools: impl IntoIterator<Item = (&'a str, &'a Accounts)>) {
        let mut gone = std::mem::take(&mut self.subpools);
        for (name, accounts) in subpools {
            let name = name.to_ascii_lowercase();
            let mut record = gone.remove(&name).unwrap_or_default();
            let names = accounts.all.iter().map(|account| Arc::clone(&account.name));
            record.groups = names.zip(accounts.groups.iter().copied()).collect();
            self.update_averages(&name, &mut record, Some(accounts));
            self.subpools.insert(name, record);
        }
        for (name, mut record) in gone {
            self.update_averages(&name, &mut record, None);
            if !record.averages.is_empty() {
                self.subpools.insert(name, record);
            }
        }
    }

    fn update_averages(&mut self, subpool: &str, record: &mut SubpoolRecord, accounts: Option<&Accounts>) {
        let now = self.updated_at;
        let held = accounts.map(averaged_usage).unwrap_or_default();
        let half_life = accounts.map(|accounts| accounts.settings.half_life);
        for (name, usage) in &held {
            if let Some(half_life) = half_life.filter(|_| !record.averages.contains_key(*name)) {
                let average = Average { average: least(name), usage: *usage, since: now };
                self.store_average(subpool, name, Ageing { average, half_life });
                record.averages.insert((*name).into(), Ageing { average, half_life });
            }
        }
        record.averages.retain(|name, ageing| {
            let usage = held.get(&**name).copied().unwrap_or(0.0);
            let half_life = half_life.unwrap_or(ageing.half_life);
            if usage != ageing.average.usage || half_life != ageing.half_life {
                let average = Average { average: ageing.at(now).max(least(name)), usage, since: now };
                *ageing = Ageing { average, half_life };
                self.store_average(subpool, name, *ageing);
            }
            let is_forgotten = usage == 0.0 && ageing.at(now) < least(name).max(NEGLIGIBLE);
            if is_forgotten {
                self.remove_note(KIND, &note_name(subpool, name));
            }
            !is_forgotten
        });
    }

    /// A submitter's real priority in each subpool in which it has a separate account.
    pub fn priorities_in_subpools<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a str, f64)> {
        let of_submitter = self.subpools.iter().filter(move |_| name.contains('@'));
        of_submitter.filter_map(move |(subpool, record)| {
            Some((subpool.as_str(), record.averages.get(name)?.at(self.updated_at).max(MIN_PRIORITY)))
        })
    }

    /// Gives a submitter this real priority in a subpool with separate accounts.
    pub fn set_priority_in(&mut self, subpool: &str, name: &str, priority: f64, half_life: f64) {
        let subpool = subpool.to_ascii_lowercase();
        let ageing =
            Ageing { average: Average { average: priority, usage: priority, since: self.updated_at }, half_life };
        self.store_average(&subpool, name, ageing);
        self.subpools.entry(subpool).or_default().averages.insert(name.into(), ageing);
    }

    fn store_average(&mut self, subpool: &str, name: &str, ageing: Ageing) {
        let mut ad = ageing.average.ad();
        ad.extend([Attribute::new("Subpool", subpool), Attribute::new("Name", name)]);
        ad.set("HalfLife", ageing.half_life);
        self.set_note(KIND, &note_name(subpool, name), &ad);
    }

    pub(super) fn restore_subpools(&mut self) {
        for ad in self.notes(KIND).values() {
            if let Some(subpool) = ad.stored_string("Subpool")
                && let Some(name) = ad.stored_string("Name")
                && let Some(average) = Average::read(ad)
                && let Some(half_life) = ad.stored_number("HalfLife").filter(|seconds| *seconds > 0.0)
            {
                self.subpools.entry(subpool).or_default().averages.insert(name.into(), Ageing { average, half_life });
            }
        }
    }

    pub(super) fn delete_from_subpools(&mut self, name: &str) {
        let mut notes = Vec::new();
        for (subpool, record) in &mut self.subpools {
            notes.extend(record.averages.remove(name).map(|_| note_name(subpool, name)));
        }
        for note in notes {
            self.remove_note(KIND, &note);
        }
    }
}

/// What is held by those whose usage the subpool averages.
fn averaged_usage(accounts: &Accounts) -> HashMap<&str, f64> {
    let settings = &accounts.settings;
    let first_submitter = AccountId::from(GroupId::from(accounts.groups.len()));
    let is_averaged = |id: AccountId| match id < first_submitter {
        true => settings.exact_shares && settings.groups.in_force(),
        false => settings.subpool.accounting == Accounting::Separate,
    };
    let holding = accounts.all.iter_enumerated().filter(|(id, account)| account.usage.weight > 0.0 && is_averaged(*id));
    holding.map(|(_, account)| (&*account.name, account.usage.weight)).collect()
}

/// A submitter's average is its real priority. A group's has no least value.
fn least(name: &str) -> f64 {
    if name.contains('@') { MIN_PRIORITY } else { 0.0 }
}

/// An account's name has no blank, so no two pairs give the same.
fn note_name(subpool: &str, name: &str) -> String {
    format!("{subpool} {name}")
}
