//! Knobs that are set for a trial: whether each is spelt right, has a usable value, and can make a difference.

use std::collections::BTreeSet;
use std::path::Path;

use classad::{At, Expr, Name};
use serde::Serialize;
use tracing::warn;

use super::{play, unused};
use crate::config::knobs::{self, Support};
use crate::config::subpools::{self, Override};
use crate::config::{self, Config, ConfigError, Place};
use crate::tools::image::Manifest;
use crate::tools::image::folder::{self, load_config, priorities_file};
use crate::tools::model::collector::Collector;
use crate::tools::model::schedd::{Schedds, job};
use engine::words::nearest;

/// A user's record keeps the factor that it was made with.
const FIRST_FACTORS: [&str; 4] =
    ["DEFAULT_PRIO_FACTOR", "NICE_USER_PRIO_FACTOR", "REMOTE_PRIO_FACTOR", "GROUP_PRIO_FACTOR_<group>"];

/// Why knobs cannot be tried.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// One is unknown, or has a bad value.
    #[error("--set {0}")]
    Setting(String),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Folder(#[from] folder::Error),
}

/// How much is simulated, which decides what knobs are read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Span {
    /// The negotiator's part of one cycle.
    OneCycle,
    /// Many cycles, and the model between them.
    ManyCycles,
}

/// A knob that is set, with its macros expanded.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Setting {
    /// As it was given.
    pub knob: String,
    /// Its value in the folder's configuration.
    pub before: Option<String>,
    /// Its value in the trial.
    pub after: Option<String>,
}

/// Checks knobs and values that are to override the folder's. One that can make no difference is logged as a warning.
pub fn check_overrides(folder: &Path, overrides: &[(String, String)], span: Span) -> Result<Vec<Setting>, Error> {
    if overrides.is_empty() {
        return Ok(Vec::new());
    }
    let before = load_config(folder, &[])?;
    let after = load_with(folder, overrides)?;
    let watched = after.watch(|config| read_all(config, span)).map_err(blame_override)?;
    // The daemon would go on with a default, but a trial of that is not what was asked for.
    for warning in &watched.warnings {
        if let ConfigError::Knob { knob, value, place: Place::Override, cause } = warning {
            // After the last semicolon the warning says what the daemon would do instead.
            let cause = cause.rsplit_once("; ").map_or(cause.as_str(), |(cause, _)| cause);
            return Err(Error::Setting(format!("{knob}={value}: {cause}")));
        }
    }
    let mut settings = Vec::new();
    for (position, (knob, _)) in overrides.iter().enumerate() {
        let others = [&overrides[..position], &overrides[position + 1..]].concat();
        let without = load_with(folder, &others)?;
        let changed = differing(&watched.asked, &without, &after);
        if changed.is_empty() {
            warn!("--set {knob} changes nothing: {}", why_ineffective(knob, &after, &without, &watched.asked)?);
        } else if let Some(reason) = unused::why_unused(&changed, folder, overrides, &after)? {
            warn!("--set {knob} changes nothing: {reason}");
        } else if FIRST_FACTORS.iter().any(|name| knobs::matches(name, knob))
            && let Some(file) = priorities_file(folder)
        {
            warn!("--set {knob} applies only to new users: those in {} keep their factors", file.display());
        }
        settings.push(Setting { knob: knob.clone(), before: before.string(knob)?, after: after.string(knob)? });
    }
    if let Some(manifest) = Manifest::read(folder)? {
        for setting in &settings {
            warn_of_omitted(setting, &manifest);
        }
    }
    Ok(settings)
}

fn warn_of_omitted(setting: &Setting, manifest: &Manifest) {
    let read_before = mentioned(setting.before.as_deref());
    let read_after = mentioned(setting.after.as_deref());
    for name in manifest.omitted_attributes.iter().map(|name| Name::new(name)) {
        if read_after.contains(&name) && !read_before.contains(&name) {
            let knob = &setting.knob;
            warn!(
                "--set {knob} reads {name}, which the snapshot left out of some ads; take it again with --keep {name}"
            );
        }
    }
}

/// The attributes that a knob's value mentions, if it is an expression.
fn mentioned(value: Option<&str>) -> Vec<Name> {
    let Some(Ok(expression)) = value.map(Expr::parse) else { return Vec::new() };
    expression.references().into_iter().map(|reference| reference.name).collect()
}

/// Reads what a simulation reads.
fn read_all(config: &Config, span: Span) -> Result<(), ConfigError> {
    let settings = config::cycle::read(config)?;
    Collector::new(config, &settings)?;
    let jobs = job::in_queue_order(Vec::new(), config, &At(0))?;
    Schedds::new(jobs, Vec::new(), config, 0)?;
    if span == Span::ManyCycles {
        play::read_knobs(config, &settings)?;
    }
    Ok(())
}

fn differing<'a>(knobs: &'a BTreeSet<String>, one: &Config, other: &Config) -> Vec<&'a str> {
    let differs = |knob: &&str| one.string(knob) != other.string(knob) || one.is_set(knob) && !other.is_set(knob);
    knobs.iter().map(String::as_str).filter(differs).collect()
}

fn load_with(folder: &Path, overrides: &[(String, String)]) -> Result<Config, Error> {
    load_config(folder, overrides).map_err(|error| match error {
        folder::Error::Config(error) => blame_override(error),
        other => other.into(),
    })
}

fn blame_override(error: ConfigError) -> Error {
    match error {
        ConfigError::Knob { knob, value, place: Place::Override, cause } => {
            Error::Setting(format!("{knob}={value}: {cause}"))
        }
        ConfigError::Statement { place: Place::Override, cause } => Error::Setting(format!("fails: {cause}")),
        other => other.into(),
    }
}

/// An error if the name means nothing at all.
fn why_ineffective(knob: &str, after: &Config, without: &Config, asked: &BTreeSet<String>) -> Result<String, Error> {
    let upper = knob.to_ascii_uppercase();
    let plain = upper.strip_prefix("NEGOTIATOR.").unwrap_or(&upper);
    if let Some(origin) = after.origin(plain).filter(|origin| !origin.name.eq_ignore_ascii_case(knob)) {
        return Ok(format!("{} ({}) overrules it; set that name", origin.name, origin.place));
    }
    if asked.contains(plain) {
        return Ok("it has that value anyway".into());
    }
    let in_play = after.watch(|config| read_all(config, Span::ManyCycles));
    if in_play.map_or(true, |watched| watched.asked.contains(plain)) {
        return Ok("it matters only between cycles, which simulate --for plays".into());
    }
    if unused::is_of_startd(plain) {
        return Ok("a startd reads it, and its effect is in the slots' ads; edit those in slots.ads".into());
    }
    if Override::parse(plain).is_some() {
        return Ok("NEGOTIATOR_SUBPOOL is not set".into());
    }
    if subpools::has_prefix(plain) && without.origin(plain).is_none() {
        return Err(Error::Setting(format!(
            "{knob}: a subpool has no such knob, and the configuration does not use it"
        )));
    }
    let listed = knobs::knobs().find(|(pattern, _)| knobs::matches(pattern, plain));
    match listed {
        Some((_, Support::WithoutEffect(reason))) => Ok(reason.into()),
        Some((_, Support::Unsupported { instead, .. })) => Ok(format!("it is not supported; {instead}")),
        Some((pattern, _)) if pattern.ends_with("<group>") => {
            Ok("GROUP_NAMES has no such group, or the group's static quota overrules it".into())
        }
        Some((pattern, _)) if pattern.contains("<reservation>") => {
            Ok(format!("{} does not list that reservation", config::timed::LIST))
        }
        None if without.origin(plain).is_none() => {
            let names = knobs::knobs().map(|(name, _)| name).chain(asked.iter().map(String::as_str));
            let hint = nearest(plain, names).map(|name| format!("; did you mean {name}?")).unwrap_or_default();
            Err(Error::Setting(format!("{knob}: there is no such knob, and the configuration does not use it{hint}")))
        }
        _ => Ok("no decision that is simulated depends on it".into()),
    }
}
