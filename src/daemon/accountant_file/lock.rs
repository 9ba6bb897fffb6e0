//! Keeps two of our daemons from sharing one accountant's file, or one history.
//!
//! The file itself cannot carry the lock, since compaction and `condor_replication` replace it, and `condor_preen`
//! would remove a lock file. So the lock is on its folder, at an offset that stands for the file's name.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use sha2::{Digest, Sha256};

/// A folder that has been through [`lock_alone`].
#[derive(Debug)]
pub struct LockedFolder(pub File);

impl Drop for LockedFolder {
    /// Closing it is not enough while a child process that is just starting has a copy.
    fn drop(&mut self) {
        let _ = fcntl(&self.0, FcntlArg::F_OFD_SETLK(&range(libc::F_UNLCK, 0, 0)));
    }
}

/// Locks `name` for as long as `folder` stays open, and tells whether nobody else has.
pub fn lock_alone(folder: &File, name: &OsStr) -> nix::Result<bool> {
    let digest = Sha256::digest(name.as_bytes());
    let offset = u32::from_le_bytes([digest[0], digest[1], digest[2], digest[3]]) >> 2;
    // A folder opens only for reading, so its locks are shared: take one, then look for another's.
    fcntl(folder, FcntlArg::F_OFD_SETLK(&range(libc::F_RDLCK, offset, 1)))?;
    let mut other = range(libc::F_WRLCK, offset, 1);
    fcntl(folder, FcntlArg::F_OFD_GETLK(&mut other))?;
    Ok(libc::c_int::from(other.l_type) == libc::F_UNLCK)
}

/// A `length` of 0 has no end.
fn range(kind: libc::c_int, start: u32, length: u32) -> libc::flock {
    libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start: start as _, l_len: length as _, l_pid: 0 }
}
