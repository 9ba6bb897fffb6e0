//! The daemon runs cycle after cycle on a pool that never stays the same, and must not grow.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use fastrand::Rng;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::sync::mpsc;

use super::claims::Claims;
use super::collector::Collector;
use super::fault::{Fault, Plan};
use super::stage::configuration;
use super::world::{SCHEDDS, World};
use super::{locked, variable};
use crate::child::{self, Child};
use crate::daemon::why;
use cedar::{self, Address, Client, Options};
use engine::explain::Question;

const KNOBS: &str = "
NEGOTIATOR_INTERVAL = 0
NEGOTIATOR_MIN_INTERVAL = 0
NEGOTIATOR_CYCLE_DELAY = 0
NEGOTIATOR_UPDATE_AFTER_CYCLE = true
NEGOTIATOR_FULL_FETCH_INTERVAL = 2
NEGOTIATOR_EXPLAIN_REJECTIONS = true
NEGOTIATOR_ADDRESS_FILE = $(LOG)/address
NEGOTIATOR_DEBUG = D_MATCH
NEGOTIATOR_MATCH_LOG = $(LOG)/MatchLog
MAX_NEGOTIATOR_LOG = 50 Kb
MAX_NEGOTIATOR_MATCH_LOG = 50 Kb
NEGOTIATOR_HISTORY_MAX_SIZE = 1 Mb
NEGOTIATOR_WAKE_TIMEOUT = 1
NEGOTIATOR_RESERVE_AFTER = 1
PREEMPTION_REQUIREMENTS = RemoteUserPrio > 1.2 * SubmitterUserPrio
";
const DELETE_USER: i32 = 482;
const CLAIMS_TIME_PER_CYCLE: Duration = Duration::from_secs(4);
const PATIENCE: Duration = Duration::from_secs(120);
/// Rare enough that the caches which it empties would show a leak.
const CYCLES_PER_RECONFIGURATION: u64 = 3000;
/// Two logs, each with an old one; the accountant's file, with its next version; and the history.
const MOST_FILE_BYTES: u64 = (300 + 1024) << 10;
/// For about half of these the caches fill, and the allocator's pages settle.
const LEAST_CYCLES_FOR_MEMORY: u64 = 20_000;
/// What the allocator's own ways may add to the memory.
const NOISE: u64 = 3 << 20;

#[derive(Clone, Copy, Debug)]
struct Footprint {
    memory: u64,
    descriptors: u64,
    files: u64,
}

impl Footprint {
    fn of(pid: u32, folder: &Path) -> Self {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let kilobytes = status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap();
        let sizes = fs::read_dir(folder).unwrap().filter_map(|entry| Some(entry.ok()?.metadata().ok()?.len()));
        Self {
            memory: kilobytes.parse::<u64>().unwrap() << 10,
            descriptors: fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count() as u64,
            files: sizes.sum(),
        }
    }
}

/// Whether the last quarter's mean is at most `noise` above the third's. Caches fill and empty, so extremes say little.
fn levels_off(series: &[u64], noise: u64) -> bool {
    let (third, last) = series[series.len() / 2..].split_at(series.len() / 4);
    mean(last) <= mean(third) + noise
}

fn mean(series: &[u64]) -> u64 {
    series.iter().sum::<u64>() / series.len() as u64
}

/// This very test is the daemon too, unless `TEST_NEGOTIATOR` names a program.
fn start_daemon(folder: &Path) -> Child {
    let mut command = match std::env::var_os("TEST_NEGOTIATOR") {
        Some(program) => Command::new(program),
        None => child::command(module_path!(), "memory_descriptors_and_files_level_off", folder),
    };
    Child(command.env("CONDOR_CONFIG", folder.join("config")).stdout(Stdio::null()).spawn().unwrap())
}

/// Gives the footprint at the start of each cycle.
async fn soak(folder: &Path, cycles: u64) -> Vec<Footprint> {
    let mut rng = Rng::with_seed(1);
    let mut world = World::start(rng.fork()).await;
    let collector = Collector::start(rng.fork()).await;
    let (gate, mut arrivals) = mpsc::unbounded_channel();
    locked(&collector.state).gate = Some(gate);
    let ids = format!("CONDOR_IDS = {}.{}", nix::unistd::getuid(), nix::unistd::getgid());
    fs::write(folder.join("config"), configuration(folder, std::slice::from_ref(&collector)) + &ids + KNOBS).unwrap();
    let daemon = start_daemon(folder);
    let client = Client::new(crate::open_security::unencrypted());
    let mut footprints = Vec::new();
    let mut matches = 0;
    let mut claims = Claims::default();
    let began = Instant::now();
    for cycle in 1..=cycles {
        let arrival = tokio::time::timeout(PATIENCE, arrivals.recv()).await;
        let _held = arrival.unwrap_or_else(|_| panic!("{:?}", fs::read_to_string(folder.join("NegotiatorLog"))));
        footprints.push(Footprint::of(daemon.0.id(), folder));
        let heard = world.take_matches();
        matches += heard.iter().flatten().count() as u64;
        // The claims' clock is faster than the daemon's, so that they are some cycles late however quick those are.
        let now = began + CLAIMS_TIME_PER_CYCLE * cycle as u32;
        claims.take(&heard, now, &mut rng);
        claims.arrive(now, &mut world);
        world.step();
        upset(&world, &collector, &mut rng);
        if cycle % 50 == 0 {
            administer(&client, folder, &mut world).await;
        }
        if cycle % CYCLES_PER_RECONFIGURATION == 10 {
            kill(Pid::from_raw(daemon.0.id() as i32), Signal::SIGHUP).unwrap();
        }
    }
    println!("{cycles} cycles made {matches} matches");
    assert!(matches > cycles, "the pool hardly works");
    footprints
}

/// Only by faults that take no time.
fn upset(world: &World, collector: &Collector, rng: &mut Rng) {
    for schedd in &world.schedds[..SCHEDDS] {
        schedd.recover();
        let fault = rng.choice([Fault::Vanishes, Fault::BreaksOff, Fault::Garbles]).filter(|_| rng.u8(..20) == 0);
        locked(&schedd.state).plan = Plan { fault, after: rng.usize(..5) };
    }
    let mut submitters = world.submitters();
    submitters.extend((rng.u8(..20) == 0).then(|| world.stranded_submitter()));
    // A dropped match counts for hundreds of these cycles, and they would otherwise soon use up every share.
    let slots = [world.slots(), vec![World::vast_slot()]].concat();
    collector.update(&slots, &submitters, 0.1);
}

/// Asks why, and deletes the records of users who left long ago: the accountant keeps them until it is told.
async fn administer(client: &Client, folder: &Path, world: &mut World) {
    let address = fs::read_to_string(folder.join("address")).unwrap();
    let address: Address = address.lines().next().unwrap().parse().unwrap();
    why::call(client, &address, &Question::Pool).await.unwrap().unwrap();
    for user in world.departed.drain(..world.departed.len().saturating_sub(5)) {
        let mut connection = client.start_command(&address, DELETE_USER, Options::timeout(PATIENCE)).await.unwrap();
        connection.send(connection.message().string(user)).await.unwrap();
        assert!(matches!(connection.receive().await, Err(cedar::Error::Closed)));
    }
}

#[test]
fn memory_descriptors_and_files_level_off() {
    if child::folder().is_some() {
        crate::daemon::main([]);
        std::process::exit(1);
    }
    let folder = tempfile::tempdir().unwrap();
    let cycles = variable("SOAK_CYCLES").unwrap_or(160);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let footprints = runtime.block_on(soak(folder.path(), cycles));
    let series = |read: fn(&Footprint) -> u64| footprints.iter().map(read).collect::<Vec<_>>();
    let all = [series(|each| each.memory >> 10), series(|each| each.descriptors), series(|each| each.files >> 10)];
    for (name, series) in ["memory, KB", "descriptors", "files, KB"].iter().zip(all) {
        println!(
            "{name}, the mean of each tenth: {:?}",
            Vec::from_iter(series.chunks(series.len().div_ceil(10)).map(mean))
        );
    }
    assert!(levels_off(&series(|each| each.descriptors), 2), "descriptors leak");
    assert!(footprints.iter().all(|each| each.files <= MOST_FILE_BYTES), "files grow");
    if cycles >= LEAST_CYCLES_FOR_MEMORY {
        assert!(levels_off(&series(|each| each.memory), NOISE), "memory leaks");
    }
}

#[test]
fn a_slow_leak_does_not_pass_for_level() {
    let series = |leak: u64| {
        Vec::from_iter((0..20_000).map(|cycle| cycle.min(2000) * 5000 + cycle % 340 * 30_000 + cycle * leak))
    };
    assert!(levels_off(&series(0), NOISE));
    assert!(!levels_off(&series(700), NOISE));
}
