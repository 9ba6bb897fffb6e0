//! Making, keeping and ending one waiter's reservation.

use tracing::info;

use super::ReservationSettings;
use super::request::{Fit, ReservationRequest};
use super::slots::{ReservableSlot, ReservableSlots};
use super::waiter::{Reserved, Waiter};
use crate::policies::policy::Actions;
use crate::pool::{Reservation, Wait};

/// After trying requests on this many slots, a cycle leaves the other requests that are due to the next.
const MOST_TRIALS: usize = 50_000;

/// The slots that can be reserved, and who has reserved them.
pub(super) struct Reserver<'a> {
    pub settings: &'a ReservationSettings,
    pub now: i64,
    pub slots: ReservableSlots,
    trials_left: usize,
}

impl<'a> Reserver<'a> {
    pub fn new(settings: &'a ReservationSettings) -> Self {
        Self { settings, now: 0, slots: ReservableSlots::default(), trials_left: MOST_TRIALS }
    }

    pub fn slot_of(&self, waiter: &Waiter) -> Option<&ReservableSlot> {
        self.slots.named(&waiter.reserved.as_ref()?.slot)
    }

    pub fn reservation(&self, waiter: &Waiter) -> Option<Reservation> {
        let Reserved { slot, at } = waiter.reserved.clone()?;
        let until = at.saturating_add(self.settings.timeout);
        Some(Reservation { slot, job: waiter.job.clone(), submitter: waiter.submitter.clone(), until })
    }

    /// Keeps the waiter's slot for another cycle, unless its time is up.
    pub fn resume(&mut self, waiter: &mut Waiter, actions: &mut Actions) {
        let Some(reservation) = self.reservation(waiter) else { return };
        if reservation.until <= self.now {
            // The slot has not been marked in this cycle.
            self.release(waiter, "it timed out", &mut Actions::default());
            waiter.since = self.now;
            waiter.timed_out_slot = Some(reservation.slot);
        } else if let Some(reservable) = self.slots.named_mut(&reservation.slot) {
            reservable.set_reservation(Some(reservation), actions);
        }
    }

    pub fn release(&mut self, waiter: &mut Waiter, cause: &str, actions: &mut Actions) {
        let Some(Reserved { slot, .. }) = waiter.reserved.take() else { return };
        info!("      The reservation of {slot} for job {} of {} ends: {cause}", waiter.job, waiter.submitter);
        if let Some(reservable) = self.slots.named_mut(&slot) {
            reservable.set_reservation(None, actions);
        }
    }

    /// Keeps or makes the waiter's reservation, if it is due one. `None` if room is not what it lacks.
    pub fn keep_or_reserve(
        &mut self,
        waiter: &mut Waiter,
        request: &ReservationRequest<'_>,
        actions: &mut Actions,
    ) -> Option<Wait> {
        match self.slot_of(waiter).map_or(Fit::Never, |reservable| request.fit(reservable, 0.0)) {
            Fit::WhenEmpty => return self.reservation(waiter).map(Wait::Reserved),
            Fit::LacksMoreThanRoom => return None,
            Fit::Never => self.release(waiter, "the slot is gone, excluded, or no longer suits the job", actions),
        }
        let due = waiter.since.saturating_add(self.settings.after);
        if self.now < due {
            return Some(Wait::Early { due });
        }
        if self.trials_left == 0 {
            return Some(Wait::Queued);
        }
        let cores = self.slots.cores_to_spare(self.settings.fraction);
        let reserved = self.slots.reserved_weight(&waiter.submitter, request.attempt);
        let mut best = None;
        for each in request.shortlist(&self.slots, cores, waiter.timed_out_slot.as_deref()) {
            self.trials_left = self.trials_left.saturating_sub(1);
            if request.fit(each, reserved) == Fit::WhenEmpty {
                best = Some(each);
                break;
            }
        }
        match best.filter(|best| best.can_starve(&request.asked)) {
            Some(best) if best.is_open(cores) => self.reserve(waiter, best.slot.name().to_owned(), actions),
            Some(_) => Some(Wait::Queued),
            None => {
                // Trying every slot again in each cycle would be wasted on a job that none suits.
                waiter.since = self.now;
                None
            }
        }
    }

    fn reserve(&mut self, waiter: &mut Waiter, slot: String, actions: &mut Actions) -> Option<Wait> {
        let waited = self.now.saturating_sub(waiter.since);
        let Waiter { job, submitter, .. } = waiter;
        info!("      Reserving {slot} for job {job} of {submitter}, which has lacked room for {waited} seconds");
        waiter.reserved = Some(Reserved { slot, at: self.now });
        let reservation = self.reservation(waiter)?;
        self.slots.named_mut(&reservation.slot)?.set_reservation(Some(reservation.clone()), actions);
        Some(Wait::Reserved(reservation))
    }
}
