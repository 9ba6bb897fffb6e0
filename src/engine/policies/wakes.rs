//! Which offline machines are waking, which have failed to, and which must wait for others to boot.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use classad::{Ad, Context, Expr, Value};
use tracing::{info, warn};

use super::policy::{Actions, AttemptView, CycleEnd, CycleStart, Policy};
use crate::fairshare::Notes;
use crate::matching::{Mark, Readiness};
use crate::pool::stored_ad::StoredAd;
use crate::pool::{CyclePool, Outcome, SlotId, SlotRestriction};

/// The longest that a machine is passed over.
const DAY: i64 = 86_400;

/// Which offline machines are matched. Times are in seconds.
#[derive(Debug, Clone)]
pub struct WakeSettings {
    /// `NEGOTIATOR_WAKE_TIMEOUT`.
    pub timeout: i64,
    /// `NEGOTIATOR_PREFER_ONLINE`.
    pub prefer_online: bool,
    /// `NEGOTIATOR_MAX_WAKES`.
    pub most: Option<usize>,
    /// `NEGOTIATOR_WAKE_DOMAIN`.
    pub domain: Option<Expr>,
}

/// The attempts to wake one machine, since it was last online.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Tries {
    /// The first match of the attempt under way.
    since: Option<i64>,
    failures: u32,
    /// When it is no longer passed over.
    until: i64,
}

/// A machine with offline slots on the list.
struct OfflineMachine {
    slots: Vec<SlotId>,
    domain: Option<String>,
}

/// Machines are known by their `Machine`.
pub(super) struct Wakes<'a> {
    settings: &'a WakeSettings,
    now: i64,
    tries: BTreeMap<String, Tries>,
    offline: BTreeMap<String, OfflineMachine>,
    /// How many machines are waking in each domain.
    waking: BTreeMap<Option<String>, usize>,
}

impl Policy for Wakes<'_> {
    fn begin_cycle(&mut self, notes: Notes, start: &CycleStart<'_>, actions: &mut Actions) {
        self.now = start.cx.now();
        self.tries = notes.into_iter().map(|(machine, note)| (machine, Tries::from_note(&note))).collect();
        for (id, each) in start.pool.listed().filter(|(_, each)| each.slot.is_offline()) {
            let new = || OfflineMachine { slots: Vec::new(), domain: domain(self.settings, each.slot.ad(), start.cx) };
            self.offline.entry(each.slot.machine()).or_insert_with(new).slots.push(id);
        }
        self.forget_those_online(start.pool);
        let failed = self.time_out_tries();
        // Those no longer count against the cap, so they must not all boot when `condor_rooster` reaches them again.
        if self.settings.most.is_some() {
            actions.wakes_called_off.extend(failed);
        }
        for (name, machine) in &self.offline {
            if self.tries_of(name).since.is_some() {
                *self.waking.entry(machine.domain.clone()).or_default() += 1;
            }
        }
        for (name, machine) in &self.offline {
            self.mark(name, machine, actions);
        }
    }

    fn hear(&mut self, outcome: &Outcome, attempt: &AttemptView<'_>, actions: &mut Actions) {
        if let Some(matched) = outcome.matched()
            && attempt.pool.slot(matched.slot).is_offline()
        {
            self.begin_to_wake(attempt.pool.slot(matched.slot).machine(), actions);
        }
    }

    fn end_cycle(&mut self, _: &CyclePool) -> CycleEnd {
        let restrictions: BTreeSet<_> =
            self.offline.iter().filter_map(|(name, machine)| self.restriction(name, machine)).collect();
        CycleEnd {
            notes: self.tries.iter().map(|(name, tries)| (name.clone(), tries.to_note())).collect(),
            restrictions: Vec::from_iter(restrictions),
            ..CycleEnd::default()
        }
    }
}

impl<'a> Wakes<'a> {
    pub fn new(settings: &'a WakeSettings) -> Self {
        Self { settings, now: 0, tries: BTreeMap::new(), offline: BTreeMap::new(), waking: BTreeMap::new() }
    }

    fn forget_those_online(&mut self, pool: &CyclePool) {
        if self.tries.is_empty() {
            return;
        }
        for machine in pool.slots.values().filter(|each| !each.slot.is_offline()).map(|each| each.slot.machine()) {
            // An offline ad that outlives the wake-up is stale, and fails like a dead machine.
            if !self.offline.contains_key(&machine) && self.tries.remove(&machine).is_some() {
                info!("Machine {machine} is online");
            }
        }
    }

    /// Gives the slots of the machines that have now failed.
    fn time_out_tries(&mut self) -> Vec<SlotId> {
        let now = self.now;
        let timeout = self.settings.timeout;
        let mut failed = Vec::new();
        self.tries.retain(|name, tries| {
            // The clock may have been set back, or the time-out lowered.
            tries.since = tries.since.map(|since| since.min(now));
            tries.until = tries.until.min(now.saturating_add(pause(timeout, tries.failures)));
            let Some(machine) = self.offline.get(name) else {
                // It may be missing only because the collector has restarted.
                return now.saturating_sub(tries.since.unwrap_or(tries.until)) < pause(timeout, tries.failures.max(1));
            };
            if let Some(waited) = tries.since.map(|since| now.saturating_sub(since))
                && waited >= timeout
            {
                let failures = tries.failures.saturating_add(1);
                let pause = pause(timeout, failures);
                *tries = Tries { since: None, failures, until: now.saturating_add(pause) };
                failed.extend(&machine.slots);
                warn!(
                    "WARNING: machine {name} did not wake within {waited} seconds of its match (failure \
                     {failures}); passing it over for {pause} seconds"
                );
            }
            true
        });
        failed
    }

    /// One of the machine's offline slots has been matched.
    fn begin_to_wake(&mut self, name: String, actions: &mut Actions) {
        let Some(machine) = self.offline.get(&name) else { return };
        let tries = self.tries.entry(name.clone()).or_default();
        if tries.since.is_some() {
            return;
        }
        tries.since = Some(self.now);
        *self.waking.entry(machine.domain.clone()).or_default() += 1;
        info!("      Machine {name} is to be woken");
        self.mark(&name, machine, actions);
        if let Some(limit) = self.reached_limit(&machine.domain) {
            info!("      NEGOTIATOR_MAX_WAKES is reached: {limit}");
            for (name, other) in self.offline.iter().filter(|(_, other)| other.domain == machine.domain) {
                self.mark(name, other, actions);
            }
        }
    }

    fn mark(&self, name: &str, machine: &OfflineMachine, actions: &mut Actions) {
        let mark = Mark {
            readiness: self.readiness(name),
            restriction: self.restriction(name, machine).map(Arc::new),
            ..Mark::default()
        };
        actions.marks.extend(machine.slots.iter().map(|slot| (*slot, mark.clone())));
    }

    fn tries_of(&self, name: &str) -> Tries {
        self.tries.get(name).copied().unwrap_or_default()
    }

    /// A machine that has failed comes last, or the best few dead ones would take turns for ever.
    fn readiness(&self, name: &str) -> Readiness {
        let tries = self.tries_of(name);
        if self.settings.prefer_online && tries.since.is_some() {
            Readiness::Waking
        } else if tries.failures > 0 {
            Readiness::Unreliable(Reverse(tries.failures.try_into().unwrap_or(u8::MAX)))
        } else if self.settings.prefer_online {
            Readiness::Asleep
        } else {
            Readiness::Ready
        }
    }

    fn restriction(&self, name: &str, machine: &OfflineMachine) -> Option<SlotRestriction> {
        let Tries { since, failures, until } = self.tries_of(name);
        if since.is_some() {
            None
        } else if until > self.now {
            Some(SlotRestriction::PassedOver { machine: name.to_owned(), failures, until })
        } else {
            self.reached_limit(&machine.domain)
        }
    }

    fn reached_limit(&self, domain: &Option<String>) -> Option<SlotRestriction> {
        let waking = *self.waking.get(domain)?;
        (waking >= self.settings.most?).then(|| SlotRestriction::WakeLimit { domain: domain.clone(), waking })
    }
}

/// How long a machine is passed over after this many failures.
fn pause(timeout: i64, failures: u32) -> i64 {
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
            since: note.stored_integer("WakingSince"),
            failures: note.stored_integer("Failures").and_then(|count| count.try_into().ok()).unwrap_or(0),
            until: note.stored_integer("PassedOverUntil").unwrap_or(0),
        }
    }

    fn to_note(self) -> Ad {
        let mut note = Ad::new();
        if let Some(since) = self.since {
            note.set("WakingSince", since);
        }
        note.set("Failures", i64::from(self.failures));
        note.set("PassedOverUntil", self.until);
        note
    }
}
