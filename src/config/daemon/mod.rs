//! The knobs of the process itself, and the one place where every reader is called.

mod http_address;
mod options;
mod pauses;
mod settings;

use std::num::NonZero;
use std::time::Duration;

use classad::{Ad, Attribute};

pub use self::http_address::HttpAddress;
pub use self::options::{HELP, OptionError, Options};
pub use self::pauses::{LeastPauses, Pauses};
pub use self::settings::{Publishing, Settings};
use super::{Config, ConfigError, cycle, fairshare, history, log, peers, security};
use crate::daemon::peers::collector;

/// Reads everything that the daemon needs. `personal_user` is whoever started it, unless that is root or condor.
pub fn read(config: Config, options: &Options, personal_user: Option<&str>) -> Result<Settings, ConfigError> {
    let name = name(&config, options, personal_user)?;
    let cycle = cycle::read(&config)?;
    Ok(Settings {
        pauses: Pauses::read(&config)?,
        quiet_interval: seconds(&config, "NEGOTIATOR_QUIET_INTERVAL", 0)?,
        reread_before_cycle: config.boolean("NEGOTIATOR_READ_CONFIG_BEFORE_CYCLE")?,
        test_duration: seconds(&config, "INSERT_NEGOTIATOR_CYCLE_TEST_DURATION", 0)?,
        threads: threads(&config)?,
        patience: seconds(&config, "NEGOTIATOR_NOT_RESPONDING_TIMEOUT", 1)?,
        address_file: config.string("NEGOTIATOR_ADDRESS_FILE")?.map(Into::into),
        http_address: http_address(&config)?,
        demand_interval: seconds(&config, "NEGOTIATOR_DEMAND_INTERVAL", 0)?,
        demand_machines: config.list("NEGOTIATOR_DEMAND_MACHINES")?.into_iter().map(Into::into).collect(),
        publishing: publishing(&config)?,
        log: read_log(&config, options)?,
        cedar: security::read(&config)?,
        collector: collector::Settings {
            also_of_claimed: cycle.read_for_subpools(),
            ..peers::read_collector(&config)?
        },
        schedd: peers::read_schedd(&config, &name)?,
        cycle,
        accountant_file: fairshare::read_file(&config)?,
        history: history::read(&config)?,
        name,
        config,
    })
}

/// The logs alone, which are opened before the other readers run so that those can warn.
pub fn read_log(config: &Config, options: &Options) -> Result<crate::daemon::log::Settings, ConfigError> {
    let mut settings = log::read(config)?;
    if let Some(suffix) = &options.log_suffix {
        settings.append_to_name(suffix);
    }
    if options.log_to_terminal {
        settings.to_stderr();
    }
    Ok(settings)
}

fn seconds(config: &Config, knob: &str, least: i64) -> Result<Duration, ConfigError> {
    Ok(Duration::from_secs(config.integer(knob, least..)?.unsigned_abs()))
}

fn threads(config: &Config) -> Result<NonZero<usize>, ConfigError> {
    let count = config.integer("NEGOTIATOR_NUM_THREADS", ..)?;
    Ok(usize::try_from(count).ok().and_then(NonZero::new).unwrap_or(NonZero::<usize>::MIN))
}

/// A mistake in monitoring is no reason to stop negotiating.
fn http_address(config: &Config) -> Result<Option<HttpAddress>, ConfigError> {
    const KNOB: &str = "NEGOTIATOR_HTTP_ADDRESS";
    let Some(text) = config.string(KNOB)? else { return Ok(None) };
    Ok(text.parse().inspect_err(|error| config.warn(KNOB, format!("{error}; the status page is off"))).ok())
}

fn name(config: &Config, options: &Options, personal_user: Option<&str>) -> Result<String, ConfigError> {
    let host = config.string("FULL_HOSTNAME")?.unwrap_or_default();
    let short_host = config.string("HOSTNAME")?.unwrap_or_default();
    let given = options.name.clone().or_else(|| options.local_name.clone()).or(config.string("NEGOTIATOR_NAME")?);
    Ok(match given.as_deref().or(personal_user) {
        Some(name) if name.contains('@') => name.to_owned(),
        Some(name) if !name.eq_ignore_ascii_case(&host) && !name.eq_ignore_ascii_case(&short_host) => {
            format!("{name}@{host}")
        }
        _ => host,
    })
}

fn publishing(config: &Config) -> Result<Publishing, ConfigError> {
    let shutdown = |knob, name| attribute(config, knob, name).or_else(|| attribute(config, name, name));
    Ok(Publishing {
        interval: seconds(config, "NEGOTIATOR_UPDATE_INTERVAL", 0)?.max(Duration::from_secs(1)),
        after_cycle: config.boolean("NEGOTIATOR_UPDATE_AFTER_CYCLE")?,
        accounting: config.boolean("NEGOTIATOR_ADVERTISE_ACCOUNTING")?,
        history_length: config.integer("NEGOTIATION_CYCLE_STATS_LENGTH", 0..=100)? as usize,
        attributes: configured_attributes(config)?,
        shutdown: shutdown("DAEMON_SHUTDOWN", "DaemonShutdown"),
        shutdown_fast: shutdown("DAEMON_SHUTDOWN_FAST", "DaemonShutdownFast"),
    })
}

fn configured_attributes(config: &Config) -> Result<Ad, ConfigError> {
    let mut knobs = Vec::new();
    for list in ["NEGOTIATOR_ATTRS", "NEGOTIATOR_EXPRS", "SYSTEM_NEGOTIATOR_ATTRS"] {
        knobs.extend(config.list(list)?);
    }
    let mut ad: Ad = knobs.iter().filter_map(|knob| attribute(config, knob, knob)).collect();
    ad.set("Machine", config.string("FULL_HOSTNAME")?.unwrap_or_default());
    ad.set("DetectedCpus", config.integer("DETECTED_CORES", ..)?);
    ad.set("DetectedMemory", config.integer("DETECTED_MEMORY", ..)?);
    Ok(ad)
}

/// The knob as an attribute called `name`. As in stock, one that is no expression is left out.
fn attribute(config: &Config, knob: &str, name: &str) -> Option<Attribute> {
    let expression = config.expression(knob).inspect_err(|error| config.tolerate(error, "it is ignored"));
    // A name that is not an attribute's would make the collector refuse the whole ad.
    let parsed = Attribute::parse(format!("{name} = {}", expression.ok()??).as_bytes());
    parsed.inspect_err(|error| config.warn(knob, format!("{error}; it is ignored"))).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(text: &str, arguments: &str, personal_user: Option<&str>) -> Result<Settings, ConfigError> {
        let options = Options::parse(arguments.split_whitespace().map(Into::into)).unwrap();
        read(Config::from_text(&format!("{text}\nNETWORK_HOSTNAME = cm.example.org\n"))?, &options, personal_user)
    }

    #[test]
    fn the_name_comes_from_the_first_that_gives_one() {
        for (text, arguments, user, expected) in [
            ("NEGOTIATOR_NAME = c", "-local-name B -n a", Some("d"), "a@cm.example.org"),
            ("NEGOTIATOR_NAME = c", "-local-name B", Some("d"), "B@cm.example.org"),
            ("NEGOTIATOR_NAME = c", "", Some("d"), "c@cm.example.org"),
            ("", "", Some("d"), "d@cm.example.org"),
            ("", "", None, "cm.example.org"),
            ("NEGOTIATOR_NAME = CM", "", Some("d"), "cm.example.org"),
            ("NEGOTIATOR_NAME = c@elsewhere", "", None, "c@elsewhere"),
        ] {
            assert_eq!(settings(text, arguments, user).unwrap().name, expected);
        }
    }

    #[test]
    fn threads_are_capped_only_by_the_site() {
        assert_eq!(settings("", "", None).unwrap().threads, std::thread::available_parallelism().unwrap());
        assert_eq!(settings("NEGOTIATOR_NUM_THREADS = 1", "", None).unwrap().threads.get(), 1);
    }

    #[test]
    fn a_listed_knob_that_is_no_expression_costs_only_itself() {
        let text = "NEGOTIATOR_ATTRS = Good Bad Unset\nNEGOTIATOR_EXPRS = Old\nGood = 6 * 7\nBad = 1 +\nOld = 2";
        let ad = settings(text, "", None).unwrap().publishing.attributes;
        assert_eq!(["Good", "Old"].map(|name| ad.integer(name)), [Some(42), Some(2)]);
        assert!(ad.get("Bad").is_none() && ad.get("Unset").is_none());
    }

    #[test]
    fn the_low_latency_file_is_for_schedds_only() {
        let config = Config::from_text(include_str!("../../../config/low-latency.conf")).unwrap();
        let set: Vec<_> = config.names().into_iter().filter(|knob| config.is_set(knob)).collect();
        assert_eq!(set, ["SCHEDD_INTERVAL", "SCHEDD_MIN_INTERVAL"]);
    }

    #[test]
    fn the_packaged_snippet_sets_nothing() {
        let config = Config::from_text(include_str!("../../../config/90-negotiator.conf")).unwrap();
        assert_eq!(config.names().into_iter().filter(|knob| config.is_set(knob)).collect::<Vec<_>>(), [""; 0]);
    }
}
