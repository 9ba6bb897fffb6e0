//! The turns in which the jobs of timed reservations take their seats. No share, ceiling or quota binds those, but their
//! matches are charged like any other, and so count against all three afterwards.

use classad::Context;

use super::accounts::{Accounts, Charge};
use super::matchmaker::{Entitlement, Matchmaker};
use super::sharing::{PoolSize, Sharing};
use super::turn::{Next, TurnProgress, TurnRule};
use crate::pool::{IdVec, Limit, Submitter, SubmitterId, TurnLimits};

struct SeatRule;

impl TurnRule for SeatRule {
    fn next(&self, _: &TurnProgress) -> Next {
        Next::AnyMatch
    }

    fn note_match(&mut self, _: &Charge<'_>, _: &Accounts) {}
}

/// Gives each submitter with idle jobs one such turn, by priority. Returns the free weight that has left the slot list.
pub fn give_seats(
    pool: &PoolSize,
    submitters: &IdVec<SubmitterId, Submitter>,
    accounts: &mut Accounts,
    cx: &dyn Context,
    matchmaker: &mut dyn Matchmaker,
) -> f64 {
    let mut sharing = Sharing::new(pool, submitters, accounts, cx, matchmaker);
    let mut entries = sharing.entries();
    entries.retain(|entry| sharing.submitter(entry).idle_jobs > 0 && sharing.submitter(entry).schedd_name.is_some());
    sharing.arrange(&mut entries);
    sharing.matchmaker.begin_spin(&entries.iter().map(|entry| entry.queue).collect::<Vec<_>>());
    for entry in &entries {
        let entitlement = Entitlement {
            queue: entry.queue,
            subpool: sharing.accounts.subpool,
            share: 0.0,
            whole: pool.weight,
            usage: sharing.accounts.weight(entry.account),
            limit: f64::MAX,
            headroom: f64::MAX,
            least_weight: pool.least_weight,
            below_share: 0.0,
            most_for_free_slots: f64::MAX,
            capped_group: None,
            limits: TurnLimits::new(Limit::Unlimited, Limit::Nothing),
        };
        if sharing.begin_turn(&entitlement) {
            sharing.give_turn(entry, &entitlement, &mut SeatRule);
        }
    }
    sharing.free_weight_taken
}
