//! State that threads share.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks it even if another thread panicked while holding it: one failed command must not stop all later ones.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
