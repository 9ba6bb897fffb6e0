//! A schedd on loopback that offers a queue, notes its matches, and may misbehave.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use classad::Ad;
use fastrand::Rng;
use tokio::task::JoinSet;

use super::fault::{self, Fault, LAG, NEVER, PAUSE, Plan};
use super::world::SECRET;
use super::{listen, locked};
use crate::daemon::peers::collector::tests::model::ad;
use cedar::{self, Connection, Incoming};

const NEGOTIATE: i32 = 416;
const NO_MORE_JOBS: i32 = 418;
const JOB_INFO: i32 = 419;
const END_NEGOTIATE: i64 = 425;
const PERMISSION_AND_AD: i64 = 472;
const SEND_RESOURCE_REQUEST_LIST: i64 = 518;

/// The claim id in a match with an offline slot.
pub const OFFLINE: &str = "null";

/// Equal idle jobs.
#[derive(Clone, Debug)]
pub struct Cluster {
    pub id: i64,
    pub jobs: i64,
    /// Their other attributes, as lines.
    pub lines: Vec<String>,
}

/// A match that reached the schedd.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Heard {
    pub user: String,
    pub slot: String,
    pub claim: String,
    pub cluster: Option<i64>,
    /// The job was still idle.
    pub was_wanted: bool,
}

#[derive(Clone)]
pub struct Schedd {
    /// Its `ScheddIpAddr`. Only `MyAddress` is dialled, so this can be the same in every run.
    pub identity: String,
    address: String,
    pub state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub plan: Plan,
    /// By user.
    pub queues: BTreeMap<String, Vec<Cluster>>,
    pub heard: Vec<Heard>,
    /// Is called at the next message, while a cycle is under way.
    pub meanwhile: Option<Box<dyn FnOnce() + Send>>,
    /// Is called when the next match arrives.
    pub at_next_match: Option<Box<dyn FnOnce() + Send>>,
    rng: Rng,
    connections: JoinSet<cedar::Result<()>>,
}

impl Schedd {
    pub async fn start(number: usize, rng: Rng) -> Self {
        let mut server = listen(&[NEGOTIATE]).await;
        let schedd = Self {
            identity: format!("<127.0.2.{number}:0>"),
            address: server.address().to_string(),
            state: Arc::new(Mutex::new(State { rng, ..State::default() })),
        };
        let own = schedd.clone();
        tokio::spawn(async move {
            while let Some(request) = server.accept().await {
                let connections = &mut locked(&own.state).connections;
                while connections.try_join_next().is_some() {}
                connections.spawn(own.clone().serve(request.connection));
            }
        });
        schedd
    }

    pub fn submitter_ads(&self) -> Vec<Ad> {
        let idle = |clusters: &[Cluster]| clusters.iter().map(|cluster| cluster.jobs).sum();
        let ad =
            |(user, clusters): (&String, &Vec<_>)| submitter_ad(user, &self.identity, &self.address, idle(clusters));
        locked(&self.state).queues.iter().map(ad).collect()
    }

    /// Ends its fault.
    pub fn recover(&self) {
        let state = &mut *locked(&self.state);
        if state.plan.fault.take().is_some() {
            state.connections.abort_all();
        }
    }

    async fn serve(self, mut connection: Connection) -> cedar::Result<()> {
        connection.set_timeout(NEVER);
        let mut header = connection.receive().await?;
        loop {
            let user = header.ad()?.string("Owner").unwrap();
            self.converse(&user, &mut connection).await?;
            header = connection.receive().await?;
            assert_eq!(header.int()?, i64::from(NEGOTIATE));
        }
    }

    async fn converse(&self, user: &str, connection: &mut Connection) -> cedar::Result<()> {
        let mut last_offered = 0;
        loop {
            let mut message = connection.receive().await?;
            let (fault, meanwhile) = {
                let state = &mut *locked(&self.state);
                (state.plan.next(), state.meanwhile.take())
            };
            meanwhile.into_iter().for_each(|event| event());
            match (message.int()?, fault) {
                (SEND_RESOURCE_REQUEST_LIST, _) => {
                    let most = message.int()? as usize;
                    let requests = self.requests(user, &mut last_offered, most, fault);
                    self.offer(connection, &requests, most, fault).await?;
                    if requests.is_empty() {
                        return Ok(());
                    }
                }
                (_, Some(Fault::Stalls)) => std::future::pending().await,
                (_, Some(Fault::Vanishes)) => return Err(cedar::Error::Closed),
                (PERMISSION_AND_AD, _) => self.take_match(user, &mut message)?,
                (END_NEGOTIATE, _) => return Ok(()),
                _ => {}
            }
        }
    }

    /// The lines of the next requests.
    fn requests(&self, user: &str, last_offered: &mut i64, most: usize, fault: Option<Fault>) -> Vec<Vec<String>> {
        let State { queues, rng, .. } = &mut *locked(&self.state);
        if let Some(fault @ (Fault::Repeats | Fault::Raves)) = fault {
            // It does end, long after any time limit, so that a test fails and does not hang.
            *last_offered -= 1;
            let line = if fault == Fault::Repeats { "Requirements = false" } else { "Requirements = (" };
            return vec![
                request(&Cluster { id: 0, jobs: 1, lines: vec![line.into()] });
                if *last_offered > -100 { most } else { 0 }
            ];
        }
        let waiting = queues.get(user).into_iter().flatten().filter(|each| each.jobs > 0 && each.id > *last_offered);
        let clusters: Vec<_> = waiting.take(most).collect();
        *last_offered = clusters.last().map_or(*last_offered, |cluster| cluster.id);
        let mut requests: Vec<_> = clusters.into_iter().map(request).collect();
        if fault == Some(Fault::Garbles) {
            requests.iter_mut().for_each(|lines| lines.push(nonsense(rng)));
        }
        requests
    }

    async fn offer(
        &self,
        connection: &mut Connection,
        requests: &[Vec<String>],
        most: usize,
        fault: Option<Fault>,
    ) -> cedar::Result<()> {
        if matches!(fault, Some(Fault::Crawls | Fault::Repeats | Fault::Raves)) {
            fault::sleep(PAUSE).await;
        } else if fault == Some(Fault::Lags) {
            fault::sleep(LAG).await;
        }
        let message = |lines| connection.message().int(JOB_INFO).ad_lines(lines).clone();
        let mut messages: Vec<_> = requests.iter().map(message).collect();
        messages.extend((requests.len() < most).then(|| connection.message().int(NO_MORE_JOBS).clone()));
        let mut rng = locked(&self.state).rng.fork();
        let spoiled = rng.usize(..messages.len());
        for (place, message) in messages.into_iter().enumerate() {
            fault::send(connection, message, fault.filter(|_| place == spoiled), &mut rng).await?;
        }
        Ok(())
    }

    fn take_match(&self, user: &str, message: &mut Incoming) -> cedar::Result<()> {
        let (claim, slot) = (message.string()?, message.ad()?);
        let (state, id) = (&mut *locked(&self.state), slot.integer("_condor_RESOURCE_CLUSTER"));
        if let Some(event) = state.at_next_match.take() {
            event();
        }
        let cluster =
            state.queues.get_mut(user).into_iter().flatten().find(|each| Some(each.id) == id && each.jobs > 0);
        let was_wanted = cluster.map(|cluster| cluster.jobs -= i64::from(claim != OFFLINE)).is_some();
        state.heard.push(Heard {
            user: user.into(),
            slot: slot.string("Name").unwrap(),
            claim,
            cluster: id,
            was_wanted,
        });
        Ok(())
    }
}

pub fn submitter_ad(user: &str, identity: &str, address: &str, idle: i64) -> Ad {
    let mut ad = ad(&format!(
        r#"MyType = "Submitter"; Name = "{user}"; ScheddName = "{identity}"; ScheddIpAddr = "{identity}";
        SubmitterTag = ""; IdleJobs = {idle}; WeightedIdleJobs = {idle}; RunningJobs = 0; Capability = "{SECRET}""#
    ));
    ad.set("MyAddress", address);
    ad.set("CondorVersion", cedar::VERSION);
    ad
}

fn request(Cluster { id, jobs, lines }: &Cluster) -> Vec<String> {
    // The first job that has no match.
    let proc = (1000 - *jobs).max(0);
    let numbers = [("ClusterId", *id), ("ProcId", proc), ("AutoClusterId", *id), ("_condor_RESOURCE_COUNT", *jobs)];
    numbers.iter().map(|(name, value)| format!("{name} = {value}")).chain(lines.iter().cloned()).collect()
}

/// A line that overrides one of a request's.
fn nonsense(rng: &mut Rng) -> String {
    let name =
        ["ClusterId", "ProcId", "AutoClusterId", "_condor_RESOURCE_COUNT", "Requirements", "Rank", "RequestCpus"];
    let name = rng.choice(name).unwrap();
    let unfinished = format!("\"{SECRET}");
    let values = ["-1", "9223372036854775807", "real(\"NaN\")", "{}", "error", name, "", &unfinished];
    // Another number of cores would only change the price of a match.
    let value = if name == "RequestCpus" { "\"many\"" } else { rng.choice(values).unwrap() };
    format!("{name} = {value}")
}
