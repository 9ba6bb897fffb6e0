//! Further cycles on a recorded pool, with other jobs or other knobs. Nothing leaves them: no match, charge or log line.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock, Mutex};

use classad::{Ad, At};
use foldhash::{HashMap, HashSet};

use super::startd;
use super::{CycleInput, Delivery, Negotiator, Queue, Record, ScheddFailed, Schedds, Settings, Stopped};
use crate::fairshare::{Accountant, Accounting, Field};
use crate::plan::RunTimeTracker;
use crate::policies::PolicyNotes;
use crate::pool::attributes::{job_ad, slot_ad, submitter_ad};
use crate::pool::{
    Autocluster, IdVec, JobId, Match, Matched, PoolSlot, Rejection, Request, Slot, SlotId, SlotMap, SlotRestriction,
    Snapshot, Submitter, SubmitterId,
};

static STARTDS: LazyLock<startd::Settings> = LazyLock::new(startd::Settings::assumed);

/// A pool and its idle jobs, between two cycles. The time stays that of the recorded cycle.
#[derive(Clone)]
pub(crate) struct WhatIf<'a> {
    /// The knobs for its cycles.
    pub settings: Settings,
    /// Ceilings in place of the recorded ones, by submitter.
    pub ceilings: Vec<(String, i64)>,
    origin: &'a Record,
    slots: SlotMap<PoolSlot>,
    submitters: IdVec<SubmitterId, Submitter>,
    waiting: Vec<Waiting>,
    /// Which seats of timed reservations are in use, and which slots are being backfilled.
    plan_notes: Arc<PolicyNotes>,
}

/// Idle jobs that a schedd offers.
#[derive(Clone)]
struct Waiting {
    submitter: SubmitterId,
    request: Request,
    /// They were not in the recorded cycle.
    is_added: bool,
}

/// What came of a match for jobs that were added.
pub(crate) struct Claim {
    /// That of the request.
    pub cluster: i64,
    pub slot: SlotId,
    /// How many jobs start: more than one if the schedd fills a partitionable slot, and none if the startd refuses.
    pub jobs: i64,
    pub preempts: bool,
}

impl<'a> WhatIf<'a> {
    /// The pool as the recorded cycle found it.
    pub fn before(origin: &'a Record) -> Self {
        let mut settings = Settings::clone(&origin.settings);
        settings.policies.pending_match_timeout = None;
        let as_advertised =
            |each: &Submitter| Submitter { name: each.advertised_name.clone(), advertised_at: None, ..each.clone() };
        let fetched = origin.pool.slots.iter();
        let mut pool = Self {
            settings,
            ceilings: Vec::new(),
            origin,
            slots: fetched
                .map(|(id, each)| (*id, PoolSlot { slot: Arc::clone(&each.slot), claims: each.claims.clone() }))
                .collect(),
            submitters: origin.pool.submitters.iter().map(as_advertised).collect(),
            waiting: Vec::new(),
            plan_notes: Arc::clone(&origin.plan_notes),
        };
        let mut seen = HashSet::default();
        for (id, recorded) in origin.requests.iter_enumerated() {
            let submitter = origin.submitter_of(id);
            if let Some(ad) = &recorded.ad
                && seen.insert((submitter, recorded.autocluster()))
                && let Ok(request) = Request::new(ad.unpack())
            {
                let request = Request { count: recorded.count, ..request };
                pool.waiting.push(Waiting { submitter, request, is_added: false });
            }
        }
        pool.withhold_slots();
        pool
    }

    /// The pool once the recorded cycle's matches have been claimed.
    pub fn after(origin: &'a Record) -> Self {
        let mut pool = Self::before(origin);
        pool.claim_matches(origin);
        pool
    }

    /// Pending matches and the policies that do not plan ahead start afresh here, so the slots that they keep back count as in use.
    fn withhold_slots(&mut self) {
        let last_marks: SlotMap<_> = self.origin.marks.iter().map(|each| (each.slot, &each.mark)).collect();
        let backfills = self.settings.policies.backfills();
        let keeps_from_all = |restriction: &SlotRestriction| match restriction {
            SlotRestriction::JobFailsOnSlot { .. } | SlotRestriction::JobFailsEverywhere { .. } => false,
            SlotRestriction::Reserved(_) => !backfills,
            _ => true,
        };
        for (id, each) in &self.origin.pool.slots {
            let restriction = last_marks.get(id).and_then(|mark| mark.restriction.as_deref());
            if restriction.is_some_and(keeps_from_all) || each.is_pending && !each.slot.is_partitionable() {
                self.replace(*id, startd::withheld(&each.slot));
            }
        }
    }

    /// Offers one of the recorded idle jobs and no other. All still count toward their groups' demand.
    pub fn offering_only(mut self, submitter: &Submitter, request: Request) -> Self {
        if let Some(id) = find(&self.submitters, submitter) {
            self.submitters[id].idle_jobs = (self.submitters[id].idle_jobs - request.count).max(0);
        }
        self.waiting.clear();
        self.add(submitter, request, true);
        self
    }

    /// Puts jobs at the end of a submitter's queue. Its schedd counts them even if they are not offered.
    pub fn add(&mut self, submitter: &Submitter, request: Request, is_offered: bool) {
        let id = find(&self.submitters, submitter).unwrap_or_else(|| {
            let name = submitter.advertised_name.clone();
            self.submitters.push_and_get_key(Submitter { name, idle_jobs: 0, running_jobs: 0, ..submitter.clone() })
        });
        self.submitters[id].idle_jobs = self.submitters[id].idle_jobs.saturating_add(request.count);
        if is_offered {
            self.waiting.push(Waiting { submitter: id, request, is_added: true });
        }
    }

    /// Runs a cycle. The pool stays as it is until [`Self::claim_matches`].
    pub fn run(&self) -> Record {
        let snapshot = Snapshot { slots: self.slots.values().cloned().collect(), submitters: self.submitter_ads() };
        let cycle = || {
            let run_times = RunTimeTracker::fixed(&self.origin.run_times);
            Negotiator { run_times, ..Negotiator::default() }.run(CycleInput {
                snapshot: &snapshot,
                settings: &self.settings,
                own_ad: &Ad::new(),
                accountant: &Mutex::new(self.accountant()),
                schedds: &mut Offers {
                    submitters: &self.submitters,
                    waiting: self.waiting.clone(),
                    turn: VecDeque::new(),
                    current: 0,
                },
                clock: &Stopped(self.origin.start),
            })
        };
        let mut record = {
            let _silence = super::silence();
            cycle().record
        };
        record.fetched = self.origin.fetched.clone();
        record
    }

    /// A record keeps no submitter's ad, so the weights of its jobs are worked out again.
    fn submitter_ads(&self) -> Vec<Submitter> {
        let cx = &At(self.origin.start);
        let mut held: HashMap<&str, f64> = HashMap::default();
        let slots: Vec<PoolSlot> = self.slots.values().filter(|each| each.slot.is_claimed()).cloned().collect();
        for (each, weight) in slots.iter().zip(super::measure(&slots, &self.settings, cx).1) {
            *held.entry(each.slot.charged_to().unwrap_or_default()).or_default() += weight;
        }
        let mut idle: IdVec<SubmitterId, f64> = self.submitters.iter().map(|each| each.idle_jobs as f64).collect();
        for Waiting { submitter, request, .. } in &self.waiting {
            let cores = job_ad::REQUEST_CPUS.number(&request.ad, cx).unwrap_or(1.0);
            idle[*submitter] += request.count as f64 * (cores - 1.0).max(0.0);
        }
        let mut submitters = self.submitters.raw.clone();
        for (submitter, idle) in submitters.iter_mut().zip(idle) {
            submitter_ad::WEIGHTED_IDLE_JOBS.set(&mut submitter.ad, idle);
            if submitter.running_jobs > 0 {
                let held = held.remove(&*submitter.name).unwrap_or(0.0);
                submitter_ad::WEIGHTED_RUNNING_JOBS.set(&mut submitter.ad, held);
            }
        }
        submitters
    }

    fn accountant(&self) -> Accountant {
        let accounts = &self.origin.accounts;
        let mut accountant = Accountant::new(self.settings.fairshare.clone());
        accountant.update_priorities(self.origin.start);
        for name in accounts.names() {
            accountant.set(name, Field::PriorityFactor, 1.0);
            accountant.set(name, Field::Priority, accounts.priority(name));
            accountant.set(name, Field::Floor, accounts.floor(name) as f64);
            if let Some(ceiling) = accounts.ceiling(name) {
                accountant.set(name, Field::Ceiling, ceiling as f64);
            }
        }
        PolicyNotes::clone(&self.plan_notes).store(&mut accountant);
        for subpool in &self.origin.subpools {
            let settings = subpool.accounts.settings();
            for name in subpool.accounts.names().filter(|_| settings.subpool.accounting == Accounting::Separate) {
                accountant.set_priority_in(&subpool.name, name, subpool.accounts.priority(name), settings.half_life);
            }
        }
        for (name, ceiling) in &self.ceilings {
            accountant.set(name, Field::Ceiling, *ceiling as f64);
        }
        accountant
    }

    /// Has the schedds claim what a cycle on this pool has matched. Returns the claims for jobs that were added.
    pub fn claim_matches(&mut self, record: &Record) -> Vec<Claim> {
        self.plan_notes = Arc::clone(&record.plan_notes);
        let key = |each: &Waiting| (each.submitter, Autocluster::of(each.request.autocluster, each.request.job()));
        let places: HashMap<_, usize> = self.waiting.iter().map(key).zip(0..).collect();
        let mut matches = Vec::new();
        for decision in &record.decisions {
            let Some(matched) = decision.outcome.matched() else { continue };
            let submitter = &record.pool.submitters[record.submitter_of(decision.request)];
            let autocluster = record.requests[decision.request].autocluster();
            if let Some(&index) = find(&self.submitters, submitter).and_then(|id| places.get(&(id, autocluster))) {
                self.waiting[index].request.count -= 1;
                matches.push((index, submitter, matched));
            }
        }
        let mut claims = Vec::new();
        for (index, submitter, matched) in matches {
            let jobs = self.claim(record, index, submitter, matched);
            let Waiting { submitter, request, is_added } = &mut self.waiting[index];
            let submitter = &mut self.submitters[*submitter];
            submitter.idle_jobs = submitter.idle_jobs.saturating_sub(jobs).max(0);
            submitter.running_jobs = submitter.running_jobs.saturating_add(jobs);
            request.count += 1 - jobs;
            if *is_added {
                request.proc += jobs;
                claims.push(Claim { cluster: request.cluster, slot: matched.slot, jobs, preempts: !matched.was_free });
                if jobs == 0 {
                    // The job would be matched with it again, and no other slot be tried.
                    self.replace(matched.slot, startd::withheld(record.pool.slot(matched.slot)));
                }
            }
        }
        claims
    }

    /// Returns how many of the jobs that wait at `index` start.
    fn claim(&mut self, record: &Record, index: usize, submitter: &Submitter, matched: &Matched) -> i64 {
        let Some(slot) = self.slots.get(&matched.slot).map(|each| Arc::clone(&each.slot)) else { return 0 };
        let request = self.waiting[index].request.clone();
        let limits = matched.concurrency_limits.as_deref();
        let mut sent = Ad::new();
        slot_ad::MATCHED_CONCURRENCY_LIMITS.set(&mut sent, limits.unwrap_or_default());
        let claimant = Claimant { submitter, job: &request.ad, sent, now: record.start };
        if !slot.is_partitionable() {
            self.replace(matched.slot, claimant.on(slot.ad().clone()));
            return 1;
        }
        if !matched.was_free {
            self.replace(matched.slot, startd::withheld(&slot));
            return 1;
        }
        // A schedd fills a slot that it was given whole with further jobs, unless they have concurrency limits.
        let is_filled = limits.is_none_or(str::is_empty) && matched.cost >= record.pool.slots[&matched.slot].weight;
        let most = if is_filled { 1 + request.count.max(0) } else { 1 };
        self.split(matched.slot, slot.ad().clone(), &claimant, most)
    }

    fn split(&mut self, id: SlotId, mut left: Ad, claimant: &Claimant<'_>, most: i64) -> i64 {
        let Claimant { job, now, .. } = *claimant;
        let mut free = startd::resources::free_in(&left, now);
        let mut jobs = 0;
        while jobs < most
            && (jobs == 0 || startd::is_mutual_match(&left, job, &At(now)))
            && let Ok(number) = self.slots.len().try_into()
            && let Some(mut dynamic) = startd::split_off(&mut left, &mut free, number, job, &STARTDS, now)
        {
            // Nothing is to displace a job that has only just started.
            slot_ad::REQUIREMENTS.set(&mut dynamic.ad, false);
            let Ok(slot) = Slot::new(claimant.on(dynamic.ad)) else { break };
            self.slots.insert(slot.id().unused_in(&self.slots), PoolSlot { slot: Arc::new(slot), claims: None });
            jobs += 1;
        }
        self.replace(id, left);
        jobs
    }

    fn replace(&mut self, id: SlotId, ad: Ad) {
        if let Some(each) = self.slots.get_mut(&id)
            && let Ok(slot) = Slot::new(ad)
        {
            each.slot = Arc::new(slot);
        }
    }
}

/// A job with a match.
struct Claimant<'a> {
    submitter: &'a Submitter,
    job: &'a Ad,
    /// What a startd reads of the ad that the negotiator has sent.
    sent: Ad,
    now: i64,
}

impl Claimant<'_> {
    /// The ad of a slot that runs the job.
    fn on(&self, mut slot: Ad) -> Ad {
        let schedd = self.submitter.schedd_name.as_deref().unwrap_or_default();
        startd::claim(&mut slot, &self.sent, schedd, &STARTDS, self.now);
        startd::show_job(&mut slot, self.job, &self.submitter.name, &STARTDS, self.now);
        slot
    }
}

fn find(submitters: &IdVec<SubmitterId, Submitter>, wanted: &Submitter) -> Option<SubmitterId> {
    submitters.position(|each| each.advertised_name == wanted.advertised_name && each.schedd_name == wanted.schedd_name)
}

/// A request for `count` jobs like this one, which is like no request of a schedd's.
pub(crate) fn request_for(job: &Ad, id: JobId, count: i64) -> Request {
    let mut ad = job.clone();
    let autocluster = -id.cluster;
    job_ad::CLUSTER_ID.set(&mut ad, id.cluster);
    job_ad::PROC_ID.set(&mut ad, id.proc);
    job_ad::AUTO_CLUSTER_ID.set(&mut ad, autocluster);
    job_ad::WANT_PSLOT_PREEMPTION.set(&mut ad, true);
    Request { ad, cluster: id.cluster, proc: id.proc, autocluster: Some(autocluster), count }
}

/// Stands in for the schedds.
struct Offers<'a> {
    submitters: &'a IdVec<SubmitterId, Submitter>,
    waiting: Vec<Waiting>,
    /// The places in `waiting` of the turn's further requests, and of the one under way.
    turn: VecDeque<usize>,
    current: usize,
}

impl Schedds for Offers<'_> {
    fn begin_cycle(&mut self, _: &str) {}

    fn prefetch(&mut self, _: &[Queue<'_>]) {}

    fn begin_turn(&mut self, queue: &Queue<'_>) -> Result<(), ScheddFailed> {
        let submitter = find(self.submitters, queue.submitter);
        let is_offered = |each: &Waiting| each.request.count > 0 && Some(each.submitter) == submitter;
        self.turn = (0..self.waiting.len()).filter(|index| is_offered(&self.waiting[*index])).collect();
        Ok(())
    }

    fn next_request(&mut self) -> Result<Option<Request>, ScheddFailed> {
        let Some(index) = self.turn.pop_front() else { return Ok(None) };
        self.current = index;
        Ok(Some(self.waiting[index].request.clone()))
    }

    fn send_match(&mut self, _: &Request, _: &Match) -> Result<Delivery, ScheddFailed> {
        self.waiting[self.current].request.count -= 1;
        Ok(Delivery::Sent)
    }

    fn send_rejection(&mut self, _: &Request, _: &Rejection) -> Result<(), ScheddFailed> {
        Ok(())
    }

    fn end_turn(&mut self) {}
}
