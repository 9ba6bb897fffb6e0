//! Finding the seats that are in use in a saved pool, which has its jobs and not the negotiator's notes.

use classad::{Ad, Context};

use super::memory::PeriodMemory;
use super::{SEAT_NOTES, TimedSettings};
use crate::fairshare::Accountant;
use crate::pool::attributes::job_ad;
use crate::pool::parent_name;

/// Alike jobs that are idle, or one that runs.
pub struct SavedJobs<'a> {
    /// With `RemoteHost`, if it runs.
    pub ad: &'a Ad,
    /// The name that is charged.
    pub submitter: &'a str,
    /// How many the ad stands for.
    pub count: i64,
}

impl TimedSettings {
    /// Gives the accountant the notes that a negotiator would have of the reservations in force, unless it has some.
    /// Every job of a reservation that has begun since its start is taken to hold a seat.
    pub fn note_saved_jobs(&self, jobs: &[SavedJobs<'_>], accountant: &mut Accountant, cx: &dyn Context) {
        let mut notes = accountant.notes(SEAT_NOTES);
        if !notes.is_empty() {
            return;
        }
        let now = cx.now();
        for reservation in &self.reservations {
            let Some(seats) = &reservation.seats else { continue };
            let Some(period) = reservation.schedule.period_at(now).filter(|period| period.start < now) else {
                continue;
            };
            let mut memory = PeriodMemory::default();
            let mut wanted = 0.0;
            for job in jobs.iter().filter(|job| seats.is_for(job.ad, cx)) {
                let asked = seats.asked_by(job.ad, cx);
                let began = job_ad::JOB_CURRENT_START_DATE.integer(job.ad, cx).unwrap_or(period.start);
                match job_ad::REMOTE_HOST.string(job.ad, cx) {
                    None => wanted += asked * job.count as f64,
                    Some(host) if began >= period.start && memory.in_use() < f64::from(seats.count) => {
                        let (slot, taken) = parent_name(&host).map_or((host, 1.0), |parent| (parent, asked));
                        memory.slots.entry(slot).or_default().give(job.submitter, taken, false, period.start);
                        wanted += taken;
                    }
                    Some(_) => {}
                }
            }
            if let Some(after) = seats.release_after {
                memory.note_wanted(wanted, after, now);
            }
            memory.write(&mut notes, &reservation.name, period);
        }
        accountant.replace_notes(SEAT_NOTES, notes);
    }
}
