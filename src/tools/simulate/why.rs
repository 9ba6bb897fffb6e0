//! `why` on a folder: the cycle is run, and then asked about.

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
    let single = SingleCycle::run(scenario)?;
    let job = match question {
        Question::Job { id, schedd } => {
            let jobs = single.schedds.batches().iter().map(|batch| &batch.job);
            let named: Vec<&Job> = jobs.filter(|job| stands_for(job, *id)).collect();
            Some(choose(&named, *id, schedd.as_deref(), &Simulation::of(&single), &single.cycle.record)?)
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

fn choose(
    named: &[&Job],
    id: JobId,
    schedd: Option<&str>,
    simulation: &Simulation,
    record: &Record,
) -> Result<explain::Job, Unanswered> {
    let mut jobs: Vec<explain::Job> = named.iter().map(|job| afterwards(job, id, simulation, record)).collect();
    if let Some(schedd) = schedd {
        let known = record.pool.submitters.iter().filter_map(|submitter| submitter.schedd_name.as_deref());
        let chosen = explain::resolve_schedd(schedd, known)?;
        jobs.retain(|job| job.schedd == chosen);
    }
    if jobs.iter().any(|job| job.schedd != jobs[0].schedd) {
        return Err(Unanswered::SeveralSchedds { id, schedds: jobs.into_iter().map(|job| job.schedd).collect() });
    }
    jobs.into_iter().next().ok_or(Unanswered::NoSuchJob(id))
}

/// The job as its schedd would show it after the cycle.
fn afterwards(job: &Job, id: JobId, simulation: &Simulation, record: &Record) -> explain::Job {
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
    let is_online =
        |name: &str| record.pool.slots.values().any(|each| each.slot.name() == name && !each.slot.is_offline());
    if let Some(made) = made.filter(|made| is_online(&made.slot)) {
        ad.set("JobStatus", job::RUNNING);
        ad.set("RemoteHost", made.slot.as_str());
        ad.remove("JobCurrentStartDate");
    }
    explain::Job {
        ad,
        schedd: submitter.and_then(|each| each.schedd_name.clone()).or(job.schedd.clone()).unwrap_or_default(),
        schedd_address: submitter.map_or(NO_ADDRESS, |each| &each.schedd_address).to_owned(),
    }
}
