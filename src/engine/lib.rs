//! Decides a negotiation cycle. Nothing here touches a socket, a file, a clock or configuration text.

pub mod claims;
pub mod cycle;
pub mod explain;
pub mod fairshare;
pub mod matching;
mod pending;
pub mod plan;
pub mod policies;
pub mod pool;
pub mod words;

// The program's tests share these helpers, and know this crate by that name.
#[cfg(test)]
extern crate self as engine;
#[cfg(test)]
#[allow(dead_code, reason = "shared with the tests of another crate")]
#[path = "../../tests/support/random_pools.rs"]
mod random_pools;
#[cfg(test)]
#[allow(dead_code, reason = "shared with the tests of another crate")]
#[path = "../../tests/support/accounts.rs"]
mod test_accounts;
