//! What opt-in policies keep back. `now` is when the last cycle began.

use super::page::Page;
use crate::explain::{Hold, Reservation, Wait};
use crate::words::count;

const MOST_LISTED: usize = 20;

/// Why a job gets none of the slots that would do.
pub(super) fn because(hold: &Hold) -> String {
    match hold {
        Hold::PassedOver { machine, .. } => format!("{machine} would do, but it did not wake and is passed over"),
        Hold::WakeLimit { .. } => "a sleeping machine would do, but must wait for others to wake".into(),
        Hold::Reserved(Reservation { slot, .. }) => format!("{slot} would do, but it is reserved for a wider job"),
    }
}

/// Why a slot gets no job.
pub(super) fn of_slot(hold: &Hold) -> &'static str {
    match hold {
        Hold::PassedOver { .. } => "its machine did not wake, and is passed over",
        Hold::WakeLimit { .. } => "its machine must wait for others to wake",
        Hold::Reserved(_) => "it is reserved for a wide job",
    }
}

/// A whole sentence, with the knob that it comes from.
pub(super) fn terms(hold: &Hold, now: i64) -> String {
    match hold {
        Hold::PassedOver { machine, failures, until } => format!(
            "{machine} has missed NEGOTIATOR_WAKE_TIMEOUT {}. It is passed over for {}, or until it is online.",
            if *failures == 1 { "once".into() } else { count(failures, "time") },
            remaining(*until, now)
        ),
        Hold::WakeLimit { domain, waking } => format!(
            "NEGOTIATOR_MAX_WAKES is reached{}: {} {} waking.",
            domain.as_ref().map_or_else(String::new, |domain| format!(" in {domain}")),
            count(waking, "machine"),
            if *waking == 1 { "is" } else { "are" }
        ),
        Hold::Reserved(Reservation { until, .. }) => {
            format!("Under NEGOTIATOR_RESERVE_AFTER, {hold}, for at most {}.", remaining(*until, now))
        }
    }
}

pub(super) fn wait(wait: &Wait, now: i64) -> String {
    match wait {
        Wait::Early { due } => format!("If it still lacks room in {}, it reserves a slot.", seconds(*due, now)),
        Wait::Queued => "It is due a reservation, but NEGOTIATOR_RESERVE_FRACTION allows no further one.".into(),
        Wait::Reserved(Reservation { slot, until, .. }) => {
            format!("{slot} is reserved for it, and gets no other job for at most {}.", remaining(*until, now))
        }
    }
}

pub(super) fn list(holds: &[Hold], now: i64, page: &mut Page) {
    if !holds.is_empty() {
        page.paragraph("Kept back by opt-in policies:");
    }
    holds.iter().take(MOST_LISTED).for_each(|hold| page.line(format!("  - {}", terms(hold, now))));
    if let more @ 1.. = holds.len().saturating_sub(MOST_LISTED) {
        page.line(format!("  - {more} more, which --json lists."));
    }
}

fn seconds(until: i64, now: i64) -> String {
    count(until.saturating_sub(now), "second")
}

fn remaining(until: i64, now: i64) -> String {
    format!("another {}", seconds(until, now))
}
