//! Who uses the pool, against what they are entitled to and want; and why the rest of it is idle.
//!
//! `slots` sorts the capacity into what runs jobs, what is idle for a reason of its own, and what is free. `waiting` has
//! the idle jobs with their sizes, and `unused` sets those against the free slots. A [`Meter`] follows the cycles.

mod accounts;
mod cause;
mod meter;
mod quantity;
mod slots;
mod subpools;
mod unused;
mod waiting;

use std::collections::BTreeMap;

pub use cause::IdleCause;
pub use meter::{Meter, Reading};
pub use quantity::Quantity;

use super::{Category, Effort};
use crate::cycle::{Record, RecordedSubpool};

/// How the pool stood at one time, or on average over some time.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Sample {
    /// When the cycle began, in Unix seconds.
    pub time: i64,
    pub subpools: Vec<SubpoolSample>,
}

/// One subpool's part of a [`Sample`].
#[derive(Debug, Clone, Default, PartialEq)]
pub struct SubpoolSample {
    pub name: String,
    /// What runs jobs.
    pub used: Quantity,
    /// All the rest.
    pub idle: BTreeMap<IdleCause, Quantity>,
    /// Those whose jobs run or wait here.
    pub users: BTreeMap<String, Account>,
    /// Those with such jobs, or a quota. Each includes its subgroups, but `<none>` has only those in no group.
    pub groups: BTreeMap<String, Account>,
}

/// What a user or a group has, is due and wants.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Account {
    /// The slots that run its jobs.
    pub usage: Quantity,
    /// A user's fair share, or a group's quota. Those are weights; the cores and GPUs are the same part of the subpool's.
    pub entitlement: Quantity,
    /// Its usage, and what its idle jobs ask for.
    pub demand: Quantity,
    /// What it is entitled to, wants, and does not have.
    pub shortfall: Quantity,
    /// Its idle jobs, by cause.
    pub waiting: BTreeMap<Category, f64>,
}

/// How the pool stands after a cycle. If jobs are left idle, that costs as much as `why` for the pool.
pub fn sample(record: &Record) -> Sample {
    Meter::default().sample(record, Effort::Replayed).0
}

impl SubpoolSample {
    fn empty(subpool: &RecordedSubpool) -> Self {
        Self { name: subpool.name.to_string(), ..Self::default() }
    }

    /// All its slots.
    pub fn capacity(&self) -> Quantity {
        self.used + self.idle.values().copied().sum()
    }

    fn add_idle(&mut self, cause: IdleCause, amount: Quantity) {
        if !amount.is_nothing() {
            *self.idle.entry(cause).or_default() += amount;
        }
    }
}

/// Each change also sets what follows from it.
impl Account {
    fn add_usage(&mut self, amount: Quantity) {
        self.usage += amount;
        self.add_demand(amount);
    }

    fn add_demand(&mut self, amount: Quantity) {
        self.demand += amount;
        self.set_entitlement(self.entitlement);
    }

    fn set_entitlement(&mut self, entitlement: Quantity) {
        self.entitlement = entitlement;
        self.shortfall = self.entitlement.min(self.demand).beyond(self.usage);
    }
}
