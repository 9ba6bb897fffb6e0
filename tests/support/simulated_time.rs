//! Time that stands still while anything can happen, and then jumps to the next deadline.
//!
//! The test's thread runs all tasks itself, whenever it would block, and goes on only once they all wait. So what it
//! sees depends neither on the order of the tasks nor on the machine's load. tokio's paused clock would not do: it knows
//! nothing of a thread that blocks outside the runtime, as a cycle's does.

use std::cell::RefCell;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::oneshot;

/// Where the wall clock starts.
const EPOCH: i64 = 1_800_000_000;
/// A wait that outlasts this would never end.
const LONGEST_WAIT: Duration = Duration::from_hours(24);
/// More turns of the runtime than bytes need to get from a socket to the next call of [`timeout`].
const IDLE_ROUNDS: usize = 3;

thread_local! {
    static CLOCK: RefCell<Option<Clock>> = const { RefCell::new(None) };
}

struct Clock {
    runtime: Rc<Runtime>,
    origin: Instant,
    elapsed: Duration,
    /// The wall clock at `origin`, by its present setting.
    epoch: i64,
    timers: Vec<(Duration, oneshot::Sender<()>)>,
    /// Counts the starts and ends of waits. Each read or write of a socket is one.
    activity: u64,
    echo: (TcpStream, TcpStream),
}

fn with<T>(act: impl FnOnce(&mut Clock) -> T) -> T {
    CLOCK.with_borrow_mut(|clock| act(clock.as_mut().unwrap()))
}

/// Runs `test` in simulated time, on a thread of its own. Tasks must be spawned on the runtime that it is given.
pub fn run<T: Send>(test: impl FnOnce(Handle) -> T + Send) -> T {
    let simulate = || {
        let runtime = Rc::new(Builder::new_current_thread().enable_all().build().unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let echo = (TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0);
        echo.0.set_nodelay(true).unwrap();
        let origin = Instant::now();
        let elapsed = Duration::ZERO;
        let timers = Vec::new();
        CLOCK.set(Some(Clock { runtime: runtime.clone(), origin, elapsed, epoch: EPOCH, timers, activity: 0, echo }));
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| test(runtime.handle().clone())));
        // The tasks must be dropped while the thread's other locals are still there.
        CLOCK.take();
        outcome
    };
    let thread = std::thread::Builder::new().stack_size(64 << 20);
    let outcome = std::thread::scope(|scope| thread.spawn_scoped(scope, simulate).unwrap().join().unwrap());
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Sets the wall clock forward or back.
pub fn step_clock(seconds: i64) {
    with(|clock| clock.epoch += seconds);
}

pub(super) fn is_running() -> bool {
    CLOCK.with_borrow(Option::is_some)
}

pub(super) fn now() -> Instant {
    with(|clock| clock.origin + clock.elapsed)
}

pub(super) fn unix_time() -> i64 {
    with(|clock| clock.epoch + clock.elapsed.as_secs() as i64)
}

pub(super) async fn timeout<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    let (ring, alarm) = oneshot::channel();
    with(|clock| {
        clock.activity += 1;
        clock.timers.push((clock.elapsed.saturating_add(limit), ring));
    });
    let outcome = tokio::select! {
        biased;
        _ = alarm => None,
        outcome = work => Some(outcome),
    };
    with(|clock| clock.activity += 1);
    outcome
}

/// Runs the tasks and lets time pass, until `work` is done and they all wait again.
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    let (runtime, began) = with(|clock| (clock.runtime.clone(), clock.elapsed));
    let pass_time = async {
        loop {
            settle().await;
            with(|clock| clock.jump(began + LONGEST_WAIT));
        }
    };
    runtime.block_on(async {
        let outcome = tokio::select! {
            biased;
            outcome = work => outcome,
            never = pass_time => never,
        };
        settle().await;
        outcome
    })
}

async fn settle() {
    let mut idle = 0;
    while idle < IDLE_ROUNDS {
        let before = with(Clock::drain_loopback);
        tokio::task::yield_now().await;
        idle = if with(|clock| clock.activity) == before { idle + 1 } else { 0 };
    }
}

impl Clock {
    /// The kernel may deliver late, but in order: once this byte is through, so are the earlier ones.
    fn drain_loopback(&mut self) -> u64 {
        self.echo.0.write_all(&[0]).unwrap();
        self.echo.1.read_exact(&mut [0]).unwrap();
        self.activity
    }

    fn jump(&mut self, latest: Duration) {
        self.timers.retain(|(_, ring)| !ring.is_closed());
        let next = self.timers.iter().map(|(deadline, _)| *deadline).min();
        let next = next.filter(|next| *next <= latest).expect("a wait never ends");
        self.elapsed = next;
        for (_, ring) in self.timers.extract_if(.., |(deadline, _)| *deadline == next) {
            let _ = ring.send(());
        }
    }
}
