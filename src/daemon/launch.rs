//! From the command line to a running service, and from its end to an exit status.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tracing::error;

use super::account::{self, Account};
use super::service::Service;
use super::source::Source;
use super::systemd::ServiceManager;
use super::{Failure, Options, Status, ad, banner, signals};
use crate::config::{self, Config};
use crate::daemon::log::Log;
use cedar::{self, Inherited, Listen};

/// They only move bytes and serve commands; cycles have threads of their own.
const NETWORK_THREADS: usize = 2;

/// What the parent process has left for us.
pub struct Inheritance {
    /// Where to take commands.
    pub listen: Listen,
    /// The keys shared with condor_master and its other daemons.
    pub sessions: Option<String>,
    /// Who waits to hear that we are ready.
    pub manager: ServiceManager,
}

/// Does what `options` ask. The error is one that no log could take.
pub fn launch(options: Options) -> Result<Status, Failure> {
    if options.version {
        writeln!(io::stdout(), "{}\n{}", cedar::VERSION, ad::platform()).map_err(Status::Refused.because())?;
        return Ok(Status::Stopped);
    }
    let inheritance = Inheritance::take(&options).map_err(Status::Refused.because())?;
    let mut source = Source::new(options);
    let mut config = source.load().map_err(Status::Refused.because())?;
    if let Some(pid_file) = &source.options.kill {
        enter_log_folder(&config);
        return stop_other(pid_file).map(|()| Status::Stopped);
    }
    signals::block().map_err(Status::Fatal.because())?;
    allow_many_connections();
    source.personal_user = settle_account(&config)?;
    if source.options.background && !source.options.log_to_terminal {
        sys::detach().map_err(Status::Fatal.because())?;
    }
    if source.options.private_folders {
        config = with_private_folders(&mut source, &config)?;
    }
    let log_settings = config::daemon::read_log(&config, &source.options).map_err(Status::NoLog.because())?;
    let log = Log::start(&log_settings).map_err(Status::NoLog.because())?;
    log_panics(log.clone());
    enter_log_folder(&config);
    banner::starting(&config, &log, &log_settings);

    let outcome = serve(source, config, inheritance, &log).inspect_err(|failure| error!("ERROR: {failure}"));
    banner::exiting(outcome.as_ref().map_or_else(|failure| failure.status, |status| *status));
    log.flush();
    outcome
}

fn serve(source: Source, config: Config, inheritance: Inheritance, log: &Log) -> Result<Status, Failure> {
    let settings = source.settings(config).map_err(Status::Fatal.because())?;
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(NETWORK_THREADS).thread_name("network").enable_all();
    let runtime = builder.build().map_err(Status::Fatal.because())?;
    let outcome =
        runtime.block_on(async { Service::start(source, settings, inheritance, log.clone()).await?.run().await });
    // A cycle that a fast shutdown has cut short may still be using the runtime.
    std::mem::forget(runtime);
    outcome
}

impl Inheritance {
    /// Takes the variables out of the environment, where a configuration's `include command` would find them.
    fn take(options: &Options) -> Result<Self, Box<dyn std::error::Error>> {
        let text = |name| Ok::<_, io::Error>(sys::take_variable(name)?.and_then(|text| text.into_string().ok()));
        let inherited = text("CONDOR_INHERIT")?.filter(|text| !text.is_empty());
        let listen = Listen {
            inherited: inherited.as_deref().map(Inherited::parse).transpose()?,
            port: options.port,
            sock: options.shared_port_id.clone(),
            cookie: text("CONDOR_PRIVATE_SHARED_PORT_COOKIE")?,
        };
        // Under condor_master the service is the master, and so the notifying is its business.
        let socket: Option<OsString> = sys::take_variable("NOTIFY_SOCKET")?.filter(|_| inherited.is_none());
        let manager = socket.as_deref().map(ServiceManager::at).transpose()?.unwrap_or_default();
        Ok(Self { listen, sessions: text("CONDOR_PRIVATE_INHERIT")?, manager })
    }
}

/// Leaves root, and returns the user's name if this is a personal daemon.
fn settle_account(config: &Config) -> Result<Option<String>, Failure> {
    let knob = config.string("CONDOR_IDS").map_err(Status::Refused.because())?;
    let ids = std::env::var("CONDOR_IDS").ok().or(knob);
    let account = Account::find(ids.as_deref()).map_err(Status::Refused.because())?;
    account::leave_root(account).map_err(Status::Refused.because())?;
    Ok(account::personal_user(account))
}

/// The usual limit of 1024 open files is too few for a connection to each schedd of a large pool.
fn allow_many_connections() {
    if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
    }
}

/// That is where a core file belongs, and where a relative pid file is. A daemon that logs elsewhere may lack it.
fn enter_log_folder(config: &Config) {
    if let Ok(Some(folder)) = config.string("LOG")
        && Path::new(&folder).is_absolute()
    {
        let _ = std::env::set_current_dir(folder);
    }
}

/// `-d`.
fn with_private_folders(source: &mut Source, config: &Config) -> Result<Config, Failure> {
    for knob in ["LOG", "SPOOL"] {
        let name = format!("$({knob}).$(IP_ADDRESS)-{}", std::process::id());
        let folder = config.expand(&name).map_err(Status::Refused.because())?;
        std::fs::create_dir_all(&folder)
            .map_err(|error| Status::Refused.because()(format!("cannot create {folder}: {error}")))?;
        source.fix(knob, folder);
    }
    source.load().map_err(Status::Refused.because())
}

/// `-k`.
fn stop_other(pid_file: &Path) -> Result<(), Failure> {
    let failure = |cause: &dyn std::fmt::Display| Status::Refused.because()(format!("{}: {cause}", pid_file.display()));
    let text = std::fs::read_to_string(pid_file).map_err(|error| failure(&error))?;
    let number = text.trim().parse().ok().filter(|number| *number > 1);
    let pid = Pid::from_raw(number.ok_or_else(|| failure(&"it holds no process id"))?);
    kill(pid, Signal::SIGTERM).map_err(|error| failure(&format!("cannot signal process {pid}: {error}")))?;
    while kill(pid, None).is_ok() {
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}

/// Under condor_master standard error leads nowhere.
fn log_panics(log: Log) {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        usual(panic);
        log.release();
        error!("ERROR: {panic}");
        log.flush();
    }));
}
