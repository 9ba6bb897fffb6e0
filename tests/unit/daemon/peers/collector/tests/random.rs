//! Whatever happens to a pool, a long-lived negotiator sees and decides what a fresh one does.

use std::sync::Mutex;

use classad::Ad;
use fastrand::Rng;

use super::model::{Model, ad};
use super::{WHOLE, claim, now, slot};
use crate::config::{self, Config};
use crate::daemon::peers::collector::holdings::Holdings;
use crate::daemon::peers::collector::mirror::{Mirror, Source};
use crate::daemon::peers::collector::pass::Pass;
use crate::daemon::peers::collector::query::Selection;
use crate::daemon::peers::collector::scope::Scope;
use engine::cycle::{
    self, ClaimedSlots, CycleInput, Delivery, Negotiator, Queue, ScheddFailed, Schedds, SlotSource, Stopped,
    WidenedSlot,
};
use engine::fairshare::Accountant;
use engine::pool::{Match, Rejection, Request, Snapshot};

const NAMES: usize = 24;

/// A pool and its history of accidents.
struct World {
    rng: Rng,
    model: Model,
    sequence: i64,
    /// What the fetcher would ask for next.
    scope: Scope,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let model = Model::new(1000, rng.u8(..4) == 0);
        let mut world = Self { rng, model, sequence: 0, scope: Scope::Changes };
        world.fill();
        world
    }

    fn fill(&mut self) {
        (0..NAMES).for_each(|n| self.advertise(n));
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.rng.usize(..choices.len())]
    }

    /// Slot 1 shares its name with slot 0 on another host, slot 2 differs from it in case, slot 3's is odd,
    /// and slot 4's is that of a dynamic slot.
    fn identity(n: usize) -> Ad {
        let name =
            ["s0", "s0", "S0", "s 3", "s4_1@h"].get(n).map_or_else(|| format!("s{n}"), |name| (*name).to_owned());
        let address = format!(r#""<10.0.0.{n}:1>""#);
        let mut identity = ad(&format!("MyAddress = {address}; StartdIpAddr = {address}"));
        identity.set("Name", name);
        identity
    }

    fn advertise(&mut self, n: usize) {
        self.sequence += 1;
        let state = self.pick(&[
            "",
            "",
            "Offline = true",
            "PartitionableSlot = true; MachineResources = \"Cpus Memory\"; ConsumptionCpus = 1; ConsumptionMemory = TARGET.RequestMemory",
            r#"State = "Claimed"; RemoteUser = "u0@pool"; CurrentRank = 0.0"#,
            r#"State = "Claimed"; RemoteUser = "u2@pool"; CurrentRank = 1; DynamicSlot = true; PslotRollupInformation = true"#,
            r#"State = "Claimed"; CurrentRank = 0.0"#,
            r#"State = "Claimed"; RemoteUser = "u1@pool"; CurrentRank = 0.0; Rank = TARGET.RequestMemory > 2"#,
        ]);
        let start = self.pick(&["true", "time() < Retire", "time() + TARGET.Hours > Retire", "CurrentTime % 7 < 4"]);
        let (memory, cpus, retire) = (self.rng.i64(1..9), self.rng.i64(1..4), self.model.clock + self.rng.i64(-5..20));
        let sizes = format!("Memory = {memory}; Cpus = {cpus}; SlotWeight = Cpus; Retire = {retire}; Rank = 0.0");
        let mut public =
            slot("", &format!("{sizes}; Start = {start}; Requirements = Start; Feature{} = true; {state}", n % 7));
        Self::identity(n).iter().for_each(|attribute| public.insert(attribute.clone()));
        match n % 4 {
            0 => {}
            // A file that is edited and advertised again. Only the collector's own count gives it away.
            1 if !self.model.counts_nothing => {
                public.set("LastHeardFrom", 900 + 100 * (n as i64 % 3));
                public.set("UpdateSequenceNumber", 5);
            }
            _ => public.set("UpdateSequenceNumber", self.sequence),
        }
        let mut private = claim(&format!("id{}", self.sequence));
        if public.get("ConsumptionCpus").is_some() {
            private.set("ClaimIdList", format!("a{0} b{0}", self.sequence));
        }
        if self.rng.u8(..10) == 0 {
            self.model.update_public_ad(public);
        } else {
            self.model.update(public, private);
        }
    }

    fn merge(&mut self, n: usize, changes: &str) {
        let mut merged = Self::identity(n);
        ad(changes).iter().for_each(|attribute| merged.insert(attribute.clone()));
        self.model.merge(&merged);
    }

    fn let_something_happen(&mut self) {
        let n = self.rng.usize(..NAMES);
        let is_offline = self.model.held(&Self::identity(n)).is_some_and(|held| held.boolean("Offline") == Some(true));
        match self.rng.u8(..40) {
            0..20 => self.advertise(n),
            20..24 => self.model.invalidate(&Self::identity(n)),
            24..30 if is_offline => {
                let changes = format!("Memory = {}; Offline = {}", self.rng.u8(1..9), self.rng.bool());
                self.merge(n, &changes);
            }
            24..26 => self.merge(n, "Offline = true"),
            26 => self.merge(n, "Absent = true"),
            27 if self.scope != Scope::Everything => {
                self.model.expire_private_ad(&Self::identity(n));
                self.scope = Scope::ChangesAndClaims;
            }
            27..36 => self.model.clock += self.rng.i64(0..4),
            36..39 => self.model.clock += self.rng.i64(-9..9),
            _ => {
                self.model.restart();
                self.scope = Scope::Everything;
                self.fill();
            }
        }
    }

    /// What the fetcher does, once it knows whether the collector is the same process.
    fn fetch(&mut self, mirror: &mut Mirror, selection: &Selection) -> Snapshot {
        let scope = std::mem::replace(&mut self.scope, Scope::Changes);
        if self.rng.u8(..10) == 0 {
            self.model.breaks_at = Some(self.model.answers.len() + self.rng.usize(..2));
            let _ = now(mirror.fetch(&mut self.model, selection, scope));
            self.model.breaks_at = None;
        }
        now(mirror.fetch(&mut self.model, selection, scope)).unwrap()
    }

    /// In the one query that needs no piecing together.
    fn fetch_afresh(&mut self, selection: &Selection) -> Snapshot {
        let mut holdings = Holdings::default();
        let mut pass = Pass::new(&mut holdings, selection);
        now(self.model.ask(&selection.everything(), |lines| pass.take_from_everything(lines))).unwrap();
        pass.finish()
    }

    fn constraint(&mut self) -> Option<String> {
        Some(self.pick(&["", "", "Memory > 2", "time() < Retire"]).to_owned()).filter(|text| !text.is_empty())
    }
}

fn describe(snapshot: &Snapshot) -> Vec<String> {
    let describe_slot = |each: &engine::pool::PoolSlot| {
        let mut lines: Vec<_> = each.slot.ad().iter().map(|line| String::from_utf8_lossy(line.line())).collect();
        lines.sort();
        let claim =
            each.claims.as_ref().and_then(|claims| claims.nth(0)).map(|id| String::from_utf8_lossy(id.expose()));
        format!("{lines:?} {claim:?}")
    };
    snapshot.slots.iter().map(describe_slot).collect()
}

#[test]
fn the_mirror_equals_a_fresh_fetch() {
    let (mut slots, mut shared) = (0, 0);
    for seed in 0..30 {
        let (mut world, mut mirror, mut selection) = (World::new(seed), Mirror::default(), WHOLE);
        selection.with_claims = seed % 8 != 0;
        let mut last = Snapshot::default();
        for cycle in 0..25 {
            (0..world.rng.u8(..6)).for_each(|_| world.let_something_happen());
            if world.rng.u8(..10) == 0 {
                selection.slots = world.constraint();
                selection.claimed = if world.rng.bool() { ClaimedSlots::Whole } else { ClaimedSlots::Accounting };
            } else if selection.claimed == ClaimedSlots::Accounting && world.rng.u8(..5) == 0 {
                selection.claimed =
                    Negotiator::default().claimed_slots(&config::cycle::read(&Config::from_text("").unwrap()).unwrap());
                selection.brief_rolled_up_slots = world.rng.bool();
            }
            let mirrored = world.fetch(&mut mirror, &selection);
            assert_eq!(describe(&mirrored), describe(&world.fetch_afresh(&selection)), "seed {seed}, cycle {cycle}");
            slots += mirrored.slots.len();
            shared += super::kept(&last, &mirrored);
            last = mirrored;
        }
    }
    assert!(shared * 2 > slots, "only {shared} of {slots} slots were kept");
}

/// Every submitter has the same requests. What is decided is written down, with the claim ids.
#[derive(Default)]
struct Recorder {
    requests: Vec<Request>,
    next: usize,
    decisions: Vec<String>,
}

impl Schedds for Recorder {
    fn begin_cycle(&mut self, significant_attributes: &str) {
        self.decisions.push(significant_attributes.to_owned());
    }

    fn prefetch(&mut self, _: &[Queue<'_>]) {}

    fn begin_turn(&mut self, queue: &Queue<'_>) -> Result<(), ScheddFailed> {
        self.decisions.push(queue.submitter.name.clone());
        self.next = 0;
        Ok(())
    }

    fn next_request(&mut self) -> Result<Option<Request>, ScheddFailed> {
        self.next += 1;
        Ok(self.requests.get(self.next - 1).cloned())
    }

    fn send_match(&mut self, request: &Request, made: &Match) -> Result<Delivery, ScheddFailed> {
        let claim = made.claim.as_ref().map(|id| String::from_utf8_lossy(id.expose()));
        self.decisions.push(format!(
            "match {} {} {claim:?} {:?}",
            request.cluster,
            made.slot.name(),
            made.ad.integer("Memory")
        ));
        Ok(Delivery::Sent)
    }

    fn send_rejection(&mut self, request: &Request, rejection: &Rejection) -> Result<(), ScheddFailed> {
        self.decisions.push(format!("reject {} {rejection}", request.cluster));
        Ok(())
    }

    fn end_turn(&mut self) {}
}

impl World {
    fn settings(&mut self) -> cycle::Settings {
        let policy = self.pick(&[
            "",
            "",
            "ALLOW_PSLOT_PREEMPTION = true",
            "NEGOTIATOR_CONSIDER_PREEMPTION = false",
            "PREEMPTION_REQUIREMENTS = Memory > 4",
        ]);
        let rank =
            self.pick(&["", "NEGOTIATOR_PRE_JOB_RANK = Memory", "NEGOTIATOR_PRE_JOB_RANK = Retire > time() + 5"]);
        config::cycle::read(
            &Config::from_text(&format!("NEGOTIATOR_PENDING_MATCH_TIMEOUT = 0\n{policy}\n{rank}")).unwrap(),
        )
        .unwrap()
    }

    fn requests(&mut self) -> Vec<Request> {
        let request = |cluster| {
            let (count, memory, hours) = (self.rng.u8(1..4), self.rng.u8(1..10), self.rng.u8(..20));
            let identity = format!("ClusterId = {cluster}; AutoClusterId = {cluster}; ProcId = 0");
            let sizes = format!("_condor_RESOURCE_COUNT = {count}; RequestMemory = {memory}; Hours = {hours}");
            let feature = match self.rng.u8(..60) {
                0 => r#"eval("TARGET.Feature1")"#.to_owned(),
                1 => r#"TARGET["Feature2"]"#.to_owned(),
                number @ 2..16 => format!("TARGET.Feature{}", number % 7),
                number @ 16..30 => format!("Feature{} =!= true", number % 7),
                _ => "true".to_owned(),
            };
            let wants = format!("Requirements = TARGET.Memory >= RequestMemory && {feature}; Rank = TARGET.Retire % 3");
            Request::new(ad(&format!("{identity}; {sizes}; {wants}"))).unwrap()
        };
        (1..6).map(request).collect()
    }
}

struct Mirrored<'a>(&'a mut Mirror, &'a mut Model);

impl SlotSource for Mirrored<'_> {
    fn widen(&mut self, needed: &ClaimedSlots) -> Option<Vec<WidenedSlot>> {
        Some(now(self.0.widen(self.1, needed)).unwrap())
    }
}

/// Accounting has a history of its own, so each cycle gets a new accountant.
fn decide(
    negotiator: &mut Negotiator,
    source: Option<Mirrored<'_>>,
    pool: &Snapshot,
    settings: &cycle::Settings,
    requests: &[Request],
    now: i64,
) -> Vec<String> {
    let mut recorder = Recorder { requests: requests.to_vec(), ..Recorder::default() };
    let input = CycleInput {
        snapshot: pool,
        settings,
        own_ad: &classad::Ad::new(),
        accountant: &Mutex::new(Accountant::new(settings.fairshare.clone())),
        schedds: &mut recorder,
        clock: &Stopped(now),
    };
    match source {
        Some(mut source) => negotiator.run_fetching(&mut source, input),
        None => negotiator.run(input),
    };
    recorder.decisions
}

#[test]
fn a_long_lived_negotiator_decides_as_a_fresh_one_does_on_whole_ads() {
    let mut all = Vec::new();
    for seed in 0..12 {
        let (mut world, mut mirror, mut negotiator) = (World::new(seed), Mirror::default(), Negotiator::default());
        let submitter = r#"MyType = "Submitter"; ScheddName = "ap"; ScheddIpAddr = "<10.0.1.1:1>"; IdleJobs = 9"#;
        world.model.submitters = (0..3).map(|n| ad(&format!(r#"{submitter}; Name = "u{n}@pool""#))).collect();
        let (mut settings, mut slots, mut requests) = (world.settings(), None, world.requests());
        for cycle in 0..20 {
            (0..world.rng.u8(..6)).for_each(|_| world.let_something_happen());
            world.model.clock += 1;
            match world.rng.u8(..8) {
                0 => (settings, slots) = (world.settings(), world.constraint()),
                1 | 2 => requests = world.requests(),
                _ => {}
            }
            let claimed = negotiator.claimed_slots(&settings);
            let brief_rolled_up_slots = settings.matching.pslot_preemption;
            let own = Selection { slots: slots.clone(), claimed, brief_rolled_up_slots, ..WHOLE };
            let mirrored = world.fetch(&mut mirror, &own);
            let claimed = if settings.matching.consider_preemption { ClaimedSlots::Whole } else { own.claimed };
            let whole = world.fetch_afresh(&Selection { slots: slots.clone(), claimed, ..WHOLE });
            let now = world.model.clock;
            let source = Some(Mirrored(&mut mirror, &mut world.model));
            let decisions = decide(&mut negotiator, source, &mirrored, &settings, &requests, now);
            let expected = decide(&mut Negotiator::default(), None, &whole, &settings, &requests, now);
            assert_eq!(decisions, expected, "seed {seed}, cycle {cycle}");
            all.extend(decisions);
        }
    }
    for kind in ["match ", "no match found", "PREEMPTION_REQUIREMENTS == False"] {
        assert!(all.iter().filter(|decision| decision.contains(kind)).count() > 50, "too few of {kind:?}");
    }
}
