//! From a job in a queue to the decision that concerned it.
//!
//! A cycle sees requests, each standing for a run of alike jobs, so a job is recognised by what it holds.

use classad::{Ad, At, Name};

use super::{Job, JobId, JobState, MatchedJob, Memory, Verdict, idle, ranking};
use crate::cycle::{DecisionId, Record, RecordedRequest};
use crate::pool::attributes::{TIMELESS, job_ad};
use crate::pool::{IdVec, RequestId, Submitter, SubmitterId, parent_name};

// Values of `JobStatus`.
pub(super) const IDLE: i64 = 1;
pub(super) const REMOVED: i64 = 3;
pub(super) const COMPLETED: i64 = 4;
pub(super) const HELD: i64 = 5;

/// A value of `JobUniverse`.
const PARALLEL: i64 = 11;
/// The scheduler, grid and local universes.
const UNIVERSES_WITHOUT_SLOTS: [i64; 3] = [7, 9, 12];

pub(super) fn explain(memory: &Memory, last: &Record, id: JobId, job: &Job) -> Verdict {
    let ad = &job.ad;
    let cx = &At(last.start);
    let state = match job_ad::JOB_STATUS.integer(ad, cx).unwrap_or(IDLE) {
        REMOVED | COMPLETED => JobState::Finished,
        HELD => JobState::Held { reason: job_ad::HOLD_REASON.string(ad, cx) },
        _ if needs_no_slot(ad, cx) => JobState::NeedsNoSlot,
        IDLE if is_parallel(ad) => {
            return Verdict::IdleJob(Box::new(idle::parallel(last, id, job)));
        }
        IDLE => return waiting(memory, last, id, job),
        _ => match started(memory, id, job) {
            Some(matched) => return Verdict::MatchedJob(Box::new(matched)),
            None => JobState::Running { slot: job_ad::REMOTE_HOST.string(ad, cx) },
        },
    };
    Verdict::OtherJob { job: id, state }
}

pub(super) fn needs_no_slot(job: &Ad, cx: &At) -> bool {
    job_ad::JOB_UNIVERSE.integer(job, cx).is_some_and(|it| UNIVERSES_WITHOUT_SLOTS.contains(&it))
}

pub(super) fn is_parallel(job: &Ad) -> bool {
    job_ad::JOB_UNIVERSE.integer(job, &TIMELESS) == Some(PARALLEL)
}

/// What a cycle did about one idle job.
pub(super) struct Attempts {
    pub submitter: Option<SubmitterId>,
    pub stands_for_job: IdVec<RequestId, bool>,
    own_match: Option<DecisionId>,
    /// The decision that left the last request for such jobs without a slot.
    pub rejected: Option<DecisionId>,
}

impl Attempts {
    pub fn for_job(record: &Record, id: JobId, job: &Job) -> Self {
        let submitter = submitter(record, job);
        let is_for_job = |request: RequestId| {
            Some(record.submitter_of(request)) == submitter && is_alike(&record.requests[request], id, &job.ad, record)
        };
        let stands_for_job: IdVec<RequestId, bool> = record.requests.keys().map(is_for_job).collect();
        let newest_first =
            || record.decisions.keys().rev().filter(|each| stands_for_job[record.decisions[*each].request]);
        let own_match = newest_first().find(|decision| record.matched_job(*decision) == Some(id));
        // Some jobs of a request may have been left for a later cycle before others got a match.
        let last_request = newest_first().next().map(|decision| record.decisions[decision].request);
        let mut of_last_request =
            newest_first().take_while(|each| Some(record.decisions[*each].request) == last_request);
        let rejected = of_last_request.find(|decision| record.decisions[*decision].outcome.slot().is_none());
        Self { submitter, stands_for_job, own_match, rejected }
    }
}

fn waiting(memory: &Memory, record: &Record, id: JobId, job: &Job) -> Verdict {
    let Attempts { submitter, own_match, rejected, .. } = Attempts::for_job(record, id, job);
    let matched = own_match.and_then(|decision| ranking::explain(record, decision));
    if let Some(matched) = matched.or_else(|| rejected.is_none().then(|| pending(memory, record, id, job))?) {
        return match idle::refused(record, id, job, submitter, &matched.slot) {
            Some(refused) => Verdict::IdleJob(Box::new(refused)),
            None => Verdict::MatchedJob(Box::new(MatchedJob { is_idle: true, ..matched })),
        };
    }
    Verdict::IdleJob(Box::new(match rejected {
        Some(decision) => idle::rejected(record, id, job, decision),
        None => idle::untried(record, id, job, submitter),
    }))
}

/// The job's match in a cycle before the `last`, if that is recent enough for its claim to be still on its way.
fn pending(memory: &Memory, last: &Record, id: JobId, job: &Job) -> Option<MatchedJob> {
    let earliest = last.start.saturating_sub(last.settings.policies.pending_match_timeout?);
    memory.cycles().take_while(|record| record.start >= earliest).find_map(|record| {
        let submitter = submitter(record, job)?;
        let is_its_match = |decision: &DecisionId| {
            record.matched_job(*decision) == Some(id)
                && record.submitter_of(record.decisions[*decision].request) == submitter
        };
        ranking::explain(record, record.decisions.keys().rev().find(is_its_match)?)
    })
}

/// The newest match that gave the job's submitter the slot on which it runs.
fn started(memory: &Memory, id: JobId, job: &Job) -> Option<MatchedJob> {
    let host = job_ad::REMOTE_HOST.string(&job.ad, &TIMELESS)?;
    let parent = parent_name(&host);
    let began = job_ad::JOB_CURRENT_START_DATE.integer(&job.ad, &TIMELESS);
    let mut found = Vec::new();
    for record in memory.cycles().filter(|record| began.is_none_or(|began| record.start <= began)) {
        let Some(submitter) = submitter(record, job) else { continue };
        for (decision_id, decision) in record.decisions.iter_enumerated() {
            let Some(matched) = decision.outcome.matched() else { continue };
            let name = record.pool.slot(matched.slot).name();
            if (name == host || Some(name) == parent.as_deref()) && record.submitter_of(decision.request) == submitter {
                found.push((record, decision_id));
            }
        }
    }
    // A match for this very job is best, and then one for its cluster.
    let distance = |(record, decision_id): &&(&Record, DecisionId)| {
        record.matched_job(*decision_id).map(|made_for| (made_for != id, made_for.cluster != id.cluster))
    };
    let (record, decision_id) = found.iter().min_by_key(distance)?;
    let matched = ranking::explain(record, *decision_id)?;
    Some(MatchedJob { job: id, made_for: (matched.job != id).then_some(matched.job), ..matched })
}

/// The name under which a schedd advertises the job, as far as the job tells.
pub(super) fn submitter_name(job: &Ad) -> String {
    let cx = &TIMELESS;
    let user = job_ad::USER.string(job, cx).or_else(|| job_ad::OWNER.string(job, cx)).unwrap_or_default();
    let charged = job_ad::SUBMITTER.string(job, cx).or_else(|| job_ad::ACCOUNTING_GROUP.string(job, cx));
    let name = charged.unwrap_or_else(|| user.clone());
    match user.rsplit_once('@') {
        Some((_, domain)) if !name.contains('@') => format!("{name}@{domain}"),
        _ => name,
    }
}

/// The job's submitter. A schedd may put another domain in its name.
fn submitter(record: &Record, job: &Job) -> Option<SubmitterId> {
    let name = submitter_name(&job.ad);
    let local = |name: &str| name.rsplit_once('@').map_or(name, |(local, _)| local).to_owned();
    let find = |is_named: &dyn Fn(&str) -> bool| {
        let is_it =
            |each: &Submitter| each.schedd_name.as_ref() == Some(&job.schedd) && is_named(&each.advertised_name);
        record.pool.submitters.position(is_it)
    };
    find(&|advertised| advertised == name).or_else(|| find(&|advertised| local(advertised) == local(&name)))
}

fn is_alike(request: &RecordedRequest, id: JobId, job: &Ad, record: &Record) -> bool {
    // A schedd removes `AutoClusterId` from a job that is edited.
    let autocluster = job_ad::AUTO_CLUSTER_ID.integer(job, &TIMELESS);
    let same_autocluster = autocluster.map(|autocluster| request.autocluster == Some(autocluster));
    let same_cluster = request.job.cluster == id.cluster;
    let Some(ad) = &request.ad else {
        let is_in_run = same_cluster && (0..request.count).contains(&id.proc.saturating_sub(request.job.proc));
        return same_autocluster.unwrap_or(is_in_run);
    };
    // The cluster guards against a schedd that has numbered its autoclusters anew.
    if same_autocluster == Some(true) && same_cluster {
        return true;
    }
    let ad = ad.unpack();
    let sent = ad.iter().map(|each| each.name()).filter(|name| record.is_common(name, &ad));
    agrees(&ad, sent.map(Name::as_str), &record.significant, job)
}

/// Whether the job is as the request in the attributes that were `sent`, and in all that make an autocluster.
pub(super) fn agrees<'a>(request: &Ad, sent: impl Iterator<Item = &'a str>, significant: &'a str, job: &Ad) -> bool {
    let agree = |name: &str| request.get(name).map(|each| each.text()) == job.get(name).map(|each| each.text());
    sent.chain(significant.split(',')).chain([job_ad::RANK.text(), job_ad::CONCURRENCY_LIMITS.text()]).all(agree)
}
