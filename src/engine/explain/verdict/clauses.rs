//! How the clauses of `Requirements` came out.

use serde::Serialize;

/// Pairs of a slot and a job, going through the clauses of both `Requirements`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ClauseTable {
    pub over: Population,
    /// How many went in.
    pub total: usize,
    pub clauses: Vec<Clause>,
    /// The clauses that are not listed, because there are too many.
    pub omitted: usize,
    /// The place in `clauses` of the one most to blame.
    pub culprit: Option<usize>,
}

/// The pairs that a table counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Population {
    /// All slots but dynamic ones, each as if nothing ran on it.
    EmptySlots,
    /// The slots that nobody held at that moment.
    FreeSlots,
    /// The cycle's requests, against one slot.
    Requests,
}

/// One of the two ads of a match.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Job,
    Slot,
}

/// One operand of the `&&`s in a `Requirements`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Clause {
    /// Whose it is.
    pub side: Side,
    /// The attribute in which it is written, such as `Start`.
    pub attribute: String,
    pub text: String,
    /// The pairs that have the clause, by result.
    pub passed: usize,
    pub failed: usize,
    pub undefined: usize,
    pub errors: usize,
    /// The pairs that passed this clause and all above it.
    pub left: usize,
    /// What it reads and nobody defines, where it was undefined.
    pub missing: Vec<Missing>,
    pub nearest: Option<NearMiss>,
    /// The commonest values of what it reads, where it was not true.
    pub values: Vec<Seen>,
}

/// An attribute that an ad lacks.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Missing {
    pub side: Side,
    pub attribute: String,
}

/// The closest that a comparison of two numbers came to holding.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct NearMiss {
    /// The slot's attribute, if it stands alone on its side.
    pub attribute: Option<String>,
    /// The job's side.
    pub asked: f64,
    /// The slot's side.
    pub offered: f64,
    pub slot: String,
}

/// A value that an attribute has.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Seen {
    pub side: Side,
    pub attribute: String,
    pub value: String,
}
