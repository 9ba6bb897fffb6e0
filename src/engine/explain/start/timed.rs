//! Timed reservations in a forecast: the room that they keep from others, and the seats that they have for their own.

use classad::{Ad, At};
use foldhash::HashMap;

use super::model::{Model, Seat, Window};
use crate::claims::ClaimSize;
use crate::cycle::Record;
use crate::explain::holdings::TOLERANCE;
use crate::policies::{ReservationState, ReservationStatus};

/// By the slot's name. A reservation that recurs counts only for its next period.
pub(super) fn windows(record: &Record) -> HashMap<&str, Vec<Window>> {
    let mut windows: HashMap<&str, Vec<Window>> = HashMap::default();
    for (reservation, status) in record.reservations.iter().enumerate() {
        let amount = |wanted: &str| match &status.seat {
            Some(seat) => seat.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map_or(0.0, |(_, it)| *it),
            // A maintenance window keeps all.
            None => f64::INFINITY,
        };
        let seat = ClaimSize { cores: amount("Cpus"), memory: amount("Memory"), gpus: amount("GPUs"), weight: 0.0 };
        for (slot, seats) in &status.slots {
            let window = Window { reservation, start: status.start, end: status.end, kept: seat.times(*seats) };
            windows.entry(slot).or_default().push(window);
        }
    }
    windows
}

/// In the reservation that comes first, of those whose `_JOBS` the job satisfies.
pub(super) fn seat_for(record: &Record, job: &Ad) -> Option<Seat> {
    let cx = &At(record.start);
    let all = record.settings.policies.timed.iter().flat_map(|timed| &timed.reservations).zip(&record.reservations);
    let own = all.enumerate().filter_map(|(reservation, (settings, status))| {
        let seats = settings.seats.as_ref().filter(|seats| seats.is_for(job, cx))?;
        let seat = Seat { reservation, taken: seats.asked_by(job, cx) };
        (status.state != ReservationState::Over).then_some((status.start, seat))
    });
    own.min_by_key(|(start, _)| *start).map(|(_, seat)| seat)
}

/// The reservation of the model's job, if that is still to open and is expected to have seats for all who wait.
pub(super) fn awaited<'a>(record: &'a Record, model: &Model) -> Option<&'a ReservationStatus> {
    let own = model.queued[model.job].seat?.reservation;
    let wanted = model.queued.iter().filter_map(|queued| {
        queued.seat.filter(|seat| seat.reservation == own).map(|seat| seat.taken * queued.count as f64)
    });
    let status = &record.reservations[own];
    let is_to_come = status.start > model.now && status.start >= model.earliest;
    (is_to_come && wanted.sum::<f64>() <= status.expected + TOLERANCE).then_some(status)
}
