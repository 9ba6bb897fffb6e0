//! Timed reservations: seats for some jobs at a set time, and maintenance windows. See `docs/reservations.md`.
//!
//! Each cycle makes an `outlook` of the slots, and a `booking` for each reservation's present and next period, whose
//! seats get a `placement`. Other jobs are kept off those by marks. The reservation's own jobs get their `seating` in
//! turns that come before fair share's.

mod booking;
mod memory;
mod outlook;
mod overbooking;
mod placement;
mod saved_jobs;
mod schedule;
mod seating;
mod settings;
mod status;

use std::sync::Arc;

use classad::{At, BinaryOp, Expr};
use foldhash::HashMap;
use tracing::{info, warn};

use self::booking::Booking;
use self::memory::PeriodMemory;
use self::outlook::Outlook;
pub use self::overbooking::{Overbooking, overbookings};
use self::placement::Placed;
pub use self::saved_jobs::SavedJobs;
pub use self::schedule::{Period, Schedule, Start};
use self::seating::{Seat, Seating};
pub use self::settings::{Seats, TimedReservation, TimedSettings};
pub use self::status::{ReservationState, ReservationStatus};
use super::policy::{Actions, AttemptView, CycleEnd, CycleStart, Policy, Reads};
use crate::fairshare::{Notes, Stop};
use crate::matching::{KeptRoom, Mark};
use crate::plan::RunTimes;
use crate::pool::attributes::slot_ad;
use crate::pool::{Autocluster, CyclePool, Outcome, Request, Resources, SlotId, Submitter, SubpoolId};

/// The kind of its notes in the accountant's file.
pub const SEAT_NOTES: &str = "Timed";
/// A shortfall that lasts is warned of again after so many seconds.
const WARNING_INTERVAL: u64 = 3600;
/// One that comes and goes, after so many.
const LEAST_WARNING_INTERVAL: u64 = 300;

pub(super) struct Timed<'a> {
    settings: &'a TimedSettings,
    run_times: Arc<RunTimes>,
    outlook: Outlook,
    bookings: Vec<Booking<'a>>,
    /// What is kept on each partitionable or static slot.
    kept: HashMap<SlotId, Vec<KeptRoom>>,
    /// The seat that is opened to the request under way, with its booking's place in `bookings`.
    opened: Option<(usize, Seat)>,
}

impl Policy for Timed<'_> {
    /// A claimed static slot may be chosen for a seat, so all that decides that is needed of it.
    fn reads(&self) -> Reads {
        let names = |expr: &Expr| expr.references().into_iter().map(|reference| reference.name);
        let mut reads = Reads::default();
        let always = [&slot_ad::MACHINE_RESOURCES, &slot_ad::DRAINING];
        reads.of_claimed_slots.extend(always.map(|attribute| attribute.name().clone()));
        for reservation in &self.settings.reservations {
            reads.of_claimed_slots.extend(reservation.slots.iter().flat_map(names));
            if let Some(seats) = &reservation.seats {
                reads.of_claimed_slots.extend(seats.each.iter().map(|each| each.name.clone()));
                reads.of_jobs.extend(names(&seats.jobs));
                reads.of_jobs.extend(seats.each.iter().map(|each| format!("Request{}", each.name).as_str().into()));
            }
        }
        reads
    }

    fn begin_cycle(&mut self, notes: Notes, start: &CycleStart<'_>, actions: &mut Actions) {
        let CycleStart { pool, run_times, cx, .. } = *start;
        let now = cx.now();
        if self.settings.reservations.iter().all(|each| each.schedule.period_at(now).is_none()) {
            return;
        }
        self.run_times = Arc::clone(run_times);
        self.outlook = Outlook::new(pool, run_times, self.settings.claim_worklife, cx);
        for reservation in &self.settings.reservations {
            let first = reservation.schedule.period_at(now);
            let in_force = first.filter(|period| period.contains(now));
            let next = in_force.and_then(|period| reservation.schedule.period_at(period.end));
            for period in first.into_iter().chain(next) {
                let memory = PeriodMemory::read(&notes, &reservation.name, period);
                self.bookings.push(Booking::new(reservation, period, memory, &self.outlook, cx));
            }
        }
        booking::place_all(&mut self.bookings, &self.outlook, cx);
        for position in 0..self.bookings.len() {
            let booking = &self.bookings[position];
            let longest = self.outlook.longest_run_time(booking.margin());
            if booking.memory.is_keeping || booking.is_within_reach(longest, &self.outlook) {
                self.keep_room(position, actions);
            }
        }
    }

    fn jobs_with_open_seats(&self, pool: &CyclePool, subpool: SubpoolId) -> Option<Expr> {
        let is_here = |placed: &Placed| pool.slots[&self.outlook.slots[placed.index].id].subpool == subpool;
        let is_open =
            |booking: &&Booking<'_>| booking.has_open_seats(self.outlook.now) && booking.placed.iter().any(is_here);
        let open = self.bookings.iter().filter(is_open);
        // `||` gives error if its left side does, whatever the right.
        let is_true = |seats: &Seats| {
            let as_boolean = Expr::call("ifThenElse", [seats.constraint_for_schedds(), true.into(), false.into()]);
            Expr::binary(BinaryOp::Is, as_boolean, true.into())
        };
        let conditions = open.filter_map(Booking::seats).map(is_true);
        conditions.reduce(|either, or| Expr::binary(BinaryOp::Or, either, or))
    }

    /// Room begins to be kept when the first job comes that runs long enough to be in the way.
    fn begin_request(&mut self, request: &Request, submitter: &Submitter, actions: &mut Actions) {
        self.close_seat(actions);
        if self.bookings.iter().all(|booking| booking.memory.is_keeping) {
            return;
        }
        let run_time = self.run_times.of_job(&submitter.name, &request.ad, &At(self.outlook.now));
        for position in 0..self.bookings.len() {
            let booking = &self.bookings[position];
            let seconds = booking.guesses(&self.outlook).seconds(run_time);
            if !booking.memory.is_keeping && booking.is_within_reach(seconds, &self.outlook) {
                self.keep_room(position, actions);
            }
        }
    }

    fn open_seat(&mut self, attempt: &AttemptView<'_>, jobs: i64, actions: &mut Actions) -> Option<SlotId> {
        self.close_seat(actions);
        let AttemptView { request, submitter, cx, .. } = *attempt;
        let alike = (submitter, Autocluster::of(request.autocluster, request.job()));
        for position in 0..self.bookings.len() {
            let booking = &self.bookings[position];
            let is_for_job = |seats: &&Seats| booking.has_open_seats(self.outlook.now) && seats.is_for(&request.ad, cx);
            let Some(seats) = booking.seats().filter(is_for_job) else { continue };
            let Some(seat) = (Seating { booking, seats, all: &self.bookings, outlook: &self.outlook, attempt }).find()
            else {
                self.bookings[position].waiting.insert(alike, jobs as f64 * seats.asked_by(&request.ad, cx));
                continue;
            };
            let reason = Arc::new(booking.restriction());
            let one_job = (!seat.with_leftovers).then(|| KeptRoom::for_one_job(reason));
            let slot = self.outlook.slots[seat.index].id;
            actions.marks.push((slot, Mark { kept: Vec::from_iter(one_job), is_open_seat: true, ..Mark::default() }));
            self.bookings[position].waiting.remove(&alike);
            self.opened = Some((position, seat));
            return Some(slot);
        }
        None
    }

    fn hear(&mut self, outcome: &Outcome, attempt: &AttemptView<'_>, actions: &mut Actions) {
        if let Some(matched) = outcome.matched() {
            match self.opened {
                Some((position, seat)) => {
                    let submitter = &attempt.pool.submitters[attempt.submitter].name;
                    let booking = &mut self.bookings[position];
                    info!("      That is on the seats of the reservation {}", booking.reservation.name);
                    booking.give(seat, submitter, &self.outlook);
                }
                None => self.note_other_match(matched.slot, attempt, actions),
            }
        }
        self.close_seat(actions);
    }

    fn end_turn(&mut self, _: Stop, actions: &mut Actions) {
        self.close_seat(actions);
    }

    fn end_cycle(&mut self, _: &CyclePool) -> CycleEnd {
        let now = self.outlook.now;
        let mut end = CycleEnd::default();
        for reservation in &self.settings.reservations {
            let own = self.bookings.iter_mut().filter(|booking| booking.reservation.name == reservation.name);
            let Some(booking) = own.min_by_key(|booking| booking.period.start) else {
                end.reservations
                    .extend(reservation.schedule.period_at(0).map(|it| ReservationStatus::over(reservation, it)));
                continue;
            };
            let status = ReservationStatus::of(booking, &self.outlook);
            let has_passed = |seconds| booking.memory.warned_at.is_none_or(|then| then.abs_diff(now) >= seconds);
            match &status.warning {
                // A collector that has just started lists no slots.
                Some(warning) if has_passed(WARNING_INTERVAL) && !self.outlook.slots.is_empty() => {
                    warn!("WARNING: {warning}");
                    booking.memory.warned_at = Some(now);
                }
                None if has_passed(LEAST_WARNING_INTERVAL) => booking.memory.warned_at = None,
                _ => {}
            }
            end.reservations.push(status);
        }
        for booking in &mut self.bookings {
            booking.end_cycle(now);
            booking.memory.write(&mut end.notes, &booking.reservation.name, booking.period);
            if booking.memory.is_keeping && !booking.placed.is_empty() {
                end.restrictions.push(booking.restriction());
            }
        }
        end
    }
}

impl<'a> Timed<'a> {
    pub fn new(settings: &'a TimedSettings) -> Self {
        Self {
            settings,
            run_times: Arc::default(),
            outlook: Outlook::default(),
            bookings: Vec::new(),
            kept: HashMap::default(),
            opened: None,
        }
    }

    /// Marks the slots of one booking. Their dynamic slots go with them, since a job that preempts one keeps its room.
    fn keep_room(&mut self, position: usize, actions: &mut Actions) {
        let booking = &mut self.bookings[position];
        if !std::mem::replace(&mut booking.memory.is_keeping, true) {
            info!("Beginning to keep room for the reservation {}, {}", booking.reservation.name, booking.period);
        }
        for (index, room) in self.bookings[position].kept_rooms(&self.bookings, &self.outlook) {
            let slot = &self.outlook.slots[index];
            let kept = self.kept.entry(slot.id).or_default();
            kept.push(room);
            let nothing_spare = kept.iter().map(|room| KeptRoom { spare: Resources::default(), ..room.clone() });
            let of_dynamic = Mark { kept: nothing_spare.collect(), ..Mark::default() };
            actions.marks.extend(slot.jobs.iter().filter_map(|job| job.slot).map(|id| (id, of_dynamic.clone())));
            actions.marks.push((slot.id, self.mark(slot.id)));
        }
    }

    fn mark(&self, slot: SlotId) -> Mark {
        Mark { kept: self.kept.get(&slot).cloned().unwrap_or_default(), ..Mark::default() }
    }

    fn close_seat(&mut self, actions: &mut Actions) {
        if let Some((_, seat)) = self.opened.take() {
            let slot = self.outlook.slots[seat.index].id;
            actions.marks.push((slot, self.mark(slot)));
        }
    }

    /// A slot with a consumption policy can get further matches in this cycle, and has less to spare for those.
    fn note_other_match(&mut self, slot: SlotId, attempt: &AttemptView<'_>, actions: &mut Actions) {
        let AttemptView { prepared, matcher, cx, .. } = *attempt;
        let Some(listed) = matcher.slot(slot).filter(|listed| listed.is_listed()) else { return };
        let Some(kept) = self.kept.get_mut(&slot) else { return };
        let Some(whole_slot) = self.outlook.slots.iter_mut().find(|each| each.id == slot) else { return };
        let left = Resources::of_slot(listed.ad(), cx);
        let taken = std::mem::replace(&mut whole_slot.free, left).minus(&whole_slot.free);
        for room in kept.iter_mut().filter(|room| !room.is_left_in_time(prepared.run_time(), cx.now())) {
            room.spare = std::mem::take(&mut room.spare).minus(&taken);
        }
        actions.marks.push((slot, self.mark(slot)));
    }
}
