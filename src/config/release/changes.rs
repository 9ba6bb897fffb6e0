//! The differences between releases that their programs do not report, as read in HTCondor's source from 23.0 on.

use cedar::Version;

/// Something that a release has from some version on.
#[derive(Clone, Copy, Debug)]
pub enum Change {
    /// `AUTH_SSL_<side>_USE_DEFAULT_CAS`.
    SystemAuthorities,
    /// `USE_POOL_USERNAME_EQUIVALENT`.
    PoolUsernameEquivalent,
    /// `?:` binds tighter than the other operators.
    TightElvis,
    /// Names such as `SlotID` and `JobState` are never significant attributes, nor by default is `DiskUsage`.
    FewerSignificantAttributes,
    /// Nor is `RemoteUserFloor`.
    FloorInsignificant,
    /// `NAME += value`.
    Append,
    /// `FS_ROOT_TO_CONDOR`.
    FsRootToCondor,
    /// `SEC_FS_ENFORCE_CHANNEL_BINDING`.
    FsChannelBinding,
    /// `? :` means `?:`.
    TightSpacedElvis,
    /// Operators count towards the 400 levels of an evaluation.
    OperatorsCountAsDepth,
}

impl Change {
    /// The first version that has it, and the first of each older series that it was carried back to.
    fn first_versions(self) -> (Version, &'static [Version]) {
        match self {
            Self::SystemAuthorities => (Version(23, 2, 0), &[]),
            Self::PoolUsernameEquivalent => (Version(23, 9, 0), &[]),
            Self::TightElvis => (Version(23, 10, 0), &[]),
            Self::FewerSignificantAttributes => (Version(25, 5, 0), &[]),
            Self::FloorInsignificant => (Version(25, 8, 0), &[]),
            Self::Append => (Version(25, 11, 0), &[]),
            Self::FsRootToCondor => {
                (Version(25, 11, 0), &[Version(24, 0, 21), Version(24, 12, 21), Version(25, 0, 11)])
            }
            Self::FsChannelBinding => {
                (Version(25, 11, 1), &[Version(24, 0, 22), Version(24, 12, 22), Version(25, 0, 12)])
            }
            Self::TightSpacedElvis | Self::OperatorsCountAsDepth => (Version(25, 13, 0), &[]),
        }
    }

    pub fn is_in(self, version: Version) -> bool {
        let (first, carried_back) = self.first_versions();
        let is_in_series = |first: &Version| first.0 == version.0 && first.1 == version.1 && first.2 <= version.2;
        version >= first || carried_back.iter().any(is_in_series)
    }
}
