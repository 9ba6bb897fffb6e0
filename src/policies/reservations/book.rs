//! Making, keeping and ending reservations.

use tracing::info;

use super::hosts::Hosts;
use super::prospect::{Fit, Prospect};
use super::waiter::Waiter;
use crate::policies::{Marks, ReservationSettings, Scene};
use crate::pool::{Hold, Reservation, Wait};

/// How many hosts one cycle tries requests on. The other requests are still due in the next.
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
            (waiter.since, waiter.disappointed_by) = (self.now, Some(reservation.slot));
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
    pub fn provide(&mut self, waiter: &mut Waiter, prospect: &Prospect<'_>, marks: &mut Marks) -> Option<Wait> {
        match self.host_of(waiter).map_or(Fit::Never, |host| prospect.fit(&self.hosts.all[host])) {
            Fit::WhenEmpty => return self.reservation(waiter).map(Wait::Reserved),
            Fit::BeyondShare => return None,
            Fit::Never => self.release(waiter, "the slot is gone, excluded, or no longer suits the job", marks),
        }
        let due = waiter.since.saturating_add(self.settings.after);
        if self.now < due {
            return Some(Wait::Early { due });
        }
        for position in prospect.shortlist(&self.hosts, waiter.disappointed_by.as_deref()) {
            let Some(trials_left) = self.trials_left.checked_sub(1) else { return Some(Wait::Queued) };
            self.trials_left = trials_left;
            let host = &self.hosts.all[position];
            match prospect.fit(host) {
                Fit::WhenEmpty if host.can_starve(&prospect.demand) => return self.reserve(waiter, position, marks),
                Fit::WhenEmpty => break,
                Fit::Never | Fit::BeyondShare => {}
            }
        }
        let cores = self.hosts.cores_to_spare(self.settings.fraction);
        let mut barred = self.hosts.all.iter().filter(|host| host.hold.is_some() || host.cores > cores);
        if barred.any(|host| prospect.is_worth_waiting_for(host)) {
            return Some(Wait::Queued);
        }
        // Trying every host again in each cycle would be wasted on a job that none suits.
        waiter.since = self.now;
        None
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
