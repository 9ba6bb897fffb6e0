//! What a startd writes into its slots' ads.

use std::collections::BTreeSet;

use classad::{Ad, At, Expr, Name, Value};
use engine::pool::Resources;

use super::{Activation, ModelSlot, Settings, devices};

/// What a claim and its job add to a slot, besides `STARTD_JOB_ATTRS`.
const OF_A_CLAIM: &str = "AccountingGroup ClientMachine ConcurrencyLimits GlobalJobId JobId JobStart PreemptingAccountingGroup \
    PreemptingConcurrencyLimits PreemptingOwner PreemptingRank PreemptingUser RemoteAutoregroup RemoteGroup \
    RemoteNegotiatingGroup RemoteOwner RemoteScheddName RemoteUser SimulatedRunTime TotalClaimRunTime TotalJobRunTime";

/// What a partitionable slot lists of each dynamic slot, besides its resources.
const OF_CHILDREN: &str =
    "AccountingGroup Activity CurrentRank DSlotId EnteredCurrentState Name RemoteOwner RemoteUser State";

const CHILD: &str = "Child";

fn enter(ad: &mut Ad, state: &str, activity: &str, now: i64) {
    ad.set("State", state);
    ad.set("Activity", activity);
    ad.set("EnteredCurrentState", now);
    ad.set("EnteredCurrentActivity", now);
}

/// Makes the slot unclaimed.
pub(super) fn vacate(ad: &mut Ad, settings: &Settings, now: i64) {
    for name in OF_A_CLAIM.split_whitespace() {
        ad.remove(name);
    }
    for name in &settings.job_attributes {
        ad.remove(name);
    }
    ad.set("CurrentRank", 0.0);
    ad.set("RetirementTimeRemaining", 0);
    enter(ad, "Unclaimed", "Idle", now);
}

/// Makes the slot claimed, through the match that the negotiator sent as `matched`.
pub fn claim(ad: &mut Ad, matched: &Ad, schedd: &str, settings: &Settings, now: i64) {
    vacate(ad, settings, now);
    enter(ad, "Claimed", "Busy", now);
    ad.extend(["RemoteGroup", "RemoteNegotiatingGroup"].iter().filter_map(|name| matched.get(*name).cloned()));
    ad.set("RemoteScheddName", schedd);
    if let Some(limits) = matched.string("MatchedConcurrencyLimits") {
        ad.set("ConcurrencyLimits", limits);
    }
}

/// Shows the job on a claimed slot.
pub fn show_job(ad: &mut Ad, job: &Ad, charged_to: &str, settings: &Settings, now: i64) {
    let domain = charged_to.rsplit_once('@').map_or("", |(_, domain)| domain);
    let user = job.string("User").or_else(|| Some(format!("{}@{domain}", job.string("Owner")?)));
    let user = user.as_deref().unwrap_or(charged_to);
    ad.set("RemoteUser", user);
    ad.set("RemoteOwner", user);
    if user == charged_to {
        ad.remove("AccountingGroup");
    } else {
        ad.set("AccountingGroup", charged_to);
    }
    for name in settings.job_attributes.iter().chain([&Name::new("GlobalJobId")]) {
        if let Some(attribute) = job.get(name) {
            ad.insert(attribute.clone());
        } else {
            ad.remove(name);
        }
    }
    let cluster = job.integer("ClusterId").unwrap_or(0);
    let proc = job.integer("ProcId").unwrap_or(0);
    ad.set("JobId", format!("{cluster}.{proc}"));
    ad.set("CurrentRank", ad.evaluate("Rank", Some(job), &At(now)).as_number().unwrap_or(0.0));
    ad.set("EnteredCurrentActivity", now);
}

/// Sets what a startd counts up or down. Formulas of the time spare the slot a new ad in each cycle.
pub(super) fn set_clocks(ad: &mut Ad, activation: &Activation, claimed_since: i64) {
    ad.set("JobStart", activation.start);
    set_formula(ad, "TotalJobRunTime", &format!("time() - ({})", activation.start));
    set_formula(ad, "TotalClaimRunTime", &format!("time() - ({claimed_since})"));
    set_formula(ad, "RetirementTimeRemaining", &retirement_left(activation));
}

fn retirement_left(activation: &Activation) -> String {
    let Activation { start, retires, .. } = activation;
    if retires > start { format!("max({{0, {retires} - time()}})") } else { "0".into() }
}

pub(super) fn set_formula(ad: &mut Ad, name: &str, text: &str) {
    if let Ok(formula) = Expr::parse(text) {
        ad.set(name, formula);
    }
}

/// The names, less `Child`, of the lists in a partitionable slot's ad.
fn listed_of_children(ad: &Ad) -> impl Iterator<Item = &str> {
    let lists = ad.iter().filter(|attribute| attribute.is_list());
    lists.filter_map(|list| list.name().as_str().strip_prefix(CHILD))
}

/// A new dynamic slot.
pub(super) fn dynamic(parent: &ModelSlot, number: u32, resources: &Resources) -> Ad {
    let mut ad = parent.ad().clone();
    for name in listed_of_children(parent.ad()) {
        ad.remove(format!("{CHILD}{name}"));
    }
    for name in ["PartitionableSlot", "PslotRollupInformation", "NumDynamicSlots", "NumDynamicSlotsTime"] {
        ad.remove(name);
    }
    let (local, host) = split_at_host(&parent.name);
    ad.set("Name", format!("{local}_{number}{host}"));
    ad.set("DynamicSlot", true);
    ad.set("SlotType", "Dynamic");
    ad.set("DSlotId", i64::from(number));
    if let Some(id) = parent.ad().integer("SlotID") {
        ad.set("ParentSlotId", id);
    }
    resources.write_to(&mut ad);
    for resource in resources.iter() {
        ad.set(format!("TotalSlot{}", resource.name).as_str(), resource.amount as i64);
        devices::describe(resource, &mut ad);
    }
    ad
}

/// The name of the partitionable slot that a dynamic slot was split from.
pub fn parent_name(name: &str) -> Option<String> {
    let (local, host) = split_at_host(name);
    Some(format!("{}{host}", local.rsplit_once('_')?.0))
}

/// The second part starts with `@`, or is empty.
fn split_at_host(name: &str) -> (&str, &str) {
    name.split_at(name.find('@').unwrap_or(name.len()))
}

/// A partitionable slot with the lists that describe its dynamic slots.
pub(super) fn partitionable(slot: &ModelSlot, settings: &Settings, now: i64) -> Ad {
    let mut ad = slot.ad().clone();
    let mut listed: BTreeSet<&str> = OF_CHILDREN.split(' ').collect();
    listed.extend(listed_of_children(slot.ad()));
    listed.extend(slot.free.iter().map(|resource| resource.name.as_str()));
    listed.extend(settings.child_attributes.iter().map(String::as_str));
    for name in listed {
        let values = slot.claims.values().map(|claim| claim.slot.ad.evaluate(name, None, &At(now)));
        ad.set(format!("{CHILD}{name}").as_str(), Value::List(values.collect()));
    }
    for free in slot.free.iter() {
        let name = format!("TotalSlot{}", free.name);
        if !ad.contains(&name) {
            let held: f64 = slot.claims.values().filter_map(|claim| claim.slot.resources.amount(&free.name)).sum();
            ad.set(name.as_str(), (free.amount + held) as i64);
        }
    }
    let activations = || slot.claims.values().map(|claim| &claim.activation);
    let left: Vec<String> = activations().map(retirement_left).collect();
    set_formula(&mut ad, "ChildRetirementTimeRemaining", &format!("{{{}}}", left.join(",")));
    ad.set("NumDynamicSlots", slot.claims.len() as i64);
    ad.set("ExpectedMachineGracefulDrainingCompletion", activations().map(|each| each.retires).fold(now, i64::max));
    ad
}
