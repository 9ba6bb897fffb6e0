//! Days in the life of a pool where much goes wrong. The seed decides everything, so it replays a failure.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use super::claims::{Bounds, Claims, Fate};
use super::fault::{BREAKING, Fault, Plan};
use super::invariants::{self, EarlierMatch, Verdict};
use super::stage::{Seen, Stage};
use super::world::SCHEDDS;
use super::{history, locked, seeds, variable};
use crate::daemon::Settings;
use crate::daemon::schedule::CycleKind;
use engine::fairshare::Field;
use sys::time::{self, simulated};

const DAY: Duration = Duration::from_hours(24);
/// Seconds between cycles. The long ones are there to make the days pass.
const PAUSES: [u64; 10] = [0, 1, 1, 2, 4, 8, 20, 60, 300, 3600];
/// A cycle that follows sooner is an extra one.
const STOCK_CYCLE_DELAY: u64 = 20;

const ALWAYS: &str = "NEGOTIATOR_RESOURCE_REQUEST_LIST_SIZE = 5\nNEGOTIATOR_HISTORY_DAYS = 400";
/// A reconfiguration takes each of these, or leaves it, at random.
const KNOBS: &[&str] = &[
    "NEGOTIATOR_CONSIDER_PREEMPTION = false",
    "PREEMPTION_REQUIREMENTS = RemoteUserPrio > 1.2 * SubmitterUserPrio",
    "NEGOTIATOR_PREFETCH_REQUESTS = false",
    "NEGOTIATOR_RESOURCE_REQUEST_LIST_SIZE = 2",
    "NEGOTIATOR_TIMEOUT = 20",
    "NEGOTIATOR_SOCKET_CACHE_SIZE = 1",
    "NEGOTIATOR_INCREMENTAL_FETCH = false",
    "NEGOTIATOR_QUIET_INTERVAL = 300",
    "NEGOTIATOR_EXPLAIN_REJECTIONS = true",
    "NEGOTIATOR_WAKE_TIMEOUT = 100",
    "NEGOTIATOR_MAX_WAKES = 1",
    "NEGOTIATOR_PREFER_ONLINE = true",
    "NEGOTIATOR_RESERVE_AFTER = 60\nNEGOTIATOR_RESERVE_FRACTION = 1",
    "NEGOTIATOR_EXACT_SHARES = true",
    "HAD_USE_PRIMARY = true",
    "PRIORITY_HALFLIFE = 600",
    "GROUP_NAMES = a b canary\nGROUP_QUOTA_DYNAMIC_a = 0.5\nGROUP_QUOTA_b = 3\nGROUP_QUOTA_canary = 1\n\
     GROUP_ACCEPT_SURPLUS = true",
    "GROUP_ACCEPT_SURPLUS_b = false",
];

/// How often each thing has happened.
type Tally = BTreeMap<String, usize>;

struct Life<'a> {
    stage: &'a mut Stage,
    rng: &'a mut Rng,
    tally: &'a mut Tally,
    /// Of the coming cycle.
    events: Vec<String>,
    /// Cycles still to come in which nothing happens, so that they can be quiet.
    lull: u8,
    claims: Claims,
    earlier_matches: Vec<EarlierMatch>,
}

/// Gives a line on each cycle.
fn live(seed: u64, length: Duration, tally: &mut Tally) -> Vec<String> {
    Stage::run(seed, ALWAYS, |stage, rng| {
        let claims = Claims::default();
        let mut life = Life { stage, rng, tally, events: Vec::new(), lull: 0, claims, earlier_matches: Vec::new() };
        let began = time::now();
        let mut story = Vec::new();
        while time::since(began) < length {
            let (seen, verdict) = life.cycle();
            let (cycle, events) = (story.len() + 1, std::mem::take(&mut life.events));
            if let Err(complaint) = verdict {
                panic!("{}\nSIMULATION_SEED={seed}, cycle {cycle}, with {events:?}: {complaint}", seen.log);
            }
            let accountant = life.stage.file().lock();
            let priorities: Vec<_> = accountant.records().map(|(_, record)| record.real_priority()).collect();
            story.push(format!("{cycle}: {events:?} {:?} {:?} {priorities:?}", seen.duration, seen.heard));
        }
        for (fate, matches) in std::mem::take(&mut life.claims.fates) {
            life.count(&format!("claims {fate:?}"), matches);
        }
        story
    })
}

impl Life<'_> {
    fn cycle(&mut self) -> (Seen, Verdict) {
        let mut kind = CycleKind::Regular;
        if self.lull > 0 {
            self.lull -= 1;
            self.claims.arrive(time::now(), &mut self.stage.world);
            self.stage.advertise();
        } else {
            self.lull = if self.happens(25, "lulls") { 4 } else { 0 };
            let pause = self.rng.choice(PAUSES).unwrap();
            if pause < STOCK_CYCLE_DELAY {
                kind = CycleKind::Extra;
            }
            self.stage.wait(Duration::from_secs(pause));
            self.between_cycles();
            self.plan_faults();
        }
        let (settings, deleted) = self.plan_meddling();
        let bounds = Bounds::of(&self.stage.settings, &self.stage.file().lock());
        let shows_the_pool = self.collectors_show_the_pool();
        let start = time::now();
        let seen = self.stage.cycle_of(kind);
        self.claims.take(&seen.heard, time::now(), self.rng);
        // A schedd that the cycle did not call has kept its event.
        let late: Vec<_> =
            self.stage.world.schedds.iter().filter_map(|each| locked(&each.state).meanwhile.take()).collect();
        late.into_iter().for_each(|event| event());
        let mut verdict = invariants::check(self.stage, &seen, deleted.as_deref(), &mut self.earlier_matches);
        verdict = verdict.and(history::check(self.stage, &seen));
        if shows_the_pool {
            self.count("cycles whose limits were checked", 1);
            verdict = verdict.and(self.claims.check(&self.stage.world, &bounds, start));
        }
        settings.into_iter().for_each(|settings| self.stage.adopt(settings));
        self.count("cycles", 1);
        for kind in invariants::NOTES {
            let has_notes = !self.stage.file().lock().notes(kind).is_empty();
            self.count(&format!("cycles with a {kind} in the file"), has_notes.into());
        }
        self.count("quiet cycles", seen.finished.iter().filter(|finished| !finished.is_news).count());
        self.count("matches", seen.heard.iter().flatten().count());
        (seen, verdict)
    }

    /// No negotiator can keep a limit if its collector has lost the claims that count towards it.
    fn collectors_show_the_pool(&self) -> bool {
        let slots: BTreeMap<_, _> =
            self.stage.world.slots().into_iter().map(|slot| (slot.name.clone(), slot)).collect();
        let mut states = self.stage.collectors.iter().map(|collector| locked(&collector.state));
        states.all(|state| state.shown == slots && state.plan.fault != Some(Fault::Garbles))
    }

    fn between_cycles(&mut self) {
        self.claims.arrive(time::now(), &mut self.stage.world);
        if self.happens(20, "clock steps") {
            // Matches are timed by that clock, so a step forward ends their time.
            self.claims.all_arrive(time::now(), &mut self.stage.world);
            self.claims.forget_recent_matches();
            let size = self.rng.choice([1, 100, 10_000, 1_000_000]).unwrap();
            simulated::step_clock(self.rng.i64(-size..=size));
        }
        if self.happens(40, "negotiator crashes") {
            self.stage.restart();
            for made in &mut self.earlier_matches {
                made.note_restart(self.stage);
            }
        }
        self.stage.world.step();
        self.stage.set_ceilings();
        self.stage.world.feed_canary();
        let (slots, mut submitters) = (self.stage.world.slots(), self.stage.world.submitters());
        if self.happens(10, "schedd refuses") {
            submitters.push(self.stage.world.stranded_submitter());
        }
        for collector in self.stage.collectors.clone() {
            if self.happens(25, "collector restarts") {
                collector.restart();
            }
            let loss = if self.happens(6, "collector lags") { self.rng.choice([0.3, 1.0]).unwrap() } else { 0.0 };
            collector.update(&slots, &submitters, loss);
        }
    }

    fn plan_faults(&mut self) {
        for collector in self.stage.collectors.clone() {
            locked(&collector.state).plan = self.plan("collector", &[Fault::Crawls, Fault::Garbles], 3);
        }
        for schedd in self.stage.world.schedds.clone().into_iter().take(SCHEDDS) {
            let others = [Fault::Crawls, Fault::Garbles, Fault::Repeats, Fault::Raves];
            locked(&schedd.state).plan = self.plan("schedd", &others, 8);
        }
    }

    fn plan(&mut self, peer: &str, others: &[Fault], messages: usize) -> Plan {
        if self.rng.u8(..6) > 0 {
            return Plan::default();
        }
        let fault = self.rng.choice([&BREAKING, others].concat()).unwrap();
        self.note(&format!("{peer} {fault:?}").to_lowercase());
        Plan { fault: Some(fault), after: self.rng.usize(..messages) }
    }

    /// Has an administrator reconfigure the daemon, and change the accounts, while the cycle talks to a schedd.
    fn plan_meddling(&mut self) -> (Option<Arc<Settings>>, Option<String>) {
        let settings = self.happens(10, "reconfigurations").then(|| {
            let knobs: Vec<_> = KNOBS.iter().copied().filter(|_| self.rng.u8(..3) == 0).collect();
            self.events.push(knobs.join("; "));
            self.stage.read(&format!("{ALWAYS}\n{}", knobs.join("\n")))
        });
        let user = self.rng.choice(&self.stage.world.users).unwrap().clone();
        let factor = self.happens(10, "factors set").then(|| f64::from(self.rng.u32(1..10_000)));
        let departed = self.happens(8, "users deleted").then(|| self.stage.world.departed.pop_front());
        let deleted = departed.map(|departed| departed.unwrap_or_else(|| user.clone()));
        let (node, log, file) = (self.stage.node.clone(), self.stage.log.clone(), self.stage.file().clone());
        let outcome = (settings.clone(), deleted.clone());
        let event = move || {
            if let Some(settings) = settings {
                log.reconfigure(&settings.log).unwrap();
                node.reconfigure(settings.cedar.clone());
            }
            factor.into_iter().for_each(|factor| file.lock().set(&user, Field::PriorityFactor, factor));
            deleted.iter().for_each(|name| file.lock().delete(name));
            if factor.is_some() || deleted.is_some() {
                file.save();
            }
        };
        locked(&self.stage.world.schedds[self.rng.usize(..=SCHEDDS)].state).meanwhile = Some(Box::new(event));
        outcome
    }

    fn happens(&mut self, once_in: u8, event: &str) -> bool {
        let happens = self.rng.u8(..once_in) == 0;
        if happens {
            self.note(event);
        }
        happens
    }

    fn note(&mut self, event: &str) {
        self.count(event, 1);
        self.events.push(event.into());
    }

    fn count(&mut self, what: &str, more: usize) {
        *self.tally.entry(what.into()).or_default() += more;
    }
}

#[test]
fn the_invariants_hold_whatever_happens() {
    let (length, mut tally) = (DAY * variable("SIMULATION_DAYS").unwrap_or(1) as u32, Tally::new());
    seeds().for_each(|seed| drop(live(seed, length, &mut tally)));
    println!("{tally:#?}");
    assert!(tally["matches"] > tally["cycles"], "the pool hardly works");
    assert!(tally["cycles whose limits were checked"] > tally["cycles"] / 2);
    assert!([Fate::Refused, Fate::Dropped].iter().all(|fate| tally.contains_key(&format!("claims {fate:?}"))));
}

#[test]
fn a_failed_write_is_made_good_after_a_quiet_cycle() {
    Stage::run(1, "NEGOTIATOR_QUIET_INTERVAL = 300", |stage, _| {
        let path = stage.settings.accountant_file.path.clone();
        stage.cycle();
        // Nothing can take the place of a folder.
        std::fs::remove_file(&path).and_then(|()| std::fs::create_dir(&path)).unwrap();
        stage.file().lock().set("ann@pool", Field::Floor, 7.0);
        stage.file().save();
        assert!(stage.cycle().log.contains("Cannot write the accountant's file"));
        assert!(!stage.cycle().log.contains("accountant's file"));
        std::fs::remove_dir(&path).unwrap();
        assert!(!stage.cycle().finished.unwrap().is_news);
        assert!(std::fs::read_to_string(&path).unwrap().contains("ann@pool Floor 7"));
    });
}

#[test]
fn a_seed_tells_the_same_story_each_time() {
    let story = |seed, length| live(seed, length, &mut Tally::new());
    let (seed, length) = (variable("SIMULATION_SEED").unwrap_or(7), variable("SIMULATION_DAYS"));
    let length = length.map_or(DAY / 4, |days| DAY * days as u32);
    let (first, again) = (story(seed, length), story(seed, length));
    first.iter().zip(&again).for_each(|(first, again)| assert_eq!(first, again));
    assert_eq!(first.len(), again.len());
    assert!(!first.starts_with(&story(seed + 1, DAY / 48)));
}
