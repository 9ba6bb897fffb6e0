//! The knobs that decide matches, as a configuration that needs no other file.

use std::collections::{BTreeMap, BTreeSet};

use classad::Name;
use tracing::warn;

use crate::config::knobs::{self, Support};
use crate::config::subpools::Override;
use crate::config::{Config, ConfigError};
use crate::daemon::peers::ask::Asked;

/// Of the knobs that the daemon honours, those that start so may decide matches.
const POLICY: &str = "NEGOTIATOR_ GROUP_ PREEMPTION_ CONCURRENCY_LIMIT_ CLASSAD_USER_MAP_PREFIX_ ALLOW_PSLOT_ PRIORITY_ \
    DEFAULT_PRIO_ NICE_USER_ REMOTE_PRIO_ ACCOUNTANT_LOCAL_ SLOT_WEIGHT FORCE_NEGOTIATOR_ USE_GLOBAL_ MATCH_ STARTD_ \
    SYSTEM_STARTD_ REMOVE_SIGNIFICANT_ UID_DOMAIN APPEND_REQUIREMENTS APPEND_REQ_VANILLA RESERVATION_";
/// These endings mark knobs of the process.
const NOT_POLICY: &str = "_LOG _DEBUG _FILE _CONFIG _NAME _ADDRESS _PORT _THREADS";

/// How the knobs of startds and schedds start that `simulate` plays.
const PLAYED: &str = "CLAIM_WORKLIFE CLAIM_PARTITIONABLE_LEFTOVERS MUST_MODIFY_REQUEST_EXPRS MODIFY_REQUEST_EXPR_ \
    STARTD_PARTITIONABLE_SLOT_ATTRS";

/// Loading a configuration reads the files, or runs the commands, that knobs with these parts in their names give.
const NAMING_FILES: [&str; 2] = ["CLASSAD_USER_MAPFILE_", "AUTO_USE_"];

const MATCH_EXPRS: &str = "NEGOTIATOR_MATCH_EXPRS";
/// A match carries the same attribute whether or not the name in `NEGOTIATOR_MATCH_EXPRS` starts with this.
const MATCH_EXPR_PREFIX: &str = "NegotiatorMatchExpr";
const MAP_NAMES: &str = "NEGOTIATOR_CLASSAD_USER_MAP_NAMES";
/// Expands to nothing, and keeps a line from being taken for a continuation or a block's end.
const NOTHING: &str = "$(SNAPSHOT_NOTHING)";

#[derive(Debug, Default)]
pub(super) struct Policy {
    /// Expanded values. An empty one switches a built-in default off.
    knobs: BTreeMap<Name, String>,
    /// The release of HTCondor that they were read with.
    pub version: Option<cedar::Version>,
    /// The user maps whose files could not be saved.
    pub missing_user_maps: Vec<String>,
}

impl Policy {
    /// `local` is this host's configuration, which alone says what files may be read.
    pub async fn of_daemon(daemon: &Asked, local: &Config) -> cedar::Result<Self> {
        Self::gather(daemon.knob_names().await?, async |name| daemon.knob(name).await, local).await
    }

    pub async fn of_config(config: &Config) -> Result<Self, ConfigError> {
        Self::gather(config.names(), async |name| config.string(name), config).await
    }

    async fn gather<E>(
        mut names: Vec<String>,
        value: impl AsyncFn(&str) -> Result<Option<String>, E>,
        local: &Config,
    ) -> Result<Self, E> {
        let defaults = Config::from_text("").ok();
        let default = |name: &str| defaults.as_ref()?.string(name).ok()?;
        // An older release lacks some of these defaults, and so does not list their knobs.
        if let Some(defaults) = &defaults {
            names.extend(defaults.names().into_iter().filter(|name| defaults.is_macro(name)));
        }
        // What precedes a dot may be this daemon's prefix, in which case the rest has a value.
        let plain = names.iter().flat_map(|name| [Some(name.as_str()), name.split_once('.').map(|(_, rest)| rest)]);
        let wanted: BTreeSet<Name> = plain.flatten().filter(|name| is_policy(name)).map(Name::new).collect();
        let version = value("CONDOR_VERSION").await?.as_deref().and_then(cedar::Version::parse);
        let mut policy = Self { version, ..Self::default() };
        let mut usual = Vec::new();
        for name in wanted.iter().map(Name::as_str) {
            let found = value(name).await?;
            // The default of `UID_DOMAIN` depends on the host.
            if found != default(name) || name.eq_ignore_ascii_case("UID_DOMAIN") {
                policy.set(name, found.unwrap_or_default());
            } else {
                usual.push((name, found));
            }
        }
        policy.keep_what_would_change(usual);
        policy.gather_match_expressions(&value).await?;
        policy.gather_user_maps(&value, local).await?;
        Ok(policy)
    }

    /// Saves those of the knobs with their `usual` values whose defaults follow a knob that is saved. So a group's
    /// `GROUP_ACCEPT_SURPLUS_<group> = false` is kept beside `GROUP_ACCEPT_SURPLUS = true`.
    fn keep_what_would_change(&mut self, mut usual: Vec<(&str, Option<String>)>) {
        while let Ok(saved) = Config::from_text(&self.to_text()) {
            let would_change =
                |(name, value): &mut (&str, Option<String>)| saved.string(name).is_ok_and(|read| read != *value);
            let changing: Vec<_> = usual.extract_if(.., would_change).collect();
            if changing.is_empty() {
                return;
            }
            for (name, value) in changing {
                self.set(name, value.unwrap_or_default());
            }
        }
    }

    /// The daemon can list any knob there, even `LOCAL_CONFIG_FILE`, which must not take effect in the saved file.
    async fn gather_match_expressions<E>(
        &mut self,
        value: &impl AsyncFn(&str) -> Result<Option<String>, E>,
    ) -> Result<(), E> {
        let mut saved_names = Vec::new();
        for name in self.list(MATCH_EXPRS) {
            let saved_name = if is_reserved(&name) { format!("{MATCH_EXPR_PREFIX}{name}") } else { name.clone() };
            if let Some(expression) = value(&name).await? {
                self.set(&saved_name, expression);
            }
            saved_names.push(saved_name);
        }
        if !saved_names.is_empty() {
            self.set(MATCH_EXPRS, saved_names.join(", "));
        }
        Ok(())
    }

    async fn gather_user_maps<E>(
        &mut self,
        value: &impl AsyncFn(&str) -> Result<Option<String>, E>,
        local: &Config,
    ) -> Result<(), E> {
        for name in self.list(MAP_NAMES) {
            let data_knob = format!("CLASSAD_USER_MAPDATA_{name}");
            match value(&format!("CLASSAD_USER_MAPFILE_{name}")).await? {
                Some(path) => match read_map(&name, &path, local) {
                    Ok(data) => self.set(&data_knob, data),
                    Err(cause) => {
                        warn!("the user map {name} is not saved, so a simulation finds nothing in it: {cause}");
                        self.missing_user_maps.push(name);
                    }
                },
                None => {
                    if let Some(data) = value(&data_knob).await? {
                        self.set(&data_knob, data);
                    }
                }
            }
        }
        Ok(())
    }

    fn set(&mut self, knob: &str, value: String) {
        self.knobs.insert(Name::new(knob), value);
    }

    fn list(&self, knob: &str) -> Vec<String> {
        let value = self.knobs.get(&Name::new(knob)).map_or("", String::as_str);
        value.split([',', ' ', '\t', '\n']).filter(|name| is_name(name)).map(str::to_owned).collect()
    }

    pub fn to_text(&self) -> String {
        let mut text = String::from("# The negotiator's policy, where it differs from the built-in defaults.\n");
        for (name, value) in &self.knobs {
            let lines: Vec<String> = value.lines().map(escape).collect();
            text += &match &lines[..] {
                [] => format!("{name} =\n"),
                [line] => format!("{name} = {line}\n"),
                _ => format!("{name} @=end\n{}\n@end\n", lines.join("\n")),
            };
        }
        text
    }
}

/// Whether the knob may decide matches.
pub fn is_policy(knob: &str) -> bool {
    let upper = knob.to_ascii_uppercase();
    let is_honoured =
        || knobs::knobs().any(|(pattern, support)| support == Support::Honoured && knobs::matches(pattern, knob));
    let is_for_matching = POLICY.split(' ').any(|start| upper.starts_with(start))
        && (upper.starts_with("GROUP_") || !NOT_POLICY.split(' ').any(|end| upper.ends_with(end)));
    let is_limit = upper.ends_with("_LIMIT") || upper.starts_with("CONCURRENCY_LIMIT_");
    let is_played = PLAYED.split(' ').any(|start| upper.starts_with(start));
    let names_a_file = NAMING_FILES.iter().any(|part| upper.contains(part));
    let is_safe = is_name(knob) && !upper.starts_with("NEGOTIATOR.") && !names_a_file;
    is_safe && (is_limit || Override::parse(knob).is_some() || is_played || is_for_matching && is_honoured())
}

/// Whether an assignment to this name could do more than give a value to an expression of the site's.
fn is_reserved(knob: &str) -> bool {
    let is_keyword =
        ["if", "elif", "else", "endif", "DOLLAR", "SNAPSHOT_NOTHING"].map(Name::new).contains(&Name::new(knob));
    let is_known = knobs::knobs().any(|(pattern, _)| knobs::matches(pattern, knob));
    is_keyword || knob.contains('.') || is_known && !is_policy(knob)
}

/// A peer's text must not become a statement.
fn is_name(knob: &str) -> bool {
    !knob.is_empty() && knob.chars().all(|each| each.is_ascii_alphanumeric() || "_./".contains(each))
}

/// Reads the file that the negotiator names for a map, if this host's own configuration names the same one for it.
fn read_map(name: &str, path: &str, local: &Config) -> Result<String, String> {
    let file_knob = format!("CLASSAD_USER_MAPFILE_{name}");
    let is_listed = local.list(MAP_NAMES).is_ok_and(|names| names.iter().any(|each| each.eq_ignore_ascii_case(name)));
    let local_path = local.string(&file_knob).ok().flatten();
    let Some(path) = local_path.filter(|local_path| is_listed && local_path == path) else {
        return Err(format!(
            "the negotiator reads it from {path:?}, but this host's {MAP_NAMES} and {file_knob} do not"
        ));
    };
    let text = std::fs::read(&path).map_err(|cause| format!("cannot read {path:?}: {cause}"))?;
    Ok(encoding_rs::UTF_8.decode(&text).0.into_owned())
}

fn escape(line: &str) -> String {
    let line = line.trim().replace('$', "$(DOLLAR)");
    if line.ends_with('\\') || line.starts_with('@') { line + NOTHING } else { line }
}

#[cfg(test)]
#[path = "../../../tests/unit/tools/snapshot/policy.rs"]
mod tests;
