//! The knobs that decide matches, as a configuration that needs no other file.

use std::collections::{BTreeMap, BTreeSet};

use classad::{Expr, Name};
use tracing::warn;

use crate::config::knobs::{self, Support};
use crate::config::{Config, ConfigError};
use crate::daemon::peers::ask::Asked;

/// Of the knobs that the daemon honours, those that start so may decide matches.
const POLICY: &str = "NEGOTIATOR_ GROUP_ PREEMPTION_ CONCURRENCY_LIMIT_ CLASSAD_USER_MAP_PREFIX_ ALLOW_PSLOT_ PRIORITY_ \
    DEFAULT_PRIO_ NICE_USER_ REMOTE_PRIO_ ACCOUNTANT_LOCAL_ SLOT_WEIGHT FORCE_NEGOTIATOR_ USE_GLOBAL_ MATCH_ STARTD_ \
    SYSTEM_STARTD_ REMOVE_SIGNIFICANT_ UID_DOMAIN";
/// These endings mark knobs of the process.
const NOT_POLICY: &str = "_LOG _DEBUG _FILE _CONFIG _NAME _ADDRESS _PORT";

/// How the knobs of startds and schedds start that `simulate` plays.
const PLAYED: &str = "CLAIM_WORKLIFE CLAIM_PARTITIONABLE_LEFTOVERS MUST_MODIFY_REQUEST_EXPRS MODIFY_REQUEST_EXPR_ \
    STARTD_PARTITIONABLE_SLOT_ATTRS";

const MAP_NAMES: &str = "NEGOTIATOR_CLASSAD_USER_MAP_NAMES";
/// Expands to nothing, and keeps a line from being taken for a continuation or a block's end.
const NOTHING: &str = "$(SNAPSHOT_NOTHING)";

/// Expanded values by name. An empty one switches a built-in default off.
#[derive(Debug, Default)]
pub(super) struct Policy(BTreeMap<String, String>);

impl Policy {
    pub async fn of_daemon(daemon: &Asked) -> cedar::Result<Self> {
        Self::gather(daemon.knob_names().await?, async |name| daemon.knob(name).await).await
    }

    pub async fn of_config(config: &Config) -> Result<Self, ConfigError> {
        Self::gather(config.names(), async |name| config.string(name)).await
    }

    async fn gather<E>(names: Vec<String>, value: impl AsyncFn(&str) -> Result<Option<String>, E>) -> Result<Self, E> {
        let defaults = Config::from_text("").ok();
        let default = |name: &str| defaults.as_ref()?.string(name).ok()?;
        // What precedes a dot may be this daemon's prefix, in which case the rest has a value.
        let plain = names.iter().flat_map(|name| [Some(name.as_str()), name.split_once('.').map(|(_, rest)| rest)]);
        let wanted: BTreeSet<Name> = plain.flatten().filter(|name| is_policy(name)).map(Name::new).collect();
        let mut policy = Self::default();
        for name in wanted.iter().map(Name::as_str) {
            let found = value(name).await?;
            // The default of `UID_DOMAIN` depends on the host.
            if found != default(name) || name.eq_ignore_ascii_case("UID_DOMAIN") {
                policy.0.insert(name.to_owned(), found.unwrap_or_default());
            }
        }
        for name in policy.list("NEGOTIATOR_MATCH_EXPRS") {
            policy.0.extend(value(&name).await?.map(|found| (name, found)));
        }
        for name in policy.list(MAP_NAMES) {
            let data_knob = format!("CLASSAD_USER_MAPDATA_{name}");
            let data = match value(&format!("CLASSAD_USER_MAPFILE_{name}")).await? {
                Some(path) => read_map(&name, &path),
                None => value(&data_knob).await?,
            };
            policy.0.extend(data.map(|data| (data_knob, data)));
        }
        Ok(policy)
    }

    fn list(&self, knob: &str) -> Vec<String> {
        let values = self.0.iter().filter(|(name, _)| name.eq_ignore_ascii_case(knob));
        values
            .flat_map(|(_, value)| value.split([',', ' ', '\t', '\n']))
            .filter(|name| is_name(name))
            .map(Into::into)
            .collect()
    }

    /// The attributes that its expressions read.
    pub fn references(&self) -> impl Iterator<Item = Name> {
        let expressions = self.0.values().filter_map(|value| Expr::parse(value).ok());
        expressions.flat_map(|expression| expression.references()).map(|reference| reference.name)
    }

    pub fn to_text(&self) -> String {
        let mut text = String::from("# The negotiator's policy, where it differs from the built-in defaults.\n");
        for (name, value) in &self.0 {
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
    is_name(knob) && !upper.starts_with("NEGOTIATOR.") && (is_limit || is_played || is_for_matching && is_honoured())
}

/// A peer's text must not become a statement.
fn is_name(knob: &str) -> bool {
    !knob.is_empty() && knob.chars().all(|each| each.is_ascii_alphanumeric() || "_./".contains(each))
}

fn read_map(name: &str, path: &str) -> Option<String> {
    let complain = |cause: &std::io::Error| warn!("the user map {name} is left out: cannot read {path:?}: {cause}");
    let text = std::fs::read(path).inspect_err(complain).ok()?;
    Some(encoding_rs::UTF_8.decode(&text).0.into_owned())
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

    #[test]
    fn every_knob_that_a_cycle_reads_is_saved() {
        let site = Config::from_text("GROUP_NAMES = a b\nGROUP_QUOTA_a = 1\nGROUP_QUOTA_DYNAMIC_b = 1\n").unwrap();
        let read = site.watch(|site| config::cycle::read(site).map(drop)).unwrap().asked;
        assert!(read.iter().any(|knob| knob.eq_ignore_ascii_case("PREEMPTION_RANK")));
        assert_eq!(read.iter().filter(|knob| !is_policy(knob)).collect::<Vec<_>>(), [""; 0], "add them to POLICY");
    }
}
