//! What is merged into the collector's ads when an offline slot is matched, for `condor_rooster` to read.

use classad::{Ad, At, Context, Value};

use crate::pool::attributes::{job_ad, slot_ad};
use crate::pool::{Request, Slot};

/// Records the match in `ad`, the slot as it stands, and returns the ads to merge.
pub(super) fn record_match(slot: &Slot, ad: &mut Ad, request: &Request, schedd: &str, now: i64) -> Vec<Ad> {
    let cx = &At(now);
    let jobs = job_ad::RESOURCE_COUNT.integer(&request.ad, cx).unwrap_or(1);
    let mut record = Ad::new();
    record.set("Scheduler", schedd);
    record.set("AutoclusterID", request.autocluster.unwrap_or(-1));
    record.set("RequestCount", jobs);
    let mut records = slot_ad::OFFLINE_MATCHES.list(ad, cx);
    records.push(Value::Record(record.into()));
    slot_ad::OFFLINE_MATCHES.set(ad, Value::from(records));
    let matches = slot_ad::MACHINE_MATCH_COUNT.integer(ad, cx).unwrap_or(0);
    slot_ad::MACHINE_MATCH_COUNT.set(ad, matches.saturating_add(jobs));

    let counts = [&slot_ad::MACHINE_MATCH_COUNT, &slot_ad::OFFLINE_MATCHES];
    with_match_time(slot, counts.iter().filter_map(|count| count.get(ad).cloned()).collect(), now.into(), cx)
}

/// The ads to merge so that `condor_rooster` stops trying to wake the slot's machine.
pub(super) fn call_off(slot: &Slot, now: i64) -> Vec<Ad> {
    match slot_ad::MACHINE_LAST_MATCH_TIME.get(slot.ad()) {
        Some(_) => with_match_time(slot, Ad::new(), Value::Undefined, &At(now)),
        None => Vec::new(),
    }
}

fn with_match_time(slot: &Slot, mut own: Ad, time: Value, cx: &dyn Context) -> Vec<Ad> {
    let address = slot_ad::STARTD_IP_ADDR.get(slot.ad());
    own.extend(slot_ad::NAME.get(slot.ad()).into_iter().chain(address).cloned());
    slot_ad::MACHINE_LAST_MATCH_TIME.set(&mut own, time.clone());
    let mut merges = vec![own];
    // Only a machine's first slot is asked whether to wake it, so that one must hear of every slot's matches.
    if let Some(first) = first_slot_name(slot, cx)
        && let Some(number @ 0..) = slot_ad::SLOT_ID.integer(slot.ad(), cx)
    {
        let mut merge = Ad::from_iter(address.cloned());
        slot_ad::NAME.set(&mut merge, first);
        merge.set(format!("slot{number}_MachineLastMatchTime").as_str(), time);
        merges.push(merge);
    }
    merges
}

fn first_slot_name(slot: &Slot, cx: &dyn Context) -> Option<String> {
    slot_ad::OFFLINE_PRIMARY_SLOT_NAME.string(slot.ad(), cx).or_else(|| {
        let (local, host) = slot.name().split_once('@')?;
        let (prefix, _) = local.split_once(|c: char| c.is_ascii_digit())?;
        Some(format!("{prefix}1@{host}"))
    })
}
