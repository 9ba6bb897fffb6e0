//! The pool's startds: their slots are claimed, split, run jobs, and are released.

mod ads;
pub mod clock;
mod devices;
mod machine;
mod settings;
mod slot;

use std::ops::{Index, IndexMut};
use std::sync::Arc;

pub use engine::cycle::startd::Settings;
use engine::pool::{PoolSlot, Slot};
use foldhash::HashMap;
use tracing::warn;

pub use self::devices::{DeviceCounts, DeviceKind, counts as device_counts};
pub use self::machine::{Machine, add_copies, by_startd, startd_name};
pub use self::settings::read_settings;
use self::slot::with_running_clocks;
pub use self::slot::{Activation, Claim, ClaimedSlot, ModelSlot};
use super::collector::Collector;

/// A static or partitionable slot of the model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ModelSlotId(usize);

impl ModelSlotId {
    /// Among the image's static and partitionable slots.
    pub fn position(self) -> usize {
        self.0
    }
}

/// A slot that runs a job in the image.
pub struct BusySlot {
    pub id: ModelSlotId,
    pub claimed: ClaimedSlot,
    pub charged_to: String,
}

/// A collector tells slots apart by these.
#[derive(PartialEq, Eq, Hash)]
struct SlotKey {
    name: String,
    startd_address: Option<String>,
}

impl SlotKey {
    fn new(name: &str, startd_address: Option<&str>) -> Self {
        Self { name: name.to_owned(), startd_address: startd_address.map(str::to_owned) }
    }

    fn of(slot: &Slot) -> Self {
        Self::new(slot.name(), slot.startd_address())
    }

    fn of_parent(slot: &Slot) -> Option<Self> {
        if slot.ad().boolean("DynamicSlot") != Some(true) {
            return None;
        }
        Some(Self::new(&slot.parent_name()?, slot.startd_address()))
    }
}

#[derive(Default)]
pub struct Startds {
    slots: Vec<ModelSlot>,
    ids: HashMap<SlotKey, ModelSlotId>,
}

impl Startds {
    /// Puts each dynamic slot under its parent. One whose parent is missing is taken for a static slot.
    ///
    /// The busy slots are set aside, for the caller to activate with their jobs.
    pub fn new(slots: &[Arc<Slot>], settings: &Settings, now: i64) -> (Self, Vec<BusySlot>) {
        let partitionable: foldhash::HashSet<SlotKey> =
            slots.iter().filter(|slot| slot.is_partitionable()).map(|slot| SlotKey::of(slot)).collect();
        let mut startds = Self::default();
        let mut busy = Vec::new();
        let mut dynamic_slots = Vec::new();
        for slot in slots {
            if let Some(parent) = SlotKey::of_parent(slot).filter(|parent| partitionable.contains(parent)) {
                dynamic_slots.push((slot, parent));
                continue;
            }
            let id = ModelSlotId(startds.slots.len());
            let model = ModelSlot::new(slot, settings, now);
            if let Some(charged_to) = charged_for_job(slot) {
                busy.push(BusySlot { id, claimed: model.whole(with_running_clocks(slot, now)), charged_to });
            }
            startds.ids.insert(SlotKey::of(slot), id);
            startds.slots.push(model);
        }
        let mut children = vec![0; startds.slots.len()];
        for (slot, parent) in dynamic_slots {
            let id = startds.ids[&parent];
            children[id.0] += 1;
            let claimed = startds[id].adopt(slot, now);
            match charged_for_job(slot) {
                Some(charged_to) => busy.push(BusySlot { id, claimed, charged_to }),
                None => startds[id].release(&claimed, settings, now),
            }
        }
        startds.warn_of_missing_children(&children);
        (startds, busy)
    }

    /// `children` has the number of each slot's dynamic slots that the image has.
    fn warn_of_missing_children(&self, children: &[i64]) {
        let mut lacking = Vec::new();
        for (slot, found) in self.slots.iter().zip(children) {
            if slot.ad().integer("NumDynamicSlots").is_some_and(|stated| stated > *found) {
                lacking.push(&slot.name);
            }
        }
        if let Some(name) = lacking.first() {
            let count = lacking.len();
            warn!(
                "{count} partitionable slots, such as {name:?}, have dynamic slots without ads; those cores are left out"
            );
        }
    }

    pub fn slots(&self) -> &[ModelSlot] {
        &self.slots
    }

    pub fn ids(&self) -> impl Iterator<Item = ModelSlotId> + use<> {
        (0..self.slots.len()).map(ModelSlotId)
    }

    /// The static or partitionable slot with this name.
    pub fn find(&self, name: &str, startd_address: Option<&str>) -> Option<ModelSlotId> {
        self.ids.get(&SlotKey::new(name, startd_address)).copied()
    }

    /// The slot that is this one, or that this dynamic slot was split from.
    pub fn find_or_parent(&self, slot: &Slot) -> Option<ModelSlotId> {
        let address = slot.startd_address();
        self.find(slot.name(), address).or_else(|| self.find(&slot.parent_name()?, address))
    }

    /// All slots, as the collector would serve them.
    pub fn advertise(&mut self, settings: &Settings, collector: &Collector, now: i64) -> Vec<PoolSlot> {
        let mut list = Vec::new();
        for slot in &mut self.slots {
            slot.advertise(settings, collector, now, &mut list);
        }
        list
    }
}

impl Index<ModelSlotId> for Startds {
    type Output = ModelSlot;

    fn index(&self, id: ModelSlotId) -> &ModelSlot {
        &self.slots[id.0]
    }
}

impl IndexMut<ModelSlotId> for Startds {
    fn index_mut(&mut self, id: ModelSlotId) -> &mut ModelSlot {
        &mut self.slots[id.0]
    }
}

/// Who is charged for the slot, if a job is on it.
fn charged_for_job(slot: &Slot) -> Option<String> {
    let has_job = slot.is_claimed() && slot.ad().string("Activity").as_deref() != Some("Idle");
    if has_job && !slot.is_partitionable() { slot.charged_to().map(str::to_owned) } else { None }
}
