//! The only module with `unsafe` code: small, safe wrappers around what a process inherits and who it is.

#![allow(unsafe_code)]

#[cfg(feature = "kerberos")]
pub mod krb5;
#[cfg(any(feature = "kerberos", feature = "munge"))]
mod library;
#[cfg(feature = "munge")]
pub mod munge;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::{Mutex, PoisonError};

use nix::libc;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};
use nix::unistd::{Uid, geteuid, getuid};

/// Takes ownership of a descriptor that the parent process left open for us, and marks it close-on-exec.
///
/// Refuses the standard streams, a closed descriptor, and any that is close-on-exec already: such a one cannot have
/// been inherited, so something in this process owns it.
pub fn take_inherited(descriptor: RawFd) -> io::Result<OwnedFd> {
    static TAKEN: Mutex<BTreeSet<RawFd>> = Mutex::new(BTreeSet::new());
    let mut taken = TAKEN.lock().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: F_GETFD reads a flag, and fails cleanly on a number that is not open.
    let flags = unsafe { libc::fcntl(descriptor, libc::F_GETFD) };
    if flags < 0 {
        return Err(io::Error::last_os_error());
    }
    if descriptor <= libc::STDERR_FILENO || flags & libc::FD_CLOEXEC != 0 || !taken.insert(descriptor) {
        return Err(io::Error::other(format!("descriptor {descriptor} was not inherited")));
    }
    // SAFETY: it is open, and ours alone: Rust opens everything close-on-exec, and each number is taken once.
    unsafe {
        libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
        Ok(OwnedFd::from_raw_fd(descriptor))
    }
}

/// Receives one byte from a Unix socket, and returns the descriptor that comes with it.
pub fn receive_descriptor(socket: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    // Room for as many as the kernel lets a sender pass, so that none arrives unseen and stays open.
    let mut control = nix::cmsg_space!([RawFd; 253]);
    let mut byte = [0];
    let mut data = [io::IoSliceMut::new(&mut byte)];
    let message = recvmsg::<()>(socket.as_raw_fd(), &mut data, Some(&mut control), MsgFlags::MSG_CMSG_CLOEXEC)?;
    let mut received = Vec::new();
    for control in message.cmsgs()? {
        if let ControlMessageOwned::ScmRights(descriptors) = control {
            // SAFETY: the kernel has just opened these for us, and nothing else knows their numbers.
            received.extend(descriptors.into_iter().map(|descriptor| unsafe { OwnedFd::from_raw_fd(descriptor) }));
        }
    }
    received.pop().ok_or_else(|| io::Error::other("no descriptor was passed"))
}

/// Whether the system's netgroup database has this host, user and domain in `group`.
pub fn in_netgroup(group: &str, host: &str, user: &str, domain: &str) -> bool {
    type Text = *const libc::c_char;
    unsafe extern "C" {
        fn innetgr(group: Text, host: Text, user: Text, domain: Text) -> libc::c_int;
    }
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let [Ok(group), Ok(host), Ok(user), Ok(domain)] = [group, host, user, domain].map(std::ffi::CString::new) else {
        return false;
    };
    let _guard = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: the four are C strings that outlive the call, and the lock keeps other threads out of it.
    unsafe { innetgr(group.as_ptr(), host.as_ptr(), user.as_ptr(), domain.as_ptr()) == 1 }
}

/// Removes a variable from the environment, so that no program we start sees it, and returns its value.
///
/// Fails unless the process has a single thread, since another might be reading the environment.
pub fn take_variable(name: &str) -> io::Result<Option<OsString>> {
    let Some(value) = std::env::var_os(name) else { return Ok(None) };
    require_single_thread()?;
    // SAFETY: there is no other thread.
    unsafe { std::env::remove_var(name) };
    Ok(Some(value))
}

/// Goes on in the background, in a session of its own and with no standard streams; the calling process exits with status 0.
///
/// Fails unless the process has a single thread, since only the calling one survives a fork.
pub fn detach() -> io::Result<()> {
    require_single_thread()?;
    Ok(nix::unistd::daemon(true, false)?)
}

fn require_single_thread() -> io::Result<()> {
    match std::fs::read_dir("/proc/self/task")?.count() {
        1 => Ok(()),
        threads => Err(io::Error::other(format!("{threads} threads are running already"))),
    }
}

/// Runs `work` with root's rights if the process was started as root and now works as another account; otherwise
/// just runs it. This is how root-only configuration, keys and tokens are read.
///
/// Only the calling thread gains the rights, so `work` must not start threads, which would keep them.
pub fn as_root<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(Uid);
    impl Drop for Restore {
        fn drop(&mut self) {
            if !set_thread_user(self.0) {
                // Going on as root would be worse than stopping.
                std::process::abort();
            }
        }
    }
    let account = geteuid();
    let raised = getuid().is_root() && !account.is_root() && set_thread_user(Uid::from_raw(0));
    let _restore = raised.then(|| Restore(account));
    work()
}

/// The C library's `seteuid` changes every thread; the bare system call changes this one.
fn set_thread_user(user: Uid) -> bool {
    const UNCHANGED: libc::uid_t = libc::uid_t::MAX;
    // SAFETY: the call takes three integers and touches no memory.
    unsafe { libc::syscall(libc::SYS_setresuid, UNCHANGED, user.as_raw(), UNCHANGED) == 0 }
}

/// Has `SIGABRT` leave a core file, which Linux denies a process that has changed its account.
///
/// The file is root's if the process was started as root, since it holds keys that only root may read.
pub fn dump_core_on_abort() -> nix::Result<()> {
    extern "C" fn abort(_: libc::c_int) {
        if getuid().is_root() && set_thread_user(Uid::from_raw(0)) {
            let _ = nix::sys::prctl::set_dumpable(true);
        }
        // It arrives as this returns, and has its default effect again.
        let _ = raise(Signal::SIGABRT);
    }
    let action = SigAction::new(SigHandler::Handler(abort), SaFlags::SA_RESETHAND, SigSet::empty());
    // SAFETY: the handler makes nothing but system calls, and the one that it replaces is not used.
    unsafe { sigaction(Signal::SIGABRT, &action) }.map(drop)
}

/// Has the allocator give freed memory back at once. By default it waits a second, in which a cycle can come and go.
pub fn return_memory_promptly() {
    // SAFETY: this only stores a number. It is called before any other thread exists.
    unsafe { libmimalloc_sys::mi_option_set(libmimalloc_sys::mi_option_purge_delay, 0) }
}

#[cfg(test)]
mod tests {
    use std::os::fd::IntoRawFd;

    use super::*;

    #[test]
    fn an_inherited_descriptor_is_taken_once() {
        let file = tempfile::tempfile().unwrap();
        let inherited = nix::unistd::dup(&file).unwrap().into_raw_fd();
        let owned = take_inherited(inherited).unwrap();
        assert_eq!(owned.as_raw_fd(), inherited);
        assert!(take_inherited(inherited).is_err());
    }

    #[test]
    fn descriptors_that_were_not_inherited_are_refused() {
        let file = tempfile::tempfile().unwrap();
        for descriptor in [file.as_raw_fd(), 0, 2, -1, 1_000_000] {
            assert!(take_inherited(descriptor).is_err(), "{descriptor}");
        }
    }

    /// Only root can change its account, and only a core file that goes to the present folder is the test's own.
    #[test]
    fn an_abort_leaves_root_a_core_file_after_a_change_of_account() {
        use std::os::unix::{fs::MetadataExt, process::ExitStatusExt};

        use nix::sys::resource::{Resource, getrlimit, setrlimit};

        use crate::child;

        const CUT_AT: u64 = 1 << 16;
        if child::folder().is_some() {
            setrlimit(Resource::RLIMIT_CORE, CUT_AT, CUT_AT).unwrap();
            nix::unistd::seteuid(Uid::from_raw(1)).unwrap();
            dump_core_on_abort().unwrap();
            return raise(Signal::SIGABRT).unwrap();
        }
        let goes_elsewhere =
            std::fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap().contains(['/', '|', '@']);
        if !getuid().is_root() || goes_elsewhere || getrlimit(Resource::RLIMIT_CORE).unwrap().1 < CUT_AT {
            return;
        }
        let folder = tempfile::tempdir().unwrap();
        let name = "an_abort_leaves_root_a_core_file_after_a_change_of_account";
        let output = child::command(module_path!(), name, folder.path()).current_dir(&folder).output().unwrap();
        assert_eq!(output.status.signal(), Some(libc::SIGABRT));
        let owners = folder.path().read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().uid());
        assert_eq!(owners.collect::<Vec<_>>(), [0]);
    }

    #[test]
    fn the_environment_is_not_changed_beside_other_threads() {
        let outcome = std::thread::spawn(|| take_variable("CARGO_PKG_NAME")).join().unwrap();
        assert!(outcome.is_err());
        assert!(std::env::var_os("CARGO_PKG_NAME").is_some());
    }
}
