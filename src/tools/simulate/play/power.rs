//! Offline machines, which `condor_rooster` wakes once one of their slots has been matched.

use std::collections::BTreeMap;

use classad::{Ad, At, Value};

use super::Wakes;
use super::rules::Rules;
use crate::tools::model::startd::{ModelSlot, ModelSlotId, Startds};
use crate::tools::model::time::{Seed, Seeded, seconds};

/// What an offline ad has, and the startd's own ad that replaces it has not.
const OF_AN_OFFLINE_AD: [&str; 4] = ["Offline", "MachineLastMatchTime", "MachineMatchCount", "OfflineMatches"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct MachineId(usize);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Offline,
    /// It has been told to wake.
    Waking,
    Awake,
}

struct Machine {
    slots: Vec<ModelSlotId>,
    /// None if it never wakes.
    wake_time: Option<i64>,
    domain: String,
    state: State,
}

/// The machines that are offline at the start.
#[derive(Default)]
pub(super) struct Power {
    machines: Vec<Machine>,
    by_slot: BTreeMap<ModelSlotId, MachineId>,
    /// How many are booting, by wake domain.
    booting: BTreeMap<String, usize>,
    most_at_once: usize,
    /// `None` without `NEGOTIATOR_WAKE_DOMAIN`.
    most_in_a_domain: Option<usize>,
}

impl Power {
    pub fn new(startds: &Startds, rules: &Rules) -> Self {
        let mut power = Self { most_in_a_domain: rules.wake_domain.as_ref().map(|_| 0), ..Self::default() };
        let mut by_host = BTreeMap::new();
        for id in startds.ids().filter(|id| startds[*id].ad().boolean("Offline") == Some(true)) {
            let machine = *by_host.entry(host(&startds[id])).or_insert_with(|| {
                power.machines.push(Machine::new(startds[id].ad(), id, rules));
                MachineId(power.machines.len() - 1)
            });
            power.machines[machine.0].slots.push(id);
            power.by_slot.insert(id, machine);
        }
        power
    }

    /// Tries to wake a slot's machine. If it now begins to boot, gives the machine and how long that takes.
    pub fn wake(&mut self, slot: ModelSlotId) -> Option<(MachineId, i64)> {
        let id = *self.by_slot.get(&slot)?;
        let machine = &mut self.machines[id.0];
        if machine.state != State::Offline {
            return None;
        }
        machine.state = State::Waking;
        let wake_time = machine.wake_time?;
        let booting = self.booting.entry(machine.domain.clone()).or_default();
        *booting += 1;
        self.most_in_a_domain = self.most_in_a_domain.map(|most| most.max(*booting));
        self.most_at_once = self.most_at_once.max(self.booting.values().sum());
        Some((id, wake_time))
    }

    pub fn finish_waking(&mut self, machine: MachineId, startds: &mut Startds, now: i64) {
        let machine = &mut self.machines[machine.0];
        machine.state = State::Awake;
        self.booting.entry(machine.domain.clone()).and_modify(|booting| *booting -= 1);
        for slot in &machine.slots {
            let ad = startds[*slot].ad_mut();
            for name in OF_AN_OFFLINE_AD {
                ad.remove(name);
            }
            ad.set("EnteredCurrentState", now);
            ad.set("EnteredCurrentActivity", now);
        }
    }

    pub fn report(&self, startds: &Startds) -> Wakes {
        let in_state = |state| self.machines.iter().filter(move |machine| machine.state == state);
        let is_unused = |machine: &&Machine| machine.slots.iter().all(|slot| !startds[*slot].has_run_a_job);
        Wakes {
            offline_at_start: self.machines.len(),
            woken: in_state(State::Awake).count(),
            woken_unused: in_state(State::Awake).filter(is_unused).count(),
            not_woken: in_state(State::Waking).count(),
            most_at_once: self.most_at_once,
            most_in_a_domain: self.most_in_a_domain,
        }
    }
}

impl Machine {
    /// From the ad of its first slot.
    fn new(ad: &Ad, slot: ModelSlotId, rules: &Rules) -> Self {
        let context = Seeded::new(rules.start, Seed::Machine { position: slot.position() });
        let wake_time = seconds(ad, "SimulatedWakeTime", None, &context).unwrap_or(rules.wake_time);
        let domain = match &rules.wake_domain {
            Some(domain) => classad::evaluate(domain, ad, None, &At(rules.start)),
            None => Value::Undefined,
        };
        Self {
            slots: Vec::new(),
            wake_time: (wake_time >= 0).then_some(wake_time),
            domain: domain.to_string(),
            state: State::Offline,
        }
    }
}

fn host(slot: &ModelSlot) -> String {
    let in_name = slot.name.rsplit_once('@').map_or(slot.name.as_str(), |(_, host)| host);
    slot.ad().string("Machine").unwrap_or_else(|| in_name.to_owned())
}
