//! The log's first and last lines, in stock's words, which administrators' scripts look for.

use tracing::info;

use super::{Settings, Status, ad};
use crate::config::{self, Config};
use crate::daemon::log::{self, Log};

const STARS: &str = "******************************************************";

/// What is starting, and with which files.
pub fn starting(config: &Config, log: &Log, settings: &log::Settings) {
    info!("{STARS}");
    info!("** condor_negotiator (CONDOR_NEGOTIATOR) STARTING UP");
    info!("** {}", std::env::current_exe().unwrap_or_default().display());
    info!("** This is negotiator {}, in place of HTCondor's own", env!("CARGO_PKG_VERSION"));
    info!("** Configuration: subsystem:NEGOTIATOR local:{} class:DAEMON", config.local_name().unwrap_or("<NONE>"));
    info!("** {}", cedar::VERSION);
    info!("** {}", ad::platform());
    info!("** PID = {} RealUID = {}", std::process::id(), nix::unistd::getuid());
    info!("** Log last touched {}", log.last_touched());
    info!("{STARS}");
    info!("Using config source: {}", config.root_source().unwrap_or("<Environment>"));
    if !config.local_sources().is_empty() {
        info!("Using local config sources: ");
        config.local_sources().iter().for_each(|source| info!("   {source}"));
    }
    info!("{}", settings.categories_line());
    if let (Ok(zone), Err(_)) = (std::env::var("TZ"), jiff::tz::TimeZone::try_system()) {
        tracing::warn!("TZ = {zone} is not understood, so local time is UTC. Name a zone, such as Europe/Berlin");
    }
}

/// The main settings, at start and after each reconfiguration, and the knobs that have no effect.
pub fn configured(settings: &Settings) {
    let text = |knob| info!("{knob} = {}", settings.config.string(knob).ok().flatten().as_deref().unwrap_or("None"));
    let limits = &settings.cycle.time_limits;
    info!("Using the defaults of {}", settings.config.release());
    info!("NEGOTIATOR_SOCKET_CACHE_SIZE = {}", settings.schedd.socket_cache_size);
    text("PREEMPTION_REQUIREMENTS");
    for (name, time) in [
        ("NEGOTIATOR_INTERVAL", settings.pauses.interval),
        ("NEGOTIATOR_MIN_INTERVAL", settings.pauses.in_force().min_interval),
        ("NEGOTIATOR_TIMEOUT", settings.schedd.timeout),
        ("MAX_TIME_PER_CYCLE", limits.cycle),
        ("MAX_TIME_PER_SUBMITTER", limits.submitter),
        ("MAX_TIME_PER_SCHEDD", limits.schedd),
        ("MAX_TIME_PER_PIESPIN", limits.turn),
    ] {
        info!("{name} = {} sec", time.as_secs());
    }
    info!("NEGOTIATOR_PROMPT_CYCLES = {}", settings.pauses.prompt.is_some());
    for knob in ["PREEMPTION_RANK", "NEGOTIATOR_PRE_JOB_RANK", "NEGOTIATOR_POST_JOB_RANK"] {
        text(knob);
    }
    config::warn_about_unsupported(&settings.config);
}

/// The last line.
pub fn exiting(status: Status) {
    info!("**** condor_negotiator (condor_NEGOTIATOR) pid {} EXITING WITH STATUS {}", std::process::id(), status as u8);
}
