//! Reading a configuration with the release that it leads to.
//!
//! The configuration says where HTCondor is installed, and that release decides what the configuration means. So a
//! first pass, which runs no command, only looks for `BIN`.

use std::path::Path;
use std::sync::Arc;

use cedar::Version;

use super::host::Machine;
use super::loader::Loaded;
use super::notes::Notes;
use super::sources::Root;
use super::table::Table;
use crate::config::release::{Programs, Recheck, Release, ReleaseChoice};
use crate::config::{ConfigError, LoadOptions, Place, Role};

/// What a configuration is read from.
pub struct Input {
    options: LoadOptions,
    root: Option<Root>,
}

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
    Passes { earlier, ..Passes::new(options, machine)? }.read().into_result()
}

/// The sources of `loaded` once more, as `condor_status` reads them.
pub fn load_for_tools(loaded: &Loaded, machine: &Machine) -> Result<Loaded, ConfigError> {
    let Some(input) = &loaded.input else { return Ok(loaded.clone()) };
    let options = LoadOptions { role: Role::Tool, local_name: None, ..input.options.clone() };
    let table = first_table(&options, machine);
    let input = Arc::new(Input { options, root: input.root.clone() });
    let earlier = Some((&loaded.table.release, Recheck::IfReplaced));
    Passes { input, machine, table, survey: None, earlier }.read().into_result()
}

/// As [`load`], but fails only if the root cannot be read. Other errors are in the result's notes.
pub fn survey(options: &LoadOptions, machine: &Machine) -> Result<Loaded, ConfigError> {
    Ok(Passes { survey: Some(Notes::default()), ..Passes::new(options, machine)? }.read().into_survey())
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

/// What all passes over one configuration start from.
struct Passes<'a> {
    input: Arc<Input>,
    machine: &'a Machine,
    /// Only the facts of the platform.
    table: Table,
    survey: Option<Notes>,
    earlier: Option<(&'a Arc<Release>, Recheck)>,
}

impl<'a> Passes<'a> {
    fn new(options: &LoadOptions, machine: &'a Machine) -> Result<Self, ConfigError> {
        let table = first_table(options, machine);
        let input = Arc::new(Input { options: options.clone(), root: Root::read(options, &table)? });
        Ok(Self { input, machine, table, survey: None, earlier: None })
    }

    /// The pass that has the right release.
    fn read(&self) -> Pass {
        if let ReleaseChoice::Recorded(version) = self.input.options.release {
            return self.run(Arc::new(Release::recorded(version)), None);
        }
        let expected = self.programs_named_by(&self.run_dry());
        let first = self.run_with_installed(expected.clone());
        let found = self.programs_named_by(&first);
        if found == expected {
            return first;
        }
        // A command, or a statement that depends on the release, has set `BIN`.
        let second = self.run_with_installed(found.clone());
        if self.programs_named_by(&second) == found { second } else { first }
    }

    fn run_dry(&self) -> Pass {
        self.read_into(Loaded { is_dry: true, ..Loaded::new(self.table.clone(), Some(Notes::default())) })
    }

    fn run_with_installed(&self, programs: Option<Programs>) -> Pass {
        let (release, warning) = Release::installed(programs, self.earlier);
        match self.stated_version().filter(|version| *version != release.version()) {
            Some(version) => self.run(Arc::new(Release::not_installed(version)), None),
            None => self.run(release, warning),
        }
    }

    fn run(&self, release: Arc<Release>, warning: Option<ConfigError>) -> Pass {
        let mut loaded = Loaded::new(self.table.clone(), self.survey.clone());
        loaded.table.release = release;
        loaded.warnings.extend(warning);
        loaded.input = Some(Arc::clone(&self.input));
        self.read_into(loaded)
    }

    fn read_into(&self, mut loaded: Loaded) -> Pass {
        let outcome = loaded.read_all(self.input.root.as_ref(), self.machine, &self.input.options.overrides);
        Pass { loaded, outcome }
    }

    /// The version in the root's heading, where that counts.
    fn stated_version(&self) -> Option<Version> {
        let root = self.input.root.as_ref().filter(|_| self.input.options.release == ReleaseChoice::NamedByConfig);
        root?.stated_version()
    }

    fn programs_named_by(&self, pass: &Pass) -> Option<Programs> {
        let table = &pass.loaded.table;
        let is_wanted = self.input.options.release == ReleaseChoice::Installed
            || self.stated_version().is_some()
            || is_set(table, "BIN")
            || is_set(table, "RELEASE_DIR");
        if is_wanted { find_programs(table) } else { None }
    }
}

fn first_table(options: &LoadOptions, machine: &Machine) -> Table {
    let mut table = Table::new(options.local_name.clone(), options.environment.clone());
    table.role = options.role;
    table.is_self_contained = options.is_self_contained;
    machine.define_platform(&mut table);
    table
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
