//! Submitter ads, as a schedd sends them.

use std::collections::BTreeSet;

use classad::Ad;
use engine::pool::Submitter;

use super::job::Job;

/// The figures in a submitter ad.
#[derive(Default)]
pub struct JobCounts {
    pub idle_jobs: i64,
    pub idle_cores: f64,
    pub running_jobs: i64,
    pub running_cores: f64,
    idle_priorities: BTreeSet<i64>,
}

impl JobCounts {
    /// Counts each job as its ad describes it.
    pub fn of<'a>(jobs: impl Iterator<Item = &'a Job>) -> Self {
        let mut counts = Self::default();
        for job in jobs {
            if job.is_running {
                counts.running_jobs += job.count;
                counts.running_cores += job.count as f64 * job.cores;
            } else {
                counts.add_idle(job, job.count);
            }
        }
        counts
    }

    /// What the submitter's ad says.
    pub fn advertised(submitter: &Submitter) -> Self {
        let ad = &submitter.ad;
        let priorities = ad.string("JobPrioArray").unwrap_or_default();
        Self {
            idle_jobs: submitter.idle_jobs,
            idle_cores: ad.number("WeightedIdleJobs").unwrap_or(submitter.idle_jobs as f64),
            running_jobs: submitter.running_jobs,
            running_cores: ad.number("WeightedRunningJobs").unwrap_or(submitter.running_jobs as f64),
            idle_priorities: priorities.split(',').filter_map(|each| each.trim().parse().ok()).collect(),
        }
    }

    pub fn add_idle(&mut self, job: &Job, count: i64) {
        self.idle_jobs = self.idle_jobs.saturating_add(count);
        self.idle_cores += count as f64 * job.cores;
        self.idle_priorities.insert(job.priority());
    }

    /// The ad of a submitter that has jobs and is not advertised.
    pub fn new_ad(&self, submitter: &str, schedd: &str) -> Ad {
        let mut ad = Ad::new();
        ad.set("MyType", "Submitter");
        ad.set("Name", submitter);
        ad.set("ScheddName", schedd);
        self.write(&mut ad);
        ad
    }

    pub fn update(&self, submitter: &mut Submitter) {
        submitter.idle_jobs = self.idle_jobs;
        submitter.running_jobs = self.running_jobs;
        self.write(&mut submitter.ad);
    }

    fn write(&self, ad: &mut Ad) {
        let priorities: Vec<String> = self.idle_priorities.iter().rev().map(i64::to_string).collect();
        ad.set("IdleJobs", self.idle_jobs);
        ad.set("WeightedIdleJobs", self.idle_cores);
        ad.set("RunningJobs", self.running_jobs);
        ad.set("WeightedRunningJobs", self.running_cores);
        ad.set("JobPrioArray", priorities.join(","));
    }
}
