//! `why` on a folder: the cycle is run, and then asked about.

use classad::{Ad, At};
use engine::cycle::Record;
use engine::explain::{self, Answer, JobId, Memory, Question, Unanswered};

use super::Simulation;
use crate::config::ConfigError;
use crate::tools::image::Scenario;
use crate::tools::model::collector::NO_ADDRESS;
use crate::tools::model::negotiator::SingleCycle;
use crate::tools::model::schedd::job::{self, Job};

/// Why there is no answer.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Unanswered(#[from] Unanswered),
}

/// Negotiates the pool, and answers a question about that cycle.
pub fn why(scenario: Scenario, question: &Question) -> Result<Answer, Error> {
    let in_queues = match question {
        Question::Job { id, .. } => scenario.image.jobs.iter().filter_map(|ad| as_saved(ad, *id)).collect(),
        _ => Vec::new(),
    };
    let single = SingleCycle::run(scenario)?;
    let job = match question {
        Question::Job { id, schedd } => {
            let schedds = &single.schedds;
            let named = schedds.batch_ids().filter(|batch| stands_for(&schedds.batch(*batch).job, *id));
            let simulation = Simulation::of(&single);
            let record = &single.cycle.record;
            let in_queue = |batch| {
                let job = &schedds.batch(batch).job;
                afterwards(job, *id, schedds.jobs_ahead(batch, id.proc - job.proc), &simulation, record)
            };
            let offered: Vec<_> = named.map(in_queue).collect();
            // The model's schedds keep no job that is held, parallel or finished.
            Some(choose(if offered.is_empty() { in_queues } else { offered }, *id, schedd.as_deref(), record)?)
        }
        _ => None,
    };
    let mut memory = Memory::default();
    memory.remember(single.cycle.record);
    Ok(explain::answer(&memory, question, job.as_ref())?)
}

fn stands_for(job: &Job, id: JobId) -> bool {
    job.cluster == id.cluster && (job.proc..job.proc + job.count).contains(&id.proc)
}

/// The job with this id, if that is what the ad is.
fn as_saved(ad: &Ad, id: JobId) -> Option<explain::Job> {
    let is_it = ad.integer("ClusterId") == Some(id.cluster) && ad.integer("ProcId").unwrap_or(0) == id.proc;
    is_it.then(|| explain::Job {
        ad: ad.clone(),
        schedd: job::schedd(ad).unwrap_or_default(),
        schedd_address: NO_ADDRESS.to_owned(),
        jobs_ahead: None,
    })
}

fn choose(
    mut jobs: Vec<explain::Job>,
    id: JobId,
    schedd: Option<&str>,
    record: &Record,
) -> Result<explain::Job, Unanswered> {
    if let Some(schedd) = schedd {
        let known = record.pool.submitters.iter().filter_map(|submitter| submitter.schedd_name.as_deref());
        let chosen =
            explain::resolve_schedd(schedd, known.chain(jobs.iter().map(|job| job.schedd.as_str())))?.to_owned();
        jobs.retain(|job| job.schedd == chosen);
    }
    if jobs.iter().any(|job| job.schedd != jobs[0].schedd) {
        return Err(Unanswered::SeveralSchedds { id, schedds: jobs.into_iter().map(|job| job.schedd).collect() });
    }
    jobs.into_iter().next().ok_or(Unanswered::NoSuchJob(id))
}

/// The job as its schedd would show it after the cycle.
fn afterwards(job: &Job, id: JobId, jobs_ahead: i64, simulation: &Simulation, record: &Record) -> explain::Job {
    let submitter = record.pool.submitters.iter().find(|submitter| {
        submitter.advertised_name == job.submitter && (job.schedd.is_none() || submitter.schedd_name == job.schedd)
    });
    let mut ad = job.ad.clone();
    ad.set("Submitter", job.submitter.as_str());
    ad.remove("AutoClusterId");
    let made = simulation
        .matches
        .iter()
        .find(|made| made.job == id.to_string() && submitter.is_some_and(|submitter| submitter.name == made.submitter));
    let starts_on = |name: &str| {
        let mut named = record.pool.slots.values().map(|each| &each.slot).filter(|slot| slot.name() == name);
        named.any(|slot| !slot.is_offline() && !explain::startd_refuses(slot.ad(), &job.ad, &At(record.start)))
    };
    if let Some(made) = made.filter(|made| starts_on(&made.slot)) {
        ad.set("JobStatus", job::RUNNING);
        ad.set("RemoteHost", made.slot.as_str());
        ad.remove("JobCurrentStartDate");
    }
    explain::Job {
        ad,
        schedd: submitter.and_then(|each| each.schedd_name.clone()).or(job.schedd.clone()).unwrap_or_default(),
        schedd_address: submitter.map_or(NO_ADDRESS, |each| &each.schedd_address).to_owned(),
        jobs_ahead: Some(jobs_ahead),
    }
}
