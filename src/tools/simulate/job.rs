//! `jobs.ads`: whose each job is, and whether it waits for a slot.

use std::cmp::Reverse;

use classad::{Ad, Context};

use super::{Ads, Error, files};
use crate::config::Config;
use engine::pool::passes;

const IDLE: i64 = 1;
pub(super) const RUNNING: i64 = 2;

/// The scheduler, grid and local universes run without a slot, and the dedicated scheduler asks for parallel jobs.
const UNIVERSES_NOT_OFFERED: [i64; 4] = [7, 9, 11, 12];

/// A schedd offers the jobs that are greatest in these first.
const PRIORITIES: [&str; 5] = ["PreJobPrio1", "PreJobPrio2", "JobPrio", "PostJobPrio1", "PostJobPrio2"];

/// An idle or running job, or `count` of them with consecutive `ProcId`s.
#[derive(Debug, Clone)]
pub(crate) struct Job {
    pub ad: Ad,
    pub submitter: String,
    pub schedd: Option<String>,
    pub cluster: i64,
    pub proc: i64,
    pub count: i64,
    pub is_running: bool,
    /// `NEGOTIATOR_JOB_CONSTRAINT` or the schedd hides it from the negotiator, but its submitter still counts it.
    pub is_hidden: bool,
}

/// In the order in which a schedd offers them.
pub(super) fn read(ads: Ads, config: &Config, context: &dyn Context) -> Result<Vec<Job>, Error> {
    let constraint = config.expression("NEGOTIATOR_JOB_CONSTRAINT")?;
    let domain = config.string("UID_DOMAIN")?.unwrap_or_default();
    let accounting_domain = config.string("ACCOUNTING_DOMAIN")?.filter(|_| config.is_set("ACCOUNTING_DOMAIN"));
    let jobs = files::read(ads, "Job", |mut ad, position| {
        let (cluster, proc) = (integer(&ad, "ClusterId", position as i64)?, integer(&ad, "ProcId", 0)?);
        ad.set("ClusterId", cluster);
        ad.set("ProcId", proc);
        let needs_slot = !UNIVERSES_NOT_OFFERED.contains(&ad.integer("JobUniverse").unwrap_or(0));
        let status = integer(&ad, "JobStatus", IDLE)?;
        let job = Job {
            submitter: submitter(&ad, accounting_domain.as_deref(), &domain)?,
            schedd: ad.string("ScheddName").or_else(|| Some(ad.string("GlobalJobId")?.split_once('#')?.0.to_owned())),
            cluster,
            proc,
            count: integer(&ad, "_condor_RESOURCE_COUNT", 1)?.max(1),
            is_running: status == RUNNING,
            is_hidden: is_withheld(&ad, context) || !passes(&ad, constraint.as_ref(), context),
            ad,
        };
        Ok((needs_slot && [IDLE, RUNNING].contains(&status)).then_some(job))
    })?;
    let mut jobs: Vec<Job> = jobs.into_iter().flatten().collect();
    jobs.sort_by_cached_key(|job| {
        // Ads with a count are requests, which a schedd has put in order already.
        let id = (!job.is_request()).then_some((job.cluster, job.proc));
        (Reverse(PRIORITIES.map(|name| job.ad.integer(name).unwrap_or(0))), id)
    });
    Ok(jobs)
}

/// Whether the schedd would not run the job now, idle though it is.
fn is_withheld(ad: &Ad, context: &dyn Context) -> bool {
    ad.boolean("IsNoopJob") == Some(true) || ad.integer("JobCoolDownExpiration").is_some_and(|end| end >= context.now())
}

/// Within 32 bits, as in a schedd, so that sums cannot overflow.
fn integer(ad: &Ad, name: &str, fallback: i64) -> Result<i64, String> {
    match ad.get(name) {
        None => Ok(fallback),
        Some(_) => {
            ad.integer(name).filter(|n| i32::try_from(*n).is_ok()).ok_or(format!("its {name} is not an integer"))
        }
    }
}

/// The name under which a schedd would advertise the job, unless the file says so itself in `Submitter`.
fn submitter(ad: &Ad, accounting_domain: Option<&str>, uid_domain: &str) -> Result<String, String> {
    if let Some(name) = ad.string("Submitter") {
        return Ok(name);
    }
    let user = ad.string("User").or_else(|| ad.string("Owner"));
    let group = ad.string("AccountingGroup").filter(|group| !group.is_empty());
    let name = group.or_else(|| user.clone()).ok_or("it has no Owner, User or AccountingGroup")?;
    let users_domain = user.as_deref().and_then(|user| Some(user.rsplit_once('@')?.1));
    let domain = accounting_domain.or(users_domain).unwrap_or(uid_domain);
    Ok(format!("{}@{domain}", name.rsplit_once('@').map_or(name.as_str(), |(name, _)| name)))
}

impl Job {
    pub fn priority(&self) -> i64 {
        self.ad.integer("JobPrio").unwrap_or(0)
    }

    /// Whether the ad is a request that a schedd has made, and so is within that schedd's limits already.
    pub fn is_request(&self) -> bool {
        self.ad.contains("_condor_RESOURCE_COUNT")
    }

    pub fn id(&self) -> String {
        format!("{}.{}", self.cluster, self.proc)
    }
}
