//! All that one (re)configuration decides.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use classad::{Ad, Attribute};

use super::{HttpAddress, Pauses};
use crate::config::Config;
use crate::daemon::peers::{collector, schedd};
use crate::daemon::{accountant_file, history, log};
use engine::cycle;

/// Read whole or not at all, so that a bad configuration changes nothing.
pub struct Settings {
    /// The configuration itself, for the commands that ask about it.
    pub config: Config,
    /// The `Name` of the Negotiator ad.
    pub name: String,
    /// When cycles run.
    pub pauses: Pauses,
    /// `NEGOTIATOR_QUIET_INTERVAL`: how long cycles that change nothing leave no trace.
    pub quiet_interval: Duration,
    /// `NEGOTIATOR_READ_CONFIG_BEFORE_CYCLE`.
    pub reread_before_cycle: bool,
    /// `INSERT_NEGOTIATOR_CYCLE_TEST_DURATION`: a pause at the end of each cycle.
    pub test_duration: Duration,
    /// `NEGOTIATOR_NUM_THREADS`.
    pub threads: NonZero<usize>,
    /// `NOT_RESPONDING_TIMEOUT`: how long the master waits for a keep-alive.
    pub patience: Duration,
    /// `NEGOTIATOR_ADDRESS_FILE`.
    pub address_file: Option<PathBuf>,
    /// `NEGOTIATOR_HTTP_ADDRESS`.
    pub http_address: Option<HttpAddress>,
    /// `NEGOTIATOR_DEMAND_INTERVAL`; zero for no demand metrics.
    pub demand_interval: Duration,
    /// `NEGOTIATOR_DEMAND_MACHINES`.
    pub demand_machines: Vec<PathBuf>,
    /// What is sent to the collectors.
    pub publishing: Publishing,
    /// The logs.
    pub log: log::Settings,
    /// Network and security.
    pub cedar: cedar::Settings,
    /// Fetching the pool.
    pub collector: collector::Settings,
    /// Talking to schedds.
    pub schedd: schedd::Settings,
    /// Negotiating.
    pub cycle: cycle::Settings,
    /// Keeping the accounts.
    pub accountant_file: accountant_file::Settings,
    /// Keeping the history; `None` if that is off.
    pub history: Option<history::Settings>,
}

/// What the daemon publishes, and when.
pub struct Publishing {
    /// `NEGOTIATOR_UPDATE_INTERVAL`.
    pub interval: Duration,
    /// `NEGOTIATOR_UPDATE_AFTER_CYCLE`.
    pub after_cycle: bool,
    /// `NEGOTIATOR_ADVERTISE_ACCOUNTING`.
    pub accounting: bool,
    /// `NEGOTIATION_CYCLE_STATS_LENGTH`.
    pub history_length: usize,
    /// The attributes of the Negotiator ad that come from the configuration.
    pub attributes: Ad,
    /// `DAEMON_SHUTDOWN`, as `DaemonShutdown`.
    pub shutdown: Option<Attribute>,
    /// `DAEMON_SHUTDOWN_FAST`, as `DaemonShutdownFast`.
    pub shutdown_fast: Option<Attribute>,
}
