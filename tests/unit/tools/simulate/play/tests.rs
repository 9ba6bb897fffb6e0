use std::convert::identity;

use classad::{Ad, At};

use super::*;
use crate::config;
use crate::tools::image::folder::Folder;
use crate::tools::image::{AdFile, PoolImage};
use crate::warnings::warnings;
use engine::fairshare::Accountant;

pub const START: i64 = 1_800_000_000;

pub(super) const STOCK_PACE: &str = "NEGOTIATOR_PROMPT_CYCLES = false";

const FITS: &str = "Rank = 0; Requirements = TARGET.RequestCpus <= Cpus";

/// Each ad's lines are separated by semicolons, and later ones win.
fn text(ads: &[String]) -> Vec<u8> {
    ads.join("\n\n").replace("; ", "\n").into_bytes()
}

pub fn pool(config: &str, slots: &[String], jobs: &[String]) -> Scenario {
    let mut file = AdFile::new("test");
    let slots = file.read_slots(&text(slots)[..], identity).unwrap();
    let image =
        PoolImage { time: START, slots, jobs: file.read_jobs(&text(jobs)[..]).unwrap(), ..PoolImage::default() };
    assert!(file.rejected.is_empty(), "{:?}", file.rejected);
    let config = Config::from_text(&format!("UID_DOMAIN = pool\n{config}\n")).unwrap();
    let accountant = Accountant::new(config::fairshare::read(&config).unwrap());
    Scenario { config, accountant, image }
}

pub fn fixed(name: &str, more: &str) -> String {
    format!(r#"Name = "{name}"; Cpus = 1; Memory = 1000; {FITS}{more}"#)
}

pub fn partitionable(name: &str, cores: i64, more: &str) -> String {
    fixed(name, &format!("; PartitionableSlot = true; Cpus = {cores}{more}"))
}

pub fn jobs(owner: &str, count: i64, seconds: i64, more: &str) -> String {
    let job = format!(r#"Owner = "{owner}"; _condor_RESOURCE_COUNT = {count}; SimulatedRunTime = {seconds}"#);
    format!("{job}; RequestCpus = 1; RequestMemory = 1; Requirements = true{more}")
}

pub fn script(duration: u32) -> Script {
    Script { duration, run_time: 3600, wake_time: 300 }
}

pub(super) fn advertised(world: &mut RunningPool) -> Vec<Ad> {
    world.advertised_slots().iter().map(|each| each.slot.ad().clone()).collect()
}

/// At stock's pace, with a cycle at each full minute.
pub(super) fn played(config: &str, slots: &[String], jobs: &[String], duration: u32) -> Played {
    played_promptly(&format!("{STOCK_PACE}\n{config}"), slots, jobs, duration)
}

fn played_promptly(config: &str, slots: &[String], jobs: &[String], duration: u32) -> Played {
    play(pool(config, slots, jobs), script(duration), &|_| ()).unwrap()
}

fn shown(ad: &Ad, names: &str, now: i64) -> String {
    names
        .split(' ')
        .map(|name| ad.evaluate(name, None, &At(now)).to_string().replace(' ', ""))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn by_default_a_cycle_follows_at_once_when_a_job_arrives_or_a_slot_is_freed_or_claimed() {
    let longest_wait = |config, slot, jobs| played_promptly(config, &[slot], &[jobs], 1000).waits[0].longest;
    assert_eq!(longest_wait("", fixed("s", ""), jobs("ann", 1, 100, "; QDate = time() + 7")), 0);
    assert_eq!(longest_wait("CLAIM_WORKLIFE = 0", fixed("s", ""), jobs("ann", 4, 100, "")), 300);
    let limited = || jobs("ann", 4, 900, r#"; ConcurrencyLimits = "x""#);
    assert_eq!(longest_wait("", partitionable("s", 4, ""), limited()), 3);
    assert_eq!(longest_wait("NEGOTIATOR_CYCLE_DELAY = 10", partitionable("s", 4, ""), limited()), 30);
}

#[test]
fn a_pool_that_changes_every_second_takes_about_two_cycles_an_interval() {
    let played = played_promptly("CLAIM_WORKLIFE = 0", &[fixed("s", "")], &[jobs("ann", 9000, 1, "")], 3600);
    assert!((120..=185).contains(&played.cycles), "{}", played.cycles);
}

#[test]
fn a_large_one_takes_one_after_a_first_burst() {
    let mut slots = Vec::from_iter((0..100).map(|number| fixed(&format!("unfit{number}"), "; Requirements = false")));
    slots.push(fixed("s", ""));
    let played = played_promptly("CLAIM_WORKLIFE = 0", &slots, &[jobs("ann", 9000, 1, "")], 3600);
    assert!((115..=125).contains(&played.cycles), "{}", played.cycles);
}

#[test]
fn a_claim_is_reused_for_as_long_as_its_worklife() {
    // Jobs of 100 s start at once on a reused claim, and otherwise at the next full minute.
    for (worklife, starts) in [(-1, [0, 100, 200, 300]), (150, [0, 100, 240, 340]), (0, [0, 120, 240, 360])] {
        let config = format!("CLAIM_WORKLIFE = {worklife}");
        let played = played(&config, &[fixed("s", "")], &[jobs("ann", 4, 100, "")], 1000);
        let mean = f64::from(starts.iter().sum::<i32>()) / 4.0;
        assert_eq!(played.waits, [Waits { cores: 1, started: 4, never_started: 0, mean, longest: starts[3].into() }]);
        assert_eq!((played.utilisation, played.jobs.finished), (0.4, 4));
    }
}

#[test]
fn a_claim_is_not_reused_for_other_limits_a_lower_rank_or_another_submitter() {
    let slot = [fixed("s", "; Rank = TARGET.Liked ?: 0")];
    for (next, wait) in
        [("", 100), (r#"; ConcurrencyLimits = "x""#, 120), ("; Liked = 0", 120), (r#"; Owner = "bob""#, 120)]
    {
        let queue = [
            jobs("ann", 1, 100, "; Liked = 1"),
            jobs("ann", 1, 100, &format!("; Liked = 1; QDate = time() + 1{next}")),
        ];
        assert_eq!(played("", &slot, &queue, 600).waits[0].longest + 1, wait, "{next}");
    }
}

#[test]
fn leftovers_fill_a_slot_in_one_cycle_unless_they_are_off_or_the_jobs_have_limits() {
    let (off, limited) = ("CLAIM_PARTITIONABLE_LEFTOVERS = false", r#"; ConcurrencyLimits = "x""#);
    for (config, more, longest) in [("", "", 0), (off, "", 180), ("", limited, 180)] {
        let played = played(config, &[partitionable("s", 4, "")], &[jobs("ann", 4, 900, more)], 600);
        assert_eq!((played.jobs.running, played.waits[0].longest), (4, longest), "{config}{more}");
    }
}

/// A real 25.14 pool with stock's negotiator started them at 0 (six), 26 and 27; 40, 40 and 60; and 80 seconds.
#[test]
fn jobs_of_three_sizes_start_when_they_did_in_a_real_pool() {
    let queue =
        [(8, 1), (3, 2), (1, 4)].map(|(count, cores)| jobs("ann", count, 27, &format!("; RequestCpus = {cores}")));
    let played = played("NEGOTIATOR_INTERVAL = 20\nCLAIM_WORKLIFE = 45", &[partitionable("s", 6, "")], &queue, 240);
    let waits: Vec<_> =
        played.waits.iter().map(|each| ((each.mean * each.started as f64).round(), each.longest)).collect();
    assert_eq!(waits, [(54.0, 27), (140.0, 60), (80.0, 80)]);
}

#[test]
fn with_exact_shares_leftovers_do_not_pass_a_strict_quota() {
    for (exact, running) in [(false, 8), (true, 3)] {
        let config = format!("GROUP_NAMES = lab\nGROUP_QUOTA_lab = 3\nNEGOTIATOR_EXACT_SHARES = {exact}");
        let queue = jobs("ann", 9, 900, r#"; AccountingGroup = "lab.ann""#);
        assert_eq!(played(&config, &[partitionable("s", 8, "")], &[queue], 600).jobs.running, running);
    }
}

#[test]
fn a_concurrency_limit_holds_over_time() {
    let played = played(
        "X_LIMIT = 2",
        &[partitionable("s", 4, "")],
        &[jobs("ann", 9, 900, r#"; ConcurrencyLimits = "X""#)],
        600,
    );
    assert_eq!(played.jobs.running, 2);
}

#[test]
fn a_slot_splits_as_a_startd_advertises_it_and_merges_again() {
    let slot = partitionable("slot1@h", 8, "; SlotID = 1; MaxJobRetirementTime = 100");
    let job = jobs("ann", 2, 500, r#"; RequestCpus = 3; AccountingGroup = "lab.ann"; JobUniverse = 5"#);
    let mut world = RunningPool::new(pool("", &[slot], &[job]), script(900)).unwrap();
    world.cycle();
    let ads = advertised(&mut world);
    assert_eq!(
        shown(
            &ads[0],
            "Cpus Memory TotalSlotCpus NumDynamicSlots ChildName ChildMemory ChildRetirementTimeRemaining",
            START + 30
        ),
        r#"2 744 8 2 {"slot1_1@h","slot1_2@h"} {128,128} {70,70}"#
    );
    assert_eq!(
        shown(
            &ads[2],
            "Cpus State RemoteUser AccountingGroup JobId JobStart TotalJobRunTime JobUniverse PartitionableSlot",
            START + 30
        ),
        format!(r#"3 "Claimed" "ann@pool" "lab.ann@pool" "1.1" {START} 30 5 undefined"#)
    );
    world.advance_to(START + 500);
    let ads = advertised(&mut world);
    assert_eq!((ads.len(), shown(&ads[0], "Cpus Memory NumDynamicSlots ChildName", START)), (1, "8 1000 0 {}".into()));
}

#[test]
fn a_real_startds_slots_empty_and_then_run_a_job_that_needs_everything() {
    let mut pool = pool(
        STOCK_PACE,
        &[],
        &[jobs(
            "ann",
            1,
            60,
            "; RequestCpus = 8; RequestDisk = 1; RequestGPUs = 2; Requirements = size(AvailableGPUs) == 2",
        )],
    );
    let read = |kind| std::fs::read(format!("classad/tests/cases/ads/slot-{kind}.ad")).unwrap();
    pool.image.slots =
        AdFile::new("real").read_slots(&["dynamic", "partitionable"].map(read).join(&b'\n')[..], identity).unwrap();
    // The job on the dynamic slot has run for 100 s of its hour, and the next cycle is 40 s after its end.
    pool.image.time = 1_798_199_697;
    let played = play(pool, script(7200), &|_| ()).unwrap();
    assert_eq!((played.cores, played.jobs.running_at_start, played.jobs.finished), (8.0, 1, 2));
    assert_eq!((played.waits[0].longest, played.users[1].name.as_str()), (3540, "group_physics.alice@localdomain"));
}

fn busy(name: &str, age: i64) -> String {
    fixed(
        name,
        &format!(r#"; State = "Claimed"; RemoteUser = "old@pool"; CurrentRank = 0; JobStart = {}"#, START - age),
    )
}

#[test]
fn jobs_that_run_at_the_start_end_by_their_ad_or_spread_over_the_usual_run_time() {
    let running = jobs("old", 1, 1000, r#"; JobStatus = 2; RemoteHost = "s""#);
    for (age, queue, left) in
        [(600, vec![], 3000), (9000, vec![], 1800), (600, vec![running.clone()], 400), (9000, vec![running], 1)]
    {
        assert_eq!(played("", &[busy("s", age)], &queue, 4000).utilisation, f64::from(left) / 4000.0, "{age}");
    }
}

#[test]
fn an_evicted_job_starts_again_and_one_that_may_retire_is_spared_until_then() {
    let queue = [jobs("ann", 1, 1000, ""), jobs("bob", 1, 100, "; Liked = 1; QDate = time() + 300")];
    for (config, retirement, evicted_at) in
        [("", 0, 300), ("", 600, 600), ("NEGOTIATOR_CONSIDER_EARLY_PREEMPTION = true", 600, 600)]
    {
        let slot = fixed("s", &format!("; Rank = TARGET.Liked ?: 0; MaxJobRetirementTime = {retirement}"));
        let played = played(config, &[slot], &queue, 4000);
        assert_eq!(
            (played.evictions, played.users[0].evictions, played.jobs.started, played.jobs.finished),
            (1, 1, 2, 2)
        );
        assert_eq!(played.evicted_core_hours, f64::from(evicted_at) / 3600.0);
        assert_eq!(played.utilisation, f64::from(evicted_at + 1100) / 4000.0);
        assert_eq!(played.refused_claims, if config.is_empty() { 0 } else { 5 });
    }
}

#[test]
fn a_wide_job_evicts_several_dynamic_slots() {
    let slot = partitionable("slot1@h", 4, "; Rank = TARGET.Liked ?: 0");
    let queue = [jobs("ann", 4, 9000, ""), jobs("bob", 1, 9000, "; Liked = 1; RequestCpus = 3; QDate = time() + 300")];
    let played = played("ALLOW_PSLOT_PREEMPTION = true", &[slot], &queue, 600);
    assert_eq!((played.evictions, played.jobs.running, played.jobs.idle, played.utilisation), (3, 2, 3, 1.0));
}

#[test]
fn a_job_that_only_its_slot_tells_of_is_gone_once_evicted() {
    let played = played("", &[busy("s", 0) + "; Rank = 1"], &[jobs("ann", 1, 9000, "")], 60);
    assert_eq!(
        played.jobs,
        JobCounts { running_at_start: 1, queued: 1, started: 1, running: 1, gone: 1, ..Default::default() }
    );
}

#[test]
fn jobs_that_never_start_count_as_waiting_until_the_end() {
    let stream = jobs("ann", 99, 1, "; RequestCpus = 2; QDate = time() + 100; SimulatedArrivalInterval = 300");
    let played = played("", &[fixed("s", "")], &[stream], 1000);
    assert_eq!(played.waits, [Waits { cores: 2, started: 0, never_started: 3, mean: 600.0, longest: 900 }]);
    assert_eq!((played.jobs.queued, played.jobs.idle), (3, 3));
}

#[test]
fn a_machine_wakes_whole_some_time_after_a_match_or_never() {
    for (more, wait, woken) in
        [("", 300, 1), ("; SimulatedWakeTime = 100", 120, 1), ("; SimulatedWakeTime = -1", 900, 0)]
    {
        let slots = ["slot1@h", "slot2@h"].map(|name| fixed(name, &format!("; Offline = true{more}")));
        let played = played("", &slots, &[jobs("ann", 1, 9000, "")], 900);
        let expected = Wakes {
            offline_at_start: 1,
            woken,
            woken_unused: 0,
            not_woken: 1 - woken,
            most_at_once: woken,
            most_in_a_domain: None,
        };
        assert_eq!((played.waits[0].longest, played.machines), (wait, expected), "{more}");
    }
}

#[test]
fn booting_machines_are_counted_in_the_pool_and_by_domain() {
    let slots =
        [("a", 1), ("b", 1), ("c", 2)].map(|(name, rack)| fixed(name, &format!("; Offline = true; Rack = {rack}")));
    for (most, expected) in [(1, (2, Some(1))), (5, (3, Some(2)))] {
        let config = format!("NEGOTIATOR_WAKE_DOMAIN = Rack\nNEGOTIATOR_MAX_WAKES = {most}");
        let machines = played(&config, &slots, &[jobs("ann", 3, 9000, "")], 900).machines;
        assert_eq!((machines.woken, (machines.most_at_once, machines.most_in_a_domain)), (3, expected));
    }
}

#[test]
fn each_example_shows_its_trouble_and_its_policy_helps() {
    let run = |example: &str, hours: u32, knob: &str, value: &str| {
        let folder = std::path::Path::new("config/pools").join(example);
        [vec![], vec![(knob.to_owned(), value.to_owned())]].map(|set| {
            play(
                Folder::load(&folder, Some(START), &set).unwrap().into_scenario().unwrap(),
                script(hours * 3600),
                &|_| (),
            )
            .unwrap()
        })
    };
    let wide = run("wide-jobs", 4, "NEGOTIATOR_RESERVE_AFTER", "1800");
    assert_eq!(
        wide.map(|played| (played.waits[1].started, played.reservations, played.evictions)),
        [(0, 0, 0), (1, 1, 0)]
    );
    let racks = run("sleeping-racks", 1, "NEGOTIATOR_WAKE_TIMEOUT", "600");
    assert_eq!(racks.map(|played| (played.jobs.started, played.passed_over)), [(0, 0), (1, 2)]);
    let groups = run("small-groups", 1, "NEGOTIATOR_EXACT_SHARES", "true");
    assert_eq!(groups.map(|played| (played.utilisation * 8.0).round()), [6.0, 8.0]);
}

#[test]
fn priorities_decay_through_a_lull_that_takes_few_cycles() {
    let played =
        played("PRIORITY_HALFLIFE = 86400", &[fixed("s", "; Cpus = 64")], &[jobs("ann", 1, 86_400, "")], 3 * 86_400);
    // A day brings the priority half way from 0.5 to 64, and two more quarter it.
    assert!((played.users[0].priority.unwrap() - 32.25 / 4.0 * 1000.0).abs() < 1.0, "{:?}", played.users);
    assert!(played.cycles < 200, "{}", played.cycles);
}

#[test]
fn in_a_lull_the_passing_of_time_is_noticed_at_most_a_tenth_late() {
    let slot = fixed("s", &format!("; Requirements = time() >= {}", START + 50_000));
    let waited = played("", &[slot], &[jobs("ann", 1, 60, "")], 86_400).waits[0].longest;
    assert!((50_000..=55_000).contains(&waited), "{waited}");
}

#[test]
fn groups_include_their_subgroups_in_each_period() {
    let config = "GROUP_NAMES = lab lab.a\nGROUP_QUOTA_lab = 3\nGROUP_QUOTA_lab.a = 2";
    let group = |name: &str, count| jobs("x", count, 60, &format!(r#"; AccountingGroup = "{name}""#));
    let slots = ["a", "b", "c", "d"].map(|name| fixed(name, ""));
    let played = played(config, &slots, &[group("lab.a.ann", 2), group("lab.bob", 1), jobs("cy", 1, 60, "")], 120);
    let shares: Vec<_> =
        played.groups.iter().map(|each| (each.name.as_str(), each.share, each.cores.clone())).collect();
    assert_eq!(
        shares,
        [("<none>", 0.25, vec![1.0, 0.0]), ("lab", 0.75, vec![3.0, 0.0]), ("lab.a", 0.5, vec![2.0, 0.0])]
    );
}

#[test]
fn a_schedds_limit_on_running_jobs_binds_leftovers_too() {
    let queue = vec![r#"Owner = "ann"; RequestCpus = 1; Requirements = true"#.to_owned(); 9];
    let mut pool = pool("", &[partitionable("s", 7, "")], &queue);
    let listed = r#"Name = "ann@pool"; SnapshotMaxJobsRunning = 3"#.to_owned();
    pool.image.submitters = AdFile::new("listed").read_submitters(&text(&[listed])[..]).unwrap();
    let played = play(pool, script(4000), &|_| ()).unwrap();
    assert_eq!((played.jobs.running, played.jobs.finished), (3, 3));
}

#[test]
fn absurd_ads_are_played_and_named() {
    let huge = "; Memory = 1e300; MaxJobRetirementTime = 1e300; NumDynamicSlots = 2";
    let slots = [partitionable("s", 3, huge), busy("t", 0) + "; JobStart = -1e300; Cpus = real(\"NaN\")"];
    let queue = [
        jobs("ann", 2_000_000_000, i64::MAX, "; QDate = -1e300; RequestMemory = -5; RequestCpus = 0"),
        jobs("bob", 2_000_000_000, -7, "; SimulatedArrivalInterval = 1e300; RequestCpus = 1e300"),
        jobs("cy", 1, 1, r#"; SimulatedRunTime = "2h"; QDate = 1e300"#),
    ];
    let said = warnings(|| assert_eq!(played("", &slots, &queue, 300).jobs.queued, 2_000_000_001));
    for part in ["dynamic slots without ads", "job 3.0: its SimulatedRunTime is not a number"] {
        assert!(said.iter().any(|warning| warning.contains(part)), "{part}: {said:?}");
    }
}

#[test]
fn gpus_run_out_even_if_the_slot_does_not_list_its_resources() {
    let slot = partitionable("s", 4, "; GPUs = 2; Requirements = TARGET.RequestGPUs <= GPUs");
    assert_eq!(played("", &[slot], &[jobs("ann", 4, 900, "; RequestGPUs = 1")], 600).jobs.running, 2);
}
