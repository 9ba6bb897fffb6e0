//! Following the pool from cycle to cycle.

use std::sync::Arc;

use foldhash::HashMap;

use super::slots::{Capacity, size_of, user_of};
use super::unused::{Unused, by_subpool};
use super::waiting::Autoclusters;
use super::{IdleCause, Quantity, Sample, SubpoolSample, accounts};
use crate::cycle::Record;
use crate::explain::shares::Sharing;
use crate::explain::summary::{refine, unmatched};
use crate::explain::{Effort, RequestVerdict, requests};
use crate::pool::{IdVec, SlotId, SubpoolId};

/// Takes samples of cycles, of every one or only of some. It keeps no ad alive.
#[derive(Debug, Default)]
pub struct Meter {
    last: Option<Sample>,
    /// The slots that ran a job at the last reading.
    running: HashMap<SlotId, RunningSlot>,
    autoclusters: Autoclusters,
    /// What the last replay found of the free slots, if jobs waited then.
    replayed_causes: Option<IdVec<SubpoolId, SubpoolSample>>,
}

/// What a [`Meter`] makes of a cycle.
#[derive(Debug, Clone)]
pub struct Reading {
    /// How the pool stands after it.
    pub now: Sample,
    /// The time of the reading before it, or else its own.
    pub from: i64,
    /// How the pool stood on average since then. Jobs begin and end when their slots' ads say.
    pub mean: Sample,
    /// Why its jobs stayed idle.
    pub verdicts: Vec<RequestVerdict>,
}

#[derive(Debug)]
struct RunningSlot {
    parent: Option<SlotId>,
    subpool: Arc<str>,
    user: Box<str>,
    size: Quantity,
}

/// A user's usage has risen or fallen.
struct Change {
    subpool: Arc<str>,
    user: Box<str>,
    amount: Quantity,
    /// When, if an ad tells.
    time: Option<i64>,
}

impl Meter {
    /// With [`Effort::AsRecorded`] no `Requirements` are evaluated, and the causes that the last replay found stand in.
    pub fn read(&mut self, record: &Record, effort: Effort) -> Reading {
        let (now, verdicts) = self.sample(record, effort);
        let changes = self.follow_jobs(record);
        let Some(mut mean) = self.last.replace(now.clone()).filter(|last| last.time < now.time) else {
            return Reading { from: now.time, mean: now.clone(), now, verdicts };
        };
        let from = std::mem::replace(&mut mean.time, now.time);
        for sample in &mut mean.subpools {
            let Some(id) = record.subpools.position(|subpool| *subpool.name == sample.name) else { continue };
            let mut rise = Quantity::default();
            for change in changes.iter().filter(|change| change.subpool == record.subpools[id].name) {
                // An ad that is older than the last reading is not what has changed, or its clock is wrong.
                let Some(time) = change.time.filter(|time| (from..now.time).contains(time)) else { continue };
                let amount = change.amount * ((now.time - time) as f64 / (now.time - from) as f64);
                sample.change_accounts(&record.subpools[id], &change.user, |account| account.add_usage(amount));
                rise += amount;
            }
            sample.shift_to_used(rise, &now.subpools[usize::from(id)]);
        }
        Reading { now, from, mean, verdicts }
    }

    pub(super) fn sample(&mut self, record: &Record, effort: Effort) -> (Sample, Vec<RequestVerdict>) {
        let sharing = &Sharing::of(record);
        let mut capacity = Capacity::of(record);
        let mut unmatched = unmatched(sharing, |_| true);
        let mut replayed = None;
        match effort {
            Effort::AsRecorded => self.autoclusters.refine(record, &mut unmatched),
            Effort::Replayed => {
                let recorded = unmatched.iter().map(|each| each.category).collect();
                replayed = refine(sharing, &mut unmatched);
                let afresh = replayed.as_mut().map(|it| Autoclusters::after_replay(it, &unmatched, recorded));
                self.autoclusters = afresh.unwrap_or_default();
            }
        }
        let waiting = self.autoclusters.waiting(sharing, &unmatched, &capacity);
        if effort == Effort::Replayed || unmatched.is_empty() {
            self.replayed_causes = None;
        }

        let free = std::mem::take(&mut capacity.free);
        let mut subpools = match &self.replayed_causes {
            Some(earlier) => {
                let like = |(subpool, free)| SubpoolSample::empty(subpool).with_idle_like(earlier, free);
                record.subpools.iter().zip(by_subpool(record, &free)).map(like).collect()
            }
            None => {
                let mut unused = Unused::new(record, free, &waiting);
                if let Some(replayed) = &mut replayed {
                    unused.examine(replayed);
                }
                let explained = unused.finish(record);
                self.replayed_causes = replayed.map(|_| explained.clone());
                explained
            }
        };
        for (sample, own) in subpools.iter_mut().zip(&capacity.subpools) {
            for (cause, amount) in &own.withheld {
                sample.add_idle(*cause, *amount);
            }
        }
        accounts::add_to(&mut subpools, record, &capacity, &waiting);
        (Sample { time: record.start, subpools: subpools.into() }, requests::verdicts(sharing, &unmatched))
    }

    /// The jobs that have begun and ended since the last reading.
    fn follow_jobs(&mut self, record: &Record) -> Vec<Change> {
        let slots = &record.pool.slots;
        let mut changes = Vec::new();
        self.running.retain(|id, earlier| {
            let present = slots.get(id);
            let goes_on = present.is_some_and(|each| {
                user_of(each) == Some(&earlier.user)
                    && size_of(each) == earlier.size
                    && record.pool.subpools[each.subpool] == earlier.subpool
            });
            if !goes_on {
                // A dynamic slot's resources go back to its parent, which then sends a new ad.
                let witness = present.or_else(|| slots.get(&earlier.parent?));
                let time = witness.and_then(|each| each.slot.last_heard_from());
                changes.push(Change {
                    subpool: Arc::clone(&earlier.subpool),
                    user: std::mem::take(&mut earlier.user),
                    amount: earlier.size * -1.0,
                    time,
                });
            }
            goes_on
        });
        for (id, each) in slots {
            let Some(user) = user_of(each) else { continue };
            self.running.entry(*id).or_insert_with(|| {
                let size = size_of(each);
                let subpool = Arc::clone(&record.pool.subpools[each.subpool]);
                let time = each.slot.last_heard_from();
                changes.push(Change { subpool: Arc::clone(&subpool), user: user.into(), amount: size, time });
                RunningSlot { parent: each.slot.parent(), subpool, user: user.into(), size }
            });
        }
        changes
    }
}

impl SubpoolSample {
    /// Divides `free` among the causes as its namesake's idle capacity was `earlier`.
    fn with_idle_like(mut self, earlier: &IdVec<SubpoolId, Self>, free: Quantity) -> Self {
        let mut left = free;
        if let Some(earlier) = earlier.iter().find(|earlier| earlier.name == self.name) {
            for (cause, amount) in &earlier.idle {
                let part = free.in_proportion(*amount, earlier.capacity());
                self.add_idle(*cause, part);
                left -= part;
            }
        }
        self.add_idle(IdleCause::Unknown, left);
        self
    }

    /// Has `rise` more in use, which may be negative. That comes from the causes that have shrunk by the time of `later`,
    /// and what is no longer used goes to those that have grown.
    fn shift_to_used(&mut self, rise: Quantity, later: &Self) {
        let of = |sample: &Self, cause| sample.idle.get(&cause).copied().unwrap_or_default();
        let growth = IdleCause::ALL.map(|cause| of(later, cause).beyond(of(self, cause)));
        let shrinkage = IdleCause::ALL.map(|cause| of(self, cause).beyond(of(later, cause)));
        let all_growth: Quantity = growth.into_iter().sum();
        let all_shrinkage: Quantity = shrinkage.into_iter().sum();
        let taken = rise.beyond(Quantity::default()).min(all_shrinkage);
        let freed = Quantity::default().beyond(rise);
        let mut unplaced = freed;
        for ((cause, growth), shrinkage) in IdleCause::ALL.into_iter().zip(growth).zip(shrinkage) {
            let added = freed.in_proportion(growth, all_growth);
            unplaced -= added;
            self.add_idle(cause, added - taken.in_proportion(shrinkage, all_shrinkage));
        }
        // One job has ended, and the next has begun since.
        self.add_idle(IdleCause::Matched, unplaced);
        self.idle.retain(|_, amount| !amount.is_nothing());
        self.used += rise;
    }
}
