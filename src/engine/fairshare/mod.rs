//! Who gets how much?
//!
//! The [`Accountant`] remembers what everybody has used. At the start of a cycle it opens a [`Ledger`];
//! [`share_out`] divides the pool among groups and submitters by that ledger, giving each submitter ad *turns* on a
//! [`Market`]; at the end the accountant takes the ledger back.
//!
//! A *round* serves a list of *seats* (submitter ads) under one cap. It is a series of *spins*, each of which cuts
//! the *pie* (the weight on offer) into *limits* and gives every seat one turn.
//!
//! The arithmetic keeps stock's order of operations and its roundings: a limit one bit lower can cost a slot.
//! `exact` is the alternative to it, which `NEGOTIATOR_EXACT_SHARES` chooses.

mod accountant;
mod exact;
mod groups;
mod journal;
mod ledger;
mod market;
mod number;
mod round;
mod settings;
mod sharing;
#[cfg(test)]
#[path = "../../../tests/unit/engine/fairshare/tests.rs"]
mod tests;
mod turn;

pub use accountant::{Accountant, Field, Lease, LeaseError, Notes, Record};
pub use groups::{DEFAULT_SORT_EXPRESSION, GroupSettings, GroupStatus, GroupTree, IgnoredGroup, Quota, ROOT};
pub use journal::{Damage, Header, Journal, Loss};
pub use ledger::{Charge, GroupStanding, Ledger};
pub use market::{Entitlement, GroupPass, Market, Seat, TimeUsed, TurnEnd};
pub use number::General;
pub use settings::Settings;
pub use sharing::{PoolSize, Statistics};
pub use turn::{AttemptKind, Turn};

use crate::pool::Submitter;
use round::Cap;
use sharing::Sharing;

/// Runs all of a cycle's negotiation. `context` is for `GROUP_SORT_EXPR`.
pub fn share_out(
    pool: &PoolSize,
    submitters: &[Submitter],
    ledger: &mut Ledger,
    context: &dyn classad::Context,
    market: &mut impl Market,
) -> Statistics {
    let mut sharing = Sharing::new(pool, submitters, ledger, market);
    let mut entries = sharing.entries();
    if sharing.settings.exact_shares {
        exact::serve(&mut sharing, entries, context);
    } else if sharing.settings.groups.in_force() {
        groups::serve(&mut sharing, entries, context);
    } else {
        sharing.serve(&mut entries, Cap::NONE);
    }
    sharing.statistics
}
