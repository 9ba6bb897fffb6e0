//! A drop-in replacement for HTCondor's `condor_negotiator`.

pub mod cli;
pub mod config;
pub mod daemon;
mod tools;

#[cfg(test)]
#[path = "../tests/support/child.rs"]
mod child;
#[cfg(test)]
#[path = "../tests/support/open_security.rs"]
mod open_security;
#[cfg(test)]
#[allow(dead_code, reason = "shared with the tests of another crate")]
#[path = "../tests/support/random_pools.rs"]
mod random_pools;
#[cfg(test)]
#[allow(dead_code, reason = "shared with the tests of another crate")]
#[path = "../tests/support/accounts.rs"]
mod test_accounts;
#[cfg(test)]
#[path = "../tests/support/warnings.rs"]
mod warnings;

// Whole cycles and their explanations are tested here, since they start from configuration text.
#[cfg(test)]
#[path = "../tests/unit/cycle/mod.rs"]
mod cycle_tests;
#[cfg(test)]
#[path = "../tests/unit/explain/mod.rs"]
mod explain_tests;
