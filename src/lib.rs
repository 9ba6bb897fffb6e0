//! A drop-in replacement for HTCondor's `condor_negotiator`.

pub mod pool;
pub mod sys;
