//! Offline machines, which `condor_rooster` wakes once one of their slots has been matched.

use std::collections::BTreeMap;

use classad::{At, Value};

use super::Wakes;
use super::rules::{Rules, Seeded, seconds};
use super::slot::ModelSlot;

/// What an offline ad has, and the startd's own ad that replaces it has not.
const OF_AN_OFFLINE_AD: [&str; 4] = ["Offline", "MachineLastMatchTime", "MachineMatchCount", "OfflineMatches"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Asleep,
    Called,
    Awake,
}

struct Machine {
    slots: Vec<usize>,
    /// None if it never wakes.
    wake_time: Option<i64>,
    domain: String,
    state: State,
}

/// The machines that are offline at the start.
#[derive(Default)]
pub(super) struct Power {
    machines: Vec<Machine>,
    by_slot: BTreeMap<usize, usize>,
    /// How many are booting, by wake domain.
    booting: BTreeMap<String, usize>,
    most_at_once: usize,
    most_in_a_domain: Option<usize>,
}

impl Power {
    pub fn new(slots: &[ModelSlot], rules: &Rules) -> Self {
        let mut power = Self { most_in_a_domain: rules.wake_domain.as_ref().map(|_| 0), ..Self::default() };
        let mut by_host = BTreeMap::new();
        for (position, slot) in slots.iter().enumerate().filter(|(_, slot)| slot.ad.boolean("Offline") == Some(true)) {
            let in_name = || slot.name.rsplit_once('@').map_or(slot.name.as_str(), |(_, host)| host).to_owned();
            let machine = *by_host.entry(slot.ad.string("Machine").unwrap_or_else(in_name)).or_insert_with(|| {
                power.machines.push(Machine::of(slot, position, rules));
                power.machines.len() - 1
            });
            power.machines[machine].slots.push(position);
            power.by_slot.insert(position, machine);
        }
        power
    }

    /// Tries to wake a slot's machine. If it now begins to boot, gives the machine and how long that takes.
    pub fn call(&mut self, slot: usize) -> Option<(usize, i64)> {
        let position = *self.by_slot.get(&slot)?;
        let machine = Some(&mut self.machines[position]).filter(|machine| machine.state == State::Asleep)?;
        machine.state = State::Called;
        let wake_time = machine.wake_time?;
        let booting = self.booting.entry(machine.domain.clone()).or_default();
        *booting += 1;
        self.most_in_a_domain = self.most_in_a_domain.map(|most| most.max(*booting));
        self.most_at_once = self.most_at_once.max(self.booting.values().sum());
        Some((position, wake_time))
    }

    pub fn finish_waking(&mut self, machine: usize, slots: &mut [ModelSlot], now: i64) {
        let machine = &mut self.machines[machine];
        machine.state = State::Awake;
        self.booting.entry(machine.domain.clone()).and_modify(|booting| *booting -= 1);
        for slot in &machine.slots {
            let ad = slots[*slot].ad_mut();
            OF_AN_OFFLINE_AD.iter().for_each(|name| _ = ad.remove(*name));
            ad.set("EnteredCurrentState", now);
            ad.set("EnteredCurrentActivity", now);
        }
    }

    pub fn report(&self, slots: &[ModelSlot]) -> Wakes {
        let that_are = |state| self.machines.iter().filter(move |machine| machine.state == state);
        let is_unused = |machine: &&Machine| machine.slots.iter().all(|slot| !slots[*slot].has_run_a_job);
        Wakes {
            offline_at_start: self.machines.len(),
            woken: that_are(State::Awake).count(),
            woken_unused: that_are(State::Awake).filter(is_unused).count(),
            not_woken: that_are(State::Called).count(),
            most_at_once: self.most_at_once,
            most_in_a_domain: self.most_in_a_domain,
        }
    }
}

impl Machine {
    fn of(slot: &ModelSlot, position: usize, rules: &Rules) -> Self {
        let given = seconds(&slot.ad, "SimulatedWakeTime", None, &Seeded::new(rules.start, position, -2));
        let domain =
            rules.wake_domain.as_ref().map(|domain| classad::evaluate(domain, &slot.ad, None, &At(rules.start)));
        Self {
            slots: Vec::new(),
            wake_time: Some(given.unwrap_or(rules.wake_time)).filter(|seconds| *seconds >= 0),
            domain: domain.unwrap_or(Value::Undefined).to_string(),
            state: State::Asleep,
        }
    }
}
