//! Carries out the statements of one source, and of what it includes and uses.

use std::path::Path;
use std::sync::Arc;

use super::condition::{self, Branches, Condition};
use super::lines::Lines;
use super::notes::Notes;
use super::passes::Input;
use super::statement::{self, IncludeOptions, Operator, Statement};
use super::table::Table;
use super::{input, is_name_character, templates, trim};
use crate::config::error::excerpt;
use crate::config::release::Change;
use crate::config::{ConfigError, Place};

/// Includes and templates nest less deeply than this, which also ends a file that includes itself.
const DEEPEST: usize = 20;
const MOST_SOURCES: usize = 100_000;

/// All that has been read so far.
#[derive(Clone)]
pub struct Loaded {
    pub table: Table,
    pub root: Option<String>,
    pub sources: Vec<String>,
    pub warnings: Vec<ConfigError>,
    /// What it was read from, unless that was a text.
    pub input: Option<Arc<Input>>,
    /// With these, reading goes on after an error.
    pub survey: Option<Notes>,
    /// Only plain files are read, so that the reading has no effect and can be repeated.
    pub is_dry: bool,
}

/// Why a statement failed: by itself, or in a source that it brought in, whose own line is then to blame.
enum Failure {
    Here(String),
    Within(ConfigError),
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self::Here(cause)
    }
}

impl Failure {
    fn at(self, place: Place) -> ConfigError {
        match self {
            Self::Here(cause) => ConfigError::Statement { place, cause },
            Self::Within(error) => error,
        }
    }
}

impl Loaded {
    pub fn new(table: Table, survey: Option<Notes>) -> Self {
        Self { table, root: None, sources: Vec::new(), warnings: Vec::new(), input: None, survey, is_dry: false }
    }

    pub fn skips(&self, source: &str) -> bool {
        self.is_dry && (input::is_command(source) || !Path::new(source).is_file())
    }

    /// Passes an error on, unless this is a survey.
    pub fn go_on(&mut self, outcome: Result<(), ConfigError>) -> Result<(), ConfigError> {
        match (outcome, &mut self.survey) {
            (Err(error), Some(notes)) => notes.keep(error),
            (outcome, _) => outcome,
        }
    }

    fn warn(&mut self, place: &Place, cause: impl Into<String>) {
        self.warnings.push(ConfigError::Statement { place: place.clone(), cause: cause.into() });
    }

    /// Reads the text of a file or command other than the root.
    pub fn read_local(&mut self, name: &str, text: &str, depth: usize) -> Result<(), ConfigError> {
        if self.sources.len() == MOST_SOURCES {
            return Err(ConfigError::Source(format!(
                "{name}: {MOST_SOURCES} sources have been read, and there is no end"
            )));
        }
        self.sources.push(name.to_owned());
        self.read(name, text, depth)
    }

    pub fn read(&mut self, name: &str, text: &str, depth: usize) -> Result<(), ConfigError> {
        let file: Arc<str> = name.into();
        let place = |line| Place::Line { file: file.clone(), line };
        if let Some((before, _)) = text.split_once('\0') {
            let cause = "there is a NUL byte, so this is no text".into();
            return Err(ConfigError::Statement { place: place(before.matches('\n').count() + 1), cause });
        }
        if let Some(index) = text.lines().position(|line| trim(line).contains('\r')) {
            self.warn(&place(index + 1), "a CR does not end a line; save the file with LF or CRLF");
        }
        self.run(text, &place, depth)
    }

    fn run(&mut self, text: &str, place: &dyn Fn(usize) -> Place, depth: usize) -> Result<(), ConfigError> {
        let mut lines = Lines::new(text);
        let mut branches = Branches::default();
        while let Some((number, line)) = lines.next() {
            // A leading colon once hid conditionals from releases that had none.
            let is_conditional = |rest: &&str| branches.unclosed().is_some() || rest.starts_with("if ");
            let line = line.strip_prefix(':').filter(is_conditional).unwrap_or(&line);
            if let Some(notes) = &mut self.survey {
                notes.hear(line);
            }
            let outcome = match condition::keyword(line) {
                Some((keyword, text)) => branches.step(keyword, number, || self.test(text)).map_err(Failure::Here),
                None if branches.are_active() => self.statement(line, &mut lines, &place(number), depth),
                None => Ok(()),
            };
            self.go_on(outcome.map_err(|failure| failure.at(place(number))))?;
        }
        match branches.unclosed() {
            Some(line) => {
                self.go_on(Err(ConfigError::Statement { place: place(line), cause: "this `if` has no `endif`".into() }))
            }
            None => Ok(()),
        }
    }

    /// Whether a condition holds, with the values so far.
    pub fn test(&self, text: &str) -> Result<bool, String> {
        if matches!(trim(text), "" | "!") {
            return Err("expected a condition".into());
        }
        let expanded = self.table.expand(text)?;
        let (negated, condition) = condition::parse(&expanded, self.table.release.version())?;
        let holds = match condition {
            Condition::Constant(holds) => holds,
            Condition::Defined(name) => {
                self.table.raw(name).map_or_else(|| condition::is_literal(name), |raw| !raw.is_empty())
            }
            Condition::Template(category, "") => templates::is_category(category, &self.table.release),
            Condition::Template(category, name) => {
                templates::find(category, name, &self.table.release).template.is_some()
            }
        };
        Ok(holds != negated)
    }

    fn statement(&mut self, line: &str, lines: &mut Lines<'_>, place: &Place, depth: usize) -> Result<(), Failure> {
        match statement::parse(line, self.table.release.has(Change::Append))? {
            Statement::Assign { name, operator, value } => self.assign(name, operator, value, lines, place)?,
            Statement::Include { options, source } if self.table.is_self_contained => {
                self.include_from_folder(&options, source, place, depth + 1)?;
            }
            Statement::Include { options, source } => self.include(&options, source, depth + 1)?,
            Statement::Use { category, templates } => {
                let category = self.table.expand(category)?;
                if trim(templates).is_empty() && !templates::is_category(&category, &self.table.release) {
                    return Err(format!("there is no category of templates named {:?}", excerpt(&category)).into());
                }
                for (name, arguments) in templates::parse_list(templates)? {
                    self.apply(&category, name, arguments, place, depth + 1).map_err(Failure::Within)?;
                }
            }
            Statement::Warning(text) => self.warn(place, self.table.expand(text)?),
            Statement::Error(text) => return Err(format!("error: {}", self.table.expand(text)?).into()),
            Statement::Section => {}
        }
        Ok(())
    }

    fn assign(
        &mut self,
        name: &str,
        operator: Operator<'_>,
        value: &str,
        lines: &mut Lines<'_>,
        place: &Place,
    ) -> Result<(), String> {
        let name = self.table.expand(name)?;
        if let Some(bad) = name.chars().find(|c| !is_name_character(*c)) {
            return Err(format!(
                "the name {:?} holds {bad:?}; only letters, digits, `_`, `.` and `/` may appear",
                excerpt(&name)
            ));
        }
        if name.is_empty() {
            return Err("the name is empty".into());
        }
        if operator == Operator::Colon && !name.eq_ignore_ascii_case("RunBenchmarks") {
            let cause = format!("`{name} :` is obsolete; write `{name} =`");
            if lines.strict {
                return Err(cause);
            }
            self.warn(place, cause);
        }
        if operator == Operator::UnknownAppend {
            let version = self.table.release.version();
            self.warn(place, format!("HTCondor {version} takes `+=` for `=`; to append, write {name} = $({name}) ..."));
        }
        let value = match (operator, self.table.raw(&name).unwrap_or_default()) {
            (Operator::Block, _) => block(lines, value)?,
            (Operator::Equals | Operator::Colon | Operator::UnknownAppend, _) | (Operator::Append(_), "") => {
                value.to_owned()
            }
            (Operator::Append(""), current) => format!("{current} {value}"),
            (Operator::Append(separator), current) if separator.len() == 1 => format!("{current}{separator}{value}"),
            (Operator::Append(separator), current) => format!("{current} {separator} {value}"),
        };
        if value.contains('\u{a0}') {
            self.warn(place, format!("{name} holds a no-break space, which does not count as a blank"));
        }
        if let (Operator::Block, Some(notes)) = (operator, &mut self.survey) {
            notes.hear(&format!("{name} {value}"));
        }
        self.table.assign(&name, &value, place.clone())
    }

    fn include(&mut self, options: &IncludeOptions<'_>, source: &str, depth: usize) -> Result<(), Failure> {
        let source = self.table.expand(source)?;
        let cache = options.cache.map(|cache| self.table.expand(cache)).transpose()?;
        let runs_command = options.command && cache.is_none();
        if self.skips(cache.as_ref().unwrap_or(&source)) || (self.is_dry && runs_command) {
            return Ok(());
        }
        let text = match &cache {
            Some(cache) if self.is_dry => input::read_file(cache),
            Some(cache) => input::read_file(cache).or_else(|_| self.fill_cache(cache, &source)),
            // HTCondor does not look at an included command's exit status.
            None if options.command || input::is_command(&source) => {
                input::run(&source, &self.table.environment).map(|(text, _)| text)
            }
            None => input::read_file(&source),
        };
        match text {
            Ok(_) if depth >= DEEPEST => {
                Err(format!("includes are nested {DEEPEST} deep; does {source} include itself?").into())
            }
            Ok(text) => self.read_local(cache.as_ref().unwrap_or(&source), &text, depth).map_err(Failure::Within),
            Err(_) if options.optional => Ok(()),
            Err(error) => Err(format!("cannot include {source:?}: {error}").into()),
        }
    }

    /// Includes a file that lies in the root's folder, or below it. No command is run.
    fn include_from_folder(
        &mut self,
        options: &IncludeOptions<'_>,
        source: &str,
        place: &Place,
        depth: usize,
    ) -> Result<(), Failure> {
        let expanded = self.table.expand(source)?;
        let root = std::path::absolute(self.root.as_deref().unwrap_or_default()).unwrap_or_default();
        let folder = root.parent().and_then(|folder| folder.canonicalize().ok()).unwrap_or_default();
        // A path that starts with `$(CONFIG_ROOT)` is relative to the working directory.
        let found = [folder.join(&expanded), expanded.clone().into()].map(|path| path.canonicalize().ok());
        let is_file = !options.command && options.cache.is_none() && !input::is_command(&expanded);
        match found.into_iter().flatten().find(|path| is_file && path.starts_with(&folder)) {
            Some(path) => self.include(options, &path.to_string_lossy(), depth),
            None => {
                self.warn(
                    place,
                    format!("{:?} is not included, since it is no file in this folder", excerpt(&expanded)),
                );
                Ok(())
            }
        }
    }

    fn fill_cache(&self, cache: &str, command: &str) -> std::io::Result<String> {
        let (text, status) = input::run(command, &self.table.environment)?;
        if !status.success() {
            return Err(std::io::Error::other(status.to_string()));
        }
        std::fs::write(cache, &text)
            .map_err(|error| std::io::Error::other(format!("cannot write {cache}: {error}")))?;
        Ok(text)
    }

    /// Applies one template, on behalf of the statement at `place`.
    pub fn apply(
        &mut self,
        category: &str,
        name: &str,
        arguments: &str,
        place: &Place,
        depth: usize,
    ) -> Result<(), ConfigError> {
        let found = templates::find(category, name, &self.table.release);
        if let Some(cause) = found.failure {
            self.warn(place, format!("cannot ask for the template: {cause}; only the built-in ones are known"));
        }
        let statements = match found.template {
            Some(_) if depth > DEEPEST => Err("is nested too deeply".to_owned()),
            Some(template) => template.apply(arguments),
            None => Err(format!("is not a template of HTCondor {}", self.table.release.version())),
        };
        let statements = statements.map_err(|cause| ConfigError::Statement {
            place: place.clone(),
            cause: format!("{} {cause}", excerpt(&format!("{category}:{name}"))),
        })?;
        self.run(&statements, &|_| place.clone(), depth)
    }
}

/// The lines up to `@tag`.
fn block(lines: &mut Lines<'_>, tag: &str) -> Result<String, String> {
    let mut body = Vec::new();
    for (_, line) in lines {
        if line.strip_prefix('@') == Some(tag) {
            return Ok(body.join("\n"));
        }
        body.push(line);
    }
    Err(format!("no line @{} ends this block", excerpt(tag)))
}
