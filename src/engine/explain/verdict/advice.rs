//! What would get an idle job a slot.

use serde::Serialize;

/// Something that would help.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Remedy {
    /// All of these together.
    pub changes: Vec<Change>,
    pub effect: Effect,
}

/// One thing to change.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Change {
    /// Give the job's attribute this value.
    JobAttribute { attribute: String, value: String },
    /// Take clauses out of the job's `Requirements`, which leaves `requirements`.
    DropClauses { clauses: Vec<String>, requirements: String },
    /// Set a knob of the negotiator.
    Knob { knob: String, value: String },
    /// Raise a submitter's ceiling.
    Ceiling { submitter: String, ceiling: i64 },
    /// Lower a submitter's priority factor.
    PriorityFactor { submitter: String },
}

/// What a remedy is known to do.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Effect {
    /// The attempt was repeated with the changes, and this slot passed every test.
    Matches { slot: String },
    /// This slot would then fit, but it may be in use or beyond the submitter's share.
    Fits { slot: String },
    /// It removes this cause; shares were not worked out again.
    Untried,
}
