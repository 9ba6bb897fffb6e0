//! Choosing the slots on which a reservation's seats are kept.
//!
//! The choice is made anew in each cycle. Of the seats that will be free in time, those that come free last are taken, so
//! that room which is free earlier can still get a long job.

use std::cmp::Reverse;

use super::Seats;
use super::outlook::{Basis, Caution, ExpectedEnd, Outlook, WholeSlot};
use crate::plan::TimelineJob;
use crate::pool::{Resource, Resources};

/// Numbers of seats that differ by less are equal.
pub(super) const TOLERANCE: f64 = 1e-6;

/// A slot that a reservation may use.
pub(super) struct Usable<'o> {
    /// Its place in [`Outlook::slots`].
    pub index: usize,
    pub slot: &'o WholeSlot,
    /// What is kept there for other reservations at the same time.
    pub for_others: Resources,
    /// The reservation's seats that are in use there.
    pub in_use: f64,
    /// Those that the last cycle kept there.
    pub kept_before: f64,
    /// Its `Requirements` are false for what is known of the reservation's jobs.
    pub may_refuse: bool,
}

/// What is kept on one slot.
#[derive(Debug, Clone, Default)]
pub(super) struct Placed {
    /// The slot's place in [`Outlook::slots`].
    pub index: usize,
    pub seats: f64,
    /// What those hold together.
    pub resources: Resources,
    /// Those that are free now.
    pub free_now: f64,
    /// Those that are free now, or will be in time by the limits of jobs.
    pub secured: f64,
    /// Those that are expected to be free in time, the secured ones included.
    pub expected: f64,
}

/// Where to keep seats that must be free from a time on.
pub(super) struct Placement<'o> {
    pub outlook: &'o Outlook,
    pub seats: &'o Seats,
    pub from: i64,
    pub caution: Caution,
}

/// Seats of one slot that come free together.
struct Candidate {
    /// The slot's place among the usable ones.
    usable: usize,
    seats: f64,
    preference: Preference,
}

/// Less is better.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Preference {
    may_refuse: bool,
    /// The slot's last match may have taken the room, which the collector does not show yet.
    may_be_taken: bool,
    availability: Availability,
    is_new: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Availability {
    /// `cores` is the size of a static slot, all of which goes to one seat.
    InTime {
        is_guess: bool,
        cores: u32,
        at: Reverse<i64>,
    },
    Late {
        at: i64,
    },
}

impl WholeSlot {
    /// What one seat holds here.
    fn seat(&self, seats: &Seats) -> Resources {
        if self.is_partitionable() { seats.on_slot(&self.whole) } else { self.whole.clone() }
    }

    /// How many seats a job takes up that holds these resources here.
    pub fn seats_taken(&self, seats: &Seats, resources: &Resources) -> f64 {
        if self.is_partitionable() { seats.taken_by(resources) } else { 1.0 }
    }

    /// How many whole seats fit when it is empty.
    pub fn capacity(&self, seats: &Seats) -> f64 {
        self.seats_in(&self.whole, seats).floor()
    }

    /// How many seats fit in this part of it, with any fraction.
    pub fn seats_in(&self, part: &Resources, seats: &Seats) -> f64 {
        let fit = |seat: &Resources| {
            let needed = seat.iter().filter(|each| each.amount > 0.0);
            needed.map(|each| part.amount(&each.name).unwrap_or(0.0) / each.amount).fold(f64::INFINITY, f64::min)
        };
        let fitting = if self.is_partitionable() { fit(&self.seat(seats)) } else { fit(&seats.each).floor().min(1.0) };
        fitting.max(0.0) + TOLERANCE
    }
}

impl Usable<'_> {
    /// Seats are whole, except that a job which is smaller than its seat leaves the rest of it.
    fn seats_in(&self, free: &Resources, seats: &Seats) -> f64 {
        let fitting = self.slot.seats_in(&free.clone().minus(&self.for_others), seats);
        ((fitting + self.in_use).floor() - self.in_use).max(0.0)
    }
}

impl Placement<'_> {
    /// Places as many of the `wanted` seats as the slots have room for when they are empty.
    pub fn place(&self, wanted: f64, usable: &[Usable<'_>]) -> Vec<Placed> {
        let mut candidates: Vec<Candidate> =
            usable.iter().enumerate().flat_map(|(position, each)| self.candidates(position, each)).collect();
        candidates.sort_by_key(|candidate| candidate.preference);
        let mut seats = vec![0.0; usable.len()];
        let mut left = wanted;
        for candidate in candidates {
            let taken = candidate.seats.min(left);
            seats[candidate.usable] += taken;
            left -= taken;
        }
        let chosen = usable.iter().zip(seats).filter(|(_, seats)| *seats > TOLERANCE);
        chosen.map(|(each, seats)| self.placed(each, seats)).collect()
    }

    fn candidates(&self, position: usize, usable: &Usable<'_>) -> Vec<Candidate> {
        let slot = usable.slot;
        let mut ends: Vec<_> =
            slot.jobs.iter().map(|job| (self.outlook.end_of(job, self.caution), &job.resources)).collect();
        ends.sort_by_key(|(end, _)| {
            (end.time > self.from, end.time <= self.from && end.basis == Basis::Guess, end.time)
        });
        let cores = if slot.is_partitionable() { 0 } else { slot.whole.cores().unwrap_or(0.0) as u32 };
        let nothing = Resources::default();
        let at_once = (ExpectedEnd { time: self.outlook.now, basis: Basis::Limit }, &nothing);
        let mut candidates = Vec::new();
        let mut free = slot.free.clone();
        let mut counted = 0.0;
        for (end, resources) in [at_once].into_iter().chain(ends) {
            free = free.plus(resources);
            let seats = usable.seats_in(&free, self.seats) - counted;
            if seats > TOLERANCE {
                let availability = if end.time <= self.from {
                    Availability::InTime { is_guess: end.basis == Basis::Guess, cores, at: Reverse(end.time) }
                } else {
                    Availability::Late { at: end.time }
                };
                let is_new = usable.kept_before <= 0.0;
                let preference =
                    Preference { may_refuse: usable.may_refuse, may_be_taken: false, availability, is_new };
                let safe = if slot.is_pending { (usable.kept_before - counted).clamp(0.0, seats) } else { seats };
                candidates.push(Candidate { usable: position, seats: safe, preference });
                if safe < seats {
                    let preference = Preference { may_be_taken: true, ..preference };
                    candidates.push(Candidate { usable: position, seats: seats - safe, preference });
                }
                counted += seats;
            }
        }
        candidates
    }

    fn placed(&self, usable: &Usable<'_>, seats: f64) -> Placed {
        let in_time = |basis, caution| self.outlook.free_at(usable.slot, self.from, basis, caution);
        let fitting = |free: &Resources| usable.seats_in(free, self.seats).min(seats);
        let times_seats = |each: &Resource| Resource::new(each.name.clone(), each.amount * seats);
        Placed {
            index: usable.index,
            seats,
            resources: usable.slot.seat(self.seats).iter().map(times_seats).collect(),
            free_now: fitting(&usable.slot.free),
            secured: if usable.may_refuse { 0.0 } else { fitting(&in_time(Basis::Limit, self.caution)) },
            expected: fitting(&in_time(Basis::Guess, Caution::None)),
        }
    }
}

impl Outlook {
    /// What the slot has free at that time, counting only on ends that are as sure as `basis`.
    pub fn free_at(&self, slot: &WholeSlot, time: i64, basis: Basis, caution: Caution) -> Resources {
        let ended = slot.jobs.iter().filter(|job| self.has_ended(job, time, basis, caution));
        ended.fold(slot.free.clone(), |free, job| free.plus(&job.resources))
    }

    /// A whole slot, as the one seat that a maintenance window keeps there.
    pub fn placed_whole(&self, index: usize, from: i64, caution: Caution) -> Placed {
        let slot = &self.slots[index];
        let is_empty_by = |basis, caution| slot.jobs.iter().all(|job| self.has_ended(job, from, basis, caution));
        Placed {
            index,
            seats: 1.0,
            resources: slot.whole.clone(),
            free_now: slot.jobs.is_empty().into(),
            secured: is_empty_by(Basis::Limit, caution).into(),
            expected: is_empty_by(Basis::Guess, Caution::None).into(),
        }
    }

    fn has_ended(&self, job: &TimelineJob, time: i64, basis: Basis, caution: Caution) -> bool {
        let end = self.end_of(job, caution);
        end.time <= time && end.basis <= basis
    }
}
