//! The rules that look at ads and accounts.

use super::*;

const EXACT: &str = "NEGOTIATOR_EXACT_SHARES = true";
const SPLIT_RANKS: &str = "NEGOTIATOR_PRE_JOB_RANK = 10 * MY.Rank + (RemoteOwner =?= undefined)\n\
                           NEGOTIATOR_POST_JOB_RANK = -100000 * Cpus - Memory";
const CLAIMED: &str = "State = \"Claimed\"";
const WIDE: &str = "PartitionableSlot = true; Cpus = 16";
const CONSUMED: &str = "PartitionableSlot = true; Cpus = 16; MachineResources = \"Cpus Swap\"; ConsumptionCpus = 1";

fn pool<'a>(config: &'a str, slots: &'a [&'a str]) -> Case<'a> {
    Case { config, slots, jobs: &[""], ..Case::default() }
}

#[test]
fn a_plain_pool_is_quiet() {
    Case { submitters: &[""], ..pool("", &[WIDE, "", CLAIMED]) }.finds(&[]);
    Case { submitters: &["", ""], ..pool("", &[WIDE, WIDE, CLAIMED]) }.finds(&[]);
}

#[test]
fn attributes_that_no_ad_has() {
    let rank = |text: &str| format!("NEGOTIATOR_POST_JOB_RANK = {text}");
    pool(&rank("Memroy"), &[""]).says("unknown-attribute", "Did you mean Memory?");
    pool(&rank("TARGET.Memory"), &[""]).says("unknown-attribute", "write MY.Memory");
    pool(&rank("MY.SubmitterUserPrio"), &[""]).says("unknown-attribute", "write TARGET.SubmitterUserPrio");
    pool(&rank("Rack * 2"), &["", "Rack = 1"]).finds(&[]);
    pool(&rank("RequestCpus + TotalJobRunTime + slot2_RemoteUserPrio"), &[""]).finds(&[]);
    let severities = |case: Case| case.findings().iter().map(|finding| finding.severity).collect::<Vec<_>>();
    assert_eq!(severities(pool(&rank("Shelf * 2"), &[""])), [Severity::Warning]);
    assert_eq!(severities(pool(&rank("Shelf =?= 2"), &[""])), [Severity::Note]);
    // With an empty queue it may be a job's.
    Case { jobs: &[], ..pool(&rank("Shelf * 2"), &[""]) }.finds(&[]);
    configured(&rank("MY.Memroy")).finds(&[]);
}

#[test]
fn constraints_that_no_slot_passes() {
    for knob in ["NEGOTIATOR_SLOT_CONSTRAINT", "NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT"] {
        pool(&format!("{knob} = Cpus > 1"), &[""]).finds_until("no-slot-passes", knob, &format!("{knob} = Cpus > 0"));
    }
}

#[test]
fn traps_of_the_default_rank() {
    let slots = &["", "Memory = 2000"];
    Case { jobs: &["Rank = Memory"], ..pool("", slots) }.finds_until("job-rank-overruled", "1.0", SPLIT_RANKS);
    Case { jobs: &["Rank = -Memory"], ..pool("", slots) }.finds(&[]);
    pool("", &["Rank = 2 * RequestCpus", "Rank = 3; Memory = 1001"]).finds_until(
        "rank-precision",
        "s1, s2",
        SPLIT_RANKS,
    );
    let preempting = "PREEMPTION_REQUIREMENTS = RemoteUserPrio > SubmitterUserPrio";
    pool(preempting, &["", WIDE]).finds_until("evicts-before-idle", "1 to 16 cores", SPLIT_RANKS);
    pool(preempting, &["", "Cpus = 11"]).finds(&[]);
}

#[test]
fn offline_slots() {
    let slots = &["", "Offline = true"];
    let rules = |config| pool(config, slots).findings().iter().map(|each| each.rule).collect::<Vec<_>>();
    assert_eq!(rules(""), ["offline-first", "no-wake-timeout"]);
    assert_eq!(rules("NEGOTIATOR_PREFER_ONLINE = true\nNEGOTIATOR_WAKE_TIMEOUT = 600"), [""; 0]);
    configured("NEGOTIATOR_WAKE_TIMEOUT = 120").finds_until("short-wake-timeout", "every 300", "ROOSTER_INTERVAL = 30");
}

#[test]
fn what_defeats_a_reservation() {
    const ON: &str = "NEGOTIATOR_RESERVE_AFTER = 600";
    configured(ON).finds_until("claim-reuse", "for 1200 seconds", "CLAIM_WORKLIFE = 0");
    configured(&format!("{ON}\nCLAIM_WORKLIFE = -1")).says("claim-reuse", "never has room");
    let config = &format!("{ON}\nCLAIM_WORKLIFE = 0");
    pool(config, &[""]).says("nothing-to-reserve", "no partitionable slot");
    let remedy = "SCHEDD_ENABLE_PER_USER_MATCH_LIMITS = false";
    Case { submitters: &["IdleJobs = 21"], ..pool(config, &[WIDE]) }.finds_until("wide-jobs-unseen", "u1@x", remedy);
}

#[test]
fn limits_that_are_missing_or_too_many() {
    let config = "NEGOTIATOR_RESERVE_AFTER = 600\nNEGOTIATOR_BACKFILL = true\nCLAIM_WORKLIFE = 0";
    let own = Case { jobs: &["MaxTime = 60"], ..pool(config, &[WIDE]) };
    own.finds_until("no-run-times", "none of the idle jobs", "NEGOTIATOR_JOB_RUN_TIME = MaxTime");
    let has_many = |jobs: &[&str]| {
        let findings = Case { jobs, ..pool(config, &[WIDE]) }.findings();
        findings.iter().any(|each| each.remedy.contains("SCHEDD_ROUND_ATTR_AllowedJobDuration"))
    };
    assert!(has_many(&["AllowedJobDuration = 3600 + ClusterId"; 101]));
    assert!(!has_many(&["AllowedJobDuration = 3600"; 101]));
}

#[test]
fn traps_of_slots() {
    pool("", &[CONSUMED, CONSUMED]).finds_until(
        "differs-from-cache",
        "inverts",
        "NEGOTIATOR_MATCHLIST_CACHING = false",
    );
    pool("", &[&format!("{CONSUMED}; MachineResources = \"Cpus GPUs\"; ConsumptionGPUs = 0")])
        .says("missing-asset", "s1");
    pool("", &[&format!("{CONSUMED}; NegotiatorRequirements = true"), "NegotiatorRequirements = true"])
        .says("requirements-lapse", ": s1.");
    pool("NEGOTIATOR_DEPTH_FIRST = true", &[WIDE, "Cpus = 2", ""]).finds_until(
        "depth-first",
        ": s2.",
        "NEGOTIATOR_DEPTH_FIRST = false",
    );
    pool("", &["", &format!("{CLAIMED}; CurrentRank = -5.0")]).says("negative-job-rank", ": s2.");
    let slots = [
        "DaemonShutdown = time() > 9",
        "DaemonShutdown = CurrentTime > 9",
        "DaemonShutdown = CurrentTime > 9; DaemonShutdownFast = false",
    ];
    pool("NEGOTIATOR_TRIM_SHUTDOWN_THRESHOLD = 60", &slots).finds_until(
        "shutdown-missed",
        ": s1, s3.",
        "NEGOTIATOR_TRIM_SHUTDOWN_THRESHOLD = 0",
    );
}

#[test]
fn traps_of_jobs() {
    let limited = &["ConcurrencyLimits = \"a\""; 2];
    Case { jobs: limited, ..pool("", &[WIDE]) }.says("limited-jobs-trickle", "1.0, 2.0");
    Case { jobs: limited, ..pool("", &[CONSUMED]) }.finds(&[]);
    Case { jobs: limited, ..pool("NEGOTIATOR_CYCLE_DELAY = 1", &[CONSUMED]) }.finds(&[]);
    let told = Case { jobs: &["LastRejMatchReason = \"PREEMPTION_REQUIREMENTS == False \""], ..pool("", &[CLAIMED]) };
    told.finds_until("misleading-rejection", "1.0", "NEGOTIATOR_EXPLAIN_REJECTIONS = true");
}

#[test]
fn traps_of_shares() {
    Case { submitters: &["", ""], ..pool("", &["", "", ""]) }.finds_until("shares-round-down", "2 submitters", EXACT);
    Case { submitters: &["", ""], ..pool("", &["", "", "PartitionableSlot = true; Cpus = 0"]) }.finds(&[]);
    Case { submitters: &["", ""], ..pool("", &[WIDE]) }.says("charged-whole", "s1 weighs 16");
    Case { submitters: &["", ""], ..pool("", &[CONSUMED]) }.finds(&[]);
    let busy = Case { submitters: &["", "", "IdleJobs = 0; RunningJobs = 1"], ..pool("", &[CLAIMED]) };
    busy.finds_until("preemption-in-vain", "u3@x", "NEGOTIATOR_CONSIDER_PREEMPTION = false");
    Case { submitters: &["Name = \"nice-username@x\"", "Name = \"nice-user.ann@x\""], ..Case::default() }
        .says("nice-by-name", "of nice-username@x begins");
}

#[test]
fn traps_of_accounts() {
    let capped = Case { accounts: &[("u1@x", Field::Ceiling, 3.0)], ..pool("", &[WIDE]) };
    capped.finds_until("maximum-exceeded", "The ceiling of u1@x", EXACT);
    Case { slots: &[CLAIMED], submitters: &["", "", ""], ..capped }.finds_until("leftover-share", "2 other", EXACT);
    Case { accounts: &[("u1@x", Field::Floor, 8.0)], ..Case::default() }.finds_until("floor-adds", "u1@x", EXACT);
    let known = Case { accounts: &[("u1@x", Field::PriorityFactor, 2000.0)], ..Case::default() };
    known.finds(&[]);
    Case { config: "DEFAULT_PRIO_FACTOR = 10", ..known }.finds_until(
        "stored-factor",
        "u1@x",
        "DEFAULT_PRIO_FACTOR = 2000",
    );
    let holding = Case { accounts: &[("u1@x", Field::WeightedResourcesUsed, 4.0)], ..Case::default() };
    holding.finds(&[]);
    assert!(holding.findings_at(NOW + 86_400)[0].problem.contains("24 hours ago"));
}

#[test]
fn quotas_against_the_pool() {
    let two = "GROUP_NAMES = a b\nGROUP_QUOTA_a = 3\n";
    pool(&format!("{two}GROUP_QUOTA_b = 3"), &[""; 5]).says("static-quotas", "6, and the pool has 5");
    pool(&format!("{two}GROUP_QUOTA_DYNAMIC_b = 0.25"), &[""; 5]).finds_until("quota-below-one", "of b is", EXACT);
    pool(&format!("{two}GROUP_QUOTA_b = 0"), &[WIDE]).finds_until("maximum-exceeded", "The quota of a is", EXACT);

    let halves =
        |fraction| format!("GROUP_NAMES = a b\nGROUP_QUOTA_DYNAMIC_a = {fraction}\nGROUP_QUOTA_DYNAMIC_b = {fraction}");
    let waiting =
        Case { submitters: &["Name = \"a.u@x\"", "Name = \"b.u@x\""], slots: &[CLAIMED; 5], ..Case::default() };
    Case { config: &halves(0.5), ..waiting }.finds_until("quotas-round-down", "add up to 1", EXACT);
    Case { config: &halves(0.4), ..waiting }.finds_until("unassigned-quota", "0.8", "GROUP_ACCEPT_SURPLUS = true");
    let config = format!("{}\nGROUP_ACCEPT_SURPLUS = true\nGROUP_QUOTA_MAX_ALLOCATION_ROUNDS = 1", halves(0.5));
    Case { config: &config, slots: &[CONSUMED], ..waiting }.finds_until(
        "few-rounds",
        "2 groups",
        "GROUP_QUOTA_MAX_ALLOCATION_ROUNDS = 2",
    );
}

#[test]
fn a_folder_is_checked_as_simulate_reads_it() {
    let place = tempfile::tempdir().unwrap();
    let checked = |file: &str, text: &str| {
        std::fs::write(place.path().join(file), text).unwrap();
        let options =
            crate::config::LoadOptions { root: Some(place.path().join("condor_config")), ..Default::default() };
        let report = folder(&Survey::take(&options).unwrap(), place.path());
        (
            report.findings.iter().map(|finding| (finding.rule, finding.at.line)).collect::<Vec<_>>(),
            report.skipped.len(),
        )
    };
    let config = "NETWORK_INTERFACE = 127.0.0.1\nNEGOTIATOR_POST_JOB_RANK = Memroy\n";
    assert_eq!(checked("condor_config", config), (vec![("bad-snapshot", None)], 0));
    checked("jobs.ads", "Owner = \"ann\"\nRequirements = true\n");
    assert_eq!(checked("slots.ads", ""), (vec![], 1));
    let (mut found, skipped) = checked("slots.ads", "Name = \"a\"\nMemory = 1\nRequirements = true\n\nName = (\n");
    found.sort();
    assert_eq!((found, skipped), (vec![("bad-ad", Some(5)), ("unknown-attribute", Some(2))], 0));
}

#[test]
fn constraints_that_no_submitter_or_job_passes() {
    let waiting = Case { submitters: &[""], ..pool("", &[""]) };
    let by_name = |name| format!("NEGOTIATOR_SUBMITTER_CONSTRAINT = Name == \"{name}\"");
    Case { config: &by_name("u1"), ..waiting }.finds_until("no-submitter-passes", "matches no job", &by_name("u1@x"));
    let by_cores = |cores| format!("NEGOTIATOR_JOB_CONSTRAINT = RequestCpus > {cores}");
    Case { config: &by_cores(1), ..waiting }.finds_until("no-job-passes", "condor_q", &by_cores(0));
}

#[test]
fn jobs_of_groups_that_are_not_listed() {
    let config = "GROUP_NAMES = lab lab.bio\nGROUP_QUOTA_lab = 1\nGROUP_QUOTA_lab.bio = 1";
    let with = |job: &'static [&'static str]| Case { jobs: job, ..configured(config) };
    with(&[r#"AcctGroup = "bio"; AccountingGroup = "bio.ann""#]).says("unlisted-group", "Did they mean lab.bio?");
    with(&[r#"AcctGroup = "lab.art"; AccountingGroup = "lab.art.ann""#]).says("unlisted-group", "as those of lab.");
    with(&[r#"AccountingGroup = "chem.ann""#]).says("unlisted-group", "chem has a quota of 0");
    with(&[
        r#"AcctGroup = "LAB.bio"; AccountingGroup = "LAB.bio.ann.lee""#,
        r#"AccountingGroup = "lab.bio.ann.lee""#,
        r#"AcctGroupUser = "ann.lee"; AccountingGroup = "ann.lee""#,
        r#"AcctGroup = "nice-user"; AccountingGroup = "nice-user.ann""#,
    ])
    .finds(&[]);
    Case { config: "", ..with(&[r#"AcctGroup = "bio"; AccountingGroup = "bio.ann""#]) }.finds(&[]);
}

#[test]
fn policies_that_read_what_few_jobs_share() {
    let removed = "REMOVE_SIGNIFICANT_ATTRIBUTES = QDate";
    pool("", &["Requirements = TARGET.QDate > 5"]).finds_until("split-autoclusters", "of s1", removed);
    pool("NEGOTIATOR_POST_JOB_RANK = TARGET.ClusterId", &[""]).says("split-autoclusters", "NEGOTIATOR_POST_JOB_RANK");
}

#[test]
fn a_consumption_policy_is_not_for_jobs_that_choose_gpus() {
    let choosy = &["ConcurrencyLimits = \"a\"; RequireGPUs = Capability > 7"; 2];
    let findings = Case { jobs: choosy, submitters: &["", ""], ..pool("", &[WIDE]) }.findings();
    assert_eq!(findings.iter().map(|each| each.rule).collect::<Vec<_>>(), ["limited-jobs-trickle", "charged-whole"]);
    assert!(!format!("{findings:?}").contains("CONSUMPTION_POLICY"), "{findings:?}");
    Case { submitters: &["", ""], ..pool("", &[WIDE]) }.says("charged-whole", "CONSUMPTION_POLICY");

    let with_gpus = |second: u8| {
        format!(
            "{CONSUMED}; MachineResources = \"Cpus GPUs\"; ConsumptionGPUs = 1; GPUs = 2; TotalSlotGPUs = 2; \
             AvailableGPUs = {{ GPUs_a, GPUs_b }}; GPUs_a = [ Capability = 8 ]; GPUs_b = [ Capability = {second} ]"
        )
    };
    Case { jobs: choosy, ..pool("", &[&with_gpus(6)]) }.says("wrong-gpus", "first GPU that is free");
    Case { jobs: choosy, ..pool("", &[&with_gpus(9)]) }.finds(&[]);
}
