//! Reads a live pool by queries that need only READ, and saves it as a folder for `simulate`.

pub mod accounts;
mod copies;
mod folder;
mod policy;
mod queues;
mod reader;
mod reads;
mod secrets;

use std::path::{Path, PathBuf};

use classad::forms::{self, Form};
use classad::{Ad, Name};
use engine::pool::Slot;
use serde::Serialize;
use tracing::warn;

use self::policy::Policy;
pub use self::reader::{Look, Purpose, Reader};
use self::reads::PolicyExpressions;
use self::secrets::Filter;
use crate::config::{Config, ConfigError};
use crate::daemon::peers::ask::Asked;
use crate::daemon::peers::collector::FetchError;
use crate::tools::simulate::Manifest;

/// Why the pool could not be read or saved.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The configuration is bad.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// No collector gave the slots.
    #[error("cannot read the pool from the collector: {0}")]
    Fetch(#[from] FetchError),
    /// No collector gave the daemons.
    #[error("cannot ask the collector for the pool's daemons: {0}")]
    Locate(#[from] cedar::Error),
    /// The name is no negotiator's.
    #[error("the collector lists no negotiator called {0:?}")]
    NoSuchNegotiator(String),
    /// It is not clear which negotiator is meant.
    #[error("the pool has several negotiators, so give --negotiator with one of {}", .0.join(", "))]
    SeveralNegotiators(Vec<String>),
    /// Saving would replace or mix with somebody's files.
    #[error("{} holds {file:?}, and only an empty folder or an earlier snapshot is overwritten", folder.display())]
    Occupied {
        /// The folder.
        folder: PathBuf,
        /// One of the files in the way.
        file: String,
    },
    /// Making the folder private would lock others out of it.
    #[error("{} is shared between accounts; name a folder inside it", .0.display())]
    Shared(PathBuf),
    /// The system refused.
    #[error("cannot write {}: {cause}", path.display())]
    Write {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
}

/// Where the knobs or the priorities came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The running daemon.
    Negotiator,
    /// This host's configuration, or its accountant's file.
    Files,
}

/// What was saved.
#[derive(Debug, Clone, Serialize)]
pub struct Saved {
    /// When the pool was read, in Unix seconds.
    pub time: i64,
    /// Slot ads.
    pub slots: usize,
    /// Submitter ads.
    pub submitters: usize,
    /// Idle jobs.
    pub idle_jobs: usize,
    /// Running jobs.
    pub running_jobs: usize,
    /// Where the knobs came from.
    pub policy_from: Source,
    /// Where the priorities came from, if there are any.
    pub priorities_from: Option<Source>,
    /// The schedds whose jobs are missing.
    pub unreachable_schedds: Vec<String>,
    /// The user maps whose files were not saved.
    pub missing_user_maps: Vec<String>,
}

/// Saves the pool of `config` in `folder`. `negotiator` picks one of several. The attributes in `keep` are saved
/// although matching may not read them. `say` is told what is being done.
pub async fn save(
    config: &Config,
    negotiator: Option<&str>,
    keep: &[Name],
    folder: &Path,
    say: &dyn Fn(&str),
) -> Result<Saved, Error> {
    folder::check(folder)?;
    let mut reader = Reader::new(config, Purpose::Saving)?;
    say("Asking the negotiator");
    let daemon = reader.negotiator(negotiator).await?;
    let (policy, daemon) = read_policy(config, daemon).await?;
    let ads = accounts::ask(daemon.as_ref()).await;
    let look = reader.look(say).await?;
    look.unreachable.iter().for_each(|(name, cause)| warn!("the jobs of the schedd {name:?} are left out: {cause}"));
    let history = accounts::history(ads, config, look.time)
        .inspect_err(|cause| warn!("no priorities are saved, so every submitter counts as new: {cause}"))
        .ok();

    say("Writing the files");
    let idle_jobs = look.jobs.iter().filter(|job| job.integer("JobStatus") == Some(1)).count();
    let saved = Saved {
        time: look.time,
        slots: look.slots.len(),
        submitters: look.submitters.len(),
        idle_jobs,
        running_jobs: look.jobs.len() - idle_jobs,
        policy_from: if daemon.is_some() { Source::Negotiator } else { Source::Files },
        priorities_from: history.as_ref().map(|history| history.source),
        unreachable_schedds: look.unreachable.keys().cloned().collect(),
        missing_user_maps: policy.missing_user_maps.clone(),
    };
    folder::write(folder, &contents(&look, &policy, history.map(|history| history.text), keep)?)?;
    Ok(saved)
}

/// The policy in force, and the daemon if it answered.
async fn read_policy(config: &Config, daemon: Option<Asked>) -> Result<(Policy, Option<Asked>), Error> {
    let cause = match daemon {
        None => "the collector lists no negotiator".to_owned(),
        Some(daemon) => match Policy::of_daemon(&daemon, config).await {
            Ok(policy) => return Ok((policy, Some(daemon))),
            Err(error) => format!("cannot ask the negotiator at {}: {error}", daemon.address),
        },
    };
    warn!("{cause}; the policy is that of this host's configuration");
    Ok((Policy::of_config(config).await?, None))
}

fn contents(look: &Look, policy: &Policy, history: Option<String>, keep: &[Name]) -> Result<folder::Contents, Error> {
    let config = policy.to_text();
    let expressions = PolicyExpressions::read(&Config::from_text(&config)?)?;
    let slots: Vec<&Slot> = look.slots.iter().map(|slot| &**slot).collect();
    let mut filter = Filter::new(&slots, &look.jobs, expressions, keep);
    let slots: Vec<Ad> = slots.iter().map(|slot| filter.slot(slot)).collect();
    let jobs: Vec<Ad> = look.jobs.iter().map(|job| filter.job(job)).collect();
    let submitters: Vec<Ad> = look.submitters.iter().map(|submitter| filter.submitter(submitter)).collect();
    let omitted = filter.finish();
    let manifest = Manifest {
        format: Manifest::FORMAT,
        time: look.time.try_into().unwrap_or_default(),
        written_by: concat!("negotiator ", env!("CARGO_PKG_VERSION")).to_owned(),
        htcondor_version: policy.version.map(|version| version.to_string()),
        unreachable_schedds: look.unreachable.keys().cloned().collect(),
        omitted_attributes: omitted.names.iter().map(Name::to_string).collect(),
        omitted_but_read: omitted.read_by_matching.iter().map(Name::to_string).collect(),
    };
    Ok(folder::Contents {
        manifest,
        config,
        slots: forms::write(Form::Long, &slots),
        jobs: forms::write(Form::Long, &jobs),
        submitters: (!submitters.is_empty()).then(|| forms::write(Form::Long, &submitters)),
        history,
    })
}
