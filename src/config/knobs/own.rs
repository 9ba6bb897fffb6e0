//! The knobs that stock does not have.

use super::defaults::Rule::{self, Computed, Text};
use crate::config::{Config, history, policies};

/// Each with its default, if it has one.
pub(super) const OWN_KNOBS: &[(&str, Option<Rule>)] = &[
    ("NEGOTIATOR_INCREMENTAL_FETCH", Some(Text("true"))),
    ("NEGOTIATOR_FULL_FETCH_INTERVAL", Some(Text("900"))),
    ("NEGOTIATOR_PROMPT_CYCLES", Some(Text("true"))),
    ("NEGOTIATOR_QUIET_INTERVAL", Some(Text("0"))),
    ("NEGOTIATOR_EXPLAIN_REJECTIONS", Some(Text("false"))),
    // These two are condor_submit's.
    ("APPEND_REQUIREMENTS", None),
    ("APPEND_REQ_VANILLA", None),
    ("NEGOTIATOR_HTTP_ADDRESS", None),
    ("NEGOTIATOR_DEMAND_INTERVAL", Some(Text("60"))),
    ("NEGOTIATOR_DEMAND_MACHINES", None),
    ("NEGOTIATOR_PENDING_MATCH_TIMEOUT", Some(Text("15"))),
    ("NEGOTIATOR_HISTORY_FILE", Some(Computed(history::default_file))),
    ("NEGOTIATOR_HISTORY_MAX_SIZE", Some(Text("1000000000"))),
    ("NEGOTIATOR_HISTORY_DETAIL_DAYS", Some(Text("14"))),
    ("NEGOTIATOR_HISTORY_DAYS", Some(Text("400"))),
    // Subpools.
    ("NEGOTIATOR_SUBPOOL", None),
    ("NEGOTIATOR_SUBPOOL_ACCOUNTING", Some(Text("shared"))),
    ("SUBPOOL_<name>_<knob>", None),
    // Opt-in policies.
    ("NEGOTIATOR_EXACT_SHARES", Some(Text("false"))),
    ("NEGOTIATOR_WAKE_TIMEOUT", Some(Computed(wake_timeout))),
    ("NEGOTIATOR_PREFER_ONLINE", Some(Text("false"))),
    ("NEGOTIATOR_MAX_WAKES", Some(Text("0"))),
    ("NEGOTIATOR_WAKE_DOMAIN", None),
    ("NEGOTIATOR_RESERVE_AFTER", Some(Text("0"))),
    ("NEGOTIATOR_RESERVE_TIMEOUT", Some(Text("43200"))),
    ("NEGOTIATOR_RESERVE_FRACTION", Some(Computed(reserve_fraction))),
    ("NEGOTIATOR_RESERVE_EXCLUDE", None),
    ("NEGOTIATOR_RESERVATIONS", None),
    ("RESERVATION_<reservation>_JOBS", None),
    ("RESERVATION_<reservation>_SEATS", None),
    ("RESERVATION_<reservation>_SEAT", None),
    ("RESERVATION_<reservation>_SLOTS", None),
    ("RESERVATION_<reservation>_START", None),
    ("RESERVATION_<reservation>_DURATION", None),
    ("RESERVATION_<reservation>_RELEASE_AFTER", None),
    // This one is the startds'.
    ("CLAIM_WORKLIFE", None),
    ("NEGOTIATOR_BACKFILL", Some(Text("false"))),
    ("NEGOTIATOR_JOB_RUN_TIME", Some(Text(policies::DEFAULT_JOB_RUN_TIME))),
];

/// A reserved slot that is backfilled does not stand idle, so more can be afforded.
fn reserve_fraction(config: &Config) -> String {
    if config.boolean("NEGOTIATOR_BACKFILL") == Ok(true) { "0.2" } else { "0.1" }.into()
}

fn wake_timeout(config: &Config) -> String {
    policies::implied_wake_timeout(config).unwrap_or(0).to_string()
}
