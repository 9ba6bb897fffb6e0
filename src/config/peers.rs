//! The knobs for talking to collectors, schedds and startds.

use std::collections::BTreeSet;
use std::time::Duration;

use super::daemon::Pauses;
use super::subpools::{self, Override};
use super::{Config, ConfigError};
use crate::daemon::peers::{collector, schedd};
use cedar::Address;

/// A busy schedd answers within this time.
const LEAST_PATIENCE: Duration = Duration::from_secs(3);

const MOST: i64 = i32::MAX as i64;

/// With one of these set, claimed slots must show all that stock's query brings of them.
const READ_CLAIMED_SLOTS: [&str; 4] = [
    "GROUP_DYNAMIC_MACH_CONSTRAINT",
    "NEGOTIATOR_SLOT_CONSTRAINT",
    "NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT",
    "SLOT_WEIGHT",
];

/// How the pool is fetched.
pub fn read_collector(config: &Config) -> Result<collector::Settings, ConfigError> {
    let collectors = collectors(config)?;
    let primary = match config.boolean("HAD_USE_PRIMARY")? {
        true => Some(own_collector(config, &collectors)?.unwrap_or(0)),
        false => None,
    };
    let interval = config.integer("NEGOTIATOR_FULL_FETCH_INTERVAL", 0..=MOST)?;
    let negotiator_interval = config.integer("NEGOTIATOR_INTERVAL", 0..)?;
    Ok(collector::Settings {
        collectors,
        primary,
        timeout: timeout(config, "QUERY_TIMEOUT")?,
        slot_constraint: config.expression("NEGOTIATOR_SLOT_CONSTRAINT")?,
        submitter_constraint: config.expression("NEGOTIATOR_SUBMITTER_CONSTRAINT")?,
        brief_dynamic_slots: has_brief_dynamic_slots(config),
        also_of_claimed: BTreeSet::new(),
        pslot_preemption: config.boolean("ALLOW_PSLOT_PREEMPTION")?,
        incremental: config.boolean("NEGOTIATOR_INCREMENTAL_FETCH")?,
        full_fetch_interval: Duration::from_secs(interval.unsigned_abs()),
        negotiator_interval: Duration::from_secs(negotiator_interval.unsigned_abs()),
    })
}

/// Whether, with preemption off, only what accounting reads is fetched of claimed dynamic slots.
pub fn has_brief_dynamic_slots(config: &Config) -> bool {
    let is_needed =
        |own: &Override| READ_CLAIMED_SLOTS.iter().any(|knob| own.is(knob)) || own.is("ALLOW_PSLOT_PREEMPTION");
    !READ_CLAIMED_SLOTS.iter().any(|knob| config.is_set(knob)) && !subpools::overrides(config).iter().any(is_needed)
}

/// How schedds and startds are spoken to.
pub fn read_schedd(config: &Config, negotiator_name: &str) -> Result<schedd::Settings, ConfigError> {
    let max_time = config.integer("NEGOTIATOR_PREFETCH_REQUESTS_MAX_TIME", -MOST..=MOST)?;
    Ok(schedd::Settings {
        negotiator_name: negotiator_name.to_owned(),
        timeout: timeout(config, "NEGOTIATOR_TIMEOUT")?,
        // Waiting for less than a pause that the site has set would gain the other schedds little.
        least_patience: Pauses::read(config)?.prompt.map(|pauses| LEAST_PATIENCE.max(pauses.period())),
        socket_cache_size: config.integer("NEGOTIATOR_SOCKET_CACHE_SIZE", 1..=MOST)? as usize,
        prefetch: config.boolean("NEGOTIATOR_PREFETCH_REQUESTS")?,
        prefetch_timeout: timeout(config, "NEGOTIATOR_PREFETCH_REQUESTS_TIMEOUT")?,
        prefetch_max_time: (max_time > 0).then(|| Duration::from_secs(max_time.unsigned_abs())),
        request_list_size: config.integer("NEGOTIATOR_RESOURCE_REQUEST_LIST_SIZE", 1..=MOST)? as u32,
        use_request_counts: config.boolean("USE_RESOURCE_REQUEST_COUNTS")?,
        job_constraint: config.expression("NEGOTIATOR_JOB_CONSTRAINT")?,
        inform_startd: config.boolean("NEGOTIATOR_INFORM_STARTD")?,
        wait_for_startd: !config.boolean("NEGOTIATOR_USE_NONBLOCKING_STARTD_CONTACT")?,
    })
}

/// To HTCondor a timeout of 0 means none.
fn timeout(config: &Config, knob: &str) -> Result<Duration, ConfigError> {
    let seconds = config.integer(knob, 0..=MOST)?;
    Ok(Duration::from_secs(if seconds == 0 { MOST } else { seconds }.unsigned_abs()))
}

fn collectors(config: &Config) -> Result<Vec<Address>, ConfigError> {
    let port = config.integer("COLLECTOR_PORT", 0..=u16::MAX.into())? as u16;
    let parse = |host: &String| {
        Address::from_config(host, port).map_err(|error| config.invalid("COLLECTOR_HOST", error.to_string()))
    };
    config.list("COLLECTOR_HOST")?.iter().map(parse).collect()
}

/// The position of the collector on the host that `COLLECTOR_HOST_FOR_NEGOTIATOR` names.
fn own_collector(config: &Config, collectors: &[Address]) -> Result<Option<usize>, ConfigError> {
    let knob = "COLLECTOR_HOST_FOR_NEGOTIATOR";
    let Some(host) = config.string(knob)? else { return Ok(None) };
    let own = Address::from_config(&host, 0).map_err(|error| config.invalid(knob, error.to_string()))?;
    let is_own =
        |other: &Address| other.host().eq_ignore_ascii_case(own.host()) && [0, other.port()].contains(&own.port());
    Ok(collectors.iter().position(is_own))
}
