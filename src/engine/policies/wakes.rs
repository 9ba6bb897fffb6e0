//! Which offline machines are waking, which have failed to, and which must wait for others to boot.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use classad::{Ad, Context, Value};
use tracing::{info, warn};

use super::{Marks, Scene, WakeSettings};
use crate::fairshare::Notes;
use crate::matching::{Mark, Readiness};
use crate::pool::{Hold, Slot};

/// The longest that a machine is passed over.
const DAY: i64 = 86_400;

/// The attempts to wake one machine, since it was last online.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Tries {
    /// The first match of the attempt under way.
    since: Option<i64>,
    failures: u32,
    /// When it is no longer passed over.
    until: i64,
}

/// A machine with offline slots.
struct Sleeper {
    /// Of those slots, on the list.
    places: Vec<usize>,
    domain: Option<String>,
}

pub(super) struct Wakes<'a> {
    settings: &'a WakeSettings,
    now: i64,
    tries: BTreeMap<String, Tries>,
    sleepers: BTreeMap<String, Sleeper>,
    /// How many machines are waking in each domain.
    waking: BTreeMap<Option<String>, usize>,
    /// The slots of the machines that have just failed, if wakes are capped. Those no longer count against the cap, so
    /// they must not all boot when `condor_rooster` reaches them again.
    pub called_off: Vec<&'a Slot>,
}

impl<'a> Wakes<'a> {
    pub fn open(
        settings: &'a WakeSettings,
        notes: Notes,
        scene: Scene<'a>,
        cx: &dyn Context,
        marks: &mut Marks,
    ) -> Self {
        let tries = notes.into_iter().map(|(machine, note)| (machine, Tries::from_note(&note))).collect();
        let mut wakes = Self {
            settings,
            now: cx.now(),
            tries,
            sleepers: BTreeMap::new(),
            waking: BTreeMap::new(),
            called_off: Vec::new(),
        };
        for (place, each) in scene.listed.iter().enumerate().filter(|(_, each)| each.slot.is_offline()) {
            let new = || Sleeper { places: Vec::new(), domain: domain(settings, each.slot.ad(), cx) };
            wakes.sleepers.entry(each.slot.machine()).or_insert_with(new).places.push(place);
        }
        wakes.forget_those_online(scene);
        let failed = wakes.judge_tries().into_iter().filter(|_| settings.most.is_some());
        wakes.called_off = failed.map(|place| &*scene.listed[place].slot).collect();
        for (machine, sleeper) in &wakes.sleepers {
            if wakes.tries_of(machine).since.is_some() {
                *wakes.waking.entry(sleeper.domain.clone()).or_default() += 1;
            }
        }
        wakes.mark(&wakes.sleepers, marks);
        wakes
    }

    fn forget_those_online(&mut self, scene: Scene<'_>) {
        let slots = if self.tries.is_empty() { &[] } else { scene.slots };
        for machine in slots.iter().filter(|each| !each.slot.is_offline()).map(|each| each.slot.machine()) {
            // An offline ad that outlives the wake-up is stale, and fails like a dead machine.
            if !self.sleepers.contains_key(&machine) && self.tries.remove(&machine).is_some() {
                info!("Machine {machine} is online");
            }
        }
    }

    /// Gives the places of the slots whose machines have now failed.
    fn judge_tries(&mut self) -> Vec<usize> {
        let (now, timeout, mut failed) = (self.now, self.settings.timeout, Vec::new());
        self.tries.retain(|machine, tries| {
            // The clock may have been set back, or the time-out lowered.
            tries.since = tries.since.map(|since| since.min(now));
            tries.until = tries.until.min(now.saturating_add(rest(timeout, tries.failures)));
            let Some(sleeper) = self.sleepers.get(machine) else {
                // It may be missing only because the collector has restarted.
                return now.saturating_sub(tries.since.unwrap_or(tries.until)) < rest(timeout, tries.failures.max(1));
            };
            if let Some(waited) = tries.since.map(|since| now.saturating_sub(since)).filter(|it| *it >= timeout) {
                let failures = tries.failures.saturating_add(1);
                let rest = rest(timeout, failures);
                *tries = Tries { since: None, failures, until: now.saturating_add(rest) };
                failed.extend(&sleeper.places);
                warn!(
                    "WARNING: machine {machine} did not wake within {waited} seconds of its match (failure \
                     {failures}); passing it over for {rest} seconds"
                );
            }
            true
        });
        failed
    }

    /// An offline slot has been matched.
    pub fn matched(&mut self, slot: &Slot, marks: &mut Marks) {
        let (machine, now) = (slot.machine(), self.now);
        let Some(domain) = self.sleepers.get(&machine).map(|sleeper| sleeper.domain.clone()) else { return };
        let tries = self.tries.entry(machine.clone()).or_default();
        if tries.since.is_some() {
            return;
        }
        tries.since = Some(now);
        *self.waking.entry(domain.clone()).or_default() += 1;
        info!("      Machine {machine} is to be woken");
        self.mark(self.sleepers.get_key_value(&machine), marks);
        if let Some(limit) = self.limit(&domain) {
            info!("      NEGOTIATOR_MAX_WAKES is reached: {limit}");
            self.mark(self.sleepers.iter().filter(|(_, sleeper)| sleeper.domain == domain), marks);
        }
    }

    fn mark<'s>(&self, sleepers: impl IntoIterator<Item = (&'s String, &'s Sleeper)>, marks: &mut Marks) {
        for (machine, sleeper) in sleepers {
            let mark = Mark { readiness: self.readiness(machine), hold: self.hold(machine, sleeper).map(Arc::new) };
            marks.extend(sleeper.places.iter().map(|place| (*place, mark.clone())));
        }
    }

    fn tries_of(&self, machine: &str) -> Tries {
        self.tries.get(machine).copied().unwrap_or_default()
    }

    /// A machine that has failed comes last, or the best few dead ones would take turns for ever.
    fn readiness(&self, machine: &str) -> Readiness {
        match (self.settings.prefer_online, self.tries_of(machine)) {
            (true, Tries { since: Some(_), .. }) => Readiness::Waking,
            (_, Tries { failures: failures @ 1.., .. }) => {
                Readiness::Unreliable(Reverse(failures.try_into().unwrap_or(u8::MAX)))
            }
            (true, _) => Readiness::Asleep,
            (false, _) => Readiness::Ready,
        }
    }

    fn hold(&self, machine: &str, sleeper: &Sleeper) -> Option<Hold> {
        match self.tries_of(machine) {
            Tries { since: Some(_), .. } => None,
            Tries { failures, until, .. } if until > self.now => {
                Some(Hold::PassedOver { machine: machine.to_owned(), failures, until })
            }
            _ => self.limit(&sleeper.domain),
        }
    }

    fn limit(&self, domain: &Option<String>) -> Option<Hold> {
        let waking = *self.waking.get(domain)?;
        (waking >= self.settings.most?).then(|| Hold::WakeLimit { domain: domain.clone(), waking })
    }

    pub fn close(self) -> (Notes, Vec<Hold>) {
        let holds: BTreeSet<Hold> = self.sleepers.iter().filter_map(|(name, each)| self.hold(name, each)).collect();
        (self.tries.into_iter().map(|(machine, tries)| (machine, tries.to_note())).collect(), Vec::from_iter(holds))
    }
}

/// How long a machine is passed over after this many failures.
fn rest(timeout: i64, failures: u32) -> i64 {
    timeout.saturating_mul(2i64.saturating_pow(failures)).min(DAY.max(timeout))
}

/// Machines for which the expression gives nothing share one domain, so that the cap errs on the safe side.
fn domain(settings: &WakeSettings, slot: &Ad, cx: &dyn Context) -> Option<String> {
    match classad::evaluate(settings.domain.as_ref()?, slot, None, cx) {
        Value::Undefined | Value::Error => None,
        // `==` ignores the case of strings too.
        Value::String(text) => Some(text.to_string_lossy().to_ascii_lowercase()),
        other => Some(other.to_string()),
    }
}

impl Tries {
    fn from_note(note: &Ad) -> Self {
        Self {
            since: note.integer("WakingSince"),
            failures: note.integer("Failures").and_then(|count| count.try_into().ok()).unwrap_or(0),
            until: note.integer("PassedOverUntil").unwrap_or(0),
        }
    }

    fn to_note(self) -> Ad {
        let mut note = Ad::new();
        self.since.into_iter().for_each(|since| note.set("WakingSince", since));
        note.set("Failures", i64::from(self.failures));
        note.set("PassedOverUntil", self.until);
        note
    }
}
