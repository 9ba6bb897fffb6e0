//! Models of the daemons that a negotiator talks to, so that the real cycle can run on an image of a pool.
//!
//! One cycle needs the `collector` and the `schedd`s. Playing on in time needs the `startd`s too.

pub mod collector;
pub mod negotiator;
pub mod schedd;
pub mod startd;
pub mod time;
