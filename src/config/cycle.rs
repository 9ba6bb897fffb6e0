//! The knobs that a cycle reads.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use classad::{Attribute, Expr, Name};
use pcre2::bytes::RegexBuilder;

use super::release::Change;
use super::{Config, ConfigError, fairshare, matching, policies, subpools, user_maps};
use engine::cycle::{Settings, SignificantAttributes, TimeLimits};
use engine::matching::ExpressionSettings;

const MATCH_EXPR_PREFIX: &str = "NegotiatorMatchExpr";

/// Never significant since 25.5, whatever the knobs say.
const SLOT_NAMES: &str = "DSlotId DynamicSlot JobCurrentStartDate JobState KFlops LastHeardFrom MachineLastMatchTime Mips \
    Offline PartitionableSlot PelicanPluginVersion RemoteOwner RemoteUser SlotID TotalJobRunTime";

/// What `condor_submit` adds to `Requirements` under this configuration. It complains itself of what does not parse.
pub fn appended_requirements(config: &Config) -> Vec<Expr> {
    ["APPEND_REQUIREMENTS", "APPEND_REQ_VANILLA"].iter().filter_map(|knob| config.expression(knob).ok()?).collect()
}

/// Reads everything that [`engine::cycle::Negotiator::run`] and the accountant need.
pub fn read(config: &Config) -> Result<Settings, ConfigError> {
    let expressions = Arc::new(ExpressionSettings {
        user_maps: user_maps::read(config)?,
        allows_long_chains: !config.release().has(Change::OperatorsCountAsDepth),
    });
    subpools::add_to(read_undivided(config, expressions)?, config)
}

/// The same for a pool without subpools, or for one subpool.
pub(super) fn read_undivided(config: &Config, expressions: Arc<ExpressionSettings>) -> Result<Settings, ConfigError> {
    let pool_size_knob = match config.string("NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT")? {
        Some(_) => "NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT",
        None => "GROUP_DYNAMIC_MACH_CONSTRAINT",
    };
    let slot_weight = config.unless_broken("SLOT_WEIGHT", Config::needed_expression)?;
    let reevaluation = lenient(config, "STARTD_AD_REEVAL_EXPR", "treating it as true");
    let resource_prefix = config.text("STARTD_RESOURCE_PREFIX")?;
    Ok(Settings {
        matching: matching::read(config)?,
        fairshare: fairshare::read(config)?,
        policies: policies::read(config)?,
        expressions,
        slot_weight: Attribute::new("SlotWeight", slot_weight),
        force_slot_weight: config.boolean("FORCE_NEGOTIATOR_SLOT_WEIGHT")?,
        pool_size_constraint: lenient(config, pool_size_knob, "counting every slot"),
        // The reader of the collector's settings reports a constraint that does not parse.
        slot_constraint: config.expression("NEGOTIATOR_SLOT_CONSTRAINT").ok().flatten(),
        submitter_constraint: config.expression("NEGOTIATOR_SUBMITTER_CONSTRAINT").ok().flatten(),
        appended_requirements: appended_requirements(config),
        early_preemption: config.boolean("NEGOTIATOR_CONSIDER_EARLY_PREEMPTION")?,
        shutdown_threshold: config.expression("NEGOTIATOR_TRIM_SHUTDOWN_THRESHOLD")?,
        match_working_cm_slots: config.boolean("MATCH_WORKING_CM_SLOTS")?,
        reevaluation,
        match_expressions: match_expressions(config)?,
        cross_slot_prefix: config.boolean("NEGOTIATOR_CROSS_SLOT_PRIOS")?.then_some(resource_prefix),
        depth_first: config.boolean("NEGOTIATOR_DEPTH_FIRST")?,
        explain_rejections: config.boolean("NEGOTIATOR_EXPLAIN_REJECTIONS")?,
        significant: significant_attributes(config)?,
        time_limits: time_limits(config)?,
        subpools: None,
    })
}

/// An expression that stock goes on without if it does not parse. `instead` says what happens then.
fn lenient(config: &Config, knob: &str, instead: &str) -> Option<Expr> {
    config.expression(knob).inspect_err(|error| config.tolerate(error, instead)).ok().flatten()
}

fn match_expressions(config: &Config) -> Result<Vec<Attribute>, ConfigError> {
    let mut attributes = Vec::new();
    for knob in config.list("NEGOTIATOR_MATCH_EXPRS")? {
        if config.string(&knob)?.is_none() {
            config.warn("NEGOTIATOR_MATCH_EXPRS", format!("{knob} is not defined, so matches will not carry it"));
        } else if let Some(expr) = lenient(config, &knob, "matches will not carry it") {
            let name = format!("{MATCH_EXPR_PREFIX}{}", knob.strip_prefix(MATCH_EXPR_PREFIX).unwrap_or(&knob));
            attributes.push(Attribute::new(name.as_str(), expr));
        }
    }
    Ok(attributes)
}

fn significant_attributes(config: &Config) -> Result<SignificantAttributes, ConfigError> {
    let names = |knobs: &[&str]| -> Result<BTreeSet<Name>, ConfigError> {
        let lists = knobs.iter().map(|knob| config.list(knob)).collect::<Result<Vec<_>, _>>()?;
        Ok(lists.iter().flatten().map(|name| Name::new(name)).collect())
    };
    let knob = "REMOVE_SIGNIFICANT_ATTRIBUTES_REGEX";
    let compile = |pattern: String| {
        let compiled = RegexBuilder::new().caseless(true).build(&pattern);
        compiled.inspect_err(|error| config.warn(knob, format!("{error}; no name is removed by pattern"))).ok()
    };
    let mut removed = names(&["REMOVE_SIGNIFICANT_ATTRIBUTES"])?;
    if config.release().has(Change::FewerSignificantAttributes) {
        removed.extend(SLOT_NAMES.split(' ').map(Name::new));
    }
    if config.release().has(Change::FloorInsignificant) {
        removed.insert(Name::new("RemoteUserFloor"));
    }
    Ok(SignificantAttributes {
        copied_to_slots: names(&["STARTD_JOB_ATTRS", "STARTD_JOB_EXPRS", "SYSTEM_STARTD_JOB_ATTRS"])?,
        // The reader of the schedds' settings reports a constraint that does not parse.
        job_constraint: config.expression("NEGOTIATOR_JOB_CONSTRAINT").ok().flatten(),
        removed,
        removed_pattern: config.string(knob)?.and_then(compile),
    })
}

fn time_limits(config: &Config) -> Result<TimeLimits, ConfigError> {
    let seconds = |knob| config.integer(knob, ..).map(|n| Duration::from_secs(n.max(0) as u64));
    Ok(TimeLimits {
        cycle: seconds("NEGOTIATOR_MAX_TIME_PER_CYCLE")?,
        schedd: seconds("NEGOTIATOR_MAX_TIME_PER_SCHEDD")?,
        submitter: seconds("NEGOTIATOR_MAX_TIME_PER_SUBMITTER")?,
        turn: seconds("NEGOTIATOR_MAX_TIME_PER_PIESPIN")?,
    })
}
