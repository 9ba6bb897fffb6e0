//! The policies for sleeping machines.

use super::*;
use engine::pool::SlotRestriction;

const EIGHT_CORES: &str = r#"PartitionableSlot = true; Cpus = 8; MachineResources = "Cpus Memory";
    Requirements = TARGET.RequestCpus <= Cpus && TARGET.RequestMemory <= Memory"#;

fn sleepers(configuration: &str, machines: u32, changes: &str) -> Pool {
    (1..=machines).fold(Pool::new(configuration), |pool, n| {
        pool.slot(&format!("slot1@h{n}"), &format!("Offline = true; Memory = {n}000; Rack = {}; {changes}", n % 2))
    })
}

/// The machines matched at each of these times, as in `h1+h2 - h3`.
fn woken(pool: &mut Pool, times: impl IntoIterator<Item = i64>) -> String {
    let cycle = |time| match pool.cycle_by(&Stopped(NOW + time)).slots().join("+").replace("slot1@", "") {
        none if none.is_empty() => "-".to_owned(),
        machines => machines,
    };
    times.into_iter().map(cycle).collect::<Vec<_>>().join(" ")
}

#[test]
fn dead_machines_are_tried_in_turn_only_with_a_timeout() {
    let times = [0, 99, 100, 200, 300, 400, 500];
    assert_eq!(woken(&mut sleepers("", 5, "").jobs("a@x", 1, ""), times), "h1 h1 h1 h1 h1 h1 h1");
    let mut pool = sleepers("NEGOTIATOR_WAKE_TIMEOUT = 100", 5, "").jobs("a@x", 1, "");
    assert_eq!(woken(&mut pool, times), "h1 h1 h2 h3 h4 h5 h1");
}

#[test]
fn a_machine_is_passed_over_for_growing_intervals_until_it_comes_online() {
    let mut pool = sleepers("NEGOTIATOR_WAKE_TIMEOUT = 100", 1, "").jobs("a@x", 1, "");
    assert_eq!(woken(&mut pool, [0, 100, 299, 300, 400, 799, 800, 900]), "h1 - - h1 - - h1 -");
    assert_eq!(
        pool.report.restrictions,
        [SlotRestriction::PassedOver { machine: "h1".into(), failures: 3, until: NOW + 1700 }]
    );
    assert_eq!(pool.cycle_by(&Stopped(NOW + 901)).rejections, ["no match found: h1 did not wake, and is passed over"]);

    let asleep = pool.slots.split_off(0);
    pool = pool.slot("slot1@h1", "Requirements = false");
    assert_eq!(woken(&mut pool, [902]), "-");
    pool.slots = asleep;
    assert_eq!(woken(&mut pool, [903, 1003, 1203]), "h1 - h1");
}

#[test]
fn failures_outlast_a_restart_but_not_the_knob() {
    let mut pool = sleepers("NEGOTIATOR_WAKE_TIMEOUT = 100", 2, "").jobs("a@x", 1, "");
    assert_eq!(woken(&mut pool, [0, 100]), "h1 h2");
    pool.restart();
    assert_eq!(woken(&mut pool, [150, 200]), "h2 -");
    pool.settings.policies = Default::default();
    assert_eq!(woken(&mut pool, [201]), "h1");
    assert!(pool.accountant.lock().unwrap().notes("Wake").is_empty());
}

#[test]
fn a_clock_that_is_set_back_prolongs_nothing() {
    let mut pool = sleepers("NEGOTIATOR_WAKE_TIMEOUT = 100", 1, "").jobs("a@x", 1, "");
    assert_eq!(woken(&mut pool, [90_000, 5000, 5100, 0, 200]), "h1 h1 - - h1");
}

#[test]
fn an_awake_slot_is_preferred_whatever_its_rank() {
    let pool = |knob| sleepers(knob, 2, "").slot("awake", "Memory = 9000").jobs("a@x", 2, "");
    assert_eq!(woken(&mut pool(""), [0]), "h1+h2");
    assert_eq!(woken(&mut pool("NEGOTIATOR_PREFER_ONLINE = true"), [0]), "awake+h1");
}

#[test]
fn only_as_many_machines_are_woken_as_the_jobs_fill() {
    let pool = |knob, jobs| sleepers(knob, 6, EIGHT_CORES).jobs("a@x", jobs, "");
    assert_eq!(woken(&mut pool("", 5), [0]), "h1+h2+h3+h4+h5");
    for (jobs, machines) in [(5, "h1"), (8, "h1"), (9, "h1+h2"), (17, "h1+h2+h3")] {
        let mut pool = pool("NEGOTIATOR_PREFER_ONLINE = true", jobs);
        assert_eq!(woken(&mut pool, [0, 1]), format!("{machines} {machines}"));
    }
    let mut by_memory =
        sleepers("NEGOTIATOR_PREFER_ONLINE = true", 6, EIGHT_CORES).jobs("a@x", 3, "RequestMemory = 900");
    assert_eq!(woken(&mut by_memory, [0]), "h1+h2");
}

#[test]
fn the_room_left_in_a_machine_counts_only_the_gpus_that_a_job_accepts() {
    let machine = format!(
        r#"{EIGHT_CORES}; MachineResources = "Cpus Memory GPUs"; GPUs = 2; AvailableGPUs = {{ GPUs_old, GPUs_new }};
        GPUs_old = [ Capability = 7.0 ]; GPUs_new = [ Capability = 8.0 ]"#
    );
    for (least, machines) in [(7, "h1"), (8, "h1+h2")] {
        let job = format!(
            "RequestGPUs = 1; GPUsMinCapability = {least}; RequireGPUs = Capability >= GPUsMinCapability;
            Requirements = countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) >= RequestGPUs"
        );
        let mut pool = sleepers("NEGOTIATOR_PREFER_ONLINE = true", 3, &machine).jobs("a@x", 2, &job);
        assert_eq!(woken(&mut pool, [0]), machines, "capability {least}");
    }
}

#[test]
fn the_room_left_in_an_awake_slot_is_used_by_all_submitters_first() {
    let pool = |jobs| {
        let pool = sleepers("NEGOTIATOR_PREFER_ONLINE = true", 3, EIGHT_CORES).slot("awake", EIGHT_CORES);
        pool.jobs("a@x", 4, "").jobs("b@x", jobs, "")
    };
    assert_eq!(woken(&mut pool(4), [0]), "awake");
    assert_eq!(woken(&mut pool(5), [0]), "awake+h1");
}

#[test]
fn a_job_that_is_offered_again_in_the_next_spin_wakes_no_second_machine() {
    let pool = |knob| sleepers(knob, 4, "").jobs("a@x", 2, "").jobs("b@x", 1, "Requirements = false");
    assert_eq!(woken(&mut pool(""), [0]), "h1+h2+h3+h4");
    assert_eq!(woken(&mut pool("NEGOTIATOR_PREFER_ONLINE = true"), [0]), "h1+h2");
}

#[test]
fn the_static_slots_of_a_waking_machine_come_before_another_machine() {
    let pool = |knob| sleepers(knob, 2, "").slot("slot2@h1", "Offline = true; Memory = 9000").jobs("a@x", 2, "");
    assert_eq!(woken(&mut pool(""), [0]), "h1+h2");
    assert_eq!(woken(&mut pool("NEGOTIATOR_PREFER_ONLINE = true"), [0]), "h1+slot2@h1");
}

#[test]
fn no_more_machines_of_a_domain_wake_at_once_than_the_cap() {
    let mut whole_pool = sleepers("NEGOTIATOR_MAX_WAKES = 2", 6, "").jobs("a@x", 6, "");
    assert_eq!(woken(&mut whole_pool, [0, 1]), "h1+h2 h1+h2");

    let knobs = "NEGOTIATOR_MAX_WAKES = 1\nNEGOTIATOR_WAKE_DOMAIN = Rack\nNEGOTIATOR_WAKE_TIMEOUT = 100";
    let mut pool = sleepers(knobs, 6, "").jobs("a@x", 6, "");
    assert_eq!(woken(&mut pool, [0, 50]), "h1+h2 h1+h2");
    pool.slots.remove(0);
    pool = pool.slot("slot1@h1", "Requirements = false");
    assert_eq!(woken(&mut pool, [60, 100]), "h2+h3 h3+h4");
}

#[test]
fn nobody_waits_for_ever_for_room_that_another_submitter_gets_first() {
    let pool = sleepers("NEGOTIATOR_PREFER_ONLINE = true", 1, EIGHT_CORES).slot("awake", EIGHT_CORES);
    let mut pool = pool.jobs("a@x", 1, "").jobs("b@x", 1, "");
    pool.accountant.lock().unwrap().set("b@x", fairshare::Field::PriorityFactor, 1e5);
    assert_eq!(woken(&mut pool, [0, 299, 300, 301]), "awake awake awake+h1 awake+h1");
}

#[test]
fn a_stale_offline_ad_of_an_awake_machine_is_passed_over() {
    let pool = sleepers("NEGOTIATOR_WAKE_TIMEOUT = 100", 2, "").slot("slot2@h1", "Requirements = false");
    assert_eq!(woken(&mut pool.jobs("a@x", 1, ""), [0, 100]), "h1 h2");
}

#[test]
fn a_dead_machine_stalls_neither_of_the_other_knobs() {
    for knob in ["NEGOTIATOR_MAX_WAKES = 1", "NEGOTIATOR_PREFER_ONLINE = true"] {
        assert_eq!(woken(&mut sleepers(knob, 2, "").jobs("a@x", 1, ""), [0, 899, 900]), "h1 h1 h2");
    }
}

#[test]
fn a_machine_that_leaves_the_pool_is_soon_forgotten() {
    let mut pool = sleepers("NEGOTIATOR_WAKE_TIMEOUT = 100", 1, "").jobs("a@x", 1, "");
    assert_eq!(woken(&mut pool, [0, 100]), "h1 -");
    pool.slots.clear();
    let mut remembered = |time| {
        woken(&mut pool, [time]);
        pool.accountant.lock().unwrap().notes("Wake").len()
    };
    assert_eq!([remembered(499), remembered(500)], [1, 0]);
}
