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

    let copy = |names: &[&str]| names.iter().filter_map(|name| ad.get(*name).cloned()).collect::<Ad>();
    let mut own = copy(&["Name", "StartdIpAddr", "MachineMatchCount", "OfflineMatches"]);
    own.set("MachineLastMatchTime", now);
    let mut merges = vec![own];
    // Only a machine's first slot is asked whether to wake it, so that one must hear of every slot's matches.
    if let (Some(first), Some(id @ 0..)) = (first_slot_name(slot), ad.integer("SlotID")) {
        let mut merge = copy(&["StartdIpAddr"]);
        merge.set("Name", first);
        merge.set(format!("slot{id}_MachineLastMatchTime").as_str(), now);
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
