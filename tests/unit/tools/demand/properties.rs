//! On random pools, `simulate --for --add-machines` starts what `demand` has promised, and less with a machine fewer.

use fastrand::Rng;

use super::*;
use crate::tools::simulate::play::{Script, play};
use crate::tools::simulate::{Copies, Edits};

const POOLS: u64 = 40;

const KNOBS: [&str; 9] = [
    "NEGOTIATOR_SUBPOOL = Site\nSUBPOOL_x_USER_MAXIMUM = 8",
    "X_LIMIT = 7",
    "GROUP_NAMES = lab\nGROUP_QUOTA_lab = 9",
    "GROUP_NAMES = lab\nGROUP_QUOTA_DYNAMIC_lab = 0.5",
    "MAX_CONCURRENT_UPLOADS_PER_USER = 4",
    "CLAIM_PARTITIONABLE_LEFTOVERS = false",
    "NEGOTIATOR_DEPTH_FIRST = true",
    "NEGOTIATOR_EXACT_SHARES = true",
    "NEGOTIATOR_CONSIDER_PREEMPTION = false",
];

const FITS: &str = "; SlotWeight = Cpus; Requirements = TARGET.RequestCpus <= Cpus && TARGET.RequestMemory <= Memory && \
    (TARGET.RequestGPUs ?: 0) <= (GPUs ?: 0)";

const SLOT_TRAITS: [&str; 4] = [
    "; GPUs = 2",
    "; Memory = 4096",
    "; Site = \"x\"",
    "; ConsumptionCpus = TARGET.RequestCpus; ConsumptionMemory = TARGET.RequestMemory; MachineResources = \"Cpus Memory\"",
];

const JOB_TRAITS: [&str; 6] = [
    "; RequestCpus = 3",
    "; RequestMemory = 512",
    "; RequestGPUs = 1",
    "; Requirements = TARGET.Site =?= \"x\"",
    "; ConcurrencyLimits = \"x\"",
    "; AccountingGroup = \"lab.di\"",
];

fn some(rng: &mut Rng, all: &[&str], between: &str) -> String {
    all.iter().copied().filter(|_| rng.u8(..4) == 0).collect::<Vec<_>>().join(between)
}

fn random_pool(seed: u64) -> Scenario {
    let rng = &mut Rng::with_seed(seed);
    let mut slots = Vec::new();
    for machine in 0..rng.u8(1..4) {
        let more = format!("{FITS}{}", some(rng, &SLOT_TRAITS, ""));
        if rng.u8(..4) == 0 {
            slots.push(fixed(
                &format!("slot1@m{machine}"),
                &format!("{more}; State = \"Claimed\"; RemoteUser = \"ann@pool\""),
            ));
            slots.push(fixed(&format!("slot2@m{machine}"), &more));
        } else {
            slots.push(partitionable(&format!("slot1@m{machine}"), rng.i64(2..9), &more));
        }
    }
    let mut queue = Vec::new();
    for _ in 0..rng.u8(2..6) {
        let owner = rng.choice(["ann", "bob", "cy"]).unwrap();
        queue.extend(single_jobs(rng.usize(1..15), &format!("; Owner = \"{owner}\"{}", some(rng, &JOB_TRAITS, ""))));
    }
    pool(&some(rng, &KNOBS, "\n"), &slots, &queue)
}

/// How many jobs start if none ends.
fn started(seed: u64, machines: &[Copies]) -> i64 {
    let mut scenario = random_pool(seed);
    Edits { machines, drain: &[], jobs: &[] }.apply(&mut scenario, None).unwrap();
    let script = Script { duration: 1200, run_time: DAY as u32, ..Script::default() };
    play(scenario, script, &|_| ()).unwrap().jobs.started
}

#[test]
fn the_wanted_machines_start_the_promised_jobs_and_one_fewer_does_not() {
    let pools = std::env::var("PROPERTY_CASES").map_or(POOLS, |cases| cases.parse().unwrap());
    let mut with_several_kinds = 0;
    let mut with_unhelped_jobs = 0;
    for seed in 0..pools {
        let demand = demand(&random_pool(seed), &Candidates::default(), None).unwrap();
        let promised = demand.starting_jobs + demand.machines.iter().map(|each| each.jobs).sum::<i64>();
        assert_eq!(promised + demand.unhelped_jobs, demand.waiting_jobs, "seed {seed}");
        assert_eq!(unhelped(&demand).iter().map(|(_, jobs)| jobs).sum::<i64>(), demand.unhelped_jobs, "seed {seed}");
        assert_eq!(started(seed, &[]), demand.starting_jobs, "seed {seed}");

        let wanted = demand.machines.iter().filter(|each| each.wanted > 0);
        let all: Vec<Copies> = wanted.map(|each| Copies { like: each.like.clone(), count: each.wanted }).collect();
        assert_eq!(started(seed, &all), promised, "seed {seed}: {demand:?}");
        for kind in 0..all.len() {
            let mut fewer = all.clone();
            fewer[kind].count -= 1;
            assert!(started(seed, &fewer) < promised, "seed {seed}: {demand:?}");
        }
        with_several_kinds += u64::from(all.len() > 1);
        with_unhelped_jobs += u64::from(demand.unhelped_jobs > 0 && !all.is_empty());
    }
    assert!(with_several_kinds > 0 && with_unhelped_jobs > pools / 10, "{with_several_kinds} {with_unhelped_jobs}");
}
