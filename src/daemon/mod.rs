//! The long-running process: timers, signals, served commands, logs and the state file.

pub mod accountant_file;
pub mod log;
pub mod userprio;
