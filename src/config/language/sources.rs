//! The sources of a configuration, in HTCondor's order.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use cedar::Version;
use nix::unistd::{User, geteuid, getuid};

use super::host::Machine;
use super::loader::Loaded;
use super::saved::{Listing, Saved};
use super::table::Table;
use super::{input, is_blank, strip_prefix_ignoring_case, trim, value};
use crate::config::{ConfigError, LoadOptions, Origin, Place, Role};

const LOCAL_FILE: &str = "LOCAL_CONFIG_FILE";
const LOCAL_DIR: &str = "LOCAL_CONFIG_DIR";
const PLACEHOLDER: &str = "YOU_MUST_CHANGE_THIS_INVALID_CONDOR_CONFIGURATION_VALUE";

type Step = Result<(), ConfigError>;

/// The root file or command. It is read once for all passes, since it may be a pipe.
#[derive(Clone)]
pub struct Root {
    name: String,
    text: String,
    /// Only a self-contained configuration is looked at for this.
    saved: Option<Saved>,
}

impl Root {
    /// The release that wrote it, if it is the output of `condor_config_val -summary` or `-dump`.
    pub fn stated_version(&self) -> Option<Version> {
        self.saved?.version
    }

    /// None under `CONDOR_CONFIG=ONLY_ENV`.
    pub fn read(options: &LoadOptions, table: &Table) -> Result<Option<Self>, ConfigError> {
        let name = find_root(options, table)?;
        if name.eq_ignore_ascii_case("ONLY_ENV") {
            return Ok(None);
        }
        let text = if Path::new(&name).is_dir() { Err("it is a folder".into()) } else { text_of(&name, table) };
        match text {
            Ok(text) => Ok(Some(match Saved::recognize(&text).filter(|_| options.is_self_contained) {
                Some(saved) => Self { name, text: saved.statements(&text), saved: Some(saved) },
                None => Self { name, text, saved: None },
            })),
            Err(cause) => Err(ConfigError::Source(format!("cannot read the configuration {name:?}: {cause}"))),
        }
    }
}

fn text_of(source: &str, table: &Table) -> Result<String, String> {
    if !input::is_command(source) {
        return input::read_file(source).map_err(|error| error.to_string());
    }
    let (text, status) = input::run(source, &table.environment).map_err(|error| error.to_string())?;
    if status.success() { Ok(text) } else { Err(status.to_string()) }
}

fn find_root(options: &LoadOptions, table: &Table) -> Result<String, ConfigError> {
    let given = options.root.as_ref().map(|path| path.to_string_lossy().into_owned());
    let homes = ["/etc/condor", "/usr/local/etc"].into_iter().chain(table.raw("TILDE"));
    let mut usual = homes.map(|home| format!("{home}/condor_config"));
    let root = given.or_else(|| options.environment.get("CONDOR_CONFIG").cloned());
    root.or_else(|| usual.find(|path| File::open(path).is_ok())).ok_or_else(|| {
        let message =
            "there is no condor_config in /etc/condor, /usr/local/etc or ~condor; set CONDOR_CONFIG to its path";
        ConfigError::Source(message.into())
    })
}

impl Loaded {
    pub fn read_all(&mut self, root: Option<&Root>, machine: &Machine, overrides: &[(String, String)]) -> Step {
        if let Some(root) = root {
            self.read_root(root)?;
            let outcome = if self.table.is_self_contained {
                self.leave_out_locals(root, machine)
            } else {
                self.read_locals(machine).and_then(|()| self.read_user_file())
            };
            self.go_on(outcome)?;
        }
        self.finish(machine, overrides)
    }

    pub fn read_text(&mut self, text: &str, machine: &Machine) -> Step {
        self.read("<text>", text, 0)?;
        let outcome = self.read_locals(machine);
        self.go_on(outcome)?;
        self.finish(machine, &[])
    }

    fn read_root(&mut self, root: &Root) -> Step {
        let folder = Path::new(&root.name).parent().filter(|folder| !folder.as_os_str().is_empty());
        let folder = folder.unwrap_or(Path::new("."));
        self.table.insert("CONFIG_ROOT", folder.to_string_lossy().into_owned(), Place::Detected);
        self.root = Some(root.name.clone());
        self.read(&root.name, &root.text, 0)
    }

    /// What `condor_config_val` has printed holds the local files' knobs already. Any other root may lack them.
    fn leave_out_locals(&mut self, root: &Root, machine: &Machine) -> Step {
        match root.saved.map(|saved| saved.listing) {
            Some(Listing::Summary) => {}
            Some(Listing::Dump) => self.table.forget_defaults(),
            None => {
                for knob in [LOCAL_DIR, LOCAL_FILE] {
                    if self.table.find(knob).is_some_and(|set| set.place != Place::Default && !set.raw.is_empty()) {
                        let cause =
                            "this is not read for a folder; condor_config_val -summary prints all knobs as one file";
                        self.warnings.push(self.table.invalid(knob, cause));
                    }
                }
            }
        }
        machine.define_names(&mut self.table)
    }

    fn read_locals(&mut self, machine: &Machine) -> Step {
        machine.define_names(&mut self.table)?;
        let folders = self.table.value(LOCAL_DIR)?;
        self.read_folders()?;
        self.read_local_files()?;
        if self.table.value(LOCAL_DIR)? != folders {
            self.read_folders()?;
        }
        Ok(())
    }

    fn read_folders(&mut self) -> Step {
        let required = self.are_locals_required()?;
        for folder in value::list(&self.table.value(LOCAL_DIR)?.unwrap_or_default()) {
            for file in self.files_in(folder)? {
                self.read_listed(&file.to_string_lossy(), LOCAL_DIR, required)?;
            }
        }
        Ok(())
    }

    fn files_in(&mut self, folder: &str) -> Result<Vec<PathBuf>, ConfigError> {
        const EXCLUDE: &str = "LOCAL_CONFIG_DIR_EXCLUDE_REGEXP";
        let pattern = self.table.value(EXCLUDE)?.map(|pattern| pcre2::bytes::Regex::new(&pattern)).transpose();
        let pattern = pattern.map_err(|error| self.table.invalid(EXCLUDE, error))?;
        let is_excluded = |name: &[u8]| pattern.as_ref().is_some_and(|pattern| pattern.is_match(name).unwrap_or(false));
        let entries = match std::fs::read_dir(folder) {
            Ok(entries) => entries.flatten(),
            Err(error) => {
                if error.kind() != io::ErrorKind::NotFound {
                    self.warnings.push(self.table.invalid(LOCAL_DIR, format!("{folder} is skipped: {error}")));
                }
                return Ok(Vec::new());
            }
        };
        let wanted =
            entries.filter(|entry| !is_excluded(entry.file_name().as_encoded_bytes())).map(|entry| entry.path());
        let mut files: Vec<PathBuf> = wanted.filter(|path| path.metadata().is_ok_and(|file| !file.is_dir())).collect();
        files.sort();
        Ok(files)
    }

    /// A file may change the list that named it; what the new list adds is then read too.
    fn read_local_files(&mut self) -> Step {
        let required = self.are_locals_required()?;
        let mut list = String::new();
        let mut waiting = VecDeque::new();
        let mut done = Vec::new();
        loop {
            if let Some(changed) = self.table.value(LOCAL_FILE)?.filter(|now| *now != list) {
                list = changed;
                let sources = if input::is_command(&list) { vec![list.as_str()] } else { value::list(&list).collect() };
                waiting = sources.into_iter().map(str::to_owned).filter(|source| !done.contains(source)).collect();
            }
            let Some(source) = waiting.pop_front() else { return Ok(()) };
            self.read_listed(&source, LOCAL_FILE, required)?;
            done.push(source);
        }
    }

    fn are_locals_required(&self) -> Result<bool, ConfigError> {
        const KNOB: &str = "REQUIRE_LOCAL_CONFIG_FILE";
        match self.table.value(KNOB)?.and_then(|text| text.chars().next()) {
            Some('t' | 'T') => Ok(true),
            Some('f' | 'F') => Ok(false),
            _ => self.boolean(KNOB, true),
        }
    }

    fn boolean(&self, knob: &str, default: bool) -> Result<bool, ConfigError> {
        let holds =
            self.table.value(knob)?.map_or(Some(default), |text| value::boolean(&text, self.table.release.elvis()));
        holds.ok_or_else(|| self.table.invalid(knob, "expected true or false"))
    }

    fn read_listed(&mut self, source: &str, knob: &str, required: bool) -> Step {
        if self.skips(source) {
            return Ok(());
        }
        let outcome = match text_of(source, &self.table) {
            Ok(text) => self.read_local(source, &text, 1),
            Err(_) if !required && !input::is_command(source) => Ok(()),
            Err(cause) => Err(self.table.invalid(knob, format!("cannot read {source}: {cause}"))),
        };
        self.go_on(outcome)
    }

    fn read_user_file(&mut self) -> Step {
        const KNOB: &str = "USER_CONFIG_FILE";
        match (self.table.value(KNOB)?, User::from_uid(geteuid())) {
            (Some(name), Ok(Some(user))) if !getuid().is_root() => {
                self.read_listed(&user.dir.join(".condor").join(name).to_string_lossy(), KNOB, false)
            }
            _ => Ok(()),
        }
    }

    fn finish(&mut self, machine: &Machine, overrides: &[(String, String)]) -> Step {
        for (variable, value) in self.table.environment.clone() {
            if let Some(name) =
                strip_prefix_ignoring_case(&variable, "_CONDOR_").map(trim).filter(|name| !name.is_empty())
            {
                self.set(name, value.trim_start_matches(is_blank), Place::Environment)?;
            }
        }
        machine.define_identity(&mut self.table)?;
        let outcome = self.read_persistent();
        self.go_on(outcome)?;
        for (name, value) in overrides {
            self.set(name, value, Place::Override)?;
        }
        machine.define_identity(&mut self.table)?;
        for domain in ["UID_DOMAIN", "FILESYSTEM_DOMAIN"] {
            if self.table.value(domain)?.is_none() {
                self.table.insert(domain, self.table.value("FULL_HOSTNAME")?.unwrap_or_default(), Place::Detected);
            }
        }
        self.apply_automatic_templates()?;
        if let Some(Origin { name, place, .. }) = self.table.assigned().find(|origin| origin.raw.contains(PLACEHOLDER))
        {
            return Err(ConfigError::Statement {
                place: place.clone(),
                cause: format!("{name} still holds {PLACEHOLDER}"),
            });
        }
        Ok(())
    }

    fn set(&mut self, name: &str, value: &str, place: Place) -> Step {
        if let Some(notes) = &mut self.survey {
            notes.hear(&format!("{name} {value}"));
        }
        let outcome = self.table.assign(name, value, place.clone());
        outcome.map_err(|cause| ConfigError::Statement { place, cause: format!("{name}: {cause}") })
    }

    /// What `condor_config_val -set` left: a file that lists names, and beside it one file for each.
    fn read_persistent(&mut self) -> Step {
        const KNOB: &str = "ENABLE_PERSISTENT_CONFIG";
        if self.table.is_self_contained || !self.boolean(KNOB, false)? {
            return Ok(());
        }
        let folder = self.table.value("PERSISTENT_CONFIG_DIR")?;
        let subsystem = self.table.role.subsystem();
        let in_folder = folder.map(|folder| format!("{folder}/.config.{subsystem}"));
        let index = match self.table.value(&format!("{subsystem}_CONFIG"))?.or(in_folder) {
            Some(index) if File::open(&index).is_ok() => index,
            None if self.root.is_some() && self.table.role != Role::Tool => {
                return Err(self.table.invalid(KNOB, "PERSISTENT_CONFIG_DIR must be set too"));
            }
            _ => return Ok(()),
        };
        self.read_own_file(&index)?;
        let names = self.table.value("RUNTIME_CONFIG_ADMIN")?.unwrap_or_default();
        let names: std::collections::BTreeSet<&str> = value::list(&names).collect();
        for name in names {
            self.read_own_file(&format!("{index}.{name}"))?;
        }
        Ok(())
    }

    /// These files lie in a folder that others may write, and a statement can run a command.
    fn read_own_file(&mut self, path: &str) -> Step {
        let text = File::open(path).and_then(|file| {
            if ![0, getuid().as_raw()].contains(&file.metadata()?.uid()) {
                return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it belongs to another account"));
            }
            input::read(file)
        });
        let cause = match text {
            Ok(text) => return self.read_local(path, &text, 0),
            Err(cause) => cause,
        };
        let error = ConfigError::Source(format!("cannot read the persistent settings {path}: {cause}"));
        if self.table.role == Role::Daemon || cause.kind() != io::ErrorKind::PermissionDenied {
            return Err(error);
        }
        self.warnings.push(error.with("they are left out"));
        Ok(())
    }

    /// `AUTO_USE_<category>_<template> = <condition>`. As in HTCondor, a mistake in one is not fatal.
    fn apply_automatic_templates(&mut self) -> Step {
        for knob in self.table.assigned().map(|origin| origin.name.clone()).collect::<Vec<_>>() {
            let template = strip_prefix_ignoring_case(&knob, "AUTO_USE_").and_then(|rest| rest.split_once('_'));
            let Some((category, name)) = template else { continue };
            let (Some(condition), Some(origin)) = (self.table.value(&knob)?, self.table.find(&knob)) else { continue };
            let place = origin.place.clone();
            let outcome = match self.test(&condition) {
                Ok(true) => self.apply(category, name, "", &place, 1),
                Ok(false) => Ok(()),
                Err(cause) => Err(self.table.invalid(&knob, cause)),
            };
            self.warnings.extend(outcome.err().map(|error| error.with(format_args!("{knob} is ignored"))));
        }
        Ok(())
    }
}
