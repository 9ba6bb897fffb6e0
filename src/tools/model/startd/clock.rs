//! The attributes in which a startd tells the time.

use classad::Ad;

use super::ads::set_formula;

/// The last two are the day of the week and the minute of the day, in the machine's time zone.
pub const ATTRIBUTES: [&str; 3] = ["MyCurrentTime", "ClockDay", "ClockMin"];

const MINUTES_PER_DAY: i64 = 24 * 60;
const MINUTES_PER_WEEK: i64 = 7 * MINUTES_PER_DAY;

/// Makes the slot's clocks formulas of the time. They were read at its `MyCurrentTime`, or else at `saved_at`.
pub fn start(slot: &mut Ad, saved_at: i64) {
    let [read_at, day, minute] = ATTRIBUTES.map(|name| slot.get(name)?.expr().as_literal()?.as_integer());
    let minute_of_week = day.unwrap_or(0).rem_euclid(7) * MINUTES_PER_DAY + minute.unwrap_or(0) % MINUTES_PER_DAY;
    let offset = (minute_of_week - read_at.unwrap_or(saved_at) / 60).rem_euclid(MINUTES_PER_WEEK);
    if day.is_some() {
        set_formula(slot, "ClockDay", &format!("(time() / 60 + {offset}) / {MINUTES_PER_DAY} % 7"));
    }
    if minute.is_some() {
        set_formula(slot, "ClockMin", &format!("(time() / 60 + {offset}) % {MINUTES_PER_DAY}"));
    }
    set_formula(slot, "MyCurrentTime", "time()");
}
