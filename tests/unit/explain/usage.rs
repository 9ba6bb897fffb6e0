//! Usage, and idle capacity by cause.

use engine::explain::usage::{self, Meter, Quantity, Sample, SubpoolSample};

use super::*;

/// What is left of a partitionable slot of 8 cores and 8,000 MB.
fn left(cores: u32, memory: u32) -> String {
    format!("PartitionableSlot = true; Cpus = {cores}; Memory = {memory}; TotalSlotCpus = 8; TotalSlotMemory = 8000")
}

fn runs(user: &str, cores: u32) -> String {
    format!(r#"State = "Claimed"; Activity = "Busy"; RemoteUser = "{user}"; Cpus = {cores}"#)
}

fn of(pool: &Pool) -> SubpoolSample {
    usage::sample(&pool.cycle_at(NOW).0).subpools.remove(0)
}

/// As `no_demand 6, quota 2`.
fn idle(subpool: &SubpoolSample, unit: fn(&Quantity) -> f64) -> String {
    let causes = subpool.idle.iter().filter(|(_, amount)| unit(amount) > 1e-9);
    let causes = causes.map(|(cause, amount)| format!("{} {}", cause.label(), engine::words::rounded(unit(amount), 3)));
    causes.collect::<Vec<_>>().join(", ")
}

fn idle_cores(pool: &Pool) -> String {
    idle(&of(pool), |amount| amount.cores)
}

fn idle_gpus(pool: &Pool) -> String {
    idle(&of(pool), |amount| amount.gpus)
}

#[test]
fn a_slot_that_takes_no_job_has_a_cause_of_its_own() {
    let pool = Pool::new("")
        .slots("a", "Draining = true; Requirements = false")
        .slots("b", r#"State = "Drained"; Requirements = false"#)
        .slots("c", r#"State = "Owner"; Start = false"#)
        .slots("d", "Start = false")
        .slots("e", r#"State = "Claimed"; Activity = "Idle"; RemoteUser = "ann@x""#)
        .slots("f", r#"State = "Matched"; Requirements = false"#)
        .slots("g", "Offline = true")
        .slots("h", "")
        .slots("i", &runs("ann@x", 1));
    assert_eq!(idle_cores(&pool), "no_demand 1, draining 2, owner 2, asleep 1, claimed_idle 1, matched 1");
    assert_eq!((of(&pool).used.cores, of(&pool).capacity().cores), (1.0, 9.0));
}

#[test]
fn waiting_jobs_explain_no_more_than_they_ask_for() {
    let pool = |configuration| Pool::new(configuration).slots("a b c d e f g h", "");
    assert_eq!(idle_cores(&pool("").jobs("ann@x", 2, "RequestMemory = 5000")), "no_demand 6, jobs_fit_nowhere 2");
    assert_eq!(idle_cores(&pool("").jobs("ann@x", 1, "RequestCpus = 64")), "jobs_fit_nowhere 8");
    let limited = pool("DB_LIMIT = 1").jobs("ann@x", 4, r#"ConcurrencyLimits = "db""#);
    assert_eq!(idle_cores(&limited), "no_demand 4, limit 3, matched 1");
    assert_eq!(idle_cores(&pool("").jobs("down@x", 3, "")), "no_demand 5, not_negotiated 3");
    let capped = Pool { ceilings: vec![("ann@x".into(), 2)], ..pool("").jobs("ann@x", 5, "") };
    assert_eq!(idle_cores(&capped), "no_demand 3, ceiling 3, matched 2");
}

#[test]
fn a_quota_is_the_cause_whether_or_not_the_jobs_were_offered() {
    for preemption in [true, false] {
        let pool = Pool::new(&format!(
            "GROUP_NAMES = a b; GROUP_QUOTA_a = 2; GROUP_QUOTA_b = 6; NEGOTIATOR_CONSIDER_PREEMPTION = {preemption}"
        ));
        let pool = pool.slots("a b", &runs("a.ann@x", 1)).slots("c d e f g h", "").jobs("a.ann@x", 4, "");
        assert_eq!(idle_cores(&pool), "no_demand 2, quota 4");
        let subpool = of(&pool);
        let cores = |group: &str| {
            let account = &subpool.groups[group];
            [account.usage, account.entitlement, account.demand, account.shortfall].map(|amount| amount.cores)
        };
        assert_eq!([cores("a"), cores("b")], [[2.0, 2.0, 6.0, 0.0], [0.0, 6.0, 0.0, 0.0]]);
        assert_eq!(subpool.groups["a"].waiting, [(Category::GroupQuota, 4.0)].into());
    }
}

#[test]
fn jobs_that_have_started_since_their_submitters_ad_wait_no_longer() {
    let waiting = |started: i64, advertised: &str| {
        let pool = Pool::new("GROUP_NAMES = a; GROUP_QUOTA_a = 2; NEGOTIATOR_CONSIDER_PREEMPTION = false");
        let running = format!("{}; JobStart = {}", runs("a.ann@x", 1), NOW - 60 + started);
        let pool = pool.slots("a b c", &running).slots("d e f g h", "").jobs("a.ann@x", 4, "");
        let pool = Pool { submitter_ad: format!("LastHeardFrom = {}; {advertised}", NOW - 60), ..pool };
        let overview = overview(&pool.cycle_at(NOW).0);
        assert_eq!(overview.idle[0].jobs, overview.submitters[0].idle_jobs);
        idle_cores(&pool)
    };
    let cases = [(0, "RunningJobs = 0"), (9, "RunningJobs = 3")];
    assert_eq!(cases.map(|(started, advertised)| waiting(started, advertised)), ["no_demand 4, quota 1"; 2]);
    let cases = [(0, "RunningJobs = 3"), (-99, "RunningJobs = 0")];
    assert_eq!(cases.map(|(started, advertised)| waiting(started, advertised)), ["no_demand 1, quota 4"; 2]);
}

#[test]
fn a_group_falls_short_only_of_what_it_both_wants_and_is_due() {
    let pool = Pool::new("GROUP_NAMES = a a.x b; GROUP_QUOTA_a = 3; GROUP_QUOTA_a.x = 3; GROUP_QUOTA_b = 1");
    let subpool = of(&pool.slots("a b c d", &runs("b.bob@x", 1)).jobs("a.x.ann@x", 2, ""));
    let shortfalls = ["a", "a.x", "b"].map(|group| subpool.groups[group].shortfall.cores);
    assert_eq!((shortfalls, subpool.users["a.x.ann@x"].shortfall.cores), ([2.0, 2.0, 0.0], 2.0));
    assert_eq!(subpool.groups["a"].waiting, [(Category::Busy, 2.0)].into());
}

#[test]
fn cores_are_stranded_by_what_their_slot_lacks() {
    let pool = |memory| Pool::new("").slots("slot1@a", &left(6, memory)).slots("slot1_1@a", &runs("bob@x", 2));
    assert_eq!(idle_cores(&pool(0)), "stranded_without_memory 6");
    assert_eq!(idle_cores(&pool(50)), "no_demand 6");
    assert_eq!(idle_cores(&pool(50).jobs("ann@x", 9, "")), "stranded_without_memory 6");
    assert_eq!(idle_cores(&pool(500).jobs("ann@x", 1, "RequestCpus = 8")), "stranded_without_cores 6");
    assert_eq!(idle_cores(&pool(500).jobs("ann@x", 1, "RequestCpus = 9")), "jobs_fit_nowhere 6");
}

#[test]
fn a_limit_explains_only_the_cores_that_its_jobs_would_get() {
    let pool = |jobs| {
        let pool = Pool::new("DB_LIMIT = 0").slots("slot1@a", &left(7, 250)).slots("slot1_1@a", &runs("bob@x", 1));
        pool.jobs("ann@x", jobs, r#"ConcurrencyLimits = "db""#)
    };
    assert_eq!(idle_cores(&pool(1)), "no_demand 6, limit 1");
    assert_eq!(idle_cores(&pool(3)), "no_demand 4, stranded_without_memory 1, limit 2");
    assert_eq!(idle_cores(&pool(99)), "stranded_without_memory 5, limit 2");
}

#[test]
fn only_jobs_that_ask_for_gpus_explain_idle_gpus() {
    let machine = |cores| {
        let pool = Pool::new("").slots("slot1@a", &format!("{}; GPUs = 3; TotalSlotGPUs = 4", left(cores, 50)));
        pool.slots("slot1_1@a", &format!("{}; GPUs = 1", runs("bob@x", 8 - cores)))
    };
    assert_eq!(idle_gpus(&machine(4).jobs("ann@x", 9, "")), "no_demand 3");
    assert_eq!(idle_gpus(&machine(4).jobs("ann@x", 2, "RequestGPUs = 1")), "no_demand 1, stranded_without_memory 2");
    assert_eq!(idle_gpus(&machine(0)), "stranded_without_cores 3");
    assert_eq!(idle_gpus(&machine(4).jobs("down@x", 1, "")), "no_demand 2, unknown 1");
    let subpool = of(&machine(4).jobs("ann@x", 2, "RequestGPUs = 1"));
    assert_eq!((subpool.users["bob@x"].usage.gpus, subpool.users["ann@x"].demand.gpus), (1.0, 2.0));
}

#[test]
fn jobs_that_wait_for_busy_slots_fit_elsewhere() {
    let pool = Pool::new("").slots("big", &format!("{}; Memory = 9000", runs("bob@x", 1))).slots("a b", "");
    assert_eq!(idle_cores(&pool.jobs("ann@x", 5, "RequestMemory = 5000")), "jobs_fit_elsewhere 2");
}

#[test]
fn a_machine_whose_owner_is_active_is_kept_by_its_policy() {
    let pool = Pool::new("").slots("a b", "KeyboardIdle = 5; Start = KeyboardIdle > 900");
    assert_eq!(idle_cores(&pool.jobs("ann@x", 5, "")), "owner 2");
}

#[test]
fn a_reserved_slot_is_idle_for_that() {
    let pool = Pool::new("NEGOTIATOR_RESERVE_AFTER = 60; NEGOTIATOR_RESERVE_FRACTION = 1");
    let pool = pool.slots("slot1@a", &left(6, 500)).slots("slot1_1@a", &runs("bob@x", 2));
    let pool = Pool { earlier: vec![200, 100], ..pool.jobs("ann@x", 1, "RequestCpus = 8") };
    assert_eq!(idle_cores(&pool), "reservation 6");
}

#[test]
fn empty_seats_are_idle_for_their_reservation() {
    let start = jiff::Timestamp::from_second(NOW - 60).unwrap();
    let pool = Pool::new(&format!(
        r#"NEGOTIATOR_RESERVATIONS = class; RESERVATION_class_JOBS = Owner == "teacher"; RESERVATION_class_SEATS = 2;
        RESERVATION_class_SEAT = [ Cpus = 3 ]; RESERVATION_class_START = {start}; RESERVATION_class_DURATION = 2h"#
    ));
    let pool = pool.slots("slot1@a", &left(8, 8000));
    assert_eq!(idle_cores(&pool), "no_demand 2, reservation 6");
    assert_eq!(idle_cores(&pool.jobs("ann@x", 1, "RequestCpus = 4")), "reservation 8");
}

#[test]
fn a_machine_keeps_its_size_while_its_ads_disagree() {
    let pool = |cores| Pool::new("").slots("slot1@a", &left(cores, 500)).slots("slot1_1@a", &runs("bob@x", 2));
    assert_eq!([idle_cores(&pool(8)), idle_cores(&pool(5))], ["no_demand 6", "no_demand 5, unknown 1"]);
}

#[test]
fn a_large_pool_has_the_causes_of_a_small_one() {
    let mut pool = Pool::new("DB_LIMIT = 0");
    for machine in 0..110 {
        let memory = if machine < 10 { 500 } else { 50 };
        pool = pool.slots(&format!("slot1@m{machine}"), &left(2, memory));
        pool = pool.slots(&format!("slot1_1@m{machine}"), &runs("bob@x", 6));
    }
    for _ in 0..20 {
        pool = pool.jobs("ann@x", 1, r#"ConcurrencyLimits = "db""#);
        pool = pool.jobs("ann@x", 3, "RequestMemory = 600").jobs("ann@x", 2, "RequestMemory = 9000");
    }
    assert_eq!(idle_cores(&pool), "no_demand 100, jobs_fit_nowhere 40, stranded_without_memory 60, limit 20");
}

#[test]
fn each_subpool_has_its_own_usage_demand_and_causes() {
    let pool = Pool::new(
        r#"NEGOTIATOR_SUBPOOL = Site; NEGOTIATOR_CONSIDER_PREEMPTION = false; SUBPOOL_gpu_SLOT_WEIGHT = GPUs;
        GROUP_NAMES = a b; GROUP_QUOTA_DYNAMIC_a = 0.5; GROUP_QUOTA_DYNAMIC_b = 0.5"#,
    );
    let pool = pool
        .slots("g1 g2", &format!(r#"{}; Site = "gpu"; GPUs = 2"#, runs("a.ann@x", 1)))
        .slots("c1 c2", &format!(r#"{}; Site = "cpu""#, runs("a.amy@x", 1)))
        .slots("c3 c4", r#"Site = "cpu""#)
        .jobs("a.amy@x", 1, r#"Requirements = TARGET.Site == "cpu""#)
        .jobs("b.bob@x", 3, r#"RequestGPUs = 2; Requirements = TARGET.Site == "gpu""#);
    let sample = usage::sample(&pool.cycle_at(NOW).0);
    let named = |name| sample.subpools.iter().find(|subpool| subpool.name == name).unwrap();
    assert_eq!(idle(named("cpu"), |amount| amount.cores), "jobs_fit_elsewhere 1, quota 1");
    assert_eq!(Vec::from_iter(named("cpu").users.keys()), ["a.amy@x"]);
    assert_eq!(named("gpu").used, Quantity { cores: 2.0, gpus: 4.0, weight: 4.0 });
    let waiting = &named("gpu").groups["b"];
    assert_eq!([waiting.demand, waiting.entitlement, waiting.shortfall].map(|amount| amount.weight), [6.0, 2.0, 2.0]);
}

fn means(first: &Pool, second: &Pool, effort: Effort) -> Sample {
    let mut meter = Meter::default();
    meter.read(&first.cycle_at(NOW).0, Effort::Replayed);
    let reading = meter.read(&second.cycle_at(NOW + 100).0, effort);
    assert_eq!((reading.from, reading.mean.time), (NOW, NOW + 100));
    reading.mean
}

#[test]
fn jobs_begin_and_end_when_their_slots_say() {
    let heard = |ad: String, seconds: i64| format!("{ad}; LastHeardFrom = {}", NOW + seconds);
    let empty = |seconds| Pool::new("").slots("slot1@a", &heard(left(8, 8000), seconds));
    let busy = |seconds| {
        let pool = Pool::new("").slots("slot1@a", &heard(left(4, 4000), seconds));
        pool.slots("slot1_1@a", &heard(runs("ann@x", 4), seconds))
    };
    let used = |first: Pool, second: Pool| {
        let mean = means(&first, &second, Effort::AsRecorded).subpools.remove(0);
        assert_eq!((mean.capacity().cores, mean.idle.len()), (8.0, 1));
        assert_eq!(mean.users.get("ann@x").map_or(0.0, |ann| ann.usage.cores), mean.used.cores);
        mean.used.cores
    };
    assert_eq!([used(empty(0), busy(25)), used(busy(0), empty(25)), used(busy(0), busy(25))], [3.0, 1.0, 4.0]);
    assert_eq!([used(empty(0), busy(-3600)), used(busy(0), empty(3600))], [0.0, 4.0], "with a clock that is wrong");
}

#[test]
fn a_reading_without_a_replay_keeps_the_causes_of_the_last() {
    let pool = Pool::new("").slots("a b c d", "").jobs("ann@x", 1, "RequestMemory = 5000");
    let mut meter = Meter::default();
    let mut read = |pool: &Pool, effort| meter.read(&pool.cycle_at(NOW).0, effort).now.subpools.remove(0);
    assert_eq!(idle(&read(&pool, Effort::AsRecorded), |amount| amount.cores), "no_demand 3, unknown 1");
    let replayed = read(&pool, Effort::Replayed);
    assert_eq!(replayed.users["ann@x"].waiting, [(Category::NeverFits, 1.0)].into());
    assert_eq!(read(&pool, Effort::AsRecorded), replayed);
    let without_jobs = read(&Pool::new("").slots("a b c d", ""), Effort::AsRecorded);
    assert_eq!(idle(&without_jobs, |amount| amount.cores), "no_demand 4");
}

#[test]
fn a_dynamic_slot_that_the_collector_lacks_takes_nothing_from_the_capacity() {
    let capacity = of(&Pool::new("").slots("slot1@a", &format!("{}; SlotWeight = Cpus", left(5, 5000)))).capacity();
    assert_eq!((capacity.cores, capacity.weight), (8.0, 8.0));
}

#[test]
fn a_machines_backfill_slot_adds_no_capacity() {
    let pool = Pool::new("").slots("slot1@a", &left(8, 8000)).slots("slot2_1@a", &runs("ann@x", 3));
    let subpool = of(&pool.slots("slot2@a", &format!("{}; BackfillSlot = true", left(5, 5000))));
    assert_eq!((subpool.used.cores, subpool.capacity().cores), (3.0, 8.0));
}
