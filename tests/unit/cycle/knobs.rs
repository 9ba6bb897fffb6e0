//! The knobs and slot attributes that steer a cycle, one by one.

use std::collections::BTreeSet;

use classad::Name;

use super::*;

const HELD_BY_BOB: &str = "State = \"Claimed\"; RemoteUser = \"bob@pool\"; RemoteOwner = \"bob@pool\"";

fn equal_slots(configuration: &str, count: usize, changes: &str) -> Pool {
    (0..count).fold(Pool::new(configuration), |pool, n| pool.slot(&format!("s{n}"), changes))
}

#[test]
fn ties_go_to_the_collectors_order() {
    let mut pool = equal_slots("", 20, "").jobs("ann@pool", 3, "");
    assert_eq!(pool.cycle().slots(), ["s0", "s1", "s2"]);
}

#[test]
fn a_random_pre_job_rank_moves_the_winner_from_cycle_to_cycle() {
    let mut pool = equal_slots("NEGOTIATOR_PRE_JOB_RANK = random(1000000)", 20, "").jobs("ann@pool", 1, "");
    let winners: BTreeSet<String> = (0..40).map(|_| pool.cycle().slots()[0].to_owned()).collect();
    assert!(winners.len() > 4, "{winners:?}");
}

#[test]
fn job_ranks_can_be_ignored() {
    let pool =
        |knob| Pool::new(knob).slot("slow", "Speed = 1").slot("fast", "Speed = 2").jobs("ann@pool", 1, "Rank = Speed");
    assert_eq!(pool("").cycle().slots(), ["fast"]);
    assert_eq!(pool("NEGOTIATOR_IGNORE_JOB_RANKS = true").cycle().slots(), ["slow"]);
}

#[test]
fn with_job_ranks_ignored_a_slot_keeps_its_rank_as_it_fills() {
    let policy = "PartitionableSlot = true; MachineResources = \"Cpus\"; ConsumptionCpus = 1";
    let outcome = |knob: &str| {
        Pool::new(&format!("NEGOTIATOR_PRE_JOB_RANK = Cpus\n{knob}"))
            .slot("a", &format!("{policy}; Cpus = 5"))
            .slot("b", &format!("{policy}; Cpus = 4"))
            .jobs("ann@pool", 3, "")
            .jobs("ann@pool", 2, "ClusterId = 2; AutoClusterId = 2")
            .cycle()
    };
    assert_eq!(outcome("").slots(), ["a", "a", "b", "a", "b"]);
    assert_eq!(outcome("NEGOTIATOR_IGNORE_JOB_RANKS = true").slots(), ["a"; 5]);
}

#[test]
fn depth_first_counts_all_the_jobs_that_fit_a_slot() {
    let pool = |knob| equal_slots(knob, 6, "Cpus = 4").jobs("ann@pool", 6, "");
    assert_eq!(pool("").cycle().matches.len(), 6);
    assert_eq!(pool("NEGOTIATOR_DEPTH_FIRST = true").cycle().matches.len(), 2);
}

#[test]
fn usage_in_start_is_live() {
    let mut pool = equal_slots("", 8, "Requirements = SubmitterUserResourcesInUse < 3").jobs("ann@pool", 8, "");
    let recorded = pool.cycle();
    assert_eq!((recorded.matches.len(), &recorded.rejections[..]), (3, &["no match found".to_owned()][..]));
}

#[test]
fn significant_attributes_are_what_slots_and_policy_leave_undefined() {
    let knobs =
        "NEGOTIATOR_POST_JOB_RANK = Bonus + ImageSize + Cpus + TARGET.Memory\nNEGOTIATOR_JOB_CONSTRAINT = Dept == 1";
    let slot = "Requirements = TARGET.zeta && Alpha && Cpus && DiskUsage && slot2_State && KFlops; Ids = { Listed }";
    assert_eq!(Pool::new(knobs).slot("s", slot).cycle().significant, "Alpha,Bonus,Dept,Memory,zeta");
    assert_eq!(Pool::new(knobs).cycle().significant, "");
}

#[test]
fn what_a_list_leaves_undefined_is_significant_if_the_list_is_read() {
    let slot = "Requirements = sum(Needs) > 0; Needs = { TARGET.Beta }; Scores = { Gamma }; Unread = { Delta }";
    let mut pool = Pool::new("NEGOTIATOR_POST_JOB_RANK = sum(Scores)").slot("s", slot);
    assert_eq!(pool.cycle().significant, "Beta,Gamma");
}

#[test]
fn slots_are_trimmed() {
    let mut pool = Pool::new("NEGOTIATOR_TRIM_SHUTDOWN_THRESHOLD = 2 * Pause\nPREEMPTION_REQUIREMENTS = true")
        .slot("closing", &format!("DaemonShutdown = CurrentTime > {NOW} + 100"))
        .slot("closing-later", &format!("DaemonShutdown = CurrentTime > {NOW} + 130"))
        .slot("retiring", &format!("{HELD_BY_BOB}; RetirementTimeRemaining = 5"))
        .slot("unwilling", "State = \"Claimed\"; PartitionableSlot = true; WantMatching = false")
        .slot("managed", "State = \"Claimed\"; PartitionableSlot = true; WorkingCM = \"cm\"")
        .jobs("ann@pool", 5, "");
    pool.own_ad.set("Pause", 60);
    assert_eq!(pool.cycle().slots(), ["closing-later"]);
    assert_eq!((pool.report.total_slots, pool.report.trimmed_slots), (5, 1));
}

#[test]
fn a_slot_must_be_reachable_and_not_another_schedds() {
    let mut pool = Pool::new("")
        .slot("v6", "MyAddress = \"<[::1]:1>\"")
        .slot("both", "MyAddress = \"<[::1]:1?addrs=[--1]-1+127.0.0.1-1&noUDP>\"")
        .slot("theirs", "PartitionableSlot = true; RemoteScheddName = \"other\"")
        .slot("ours", "PartitionableSlot = true; RemoteScheddName = \"schedd\"")
        .jobs("ann@pool", 4, "");
    assert_eq!(pool.cycle().slots(), ["both", "ours"]);
}

#[test]
fn a_slot_without_a_claim_id_gives_way_to_the_next() {
    let mut pool = equal_slots("", 2, "").jobs("ann@pool", 1, "");
    pool.slots[0].claims = None;
    let recorded = pool.cycle();
    assert_eq!((recorded.slots(), recorded.rejections.len()), (vec!["s1"], 0));
}

#[test]
fn negotiator_requirements_stand_in_but_are_not_sent() {
    let mut pool = Pool::new("")
        .slot("no", "NegotiatorRequirements = false")
        .slot("yes", "NegotiatorRequirements = true; Requirements = Later")
        .jobs("ann@pool", 2, "");
    let recorded = pool.cycle();
    assert_eq!(recorded.slots(), ["yes"]);
    assert_eq!(recorded.matches[0].2.ad.get("Requirements").unwrap().text(), b"Later");
}

#[test]
fn a_reusable_slot_keeps_its_count_until_its_ad_is_renewed() {
    let gate = |sequence| {
        format!(
            "WantAdRevaluate = true; UpdateSequenceNumber = {sequence}; CurMatches = 0; GhostMultiplier = 10; \
             Requirements = CurMatches < 3"
        )
    };
    let mut pool = Pool::new("").slot("gate", &gate(1)).jobs("ann@pool", 2, "");
    assert_eq!([(); 3].map(|()| pool.cycle().matches.len()), [2, 1, 0]);
    pool.slots.clear();
    assert_eq!(pool.slot("gate", &gate(2)).cycle().matches.len(), 2);
}

#[test]
fn the_negotiators_slot_weight_fills_in_or_overrides() {
    let usage = |knobs| {
        let mut pool =
            Pool::new(knobs).slot("a", "SlotWeight = 3").slot("b", "SlotWeight = \"x\"").jobs("ann@pool", 2, "");
        pool.cycle();
        super::usage(&pool.accountant.lock().unwrap(), "ann@pool")
    };
    assert_eq!(usage("SLOT_WEIGHT = 5"), 8.0);
    assert_eq!(usage("SLOT_WEIGHT = 5\nFORCE_NEGOTIATOR_SLOT_WEIGHT = true"), 10.0);
}

#[test]
fn an_infinite_slot_weight_counts_as_one() {
    let mut pool = Pool::new("").slot("a", "").slot("b", "SlotWeight = real(\"INF\")").jobs("ann@pool", 2, "");
    assert_eq!(pool.cycle().slots(), ["a", "b"]);
}

#[test]
fn a_group_prefix_renames_a_submitter_for_accounting_only() {
    let knobs = "NEGOTIATOR_CLASSAD_USER_MAP_NAMES = GROUP_PREFIX\nCLASSAD_USER_MAPDATA_GROUP_PREFIX = * pool guests";
    let mut pool = Pool::new(knobs).slot("s", "").jobs("ann@pool", 1, "");
    assert_eq!(pool.cycle().matches[0].0, "ann@pool");
    assert_eq!(super::usage(&pool.accountant.lock().unwrap(), "guests.ann@pool"), 1.0);
}

#[test]
fn policy_sees_the_priorities_of_a_slots_neighbours() {
    let knobs = "PREEMPTION_REQUIREMENTS = slot2_RemoteUserPrio == 500 && RemoteUserResourcesInUse == 1";
    let slot = format!("{HELD_BY_BOB}; TotalSlots = 2; slot2_RemoteUser = \"cy@pool\"");
    let outcome = |more| Pool::new(&format!("{knobs}\n{more}")).slot("s", &slot).jobs("ann@pool", 1, "").cycle();
    assert_eq!(outcome("").rejections, ["PREEMPTION_REQUIREMENTS == False"]);
    assert_eq!(outcome("NEGOTIATOR_CROSS_SLOT_PRIOS = true").slots(), ["s"]);
}

#[test]
fn a_limit_computed_from_the_slot_names_all_that_were_reached() {
    let mut pool = Pool::new("CONCURRENCY_LIMIT_DEFAULT_net = 1")
        .slot("w1", "Switch = \"west\"")
        .slot("w2", "Switch = \"west\"")
        .slot("e1", "Switch = \"East\"")
        .slot("e2", "Switch = \"East\"")
        .jobs("ann@pool", 4, "ConcurrencyLimits = strcat(\"net.\", TARGET.Switch)");
    let recorded = pool.cycle();
    assert_eq!(recorded.slots(), ["w1", "e1"]);
    assert_eq!(recorded.rejections, ["concurrency limit net.east, net.west reached"]);
}

#[test]
fn a_rejection_for_a_limit_also_names_those_met_just_before() {
    let mut pool = Pool::new("A_LIMIT = 0\nB_LIMIT = 0")
        .slot("s", "")
        .jobs("ann@pool", 1, "ConcurrencyLimits = \"b\"")
        .jobs("ann@pool", 1, "AutoClusterId = 2; ConcurrencyLimits = \"a\"")
        .jobs("ann@pool", 1, "AutoClusterId = 3; Requirements = false")
        .jobs("ann@pool", 1, "AutoClusterId = 4; ConcurrencyLimits = \"a\"");
    let reached = |names| format!("concurrency limit {names} reached");
    assert_eq!(pool.cycle().rejections, [reached("b"), reached("a, b"), "no match found".into(), reached("a")]);
}

#[test]
fn a_consumption_policy_that_would_abort_stock_costs_only_its_slot() {
    let policy = "PartitionableSlot = true; ConsumptionCpus = 1; ConsumptionGpus = 0; MachineResources = \"Cpus Gpus\"";
    let mut pool = Pool::new("")
        .slot("lacks-an-asset", policy)
        .slot("loses-its-weight", &format!("{policy}; Gpus = 0; SlotWeight = 1 / Cpus"))
        .slot("sound", &format!("{policy}; Gpus = 0"))
        .jobs("ann@pool", 3, "");
    assert_eq!(pool.cycle().slots(), ["sound"]);
}

#[test]
fn an_offline_match_is_merged_into_the_slot_and_its_machines_first() {
    let mut pool = Pool::new("").slot("slot3@h", "Offline = true; SlotID = 3").jobs("ann@pool", 5, "");
    assert_eq!(pool.cycle().matches[0].2.claim, None);
    let [own, first] = &pool.report.offline_merges[..] else { panic!("{:?}", pool.report.offline_merges) };
    assert_eq!((own.integer("MachineMatchCount"), own.integer("MachineLastMatchTime")), (Some(5), Some(NOW)));
    assert_eq!(first.string("Name").as_deref(), Some("slot1@h"));
    assert_eq!(first.integer("slot3_MachineLastMatchTime"), Some(NOW));
}

#[test]
fn a_failed_schedd_costs_only_its_submitter() {
    let mut pool = equal_slots("", 4, "").jobs("ann@pool", 4, "").jobs("bob@pool", 4, "");
    pool.down.push("ann@pool".into());
    assert_eq!(pool.cycle().matches.iter().map(|(user, ..)| user).collect::<Vec<_>>(), ["bob@pool"; 4]);
    assert_eq!(pool.report.submitters_failed, ["ann@pool".to_owned()].into());
}

#[test]
fn time_limits_end_turns() {
    let run = |knobs| {
        let mut pool = equal_slots(knobs, 50, "").jobs("ann@pool", 50, "");
        (pool.cycle_by(&Ticking::default()).matches.len(), pool.report)
    };
    let (matches, report) = run("NEGOTIATOR_MAX_TIME_PER_SUBMITTER = 20");
    assert!((1..20).contains(&matches) && report.submitters_out_of_time.contains("ann@pool"), "{matches} {report:?}");
    let (matches, report) = run("NEGOTIATOR_MAX_TIME_PER_SCHEDD = 20");
    assert!((1..20).contains(&matches) && report.schedds_out_of_time.contains("schedd"), "{matches} {report:?}");
    assert!((1..30).contains(&run("NEGOTIATOR_MAX_TIME_PER_CYCLE = 30").0));
    let (matches, report) = run("NEGOTIATOR_MAX_TIME_PER_PIESPIN = 20\nNEGOTIATOR_MAX_TIME_PER_SUBMITTER = 999");
    assert!(matches == 50 && report.pie_spins > 2, "{matches} {report:?}");
}

const NEVER_OUTRANKED: &str = r#"State = "Claimed"; RemoteUser = "bob@pool"; Rank = 0; CurrentRank = 0"#;

#[test]
fn claimed_slots_are_fetched_only_as_far_as_they_matter() {
    let needs = |knobs| {
        let mut pool = Pool::new(knobs).slot("s", NEVER_OUTRANKED).jobs("ann@pool", 1, "Requirements = TARGET.HasGpu");
        let first = pool.negotiator.claimed_slots(&pool.settings);
        pool.cycle();
        (first, pool.negotiator.claimed_slots(&pool.settings))
    };
    assert_eq!(needs("NEGOTIATOR_CONSIDER_PREEMPTION = false"), (ClaimedSlots::Accounting, ClaimedSlots::Accounting));
    assert_eq!(needs("PREEMPTION_REQUIREMENTS = RemoteUserPrio > 5"), (ClaimedSlots::Whole, ClaimedSlots::Whole));
    let (ClaimedSlots::Unpreemptable(first), ClaimedSlots::Unpreemptable(names)) = needs("") else {
        panic!("{:?}", needs(""))
    };
    assert!(!first.contains(&Name::new("HasGpu")) && names.contains(&Name::new("HasGpu")));
}

#[test]
fn claimed_slots_are_fetched_whole_until_an_hour_after_jobs_last_read_too_many_names() {
    let greedy = (0..301).map(|number| format!("TARGET.Name{number}")).collect::<Vec<_>>().join(" || ");
    let mut pool = Pool::new("").slot("s", NEVER_OUTRANKED).jobs("ann@pool", 1, "Requirements = TARGET.HasGpu");
    pool = pool.jobs("eve@pool", 1, &format!("Requirements = {greedy}"));
    let needs_after = |pool: &mut Pool, seconds| {
        pool.cycle_by(&Stopped(NOW + seconds));
        pool.negotiator.claimed_slots(&pool.settings)
    };
    assert_eq!([0, 4000].map(|seconds| needs_after(&mut pool, seconds)), [ClaimedSlots::Whole, ClaimedSlots::Whole]);
    pool.queues.pop();
    assert_eq!(needs_after(&mut pool, 7599), ClaimedSlots::Whole);
    let ClaimedSlots::Unpreemptable(names) = needs_after(&mut pool, 7600) else { panic!("it has not recovered") };
    assert!(names.contains(&Name::new("HasGpu")) && !names.contains(&Name::new("Name7")));
}

#[test]
fn a_random_start_is_drawn_again_in_each_cycle() {
    let mut pool = equal_slots("", 1, "Requirements = random(2) == 0").jobs("ann@pool", 1, "");
    let outcomes: BTreeSet<usize> = (0..64).map(|_| pool.cycle().matches.len()).collect();
    assert_eq!(outcomes, [0, 1].into());
}

#[test]
fn new_settings_and_a_later_clock_reach_slots_that_have_not_changed() {
    let mut pool = Pool::new("NEGOTIATOR_PRE_JOB_RANK = Speed")
        .slot("a", "Speed = 1")
        .slot("b", "Speed = 2")
        .jobs("ann@pool", 1, "");
    assert_eq!(pool.cycle().slots(), ["b"]);
    pool.settings = Pool::new(&format!("NEGOTIATOR_PRE_JOB_RANK = Speed * (time() > {NOW} ? 1 : -1)")).settings;
    assert_eq!(pool.cycle().slots(), ["a"]);
    assert_eq!(pool.cycle_by(&Stopped(NOW + 1)).slots(), ["b"]);
}

#[test]
fn a_slot_too_dear_for_the_last_match_still_counts_when_a_limit_stops_the_next() {
    let is_share_limited = |wide_slot| {
        let mut pool = equal_slots("LIC_LIMIT = 2", 4, "").slot("wide", wide_slot);
        pool = pool.jobs("ann@pool", 3, "ConcurrencyLimits = \"lic\"").jobs("bob@pool", 1, "Requirements = false");
        assert_eq!(pool.cycle().matches.len(), 2);
        pool.report.submitters_share_limit.contains("ann@pool")
    };
    assert!(is_share_limited("Cpus = 8"));
    assert!(!is_share_limited("Cpus = 8; Requirements = false"));
}

#[test]
fn eviction_wins_a_slot_whose_consumption_policy_takes_nothing() {
    let parent = "PartitionableSlot = true; MachineResources = \"Cpus\"; ConsumptionCpus = 0; Rank = 1.0; \
                  NumDynamicSlots = 1; ChildCpus = { 1 }; ChildCurrentRank = { 0.0 }";
    let mut pool =
        Pool::new("ALLOW_PSLOT_PREEMPTION = true").slot("p", parent).jobs("ann@pool", 1, "WantPslotPreemption = true");
    pool.slots[0].claims = Some(Arc::new(Claims::new(vec![ClaimId::new("own")], vec![ClaimId::new("child")])));
    assert_eq!(pool.cycle().matches[0].2.preempted, [ClaimId::new("child")]);
}

#[test]
fn a_slot_that_costs_nothing_and_never_runs_out_is_matched_once_for_each_job() {
    let endless = "WantAdRevaluate = true; WantClaiming = false; SlotWeight = 0; Memory = 1";
    let pool = Pool::new("NEGOTIATOR_DEPTH_FIRST = true").slot("a", endless).slot("b", "Requirements = false");
    assert_eq!(pool.jobs("ann@x", 2, "").cycle_by(&Ticking::default()).slots(), ["a", "a"]);
}

#[test]
fn an_empty_list_of_concurrency_limits_limits_nothing() {
    let mut pool = equal_slots("CONCURRENCY_LIMIT_DEFAULT = 0", 2, "").jobs("ann@pool", 2, r#"ConcurrencyLimits = """#);
    assert_eq!(pool.cycle().slots(), ["s0", "s1"]);
}

#[test]
fn settings_that_are_read_again_count_from_the_next_cycle() {
    let pool = Pool::new("NEGOTIATOR_PRE_JOB_RANK = Memory").slot("small", "").slot("large", "Memory = 2000");
    let mut pool =
        pool.jobs("ann@pool", 1, "Requirements = TARGET.SlotWeight == 1").jobs("ann@pool", 1, "ClusterId = 2");
    assert_eq!(pool.cycle().slots(), ["large", "small"]);
    pool.settings = Pool::new("NEGOTIATOR_PRE_JOB_RANK = -Memory").settings;
    assert_eq!(pool.cycle().slots(), ["small", "large"]);
    pool.settings = Pool::new("NEGOTIATOR_PRE_JOB_RANK = -Memory\nSLOT_WEIGHT = Memory / 2000.0").settings;
    assert_eq!(pool.cycle().slots(), ["large", "small"]);
}

#[test]
fn the_index_outlasts_reading_the_same_files_again() {
    let files = "NEGOTIATOR_PRE_JOB_RANK = Memory\nNEGOTIATOR_CLASSAD_USER_MAP_NAMES = teams\n\
                 CLASSAD_USER_MAPDATA_teams = * /^a.*/ red";
    let earlier = Pool::new(files).settings;
    assert!(Pool::new(files).settings.keeps_index_of(&earlier));
    assert!(Pool::new(&format!("{files}\nPRIORITY_HALFLIFE = 5")).settings.keeps_index_of(&earlier));
    assert!(!Pool::new(&files.replace("red", "blue")).settings.keeps_index_of(&earlier));
}

#[test]
fn two_ads_with_one_name_and_address_are_both_matched() {
    let mut pool = Pool::new("").slot("twin", "").slot("twin", "").jobs("ann@pool", 3, "");
    for _ in 0..2 {
        assert_eq!(pool.cycle().slots(), ["twin", "twin"]);
    }
}
