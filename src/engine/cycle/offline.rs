//! What is merged into the collector's ads when an offline slot is matched, for `condor_rooster` to read.

use classad::{Ad, Expr, Value};

use crate::pool::{Request, Slot};

/// Records the match in `ad`, the slot as it stands, and returns the ads to merge.
pub(super) fn record_match(slot: &Slot, ad: &mut Ad, request: &Request, schedd: &str, now: i64) -> Vec<Ad> {
    let jobs = request.ad.integer("_condor_RESOURCE_COUNT").unwrap_or(1);
    let mut record = Ad::new();
    record.set("Scheduler", schedd);
    record.set("AutoclusterID", request.autocluster.unwrap_or(-1));
    record.set("RequestCount", jobs);
    let mut records = match ad.evaluate("OfflineMatches", None, &classad::At(now)) {
        Value::List(earlier) => earlier.to_vec(),
        _ => Vec::new(),
    };
    records.push(Value::Record(record.into()));
    ad.set("OfflineMatches", Expr::from(Value::List(records.into())));
    ad.set("MachineMatchCount", ad.integer("MachineMatchCount").unwrap_or(0).saturating_add(jobs));

    let counts = ["MachineMatchCount", "OfflineMatches"].iter().filter_map(|name| ad.get(*name).cloned()).collect();
    with_match_time(slot, counts, now.into())
}

/// The ads to merge so that `condor_rooster` stops trying to wake the slot's machine.
pub(super) fn call_off(slot: &Slot) -> Vec<Ad> {
    if slot.ad().contains("MachineLastMatchTime") {
        with_match_time(slot, Ad::new(), Value::Undefined)
    } else {
        Vec::new()
    }
}

fn with_match_time(slot: &Slot, mut own: Ad, time: Value) -> Vec<Ad> {
    let copy = |names: &[&str]| names.iter().filter_map(|name| slot.ad().get(*name).cloned()).collect::<Vec<_>>();
    own.extend(copy(&["Name", "StartdIpAddr"]));
    own.set("MachineLastMatchTime", time.clone());
    let mut merges = vec![own];
    // Only a machine's first slot is asked whether to wake it, so that one must hear of every slot's matches.
    if let (Some(first), Some(id @ 0..)) = (first_slot_name(slot), slot.ad().integer("SlotID")) {
        let mut merge = Ad::from_iter(copy(&["StartdIpAddr"]));
        merge.set("Name", first);
        merge.set(format!("slot{id}_MachineLastMatchTime").as_str(), time);
        merges.push(merge);
    }
    merges
}

fn first_slot_name(slot: &Slot) -> Option<String> {
    slot.ad().string("OfflinePrimarySlotName").or_else(|| {
        let (local, host) = slot.name().split_once('@')?;
        let (prefix, _) = local.split_once(|c: char| c.is_ascii_digit())?;
        Some(format!("{prefix}1@{host}"))
    })
}
