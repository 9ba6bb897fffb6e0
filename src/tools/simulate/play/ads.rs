//! What a startd writes into its slots' ads.

use std::collections::BTreeSet;

use classad::{Ad, At, Expr, Name, Value};

use super::rules::Rules;
use super::slot::{ModelSlot, Run};

/// What a claim and its job add to a slot, besides `STARTD_JOB_ATTRS`.
const OF_A_CLAIM: &str = "AccountingGroup ClientMachine ConcurrencyLimits GlobalJobId JobId JobStart PreemptingAccountingGroup \
    PreemptingConcurrencyLimits PreemptingOwner PreemptingRank PreemptingUser RemoteAutoregroup RemoteGroup \
    RemoteNegotiatingGroup RemoteOwner RemoteScheddName RemoteUser SimulatedRunTime TotalClaimRunTime TotalJobRunTime";

/// What a partitionable slot lists of each dynamic slot, besides its assets.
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
pub(super) fn vacate(ad: &mut Ad, rules: &Rules, now: i64) {
    OF_A_CLAIM.split_whitespace().for_each(|name| _ = ad.remove(name));
    rules.job_attributes.iter().for_each(|name| _ = ad.remove(name));
    ad.set("CurrentRank", 0.0);
    ad.set("RetirementTimeRemaining", 0);
    enter(ad, "Unclaimed", "Idle", now);
}

/// Makes the slot claimed, through the match that the negotiator sent as `matched`.
pub(super) fn claim(ad: &mut Ad, matched: &Ad, schedd: Option<&str>, rules: &Rules, now: i64) {
    vacate(ad, rules, now);
    enter(ad, "Claimed", "Busy", now);
    ad.extend(["RemoteGroup", "RemoteNegotiatingGroup"].iter().filter_map(|name| matched.get(*name).cloned()));
    schedd.into_iter().for_each(|schedd| ad.set("RemoteScheddName", schedd));
    matched.string("MatchedConcurrencyLimits").into_iter().for_each(|limits| ad.set("ConcurrencyLimits", limits));
}

/// Shows the job on a claimed slot, for which `charged` pays.
pub(super) fn activate(ad: &mut Ad, job: &Ad, charged: &str, rules: &Rules, now: i64) {
    let domain = charged.rsplit_once('@').map_or("", |(_, domain)| domain);
    let user = job.string("User").or_else(|| Some(format!("{}@{domain}", job.string("Owner")?)));
    let user = user.as_deref().unwrap_or(charged);
    ad.set("RemoteUser", user);
    ad.set("RemoteOwner", user);
    match user == charged {
        true => _ = ad.remove("AccountingGroup"),
        false => ad.set("AccountingGroup", charged),
    }
    for name in rules.job_attributes.iter().chain([&Name::new("GlobalJobId")]) {
        match job.get(name) {
            Some(attribute) => ad.insert(attribute.clone()),
            None => _ = ad.remove(name),
        }
    }
    let id = ["ClusterId", "ProcId"].map(|name| job.integer(name).unwrap_or(0));
    ad.set("JobId", format!("{}.{}", id[0], id[1]));
    ad.set("CurrentRank", ad.evaluate("Rank", Some(job), &At(now)).as_number().unwrap_or(0.0));
    ad.set("EnteredCurrentActivity", now);
}

/// Sets what a startd counts up or down. Formulas of the time spare the slot a new ad in each cycle.
pub(super) fn set_clocks(ad: &mut Ad, run: &Run, claimed_since: i64) {
    ad.set("JobStart", run.start);
    set_formula(ad, "TotalJobRunTime", &format!("time() - ({})", run.start));
    set_formula(ad, "TotalClaimRunTime", &format!("time() - ({claimed_since})"));
    set_formula(ad, "RetirementTimeRemaining", &retirement_left(run));
}

fn retirement_left(run: &Run) -> String {
    if run.retires > run.start { format!("max({{0, {} - time()}})", run.retires) } else { "0".into() }
}

fn set_formula(ad: &mut Ad, name: &str, text: &str) {
    Expr::parse(text).into_iter().for_each(|formula| ad.set(name, formula));
}

/// The names, less `Child`, of the lists in a partitionable slot's ad.
fn listed_of_children(ad: &Ad) -> impl Iterator<Item = &str> {
    let lists = ad.iter().filter(|attribute| attribute.is_list());
    lists.filter_map(|list| list.name().as_str().strip_prefix(CHILD))
}

/// A new dynamic slot.
pub(super) fn dynamic(parent: &ModelSlot, number: u32, amounts: &[i64]) -> Ad {
    let mut ad = parent.ad.clone();
    listed_of_children(&parent.ad).for_each(|name| _ = ad.remove(format!("{CHILD}{name}").as_str()));
    for name in ["PartitionableSlot", "PslotRollupInformation", "NumDynamicSlots", "NumDynamicSlotsTime"] {
        ad.remove(name);
    }
    let (local, host) = parent.name.split_at(parent.name.find('@').unwrap_or(parent.name.len()));
    ad.set("Name", format!("{local}_{number}{host}"));
    ad.set("DynamicSlot", true);
    ad.set("SlotType", "Dynamic");
    ad.set("DSlotId", i64::from(number));
    parent.ad.integer("SlotID").into_iter().for_each(|id| ad.set("ParentSlotId", id));
    for ((asset, _), amount) in parent.assets.iter().zip(amounts) {
        ad.set(asset, *amount);
        ad.set(format!("TotalSlot{asset}").as_str(), *amount);
    }
    ad
}

/// The name of the partitionable slot that a dynamic slot was split from.
pub(super) fn parent_name(name: &str) -> Option<String> {
    let (local, host) = name.split_at(name.find('@').unwrap_or(name.len()));
    Some(format!("{}{host}", local.rsplit_once('_')?.0))
}

/// A partitionable slot with the lists that describe its dynamic slots.
pub(super) fn parent(slot: &ModelSlot, rules: &Rules, now: i64) -> Ad {
    let mut ad = slot.ad.clone();
    let names = OF_CHILDREN.split(' ').chain(listed_of_children(&slot.ad));
    let names = names.chain(slot.assets.iter().map(|(asset, _)| asset.as_str()));
    let names: BTreeSet<&str> = names.chain(rules.child_attributes.iter().map(String::as_str)).collect();
    for name in names {
        let values = slot.claims.values().map(|claim| claim.room.ad.evaluate(name, None, &At(now)));
        ad.set(format!("{CHILD}{name}").as_str(), Value::List(values.collect()));
    }
    for (position, (asset, free)) in slot.assets.iter().enumerate() {
        let total = format!("TotalSlot{asset}");
        if !ad.contains(&total) {
            let taken = slot.claims.values().filter_map(|claim| claim.room.amounts.get(position));
            ad.set(total.as_str(), taken.fold(*free, |sum, amount| sum.saturating_add(*amount)));
        }
    }
    let runs = || slot.claims.values().map(|claim| &claim.run);
    let left: Vec<String> = runs().map(retirement_left).collect();
    set_formula(&mut ad, "ChildRetirementTimeRemaining", &format!("{{{}}}", left.join(",")));
    ad.set("NumDynamicSlots", slot.claims.len() as i64);
    ad.set("ExpectedMachineGracefulDrainingCompletion", runs().map(|run| run.retires).fold(now, i64::max));
    ad
}

/// Gives a partitionable slot back the devices, such as `AvailableGPUs`, that a dynamic slot lists. The model counts
/// devices, and does not tell which job has which.
pub(super) fn pool_devices(parent: &mut ModelSlot, child: &Ad) {
    for name in parent.assets.iter().map(|(asset, _)| format!("Available{asset}")) {
        let items = |ad: &Ad| {
            let list = ad.get(name.as_str()).filter(|list| list.is_list())?.expr().to_string();
            Some(list.trim().strip_prefix('{')?.strip_suffix('}')?.trim().to_owned()).filter(|items| !items.is_empty())
        };
        if let Some(taken) = items(child) {
            let all: Vec<String> = items(&parent.ad).into_iter().chain([taken]).collect();
            set_formula(&mut parent.ad, &name, &format!("{{{}}}", all.join(",")));
        }
    }
}
