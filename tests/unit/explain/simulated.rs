//! On random pools with devices, clocks, nested groups and limits, what `why` says is what the simulator then does.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::tools::image::{PoolImage, Scenario};
use crate::tools::simulate::play::{Script, play};
use crate::tools::simulate::why;

const POOLS: u64 = 120;
/// Long enough for every clock in these pools.
const A_DAY: u32 = 26 * 3600;
const A_FEW_CYCLES: u32 = 70;

const GROUPS: [&str; 3] = ["lab.bio", "lab.geo", "art"];
const STARTS: [&str; 8] = [
    "true",
    "true",
    "true",
    "ClockMin < 300 || ClockMin > 1200",
    "KeyboardIdle > 900",
    "TARGET.WantLab =?= true",
    "time() < 1000",
    "TARGET.RequestCpus < 2 || ClockMin > 800",
];
const DEVICES: [&str; 2] = ["Capability = 8.0; GlobalMemoryMb = 40000", "Capability = 6.1; GlobalMemoryMb = 8000"];
const REQUIRE_GPUS: [&str; 5] = [
    "Capability >= 6.0",
    "Capability >= 7.0",
    "Capability >= 9.0",
    "Capability < 7.0 && GlobalMemoryMb >= 16000",
    "GPUs_Capability >= 6.0",
];

#[derive(Debug, Clone)]
struct Machine {
    cpus: usize,
    start: &'static str,
    devices: Vec<&'static str>,
    /// The group of each running job, which has a core, a licence, and a device while there are any.
    running: Vec<&'static str>,
}

/// A pool with one idle job.
#[derive(Debug, Clone)]
struct World {
    configuration: String,
    machines: Vec<Machine>,
    keyboard_idle: i64,
    job: String,
}

fn pick<T: Copy>(rng: &mut Rng, all: &[T]) -> T {
    all[rng.usize(..all.len())]
}

impl Machine {
    fn random(rng: &mut Rng) -> Self {
        let cpus = pick(rng, &[2, 4]);
        Self {
            cpus,
            start: pick(rng, &STARTS),
            devices: (0..pick(rng, &[0, 1, 2, 2])).map(|_| pick(rng, &DEVICES)).collect(),
            running: (0..pick(rng, &[0, 1, cpus, cpus])).map(|_| pick(rng, &GROUPS)).collect(),
        }
    }

    fn emptied(&self) -> Self {
        Self { running: Vec::new(), ..self.clone() }
    }

    /// As a startd advertises it.
    fn ads(&self, host: usize, keyboard_idle: i64) -> Vec<String> {
        let ad = |name: String, cpus: usize, own: std::ops::Range<usize>, free: std::ops::Range<usize>| {
            let record = |n: usize| format!("GPUs_GPU_{n} = [ Id = \"GPU-{n}\"; {} ]\n", self.devices[n]);
            let list = |range: std::ops::Range<usize>, prefix| {
                range.map(|n| format!("{prefix}{n}")).collect::<Vec<_>>().join(",")
            };
            format!(
                "Name = \"{name}@m{host}\"\nMachine = \"m{host}\"\nMachineResources = \"Cpus Memory GPUs\"\nCpus = {cpus}\n\
                 Memory = {}\nGPUs = {}\nAvailableGPUs = {{ {} }}\nAssignedGPUs = \"{}\"\n{}GPUs_Capability = 6.1\n\
                 ClockMin = 720\nClockDay = 1\nKeyboardIdle = {keyboard_idle}\nStart = {}\nRank = 0\nCurrentRank = 0\n\
                 Requirements = Start && WithinResourceLimits\nWithinResourceLimits = TARGET.RequestCpus <= MY.Cpus && \
                 TARGET.RequestMemory <= MY.Memory && (TARGET.RequestGPUs =?= undefined || MY.GPUs >= TARGET.RequestGPUs)\n",
                cpus * 1024,
                free.len(),
                list(free, "GPUs_GPU_"),
                list(own.clone(), "GPU-"),
                own.map(record).collect::<String>(),
                self.start
            )
        };
        let devices = self.devices.len();
        let used = self.running.len();
        let parent = ad("slot1".into(), self.cpus - used, 0..devices, used.min(devices)..devices);
        let mut ads = vec![format!(
            "{parent}PartitionableSlot = true\nState = \"Unclaimed\"\nTotalSlotCpus = {}\nTotalSlotMemory = {}\n\
             TotalSlotGPUs = {devices}\n",
            self.cpus,
            self.cpus * 1024
        )];
        for (place, group) in self.running.iter().enumerate() {
            let own = place.min(devices)..(place + 1).min(devices);
            ads.push(format!(
                "{}DynamicSlot = true\nState = \"Claimed\"\nActivity = \"Busy\"\nRemoteUser = \"bob@pool\"\n\
                 AccountingGroup = \"{group}.bob@pool\"\nConcurrencyLimits = \"lic\"\n",
                ad(format!("slot1_{}", place + 1), 1, own.clone(), own)
            ));
        }
        ads
    }
}

impl World {
    fn random(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let mut configuration = format!("LIC_LIMIT = {}\n", pick(rng, &[1, 3, 99]));
        if rng.u8(..4) > 0 {
            configuration += &format!(
                "GROUP_NAMES = lab lab.bio lab.geo art\nGROUP_QUOTA_lab = 3\nGROUP_QUOTA_lab.bio = 2\n\
                 GROUP_QUOTA_lab.geo = 1\nGROUP_QUOTA_art = 2\nGROUP_ACCEPT_SURPLUS = {}\nGROUP_ACCEPT_SURPLUS_lab = {}\n",
                rng.bool(),
                rng.bool()
            );
        }
        configuration += &format!("NEGOTIATOR_CONSIDER_PREEMPTION = {}\n", rng.bool());
        // This one keeps the pool larger than the quotas.
        let mut machines = vec![Machine { cpus: 8, start: "false", devices: Vec::new(), running: Vec::new() }];
        machines.extend((0..rng.usize(2..4)).map(|_| Machine::random(rng)));
        Self { configuration, machines, keyboard_idle: 10, job: random_job(rng) }
    }

    fn scenario(&self) -> Scenario {
        let machines = self.machines.iter().enumerate();
        let slots: Vec<String> = machines.flat_map(|(host, each)| each.ads(host, self.keyboard_idle)).collect();
        // The running jobs have ads too, so that their submitters are advertised.
        let running = self.machines.iter().flat_map(|machine| &machine.running).enumerate().map(|(proc, group)| {
            format!(
                "ClusterId = 2\nProcId = {proc}\nJobStatus = 2\nOwner = \"bob\"\nAccountingGroup = \"{group}.bob\"\n\
                 Requirements = false\n"
            )
        });
        let slots = slots.iter().map(|text| Arc::new(Slot::new(ad(text.lines())).unwrap())).collect();
        let jobs = [self.job.clone()].into_iter().chain(running).map(|text| ad(text.lines())).collect();
        let config = Config::from_text(&format!("UID_DOMAIN = pool\n{}", self.configuration)).unwrap();
        let accountant = Accountant::new(config::fairshare::read(&config).unwrap());
        Scenario { config, accountant, image: PoolImage { time: NOW, slots, jobs, ..PoolImage::default() } }
    }

    fn why(&self) -> Option<IdleJob> {
        match why(self.scenario(), &"1.0".parse().unwrap()).unwrap().verdict {
            Verdict::IdleJob(idle) => Some(*idle),
            _ => None,
        }
    }

    /// The running jobs outlast the play.
    fn starts_within(&self, duration: u32) -> bool {
        let mut world = self.clone();
        if duration == A_DAY {
            world.configuration += "NEGOTIATOR_INTERVAL = 3600\nNEGOTIATOR_PROMPT_CYCLES = false\n";
        }
        let script = Script { duration, run_time: 10 * A_DAY, wake_time: 0 };
        play(world.scenario(), script, &|_| ()).unwrap().jobs.started > 0
    }

    /// Nothing runs, nobody types, and there are no quotas or limits.
    fn emptied(&self) -> Self {
        let machines = self.machines.iter().map(Machine::emptied).collect();
        Self { configuration: String::new(), machines, keyboard_idle: 9999, job: self.job.clone() }
    }

    /// Lifts one cause and leaves the others. Gives how long the job may then take to start.
    fn remove(&mut self, cause: &Cause) -> u32 {
        let spare: Vec<Machine> = self.machines.iter().map(Machine::emptied).collect();
        match cause {
            Cause::Busy { .. } => self.machines.extend(spare),
            Cause::ConcurrencyLimit(_) => self.configuration += "LIC_LIMIT = 99\n",
            Cause::GroupQuota(_) => self.configuration += "GROUP_NAMES =\n",
            // Whether the slots will be busy by then is not told.
            Cause::NotYet(not_yet) => {
                self.machines.extend(spare);
                if !not_yet.waits_for.is_empty() {
                    self.keyboard_idle = 9999;
                }
                return A_DAY;
            }
            other => panic!("nothing in these pools causes {other:?}: {self:#?}"),
        }
        A_FEW_CYCLES
    }

    fn apply(&mut self, change: &Change) {
        match change {
            Change::JobAttribute { attribute, value } => self.job += &format!("{attribute} = {value}\n"),
            Change::DropClauses { requirements, .. } => self.job += &format!("Requirements = {requirements}\n"),
            Change::Knob { knob, value } => self.configuration += &format!("{knob} = {value}\n"),
            other => panic!("nothing in these pools calls for {other:?}"),
        }
    }
}

fn random_job(rng: &mut Rng) -> String {
    let mut job = format!(
        "ClusterId = 1\nProcId = 0\nOwner = \"ann\"\nAccountingGroup = \"{}.ann\"\nRequestCpus = {}\nRequestMemory = {}\n",
        pick(rng, &GROUPS),
        pick(rng, &[1, 1, 1, 1, 2, 3]),
        pick(rng, &[512, 512, 512, 512, 512, 3072])
    );
    let mut requirements = "TARGET.Memory >= RequestMemory".to_owned();
    if rng.bool() {
        job += &format!("RequestGPUs = {}\nRequireGPUs = {}\n", pick(rng, &[1, 1, 1, 2]), pick(rng, &REQUIRE_GPUS));
        requirements += " && countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) >= RequestGPUs";
    }
    if rng.u8(..5) == 0 {
        job += &format!("DeferralTime = {}\nDeferralWindow = 7200\n", NOW + pick(rng, &[-9000, 7200, 36_000]));
        requirements += " && time() + 600 >= DeferralTime && time() < DeferralTime + DeferralWindow";
    }
    if rng.u8(..3) == 0 {
        job += "ConcurrencyLimits = \"lic\"\n";
    }
    format!("{job}Requirements = {requirements}\n")
}

fn idle_jobs() -> impl Iterator<Item = (World, IdleJob)> {
    let seeds = std::env::var("PROPTEST_CASES").map_or(POOLS, |cases| cases.parse().unwrap());
    (0..seeds).map(World::random).filter_map(|world| Some((world.clone(), world.why()?)))
}

fn is_hopeless(idle: &IdleJob) -> bool {
    matches!(idle.cause, Cause::NeverFits | Cause::ClaimRefused { .. })
}

#[test]
fn a_job_starts_in_the_emptied_pool_unless_it_is_said_never_to() {
    let mut seen: BTreeMap<String, usize> = BTreeMap::new();
    for (world, idle) in idle_jobs() {
        assert_eq!(world.emptied().starts_within(A_DAY), !is_hopeless(&idle), "{world:?}\n{idle:?}");
        for cause in idle.causes() {
            *seen.entry(kind(cause)).or_default() += 1;
        }
    }
    for kind in ["never_fits", "claim_refused", "busy", "not_yet", "group_quota", "concurrency_limit"] {
        assert!(seen.get(kind).is_some_and(|times| *times >= 2), "{kind}: {seen:?}");
    }
}

#[test]
fn a_job_starts_once_all_its_causes_are_removed_and_not_while_one_is_left() {
    let mut with_several = 0;
    for (world, idle) in idle_jobs().filter(|(_, idle)| !is_hopeless(idle)) {
        let without = |kept: Option<&Cause>| {
            let mut changed = world.clone();
            let durations = idle.causes().filter(|cause| Some(*cause) != kept).map(|cause| changed.remove(cause));
            let duration = durations.max().unwrap_or(A_FEW_CYCLES);
            changed.starts_within(if kept.is_some() { A_FEW_CYCLES } else { duration })
        };
        assert!(without(None), "{world:?}\n{idle:?}");
        for cause in idle.causes() {
            assert!(!without(Some(cause)), "{cause:?} is no cause: {world:?}\n{idle:?}");
        }
        with_several += usize::from(!idle.further_causes.is_empty());
    }
    assert!(with_several >= 10, "only {with_several} had several causes");
}

#[test]
fn every_suggestion_starts_the_job() {
    let mut tried = 0;
    for (world, idle) in idle_jobs() {
        for remedy in &idle.remedies {
            let mut changed =
                if matches!(remedy.effect, Effect::Fits { .. }) { world.emptied() } else { world.clone() };
            for change in &remedy.changes {
                changed.apply(change);
            }
            assert!(changed.starts_within(A_FEW_CYCLES), "{remedy:?}\n{world:?}\n{idle:?}");
            tried += 1;
        }
    }
    assert!(tried >= 30, "only {tried} were tried");
}
