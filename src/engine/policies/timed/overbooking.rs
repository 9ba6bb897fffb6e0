//! Whether the reservations would all have their seats in an empty pool, for `negotiator check`.

use std::collections::BTreeSet;

use classad::Context;

use super::booking::{self, Booking};
use super::memory::PeriodMemory;
use super::outlook::Outlook;
use super::placement::TOLERANCE;
use super::{Period, TimedReservation, TimedSettings};
use crate::plan::RunTimes;
use crate::pool::CyclePool;

/// Weekly reservations in different zones can meet in some weeks of the year only.
const WEEKLY_HORIZON: i64 = 372 * 86_400;

/// A reservation that cannot have all of its seats.
#[derive(Debug, Clone, PartialEq)]
pub struct Overbooking {
    /// Its name.
    pub reservation: String,
    /// The first time at which that is so, in Unix seconds.
    pub time: i64,
    /// How many seats there is room for then. It is 0 for a maintenance window without slots.
    pub room: f64,
    /// The other reservations that take the room then. There are none if its slots are too few anyway.
    pub rivals: Vec<String>,
}

/// At most one for each reservation.
pub fn overbookings(settings: &TimedSettings, pool: &CyclePool, cx: &dyn Context) -> Vec<Overbooking> {
    let outlook = Outlook::new(pool, &RunTimes::default(), settings.claim_worklife, cx).emptied();
    let now = cx.now();
    let starts: BTreeSet<i64> = settings.reservations.iter().flat_map(|each| starts(each, now)).collect();
    let mut tried = BTreeSet::new();
    let mut found: Vec<Overbooking> = Vec::new();
    for time in starts {
        let is_in_force = |each: &&TimedReservation| each.schedule.period_at(time).is_some_and(|it| it.contains(time));
        let in_force: Vec<&TimedReservation> = settings.reservations.iter().filter(is_in_force).collect();
        for together in in_force.chunks(1).chain([&in_force[..]]) {
            if !tried.insert(together.iter().map(|each| &each.name).collect::<Vec<_>>()) {
                continue;
            }
            let period = Period { start: time, end: time + 1 };
            let book = |each| Booking::new(each, period, PeriodMemory::default(), &outlook, cx);
            let mut bookings: Vec<Booking<'_>> = together.iter().copied().map(book).collect();
            booking::place_all(&mut bookings, &outlook, cx);
            for short in bookings.iter().filter(|each| each.overbooked() > TOLERANCE || each.eligible.is_empty()) {
                if found.iter().all(|earlier| earlier.reservation != short.reservation.name) {
                    found.push(Overbooking::of(short, &bookings));
                }
            }
        }
    }
    found
}

fn starts(reservation: &TimedReservation, now: i64) -> impl Iterator<Item = i64> {
    let schedule = &reservation.schedule;
    let next = move |period: &Period| schedule.period_at(period.end).filter(|next| next.start < now + WEEKLY_HORIZON);
    std::iter::successors(schedule.period_at(now), next).map(move |period| period.start.max(now))
}

impl Overbooking {
    fn of(short: &Booking<'_>, all: &[Booking<'_>]) -> Self {
        let name = &short.reservation.name;
        let is_rival = |other: &&Booking<'_>| {
            other.reservation.name != *name && short.eligible.iter().any(|index| other.placed_on(*index).is_some())
        };
        Self {
            reservation: name.clone(),
            time: short.period.start,
            room: short.unreleased - short.overbooked(),
            rivals: all.iter().filter(is_rival).map(|other| other.reservation.name.clone()).collect(),
        }
    }
}
