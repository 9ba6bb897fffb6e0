//! Keeps two of our daemons from sharing one accountant's file.
//!
//! The file itself cannot carry the lock, since compaction and `condor_replication` replace it, and `condor_preen`
//! would remove a lock file. So the lock is on its folder, at an offset that stands for the file's name.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use sha2::{Digest, Sha256};

/// Locks `name` for as long as `folder` stays open, and tells whether nobody else has.
pub fn lock_alone(folder: &File, name: &OsStr) -> nix::Result<bool> {
    let digest = Sha256::digest(name.as_bytes());
    let offset = u32::from_le_bytes([digest[0], digest[1], digest[2], digest[3]]) >> 2;
    let range = |kind: libc::c_int| libc::flock {
        l_type: kind as _,
        l_whence: libc::SEEK_SET as _,
        l_start: offset as _,
        l_len: 1,
        l_pid: 0,
    };
    // A folder opens only for reading, so its locks are shared: take one, then look for another's.
    fcntl(folder, FcntlArg::F_OFD_SETLK(&range(libc::F_RDLCK)))?;
    let mut other = range(libc::F_WRLCK);
    fcntl(folder, FcntlArg::F_OFD_GETLK(&mut other))?;
    Ok(libc::c_int::from(other.l_type) == libc::F_UNLCK)
}
