//! The rules for timed reservations.

use super::*;

const CLASS: &str = "NEGOTIATOR_RESERVATIONS = class\nRESERVATION_class_JOBS = Owner == \"teacher\"\n\
    RESERVATION_class_SEATS = 2\nRESERVATION_class_SEAT = [ Cpus = 4 ]\nRESERVATION_class_START = Tue 14:00 UTC\n\
    RESERVATION_class_DURATION = 2h\n";
const MACHINES: &[&str] =
    &["PartitionableSlot = true; Cpus = 6; Rack = 1", "PartitionableSlot = true; Cpus = 6; Rack = 2"];

fn with<T>(lines: &str, look: impl FnOnce(Case<'_>) -> T) -> T {
    look(Case { config: &format!("{CLASS}{lines}"), slots: MACHINES, ..Case::default() })
}

#[test]
fn more_seats_than_the_machines_hold_are_overbooked() {
    let fewer = "RESERVATION_class_SEATS = 1";
    with("RESERVATION_class_SEATS = 3", |case| case.finds_until("overbooked", "pool has room for 2", fewer));
    with("RESERVATION_class_SLOTS = Rack == 1", |case| case.finds_until("overbooked", "have room for 1", fewer));
    with("RESERVATION_class_SEAT = [ GPUs = 1 ]", |case| case.says("overbooked", "room for 0"));
}

#[test]
fn reservations_that_meet_in_summer_only_are_overbooked() {
    let work = "NEGOTIATOR_RESERVATIONS = class work\nRESERVATION_work_SLOTS = Rack == 1\n\
                RESERVATION_work_START = Tue 17:00 Europe/London\nRESERVATION_work_DURATION = 1h\n";
    let in_2027 = |case: Case<'_>| Vec::from_iter(case.findings_at(1_800_000_000).into_iter().map(|it| it.problem));
    assert_eq!(with(work, in_2027), [""; 0]);
    let found = with(&format!("{work}RESERVATION_work_START = Tue 16:00 Europe/London"), in_2027);
    assert!(found[0].ends_with("At 2027-03-30 15:00 UTC, work leaves room for 1."), "{found:?}");
}

#[test]
fn jobs_that_any_user_can_make_are_found() {
    let open = [
        "IsClass",
        "AcctGroup == \"course\"",
        "Owner == \"teacher\" || IsClass",
        "Owner == Teacher",
        "Owner != \"bob\"",
        "IsClass ? true : Owner == \"teacher\"",
        "true",
    ];
    for jobs in open {
        with(&format!("RESERVATION_class_JOBS = {jobs}"), |case| case.finds(&["anyone-takes-seats"]));
    }
    for jobs in ["IsClass && (Owner == \"a\" || User == \"b@x\")", "stringListMember(Owner, \"a,b\")"] {
        with(&format!("RESERVATION_class_JOBS = {jobs}"), |case| case.finds(&[]));
    }
    with("RESERVATION_class_JOBS = IsClass", |case| {
        case.finds_until("anyone-takes-seats", "by setting IsClass", "PROTECTED_JOB_ATTRS = IsClass");
    });
}

#[test]
fn lines_that_do_nothing_are_found() {
    with("RESERVATION_class_RELEASE_AFTR = 5m", |case| case.says("misspelt", "RESERVATION_class_RELEASE_AFTER"));
    with("RESERVATION_exam_SEATS = 5", |case| case.says("unlisted-reservation", "exam"));
    with("RESERVATION_class_START = 1970-01-02T00:00Z", |case| case.says("reservation-over", "class is over"));
}

#[test]
fn a_bad_value_is_one_error() {
    with("RESERVATION_class_START = soon", |case| case.says("bad-value", "RESERVATION_class_START = soon"));
}
