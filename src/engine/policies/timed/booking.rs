//! One period of one reservation, as a cycle has planned it.

use std::sync::Arc;

use classad::Context;
use foldhash::HashMap;
use tracing::info;

use super::memory::PeriodMemory;
use super::outlook::{Basis, Caution, Outlook, WholeSlot};
use super::placement::{Placed, Placement, TOLERANCE, Usable};
use super::seating::Seat;
use super::{Period, Seats, TimedReservation};
use crate::matching::{Guesses, KeptRoom};
use crate::pool::attributes::slot_ad;
use crate::pool::{Autocluster, Resources, SlotRestriction, SubmitterId, TimedRoom, passes};
use crate::words::{count, rounded};

/// By how much a run time from alike jobs is lengthened, since one job in twenty passes it. A seat that such a job holds
/// can move to another slot, and a maintenance window cannot.
const MARGIN_FOR_SEATS: f64 = 0.25;
const MARGIN_FOR_MAINTENANCE: f64 = 1.0;
/// A schedd may give leftovers or a reused claim to a job that was never offered, and is taken to run so many seconds.
const UNSEEN_RUN_TIME: i64 = 86_400;
/// A job's run time counts from its start, which is some seconds after its match.
const TIME_TO_START: i64 = 5;

pub(super) struct Booking<'a> {
    pub reservation: &'a TimedReservation,
    pub period: Period,
    pub memory: PeriodMemory,
    /// The places in [`Outlook::slots`] of the slots that it may use.
    pub eligible: Vec<usize>,
    /// The seats that have not gone back. A maintenance window has one for each slot.
    pub unreleased: f64,
    /// Its unused seats, in the order of the slots.
    pub placed: Vec<Placed>,
    /// The seats that its idle jobs have asked for in this cycle, and not got.
    pub waiting: HashMap<(SubmitterId, Autocluster), f64>,
}

impl<'a> Booking<'a> {
    /// With no seat placed yet.
    pub fn new(
        reservation: &'a TimedReservation,
        period: Period,
        mut memory: PeriodMemory,
        outlook: &Outlook,
        cx: &dyn Context,
    ) -> Self {
        let seats = reservation.seats.as_ref();
        let is_eligible = |slot: &WholeSlot| {
            let has_room =
                |seats: &Seats| slot.capacity(seats) > 0.0 && !seats.are_refused_by(slot.empty_ad(), &slot.whole, cx);
            seats.is_none_or(|seats| !slot.is_closed && has_room(seats))
                && passes(slot.empty_ad(), reservation.slots.as_ref(), cx)
        };
        let eligible: Vec<usize> =
            (0..outlook.slots.len()).filter(|index| is_eligible(&outlook.slots[*index])).collect();
        if let Some(seats) = seats {
            for slot in &outlook.slots {
                if let Some(remembered) = memory.slots.get_mut(slot.name()) {
                    remembered.follow(slot, seats, outlook.now);
                }
            }
        }
        let unreleased = seats.map_or(eligible.len() as f64, |seats| memory.unreleased(seats, period, outlook.now));
        Self { reservation, period, memory, eligible, unreleased, placed: Vec::new(), waiting: HashMap::default() }
    }

    pub fn seats(&self) -> Option<&'a Seats> {
        self.reservation.seats.as_ref()
    }

    pub fn margin(&self) -> f64 {
        if self.seats().is_some() { MARGIN_FOR_SEATS } else { MARGIN_FOR_MAINTENANCE }
    }

    /// The seats that its jobs may still take.
    pub fn unused(&self) -> f64 {
        (self.unreleased - self.memory.in_use()).max(0.0)
    }

    /// The seats that no slot has room for, even when it is empty.
    pub fn overbooked(&self) -> f64 {
        (self.unused() - self.placed.iter().map(|placed| placed.seats).sum::<f64>()).max(0.0)
    }

    pub fn guesses(&self, outlook: &Outlook) -> Guesses {
        Guesses { unknown: Some(outlook.unknown_run_time), margin: self.margin() }
    }

    /// Whether a job of this run time could be in the way, if it were the last to start on a claim that is made now.
    pub fn is_within_reach(&self, run_time: i64, outlook: &Outlook) -> bool {
        outlook.now.saturating_add(outlook.claim_worklife()).saturating_add(run_time.max(UNSEEN_RUN_TIME))
            >= self.period.start
    }

    /// Whether its jobs may take seats now.
    pub fn has_open_seats(&self, now: i64) -> bool {
        self.seats().is_some() && self.period.contains(now) && self.unused() > TOLERANCE
    }

    /// Notes that a submitter has been matched there.
    pub fn give(&mut self, seat: Seat, submitter: &str, outlook: &Outlook) {
        let Seat { index, seats, with_leftovers } = seat;
        let remembered = self.memory.slots.entry(outlook.slots[index].name().to_owned()).or_default();
        remembered.give(submitter, seats, with_leftovers, outlook.now);
        if let Some(placed) = self.placed.iter_mut().find(|placed| placed.index == index) {
            for unused in [&mut placed.seats, &mut placed.free_now, &mut placed.secured, &mut placed.expected] {
                *unused = (*unused - seats).max(0.0);
            }
        }
    }

    /// Notes how many seats were wanted in this cycle. A job that leaves a free seat alone does not want it.
    pub fn end_cycle(&mut self, now: i64) {
        if let Some(seats) = self.seats()
            && let Some(after) = seats.release_after
            && self.period.contains(now)
        {
            let released = f64::from(seats.count) - self.unreleased;
            if released > std::mem::replace(&mut self.memory.released, released) + TOLERANCE {
                let name = &self.reservation.name;
                info!(
                    "Giving {} of the reservation {name} back to the pool",
                    count(rounded(released, 2), "unused seat")
                );
            }
            let not_free = self.unused() - self.placed.iter().map(|placed| placed.free_now).sum::<f64>();
            let waiting = self.waiting.values().sum::<f64>().min(not_free).max(0.0);
            self.memory.note_wanted(self.memory.in_use() + waiting, after, now);
        }
    }

    pub fn placed_on(&self, index: usize) -> Option<&Placed> {
        self.placed.binary_search_by_key(&index, |placed| placed.index).ok().map(|found| &self.placed[found])
    }

    /// `others` have been placed already.
    fn place(&mut self, others: &[Self], outlook: &Outlook, cx: &dyn Context) {
        let from = self.period.start.max(outlook.now);
        let caution = Caution::Margin(self.margin());
        let Some(seats) = self.seats() else {
            self.placed = self.eligible.iter().map(|index| outlook.placed_whole(*index, from, caution)).collect();
            return;
        };
        let sample = seats.sample_job();
        let usable = |&index: &usize| {
            let slot = &outlook.slots[index];
            let remembered = self.memory.slots.get(slot.name());
            let rivals = others.iter().filter(|other| other.period.overlaps(self.period));
            Usable {
                index,
                slot,
                for_others: kept_on(index, slot, rivals),
                in_use: remembered.map_or(0.0, |remembered| remembered.in_use()),
                kept_before: remembered.map_or(0.0, |remembered| remembered.kept),
                may_refuse: slot_ad::REQUIREMENTS.against(slot.empty_ad(), &sample, cx).as_bool() == Some(false),
            }
        };
        let usable: Vec<Usable<'_>> = self.eligible.iter().map(usable).collect();
        self.placed = Placement { outlook, seats, from, caution }.place(self.unused(), &usable);
        for remembered in self.memory.slots.values_mut() {
            remembered.kept = 0.0;
        }
        for placed in &self.placed {
            self.memory.slots.entry(outlook.slots[placed.index].name().to_owned()).or_default().kept = placed.seats;
        }
    }

    /// What a job is told that would be in its way.
    pub fn restriction(&self) -> SlotRestriction {
        SlotRestriction::Timed(TimedRoom {
            reservation: self.reservation.name.clone(),
            is_maintenance: self.seats().is_none(),
            start: self.period.start,
            end: self.period.end,
        })
    }

    /// What a job must leave alone on each of its slots, by their places in [`Outlook::slots`].
    pub fn kept_rooms(&self, all: &[Self], outlook: &Outlook) -> Vec<(usize, KeptRoom)> {
        let reason = Arc::new(self.restriction());
        let start = self.period.start;
        // Seats may be ready a moment late, but machines must be empty on time.
        let from = if self.seats().is_some() { start } else { start - TIME_TO_START };
        let guesses = self.guesses(outlook);
        let kept_room = |placed: &Placed| {
            let slot = &outlook.slots[placed.index];
            let in_force = all.iter().filter(|each| each.period.contains(start.max(outlook.now)));
            // A job beside the seats must not take free room in the hope that a guess comes true.
            let free = outlook.free_at(slot, start, Basis::AlikeJobs, Caution::Margin(self.margin()));
            let spare = free.minus(&kept_on(placed.index, slot, in_force));
            (placed.index, KeptRoom { reason: Arc::clone(&reason), from, spare, guesses })
        };
        self.placed.iter().map(kept_room).collect()
    }
}

/// Places the seats of all. Those with the least choice go first, and among equals the first in the list.
pub(super) fn place_all(bookings: &mut [Booking<'_>], outlook: &Outlook, cx: &dyn Context) {
    bookings.sort_by_key(|booking| (booking.seats().is_some(), booking.eligible.len()));
    for next in 0..bookings.len() {
        let (placed, rest) = bookings.split_at_mut(next);
        rest[0].place(placed, outlook, cx);
    }
}

/// What these bookings keep on a slot together.
fn kept_on<'b>(index: usize, slot: &WholeSlot, bookings: impl Iterator<Item = &'b Booking<'b>>) -> Resources {
    let nothing = slot.whole.clone().minus(&slot.whole);
    bookings.filter_map(|booking| booking.placed_on(index)).fold(nothing, |sum, placed| sum.plus(&placed.resources))
}
