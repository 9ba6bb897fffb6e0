//! Backfilling a reserved slot, and the run times that it goes by.

use super::*;
use engine::plan::{FinishedJob, JobSize};
use engine::pool::SlotRestriction;

const ON: &str = "NEGOTIATOR_RESERVE_AFTER = 100\nNEGOTIATOR_RESERVE_TIMEOUT = 1000\nNEGOTIATOR_BACKFILL = true\n";
const WIDE: &str = "ClusterId = 2; AutoClusterId = 2; RequestCpus = 6; RequestMemory = 6144; RequestGPUs = 1";

/// A job of small@x on a dynamic slot. It has 1024 MB for each core.
#[derive(Clone)]
struct Running {
    cluster: i64,
    cores: i64,
    gpus: i64,
    start: i64,
    /// Further lines of its slot's ad.
    more: String,
}

/// It began at the start, and its slot shows its limit.
fn limited(cluster: i64, cores: i64, limit: i64) -> Running {
    Running { more: format!("AllowedExecuteDuration = {limit}"), ..running(cluster, cores, 0) }
}

fn running(cluster: i64, cores: i64, start: i64) -> Running {
    Running { cluster, cores, gpus: 0, start, more: String::new() }
}

impl Pool {
    /// Adds or replaces a machine of 8 cores, 8192 MB and 2 GPUs.
    fn host(mut self, host: &str, jobs: &[Running]) -> Self {
        self.slots.retain(|each| each.slot.machine() != host);
        let cores = 8 - jobs.iter().map(|job| job.cores).sum::<i64>();
        let gpus = 2 - jobs.iter().map(|job| job.gpus).sum::<i64>();
        let own = format!(
            r#"PartitionableSlot = true; MachineResources = "Cpus Memory GPUs"; TotalSlotCpus = 8; TotalSlotMemory = 8192;
            TotalSlotGPUs = 2; Cpus = {cores}; Memory = {}; GPUs = {gpus}; SlotWeight = Cpus;
            Requirements = TARGET.RequestCpus <= Cpus && TARGET.RequestMemory <= Memory && (TARGET.RequestGPUs ?: 0) <= GPUs"#,
            cores * 1024
        );
        let mut pool = self.slot(&format!("slot1@{host}"), &own);
        for Running { cluster, cores, gpus, start, more } in jobs {
            let child = format!(
                r#"State = "Claimed"; RemoteUser = "small@x"; DynamicSlot = true; SlotWeight = Cpus; Requirements = false;
                Cpus = {cores}; Memory = {}; GPUs = {gpus}; GlobalJobId = "schedd#{cluster}.0#1"; JobStart = {}; {more}"#,
                cores * 1024,
                NOW + start
            );
            pool = pool.slot(&format!("slot1_{cluster}@{host}"), &child);
        }
        pool
    }

    /// Runs a cycle, and gives each reserved slot with the time at which it is to have room.
    fn promised_at(&mut self, time: i64) -> Vec<(String, Option<i64>)> {
        self.cycle_by(&Stopped(NOW + time));
        let promise = |restriction: &SlotRestriction| match restriction {
            SlotRestriction::Reserved(it) => (it.slot.clone(), it.room_at.map(|time| time - NOW)),
            other => panic!("{other:?}"),
        };
        self.report.restrictions.iter().map(promise).collect()
    }

    /// Lets the wide job wait until it has reserved, at 100.
    fn reserving(mut self) -> Self {
        self = self.jobs("wide@x", 1, WIDE);
        assert_eq!(self.promised_at(0), []);
        assert_eq!(self.promised_at(100).len(), 1);
        self
    }

    /// Runs a cycle in which small@x offers only this job, and tells whether that is matched.
    fn admits(&mut self, time: i64, job: &str) -> bool {
        self.queues.retain(|(name, _)| name != "small@x");
        let pool = std::mem::replace(self, Self::new(""));
        *self = pool.jobs("small@x", 1, &format!("ClusterId = 50; AutoClusterId = 50; {job}"));
        let is_matched = self.cycle_by(&Stopped(NOW + time)).matches.iter().any(|(name, ..)| name == "small@x");
        self.queues.retain(|(name, _)| name != "small@x");
        is_matched
    }
}

fn promise(host: &str, time: i64) -> [(String, Option<i64>); 1] {
    [(format!("slot1@{host}"), Some(time))]
}

/// Four cores are free, and 2 will be spare at 5000.
fn half_full(configuration: &str) -> Pool {
    Pool::new(&format!("{ON}{configuration}")).host("a", &[limited(10, 4, 5000)]).reserving()
}

#[test]
fn a_job_is_admitted_if_it_ends_in_time_or_fits_beside_in_every_resource() {
    let mut pool = half_full("");
    pool.restart();
    for (job, expected) in [
        ("RequestCpus = 4; AllowedExecuteDuration = 4800", true),
        ("RequestCpus = 4; AllowedExecuteDuration = 4801", false),
        ("RequestCpus = 4; AllowedExecuteDuration = 9000; AllowedJobDuration = 60", true),
        ("RequestCpus = 4; AllowedExecuteDuration = -1", false),
        (r#"RequestCpus = 4; AllowedExecuteDuration = "short""#, false),
        ("RequestCpus = 3", false),
        ("RequestCpus = 2; RequestMemory = 2048; RequestGPUs = 1", true),
        ("RequestMemory = 2049", false),
        ("RequestGPUs = 2", false),
    ] {
        assert_eq!(pool.admits(200, job), expected, "{job}");
    }
}

#[test]
fn memory_counts_as_a_startd_rounds_it() {
    let pool = Pool::new(ON).host("a", &[limited(10, 4, 5000)]);
    let mut pool = pool.jobs("wide@x", 1, &format!("{WIDE}; RequestMemory = 7192"));
    pool.promised_at(0);
    assert_eq!(pool.promised_at(100), promise("a", 5000));
    assert_eq!(["RequestMemory = 896", "RequestMemory = 897"].map(|job| pool.admits(200, job)), [true, false]);
}

#[test]
fn a_job_that_needs_the_machine_to_itself_has_nothing_beside_it() {
    let pool = Pool::new(ON).host("a", &[limited(10, 1, 5000)]);
    let mut pool = pool.jobs("wide@x", 1, &format!("{WIDE}; Requirements = TARGET.Cpus == TARGET.TotalSlotCpus"));
    pool.promised_at(0);
    assert_eq!(pool.promised_at(100), promise("a", 5000));
    assert!(!pool.admits(200, ""));
}

#[test]
fn the_match_is_for_one_job_and_is_charged_only_that() {
    let mut pool = half_full("").jobs("small@x", 9, "AllowedExecuteDuration = 60");
    let cycle = pool.cycle_by(&Stopped(NOW + 200));
    let [(_, request, made)] = &cycle.matches[..] else { panic!("{:?}", cycle.slots()) };
    assert_eq!(
        made.ad.boolean("RestrictToAuthenticatedIdentity"),
        None,
        "the schedd would drop a request's later matches"
    );
    let cx = &classad::At(NOW);
    let mut job = request.ad.clone();
    assert_eq!(made.ad.evaluate("Requirements", Some(&job), cx).as_bool(), Some(true));
    job.set("AutoClusterId", 999);
    assert_eq!(made.ad.evaluate("Requirements", Some(&job), cx).as_bool(), Some(false));
    let mut claimed = made.ad.clone();
    claimed.remove("_condor_RESOURCE_CLUSTER");
    assert_eq!(claimed.boolean("RestrictToAuthenticatedIdentity"), Some(true));
    assert_eq!(claimed.string("AuthenticatedIdentity").unwrap(), "one job only");
    assert_eq!(claimed.evaluate("AuthenticatedIdentity", Some(&job), cx), classad::Value::Undefined);
    assert_eq!(usage(&pool.accountant.lock().unwrap(), "small@x"), 5.0);
}

#[test]
fn a_consumption_policy_gives_the_spare_room_away_only_once() {
    let mut pool = half_full("");
    let mut ad = pool.slots[0].slot.ad().clone();
    ad.extend(
        crate::random_pools::ad(["ConsumptionCpus = 2", "ConsumptionMemory = 128", "ConsumptionGPUs = 0"])
            .iter()
            .cloned(),
    );
    pool.slots[0].slot = Arc::new(Slot::new(ad).unwrap());
    pool.accountant.lock().unwrap().set("wide@x", fairshare::Field::PriorityFactor, 1e9);
    pool.queues[0].1[0].ad.set("Requirements", classad::Expr::parse("TARGET.Cpus >= 6").unwrap());
    assert_eq!(pool.jobs("small@x", 9, "").cycle_by(&Stopped(NOW + 200)).matches.len(), 1);
}

#[test]
fn the_slot_that_has_room_first_is_reserved_and_given_up_for_another_if_it_is_late() {
    let pool = Pool::new(ON).host("unknown", &[running(10, 3, 0)]).host("late", &[limited(11, 3, 9000)]);
    let mut pool = pool.host("a", &[limited(12, 3, 700), limited(13, 3, 800), limited(14, 2, 99_000)]).reserving();
    assert_eq!(pool.promised_at(200), promise("a", 800));
    let reused = Running { start: 700, ..limited(15, 3, 50_000) };
    pool = pool.host("a", &[reused, limited(13, 3, 800), limited(14, 2, 99_000)]);
    assert_eq!(pool.promised_at(701), promise("late", 9000));
}

#[test]
fn a_busy_gpu_counts_like_busy_cores() {
    let with_gpus = Running { gpus: 2, ..limited(11, 1, 7000) };
    let mut pool = Pool::new(ON).host("a", &[limited(10, 4, 5000), with_gpus]).reserving();
    assert_eq!(pool.promised_at(200), promise("a", 7000));
}

#[test]
fn nothing_is_admitted_while_the_end_of_a_job_in_the_way_is_unknown() {
    let mut pool = Pool::new(ON).host("a", &[running(10, 4, 0)]).reserving();
    assert!(!pool.admits(200, "AllowedExecuteDuration = 1"));
    assert_eq!([1099, 1100].map(|time| pool.promised_at(time).len()), [1, 0]);
}

#[test]
fn the_timeout_counts_from_when_the_slot_was_to_have_room() {
    let mut pool = half_full("");
    assert_eq!([5999, 6000].map(|time| pool.promised_at(time).len()), [1, 0]);
}

#[test]
fn a_running_jobs_limit_is_remembered_from_its_request_also_across_a_restart() {
    let offered = |limit: i64, cluster: i64| {
        format!("ClusterId = {cluster}; AutoClusterId = {cluster}; RequestCpus = 4; AllowedExecuteDuration = {limit}")
    };
    // Job 12.0 was never the first of a request, and so may be of either.
    for (cluster, expected) in [(10, 3000), (11, 4000), (12, 4000)] {
        let pool = Pool::new(ON).host("a", &[]).jobs("small@x", 2, &offered(3000, 10));
        let mut pool = pool.jobs("small@x", 2, &offered(4000, 11));
        pool.cycle_by(&Stopped(NOW - 1));
        pool.queues.clear();
        pool = pool.host("a", &[running(cluster, 4, 0)]);
        pool.cycle();
        pool.restart();
        assert_eq!(pool.reserving().promised_at(200), promise("a", expected), "{cluster}");
    }
}

fn finished(jobs: usize, cores: u32, seconds: i64) -> Vec<FinishedJob> {
    vec![FinishedJob { submitter: "small@x".into(), size: JobSize { cores, gpus: 0 }, seconds, limit: None }; jobs]
}

#[test]
fn without_a_limit_enough_alike_jobs_tell_the_run_time() {
    for (jobs, expected) in [
        (finished(10, 3, 600), true),
        (finished(9, 3, 600), false),
        (finished(10, 2, 600), false),
        ([finished(19, 3, 600), finished(1, 3, 9000)].concat(), true),
        ([finished(18, 3, 600), finished(2, 3, 9000)].concat(), false),
        ([finished(100, 3, 9000), finished(200, 3, 600)].concat(), true),
    ] {
        let mut pool = half_full("");
        pool.negotiator.learn_run_times(jobs.clone());
        assert_eq!(pool.admits(200, "RequestCpus = 3"), expected, "{} jobs", jobs.len());
    }
}

#[test]
fn jobs_that_failed_at_once_do_not_hide_alike_ones_that_still_run() {
    let mut pool = half_full("").host("b", &[running(20, 3, -9000), limited(21, 5, 99_000)]);
    pool.negotiator.learn_run_times(finished(50, 3, 5));
    assert!(!pool.admits(200, "RequestCpus = 3"));
}

#[test]
fn a_submitter_that_overstays_is_reported_once_and_trusted_less_for_some_days() {
    let mut pool = Pool::new(ON).host("a", &[limited(10, 4, 2_000_000)]).reserving();
    assert!(pool.admits(200, "RequestCpus = 3; AllowedExecuteDuration = 100"));
    pool = pool.host("a", &[limited(10, 4, 2_000_000), running(50, 3, 200)]);
    let said = [420, 421, 422].map(|time| crate::warnings::warnings(|| drop(pool.promised_at(time))));
    assert_eq!(said.each_ref().map(Vec::len), [0, 1, 0]);
    assert!(said[1][0].contains("Job 50.0 of small@x was to end within 100 seconds"), "{said:?}");

    pool = pool.host("a", &[limited(10, 4, 2_000_000)]);
    pool.restart();
    let long = "RequestCpus = 3; AllowedExecuteDuration = 1000000";
    assert_eq!([500, 500_000].map(|time| pool.admits(time, long)), [false, true]);
}

#[test]
fn limits_are_significant_only_while_they_are_used() {
    let significant = |knobs: &str| Pool::new(knobs).host("a", &[]).jobs("small@x", 1, "").cycle().significant;
    assert!(!significant("NEGOTIATOR_RESERVE_AFTER = 100").contains("Allowed"));
    assert!(significant(ON).contains("AllowedExecuteDuration,AllowedJobDuration"));
    let own = format!("{ON}NEGOTIATOR_JOB_RUN_TIME = TARGET.MaxMinutes * 60");
    assert!(significant(&own).contains("MaxMinutes") && !significant(&own).contains("Allowed"));

    let per_job = Config::from_text("NEGOTIATOR_JOB_RUN_TIME = Deadline - qdate\n").unwrap();
    let error = config::cycle::read(&per_job).unwrap_err().to_string();
    assert!(error.contains("an autocluster of its own"), "{error}");
}

#[test]
fn each_subpool_has_its_own_reservations() {
    let mut pool = Pool::new(&format!("{ON}NEGOTIATOR_SUBPOOL = substr(Name, -1)"));
    pool = pool.host("a", &[limited(10, 4, 5000)]).host("b", &[limited(11, 4, 6000)]).jobs("wide@x", 2, WIDE);
    pool.promised_at(0);
    for time in [100, 200, 300] {
        let mut promised = pool.promised_at(time);
        promised.sort();
        assert_eq!(promised, [promise("a", 5000), promise("b", 6000)].concat());
    }
    let is_first = |each: &SlotRestriction| matches!(each, SlotRestriction::Reserved(it) if it.since == NOW + 100);
    assert!(pool.report.restrictions.iter().all(is_first));
}
