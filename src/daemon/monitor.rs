//! The process's own use of the machine, for the Negotiator ad and the cycle's statistics.

use std::time::{Duration, Instant};

use classad::Ad;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::{TimeVal, TimeValLike};

use super::statistics::count;
use engine::cycle::{Clock, Spent};
use sys::time::{self, unix_time};

/// How far back the "recent" duty cycle looks: HTCondor's default window for statistics.
const RECENT: Duration = Duration::from_mins(20);

/// The CPU time of all threads so far, in user mode and in the kernel.
fn cpu_times() -> (Duration, Duration) {
    let duration = |time: TimeVal| Duration::from_micros(time.num_microseconds().unsigned_abs());
    let usage = getrusage(UsageWho::RUSAGE_SELF);
    usage.map(|usage| (duration(usage.user_time()), duration(usage.system_time()))).unwrap_or_default()
}

/// The real clock of one cycle.
pub struct Stopwatch {
    start: i64,
    instant: Instant,
    cpu: Duration,
}

impl Stopwatch {
    /// Starts now.
    pub fn new() -> Self {
        Self { start: unix_time(), instant: time::now(), cpu: cpu_times().0 }
    }

    /// Wall and CPU time so far.
    pub fn spent(&self) -> Spent {
        Spent { wall: self.elapsed(), cpu: self.cpu() }
    }
}

impl Clock for Stopwatch {
    fn start(&self) -> i64 {
        self.start
    }

    fn elapsed(&self) -> Duration {
        time::since(self.instant)
    }

    fn cpu(&self) -> Duration {
        cpu_times().0.saturating_sub(self.cpu)
    }
}

/// Keeps the figures that every HTCondor daemon publishes about itself.
pub struct Monitor {
    launched: Instant,
    busy: Duration,
    recent_duty: f64,
    last_cycle_end: Instant,
}

impl Monitor {
    /// For a process that starts now.
    pub fn new() -> Self {
        let now = Instant::now();
        Self { launched: now, busy: Duration::ZERO, recent_duty: 0.0, last_cycle_end: now }
    }

    /// Notes a cycle that has just ended. The duty cycle is the share of time spent in cycles.
    pub fn add_cycle(&mut self, duration: Duration) {
        let period = std::mem::replace(&mut self.last_cycle_end, Instant::now()).elapsed();
        let weight = share(period, self.launched.elapsed().min(RECENT));
        self.recent_duty += weight * (share(duration, period) - self.recent_duty);
        self.busy += duration;
    }

    /// Adds the `MonitorSelf...` attributes and the duty cycles.
    pub fn publish(&self, ad: &mut Ad, security_sessions: usize) {
        let age = self.launched.elapsed();
        let (user, system) = cpu_times();
        ad.set("DaemonCoreDutyCycle", share(self.busy, age));
        ad.set("RecentDaemonCoreDutyCycle", self.recent_duty);
        ad.set("MonitorSelfTime", unix_time());
        ad.set("MonitorSelfAge", count(age.as_secs()));
        ad.set("MonitorSelfCPUUsage", 100.0 * (user + system).div_duration_f64(age.max(Duration::from_secs(1))));
        ad.set("MonitorSelfRegisteredSocketCount", count(open_sockets()));
        ad.set("MonitorSelfSecuritySessions", count(security_sessions));
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        for (name, field) in [("MonitorSelfImageSize", "VmSize:"), ("MonitorSelfResidentSetSize", "VmRSS:")] {
            let line = status.lines().find_map(|line| line.strip_prefix(field));
            if let Some(kibibytes) = line.and_then(|line| line.split_whitespace().next()?.parse::<i64>().ok()) {
                ad.set(name, kibibytes);
            }
        }
    }
}

/// From 0 to 1.
fn share(part: Duration, whole: Duration) -> f64 {
    if part < whole { part.div_duration_f64(whole) } else { 1.0 }
}

fn open_sockets() -> usize {
    let descriptors = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let targets = descriptors.filter_map(|entry| std::fs::read_link(entry.path()).ok());
    targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
}
