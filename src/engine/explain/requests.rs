//! A cycle's verdicts request by request, as the history keeps them; and what tells a job's verdicts from others'.

use classad::{Ad, Attribute, Name};

use super::causes::Diagnosis;
use super::job::{self, submitter_name};
use super::shares::Sharing;
use super::standings::ReplayedAttempt;
use super::summary::{Unmatched, by_submitter};
use super::{Category, Job, JobId, PastState, wording};
use crate::cycle::{DecisionId, Record, Replay};
use crate::pool::attributes::{TIMELESS, job_ad};
use crate::pool::{Request, SubmitterId};

/// Why some jobs of one submitter ad stayed idle.
#[derive(Debug, Clone, PartialEq)]
pub struct RequestVerdict {
    pub submitter: SubmitterId,
    /// The last for their autocluster. `None` like `first`, for the jobs that were not offered.
    pub decision: Option<DecisionId>,
    pub first: Option<JobId>,
    /// How many were offered in a row, from the first.
    pub offered: i64,
    /// With the others of their autocluster.
    pub jobs: i64,
    pub category: Category,
}

pub(super) fn verdicts(sharing: &Sharing<'_>, unmatched: &[Unmatched]) -> Vec<RequestVerdict> {
    let record = sharing.record;
    let mut all = Vec::new();
    for own in by_submitter(sharing, unmatched, |_| true) {
        let submitter = own.submitter;
        for each in &own.unmatched {
            let request = &record.requests[record.decisions[each.decision].request];
            all.push(RequestVerdict {
                submitter,
                decision: Some(each.decision),
                first: Some(each.example),
                offered: (request.count - i64::from(request.served)).max(1),
                jobs: each.jobs,
                category: each.category,
            });
        }
        for part in &own.idle {
            let seen: i64 = own.unmatched.iter().filter(|each| each.category == part.cause).map(|each| each.jobs).sum();
            if part.jobs > seen {
                let jobs = part.jobs - seen;
                all.push(RequestVerdict {
                    submitter,
                    decision: None,
                    first: None,
                    offered: 0,
                    jobs,
                    category: part.cause,
                });
            }
        }
    }
    all
}

/// What a rejection for these concurrency `limits` tells beyond its category, at no cost.
pub fn reason_as_recorded(category: Category, limits: &[String]) -> Option<String> {
    (category == Category::ConcurrencyLimit && !limits.is_empty())
        .then(|| format!("the concurrency limit {} is reached", limits.join(", ")))
}

/// For each of some `decisions` that left jobs idle, in their order, what `why` would put after "because". Every slot is
/// put before the judge for each.
pub fn reasons(record: &Record, decisions: &[DecisionId]) -> Vec<Option<(Category, String)>> {
    if decisions.is_empty() {
        return Vec::new();
    }
    let sharing = &Sharing::of(record);
    let mut replay = Replay::new(record);
    let reason = |id: &DecisionId| {
        let decision = &record.decisions[*id];
        if decision.outcome.rejection().is_some_and(|rejection| rejection.too_slow) {
            return None;
        }
        replay.advance_to(*id);
        let request = replay.recorded_request(decision.request)?;
        let recorded = &record.requests[decision.request];
        let turn = &record.turns[recorded.turn];
        let attempt = ReplayedAttempt { replay: &replay, request: &request, limits: &decision.limits };
        let diagnosis = Diagnosis { id: recorded.job, attempt, standings: &attempt.standings(), sharing };
        let job =
            Job { ad: request.ad().clone(), schedd: String::new(), schedd_address: String::new(), jobs_ahead: None };
        let submitter = &record.pool.submitters[turn.submitter()];
        let idle = diagnosis.with_evidence(diagnosis.of_rejection(*id), &job, submitter, Some(turn));
        Some((idle.cause.category(), wording::reason(&idle, record.start)))
    };
    decisions.iter().map(reason).collect()
}

/// Whether a `request` without its job's id would stand for this job too.
pub fn is_request_for(request: &Ad, significant: &str, job: &Ad) -> bool {
    job::agrees(
        request,
        request.iter().map(Attribute::name).filter(|name| Request::is_common(name)).map(Name::as_str),
        significant,
        job,
    )
}

/// What a job's ad tells of its past, whether it is from a queue or from a schedd's history. Times are Unix seconds.
#[derive(Debug, Clone)]
pub struct JobFacts {
    /// The name under which its schedd advertises it, as far as it tells.
    pub submitter: String,
    pub submitted: Option<i64>,
    status: i64,
    /// When it got its status.
    entered: Option<i64>,
    /// When its last run began, and where.
    started: Option<i64>,
    slot: Option<String>,
    was_held: bool,
    needs_no_slot: bool,
}

impl JobFacts {
    pub fn of(job: &Ad) -> Self {
        let cx = &TIMELESS;
        Self {
            submitter: submitter_name(job),
            submitted: job_ad::Q_DATE.integer(job, cx),
            status: job_ad::JOB_STATUS.integer(job, cx).unwrap_or(job::IDLE),
            entered: job_ad::ENTERED_CURRENT_STATUS.integer(job, cx),
            started: job_ad::JOB_CURRENT_START_DATE.integer(job, cx),
            slot: job_ad::REMOTE_HOST.string(job, cx).or_else(|| job_ad::LAST_REMOTE_HOST.string(job, cx)),
            was_held: job_ad::LAST_HOLD_REASON.get(job).is_some(),
            needs_no_slot: job::needs_no_slot(job, cx),
        }
    }

    /// Whether it waits now.
    pub fn is_idle(&self) -> bool {
        self.status == job::IDLE
    }

    /// The earliest start of a wait at this time. `None` if the job may have been on hold then.
    pub fn waiting_since(&self, at: i64) -> Option<i64> {
        self.entered.filter(|time| self.is_idle() && *time <= at).or(self.submitted.filter(|_| !self.was_held))
    }

    /// When its last wait ended.
    pub fn stopped_waiting(&self) -> Option<i64> {
        match self.status {
            job::IDLE => None,
            job::REMOVED | job::HELD => self.entered,
            _ => self.started.or(self.entered),
        }
    }

    pub fn was_in_queue(&self, at: i64) -> bool {
        let has_left = matches!(self.state_at(at), Some(PastState::Removed { .. } | PastState::Completed { .. }));
        self.submitted.is_some_and(|time| time <= at) && !has_left
    }

    /// `None` if it may have been waiting.
    pub fn state_at(&self, at: i64) -> Option<PastState> {
        match (self.status, self.entered.filter(|time| *time <= at)) {
            (job::REMOVED, Some(time)) => Some(PastState::Removed { time }),
            (job::COMPLETED, Some(time)) => Some(PastState::Completed { time }),
            (job::HELD, Some(since)) => Some(PastState::Held { since }),
            _ if self.needs_no_slot => Some(PastState::NeedsNoSlot),
            (job::IDLE | job::REMOVED | job::HELD, _) => None,
            _ => self
                .started
                .filter(|time| *time <= at)
                .map(|since| PastState::Running { slot: self.slot.clone(), since }),
        }
    }
}
