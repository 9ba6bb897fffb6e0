//! The loader for a folder: a snapshot, or files that HTCondor's tools or an editor wrote.

use std::convert::identity;
use std::io::Read;
use std::path::{Path, PathBuf};

use classad::{Context, SystemClock};
use engine::fairshare::Accountant;
use engine::pool::Slot;
use tracing::warn;

use super::stated_time::{StatedTime, set_clocks};
use super::{AdFile, Manifest, PoolImage, Scenario, accounts};
use crate::config::{self, Config, ConfigError, LoadOptions};
use crate::daemon::accountant_file;
use crate::tools::model::collector::Collector;

pub const CONFIG_FILE: &str = "condor_config";
pub const SLOTS_FILE: &str = "slots.ads";
pub const JOBS_FILE: &str = "jobs.ads";
pub const SUBMITTERS_FILE: &str = "submitters.ads";
pub const ACCOUNTS_FILE: &str = "Accountantnew.log";
const PRIORITIES_FILE: &str = "priorities.ads";

/// Why a folder cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: std::io::Error },
    #[error("{} holds no usable ad: {cause}", path.display())]
    NoUsableAd { path: PathBuf, cause: String },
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
    /// Without `now`, the time is that of the snapshot, else the one that the ads state, else the present.
    pub fn load(folder: &Path, now: Option<i64>, overrides: &[(String, String)]) -> Result<Self, Error> {
        Self::read(folder, now, load_config(folder, overrides)?, identity)
    }

    /// As [`Self::load`], but it holds no more of claimed slots than the daemon fetches for a cycle.
    pub fn load_for_one_cycle(folder: &Path, now: Option<i64>, overrides: &[(String, String)]) -> Result<Self, Error> {
        let config = load_config(folder, overrides)?;
        let shorten = Collector::new(&config, &config::cycle::read(&config)?)?.shortener();
        Self::read(folder, now, config, shorten)
    }

    fn read(folder: &Path, now: Option<i64>, config: Config, shorten: impl Fn(Slot) -> Slot) -> Result<Self, Error> {
        let manifest = Manifest::read(folder)?;
        let gaps = match &manifest {
            Some(manifest) => manifest.gaps(&config)?,
            None => Vec::new(),
        };

        let mut image = PoolImage::default();
        let mut stated = StatedTime::default();
        let mut jobs_file = ad_file(folder, JOBS_FILE);
        image.jobs = jobs_file.read_jobs(jobs_file.open()?)?;
        for job in &image.jobs {
            stated.note_job(job);
        }
        let mut slots_file = ad_file(folder, SLOTS_FILE);
        image.slots = slots_file.read_slots(slots_file.open()?, |slot| {
            stated.note_slot(slot.ad());
            shorten(slot)
        })?;
        let mut submitters_file = ad_file(folder, SUBMITTERS_FILE);
        if submitters_file.path.exists() {
            image.submitters = submitters_file.read_submitters(submitters_file.open()?)?;
        }

        let saved_at = manifest.map(|manifest| i64::from(manifest.time)).or_else(|| stated.time());
        image.time = now.or(saved_at).unwrap_or_else(|| SystemClock.now());
        if let Some(saved_at) = saved_at.filter(|saved_at| *saved_at != image.time) {
            for slot in &mut image.slots {
                set_clocks(slot, saved_at, image.time);
            }
        }
        let accountant = load_accountant(folder, &config, saved_at.unwrap_or(image.time))?;
        Ok(Self { scenario: Scenario { config, accountant, image }, gaps, slots_file, submitters_file, jobs_file })
    }

    /// Logs what is wrong as warnings. Fails if one of the files has no usable ad.
    pub fn into_scenario(self) -> Result<Scenario, Error> {
        for gap in &self.gaps {
            warn!("the snapshot lacks {gap}");
        }
        for file in [&self.jobs_file, &self.slots_file, &self.submitters_file] {
            file.report()?;
        }
        Ok(self.scenario)
    }
}

/// The file of this name, unless there is only one that `gzip` has renamed.
fn ad_file(folder: &Path, name: &str) -> AdFile {
    let plain = folder.join(name);
    let packed = folder.join(format!("{name}.gz"));
    AdFile::new(if packed.exists() && !plain.exists() { packed } else { plain })
}

/// How the folder's configuration is read: by itself, and with its own release.
pub fn load_options(folder: &Path) -> Result<LoadOptions, Error> {
    let release = Manifest::release_of(folder)?;
    Ok(LoadOptions { root: Some(folder.join(CONFIG_FILE)), release, is_self_contained: true, ..Default::default() })
}

pub fn load_config(folder: &Path, overrides: &[(String, String)]) -> Result<Config, Error> {
    let root = folder.join(CONFIG_FILE);
    std::fs::metadata(&root).map_err(|cause| Error::Read { path: root, cause })?;
    let config = Config::load(&LoadOptions { overrides: overrides.to_vec(), ..load_options(folder)? })?;
    for warning in config.warnings() {
        warn!("{warning}");
    }
    Ok(config)
}

/// The file that has the priorities, if there is one.
pub fn priorities_file(folder: &Path) -> Option<PathBuf> {
    [folder.join(ACCOUNTS_FILE), ad_file(folder, PRIORITIES_FILE).path].into_iter().find(|path| path.exists())
}

fn load_accountant(folder: &Path, config: &Config, time: i64) -> Result<Accountant, Error> {
    let settings = config::fairshare::read(config)?;
    let Some(path) = priorities_file(folder) else { return Ok(Accountant::new(settings)) };
    let mut file = AdFile::new(path);
    if file.path.ends_with(ACCOUNTS_FILE) && !is_from_userprio(&file)? {
        return Ok(accountant_file::load(&file.path, settings)?);
    }
    let ads = file.read_priorities(file.open()?)?;
    file.report()?;
    Ok(accounts::from_ads(&ads, settings, time))
}

/// The accountant's own file has no `=` after a name, and no table.
fn is_from_userprio(file: &AdFile) -> Result<bool, Error> {
    let mut start = Vec::new();
    file.open()?.take(4096).read_to_end(&mut start).map_err(|cause| Error::Read { path: file.path.clone(), cause })?;
    Ok(["PriorityFactor = ", "AccountingGroup1 = ", "Last Priority Update:"]
        .iter()
        .any(|text| memchr::memmem::find(&start, text.as_bytes()).is_some()))
}
