//! Following the pool from cycle to cycle.

use foldhash::HashMap;

use super::slots::{Capacity, size_of, user_of};
use super::unused::Unused;
use super::waiting::Autoclusters;
use super::{IdleCause, Quantity, Sample, SubpoolSample};
use crate::cycle::Record;
use crate::explain::Effort;
use crate::explain::shares::Sharing;
use crate::explain::summary::{refine, unmatched};
use crate::pool::SlotId;

/// Takes samples of cycles, of every one or only of some. It keeps no ad alive.
#[derive(Debug, Default)]
pub struct Meter {
    last: Option<Sample>,
    /// The slots that ran a job at the last reading.
    running: HashMap<SlotId, RunningSlot>,
    autoclusters: Autoclusters,
    /// What the last replay found of the free slots, if jobs waited then.
    replayed_causes: Option<SubpoolSample>,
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
}

#[derive(Debug)]
struct RunningSlot {
    parent: Option<SlotId>,
    user: Box<str>,
    size: Quantity,
}

/// A user's usage has risen or fallen.
struct Change {
    user: Box<str>,
    amount: Quantity,
    /// When, if an ad tells.
    time: Option<i64>,
}

impl Meter {
    /// With [`Effort::AsRecorded`] no `Requirements` are evaluated, and the causes that the last replay found stand in.
    pub fn read(&mut self, record: &Record, effort: Effort) -> Reading {
        let now = self.sample(record, effort);
        let changes = self.follow_jobs(record);
        let Some(mut mean) = self.last.replace(now.clone()).filter(|last| last.time < now.time) else {
            return Reading { from: now.time, mean: now.clone(), now };
        };
        let from = std::mem::replace(&mut mean.time, now.time);
        let subpool = &mut mean.subpools[0];
        let mut rise = Quantity::default();
        for change in changes {
            // An ad that is older than the last reading is not what has changed, or its clock is wrong.
            let time = change.time.filter(|time| (from..=now.time).contains(time)).unwrap_or(now.time);
            let amount = change.amount * ((now.time - time) as f64 / (now.time - from) as f64);
            subpool.change_accounts(record, &change.user, |account| account.add_usage(amount));
            rise += amount;
        }
        subpool.shift_to_used(rise, &now.subpools[0]);
        Reading { now, from, mean }
    }

    pub(super) fn sample(&mut self, record: &Record, effort: Effort) -> Sample {
        let sharing = &Sharing::of(record);
        let mut capacity = Capacity::of(record);
        let mut unmatched = unmatched(sharing, |_| true);
        let mut replayed = None;
        match effort {
            Effort::AsRecorded => self.autoclusters.refine(record, &mut unmatched),
            Effort::Replayed => {
                let recorded = unmatched.iter().map(|each| each.category).collect();
                replayed = refine(sharing, &mut unmatched);
                self.autoclusters = Autoclusters::after_replay(record, &unmatched, recorded);
            }
        }
        let waiting = self.autoclusters.waiting(sharing, &unmatched, &capacity);
        if effort == Effort::Replayed || unmatched.is_empty() {
            self.replayed_causes = None;
        }

        let mut subpool = SubpoolSample { name: "default".into(), ..SubpoolSample::default() };
        let free = std::mem::take(&mut capacity.free);
        if let Some(earlier) = &self.replayed_causes {
            subpool.add_idle_like(earlier, free.values().copied().sum());
        } else {
            let mut unused = Unused::new(free, &waiting);
            if let Some(replayed) = &mut replayed {
                unused.examine(replayed);
            }
            for (cause, amount) in unused.finish(record.is_complete) {
                subpool.add_idle(cause, amount);
            }
            self.replayed_causes = replayed.map(|_| subpool.clone());
        }
        for (cause, amount) in &capacity.withheld {
            subpool.add_idle(*cause, *amount);
        }
        subpool.used = capacity.running.values().map(|running| running.size).sum();
        subpool.add_accounts(sharing, &capacity, &waiting);
        Sample { time: record.start, subpools: vec![subpool] }
    }

    /// The jobs that have begun and ended since the last reading.
    fn follow_jobs(&mut self, record: &Record) -> Vec<Change> {
        let slots = &record.pool.slots;
        let mut changes = Vec::new();
        self.running.retain(|id, earlier| {
            let present = slots.get(id);
            let goes_on =
                present.is_some_and(|each| user_of(each) == Some(&earlier.user) && size_of(each) == earlier.size);
            if !goes_on {
                // A dynamic slot's resources go back to its parent, which then sends a new ad.
                let witness = present.or_else(|| slots.get(&earlier.parent?));
                let time = witness.and_then(|each| each.slot.last_heard_from());
                changes.push(Change { user: std::mem::take(&mut earlier.user), amount: earlier.size * -1.0, time });
            }
            goes_on
        });
        for (id, each) in slots {
            let Some(user) = user_of(each) else { continue };
            self.running.entry(*id).or_insert_with(|| {
                let size = size_of(each);
                changes.push(Change { user: user.into(), amount: size, time: each.slot.last_heard_from() });
                RunningSlot { parent: each.slot.parent(), user: user.into(), size }
            });
        }
        changes
    }
}

impl SubpoolSample {
    /// Divides `free` among the causes as the idle capacity of `earlier` was.
    fn add_idle_like(&mut self, earlier: &Self, free: Quantity) {
        let mut left = free;
        for (cause, amount) in &earlier.idle {
            let part = free.in_proportion(*amount, earlier.capacity());
            self.add_idle(*cause, part);
            left -= part;
        }
        self.add_idle(IdleCause::Unknown, left);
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
