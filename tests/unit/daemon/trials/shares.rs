//! A day of the same work at stock's pace and with prompt cycles, timed by the daemon's own schedule.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::fault::{Fault, Plan};
use super::locked;
use super::schedd::{Cluster, Heard};
use super::stage::Stage;
use crate::daemon::schedule::{CycleKind, Outlook, Schedule};
use crate::daemon::worker::Finished;
use engine::fairshare::Field;
use sys::time;

const DAY: Duration = Duration::from_hours(24);
const SLOTS: usize = 20;
/// From a match until the collector shows its claim.
const CLAIM_TIME: Duration = Duration::from_secs(1);
const SLOW_SCHEDD: usize = 0;

const KNOBS: &str = "
NEGOTIATOR_DEBUG =
GROUP_NAMES = a b
GROUP_QUOTA_DYNAMIC_a = 0.6
GROUP_QUOTA_DYNAMIC_b = 0.4
GROUP_ACCEPT_SURPLUS = true
PRIORITY_HALFLIFE = 7200
";

/// Somebody who always has idle jobs.
struct User {
    name: &'static str,
    schedd: usize,
    priority_factor: f64,
    mean_run_minutes: u64,
}

const USERS: [User; 5] = [
    User { name: "a.slow@pool", schedd: SLOW_SCHEDD, priority_factor: 1000.0, mean_run_minutes: 60 },
    User { name: "a.quick@pool", schedd: 1, priority_factor: 1000.0, mean_run_minutes: 60 },
    User { name: "a.brief@pool", schedd: 2, priority_factor: 2000.0, mean_run_minutes: 30 },
    User { name: "b.slow@pool", schedd: SLOW_SCHEDD, priority_factor: 1000.0, mean_run_minutes: 120 },
    User { name: "b.quick@pool", schedd: 2, priority_factor: 3000.0, mean_run_minutes: 60 },
];

enum Event {
    Claim(Heard),
    JobEnd(Heard),
}

/// What the users have had of a pool.
#[derive(Debug, Default)]
struct Day {
    slot_seconds: BTreeMap<String, f64>,
    extra_cycles: usize,
}

impl Day {
    fn percent(&self, user: &str) -> f64 {
        100.0 * self.slot_seconds.get(user).unwrap_or(&0.0) / self.slot_seconds.values().sum::<f64>()
    }

    /// The most by which a user's share differs, in points.
    fn distance(&self, other: &Self) -> f64 {
        USERS.iter().map(|user| (self.percent(user.name) - other.percent(user.name)).abs()).fold(0.0, f64::max)
    }
}

struct Pool<'a> {
    stage: &'a mut Stage,
    rng: &'a mut Rng,
    events: Vec<(Instant, Event)>,
    end: Instant,
    /// In each hour, for how long the slow schedd is far slower still.
    crawling_minutes: u64,
    day: Day,
}

impl Pool<'_> {
    /// Returns whether any was due.
    fn let_events_happen(&mut self) -> bool {
        let due: Vec<_> = self.events.extract_if(.., |(time, _)| *time <= time::now()).collect();
        for (time, event) in &due {
            match event {
                Event::Claim(heard) => self.start_job(heard, *time),
                Event::JobEnd(heard) => self.stage.world.release(heard),
            }
        }
        !due.is_empty()
    }

    fn start_job(&mut self, heard: &Heard, start: Instant) {
        self.stage.world.claim(heard);
        let mean = USERS.iter().find(|user| user.name == heard.user).unwrap().mean_run_minutes * 60;
        let end = self.end.min(start + Duration::from_secs(self.rng.u64(mean / 2..=mean * 3 / 2)));
        *self.day.slot_seconds.entry(heard.user.clone()).or_default() += (end - start).as_secs_f64();
        self.events.push((end, Event::JobEnd(heard.clone())));
    }

    fn cycle(&mut self, kind: CycleKind) -> Finished {
        let minute = (self.end - time::now().min(self.end)).as_secs() / 60 % 60;
        let fault = if minute < self.crawling_minutes { Fault::Crawls } else { Fault::Lags };
        locked(&self.stage.world.schedds[SLOW_SCHEDD].state).plan = Plan { fault: Some(fault), after: 0 };
        self.stage.advertise();
        let seen = self.stage.cycle_with_lasting_faults(kind);
        let claims = seen.heard.into_iter().flatten().map(|heard| (time::now() + CLAIM_TIME, Event::Claim(heard)));
        self.events.extend(claims);
        self.day.extra_cycles += usize::from(kind == CycleKind::Extra);
        seen.finished.unwrap()
    }
}

fn live(knobs: &str, length: Duration, crawling_minutes: u64) -> Day {
    Stage::run(1, &format!("{KNOBS}{knobs}"), |stage, rng| {
        stage.world.replace_machines_by_static_slots(SLOTS);
        for user in &USERS {
            let jobs = Cluster { id: 1, jobs: 1000, lines: vec!["Requirements = true".into()] };
            locked(&stage.world.schedds[user.schedd].state).queues.insert(user.name.into(), vec![jobs]);
            stage.file().lock().set(user.name, Field::PriorityFactor, user.priority_factor);
        }
        let pauses = stage.settings.pauses;
        let mut schedule = Schedule::new(time::now());
        let mut pool =
            Pool { stage, rng, events: Vec::new(), end: time::now() + length, crawling_minutes, day: Day::default() };
        let mut outlook = Outlook::default();
        while time::now() < pool.end {
            let due = schedule.due(&pauses).unwrap();
            pool.stage.wait(due.saturating_duration_since(time::now()));
            let has_changed = pool.let_events_happen() || outlook.has_pending_matches || pool.events.len() < SLOTS;
            let kind = schedule.start(time::now(), &pauses);
            // A cycle in a full pool that has not changed would only cost the test time.
            let mut was_logged = false;
            if has_changed {
                let finished = pool.cycle(kind);
                outlook = finished.outlook;
                was_logged = finished.is_news;
            }
            schedule.finish(time::now(), outlook, was_logged, &pauses);
        }
        pool.day
    })
}

#[test]
fn a_days_shares_are_within_two_points_of_those_at_stocks_pace() {
    let stock = live("NEGOTIATOR_PROMPT_CYCLES = false", DAY, 5);
    let prompt = live("", DAY, 5);
    for user in &USERS {
        println!(
            "{}: {:.1}% at stock's pace, and {:.1}%",
            user.name,
            stock.percent(user.name),
            prompt.percent(user.name)
        );
    }
    println!("{} extra cycles", prompt.extra_cycles);
    assert!(stock.extra_cycles == 0 && prompt.extra_cycles > 300, "{stock:?} {prompt:?}");
    assert!(stock.distance(&prompt) <= 2.0, "{stock:?} {prompt:?}");
    let hasty = live("NEGOTIATOR_TIMEOUT = 1", Duration::from_mins(1), 60);
    assert!(stock.distance(&hasty) > 2.0, "not waiting for the slow schedd goes unnoticed: {hasty:?}");
}
