//! The accountant: everybody's past usage, and the priorities that follow from it.

mod ageing;
mod lease;
mod notes;
mod record;
mod resources;
mod saving;
mod subpools;
#[cfg(test)]
#[path = "../../../../tests/unit/engine/fairshare/accountant/tests.rs"]
mod tests;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use classad::Ad;
use foldhash::{HashMap, HashSet};

use ageing::UnroundedTime;
pub use lease::{Lease, LeaseError};
pub use notes::Notes;
pub use record::{CustomerRecord, Field, MIN_PRIORITY};
pub(super) use resources::ResourceRecord;
use resources::{InFile, ResourceRecords};
use subpools::SubpoolRecord;
pub use subpools::SubpoolSlots;

use super::accounts::{Accounts, PendingCharge, Usage};
use super::exact::history;
use super::groups::GroupStatus;
use super::settings::Settings;
use crate::pool::{GroupId, IdVec, Slot, SlotId, State, Submitter, is_valid_name};

/// The records of all submitters and groups.
#[derive(Debug, Clone)]
pub struct Accountant {
    settings: Arc<Settings>,
    records: BTreeMap<Arc<str>, CustomerRecord>,
    resources: ResourceRecords,
    groups: IdVec<GroupId, GroupStatus>,
    /// By name in lower case.
    subpools: BTreeMap<String, SubpoolRecord>,
    concurrency_limits: BTreeMap<String, f64>,
    /// `LastUpdateTime`. As in stock it is 0, which is 1970, until the first update.
    updated_at: i64,
    unrounded_time: UnroundedTime,
    /// The `updated_at` that the file has.
    saved_update: i64,
    /// Whether something is unsaved that the passing of time does not explain.
    urgent: bool,
    /// Deleted records that the file still has.
    deleted: Vec<Arc<str>>,
    /// What else the file holds, by key: the policies' notes, and ads that mean nothing to us.
    foreign: BTreeMap<String, Ad>,
    /// The keys in `foreign` that have changed since the last save.
    unsaved_notes: BTreeMap<String, InFile>,
}

impl Accountant {
    /// An accountant without history.
    pub fn new(settings: Settings) -> Self {
        let groups = settings.groups.ids().map(|_| GroupStatus::default()).collect();
        let mut accountant = Self {
            groups,
            settings: Arc::new(settings),
            records: BTreeMap::new(),
            resources: ResourceRecords::default(),
            subpools: BTreeMap::new(),
            concurrency_limits: BTreeMap::new(),
            updated_at: 0,
            unrounded_time: UnroundedTime::default(),
            saved_update: 0,
            urgent: false,
            deleted: Vec::new(),
            foreign: BTreeMap::new(),
            unsaved_notes: BTreeMap::new(),
        };
        accountant.open_group_records();
        accountant
    }

    /// The settings in force.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Takes new settings. A group keeps what was worked out for it, and with that its turn for left-over slots.
    pub fn adopt(&mut self, settings: Settings) {
        let old = &self.settings.groups;
        let status = |name: &str| old.named(name).map(|group| self.groups[group]).unwrap_or_default();
        self.groups = settings.groups.iter().map(|group| status(&group.name)).collect();
        self.settings = Arc::new(settings);
        self.open_group_records();
    }

    /// The same at a reconfiguration, where stock builds the groups anew and brings priorities up to `now`.
    pub fn reconfigure(&mut self, settings: Settings, now: i64) {
        self.adopt(settings);
        for status in &mut self.groups {
            *status = GroupStatus { announced_quota: status.announced_quota, ..GroupStatus::default() };
        }
        for record in self.subpools.values_mut() {
            record.forget_turns();
        }
        self.update_priorities(now);
    }

    /// Ages every priority up to `now`, and bills the usage that the last cycle ended with.
    pub fn update_priorities(&mut self, now: i64) {
        let seconds = now.saturating_sub(self.updated_at) as f64;
        self.updated_at = now;
        if seconds > 0.0 {
            let ageing = self.unrounded_time.advance(seconds, self.settings.half_life);
            for record in self.records.values_mut() {
                record.update(now, seconds, ageing);
            }
        }
    }

    /// Expires leases, updates priorities, and rebuilds usage from every fetched slot and its weight, and from the
    /// `pending` matches.
    pub fn begin_cycle<'a>(
        &mut self,
        now: i64,
        slots: impl IntoIterator<Item = (&'a Slot, f64)>,
        pending: &[PendingCharge],
        submitters: &[Submitter],
    ) -> Accounts {
        self.expire_leases(now);
        self.update_priorities(now);
        let mut accounts = Accounts::new(Arc::clone(&self.settings), self.groups.clone(), now, &self.records);
        accounts.open_all(&self.records);
        for charge in pending {
            let account = accounts.id(&charge.submitter);
            accounts.bill(account, charge.weight, now);
        }
        let pending_slots: HashSet<SlotId> = pending.iter().map(|charge| charge.slot).collect();
        for (slot, weight) in slots {
            // What the ad shows of a pending match, short of a claim, must not count it a second time.
            let is_pending = pending_slots.contains(&slot.id());
            if let Some(user) = billed_to(slot, &self.settings) {
                let account = accounts.id(user);
                let weight = if weight.is_finite() { weight } else { 1.0 };
                accounts.bill(account, weight, now);
                self.resources.see_claimed(slot, &accounts[account].name, weight, now);
            } else if is_pending || slot.state() == State::Matched {
                let limits = self.resources.see_matched(slot).filter(|_| !is_pending);
                accounts.matched_concurrency_limits.extend(limits.map(str::to_owned));
            }
            if self.settings.exact_shares
                && !is_pending
                && let Some(name) = self.awaited_by(slot)
            {
                accounts.promise(slot, &name, weight);
            }
        }
        self.resources.drop_unseen();
        for account in &accounts.all {
            self.store_usage(&account.name, &account.usage);
        }
        for submitter in submitters {
            self.open_record(&submitter.name);
        }
        if self.settings.exact_shares {
            history::recall(self, &mut accounts);
        }
        accounts
    }

    /// Who has been matched with the slot last: its waiting preemptor, its holder, or the one for whom it is `Matched`.
    fn awaited_by(&self, slot: &Slot) -> Option<String> {
        match slot.state() {
            State::Matched => self.resources.get(&slot.key()).map(|resource| resource.user.to_string()),
            State::Claimed | State::Preempting => slot.occupant(),
            State::Other => None,
        }
    }

    /// Records a cycle's matches and shares. `concurrency_limits` has the use of each.
    pub fn end_cycle(&mut self, accounts: Accounts, concurrency_limits: impl IntoIterator<Item = (String, f64)>) {
        for account in &accounts.all {
            if account.matched {
                self.store_usage(&account.name, &account.usage);
            }
            if let Some(share) = account.share
                && let Some(record) = self.records.get_mut(&account.name)
            {
                record.set(Field::SubmitterShare, share.fraction);
                record.set(Field::SubmitterLimit, share.weight);
            }
        }
        if accounts.settings.exact_shares {
            history::remember(self, &accounts);
        }
        let mut counts: HashMap<String, u32> = HashMap::default();
        for mut made in accounts.matches {
            if made.consumption_policy {
                let count = counts.entry(made.key.clone()).or_default();
                let _ = write!(made.key, "_cp_match_{count:03}");
                *count += 1;
            }
            self.resources.insert(&made.key, made.resource);
        }
        // By name, since the groups may have been configured anew meanwhile.
        for (group, status) in accounts.settings.groups.iter().zip(accounts.groups) {
            if let Some(id) = self.settings.groups.named(&group.name) {
                self.groups[id] = status;
            }
        }
        self.concurrency_limits = concurrency_limits.into_iter().collect();
    }

    /// When priorities were last updated.
    pub fn updated_at(&self) -> i64 {
        self.updated_at
    }

    /// A submitter's or group's record.
    pub fn record(&self, name: &str) -> Option<&CustomerRecord> {
        self.records.get(name)
    }

    /// All records, by name.
    pub fn records(&self) -> impl Iterator<Item = (&str, &CustomerRecord)> {
        self.records.iter().map(|(name, record)| (&**name, record))
    }

    /// What the last cycle worked out for each group.
    pub fn groups(&self) -> &IdVec<GroupId, GroupStatus> {
        &self.groups
    }

    /// The use of each concurrency limit at the end of the last cycle.
    pub fn concurrency_limits(&self) -> &BTreeMap<String, f64> {
        &self.concurrency_limits
    }

    /// The slots that a submitter holds or was just given, by name, and since when.
    pub fn resources_of(&self, name: &str) -> BTreeMap<&str, i64> {
        let held = self.resources.iter().filter(|(_, resource)| &*resource.user == name);
        held.map(|(key, resource)| (key, resource.since)).collect()
    }

    /// Sets a field, making the record if need be. A factor below 1 becomes 1.
    pub fn set(&mut self, name: &str, field: Field, value: f64) {
        self.open_record(name).set(field, if field == Field::PriorityFactor { value.max(1.0) } else { value });
        self.urgent = true;
    }

    /// Starts a name's accumulated usage afresh. Its priority stays.
    pub fn reset_usage(&mut self, name: &str, now: i64) {
        self.set(name, Field::AccumulatedUsage, 0.0);
        self.set(name, Field::WeightedAccumulatedUsage, 0.0);
        self.set(name, Field::BeginUsageTime, now as f64);
    }

    /// The same for every record.
    pub fn reset_all_usage(&mut self, now: i64) {
        let names: Vec<Arc<str>> = self.records.keys().cloned().collect();
        for name in names {
            self.reset_usage(&name, now);
        }
    }

    /// Forgets a name. A configured group starts afresh.
    pub fn delete(&mut self, name: &str) {
        let removed = self.records.remove_entry(name);
        self.delete_from_subpools(name);
        self.deleted.extend(removed.filter(|(_, record)| record.is_in_file()).map(|(name, _)| name));
        self.open_group_records();
        self.urgent = true;
    }

    fn open_group_records(&mut self) {
        for group in Arc::clone(&self.settings).groups.iter() {
            self.open_record(&group.name);
        }
    }

    /// A name's record, made if need be. Its factor is chosen once, so later changes of the knobs do not reach it.
    fn open_record(&mut self, name: &str) -> &mut CustomerRecord {
        let key = self.records.get_key_value(name).map_or_else(|| name.into(), |(key, _)| Arc::clone(key));
        let record = self.records.entry(key).or_default();
        if record.factor().is_none() {
            self.urgent |= record.set(Field::PriorityFactor, self.settings.first_factor(name));
        }
        record
    }

    fn store_usage(&mut self, name: &str, usage: &Usage) {
        let record = self.open_record(name);
        let changed = [
            record.set(Field::ResourcesUsed, usage.slots),
            record.set(Field::WeightedResourcesUsed, usage.weight),
            record.set(Field::HierWeightedResourcesUsed, usage.subtree_weight),
            record.set(Field::UnchargedTime, usage.uncharged),
            record.set(Field::WeightedUnchargedTime, usage.weighted_uncharged),
        ];
        self.urgent |= changed.contains(&true);
    }
}

/// Who pays for the slot at present.
fn billed_to<'a>(slot: &'a Slot, settings: &Settings) -> Option<&'a str> {
    slot.charged_to().filter(|_| slot.is_claimed() && !(settings.discount_suspended && slot.is_suspended()))
}
