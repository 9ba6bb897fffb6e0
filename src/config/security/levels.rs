//! The knobs that exist once for each authorization level.

use std::collections::HashSet;
use std::time::Duration;

use crate::config::{Config, ConfigError};
use cedar::security::{Cipher, Entry, Level, Method, Policy, Requirement, Settings};

/// What `SEC_<level>_` can be followed by.
const FEATURES: &str = "AUTHENTICATION AUTHENTICATION_METHODS AUTHENTICATION_TIMEOUT CRYPTO_METHODS ENCRYPTION INTEGRITY \
    NEGOTIATION SESSION_DURATION SESSION_LEASE";

/// Fills in every level's policy and access lists.
pub fn read(config: &Config, settings: &mut Settings) -> Result<(), ConfigError> {
    let is_legacy = config.boolean("LEGACY_ALLOW_SEMANTICS")?;
    let mut reader = Reader { config, is_legacy, warned: HashSet::new() };
    for level in Level::ALL {
        *settings.policy_mut(level) = reader.policy(level)?;
        settings.access.allow(level, reader.entries("ALLOW", level)?);
        settings.access.deny(level, reader.entries("DENY", level)?);
    }
    Ok(())
}

/// The knob whose value a `SEC_<level>_<feature>` has by default. None for any other knob.
pub fn inherited_knob(config: &Config, knob: &str) -> Option<String> {
    let knob = knob.to_ascii_uppercase();
    let rest = knob.strip_prefix("SEC_")?;
    Level::ALL.into_iter().find_map(|level| {
        let feature = rest.strip_prefix(level.name())?.strip_prefix('_')?;
        FEATURES.split(' ').find(|known| *known == feature)?;
        let is_legacy = config.boolean("LEGACY_ALLOW_SEMANTICS") == Ok(true);
        Some(format!("SEC_{}_{feature}", parent(level, is_legacy).map_or("DEFAULT", Level::name)))
    })
}

/// The level whose knobs count for a level that has none, before those of `DEFAULT`.
fn parent(level: Level, is_legacy: bool) -> Option<Level> {
    match level {
        Level::Daemon if is_legacy => Some(Level::Write),
        _ => level.is_advertising().then_some(Level::Daemon),
    }
}

struct Reader<'a> {
    config: &'a Config,
    is_legacy: bool,
    /// What has been warned about, since many levels share one knob.
    warned: HashSet<String>,
}

impl Reader<'_> {
    /// The first `ALLOW_` or `DENY_` knob that has a value, for this level and for those that it falls back to.
    fn list_knob(&self, kind: &str, level: Level) -> Result<Option<String>, ConfigError> {
        let levels = std::iter::successors(Some(level), |level| parent(*level, self.is_legacy));
        for level in levels.map(Level::name).chain(["DEFAULT"]) {
            for knob in [format!("{kind}_{level}_{}", self.config.role().subsystem()), format!("{kind}_{level}")] {
                if self.config.string(&knob)?.is_some() {
                    return Ok(Some(knob));
                }
            }
        }
        Ok(None)
    }

    fn policy(&mut self, level: Level) -> Result<Policy, ConfigError> {
        let knob = |feature| format!("SEC_{}_{feature}", level.name());
        let authentication_timeout = match self.seconds(&knob("AUTHENTICATION_TIMEOUT"))? {
            Duration::ZERO => Policy::default().authentication_timeout,
            limit => limit,
        };
        Ok(Policy {
            authentication: self.requirement(&knob("AUTHENTICATION"))?,
            encryption: self.requirement(&knob("ENCRYPTION"))?,
            integrity: self.requirement(&knob("INTEGRITY"))?,
            ciphers: self.ciphers(&knob("CRYPTO_METHODS"))?,
            requires_handshake: self.requirement(&knob("NEGOTIATION"))? == Requirement::Required,
            session_duration: self.seconds(&knob("SESSION_DURATION"))?,
            session_lease: Policy::lease(self.seconds(&knob("SESSION_LEASE"))?),
            authentication_timeout,
            methods: self.methods(&knob("AUTHENTICATION_METHODS"))?,
        })
    }

    fn requirement(&self, knob: &str) -> Result<Requirement, ConfigError> {
        let requirement = Requirement::parse(&self.config.text(knob)?);
        requirement.ok_or_else(|| self.config.invalid(knob, "expected REQUIRED, PREFERRED, OPTIONAL or NEVER"))
    }

    fn seconds(&self, knob: &str) -> Result<Duration, ConfigError> {
        Ok(Duration::from_secs(self.config.integer(knob, 0..)?.unsigned_abs()))
    }

    fn ciphers(&mut self, knob: &str) -> Result<Vec<Cipher>, ConfigError> {
        let names = self.config.list(knob)?;
        let ciphers: Vec<_> = names.iter().filter_map(|name| Cipher::parse(name)).collect();
        if ciphers.is_empty() {
            return Err(self.config.invalid(knob, "expected AES, BLOWFISH or 3DES"));
        }
        for name in names.into_iter().filter(|name| Cipher::parse(name).is_none()) {
            if self.warned.insert(name.clone()) {
                self.config.warn(knob, format!("{name} is not a cipher, and is skipped"));
            }
        }
        Ok(ciphers)
    }

    fn methods(&mut self, knob: &str) -> Result<Vec<Method>, ConfigError> {
        // HTCondor's own default names methods that we lack, and its templates add to that. No site asked for those.
        let default = self.config.raw_default("SEC_DEFAULT_AUTHENTICATION_METHODS").unwrap_or_default();
        let has_default = self.config.string(knob)?.is_some_and(|list| list.contains(&default));
        let is_inherited = |name: &str| has_default && default.split(',').any(|method| method == name);
        let mut methods = Vec::new();
        for name in self.config.list(knob)?.iter().map(|name| name.to_ascii_uppercase()) {
            let cause = match Method::parse(&name) {
                Some(method) if method.is_built_in() => {
                    methods.extend(Some(method).filter(|method| !methods.contains(method)));
                    continue;
                }
                Some(_) => format!("needs a build with the cargo feature `{}`", name.to_ascii_lowercase()),
                None if name == "GSI" => "is obsolete".into(),
                None if name.starts_with("SCITOKEN") || name == "NTSSPI" => "is not supported".into(),
                None => "is not an authentication method".into(),
            };
            if !is_inherited(&name) && self.warned.insert(name.clone()) {
                self.config.warn(knob, format!("{name} {cause}, and is skipped"));
            }
        }
        Ok(methods)
    }

    /// An entry that cannot be read allows nobody. In a `DENY_` list that would be too lax, so there it is an error.
    fn entries(&mut self, kind: &str, level: Level) -> Result<Vec<Entry>, ConfigError> {
        let Some(knob) = self.list_knob(kind, level)? else { return Ok(Vec::new()) };
        let mut entries: Vec<Entry> = Vec::new();
        for text in self.config.list(&knob)? {
            match text.parse() {
                Ok(entry) => entries.push(entry),
                Err(error) if kind == "DENY" => return Err(self.config.invalid(&knob, error)),
                Err(error) if self.warned.insert(text) => self.config.warn(&knob, format!("{error}, and is skipped")),
                Err(_) => {}
            }
        }
        if self.config.boolean("USE_POOL_USERNAME_EQUIVALENT")? {
            entries.extend(entries.iter().filter_map(Entry::pool_equivalent).collect::<Vec<_>>());
        }
        Ok(entries)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_allowed(text: &str, level: Level, expected: &[&str]) {
        let config = Config::from_text(text).unwrap();
        let entries = Reader { config: &config, is_legacy: false, warned: HashSet::new() }.entries("ALLOW", level);
        assert_eq!(entries.unwrap(), expected.iter().map(|entry| entry.parse().unwrap()).collect::<Vec<Entry>>());
    }

    #[test]
    fn the_most_specific_list_counts() {
        let text = "ALLOW_DEFAULT = a@x\nALLOW_DAEMON = b@x\nALLOW_WRITE = c@x\nALLOW_WRITE_NEGOTIATOR = d@x e@x/?";
        assert_allowed(text, Level::Read, &["a@x"]);
        assert_allowed(text, Level::AdvertiseSchedd, &["b@x"]);
        assert_allowed(text, Level::Write, &["d@x"]);
    }

    #[test]
    fn the_pools_two_names_are_one_unless_the_site_says_otherwise() {
        let text = "ALLOW_READ = condor@a condor_pool@b/h\n";
        assert_allowed(text, Level::Read, &["condor@a", "condor_pool@b/h", "condor_pool@a", "condor@b/h"]);
        let strict = format!("{text}USE_POOL_USERNAME_EQUIVALENT = false");
        assert_allowed(&strict, Level::Read, &["condor@a", "condor_pool@b/h"]);
    }
}
