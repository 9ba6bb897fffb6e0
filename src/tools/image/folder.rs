//! The loader for a folder: a snapshot, or files that HTCondor's tools or an editor wrote.

use std::path::{Path, PathBuf};

use classad::{Context, SystemClock};
use engine::fairshare::Accountant;
use tracing::warn;

use super::{AdFile, Manifest, PoolImage, Scenario};
use crate::config::{self, Config, ConfigError, LoadOptions};
use crate::daemon::accountant_file;

pub const CONFIG_FILE: &str = "condor_config";
pub const SLOTS_FILE: &str = "slots.ads";
pub const JOBS_FILE: &str = "jobs.ads";
pub const SUBMITTERS_FILE: &str = "submitters.ads";
pub const ACCOUNTS_FILE: &str = "Accountantnew.log";

/// Why a folder cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: std::io::Error },
    #[error("{} holds no usable ad", .0.display())]
    NoUsableAd(PathBuf),
    #[error("{} is a snapshot of format {format}, which needs a newer release of negotiator", folder.display())]
    NewerFormat { folder: PathBuf, format: u32 },
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Accountant(#[from] accountant_file::FileError),
}

/// What a folder holds, and what is wrong with it.
pub struct Folder {
    pub scenario: Scenario,
    /// What a snapshot lacks that can change a decision.
    pub gaps: Vec<String>,
    pub slots_file: AdFile,
    pub submitters_file: AdFile,
    pub jobs_file: AdFile,
}

impl Folder {
    /// `overrides` are knobs and values that are assigned after the folder's configuration.
    ///
    /// Without `now`, the time is that of the snapshot, or the present if the folder is no snapshot.
    pub fn load(folder: &Path, now: Option<i64>, overrides: &[(String, String)]) -> Result<Self, Error> {
        let manifest = Manifest::read(folder)?;
        let saved_at = manifest.as_ref().map(|manifest| i64::from(manifest.time));
        let time = now.or(saved_at).unwrap_or_else(|| SystemClock.now());
        let config = load_config(folder, overrides)?;
        let gaps = match &manifest {
            Some(manifest) => manifest.gaps(&config)?,
            None => Vec::new(),
        };

        let mut image = PoolImage { time, ..PoolImage::default() };
        let mut jobs_file = AdFile::new(folder.join(JOBS_FILE));
        image.jobs = jobs_file.parse_jobs(jobs_file.read()?);
        let mut slots_file = AdFile::new(folder.join(SLOTS_FILE));
        image.slots = slots_file.parse_slots(slots_file.read()?);
        let mut submitters_file = AdFile::new(folder.join(SUBMITTERS_FILE));
        if submitters_file.path.exists() {
            image.submitters = submitters_file.parse_submitters(submitters_file.read()?);
        }

        let accountant = load_accountant(folder, &config)?;
        Ok(Self { scenario: Scenario { config, accountant, image }, gaps, slots_file, submitters_file, jobs_file })
    }

    /// Logs what is wrong as warnings. Fails if one of the files has no usable ad.
    pub fn into_scenario(self) -> Result<Scenario, Error> {
        for gap in &self.gaps {
            warn!("the snapshot lacks {gap}");
        }
        for file in [&self.jobs_file, &self.slots_file, &self.submitters_file] {
            for rejected in &file.rejected {
                warn!("{}: {rejected}; the ad is ignored", file.path.display());
            }
            file.require_usable()?;
        }
        Ok(self.scenario)
    }
}

pub fn load_config(folder: &Path, overrides: &[(String, String)]) -> Result<Config, Error> {
    let root = folder.join(CONFIG_FILE);
    std::fs::metadata(&root).map_err(|cause| Error::Read { path: root.clone(), cause })?;
    let release = Manifest::release_of(folder)?;
    let options = LoadOptions { root: Some(root), overrides: overrides.to_vec(), release, ..Default::default() };
    let config = Config::load(&options)?;
    for warning in config.warnings() {
        warn!("{warning}");
    }
    Ok(config)
}

fn load_accountant(folder: &Path, config: &Config) -> Result<Accountant, Error> {
    let path = folder.join(ACCOUNTS_FILE);
    let settings = config::fairshare::read(config)?;
    Ok(if path.exists() { accountant_file::load(&path, settings)? } else { Accountant::new(settings) })
}
