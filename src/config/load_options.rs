//! What is loaded, and for whom.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{ReleaseChoice, SUBSYSTEM};

/// Who reads a configuration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// The daemon. A file that it needs and cannot use is an error.
    Daemon,
    /// A subcommand, for the daemon's settings. Its account may be unable to use files that the daemon can.
    #[default]
    Subcommand,
    /// A subcommand, for the settings that `condor_status` would have.
    Tool,
}

impl Role {
    pub(super) fn subsystem(self) -> &'static str {
        match self {
            Self::Daemon | Self::Subcommand => SUBSYSTEM,
            Self::Tool => "TOOL",
        }
    }
}

/// Where a configuration comes from. The default is what HTCondor's own programs read.
#[derive(Clone)]
pub struct LoadOptions {
    /// The root file. Without it: `CONDOR_CONFIG`, else the usual places.
    pub root: Option<PathBuf>,
    /// The `-local-name`, a prefix that wins over `NEGOTIATOR`.
    pub local_name: Option<String>,
    /// Variables for `_CONDOR_` settings, `$ENV()` and included commands. By default, the process's.
    pub environment: BTreeMap<String, String>,
    /// Knobs and values assigned after every other source.
    pub overrides: Vec<(String, String)>,
    /// Whose defaults, templates and language apply.
    pub release: ReleaseChoice,
    /// Who reads it.
    pub role: Role,
    /// It describes another pool, so the root's own word is the last: no local file, user's file or persistent setting
    /// is read, and it may include only files in its folder.
    pub is_self_contained: bool,
}

impl Default for LoadOptions {
    fn default() -> Self {
        let text = |bytes: std::ffi::OsString| bytes.to_string_lossy().into_owned();
        let environment = std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect();
        Self {
            root: None,
            local_name: None,
            environment,
            overrides: Vec::new(),
            release: ReleaseChoice::Installed,
            role: Role::Subcommand,
            is_self_contained: false,
        }
    }
}
