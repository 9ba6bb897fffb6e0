//! The knobs that exist once for each authorization level.

use std::collections::HashSet;
use std::time::Duration;

use crate::config::{Config, ConfigError, SUBSYSTEM};
use cedar::security::{Cipher, Entry, Level, Method, Policy, Requirement, Settings};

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

struct Reader<'a> {
    config: &'a Config,
    is_legacy: bool,
    /// What has been warned about, since many levels share one knob.
    warned: HashSet<String>,
}

impl Reader<'_> {
    /// The first that has a value of the knobs for this level and for those that it falls back to.
    fn knob(&self, level: Level, names: impl Fn(&str) -> Vec<String>) -> Result<Option<String>, ConfigError> {
        let fallback = |level: &Level| match level {
            Level::Daemon if self.is_legacy => Some(Level::Write),
            _ => level.is_advertising().then_some(Level::Daemon),
        };
        for level in std::iter::successors(Some(level), fallback).map(Level::name).chain(["DEFAULT"]) {
            for knob in names(level) {
                if self.config.string(&knob)?.is_some() {
                    return Ok(Some(knob));
                }
            }
        }
        Ok(None)
    }

    fn policy_knob(&self, level: Level, feature: &str) -> Result<Option<String>, ConfigError> {
        self.knob(level, |level| vec![format!("SEC_{level}_{feature}")])
    }

    fn policy(&mut self, level: Level) -> Result<Policy, ConfigError> {
        let default = Policy::default();
        Ok(Policy {
            authentication: self.requirement(level, "AUTHENTICATION")?,
            encryption: self.requirement(level, "ENCRYPTION")?,
            integrity: self.requirement(level, "INTEGRITY")?,
            ciphers: self.ciphers(level)?.unwrap_or(default.ciphers),
            requires_handshake: self.requirement(level, "NEGOTIATION")? == Requirement::Required,
            session_duration: self.seconds(level, "SESSION_DURATION")?.unwrap_or(default.session_duration),
            session_lease: self.seconds(level, "SESSION_LEASE")?.map_or(default.session_lease, Policy::lease),
            authentication_timeout: (self.seconds(level, "AUTHENTICATION_TIMEOUT")?.filter(|limit| !limit.is_zero()))
                .unwrap_or(default.authentication_timeout),
            methods: self.methods(level)?.unwrap_or(default.methods),
        })
    }

    fn requirement(&self, level: Level, feature: &str) -> Result<Requirement, ConfigError> {
        let Some(knob) = self.policy_knob(level, feature)? else { return Ok(Requirement::Optional) };
        let requirement = self.config.string(&knob)?.and_then(|word| Requirement::parse(&word));
        requirement.ok_or_else(|| self.config.invalid(&knob, "expected REQUIRED, PREFERRED, OPTIONAL or NEVER"))
    }

    fn seconds(&self, level: Level, feature: &str) -> Result<Option<Duration>, ConfigError> {
        let seconds = self.policy_knob(level, feature)?.map(|knob| self.config.integer(&knob, 0..)).transpose()?;
        Ok(seconds.map(|seconds| Duration::from_secs(seconds as u64)))
    }

    fn ciphers(&mut self, level: Level) -> Result<Option<Vec<Cipher>>, ConfigError> {
        let Some(knob) = self.policy_knob(level, "CRYPTO_METHODS")? else { return Ok(None) };
        let names = self.config.list(&knob)?;
        let ciphers: Vec<_> = names.iter().filter_map(|name| Cipher::parse(name)).collect();
        if ciphers.is_empty() {
            return Err(self.config.invalid(&knob, "expected AES, BLOWFISH or 3DES"));
        }
        for name in names.into_iter().filter(|name| Cipher::parse(name).is_none()) {
            if self.warned.insert(name.clone()) {
                self.config.warn(&knob, format!("{name} is not a cipher, and is skipped"));
            }
        }
        Ok(Some(ciphers))
    }

    fn methods(&mut self, level: Level) -> Result<Option<Vec<Method>>, ConfigError> {
        let Some(knob) = self.policy_knob(level, "AUTHENTICATION_METHODS")? else { return Ok(None) };
        // HTCondor's own default names methods that we lack, and its templates add to that. No site asked for those.
        let default = self.config.raw_default("SEC_DEFAULT_AUTHENTICATION_METHODS").unwrap_or_default();
        let has_default = self.config.string(&knob)?.is_some_and(|list| list.contains(&default));
        let is_inherited = |name: &str| has_default && default.split(',').any(|method| method == name);
        let mut methods = Vec::new();
        for name in self.config.list(&knob)?.iter().map(|name| name.to_ascii_uppercase()) {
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
                self.config.warn(&knob, format!("{name} {cause}, and is skipped"));
            }
        }
        Ok(Some(methods))
    }

    /// An entry that cannot be read allows nobody. In a `DENY_` list that would be too lax, so there it is an error.
    fn entries(&mut self, kind: &str, level: Level) -> Result<Vec<Entry>, ConfigError> {
        let names = |level: &str| vec![format!("{kind}_{level}_{SUBSYSTEM}"), format!("{kind}_{level}")];
        let Some(knob) = self.knob(level, names)? else { return Ok(Vec::new()) };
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
