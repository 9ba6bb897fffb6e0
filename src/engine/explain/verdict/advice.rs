//! What would get an idle job a slot.

use serde::Serialize;

/// Something that has been tried, and helps.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Remedy {
    pub audience: Audience,
    /// All of these together.
    pub changes: Vec<Change>,
    /// The changes to the job, as its owner makes them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub submit_file: Vec<Edit>,
    pub effect: Effect,
}

/// Who can make a change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Audience {
    Owner,
    Administrator,
}

/// One thing to change.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Change {
    /// Give the job's attribute this expression.
    JobAttribute { attribute: String, value: String },
    /// Take clauses out of the job's `Requirements`, which leaves `requirements`.
    DropClauses { clauses: Vec<String>, requirements: String },
    /// Set a knob of the negotiator.
    Knob { knob: String, value: String },
    /// Raise a submitter's ceiling.
    Ceiling { submitter: String, ceiling: i64 },
}

/// A change to a submit file.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Edit {
    /// Write the line `command = value`.
    Set { command: String, value: String },
    /// Delete the command's line.
    Remove { command: String },
    /// Take a clause out of the command's expression.
    DropClause { command: String, clause: String },
    /// Write one clause of the command's expression otherwise.
    ReplaceClause { command: String, clause: String, with: String },
}

/// What a remedy was seen to do.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Effect {
    /// With the changes, this free slot passes every test, and its startd has what the job asks for.
    Matches { slot: String },
    /// The same if nothing ran on this slot, and shares aside.
    Fits { slot: String },
}
