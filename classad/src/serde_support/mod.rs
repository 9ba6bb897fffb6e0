//! Ads, expressions and values in serde's data model, laid out as in HTCondor's JSON.

mod deserialize;
mod serialize;

/// What stands around an expression, to tell it from a string.
const EXPRESSION_START: &str = "/Expr(";
const EXPRESSION_END: &str = ")/";
