//! Which slot for this request?
//!
//! The `Matcher` holds the slot list: a `ListedSlot` for each slot, as it stands in this cycle. `judge` and `rank`
//! state the rules for one slot and one [`PreparedRequest`], with the plain evaluator. `index` evaluates clauses and
//! ranks over all slots at once, and `search` uses that to put only a few slots before the judge. `commit` changes the
//! list once a match is made.

mod commit;
mod concurrency_limits;
mod consumption;
mod cost;
mod environment;
mod estimates;
mod evictable;
mod eviction;
mod examine;
mod folded;
mod index;
mod judge;
mod kept;
mod listed_slot;
mod mark;
mod matcher;
mod prospects;
mod rank;
mod repeat;
mod request;
mod search;
mod section;
mod settings;
mod slow_clauses;
mod steps;
#[cfg(test)]
#[path = "../../../tests/unit/engine/matching/tests/mod.rs"]
mod tests;
mod tiers;
mod widen;

pub use concurrency_limits::{LimitCounts, LimitMaxima};
pub(crate) use consumption::as_consumed;
pub use consumption::has_consumption_policy;
pub(crate) use environment::{Draw, GROUP_USAGE, LiveUsage, SUBMITTER_USAGE, USER_USAGE, usage_call};
pub use environment::{Environment, ExpressionSettings, UserMaps};
pub use judge::MatchKind;
pub(crate) use kept::KeptIndex;
pub(crate) use listed_slot::{AccountAttributes, ListedSlot, UNKNOWABLE};
pub(crate) use mark::Mark;
pub use mark::{Guesses, KeptRoom, Readiness};
pub(crate) use matcher::{Choice, Matcher};
pub(crate) use prospects::{Preference, Prospect, Prospects};
pub use rank::Key;
pub use request::PreparedRequest;
pub(crate) use request::Requester;
pub(crate) use search::Search;
pub use settings::Settings;
pub use slow_clauses::SlowClause;
