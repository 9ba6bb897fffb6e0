//! What `demand` finds. `--json` prints it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use classad::Ad;
use engine::cycle::Record;
use engine::explain::usage::{self, IdleCause, Quantity};
use engine::explain::{self, Category, Memory, Question, Verdict};
use serde::Serialize;

use super::search::Plan;
use super::trials::Trials;
use crate::config::ConfigError;
use crate::tools::model::schedd::job::{IDLE, PARALLEL};
use crate::tools::simulate::play::Settled;

/// `waiting_jobs` is the sum of `starting_jobs`, of the machines' `jobs` and of `unhelped_jobs`.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Demand {
    /// When the pool was like this, in Unix seconds.
    pub time: i64,
    pub waiting_jobs: i64,
    /// Those that start on the pool as it is.
    pub starting_jobs: i64,
    /// One for each kind, wanted or not.
    pub machines: Vec<Wanted>,
    /// Those that stay idle with the wanted machines, and with more.
    pub unhelped_jobs: i64,
    /// The largest first.
    pub unhelped_causes: Vec<Unhelped>,
    pub unusable: Unusable,
    /// False if the search was cut short. The machines start their jobs all the same, but fewer might, and more might help.
    pub complete: bool,
    /// The schedds whose jobs are not counted.
    pub unreachable_schedds: Vec<String>,
}

/// The machines of one kind.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Wanted {
    /// A slot of such a machine, or its file.
    pub like: String,
    /// How many should be added.
    pub wanted: usize,
    /// How many more jobs start then.
    pub jobs: i64,
    /// How many machines those jobs would fill if they were packed tightly.
    pub filled: usize,
    /// Of one machine.
    pub cores: f64,
    /// Of one machine, in MB.
    pub memory: f64,
    /// Of one machine.
    pub gpus: f64,
}

/// The jobs that stay idle for one cause.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Unhelped {
    pub cause: Category,
    pub jobs: i64,
    /// The submitter with the most of them, if a cycle has seen them.
    pub submitter: Option<String>,
}

/// What stays free in today's pool although jobs wait.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Unusable {
    pub cores: f64,
    pub gpus: f64,
    pub causes: Vec<UnusableFor>,
}

/// What stays free for one cause.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct UnusableFor {
    pub cause: IdleCause,
    pub cores: f64,
    pub gpus: f64,
}

impl Demand {
    pub(super) fn new(today: &Settled, plan: &Plan, trials: &mut Trials<'_>) -> Result<Self, ConfigError> {
        let image = &trials.scenario.image;
        let queued = today.schedds.batches().iter().filter(|batch| !batch.job.is_running);
        let parallel_jobs = image.jobs.iter().filter(|job| is_idle_parallel_job(job)).count() as i64;
        let waiting_jobs = queued.map(|batch| batch.submitted).sum::<i64>() + parallel_jobs;
        let idle_today = (today.schedds.idle_jobs() + parallel_jobs).min(waiting_jobs);
        let gains = gains(plan, trials)?;
        let unhelped_jobs = (idle_today - gains.iter().map(|gain| gain.jobs).sum::<i64>()).max(0);
        let machines = trials.kinds.iter().zip(&plan.counts).zip(gains).map(|((kind, wanted), gain)| Wanted {
            like: kind.like.clone(),
            wanted: *wanted,
            jobs: gain.jobs,
            filled: (gain.machines.ceil() as usize).min(*wanted),
            cores: kind.machine.amount("Cpus", image.time),
            memory: kind.machine.amount("Memory", image.time),
            gpus: kind.machine.amount("GPUs", image.time),
        });
        Ok(Self {
            time: image.time,
            waiting_jobs,
            starting_jobs: waiting_jobs - idle_today,
            machines: machines.collect(),
            unhelped_jobs,
            unhelped_causes: if unhelped_jobs > 0 { causes(unhelped_jobs, plan, trials)? } else { Vec::new() },
            unusable: Unusable::after(&today.last_cycle),
            complete: plan.is_complete,
            unreachable_schedds: image.unreachable_schedds.keys().cloned().collect(),
        })
    }
}

/// The dedicated scheduler asks for these, and the model has none.
fn is_idle_parallel_job(job: &Ad) -> bool {
    job.integer("JobUniverse") == Some(PARALLEL) && job.integer("JobStatus").is_none_or(|status| status == IDLE)
}

/// What the machines of one kind start.
#[derive(Clone, Copy, Default)]
struct Gain {
    jobs: i64,
    /// How many machines those jobs take up.
    machines: f64,
}

/// A kind is given the jobs that it starts beyond those of the kinds before it, so that none counts twice.
fn gains(plan: &Plan, trials: &mut Trials<'_>) -> Result<Vec<Gain>, ConfigError> {
    let mut gains = vec![Gain::default(); plan.counts.len()];
    let mut counts = vec![0; plan.counts.len()];
    let mut idle = trials.idle(&counts)?;
    let idle_with_all = trials.idle(&plan.counts)?;
    for &kind in &plan.order {
        let before = trials.idle_by_class(&counts)?;
        counts[kind] = plan.counts[kind];
        let after = trials.idle_by_class(&counts)?;
        let idle_now = after.iter().sum::<i64>().min(idle).max(idle_with_all);
        let started: Vec<i64> = before.iter().zip(after).map(|(before, after)| before - after).collect();
        gains[kind] = Gain { jobs: idle - idle_now, machines: trials.kinds[kind].machines_for(&started) };
        idle = idle_now;
    }
    Ok(gains)
}

/// As `why` counts them, with a machine to spare of each kind that they fit. Else it would blame the full machines.
fn causes(jobs: i64, plan: &Plan, trials: &mut Trials<'_>) -> Result<Vec<Unhelped>, ConfigError> {
    let idle = trials.idle_by_class(&plan.counts)?;
    let mut is_served = vec![false; idle.len()];
    let mut counts = plan.counts.clone();
    for (kind, count) in trials.kinds.iter().zip(&mut counts) {
        let unserved: Vec<usize> = (0..idle.len()).filter(|&class| idle[class] > 0 && !is_served[class]).collect();
        *count += usize::from(unserved.iter().any(|&class| kind.room[class] > 0));
        for class in unserved {
            is_served[class] = kind.room[class] > 0;
        }
    }
    if trials.idle(&counts)? != idle.iter().sum::<i64>() {
        counts.clone_from(&plan.counts);
    }
    let mut memory = Memory::default();
    memory.remember(trials.settle(&counts)?.last_cycle);
    let by_cause = match explain::answer(&memory, &Question::Pool, None).map(|answer| answer.verdict) {
        Ok(Verdict::Pool(pool)) => pool.progress.idle,
        _ => Vec::new(),
    };
    let mut causes = Vec::new();
    let mut unexplained = jobs;
    for idle in by_cause {
        let jobs = idle.jobs.min(unexplained);
        unexplained -= jobs;
        causes.push(Unhelped { cause: idle.cause, jobs, submitter: Some(idle.submitter) });
    }
    // No cycle sees parallel jobs, or those of a submitter that a constraint hides.
    match causes.iter_mut().find(|each| each.cause == Category::NotOffered) {
        Some(not_offered) => not_offered.jobs += unexplained,
        None => causes.push(Unhelped { cause: Category::NotOffered, jobs: unexplained, submitter: None }),
    }
    causes.retain(|each| each.jobs > 0);
    causes.sort_by_key(|each| Reverse(each.jobs));
    Ok(causes)
}

impl Unusable {
    /// `cycle` has started no job.
    fn after(cycle: &Record) -> Self {
        let mut by_cause: BTreeMap<IdleCause, Quantity> = BTreeMap::new();
        for (cause, idle) in usage::sample(cycle).subpools.into_iter().flat_map(|subpool| subpool.idle) {
            *by_cause.entry(cause).or_default() += idle;
        }
        let mut unusable = Self::default();
        for (cause, Quantity { cores, gpus, .. }) in by_cause {
            if ![IdleCause::NoDemand, IdleCause::Asleep].contains(&cause) && (cores > 0.0 || gpus > 0.0) {
                unusable.cores += cores;
                unusable.gpus += gpus;
                unusable.causes.push(UnusableFor { cause, cores, gpus });
            }
        }
        unusable
    }
}
