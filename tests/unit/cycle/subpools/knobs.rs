//! Which subpool a slot is in, and which knobs hold there.

use classad::At;

use super::*;
use crate::config::subpools::Override;

fn membership(pool: &Pool) -> Membership {
    Membership::of(&pool.slots, pool.settings.subpools.as_deref(), &At(NOW))
}

fn subpools(pool: &Pool) -> Vec<String> {
    let found = membership(pool);
    found.of_slots.iter().map(|id| found.names[*id].to_string()).collect()
}

#[test]
fn a_slot_without_a_usable_name_is_in_the_default_subpool() {
    let values = ["\"east\"", "\"EAST\"", "7", "true", "undefined", "\"\"", "error", "{ 1 }", "\"a\\nb\""];
    let pool = values.iter().fold(Pool::new(BY_SITE), |pool, value| pool.slot("slot1@h", &format!("Site = {value}")));
    assert_eq!(subpools(&pool)[..4], ["EAST", "EAST", "7", "true"]);
    assert_eq!(subpools(&pool)[4..8], ["default"; 4]);
    assert_eq!(membership(&pool).faulty.len(), 2);
}

#[test]
fn an_error_is_warned_of_once() {
    let mut pool = Pool::new("NEGOTIATOR_SUBPOOL = Site * 2").site("east", 3, "");
    let warnings = crate::warnings::warnings(|| _ = [pool.cycle(), pool.cycle()]);
    assert_eq!(warnings.len(), 1, "{warnings:?}");
    assert!(warnings[0].contains("slot0@east and 2 more"), "{warnings:?}");
}

#[test]
fn a_dynamic_slot_is_where_its_parent_is() {
    let pool = Pool::new("NEGOTIATOR_SUBPOOL = ifThenElse(Cpus > 1, \"big\", \"small\")");
    let pool = pool.slot("slot1_1@h", "DynamicSlot = true").slot("slot1@h", "PartitionableSlot = true; Cpus = 7");
    assert_eq!(subpools(&pool.slot("slot2_1@h", "DynamicSlot = true")), ["big", "big", "small"]);
}

#[test]
fn the_smallest_of_too_many_subpools_join_the_default_one() {
    let pool = Pool::new(&format!("{BY_SITE}SUBPOOL_s5_ACCOUNTING = separate"));
    let pool = (0..MOST_SUBPOOLS + 50).fold(pool, |pool, site| pool.site(&format!("s{site}"), 1, "")).site("s9", 1, "");
    let found = membership(&pool);
    assert_eq!((found.names.len(), found.merged), (MOST_SUBPOOLS, 51));
    assert!(["s5", "s9", "default"].iter().all(|name| found.names.iter().any(|each| &**each == *name)));
}

#[test]
fn ranks_and_preemption_can_differ_between_subpools() {
    let knobs = format!(
        "{BY_SITE}NEGOTIATOR_PRE_JOB_RANK = Memory\nSUBPOOL_T2_west_NEGOTIATOR_PRE_JOB_RANK = -$(NEGOTIATOR_PRE_JOB_RANK)\n\
         NEGOTIATOR_CONSIDER_PREEMPTION = false\nsubpool_north_negotiator_consider_preemption = true\n\
         SUBPOOL_north_PREEMPTION_REQUIREMENTS = true"
    );
    let mut pool = Pool::new(&knobs);
    for (number, site) in ["east", "T2-west", "north"].into_iter().enumerate() {
        let state = if site == "north" { held_by("bob@x") } else { String::new() };
        pool = pool.site(site, 1, &format!("Memory = 10; {state}")).site(site, 1, &format!("Memory = 20; {state}"));
        pool = pool.jobs("ann@x", 1, &format!("ClusterId = {number}; AutoClusterId = {number}; {}", only_at(site)));
    }
    // The second cycle builds on the indexes of the first.
    for _ in 0..2 {
        let recorded = pool.cycle();
        let mut slots = recorded.slots();
        slots.sort_unstable();
        assert_eq!(slots, ["slot1@east", "slot2@T2-west", "slot5@north"]);
    }
}

#[test]
fn the_knob_in_an_override_is_the_longest_that_fits() {
    let parse = |written| Override::parse(written).map(|each| format!("{} {}", each.subpool, each.knob));
    assert_eq!(parse("SUBPOOL_T2_US_x_GROUP_QUOTA_DYNAMIC_a.b").unwrap(), "T2_US_x GROUP_QUOTA_DYNAMIC_a.b");
    assert_eq!(parse("SUBPOOL_gpu_FORCE_NEGOTIATOR_SLOT_WEIGHT").unwrap(), "gpu FORCE_NEGOTIATOR_SLOT_WEIGHT");
    assert_eq!(parse("SUBPOOL_gpu_NEGOTIATOR_INTERVAL"), None);
    assert_eq!(parse("SUBPOOL_SLOT_WEIGHT"), None);
}

#[test]
fn a_bad_knob_is_an_error_with_its_own_name_and_line() {
    for line in [
        "NEGOTIATOR_SUBPOOL = (",
        "NEGOTIATOR_SUBPOOL_ACCOUNTING = apart",
        "SUBPOOL_gpu_ACCOUNTING = own",
        "SUBPOOL_gpu_USER_MAXIMUM = 1/3",
        "SUBPOOL_gpu_PREEMPTION_RANK = 1 +",
    ] {
        let error = config::cycle::read(&Config::from_text(&format!("{BY_SITE}{line}")).unwrap()).unwrap_err();
        assert!(error.to_string().starts_with(&format!("<text>, line 2: {line}: ")), "{error}");
    }
}

#[test]
fn what_names_the_subpools_is_fetched_of_claimed_slots() {
    let pool = Pool::new(&format!("{BY_SITE}SUBPOOL_a_SLOT_WEIGHT = Boards"));
    let ClaimedSlots::Unpreemptable(names) = pool.negotiator.claimed_slots(&pool.settings) else { panic!() };
    assert!(["Site", "Boards"].iter().all(|name| names.contains(&classad::Name::new(name))));
}
