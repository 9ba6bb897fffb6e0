//! The defaults that no release's table has: those that stock has only in its code, and those of our `own` knobs.
//!
//! Readers, `negotiator config` and `condor_config_val -negotiator` all get them here. As in stock, `$(KNOB)` and
//! `if defined KNOB` do not see them.

use std::num::NonZero;

use self::Rule::{Computed, SameAs, Text, TrueSince};
use super::own::OWN_KNOBS;
use super::{Support, knobs, matches};
use crate::config::language::value;
use crate::config::release::{Change, Release};
use crate::config::{Config, security};

/// How a default is found.
pub(super) enum Rule {
    Text(&'static str),
    /// The value of another knob.
    SameAs(&'static str),
    /// False in the releases before a change.
    TrueSince(Change),
    Computed(fn(&Config) -> String),
}

const THREADS: &str = "NEGOTIATOR_NUM_THREADS";

/// In a name, `<...>` stands for any text.
const DEFAULTS: &[(&str, Rule)] = &[
    (THREADS, Computed(|_| std::thread::available_parallelism().map_or(1, NonZero::get).to_string())),
    // The process and the cycle.
    ("NEGOTIATOR_CYCLE_DELAY", Text("20")),
    ("INSERT_NEGOTIATOR_CYCLE_TEST_DURATION", Text("0")),
    ("NEGOTIATOR_NOT_RESPONDING_TIMEOUT", SameAs("NOT_RESPONDING_TIMEOUT")),
    ("NEGOTIATOR_ADVERTISE_ACCOUNTING", Text("true")),
    ("NEGOTIATOR_PREFETCH_REQUESTS_TIMEOUT", SameAs("NEGOTIATOR_TIMEOUT")),
    ("MATCH_WORKING_CM_SLOTS", Text("false")),
    ("STARTD_AD_REEVAL_EXPR", Text("TARGET.UpdateSequenceNumber > MY.UpdateSequenceNumber")),
    ("STARTD_RESOURCE_PREFIX", Text("slot")),
    ("NEGOTIATOR_IGNORE_JOB_RANKS", Text("false")),
    ("ALLOW_PSLOT_PREEMPTION", Text("false")),
    ("CLASSAD_USER_MAP_PREFIX_<name>", Text("false")),
    // Groups.
    ("NEGOTIATOR_STRICT_ENFORCE_QUOTA", Text("true")),
    ("GROUP_ACCEPT_SURPLUS_<group>", SameAs("GROUP_ACCEPT_SURPLUS")),
    ("GROUP_AUTOREGROUP_<group>", SameAs("GROUP_AUTOREGROUP")),
    // Logs.
    ("MAX_NEGOTIATOR_LOG", SameAs("MAX_DEFAULT_LOG")),
    ("MAX_NEGOTIATOR_<category>_LOG", SameAs("MAX_DEFAULT_LOG")),
    ("MAX_NUM_NEGOTIATOR_LOG", Text("1")),
    ("MAX_NUM_NEGOTIATOR_<category>_LOG", Text("1")),
    ("TRUNC_NEGOTIATOR_<category>_LOG_ON_OPEN", Text("false")),
    // The network and security.
    ("NEGOTIATOR_USE_SHARED_PORT", SameAs("USE_SHARED_PORT")),
    ("LEGACY_ALLOW_SEMANTICS", Text("false")),
    ("FIPS", Text("false")),
    ("SEC_DEFAULT_AUTHENTICATION", Text("OPTIONAL")),
    ("SEC_DEFAULT_AUTHENTICATION_METHODS", Text("FS,IDTOKENS,KERBEROS,SCITOKENS,SSL")),
    ("SEC_DEFAULT_AUTHENTICATION_TIMEOUT", Text("20")),
    ("SEC_DEFAULT_CRYPTO_METHODS", Text("AES,BLOWFISH,3DES")),
    ("SEC_DEFAULT_ENCRYPTION", Text("OPTIONAL")),
    ("SEC_DEFAULT_INTEGRITY", Text("OPTIONAL")),
    ("SEC_DEFAULT_NEGOTIATION", Text("PREFERRED")),
    ("SEC_DEFAULT_SESSION_DURATION", Text("86400")),
    ("SEC_DEFAULT_SESSION_LEASE", Text("3600")),
    ("SEC_TCP_SESSION_DEADLINE", Text("120")),
    ("USE_POOL_USERNAME_EQUIVALENT", TrueSince(Change::PoolUsernameEquivalent)),
    ("FS_LOCAL_DIR", Text("/tmp")),
    ("FS_REMOTE_DIR", Text("/tmp")),
    ("FS_ROOT_TO_CONDOR", TrueSince(Change::FsRootToCondor)),
    ("SEC_FS_ENFORCE_CHANNEL_BINDING", TrueSince(Change::FsChannelBinding)),
    ("SEC_TOKEN_POOL_SIGNING_KEY_IS_PASSWORD", Text("false")),
    ("SEC_TOKEN_MAX_AGE", Text("-1")),
    ("AUTH_SSL_<side>_USE_DEFAULT_CAS", TrueSince(Change::SystemAuthorities)),
    ("KERBEROS_SERVER_SERVICE", Text("host")),
    ("KERBEROS_SERVER_USER", Text("condor")),
];

fn defaults() -> impl Iterator<Item = (&'static str, &'static Rule)> {
    let own = OWN_KNOBS.iter().filter_map(|(name, rule)| Some((*name, rule.as_ref()?)));
    own.chain(DEFAULTS.iter().map(|(name, rule)| (*name, rule)))
}

/// What applies to a knob that has no value.
pub enum Implied {
    Text(String),
    SameAs(String),
}

/// The default of a knob that the release's table lacks.
pub fn implied(config: &Config, knob: &str) -> Option<Implied> {
    if config.release().default(knob).is_some() && !overrules_release(knob) {
        return None;
    }
    if let Some(inherited) = security::levels::inherited_knob(config, knob) {
        return Some(Implied::SameAs(inherited));
    }
    Some(match defaults().find(|(pattern, _)| matches(pattern, knob)) {
        Some((_, Text(text))) => Implied::Text((*text).to_owned()),
        Some((_, SameAs(other))) => Implied::SameAs((*other).to_owned()),
        Some((_, TrueSince(change))) => Implied::Text(config.release().has(*change).to_string()),
        Some((_, Computed(compute))) => Implied::Text(compute(config)),
        None => Implied::Text(of_built_in_release(knob)?),
    })
}

/// Stock matches on one thread, which is no wish of the site's.
pub fn overrules_release(knob: &str) -> bool {
    knob.eq_ignore_ascii_case(THREADS)
}

/// A number or a switch that we honour needs a value even if the release does not know the knob.
fn of_built_in_release(knob: &str) -> Option<String> {
    let raw = Release::built_in().default(knob)?.raw.clone();
    let is_honoured = || knobs().any(|(name, support)| support == Support::Honoured && name.eq_ignore_ascii_case(knob));
    (value::is_literal(&raw) && is_honoured()).then_some(raw)
}

/// The knobs with fixed names whose defaults follow no other knob. A snapshot would freeze those that do.
pub fn names() -> impl Iterator<Item = &'static str> {
    let fixed = defaults().filter(|(_, rule)| matches!(rule, Text(_) | TrueSince(_)));
    fixed.map(|(name, _)| name).filter(|name| !name.contains('<'))
}
