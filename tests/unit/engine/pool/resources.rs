//! What a slot has, has when empty, and has after a job.

use classad::At;

use super::*;
use crate::random_pools::ad;

const CX: &At = &At(0);

/// Its first GPU is in use.
fn gpu_slot() -> Ad {
    ad([
        r#"MachineResources = "Cpus Memory GPUs""#,
        "Cpus = 7",
        "TotalSlotCpus = 8",
        "Memory = 7000",
        "TotalSlotMemory = 8000",
        "GPUs = 2",
        "TotalSlotGPUs = 3",
        "AvailableGPUs = { GPUs_b, GPUs_c }",
        r#"GPUs_a = [ Id = "a"; Capability = 8.0 ]"#,
        r#"GPUs_b = [ Id = "b"; Capability = 7.0 ]"#,
        r#"GPUs_c = [ Id = "c"; Capability = 8.0 ]"#,
        "GPUs_DriverVersion = 12.4",
    ])
}

fn value(slot: &Ad, expression: &str) -> Value {
    classad::evaluate(&Expr::parse(expression).unwrap(), slot, None, CX)
}

fn gpu_ids(slot: &Ad) -> Value {
    value(slot, r#"join("", evalInEachContext(Id, AvailableGPUs))"#)
}

#[test]
fn an_emptied_slot_gets_back_amounts_of_any_size() {
    let slot = ad(["TotalSlotCpus = 8.0", "TotalSlotMemory = 0.5", "TotalSlotDisk = 1e30"]);
    let slot = Resources::when_empty(&slot, CX).in_ad_of(&slot);
    let amounts = ["Cpus", "Memory", "Disk"].map(|name| slot.evaluate(name, None, CX));
    assert_eq!(amounts, [Value::Integer(8), Value::Real(0.5), Value::Real(1e30)]);
}

#[test]
fn an_emptied_slot_gets_back_its_devices() {
    let emptied = Resources::when_empty(&gpu_slot(), CX).in_ad_of(&gpu_slot());
    assert_eq!((value(&emptied, "GPUs"), gpu_ids(&emptied)), (3.into(), "abc".into()));
}

#[test]
fn a_job_takes_only_the_devices_that_it_accepts() {
    let slot = gpu_slot();
    let any = ad(["RequestGPUs = 1", "RequestMemory = 1000"]);
    let choosy = ad(["RequestGPUs = 1", "RequireGPUs = Capability >= GPUsMinCapability", "GPUsMinCapability = 7.5"]);
    for (job, room, left) in [(any, 2, "c"), (choosy, 1, "b")] {
        let free = Resources::of_slot(&slot, CX);
        let each = Resources::asked(&job, &slot, CX);
        assert_eq!(free.room_for(&each, &job, CX), room);
        let after = free.after(1, &each, &job, CX).in_ad_of(&slot);
        assert_eq!(gpu_ids(&after), left.into());
        assert_eq!((value(&after, "GPUs"), value(&after, "Cpus")), (1.into(), 6.into()));
    }
}

#[test]
fn a_jobs_requirements_see_the_devices_that_an_emptied_slot_gets_back() {
    let job = ad([
        "RequireGPUs = Capability >= GPUsMinCapability",
        "GPUsMinCapability = 7.5",
        "Accepted = countMatches(MY.RequireGPUs, TARGET.AvailableGPUs)",
    ]);
    let emptied = Resources::when_empty(&gpu_slot(), CX).in_ad_of(&gpu_slot());
    assert_eq!([&gpu_slot(), &emptied].map(|slot| job.evaluate("Accepted", Some(slot), CX)), [1.into(), 2.into()]);
}

#[test]
fn an_emptied_slot_has_its_assigned_devices_in_order_but_not_the_offline_ones() {
    for (assigned, offline, amount, ids) in [("c,a,b", "", 3, "cab"), ("c,a,b", "a", 2, "cb"), ("b, a", "z", 2, "ba")] {
        let mut slot = gpu_slot();
        slot.set("AssignedGPUs", assigned);
        slot.set("OfflineGPUs", offline);
        let emptied = Resources::when_empty(&slot, CX).in_ad_of(&slot);
        assert_eq!((value(&emptied, "GPUs"), gpu_ids(&emptied)), (amount.into(), ids.into()));
    }
}
