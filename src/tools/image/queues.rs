//! Reads the queues and limits of many schedds at once. One that fails costs only itself.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use cedar::{Address, Client};
use classad::{Ad, At, Attribute, Expr, Value};
use engine::pool::Submitter;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::live::Extent;
use super::{JOBS_PER_TURN, MAX_JOBS_RUNNING, PER_TURN_KNOB, PER_TURN_SWITCH, PoolImage};
use crate::daemon::peers::ask::Asked;
use crate::daemon::peers::locate::Daemon;
use crate::daemon::peers::queue::{self, Query, QueueError};
use crate::tools::model::schedd::job::REPLAYED;

const SCHEDDS_AT_ONCE: usize = 16;

/// Of each schedd in a sample. They show which attributes jobs have, and slots' expressions can be tried on them.
const WHOLE_JOBS: u32 = 20;

/// The model takes these at their word, so a job must not set them itself.
const SET_BY_READER: [&str; 4] = ["Submitter", "ScheddName", "_condor_RESOURCE_COUNT", REPLAYED];

pub(super) struct Queues {
    client: Client,
    timeout: Duration,
    extent: Extent,
    /// Each schedd's value for [`JOBS_PER_TURN`], which is asked for once.
    per_turn: BTreeMap<String, i64>,
}

/// What the collector tells of a schedd.
#[derive(Default)]
struct Schedd {
    /// `None` if it only flocks to this pool.
    listed: Option<Daemon>,
    submitters: Vec<Submitter>,
}

/// What a schedd tells.
#[derive(Default)]
struct Answer {
    /// Only in a sample. They are not among `jobs`.
    whole_jobs: Vec<Ad>,
    jobs: Vec<Ad>,
    per_turn: Option<i64>,
}

impl Queues {
    pub fn new(client: Client, timeout: Duration, extent: Extent) -> Self {
        Self { client, timeout, extent, per_turn: BTreeMap::new() }
    }

    /// Adds the jobs to an image that has its submitters, and gives those their schedds' limits.
    pub async fn read(&mut self, listed: Vec<Daemon>, query: &Query, image: &mut PoolImage, say: &dyn Fn(&str)) {
        let schedds = by_name(listed, &image.submitters);
        let mut answers = BTreeMap::new();
        let mut asking = self.start_asking(&schedds, query);
        let total = asking.len();
        while let Some(finished) = asking.join_next().await {
            say(&format!("Reading the queues: {} of {total} schedds", total - asking.len()));
            match finished {
                Ok((name, Ok(answer))) => _ = answers.insert(name, answer),
                Ok((name, Err(cause))) => _ = image.unreachable_schedds.insert(name, cause),
                Err(crash) => std::panic::resume_unwind(crash.into_panic()),
            }
        }
        for answer in answers.values_mut() {
            image.jobs.append(&mut answer.whole_jobs);
        }
        for (name, answer) in answers {
            image.jobs.extend(match self.extent {
                Extent::Sample => answer.jobs,
                Extent::Whole | Extent::Negotiable | Extent::Waiting => {
                    schedds[&name].label(answer.jobs, &name, self.extent)
                }
            });
            if let Some(per_turn) = answer.per_turn {
                self.per_turn.insert(name, per_turn);
            }
        }
        for submitter in &mut image.submitters {
            self.add_limits(submitter, &schedds);
        }
    }

    fn start_asking(
        &self,
        schedds: &BTreeMap<String, Schedd>,
        query: &Query,
    ) -> JoinSet<(String, Result<Answer, String>)> {
        let extent = self.extent;
        // A sample's answers are small.
        let permits = Arc::new(Semaphore::new(if extent == Extent::Sample { schedds.len() } else { SCHEDDS_AT_ONCE }));
        let mut asking = JoinSet::new();
        for (name, schedd) in schedds.iter().filter(|(_, schedd)| schedd.is_wanted(extent)) {
            let asked =
                schedd.address().map(|address| Asked { client: self.client.clone(), address, timeout: self.timeout });
            let needs_limit = !self.per_turn.contains_key(name);
            let name = name.clone();
            let query = query.clone();
            let permits = permits.clone();
            asking.spawn(async move {
                let _permit = permits.acquire().await;
                let Some(schedd) = asked else { return (name, Err("its address is not valid".to_owned())) };
                let answer = match extent {
                    Extent::Sample => ask_for_sample(&schedd, &query).await,
                    Extent::Whole | Extent::Negotiable | Extent::Waiting => {
                        ask_for_all(&schedd, &query, needs_limit).await
                    }
                };
                (name, answer.map_err(|error| error.to_string()))
            });
        }
        asking
    }

    fn add_limits(&self, submitter: &mut Submitter, schedds: &BTreeMap<String, Schedd>) {
        let Some(name) = &submitter.schedd_name else { return };
        if let Some(listed) = schedds.get(name).and_then(|schedd| schedd.listed.as_ref()) {
            // A schedd that is too busy offers nothing. That passes, so it is not saved.
            let is_curbed = listed.ad.evaluate("CurbMatchmaking", None, &At(0)).as_bool() == Some(true);
            if is_curbed && self.extent == Extent::Negotiable {
                submitter.ad.set(MAX_JOBS_RUNNING, 0);
            } else if let Some(most) = listed.ad.integer("MaxJobsRunning") {
                submitter.ad.set(MAX_JOBS_RUNNING, most);
            }
        }
        if let Some(most) = self.per_turn.get(name) {
            submitter.ad.set(JOBS_PER_TURN, *most);
        }
    }
}

fn by_name(listed: Vec<Daemon>, submitters: &[Submitter]) -> BTreeMap<String, Schedd> {
    let mut schedds: BTreeMap<String, Schedd> = BTreeMap::new();
    for daemon in listed {
        let schedd = schedds.entry(daemon.name.clone()).or_default();
        schedd.listed = Some(daemon);
    }
    for submitter in submitters {
        if let Some(name) = &submitter.schedd_name {
            schedds.entry(name.clone()).or_default().submitters.push(submitter.clone());
        }
    }
    schedds
}

async fn ask_for_all(schedd: &Asked, query: &Query, needs_limit: bool) -> Result<Answer, QueueError> {
    let jobs = queue::jobs(&schedd.client, &schedd.address, query, schedd.timeout).await?;
    let per_turn = if needs_limit { ask_per_turn(schedd).await.ok() } else { None };
    Ok(Answer { jobs, per_turn, ..Answer::default() })
}

async fn ask_for_sample(schedd: &Asked, query: &Query) -> Result<Answer, QueueError> {
    let for_whole_jobs = Query { projection: Vec::new(), limit: Some(WHOLE_JOBS), ..query.clone() };
    let whole_jobs = queue::jobs(&schedd.client, &schedd.address, &for_whole_jobs, schedd.timeout).await?;
    let mut jobs = queue::jobs(&schedd.client, &schedd.address, query, schedd.timeout).await?;
    let known: BTreeSet<_> = whole_jobs.iter().map(job_id).collect();
    jobs.retain(|job| !known.contains(&job_id(job)));
    Ok(Answer { whole_jobs, jobs, per_turn: None })
}

/// A release without the limit does not know its knob.
async fn ask_per_turn(schedd: &Asked) -> cedar::Result<i64> {
    let is_on = ask_value(schedd, PER_TURN_SWITCH).await?.as_bool().unwrap_or(true);
    Ok(match ask_value(schedd, PER_TURN_KNOB).await?.as_number() {
        Some(most) if is_on => most as i64,
        _ => 0,
    })
}

async fn ask_value(schedd: &Asked, knob: &str) -> cedar::Result<Value> {
    Ok(match schedd.knob(knob).await?.map(Expr::parse) {
        Some(Ok(expression)) => classad::evaluate(&expression, &Ad::new(), None, &At(0)),
        _ => Value::Undefined,
    })
}

fn job_id(job: &Ad) -> [Option<i64>; 2] {
    [job.integer("ClusterId"), job.integer("ProcId")]
}

impl Schedd {
    fn is_wanted(&self, extent: Extent) -> bool {
        match extent {
            Extent::Whole | Extent::Waiting => true,
            Extent::Negotiable => !self.submitters.is_empty(),
            Extent::Sample => self.submitters.iter().any(|each| each.idle_jobs > 0 || each.running_jobs > 0),
        }
    }

    fn address(&self) -> Option<Address> {
        match &self.listed {
            Some(listed) => Some(listed.address.clone()),
            None => self.submitters.first()?.schedd_address.parse().ok(),
        }
    }

    /// Gives its jobs their `ScheddName` and `Submitter`, and sorts them by id. A job whose submitter is not advertised is
    /// kept only if it soon will be.
    fn label(&self, mut jobs: Vec<Ad>, name: &str, extent: Extent) -> Vec<Ad> {
        let mut advertised = BTreeMap::new();
        for submitter in &self.submitters {
            advertised.insert(without_domain(&submitter.name), Attribute::new("Submitter", submitter.name.as_str()));
        }
        let schedd_name = Attribute::new("ScheddName", name);
        let keeps_all = extent != Extent::Negotiable && self.listed.is_some();
        jobs.retain_mut(|job| {
            let submitter = charged_to(job)
                .and_then(|who| advertised.get(who.as_str()).or_else(|| advertised.get(without_domain(&who))).cloned());
            for name in SET_BY_READER {
                job.remove(name);
            }
            let is_kept = keeps_all || submitter.is_some();
            job.extend(submitter);
            job.insert(schedd_name.clone());
            is_kept
        });
        jobs.sort_by_cached_key(job_id);
        jobs
    }
}

/// The job's accounting group, or else its user.
fn charged_to(job: &Ad) -> Option<String> {
    let group = job.string("AccountingGroup").filter(|group| !group.is_empty());
    group.or_else(|| Some(without_domain(&job.string("User")?).to_owned())).or_else(|| job.string("Owner"))
}

fn without_domain(name: &str) -> &str {
    name.rsplit_once('@').map_or(name, |(local, _domain)| local)
}

#[cfg(test)]
#[path = "../../../tests/unit/tools/image/queues.rs"]
mod tests;
