//! `NEGOTIATOR_EXACT_SHARES`, beside stock's arithmetic on the same pools.

mod examples;
mod promises;
mod turns;

use super::*;
use engine::fairshare::Field;

const FITS: &str = "Requirements = TARGET.RequestCpus <= MY.Cpus";
const PARTITIONABLE: &str = "PartitionableSlot = true; MachineResources = \"Cpus Memory\"; Memory = 100000";
const CONSUMING: &str = "ConsumptionCpus = TARGET.RequestCpus; ConsumptionMemory = 1";

/// `configuration` has `;` between its lines.
fn pool(configuration: &str, exact: bool) -> Pool {
    Pool::new(&format!("NEGOTIATOR_EXACT_SHARES = {exact}\n{}", configuration.replace(';', "\n")))
}

/// The name under which a queue is charged: `ann@x#2` is the queue of `ann@x` on a second schedd.
fn owner(queue: &str) -> &str {
    queue.split('#').next().unwrap()
}

fn claimed_by(user: &str) -> String {
    format!("State = \"Claimed\"; RemoteUser = \"{user}\"")
}

impl Pool {
    fn add_slots(self, count: usize, cpus: u32, changes: &str) -> Self {
        (0..count).fold(self, |pool, _| {
            let name = format!("slot{}@host", pool.slots.len());
            pool.slot(&name, &format!("Cpus = {cpus}; {FITS}; {changes}"))
        })
    }

    fn add_jobs(self, queue: &str, count: u32, changes: &str) -> Self {
        let cluster = 1 + self.queues.iter().map(|(_, requests)| requests.len()).sum::<usize>();
        self.jobs(queue, count, &format!("ClusterId = {cluster}; AutoClusterId = {cluster}; {changes}"))
    }

    fn account(self, name: &str, field: Field, value: f64) -> Self {
        self.accountant.lock().unwrap().set(name, field, value);
        self
    }

    fn deal_at(&mut self, now: i64) -> Recorded {
        let submitter = |(queue, requests): &(String, Vec<Request>)| {
            let mut ad = ad(["ScheddIpAddr = \"<127.0.0.1:2>\"", "ScheddName = \"schedd\""]);
            ad.set("Name", owner(queue));
            ad.set("IdleJobs", requests.iter().map(|request| request.count).sum::<i64>());
            ad.set("WeightedIdleJobs", requests.iter().map(|each| each.count as f64 * cpus_asked(each)).sum::<f64>());
            Submitter { advertised_name: queue.clone(), ..Submitter::new(ad).unwrap() }
        };
        let snapshot = Snapshot { slots: self.slots.clone(), submitters: self.queues.iter().map(submitter).collect() };
        let mut schedds = Recorded { queues: self.queues.iter().cloned().collect(), ..Recorded::default() };
        self.run(&snapshot, &mut schedds, &Stopped(now));
        schedds
    }

    /// The matches of one cycle, by queue.
    fn counts(&mut self) -> Vec<usize> {
        let recorded = self.deal_at(NOW);
        let count = |queue: &String| recorded.matches.iter().filter(|(whose, ..)| whose == queue).count();
        self.queues.iter().map(|(queue, _)| count(queue)).collect()
    }

    /// What the names that begin with `prefix` hold before the cycle.
    fn held_before(&self, prefix: &str) -> f64 {
        let held = self.slots.iter().filter(|each| is_held_by(&each.slot, prefix));
        held.map(|each| cpus(each.slot.ad())).sum()
    }

    /// The most that they can hold once the schedds have used the matches, and the victims have gone.
    fn held_after(&self, recorded: &Recorded, prefix: &str) -> f64 {
        let change = |(queue, request, made): &(String, Request, Match)| {
            let won = if queue.starts_with(prefix) { cpus_won(request, made) } else { 0.0 };
            won - if is_held_by(&made.slot, prefix) { cpus(&made.ad) } else { 0.0 }
        };
        self.held_before(prefix) + recorded.matches.iter().map(change).sum::<f64>()
    }
}

fn is_held_by(slot: &Slot, prefix: &str) -> bool {
    slot.charged_to().is_some_and(|name| name.starts_with(prefix))
}

fn cpus(slot: &Ad) -> f64 {
    slot.number("Cpus").unwrap()
}

fn cpus_asked(request: &Request) -> f64 {
    request.ad.number("RequestCpus").unwrap()
}

/// A schedd fills a partitionable slot without a consumption policy, unless it is told not to.
fn cpus_won(request: &Request, made: &Match) -> f64 {
    let is_for_one_job = ["ConsumptionCpus", "RestrictToAuthenticatedIdentity"].iter().any(|it| made.ad.contains(*it));
    if is_for_one_job { cpus_asked(request) } else { cpus(&made.ad) }
}
