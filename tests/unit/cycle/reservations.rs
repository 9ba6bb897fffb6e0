//! Reserving a partitionable slot for a wide job.

use super::*;
use engine::pool::SlotRestriction;

const AFTER: &str = "NEGOTIATOR_RESERVE_AFTER = 100\nNEGOTIATOR_RESERVE_TIMEOUT = 1000\n";
const WIDE: &str = "ClusterId = 2; AutoClusterId = 2; RequestCpus = 4";

impl Pool {
    /// Adds a machine of four cores, `busy` of which run one-core jobs of small@x. It replaces one of that name.
    fn machine(mut self, host: &str, busy: u32, changes: &str) -> Self {
        self.slots.retain(|each| each.slot.machine() != host);
        let own = format!(
            r#"PartitionableSlot = true; MachineResources = "Cpus"; TotalSlotCpus = 4; Cpus = {}; SlotWeight = Cpus;
            Requirements = TARGET.RequestCpus <= Cpus; {changes}"#,
            4 - busy
        );
        let child = format!(
            r#"State = "Claimed"; RemoteUser = "small@x"; DynamicSlot = true; SlotWeight = Cpus; Host = "{host}";
            Requirements = TARGET.RequestCpus <= Cpus"#
        );
        (1..=busy)
            .fold(self.slot(&format!("slot1@{host}"), &own), |pool, n| pool.slot(&format!("slot1_{n}@{host}"), &child))
    }

    /// Runs a cycle, and gives what is then reserved, as in `2.0 on slot1@a`.
    fn reserved_at(&mut self, time: i64) -> Vec<String> {
        self.cycle_by(&Stopped(NOW + time));
        let describe = |restriction: &SlotRestriction| match restriction {
            SlotRestriction::Reserved(it) => format!("{} on {}", it.job, it.slot),
            other => panic!("{other:?}"),
        };
        let mut reserved: Vec<String> = self.report.restrictions.iter().map(describe).collect();
        reserved.sort();
        reserved
    }

    /// The same after the wait.
    fn reserved_in_time(&mut self) -> Vec<String> {
        assert_eq!((self.reserved_at(0), self.reserved_at(99)), (vec![], vec![]));
        self.reserved_at(100)
    }
}

fn starving(configuration: &str) -> Pool {
    Pool::new(&format!("{AFTER}{configuration}")).machine("a", 4, "").jobs("wide@x", 1, WIDE).jobs("small@x", 9, "")
}

#[test]
fn small_jobs_are_kept_off_until_the_wide_job_has_matched() {
    let mut pool = starving("");
    assert_eq!(pool.reserved_in_time(), ["2.0 on slot1@a"]);
    pool = pool.machine("a", 1, "");
    pool.restart();
    let draining = pool.cycle_by(&Stopped(NOW + 200));
    assert_eq!(draining.slots(), [""; 0]);
    let reasons = ["slot1@a is reserved for this job", "slot1@a is reserved for job 2.0 of wide@x"];
    assert_eq!(draining.rejections, reasons.map(|reason| format!("no match found: {reason}")));

    // Not even a far better priority takes the slot.
    pool.accountant.lock().unwrap().set("wide@x", fairshare::Field::PriorityFactor, 1e5);
    pool = pool.machine("a", 0, "");
    assert_eq!(pool.cycle_by(&Stopped(NOW + 300)).matches[0].0, "wide@x");
    assert_eq!(pool.report.restrictions, []);
}

#[test]
fn with_exact_shares_a_wide_job_reserves_and_gets_a_slot_that_its_bounds_allow() {
    let exact = |more: &str| starving(&format!("NEGOTIATOR_EXACT_SHARES = true\n{more}"));
    let mut pool = exact("");
    assert_eq!(pool.reserved_in_time(), ["2.0 on slot1@a"]);
    pool = pool.machine("a", 1, "");
    assert_eq!(pool.cycle_by(&Stopped(NOW + 200)).slots(), [""; 0]);
    pool = pool.machine("a", 0, "");
    assert_eq!(pool.cycle_by(&Stopped(NOW + 300)).matches[0].0, "wide@x");
    assert_eq!(pool.report.restrictions, []);

    let elsewhere = r#"State = "Claimed"; RemoteUser = "wide@x"; Cpus = 50; Requirements = false"#;
    assert_eq!(exact("").slot("big", elsewhere).reserved_in_time(), [""; 0], "beyond its share");
    for (most, expected) in [(3, 0), (4, 1)] {
        let mut pool = exact("");
        pool.accountant.lock().unwrap().set("wide@x", fairshare::Field::Ceiling, most.into());
        assert_eq!(pool.reserved_in_time().len(), expected, "a ceiling of {most}");
        let pool =
            Pool::new(&format!("{AFTER}NEGOTIATOR_EXACT_SHARES = true\nGROUP_NAMES = g\nGROUP_QUOTA_g = {most}"));
        let mut pool = pool.machine("a", 4, "").jobs("g.wide@x", 1, WIDE).jobs("small@x", 9, "");
        assert_eq!(pool.reserved_in_time().len(), expected, "a quota of {most}");
    }
}

#[test]
fn a_submitter_whose_own_small_jobs_fill_the_pool_reserves_too() {
    let mut pool = Pool::new(AFTER).machine("a", 4, "").jobs("small@x", 9, "").jobs("small@x", 1, WIDE);
    assert_eq!(pool.reserved_in_time(), ["2.0 on slot1@a"]);
    pool = pool.machine("a", 0, "");
    assert_eq!(pool.cycle_by(&Stopped(NOW + 101)).matches[0].1.cluster, 2);
}

#[test]
fn nothing_is_preempted_on_a_reserved_slot() {
    let mut pool = starving("PREEMPTION_REQUIREMENTS = true");
    assert_eq!(pool.reserved_in_time().len(), 1);
    pool = pool.machine("b", 4, "Requirements = false").jobs("third@x", 8, "ClusterId = 3");
    let cycle = pool.cycle_by(&Stopped(NOW + 101));
    assert!(!cycle.slots().is_empty() && cycle.slots().iter().all(|slot| slot.ends_with("@b")), "{:?}", cycle.slots());
}

#[test]
fn the_slot_that_needs_the_fewest_jobs_to_end_is_reserved() {
    let pool =
        |a, b| Pool::new(AFTER).machine("a", 2, a).machine("b", 3, b).machine("c", 4, "").jobs("wide@x", 1, WIDE);
    assert_eq!(pool("", "").reserved_in_time(), ["2.0 on slot1@a"]);
    assert_eq!(pool("Requirements = false", "").reserved_in_time(), ["2.0 on slot1@b"]);
    assert_eq!(pool("ChildRetirementTimeRemaining = { 5, 9000 }", "").reserved_in_time(), ["2.0 on slot1@b"]);
}

#[test]
fn an_expression_excludes_a_slot_by_its_own_ad_or_by_a_dynamic_slots() {
    for exclude in [r#"Name == "slot1@a""#, r#"Host =?= "a" && TARGET.RequestCpus > 1"#] {
        let mut pool = starving(&format!("NEGOTIATOR_RESERVE_EXCLUDE = {exclude}")).machine("b", 4, "");
        assert_eq!(pool.reserved_in_time(), ["2.0 on slot1@b"]);
    }
}

#[test]
fn a_request_that_lacks_more_than_room_reserves_nothing() {
    let pool = |job: &str| Pool::new(&format!("{AFTER}X_LIMIT = 0")).machine("a", 4, "").jobs("wide@x", 1, job);
    for job in
        ["RequestCpus = 5", "RequestCpus = 4; Requirements = false", r#"RequestCpus = 4; ConcurrencyLimits = "x""#, ""]
    {
        assert_eq!(pool(job).reserved_in_time(), [""; 0], "{job}");
    }
    let elsewhere = r#"State = "Claimed"; RemoteUser = "wide@x"; Cpus = 50; Requirements = false"#;
    assert_eq!(starving("").slot("big", elsewhere).reserved_in_time(), [""; 0], "beyond its share");
}

#[test]
fn the_reserved_capacity_is_bounded() {
    let reserved = |users: u32, fraction: f64| {
        let pool = starving(&format!("NEGOTIATOR_RESERVE_FRACTION = {fraction}"));
        let pool = ["b", "c", "d"].iter().fold(pool, |pool, host| pool.machine(host, 4, ""));
        let kind = |n| format!("ClusterId = {n}; AutoClusterId = {n}; RequestCpus = 4; RequestMemory = {n}");
        (3..7).fold(pool, |pool, n| pool.jobs(&format!("wide{}@x", n % users), 1, &kind(n))).reserved_in_time().len()
    };
    assert_eq!([0.0, 0.49, 0.5, 1.0].map(|fraction| reserved(4, fraction)), [1, 1, 2, 4]);
    assert_eq!(reserved(1, 1.0), 3, "a share of 16 / 3 cores pays for two");
}

#[test]
fn a_reservation_counts_against_the_share_at_its_slots_weight() {
    for weight in ["Cpus", "100 * Cpus", "Cpus / 4.0"] {
        let knobs =
            format!("NEGOTIATOR_RESERVE_FRACTION = 1\nFORCE_NEGOTIATOR_SLOT_WEIGHT = true\nSLOT_WEIGHT = {weight}");
        let mut pool = starving(&knobs);
        for host in ["b", "c", "d"] {
            pool = pool.machine(host, 4, "");
        }
        for n in 3..7 {
            let job = format!("ClusterId = {n}; AutoClusterId = {n}; RequestCpus = 4; RequestMemory = {n}");
            pool = pool.jobs("wide0@x", 1, &job);
        }
        assert_eq!(pool.reserved_in_time().len(), 3, "{weight}");
    }
}

#[test]
fn a_heavy_user_may_reserve_the_share_that_others_do_not_ask_for() {
    let reserved = |newcomers_jobs| {
        let mut pool = Pool::new(AFTER).machine("a", 4, "").machine("b", 4, "");
        let running = r#"State = "Claimed"; RemoteUser = "wide@x"; Cpus = 4; Requirements = false"#;
        pool = pool.slot("own", running).jobs("wide@x", 3, WIDE).jobs("new@x", newcomers_jobs, "");
        pool.accountant.lock().unwrap().set("wide@x", fairshare::Field::PriorityFactor, 300_000.0);
        pool.reserved_in_time().len()
    };
    assert_eq!([2, 12].map(reserved), [1, 0]);
}

#[test]
fn each_of_a_requests_jobs_may_reserve_a_slot() {
    let pool = Pool::new(&format!("{AFTER}NEGOTIATOR_RESERVE_FRACTION = 1"));
    let mut pool = ["a", "b", "c"].iter().fold(pool, |pool, host| pool.machine(host, 4, "")).jobs("wide@x", 2, WIDE);
    assert_eq!(pool.reserved_in_time(), ["2.0 on slot1@a", "2.0 on slot1@b"]);
    pool.restart();
    pool = pool.machine("a", 0, "");
    assert_eq!(pool.reserved_at(101), ["2.0 on slot1@b"]);
}

#[test]
fn the_oldest_job_reserves_next_but_keeps_another_submitter_waiting_for_only_three_days() {
    let mut pool = Pool::new("NEGOTIATOR_RESERVE_AFTER = 100\nNEGOTIATOR_RESERVE_TIMEOUT = 999999");
    pool = ["a", "b", "c", "d"].iter().fold(pool, |pool, host| pool.machine(host, 4, "")).jobs("wide@x", 99, WIDE);
    assert_eq!(pool.reserved_in_time(), ["2.0 on slot1@a"]);
    pool = pool.jobs("late@x", 1, "ClusterId = 3; AutoClusterId = 3; RequestCpus = 4");
    pool.accountant.lock().unwrap().set("wide@x", fairshare::Field::PriorityFactor, 2000.0);
    pool.reserved_at(200);
    pool.reserved_at(300);
    pool.restart();
    pool = pool.machine("a", 0, "");
    assert_eq!(pool.reserved_at(301), ["2.0 on slot1@b"]);

    pool = pool.machine("a", 4, "");
    pool.reserved_at(200 + 3 * 86_400);
    pool = pool.machine("b", 0, "");
    assert_eq!(pool.reserved_at(201 + 3 * 86_400), [""; 0]);
    pool = pool.machine("b", 4, "");
    assert_eq!(pool.reserved_at(202 + 3 * 86_400), ["3.0 on slot1@c"]);
}

#[test]
fn a_reservation_ends_when_the_job_is_removed() {
    for other_jobs in [0, 1] {
        let mut pool = starving("");
        assert_eq!(pool.reserved_in_time().len(), 1);
        pool.queues.remove(0);
        pool = pool.jobs("wide@x", 1, "Requirements = false");
        pool.queues[1].1.truncate(other_jobs);
        assert_eq!(pool.reserved_at(101), [""; 0]);
        assert!(pool.accountant.lock().unwrap().notes("Waiter").values().all(|note| !note.contains("Job")));
    }
}

#[test]
fn a_reservation_outlasts_a_brief_silence_and_a_change_of_significant_attributes() {
    let mut pool = starving("");
    assert_eq!(pool.reserved_in_time().len(), 1);
    pool.queues[0].1[0].ad.set("NewlySignificant", 1);
    assert_eq!(pool.reserved_at(101).len(), 1);
    let (slots, queues) = (pool.slots.split_off(0), pool.queues.split_off(0));
    assert_eq!(pool.reserved_at(102).len(), 1, "the collector has restarted");
    pool.slots = slots;
    assert_eq!(pool.reserved_at(103).len(), 1, "it has heard from the machines only");
    pool.queues = queues;
    assert_eq!(pool.reserved_at(103).len(), 1);
    pool.down.push("wide@x".into());
    assert_eq!([104, 203, 204].map(|time| pool.reserved_at(time).len()), [1, 1, 0]);
}

#[test]
fn after_a_timeout_the_job_waits_again_and_tries_another_slot() {
    let mut pool = starving("").machine("b", 4, "");
    assert_eq!(pool.reserved_in_time(), ["2.0 on slot1@a"]);
    assert_eq!([1099, 1100, 1199].map(|time| pool.reserved_at(time).len()), [1, 0, 0]);
    assert_eq!(pool.reserved_at(1200), ["2.0 on slot1@b"]);
}

#[test]
fn a_slot_that_leaves_the_pool_is_replaced_at_once() {
    let mut pool = starving("").machine("b", 4, "");
    assert_eq!(pool.reserved_in_time(), ["2.0 on slot1@a"]);
    pool.slots.retain(|each| each.slot.machine() != "a");
    assert_eq!(pool.reserved_at(101), ["2.0 on slot1@b"]);
}

#[test]
fn a_request_for_whatever_a_machine_has_is_sized_on_each() {
    let pool = Pool::new(AFTER).machine("large", 4, "TotalSlotCpus = 128; Requirements = false").machine("a", 4, "");
    let mut pool = pool.jobs("wide@x", 1, "ClusterId = 2; RequestCpus = TARGET.TotalSlotCpus");
    assert_eq!(pool.reserved_in_time(), ["2.0 on slot1@a"]);
}

#[test]
fn a_job_that_no_slot_suits_does_not_queue_for_a_reservation() {
    let mut pool = starving("").jobs("other@x", 1, "ClusterId = 3; RequestCpus = 2; Requirements = false");
    assert_eq!(pool.reserved_in_time().len(), 1);
    pool.reserved_at(101);
    let notes = pool.accountant.lock().unwrap().notes("Waiter");
    let other = notes.values().find(|note| note.string("Job").as_deref() == Some("3.0")).unwrap();
    assert_eq!(other.integer("WaitingSince"), Some(NOW + 100), "it is tried again only after another wait");
}

#[test]
fn a_match_with_a_machine_that_never_wakes_prevents_no_reservation() {
    let asleep = "Offline = true; Cpus = 4; SlotWeight = 1; Requirements = TARGET.RequestCpus > 1";
    assert_eq!(starving("").slot("asleep", asleep).reserved_in_time(), ["2.0 on slot1@a"]);
}
