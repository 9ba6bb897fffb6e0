//! A cycle from the side of a slot, a submitter, a group or the pool.

use serde::{Deserialize, Serialize, Serializer};

use super::{
    ClauseTable, GroupShare, InSubpool, MatchedJob, Quota, RestrictionCategory, Share, SlotRestriction, Standing,
    Tally, UserShare,
};
use crate::explain::JobId;
use crate::plan::Overstay;

/// What became of a slot.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct SlotVerdict {
    pub slot: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subpool: Option<String>,
    /// `State`, as the last cycle saw it.
    pub state: Option<String>,
    pub occupant: Option<String>,
    pub is_draining: bool,
    /// Why it was not on the list, if it was not.
    pub trimmed: Option<Standing>,
    /// Why an opt-in policy kept it back at the end of the last cycle.
    #[serde(rename = "hold", skip_serializing_if = "Option::is_none")]
    pub restriction: Option<SlotRestriction>,
    /// How often the last cycle matched it.
    pub matches: usize,
    /// Its latest match that is remembered.
    pub last_match: Option<MatchedJob>,
    /// The pool's idle jobs.
    pub idle_jobs: i64,
    /// How it stood toward the last cycle's requests, up to some thousands.
    pub requests: Vec<Tally>,
    pub requirements: Option<ClauseTable>,
}

/// A kind of cause, for counting.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum Category {
    NoSlots,
    NeverFits,
    NotYet,
    Busy,
    /// A partitionable slot has had its one match, or was charged whole.
    NextCycle,
    /// `NeverFits`, `Busy` or `SlotUnusable`; it has not been worked out which.
    NoFreeSlotFits,
    /// Draining, unreachable, without claim ids or with a broken consumption policy.
    SlotUnusable,
    /// A policy restricts the free slots that fit.
    Restricted(RestrictionCategory),
    /// There will be room without waking another machine.
    AwaitsRoom,
    ConcurrencyLimit,
    Share,
    Ceiling,
    GroupQuota,
    #[serde(rename = "too_costly")]
    TooSlow,
    OutOfTime,
    ScheddFailed,
    NotOffered,
    /// Their schedd offered only the jobs ahead of them, which got no slot.
    BehindOthers,
    NotReached,
}

/// Every category is one word in JSON, that of a restriction too.
impl Serialize for Category {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Restricted(category) => category.serialize(serializer),
            derived => Self::serialize(derived, serializer),
        }
    }
}

/// The jobs that stayed idle for one kind of cause.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Idle {
    pub cause: Category,
    pub jobs: i64,
    /// The submitter with the most of them.
    pub submitter: String,
    /// One of its jobs, if any was offered.
    pub example: Option<JobId>,
}

/// What the last cycle did for some submitters.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Progress {
    /// As their ads said at the start.
    pub idle_jobs: i64,
    pub running_jobs: i64,
    pub matches: i64,
    /// The rest, largest cause first.
    pub idle: Vec<Idle>,
}

/// Why a submitter gets what it gets.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct UserVerdict {
    pub submitter: String,
    pub priority: f64,
    /// The weight that it held at the end.
    pub usage: f64,
    pub floor: i64,
    pub ceiling: Option<i64>,
    pub share: Option<Share>,
    pub quota: Option<Quota>,
    /// Those in which it holds slots or has a share.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subpools: Vec<InSubpool<UserShare>>,
    #[serde(flatten)]
    pub progress: Progress,
}

/// Why a group gets what it gets.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct GroupVerdict {
    /// With its descendants.
    pub quota: Quota,
    /// Without them, if it has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub own: Option<Quota>,
    /// Its descendants, depth first, each with its own descendants.
    pub subgroups: Vec<Quota>,
    /// Its figures in each subpool. Those above are their sums.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subpools: Vec<InSubpool<GroupShare>>,
    /// Of its own and its descendants' submitters.
    #[serde(flatten)]
    pub progress: Progress,
}

/// The last cycle in sum.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PoolVerdict {
    pub slots: usize,
    #[serde(flatten)]
    pub progress: Progress,
    /// The distinct requests that were tried.
    pub autoclusters: usize,
    /// The attributes that add most to that number.
    pub splitters: Vec<Splitter>,
    /// What opt-in policies keep back.
    #[serde(rename = "holds", skip_serializing_if = "Vec::is_empty")]
    pub restrictions: Vec<SlotRestriction>,
    /// The jobs that run on past their limit, or past the time for which they were backfilled.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overstays: Vec<Overstay>,
}

/// A job attribute that splits jobs into autoclusters.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Splitter {
    pub attribute: String,
    /// Its distinct values.
    pub values: usize,
    /// How many autoclusters there would be if all jobs agreed in it.
    pub autoclusters_without: usize,
}
