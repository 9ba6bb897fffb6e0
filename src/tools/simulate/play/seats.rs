//! Following the timed reservations: what came of each period, and when one calls for a cycle.

use engine::policies::{ReservationState, ReservationStatus};
use foldhash::HashSet;
use serde::Serialize;

/// One period of a timed reservation that was open in the time played.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct SeatUse {
    /// The reservation's.
    pub name: String,
    /// In Unix seconds.
    pub start: i64,
    /// For a maintenance window, its slots.
    pub seats: f64,
    /// Those that were free, or given to its jobs, in its first cycle.
    pub ready_at_start: f64,
    /// The most that its jobs held at once.
    pub most_in_use: f64,
}

#[derive(Default)]
pub(super) struct SeatWatch {
    pub periods: Vec<SeatUse>,
    /// When a reservation next opens or closes.
    pub next_change: Option<i64>,
    /// A slot with seats takes one job in a cycle, and the last cycle has left one with room for more.
    pub is_filling: bool,
    /// The names of the slots on which seats are kept.
    slots: HashSet<String>,
}

impl SeatWatch {
    /// A slot has been claimed, and still has cores.
    pub fn note_room_left(&mut self, slot: &str) {
        self.is_filling |= self.slots.contains(slot);
    }

    pub fn note_cycle(&mut self, reservations: &[ReservationStatus], now: i64) {
        self.next_change = reservations.iter().flat_map(|each| [each.start, each.end]).filter(|time| *time > now).min();
        self.is_filling = false;
        let keeping = reservations.iter().filter(|each| each.state != ReservationState::Planned);
        self.slots = keeping.flat_map(|each| each.slots.keys().cloned()).collect();
        for status in reservations.iter().filter(|each| each.state == ReservationState::Open) {
            let ReservationStatus { name, start, seats, expected, in_use, .. } = status.clone();
            let known = self.periods.iter().rposition(|period| period.name == name && period.start == start);
            let position = known.unwrap_or(self.periods.len());
            if known.is_none() {
                self.periods.push(SeatUse { name, start, seats, ready_at_start: expected, most_in_use: 0.0 });
            }
            let period = &mut self.periods[position];
            self.is_filling |= in_use > period.most_in_use && in_use < expected;
            period.most_in_use = period.most_in_use.max(in_use);
        }
    }
}
