//! HTCondor's ClassAd language: parsing, evaluation, matching and file forms.
//!
//! An [`Ad`] is a set of named expressions. Two ads match if the `Requirements` of each is true with the other as
//! its `TARGET`. Results are those of HTCondor 25.14's daemons, oddities included.
//!
//! ```
//! use classad::{Ad, At, Expr, Value};
//!
//! let mut slot = Ad::new();
//! slot.set("Memory", 4096);
//!
//! let mut job = Ad::new();
//! job.set("RequestMemory", 1024);
//! job.set("Requirements", Expr::parse("TARGET.Memory >= RequestMemory")?);
//!
//! assert_eq!(job.evaluate("Requirements", Some(&slot), &At(0)), Value::Boolean(true));
//! assert_eq!(job.evaluate("Requirements", None, &At(0)), Value::Undefined);
//! # Ok::<(), classad::ParseError>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | read or write one ad | `FromStr`, `Display` and serde on [`Ad`] |
//! | read or write many | [`forms::Reader`], [`forms::read`], [`forms::write`] |
//! | match two ads | [`matches()`] |
//! | look into an expression | [`Expr::node`], [`Expr::walk`], [`Expr::references`] |
//!
//! Input need not be trusted: depth, steps, string growth and back-tracking are all bounded.

#![warn(missing_docs)]

mod ad;
mod attribute;
mod calendar;
mod context;
mod eval;
mod expr;
mod flatten;
pub mod forms;
mod functions;
mod interner;
mod long_list;
mod matching;
mod name;
mod operators;
mod parse;
mod record_call;
mod references;
mod serde_support;
mod specialize;
mod stack;
mod table;
mod unparse;
mod user_map;
mod value;
mod walk;

pub use ad::Ad;
pub use attribute::Attribute;
pub use context::{At, Context, FREE_STEPS, SystemClock};
pub use eval::{evaluate, evaluate_as_right};
pub use expr::Expr;
pub use flatten::flatten;
pub use functions::Function;
pub use interner::Interner;
pub use matching::{matches, matches_in};
pub use name::{AsName, Name};
pub use operators::{BinaryOp, UnaryOp};
pub use parse::{Elvis, ParseError};
pub use record_call::{RecordCall, RecordsRead};
pub use references::{Reference, Scope};
pub use specialize::{Residual, specialize, specialize_with};
pub use user_map::{MapKeys, MapRuleError, UserMap, UserMapProblem};
pub use value::{Text, Value};
pub use walk::Node;

/// Runs the README's examples.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
