//! From the runs that the history has, and today's queues, to jobs with their arrivals and run times.

use std::collections::BTreeMap;

use classad::{Ad, Expr};
use engine::pool::{JobId, parent_name};
use foldhash::{HashMap, HashSet};

use super::run_times::{EndedRuns, Likeness};
use crate::daemon::history::{PastJob, Runs};
use crate::tools::image::PoolImage;
use crate::tools::model::schedd::job::{self, REPLAYED, RUNNING};

/// Each job's run time is picked from a list, which is evaluated whole.
const MOST_JOBS_PER_AD: usize = 200;

/// If the history ends no more seconds ago, a job that still ran then and has left its queue is taken to have ended then.
const LONGEST_LAG: i64 = 120;

/// What tells a queued job from the next, or is said anew.
const OF_ONE_JOB: [&str; 4] = ["GlobalJobId", "JobStatus", "RemoteHost", "SimulatedArrivalInterval"];

/// One job to replay.
pub(super) struct Submission {
    /// With its submitter and schedd.
    pub request: Ad,
    pub id: JobId,
    pub arrival: i64,
    /// `None` if no alike job has ended.
    pub run_time: Option<i64>,
}

pub(super) struct Submissions<'a> {
    /// Those that ran at the start.
    pub running: Vec<(&'a PastJob, Submission)>,
    pub arriving: Vec<Submission>,
    /// How many of both have not ended.
    pub estimated: usize,
}

type GlobalId<'a> = (&'a str, JobId);

fn global_id(run: &PastJob) -> Option<GlobalId<'_>> {
    run.schedd.as_deref().zip(run.id)
}

/// The schedd and the id of a job in a queue.
fn queued_as(job: &Ad) -> (String, JobId) {
    let id = JobId { cluster: job.integer("ClusterId").unwrap_or(0), proc: job.integer("ProcId").unwrap_or(0) };
    (job::schedd(job).unwrap_or_default(), id)
}

impl<'a> Submissions<'a> {
    pub fn new(runs: &'a Runs, requests: &BTreeMap<i64, Ad>, today: &PoolImage) -> Self {
        let queued: Vec<(String, JobId)> = today.jobs.iter().map(queued_as).collect();
        let in_queues: HashSet<GlobalId<'_>> = queued.iter().map(|(schedd, id)| (schedd.as_str(), *id)).collect();
        let has_just_left = |id: &GlobalId<'_>| {
            let is_known = today.time - runs.period.end <= LONGEST_LAG && !today.unreachable_schedds.contains_key(id.0);
            is_known && !in_queues.contains(id)
        };
        let is_preempted = |run: &PastJob| run.ending.as_deref() == Some("preempted");
        let ended = EndedRuns::new(runs.jobs.iter().filter(|run| !is_preempted(run)));
        let last_runs: HashMap<GlobalId<'_>, &PastJob> =
            runs.jobs.iter().filter_map(|run| Some((global_id(run)?, run))).collect();
        let mut all = Self { running: Vec::new(), arriving: Vec::new(), estimated: 0 };
        let mut earlier_ends: HashMap<GlobalId<'_>, i64> = HashMap::default();
        let mut claims = HashSet::default();
        for (run, position) in runs.jobs.iter().zip(0..) {
            let was_running = run.start < runs.period.start;
            let opens_claim = claims.insert((&run.slot, run.claim_start)) && run.claim_start >= runs.period.start;
            let id = global_id(run);
            // Whether a job is preempted is for the replay's own policy to decide.
            if is_preempted(run) && !was_running && id.is_some_and(|id| last_runs[&id].start > run.start) {
                continue;
            }
            let earlier_end = id.zip(run.end).and_then(|(id, end)| earlier_ends.insert(id, end));
            let earlier_end = earlier_end.or_else(|| earlier_ends.get(&id?).copied().filter(|end| *end <= run.start));
            let so_far = run.end.unwrap_or(runs.period.end) - run.start;
            let estimate = || ended.estimate(&Likeness::of(run), so_far).unwrap_or(2 * so_far);
            let has_ended = run.end.is_some() || id.as_ref().is_some_and(has_just_left);
            all.estimated += usize::from(!has_ended);
            let submission = Submission {
                request: request_of(run, requests, opens_claim),
                // No schedd has a cluster 0.
                id: run.id.unwrap_or(JobId { cluster: 0, proc: position }),
                arrival: earlier_end.or(run.submitted).unwrap_or(run.start).min(run.start),
                run_time: Some(if has_ended { so_far } else { estimate() }),
            };
            if was_running { all.running.push((run, submission)) } else { all.arriving.push(submission) }
        }
        for (ad, (schedd, id)) in today.jobs.iter().zip(&queued) {
            let is_running = ad.integer("JobStatus") == Some(RUNNING);
            if last_runs.get(&(schedd.as_str(), *id)).is_none_or(|run| run.end.is_some() && !is_running) {
                all.estimated += 1;
                all.arriving.push(Submission::still_queued(ad.clone(), *id, &ended, runs.period.end));
            }
        }
        all
    }
}

/// The request that the history has for a run may be that of another job, so the claim's size overrules it: exactly
/// if the claim was made for this job, and else as the most that it can have asked for.
fn request_of(run: &PastJob, requests: &BTreeMap<i64, Ad>, opens_claim: bool) -> Ad {
    let recorded = run.ad.and_then(|id| requests.get(&id)).filter(|ad| ad.contains("Requirements"));
    let mut ad = recorded.cloned().unwrap_or_else(|| {
        let mut any_slot = Ad::new();
        any_slot.set("Requirements", true);
        any_slot.set("RequestDisk", 1);
        any_slot
    });
    let is_larger = sizes(run).into_iter().any(|(name, most)| most > 0.0 && ad.number(name) > Some(most));
    if recorded.is_none() || is_larger || opens_claim && parent_name(&run.slot).is_some() {
        size_as_claim(&mut ad, run);
    }
    ad.set("Submitter", run.submitter.as_str());
    if let Some(schedd) = &run.schedd {
        ad.set("ScheddName", schedd.as_str());
    }
    ad
}

fn sizes(run: &PastJob) -> [(&'static str, f64); 3] {
    [("RequestCpus", run.cores), ("RequestMemory", run.memory), ("RequestGPUs", run.gpus)]
}

/// Has the job ask for what its claim held.
pub(super) fn size_as_claim(job: &mut Ad, run: &PastJob) {
    for (name, amount) in sizes(run) {
        if amount > 0.0 || name == "RequestGPUs" && job.contains(name) {
            job.set(name, amount.ceil() as i64);
        }
    }
}

impl Submission {
    /// A job of which the history has no run, or none that is its last.
    fn still_queued(mut ad: Ad, id: JobId, ended: &EndedRuns<'_>, now: i64) -> Self {
        let submitter = ad.string("Submitter").unwrap_or_default();
        let cores = ad.integer("RequestCpus").unwrap_or(1);
        let is_running = ad.integer("JobStatus") == Some(RUNNING);
        let idle_since = ad.integer("EnteredCurrentStatus").filter(|_| !is_running);
        let arrival = idle_since.or(ad.integer("QDate")).unwrap_or(now);
        for name in OF_ONE_JOB {
            ad.remove(name);
        }
        let run_time = ended.estimate(&Likeness { submitter: &submitter, cluster: Some(id.cluster), cores }, 0);
        Self { request: ad, id, arrival, run_time }
    }

    pub fn ad(&self) -> Ad {
        let mut ad = self.request.clone();
        ad.set("ClusterId", self.id.cluster);
        ad.set("ProcId", self.id.proc);
        ad.set("QDate", self.arrival);
        if let Some(run_time) = self.run_time {
            ad.set("SimulatedRunTime", run_time);
        }
        ad
    }

    /// Whether one ad can stand for this job and the `next`.
    fn is_followed_by(&self, next: &Self) -> bool {
        next.id == JobId { proc: self.id.proc.saturating_add(1), ..self.id }
            && next.arrival == self.arrival
            && next.run_time.is_some() == self.run_time.is_some()
            && next.request == self.request
    }
}

/// One ad stands for the jobs that were submitted together, since a week may have millions.
pub(super) fn as_ads(mut jobs: Vec<Submission>) -> Vec<Ad> {
    jobs.sort_by_cached_key(|job| (job::schedd(&job.request), job.id.cluster, job.arrival, job.id.proc));
    let together = jobs.chunk_by(Submission::is_followed_by).flat_map(|jobs| jobs.chunks(MOST_JOBS_PER_AD));
    let ad = |jobs: &[Submission]| {
        let mut ad = jobs[0].ad();
        if jobs.len() > 1 {
            ad.set("_condor_RESOURCE_COUNT", jobs.len() as i64);
            ad.set(REPLAYED, true);
            let times: Vec<String> = jobs.iter().filter_map(|job| Some(job.run_time?.to_string())).collect();
            if let Ok(own) = Expr::parse(format!("{{{}}}[ProcId - {}]", times.join(","), jobs[0].id.proc))
                && !times.is_empty()
            {
                ad.set("SimulatedRunTime", own);
            }
        }
        ad
    };
    together.map(ad).collect()
}
