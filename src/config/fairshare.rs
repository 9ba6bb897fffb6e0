//! The knobs of fair share, of groups and of the accountant's file.
//!
//! A broken group setting stops stock. Here it costs only that setting, with a warning that says what applies instead.

use std::path::PathBuf;

use super::{Config, ConfigError};
use crate::daemon::accountant_file;
use engine::fairshare::{GroupSettings, GroupTree, Quota, Settings, SubpoolRules};

/// Reads the policy of fair share.
pub fn read(config: &Config) -> Result<Settings, ConfigError> {
    let rounds = config.unless_broken("GROUP_QUOTA_MAX_ALLOCATION_ROUNDS", |config, knob| config.integer(knob, 1..))?;
    let rate =
        config.unless_broken("GROUP_QUOTA_ROUND_ROBIN_RATE", |config, knob| config.real(knob, 1.0..).map(Rate))?;
    let flag = |knob| config.unless_broken(knob, Config::boolean);
    Ok(Settings {
        half_life: config.real("PRIORITY_HALFLIFE", 0.00001..)?,
        default_factor: factor(config, "DEFAULT_PRIO_FACTOR")?,
        nice_factor: factor(config, "NICE_USER_PRIO_FACTOR")?,
        remote_factor: factor(config, "REMOTE_PRIO_FACTOR")?,
        local_domain: config.string("ACCOUNTANT_LOCAL_DOMAIN")?.filter(|domain| !domain.is_empty()),
        discount_suspended: config.boolean("NEGOTIATOR_DISCOUNT_SUSPENDED_RESOURCES")?,
        use_slot_weights: config.boolean("NEGOTIATOR_USE_SLOT_WEIGHTS")?,
        consider_preemption: config.boolean("NEGOTIATOR_CONSIDER_PREEMPTION")?,
        ignore_user_priorities: config.boolean("NEGOTIATOR_IGNORE_USER_PRIORITIES")?,
        global_job_priorities: config.boolean("USE_GLOBAL_JOB_PRIOS")?,
        groups: groups(config)?,
        group_sort: config.unless_broken("GROUP_SORT_EXPR", Config::needed_expression)?,
        allocation_rounds: rounds,
        round_robin_rate: rate.0,
        oversubscribe: flag("NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION")?,
        strict_quota: flag("NEGOTIATOR_STRICT_ENFORCE_QUOTA")?,
        weighted_demand: flag("NEGOTIATOR_USE_WEIGHTED_DEMAND")?,
        exact_shares: config.boolean("NEGOTIATOR_EXACT_SHARES")?,
        subpool: SubpoolRules::default(),
    })
}

/// A round-robin rate. Its default has a hundred digits, and is shown with an exponent.
struct Rate(f64);

impl std::fmt::Display for Rate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}", self.0)
    }
}

/// Reads where the accountant's file is, and when it is compacted.
pub fn read_file(config: &Config) -> Result<accountant_file::Settings, ConfigError> {
    let path = match config.string("ACCOUNTANT_DATABASE_FILE")? {
        Some(path) => PathBuf::from(path),
        None => {
            let missing = || config.invalid("SPOOL", "it or ACCOUNTANT_DATABASE_FILE must be set");
            PathBuf::from(config.string("SPOOL")?.ok_or_else(missing)?).join("Accountantnew.log")
        }
    };
    let max_size = config.integer("MAX_ACCOUNTANT_DATABASE_SIZE", ..)?;
    Ok(accountant_file::Settings { path, max_size: max_size.try_into().unwrap_or(0) })
}

fn groups(config: &Config) -> Result<GroupTree, ConfigError> {
    let accept_surplus = config.unless_broken("GROUP_ACCEPT_SURPLUS", Config::boolean)?;
    let autoregroup = config.unless_broken("GROUP_AUTOREGROUP", Config::boolean)?;
    let group = |name: String| {
        let factor = config.optional_real(&format!("GROUP_PRIO_FACTOR_{name}"), ..);
        GroupSettings {
            quota: quota(config, &name),
            accept_surplus: own_flag(config, &format!("GROUP_ACCEPT_SURPLUS_{name}"), accept_surplus),
            autoregroup: own_flag(config, &format!("GROUP_AUTOREGROUP_{name}"), autoregroup),
            priority_factor: or_instead(config, factor, None, "the group has no factor of its own")
                .filter(|&f| f != 0.0),
            name,
        }
    };
    let groups = config.list("GROUP_NAMES")?.into_iter().map(group).collect();
    let (tree, ignored) = GroupTree::new(groups, accept_surplus, autoregroup);
    for why in ignored {
        config.warn("GROUP_NAMES", why);
    }
    Ok(tree)
}

fn quota(config: &Config, group: &str) -> Quota {
    let read = |knob: String, most: f64, instead: &str| {
        if !config.is_set(&knob) {
            return None;
        }
        // One whose macros expand to nothing is 0.
        let value = config.optional_real(&knob, 0.0..=most).map(|value| Some(value.unwrap_or(0.0)));
        or_instead(config, value, None, instead)
    };
    let weight = read(format!("GROUP_QUOTA_{group}"), i32::MAX.into(), "the group has no static quota");
    let fraction = || read(format!("GROUP_QUOTA_DYNAMIC_{group}"), 1.0, "the group has no dynamic quota");
    weight.map(Quota::Static).or_else(|| fraction().map(Quota::Dynamic)).unwrap_or_else(|| {
        let remedy = format!("set GROUP_QUOTA_{group} or GROUP_QUOTA_DYNAMIC_{group}");
        config.warn("GROUP_NAMES", format!("no quota specified for group \"{group}\", defaulting to zero; {remedy}"));
        Quota::Dynamic(0.0)
    })
}

/// Stock takes the number that a factor's text starts with, and stores it with each new user for good.
fn factor(config: &Config, knob: &str) -> Result<f64, ConfigError> {
    let text = config.text(knob)?;
    let number = |length| text.get(..length)?.parse::<f64>().ok().filter(|number| number.is_finite());
    let found = (1..=text.len().min(64)).rev().find_map(number).unwrap_or(0.0);
    let factor = found.max(1.0);
    if number(text.len()) != Some(factor) {
        config.warn(knob, format_args!("it must be a plain number of at least 1; using {factor}"));
    }
    Ok(factor)
}

/// A group's own switch. `common` has been read already, so that it is warned of only once if it is broken.
fn own_flag(config: &Config, knob: &str, common: bool) -> bool {
    let own = if config.is_set(knob) { config.boolean(knob) } else { Ok(common) };
    or_instead(config, own, common, &format!("using {common}"))
}

fn or_instead<T>(config: &Config, value: Result<T, ConfigError>, fallback: T, instead: &str) -> T {
    value.unwrap_or_else(|error| {
        config.tolerate(&error, instead);
        fallback
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(text: &str) -> Settings {
        read(&Config::from_text(text).unwrap()).unwrap()
    }

    #[test]
    fn an_empty_configuration_gives_the_defaults() {
        assert_eq!(format!("{:?}", settings("")), format!("{:?}", Settings::default()));
    }

    #[test]
    fn groups_take_their_own_knobs_before_the_global_ones() {
        let settings = settings(
            "GROUP_NAMES = b, a.x, a\nGROUP_ACCEPT_SURPLUS = true\nGROUP_QUOTA_A = 2 * 5\nGROUP_QUOTA_DYNAMIC_a = 0.1\n\
             GROUP_QUOTA_DYNAMIC_a.x = 0.5\nGROUP_ACCEPT_SURPLUS_a = false\nGROUP_PRIO_FACTOR_b = 20\n",
        );
        let groups = settings.groups.iter().skip(1);
        let found: Vec<_> = groups.map(|g| (g.name.as_str(), g.quota, g.accept_surplus, g.priority_factor)).collect();
        let expected = [
            ("a", Quota::Static(10.0), false, None),
            ("b", Quota::Dynamic(0.0), true, Some(20.0)),
            ("a.x", Quota::Dynamic(0.5), true, None),
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn a_broken_group_setting_costs_only_itself() {
        let settings = settings(
            "GROUP_NAMES = a, b\nGROUP_QUOTA_a = -3\nGROUP_QUOTA_DYNAMIC_a = 0.25\nGROUP_QUOTA_DYNAMIC_b = 40\n\
             GROUP_AUTOREGROUP_b = perhaps\nGROUP_SORT_EXPR = (\nGROUP_QUOTA_ROUND_ROBIN_RATE = 0\n",
        );
        let found: Vec<_> = settings.groups.iter().skip(1).map(|group| (group.quota, group.autoregroup)).collect();
        assert_eq!(found, [(Quota::Dynamic(0.25), false), (Quota::Dynamic(0.0), false)]);
        assert_eq!(settings.group_sort.to_string(), Settings::default().group_sort.to_string());
        assert_eq!(settings.round_robin_rate, 1e100);
    }

    #[test]
    fn a_factor_is_the_number_that_its_text_starts_with() {
        for (text, factor) in [("2e3", 2000.0), ("10 * 100", 10.0), ("0.5", 1.0), ("high", 1.0), ("inf", 1.0)] {
            assert_eq!(settings(&format!("DEFAULT_PRIO_FACTOR = {text}")).default_factor, factor, "{text}");
        }
    }

    #[test]
    fn the_file_is_in_spool_unless_named() {
        let path = |text| read_file(&Config::from_text(text).unwrap()).unwrap().path;
        assert_eq!(path("SPOOL = /s"), PathBuf::from("/s/Accountantnew.log"));
        assert_eq!(path("SPOOL = /s\nACCOUNTANT_DATABASE_FILE = /a/b"), PathBuf::from("/a/b"));
    }
}
