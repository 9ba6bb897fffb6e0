//! Tests of the built program. They share one binary, since linking is slow.

mod config;
mod demand;
mod eval;
mod manual;
mod simulate;
mod terminal;
