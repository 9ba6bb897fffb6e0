//! The commands that the daemon serves. Each arrives authorized, and is served by a task of its own.

mod config_value;
mod fetch_log;
mod set_knob;

use std::sync::Arc;

use classad::Context;
use nix::sys::signal::Signal;
use tokio::sync::{mpsc, oneshot, watch};
use tracing::{debug, warn};

use super::service::Control;
use super::why::{self, WhyService};
use super::{Settings, history, projection, userprio};
use crate::daemon::accountant_file::AccountantFile;
use crate::daemon::log::Log;
use cedar::{self, Commands, Connection, Level, Request, Server};
use engine::matching::Environment;
use sys::time::unix_time;

#[derive(Clone, Copy)]
enum Action {
    Reschedule,
    QueryAd,
    Like(Signal),
    RaiseSignal,
    /// It concerns daemons that run jobs.
    Nothing,
    QueryInstance,
    TimeOffset,
    ConfigValue,
    ConfigDetails,
    SetKnob(set_knob::Lifetime),
    FetchLog,
    Why,
    History,
}

const ADMINISTRATOR: &[Level] = &[Level::Administrator];
/// The knob decides the level, so anybody may ask.
const BY_KNOB: &[Level] = &[Level::Daemon, Level::Allow];

const COMMANDS: [(i32, &str, &[Level], Action); 20] = [
    (421, "RESCHEDULE", &[Level::Daemon, Level::AdvertiseSchedd, Level::Administrator], Action::Reschedule),
    (50, "QUERY_NEGOTIATOR_ADS", &[Level::Read], Action::QueryAd),
    (457, "CONFIG_VAL", &[Level::Read], Action::ConfigValue),
    (60000, "DC_RAISESIGNAL", &[Level::Daemon], Action::RaiseSignal),
    (60002, "DC_CONFIG_PERSIST", BY_KNOB, Action::SetKnob(set_knob::Lifetime::Persistent)),
    (60003, "DC_CONFIG_RUNTIME", BY_KNOB, Action::SetKnob(set_knob::Lifetime::Runtime)),
    (60004, "DC_RECONFIG", ADMINISTRATOR, Action::Like(Signal::SIGHUP)),
    (60005, "DC_OFF_GRACEFUL", ADMINISTRATOR, Action::Like(Signal::SIGTERM)),
    (60006, "DC_OFF_FAST", ADMINISTRATOR, Action::Like(Signal::SIGQUIT)),
    (60007, "DC_CONFIG_VAL", &[Level::Read], Action::ConfigDetails),
    (60012, "DC_RECONFIG_FULL", ADMINISTRATOR, Action::Like(Signal::SIGHUP)),
    (60013, "DC_FETCH_LOG", ADMINISTRATOR, Action::FetchLog),
    (60015, "DC_OFF_PEACEFUL", ADMINISTRATOR, Action::Like(Signal::SIGTERM)),
    (60016, "DC_SET_PEACEFUL_SHUTDOWN", ADMINISTRATOR, Action::Nothing),
    (60017, "DC_TIME_OFFSET", &[Level::Daemon], Action::TimeOffset),
    (60041, "DC_SET_FORCE_SHUTDOWN", ADMINISTRATOR, Action::Nothing),
    (60042, "DC_OFF_FORCE", ADMINISTRATOR, Action::Like(Signal::SIGTERM)),
    (60045, "DC_QUERY_INSTANCE", &[Level::Allow], Action::QueryInstance),
    (why::COMMAND, "NEGOTIATOR_WHY", &[Level::Read], Action::Why),
    (history::COMMAND, "NEGOTIATOR_HISTORY", &[Level::Read], Action::History),
];

/// Every served command with the levels that may give it.
pub fn table() -> Commands {
    let add = |commands: Commands, (number, name, levels, _)| commands.add(number, name, levels);
    userprio::register(COMMANDS.into_iter().fold(Commands::new(), add))
}

/// What the commands work with.
#[derive(Clone)]
pub struct CommandServer {
    settings: watch::Receiver<Arc<Settings>>,
    file: Arc<AccountantFile>,
    controls: mpsc::Sender<Control>,
    log: Log,
    why: WhyService,
    /// Tells this process from an earlier one at the same address.
    instance: u64,
}

impl CommandServer {
    /// Commands are served with the `settings` of the moment, and steer the daemon through `controls`.
    pub fn new(
        settings: watch::Receiver<Arc<Settings>>,
        file: Arc<AccountantFile>,
        controls: mpsc::Sender<Control>,
        log: Log,
        why: WhyService,
    ) -> Self {
        Self { settings, file, controls, log, why, instance: fastrand::u64(..) }
    }

    /// Serves what `server` accepts, until it is cancelled.
    pub async fn serve(self, mut server: Server) {
        while let Some(mut request) = server.accept().await {
            let command_server = self.clone();
            tokio::spawn(async move {
                let name = request.name();
                let peer = request.connection.peer_address().ip();
                debug!(target: "D_COMMAND", "Serving {name} for {} at {peer}", request.identity());
                if let Err(error) = command_server.answer(&mut request).await {
                    warn!("Failed to serve {name} for {peer}: {error}");
                }
            });
        }
    }

    async fn answer(&self, request: &mut Request) -> cedar::Result<()> {
        let settings = self.settings.borrow().clone();
        let Some((.., action)) = COMMANDS.into_iter().find(|(number, ..)| *number == request.command) else {
            return self.answer_userprio(request, settings).await;
        };
        let connection = &mut request.connection;
        match action {
            Action::Reschedule => self.control(Control::Reschedule).await,
            Action::QueryAd => self.query_ad(connection).await,
            Action::Like(signal) => self.control(Control::Signal(signal)).await,
            Action::RaiseSignal => self.control(Control::Signal(read_signal(connection).await?)).await,
            Action::Nothing => Ok(()),
            Action::QueryInstance => {
                connection.send(connection.message().bytes(format!("{:016x}", self.instance).as_bytes())).await
            }
            Action::TimeOffset => time_offset(connection).await,
            Action::ConfigValue => config_value::plain(connection, &settings.config).await,
            Action::ConfigDetails => config_value::detailed(request, &settings.config).await,
            Action::SetKnob(lifetime) => set_knob::serve(request, lifetime, &settings.config, &self.controls).await,
            Action::Why => self.why.serve(request, self.control(Control::Reschedule)).await,
            Action::History => self.why.serve_history(request).await,
            Action::FetchLog => {
                self.log.flush();
                fetch_log::serve(connection, &settings.config).await
            }
        }
    }

    async fn control(&self, control: Control) -> cedar::Result<()> {
        self.controls.send(control).await.map_err(|_| cedar::Error::Closed)
    }

    async fn answer_userprio(&self, request: &mut Request, settings: Arc<Settings>) -> cedar::Result<()> {
        let user_map_names = settings.config.list("NEGOTIATOR_CLASSAD_USER_MAP_NAMES").unwrap_or_default();
        let service = userprio::Service { file: self.file.clone(), context: Arc::new(Live(settings)), user_map_names };
        service.serve(request).await?;
        if userprio::changes_accounts(request.command) {
            self.control(Control::AccountsChanged).await?;
        }
        Ok(())
    }

    /// As in stock, the query's `Projection` counts and its `Requirements` do not.
    async fn query_ad(&self, connection: &mut Connection) -> cedar::Result<()> {
        let query = connection.receive().await?.ad()?;
        let (answer, answered) = oneshot::channel();
        self.control(Control::Describe(answer)).await?;
        let ad = projection::of(&query)(answered.await.map_err(|_| cedar::Error::Closed)?);
        connection.send(connection.message().int(1).public_ad(&ad).int(0)).await
    }
}

async fn read_signal(connection: &mut Connection) -> cedar::Result<Signal> {
    let number = connection.receive().await?.int()?;
    let signal = i32::try_from(number).ok().and_then(|number| Signal::try_from(number).ok());
    signal.ok_or_else(|| cedar::Error::Protocol(format!("{number} is not a signal")))
}

/// Four times: sent, arrived, left, received. The middle two are ours to fill in.
async fn time_offset(connection: &mut Connection) -> cedar::Result<()> {
    let mut times = connection.receive().await?;
    let sent = times.int()?;
    let _ = times.int()?;
    let _ = times.int()?;
    let received = times.int()?;
    let now = unix_time();
    connection.send(connection.message().int(sent).int(now).int(now).int(received)).await
}

/// The system's clock and the configured user maps.
struct Live(Arc<Settings>);

impl Context for Live {
    fn now(&self) -> i64 {
        unix_time()
    }

    fn user_map(&self, map: &str, input: &str) -> Option<String> {
        Environment::new(self.now(), &self.0.cycle.expressions, None).user_map(map, input)
    }
}
