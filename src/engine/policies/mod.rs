//! Policies: the opt-in ones for sleeping machines and wide jobs in `docs/policies.md`, and the one for failed matches.
//!
//! Each is a `Policy` in a file or folder of its own, and the opt-in ones are named in `Settings::policies`.

mod active;
mod failed_matches;
mod leftovers;
mod policy;
mod reservations;
mod timed;
mod wakes;

pub(crate) use active::{Policies, PoliciesEnd, PolicyNotes};
pub(crate) use failed_matches::FailedMatches;
use leftovers::Leftovers;
pub(crate) use policy::{AttemptView, CycleStart, Deferral, Policy, Reads};
pub use reservations::ReservationSettings;
use reservations::{Reservations, WAITER_NOTES};
use timed::Timed;
pub use timed::{
    Overbooking, Period, ReservationState, ReservationStatus, SavedJobs, Schedule, Seats, Start, TimedReservation,
    TimedSettings,
};
pub(crate) use timed::{SEAT_NOTES, overbookings};
pub use wakes::WakeSettings;
use wakes::Wakes;

use crate::plan::RunTimeSettings;

/// The knobs of all policies. The defaults turn them all off.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// `NEGOTIATOR_PENDING_MATCH_TIMEOUT`, in seconds. Without it no match is remembered, so none is found to fail.
    pub pending_match_timeout: Option<i64>,
    /// With prompt cycles, how many seconds apart stock's cycles would be if no schedd asked for one.
    pub stock_period: Option<i64>,
    /// For offline machines; `None` unless one of their knobs is set.
    pub wakes: Option<WakeSettings>,
    /// For wide jobs; `None` unless `NEGOTIATOR_RESERVE_AFTER` is set.
    pub reservations: Option<ReservationSettings>,
    /// `None` unless `NEGOTIATOR_RESERVATIONS` lists any.
    pub timed: Option<TimedSettings>,
    /// How long jobs run, for the policies that plan ahead.
    pub run_times: RunTimeSettings,
}

/// A policy, on or off.
struct KnownPolicy<'a> {
    /// What its keys in the accountant's file begin with. Sites have these stored, so one can never change.
    notes: &'static str,
    /// `None` if it is off.
    policy: Option<Box<dyn Policy + 'a>>,
}

impl<'a> KnownPolicy<'a> {
    fn new(notes: &'static str, policy: Option<impl Policy + 'a>) -> Self {
        Self { notes, policy: policy.map(|policy| Box::new(policy) as Box<dyn Policy>) }
    }
}

impl Settings {
    /// Whether a policy acts on requests that fit no slot as it stands, so that each subpool must try them all.
    pub(crate) fn need_every_attempt(&self) -> bool {
        self.reservations.is_some()
    }

    /// Every opt-in policy, ready for a cycle, in the order in which they hear of it.
    fn policies(&self) -> Vec<KnownPolicy<'_>> {
        let prefers_online = self.wakes.as_ref().is_some_and(|wakes| wakes.prefer_online);
        vec![
            KnownPolicy::new("Deferred", prefers_online.then(Leftovers::default)),
            KnownPolicy::new("Wake", self.wakes.as_ref().map(Wakes::new)),
            KnownPolicy::new(WAITER_NOTES, self.reservations.as_ref().map(Reservations::new)),
            // It comes last, since its seats come before what the others keep.
            KnownPolicy::new(SEAT_NOTES, self.timed.as_ref().map(Timed::new)),
        ]
    }

    /// Whether jobs' limits are wanted. Only then do schedds have to tell jobs apart by them.
    pub fn plans(&self) -> bool {
        self.run_times.is_sites_own || self.timed.is_some() || self.backfills()
    }

    pub(crate) fn backfills(&self) -> bool {
        self.reservations.as_ref().is_some_and(|reservations| reservations.backfill)
    }

    /// What the policies that are on read of ads, beyond the table of attributes.
    pub(crate) fn reads(&self) -> Reads {
        let mut all = Reads::default();
        if self.plans() {
            all.of_jobs = self.run_times.attributes();
            all.of_claimed_slots = self.run_times.attributes();
        }
        for policy in self.policies().into_iter().filter_map(|known| known.policy) {
            let reads = policy.reads();
            all.of_claimed_slots.extend(reads.of_claimed_slots);
            all.of_jobs.extend(reads.of_jobs);
        }
        all
    }
}
