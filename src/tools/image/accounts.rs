//! The priorities: from the running negotiator, else from its file.

use std::collections::BTreeMap;

use classad::{Ad, At, Value};
use serde::Serialize;

use crate::config::{self, Config, ConfigError};
use crate::daemon::accountant_file::{self, FileError};
use crate::daemon::peers::ask::Asked;
use engine::fairshare::{self, Accountant, Field, Header, Journal};

/// What an accounting ad says as the record does.
const COPIED: [Field; 13] = [
    Field::PriorityFactor,
    Field::Ceiling,
    Field::Floor,
    Field::AccumulatedUsage,
    Field::WeightedAccumulatedUsage,
    Field::BeginUsageTime,
    Field::LastUsageTime,
    Field::CeilingPreLeaseValue,
    Field::CeilingLeaseExpiration,
    Field::FloorPreLeaseValue,
    Field::FloorLeaseExpiration,
    Field::PriorityFactorPreLeaseValue,
    Field::PriorityFactorLeaseExpiration,
];

/// What is held now. It ages the priorities, and is then left out, since a cycle counts it again from the slots.
const HELD: [Field; 3] = [Field::ResourcesUsed, Field::WeightedResourcesUsed, Field::HierWeightedResourcesUsed];

/// Where the knobs or the priorities came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The running daemon.
    Negotiator,
    /// This host's configuration, or its accountant's file.
    Files,
}

/// Neither the daemon nor its file gave the priorities.
#[derive(Debug, thiserror::Error)]
pub enum Unavailable {
    /// The configuration is bad.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// Why the daemon did not, and why the file did not.
    #[error("{negotiator}, and {file}")]
    NeitherSource { negotiator: String, file: Box<FileError> },
}

/// The accounts at one time.
#[derive(Debug, Clone)]
pub struct Accounts {
    /// In the format of `Accountantnew.log`.
    pub text: String,
    /// The time up to which the priorities are aged.
    pub updated_at: i64,
    /// Where they came from.
    pub source: Source,
}

impl Accounts {
    pub fn of(mut accountant: Accountant, source: Source) -> Self {
        let updated_at = accountant.updated_at();
        Self { text: accountant.take_snapshot(Header { sequence: 1, created_at: updated_at }), updated_at, source }
    }

    /// A new accountant with these accounts.
    pub fn accountant(&self, settings: fairshare::Settings) -> Accountant {
        match Journal::read(self.text.as_bytes()) {
            Ok(journal) => Accountant::restore(settings, journal),
            Err(_) => Accountant::new(settings),
        }
    }
}

/// The daemon's accounting ads, or why there are none.
pub async fn ask(daemon: Option<&Asked>) -> Result<Vec<Ad>, String> {
    let daemon = daemon.ok_or("no negotiator answers")?;
    daemon.accounting_ads().await.map_err(|error| format!("cannot ask the negotiator at {}: {error}", daemon.address))
}

/// The accounts in `ads`, else those in the file that `config` names, aged up to `time` unless they are newer.
pub fn load(ads: Result<Vec<Ad>, String>, config: &Config, time: i64) -> Result<Accounts, Unavailable> {
    let settings = config::fairshare::read(config)?;
    let (accountant, source) = match ads {
        Ok(ads) => (from_ads(&ads, settings, time), Source::Negotiator),
        Err(cause) => {
            let loaded = accountant_file::load(&config::fairshare::read_file(config)?.path, settings);
            let mut accountant =
                loaded.map_err(|error| Unavailable::NeitherSource { negotiator: cause, file: error.into() })?;
            accountant.update_priorities(time.max(accountant.updated_at()));
            (accountant, Source::Files)
        }
    };
    Ok(Accounts::of(accountant, source))
}

/// An ad for each account, from the one ad with `Name1`, `Name2` and so on that older releases' `condor_userprio` prints.
pub(super) fn split_numbered(all: &Ad) -> Vec<Ad> {
    let mut accounts: BTreeMap<u32, Ad> = BTreeMap::new();
    for attribute in all {
        let numbered = attribute.name().as_str();
        let name = numbered.trim_end_matches(|each: char| each.is_ascii_digit());
        if let Ok(number) = numbered[name.len()..].parse() {
            let account =
                accounts.entry(number).or_insert_with(|| all.get("LastUpdate").into_iter().cloned().collect());
            account.set(name, attribute.expr().clone());
        }
    }
    accounts.into_values().collect()
}

pub(super) fn from_ads(ads: &[Ad], settings: fairshare::Settings, time: i64) -> Accountant {
    let half_life = settings.half_life;
    let mut accountant = Accountant::new(settings);
    let updated_at = ads.iter().find_map(|ad| ad.integer("LastUpdate")).unwrap_or(time);
    accountant.update_priorities(updated_at);
    let named = || ads.iter().filter_map(|ad| Some((ad.string("Name")?, ad)));
    for (name, ad) in named() {
        for field in COPIED.into_iter().chain(HELD) {
            if let Some(value) = ad.number(field.name()) {
                accountant.set(&name, field, value);
            }
        }
        // The ad has the effective priority, and the record the real one.
        let factor = ad.number("PriorityFactor").unwrap_or(1.0).max(1.0);
        accountant.set(&name, Field::Priority, ad.number("Priority").unwrap_or(0.0) / factor);
        let separate = ad.evaluate("SubpoolPriorities", None, &At(time));
        for own in separate.as_list().unwrap_or_default() {
            if let Value::Record(own) = own
                && let Some((subpool, priority)) = own.string("Subpool").zip(own.number("RealPriority"))
            {
                accountant.set_priority_in(&subpool, &name, priority, half_life);
            }
        }
    }
    accountant.update_priorities(time.max(updated_at));
    for (name, _) in named() {
        for field in HELD {
            accountant.set(&name, field, 0.0);
        }
    }
    accountant
}

#[cfg(test)]
#[path = "../../../tests/unit/tools/image/accounts.rs"]
mod tests;
