//! Clauses that read the clock or the machine's state: `not_yet` if waiting can help, and else `never_fits`.

use super::*;

const DAY: i64 = 86_400;

/// Seconds until a match, with what else must change. `None` if the job never fits.
fn wait(slot: &str, job: &str) -> Option<(Option<i64>, String)> {
    // It is Monday noon on the machine.
    let slot = format!("ClockDay = 1; ClockMin = 720; KeyboardIdle = 5; LoadAvg = 3.0; {slot}");
    match Pool::new("").slots("a", &slot).jobs("ann@pool", 1, job).cycle().idle("1.0").cause {
        Cause::NotYet(NotYet { until, waits_for, .. }) => Some((until.map(|time| time - NOW), waits_for.join(" "))),
        Cause::NeverFits => None,
        other => panic!("{slot}, {job}: {other:?}"),
    }
}

fn seconds(slot: &str, job: &str) -> Option<i64> {
    wait(slot, job).map(|(seconds, _)| seconds.unwrap())
}

#[test]
fn the_time_is_found_however_far_off_or_short_it_is() {
    assert_eq!(seconds("Start = ClockMin == 721", ""), Some(60));
    assert_eq!(seconds("Start = ClockDay == 0 || ClockDay == 6", ""), Some(4 * DAY + DAY / 2));
    assert_eq!(seconds(&format!("Began = {NOW}; Start = CurrentTime - Began > 600"), ""), Some(601));
    let window = format!("Due = {NOW} + 400 * {DAY}; Requirements = time() >= Due && time() < Due + 2");
    assert_eq!(seconds("", &window), Some(400 * DAY));
    let later = format!("Requirements = time() >= {NOW} + 30 * {DAY}");
    assert_eq!(seconds("Start = ClockMin >= 780", &later), Some(30 * DAY + 3600));
}

#[test]
fn the_machines_clock_has_moved_on_since_its_ad_was_made() {
    assert_eq!(seconds(&format!("MyCurrentTime = {NOW} - 240; Start = ClockMin >= 730"), ""), Some(360));
}

#[test]
fn what_time_cannot_mend_never_fits() {
    assert_eq!(wait(&format!("Start = time() < {NOW} - 1"), ""), None);
    assert_eq!(wait("Start = ClockMin > 2000", ""), None);
    assert_eq!(wait("Start = ClockMin > 800", "RequestCpus = 2"), None);
    assert_eq!(wait(&format!("Start = ClockMin > 800 && time() < {NOW} + 60"), ""), None);
    assert_eq!(wait("Start = TARGET.Boss =?= true || KeyboardIdle > 900 && TARGET.Lab =?= true", ""), None);
    assert_eq!(wait("", "Due = time() + 3600; Requirements = time() >= Due"), None);
}

#[test]
fn the_state_that_must_change_is_named() {
    let desktop = "IsQuiet = LoadAvg < 0.3; Start = KeyboardIdle > 900 && IsQuiet";
    assert_eq!(wait(desktop, ""), Some((None, "KeyboardIdle LoadAvg".into())));
    assert_eq!(wait("Start = KeyboardIdle > 900 && ClockMin >= 780", ""), Some((Some(3600), "KeyboardIdle".into())));
    assert_eq!(wait("", "Requirements = TARGET.LoadAvg > 5"), Some((None, "LoadAvg".into())));
}

#[test]
fn a_date_that_is_not_found_proves_nothing() {
    assert_eq!(wait(r#"Start = formatTime(time(), "%m") == "07""#, ""), Some((None, String::new())));
}

#[test]
fn a_clause_that_waits_is_not_blamed_for_a_job_that_never_fits() {
    let pool =
        Pool::new("").slots("a", "ClockMin = 720; Start = ClockMin > 800").jobs("ann@pool", 1, "RequestCpus = 2");
    let sentence = pool.cycle().ask("1.0").sentence;
    assert!(sentence.ends_with("ever run it: it asks for 2 CPUs, and the most on offer is 1."), "{sentence}");
}

#[test]
fn a_clause_that_calls_random_gets_the_same_cause_whatever_it_gives() {
    let partitionable = r#"PartitionableSlot = true; MachineResources = "Cpus"; TotalSlotCpus = 1"#;
    let cases = [
        (String::new(), "chance"),
        (partitionable.to_owned(), "chance"),
        (format!("{partitionable}; Cpus = 0"), "busy"),
        (r#"State = "Claimed"; RemoteUser = "bob@pool""#.to_owned(), "busy"),
        (r#"OpSys = "WINDOWS""#.to_owned(), "never_fits"),
    ];
    for clause in ["random(2) == 1", "random() < 0.3", "random(10) == 4"] {
        for (slot, cause) in &cases {
            let of_slot = Pool::new("").slots("a", &format!("Start = {clause}; {slot}")).jobs("ann@pool", 1, "");
            let requirements = format!(r#"Requirements = TARGET.OpSys == "LINUX" && {clause}"#);
            for pool in [of_slot, Pool::new("").slots("a", slot).jobs("ann@pool", 1, &requirements)] {
                let cycles = std::iter::repeat_with(|| pool.cycle());
                for after in cycles.filter(|after| after.schedd.matches.is_empty()).take(4) {
                    assert_eq!(after.kinds("1.0"), [*cause], "{clause}; {slot}");
                }
            }
        }
    }
}
