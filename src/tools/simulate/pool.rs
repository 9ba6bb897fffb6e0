//! A pool in memory, and one cycle on it.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use classad::{Context, SystemClock};

use super::files::Ads;
use super::job::{self, Job};
use super::schedds::FileSchedds;
use super::{Error, HISTORY, Manifest, Simulation, slots, submitters};
use crate::config::{self, Config, LoadOptions};
use crate::daemon::accountant_file;
use engine::cycle::{Negotiator, Record, Stopped};
use engine::fairshare::Accountant;
use engine::pool::{Snapshot, Submitter};

/// Everything that a cycle starts from. The ads are as they were read: constraints apply when it is negotiated.
pub struct Pool {
    /// The negotiator's configuration.
    pub config: Config,
    /// The slot ads, in the collector's order.
    pub slots: Ads,
    /// The submitter ads. One is made up for any submitter that has jobs and is not listed.
    pub submitters: Ads,
    /// The job ads.
    pub jobs: Ads,
    /// Made with the settings of `config`.
    pub accountant: Accountant,
    /// The time of the cycle, in Unix seconds.
    pub now: i64,
}

impl Pool {
    /// Reads a folder. `overrides` are knobs and values that are assigned after its configuration.
    ///
    /// Without `now`, the time is that of the snapshot, or the present if the folder is no snapshot.
    pub fn read(folder: &Path, now: impl Into<Option<i64>>, overrides: &[(String, String)]) -> Result<Self, Error> {
        let manifest = Manifest::read(folder)?;
        let saved = manifest.as_ref().map(|manifest| manifest.time.into());
        let now = now.into().or(saved).unwrap_or_else(|| SystemClock.now());
        let config = load_config(folder, overrides)?;
        if let Some(manifest) = manifest {
            for gap in manifest.gaps(&config)? {
                tracing::warn!("the snapshot lacks {gap}");
            }
        }
        let jobs = Ads::read(&folder.join("jobs.ads"))?;
        let slots = Ads::read(&folder.join("slots.ads"))?;
        let listed = folder.join("submitters.ads");
        let submitters = if listed.exists() { Ads::read(&listed)? } else { Ads::default() };
        let (history, fairshare) = (folder.join(HISTORY), config::fairshare::read(&config)?);
        let accountant = match history.exists() {
            true => accountant_file::load(&history, fairshare)?,
            false => Accountant::new(fairshare),
        };
        Ok(Self { config, slots, submitters, jobs, accountant, now })
    }

    /// The submitters, listed or made up, and the ads of the idle and running jobs.
    pub fn demand(&self) -> Result<(Vec<Submitter>, Vec<classad::Ad>), Error> {
        let context = classad::At(self.now);
        let jobs = job::read(self.jobs.clone(), &self.config, &context)?;
        let ads = jobs.iter().map(|job| job.ad.clone()).collect();
        Ok((submitters::read(self.submitters.clone(), jobs, &self.config, &context)?.0, ads))
    }

    /// Runs one cycle. Ads that cannot be used are logged as warnings.
    pub fn negotiate(self) -> Result<(Simulation, Option<Record>), Error> {
        self.negotiate_showing(|_| ())
    }

    /// The same, after showing `look` the idle and running jobs.
    pub(crate) fn negotiate_showing(self, look: impl FnOnce(&[Job])) -> Result<(Simulation, Option<Record>), Error> {
        self.run(look).map(|(simulation, record, _)| (simulation, record))
    }

    /// The same, and the accountant as the cycle leaves it.
    pub(super) fn run(self, look: impl FnOnce(&[Job])) -> Result<(Simulation, Option<Record>, Accountant), Error> {
        let Self { config, slots, submitters, jobs, accountant, now } = self;
        let (settings, context) = (config::cycle::read(&config)?, classad::At(now));
        let jobs = job::read(jobs, &config, &context)?;
        look(&jobs);
        let slots = slots::read(slots, &config, &settings, &context)?;
        let (submitters, queues) = submitters::read(submitters, jobs, &config, &context)?;
        let snapshot = Snapshot { slots, submitters };
        let mut schedds = FileSchedds::new(queues);
        let (mut negotiator, accountant) = (Negotiator::default(), Mutex::new(accountant));
        let report = negotiator.run(&snapshot, &settings, &accountant, &mut schedds, &Stopped(now));
        let accountant = accountant.into_inner().unwrap_or_else(PoisonError::into_inner);
        Ok((
            Simulation { slots: snapshot.slots.len(), holds: report.holds, ..schedds.finish() },
            negotiator.take_record(),
            accountant,
        ))
    }
}

pub(super) fn load_config(folder: &Path, overrides: &[(String, String)]) -> Result<Config, Error> {
    let root = folder.join("condor_config");
    std::fs::metadata(&root).map_err(|cause| Error::Read { path: root.clone(), cause })?;
    let release = super::Manifest::release_of(folder)?;
    let options = LoadOptions { root: Some(root), overrides: overrides.to_vec(), release, ..Default::default() };
    let config = Config::load(&options)?;
    config.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(config)
}
