//! Reads the queues and limits of all schedds at once. One that fails costs only itself.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use classad::{Ad, At, Attribute, Expr};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::{Look, Purpose};
use crate::daemon::peers::ask::Asked;
use crate::daemon::peers::locate::Daemon;
use crate::daemon::peers::queue::{self, Query};
use crate::tools::simulate::limits;
use cedar::{self, Client};
use engine::pool::Submitter;

const SCHEDDS_AT_ONCE: usize = 16;

/// What `simulate` takes at its word, and so a job must not say of itself.
const OURS_TO_SAY: [&str; 3] = ["Submitter", "ScheddName", "_condor_RESOURCE_COUNT"];

pub(super) struct Queues {
    client: Client,
    timeout: Duration,
    purpose: Purpose,
    /// Each schedd's limit for a turn, which is asked for once.
    per_turn: BTreeMap<String, i64>,
}

#[derive(Default)]
struct Schedd {
    /// `None` if it only flocks to this pool.
    listed: Option<Daemon>,
    submitters: Vec<Submitter>,
    jobs: Vec<Ad>,
}

impl Queues {
    pub fn new(client: Client, timeout: Duration, purpose: Purpose) -> Self {
        Self { client, timeout, purpose, per_turn: BTreeMap::new() }
    }

    /// Fills in the submitters and the jobs.
    pub async fn read(
        &mut self,
        listed: Vec<Daemon>,
        submitters: Vec<Submitter>,
        query: &Query,
        look: &mut Look,
        say: &dyn Fn(&str),
    ) {
        let mut schedds: BTreeMap<String, Schedd> = BTreeMap::new();
        for daemon in listed {
            schedds.entry(daemon.name.clone()).or_default().listed.replace(daemon);
        }
        for submitter in &submitters {
            if let Some(name) = &submitter.schedd_name {
                schedds.entry(name.clone()).or_default().submitters.push(submitter.clone());
            }
        }
        let mut reading = self.start(&schedds, query);
        let total = reading.len();
        while let Some(finished) = reading.join_next().await {
            say(&format!("Reading the queues: {} of {total} schedds", total - reading.len()));
            match finished {
                Ok((name, Ok((jobs, per_turn)))) => {
                    self.per_turn.extend(per_turn.map(|most| (name.clone(), most)));
                    schedds.entry(name).or_default().jobs = jobs;
                }
                Ok((name, Err(cause))) => _ = look.unreachable.insert(name, cause),
                Err(crash) => std::panic::resume_unwind(crash.into_panic()),
            }
        }
        look.submitters = submitters.into_iter().map(|submitter| self.with_limits(submitter, &schedds)).collect();
        look.jobs = schedds.into_iter().flat_map(|(name, schedd)| schedd.into_jobs(&name, self.purpose)).collect();
    }

    fn start(&self, schedds: &BTreeMap<String, Schedd>, query: &Query) -> JoinSet<(String, Read)> {
        let (mut reading, permits) = (JoinSet::new(), Arc::new(Semaphore::new(SCHEDDS_AT_ONCE)));
        for (name, schedd) in schedds {
            let address = match (schedd.submitters.first(), &schedd.listed) {
                (None, _) if self.purpose == Purpose::Negotiating => continue,
                (_, Some(listed)) => Ok(listed.address.clone()),
                (Some(submitter), None) => {
                    submitter.schedd_address.parse().map_err(|_| "its address is not valid".to_owned())
                }
                (None, None) => continue,
            };
            let asked = address.map(|address| Asked { client: self.client.clone(), address, timeout: self.timeout });
            let (name, query, permits, is_new) =
                (name.clone(), query.clone(), permits.clone(), !self.per_turn.contains_key(name));
            reading.spawn(async move {
                let _permit = permits.acquire().await;
                (name, read_one(asked, &query, is_new).await)
            });
        }
        reading
    }

    fn with_limits(&self, submitter: Submitter, schedds: &BTreeMap<String, Schedd>) -> Ad {
        let (mut ad, name) = (submitter.ad, submitter.schedd_name.unwrap_or_default());
        let listed = schedds.get(&name).and_then(|schedd| Some(&schedd.listed.as_ref()?.ad));
        // A schedd that is too busy offers nothing. That passes, so it is not saved.
        let is_curbed = self.purpose == Purpose::Negotiating
            && listed.is_some_and(|ad| ad.evaluate("CurbMatchmaking", None, &At(0)).as_bool() == Some(true));
        let most = if is_curbed { Some(0) } else { listed.and_then(|ad| ad.integer("MaxJobsRunning")) };
        ad.extend(most.map(|most| Attribute::new(limits::MAX_JOBS_RUNNING, most)));
        ad.extend(self.per_turn.get(&name).map(|most| Attribute::new(limits::JOBS_PER_TURN, *most)));
        ad
    }
}

/// A schedd's jobs, and its limit for a turn if it was asked and told.
type Read = Result<(Vec<Ad>, Option<i64>), String>;

async fn read_one(schedd: Result<Asked, String>, query: &Query, asks_limit: bool) -> Read {
    let schedd = schedd?;
    let jobs = queue::jobs(&schedd.client, &schedd.address, query, schedd.timeout).await;
    let jobs = jobs.map_err(|error| error.to_string())?;
    Ok((jobs, if asks_limit { per_turn(&schedd).await.ok() } else { None }))
}

/// A release without the limit does not know its knob.
async fn per_turn(schedd: &Asked) -> cedar::Result<i64> {
    let value = async |knob: &str| {
        let expression = schedd.knob(knob).await?.and_then(|text| Expr::parse(text).ok());
        cedar::Result::Ok(expression.map(|expression| classad::evaluate(&expression, &Ad::new(), None, &At(0))))
    };
    let is_on = value(limits::ENABLING_KNOB).await?.and_then(|value| value.as_bool()).unwrap_or(true);
    let most = value(limits::PER_TURN_KNOB).await?.and_then(|value| value.as_number());
    Ok(most.filter(|_| is_on).map_or(0, |most| most as i64))
}

impl Schedd {
    /// In the order of their ids. A job whose submitter is not advertised is kept only if it soon will be.
    fn into_jobs(mut self, name: &str, purpose: Purpose) -> Vec<Ad> {
        let local_part = |name: &str| name.rsplit_once('@').map_or(name, |(local, _)| local).to_owned();
        let advertised: BTreeMap<String, Attribute> = (self.submitters.iter())
            .map(|submitter| (local_part(&submitter.name), Attribute::new("Submitter", submitter.name.as_str())))
            .collect();
        let (schedd, keeps_all) =
            (Attribute::new("ScheddName", name), purpose == Purpose::Saving && self.listed.is_some());
        self.jobs.retain_mut(|job| {
            let group = job.string("AccountingGroup").filter(|group| !group.is_empty());
            let user = || job.string("User").map(|user| local_part(&user)).or_else(|| job.string("Owner"));
            let submitter =
                group.or_else(user).and_then(|who| advertised.get(&who).or_else(|| advertised.get(&local_part(&who))));
            OURS_TO_SAY.into_iter().for_each(|name| drop(job.remove(name)));
            job.extend(submitter.into_iter().chain([&schedd]).cloned());
            keeps_all || submitter.is_some()
        });
        self.jobs.sort_by_cached_key(|job| (job.integer("ClusterId"), job.integer("ProcId")));
        self.jobs
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ad(lines: &str) -> Ad {
        lines.split("; ").map(|line| Attribute::parse(line.as_bytes()).unwrap()).collect()
    }

    #[test]
    fn a_flocking_schedd_gives_only_advertised_jobs_and_no_job_names_its_own_submitter() {
        let submitter =
            |name| Submitter::new(ad(&format!(r#"Name = "{name}"; ScheddIpAddr = "<192.0.2.1:1>""#))).unwrap();
        let jobs = [
            r#"ClusterId = 3; User = "ann@here"; Submitter = "boss@pool"; _condor_RESOURCE_COUNT = 9"#,
            r#"ClusterId = 2; User = "bob@here"; Submitter = "ann@pool""#,
            r#"ClusterId = 1; User = "bob@here"; AccountingGroup = "physics.bob""#,
        ];
        let submitters = ["ann@pool", "physics.bob@pool"].map(submitter).into();
        let kept = Schedd { listed: None, submitters, jobs: jobs.map(ad).into() }.into_jobs("far", Purpose::Saving);
        assert_eq!(
            kept.iter().filter_map(|job| job.string("Submitter")).collect::<Vec<_>>(),
            ["physics.bob@pool", "ann@pool"]
        );
        assert!(kept.len() == 2 && kept.iter().all(|job| !job.contains("_condor_RESOURCE_COUNT")));
    }
}
