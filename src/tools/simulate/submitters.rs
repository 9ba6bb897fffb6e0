//! The submitter ads: those of `submitters.ads`, and for any other jobs the ads that their schedds would send.

use std::collections::{BTreeMap, BTreeSet};

use classad::{Ad, Context};
use tracing::warn;

use super::job::Job;
use super::queue::JobQueue;
use super::{Ads, Error, files, limits};
use crate::config::Config;
use engine::pool::{Submitter, passes};

/// For jobs that do not name theirs.
const DEFAULT_SCHEDD: &str = "schedd";

pub(super) fn read(
    ads: Ads,
    jobs: Vec<Job>,
    config: &Config,
    context: &dyn Context,
) -> Result<(Vec<Submitter>, Vec<JobQueue>), Error> {
    let mut addresses = Addresses::default();
    let mut submitters = files::read(ads, "Submitter", |ad, _| addresses.complete(ad))?;
    let mut queues = Vec::new();
    for ((name, schedd), jobs) in by_submitter(jobs, &submitters) {
        if !submitters.iter().any(|listed| listed.name == name && listed.schedd_name.as_ref() == Some(&schedd)) {
            match addresses.complete(advertise(&name, &schedd, &jobs)) {
                Ok(submitter) => submitters.push(submitter),
                Err(cause) => warn!("the jobs of the submitter {name:?} are not considered: {cause}"),
            }
        }
        queues.push(JobQueue::new(name, schedd, jobs));
    }
    limits::impose(&mut queues, &submitters, config)?;
    let constraint = config.expression("NEGOTIATOR_SUBMITTER_CONSTRAINT")?;
    submitters.retain(|submitter| passes(&submitter.ad, constraint.as_ref(), context));
    Ok((submitters, queues))
}

/// By the names of submitter and schedd.
fn by_submitter(jobs: Vec<Job>, listed: &[Submitter]) -> BTreeMap<(String, String), Vec<Job>> {
    let mut queues: BTreeMap<_, Vec<Job>> = BTreeMap::new();
    for job in jobs {
        let listed_schedd = || listed.iter().find(|each| each.name == job.submitter)?.schedd_name.clone();
        let schedd = job.schedd.clone().or_else(listed_schedd).unwrap_or_else(|| DEFAULT_SCHEDD.to_owned());
        queues.entry((job.submitter.clone(), schedd)).or_default().push(job);
    }
    queues
}

fn advertise(name: &str, schedd: &str, jobs: &[Job]) -> Ad {
    let mut ad = Ad::new();
    ad.set("MyType", "Submitter");
    ad.set("Name", name);
    ad.set("ScheddName", schedd);
    for (state, is_running) in [("Idle", false), ("Running", true)] {
        let jobs = || jobs.iter().filter(move |job| job.is_running == is_running);
        let weight = |job: &Job| job.count as f64 * job.ad.number("RequestCpus").unwrap_or(1.0);
        ad.set(format!("{state}Jobs").as_str(), jobs().map(|job| job.count).sum::<i64>());
        ad.set(format!("Weighted{state}Jobs").as_str(), jobs().map(weight).fold(0.0, |sum, weight| sum + weight));
    }
    let priorities: BTreeSet<i64> = jobs.iter().filter(|job| !job.is_running).map(Job::priority).collect();
    ad.set("JobPrioArray", priorities.iter().rev().map(i64::to_string).collect::<Vec<_>>().join(","));
    ad
}

/// The address of each schedd, by its name.
#[derive(Default)]
struct Addresses(BTreeMap<String, String>);

impl Addresses {
    /// Supplies what a hand-written ad may leave out. A made-up address is in reach of IPv4 and IPv6 slots alike.
    fn complete(&mut self, mut ad: Ad) -> Result<Submitter, String> {
        let schedd = ad.string("ScheddName").unwrap_or_else(|| DEFAULT_SCHEDD.to_owned());
        let made_up = format!("<127.0.0.1:0?addrs=127.0.0.1-0+[--1]-0&sock=schedd{}>", self.0.len());
        let given = ad.string("ScheddIpAddr");
        let known = self.0.entry(schedd.clone()).or_insert_with(|| given.clone().unwrap_or(made_up));
        ad.set("ScheddIpAddr", given.unwrap_or_else(|| known.clone()));
        ad.set("ScheddName", schedd);
        Submitter::new(ad).map_err(|cause| cause.to_string())
    }
}
