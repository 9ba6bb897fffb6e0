//! A small pool in which machines, users and the text of expressions keep changing.

use std::collections::VecDeque;

use classad::Ad;
use fastrand::Rng;
use tokio::net::TcpSocket;

use super::locked;
use super::schedd::{Cluster, Heard, Schedd, submitter_ad};
use sys::time;

/// Is part of every claim id and capability.
pub const SECRET: &str = "hush-hush";
/// Has a job that fits a slot of its own, and a schedd that never fails. It must be served whatever the others do.
pub const CANARY: &str = "canary.bird@pool";
pub const CANARY_SLOT: &str = "perch@cage";
/// The concurrency limit of every job of group `b`.
pub const LICENCE: &str = "licence";
/// Besides the canary's, which is the last.
pub const SCHEDDS: usize = 3;

const MACHINES: usize = 6;
const USERS: usize = 4;
const CLUSTERS_IN_A_QUEUE: usize = 3;

/// What a startd says of one slot.
#[derive(Clone, Debug, PartialEq)]
pub struct Advert {
    pub name: String,
    /// Lines, separated by semicolons.
    pub public: String,
    pub claims: Vec<String>,
    /// Who holds it.
    pub user: Option<String>,
    /// The claim id under which it is held.
    pub held_under: Option<String>,
    /// What holding it, or a match with it, costs. `None` if that depends on the job.
    pub weight: Option<usize>,
}

/// One static slot, or a partitionable one with a claim for each core.
struct Machine {
    serial: i64,
    cores: usize,
    is_partitionable: bool,
    is_asleep: bool,
    claims: Vec<Claim>,
}

struct Claim {
    id: String,
    user: Option<String>,
    /// The id under which `user` holds it.
    held_under: Option<String>,
}

pub struct World {
    pub schedds: Vec<Schedd>,
    /// Those who have left, the earliest first.
    pub departed: VecDeque<String>,
    pub users: VecDeque<String>,
    machines: VecDeque<Machine>,
    /// Holds the port of a schedd that is advertised but has gone.
    closed_port: TcpSocket,
    serial: i64,
    rng: Rng,
}

impl World {
    pub async fn start(mut rng: Rng) -> Self {
        let mut schedds = Vec::new();
        for number in 0..=SCHEDDS {
            schedds.push(Schedd::start(number, rng.fork()).await);
        }
        let closed_port = TcpSocket::new_v4().unwrap();
        closed_port.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let (departed, users, machines) = Default::default();
        let mut world = Self { schedds, departed, users, machines, closed_port, serial: 0, rng };
        (0..MACHINES).for_each(|_| world.add_machine());
        (0..USERS).for_each(|_| world.add_user());
        world
    }

    /// What happens between two cycles: jobs end and come, and machines and users are replaced.
    pub fn step(&mut self) {
        for claim in self.machines.iter_mut().flat_map(|machine| &mut machine.claims) {
            if claim.user.is_some() && self.rng.u8(..4) == 0 {
                *claim = Claim::new(&mut self.rng, None);
            }
        }
        self.machines[self.rng.usize(..MACHINES)].is_asleep = false;
        if self.rng.u8(..3) == 0 {
            self.machines.pop_front();
            self.add_machine();
        }
        if self.rng.u8(..10) == 0 {
            let user = self.users.pop_front().unwrap();
            self.schedds.iter().for_each(|schedd| drop(locked(&schedd.state).queues.remove(&user)));
            self.departed.push_back(user);
            self.add_user();
        }
        for _ in 0..self.rng.u8(..4) {
            let (schedd, user) = (self.rng.usize(..SCHEDDS), self.users[self.rng.usize(..USERS)].clone());
            self.submit(schedd, &user);
        }
    }

    pub fn submit(&mut self, schedd: usize, user: &str) {
        let (id, memory) = (self.next_serial(), self.rng.u32(..1200));
        let fits = format!("TARGET.Memory >= {memory} && TARGET.Cpus >= RequestCpus");
        let mut lines = vec![
            format!(r#"Requirements = {fits} && TARGET.Has{id} =!= false && regexp("^s|{id}", TARGET.Name)"#),
            format!("Rank = TARGET.Memory % {id}"),
            format!("RequestCpus = {}", cores_of_a_job(user)),
            format!("QDate = {}", time::unix_time()),
            "WantMatchDiagnostics = 3".into(),
        ];
        lines.extend(concurrency_limits(user));
        let queues = &mut locked(&self.schedds[schedd].state).queues;
        let queue = queues.entry(user.into()).or_default();
        queue.push(Cluster { id, jobs: self.rng.i64(1..5), lines });
        queue.drain(..queue.len().saturating_sub(CLUSTERS_IN_A_QUEUE));
    }

    pub fn submit_unmatchable(&mut self, schedd: usize, user: &str) {
        let cluster = Cluster { id: self.next_serial(), jobs: 1, lines: vec!["Requirements = false".into()] };
        locked(&self.schedds[schedd].state).queues.insert(user.into(), vec![cluster]);
    }

    /// Gives the canary one new idle job. The job never starts, so that its slot stays free.
    pub fn feed_canary(&mut self) {
        let id = self.next_serial();
        let lines = vec!["IsCanary = true".into(), "Requirements = true".into(), "RequestCpus = 1".into()];
        locked(&self.schedds[SCHEDDS].state).queues.insert(CANARY.into(), vec![Cluster { id, jobs: 1, lines }]);
    }

    /// Each schedd's matches since the last call.
    pub fn take_matches(&self) -> Vec<Vec<Heard>> {
        self.schedds.iter().map(|schedd| std::mem::take(&mut locked(&schedd.state).heard)).collect()
    }

    /// Starts the job, if its claim id is still good.
    pub fn claim(&mut self, made: &Heard) {
        let claimed =
            Claim { held_under: Some(made.claim.clone()), ..Claim::new(&mut self.rng, Some(made.user.clone())) };
        self.replace_claim(&made.claim, claimed);
    }

    /// The startd turns the schedd away, and makes a new claim id.
    pub fn refuse(&mut self, made: &Heard) {
        let unclaimed = Claim::new(&mut self.rng, None);
        self.replace_claim(&made.claim, unclaimed);
    }

    /// The job that was started with this match ends.
    pub fn release(&mut self, made: &Heard) {
        let mut claims = self.machines.iter_mut().flat_map(|machine| &mut machine.claims);
        if let Some(claim) = claims.find(|claim| claim.held_under.as_ref() == Some(&made.claim)) {
            *claim = Claim::new(&mut self.rng, None);
        }
    }

    /// For a trial that does not call [`Self::step`].
    pub fn replace_machines_by_static_slots(&mut self, number: usize) {
        self.machines.clear();
        for _ in 0..number {
            let serial = self.next_serial();
            let claims = vec![Claim::new(&mut self.rng, None)];
            self.machines.push_back(Machine { serial, cores: 1, is_partitionable: false, is_asleep: false, claims });
        }
    }

    fn replace_claim(&mut self, id: &str, new: Claim) {
        let mut claims = self.machines.iter_mut().flat_map(|machine| &mut machine.claims);
        if let Some(claim) = claims.find(|claim| claim.id == id) {
            *claim = new;
        }
    }

    pub fn slots(&self) -> Vec<Advert> {
        let perch = Claim { id: format!("{SECRET}-{CANARY_SLOT}"), user: None, held_under: None };
        let mut slots =
            vec![advert(CANARY_SLOT.into(), "Cpus = 1; Requirements = IsCanary =?= true", Some(1), &[&perch])];
        self.machines.iter().for_each(|machine| machine.advertise(&mut slots));
        slots
    }

    pub fn submitters(&self) -> Vec<Ad> {
        self.schedds.iter().flat_map(Schedd::submitter_ads).collect()
    }

    /// It takes no job, and makes the pool so large that no share is ever used up.
    pub fn vast_slot() -> Advert {
        advert("vast@host".into(), "Cpus = 100000; Requirements = false", Some(100_000), &[])
    }

    /// Of a schedd that refuses connections.
    pub fn stranded_submitter(&self) -> Ad {
        submitter_ad("stranded@pool", "<127.0.2.99:0>", &format!("<{}>", self.closed_port.local_addr().unwrap()), 5)
    }

    fn add_machine(&mut self) {
        let (serial, cores, is_partitionable) = (self.next_serial(), self.rng.usize(1..=4), self.rng.bool());
        let claims = (0..if is_partitionable { cores } else { 1 }).map(|_| Claim::new(&mut self.rng, None)).collect();
        self.machines.push_back(Machine { serial, cores, is_partitionable, is_asleep: self.rng.u8(..4) == 0, claims });
    }

    fn add_user(&mut self) {
        let (serial, group) = (self.next_serial(), self.rng.choice(["", "a.", "b."]).unwrap());
        self.users.push_back(format!("{group}{}{serial}@pool", self.rng.choice(["user", "user", "big"]).unwrap()));
    }

    fn next_serial(&mut self) -> i64 {
        self.serial += 1;
        self.serial
    }
}

pub fn cores_of_a_job(user: &str) -> usize {
    if user.contains("big") { 3 } else { 1 }
}

fn concurrency_limits(user: &str) -> Option<String> {
    user.starts_with("b.").then(|| format!("ConcurrencyLimits = \"{LICENCE}\""))
}

impl Claim {
    fn new(rng: &mut Rng, user: Option<String>) -> Self {
        Self { id: format!("{:x}#{SECRET}", rng.u64(..)), user, held_under: None }
    }
}

impl Machine {
    fn advertise(&self, slots: &mut Vec<Advert>) {
        let Self { serial, cores, .. } = *self;
        let host = format!("glidein{serial}");
        let policy = format!(
            "Memory = {}; Since{serial} = {serial}; Requirements = START;
            START = TARGET.IsCanary =!= true && TARGET.Avoids{serial} =!= true && time() > Since{serial}",
            500 + serial * 37 % 500
        );
        if self.is_asleep {
            let lines = format!(r#"Cpus = {cores}; Offline = true; Machine = "{host}"; {policy}"#);
            return slots.push(advert(format!("slot1@{host}"), &lines, Some(cores), &[]));
        }
        if !self.is_partitionable {
            return slots.push(advert(
                format!("slot1@{host}"),
                &format!("Cpus = {cores}; {policy}"),
                Some(cores),
                &[&self.claims[0]],
            ));
        }
        let free: Vec<_> = self.claims.iter().filter(|claim| claim.user.is_none()).collect();
        let parent = format!(
            r#"PartitionableSlot = true; TotalSlotCpus = {cores}; Machine = "{host}"; MachineResources = "Cpus";
            ConsumptionCpus = TARGET.RequestCpus"#
        );
        slots.push(advert(format!("slot1@{host}"), &format!("Cpus = {}; {parent}; {policy}", free.len()), None, &free));
        for (number, claim) in (1..).zip(&self.claims).filter(|(_, claim)| claim.user.is_some()) {
            let lines = format!("Cpus = 1; DynamicSlot = true; {policy}");
            slots.push(advert(format!("slot1_{number}@{host}"), &lines, Some(1), &[claim]));
        }
    }
}

fn advert(name: String, lines: &str, weight: Option<usize>, claims: &[&Claim]) -> Advert {
    let user = claims.first().and_then(|claim| claim.user.clone());
    let mut state = match &user {
        Some(user) => format!(r#"State = "Claimed"; Activity = "Busy"; RemoteUser = "{user}""#),
        None => r#"State = "Unclaimed"; Activity = "Idle""#.into(),
    };
    let held_under = claims.first().and_then(|claim| claim.held_under.as_ref());
    let public_id = held_under.map(|id| format!("PublicClaimId = \"{}\"", id.replace(SECRET, "...")));
    for line in public_id.into_iter().chain(user.as_deref().and_then(concurrency_limits)) {
        state = format!("{state}; {line}");
    }
    let public = format!(
        r#"MyType = "Machine"; Name = "{name}"; MyAddress = "<127.0.1.1:0>"; StartdIpAddr = "<127.0.1.1:0>";
        Rank = 0; CurrentRank = 0; SlotWeight = Cpus; {state}; {lines}"#
    );
    let claims = claims.iter().map(|claim| claim.id.clone()).collect();
    Advert { name, public, claims, user, held_under: held_under.cloned(), weight }
}
