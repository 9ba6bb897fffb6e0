//! Reading a configuration with the release that it leads to.
//!
//! The configuration says where HTCondor is installed, and that release decides what the configuration means. So a
//! first pass, which runs no command, only looks for `BIN`.

use std::path::Path;
use std::sync::Arc;

use super::host::Machine;
use super::loader::Loaded;
use super::notes::Notes;
use super::sources::Root;
use super::table::Table;
use crate::config::release::{Programs, Recheck, Release, ReleaseChoice};
use crate::config::{ConfigError, LoadOptions, Place};

/// One reading of all sources. After an error, `loaded` has what came before it.
struct Pass {
    loaded: Loaded,
    outcome: Result<(), ConfigError>,
}

impl Pass {
    fn into_result(self) -> Result<Loaded, ConfigError> {
        self.outcome.map(|()| self.loaded)
    }

    fn into_survey(mut self) -> Loaded {
        if let (Err(error), Some(notes)) = (self.outcome, &mut self.loaded.survey) {
            notes.end_with(error);
        }
        self.loaded
    }
}

/// `earlier` is the release of the configuration that this one replaces.
pub fn load(
    options: &LoadOptions,
    machine: &Machine,
    earlier: Option<(&Arc<Release>, Recheck)>,
) -> Result<Loaded, ConfigError> {
    read(options, machine, None, earlier)?.into_result()
}

/// As [`load`], but fails only if the root cannot be read. Other errors are in the result's notes.
pub fn survey(options: &LoadOptions, machine: &Machine) -> Result<Loaded, ConfigError> {
    Ok(read(options, machine, Some(Notes::default()), None)?.into_survey())
}

pub fn load_text(text: &str, machine: &Machine) -> Result<Loaded, ConfigError> {
    read_text(text, machine, None).into_result()
}

pub fn survey_text(text: &str, machine: &Machine) -> Loaded {
    read_text(text, machine, Some(Notes::default())).into_survey()
}

fn read_text(text: &str, machine: &Machine, survey: Option<Notes>) -> Pass {
    let mut table = Table::new(None, [].into());
    machine.define_platform(&mut table);
    let mut loaded = Loaded::new(table, survey);
    let outcome = loaded.read_text(text, machine);
    Pass { loaded, outcome }
}

fn read(
    options: &LoadOptions,
    machine: &Machine,
    survey: Option<Notes>,
    earlier: Option<(&Arc<Release>, Recheck)>,
) -> Result<Pass, ConfigError> {
    let mut table = Table::new(options.local_name.clone(), options.environment.clone());
    table.role = options.role;
    machine.define_platform(&mut table);
    let root = Root::read(options, &table)?;
    let run = |mut loaded: Loaded| {
        let outcome = loaded.read_all(root.as_ref(), machine, &options.overrides);
        Pass { loaded, outcome }
    };
    let run_with = |release: Arc<Release>, warning: Option<ConfigError>| {
        let mut loaded = Loaded::new(table.clone(), survey.clone());
        loaded.table.release = release;
        loaded.warnings.extend(warning);
        loaded.options = Some(Arc::new(options.clone()));
        run(loaded)
    };
    if let ReleaseChoice::Recorded(version) = options.release {
        return Ok(run_with(Arc::new(Release::recorded(version)), None));
    }
    let is_folder = options.release == ReleaseChoice::NamedByConfig;
    let stated = root.as_ref().and_then(Root::stated_version).filter(|_| is_folder);
    let run_with_installed = |programs: &Option<Programs>| {
        let (release, warning) = Release::installed(programs.clone(), earlier);
        match stated.filter(|version| *version != release.version()) {
            Some(version) => run_with(Arc::new(Release::not_installed(version)), None),
            None => run_with(release, warning),
        }
    };
    let programs_of = |pass: &Pass| {
        let table = &pass.loaded.table;
        let is_named = stated.is_some() || is_set(table, "BIN") || is_set(table, "RELEASE_DIR");
        if is_folder && !is_named { None } else { find_programs(table) }
    };

    let expected = programs_of(&run(Loaded { is_dry: true, ..Loaded::new(table.clone(), Some(Notes::default())) }));
    let first = run_with_installed(&expected);
    let found = programs_of(&first);
    if found == expected {
        return Ok(first);
    }
    // A command, or a statement that depends on the release, has set `BIN`.
    let second = run_with_installed(&found);
    Ok(if programs_of(&second) == found { second } else { first })
}

/// Those in `$(BIN)`; or, unless the site sets `BIN` itself, the first on the `PATH`.
fn find_programs(table: &Table) -> Option<Programs> {
    let bin = table.value("BIN").ok().flatten();
    let search_path = table.environment.get("PATH").filter(|_| !is_set(table, "BIN"));
    let on_path = search_path.iter().flat_map(|path| path.split(':')).filter(|folder| folder.starts_with('/'));
    let mut folders = bin.as_deref().into_iter().chain(on_path);
    folders.find_map(|folder| Programs::in_folder(Path::new(folder), &table.environment))
}

fn is_set(table: &Table, knob: &str) -> bool {
    table.find(knob).is_some_and(|origin| origin.place != Place::Default)
}
