//! The daemon's cycles, with its real logs and accountant's file, among made-up peers and in simulated time.

use std::fmt::Write;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use classad::Ad;
use fastrand::Rng;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tracing::Dispatch;
use tracing_subscriber::layer::SubscriberExt;

use super::claims::LICENCES;
use super::collector::Collector;
use super::fault::{self, Fault};
use super::locked;
use super::schedd::Heard;
use super::world::{CANARY, LICENCE, World};
use crate::config::{self, Config};
use crate::daemon::accountant_file::AccountantFile;
use crate::daemon::history::History;
use crate::daemon::log::Log;
use crate::daemon::schedule::CycleKind;
use crate::daemon::why::WhyService;
use crate::daemon::worker::{Cycles, Finished, Task};
use crate::daemon::{Options, Settings};
use cedar::Node;
use engine::fairshare::Field;
use sys::time::{self, simulated};

const CEILING: f64 = 4.0;

/// The configuration of a negotiator that keeps its files in `folder`.
pub fn configuration(folder: &Path, collectors: &[Collector]) -> String {
    let hosts: Vec<_> = collectors.iter().map(|each| format!("127.0.0.1:{}", each.address.port())).collect();
    let mut text = format!("LOG = {0}\nSPOOL = {0}\nCOLLECTOR_HOST = {1}\n", folder.display(), hosts.join(" "));
    text +=
        "NETWORK_INTERFACE = 127.0.0.1\nBIND_ALL_INTERFACES = false\nENABLE_IPV6 = false\nUSE_SHARED_PORT = false\n";
    text += "NETWORK_HOSTNAME = localhost\nNEGOTIATOR_DEBUG = D_ALL:2\nMAX_ACCOUNTANT_DATABASE_SIZE = 20000\n";
    writeln!(text, "{LICENCE}_LIMIT = {LICENCES}").unwrap();
    for level in ["DEFAULT", "CLIENT", "READ", "ADMINISTRATOR"] {
        for feature in ["AUTHENTICATION", "ENCRYPTION", "INTEGRITY"] {
            writeln!(text, "SEC_{level}_{feature} = NEVER").unwrap();
        }
    }
    text + "ALLOW_READ = *\nALLOW_ADMINISTRATOR = *\n"
}

pub struct Stage {
    pub world: World,
    pub collectors: Vec<Collector>,
    pub settings: Arc<Settings>,
    pub node: Node,
    pub log: Log,
    /// `None` only during a restart.
    running: Option<(Cycles, Arc<AccountantFile>)>,
    pub history: Option<History>,
    base: String,
    runtime: Handle,
    stopping: watch::Sender<bool>,
}

/// What one cycle was up against, and what it did.
pub struct Seen {
    pub collector_faults: Vec<Option<Fault>>,
    pub schedd_faults: Vec<Option<Fault>>,
    /// `None` if it was aborted.
    pub finished: Option<Finished>,
    pub duration: Duration,
    /// In Unix seconds.
    pub start: i64,
    pub log: String,
    /// By schedd.
    pub heard: Vec<Vec<Heard>>,
}

impl Stage {
    /// Runs `trial` on a new pool with two collectors.
    pub fn run<T: Send>(seed: u64, knobs: &str, trial: impl FnOnce(&mut Self, &mut Rng) -> T + Send) -> T {
        simulated::run(|runtime| {
            // The negotiator draws the order of its collectors.
            fastrand::seed(seed);
            let (folder, mut rng) = (tempfile::tempdir().unwrap(), Rng::with_seed(seed));
            let world = simulated::block_on(World::start(rng.fork()));
            let collectors = Vec::from([(); 2].map(|()| simulated::block_on(Collector::start(rng.fork()))));
            let base =
                configuration(folder.path(), &collectors) + "MAX_NEGOTIATOR_LOG = 0\nNEGOTIATOR_HISTORY_DAYS = 0\n";
            let settings = read(&base, knobs);
            let (node, log) = (Node::new(settings.cedar.clone()), Log::open(&settings.log).unwrap());
            // While there is just one subscriber, a test on another thread can switch a log line off for all of them.
            let _second = Dispatch::new(tracing_subscriber::registry());
            let _logging = tracing::subscriber::set_default(tracing_subscriber::registry().with(log.clone()));
            let stopping = watch::Sender::new(false);
            let mut stage =
                Self { world, collectors, settings, node, log, running: None, history: None, base, runtime, stopping };
            stage.restart();
            // It comes last, so that it waits for all the others.
            stage.file().lock().set(CANARY, Field::PriorityFactor, 1e5);
            stage.file().save();
            trial(&mut stage, &mut rng)
        })
    }

    pub fn file(&self) -> &Arc<AccountantFile> {
        &self.running.as_ref().unwrap().1
    }

    /// As after a crash: only the file is left.
    pub fn restart(&mut self) {
        self.running = None;
        if let Some(history) = self.history.take() {
            history.end();
        }
        let settings = &self.settings;
        let file = AccountantFile::open(&settings.accountant_file, settings.cycle.fairshare.clone(), time::unix_time());
        let (file, client) = (Arc::new(file.unwrap()), self.node.client());
        let history = History::start(settings.clone()).unwrap();
        // What it reads of earlier jobs must not reach the cycles at a time that differs from run to run.
        history.wait_until_written();
        self.history = Some(history.clone());
        let why_service = WhyService::new(client.clone(), watch::channel(settings.clone()).1, history);
        let _entered = self.runtime.enter();
        let cycles = Cycles::new(
            settings.clone(),
            client,
            file.clone(),
            self.log.clone(),
            why_service,
            self.stopping.subscribe(),
        );
        self.running = Some((cycles, file));
    }

    pub fn read(&self, knobs: &str) -> Arc<Settings> {
        read(&self.base, knobs)
    }

    /// The part of a reconfiguration that waits for the end of a cycle.
    pub fn adopt(&mut self, settings: Arc<Settings>) {
        self.settings = settings.clone();
        for job in [Task::Adopt(settings), Task::ReconfigureAccountant, Task::Disturb] {
            self.perform(job);
        }
    }

    /// Gives each of the present users a ceiling.
    pub fn set_ceilings(&self) {
        let has_none = |user: &&String| self.file().lock().record(user).is_none_or(|record| record.ceiling().is_none());
        for user in self.world.users.iter().filter(has_none) {
            self.file().lock().set(user, Field::Ceiling, CEILING);
            self.file().save();
        }
    }

    /// Lets every collector hear of everything.
    pub fn advertise(&self) {
        self.collectors.iter().for_each(|each| each.update(&self.world.slots(), &self.world.submitters(), 0.0));
    }

    /// Runs a cycle, after which all peers recover.
    pub fn cycle(&mut self) -> Seen {
        self.cycle_of(CycleKind::Regular)
    }

    pub fn cycle_of(&mut self, kind: CycleKind) -> Seen {
        let seen = self.cycle_with_lasting_faults(kind);
        self.collectors.iter().for_each(Collector::recover);
        self.world.schedds.iter().for_each(|schedd| schedd.recover());
        self.wait(Duration::ZERO);
        seen
    }

    pub fn cycle_with_lasting_faults(&mut self, kind: CycleKind) -> Seen {
        let collector_faults = self.collectors.iter().map(|each| locked(&each.state).plan.fault).collect();
        let schedd_faults = self.world.schedds.iter().map(|each| locked(&each.state).plan.fault).collect();
        let began = time::now();
        let start = time::unix_time();
        let finished = self.perform(Task::Cycle { kind, own_ad: Ad::new() });
        let duration = time::since(began);
        self.wait(Duration::ZERO);
        Seen {
            collector_faults,
            schedd_faults,
            finished,
            duration,
            start,
            log: self.take_log(),
            heard: self.world.take_matches(),
        }
    }

    /// Lets time pass, and the peers do all that they can meanwhile.
    pub fn wait(&self, pause: Duration) {
        simulated::block_on(fault::sleep(pause));
    }

    fn perform(&mut self, task: Task) -> Option<Finished> {
        let mut end = None;
        self.running.as_mut().unwrap().0.perform(task, |finished| end = finished.ok());
        end
    }

    fn take_log(&self) -> String {
        self.log.flush();
        let path = self.settings.log.main_path().unwrap();
        let text = std::fs::read_to_string(path).unwrap();
        File::create(path).unwrap();
        text
    }
}

fn read(base: &str, knobs: &str) -> Arc<Settings> {
    let config = Config::from_text(&format!("{base}{knobs}\n")).unwrap();
    Arc::new(config::daemon::read(config, &Options::parse([]).unwrap(), None).unwrap())
}
