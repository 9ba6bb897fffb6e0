//! `condor_config_val -set` and `-rset`, and their `-unset` forms. All take effect at the next reconfiguration.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::Mutex;

use tokio::sync::mpsc::Sender;
use tokio::task::block_in_place;
use tracing::{info, warn};

use crate::config::{Config, ConfigError, SUBSYSTEM};
use crate::daemon::files;
use crate::daemon::service::Control;
use cedar::security::matches_pattern;
use cedar::{self, Level, Request};
use sys::lock;

const LEVELS: [Level; 6] =
    [Level::Administrator, Level::Config, Level::Daemon, Level::Negotiator, Level::Write, Level::Read];
/// With its prefix it must fit a file's name.
const LONGEST_NAME: usize = 200;
const INDEX_START: &str = "RUNTIME_CONFIG_ADMIN = ";

/// How long a setting lasts.
#[derive(Clone, Copy)]
pub enum Lifetime {
    /// Until the process ends.
    Runtime,
    /// In files under `PERSISTENT_CONFIG_DIR`.
    Persistent,
}

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("it is not one assignment to one knob")]
    Malformed,
    #[error("no SETTABLE_ATTRS list of the caller's levels holds {0}")]
    NotSettable(String),
    #[error("{0} is not set")]
    Off(&'static str),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("cannot save it: {0}")]
    Io(#[from] io::Error),
}

/// A knob and its new value, or none to unset it.
#[derive(Debug, PartialEq, Eq)]
struct Change {
    knob: String,
    value: Option<String>,
}

/// DC_CONFIG_PERSIST and DC_CONFIG_RUNTIME.
pub async fn serve(
    request: &mut Request,
    lifetime: Lifetime,
    config: &Config,
    controls: &Sender<Control>,
) -> cedar::Result<()> {
    let mut question = request.connection.receive().await?;
    let name = question.string()?;
    let assignment = question.string()?;
    let outcome = async {
        let change = Change::parse(&name, &assignment).ok_or(Refusal::Malformed)?;
        authorize(request, &change.knob, config).await?;
        match lifetime {
            Lifetime::Runtime => set_at_runtime(change, config, controls).await,
            Lifetime::Persistent => block_in_place(|| persist(&change, config)),
        }
    };
    let outcome = outcome.await;
    match &outcome {
        Ok(()) => info!("{} has changed the knob {name}", request.identity()),
        Err(refusal) => warn!("WARNING: refusing {} for {}: {refusal}", request.name(), request.identity()),
    }
    let connection = &mut request.connection;
    connection.send(connection.message().int(if outcome.is_ok() { 0 } else { -1 })).await
}

impl Change {
    /// The name becomes part of a file's name and the value a line in it, so neither may be anything more.
    fn parse(name: &str, assignment: &str) -> Option<Self> {
        let is_name = (1..=LONGEST_NAME).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c));
        if !is_name || assignment.contains(['\n', '\r']) {
            return None;
        }
        if assignment.is_empty() {
            return Some(Self { knob: name.to_owned(), value: None });
        }
        let (_, value) = assignment.split_once('=').filter(|(knob, _)| knob.trim().eq_ignore_ascii_case(name))?;
        Some(Self { knob: name.to_owned(), value: Some(value.trim().to_owned()) })
    }
}

async fn authorize(request: &mut Request, knob: &str, config: &Config) -> Result<(), Refusal> {
    for level in LEVELS {
        let patterns = config.list(&format!("SETTABLE_ATTRS_{level}"))?;
        let is_listed = patterns.iter().any(|pattern| matches_pattern(pattern, knob));
        if is_listed && request.allows(level).await {
            return Ok(());
        }
    }
    Err(Refusal::NotSettable(knob.to_owned()))
}

fn require(switch: &'static str, config: &Config) -> Result<(), Refusal> {
    if config.boolean(switch)? { Ok(()) } else { Err(Refusal::Off(switch)) }
}

async fn set_at_runtime(change: Change, config: &Config, controls: &Sender<Control>) -> Result<(), Refusal> {
    require("ENABLE_RUNTIME_CONFIG", config)?;
    let sent = controls.send(Control::Set { knob: change.knob, value: change.value }).await;
    sent.map_err(|_| io::Error::other("the daemon is stopping").into())
}

/// Each knob has a file, and an index lists them. They are root's if the daemon was started as root.
fn persist(change: &Change, config: &Config) -> Result<(), Refusal> {
    static WRITING: Mutex<()> = Mutex::new(());
    require("ENABLE_PERSISTENT_CONFIG", config)?;
    let in_folder = config.string("PERSISTENT_CONFIG_DIR")?.map(|folder| format!("{folder}/.config.{SUBSYSTEM}"));
    let index = config.string("NEGOTIATOR_CONFIG")?.or(in_folder).ok_or(Refusal::Off("PERSISTENT_CONFIG_DIR"))?;
    let _writing = lock(&WRITING);
    Ok(sys::as_root(|| save(change, Path::new(&index)))?)
}

/// The index never names a file that is not there, which would stop the next start.
fn save(change: &Change, index: &Path) -> io::Result<()> {
    let text = if index.exists() { std::fs::read_to_string(index)? } else { String::new() };
    let listed = text.strip_prefix(INDEX_START).unwrap_or_default().split(',').map(str::trim);
    let mut names: BTreeSet<&str> = listed.filter(|name| !name.is_empty()).collect();
    let name = names.iter().copied().find(|name| name.eq_ignore_ascii_case(&change.knob)).unwrap_or(&change.knob);
    let mut file = index.as_os_str().to_owned();
    file.push(format!(".{name}"));
    let write_index = |names: &BTreeSet<&str>| {
        files::replace(index, &format!("{INDEX_START}{}\n", Vec::from_iter(names.iter().copied()).join(", ")))
    };
    match &change.value {
        Some(value) => {
            files::replace(file.as_ref(), &format!("{name} = {value}\n"))?;
            names.insert(name);
            write_index(&names)
        }
        None if names.remove(name) => write_index(&names).and_then(|()| std::fs::remove_file(file)),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_assignment_to_the_named_knob_is_taken() {
        let change = |value: Option<&str>| Some(Change { knob: "a_limit".into(), value: value.map(Into::into) });
        assert_eq!(Change::parse("a_limit", "A_LIMIT = x == 1"), change(Some("x == 1")));
        assert_eq!(Change::parse("a_limit", ""), change(None));
        for (name, assignment) in
            [("a", "b = 1"), ("a", "a = 1\nb = 2"), ("../a", "../a = 1"), ("a", "a : 1"), ("", ""), ("a", "a @=end")]
        {
            assert_eq!(Change::parse(name, assignment), None, "{assignment}");
        }
        assert_eq!(Change::parse(&"a".repeat(LONGEST_NAME + 1), ""), None);
    }

    #[test]
    fn persistent_settings_are_read_back_until_they_are_unset() {
        let folder = tempfile::tempdir().unwrap();
        let text = format!("ENABLE_PERSISTENT_CONFIG = true\nPERSISTENT_CONFIG_DIR = {}\n", folder.path().display());
        let after = |name, assignment| {
            persist(&Change::parse(name, assignment).unwrap(), &Config::from_text(&text).unwrap()).unwrap();
            ["A", "B"].map(|knob| Config::from_text(&text).unwrap().optional_integer(knob, ..).unwrap().unwrap_or(0))
        };
        assert_eq!(after("A", "A = 1"), [1, 0]);
        assert_eq!(after("B", "B = 2"), [1, 2]);
        assert_eq!(after("a", "a = 3"), [3, 2]);
        assert_eq!(after("a", ""), [0, 2]);
        assert_eq!(after("B", ""), [0, 0]);
    }

    #[test]
    fn nothing_is_saved_unless_the_site_allows_it() {
        let refusal = persist(&Change::parse("A", "A = 1").unwrap(), &Config::from_text("").unwrap()).unwrap_err();
        assert_eq!(refusal.to_string(), "ENABLE_PERSISTENT_CONFIG is not set");
    }
}
