//! What holds of the model on any pool. The checks read the ads that it advertises, not its own books.

use std::collections::{BTreeMap, BTreeSet};

use classad::{Ad, At};
use fastrand::Rng;

use super::tests::{START, advertised, fixed, jobs, partitionable, pool, script};
use super::*;
use crate::tools::simulate::Trial;
use engine::pool::parent_name;

const POOLS: u64 = 40;
const DURATION: u32 = 1800;

const KNOBS: [&str; 9] = [
    "CLAIM_WORKLIFE = 0",
    "CLAIM_PARTITIONABLE_LEFTOVERS = false",
    "ALLOW_PSLOT_PREEMPTION = true",
    "NEGOTIATOR_CONSIDER_EARLY_PREEMPTION = true",
    "PREEMPTION_REQUIREMENTS = RemoteUserPrio > TARGET.SubmitterUserPrio\nPRIORITY_HALFLIFE = 300",
    "NEGOTIATOR_DEPTH_FIRST = true",
    "GROUP_NAMES = lab\nGROUP_QUOTA_lab = 4",
    "NEGOTIATOR_RESERVE_AFTER = 120",
    "NEGOTIATOR_PREFER_ONLINE = true\nNEGOTIATOR_WAKE_TIMEOUT = 400",
];

const SLOT_TRAITS: [&str; 5] = [
    "; Rank = TARGET.Liked ?: 0",
    "; MaxJobRetirementTime = 200",
    "; Offline = true",
    "; Requirements = true",
    "; ConsumptionCpus = TARGET.RequestCpus; ConsumptionMemory = 100; MachineResources = \"Cpus Memory\"",
];

/// The first two make jobs arrive later.
const JOB_TRAITS: [&str; 7] = [
    "; QDate = time() + 500",
    "; SimulatedArrivalInterval = 70",
    "; Liked = 1",
    "; RequestCpus = 3",
    "; RequestMemory = 300",
    "; SimulatedRunTime = 1 + random(900)",
    "; AccountingGroup = \"lab.di\"",
];

fn random_pool(seed: u64, more_knobs: &str) -> Scenario {
    random_pool_of(seed, more_knobs, &JOB_TRAITS)
}

fn random_pool_of(seed: u64, more_knobs: &str, job_traits: &[&str]) -> Scenario {
    let mut rng = Rng::with_seed(seed);
    let some = |rng: &mut Rng, all: &[&str], between| {
        all.iter().copied().filter(|_| rng.u8(..3) == 0).collect::<Vec<_>>().join(between)
    };
    let config = some(&mut rng, &KNOBS, "\n") + "\n" + more_knobs;
    let (mut slots, mut queue) = (Vec::new(), Vec::new());
    for machine in 0..rng.u8(1..4) {
        let (name, more) = (format!("slot1@m{machine}"), some(&mut rng, &SLOT_TRAITS, ""));
        slots.push(match rng.u8(..4) {
            0 => fixed(
                &name,
                r#"; Rank = TARGET.Liked ?: 0; State = "Claimed"; RemoteUser = "ann@pool"; CurrentRank = 0"#,
            ),
            _ => partitionable(&name, rng.i64(1..7), &more),
        });
    }
    for _ in 0..rng.u8(2..6) {
        let owner = ["ann", "bob", "cy"][rng.usize(..3)];
        queue.push(jobs(owner, rng.i64(1..9), rng.i64(30..900), &some(&mut rng, job_traits, "")));
    }
    pool(&config, &slots, &queue)
}

fn numbers(ad: &Ad, list: &str) -> Vec<i64> {
    ad.evaluate(list, None, &At(0)).as_list().unwrap().iter().map(|each| each.as_integer().unwrap()).collect()
}

/// What each partitionable slot has in all, after checking that its lists agree with its dynamic slots.
fn totals(ads: &[Ad]) -> BTreeMap<(String, &'static str), i64> {
    let mut totals = BTreeMap::new();
    for parent in ads.iter().filter(|ad| ad.contains("PartitionableSlot")) {
        let name = parent.string("Name").unwrap();
        let is_child = |ad: &&Ad| parent_name(&ad.string("Name").unwrap()).as_ref() == Some(&name);
        for asset in ["Cpus", "Memory"] {
            let held: Vec<i64> = ads.iter().filter(is_child).map(|ad| ad.integer(asset).unwrap()).collect();
            let free = parent.integer(asset).unwrap();
            assert_eq!(numbers(parent, &format!("Child{asset}")), held);
            assert!(free >= 0 && held.iter().all(|amount| *amount > 0), "{parent:?}");
            totals.insert((name.clone(), asset), free + held.iter().sum::<i64>());
        }
    }
    totals
}

#[test]
fn no_slot_is_over_committed_and_every_job_is_accounted_for() {
    let mut seen = [0; 4];
    for seed in 0..POOLS {
        let mut world = RunningPool::new(random_pool(seed, ""), script(DURATION)).unwrap();
        let at_start = totals(&advertised(&mut world));
        for now in (START..START + i64::from(DURATION)).step_by(60) {
            world.advance_to(now);
            world.cycle();
            let ads = advertised(&mut world);
            assert_eq!(totals(&ads), at_start, "seed {seed}");
            let ids: Vec<String> = ads.iter().filter_map(|ad| ad.string("JobId")).collect();
            assert_eq!(ids.iter().collect::<BTreeSet<_>>().len(), ids.len(), "seed {seed}: a job runs twice");
            let claimed: Vec<&Ad> = ads.iter().filter(|ad| ad.contains("RemoteUser")).collect();
            assert!(claimed.iter().all(|ad| !ad.contains("Offline")), "seed {seed}");
            let running: i64 = world.schedds.submitters().iter().map(|submitter| submitter.running_jobs).sum();
            assert_eq!(running, claimed.len() as i64, "seed {seed}");
        }
        world.advance_to(world.rules.end);
        let played = world.report();
        let JobCounts { running_at_start, queued, started, finished, running, idle, gone } = played.jobs;
        assert_eq!(running_at_start + queued, finished + running + idle + gone, "seed {seed}");
        assert_eq!(
            played.waits.iter().map(|each| each.started + each.never_started).sum::<i64>(),
            queued,
            "seed {seed}"
        );
        assert_eq!(played.users.iter().map(|user| user.started).sum::<i64>(), started, "seed {seed}");
        assert!(played.periods.iter().all(|period| (0.0..=1.0).contains(&period.utilisation)), "seed {seed}");
        let counts = [played.evictions, played.refused_claims, played.machines.woken as i64, finished];
        seen.iter_mut().zip(counts).for_each(|(pools, count)| *pools += u64::from(count > 0));
    }
    assert!(seen.iter().all(|pools| *pools >= 3), "the pools are too tame: {seen:?}");
}

#[test]
fn a_pool_plays_the_same_each_time() {
    for seed in 0..POOLS / 4 {
        let [first, second] = [(); 2].map(|()| play(random_pool(seed, ""), script(DURATION), &|_| ()).unwrap());
        assert_eq!(first, second, "seed {seed}");
    }
}

#[test]
fn skipping_cycles_changes_nothing_while_no_policy_reads_the_time() {
    let timeless = "PREEMPTION_REQUIREMENTS = false\nNEGOTIATOR_RESERVE_AFTER = 0\nNEGOTIATOR_INTERVAL = 10\n\
                    NEGOTIATOR_PROMPT_CYCLES = false";
    let mut skipped = 0;
    for seed in 0..POOLS / 4 {
        let quick = play(random_pool(seed, timeless), script(DURATION), &|_| ()).unwrap();
        let mut world = RunningPool::new(random_pool(seed, timeless), script(DURATION)).unwrap();
        for now in (START..START + i64::from(DURATION)).step_by(10) {
            world.advance_to(now);
            world.cycle();
        }
        world.advance_to(world.rules.end);
        let slow = world.report();
        assert_eq!((quick.jobs, quick.waits, quick.periods), (slow.jobs, slow.waits, slow.periods), "seed {seed}");
        skipped += slow.cycles - quick.cycles;
    }
    assert!(skipped > 100, "{skipped}");
}

#[test]
fn the_first_cycle_is_the_one_that_simulate_runs() {
    let mut compared = 0;
    for seed in 0..POOLS * 3 {
        let pool = || random_pool_of(seed, "CLAIM_PARTITIONABLE_LEFTOVERS = false", &JOB_TRAITS[2..]);
        let mut world = RunningPool::new(pool(), script(60)).unwrap();
        world.cycle();
        // The model counts a running job for its submitter even if only a slot tells of it.
        if world.tally.refused_claims == 0 && world.tally.jobs.running_at_start == 0 {
            let machine = |name: &str| name.split_once('@').unwrap().1.to_owned();
            let place = |ad: &Ad| Some((ad.string("JobId")?, machine(&ad.string("Name")?)));
            let started: BTreeSet<_> = advertised(&mut world).iter().filter_map(place).collect();
            let matches = Trial::run(pool()).unwrap().simulation.matches;
            let online = matches.iter().filter(|made| !made.offline);
            assert_eq!(started, online.map(|made| (made.job.clone(), machine(&made.slot))).collect(), "seed {seed}");
            compared += started.len();
        }
    }
    assert!(compared >= 50, "{compared}");
}
