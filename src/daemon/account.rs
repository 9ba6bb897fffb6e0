//! Started as root, the daemon works as the condor account.
//!
//! As with every HTCondor daemon only the effective ids change, so that [`sys::as_root`] can still read
//! root-only configuration and keys.

use std::ffi::CString;

use nix::unistd::{self, Gid, Uid, User};

/// The account that HTCondor's daemons work as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Account {
    user: Uid,
    group: Gid,
}

/// Why the daemon cannot work as the condor account.
#[derive(Debug, thiserror::Error)]
pub enum AccountError {
    #[error("CONDOR_IDS is {0:?}, but must be two numbers, uid.gid")]
    Malformed(String),
    #[error("started as root, but there is no account \"condor\" to work as: create it, or set CONDOR_IDS to uid.gid")]
    Missing,
    #[error("cannot work as uid {user}: {cause}")]
    Refused { user: Uid, cause: nix::Error },
}

impl Account {
    /// The account named by `ids` (the value of `CONDOR_IDS`), else the one called `condor`, if there is one.
    pub fn find(ids: Option<&str>) -> Result<Option<Self>, AccountError> {
        let Some(ids) = ids else {
            return Ok(User::from_name("condor").ok().flatten().map(|user| Self { user: user.uid, group: user.gid }));
        };
        let parse = || {
            let (user, group) = ids.trim().split_once('.')?;
            Some(Self { user: Uid::from_raw(user.parse().ok()?), group: Gid::from_raw(group.parse().ok()?) })
        };
        parse().map(Some).ok_or_else(|| AccountError::Malformed(ids.to_owned()))
    }

    fn assume(self) -> nix::Result<()> {
        let name = User::from_uid(self.user).ok().flatten().and_then(|user| CString::new(user.name).ok());
        match name {
            Some(name) => unistd::initgroups(&name, self.group)?,
            None => unistd::setgroups(&[self.group])?,
        }
        unistd::setegid(self.group)?;
        unistd::seteuid(self.user)
    }
}

/// Makes a process that was started as root work as `account`. Anyone else stays who they are.
pub fn leave_root(account: Option<Account>) -> Result<(), AccountError> {
    if !unistd::getuid().is_root() {
        return Ok(());
    }
    let account = account.ok_or(AccountError::Missing)?;
    if account.user.is_root() {
        return Ok(());
    }
    account.assume().map_err(|cause| AccountError::Refused { user: account.user, cause })
}

/// The user's name if this is somebody's personal daemon, that is, started by neither root nor `account`.
pub fn personal_user(account: Option<Account>) -> Option<String> {
    let user = unistd::getuid();
    if user.is_root() || account.is_some_and(|account| account.user == user) {
        return None;
    }
    Some(User::from_uid(user).ok().flatten().map_or_else(|| user.to_string(), |user| user.name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn condor_ids_is_two_numbers() {
        let expected = Account { user: Uid::from_raw(64), group: Gid::from_raw(65) };
        assert_eq!(Account::find(Some("64.65 ")).unwrap(), Some(expected));
        for bad in ["64", "condor.condor", "-1.5", "64.65.66"] {
            assert!(Account::find(Some(bad)).unwrap_err().to_string().contains(bad));
        }
    }
}
