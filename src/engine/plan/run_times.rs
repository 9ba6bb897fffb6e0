//! What one cycle knows of how long jobs run.

use std::fmt;
use std::sync::Arc;

use classad::{Ad, Context, Expr, Name};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::samples::{AllSamples, JobSize, Samples};
use crate::pool::{JobId, SlotId};
use crate::words::count;

/// A job without a limit is expected to end within the time in which this part of the alike jobs did.
pub(super) const HIGH_PERCENTILE: f64 = 0.95;
/// The longest of fewer finished jobs is passed too often to count as a bound.
const FEWEST_FOR_A_BOUND: usize = 10;
/// A shadow looks at a job's limit once a minute, and the collector hears of the job's end later still.
pub(crate) const GRACE: i64 = 120;
/// A longer limit is taken as this: a hundred years.
const LONGEST_LIMIT: f64 = 3.2e9;

/// How a job's limit is found.
#[derive(Debug, Clone, Default)]
pub struct RunTimeSettings {
    /// `NEGOTIATOR_JOB_RUN_TIME`.
    pub limit: Option<Expr>,
    /// That is not the default, so limits are wanted even if no policy needs them.
    pub is_sites_own: bool,
}

/// How long a job will run at most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunTime {
    /// At least 1.
    pub seconds: i64,
    /// What says so.
    pub source: RunTimeSource,
}

/// Where a [`RunTime`] comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunTimeSource {
    /// `NEGOTIATOR_JOB_RUN_TIME`.
    Limit,
    /// A high percentile of the submitter's jobs of that size.
    AlikeJobs,
}

/// What is remembered of a running job, since its slot's ad does not tell.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct KnownJob {
    pub job: JobId,
    pub start: i64,
    /// Its own, or else the longest of the jobs that it could have been.
    pub limit: Option<i64>,
    /// The seconds after which it overstays: its own limit, or else the time that was left when it was backfilled.
    pub expected: Option<i64>,
    /// The match was for this job only.
    pub is_last_on_claim: bool,
    pub has_overstayed: bool,
}

/// A job that still runs well after it was to end.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Overstay {
    /// Which job.
    pub job: JobId,
    /// Whose that is.
    pub submitter: String,
    /// The name of its slot.
    pub slot: String,
    /// When it began, in Unix seconds.
    pub start: i64,
    /// The seconds within which it was to end.
    pub expected: i64,
}

impl fmt::Display for Overstay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { job, submitter, slot, expected, .. } = self;
        write!(f, "Job {job} of {submitter} was to end within {}, but still runs on {slot}.", count(expected, "second"))
    }
}

/// Limits, and the run times of finished jobs. It does not change during a cycle.
#[derive(Debug, Clone, Default)]
pub struct RunTimes {
    /// `None` while nothing plans ahead, since requests then lack the attributes that it reads.
    pub(super) limit: Option<Expr>,
    pub(super) samples: Arc<AllSamples>,
    /// A high percentile of how long the jobs that still run have done so. The first jobs to end are the short ones.
    pub(super) running_for: HashMap<String, HashMap<JobSize, i64>>,
    pub(super) running: HashMap<SlotId, KnownJob>,
    /// By how much the run times of a submitter that has overstayed are multiplied.
    pub(super) stretches: HashMap<String, f64>,
    pub(super) overstays: Vec<Overstay>,
}

impl RunTimeSettings {
    /// The job attributes that the limit is made of.
    pub fn attributes(&self) -> Vec<Name> {
        self.limit.iter().flat_map(Expr::references).map(|reference| reference.name).collect()
    }

    /// A job's limit in seconds.
    pub fn limit_of(&self, job: &Ad, cx: &dyn Context) -> Option<i64> {
        evaluate_limit(self.limit.as_ref()?, job, cx)
    }
}

/// The job is both `MY` and `TARGET`, as a site may write either.
fn evaluate_limit(limit: &Expr, job: &Ad, cx: &dyn Context) -> Option<i64> {
    let seconds = classad::evaluate(limit, job, Some(job), cx).as_number()?;
    (seconds > 0.0).then(|| seconds.min(LONGEST_LIMIT).ceil() as i64)
}

impl RunTimes {
    /// How long a submitter's job is taken to run at most, if it starts now. `None` if that is unknown.
    pub fn of_job(&self, submitter: &str, job: &Ad, cx: &dyn Context) -> Option<RunTime> {
        let (seconds, source) = match self.limit(job, cx) {
            Some(limit) => (limit, RunTimeSource::Limit),
            None => (self.bound_of_alike(submitter, JobSize::asked(job, cx), 0)?, RunTimeSource::AlikeJobs),
        };
        Some(RunTime { seconds: (seconds as f64 * self.stretch(submitter)) as i64, source })
    }

    /// Whether something plans ahead, so that requests show their limits.
    pub fn has_limits(&self) -> bool {
        self.limit.is_some()
    }

    /// What a submitter's run times are multiplied by. It is 1 unless one of its jobs has overstayed lately.
    pub fn stretch(&self, submitter: &str) -> f64 {
        self.stretches.get(submitter).copied().unwrap_or(1.0)
    }

    /// The jobs that overstay now.
    pub fn overstays(&self) -> &[Overstay] {
        &self.overstays
    }

    /// A job's limit in seconds, if something plans ahead.
    pub fn limit(&self, job: &Ad, cx: &dyn Context) -> Option<i64> {
        evaluate_limit(self.limit.as_ref()?, job, cx)
    }

    /// The last finished jobs of that submitter and size.
    pub fn alike(&self, submitter: &str, size: JobSize) -> Option<&Samples> {
        self.samples.get(submitter, size)
    }

    /// Without what only tells of running jobs.
    pub(crate) fn for_requests(&self) -> Self {
        Self {
            limit: self.limit.clone(),
            samples: if self.has_limits() { Arc::clone(&self.samples) } else { Arc::default() },
            running_for: self.running_for.clone(),
            running: HashMap::default(),
            stretches: self.stretches.clone(),
            overstays: Vec::new(),
        }
    }

    /// When a job that began at `start` will have ended, if that is known. It is later than `now`.
    pub(super) fn end(&self, submitter: &str, size: JobSize, start: i64, limit: Option<i64>, now: i64) -> Option<i64> {
        let by_limit = limit.map(|limit| start.saturating_add(limit)).filter(|end| now < end.saturating_add(GRACE));
        let by_alike =
            || Some(start.saturating_add(self.bound_of_alike(submitter, size, now.saturating_sub(start))?));
        Some(by_limit.or_else(by_alike)?.max(now.saturating_add(1)))
    }

    fn bound_of_alike(&self, submitter: &str, size: JobSize, has_run: i64) -> Option<i64> {
        let samples = self.alike(submitter, size).filter(|samples| samples.iter().len() >= FEWEST_FOR_A_BOUND)?;
        let bound = samples.percentile(HIGH_PERCENTILE, has_run)?;
        let running_for = self.running_for.get(submitter).and_then(|sizes| sizes.get(&size));
        Some(running_for.map_or(bound, |seconds| bound.max(*seconds)))
    }
}
