//! What a startd writes into its slots' ads.

use classad::{Ad, At, Name};

use super::{Settings, devices};
use crate::pool::Resources;
use crate::pool::attributes::{TIMELESS, job_ad, slot_ad};

/// What a claim and its job add to a slot, besides `STARTD_JOB_ATTRS`.
const OF_A_CLAIM: &str = "AccountingGroup ClientMachine ConcurrencyLimits GlobalJobId JobId JobStart PreemptingAccountingGroup \
    PreemptingConcurrencyLimits PreemptingOwner PreemptingRank PreemptingUser RemoteAutoregroup RemoteGroup \
    RemoteNegotiatingGroup RemoteOwner RemoteScheddName RemoteUser SimulatedRunTime TotalClaimRunTime TotalJobRunTime";

const CHILD: &str = "Child";

fn enter(ad: &mut Ad, state: &str, activity: &str, now: i64) {
    ad.set("State", state);
    ad.set("Activity", activity);
    ad.set("EnteredCurrentState", now);
    ad.set("EnteredCurrentActivity", now);
}

/// Makes the slot unclaimed.
pub fn vacate(ad: &mut Ad, settings: &Settings, now: i64) {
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
    if let Some(limits) = slot_ad::MATCHED_CONCURRENCY_LIMITS.string(matched, &At(now)) {
        ad.set("ConcurrencyLimits", limits);
    }
}

/// Shows the job on a claimed slot.
pub fn show_job(ad: &mut Ad, job: &Ad, charged_to: &str, settings: &Settings, now: i64) {
    let cx = &At(now);
    let domain = charged_to.rsplit_once('@').map_or("", |(_, domain)| domain);
    let user = job_ad::USER.string(job, cx).or_else(|| Some(format!("{}@{domain}", job_ad::OWNER.string(job, cx)?)));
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
    let cluster = job_ad::CLUSTER_ID.integer(job, cx).unwrap_or(0);
    let proc = job_ad::PROC_ID.integer(job, cx).unwrap_or(0);
    ad.set("JobId", format!("{cluster}.{proc}"));
    ad.set("CurrentRank", ad.evaluate("Rank", Some(job), cx).as_number().unwrap_or(0.0));
    ad.set("EnteredCurrentActivity", now);
}

/// The names, less `Child`, of the lists in a partitionable slot's ad.
pub fn listed_of_children(ad: &Ad) -> impl Iterator<Item = &str> {
    let lists = ad.iter().filter(|attribute| attribute.is_list());
    lists.filter_map(|list| list.name().as_str().strip_prefix(CHILD))
}

/// A new dynamic slot.
pub(super) fn dynamic(parent: &Ad, number: u32, resources: &Resources) -> Ad {
    let mut ad = parent.clone();
    for name in listed_of_children(parent) {
        ad.remove(format!("{CHILD}{name}"));
    }
    for name in ["PartitionableSlot", "PslotRollupInformation", "NumDynamicSlots", "NumDynamicSlotsTime"] {
        ad.remove(name);
    }
    let name = slot_ad::NAME.string(parent, &TIMELESS).unwrap_or_default();
    let (local, host) = name.split_at(name.find('@').unwrap_or(name.len()));
    ad.set("Name", format!("{local}_{number}{host}"));
    ad.set("DynamicSlot", true);
    ad.set("SlotType", "Dynamic");
    ad.set("DSlotId", i64::from(number));
    if let Some(id) = slot_ad::SLOT_ID.integer(parent, &TIMELESS) {
        ad.set("ParentSlotId", id);
    }
    resources.write_to(&mut ad);
    for resource in resources.iter() {
        ad.set(format!("TotalSlot{}", resource.name).as_str(), resource.amount as i64);
        devices::describe(resource, &mut ad);
    }
    ad
}
