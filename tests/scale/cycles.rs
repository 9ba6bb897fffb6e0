//! Times two cycles on a pool too large for a collector: `arena scale` writes the folder that this reads.
//!
//! Ads take the daemon's path from line to decision, without sockets. One line of JSON gives the costs.

use std::collections::HashMap;
use std::error::Error;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use classad::{Ad, Context, Interner, SystemClock};
use engine::cycle::{CycleInput, Delivery, Negotiator, Queue, ScheddFailed, Schedds, Stopped};
use engine::pool::{Claims, Match, PoolSlot, Rejection, Request, Slot, Snapshot, Submitter};
use negotiator::config::{self, Config, LoadOptions};
use negotiator::daemon::accountant_file;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Outcome<T> = Result<T, Box<dyn Error>>;

/// Each submitter's requests, less the jobs that have been matched.
#[derive(Clone, Default)]
struct Queues {
    requests: HashMap<String, Vec<Request>>,
    submitter: String,
    offered: usize,
}

impl Schedds for Queues {
    fn begin_cycle(&mut self, _: &str) {}

    fn prefetch(&mut self, _: &[Queue<'_>]) {}

    fn begin_turn(&mut self, queue: &Queue<'_>) -> Result<(), ScheddFailed> {
        (self.submitter, self.offered) = (queue.submitter.name.clone(), 0);
        self.requests.entry(self.submitter.clone()).or_default().retain(|request| request.count > 0);
        Ok(())
    }

    fn next_request(&mut self) -> Result<Option<Request>, ScheddFailed> {
        self.offered += 1;
        Ok(self.requests[&self.submitter].get(self.offered - 1).cloned())
    }

    fn send_match(&mut self, _: &Request, _: &Match) -> Result<Delivery, ScheddFailed> {
        self.requests.get_mut(&self.submitter).ok_or(ScheddFailed)?[self.offered - 1].count -= 1;
        Ok(Delivery::Sent)
    }

    fn send_rejection(&mut self, _: &Request, _: &Rejection) -> Result<(), ScheddFailed> {
        Ok(())
    }

    fn end_turn(&mut self) {}
}

/// Hands over each ad of a file in which every ad ends with an empty line.
fn read_ads(path: &Path, interner: &mut Interner, mut take: impl FnMut(Ad) -> Outcome<()>) -> Outcome<()> {
    let (mut file, mut line, mut attributes) = (BufReader::new(File::open(path)?), Vec::new(), Vec::new());
    while file.read_until(b'\n', &mut line)? > 0 {
        match line.trim_ascii_end() {
            [] => take(attributes.drain(..).collect())?,
            text => attributes.push(interner.attribute(text)?),
        }
        line.clear();
    }
    Ok(())
}

fn read_pool(folder: &Path, interner: &mut Interner) -> Outcome<(Snapshot, Queues)> {
    let (mut snapshot, mut queues) = (Snapshot::default(), Queues::default());
    let claims = Some(Arc::new(Claims::unlimited(Vec::new())));
    read_ads(&folder.join("slots.ads"), interner, |ad| {
        snapshot.slots.push(PoolSlot { slot: Arc::new(Slot::new(ad)?), claims: claims.clone() });
        Ok(())
    })?;
    read_ads(&folder.join("submitters.ads"), interner, |ad| {
        snapshot.submitters.push(Submitter::new(ad)?);
        Ok(())
    })?;
    read_ads(&folder.join("jobs.ads"), interner, |ad| {
        let submitter = ad.string("Submitter").ok_or("a job has no Submitter")?;
        queues.requests.entry(submitter).or_default().push(Request::new(ad)?);
        Ok(())
    })?;
    Ok((snapshot, queues))
}

fn cpu_seconds() -> Outcome<f64> {
    let usage = getrusage(UsageWho::RUSAGE_SELF)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}

/// `getrusage` would give the parent's peak, which a process inherits.
fn peak_megabytes() -> Outcome<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    Ok(kilobytes.ok_or("no VmHWM")?.parse::<f64>()? / 1024.0)
}

fn main() -> Outcome<()> {
    sys::return_memory_promptly();
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: scale FOLDER")?);
    let config = Config::load(&LoadOptions { root: Some(folder.join("condor_config")), ..LoadOptions::default() })?;
    let mut settings = config::cycle::read(&config)?;
    // Nothing claims these slots, and the second cycle is to do the first one's work again.
    settings.policies.pending_match_timeout = None;
    let accountant = Mutex::new(accountant_file::load(&folder.join("Accountantnew.log"), settings.fairshare.clone())?);

    let mut interner = Interner::default();
    let (snapshot, queues) = read_pool(&folder, &mut interner)?;
    let (mut negotiator, clock) = (Negotiator::default(), Stopped(SystemClock.now()));
    let mut cycle = || {
        negotiator.run(CycleInput {
            snapshot: &snapshot,
            settings: &settings,
            own_ad: &Ad::new(),
            accountant: &accountant,
            schedds: &mut queues.clone(),
            clock: &clock,
        })
    };
    let loaded = cpu_seconds()?;
    let report = cycle().report;
    let first = cpu_seconds()?;
    cycle();
    let costs = serde_json::json!({
        "ads": snapshot.slots.len(),
        "matches": report.matches,
        "rejections": report.rejections,
        "reading_cpu": loaded,
        "first_cycle_cpu": first - loaded,
        "second_cycle_cpu": cpu_seconds()? - first,
        "total_cpu": cpu_seconds()?,
        "peak_mb": peak_megabytes()?,
    });
    println!("{costs}");
    Ok(())
}
