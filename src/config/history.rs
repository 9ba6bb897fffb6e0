//! The history's knobs.

use super::{Config, ConfigError, log};
use crate::daemon::history::Settings;
use crate::daemon::log::Limit;

const MAX_SIZE: &str = "NEGOTIATOR_HISTORY_MAX_SIZE";
/// Less would not hold the empty tables and one commit.
const LEAST_SIZE: u64 = 1 << 20;
/// A century.
const MOST_DAYS: i64 = 36_500;

/// `None` if it is turned off.
pub fn read(config: &Config) -> Result<Option<Settings>, ConfigError> {
    let days = config.integer("NEGOTIATOR_HISTORY_DAYS", 0..=MOST_DAYS)?;
    let detail_days = config.integer("NEGOTIATOR_HISTORY_DETAIL_DAYS", 0..=MOST_DAYS)?;
    let max_size = match log::parse_limit(&config.text(MAX_SIZE)?) {
        Some(Limit::None) => return Ok(None),
        Some(Limit::Bytes(bytes)) if bytes >= LEAST_SIZE => bytes,
        _ => return Err(config.invalid(MAX_SIZE, "expected 0, or a size of at least `1 Mb`, such as `500 Mb`")),
    };
    let path = config.string("NEGOTIATOR_HISTORY_FILE")?.filter(|_| days > 0);
    Ok(path.map(|path| Settings { path: path.into(), max_size, detail_days, days }))
}

/// In `LOG`, since `condor_preen` removes what it does not know from `SPOOL`. A named negotiator has its own.
pub(super) fn default_file(config: &Config) -> String {
    let name = config.local_name().map(str::to_owned).or_else(|| config.string("NEGOTIATOR_NAME").ok()?);
    // `condor_preen` takes a name with `core.` in it for that of a core file.
    let name = name.map(|name| name.replace(|each: char| !each.is_ascii_alphanumeric() && each != '-', "_") + "_");
    match config.string("LOG") {
        Ok(Some(folder)) => format!("{folder}/negotiator_{}history.db", name.unwrap_or_default()),
        _ => String::new(),
    }
}
