//! The knobs that decide matches, as a configuration that needs no other file.

use std::collections::{BTreeMap, BTreeSet};

use classad::Name;
use tracing::warn;

use crate::config::knobs::{self, Support};
use crate::config::{Config, ConfigError};
use crate::daemon::peers::ask::Asked;

/// Of the knobs that the daemon honours, those that start so may decide matches.
const POLICY: &str = "NEGOTIATOR_ GROUP_ PREEMPTION_ CONCURRENCY_LIMIT_ CLASSAD_USER_MAP_PREFIX_ ALLOW_PSLOT_ PRIORITY_ \
    DEFAULT_PRIO_ NICE_USER_ REMOTE_PRIO_ ACCOUNTANT_LOCAL_ SLOT_WEIGHT FORCE_NEGOTIATOR_ USE_GLOBAL_ MATCH_ STARTD_ \
    SYSTEM_STARTD_ REMOVE_SIGNIFICANT_ UID_DOMAIN";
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
        for name in wanted.iter().map(Name::as_str) {
            let found = value(name).await?;
            // The default of `UID_DOMAIN` depends on the host.
            if found != default(name) || name.eq_ignore_ascii_case("UID_DOMAIN") {
                policy.set(name, found.unwrap_or_default());
            }
        }
        policy.gather_match_expressions(&value).await?;
        policy.gather_user_maps(&value, local).await?;
        Ok(policy)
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

fn is_policy(knob: &str) -> bool {
    let upper = knob.to_ascii_uppercase();
    let is_honoured =
        || knobs::knobs().any(|(pattern, support)| support == Support::Honoured && knobs::matches(pattern, knob));
    let is_for_matching = POLICY.split(' ').any(|start| upper.starts_with(start))
        && (upper.starts_with("GROUP_") || !NOT_POLICY.split(' ').any(|end| upper.ends_with(end)));
    let is_limit = upper.ends_with("_LIMIT") || upper.starts_with("CONCURRENCY_LIMIT_");
    let is_played = PLAYED.split(' ').any(|start| upper.starts_with(start));
    let names_a_file = NAMING_FILES.iter().any(|part| upper.contains(part));
    let is_safe = is_name(knob) && !upper.starts_with("NEGOTIATOR.") && !names_a_file;
    is_safe && (is_limit || is_played || is_for_matching && is_honoured())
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
mod tests {
    use super::*;
    use crate::config;

    async fn saved(text: &str) -> String {
        Policy::of_config(&Config::from_text(text).unwrap()).await.unwrap().to_text()
    }

    #[tokio::test]
    async fn only_the_policy_is_saved_and_it_reads_back_the_same() {
        let site = "Big = Memory > 9\nNEGOTIATOR.PREEMPTION_RANK = $(Big)\nNEGOTIATOR_PRE_JOB_RANK =\nGROUP_NAMES = a, a.b\n\
                    GROUP_QUOTA_a.b = 3\nnet.a_LIMIT = 2\nNEGOTIATOR_MATCH_EXPRS = Tag\nTag = \"$(DOLLAR)(x)\"\n\
                    NEGOTIATOR_POST_JOB_RANK @=x\n1 +\n2\n@x\nUID_DOMAIN = there\nCLAIM_WORKLIFE = 5\n\
                    NEGOTIATOR_ENVIRONMENT = KEY=hidden\nSEC_PASSWORD_FILE = /hidden\nNEGOTIATOR_LOG = /hidden\n\
                    COLLECTOR_HOST = hidden\nSTARTD.PREEMPTION_REQUIREMENTS = hidden\n";
        let text = saved(site).await;
        assert!(!text.contains("hidden"), "{text}");
        let [site, copy] = [site, &text].map(|text| Config::from_text(text).unwrap());
        let knobs = "PREEMPTION_RANK NEGOTIATOR_PRE_JOB_RANK NEGOTIATOR_POST_JOB_RANK GROUP_QUOTA_a.b net.a_LIMIT Tag UID_DOMAIN \
                     CLAIM_WORKLIFE";
        for knob in knobs.split(' ') {
            assert_eq!(copy.string(knob).unwrap(), site.string(knob).unwrap(), "{knob}");
        }
    }

    #[tokio::test]
    async fn a_map_file_moves_into_the_configuration() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "# people\r\n* /^a.n$/ physics\r\n@end\r\n* eve odd\\\r\n* bob $(HOME)\r\n").unwrap();
        let site = format!("{MAP_NAMES} = teams\nCLASSAD_USER_MAPFILE_teams = {}\n", file.path().display());
        let lookups = |text: &str| {
            let maps = config::user_maps::read(&Config::from_text(text).unwrap()).unwrap();
            ["ann", "anne", "eve", "bob"].map(|user| maps["teams"].lookup(user))
        };
        let (expected, text) = (lookups(&site), saved(&site).await);
        drop(file);
        assert_eq!((lookups(&text), expected[0].as_deref()), (expected.clone(), Some("physics")));
    }

    /// The policy of a negotiator that has the configuration `remote`, as a host with `local` saves it.
    async fn of_remote(remote: &str, local: &str) -> Policy {
        let remote = Config::from_text(remote).unwrap();
        let local = Config::from_text(local).unwrap();
        Policy::gather(remote.names(), async |name| remote.string(name), &local).await.unwrap()
    }

    #[tokio::test]
    async fn a_file_is_read_only_if_this_host_names_it_for_the_same_map() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "* ann sesame\n").unwrap();
        let listed = format!("{MAP_NAMES} = teams\n");
        let named = format!("CLASSAD_USER_MAPFILE_teams = {}\n", file.path().display());
        let both = format!("{listed}{named}");
        let elsewhere = format!("{listed}CLASSAD_USER_MAPFILE_teams = /dev/null\n");
        for (local, is_read) in [("", false), (&listed, false), (&named, false), (&elsewhere, false), (&both, true)] {
            let policy = of_remote(&both, local).await;
            assert_eq!(policy.to_text().contains("sesame"), is_read, "{local}");
            assert_eq!(policy.missing_user_maps.is_empty(), is_read, "{local}");
        }
    }

    #[tokio::test]
    async fn the_saved_file_makes_a_simulation_read_no_other_file() {
        let remote = format!(
            "{MATCH_EXPRS} = LOCAL_CONFIG_DIR, NEGOTIATOR.USER_CONFIG_FILE, CLASSAD_USER_MAPFILE_a, Tag\n\
             LOCAL_CONFIG_DIR = 1\nNEGOTIATOR.USER_CONFIG_FILE = 2\nCLASSAD_USER_MAPFILE_a = 3\nTag = 4\n\
             {MAP_NAMES} = b_LIMIT\nCLASSAD_USER_MAPFILE_b_LIMIT = 5\n"
        );
        let saved = Config::from_text(&of_remote(&remote, "").await.to_text()).unwrap();
        for knob in ["LOCAL_CONFIG_DIR", "USER_CONFIG_FILE", "CLASSAD_USER_MAPFILE_a", "CLASSAD_USER_MAPFILE_b_LIMIT"] {
            assert!(!saved.is_set(knob), "{knob}");
        }
        let carried = |config: &Config| config::cycle::read(config).unwrap().match_expressions;
        assert_eq!(carried(&saved).len(), 4);
        assert_eq!(carried(&saved), carried(&Config::from_text(&remote).unwrap()));
    }

    #[test]
    fn every_knob_that_a_cycle_reads_is_saved() {
        let site = Config::from_text("GROUP_NAMES = a b\nGROUP_QUOTA_a = 1\nGROUP_QUOTA_DYNAMIC_b = 1\n").unwrap();
        let read = site.watch(|site| config::cycle::read(site).map(drop)).unwrap().asked;
        assert!(read.iter().any(|knob| knob.eq_ignore_ascii_case("PREEMPTION_RANK")));
        assert_eq!(read.iter().filter(|knob| !is_policy(knob)).collect::<Vec<_>>(), [""; 0], "add them to POLICY");
    }
}
