//! The conversations with the pool's other daemons.

pub mod collector;
pub mod master;
pub mod publish;
pub mod schedd;
mod startd;
#[cfg(test)]
pub(crate) mod testing;
