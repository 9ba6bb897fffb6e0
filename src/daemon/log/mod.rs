//! NegotiatorLog, MatchLog and the logs of single categories, as a `tracing` layer.
//!
//! `info!`, `warn!` and `error!` write a `D_ALWAYS` line and `debug!` a `D_FULLDEBUG` one. Another category is named as
//! the target, as in `info!(target: "D_MATCH", ...)`, and `debug!` is then its `:2` level.
//!
//! Lines are buffered. A warning is written at once, and anything else within 50 ms.

mod category;
mod file;
mod hold;
mod line;
mod outputs;
mod settings;
mod syslog;
#[cfg(test)]
#[path = "../../../tests/unit/daemon/log/tests.rs"]
mod tests;

use std::cell::Cell;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant, SystemTime};

pub use category::{Category, Fields, Selection};
use foldhash::HashSet;
use hold::HeldLines;
pub use hold::on_behalf_of_the_cycle;
use jiff::tz::TimeZone;
use line::{Kind, Line, since_1970};
use outputs::Outputs;
pub use settings::{Destination, Limit, Output, Settings};
use tracing::subscriber::Interest;
use tracing::{Event, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use sys::lock;

const FLUSH_DELAY: Duration = Duration::from_millis(40);

/// Why logging cannot start or change.
#[derive(Debug, thiserror::Error)]
pub enum LogError {
    /// A log cannot be opened.
    #[error("cannot open the log {}: {cause}", path.display())]
    Open {
        /// Its file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The thread that flushes the logs cannot be started.
    #[error("cannot start the log's thread: {0}")]
    Thread(io::Error),
    /// The process has a `tracing` subscriber already.
    #[error("logging has been started already")]
    Started,
}

/// A handle on the open logs. A line that cannot be written is counted and dropped; it never stops the daemon.
#[derive(Clone)]
pub struct Log(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    /// Signalled when a deadline in the state has come nearer.
    alarm: Condvar,
    /// The bits of the [`Selection`] that some log takes.
    wanted: AtomicU64,
    last_touched: String,
}

struct State {
    outputs: Outputs,
    hold: Option<HeldLines>,
    /// Those of the last hold.
    known_warnings: HashSet<String>,
    /// Set while lines are buffered.
    flush_at: Option<Instant>,
    touch_at: Instant,
    touch_interval: Duration,
}

impl Log {
    /// Opens the logs and sends them the events of all threads. This starts a thread, so it comes after any fork.
    pub fn start(settings: &Settings) -> Result<Self, LogError> {
        let log = Self::open(settings)?;
        let subscriber = tracing_subscriber::registry().with(log.clone());
        tracing::subscriber::set_global_default(subscriber).map_err(|_| LogError::Started)?;
        Ok(log)
    }

    pub(crate) fn open(settings: &Settings) -> Result<Self, LogError> {
        let zone = TimeZone::system();
        let last_touched = last_touched(settings, &zone);
        let outputs = Outputs::open(settings, &zone, true)?;
        let wanted = AtomicU64::new(outputs.selection().0);
        let touch_interval = settings.touch_interval;
        let state = State {
            outputs,
            hold: None,
            known_warnings: HashSet::default(),
            flush_at: None,
            touch_at: Instant::now() + touch_interval,
            touch_interval,
        };
        let shared = Arc::new(Shared { state: Mutex::new(state), alarm: Condvar::new(), wanted, last_touched });
        let weak = Arc::downgrade(&shared);
        std::thread::Builder::new()
            .name("log".into())
            .spawn(move || keep_deadlines(&weak))
            .map_err(LogError::Thread)?;
        Ok(Self(shared))
    }

    /// Reopens the logs, truncating none. On an error the old ones stay in use.
    pub fn reconfigure(&self, settings: &Settings) -> Result<(), LogError> {
        let mut state = self.0.lock();
        state.flush();
        state.outputs = Outputs::open(settings, &TimeZone::system(), false)?;
        state.touch_interval = settings.touch_interval;
        state.touch_at = state.touch_at.min(Instant::now() + settings.touch_interval);
        self.0.wanted.store(state.outputs.selection().0, Ordering::Relaxed);
        drop(state);
        self.0.alarm.notify_one();
        tracing::callsite::rebuild_interest_cache();
        Ok(())
    }

    /// Writes the buffered lines. Those that are being held stay held.
    pub fn flush(&self) {
        self.0.lock().flush();
    }

    /// Holds back the lines of the calling thread until
    /// [`release`](Self::release) or [`discard`](Self::discard). A second thread joins the hold by calling this too.
    ///
    /// A warning is held only if the last hold had the same one. A hold releases itself after 10 seconds or 16 MB.
    pub fn hold(&self) {
        let mut state = self.0.lock();
        let State { hold, known_warnings, .. } = &mut *state;
        hold.get_or_insert_with(|| HeldLines::new(std::mem::take(known_warnings))).join();
        drop(state);
        self.0.alarm.notify_one();
    }

    /// Ends the hold and writes its lines, each with the time at which it was logged.
    pub fn release(&self) {
        self.0.lock().release();
    }

    /// Ends the hold and drops its lines.
    pub fn discard(&self) {
        let mut state = self.0.lock();
        if let Some(hold) = state.hold.take() {
            state.known_warnings = hold.warnings;
        }
    }

    /// When the main log had last changed before it was opened, as the start-up banner words it.
    pub fn last_touched(&self) -> &str {
        &self.0.last_touched
    }

    fn write(&self, kind: Kind, text: &str) {
        let mut state = self.0.lock();
        let line = Line { kind, time: since_1970(SystemTime::now()), text };
        if let Some(hold) = state.hold.as_mut()
            && hold.takes(&line)
        {
            hold.push(line);
            if hold.is_full() {
                state.release();
            }
            return;
        }
        state.outputs.write(line);
        if kind.is_warning() {
            state.flush();
        } else if state.flush_at.is_none() {
            state.flush_at = Some(Instant::now() + FLUSH_DELAY);
            self.0.alarm.notify_one();
        }
    }

    fn wants(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && Selection(self.0.wanted.load(Ordering::Relaxed)).overlaps(Kind::of(metadata).selection())
    }
}

impl<S: Subscriber> Layer<S> for Log {
    /// `tracing` remembers the answer, so a call site that no log takes costs one load.
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if self.wants(metadata) { Interest::always() } else { Interest::never() }
    }

    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        self.wants(metadata)
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        thread_local! {
            static TEXT: Cell<String> = const { Cell::new(String::new()) };
        }
        // A thread that is ending has no buffer any more.
        let mut text = TEXT.try_with(Cell::take).unwrap_or_default();
        text.clear();
        event.record(&mut line::Message(&mut text));
        line::shorten(&mut text);
        line::escape(&mut text);
        self.write(Kind::of(event.metadata()), &text);
        let _ = TEXT.try_with(|buffer| buffer.set(text));
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl State {
    fn flush(&mut self) {
        self.outputs.flush();
        self.flush_at = None;
    }

    fn release(&mut self) {
        if let Some(hold) = self.hold.take() {
            hold.lines().for_each(|line| self.outputs.write(line));
            self.known_warnings = hold.warnings;
            self.flush();
        }
    }

    /// Does what is due, and returns when the next thing is.
    fn attend(&mut self, now: Instant) -> Instant {
        if self.hold.as_ref().is_some_and(|hold| hold.deadline <= now) {
            self.release();
        }
        if self.flush_at.is_some_and(|deadline| deadline <= now) {
            self.flush();
        }
        if self.touch_at <= now {
            self.outputs.touch();
            self.touch_at = now + self.touch_interval;
        }
        let deadlines = self.flush_at.into_iter().chain(self.hold.as_ref().map(|hold| hold.deadline));
        deadlines.fold(self.touch_at, Instant::min)
    }
}

fn keep_deadlines(log: &Weak<Shared>) {
    while let Some(shared) = log.upgrade() {
        let mut state = shared.lock();
        let next = state.attend(Instant::now());
        drop(shared.alarm.wait_timeout(state, next.saturating_duration_since(Instant::now())));
    }
}

fn last_touched(settings: &Settings, zone: &TimeZone) -> String {
    let path = settings.main_path().ok_or_else(|| io::Error::other("the log is not a file"));
    match path.and_then(|path| path.metadata()?.modified()) {
        Ok(time) => line::local_time("%-m/%-d %H:%M:%S", since_1970(time).as_secs(), zone),
        Err(error) => {
            let reason = error.raw_os_error().map(|number| nix::errno::Errno::from_raw(number).desc());
            format!("time unavailable ({})", reason.map_or_else(|| error.to_string(), str::to_owned))
        }
    }
}
