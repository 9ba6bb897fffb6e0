//! Whose each job is, and whether it waits for a slot.

use std::cmp::Reverse;

use classad::{Ad, Context};
use engine::pool::passes;

use crate::config::{Config, ConfigError};

pub const IDLE: i64 = 1;
pub const RUNNING: i64 = 2;
pub const HELD: i64 = 5;

pub const PARALLEL: i64 = 11;

/// The scheduler, grid and local universes run without a slot, and the dedicated scheduler asks for parallel jobs.
const UNIVERSES_NOT_OFFERED: [i64; 4] = [7, 9, PARALLEL, 12];

/// In an ad with a count: it is no schedd's request, but stands for jobs that were submitted together.
pub const REPLAYED: &str = "SnapshotReplayed";

/// A schedd offers the jobs that are greatest in these first.
const PRIORITIES: [&str; 5] = ["PreJobPrio1", "PreJobPrio2", "JobPrio", "PostJobPrio1", "PostJobPrio2"];

/// An idle or running job, or `count` of them with consecutive `ProcId`s.
#[derive(Debug, Clone)]
pub struct Job {
    pub ad: Ad,
    pub submitter: String,
    pub schedd: Option<String>,
    pub cluster: i64,
    pub proc: i64,
    pub count: i64,
    /// `RequestCpus`.
    pub cores: f64,
    pub is_running: bool,
    /// `NEGOTIATOR_JOB_CONSTRAINT` or the schedd hides it from the negotiator, but its submitter still counts it.
    pub is_hidden: bool,
    pub arrivals: Arrivals,
}

/// When the jobs of one ad are submitted.
#[derive(Debug, Clone, Copy)]
pub struct Arrivals {
    pub first: i64,
    /// The seconds from one job to the next.
    pub interval: i64,
}

impl Arrivals {
    pub fn all_at(time: i64) -> Self {
        Self { first: time, interval: 0 }
    }

    pub fn of_job(self, index: i64) -> i64 {
        self.first + self.interval * index
    }
}

/// The idle and running jobs that need a slot, in the order in which a schedd offers them.
pub fn in_queue_order(ads: Vec<Ad>, config: &Config, context: &dyn Context) -> Result<Vec<Job>, ConfigError> {
    let constraint = config.expression("NEGOTIATOR_JOB_CONSTRAINT")?;
    let uid_domain = config.string("UID_DOMAIN")?.unwrap_or_default();
    let accounting_domain = config.string("ACCOUNTING_DOMAIN")?.filter(|_| config.is_set("ACCOUNTING_DOMAIN"));
    let mut jobs = Vec::new();
    for ad in ads {
        let status = ad.integer("JobStatus").unwrap_or(IDLE);
        let needs_slot = ad.integer("JobUniverse").is_none_or(|universe| !UNIVERSES_NOT_OFFERED.contains(&universe));
        if !needs_slot || ![IDLE, RUNNING].contains(&status) {
            continue;
        }
        let Some(submitter) = submitter(&ad, accounting_domain.as_deref(), &uid_domain) else { continue };
        jobs.push(Job {
            submitter,
            schedd: schedd(&ad),
            cluster: ad.integer("ClusterId").unwrap_or(0),
            proc: ad.integer("ProcId").unwrap_or(0),
            count: ad.integer("_condor_RESOURCE_COUNT").unwrap_or(1).max(1),
            cores: ad.number("RequestCpus").unwrap_or(1.0),
            is_running: status == RUNNING,
            is_hidden: is_withheld(&ad, context) || !passes(&ad, constraint.as_ref(), context),
            arrivals: Arrivals::all_at(context.now()),
            ad,
        });
    }
    jobs.sort_by_cached_key(|job| {
        // Ads with a count are requests, which a schedd has put in order already.
        let id = (!job.is_request()).then_some((job.cluster, job.proc));
        (Reverse(PRIORITIES.map(|name| job.ad.integer(name).unwrap_or(0))), id)
    });
    Ok(jobs)
}

/// The name of the job's schedd, if its ad tells.
pub fn schedd(ad: &Ad) -> Option<String> {
    ad.string("ScheddName").or_else(|| Some(ad.string("GlobalJobId")?.split_once('#')?.0.to_owned()))
}

/// Whether the schedd would not run the job now, idle though it is.
fn is_withheld(ad: &Ad, context: &dyn Context) -> bool {
    ad.boolean("IsNoopJob") == Some(true) || ad.integer("JobCoolDownExpiration").is_some_and(|end| end >= context.now())
}

/// The name under which a schedd would advertise the job, unless the ad says so itself in `Submitter`.
fn submitter(ad: &Ad, accounting_domain: Option<&str>, uid_domain: &str) -> Option<String> {
    if let Some(name) = ad.string("Submitter") {
        return Some(name);
    }
    let user = ad.string("User").or_else(|| ad.string("Owner"));
    let group = ad.string("AccountingGroup").filter(|group| !group.is_empty());
    let name = group.or_else(|| user.clone())?;
    let users_domain = user.as_deref().and_then(|user| Some(user.rsplit_once('@')?.1));
    let domain = accounting_domain.or(users_domain).unwrap_or(uid_domain);
    Some(format!("{}@{domain}", name.rsplit_once('@').map_or(name.as_str(), |(name, _)| name)))
}

impl Job {
    pub fn priority(&self) -> i64 {
        self.ad.integer("JobPrio").unwrap_or(0)
    }

    /// Whether the ad is a request that a schedd has made, and so is within that schedd's limits already.
    pub fn is_request(&self) -> bool {
        self.ad.contains("_condor_RESOURCE_COUNT") && !self.ad.contains(REPLAYED)
    }

    /// `cluster.proc` of one of the ad's jobs, counted from 0.
    pub fn id(&self, index: i64) -> String {
        format!("{}.{}", self.cluster, self.proc + index)
    }
}
