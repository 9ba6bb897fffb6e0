//! The conversations with schedds. The cycle's thread drives; each schedd's connections belong to a task of its own.

mod batch;
mod calls;
mod channel;
mod effort;
mod link;
mod patience;
mod prefetch;
mod recent;
mod stalled;
mod state;
#[cfg(test)]
#[path = "../../../../tests/unit/daemon/peers/schedd/tests/mod.rs"]
mod tests;
mod turn;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use classad::Expr;
use foldhash::HashMap;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tracing::{info, warn};

use self::channel::Subject;
use self::link::{Link, Order};
use self::prefetch::ListWindow;
use self::recent::RecentLines;
use self::state::{QueueKey, ScheddState};
use self::turn::Turn;
use self::wire::Answer;
use super::startd;
use cedar::{Client, Version};
use engine::cycle::{Delivery, Queue, ScheddFailed, Schedds};
use engine::pool::{Match, Rejection, Request};
use sys::time;

/// Orders that may wait for one schedd before the cycle has to. This bounds the memory that a slow one can take.
const BACKLOG: usize = 64;

/// Connections to startds at one time, so that a big cycle does not run out of descriptors.
const STARTDS_AT_ONCE: usize = 128;

/// Connections to schedds beyond each one's first, for the same reason.
const EXTRA_CONNECTIONS: usize = 256;

const FIRST_WITH_REQUEST_LISTS: Version = Version(8, 3, 0);

/// How schedds and startds are spoken to.
#[derive(Debug, Clone)]
pub struct Settings {
    /// Ours, which schedds record in rejected jobs.
    pub negotiator_name: String,
    /// `NEGOTIATOR_TIMEOUT`.
    pub timeout: Duration,
    /// With prompt cycles, how long a cycle waits for a schedd that has so far been quick, before it goes on without.
    pub least_patience: Option<Duration>,
    /// `NEGOTIATOR_SOCKET_CACHE_SIZE`. The schedds of the last cycle are kept even if they are more.
    pub socket_cache_size: usize,
    /// `NEGOTIATOR_PREFETCH_REQUESTS`.
    pub prefetch: bool,
    /// `NEGOTIATOR_PREFETCH_REQUESTS_TIMEOUT`.
    pub prefetch_timeout: Duration,
    /// `NEGOTIATOR_PREFETCH_REQUESTS_MAX_TIME`.
    pub prefetch_max_time: Option<Duration>,
    /// `NEGOTIATOR_RESOURCE_REQUEST_LIST_SIZE`.
    pub request_list_size: u32,
    /// `USE_RESOURCE_REQUEST_COUNTS`.
    pub use_request_counts: bool,
    /// `NEGOTIATOR_JOB_CONSTRAINT`.
    pub job_constraint: Option<Expr>,
    /// `NEGOTIATOR_INFORM_STARTD`.
    pub inform_startd: bool,
    /// The opposite of `NEGOTIATOR_USE_NONBLOCKING_STARTD_CONTACT`.
    pub wait_for_startd: bool,
}

/// What is called on the cycle's thread before matches leave for their schedd.
type BeforeMatches = Arc<dyn Fn() + Send + Sync>;

/// The real schedds. Its methods block, so they belong on the cycle's thread.
pub struct Connections {
    client: Client,
    runtime: Handle,
    settings: Settings,
    before_matches: BeforeMatches,
    recent_lines: RecentLines,
    startd_permits: Arc<Semaphore>,
    extra_permits: Arc<Semaphore>,
    /// By `ScheddIpAddr`.
    schedds: HashMap<String, Schedd>,
    cycle: u64,
    significant_attributes: String,
    /// Which jobs are asked for, within `NEGOTIATOR_JOB_CONSTRAINT`.
    only_jobs: Option<Expr>,
    /// Who has been asked in the latest round of prefetches. They overlap the turns, so the summary has to wait.
    prefetch_round: Option<Vec<Arc<Subject>>>,
    list_window: ListWindow,
    turn: Option<Turn>,
    busiest_time: Duration,
}

struct Schedd {
    orders: mpsc::Sender<Order>,
    last_cycle: u64,
    state: ScheddState,
}

impl Connections {
    /// Starts with no connection. The connections' tasks will run on `runtime`.
    pub fn new(client: Client, runtime: Handle, settings: Settings) -> Self {
        Self {
            client,
            runtime,
            settings,
            before_matches: Arc::new(|| ()),
            recent_lines: RecentLines::new(),
            startd_permits: Arc::new(Semaphore::new(STARTDS_AT_ONCE)),
            extra_permits: Arc::new(Semaphore::new(EXTRA_CONNECTIONS)),
            schedds: HashMap::default(),
            cycle: 0,
            significant_attributes: String::new(),
            only_jobs: None,
            prefetch_round: None,
            list_window: ListWindow::default(),
            turn: None,
            busiest_time: Duration::ZERO,
        }
    }

    /// Has `action` called before matches leave for their schedd, and after the cycle has noted them.
    pub fn before_matches(self, action: impl Fn() + Send + Sync + 'static) -> Self {
        Self { before_matches: Arc::new(action), ..self }
    }

    /// Takes new settings, and keeps the connections.
    pub fn reconfigure(&mut self, settings: Settings) {
        self.settings = settings;
    }

    /// The time that the last cycle took of the busiest schedd.
    pub fn busiest_time(&self) -> Duration {
        self.busiest_time
    }

    /// Ends a cycle: waits until every answer is written, or its schedd has timed out. Gives the time that the cycle has
    /// taken of the busiest schedd.
    fn finish(&mut self) -> Duration {
        self.end_turn();
        let mut replies = HashMap::default();
        for (address, schedd) in &mut self.schedds {
            schedd.state = ScheddState::default();
            let (reply, end) = oneshot::channel();
            time::send(&schedd.orders, Order::EndCycle(reply));
            replies.insert(address.clone(), end);
        }
        let mut busiest = Duration::ZERO;
        self.schedds.retain(|address, _| {
            let Some(end) = replies.remove(address).and_then(time::receive) else { return false };
            busiest = busiest.max(end.schedd_time);
            end.is_worth_keeping
        });
        self.close_oldest();
        self.sum_up_prefetches();
        busiest
    }

    fn close_oldest(&mut self) {
        let mut cycles: Vec<u64> = self.schedds.values().map(|schedd| schedd.last_cycle).collect();
        cycles.sort_unstable_by(|a, b| b.cmp(a));
        if let Some(&newest_to_go) = cycles.get(self.settings.socket_cache_size) {
            self.schedds.retain(|_, schedd| schedd.last_cycle > newest_to_go || schedd.last_cycle == self.cycle);
        }
    }

    /// The queue's schedd, and the subject of the conversations about it.
    fn look_up(&mut self, queue: &Queue<'_>) -> Result<(&mut Schedd, Arc<Subject>), String> {
        let schedd = self.schedds.entry(queue.submitter.schedd_address.clone()).or_insert_with(|| {
            let (orders, inbox) = mpsc::channel(BACKLOG);
            self.runtime.spawn(Link::new(self.client.clone(), self.extra_permits.clone()).run(inbox));
            Schedd { orders, last_cycle: 0, state: ScheddState::default() }
        });
        schedd.last_cycle = self.cycle;
        let subject = match schedd.state.subjects.get(&key(queue)) {
            Some(subject) => subject.clone(),
            None => {
                let subject =
                    Arc::new(subject(queue, &self.settings, &self.significant_attributes, self.only_jobs.as_ref())?);
                schedd.state.subjects.insert(key(queue), subject.clone());
                subject
            }
        };
        Ok((schedd, subject))
    }

    /// A failure ends the turn.
    fn in_turn<T>(&mut self, act: impl FnOnce(&mut Turn) -> Result<T, ScheddFailed>) -> Result<T, ScheddFailed> {
        act(self.turn.as_mut().ok_or(ScheddFailed)?).inspect_err(|_| self.end_turn())
    }

    /// Whether the match may go ahead.
    fn inform_startd(&self, made: &Match) -> bool {
        let Some(claim) = made.claim.clone().filter(|_| self.settings.inform_startd) else { return true };
        let client = self.client.clone();
        let slot = made.slot.clone();
        let permits = self.startd_permits.clone();
        let timeout = self.settings.timeout;
        let (reply, informed) = oneshot::channel();
        self.runtime.spawn(async move {
            let _permit = permits.acquire().await;
            reply.send(startd::inform(&client, &slot, &claim, timeout).await)
        });
        !self.settings.wait_for_startd || time::receive(informed) == Some(true)
    }
}

impl Schedds for Connections {
    fn begin_cycle(&mut self, significant_attributes: &str) {
        self.cycle += 1;
        significant_attributes.clone_into(&mut self.significant_attributes);
        self.ask_only_for(None);
    }

    /// What the schedds have sent so far answers another question.
    fn ask_only_for(&mut self, jobs: Option<&Expr>) {
        self.only_jobs = jobs.cloned();
        self.list_window = ListWindow::default();
        self.schedds.values_mut().for_each(|schedd| schedd.state = ScheddState::default());
    }

    fn look_ahead(&mut self, queues: &[Queue<'_>]) {
        if self.settings.prefetch {
            self.prefetch_for_later(queues);
        }
    }

    fn prefetch(&mut self, queues: &[Queue<'_>]) {
        if self.settings.prefetch {
            self.prefetch_for_spin(queues);
        }
    }

    fn visit_prefetched(&mut self, visit: &mut dyn FnMut(&Request)) {
        for batch in self.schedds.values_mut().flat_map(|schedd| schedd.state.wait_for_all()) {
            let requests = (0..).map_while(|place| batch.request(place, &mut self.recent_lines));
            for request in requests.flatten() {
                visit(&request);
            }
        }
    }

    fn begin_turn(&mut self, queue: &Queue<'_>) -> Result<(), ScheddFailed> {
        self.end_turn();
        let submitter = queue.submitter;
        let (schedd, subject) = self.look_up(queue).map_err(|cause| {
            warn!("    Cannot negotiate with {} ({}): {cause}", submitter.name, submitter.schedd_address);
            ScheddFailed
        })?;
        if let Some(range) = &queue.job_priorities {
            let least = range.start();
            let most = range.end();
            info!(target: "D_MATCH", "    USE_GLOBAL_JOB_PRIOS limit to jobprios between {least} and {most}");
        }
        let prefetched = schedd.state.take(&key(queue));
        if subject.has_failed() {
            return Err(ScheddFailed);
        }
        let orders = schedd.orders.clone();
        let mut turn = Turn::new(queue, subject, orders, self.before_matches.clone());
        if let Some(batch) = prefetched {
            turn.start_batch(batch);
        }
        self.turn = Some(turn);
        Ok(())
    }

    fn next_request(&mut self) -> Result<Option<Request>, ScheddFailed> {
        let request = self.turn.as_mut().ok_or(ScheddFailed)?.next_request(&mut self.recent_lines, |turn| {
            self.schedds.get_mut(&turn.schedd_address)?.state.take_whole_list(&turn.key, &turn.batch)
        });
        let request = request.inspect_err(|_| self.end_turn())?;
        let use_counts = self.settings.use_request_counts;
        Ok(request.map(|request| if use_counts { request } else { Request { count: 1, ..request } }))
    }

    fn send_match(&mut self, _: &Request, made: &Match) -> Result<Delivery, ScheddFailed> {
        if !self.inform_startd(made) {
            return Ok(Delivery::StartdUnreachable);
        }
        let answer =
            Answer::Match { claim: made.claim.clone(), preempted: made.preempted.clone(), ad: made.ad.clone() };
        self.in_turn(|turn| turn.answer(answer)).map(|()| Delivery::Sent)
    }

    fn send_rejection(&mut self, request: &Request, rejection: &Rejection) -> Result<(), ScheddFailed> {
        self.in_turn(|turn| turn.answer(Answer::Rejection { job: request.into(), rejection: rejection.clone() }))
    }

    fn end_turn(&mut self) {
        let Some(turn) = self.turn.take() else { return };
        if let Some(schedd) = self.schedds.get_mut(&turn.schedd_address) {
            schedd.state.count_matches(&turn.key.0, turn.matches);
        }
        let was_long = turn.is_long;
        turn.end();
        if was_long {
            self.prefetch_whole_lists();
        }
    }

    fn end_cycle(&mut self) {
        self.busiest_time = self.finish();
    }
}

fn key(queue: &Queue<'_>) -> QueueKey {
    (queue.submitter.advertised_name.clone(), queue.job_priorities.clone(), queue.except_autoclusters.clone())
}

fn subject(
    queue: &Queue<'_>,
    settings: &Settings,
    significant_attributes: &str,
    only_jobs: Option<&Expr>,
) -> Result<Subject, String> {
    let submitter = queue.submitter;
    let ad = &submitter.ad;
    let tag = ad.string("SubmitterTag").ok_or("its ad has no SubmitterTag")?;
    let address = ad.string("MyAddress").unwrap_or_else(|| submitter.schedd_address.clone());
    let version = ad.string("CondorVersion").and_then(|text| Version::parse(&text));
    let has_lists = settings.use_request_counts && version.is_some_and(|version| version >= FIRST_WITH_REQUEST_LISTS);
    Ok(Subject {
        submitter: submitter.name.clone(),
        address: address.parse().map_err(|error| format!("its address is unusable: {error}"))?,
        header: wire::header(settings, significant_attributes, queue, &tag, only_jobs),
        capability: ad.string("Capability"),
        batch_size: if has_lists { settings.request_list_size } else { 1 },
        idle_jobs: submitter.idle_jobs,
        timeout: settings.timeout,
        least_patience: settings.least_patience,
        failed: false.into(),
    })
}
