//! Would these jobs start now, wait, or never run? Further cycles are tried with them in the queue, until no more start.

use classad::{Ad, At, Expr, forms};
use serde::{Deserialize, Serialize};

use super::start::waits_until;
use super::{
    Cause, IdleJob, Job, JobId, KindOfJob, Memory, Rest, Scores, Start, StartEstimate, SubmissionVerdict, Unanswered,
    Unforeseen, Verdict, causes, estimate_start, idle, idle_jobs, job,
};
use crate::cycle::Record;
use crate::cycle::what_if::{Claim, WhatIf, request_for};
use crate::pool::attributes::{job_ad, slot_ad, submitter_ad};
use crate::pool::{Request, Submitter, SubmitterId, is_valid_name, passes};

/// Further kinds of job in one file are only counted.
const MOST_KINDS: usize = 50;
const MOST_JOBS: i64 = 100_000_000;
/// Cycles are tried until they have seen so many slots in all, within these bounds on their number.
const SLOTS_IN_ALL: usize = 400_000;
const FEWEST_CYCLES: usize = 3;
const MOST_CYCLES: usize = 200;

const UNKNOWN_SCHEDD: &str = "(your schedd)";

const IDLE: i64 = 1;
/// The scheduler, grid, parallel and local universes, whose jobs a schedd does not offer as it does others.
const UNIVERSES_NOT_OFFERED: [i64; 4] = [7, 9, 11, 12];

/// The jobs of a submit file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Submission {
    kinds: Vec<NewJobs>,
    /// How many jobs are of further kinds.
    unexamined: i64,
    /// The last cycle was only simulated, so the jobs compete for the slots that it matched.
    is_simulated: bool,
    access_point: AccessPoint,
}

/// What the caller knows of the host from which the jobs would be submitted.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AccessPoint {
    /// The name of its schedd.
    pub schedd: Option<String>,
    /// Its `APPEND_REQUIREMENTS`, and the like.
    pub appended_requirements: Vec<String>,
}

/// Jobs that are alike.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewJobs {
    /// The ad of the first, in the long form.
    pub ad: String,
    /// Its place in the file, from 0.
    pub first: i64,
    pub count: i64,
}

impl Submission {
    /// `is_simulated` says that the cycle which is asked about has handed out no slot.
    pub fn new(mut kinds: Vec<NewJobs>, access_point: AccessPoint, is_simulated: bool) -> Self {
        let unexamined = kinds.split_off(kinds.len().min(MOST_KINDS)).iter().map(|kind| kind.count).sum();
        Self { kinds, unexamined, is_simulated, access_point }
    }
}

/// One kind of job, and how it has fared so far.
struct Tried {
    first: i64,
    submitter: Submitter,
    request: Request,
    start: Option<Start>,
    /// The first slot whose startd would refuse one, and the first offline slot that one would get.
    refused_by: Option<String>,
    asleep: Option<String>,
}

pub(super) fn explain(
    last: &Record,
    scores: &Scores,
    submission: &Submission,
) -> Result<SubmissionVerdict, Unanswered> {
    let schedd = submission.access_point.schedd.clone().or_else(|| only_schedd(last));
    let kinds = submission
        .kinds
        .iter()
        .take(MOST_KINDS)
        .zip(0..)
        .map(|(jobs, place)| Tried::new(last, jobs, place, schedd.as_deref()));
    let mut kinds = kinds.collect::<Result<Vec<_>, _>>()?;
    let mut pool = if submission.is_simulated { WhatIf::before(last) } else { WhatIf::after(last) };
    let appended = submission.access_point.appended_requirements.iter().filter_map(|text| Expr::parse(text).ok());
    pool.settings.appended_requirements.extend(appended);
    for kind in kinds.iter().filter(|kind| !kind.is_hidden(last)) {
        pool.add(&kind.submitter, kind.request.clone(), kind.is_offered(last));
    }

    let mut cycles_left = (SLOTS_IN_ALL / last.pool.slots.len().max(1)).clamp(FEWEST_CYCLES, MOST_CYCLES);
    let final_cycle = loop {
        let record = pool.run();
        let has_matches = record.decisions.iter().any(|decision| decision.outcome.matched().is_some());
        for claim in pool.claim_matches(&record) {
            if let Some(kind) = kinds.iter_mut().find(|kind| kind.request.cluster == claim.cluster) {
                kind.note(&claim, &record, last);
            }
        }
        cycles_left -= 1;
        if !has_matches || cycles_left == 0 || kinds.iter().all(|kind| kind.left() == 0) {
            break record;
        }
    };

    let mut memory = Memory::default();
    memory.remember(final_cycle);
    let mut outlooks: Vec<KindOfJob> = Vec::new();
    for kind in kinds {
        let own = outlooks.iter().filter(|earlier| earlier.submitter == kind.submitter.name);
        let earlier_jobs = own.map(|earlier| earlier.count).sum();
        let mut outlook = kind.outlook(&memory, last);
        if let Some(Rest::Waits(idle) | Rest::Never(idle)) = &mut outlook.rest {
            idle.start_estimate = Some(kind.estimate(idle, earlier_jobs, last, scores));
        }
        outlooks.push(outlook);
    }
    Ok(totals(outlooks, submission.unexamined.clamp(0, MOST_JOBS)))
}

fn totals(kinds: Vec<KindOfJob>, unexamined: i64) -> SubmissionVerdict {
    let mut verdict = SubmissionVerdict { start: 0, wait: 0, never: 0, other: unexamined, kinds: Vec::new() };
    for kind in &kinds {
        let started = kind.start.as_ref().map_or(0, |start| start.jobs);
        verdict.start += started;
        *match kind.rest {
            Some(Rest::Waits(_) | Rest::Wakes { .. } | Rest::LaterCycles) => &mut verdict.wait,
            Some(Rest::Never(_)) => &mut verdict.never,
            Some(Rest::Dedicated) => &mut verdict.start,
            Some(Rest::NotNegotiated { .. }) | None => &mut verdict.other,
        } += kind.count - started;
    }
    SubmissionVerdict { kinds, ..verdict }
}

impl Tried {
    fn new(last: &Record, jobs: &NewJobs, place: i64, schedd: Option<&str>) -> Result<Self, Unanswered> {
        let unusable = |cause: &str| Unanswered::Failed(format!("job {} cannot be tried: {cause}", jobs.first));
        let ad = forms::read(jobs.ad.as_bytes()).into_iter().next().ok_or_else(|| unusable("its ad is empty"))?;
        let mut ad = ad.map_err(|error| unusable(&error.to_string()))?;
        let submitter = submitter(last, &ad, schedd);
        if !is_valid_name(&submitter.name) {
            return Err(unusable(&format!("{:?} is not the name of a submitter", submitter.name)));
        }
        job_ad::SUBMITTER.set(&mut ad, submitter.advertised_name.as_str());
        job_ad::Q_DATE.set(&mut ad, last.start);
        job_ad::ENTERED_CURRENT_STATUS.set(&mut ad, last.start);
        // No schedd's job has such a cluster.
        let id = JobId { cluster: i64::from(i32::MAX) - 1 - place, proc: 0 };
        let request = request_for(&ad, id, jobs.count.clamp(1, MOST_JOBS));
        Ok(Self { first: jobs.first, submitter, request, start: None, refused_by: None, asleep: None })
    }

    /// If its schedd is not known, a constraint that reads the schedd's name is taken to pass.
    fn is_hidden(&self, last: &Record) -> bool {
        let mut read = last.settings.submitter_constraint.iter().flat_map(Expr::references);
        let is_unknown = self.submitter.schedd_name.as_deref() == Some(UNKNOWN_SCHEDD)
            && read.any(|each| each.name == *submitter_ad::SCHEDD_NAME.name());
        !is_unknown && causes::hidden_submitter(last, &self.submitter).is_some()
    }

    fn advertised(&self, last: &Record) -> Option<SubmitterId> {
        let is_own =
            |each: &Submitter| each.name == self.submitter.name && each.schedd_name == self.submitter.schedd_name;
        last.pool.submitters.position(is_own)
    }

    /// Whether its schedd offers only the submitter's first jobs, and none of those gets a slot.
    fn is_behind_others(&self, last: &Record) -> bool {
        let behind = self.advertised(last).and_then(|id| causes::behind_others(last, id));
        matches!(behind, Some(Cause::BehindOthers { offered, rejected, .. }) if rejected >= offered)
            && job_ad::JOB_PRIO.integer(&self.request.ad, &At(last.start)).unwrap_or(0) <= 0
    }

    fn is_offered(&self, last: &Record) -> bool {
        let ad = &self.request.ad;
        let cx = &At(last.start);
        job_ad::JOB_STATUS.integer(ad, cx).unwrap_or(IDLE) == IDLE
            && job_ad::JOB_UNIVERSE.integer(ad, cx).is_none_or(|universe| !UNIVERSES_NOT_OFFERED.contains(&universe))
            && !self.is_behind_others(last)
            && passes(ad, last.settings.significant.job_constraint.as_ref(), cx)
    }

    fn left(&self) -> i64 {
        self.request.count - self.start.as_ref().map_or(0, |start| start.jobs)
    }

    fn note(&mut self, claim: &Claim, record: &Record, last: &Record) {
        let slot = record.pool.slot(claim.slot);
        let name = slot.name().to_owned();
        if claim.jobs == 0 {
            self.refused_by.get_or_insert(name);
        } else if slot.is_offline() {
            self.asleep.get_or_insert(name);
        } else {
            let start = self.start.get_or_insert(Start { jobs: 0, slot: name, preempts: false, is_uncertain: false });
            start.jobs += claim.jobs;
            start.preempts |= claim.preempts;
            start.is_uncertain |= last.pool.slots.get(&claim.slot).is_some_and(|each| each.is_pending);
        }
    }

    /// `memory` holds the last cycle that was tried, and `last` is the last real one.
    fn outlook(&self, memory: &Memory, last: &Record) -> KindOfJob {
        let record = if self.is_behind_others(last) { Some(last) } else { memory.last() };
        let rest = record.filter(|_| self.left() > 0).map(|record| self.rest(memory, record));
        KindOfJob {
            first: self.first,
            count: self.request.count,
            submitter: self.submitter.name.clone(),
            start: self.start.clone(),
            rest,
        }
    }

    /// The first that would not start now.
    fn first_left(&self) -> JobId {
        JobId { cluster: self.request.cluster, proc: self.request.count - self.left() }
    }

    fn job(&self, jobs_ahead: Option<i64>) -> Job {
        Job {
            ad: self.request.ad.clone(),
            schedd: self.submitter.schedd_name.clone().unwrap_or_default(),
            schedd_address: self.submitter.schedd_address.clone(),
            jobs_ahead,
        }
    }

    /// For the first that would wait, and be `idle` so. The file has `earlier_jobs` of other kinds before these.
    ///
    /// It is made from the `last` real cycle, since the tried ones do not know how long their jobs run.
    fn estimate(&self, idle: &IdleJob, earlier_jobs: i64, last: &Record, scores: &Scores) -> StartEstimate {
        if let Some(reason) = idle.causes().find_map(|cause| waits_until(cause).err()) {
            return StartEstimate::Unknown { reason };
        }
        let goes_first = job_ad::JOB_PRIO.integer(&self.request.ad, &At(last.start)).unwrap_or(0) > 0;
        let own = self.advertised(last).filter(|_| !goes_first);
        let queued = own.map_or(0, |id| idle_jobs::of_submitters(last)[id] - last.served_by_submitter()[id]);
        let id = self.first_left();
        match estimate_start(last, scores, id, &self.job(Some(queued.max(0) + earlier_jobs + id.proc))) {
            // The forecast has room for it at once, so it lacks something that a forecast does not count.
            StartEstimate::Estimated(estimate) if estimate.forecast == Some(0) && idle.cause.waits_for_jobs() => {
                StartEstimate::Unknown { reason: Unforeseen::NoRoomInSight }
            }
            estimate => estimate,
        }
    }

    fn rest(&self, memory: &Memory, record: &Record) -> Rest {
        if let Some(slot) = self.asleep.clone() {
            return Rest::Wakes { slot };
        }
        let id = self.first_left();
        let job = self.job(None);
        let refused_by = self.refused_by.as_deref().filter(|_| self.start.is_none());
        let idle = match refused_by.and_then(|slot| idle::refused(record, id, &job, None, slot)) {
            Some(refused) => refused,
            None => match job::explain(memory, record, id, &job) {
                Verdict::OtherJob { state, .. } => return Rest::NotNegotiated { state },
                Verdict::IdleJob(idle) => *idle,
                _ => return Rest::LaterCycles,
            },
        };
        let idle = Box::new(IdleJob { job: JobId { cluster: 1, proc: self.first }, ..idle });
        if matches!(&idle.cause, Cause::Parallel(needs) if needs.room_now >= needs.nodes.saturating_mul(self.left())) {
            Rest::Dedicated
        } else if self.start.is_none() && is_for_good(&idle.cause, record) {
            Rest::Never(idle)
        } else {
            Rest::Waits(idle)
        }
    }
}

/// Whether the cause stays, however many other jobs end.
fn is_for_good(cause: &Cause, record: &Record) -> bool {
    let groups = &record.settings.fairshare.groups;
    match cause {
        // The machines may only be starting, or be held by another schedd for now.
        Cause::NoSlots | Cause::Unreachable { .. } => false,
        Cause::Parallel(needs) => needs.room_when_empty < needs.nodes,
        Cause::Ceiling { usage, .. } => *usage == 0.0,
        Cause::GroupQuota(quota) if groups.get(groups.group_of(&quota.group)).autoregroup => false,
        _ => cause.needs_a_change(),
    }
}

/// The schedd's name, if submitters and dedicated slots name one and no other.
fn only_schedd(last: &Record) -> Option<String> {
    let dedicated = last
        .pool
        .slots
        .values()
        .filter_map(|each| slot_ad::DEDICATED_SCHEDULER.string(each.slot.ad(), &At(last.start)));
    let dedicated = dedicated.filter_map(|name| Some(name.split_once('@')?.1.to_owned()));
    let mut names = last.pool.submitters.iter().filter_map(|each| each.schedd_name.clone()).chain(dedicated);
    names.next().filter(|first| names.all(|name| name == *first))
}

/// The job's submitter. The pool may know its name under another domain.
fn submitter(last: &Record, job: &Ad, schedd: Option<&str>) -> Submitter {
    let cx = &At(last.start);
    let written = job::submitter_name(job);
    let local = |name: &str| name.rsplit_once('@').map(|(local, _)| local.to_owned());
    let known: Vec<&str> = last.accounts.names().filter(|name| local(name) == local(&written)).collect();
    let name = if let [only] = known[..] { only.to_owned() } else { written };
    // Only its IP version matters.
    let on_schedd = last.pool.submitters.iter().find(|each| each.schedd_name.as_deref() == schedd);
    let address = on_schedd.or(last.pool.submitters.first()).map(|each| each.schedd_address.clone());
    let address =
        address.or_else(|| last.pool.slots.values().find_map(|each| slot_ad::MY_ADDRESS.string(each.slot.ad(), cx)));
    Submitter {
        ad: Ad::new(),
        advertised_name: name.clone(),
        name,
        schedd_address: address.unwrap_or_default(),
        schedd_name: Some(schedd.unwrap_or(UNKNOWN_SCHEDD).to_owned()),
        idle_jobs: 0,
        running_jobs: 0,
        advertised_at: None,
    }
}
