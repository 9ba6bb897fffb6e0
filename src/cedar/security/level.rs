//! Authorization levels.

use std::fmt;

/// What a command demands of its caller, as in `ALLOW_<level>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Level {
    /// Nothing: anybody may call.
    Allow,
    /// Looking.
    Read,
    /// Ordinary changes.
    Write,
    /// Acting as the pool's negotiator.
    Negotiator,
    /// Changing priorities, reconfiguring and stopping.
    Administrator,
    /// Changing configuration remotely.
    Config,
    /// Acting as one of the pool's daemons.
    Daemon,
    /// Joining the pool as a startd.
    AdvertiseStartd,
    /// Joining the pool as a schedd.
    AdvertiseSchedd,
    /// Joining the pool as a master.
    AdvertiseMaster,
    /// Not a command's level: what we ask of the servers that we call.
    Client,
}

impl Level {
    /// Every level, in order of declaration.
    pub const ALL: [Self; 11] = [
        Self::Allow,
        Self::Read,
        Self::Write,
        Self::Negotiator,
        Self::Administrator,
        Self::Config,
        Self::Daemon,
        Self::AdvertiseStartd,
        Self::AdvertiseSchedd,
        Self::AdvertiseMaster,
        Self::Client,
    ];

    /// The name in knobs and token scopes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Allow => "ALLOW",
            Self::Read => "READ",
            Self::Write => "WRITE",
            Self::Negotiator => "NEGOTIATOR",
            Self::Administrator => "ADMINISTRATOR",
            Self::Config => "CONFIG",
            Self::Daemon => "DAEMON",
            Self::AdvertiseStartd => "ADVERTISE_STARTD",
            Self::AdvertiseSchedd => "ADVERTISE_SCHEDD",
            Self::AdvertiseMaster => "ADVERTISE_MASTER",
            Self::Client => "CLIENT",
        }
    }

    /// Whether it is one of the three `ADVERTISE_*` levels.
    pub fn is_advertising(self) -> bool {
        matches!(self, Self::AdvertiseStartd | Self::AdvertiseSchedd | Self::AdvertiseMaster)
    }

    /// The level that this one directly implies.
    pub(super) fn next_lower(self) -> Option<Self> {
        match self {
            Self::Allow | Self::Read | Self::Client => None,
            Self::Administrator | Self::Daemon => Some(Self::Write),
            _ => Some(Self::Read),
        }
    }

    /// Whether whoever holds this level holds `other` too.
    pub(crate) fn implies(self, other: Self) -> bool {
        std::iter::successors(Some(self), |level| level.next_lower()).any(|level| level == other)
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
