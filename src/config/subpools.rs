//! `NEGOTIATOR_SUBPOOL`, and the knobs `SUBPOOL_<name>_<KNOB>`.
//!
//! A subpool's settings are read by the pool's own readers, from a configuration in which its knobs replace the pool's.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Config, ConfigError, Origin, cycle, knobs};
use engine::cycle::{Settings, SubpoolSettings};
use engine::fairshare::Accounting;

const PREFIX: &str = "SUBPOOL_";

/// The knobs that a subpool may override, and last those that only a subpool has. `<...>` stands for any text.
pub const OVERRIDABLE: [&str; 35] = [
    "ACCOUNTANT_LOCAL_DOMAIN",
    "ALLOW_PSLOT_PREEMPTION",
    "DEFAULT_PRIO_FACTOR",
    "FORCE_NEGOTIATOR_SLOT_WEIGHT",
    "GROUP_ACCEPT_SURPLUS",
    "GROUP_ACCEPT_SURPLUS_<group>",
    "GROUP_AUTOREGROUP",
    "GROUP_AUTOREGROUP_<group>",
    "GROUP_NAMES",
    "GROUP_PRIO_FACTOR_<group>",
    "GROUP_QUOTA_<group>",
    "GROUP_SORT_EXPR",
    "NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION",
    "NEGOTIATOR_CONSIDER_EARLY_PREEMPTION",
    "NEGOTIATOR_CONSIDER_PREEMPTION",
    "NEGOTIATOR_CROSS_SLOT_PRIOS",
    "NEGOTIATOR_DEPTH_FIRST",
    "NEGOTIATOR_DISCOUNT_SUSPENDED_RESOURCES",
    "NEGOTIATOR_EXACT_SHARES",
    "NEGOTIATOR_IGNORE_JOB_RANKS",
    "NEGOTIATOR_IGNORE_USER_PRIORITIES",
    "NEGOTIATOR_POST_JOB_RANK",
    "NEGOTIATOR_PRE_JOB_RANK",
    "NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT",
    "NEGOTIATOR_STRICT_ENFORCE_QUOTA",
    "NEGOTIATOR_USE_SLOT_WEIGHTS",
    "NEGOTIATOR_USE_WEIGHTED_DEMAND",
    "NICE_USER_PRIO_FACTOR",
    "PREEMPTION_RANK",
    "PREEMPTION_REQUIREMENTS",
    "PRIORITY_HALFLIFE",
    "REMOTE_PRIO_FACTOR",
    "SLOT_WEIGHT",
    "ACCOUNTING",
    "USER_MAXIMUM",
];

/// One assignment to `SUBPOOL_<name>_<KNOB>`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Override {
    /// The whole name.
    pub written: String,
    /// `<name>`, as written.
    pub subpool: String,
    /// `<KNOB>`, as written.
    pub knob: String,
}

impl Override {
    /// `None` unless `written` has that form. Names and knobs both hold `_`, so the longest knob is taken.
    pub fn parse(written: &str) -> Option<Self> {
        let rest = written.get(PREFIX.len()..).filter(|_| has_prefix(written))?;
        let mut splits = rest.match_indices('_').map(|(at, _)| (&rest[..at], &rest[at + 1..]));
        let is_overridable = |knob: &str| OVERRIDABLE.iter().any(|pattern| knobs::matches(pattern, knob));
        let (subpool, knob) = splits.find(|(subpool, knob)| !subpool.is_empty() && is_overridable(knob))?;
        Some(Self { written: written.to_owned(), subpool: subpool.to_owned(), knob: knob.to_owned() })
    }

    /// Whether it overrides this knob.
    pub fn is(&self, knob: &str) -> bool {
        self.knob.eq_ignore_ascii_case(knob)
    }

    /// The group that it is for, if it is one of a group's knobs.
    pub fn group(&self) -> Option<&str> {
        let starts = [
            "GROUP_QUOTA_DYNAMIC_",
            "GROUP_QUOTA_",
            "GROUP_ACCEPT_SURPLUS_",
            "GROUP_AUTOREGROUP_",
            "GROUP_PRIO_FACTOR_",
        ];
        let is_for_all = self.is("GROUP_QUOTA_MAX_ALLOCATION_ROUNDS") || self.is("GROUP_QUOTA_ROUND_ROBIN_RATE");
        starts.into_iter().find_map(|start| self.group_after(start)).filter(|_| !is_for_all)
    }

    fn group_after(&self, start: &str) -> Option<&str> {
        self.knob.get(start.len()..).filter(|_| self.knob[..start.len()].eq_ignore_ascii_case(start))
    }
}

/// Whether a name begins as an override does.
pub fn has_prefix(knob: &str) -> bool {
    knob.get(..PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(PREFIX))
}

/// All overrides that the site sets, whether or not it has subpools.
pub fn overrides(config: &Config) -> Vec<Override> {
    config.names().iter().filter_map(|name| Override::parse(name)).collect()
}

/// Adds the subpools to the settings of the `pool`.
pub(super) fn add_to(mut pool: Settings, config: &Config) -> Result<Settings, ConfigError> {
    let accounting = accounting(config, "NEGOTIATOR_SUBPOOL_ACCOUNTING")?.unwrap_or_default();
    let Some(expression) = config.expression("NEGOTIATOR_SUBPOOL")? else { return Ok(pool) };
    pool.fairshare.subpool.accounting = accounting;
    let mut by_subpool: BTreeMap<String, Vec<Override>> = BTreeMap::new();
    for name in config.names().iter().filter(|name| has_prefix(name)) {
        match Override::parse(name) {
            Some(each) => by_subpool.entry(SubpoolSettings::key(&each.subpool)).or_default().push(each),
            // A site's own macro may begin like this, but would hardly end in a knob.
            None if ends_in_a_knob(name) => config.warn(name, "that knob holds for the whole pool; it is ignored here"),
            None => {}
        }
    }
    let mut overrides = BTreeMap::new();
    for (key, own) in by_subpool {
        overrides.insert(key, of_subpool(config, &own, &pool)?);
    }
    Ok(Settings { subpools: Some(Arc::new(SubpoolSettings { expression, overrides })), ..pool })
}

/// Whether such a name goes on with a subpool's name and any knob.
pub fn ends_in_a_knob(name: &str) -> bool {
    let mut endings = name.match_indices('_').skip(1).map(|(at, _)| &name[at + 1..]);
    endings.any(|ending| knobs::knobs().any(|(pattern, _)| knobs::matches(pattern, ending)))
}

fn of_subpool(config: &Config, own: &[Override], pool: &Settings) -> Result<Settings, ConfigError> {
    let mut read = None;
    let watched = config.overridden(own)?.watch(|overridden| {
        read = Some(cycle::read_undivided(overridden, Arc::clone(&pool.expressions))?);
        Ok(())
    })?;
    // The others have been given for the pool.
    let is_own = |warning: &ConfigError| matches!(warning, ConfigError::Knob { knob, .. } if knob.to_ascii_uppercase().contains(PREFIX));
    for warning in watched.warnings.into_iter().filter(is_own) {
        config.report(warning);
    }
    let mut settings = read.unwrap_or_else(|| pool.clone());
    let written = |knob: &str| own.iter().find(|each| each.is(knob)).map(|each| each.written.as_str());
    let has_own_weight = written("SLOT_WEIGHT").is_some_and(|knob| config.is_set(knob));
    settings.force_slot_weight |= has_own_weight;

    let fairshare = &mut settings.fairshare;
    let rules = &mut fairshare.subpool;
    rules.has_own_weight = has_own_weight;
    rules.accounting = pool.fairshare.subpool.accounting;
    if let Some(knob) = written("ACCOUNTING") {
        rules.accounting = accounting(config, knob)?.unwrap_or(rules.accounting);
    }
    if let Some(knob) = written("USER_MAXIMUM") {
        rules.user_maximum = user_maximum(config, knob)?;
    }
    let groups = own.iter().filter(|each| each.group_after("GROUP_QUOTA_").is_some()).filter_map(Override::group);
    rules.own_quotas = groups.filter_map(|group| fairshare.groups.named(group)).collect();
    Ok(settings)
}

fn accounting(config: &Config, knob: &str) -> Result<Option<Accounting>, ConfigError> {
    match config.string(knob)?.map(|text| text.trim_matches('"').to_ascii_lowercase()).as_deref() {
        None => Ok(None),
        Some("shared") => Ok(Some(Accounting::Shared)),
        Some("separate") => Ok(Some(Accounting::Separate)),
        Some(_) => Err(config.invalid(knob, "expected shared or separate")),
    }
}

fn user_maximum(config: &Config, knob: &str) -> Result<Option<f64>, ConfigError> {
    match config.optional_real(knob, 0.0..)? {
        Some(0.0) => {
            Err(config.invalid(knob, "must be more than 0; write a fraction as 0.25 or 1.0/4, since 1/4 is 0"))
        }
        maximum => Ok(maximum),
    }
}

impl Config {
    /// This configuration as it is in one subpool. An error there names the subpool's own assignment.
    pub fn overridden(&self, own: &[Override]) -> Result<Self, ConfigError> {
        let mut config = self.clone();
        for each in own {
            // A static quota would go before the subpool's dynamic one.
            if let Some(group) = each.group_after("GROUP_QUOTA_DYNAMIC_") {
                config.loaded.table.replace(&format!("GROUP_QUOTA_{group}"), None);
            }
        }
        for each in own {
            // `$(KNOB)` in the value is the pool's.
            let raw = self.string(&each.written)?.unwrap_or_default();
            let origin = self.origin(&each.written).map(|origin| Origin { raw, ..origin });
            config.loaded.table.replace(&each.knob, origin);
        }
        Ok(config)
    }
}
