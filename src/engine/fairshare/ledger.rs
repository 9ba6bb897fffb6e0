//! One cycle's view of the accounts: fixed priorities and live usage.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::accountant::{Field, MIN_PRIORITY, Record, Resource};
use super::groups::{GroupId, GroupStatus};
use super::number::stored;
use super::settings::Settings;
use crate::pool::Slot;

/// A match, as the accounts see it.
#[derive(Debug, Clone, Copy)]
pub struct Charge<'a> {
    /// The slot given.
    pub slot: &'a Slot,
    /// Its weight, or the weight consumed.
    pub cost: f64,
    /// The slot had no occupant.
    pub was_free: bool,
    /// The slot has a consumption policy, and so may be matched again.
    pub consumption_policy: bool,
    /// `MatchedConcurrencyLimits`.
    pub limits: Option<&'a str>,
}

/// A name's group, as policy expressions see it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GroupStanding<'a> {
    /// The group's name as configured.
    pub name: &'a str,
    /// Its own quota, as last worked out.
    pub quota: f64,
    /// The live usage of its own submitters.
    pub usage: f64,
}

/// An account's place in the ledger. Groups come first, so a group's id is also that of its account.
pub(super) type AccountId = usize;

#[derive(Debug, Clone)]
pub(super) struct Account {
    pub name: Arc<str>,
    pub group: GroupId,
    pub priority: f64,
    pub floor: i64,
    pub ceiling: Option<i64>,
    pub usage: Usage,
    /// With exact shares, the weight of the slots that are on their way to it.
    pub promised: f64,
    /// `SubmitterShare` and `SubmitterLimit`, once the account has had a turn.
    pub share: Option<(f64, f64)>,
    /// Whether a match of this cycle changed `usage`.
    pub matched: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Usage {
    pub slots: f64,
    pub weight: f64,
    pub subtree_weight: f64,
    /// Slot-seconds that the next priority update must not bill, as a negative number.
    pub uncharged: f64,
    pub weighted_uncharged: f64,
}

impl Usage {
    fn add(&mut self, weight: f64, seconds_late: f64) {
        self.slots += 1.0;
        self.weight = stored(self.weight + weight);
        self.uncharged -= seconds_late;
        self.weighted_uncharged = stored(self.weighted_uncharged - seconds_late * weight);
    }
}

/// A match that the accountant has yet to record.
#[derive(Debug, Clone)]
pub(super) struct NewMatch {
    pub key: String,
    pub consumption_policy: bool,
    pub resource: Resource,
}

/// The accounts during one cycle. Any name may be asked for; an unknown one reads as a newcomer.
#[derive(Debug, Clone)]
pub struct Ledger {
    pub(super) settings: Arc<Settings>,
    pub(super) accounts: Vec<Account>,
    pub(super) groups: Vec<GroupStatus>,
    pub(super) matches: Vec<NewMatch>,
    pub(super) matched_limits: Vec<String>,
    ids: HashMap<Arc<str>, AccountId>,
    pub(super) updated_at: i64,
}

impl Ledger {
    /// A ledger in which nobody holds anything yet.
    pub(super) fn new(
        settings: Arc<Settings>,
        groups: Vec<GroupStatus>,
        updated_at: i64,
        records: &BTreeMap<Arc<str>, Record>,
    ) -> Self {
        let mut ledger = Self {
            settings: Arc::clone(&settings),
            accounts: Vec::with_capacity(records.len()),
            groups,
            matches: Vec::new(),
            matched_limits: Vec::new(),
            ids: HashMap::with_capacity_and_hasher(records.len(), Default::default()),
            updated_at,
        };
        for group in settings.groups.iter() {
            ledger.open(group.name.as_str().into(), records.get(group.name.as_str()));
        }
        for (name, record) in records {
            if !ledger.ids.contains_key(name) {
                ledger.open(Arc::clone(name), Some(record));
            }
        }
        ledger
    }

    /// The policy in force for this cycle.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The names of all groups, and of all submitters that the accountant knows.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.accounts.iter().map(|account| &*account.name)
    }

    /// Effective priority: lower is better.
    pub fn priority(&self, name: &str) -> f64 {
        self.account(name).map_or_else(|| MIN_PRIORITY * self.settings.first_factor(name), |account| account.priority)
    }

    /// The floor, or 0.
    pub fn floor(&self, name: &str) -> i64 {
        self.account(name).map_or(0, |account| account.floor)
    }

    /// The ceiling, if there is one.
    pub fn ceiling(&self, name: &str) -> Option<i64> {
        self.account(name)?.ceiling
    }

    /// The weight that a submitter or a group's own submitters hold, this cycle's matches included.
    pub fn usage(&self, name: &str) -> f64 {
        self.account(name).map_or(0.0, |account| account.usage.weight)
    }

    /// With exact shares, the weight that is not charged to the name yet but will be: that of a waiting preemption.
    pub fn promised(&self, name: &str) -> f64 {
        self.account(name).map_or(0.0, |account| account.promised)
    }

    /// The name's group. `None` without groups, and until quotas have been worked out once.
    pub fn group(&self, name: &str) -> Option<GroupStanding<'_>> {
        self.standing(self.account(name).map_or_else(|| self.settings.groups.group_of(name), |account| account.group))
    }

    /// The concurrency limits recorded at match time for the slots that are now in state `Matched`.
    pub fn matched_limits(&self) -> &[String] {
        &self.matched_limits
    }

    pub(super) fn standing(&self, group: GroupId) -> Option<GroupStanding<'_>> {
        let quota = self.groups[group].announced_quota.filter(|_| self.settings.groups.in_force())?;
        Some(GroupStanding { name: &self.accounts[group].name, quota, usage: self.weight(group) })
    }

    pub(super) fn weight(&self, account: AccountId) -> f64 {
        self.accounts[account].usage.weight
    }

    /// The name's account, opened if need be.
    pub(super) fn id(&mut self, name: &str) -> AccountId {
        self.ids.get(name).copied().unwrap_or_else(|| self.open(name.into(), None))
    }

    /// Bills a slot to an account and its group from `now` on.
    pub(super) fn bill(&mut self, account: AccountId, weight: f64, now: i64) {
        let seconds_late = now.saturating_sub(self.updated_at) as f64;
        let group = self.accounts[account].group;
        self.accounts[account].usage.add(weight, seconds_late);
        self.accounts[group].usage.add(weight, seconds_late);
        for holder in self.settings.groups.named_lineage(group) {
            let usage = &mut self.accounts[holder].usage;
            usage.subtree_weight = stored(usage.subtree_weight + weight);
        }
    }

    pub(super) fn charge(&mut self, account: AccountId, charge: &Charge<'_>, now: i64) {
        self.bill(account, charge.cost, now);
        for changed in self.settings.groups.named_lineage(self.accounts[account].group).chain([account]) {
            self.accounts[changed].matched = true;
        }
        let user = Arc::clone(&self.accounts[account].name);
        let resource = Resource::new(user, charge.cost, now, charge.limits);
        self.matches.push(NewMatch { key: charge.slot.key(), consumption_policy: charge.consumption_policy, resource });
    }

    fn account(&self, name: &str) -> Option<&Account> {
        self.ids.get(name).map(|&id| &self.accounts[id])
    }

    fn open(&mut self, name: Arc<str>, record: Option<&Record>) -> AccountId {
        let blank = Record::default();
        let record = record.unwrap_or(&blank);
        let id = self.accounts.len();
        self.ids.insert(Arc::clone(&name), id);
        self.accounts.push(Account {
            group: self.settings.groups.group_of(&name),
            priority: record.real_priority() * record.factor().unwrap_or_else(|| self.settings.first_factor(&name)),
            floor: record.floor(),
            ceiling: record.ceiling(),
            usage: Usage {
                uncharged: record.number(Field::UnchargedTime),
                weighted_uncharged: record.number(Field::WeightedUnchargedTime),
                ..Usage::default()
            },
            promised: 0.0,
            share: None,
            matched: false,
            name,
        });
        id
    }
}
