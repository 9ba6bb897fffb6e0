//! The subcommands that work on a pool from outside the daemon.
//!
//! Each gets the pool as an `image`, from its daemons or from a folder. Those that negotiate give the image to the
//! `model`, which plays the collector, schedds and startds for the daemon's own cycle.

pub mod check;
pub mod demand;
pub mod image;
mod machines;
mod model;
pub mod shadow;
pub mod simulate;
pub mod snapshot;
pub mod submit_file;
