//! The HTCondor release whose defaults, templates and language a configuration is read with.
//!
//! `programs` asks an installation what it can tell of itself, so a release newer than we know gets its own defaults.
//! `changes` has what no program tells. The built-in release stands in where there is no installation.

mod changes;
mod programs;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, LazyLock, Mutex};

use cedar::Version;
use classad::Elvis;
use sys::lock;

pub(super) use self::changes::Change;
pub(super) use self::programs::Programs;
use super::{ConfigError, Origin, Place, SUBSYSTEM};

/// Snapshots leave out the values that equal this release's defaults, so `defaults.tsv` must stay that release's.
const BUILT_IN_VERSION: Version = Version(25, 14, 1);
const VERSION_KNOB: &str = "CONDOR_VERSION";

/// Its defaults are those that a negotiator reads, and those that a site's macros may refer to.
static BUILT_IN: LazyLock<Arc<Release>> = LazyLock::new(|| Arc::new(Release::recorded(BUILT_IN_VERSION)));

/// Which release a configuration is read with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReleaseChoice {
    /// The one in `$(BIN)`, or else on the `PATH`.
    #[default]
    Installed,
    /// The one that the output of `condor_config_val -summary` or `-dump` names; else the installed one, if `BIN` or
    /// `RELEASE_DIR` is set; else the built-in one.
    NamedByConfig,
    /// The built-in defaults and templates, with the language and rules of this version. No program is run.
    Recorded(Version),
}

impl ReleaseChoice {
    /// HTCondor 25.14, whatever is installed.
    pub const BUILT_IN: Self = Self::Recorded(BUILT_IN_VERSION);
}

/// When a reload asks the installed release again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recheck {
    /// In any case, as befits a reconfiguration.
    Always,
    /// If its programs have been replaced, which is cheap enough for every cycle.
    IfReplaced,
}

/// One release of HTCondor.
pub struct Release {
    version: Version,
    /// By the name in upper case.
    defaults: BTreeMap<String, Origin>,
    /// None if there is no installation to ask.
    programs: Option<Programs>,
    /// What the programs have said so far, by the name in upper case.
    templates: Mutex<BTreeMap<String, Option<String>>>,
}

impl Release {
    /// HTCondor 25.14.
    pub(super) fn built_in() -> Arc<Self> {
        Arc::clone(&BUILT_IN)
    }

    pub(super) fn recorded(version: Version) -> Self {
        let lines = include_str!("defaults.tsv").lines().filter_map(|line| line.split_once('\t'));
        Self::new(version, lines.map(|(name, raw)| (name.to_owned(), raw.to_owned())).collect(), None)
    }

    /// The built-in defaults, less those that `version` is known to lack and that can change a match.
    pub(super) fn not_installed(version: Version) -> Self {
        let mut release = Self::recorded(version);
        if !release.has(Change::FewerSignificantAttributes) {
            release.defaults.retain(|name, _| !name.starts_with("REMOVE_SIGNIFICANT_ATTRIBUTES"));
        }
        release
    }

    fn new(version: Version, mut listed: Vec<(String, String)>, programs: Option<Programs>) -> Self {
        listed.push((VERSION_KNOB.to_owned(), version.to_string()));
        // A dump has such a default only for the subsystem that it was made for.
        listed.push(("TOOL.IsTool".to_owned(), "true".to_owned()));
        let mut defaults = BTreeMap::new();
        for (name, raw) in listed {
            defaults.insert(name.to_ascii_uppercase(), Origin { name, raw, place: Place::Default });
        }
        Self { version, defaults, programs, templates: Mutex::default() }
    }

    /// The release of `programs`, and a warning if they could not be asked.
    ///
    /// An `earlier` installation's answers stand while it gives no new ones, as in the middle of an upgrade.
    pub(super) fn installed(
        programs: Option<Programs>,
        earlier: Option<(&Arc<Self>, Recheck)>,
    ) -> (Arc<Self>, Option<ConfigError>) {
        let earlier = earlier.filter(|(release, _)| release.programs.is_some());
        if let Some((release, Recheck::IfReplaced)) = earlier
            && release.programs == programs
        {
            return (Arc::clone(release), None);
        }
        let cause = match &programs {
            Some(found) => match found.describe() {
                Ok((version, defaults)) => return (Arc::new(Self::new(version, defaults, programs)), None),
                Err(cause) => cause,
            },
            None if earlier.is_some() => "condor_config_val is gone".to_owned(),
            None => return (Self::built_in(), None),
        };
        let release = match earlier {
            Some((release, _)) => Arc::clone(release),
            None => Arc::new(Self { programs, ..Self::recorded(BUILT_IN_VERSION) }),
        };
        let warning = format!("cannot ask the installed HTCondor: {cause}; the defaults of {} apply", release.version);
        (release, Some(ConfigError::Source(warning)))
    }

    /// What `if version` sees.
    pub fn version(&self) -> Version {
        self.version
    }

    pub(super) fn has(&self, change: Change) -> bool {
        change.is_in(self.version)
    }

    pub(super) fn elvis(&self) -> Elvis {
        if self.has(Change::TightSpacedElvis) {
            Elvis::Tight
        } else if self.has(Change::TightElvis) {
            Elvis::LooseIfSpaced
        } else {
            Elvis::Loose
        }
    }

    /// The entry with exactly this name, in upper case.
    pub(super) fn entry(&self, key: &str) -> Option<&Origin> {
        self.defaults.get(key)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Origin> {
        self.defaults.values()
    }

    /// A knob's default for a negotiator.
    pub(super) fn default(&self, knob: &str) -> Option<&Origin> {
        let key = knob.to_ascii_uppercase();
        self.entry(&format!("{SUBSYSTEM}.{key}")).or_else(|| self.entry(&key))
    }

    /// What the installation says of `use NAME`, for a category or a `CATEGORY:template`.
    pub(super) fn template(&self, name: &str) -> Answer {
        let Some(programs) = &self.programs else { return Answer::NotInstalled };
        let key = name.to_ascii_uppercase();
        let known = lock(&self.templates).get(&key).cloned();
        match known.map_or_else(|| programs.template(name), Ok) {
            Ok(text) => {
                lock(&self.templates).insert(key, text.clone());
                text.map_or(Answer::NoSuchTemplate, Answer::Text)
            }
            Err(cause) => Answer::Failed(cause),
        }
    }
}

/// What a release says of a template.
pub(super) enum Answer {
    Text(String),
    NoSuchTemplate,
    NotInstalled,
    Failed(String),
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.programs {
            Some(programs) => write!(f, "HTCondor {} ({})", self.version, programs.folder().display()),
            None => write!(f, "HTCondor {} (built in)", self.version),
        }
    }
}
