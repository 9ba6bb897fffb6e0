//! The two answers that a request can get.

use std::fmt;
use std::sync::Arc;

use classad::Ad;

use super::{ClaimId, Hold, Slot, Wait};

/// A slot given to a request.
#[derive(Debug, Clone)]
pub struct Match {
    /// The slot as fetched.
    pub slot: Arc<Slot>,
    /// The ad for the schedd: the slot as it stands, with the negotiator's attributes. Private ones must be left out.
    pub ad: Ad,
    /// `None` for a slot that is offline or wants no claiming; the schedd is then sent `null`.
    pub claim: Option<ClaimId>,
    /// The claims of the dynamic slots that make way for this match.
    pub preempted: Vec<ClaimId>,
}

/// Why a request got no (further) match. Its `Display` is stock's wording, and then what opt-in knobs add.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Rejection {
    /// The concurrency limits that stood in the way, in lower case and sorted.
    pub concurrency_limits: Vec<String>,
    /// A claimed slot would have done, but `PREEMPTION_REQUIREMENTS` refused.
    pub preemption_policy: bool,
    /// A slot would have done, but the submitter's share could not pay for it.
    pub submitter_limit: bool,
    /// A slot would have done, but an opt-in policy holds it back. Of several holds this is the greatest.
    pub hold: Option<Arc<Hold>>,
    /// What `NEGOTIATOR_RESERVE_AFTER` does for the request.
    pub wait: Option<Box<Wait>>,
    /// A short explanation to follow stock's wording, with `NEGOTIATOR_EXPLAIN_REJECTIONS`.
    pub hint: Option<Box<str>>,
}

impl Rejection {
    /// For a request whose expressions were cut off before a slot was found.
    pub fn too_costly() -> Self {
        Self { hint: Some("the job's expressions take too long to evaluate".into()), ..Self::default() }
    }

    /// The reason without the names of limits, as the diagnostic ad carries it.
    pub fn reason(&self) -> &'static str {
        if !self.concurrency_limits.is_empty() {
            "concurrency limit reached"
        } else if self.preemption_policy {
            "PREEMPTION_REQUIREMENTS == False"
        } else if self.submitter_limit {
            "submitter limit exceeded"
        } else {
            "no match found"
        }
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.concurrency_limits.is_empty() {
            f.write_str(self.reason())?;
        } else {
            write!(f, "concurrency limit {} reached", self.concurrency_limits.join(", "))?;
        }
        let addition = match (self.wait.as_deref(), &self.hold, &self.hint) {
            (Some(Wait::Reserved(own)), ..) => format!("{} is reserved for this job", own.slot),
            (_, Some(hold), _) => hold.to_string(),
            (.., Some(hint)) => hint.to_string(),
            _ => return Ok(()),
        };
        // A schedd cuts the reason at the first `|`.
        write!(f, ": {}", addition.replace(|c: char| c == '|' || c.is_control(), " "))
    }
}
