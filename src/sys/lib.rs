//! What the program and `cedar` need of the operating system. All `unsafe` code is in the module `os`.

mod os;
mod sync;
pub mod time;

#[cfg(test)]
#[allow(dead_code, reason = "shared with the tests of another crate")]
#[path = "../../tests/support/child.rs"]
mod child;

pub use os::*;
pub use sync::lock;
