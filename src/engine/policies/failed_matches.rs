//! Keeping a job from a slot with which it is matched again and again, and never starts.
//!
//! The negotiator is not told why a claim fails, so it cannot tell at first whether the job or the slot is at fault. It
//! parts the two, and blames one only when that one has failed with many others.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::policy::{Actions, AttemptView, CycleEnd, CycleStart, Policy};
use crate::fairshare::{Accountant, Notes};
use crate::matching::Mark;
use crate::pending::{ClaimOutcome, QueuedJob};
use crate::pool::stored_ad::{from_note, to_note};
use crate::pool::{CyclePool, FailedJob, Outcome, Request, SlotId, SlotRestriction, Submitter};

/// What its keys in the accountant's file begin with.
const NOTES: &str = "Failed";

/// A job is kept from a slot after this many failures there.
const FAILURES_ON_ONE_SLOT: u32 = 3;
/// A job is kept from all slots once it has failed on this many machines. A few broken ones must not be enough.
const MACHINES_THAT_BLAME_A_JOB: usize = 5;
/// A slot is kept from all jobs once this many submitters have failed on it, or this many jobs have then started
/// elsewhere. One user's broken jobs are never enough.
const OTHERS_THAT_BLAME_A_SLOT: usize = 3;

const JOB_ON_SLOT: Intervals = Intervals { first: 60, longest: 3600 };
const JOB_ON_ALL_SLOTS: Intervals = Intervals { first: 20, longest: 900 };
const SLOT_FOR_ALL_JOBS: Intervals = Intervals { first: 60, longest: 900 };

/// Failures are forgotten this many seconds after the last, which is well above the longest interval.
const MEMORY: i64 = 4 * 3600;
/// An outage can fail every match, and each cycle goes through all records. Beyond these, further failures are not counted.
const MOST_REMEMBERED: usize = 2000;
const MOST_SLOTS_OF_A_JOB: usize = 200;

/// Seconds, doubling each time.
struct Intervals {
    first: i64,
    longest: i64,
}

/// How often something has been restricted, and until when.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct Backoff {
    times: u32,
    until: i64,
}

impl Backoff {
    /// Starts the next interval, unless one is running.
    fn start(&mut self, intervals: &Intervals, now: i64) {
        if self.running(now).is_none() {
            self.until = now.saturating_add((intervals.first << self.times.min(16)).min(intervals.longest));
            self.times = self.times.saturating_add(1);
        }
    }

    /// The end of the interval that is running. One that ends too late was started before the clock was set back.
    fn running(&self, now: i64) -> Option<i64> {
        (1..=JOB_ON_SLOT.longest).contains(&self.until.saturating_sub(now)).then_some(self.until)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct JobFailures {
    job: Arc<QueuedJob>,
    /// By the slot's name.
    slots: BTreeMap<String, FailuresOnSlot>,
    everywhere: Backoff,
    last: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct FailuresOnSlot {
    slot: SlotId,
    failures: u32,
    backoff: Backoff,
}

/// Since the slot was last claimed.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct SlotFailures {
    slot: SlotId,
    name: String,
    failures: u32,
    submitters: BTreeSet<String>,
    jobs_started_elsewhere: usize,
    backoff: Backoff,
    last: i64,
}

/// Unlike the other policies it lasts from cycle to cycle, since it is always on and may have thousands of notes.
#[derive(Debug, Default)]
pub(crate) struct FailedMatches {
    is_loaded: bool,
    now: i64,
    jobs: HashMap<Arc<QueuedJob>, JobFailures>,
    slots: BTreeMap<SlotId, SlotFailures>,
    /// Those whose notes are out of date.
    changed_jobs: HashSet<Arc<QueuedJob>>,
    changed_slots: HashSet<String>,
    /// The slots that are marked for the request being served.
    marked_for_request: Vec<SlotId>,
    /// What keeps that request from all slots.
    of_request: Option<SlotRestriction>,
}

impl Policy for &mut FailedMatches {
    fn begin_cycle(&mut self, _: Notes, start: &CycleStart<'_>, actions: &mut Actions) {
        let now = start.cx.now();
        self.now = now;
        self.marked_for_request.clear();
        self.forget(|last| now.abs_diff(last) >= MEMORY as u64);
        let restricted = self.slots.values().filter(|slot| slot.restriction(self.now).is_some());
        actions.marks.extend(restricted.map(|slot| (slot.slot, self.mark_for_all(slot.slot))));
    }

    fn hear_of_claim(&mut self, outcome: &ClaimOutcome, actions: &mut Actions) {
        if outcome.was_claimed { self.note_claim(outcome, actions) } else { self.note_failure(outcome, actions) }
    }

    fn begin_request(&mut self, request: &Request, submitter: &Submitter, actions: &mut Actions) {
        self.of_request = None;
        for slot in std::mem::take(&mut self.marked_for_request) {
            actions.marks.push((slot, self.mark_for_all(slot)));
        }
        if self.jobs.is_empty() {
            return;
        }
        let Some(job) = self.jobs.get(&QueuedJob::of(request, submitter)) else { return };
        self.of_request = job.restriction_everywhere(self.now);
        for (slot, restriction) in job.restrictions_on_slots(self.now) {
            actions.marks.push((slot, Mark { restriction: Some(Arc::new(restriction)), ..Mark::default() }));
            self.marked_for_request.push(slot);
        }
    }

    fn restriction_of_request(&self) -> Option<SlotRestriction> {
        self.of_request.clone()
    }

    fn hear(&mut self, _: &Outcome, _: &AttemptView<'_>, _: &mut Actions) {}

    fn end_cycle(&mut self, _: &CyclePool) -> CycleEnd {
        let mut end = CycleEnd::default();
        for job in self.jobs.values() {
            match job.restriction_everywhere(self.now) {
                Some(everywhere) => end.restrictions.push(everywhere),
                None => end.restrictions.extend(job.restrictions_on_slots(self.now).map(|(_, each)| each)),
            }
        }
        end.restrictions.extend(self.slots.values().filter_map(|slot| slot.restriction(self.now)));
        end.restrictions.sort();
        end
    }
}

impl FailedMatches {
    /// In the first cycle, takes over the notes of the last process.
    pub(super) fn load(&mut self, accountant: &Accountant) {
        if std::mem::replace(&mut self.is_loaded, true) {
            return;
        }
        for (name, note) in accountant.notes(NOTES) {
            if let Some(job) = from_note::<JobFailures>(&note) {
                self.jobs.insert(job.job.clone(), job);
            } else if let Some(slot) = from_note::<SlotFailures>(&note) {
                self.slots.insert(slot.slot, slot);
            } else {
                // No slot has this name, so `store` removes the note.
                self.changed_slots.insert(name);
            }
        }
    }

    /// Brings the notes that have changed up to date.
    pub fn store(&mut self, accountant: &mut Accountant) {
        let mut store = |name: &str, note| match note {
            Some(note) => accountant.set_note(NOTES, name, &note),
            None => accountant.remove_note(NOTES, name),
        };
        for job in self.changed_jobs.drain() {
            let QueuedJob { submitter, schedd, id, autocluster } = &*job;
            let name = format!("{id}/{}/{submitter}/{schedd}", autocluster.unwrap_or_default());
            store(&name, self.jobs.get(&job).map(to_note));
        }
        for name in self.changed_slots.drain() {
            // A restart of its startd gives a slot a second record.
            let newest = self.slots.values().filter(|slot| slot.name == name).max_by_key(|slot| slot.last);
            store(&name, newest.map(to_note));
        }
    }

    /// Forgets the jobs and slots whose last failure `is_old`.
    pub(super) fn forget(&mut self, is_old: impl Fn(i64) -> bool) {
        self.changed_jobs.extend(self.jobs.extract_if(|_, job| is_old(job.last)).map(|(job, _)| job));
        self.changed_slots.extend(self.slots.extract_if(.., |_, slot| is_old(slot.last)).map(|(_, slot)| slot.name));
    }

    /// Clears the slot and the job, and counts against the slots on which the job had failed.
    fn note_claim(&mut self, outcome: &ClaimOutcome, actions: &mut Actions) {
        if let Some(slot) = self.slots.remove(&outcome.slot) {
            self.changed_slots.insert(slot.name);
            actions.marks.push((outcome.slot, Mark::default()));
        }
        if outcome.is_for_first_job
            && let Some(job) = self.jobs.remove(&outcome.job)
        {
            self.changed_jobs.insert(job.job);
            for failed in job.slots.values() {
                if let Some(slot) = self.slots.get_mut(&failed.slot) {
                    self.changed_slots.insert(slot.name.clone());
                    slot.jobs_started_elsewhere = slot.jobs_started_elsewhere.saturating_add(1);
                    self.blame_slot_if_due(failed.slot, actions);
                }
            }
        }
    }

    fn note_failure(&mut self, outcome: &ClaimOutcome, actions: &mut Actions) {
        let now = self.now;
        if self.jobs.len() >= MOST_REMEMBERED && !self.jobs.contains_key(&outcome.job) {
            return;
        }
        let job = self.jobs.entry(outcome.job.clone()).or_insert_with(|| JobFailures {
            job: outcome.job.clone(),
            slots: BTreeMap::new(),
            everywhere: Backoff::default(),
            last: now,
        });
        let is_new_pair = !job.slots.contains_key(&*outcome.slot_name);
        job.note_failure(outcome, now);
        self.changed_jobs.insert(outcome.job.clone());

        if self.slots.len() >= MOST_REMEMBERED && !self.slots.contains_key(&outcome.slot) {
            return;
        }
        let slot = self.slots.entry(outcome.slot).or_insert_with(|| SlotFailures {
            slot: outcome.slot,
            name: outcome.slot_name.to_string(),
            failures: 0,
            submitters: BTreeSet::new(),
            jobs_started_elsewhere: 0,
            backoff: Backoff::default(),
            last: now,
        });
        slot.failures = slot.failures.saturating_add(1);
        slot.last = now;
        self.changed_slots.insert(slot.name.clone());
        if slot.submitters.len() < OTHERS_THAT_BLAME_A_SLOT {
            slot.submitters.insert(outcome.job.submitter.clone());
        }
        // The same few broken jobs, coming back, must not keep a slot from everybody for ever.
        if is_new_pair {
            self.blame_slot_if_due(outcome.slot, actions);
        }
    }

    fn blame_slot_if_due(&mut self, id: SlotId, actions: &mut Actions) {
        let Some(slot) = self.slots.get_mut(&id) else { return };
        if slot.submitters.len().max(slot.jobs_started_elsewhere) >= OTHERS_THAT_BLAME_A_SLOT {
            let is_first = slot.backoff.times == 0;
            slot.backoff.start(&SLOT_FOR_ALL_JOBS, self.now);
            if is_first && let Some(restriction) = slot.restriction(self.now) {
                warn!("WARNING: {}", restriction.in_full(self.now));
            }
            actions.marks.push((id, self.mark_for_all(id)));
        }
    }

    /// The slot's mark for a request that has not failed on it.
    fn mark_for_all(&self, slot: SlotId) -> Mark {
        let restriction = self.slots.get(&slot).and_then(|slot| slot.restriction(self.now));
        Mark { restriction: restriction.map(Arc::new), ..Mark::default() }
    }
}

impl JobFailures {
    fn note_failure(&mut self, outcome: &ClaimOutcome, now: i64) {
        let has_warned = self.everywhere.times > 0 || self.slots.values().any(|slot| slot.backoff.times > 0);
        let machines_before = self.machines();
        self.last = now;
        if self.slots.len() < MOST_SLOTS_OF_A_JOB {
            let first = FailuresOnSlot { slot: outcome.slot, failures: 0, backoff: Backoff::default() };
            self.slots.entry(outcome.slot_name.to_string()).or_insert(first);
        }
        let machines = self.machines();
        let fails_everywhere = machines >= MACHINES_THAT_BLAME_A_JOB;
        let on_slot = self.slots.get_mut(&*outcome.slot_name);
        // Only a further machine counts, so that between two intervals the job gets to try the ones that are left.
        if fails_everywhere && (machines > machines_before || on_slot.is_none()) {
            self.everywhere.start(&JOB_ON_ALL_SLOTS, now);
        }
        if let Some(on_slot) = on_slot {
            // The startd may have been restarted, which gives its slots new ids.
            on_slot.slot = outcome.slot;
            on_slot.failures = on_slot.failures.saturating_add(1);
            if on_slot.failures >= FAILURES_ON_ONE_SLOT || fails_everywhere {
                on_slot.backoff.start(&JOB_ON_SLOT, now);
            }
        }
        let on_a_slot = || self.restrictions_on_slots(now).next().map(|(_, restriction)| restriction);
        if !has_warned && let Some(restriction) = self.restriction_everywhere(now).or_else(on_a_slot) {
            warn!("WARNING: {}", restriction.in_full(now));
        }
    }

    fn machines(&self) -> usize {
        self.slots.keys().filter_map(|name| name.rsplit('@').next()).collect::<BTreeSet<_>>().len()
    }

    fn with_failures(&self, failures: u32, until: i64) -> FailedJob {
        FailedJob { job: self.job.id.to_string(), submitter: self.job.submitter.clone(), failures, until }
    }

    fn restriction_everywhere(&self, now: i64) -> Option<SlotRestriction> {
        let failures = self.slots.values().fold(0, |sum: u32, slot| sum.saturating_add(slot.failures));
        let job = self.with_failures(failures, self.everywhere.running(now)?);
        Some(SlotRestriction::JobFailsEverywhere { job, machines: self.machines() })
    }

    fn restrictions_on_slots(&self, now: i64) -> impl Iterator<Item = (SlotId, SlotRestriction)> {
        self.slots.iter().filter_map(move |(name, on_slot)| {
            let job = self.with_failures(on_slot.failures, on_slot.backoff.running(now)?);
            Some((on_slot.slot, SlotRestriction::JobFailsOnSlot { job, slot: name.clone() }))
        })
    }
}

impl SlotFailures {
    fn restriction(&self, now: i64) -> Option<SlotRestriction> {
        let until = self.backoff.running(now)?;
        Some(SlotRestriction::SlotFails { slot: self.name.clone(), failures: self.failures, until })
    }
}
