//! Timed reservations over hours.

use super::tests::{START, fixed, jobs, partitionable, pool, script};
use super::*;
use crate::warnings::warnings;

const HOUR: i64 = 3600;
const DECLARED: &str = "; AllowedExecuteDuration = 4000";
const VARYING: &str = "; SimulatedRunTime = 1000 + random(3000)";

/// A reservation from the second hour to the third. `more` has further endings and values, each on a line.
fn reservation(name: &str, more: &str) -> String {
    let usual = format!("START = {}\nDURATION = 1h\n{more}", START + 2 * HOUR);
    let lines: String = usual.lines().map(|line| format!("RESERVATION_{name}_{line}\n")).collect();
    format!("NEGOTIATOR_RESERVATIONS = $(NEGOTIATOR_RESERVATIONS) {name}\n{lines}")
}

fn class(more: &str) -> String {
    reservation("class", &format!("JOBS = Owner == \"teacher\"\nSEATS = 2\nSEAT = [ Cpus = 2 ]\n{more}"))
}

fn lesson(count: i64, more: &str) -> String {
    jobs("teacher", count, HOUR, &format!("; RequestCpus = 2; QDate = time() + 7200{more}"))
}

fn machines(more: &str) -> Vec<String> {
    (1..=4)
        .map(|n| partitionable(&format!("slot1@node{n}"), 4, &format!("; Memory = 8192; Rack = {n}{more}")))
        .collect()
}

fn three_hours(config: &str, slots: &[String], jobs: &[String]) -> Played {
    let played = play(pool(config, slots, jobs), script(3 * HOUR as u32), &|_| ()).unwrap();
    assert_eq!(played.evictions, 0);
    played
}

/// The mean cores that a user held in each half hour.
fn cores(played: &Played, user: &str) -> Vec<f64> {
    played.users.iter().find(|each| each.name.contains(user)).unwrap().cores.clone()
}

#[track_caller]
fn assert_class_is_on_time(played: &Played, its_cores: f64) {
    let held = cores(played, "teacher");
    assert_eq!((&held[..4], held[5]), (&[0.0; 4][..], its_cores), "{held:?}");
    assert!(held[4] >= its_cores * 28.0 / 30.0, "{held:?}");
}

#[test]
fn the_shipped_class_starts_on_time_in_a_pool_that_stays_full() {
    let folder = crate::tools::image::folder::Folder::load("config/pools/class".as_ref(), None, &[]).unwrap();
    let played = play(folder.into_scenario().unwrap(), script(8 * HOUR as u32), &|_| ()).unwrap();
    let class = played.waits.iter().find(|waits| waits.cores == 4).unwrap();
    assert_eq!((class.started, class.longest, played.evictions), (4, 0, 0));
    assert!(played.utilisation >= 0.94, "{}", played.utilisation);
}

#[test]
fn seats_are_ready_whatever_is_known_of_the_other_jobs() {
    let reused = "; SimulatedRunTime = 100 + random(300); AllowedExecuteDuration = 400";
    for others in [&format!("{VARYING}{DECLARED}"), VARYING, reused] {
        let played = three_hours(&class(""), &machines(""), &[jobs("ann", 5000, 0, others), lesson(2, "")]);
        assert_class_is_on_time(&played, 4.0);
        assert!(played.periods[0].utilisation > 0.98, "room is kept too early for {others}");
        assert!(cores(&played, "ann")[5] > 11.5, "more than the seats is kept from {others}");
    }
}

#[test]
fn seats_are_ready_on_static_slots_and_under_a_consumption_policy() {
    let static_slots = (1..=8).map(|n| fixed(&format!("slot{n}@node"), "; Cpus = 2")).collect();
    let consuming = machines(
        r#"; MachineResources = "Cpus Memory"; ConsumptionCpus = TARGET.RequestCpus; ConsumptionMemory = 128; SlotWeight = Cpus"#,
    );
    for slots in [static_slots, consuming] {
        let others = jobs("ann", 5000, 0, &format!("{VARYING}{DECLARED}"));
        assert_class_is_on_time(&three_hours(&class(""), &slots, &[others, lesson(2, "")]), 4.0);
    }
}

#[test]
fn a_class_gets_its_seats_and_no_more_whatever_its_quota() {
    let quotas = "GROUP_NAMES = bulk course\nGROUP_QUOTA_bulk = 16\nGROUP_QUOTA_course = 0\n";
    let others = jobs("ann", 5000, 0, &format!(r#"{VARYING}{DECLARED}; AccountingGroup = "bulk.ann""#));
    let too_many = lesson(5, r#"; AccountingGroup = "course.teacher""#);
    for exact in [false, true] {
        let config = format!("{quotas}NEGOTIATOR_EXACT_SHARES = {exact}\n{}", class(""));
        let played = three_hours(&config, &machines(""), &[others.clone(), too_many.clone()]);
        assert_class_is_on_time(&played, 4.0);
        let priority = played.users.iter().find(|each| each.name.contains("teacher")).unwrap().priority;
        assert!(priority > Some(500.0), "it is not charged: {priority:?}");
    }
}

#[test]
fn a_seat_keeps_gpus_and_its_part_of_the_memory() {
    let mut slots = machines("; Requirements = TARGET.RequestCpus <= Cpus && TARGET.RequestMemory <= Memory");
    slots[3] += r#"; MachineResources = "Cpus Memory GPUs"; GPUs = 2"#;
    let hungry = jobs("ann", 5000, 0, &format!("{VARYING}{DECLARED}; RequestMemory = 4096"));
    let with_gpus = lesson(2, "; RequestGPUs = 1; RequestMemory = 2000; Requirements = TARGET.GPUs >= 1");
    let played = three_hours(&class("SEAT = [ Cpus = 2; GPUs = 1 ]"), &slots, &[hungry, with_gpus]);
    assert_class_is_on_time(&played, 4.0);
}

#[test]
fn unused_seats_go_back() {
    let others = jobs("ann", 5000, 0, &format!("{VARYING}{DECLARED}"));
    let last_half_hour =
        |more| cores(&three_hours(&class(more), &machines(""), &[others.clone(), lesson(1, "")]), "ann")[5];
    assert_eq!([last_half_hour(""), last_half_hour("RELEASE_AFTER = 10m")].map(f64::round), [12.0, 14.0]);
}

#[test]
fn a_maintenance_window_finds_its_machines_empty_and_seats_move_out_of_its_way() {
    let config = reservation("work", "SLOTS = Rack <= 2") + &class("");
    for others in [&format!("{VARYING}{DECLARED}"), VARYING] {
        let played = three_hours(&config, &machines(""), &[jobs("ann", 5000, 0, others), lesson(2, "")]);
        assert_class_is_on_time(&played, 4.0);
        assert!(cores(&played, "ann")[4..].iter().all(|cores| (3.5..=4.0).contains(cores)), "{played:?}");
        assert!(played.timed_reservations.iter().all(|each| each.ready_at_start == each.seats), "{played:?}");
    }
}

#[test]
fn a_class_takes_precedence_over_a_wide_jobs_reservation() {
    let config =
        format!("NEGOTIATOR_RESERVE_AFTER = 60\nNEGOTIATOR_RESERVE_FRACTION = 1\n{}", class("SLOTS = Rack == 1"));
    let wide = jobs("bob", 1, 2 * HOUR, "; RequestCpus = 4; Requirements = TARGET.Rack == 1; QDate = time() + 3000");
    let others = jobs("ann", 5000, 0, &format!("{VARYING}{DECLARED}"));
    assert_class_is_on_time(&three_hours(&config, &machines(""), &[others, wide, lesson(2, "")]), 4.0);
}

#[test]
fn a_job_that_outlasts_the_start_is_warned_of_and_not_evicted() {
    let running = r#"; State = "Claimed"; RemoteUser = "ann@pool"; Cpus = 2; JobStart = 1799900000"#;
    let slots = [fixed("slot1@node", running), fixed("slot2@node", "; Cpus = 2")];
    let said = warnings(|| _ = play(pool(&class(""), &slots, &[lesson(2, "")]), script(60), &|_| ())).join("\n");
    let expected =
        "Reservation class is likely to lack 1 of its 2 seats at 2027-01-15 10:00 UTC: jobs that will not be";
    assert!(said.contains(expected), "{said}");
}

#[test]
fn a_seat_that_its_job_waits_for_does_not_go_back() {
    let holder = jobs("ann", 1, 9000, "; AllowedExecuteDuration = 9000; RequestCpus = 2; QDate = 1; JobStatus = 2");
    let holder = format!(r#"{holder}; RemoteHost = "slot1@node""#);
    let busy = format!(r#"; Cpus = 2; State = "Claimed"; RemoteUser = "ann@pool"; JobStart = {START}"#);
    let config = format!("GROUP_NAMES = course\nGROUP_QUOTA_course = 0\n{}", class("SEATS = 1\nRELEASE_AFTER = 5m"));
    let queue = [holder, jobs("bob", 9, HOUR, ""), lesson(1, r#"; AccountingGroup = "course.teacher""#)];
    let played = three_hours(&config, &[fixed("slot1@node", &busy)], &queue);
    assert_eq!(played.timed_reservations[0].ready_at_start, 0.0);
    assert_eq!(played.timed_reservations[0].most_in_use, 1.0);
}

#[test]
fn a_reservation_recurs_with_all_its_seats() {
    let config = class("START = Mon-Sun 10:00 UTC\nRELEASE_AFTER = 10m");
    let others = jobs("ann", 500, 6 * HOUR, "; AllowedExecuteDuration = 21600");
    let queue = [others, lesson(1, ""), lesson(2, "; QDate = time() + 93600")];
    let played = play(pool(&config, &machines("")[..2], &queue), script(27 * HOUR as u32), &|_| ()).unwrap();
    let periods =
        played.timed_reservations.iter().map(|each| (each.start - START, each.ready_at_start, each.most_in_use));
    assert_eq!(Vec::from_iter(periods), [(2 * HOUR, 2.0, 1.0), (26 * HOUR, 2.0, 2.0)]);
}

#[test]
fn long_jobs_behind_short_ones_get_no_seat_as_leftovers_or_by_reuse() {
    for short_jobs in [5, 40] {
        let short = jobs("ann", short_jobs, 300, "; AllowedExecuteDuration = 300");
        let long = jobs("ann", 50, 9 * HOUR, "; AllowedExecuteDuration = 36000");
        assert_class_is_on_time(&three_hours(&class(""), &machines(""), &[short, long, lesson(2, "")]), 4.0);
    }
}

#[test]
fn a_large_machine_with_seats_is_kept_full_one_job_at_a_time() {
    let others = jobs("ann", 5000, 600, "; AllowedExecuteDuration = 600");
    let played = play(
        pool(&class(""), &[partitionable("slot1@node", 64, "; Memory = 64000")], &[others]),
        script(3600),
        &|_| (),
    );
    assert!(played.as_ref().unwrap().utilisation > 0.95, "{played:?}");
}

#[test]
fn seats_that_a_schedd_leaves_of_its_leftovers_stay_kept() {
    let config = class("SEATS = 4\nSEAT = [ Cpus = 1 ]\nSLOTS = Rack == 1");
    let others = jobs("ann", 500, 9 * HOUR, "; AllowedExecuteDuration = 36000");
    let first = lesson(2, "; RequestCpus = 1");
    let latecomers = lesson(2, "; RequestCpus = 1; QDate = time() + 7260");
    assert_class_is_on_time(&three_hours(&config, &machines(""), &[others, first, latecomers]), 4.0);
}

#[test]
fn no_seat_is_kept_on_a_machine_that_takes_only_jobs_with_gpus() {
    let mut slots = machines("");
    slots[0] += r#"; MachineResources = "Cpus Memory GPUs"; GPUs = 2; Start = TARGET.RequestGPUs > 0;
        Requirements = Start && TARGET.RequestCpus <= Cpus"#;
    let others = jobs("ann", 5000, 0, &format!("{VARYING}{DECLARED}"));
    assert_class_is_on_time(&three_hours(&class(""), &slots, &[others, lesson(2, "")]), 4.0);
    let said = warnings(|| _ = play(pool(&class(""), &slots[..1], &[lesson(2, "")]), script(60), &|_| ())).join("\n");
    assert!(said.contains("likely to lack 2 of its 2 seats"), "{said}");
}

#[test]
fn a_seat_keeps_its_part_of_the_disk() {
    let slots = machines(
        r#"; MachineResources = "Cpus Memory Disk"; Disk = 4096000;
        Requirements = TARGET.RequestCpus <= Cpus && TARGET.RequestDisk <= Disk"#,
    );
    let hungry = jobs("ann", 500, 9 * HOUR, "; AllowedExecuteDuration = 36000; RequestDisk = 4096000");
    assert_class_is_on_time(&three_hours(&class(""), &slots, &[hungry, lesson(2, "; RequestDisk = 1024")]), 4.0);
}

#[test]
fn one_reservations_job_does_not_take_the_seat_of_the_next() {
    let before = format!("JOBS = Owner == \"ann\"\nSEATS = 1\nSEAT = [ Cpus = 4 ]\nSTART = {}", START + HOUR);
    let config = reservation("before", &before) + &class("");
    let job = |seconds| {
        jobs(
            "ann",
            1,
            seconds,
            &format!("; RequestCpus = 4; QDate = time() + 3610; AllowedExecuteDuration = {seconds}"),
        )
    };
    let played = |seconds| three_hours(&config, &machines("")[..1], &[job(seconds), lesson(2, "")]);
    assert_class_is_on_time(&played(3 * HOUR), 4.0);
    let as_long_as_its_own = played(HOUR);
    assert_eq!(cores(&as_long_as_its_own, "ann")[3], 4.0);
    assert_class_is_on_time(&as_long_as_its_own, 4.0);
}
