//! A machine as it would be with no job on it, and new copies of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use classad::{Ad, At, Attribute, Expr, Name};
use engine::cycle::startd::{self, Settings, resources};
use engine::pool::{Resource, Resources, Slot, SlotKind};
use foldhash::HashSet;

use crate::tools::model::collector::NO_ADDRESS;

/// What a slot shows of a job, a claim, a drain or a sleep, besides what a startd removes when it is vacated.
const OF_THE_MOMENT: &str = "Absent AcceptedWhileDraining AddressV1 ClaimEndTime CPUsUsage CurMatches DiskUsage Draining \
    DrainingRequestId DrainReason ExecutableSize ImageSize IsSplittable JobPid JobUniverse LastDrainStartTime \
    MachineLastMatchTime MachineMatchCount MemoryUsage NiceUser NumDynamicSlotsTime Offline OfflineMatches \
    OfflinePrimarySlotName PublicClaimId ResidentSetSize SimulatedWakeTime SnapshotClaimCount StarterPid \
    TotalTimeClaimedBusy TotalTimeClaimedIdle WantMatching WorkingCM";

/// These are 0 on a machine that runs no job.
const OF_ITS_LOAD: &str = "CondorLoadAvg ExpectedMachineGracefulDrainingBadput ExpectedMachineQuickDrainingBadput \
    JobStarts LoadAvg NumDynamicSlots NumPids TotalCondorLoadAvg TotalLoadAvg";

/// The static and partitionable slots of one startd, all unclaimed and awake.
#[derive(Debug, Clone)]
pub struct Machine {
    /// There is one at least.
    slots: Vec<Arc<Slot>>,
}

/// What follows the first `@` in the names of a startd's slots. A host may have several startds.
pub fn startd_name(slot: &Slot) -> String {
    slot.name().split_once('@').map_or_else(|| slot.machine(), |(_, startd)| startd.to_owned()).to_ascii_lowercase()
}

/// The slots of each startd.
pub fn by_startd(slots: &[Arc<Slot>]) -> BTreeMap<String, Vec<&Slot>> {
    let mut startds: BTreeMap<String, Vec<&Slot>> = BTreeMap::new();
    for slot in slots {
        startds.entry(startd_name(slot)).or_default().push(slot);
    }
    startds
}

impl Machine {
    /// From all slots of one startd. `None` if all are dynamic.
    pub fn emptied(slots: &[&Slot], settings: &Settings, now: i64) -> Option<Self> {
        let (dynamic, whole): (Vec<&Slot>, Vec<&Slot>) =
            slots.iter().partition(|slot| slot.kind() == SlotKind::Dynamic);
        let mut ads = Vec::new();
        for slot in whole {
            let mut ad = slot.ad().clone();
            if slot.is_partitionable() {
                let is_child = |each: &&Slot| each.parent_name().as_deref() == Some(slot.name());
                take_back(&mut ad, &dynamic.iter().copied().filter(is_child).collect::<Vec<_>>(), now);
            }
            startd::reopen(&mut ad, slot.state(), &At(now));
            clear(&mut ad, settings, now);
            ads.push(ad);
        }
        let slots: Vec<_> = ads.iter().flat_map(|ad| Slot::new(seeing_siblings(ad, &ads))).map(Arc::new).collect();
        (!slots.is_empty()).then_some(Self { slots })
    }

    pub fn slots(&self) -> &[Arc<Slot>] {
        &self.slots
    }

    /// What its slots have together, by resource.
    pub fn amount(&self, resource: &str, now: i64) -> f64 {
        let amounts = self.slots.iter().filter_map(|slot| slot.ad().evaluate(resource, None, &At(now)).as_number());
        amounts.fold(0.0, |sum, amount| sum + amount)
    }

    /// The slots of a new machine, whose names and address have this number in them.
    pub fn copy(&self, number: usize) -> Vec<Arc<Slot>> {
        let copy = |slot: &Arc<Slot>| {
            let mut ad = slot.ad().clone();
            ad.set("Name", renamed(slot.name(), number));
            ad.set("Machine", renamed(&slot.machine(), number));
            let address = ad.string("StartdIpAddr").or_else(|| ad.string("MyAddress"));
            let address = readdressed(address.as_deref().unwrap_or(NO_ADDRESS), number);
            ad.set("StartdIpAddr", address.as_str());
            ad.set("MyAddress", address);
            Slot::new(ad).ok().map(Arc::new)
        };
        self.slots.iter().filter_map(copy).collect()
    }
}

/// Appends so many copies of each machine, under names that no slot has yet.
pub fn add_copies<'a>(slots: &mut Vec<Arc<Slot>>, machines: impl IntoIterator<Item = (&'a Machine, usize)>) {
    let taken: HashSet<String> = slots.iter().map(|slot| slot.name().to_owned()).collect();
    let mut numbers = 1..;
    for (machine, count) in machines {
        let copies = numbers.by_ref().map(|number| machine.copy(number));
        slots.extend(copies.filter(|copy| copy.iter().all(|slot| !taken.contains(slot.name()))).take(count).flatten());
    }
}

/// Gives a partitionable slot all that its dynamic slots hold, and the devices that were taken offline.
fn take_back(parent: &mut Ad, children: &[&Slot], now: i64) {
    let cx = &At(now);
    let mut free = resources::free_in(parent, now);
    for resource in free.iter() {
        parent.remove(format!("Offline{}", resource.name));
    }
    let stated = Resources::when_empty(parent, cx);
    for child in children {
        free = resources::plus(&free, &resources::held_by(child.ad(), &free, now), &stated);
    }
    // An ad that was written by hand may state no totals.
    let whole = |counted: &Resource| {
        let mut whole = stated.iter().find(|each| each.name == counted.name).unwrap_or(counted).clone();
        whole.devices = whole.devices.or_else(|| counted.devices.clone());
        whole
    };
    free.iter().map(whole).collect::<Resources>().write_to(parent);
    let lists: Vec<String> = startd::listed_of_children(parent).map(|name| format!("Child{name}")).collect();
    for list in lists {
        parent.set(list.as_str(), Expr::list(Vec::new()));
    }
}

fn clear(ad: &mut Ad, settings: &Settings, now: i64) {
    // A startd that drains may advertise a `Start` that is not its own.
    if ad.boolean("Draining") == Some(true) && ad.get("Start").is_some_and(Attribute::is_constant) {
        ad.set("Start", true);
    }
    startd::vacate(ad, settings, now);
    for name in OF_THE_MOMENT.split_whitespace() {
        ad.remove(name);
    }
    for name in OF_ITS_LOAD.split_whitespace() {
        if ad.contains(name) {
            ad.set(name, 0);
        }
    }
}

/// Renews what `STARTD_SLOT_ATTRS` has copied from the machine's other slots, such as `slot2_State`.
fn seeing_siblings(ad: &Ad, siblings: &[Ad]) -> Ad {
    let mut renewed = ad.clone();
    for name in ad.iter().map(Attribute::name) {
        let Some((id, attribute)) = copied_from(name) else { continue };
        match siblings.iter().find(|each| each.integer("SlotID") == Some(id)).and_then(|each| each.get(attribute)) {
            Some(original) => renewed.set(name, original.expr().clone()),
            None => drop(renewed.remove(name)),
        }
    }
    if renewed.contains("TotalSlots") {
        renewed.set("TotalSlots", siblings.len() as i64);
    }
    renewed
}

/// 2 and `State` for `slot2_State`.
fn copied_from(name: &Name) -> Option<(i64, &str)> {
    let (id, attribute) = name.as_str().strip_prefix("slot")?.split_once('_')?;
    Some((id.parse().ok()?, attribute))
}

/// `slot1@node-added3.example.org` for `slot1@node.example.org`, so that patterns of its start and its domain still hold.
fn renamed(name: &str, number: usize) -> String {
    let host = name.rfind('@').map_or(0, |at| at + 1);
    let (start, domain) = name.split_at(name[host..].find('.').map_or(name.len(), |dot| host + dot));
    format!("{start}-added{number}{domain}")
}

/// Another daemon's address behind the same port, which keeps the IP families.
fn readdressed(address: &str, number: usize) -> String {
    let inner = address.trim_start_matches('<').trim_end_matches('>');
    let (host, parameters) = inner.split_once('?').unwrap_or((inner, ""));
    let kept = parameters.split('&').filter(|each| !each.is_empty() && !each.starts_with("sock="));
    let kept: String = kept.flat_map(|each| [each, "&"]).collect();
    format!("<{host}?{kept}sock=added{number}>")
}
