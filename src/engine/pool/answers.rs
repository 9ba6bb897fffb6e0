//! The two answers that a schedd can get for a request.

use std::fmt;
use std::sync::Arc;

use classad::Ad;
use serde::Serialize;

use super::{ClaimId, Refusal, Slot, SlotRestriction, Wait};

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

/// Why a request got no (further) match: the sum of its [`Refusal`]s, as far as a schedd is told of them.
///
/// Its `Display` is stock's wording, and then what only this negotiator has to add.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Rejection {
    /// The concurrency limits that stood in the way, in lower case and sorted.
    pub concurrency_limits: Vec<String>,
    /// A claimed slot would have done, but `PREEMPTION_REQUIREMENTS` refused.
    pub preemption_policy: bool,
    /// A slot would have done, but the submitter's share could not pay for it.
    pub submitter_limit: bool,
    /// The job's expressions were cut off before a slot was found.
    #[serde(rename = "too_costly")]
    pub too_slow: bool,
    /// A slot would have done, but a policy restricts it. Of several restrictions this is the greatest.
    pub restriction: Option<Arc<SlotRestriction>>,
    /// What a policy does for the request while it waits.
    pub wait: Option<Box<Wait>>,
    /// A short explanation to follow stock's wording, with `NEGOTIATOR_EXPLAIN_REJECTIONS`.
    pub hint: Option<Box<str>>,
}

impl From<Refusal> for Rejection {
    fn from(refusal: Refusal) -> Self {
        let mut rejection = Self::default();
        rejection.add(&refusal);
        rejection
    }
}

impl Rejection {
    /// Whether a rejection tells of this refusal. For all others it says `no match found`.
    pub(crate) fn tells_of(refusal: &Refusal) -> bool {
        Self::default().add(refusal)
    }

    /// Takes in why one more slot was refused, and returns whether that is something that it tells of.
    pub fn add(&mut self, refusal: &Refusal) -> bool {
        match refusal {
            Refusal::PreemptionRequirements => self.preemption_policy = true,
            Refusal::SubmitterLimit { .. } => self.submitter_limit = true,
            Refusal::TooSlow => self.too_slow = true,
            Refusal::Restricted(restriction) => {
                self.restriction = self.restriction.take().max(Some(Arc::clone(restriction)));
            }
            Refusal::ConcurrencyLimit(limit) => {
                if let Err(position) = self.concurrency_limits.binary_search(&limit.name) {
                    self.concurrency_limits.insert(position, limit.name.clone());
                }
            }
            _ => return false,
        }
        true
    }

    /// Takes in the same request's rejection in another subpool.
    pub(crate) fn merge(&mut self, other: &Self) {
        self.concurrency_limits.extend(other.concurrency_limits.iter().cloned());
        self.concurrency_limits.sort_unstable();
        self.concurrency_limits.dedup();
        self.preemption_policy |= other.preemption_policy;
        self.submitter_limit |= other.submitter_limit;
        self.too_slow |= other.too_slow;
        self.restriction = self.restriction.take().max(other.restriction.clone());
        self.wait = self.wait.take().or_else(|| other.wait.clone());
        self.hint = self.hint.take().or_else(|| other.hint.clone());
    }

    /// The restriction that refused the request before any slot was looked at.
    pub(crate) fn restriction_of_request(&self) -> Option<&SlotRestriction> {
        self.restriction.as_deref().filter(|restriction| restriction.is_for_all_slots())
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

    fn addition(&self) -> Option<String> {
        if let Some(Wait::Reserved(own)) = self.wait.as_deref() {
            Some(format!("{} is reserved for this job", own.slot))
        } else if let Some(restriction) = &self.restriction {
            Some(restriction.to_string())
        } else if self.too_slow {
            Some("the job's expressions take too long to evaluate".into())
        } else {
            self.hint.as_deref().map(str::to_owned)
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
        match self.addition() {
            // A schedd cuts the reason at the first `|`.
            Some(addition) => write!(f, ": {}", addition.replace(|c: char| c == '|' || c.is_control(), " ")),
            None => Ok(()),
        }
    }
}
