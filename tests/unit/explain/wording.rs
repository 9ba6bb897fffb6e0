//! The text of each kind of answer. `INSTA_UPDATE=always cargo test explain` rewrites the snapshots.

use super::*;

const CLAIMED: &str = r#"State = "Claimed"; RemoteUser = "bob@pool""#;
const PARTITIONABLE: &str =
    r#"PartitionableSlot = true; MachineResources = "Cpus Memory"; TotalSlotCpus = 4.0; TotalSlotMemory = 4000"#;

fn check(name: &str, pool: &Pool, questions: &[&str]) {
    let after = pool.cycle();
    let asked = |question: &&str| match after.try_ask(question) {
        Ok(answer) => format!("? {question}\n{answer}"),
        Err(unanswered) => format!("? {question}\n{unanswered}\n"),
    };
    let text = questions.iter().map(asked).collect::<Vec<_>>().join("\n");
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, text);
    });
}

#[test]
fn jobs_that_never_fit() {
    let pool = Pool::new("").slots("small", "Memory = 500").slots("large", "Memory = 2012");
    let pool = pool
        .jobs("ann@pool", 2, "RequestMemory = 9000")
        .jobs("ann@pool", 1, r#"Requirements = TARGET.OpSys == "WINDOWS" && TARGET.Memory > 1"#)
        .jobs("ann@pool", 1, "Requirements = TARGET.HasDokcer")
        .jobs("ann@pool", 1, "Requirements = TARGET.OpSys > 7")
        .jobs("ann@pool", 1, "RequestCpus = 8")
        .jobs("ann@pool", 1, "Requirements = TARGET.Memory > 1000 && TARGET.SlotID == 1");
    check("never_fits", &pool, &["1.1", "2.0", "3.0", "4.0", "5.0", "6.0", "", "slot small"]);
}

#[test]
fn a_start_policy_that_reads_what_the_job_lacks() {
    let pool = Pool::new("").slots("a b", r#"Start = TARGET.Dept == "x""#).jobs("ann@pool", 2, "");
    check("start_undefined", &pool, &["1.0", "slot a"]);
    check("start_undefined_and_busy", &pool.slots("c", ""), &["1.1"]);
}

#[test]
fn a_pool_that_is_full() {
    let pool = Pool::new("")
        .slots("slot1@a", &format!("{PARTITIONABLE}; Cpus = 1; Memory = 3000"))
        .slots("slot1_1@a", &format!("{CLAIMED}; DynamicSlot = true; Cpus = 3; Memory = 500"))
        .jobs("ann@pool", 1, "RequestMemory = 3500")
        .jobs("ann@pool", 1, "RequestCpus = 2")
        .jobs("ann@pool", 1, "RequestCpus = 5");
    check("full", &pool, &["1.0", "2.0", "3.0", "slot slot1@a", "slot slot1_1"]);
}

#[test]
fn slots_that_cannot_be_used() {
    let with = |changes: &str| Pool::new("").slots("a", changes).jobs("ann@pool", 3, "");
    let policy = format!("{PARTITIONABLE}; Cpus = 4; ConsumptionCpus = 1; ConsumptionMemory = 1; NumClaims = 2");
    check("draining", &with("Draining = true; Requirements = false"), &["1.0", "slot a"]);
    check("no_claim_id", &with(&policy), &["1.2", "slot a"]);
    check("bad_consumption", &with(&format!("{policy}; ConsumptionMemory = -47")), &["1.0"]);
    check("unreachable", &with(r#"MyAddress = "<[::1]:1>""#), &["1.0"]);
    check("retiring", &with(&format!("{CLAIMED}; RetirementTimeRemaining = 60; Rank = 1")), &["1.0"]);
}

#[test]
fn jobs_that_are_held_back() {
    let pool = |configuration| Pool::new(configuration).slots("a b c d e", "");
    check("share", &pool("").jobs("ann@pool", 9, "").jobs("bob@pool", 9, ""), &["1.5", "user ann", "slot e", ""]);
    let limited = pool("LIC_LIMIT = 2").jobs("ann@pool", 3, r#"ConcurrencyLimits = "lic""#);
    check("limit", &limited, &["1.2"]);
    let ceiling = Pool { ceilings: vec![("ann@pool".into(), 2)], ..pool("").jobs("ann@pool", 3, "") };
    check("ceiling", &ceiling, &["1.2", "user ann@pool"]);
    let groups = pool("GROUP_NAMES = lab lab.bio art; GROUP_QUOTA_lab = 2; GROUP_QUOTA_lab.bio = 2");
    let groups = groups.jobs("lab.bio.ann@pool", 4, "").jobs("art.bob@pool", 1, "");
    check("quota", &groups, &["1.3", "2.0", "group lab", "user ann"]);
    check("schedd_failed", &pool("").jobs("down@pool", 1, ""), &["1.0"]);
    check("out_of_time", &pool("NEGOTIATOR_MAX_TIME_PER_SUBMITTER = 0").jobs("ann@pool", 1, ""), &["1.0"]);
}

#[test]
fn jobs_that_were_matched() {
    let pool = |configuration| {
        let pool = Pool::new(configuration).slots("large", "Memory = 2012").slots("small1 small2", "Memory = 500");
        pool.jobs("ann@pool", 3, "Rank = TARGET.Memory")
    };
    check("overruled", &pool("NEGOTIATOR_POST_JOB_RANK = -SlotID"), &["1.0", "1.1", "1.2", "slot small1"]);
    check("own_rank", &pool("NEGOTIATOR_PRE_JOB_RANK = ; NEGOTIATOR_POST_JOB_RANK ="), &["1.0", "1.1"]);
    let offline = Pool::new("").slots("asleep", "Offline = true").slots("awake", "Memory = 2000");
    check("offline", &offline.jobs("ann@pool", 1, ""), &["1.0"]);
    let preempting = Pool::new("").slots("a", &format!("{CLAIMED}; Rank = 1")).slots("b", "");
    check("preempting", &preempting.jobs("ann@pool", 1, ""), &["1.0"]);
}

#[test]
fn machines_that_are_not_woken() {
    let asleep = |knobs| Pool::new(knobs).slots("slot1@asleep1 slot1@asleep2", r#"Offline = true; Rack = "r1""#);
    let dead = Pool { earlier: vec![300], ..asleep("NEGOTIATOR_WAKE_TIMEOUT = 300").jobs("ann@pool", 2, "") };
    check("passed_over", &dead, &["1.0", "slot asleep1", ""]);
    let capped = asleep("NEGOTIATOR_MAX_WAKES = 1; NEGOTIATOR_WAKE_DOMAIN = Rack; NEGOTIATOR_WAKE_TIMEOUT = 300");
    check("wake_limit", &capped.jobs("ann@pool", 2, ""), &["1.0", "1.1"]);
    let roomy = asleep("NEGOTIATOR_PREFER_ONLINE = true").slots("awake", &format!("{PARTITIONABLE}; Cpus = 2"));
    check("prefer_online", &roomy.jobs("ann@pool", 2, ""), &["1.0", "1.1", ""]);
}

#[test]
fn a_slot_that_is_reserved() {
    let pool = Pool::new("NEGOTIATOR_RESERVE_AFTER = 600").slots("slot1@a", &format!("{PARTITIONABLE}; Cpus = 2"));
    let pool = pool.jobs("ann@pool", 1, "RequestCpus = 4");
    check("before_reserving", &pool, &["1.0"]);
    let pool = Pool { earlier: vec![700, 100], ..pool.jobs("ann@pool", 1, "") };
    check("reserved", &pool, &["1.0", "2.0", "slot a", ""]);
}

#[test]
fn a_slot_that_is_backfilled() {
    let job = |cluster: i64, cores: i64, limit: i64| {
        format!(
            r#"{CLAIMED}; DynamicSlot = true; Cpus = {cores}; Memory = 1500; GlobalJobId = "s#{cluster}.0#1";
            JobStart = {}; AllowedJobDuration = {limit}"#,
            NOW - 1000
        )
    };
    let pool = Pool::new("NEGOTIATOR_RESERVE_AFTER = 600; NEGOTIATOR_BACKFILL = true");
    let pool = pool.slots("slot1@a", &format!("{PARTITIONABLE}; Cpus = 2")).slots("slot1_1@a", &job(70, 2, 4600));
    let pool = pool
        .slots("slot1@b", &format!("{}; Requirements = false", job(71, 1, 400)).replace("DynamicSlot = true; ", ""));
    let pool = pool.jobs("ann@pool", 1, "RequestCpus = 4").jobs("ann@pool", 1, "");
    let pool = pool.jobs("ann@pool", 1, "AllowedJobDuration = 7200").jobs("bob@pool", 1, "AllowedJobDuration = 3000");
    let pool = Pool { earlier: vec![700, 100], ..pool };
    check("backfilled", &pool, &["1.0", "2.0", "3.0", "4.0", "slot slot1@a", ""]);
}

#[test]
fn questions_without_an_answer() {
    let pool = Pool::new("").slots("slot1@a slot2@a", "").jobs("x.ann@pool", 1, "").jobs("y.ann@pool", 1, "");
    check("unanswered", &pool, &["9.0", "1.x", "slot b", "slot a", "user ann", "user cy", "group lab"]);
}

#[test]
fn the_json_form() {
    let pool = Pool::new("").slots("a", "").jobs("ann@pool", 1, "Requirements = TARGET.Memory >= 9000");
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!("json", serde_json::to_string_pretty(&pool.cycle().ask("1.0")).unwrap());
    });
}

#[test]
fn a_job_that_no_request_stood_for() {
    let pool = Pool::new(r#"NEGOTIATOR_JOB_CONSTRAINT = Site =!= "far""#).slots("a b", "").jobs("ann@pool", 1, "");
    let (after, id) = (pool.cycle(), JobId { cluster: 1, proc: 7 });
    let sentence = |changes: &str| {
        let mut job = after.job(id).unwrap();
        job.ad.extend(lines(&format!("RequestMemory = 101; {changes}")).iter().cloned());
        answer(&after.memory, &Question::Job { id, schedd: None }, Some(&job)).unwrap().sentence
    };
    let changes = [
        "",
        "QDate = 1900000000",
        r#"User = "cy@pool""#,
        r#"Site = "far""#,
        "QDate = 1900000000; RequestCpus = 2",
        r#"JobStatus = 5; HoldReason = "via condor_hold (by user ann).""#,
        "JobStatus = 4",
        "JobUniverse = 7",
        r#"JobStatus = 2; RemoteHost = "elsewhere""#,
    ];
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!("untried", changes.map(sentence).join("\n"));
    });
}

#[test]
fn the_schedd_gets_a_short_reason_only_on_request() {
    let rejections = |configuration: &str| {
        let pool = Pool::new(&format!("LIC_LIMIT = 0; {configuration}")).slots("a b", "Start = TARGET.Dept =!= 1");
        let pool = pool
            .jobs("ann@pool", 1, "Requirements = TARGET.Cpus > 0 && (TARGET.Memory > 5000 || TARGET.Big)")
            .jobs("ann@pool", 1, "Dept = 1")
            .jobs("ann@pool", 1, r#"ConcurrencyLimits = "lic""#)
            .jobs("ann@pool", 3, "");
        pool.cycle_at(NOW).1.rejections
    };
    assert_eq!(rejections(""), ["no match found", "no match found", "concurrency limit lic reached", "no match found"]);
    let expected = [
        "no match found: no free slot is left after TARGET.Memory > 5000 or TARGET.Big",
        "no match found: the free slots that suit the job do not accept it",
        "concurrency limit lic reached: 0 of 0 in use",
        "no match found: the submitter holds 2, and its share allows no more",
    ];
    assert_eq!(rejections("NEGOTIATOR_EXPLAIN_REJECTIONS = true"), expected);
}

#[test]
fn nothing_private_and_no_control_character_is_shown() {
    let slot = r#"ClaimId = "secret"; Alias = ClaimId; Start = ClaimId && Alias == TARGET.Guess"#;
    let job = "Guess = \"\x1b[2J\"; Requirements = TARGET.ClaimId == Guess && TARGET.Alias == \"\x1b[2J\"";
    let pool = Pool::new("").slots("a", slot).jobs("ann@pool", 1, job);
    let other =
        Pool::new("").slots("a", r#"ClaimId = "secret"; Start = TARGET.Guess == ClaimId"#).jobs("ann@pool", 1, "");
    for (pool, question) in [(&pool, "1.0"), (&pool, "slot a"), (&other, "1.0")] {
        let answer = pool.cycle().ask(question);
        let shown = format!("{answer}{}", serde_json::to_string(&answer).unwrap());
        assert!(shown.contains("ClaimId") && !shown.contains("secret") && !shown.contains('\x1b'), "{shown}");
    }
}

/// With preemption off only a few attributes of a claimed slot are fetched.
#[test]
fn a_claimed_slot_is_not_ruled_out_for_what_was_not_fetched() {
    let mut pool = Pool::new("NEGOTIATOR_CONSIDER_PREEMPTION = false").jobs("ann@pool", 1, "").jobs(
        "ann@pool",
        1,
        "RequestMemory = 2000",
    );
    let ad = lines(&format!(r#"Name = "a"; {CLAIMED}; Memory = 1000; Requirements = true"#));
    pool.slots.push(PoolSlot { slot: Arc::new(Slot::new(ad).unwrap()), claims: None });
    assert_eq!(pool.cycle().idle("1.0").cause, Cause::Busy { fitting: 1, protected: 0 });
    assert_eq!(pool.cycle().idle("2.0").cause, Cause::NeverFits);
}

#[test]
fn a_gpu_that_is_in_use_still_counts_for_an_empty_slot() {
    let slot = r#"PartitionableSlot = true; MachineResources = "Cpus GPUs"; GPUs = 0; TotalSlotGPUs = 1;
        AvailableGPUs = {}; GPUs_GPU_1 = [ Capability = 8.0 ]"#;
    let job = |least| {
        format!(
            "RequireGPUs = Capability > {least}; Requirements = countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) >= 1"
        )
    };
    let pool = Pool::new("").slots("a", slot).jobs("ann@pool", 1, &job(7)).jobs("ann@pool", 1, &job(9));
    assert_eq!(pool.cycle().idle("1.0").cause, Cause::Busy { fitting: 1, protected: 0 });
    assert_eq!(pool.cycle().idle("2.0").cause, Cause::NeverFits);
}

#[test]
fn exact_shares() {
    const EXACT: &str = "NEGOTIATOR_EXACT_SHARES = true";
    let users = Pool::new(EXACT).slots("a b c d e", "").jobs("ann@pool", 9, "").jobs("bob@pool", 9, "");
    check("exact_shares_of_users", &users, &["1.8", "2.8"]);
    let groups =
        Pool::new(&format!("{EXACT}; GROUP_NAMES = big small; GROUP_QUOTA_big = 2.6; GROUP_QUOTA_small = 0.4"));
    let groups = groups.slots("a b c", "").jobs("big.ann@pool", 9, "").jobs("small.bob@pool", 9, "");
    check("exact_shares_of_groups", &groups, &["1.8", "2.8"]);
    let capped = Pool::new(EXACT).slots("a b", "Cpus = 2").jobs("ann@pool", 9, "");
    check("exact_shares_under_a_ceiling", &Pool { ceilings: vec![("ann@pool".into(), 3)], ..capped }, &["1.8"]);
}
