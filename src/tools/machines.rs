//! The machine that a user means: that of a slot of the pool, or the one in a file.

use std::path::{Path, PathBuf};

use engine::pool::Slot;
use engine::words::nearest;

use super::image::{AdFile, Scenario, folder};
use super::model::startd::{self, Machine, by_startd, startd_name};
use crate::config::{self, ConfigError};

/// Bounds the memory that copies of machines take.
pub const MOST_ADDED_SLOTS: usize = 200_000;

/// Why there is no machine.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the pool has no slot called {name:?}{}", hint(.similar))]
    UnknownSlot { name: String, similar: Option<String> },
    #[error("{name:?} is neither a slot of the pool nor a file{}", hint(.similar))]
    Unknown { name: String, similar: Option<String> },
    #[error("{0:?} is a dynamic slot, and the ad of its partitionable slot is missing")]
    OnlyDynamic(String),
    #[error("{} holds no slot ad", .0.display())]
    NoAd(PathBuf),
    #[error("{}: {cause}", path.display())]
    BadAd { path: PathBuf, cause: String },
    #[error("{} holds the slots of {count} machines, and must hold those of one", path.display())]
    Several { path: PathBuf, count: usize },
    #[error(transparent)]
    File(#[from] folder::Error),
    #[error(transparent)]
    Config(#[from] ConfigError),
}

fn hint(similar: &Option<String>) -> String {
    similar.as_ref().map(|name| format!("; did you mean {name}?")).unwrap_or_default()
}

/// The machine that has a slot with this name, or has this name itself.
pub fn named(name: &str, scenario: &Scenario) -> Result<Machine, Error> {
    let slots = &scenario.image.slots;
    let by_name = slots.iter().find(|slot| slot.name().eq_ignore_ascii_case(name));
    let Some(slot) = by_name.or_else(|| slots.iter().find(|slot| slot.machine().eq_ignore_ascii_case(name))) else {
        let similar = nearest(name, slots.iter().map(|slot| slot.name())).map(str::to_owned);
        return Err(Error::UnknownSlot { name: name.to_owned(), similar });
    };
    emptied(&by_startd(slots)[&startd_name(slot)], scenario)
}

/// The machine whose slots' ads are in a file.
pub fn in_file(path: &Path, scenario: &Scenario) -> Result<Machine, Error> {
    let mut file = AdFile::required(path);
    let slots = file.read_machine(file.open()?)?;
    if let Some(cause) = file.rejected.first() {
        return Err(Error::BadAd { path: path.to_owned(), cause: cause.to_string() });
    }
    file.report()?;
    let machines: Vec<Vec<&Slot>> = by_startd(&slots).into_values().collect();
    match &machines[..] {
        [] => Err(Error::NoAd(path.to_owned())),
        [slots] => match emptied(slots, scenario)? {
            machine if machine.slots().iter().any(|slot| slot.ad().contains("Cpus")) => Ok(machine),
            _ => Err(Error::BadAd { path: path.to_owned(), cause: "it has no Cpus, so it is no slot's ad".into() }),
        },
        several => Err(Error::Several { path: path.to_owned(), count: several.len() }),
    }
}

pub fn named_or_in_file(name: &str, scenario: &Scenario) -> Result<Machine, Error> {
    match named(name, scenario) {
        Err(Error::UnknownSlot { .. }) if Path::new(name).exists() => in_file(Path::new(name), scenario),
        Err(Error::UnknownSlot { name, similar }) => Err(Error::Unknown { name, similar }),
        found => found,
    }
}

/// `slots` are those of one startd, and not none.
fn emptied(slots: &[&Slot], scenario: &Scenario) -> Result<Machine, Error> {
    let settings = startd::read_settings(&scenario.config, &config::cycle::read(&scenario.config)?)?;
    Machine::emptied(slots, &settings, scenario.image.time).ok_or_else(|| Error::OnlyDynamic(slots[0].name().into()))
}
