//! Who gets how much?
//!
//! The [`Accountant`] remembers what everybody has used. At the start of a cycle it opens the [`Accounts`].
//! [`share_out`] divides the pool among groups and submitters by those, and has a [`Matchmaker`] take each submitter's
//! turns. At the end the accountant takes the accounts back.
//!
//! A *round* serves a list of submitter ads under one cap. It is a series of *spins*, each of which divides the *pie*
//! (the weight to be handed out) and gives every ad one *turn*. A turn is bound by its
//! [`TurnLimits`](crate::pool::TurnLimits), and ends with a [`Stop`].
//!
//! There are two arithmetics. `round` and `groups` keep stock's order of operations and its roundings, since a limit
//! one bit lower can cost a slot. `exact` is the alternative, which `NEGOTIATOR_EXACT_SHARES` chooses.

mod accountant;
mod accounts;
mod average;
mod exact;
mod groups;
mod journal;
mod matchmaker;
mod maximum;
mod number;
mod priority_scale;
mod round;
mod seats;
mod settings;
mod shares;
mod sharing;
mod subpools;
#[cfg(test)]
#[path = "../../../tests/unit/engine/fairshare/tests.rs"]
mod tests;
mod turn;

pub(crate) use accountant::SubpoolSlots;
pub use accountant::{Accountant, CustomerRecord, Field, Lease, LeaseError, MIN_PRIORITY, Notes};
pub use accounts::{Accounts, CeilingSource, Charge, GroupFigures, PendingCharge};
pub use groups::{
    DEFAULT_SORT_EXPRESSION, GroupLimits, GroupSettings, GroupSkip, GroupStart, GroupStatus, GroupTree, IgnoredGroup,
    Quota, ROOT,
};
pub use journal::{Damage, Header, Journal, Loss};
pub use matchmaker::{Entitlement, JobPriorities, Matchmaker, QueueId, Stop, TimeUsed};
pub use number::General;
pub use priority_scale::PriorityScale;
pub(crate) use seats::give_seats;
pub use settings::{Accounting, Settings, SubpoolRules};
pub use shares::{GroupShare, Shares, Statistics, SubmitterShare};
pub use sharing::PoolSize;
pub(crate) use subpools::PoolAccounts;
pub use turn::Turn;

use crate::pool::{IdVec, Submitter, SubmitterId};
use round::Cap;
use sharing::Sharing;

/// Runs all of a cycle's negotiation. `cx` is for `GROUP_SORT_EXPR` and the submitters' ads.
pub fn share_out(
    pool: &PoolSize,
    submitters: &IdVec<SubmitterId, Submitter>,
    accounts: &mut Accounts,
    cx: &dyn classad::Context,
    matchmaker: &mut dyn Matchmaker,
) -> Shares {
    accounts.holds_bounds_exactly = matchmaker.is_provisional();
    let mut sharing = Sharing::new(pool, submitters, accounts, cx, matchmaker);
    let mut entries = sharing.entries();
    if sharing.settings.exact_shares {
        exact::serve(&mut sharing, entries);
    } else if sharing.settings.groups.in_force() {
        groups::serve(&mut sharing, entries);
    } else {
        sharing.serve(&mut entries, Cap::NONE);
    }
    sharing.finish()
}
