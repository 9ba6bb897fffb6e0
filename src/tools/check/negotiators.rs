//! The negotiators that `condor_master` starts on a host.

use std::path::Path;

use crate::config::daemon::{Options, Settings};
use crate::config::{Config, SUBSYSTEM, Survey};

/// The file names under which this program and HTCondor's own are installed.
const PROGRAMS: [&str; 2] = ["negotiator", "condor_negotiator"];

/// An entry of `DAEMON_LIST`.
pub struct Daemon {
    pub name: String,
    /// The value of the knob with its name.
    pub program: Option<String>,
    /// The words of `<name>_ARGS`.
    arguments: Vec<String>,
}

/// One of them that is a negotiator.
pub struct Negotiator {
    pub daemon: Daemon,
    /// The configuration as it reads it.
    pub survey: Survey,
}

/// What `condor_master` would start.
pub struct Daemons {
    /// The configuration without what is set for negotiators only.
    pub config: Config,
    pub negotiators: Vec<Negotiator>,
    pub replications: Vec<Daemon>,
}

impl Daemons {
    /// `survey` may be that of any negotiator.
    pub fn read(survey: &Survey) -> Self {
        let config = survey.config.of_tools().unwrap_or_else(|_| survey.config.clone());
        let listed = |kind: &str, programs: &[&str]| {
            let mut names = config.list("DAEMON_LIST").unwrap_or_default();
            let mut seen = foldhash::HashSet::default();
            names.retain(|name| seen.insert(name.to_ascii_uppercase()));
            let standard = Daemon::read(&config, kind).program;
            let daemons = names.iter().map(|name| Daemon::read(&config, name));
            daemons.filter(|daemon| daemon.is_a(kind, standard.as_deref(), programs)).collect::<Vec<_>>()
        };
        let with_survey = |daemon: Daemon| {
            let survey = survey.with_local_name(daemon.local_name(SUBSYSTEM))?;
            Some(Negotiator { daemon, survey })
        };
        let negotiators = listed(SUBSYSTEM, &PROGRAMS).into_iter().filter_map(with_survey).collect();
        let replications = listed("REPLICATION", &["condor_replication"]);
        Self { config, negotiators, replications }
    }

    /// The name in `DAEMON_LIST` of the negotiator with this local name, or the name that it would have there.
    pub fn name_of<'a>(&'a self, local_name: Option<&'a str>) -> &'a str {
        let has_it = |each: &&Negotiator| {
            each.daemon.local_name(SUBSYSTEM).map(str::to_ascii_uppercase) == local_name.map(str::to_ascii_uppercase)
        };
        self.negotiators.iter().find(has_it).map_or(local_name.unwrap_or(SUBSYSTEM), |each| &each.daemon.name)
    }

    /// The negotiators whose settings could be read.
    pub fn with_settings(&self) -> impl Iterator<Item = (&Negotiator, &Settings)> + Clone {
        self.negotiators.iter().filter_map(|each| Some((each, each.survey.settings.as_ref()?)))
    }
}

impl Daemon {
    pub fn read(config: &Config, name: &str) -> Self {
        let arguments = config.string(&format!("{name}_ARGS")).ok().flatten().unwrap_or_default();
        let words = arguments.split_whitespace().map(|word| word.trim_matches(['"', '\'']).to_owned());
        Self { name: name.to_owned(), program: config.string(name).ok().flatten(), arguments: words.collect() }
    }

    fn is_a(&self, kind: &str, standard: Option<&str>, programs: &[&str]) -> bool {
        match self.program.as_deref() {
            _ if self.name.eq_ignore_ascii_case(kind) => true,
            Some(program) => Some(program) == standard || programs.iter().any(|it| Path::new(program).ends_with(it)),
            None => self.name.to_ascii_uppercase().contains(kind),
        }
    }

    /// The master gives a further daemon of a `kind` its name in `DAEMON_LIST`, unless its arguments have another.
    pub fn local_name(&self, kind: &str) -> Option<&str> {
        let given = self.arguments.iter().skip_while(|word| *word != "-local-name").nth(1);
        given.or(Some(&self.name).filter(|name| !name.eq_ignore_ascii_case(kind))).map(String::as_str)
    }

    /// A negotiator's options; none if they are wrong.
    pub fn options(&self) -> Options {
        Options::parse(self.arguments.iter().map(Into::into)).unwrap_or_default()
    }
}
