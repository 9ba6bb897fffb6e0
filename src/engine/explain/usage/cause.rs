//! Why a core or a GPU runs no job.

use serde::de::value::{Error, StrDeserializer};
use serde::{Deserialize, Serialize};

use crate::explain::Category;
use crate::fairshare::Stop;
use crate::pool::RestrictionCategory;

/// Each idle core and GPU has exactly one of these.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IdleCause {
    NoDemand,
    JobsFitNowhere,
    JobsFitElsewhere,
    StrandedWithoutMemory,
    StrandedWithoutCores,
    StrandedOther,
    Quota,
    Ceiling,
    Share,
    Limit,
    Reservation,
    Draining,
    Owner,
    Asleep,
    ClaimedIdle,
    Matched,
    NotNegotiated,
    Unusable,
    /// Also one that a later release has stored.
    #[serde(other)]
    Unknown,
}

impl IdleCause {
    /// Every cause.
    pub const ALL: [Self; 19] = [
        Self::NoDemand,
        Self::JobsFitNowhere,
        Self::JobsFitElsewhere,
        Self::StrandedWithoutMemory,
        Self::StrandedWithoutCores,
        Self::StrandedOther,
        Self::Quota,
        Self::Ceiling,
        Self::Share,
        Self::Limit,
        Self::Reservation,
        Self::Draining,
        Self::Owner,
        Self::Asleep,
        Self::ClaimedIdle,
        Self::Matched,
        Self::NotNegotiated,
        Self::Unusable,
        Self::Unknown,
    ];

    /// Its name in JSON, in metrics and in the history.
    pub fn label(self) -> String {
        crate::words::label(self)
    }

    /// The one with this label.
    pub fn of_label(label: &str) -> Self {
        Self::deserialize(StrDeserializer::<Error>::new(label)).unwrap_or(Self::Unknown)
    }

    /// Completes "It was idle because".
    pub fn words(self) -> &'static str {
        match self {
            Self::NoDemand => "no job asked for it",
            Self::JobsFitNowhere => "the waiting jobs fit no slot",
            Self::JobsFitElsewhere => "the waiting jobs fit only other slots",
            Self::StrandedWithoutMemory => "its slot had too little memory left",
            Self::StrandedWithoutCores => "its slot had too few cores left",
            Self::StrandedOther => "its slot had too little else left, such as GPUs or disk",
            Self::Quota => "the waiting jobs' group was at its quota",
            Self::Ceiling => "the waiting jobs' user was at a ceiling",
            Self::Share => "the waiting jobs' user had used up a fair share",
            Self::Limit => "the waiting jobs were at a concurrency limit",
            Self::Reservation => "it was reserved",
            Self::Draining => "its machine was draining or shutting down",
            Self::Owner => "its machine's owner or START policy kept jobs away",
            Self::Asleep => "its machine was asleep",
            Self::ClaimedIdle => "a schedd had claimed it, and ran no job on it",
            Self::Matched => "a match was on its way, or due in the next cycle",
            Self::NotNegotiated => "the waiting jobs were not offered, or the cycle did not reach them",
            Self::Unusable => "its slot could not be claimed",
            Self::Unknown => "the negotiator cannot tell why",
        }
    }

    /// For capacity that jobs of this category would take, were it not for what stops them.
    pub(super) fn of_stopped_jobs(category: Category) -> Self {
        match category {
            Category::GroupQuota => Self::Quota,
            Category::Ceiling => Self::Ceiling,
            Category::Share => Self::Share,
            Category::ConcurrencyLimit => Self::Limit,
            Category::NextCycle => Self::Matched,
            Category::Restricted(RestrictionCategory::FailedMatches) => Self::Unusable,
            Category::OutOfTime
            | Category::ScheddFailed
            | Category::NotOffered
            | Category::BehindOthers
            | Category::NotReached => Self::NotNegotiated,
            _ => Self::Unknown,
        }
    }

    /// For capacity that a submitter's jobs fit, and did not get because of this.
    pub(super) fn of_stop(stop: Stop) -> Self {
        match stop {
            Stop::GroupQuota { .. } => Self::Quota,
            Stop::Ceiling { .. } => Self::Ceiling,
            Stop::Share { .. } => Self::Share,
            Stop::OutOfTime | Stop::ScheddFailed | Stop::NotReached => Self::NotNegotiated,
            Stop::OutOfRequests => Self::Unknown,
        }
    }

    /// For capacity that is known not to suit jobs of this category.
    pub(super) fn of_unsuited_jobs(category: Category) -> Self {
        match category {
            Category::NeverFits | Category::NotYet | Category::NoSlots => Self::JobsFitNowhere,
            Category::NoFreeSlotFits | Category::TooSlow => Self::Unknown,
            _ => Self::JobsFitElsewhere,
        }
    }
}
