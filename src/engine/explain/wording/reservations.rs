//! The list of timed reservations.

use super::page::{Page, amount, row};
use crate::policies::{ReservationState, ReservationStatus};
use crate::words::{count, date};

pub(super) fn sentence(reservations: &[ReservationStatus]) -> String {
    let is_are = |number: usize| if number == 1 { "is" } else { "are" };
    let all = reservations.len();
    match reservations.iter().filter(|each| each.warning.is_some()).count() {
        _ if all == 0 => "There are no timed reservations: NEGOTIATOR_RESERVATIONS lists none.".into(),
        0 => format!("There {} {}, and no shortfall is expected.", is_are(all), count(all, "timed reservation")),
        short => {
            format!("There {} {}, and {short} {} short.", is_are(all), count(all, "timed reservation"), is_are(short))
        }
    }
}

pub(super) fn evidence(reservations: &[ReservationStatus], page: &mut Page) {
    if reservations.is_empty() {
        return;
    }
    let heading = row([&"NAME", &"STATE", &"START", &"END", &"SEAT", &"SEATS", &"SECURED", &"EXPECTED", &"IN USE"]);
    let line = |each: &ReservationStatus| {
        let amounts = each.seat.iter().flatten().map(|(name, number)| format!("{name}={}", amount(*number)));
        let seat = if each.seat.is_some() { amounts.collect::<Vec<_>>().join(",") } else { "maintenance".into() };
        let mut cells = row([&each.name, &each.state.label(), &date(each.start), &date(each.end), &seat]);
        if each.state != ReservationState::Over {
            cells.extend([each.seats, each.secured, each.expected, each.in_use].map(amount));
        }
        cells
    };
    page.line("");
    page.table("<<<<<>>>>", &[heading].into_iter().chain(reservations.iter().map(line)).collect::<Vec<_>>());
    for each in reservations {
        if let Some(warning) = &each.warning {
            page.paragraph(format!("Warning: {warning}"));
        }
        if each.released > 0.0 {
            let released = count(amount(each.released), "seat");
            page.paragraph(format!("{} has given {released} back to the pool, unused.", each.name));
        }
        if page.is_verbose && !each.slots.is_empty() {
            page.paragraph(format!("The unused seats of {}:", each.name));
            page.table("><", &each.slots.iter().map(|(slot, seats)| row([&amount(*seats), slot])).collect::<Vec<_>>());
        }
    }
}
