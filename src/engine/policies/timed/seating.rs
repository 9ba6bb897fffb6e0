//! Finding the seat for a job of a reservation that is in force.

use super::Seats;
use super::booking::Booking;
use super::outlook::Outlook;
use super::placement::TOLERANCE;
use crate::matching::{Guesses, KeptRoom, ListedSlot};
use crate::policies::AttemptView;
use crate::pool::{Resources, SlotRestriction};

/// All jobs of one submitter agree in these.
const OF_THE_SUBMITTER: [&str; 5] = ["AccountingGroup", "AcctGroup", "AcctGroupUser", "Owner", "User"];

/// A job whose limit is as long as its reservation starts a little late, and may hold the next one's seat so many seconds.
const HANDOVER: i64 = 120;

/// Where a job is to start.
#[derive(Debug, Clone, Copy)]
pub(super) struct Seat {
    /// The slot's place in [`Outlook::slots`].
    pub index: usize,
    /// How many seats the match is for.
    pub seats: f64,
    /// The schedd may fill all that is free there.
    pub with_leftovers: bool,
}

/// One job of one reservation.
pub(super) struct Seating<'s> {
    pub booking: &'s Booking<'s>,
    pub seats: &'s Seats,
    pub all: &'s [Booking<'s>],
    pub outlook: &'s Outlook,
    pub attempt: &'s AttemptView<'s>,
}

impl Seating<'_> {
    /// Where its seats are kept come first. It may not suit those slots, so then comes any room that nobody keeps.
    pub fn find(&self) -> Option<Seat> {
        let kept = self.booking.placed.iter().filter(|placed| placed.free_now > TOLERANCE).map(|placed| placed.index);
        kept.chain(self.booking.eligible.iter().copied()).find_map(|index| self.on(index))
    }

    fn on(&self, index: usize) -> Option<Seat> {
        let AttemptView { prepared, limits, matcher, cx, .. } = *self.attempt;
        let slot = &self.outlook.slots[index];
        let listed = matcher.slot(slot.id).filter(|listed| listed.is_free() && !slot.free.is_used_up())?;
        let asked = Resources::asked(prepared.ad(), listed.ad(), cx);
        let seats = slot.seats_taken(self.seats, &asked);
        let has_own_room = self.booking.placed_on(index).is_some_and(|placed| seats <= placed.free_now + TOLERANCE);
        let is_allowed = match listed.mark().restriction.as_deref() {
            None => has_own_room || !self.is_kept_for_others(listed),
            Some(restriction) => has_own_room && restriction.yields_to_seats(),
        };
        let fits = seats <= self.booking.unused() + TOLERANCE
            && is_allowed
            && self.is_out_of_the_way(listed, &asked)
            && matcher.would_pass(slot.id, listed.ad().clone(), prepared, limits, cx);
        fits.then(|| match self.seats_with_leftovers(index, listed) {
            Some(all) => Seat { index, seats: all.max(seats), with_leftovers: true },
            None => Seat { index, seats, with_leftovers: false },
        })
    }

    fn is_kept_for_others(&self, listed: &ListedSlot) -> bool {
        let name = &self.booking.reservation.name;
        let is_own =
            |kept: &KeptRoom| matches!(&*kept.reason, SlotRestriction::Timed(room) if room.reservation == *name);
        !listed.mark().kept.iter().all(is_own)
    }

    /// Whether the job leaves alone what is kept for maintenance, and for other reservations that begin after its own.
    /// One whose run time is unknown is taken to end with its reservation.
    fn is_out_of_the_way(&self, listed: &ListedSlot, asked: &Resources) -> bool {
        let now = self.outlook.now;
        let Booking { reservation, period, .. } = self.booking;
        let guesses = Guesses { unknown: Some(period.end - now), margin: 0.0 };
        listed.mark().kept.iter().all(|kept| {
            let SlotRestriction::Timed(room) = &*kept.reason else { return true };
            let ends_by = |from| {
                KeptRoom { guesses, from, ..kept.clone() }.is_left_in_time(self.attempt.prepared.run_time(), now)
            };
            if room.is_maintenance {
                return ends_by(kept.from);
            }
            let is_later = room.start >= period.end && room.reservation != reservation.name;
            !is_later || ends_by(kept.from.saturating_add(HANDOVER)) || kept.spare.covers(asked)
        })
    }

    /// A partitionable slot takes one match in a cycle. So its schedd may fill it, if all that is free there is
    /// kept for the seats and the submitter has no other kind of job to put there. Gives the seats that this takes.
    fn seats_with_leftovers(&self, index: usize, listed: &ListedSlot) -> Option<f64> {
        let slot = &self.outlook.slots[index];
        let AttemptView { pool, submitter, request, .. } = *self.attempt;
        let is_of_submitter = |name: &str| OF_THE_SUBMITTER.iter().any(|each| each.eq_ignore_ascii_case(name));
        let has_only_such_jobs = pool.submitters[submitter].idle_jobs <= request.count
            || self.seats.jobs.references().iter().all(|reference| is_of_submitter(reference.name.as_str()));
        let is_shared = |other: &Booking<'_>| {
            other.reservation.name != self.booking.reservation.name
                && other.memory.is_keeping
                && other.placed_on(index).is_some()
        };
        let seats = slot.free.cores()? / self.seats.each.cores()?;
        let may_fill = slot.is_partitionable()
            && !listed.has_consumption_policy()
            && request.count > 1
            && has_only_such_jobs
            && self.booking.placed_on(index).is_some_and(|placed| seats <= placed.free_now + TOLERANCE)
            && !self.all.iter().any(is_shared);
        may_fill.then_some(seats)
    }
}
