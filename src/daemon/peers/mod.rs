//! The conversations with the pool's other daemons.

pub mod ask;
pub mod collector;
pub mod locate;
pub mod master;
pub mod publish;
pub mod queue;
pub mod schedd;
mod startd;
