//! When a slot's jobs will have ended, and so when it has room for another.

use classad::{Context, Value};
use foldhash::HashMap;

use super::{JobSize, RunTimes};
use crate::pool::attributes::slot_ad;
use crate::pool::{CyclePool, Resource, Resources, Slot, SlotId};

/// A job on a slot, or a claim that is about to have one.
#[derive(Debug, Clone, Default)]
pub struct TimelineJob {
    /// The static or dynamic slot that it runs in, once the collector shows that.
    pub slot: Option<SlotId>,
    /// The name that is charged; empty if the collector does not show it yet.
    pub submitter: String,
    /// What it holds. Devices are only counted.
    pub resources: Resources,
    /// In Unix seconds.
    pub start: i64,
    /// In seconds, if it is known.
    pub limit: Option<i64>,
    /// When it will have ended, by its limit or else by alike jobs. `None` if that is unknown.
    pub ends_by: Option<i64>,
    /// Its match was for one job. Otherwise the schedd may start another under the claim, within `CLAIM_WORKLIFE`.
    pub is_last_on_claim: bool,
}

/// A partitionable or static slot over time, if no further job starts on it.
#[derive(Debug, Clone, Default)]
pub struct Timeline {
    /// What nobody holds now.
    pub free: Resources,
    /// In no order.
    pub jobs: Vec<TimelineJob>,
}

/// Gives the [`Timeline`] of any of a cycle's slots.
pub struct Timelines<'a> {
    pool: &'a CyclePool,
    run_times: &'a RunTimes,
    /// By their partitionable slot.
    dynamic_slots: HashMap<SlotId, Vec<SlotId>>,
}

impl Timeline {
    /// Of a static slot, or of a partitionable one with these `dynamic_slots`. It is as the collector shows the slot, so
    /// without this cycle's matches or pending ones.
    pub fn new(id: SlotId, dynamic_slots: &[SlotId], pool: &CyclePool, run_times: &RunTimes, cx: &dyn Context) -> Self {
        let reader = JobReader { pool, run_times, cx };
        let slot = pool.slot(id);
        let present = Resources::of_slot(slot.ad(), cx);
        let free: Resources = present.iter().map(|each| Resource::new(each.name.clone(), each.amount)).collect();
        if slot.is_partitionable() {
            return Self { jobs: reader.jobs_within(slot, dynamic_slots, &free), free };
        }
        let mut timeline = Self { free: free.clone(), jobs: Vec::new() };
        if slot.is_in_use() {
            timeline.add(reader.job_on(id, free));
        }
        timeline
    }

    /// What is free at that time. A job whose end is unknown still holds its part.
    pub fn free_at(&self, time: i64) -> Resources {
        let ended = self.jobs.iter().filter(|job| job.ends_by.is_some_and(|end| end <= time));
        ended.fold(self.free.clone(), |free, job| free.plus(&job.resources))
    }

    /// The first time from `now` on at which so much is free. `None` if it never is, or only after an unknown end.
    pub fn room_at(&self, needed: &Resources, now: i64) -> Option<i64> {
        let mut ends: Vec<_> = self.jobs.iter().filter_map(|job| Some((job.ends_by?, &job.resources))).collect();
        ends.sort_by_key(|(end, _)| *end);
        let mut free = self.free.clone();
        let mut time = now;
        for (end, resources) in ends {
            if free.covers(needed) {
                break;
            }
            free = free.plus(resources);
            time = time.max(end);
        }
        free.covers(needed).then_some(time)
    }

    /// Takes in a job that starts on what is free.
    pub fn add(&mut self, job: TimelineJob) {
        self.free = std::mem::take(&mut self.free).minus(&job.resources);
        self.jobs.push(job);
    }
}

impl<'a> Timelines<'a> {
    /// Evaluates nothing yet.
    pub fn new(pool: &'a CyclePool, run_times: &'a RunTimes) -> Self {
        let mut dynamic_slots: HashMap<SlotId, Vec<SlotId>> = HashMap::default();
        for (id, each) in &pool.slots {
            if let Some(parent) = each.slot.parent() {
                dynamic_slots.entry(parent).or_default().push(*id);
            }
        }
        Self { pool, run_times, dynamic_slots }
    }

    /// Those that the collector shows of a partitionable slot.
    pub fn dynamic_slots(&self, parent: &Slot) -> &[SlotId] {
        self.dynamic_slots.get(&parent.id()).map_or(&[], Vec::as_slice)
    }

    /// Of a static or a partitionable slot.
    pub fn of(&self, id: SlotId, cx: &dyn Context) -> Timeline {
        Timeline::new(id, self.dynamic_slots(self.pool.slot(id)), self.pool, self.run_times, cx)
    }
}

struct JobReader<'a> {
    pool: &'a CyclePool,
    run_times: &'a RunTimes,
    cx: &'a dyn Context,
}

impl JobReader<'_> {
    /// The parent's `Child...` lists agree with what it has `free`, which its dynamic slots' own ads may not yet.
    fn jobs_within(&self, parent: &Slot, shown: &[SlotId], free: &Resources) -> Vec<TimelineJob> {
        let cx = self.cx;
        if slot_ad::CHILD_NAME.get(parent.ad()).is_none() {
            let held = |id: SlotId| Resources::of_slot(self.pool.slot(id).ad(), cx);
            return shown.iter().map(|id| self.job_on(*id, held(*id))).collect();
        }
        let ids: HashMap<&str, SlotId> = shown.iter().map(|id| (self.pool.slot(*id).name(), *id)).collect();
        let list_of = |resource: &Resource| parent.ad().evaluate(format!("Child{}", resource.name), None, cx);
        let lists: Vec<Value> = free.iter().map(list_of).collect();
        let job = |(position, name): (usize, &Value)| {
            let held = |(resource, list): (&Resource, &Value)| {
                let amount = if let Value::List(amounts) = list { amounts.get(position) } else { None };
                Resource::new(resource.name.clone(), amount.and_then(Value::as_number).unwrap_or(0.0))
            };
            let resources = free.iter().zip(&lists).map(held).collect();
            match name.as_str().and_then(|name| ids.get(name)) {
                Some(id) => self.job_on(*id, resources),
                None => TimelineJob { resources, start: cx.now(), ..TimelineJob::default() },
            }
        };
        slot_ad::CHILD_NAME.list(parent.ad(), cx).iter().enumerate().map(job).collect()
    }

    fn job_on(&self, id: SlotId, resources: Resources) -> TimelineJob {
        let cx = self.cx;
        let slot = self.pool.slot(id);
        let submitter = slot.charged_to().unwrap_or_default();
        let known = self.run_times.running.get(&id);
        let limit = known.and_then(|known| known.limit);
        let start = slot_ad::JOB_START.integer(slot.ad(), cx).filter(|start| *start > 0 && slot.runs_a_job());
        let end = |start| self.run_times.end(submitter, JobSize::of_slot(slot), start, limit, cx.now());
        TimelineJob {
            slot: Some(id),
            submitter: submitter.to_owned(),
            resources,
            start: start.unwrap_or(cx.now()),
            limit,
            ends_by: start.and_then(end),
            is_last_on_claim: known.is_some_and(|known| known.is_last_on_claim),
        }
    }
}
