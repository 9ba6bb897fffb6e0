//! Making, keeping and ending reservations.

use tracing::info;

use super::hosts::Hosts;
use super::plea::{Fit, Plea};
use super::waiter::Waiter;
use crate::policies::{Marks, ReservationSettings, Scene};
use crate::pool::{Hold, Reservation, Wait};

/// After trying requests on this many hosts, a cycle leaves the other requests that are due to the next.
const MOST_TRIALS: usize = 50_000;

/// The hosts, and who has reserved them.
pub(super) struct Book<'a> {
    pub settings: &'a ReservationSettings,
    pub now: i64,
    pub hosts: Hosts<'a>,
    trials_left: usize,
}

impl<'a> Book<'a> {
    pub fn new(settings: &'a ReservationSettings, scene: Scene<'a>, now: i64) -> Self {
        Self { settings, now, hosts: Hosts::new(scene), trials_left: MOST_TRIALS }
    }

    pub fn host_of(&self, waiter: &Waiter) -> Option<usize> {
        self.hosts.position(&waiter.reserved.as_ref()?.0)
    }

    pub fn reservation(&self, waiter: &Waiter) -> Option<Reservation> {
        let (slot, at) = waiter.reserved.clone()?;
        let until = at.saturating_add(self.settings.timeout);
        Some(Reservation { slot, job: waiter.job.clone(), submitter: waiter.submitter.clone(), until })
    }

    /// Holds the waiter's slot for another cycle, unless its time is up.
    pub fn resume(&mut self, waiter: &mut Waiter, marks: &mut Marks) {
        let Some(reservation) = self.reservation(waiter) else { return };
        if reservation.until <= self.now {
            self.release(waiter, "it timed out", &mut Marks::new());
            (waiter.since, waiter.timed_out_slot) = (self.now, Some(reservation.slot));
        } else if let Some(host) = self.hosts.named(&reservation.slot) {
            host.set_hold(Some(Hold::Reserved(reservation)), marks);
        }
    }

    pub fn release(&mut self, waiter: &mut Waiter, cause: &str, marks: &mut Marks) {
        let Some((slot, _)) = waiter.reserved.take() else { return };
        info!("      The reservation of {slot} for job {} of {} ends: {cause}", waiter.job, waiter.submitter);
        self.hosts.named(&slot).into_iter().for_each(|host| host.set_hold(None, marks));
    }

    /// Keeps or makes the waiter's reservation, if it is due one. `None` if room is not what it lacks.
    pub fn provide(&mut self, waiter: &mut Waiter, plea: &Plea<'_>, marks: &mut Marks) -> Option<Wait> {
        match self.host_of(waiter).map_or(Fit::Never, |host| plea.fit(&self.hosts.all[host], 0.0)) {
            Fit::WhenEmpty => return self.reservation(waiter).map(Wait::Reserved),
            Fit::BeyondShare => return None,
            Fit::Never => self.release(waiter, "the slot is gone, excluded, or no longer suits the job", marks),
        }
        let due = waiter.since.saturating_add(self.settings.after);
        if self.now < due {
            return Some(Wait::Early { due });
        }
        if self.trials_left == 0 {
            return Some(Wait::Queued);
        }
        let cores = self.hosts.cores_to_spare(self.settings.fraction);
        let reserved = self.hosts.reserved_by(&waiter.submitter);
        let mut is_queued = false;
        for position in plea.shortlist(&self.hosts, cores, waiter.timed_out_slot.as_deref()) {
            self.trials_left = self.trials_left.saturating_sub(1);
            let host = &self.hosts.all[position];
            if plea.fit(host, reserved) == Fit::WhenEmpty {
                match (host.can_starve(&plea.demand), host.is_open(cores)) {
                    (true, true) => return self.reserve(waiter, position, marks),
                    (can_starve, _) => is_queued = can_starve,
                }
                break;
            }
        }
        // Trying every host again in each cycle would be wasted on a job that none suits.
        if !is_queued {
            waiter.since = self.now;
        }
        is_queued.then_some(Wait::Queued)
    }

    fn reserve(&mut self, waiter: &mut Waiter, position: usize, marks: &mut Marks) -> Option<Wait> {
        let (slot, waited) = (self.hosts.all[position].slot.name(), self.now.saturating_sub(waiter.since));
        let Waiter { job, submitter, .. } = waiter;
        info!("      Reserving {slot} for job {job} of {submitter}, which has lacked room for {waited} seconds");
        waiter.reserved = Some((slot.to_owned(), self.now));
        let reservation = self.reservation(waiter)?;
        self.hosts.all[position].set_hold(Some(Hold::Reserved(reservation.clone())), marks);
        Some(Wait::Reserved(reservation))
    }
}
