//! The programs, folders and files that the configuration names.

use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use crate::config::daemon::Settings;
use crate::config::{Config, SUBSYSTEM};
use crate::daemon::log::Destination;
use crate::tools::check::Severity::{Error, Warning};
use crate::tools::check::negotiators::{Daemon, Daemons};
use crate::tools::check::{Finding, Location};

const ACCOUNTS: &str = "ACCOUNTANT_DATABASE_FILE";

/// The folders that a negotiator writes in, and that this host lacks.
///
/// A configuration that names no folder at all is not judged: it is a part of one, checked by itself.
pub fn missing_folders(settings: &Settings) -> Vec<Finding> {
    let config = &settings.config;
    let mut files = vec![(&settings.accountant_file.path, ACCOUNTS, "SPOOL", "the accountant's file")];
    if let Destination::File(path) = &settings.log.main.destination {
        files.push((path, "NEGOTIATOR_LOG", "LOG", "the negotiator's log"));
    }
    let finding = |(file, own_knob, folder_knob, purpose): (&PathBuf, &'static str, &'static str, &str)| {
        let folder = file.parent().filter(|folder| folder.is_absolute() && is_missing(folder, Path::is_dir))?;
        let is_folder_knobs = config.string(folder_knob).ok().flatten().is_some_and(|it| Path::new(&it) == folder);
        let knob = if is_folder_knobs { folder_knob } else { own_knob };
        [knob, "LOCAL_DIR", "RELEASE_DIR"].iter().any(|knob| config.is_set(knob)).then(|| Finding {
            severity: Error,
            rule: "missing-folder",
            at: Location::of(config, knob),
            problem: format!("{knob} puts {purpose} in {}, and there is no such folder.", folder.display()),
            consequence: "The negotiator does not start.".into(),
            remedy: format!("Correct {knob}, or create the folder and give it to the account that HTCondor runs as."),
        })
    };
    files.into_iter().filter_map(finding).collect()
}

/// False if this account may not look.
fn is_missing(path: &Path, is_right_kind: impl Fn(&Path) -> bool) -> bool {
    match path.metadata() {
        Ok(_) => !is_right_kind(path),
        Err(error) => error.kind() != std::io::ErrorKind::PermissionDenied,
    }
}

/// The negotiators whose program this host lacks.
pub fn missing_programs(daemons: &Daemons) -> Vec<Finding> {
    let config = &daemons.config;
    let first = Daemon::read(config, SUBSYSTEM);
    let listed = daemons.negotiators.iter().map(|each| &each.daemon);
    let further = listed.filter(|daemon| !daemon.name.eq_ignore_ascii_case(SUBSYSTEM));
    let is_installed = ["SBIN", "RELEASE_DIR"].iter().any(|knob| config.is_set(knob));
    let is_judged = config.is_set(SUBSYSTEM) || is_installed && !daemons.negotiators.is_empty();
    let can_run = |path: &Path| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    let finding = |Daemon { name, program, .. }: &Daemon| {
        let problem = match program {
            None => format!("DAEMON_LIST has {name}, but no line says which program {name} is."),
            Some(path) if !Path::new(path).is_absolute() => format!("{name} is {path}, which is not a full path."),
            Some(path) if is_missing(Path::new(path), can_run) => {
                format!("{name} is {path}, and there is no such program.")
            }
            Some(_) => return None,
        };
        Some(Finding {
            severity: Error,
            rule: "no-program",
            at: Location::of(config, if program.is_some() { name } else { "DAEMON_LIST" }),
            problem,
            consequence: "condor_master cannot start this negotiator.".into(),
            remedy: format!("Set {name} to the full path of the negotiator's program, without arguments."),
        })
    };
    let with_own_program = further.filter(|daemon| daemon.program != first.program);
    Some(&first).filter(|_| is_judged).into_iter().chain(with_own_program).filter_map(finding).collect()
}

/// A path without its detours and, as far as it is on this host, without links.
pub fn resolved(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            _ => plain.push(part),
        }
        plain = plain.canonicalize().unwrap_or(plain);
    }
    plain
}

/// What `condor_replication` copies must be an accountant's file. `own` is for a host whose `DAEMON_LIST` has no negotiator.
pub fn state_files(daemons: &Daemons, own: &Settings) -> Vec<Finding> {
    let config = &daemons.config;
    let mut accounts: Vec<&Path> = daemons.with_settings().map(|(_, each)| &*each.accountant_file.path).collect();
    if accounts.is_empty() {
        accounts.push(&own.accountant_file.path);
    }
    let mut prefixes: Vec<Option<&str>> =
        daemons.replications.iter().map(|each| each.local_name("REPLICATION")).collect();
    if prefixes.is_empty() && config.is_set("STATE_FILE") {
        prefixes.push(None);
    }
    let finding = |prefix: Option<&str>| {
        let (knob, copied) = state_file(config, prefix)?;
        accounts.iter().all(|path| resolved(path) != resolved(&copied)).then(|| Finding {
            severity: if daemons.replications.is_empty() { Warning } else { Error },
            rule: "wrong-state-file",
            at: Location::of(config, &knob),
            problem: format!(
                "{knob} has condor_replication copy {}, but the accountant's file is {}.",
                copied.display(),
                accounts[0].display()
            ),
            consequence: "After a fail-over, the standby negotiator starts without the users' priorities.".into(),
            remedy: format!("Set {knob} = {}.", accounts[0].display()),
        })
    };
    prefixes.into_iter().filter_map(finding).collect()
}

/// The file that a `condor_replication` with this local name copies, and the knob that says so.
fn state_file(config: &Config, local_name: Option<&str>) -> Option<(String, PathBuf)> {
    let value = |knob: &str| {
        let prefixed = local_name.into_iter().chain(["REPLICATION"]).map(|prefix| format!("{prefix}.{knob}"));
        prefixed.chain([knob.to_owned()]).find_map(|knob| Some((config.string(&knob).ok()??.into(), knob)))
    };
    let in_spool =
        || value("SPOOL").map(|(spool, _): (PathBuf, _)| (spool.join("Accountantnew.log"), "STATE_FILE".into()));
    let (path, knob) = value("STATE_FILE").or_else(|| value("NEGOTIATOR_STATE_FILE")).or_else(in_spool)?;
    Some((knob, path))
}

/// `condor_preen` removes the files in `SPOOL` that it has not been told of.
pub fn preened(common: &Config, settings: &Settings) -> Option<Finding> {
    const KNOB: &str = "VALID_SPOOL_FILES";
    common.string("PREEN").ok()??;
    let spool = resolved(Path::new(&common.string("SPOOL").ok()??));
    let path = resolved(&settings.accountant_file.path);
    let name = path.strip_prefix(spool).ok()?.iter().next()?.to_str()?;
    let names_it = |pattern: &String| match pattern.split_once('*') {
        Some((start, end)) => name.starts_with(start) && name.ends_with(end.trim_matches('*')),
        None => pattern == name,
    };
    let valid = [KNOB, "SYSTEM_VALID_SPOOL_FILES"].map(|knob| common.list(knob).unwrap_or_default()).concat();
    (name != "Accountantnew.log" && !valid.iter().any(names_it)).then(|| Finding {
        severity: Warning,
        rule: "preened-accounts",
        at: Location::of(&settings.config, ACCOUNTS),
        problem: format!("The accountant's file {} is in SPOOL, and {KNOB} does not list {name}.", path.display()),
        consequence: "condor_preen, which the master runs daily, can delete it, and the users' priorities with it."
            .into(),
        remedy: format!("Set {KNOB} = $({KNOB}) {name}."),
    })
}
