//! Where the daemon's settings come from, at start and at each reconfiguration.

use std::path::{self, Path, PathBuf};

use super::{Options, Settings};
use crate::config::{self, Config, ConfigError, LoadOptions, Recheck, Role};

/// The command line and the environment, as they bear on the configuration.
pub struct Source {
    /// The command line.
    pub options: Options,
    /// Who started the daemon, unless that was root or condor.
    pub personal_user: Option<String>,
    load: LoadOptions,
    runtime: Vec<(String, String)>,
}

impl Source {
    /// Fixes the paths that are relative to the present folder, which the daemon is about to leave.
    pub fn new(options: Options) -> Self {
        let absolute = |path: &Path| path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let mut load =
            LoadOptions { local_name: options.local_name.clone(), role: Role::Daemon, ..LoadOptions::default() };
        let root = options.config.clone().or_else(|| load.environment.get("CONDOR_CONFIG").map(PathBuf::from));
        load.root = root.map(|root| if root.exists() { absolute(&root) } else { root });
        if let Some(folder) = &options.log_folder {
            load.overrides.push(("LOG".into(), absolute(folder.as_ref()).display().to_string()));
        }
        Self { options, personal_user: None, load, runtime: Vec::new() }
    }

    /// Gives a knob this value for the life of the process.
    pub fn fix(&mut self, knob: &str, value: String) {
        self.load.overrides.push((knob.to_owned(), value));
    }

    /// Sets or unsets a knob as `condor_config_val -rset` does: from the next reconfiguration on.
    pub fn set_at_runtime(&mut self, knob: String, value: Option<String>) {
        self.runtime.retain(|(name, _)| !name.eq_ignore_ascii_case(&knob));
        self.runtime.extend(value.map(|value| (knob, value)));
    }

    /// Reads the files.
    pub fn load(&self) -> Result<Config, ConfigError> {
        Config::load(&self.load_options())
    }

    /// Reads the files again, to replace `earlier`.
    pub fn reload(&self, earlier: &Config, recheck: Recheck) -> Result<Config, ConfigError> {
        earlier.reload(&self.load_options(), recheck)
    }

    fn load_options(&self) -> LoadOptions {
        let overrides = self.runtime.iter().chain(&self.load.overrides).cloned().collect();
        LoadOptions { overrides, ..self.load.clone() }
    }

    /// Reads every setting from `config`.
    pub fn settings(&self, config: Config) -> Result<Settings, ConfigError> {
        config::daemon::read(config, &self.options, self.personal_user.as_deref())
    }
}
