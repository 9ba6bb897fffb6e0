//! `snapshot.json`: what marks a folder as a snapshot, and says when it was taken.

use std::io::ErrorKind;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::folder::Error;
use crate::config::{Config, ConfigError, ReleaseChoice};

/// What a snapshot says of itself. Later releases may add fields without a new `format`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// The version of the folder's layout. It rises only if an older release would misread the folder.
    pub format: u32,
    /// When the pool was read, in Unix seconds.
    pub time: u32,
    /// If it is a replay: until when its jobs arrive. `time` is then the start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay_until: Option<i64>,
    /// The release that wrote it.
    #[serde(default)]
    pub written_by: String,
    /// The version of HTCondor whose defaults and language the negotiator had. Without it, 25.14's apply.
    #[serde(default)]
    pub htcondor_version: Option<String>,
    /// The schedds whose jobs are missing.
    #[serde(default)]
    pub unreachable_schedds: Vec<String>,
    /// The attributes that were left out of at least one ad.
    #[serde(default)]
    pub omitted_attributes: Vec<String>,
    /// Those of them that matching reads.
    #[serde(default)]
    pub omitted_but_read: Vec<String>,
}

/// The one field that every format has.
#[derive(Deserialize)]
struct Versioned {
    format: u32,
}

impl Manifest {
    /// The file's name.
    pub const FILE: &str = "snapshot.json";
    /// What this release writes. It reads this and every earlier one.
    pub const FORMAT: u32 = 1;

    /// What the snapshot lacks that can change a decision. `config` is the folder's, which may have been completed since.
    pub fn gaps(&self, config: &Config) -> Result<Vec<String>, ConfigError> {
        let mut gaps = Vec::new();
        for name in config.list("NEGOTIATOR_CLASSAD_USER_MAP_NAMES")? {
            let file_knob = format!("CLASSAD_USER_MAPFILE_{name}");
            if config.origin(&file_knob).is_none() && config.origin(&format!("CLASSAD_USER_MAPDATA_{name}")).is_none() {
                gaps.push(format!("the user map {name}, so userMap() finds nothing in it; set {file_knob} to a copy"));
            }
        }
        for name in &self.omitted_but_read {
            gaps.push(format!("{name}, which matching reads; take it again with --keep {name}"));
        }
        Ok(gaps)
    }

    /// The release that a folder's configuration is read with. For a snapshot it is never the one installed here.
    pub fn release_of(folder: &Path) -> Result<ReleaseChoice, Error> {
        let Some(manifest) = Self::read(folder)? else { return Ok(ReleaseChoice::NamedByConfig) };
        let Some(version) = manifest.htcondor_version else { return Ok(ReleaseChoice::BUILT_IN) };
        cedar::Version::parse(&version).map(ReleaseChoice::Recorded).ok_or_else(|| Error::Read {
            path: folder.join(Self::FILE),
            cause: std::io::Error::other("htcondor_version must be three numbers, such as 24.0.10"),
        })
    }

    /// `None` for a folder that was put together by hand.
    pub fn read(folder: &Path) -> Result<Option<Self>, Error> {
        let path = folder.join(Self::FILE);
        let bytes = match std::fs::read(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|cause| Error::Read { path: path.clone(), cause })?,
        };
        let text = &encoding_rs::UTF_8.decode(&bytes).0;
        let damaged = |cause: serde_json::Error| Error::Read { path: path.clone(), cause: cause.into() };
        match serde_json::from_str::<Versioned>(text).map_err(damaged)?.format {
            ..=Self::FORMAT => serde_json::from_str(text).map(Some).map_err(damaged),
            format => Err(Error::NewerFormat { folder: folder.to_owned(), format }),
        }
    }
}
