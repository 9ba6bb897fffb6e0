//! Start estimates: the forecast, its correction by scored estimates, and when there is none.

use super::*;

const HOUR: i64 = 3600;
const PARTITIONABLE: &str = r#"PartitionableSlot = true; MachineResources = "Cpus"; TotalSlotCpus = 3"#;

/// The attributes of a slot on which a job has run for so many seconds.
fn running(user: &str, age: i64) -> String {
    let claim = format!(r#"State = "Claimed"; Activity = "Busy"; RemoteUser = "{user}""#);
    format!(r#"{claim}; GlobalJobId = "schedd#9.0"; JobStart = {}"#, NOW - age)
}

impl Pool {
    /// Five of the submitter's one-core jobs have ended after so many seconds.
    fn ran(mut self, submitter: &str, seconds: i64) -> Self {
        let job = FinishedJob { submitter: submitter.into(), size: JobSize::new(1.0, 0.0), seconds, limit: None };
        self.finished.extend(vec![job; 5]);
        self
    }

    fn estimate(&self, job: &str) -> Result<Estimate, Unforeseen> {
        estimate(&self.cycle(), job)
    }

    /// Seconds until the likely start.
    fn wait(&self, job: &str) -> Result<i64, Unforeseen> {
        self.estimate(job).map(|estimate| estimate.likely - NOW)
    }
}

fn estimate(after: &After<'_>, job: &str) -> Result<Estimate, Unforeseen> {
    match after.idle(job).start_estimate.unwrap() {
        StartEstimate::Estimated(estimate) => Ok(estimate),
        StartEstimate::Unknown { reason } => Err(reason),
    }
}

fn two_busy_slots(knobs: &str) -> Pool {
    let pool = Pool::new(knobs).slots("a", &running("bob@pool", 600)).slots("b", &running("bob@pool", 1800));
    pool.ran("bob@pool", HOUR).ran("ann@pool", 2 * HOUR)
}

#[test]
fn a_job_starts_when_the_running_jobs_and_those_ahead_of_it_have_ended() {
    let pool = two_busy_slots("").jobs("ann@pool", 4, "");
    let waits = ["1.0", "1.1", "1.2", "1.3"].map(|job| pool.wait(job).unwrap());
    assert_eq!(waits, [1800, 3000, 1800 + 2 * HOUR, 3000 + 2 * HOUR]);
    let after = pool.cycle();
    let json = serde_json::to_value(after.ask("1.1")).unwrap();
    assert_eq!(json["start_estimate"]["kind"], "estimated");
    assert_eq!(json["start_estimate"]["jobs_ahead"], 1);
    assert!(json["start_estimate"]["bound"].as_i64().unwrap() > NOW + 2 * 3000);
    assert!(after.ask("1.1").to_string().contains("UTC (in 50 minutes). Nine in ten such jobs start by "));
}

#[test]
fn a_submitter_with_a_better_priority_goes_first() {
    let pool = two_busy_slots("").jobs("ann@pool", 1, "").jobs("nice-user.cy@pool", 1, "");
    assert_eq!([pool.wait("1.0"), pool.wait("2.0")], [Ok(1800), Ok(3000)]);
}

#[test]
fn a_wide_job_waits_for_several_jobs_on_one_machine() {
    let mut pool = Pool::new("").slots("slot1@m", &format!("{PARTITIONABLE}; Cpus = 0")).ran("bob@pool", HOUR);
    for (name, age) in [("slot1_1@m", 100), ("slot1_2@m", 200), ("slot1_3@m", 300)] {
        pool = pool.slots(name, &format!("DynamicSlot = true; {}", running("bob@pool", age)));
    }
    assert_eq!(pool.clone().jobs("ann@pool", 1, "RequestCpus = 2").wait("1.0"), Ok(HOUR - 200));
    assert_eq!(pool.jobs("ann@pool", 1, "RequestCpus = 3").wait("1.0"), Ok(HOUR - 100));
}

#[test]
fn a_wide_job_counts_on_the_reservation_that_it_is_due() {
    let pool = |knobs| {
        let mut pool = Pool::new(knobs).slots("slot1@m", &format!("{PARTITIONABLE}; Cpus = 0")).ran("bob@pool", HOUR);
        for (name, age) in [("slot1_1@m", 100), ("slot1_2@m", 1200), ("slot1_3@m", 2300)] {
            pool = pool.slots(name, &format!("DynamicSlot = true; {}", running("bob@pool", age)));
        }
        pool.jobs("ann@pool", 1, "RequestCpus = 3").jobs("bob@pool", 90, "")
    };
    assert!(pool("").wait("1.0").unwrap() > 29 * HOUR);
    assert_eq!(pool("NEGOTIATOR_RESERVE_AFTER = 600").wait("1.0"), Ok(HOUR - 100));
}

#[test]
fn only_the_slots_that_suit_the_job_count() {
    let pool = two_busy_slots("").slots("c", r#"OpSys = "WINDOWS""#);
    assert_eq!(pool.jobs("ann@pool", 1, r#"Requirements = TARGET.Name == "a""#).wait("1.0"), Ok(3000));
}

#[test]
fn a_ceiling_a_quota_or_a_limit_waits_for_the_jobs_that_use_it_up() {
    let licence = r#"ConcurrencyLimits = "lic""#;
    let pool = |knobs: &str, job: &str| {
        let pool = Pool::new(knobs).slots("a", &format!("{}; {licence}", running("lab.ann@pool", 600)));
        let pool = pool.slots("b", &running("bob@pool", 3000)).slots("c", "");
        pool.ran("lab.ann@pool", HOUR).ran("bob@pool", HOUR).jobs("lab.ann@pool", 2, job)
    };
    let ceiling = Pool { ceilings: vec![("lab.ann@pool".into(), 1)], ..pool("", "") };
    for pool in [ceiling, pool("GROUP_NAMES = lab; GROUP_QUOTA_lab = 1", ""), pool("LIC_LIMIT = 1", licence)] {
        assert_eq!([pool.wait("1.0"), pool.wait("1.1")], [Ok(3000), Ok(3000 + HOUR)], "{}", pool.configuration);
    }
}

#[test]
fn a_maximum_or_a_quota_in_a_subpool_waits_for_the_jobs_there() {
    let quota = "GROUP_NAMES = lab; GROUP_QUOTA_DYNAMIC_lab = 0.5";
    for knobs in ["SUBPOOL_east_USER_MAXIMUM = 1", quota] {
        let pool = Pool::new(&format!("NEGOTIATOR_SUBPOOL = Site; {knobs}"))
            .slots("e1", &format!(r#"Site = "east"; {}"#, running("lab.ann@pool", 600)))
            .slots("e2", r#"Site = "east""#)
            .slots("w1", &format!(r#"Site = "west"; {}"#, running("lab.ann@pool", 3000)))
            .slots("w2 w3 w4 w5 w6", r#"Site = "west""#);
        let pool = pool.ran("lab.ann@pool", HOUR).jobs("lab.ann@pool", 2, r#"Requirements = Site == "east""#);
        assert_eq!([pool.wait("1.0"), pool.wait("1.1")], [Ok(3000), Ok(3000 + HOUR)], "{knobs}");
    }
}

#[test]
fn a_limit_tells_when_no_alike_job_has_ended_and_caps_the_first_bound() {
    let slot = format!("{}; AllowedExecuteDuration = {HOUR}", running("bob@pool", 600));
    let pool = Pool::new("NEGOTIATOR_JOB_RUN_TIME = AllowedExecuteDuration").slots("a", &slot);
    let estimate = pool.jobs("ann@pool", 1, "").estimate("1.0").unwrap();
    assert_eq!([estimate.likely - NOW, estimate.bound - NOW], [1500, 3000 + 120]);
}

#[test]
fn a_job_that_waits_for_the_clock_starts_no_sooner() {
    let pool = Pool::new("").slots("a", "ClockDay = 1; ClockMin = 720; Start = ClockMin >= 780");
    let estimate = pool.jobs("ann@pool", 1, "").estimate("1.0").unwrap();
    assert_eq!(estimate.likely - NOW, HOUR);
    assert!((HOUR..HOUR + 900).contains(&(estimate.bound - NOW)));
}

#[test]
fn what_cannot_be_foreseen_gets_no_time() {
    let wait = |pool: Pool, job: &str| pool.jobs("ann@pool", 1, job).wait("1.0");
    assert_eq!(wait(two_busy_slots(""), "RequestCpus = 2"), Err(Unforeseen::NeedsAChange));
    assert_eq!(wait(two_busy_slots("LIC_LIMIT = 0"), r#"ConcurrencyLimits = "lic""#), Err(Unforeseen::NeedsAChange));
    let desktop = Pool::new("").slots("a", "KeyboardIdle = 5; Start = KeyboardIdle > 900");
    assert_eq!(wait(desktop, ""), Err(Unforeseen::MachineState));
    let unseen = Pool::new("").slots("a", &running("bob@pool", 2 * HOUR));
    assert_eq!(wait(unseen.clone().ran("bob@pool", HOUR), ""), Err(Unforeseen::RunTimes));
    let text = unseen.jobs("ann@pool", 1, "").cycle().ask("1.0").to_string();
    assert!(text.contains("Its start time is unknown: it is not known yet how long"), "{text}");
}

#[test]
fn a_long_queue_is_extrapolated() {
    let wait = two_busy_slots("").jobs("ann@pool", 2_000_000, "").wait("1.1999999").unwrap();
    assert!((wait as f64 / (2_000_000 * HOUR) as f64 - 1.0).abs() < 0.01, "{wait}");
}

/// The likely time and the bound, in hours, after earlier jobs like it have waited so many hours. Its forecast is one.
fn corrected_by(waits: impl Iterator<Item = (i64, bool)>) -> [f64; 2] {
    let pool = Pool::new("").slots("a", &running("bob@pool", HOUR)).ran("bob@pool", 2 * HOUR).jobs("ann@pool", 1, "");
    let mut after = pool.cycle();
    let first = estimate(&after, "1.0").unwrap();
    let mut scores = Scores::default();
    for ((hours, has_started), cluster) in waits.zip(0..) {
        let estimate = Estimate { submitter: format!("user{cluster}").into(), ..first.clone() };
        let mut scored = Scored::new("schedd", JobId { cluster, proc: 0 }, estimate);
        scored.waited_until = NOW + hours * HOUR;
        scored.has_started = has_started;
        scores.add(scored);
    }
    after.memory.scores = Arc::new(scores);
    let estimate = estimate(&after, "1.0").unwrap();
    [estimate.likely, estimate.bound].map(|time| ((time - NOW) as f64 / HOUR as f64).round())
}

#[test]
fn the_times_follow_the_errors_of_like_estimates() {
    assert_eq!(corrected_by((0..300).map(|_| (1, true))), [1.0, 1.0]);
    assert_eq!(corrected_by((0..300).map(|job| (if job % 5 == 0 { 20 } else { 3 }, true))), [3.0, 20.0]);
}

#[test]
fn jobs_that_still_wait_lengthen_the_bound() {
    assert_eq!(corrected_by((0..300).map(|job| if job % 3 == 0 { (50, false) } else { (1, true) })), [1.0, 50.0]);
}

#[test]
fn a_job_that_is_idle_past_its_bound_is_a_miss_and_one_within_it_is_open() {
    let given = two_busy_slots("").jobs("ann@pool", 1, "").estimate("1.0").unwrap();
    let scored = |(waited_until, has_started)| {
        let mut scored = Scored::new("schedd", JobId { cluster: 1, proc: 0 }, given.clone());
        scored.waited_until = waited_until;
        scored.has_started = has_started;
        scored
    };
    let outcomes = [(NOW + 10, true), (given.likely + 60, true), (given.bound + 1, true), (given.bound + 1, false)];
    let score = StartScore::of(&outcomes.into_iter().chain([(given.bound, false)]).map(scored).collect::<Vec<_>>());
    assert_eq!([score.estimates, score.held, score.missed, score.open], [5, 2, 2, 1]);
    assert_eq!([score.held_fraction, score.held_fraction_of_waiting], [Some(0.5), Some(1.0 / 3.0)]);
    assert_eq!(score.median_error, Some(1790));
}

#[test]
fn the_estimate_that_the_daemon_scores_is_the_one_that_why_gives() {
    let pool = two_busy_slots("").jobs("ann@pool", 3, "").jobs("ann@pool", 2, "RequestMemory = 200");
    let after = pool.cycle();
    let record = after.memory.last().unwrap();
    let mut scores = Scores::default();
    for job in ["1.0", "2.0"] {
        let scored = score_one(record, &Scores::default(), scores.iter().count()).unwrap();
        assert_eq!((scored.job.to_string(), &scored.estimate), (job.into(), &estimate(&after, job).unwrap()));
        scores.add(scored);
    }
    assert_eq!(score_one(record, &scores, 0), None);
    let is_offered = |proc| OfferedJobs::of(record).has("schedd", JobId { cluster: 1, proc });
    assert_eq!([2, 3].map(is_offered), [true, false]);
}

#[test]
fn a_submit_files_first_job_that_would_wait_comes_after_those_that_are_queued() {
    let pool = two_busy_slots("").jobs("ann@pool", 2, "");
    let ad = "User = \"ann@pool\"\nRequestCpus = 1\nRequestMemory = 100\nRequirements = true\n".into();
    let jobs = Submission::new(vec![NewJobs { ad, first: 0, count: 3 }], AccessPoint::default(), false);
    let answer = answer(&pool.cycle().memory, &Question::Submission(jobs), None).unwrap();
    let json = serde_json::to_value(&answer).unwrap();
    assert_eq!(json["kinds"][0]["rest"]["start_estimate"]["likely"], NOW + 1800 + 2 * HOUR, "{answer}");
}

/// Knobs for a reservation that opens in so many seconds, for two hours.
fn reservation(after: i64, more: &str) -> String {
    let start = NOW + after;
    format!("NEGOTIATOR_RESERVATIONS = r; RESERVATION_r_START = {start}; RESERVATION_r_DURATION = 2h; {more}")
}

#[test]
fn a_job_that_would_outlast_the_start_of_a_maintenance_window_waits_for_its_end() {
    let knobs = reservation(HOUR, "RESERVATION_r_SLOTS = true");
    let free = Pool::new(&knobs).slots("a", "").jobs("ann@pool", 1, "AllowedExecuteDuration = 7200");
    assert_eq!(free.wait("1.0"), Ok(3 * HOUR));
    let busy = |limit: i64| two_busy_slots(&knobs).jobs("ann@pool", 1, &format!("AllowedExecuteDuration = {limit}"));
    assert_eq!([busy(600).wait("1.0"), busy(7200).wait("1.0")], [Ok(1800), Ok(3 * HOUR)]);
}

#[test]
fn a_job_with_a_seat_starts_when_its_reservation_opens_at_the_latest() {
    let knobs = reservation(2 * HOUR, r#"RESERVATION_r_JOBS = Owner == "ann"; RESERVATION_r_SEATS = 1"#);
    let slot = format!("{}; AllowedExecuteDuration = {}", running("bob@pool", 600), 2 * HOUR);
    let pool = Pool::new(&knobs).slots("a", &slot).jobs("ann@pool", 2, r#"Owner = "ann""#);
    let pool = Pool { ceilings: vec![("ann@pool".into(), 0)], ..pool };
    let estimate = pool.estimate("1.0").unwrap();
    assert_eq!(estimate.seat_in.as_deref(), Some("r"));
    assert!(estimate.likely - NOW <= 2 * HOUR && estimate.bound - NOW == 2 * HOUR + 120, "{estimate:?}");
    assert!(pool.estimate("1.1").ok().and_then(|estimate| estimate.seat_in).is_none());
}
