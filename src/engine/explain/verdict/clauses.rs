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
    /// The clauses that together rule out the pairs, the most telling first.
    pub blamed: Vec<Blame>,
}

/// A clause that rules out pairs.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Blame {
    /// Its place in the table's `clauses`.
    pub clause: usize,
    /// All the pairs, if it fails for all. Otherwise those that no clause before it is blamed for.
    pub pairs: usize,
}

/// The slots that a job picks out by what they are, whatever their size and their own policy.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Selection {
    /// The job's clauses that rule out the other slots.
    pub by: Vec<String>,
    /// The first of the slots.
    pub example: String,
    /// What stops them.
    pub requirements: ClauseTable,
}

/// Devices, such as GPUs, of which no slot has enough that meet the job's `Require<resource>`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct DeviceShortage {
    /// Such as `GPUs`.
    pub resource: String,
    pub asked: f64,
    /// How many devices were looked at.
    pub devices: usize,
    /// The most that suit the job in one slot.
    pub most_suitable: usize,
    /// The clauses of `Require<resource>` against the devices, unless all suit the job.
    pub requirements: Option<ClauseTable>,
}

/// The pairs that a table counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Population {
    /// All slots but dynamic ones, each as if nothing ran on it.
    EmptySlots,
    /// Those of them that the job selects.
    SelectedSlots,
    /// Their devices, such as GPUs.
    Devices,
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
    /// What it reads that is missing wherever it was undefined.
    pub missing: Vec<Missing>,
    pub nearest: Option<NearMiss>,
    /// Why it is an error, if that is for comparing a number with a string.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub type_error: Option<TypeError>,
    /// It reads the clock or the machine's state, so its result may change by itself.
    pub varies: bool,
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

/// The two sides of a comparison, as written.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct TypeError {
    pub number: String,
    pub string: String,
    /// The string's value, if it is the name of a constant.
    pub value: Option<String>,
}

impl Clause {
    /// The pairs for which it is not true.
    pub(crate) fn refused(&self) -> usize {
        self.failed + self.undefined + self.errors
    }
}

/// A value that an attribute has.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Seen {
    pub side: Side,
    pub attribute: String,
    pub value: String,
}
