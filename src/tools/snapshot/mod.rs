//! Saves the image of a live pool, with its policy and priorities, as a folder for `simulate`.

mod copies;
mod folder;
mod policy;
mod reads;
mod records;
mod replay;
mod secrets;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use classad::forms::{self, Form};
use classad::{Ad, Name};
use engine::fairshare::Accountant;
use engine::pool::Slot;
use serde::Serialize;
use tracing::warn;

use self::policy::Policy;
pub(crate) use self::policy::is_policy;
use self::reads::PolicyExpressions;
use self::replay::Replayed;
pub(crate) use self::secrets::may_be_secret;
use self::secrets::{Filter, Omitted};
use crate::config::{self, Config, ConfigError};
use crate::daemon::history::Runs;
use crate::daemon::peers::ask::Asked;
use crate::tools::image::accounts::{self, Accounts, Source};
use crate::tools::image::live::{self, Reader};
use crate::tools::image::{Manifest, PoolImage, Scenario};

/// Why the pool could not be read or saved.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The configuration is bad.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The pool cannot be read.
    #[error(transparent)]
    Pool(#[from] live::Error),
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
    /// With `--since`. The other figures are of the pool as it was read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay: Option<Replayed>,
}

/// What is to be saved.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// Picks one of several.
    pub negotiator: Option<&'a str>,
    /// These attributes are saved although matching may not read them.
    pub keep: &'a [Name],
    /// Makes the snapshot a replay of these.
    pub runs: Option<&'a Runs>,
}

/// Saves the pool of `config` in `folder`. `say` is told what is being done.
pub async fn save(config: &Config, options: Options<'_>, folder: &Path, say: &dyn Fn(&str)) -> Result<Saved, Error> {
    let Options { negotiator, keep, runs } = options;
    folder::check(folder)?;
    let reader = Reader::whole(config)?;
    say("Asking the negotiator");
    let (policy, daemon) = read_policy(config, reader.negotiator(negotiator).await?).await?;
    let (mut image, mut accounts) = read_pool(reader, daemon.as_ref(), config, say).await?;

    say("Writing the files");
    let idle_jobs = image.jobs.iter().filter(|job| job.integer("JobStatus") == Some(1)).count();
    let mut saved = Saved {
        time: image.time,
        slots: image.slots.len(),
        submitters: image.submitters.len(),
        idle_jobs,
        running_jobs: image.jobs.len() - idle_jobs,
        policy_from: if daemon.is_some() { Source::Negotiator } else { Source::Files },
        priorities_from: accounts.as_ref().map(|accounts| accounts.source),
        unreachable_schedds: image.unreachable_schedds.keys().cloned().collect(),
        missing_user_maps: policy.missing_user_maps.clone(),
        replay: None,
    };
    let knobs = Config::from_text(&policy.to_text())?;
    let mut requests = runs.map(replay::requests).unwrap_or_default();
    // This comes before any slot is emptied, since what a slot without a job shows is taken for its machine's own.
    let omitted = filter(&mut image, &mut requests, &knobs, keep)?;
    if let Some(runs) = runs {
        let (rewound, replayed) = replay::rewind(image, runs, requests, &knobs)?;
        image = rewound;
        saved.replay = Some(replayed);
        if let Some(today) = accounts {
            let accountant = today.accountant(config::fairshare::read(&knobs)?);
            accounts = Some(Accounts::of(replay::accounts(&accountant, &runs.priorities, image.time), today.source));
        }
    }
    let mut contents = contents(&image, &policy, accounts.map(|accounts| accounts.text), &omitted);
    contents.manifest.replay_until = saved.replay.as_ref().map(|replay| replay.until);
    folder::write(folder, &contents)?;
    Ok(saved)
}

/// The pool of `config` with its idle jobs, saved nowhere. The job attributes in `more` are read besides those that matching
/// reads.
pub async fn waiting_jobs(
    config: &Config,
    negotiator: Option<&str>,
    more: Vec<Name>,
    say: &dyn Fn(&str),
) -> Result<Scenario, Error> {
    let reader = Reader::whole(config)?;
    say("Asking the negotiator");
    let (policy, daemon) = read_policy(config, reader.negotiator(negotiator).await?).await?;
    let policy = Config::from_text(&policy.to_text())?;
    let (image, accounts) = read_pool(reader.into_waiting(&policy, more), daemon.as_ref(), config, say).await?;
    let settings = config::fairshare::read(&policy)?;
    let accountant = match accounts {
        Some(accounts) => accounts.accountant(settings),
        None => Accountant::new(settings),
    };
    Ok(Scenario { config: policy, accountant, image })
}

async fn read_pool(
    mut reader: Reader,
    daemon: Option<&Asked>,
    config: &Config,
    say: &dyn Fn(&str),
) -> Result<(PoolImage, Option<Accounts>), Error> {
    let ads = accounts::ask(daemon).await;
    let image = reader.read(say).await?;
    for (name, cause) in &image.unreachable_schedds {
        warn!("the jobs of the schedd {name:?} are left out: {cause}");
    }
    let accounts = accounts::load(ads, config, image.time)
        .inspect_err(|cause| warn!("there are no priorities, so every submitter counts as new: {cause}"));
    Ok((image, accounts.ok()))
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

/// Takes out of the pool's ads, and of further `requests`, what is not to be saved.
fn filter(image: &mut PoolImage, requests: &mut [Ad], policy: &Config, keep: &[Name]) -> Result<Omitted, Error> {
    let mut jobs = std::mem::take(&mut image.jobs);
    let queued = jobs.len();
    jobs.extend_from_slice(requests);
    let slots = std::mem::take(&mut image.slots);
    let slots: Vec<&Slot> = slots.iter().map(|slot| &**slot).collect();
    let mut filter = Filter::new(&slots, &jobs, PolicyExpressions::read(policy)?, keep);
    image.slots = slots.iter().flat_map(|slot| Slot::new(filter.slot(slot))).map(Arc::new).collect();
    image.jobs = jobs[..queued].iter().map(|job| filter.job(job)).collect();
    for request in requests {
        *request = filter.job(request);
    }
    for submitter in &mut image.submitters {
        submitter.ad = filter.submitter(&submitter.ad);
    }
    Ok(filter.finish())
}

fn contents(image: &PoolImage, policy: &Policy, accounts: Option<String>, omitted: &Omitted) -> folder::Contents {
    let slots: Vec<Ad> = image.slots.iter().map(|slot| slot.ad().clone()).collect();
    let submitters: Vec<Ad> = image.submitters.iter().map(|submitter| submitter.ad.clone()).collect();
    let manifest = Manifest {
        format: Manifest::FORMAT,
        time: image.time.try_into().unwrap_or_default(),
        replay_until: None,
        written_by: concat!("negotiator ", env!("CARGO_PKG_VERSION")).to_owned(),
        htcondor_version: policy.version.map(|version| version.to_string()),
        unreachable_schedds: image.unreachable_schedds.keys().cloned().collect(),
        omitted_attributes: omitted.names.iter().map(Name::to_string).collect(),
        omitted_but_read: omitted.read_by_matching.iter().map(Name::to_string).collect(),
    };
    folder::Contents {
        manifest,
        config: policy.to_text(),
        slots: forms::write(Form::Long, &slots),
        jobs: forms::write(Form::Long, &image.jobs),
        submitters: (!submitters.is_empty()).then(|| forms::write(Form::Long, &submitters)),
        accounts,
    }
}
