//! Which slot for this request?
//!
//! An [`Offer`] is a slot as it stands in this cycle, and a [`Bid`] a request as it stands for one attempt.
//! `judge` and `rank` state the rules on one pair with the plain evaluator. `index` evaluates clauses and ranks over
//! all offers at once, and `search` uses that to put only a few pairs before the judge.

mod bid;
mod carried;
mod consumption;
mod environment;
mod eviction;
mod examine;
mod index;
mod judge;
mod limits;
mod mark;
mod matcher;
mod maximum;
mod offer;
mod policy;
mod rank;
pub mod room;
mod search;
mod steps;
#[cfg(test)]
#[path = "../../../tests/unit/engine/matching/tests/mod.rs"]
mod tests;
mod tiers;

pub use bid::{Bid, Bidder};
pub use carried::Carried;
pub use consumption::has_consumption_policy;
pub use environment::{Environment, GROUP_USAGE, SUBMITTER_USAGE, USER_USAGE, Usage, UserMaps, usage_call};
pub use examine::{Finding, Flaw, LimitUse, Obstacle, Ranking, as_consumed};
pub use judge::{Budget, Candidate, Kind};
pub use limits::{LimitCounts, LimitMaxima};
pub use mark::{Mark, Readiness};
pub use matcher::{Choice, Matcher, Sale};
pub use offer::{Offer, Standing, charged_weight};
pub use policy::Policy;
pub use search::Search;
