//! HTCondor's version strings, by which peers switch features on.

use std::fmt;

/// The release whose protocol we speak.
pub const VERSION: &str =
    concat!("$CondorVersion: 25.14.1 2026-10-16 PackageID: negotiator-", env!("CARGO_PKG_VERSION"), " $");

/// The three numbers of an HTCondor release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(pub u32, pub u32, pub u32);

impl Version {
    /// Reads `$CondorVersion: 23.9.6 ... $`, or a bare `23.9.6`.
    pub fn parse(text: &str) -> Option<Self> {
        let number = text.strip_prefix("$CondorVersion:").unwrap_or(text).split_whitespace().next()?;
        let mut parts = number.split('.').map(|part| part.parse().ok());
        Some(Self(parts.next()??, parts.next()??, parts.next()??))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}
