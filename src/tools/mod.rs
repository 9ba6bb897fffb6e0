//! The subcommands that work on a pool from outside the daemon.

pub mod check;
pub mod shadow;
pub mod simulate;
pub mod snapshot;
