//! Claims and their jobs beginning and ending, as the slots' ads show it from one cycle to the next.
//!
//! Most jobs start with no match, on a reused claim or on a partitionable slot's leftovers, so only the slots tell of
//! them. A job that begins and ends between two cycles is never seen.

use std::sync::Arc;

use classad::Context;
use foldhash::HashMap;

use crate::pool::attributes::{KnownAttribute, WhenAdvertised, slot_ad};
use crate::pool::{
    AdRevision, ClaimDigest, CyclePool, CycleSlot, IdVec, JobId, Slot, SlotId, State, Submitter, SubmitterId,
};

/// How many seconds the collector may be behind a startd, so that what a cycle saw had ended already.
const LONGEST_LAG: i64 = 5;

/// What a claim holds.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct ClaimSize {
    pub cores: f64,
    /// In MiB.
    pub memory: f64,
    pub gpus: f64,
    /// The slot weight at which it is charged.
    pub weight: f64,
}

/// A slot, for as long as one submitter holds it under one claim id. Times are Unix seconds.
#[derive(Debug, Clone, PartialEq)]
pub struct Claim {
    pub slot: SlotId,
    pub slot_name: Box<str>,
    pub subpool: Arc<str>,
    /// Who is charged.
    pub submitter: Box<str>,
    pub size: ClaimSize,
    pub start: i64,
}

/// Which job of which queue.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GlobalJob {
    pub schedd: Box<str>,
    pub id: JobId,
    /// `QDate`, unless `GLOBAL_JOB_ID_WITH_TIME` is off.
    pub submitted: Option<i64>,
}

/// One run of a job.
#[derive(Debug, Clone, PartialEq)]
pub struct StartedJob {
    pub claim: Arc<Claim>,
    /// `None` if the slot does not say.
    pub job: Option<GlobalJob>,
    pub start: i64,
}

/// How a run ended, as far as its slot shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// The job completed, or was removed or held. An eviction that no cycle saw under way looks the same.
    Left,
    /// Its slot was seen in the state `Preempting`, or was matched with another job.
    Preempted,
    /// The collector no longer lists its machine, so it may have run on.
    Vanished,
}

/// A claim or a job that is over.
#[derive(Debug, Clone, PartialEq)]
pub struct Ended<T> {
    pub what: Arc<T>,
    /// By the slot's own times where it has any, and otherwise when the cycle saw it.
    pub end: i64,
    pub ending: Ending,
}

/// What one cycle found changed. In the first, all that runs is new.
#[derive(Debug, Clone, Default)]
pub struct ClaimChanges {
    pub new_claims: Vec<Arc<Claim>>,
    pub new_jobs: Vec<Arc<StartedJob>>,
    pub ended_claims: Vec<Ended<Claim>>,
    pub ended_jobs: Vec<Ended<StartedJob>>,
}

/// The claims that the last cycle saw.
#[derive(Debug, Default)]
pub struct ClaimWatch {
    slots: HashMap<SlotId, Watched>,
    last_cycle: i64,
    /// By submitter, the jobs that have left, and that one of its ads may still count as idle.
    left: HashMap<Box<str>, Vec<Arc<StartedJob>>>,
}

#[derive(Debug)]
struct Watched {
    revision: AdRevision,
    parent: Option<SlotId>,
    digest: Option<ClaimDigest>,
    /// `EnteredCurrentState` and `JobStart` as the ad has them, which tell the claim and the job from the next.
    entered_state: Option<i64>,
    job_start: Option<i64>,
    is_preempting: bool,
    claim: Arc<Claim>,
    job: Option<Arc<StartedJob>>,
}

impl ClaimWatch {
    /// The job that runs on a slot.
    pub fn job_on(&self, slot: SlotId) -> Option<&Arc<StartedJob>> {
        self.slots.get(&slot)?.job.as_ref()
    }

    /// All that runs, for one who has missed its beginning.
    pub fn as_new(&self) -> ClaimChanges {
        ClaimChanges {
            new_claims: self.slots.values().map(|each| Arc::clone(&each.claim)).collect(),
            new_jobs: self.slots.values().filter_map(|each| each.job.clone()).collect(),
            ..ClaimChanges::default()
        }
    }

    /// The slot's job is to make way. That is often over before the next cycle.
    pub(crate) fn note_preemption(&mut self, slot: SlotId) {
        if let Some(watched) = self.slots.get_mut(&slot) {
            watched.is_preempting = true;
        }
    }

    /// For each submitter ad, how many jobs have started after it and have left again. `changes` are this cycle's.
    pub(crate) fn left_since_ads(&mut self, pool: &CyclePool, changes: &ClaimChanges) -> IdVec<SubmitterId, i64> {
        for Ended { what, .. } in changes.ended_jobs.iter().filter(|each| each.ending == Ending::Left) {
            self.left.entry(what.claim.submitter.clone()).or_default().push(Arc::clone(what));
        }
        let mut earlier = std::mem::take(&mut self.left);
        let count = |submitter: &Submitter| {
            let Some((jobs, advertised)) = earlier.get_mut(submitter.name.as_str()).zip(submitter.advertised_at) else {
                return 0;
            };
            let is_counted_idle = |started: &mut Arc<StartedJob>| {
                let schedd = started.job.as_ref().map(|job| &*job.schedd);
                started.start > advertised && schedd == submitter.schedd_name.as_deref()
            };
            let kept = self.left.entry(submitter.name.as_str().into()).or_default();
            let before = kept.len();
            kept.extend(jobs.extract_if(.., is_counted_idle));
            (kept.len() - before) as i64
        };
        pool.submitters.iter().map(count).collect()
    }

    /// Compares the pool with that of the last call. Only the ads that have changed are read.
    pub(crate) fn observe(&mut self, pool: &CyclePool, now: i64) -> ClaimChanges {
        let mut observer = Observer { pool, earliest: self.last_cycle - LONGEST_LAG, now, changes: Default::default() };
        let mut in_use = 0;
        for (id, each) in pool.slots.iter().filter(|(_, each)| each.slot.is_in_use()) {
            in_use += 1;
            if self.slots.get(id).is_none_or(|watched| watched.revision != each.slot.revision()) {
                let watched = observer.follow(*id, each, self.slots.remove(id));
                self.slots.insert(*id, watched);
            }
        }
        if self.slots.len() > in_use {
            let is_free = |id: &SlotId, _: &mut Watched| pool.slots.get(id).is_none_or(|each| !each.slot.is_in_use());
            let mut freed: Vec<_> = self.slots.extract_if(is_free).collect();
            // What is learnt from these must not depend on the order of a hash table.
            freed.sort_unstable_by_key(|(id, _)| *id);
            for (id, watched) in freed {
                observer.end_claim(id, watched);
            }
        }
        self.last_cycle = now;
        observer.changes
    }
}

/// One comparison.
struct Observer<'a> {
    pool: &'a CyclePool,
    /// Whatever has ended has done so between this time and `now`.
    earliest: i64,
    now: i64,
    changes: ClaimChanges,
}

impl Observer<'_> {
    fn follow(&mut self, id: SlotId, each: &CycleSlot, mut before: Option<Watched>) -> Watched {
        let slot = &*each.slot;
        if let Some(replaced) = before.take_if(|before| !before.is_claim_of(slot)) {
            self.end_claim(id, replaced);
        }
        let mut watched = before.unwrap_or_else(|| self.begin_claim(id, each));
        let job = global_job(slot, &WhenAdvertised(slot.ad()));
        let job_start = slot.job_start();
        let goes_on = |running: &StartedJob| slot.runs_a_job() && running.job == job && watched.job_start == job_start;
        if let Some(what) = watched.job.take_if(|running| !goes_on(running)) {
            let next = if slot.runs_a_job() { job_start } else { slot.last_heard_from() };
            let end = self.end_at(next).max(what.start);
            self.changes.ended_jobs.push(Ended { what, end, ending: watched.ending() });
        }
        if watched.job.is_none() && slot.runs_a_job() {
            let started = StartedJob { claim: Arc::clone(&watched.claim), job, start: self.start_at(job_start) };
            self.changes.new_jobs.push(Arc::clone(watched.job.insert(Arc::new(started))));
        }
        Watched { revision: slot.revision(), job_start, is_preempting: slot.state() == State::Preempting, ..watched }
    }

    fn begin_claim(&mut self, id: SlotId, each: &CycleSlot) -> Watched {
        let slot = &*each.slot;
        let entered_state = time(slot, &slot_ad::ENTERED_CURRENT_STATE);
        let memory = slot_ad::MEMORY.number(slot.ad(), &WhenAdvertised(slot.ad())).unwrap_or(0.0);
        // A slot that is `Preempting` entered that state after its job began.
        let start = entered_state.into_iter().chain(slot.job_start()).min();
        let claim = Arc::new(Claim {
            slot: id,
            slot_name: slot.name().into(),
            subpool: Arc::clone(&self.pool.subpools[each.subpool]),
            submitter: slot.charged_to().unwrap_or_default().into(),
            size: ClaimSize { cores: slot.cores().unwrap_or(1.0), memory, gpus: slot.gpus(), weight: each.weight },
            start: self.start_at(start),
        });
        self.changes.new_claims.push(Arc::clone(&claim));
        Watched {
            revision: slot.revision(),
            parent: slot.parent(),
            digest: slot.claim(),
            entered_state,
            job_start: None,
            is_preempting: false,
            claim,
            job: None,
        }
    }

    fn end_claim(&mut self, id: SlotId, watched: Watched) {
        let parent = watched.parent.and_then(|parent| self.pool.slots.get(&parent));
        let (stated, ending) = match (self.pool.slots.get(&id), parent) {
            (Some(same), _) => (time(&same.slot, &slot_ad::ENTERED_CURRENT_STATE), watched.ending()),
            // A partitionable slot reports as soon as it has taken a dynamic one back.
            (None, Some(parent)) => (parent.slot.last_heard_from(), watched.ending()),
            (None, None) => (None, Ending::Vanished),
        };
        let end = self.end_at(stated);
        self.changes.ended_jobs.extend(watched.job.map(|what| Ended { end: end.max(what.start), what, ending }));
        self.changes.ended_claims.push(Ended { end: end.max(watched.claim.start), what: watched.claim, ending });
    }

    fn start_at(&self, stated: Option<i64>) -> i64 {
        stated.map_or(self.now, |time| time.min(self.now))
    }

    /// A time that contradicts the cycles is from a clock that differs from ours.
    fn end_at(&self, stated: Option<i64>) -> i64 {
        stated.filter(|time| (self.earliest..=self.now).contains(time)).unwrap_or(self.now)
    }
}

impl Watched {
    fn is_claim_of(&self, slot: &Slot) -> bool {
        let has_stayed =
            || slot.state() == State::Preempting || time(slot, &slot_ad::ENTERED_CURRENT_STATE) == self.entered_state;
        slot.charged_to().unwrap_or_default() == &*self.claim.submitter
            && slot.claim() == self.digest
            && (self.digest.is_some() || has_stayed())
    }

    fn ending(&self) -> Ending {
        if self.is_preempting { Ending::Preempted } else { Ending::Left }
    }
}

fn time(slot: &Slot, attribute: &KnownAttribute) -> Option<i64> {
    attribute.integer(slot.ad(), &WhenAdvertised(slot.ad())).filter(|time| *time > 0)
}

/// From `GlobalJobId`, which is `schedd#12.0#QDate`. A simulated job may have none.
pub(crate) fn global_job(slot: &Slot, cx: &dyn Context) -> Option<GlobalJob> {
    let text = |attribute: &KnownAttribute| attribute.string(slot.ad(), cx);
    let Some(global) = text(&slot_ad::GLOBAL_JOB_ID) else {
        let id = text(&slot_ad::JOB_ID)?.parse().ok()?;
        return Some(GlobalJob { schedd: text(&slot_ad::REMOTE_SCHEDD_NAME)?.into(), id, submitted: None });
    };
    let mut parts = global.split('#');
    Some(GlobalJob {
        schedd: parts.next()?.into(),
        id: parts.next()?.parse().ok()?,
        submitted: parts.next().and_then(|time| time.parse::<u32>().ok()).map(i64::from),
    })
}

#[cfg(test)]
#[path = "../../tests/unit/engine/claims.rs"]
mod tests;
