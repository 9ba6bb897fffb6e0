//! What is said of timed reservations.

use engine::explain::usage::{self, IdleCause};

use super::*;

/// One seat for the teacher, from so many seconds after the cycle.
fn class(starts_in: i64, more: &str) -> Pool {
    let start = NOW + starts_in;
    Pool::new(&format!(
        r#"NEGOTIATOR_RESERVATIONS = c;RESERVATION_c_JOBS = Lesson =?= true;RESERVATION_c_SEATS = 1
        RESERVATION_c_START = {start};RESERVATION_c_DURATION = 1h;{more}"#
    ))
}

fn text(pool: &Pool, question: &str) -> String {
    pool.cycle().ask(question).to_string()
}

#[test]
fn a_job_that_is_kept_off_a_seat_is_told_how_short_it_would_have_to_be() {
    let pool = class(600, "").slots("a", "").jobs("ann@x", 1, "AllowedExecuteDuration = 601");
    let said = text(&pool, "1.0");
    assert!(said.contains("is kept for the reservation c, from ") && said.contains("within 600 seconds"), "{said}");
    let short = class(600, "").slots("a", "").jobs("ann@x", 1, "AllowedExecuteDuration = 600");
    assert_eq!(short.cycle().schedd.matches.len(), 1);
}

#[test]
fn a_reservations_job_is_told_how_its_seats_stand() {
    let lesson = |pool: Pool| pool.slots("a", "").jobs("teacher@x", 2, "Lesson = true");
    let early = text(&lesson(class(600, "")), "1.0");
    assert!(early.contains("It is a job of the reservation c, which has 1 seat from "), "{early}");
    let open = lesson(class(0, ""));
    assert!(text(&open, "1.0").contains("matched with a on the seats of its timed reservation"));
    assert!(text(&open, "1.1").contains("whose seats are all in use"));
}

#[test]
fn a_seat_comes_before_a_slot_that_the_job_could_preempt() {
    let busy = r#"State = "Claimed"; RemoteUser = "ann@x"; Rank = TARGET.Lesson =?= true"#;
    let pool = class(0, "").slots("a", busy).slots("b", "").jobs("teacher@x", 1, "Lesson = true");
    assert_eq!(pool.cycle().schedd.matches, [(JobId { cluster: 1, proc: 0 }, "b".to_owned())]);
}

#[test]
fn a_concurrency_limit_holds_on_seats() {
    let pool =
        class(0, "DB_LIMIT = 0").slots("a", "").jobs("teacher@x", 1, r#"Lesson = true; ConcurrencyLimits = "db""#);
    assert_eq!(pool.cycle().kinds("1.0"), ["concurrency_limit"]);
}

#[test]
fn seats_are_given_and_explained_in_their_own_subpool() {
    let pool = class(0, r#"NEGOTIATOR_SUBPOOL = Site;RESERVATION_c_SLOTS = Site == "west""#)
        .slots("a", r#"Site = "east""#)
        .slots("b", r#"Site = "west""#)
        .jobs("ann@x", 2, "")
        .jobs("teacher@x", 1, "Lesson = true");
    let after = pool.cycle();
    assert_eq!(
        Vec::from_iter(after.schedd.matches.iter().map(|(job, slot)| format!("{job} {slot}"))),
        ["2.0 b", "1.0 a"]
    );
    assert!(after.ask("2.0").to_string().contains("on the seats"));
}

#[test]
fn idle_seats_are_put_down_to_their_reservation() {
    let idle_seats = |pool: Pool| {
        let idle = usage::sample(&pool.cycle_at(NOW).0).subpools.remove(0).idle;
        idle.get(&IdleCause::Reservation).map_or(0.0, |amount| amount.cores)
    };
    assert_eq!(idle_seats(class(600, "").slots("a", "").jobs("ann@x", 1, "")), 1.0);
    assert_eq!(idle_seats(class(600, "").slots("a", "")), 0.0);
    assert_eq!(idle_seats(class(0, "").slots("a b", "")), 1.0);
}

#[test]
fn a_distant_reservation_keeps_nothing_until_a_job_could_reach_it() {
    let state = |limit: i64| {
        let pool = class(5 * 86_400, "").slots("a", "").jobs("ann@x", 1, &format!("AllowedJobDuration = {limit}"));
        let (record, schedd) = pool.cycle_at(NOW);
        (record.reservations[0].state.label(), schedd.matches.len())
    };
    assert_eq!([state(4 * 86_400), state(6 * 86_400)], [("planned", 1), ("keeping", 0)]);
}

#[test]
fn a_job_that_is_too_long_is_not_told_to_wait_for_the_next_cycle() {
    let pool = class(600, "RESERVATION_c_SEAT = [ Cpus = 4 ]").slots("slot1@a", "PartitionableSlot = true; Cpus = 4");
    let pool = pool.jobs("ann@x", 1, "AllowedExecuteDuration = 60").jobs("ann@x", 1, "AllowedExecuteDuration = 900");
    let said = pool.cycle().ask("2.0").sentence;
    assert!(said.contains("is kept for the reservation c"), "{said}");
}
