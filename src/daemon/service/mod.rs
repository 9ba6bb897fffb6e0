//! The running daemon: one loop that reacts to timers, signals, commands and the ends of cycles.

mod reactions;

use std::sync::Arc;
use std::time::{Duration, Instant};

use classad::Ad;
use nix::sys::signal::Signal;
use tokio::sync::{mpsc, oneshot, watch};
use tracing::info;

use super::files::TransientFile;
use super::launch::Inheritance;
use super::monitor::Monitor;
use super::schedule::Schedule;
use super::source::Source;
use super::statistics::History;
use super::status::{DemandService, HttpServer};
use super::systemd::ServiceManager;
use super::why::WhyService;
use super::worker::Worker;
use super::{Failure, Settings, Status, commands, history, signals};
use crate::daemon::accountant_file::AccountantFile;
use crate::daemon::log::Log;
use crate::daemon::peers::master::Master;
use crate::daemon::peers::publish::Publisher;
use cedar::{Node, Server};
use sys::time::unix_time;

const PARENT_CHECK_PERIOD: Duration = Duration::from_secs(5);
const WAITING_CONTROLS: usize = 64;

/// What signals and commands ask of the loop.
pub enum Control {
    /// A signal, or a command that means the same.
    Signal(Signal),
    /// RESCHEDULE.
    Reschedule,
    /// The accounts may have been changed by hand.
    AccountsChanged,
    /// Asks for the Negotiator ad as of now.
    Describe(oneshot::Sender<Ad>),
    /// `condor_config_val -rset`, or `-runset` if there is no value.
    Set { knob: String, value: Option<String> },
}

/// A decision to end.
#[derive(Clone, Copy)]
struct Ending {
    status: Status,
    /// Whether a running cycle is cut short.
    fast: bool,
}

/// The daemon's state.
pub struct Service {
    source: Source,
    settings: Arc<Settings>,
    /// The same, for the commands.
    served_settings: watch::Sender<Arc<Settings>>,
    controls: mpsc::Receiver<Control>,
    ending: Option<Ending>,

    log: Log,
    node: Node,
    file: Arc<AccountantFile>,
    past: history::History,
    worker: Worker,
    publisher: Publisher,
    master: Option<Master>,
    manager: ServiceManager,
    commands: tokio::task::JoinHandle<()>,
    http: HttpServer,

    schedule: Schedule,
    next_ad: Instant,
    next_keep_alive: Instant,
    next_parent_check: Instant,
    /// With `-r`.
    last_moment: Option<Instant>,

    history: History,
    monitor: Monitor,
    /// The Negotiator ad that was published last.
    own_ad: Ad,
    pid_file: TransientFile,
    address_file: TransientFile,
}

impl Service {
    /// Opens the accountant's file and the command socket.
    pub async fn start(source: Source, settings: Settings, parent: Inheritance, log: Log) -> Result<Self, Failure> {
        let settings = Arc::new(settings);
        let now = Instant::now();
        let file = AccountantFile::open(&settings.accountant_file, settings.cycle.fairshare.clone(), unix_time());
        let file = Arc::new(file.map_err(Status::Fatal.because())?);

        let node = Node::new(settings.cedar.clone());
        let inherited = parent.listen.inherited.as_ref();
        if let Some(sessions) = &parent.sessions {
            node.inherit_sessions(sessions, inherited.map(|inherited| &inherited.parent_address));
        }
        let master = inherited.map(|it| Master::new(node.client(), it.parent_pid, it.parent_address.clone()));
        let server = Server::start(&node, parent.listen, commands::table()).await;
        let server = server.map_err(|error| Status::Fatal.because()(format!("cannot take commands: {error}")))?;
        info!("DaemonCore: command socket at {}", server.address());

        let (sender, controls) = mpsc::channel(WAITING_CONTROLS);
        signals::forward(&sender).map_err(Status::Fatal.because())?;
        let served_settings = watch::Sender::new(settings.clone());
        let past = history::History::start(settings.clone()).map_err(Status::Fatal.because())?;
        let why = WhyService::new(node.client(), served_settings.subscribe(), past.clone());
        let command_server =
            commands::CommandServer::new(served_settings.subscribe(), file.clone(), sender, log.clone(), why.clone());
        let demand = DemandService::new(served_settings.subscribe(), node.client(), file.clone());
        Ok(Self {
            http: HttpServer::new(why.clone(), Some(demand), node.client()),
            worker: Worker::start(settings.clone(), node.client(), file.clone(), log.clone(), why)?,
            publisher: Publisher::new(node.client(), unix_time()),
            commands: tokio::spawn(command_server.serve(server)),
            manager: parent.manager,
            ending: None,
            schedule: Schedule::new(now),
            next_ad: now,
            next_keep_alive: now,
            next_parent_check: now,
            last_moment: source.options.run_for.map(|time| now + time),
            history: History::default(),
            monitor: Monitor::new(),
            own_ad: Ad::new(),
            pid_file: TransientFile::default(),
            address_file: TransientFile::default(),
            source,
            settings,
            served_settings,
            controls,
            log,
            node,
            file,
            past,
            master,
        })
    }

    /// Serves until it is time to end.
    pub async fn run(mut self) -> Result<Status, Failure> {
        self.pid_file.post(self.source.options.pid_file.as_deref(), &format!("{}\n", std::process::id()));
        self.announce();
        let outcome = loop {
            if let Some(ending) = self.ending.filter(|ending| ending.fast || self.schedule.running_since().is_none()) {
                break Ok(ending.status);
            }
            self.http.follow(&self.settings, &self.schedule);
            let has_master = self.master.is_some();
            tokio::select! {
                end = self.worker.cycle_end() => match end {
                    Ok(finished) => self.end_cycle(finished),
                    Err(failure) => break Err(failure),
                },
                Some(control) = self.controls.recv() => self.obey(control),
                () = at(self.schedule.due(&self.settings.pauses)) => self.start_cycle(),
                () = at(Some(self.next_ad)) => self.publish_ad(),
                () = at(has_master.then_some(self.next_keep_alive)) => self.keep_alive(),
                () = at(has_master.then_some(self.next_parent_check)) => self.check_parent(),
                () = at(self.last_moment) => self.end_run(),
            }
        };
        self.close().await;
        outcome
    }

    async fn close(self) {
        self.commands.abort();
        // Once the task has ended, the server has removed its socket.
        let _ = self.commands.await;
        self.log.release();
        self.file.save_all();
        tokio::join!(self.past.flush(), self.publisher.withdraw(&self.settings.name));
    }
}

/// Waits for that moment, or for ever.
async fn at(moment: Option<Instant>) {
    match moment {
        // A timer would round up to its next tick.
        Some(moment) if moment <= Instant::now() => {}
        Some(moment) => tokio::time::sleep_until(moment.into()).await,
        None => std::future::pending().await,
    }
}
