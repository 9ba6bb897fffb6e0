//! One cycle's view of the accounts: fixed priorities and live usage.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use foldhash::HashMap;

use super::accountant::{CustomerRecord, Field, MIN_PRIORITY, ResourceRecord};
use super::groups::GroupStatus;
use super::matchmaker::Stop;
use super::number::stored;
use super::settings::Settings;
use super::shares::GroupShare;
use crate::pool::{GroupId, IdVec, Slot, SlotId, SubpoolId, id_type};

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
    pub concurrency_limits: Option<&'a str>,
}

/// A match of an earlier cycle that no slot ad shows as claimed yet.
#[derive(Debug, Clone)]
pub struct PendingCharge {
    /// The slot that was matched.
    pub slot: SlotId,
    /// Who got it.
    pub submitter: String,
    /// What that cost.
    pub weight: f64,
}

/// A name's group, as policy expressions see it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GroupFigures<'a> {
    /// The group's name as configured.
    pub name: &'a str,
    /// Its own quota, as last worked out.
    pub quota: f64,
    /// The live usage of its own submitters.
    pub usage: f64,
}

id_type! {
    /// The account of a submitter's name, over all its schedds, or of a group.
    pub AccountId
}

/// The groups' accounts come first, in the order of their ids.
impl From<GroupId> for AccountId {
    fn from(group: GroupId) -> Self {
        usize::from(group).into()
    }
}

#[derive(Debug, Clone)]
pub struct Account {
    pub name: Arc<str>,
    pub group: GroupId,
    pub priority: f64,
    pub factor: f64,
    pub floor: i64,
    /// In a subpool, the most that it may hold there.
    pub ceiling: Option<i64>,
    pub ceiling_source: CeilingSource,
    pub usage: Usage,
    /// With shared accounts, what it holds in other subpools. It breaks ties, or one user would win them in every subpool.
    pub held_elsewhere: f64,
    /// The weight of the slots that are on their way to it. Stock's arithmetic does not count those, and has 0.
    pub promised: f64,
    /// Once the account has come up in a first spin.
    pub share: Option<PublishedShare>,
    /// Whether a match of this cycle changed `usage`.
    pub matched: bool,
    /// Whether it, or a submitter below it, got a match in an earlier cycle that stock's next would not yet follow.
    pub has_recent_match: bool,
}

/// What sets the most that a submitter may hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CeilingSource {
    /// Its ceiling, of which it holds this much in other subpools.
    Ceiling { held_elsewhere: i64 },
    /// `SUBPOOL_<name>_USER_MAXIMUM`.
    UserMaximum,
}

impl Account {
    /// What it holds or has been promised.
    pub fn held(&self) -> f64 {
        self.usage.weight + self.promised
    }
}

/// What `condor_userprio` shows of a submitter's share.
#[derive(Debug, Clone, Copy)]
pub struct PublishedShare {
    /// `SubmitterShare`.
    pub fraction: f64,
    /// `SubmitterLimit`.
    pub weight: f64,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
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
    pub resource: ResourceRecord,
}

/// The accounts during one cycle. Any name may be asked for; an unknown one reads as a newcomer.
#[derive(Debug, Clone)]
pub struct Accounts {
    pub(super) settings: Arc<Settings>,
    pub(super) subpool: SubpoolId,
    /// No match may pass a ceiling or a strict quota, as if each had just had a match.
    pub(super) holds_bounds_exactly: bool,
    pub(super) all: IdVec<AccountId, Account>,
    pub(super) groups: IdVec<GroupId, GroupStatus>,
    pub(super) matches: Vec<NewMatch>,
    pub(super) matched_concurrency_limits: Vec<String>,
    ids: HashMap<Arc<str>, AccountId>,
    pub(super) updated_at: i64,
}

impl Accounts {
    /// The groups' accounts, in which nobody holds anything yet.
    pub(super) fn new(
        settings: Arc<Settings>,
        groups: IdVec<GroupId, GroupStatus>,
        updated_at: i64,
        records: &BTreeMap<Arc<str>, CustomerRecord>,
    ) -> Self {
        let mut accounts = Self {
            settings: Arc::clone(&settings),
            subpool: SubpoolId::FIRST,
            holds_bounds_exactly: false,
            all: IdVec::new(),
            groups,
            matches: Vec::new(),
            matched_concurrency_limits: Vec::new(),
            ids: HashMap::default(),
            updated_at,
        };
        for group in settings.groups.iter() {
            accounts.open(group.name.as_str().into(), records.get(group.name.as_str()));
        }
        accounts
    }

    /// Opens an account for each record.
    pub(super) fn open_all(&mut self, records: &BTreeMap<Arc<str>, CustomerRecord>) {
        self.all.reserve(records.len());
        self.ids.reserve(records.len());
        for (name, record) in records {
            if !self.ids.contains_key(name) {
                self.open(Arc::clone(name), Some(record));
            }
        }
    }

    /// The name's account, opened from its record if need be.
    pub(super) fn id_from(&mut self, name: &str, records: &BTreeMap<Arc<str>, CustomerRecord>) -> AccountId {
        match self.ids.get(name) {
            Some(id) => *id,
            None if let Some((name, record)) = records.get_key_value(name) => self.open(Arc::clone(name), Some(record)),
            None => self.open(name.into(), None),
        }
    }

    /// The settings in force for this cycle.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The names of all groups, and of all submitters that the accountant knows.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.all.iter().map(|account| &*account.name)
    }

    /// Effective priority: lower is better.
    pub fn priority(&self, name: &str) -> f64 {
        self.account(name).map_or_else(|| MIN_PRIORITY * self.settings.first_factor(name), |account| account.priority)
    }

    /// The priority factor.
    pub fn factor(&self, name: &str) -> f64 {
        self.account(name).map_or_else(|| self.settings.first_factor(name), |account| account.factor)
    }

    /// The floor, or 0.
    pub fn floor(&self, name: &str) -> i64 {
        self.account(name).map_or(0, |account| account.floor)
    }

    /// The ceiling, if there is one.
    pub fn ceiling(&self, name: &str) -> Option<i64> {
        self.account(name)?.ceiling
    }

    /// What sets [`Self::ceiling`].
    pub fn ceiling_source(&self, name: &str) -> CeilingSource {
        self.account(name).map_or(CeilingSource::Ceiling { held_elsewhere: 0 }, |account| account.ceiling_source)
    }

    /// The weight that a submitter or a group's own submitters hold, this cycle's matches included.
    pub fn usage(&self, name: &str) -> f64 {
        self.account(name).map_or(0.0, |account| account.usage.weight)
    }

    /// The name's group. `None` without groups, and until quotas have been worked out once.
    pub fn group(&self, name: &str) -> Option<GroupFigures<'_>> {
        self.group_figures(
            self.account(name).map_or_else(|| self.settings.groups.group_of(name), |account| account.group),
        )
    }

    /// The concurrency limits recorded at match time for the slots that are now in state `Matched`.
    pub(crate) fn matched_concurrency_limits(&self) -> &[String] {
        &self.matched_concurrency_limits
    }

    /// The same accounts once these quotas have been worked out.
    pub(crate) fn with_quotas(&self, groups: &IdVec<GroupId, GroupShare>) -> Self {
        let mut accounts = self.clone();
        for (status, share) in accounts.groups.iter_mut().zip(groups) {
            status.announced_quota = Some(share.quota);
        }
        accounts
    }

    pub(super) fn group_figures(&self, group: GroupId) -> Option<GroupFigures<'_>> {
        let quota = self.groups[group].announced_quota.filter(|_| self.settings.groups.in_force())?;
        Some(GroupFigures { name: &self.settings.groups.get(group).name, quota, usage: self.weight(group) })
    }

    /// What an account, or a group's own submitters, hold.
    pub(super) fn weight(&self, account: impl Into<AccountId>) -> f64 {
        self[account.into()].usage.weight
    }

    /// The stop for an account that has reached its ceiling. Stock takes the greatest integer for one that has none.
    pub(super) fn ceiling_stop(&self, account: AccountId) -> Stop {
        Stop::Ceiling { ceiling: self[account].ceiling.unwrap_or(i32::MAX.into()), usage: self[account].held() }
    }

    /// The name's account, opened if need be.
    pub(super) fn id(&mut self, name: &str) -> AccountId {
        self.ids.get(name).copied().unwrap_or_else(|| self.open(name.into(), None))
    }

    /// Bills a slot to an account and its group from `now` on.
    pub(super) fn bill(&mut self, account: AccountId, weight: f64, now: i64) {
        let seconds_late = now.saturating_sub(self.updated_at) as f64;
        let group = self[account].group;
        self[account].usage.add(weight, seconds_late);
        self[group.into()].usage.add(weight, seconds_late);
        for holder in self.settings.groups.lineage_below_root(group) {
            let usage = &mut self.all[AccountId::from(holder)].usage;
            usage.subtree_weight = stored(usage.subtree_weight + weight);
        }
    }

    pub(super) fn charge(&mut self, account: AccountId, charge: &Charge<'_>, now: i64) {
        let user = Arc::clone(&self[account].name);
        let resource = ResourceRecord::new(user, charge.cost, now, charge.concurrency_limits);
        let made = NewMatch { key: charge.slot.key(), consumption_policy: charge.consumption_policy, resource };
        self.bill_match(account, charge.cost, made);
    }

    /// Takes over a match that was charged in a subpool.
    pub(super) fn add_match(&mut self, made: NewMatch) {
        let account = self.id(&made.resource.user);
        self.bill_match(account, made.resource.weight, made);
    }

    fn bill_match(&mut self, account: AccountId, cost: f64, made: NewMatch) {
        self.bill(account, cost, made.resource.since);
        self[account].matched = true;
        for group in self.settings.groups.lineage_below_root(self[account].group) {
            self.all[AccountId::from(group)].matched = true;
        }
        self.matches.push(made);
    }

    pub(super) fn account(&self, name: &str) -> Option<&Account> {
        self.ids.get(name).map(|&id| &self[id])
    }

    fn open(&mut self, name: Arc<str>, record: Option<&CustomerRecord>) -> AccountId {
        let blank = CustomerRecord::default();
        let record = record.unwrap_or(&blank);
        let id = self.all.next_key();
        self.ids.insert(Arc::clone(&name), id);
        let factor = record.factor().unwrap_or_else(|| self.settings.first_factor(&name));
        self.all.push(Account {
            group: self.settings.groups.group_of(&name),
            priority: record.real_priority() * factor,
            factor,
            floor: record.floor(),
            ceiling: record.ceiling(),
            ceiling_source: CeilingSource::Ceiling { held_elsewhere: 0 },
            usage: Usage {
                uncharged: record.number(Field::UnchargedTime),
                weighted_uncharged: record.number(Field::WeightedUnchargedTime),
                ..Usage::default()
            },
            held_elsewhere: 0.0,
            promised: 0.0,
            share: None,
            matched: false,
            has_recent_match: false,
            name,
        });
        id
    }
}

impl Index<AccountId> for Accounts {
    type Output = Account;

    fn index(&self, id: AccountId) -> &Account {
        &self.all[id]
    }
}

impl IndexMut<AccountId> for Accounts {
    fn index_mut(&mut self, id: AccountId) -> &mut Account {
        &mut self.all[id]
    }
}
