//! How a timed reservation stands after a cycle, and the words for that.

use std::collections::BTreeMap;

use serde::Serialize;

use super::booking::Booking;
use super::outlook::Outlook;
use super::placement::{Placed, TOLERANCE};
use super::{Period, TimedReservation};
use crate::words::{count, date, rounded};

/// One reservation, in the period that is in force or comes next. A maintenance window has one seat for each of its
/// slots. A job that is smaller than a seat takes a fraction of one.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ReservationStatus {
    /// As it is listed.
    pub name: String,
    /// How far it has got.
    pub state: ReservationState,
    /// In Unix seconds.
    pub start: i64,
    /// Likewise.
    pub end: i64,
    /// What one seat holds. `None` for a maintenance window.
    pub seat: Option<BTreeMap<String, f64>>,
    /// How many there are to be.
    pub seats: f64,
    /// Those that are in use, are free, or will be free in time by the limits of the jobs that hold them.
    pub secured: f64,
    /// The same, counting also on estimated run times.
    pub expected: f64,
    /// Those that its jobs hold.
    pub in_use: f64,
    /// Those that have gone back to the pool.
    pub released: f64,
    /// Those that no slot has room for, even when it is empty.
    pub overbooked: f64,
    /// By the slot's name, the unused seats that are kept there or would be.
    pub slots: BTreeMap<String, f64>,
    /// A sentence, if a shortfall is likely.
    pub warning: Option<String>,
}

/// How far a reservation has got.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ReservationState {
    /// It is too far off for any job to be in its way.
    Planned,
    /// Jobs that would be in its way are kept off its seats.
    Keeping,
    /// It is in force.
    Open,
    /// It has ended, and does not recur.
    Over,
}

impl ReservationState {
    /// As in JSON.
    pub fn label(self) -> &'static str {
        match self {
            Self::Planned => "planned",
            Self::Keeping => "keeping",
            Self::Open => "open",
            Self::Over => "over",
        }
    }
}

impl ReservationStatus {
    /// Of one that is over.
    pub(super) fn over(reservation: &TimedReservation, period: Period) -> Self {
        let seats = reservation.seats.as_ref();
        Self {
            name: reservation.name.clone(),
            state: ReservationState::Over,
            start: period.start,
            end: period.end,
            seat: seats.map(|seats| seats.each.iter().map(|each| (each.name.to_string(), each.amount)).collect()),
            seats: seats.map_or(0.0, |seats| seats.count.into()),
            secured: 0.0,
            expected: 0.0,
            in_use: 0.0,
            released: 0.0,
            overbooked: 0.0,
            slots: BTreeMap::new(),
            warning: None,
        }
    }

    pub(super) fn of(booking: &Booking<'_>, outlook: &Outlook) -> Self {
        let state = if booking.period.contains(outlook.now) {
            ReservationState::Open
        } else if booking.memory.is_keeping {
            ReservationState::Keeping
        } else {
            ReservationState::Planned
        };
        let seats = booking.seats().map_or(booking.unreleased, |seats| seats.count.into());
        let in_use = booking.memory.in_use();
        let sum =
            |of: fn(&Placed) -> f64| (in_use + booking.placed.iter().map(of).sum::<f64>()).min(booking.unreleased);
        let kept = booking.placed.iter().filter(|placed| placed.seats > TOLERANCE);
        let mut status = Self {
            state,
            seats,
            secured: tidy(sum(|placed| placed.secured)),
            expected: tidy(sum(|placed| placed.expected)),
            in_use: tidy(in_use),
            released: tidy(seats - booking.unreleased),
            overbooked: tidy(booking.overbooked()),
            slots: kept.map(|placed| (outlook.slots[placed.index].name().to_owned(), tidy(placed.seats))).collect(),
            ..Self::over(booking.reservation, booking.period)
        };
        status.warning = status.shortfall();
        status
    }

    /// The seats that are not expected to be there in time.
    pub fn short(&self) -> f64 {
        if self.state == ReservationState::Over { 0.0 } else { tidy(self.seats - self.released - self.expected) }
    }

    fn shortfall(&self) -> Option<String> {
        let Self { name, seats, .. } = self;
        let short = rounded(self.short(), 2);
        let is_open = self.state == ReservationState::Open;
        let start = date(self.start);
        if self.seat.is_none() {
            return match (self.short() > 0.0, is_open) {
                _ if *seats == 0.0 => Some(format!("No slot satisfies RESERVATION_{name}_SLOTS.")),
                (false, _) => None,
                (true, true) => Some(format!("Jobs still run on {short} of the {} of {name}.", count(seats, "slot"))),
                (true, false) => Some(format!(
                    "Jobs are likely to run on {short} of the {} of {name} at {start}. They will not be evicted.",
                    count(seats, "slot")
                )),
            };
        }
        let cause = if self.overbooked >= self.short() {
            "those of its slots that are online and take its jobs have no room for them, even when empty"
        } else if self.overbooked > 0.0 {
            "its slots are too few, and jobs that will not be evicted hold some"
        } else {
            "jobs that will not be evicted hold the room"
        };
        let seats = count(seats, "seat");
        (self.short() > 0.0).then(|| match is_open {
            true => format!("Reservation {name} lacks {short} of its {seats}: {cause}."),
            false => format!("Reservation {name} is likely to lack {short} of its {seats} at {start}: {cause}."),
        })
    }

    /// For a job that satisfies its `_JOBS` and is idle.
    pub(crate) fn for_idle_job(&self) -> String {
        let Self { name, seats, in_use, released, .. } = self;
        let period = Period { start: self.start, end: self.end };
        let standing = match self.state {
            ReservationState::Over => "which is over".into(),
            ReservationState::Planned | ReservationState::Keeping => {
                format!("which has {} {period}. Until then it is an ordinary job", count(seats, "seat"))
            }
            ReservationState::Open if in_use + released >= *seats && *released > 0.0 => {
                format!("whose unused seats have gone back after RESERVATION_{name}_RELEASE_AFTER")
            }
            ReservationState::Open if in_use >= seats => "whose seats are all in use".into(),
            ReservationState::Open if self.expected <= *in_use => {
                "whose unused seats are still held by other jobs".into()
            }
            ReservationState::Open => format!(
                "which has {} free, but the job is too large for that, does not match there, or has only just come",
                count(rounded(self.expected - in_use, 2), "seat")
            ),
        };
        format!("It is a job of the reservation {name}, {standing}.")
    }
}

/// Without what sums of fractions leave over.
fn tidy(seats: f64) -> f64 {
    (seats * 1000.0).round().max(0.0) / 1000.0 + 0.0
}
