//! The two calls of `libmunge`. Both wait for `munged`.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null_mut;

use nix::libc::{free, gid_t, uid_t};
use nix::unistd::Uid;

super::library::library! {
    "libmunge.so.2";
    fn munge_encode(*mut *mut c_char, *mut c_void, *const c_void, c_int) -> c_int;
    fn munge_decode(*const c_char, *mut c_void, *mut *mut c_void, *mut c_int, *mut uid_t, *mut gid_t) -> c_int;
    fn munge_strerror(c_int) -> *const c_char;
}

fn check(library: &Library, code: c_int) -> Result<(), String> {
    if code == 0 {
        return Ok(());
    }
    // SAFETY: it gives a static string for every code.
    Err(format!("munged: {}", unsafe { CStr::from_ptr((library.munge_strerror)(code)) }.to_string_lossy()))
}

/// A credential that proves our effective user.
pub fn encode(payload: &[u8; 24]) -> Result<Vec<u8>, String> {
    let library = Library::get()?;
    let mut credential = null_mut();
    // SAFETY: the payload has that length. On success the credential is a C string that is ours to free.
    unsafe {
        check(library, (library.munge_encode)(&mut credential, null_mut(), payload.as_ptr().cast(), 24))?;
        let copy = CStr::from_ptr(credential).to_bytes().to_vec();
        free(credential.cast());
        Ok(copy)
    }
}

/// The user that a credential proves.
pub fn decode(credential: &str) -> Result<Uid, String> {
    let library = Library::get()?;
    let credential = CString::new(credential).map_err(|error| error.to_string())?;
    let mut uid = uid_t::MAX;
    // SAFETY: the credential is a C string, and null asks for none of the other results.
    let code = unsafe {
        (library.munge_decode)(credential.as_ptr(), null_mut(), null_mut(), null_mut(), &mut uid, null_mut())
    };
    check(library, code).map(|()| Uid::from_raw(uid))
}
