//! `CERTIFICATE_MAPFILE`: from the name that a method proves to an identity.

use std::path::{Path, PathBuf};

use classad::{MapKeys, UserMap};
use pcre2::bytes::Regex;

use super::Method;

const MAX_INCLUDE_DEPTH: usize = 8;

/// A map file that cannot be used. Going on without a line could give a peer the identity of a later one.
#[derive(Debug, thiserror::Error)]
pub enum MapFileError {
    /// The file or folder cannot be read.
    #[error("cannot read {0}: {1}")]
    Unreadable(PathBuf, std::io::Error),
    /// A line is malformed.
    #[error("{0}, line {1}: {2}")]
    Line(PathBuf, usize, String),
}

/// Lines of `METHOD pattern identity`, of which the first that matches counts. Those for a method that we do not have
/// can never apply, and are passed over like comments.
#[derive(Clone, Debug, Default)]
pub struct MapFile(UserMap);

/// How the files are read.
#[derive(Clone, Copy)]
struct Reading<'a> {
    keys: MapKeys,
    excluded_names: Option<&'a Regex>,
    depth: usize,
}

impl MapFile {
    /// With `literal_patterns` (`CERTIFICATE_MAPFILE_ASSUME_HASH_KEYS`), only `/.../` is a regular expression.
    pub fn load(path: &Path, literal_patterns: bool, excluded_names: Option<&Regex>) -> Result<Self, MapFileError> {
        let mut map = Self::default();
        let keys = if literal_patterns { MapKeys::Names } else { MapKeys::Patterns };
        sys::as_root(|| map.include(path, Reading { keys, excluded_names, depth: 0 }))?;
        Ok(map)
    }

    fn include(&mut self, path: &Path, reading: Reading) -> Result<(), MapFileError> {
        let unreadable = |error| MapFileError::Unreadable(path.into(), error);
        if path.is_dir() {
            let files = super::credentials::files_in(path, reading.excluded_names).map_err(unreadable)?;
            return files.iter().try_for_each(|file| self.include(file, reading));
        }
        let bytes = std::fs::read(path).map_err(unreadable)?;
        for (index, line) in encoding_rs::UTF_8.decode(&bytes).0.lines().enumerate() {
            let malformed = |cause| MapFileError::Line(path.into(), index + 1, cause);
            let (first, rest) = UserMap::split_field(line.trim());
            if first == "@include" {
                if reading.depth == MAX_INCLUDE_DEPTH {
                    return Err(malformed("the files include each other without end".into()));
                }
                let included = path.parent().unwrap_or(path).join(UserMap::split_field(rest).0);
                self.include(&included, Reading { depth: reading.depth + 1, ..reading })?;
            } else if let Some(method) = Method::parse(&first) {
                self.0
                    .add_rule(&method.to_string(), rest, reading.keys)
                    .map_err(|error| malformed(error.to_string()))?;
            }
        }
        Ok(())
    }

    /// The identity for a name, with `\1` to `\9` filled in.
    pub(super) fn identity(&self, method: Method, name: &str) -> Option<String> {
        self.0.lookup_method(&method.to_string(), name)
    }
}
