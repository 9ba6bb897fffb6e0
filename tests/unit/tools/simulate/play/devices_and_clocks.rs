//! GPUs are handed out as a real startd does it, and the slots' clocks run.

use super::tests::{START, STOCK_PACE, advertised, fixed, jobs, partitionable, played, pool, script};
use super::*;
use crate::tools::simulate::Trial;

const CONSUMPTION: &str = "; ConsumptionCpus = 1; ConsumptionMemory = 1; ConsumptionGPUs = TARGET.RequestGPUs";
const ANY_GPU: &str = "; RequestGPUs = 1; Requirements = TARGET.GPUs >= RequestGPUs";
const A100: &str = "; RequestGPUs = 1; Least = 8.0; RequireGPUs = Capability >= Least; \
    Requirements = countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) >= RequestGPUs";

/// Two T4 and two A100, which are handed out in another order than that of their names.
fn gpu_slot(more: &str) -> String {
    let mut slot = String::from(
        r#"; MachineResources = "Cpus Memory GPUs"; GPUs = 4; AssignedGPUs = "d,a,c,b"; AvailableGPUs = { GPUs_d, GPUs_a, GPUs_c, GPUs_b }"#,
    );
    for (id, model, capability) in [("a", "A100", 8.0), ("b", "A100", 8.0), ("c", "T4", 7.5), ("d", "T4", 7.5)] {
        slot += &format!(r#"; GPUs_{id} = [Id = "{id}";DeviceName = "{model}";Capability = {capability:.1}]"#);
    }
    partitionable("slot1@gpu", 8, &(slot + more))
}

fn utilisation(played: &Played) -> Vec<(&str, f64)> {
    played.devices.iter().map(|devices| (devices.model.as_deref().unwrap(), devices.utilisation)).collect()
}

#[test]
fn jobs_that_want_one_model_run_on_those_devices_only() {
    for config in ["", "CLAIM_WORKLIFE = 0", "CLAIM_PARTITIONABLE_LEFTOVERS = false"] {
        let played = played(config, &[gpu_slot("")], &[jobs("ann", 4, 600, A100)], 2400);
        assert_eq!(utilisation(&played), [("A100", 0.5), ("T4", 0.0)], "{config}");
        assert!(played.waits[0].longest >= 600, "{config}");
        assert_eq!((played.jobs.finished, played.refused_claims, played.wrong_devices), (4, 0, 0));
        assert_eq!(played.users[0].devices["GPUs"][1], 2.0);
    }
}

#[test]
fn a_device_that_comes_back_takes_its_place_in_the_order() {
    let queue = [
        jobs("ann", 1, 30, ANY_GPU),
        jobs("ann", 1, 900, ANY_GPU),
        jobs("bob", 1, 900, &format!("{ANY_GPU}; QDate = time() + 60")),
    ];
    let config = format!("{STOCK_PACE}\nCLAIM_WORKLIFE = 0");
    let mut running = RunningPool::new(pool(&config, &[gpu_slot("")], &queue), script(900)).unwrap();
    for time in [START, START + 60] {
        running.advance_to(time);
        running.cycle();
    }
    let shown =
        |ad: &classad::Ad| ["RemoteUser", "AssignedGPUs", "GPUs_DeviceName"].map(|name| ad.string(name).unwrap());
    let claimed: Vec<_> = advertised(&mut running)[1..].iter().map(shown).collect();
    assert_eq!(claimed, [["bob@pool", "d", "T4"], ["ann@pool", "a", "A100"]]);
}

#[test]
fn under_a_consumption_policy_a_job_gets_the_first_free_device_whatever_it_requires() {
    let slots = [gpu_slot(CONSUMPTION)];
    let queue = [jobs("ann", 4, 600, A100)];
    let played = played("", &slots, &queue, 600);
    assert_eq!((utilisation(&played), played.wrong_devices), (vec![("A100", 1.0), ("T4", 1.0)], 2));
    let matches = Trial::run(pool("", &slots, &queue)).unwrap().simulation.matches;
    let given: Vec<_> = matches.iter().map(|made| (made.devices[0].as_str(), made.wrong_devices)).collect();
    assert_eq!(given, [("d", true), ("a", false), ("c", true), ("b", false)]);
}

#[test]
fn a_startd_refuses_a_job_that_accepts_none_of_its_devices() {
    let queue = [jobs("ann", 1, 600, &format!("{ANY_GPU}; RequireGPUs = Capability >= 9"))];
    let played = played("", &[gpu_slot("")], &queue, 600);
    assert!(played.jobs.started == 0 && played.refused_claims > 0);
    assert!(Trial::run(pool("", &[gpu_slot("")], &queue)).unwrap().simulation.matches[0].refused);
}

#[test]
fn a_job_that_is_refused_again_and_again_makes_way_for_others() {
    let refused = jobs("ann", 1, 600, &format!("{ANY_GPU}; RequireGPUs = Capability >= 9"));
    let played = played("", &[gpu_slot("")], &[refused, jobs("bob", 1, 60, ANY_GPU)], 600);
    assert_eq!([played.users[0].started, played.users[1].started], [0, 1]);
}

#[test]
fn a_static_slots_devices_are_counted_too() {
    let played = played("", &[fixed("s", "; GPUs = 2")], &[jobs("ann", 1, 300, "")], 600);
    assert_eq!(played.devices, [DeviceUse { resource: "GPUs".into(), model: None, count: 2.0, utilisation: 0.5 }]);
}

#[test]
fn a_job_starts_as_soon_as_the_clock_allows_however_briefly_it_does() {
    const HOUR: i64 = 3600;
    let in_window = format!("time() >= {0} && time() < {0} + 60", START + 20 * HOUR);
    for (slot, job, wait) in [
        ("ClockMin = 720; Requirements = ClockMin == 480".to_owned(), String::new(), 20 * HOUR),
        ("ClockMin = 1380; ClockDay = 6; Requirements = ClockDay == 0".to_owned(), String::new(), HOUR),
        (format!("MyCurrentTime = {}; ClockMin = 0; Requirements = ClockMin == 70", START - 600), String::new(), HOUR),
        (format!("Open = {in_window}"), "; Requirements = TARGET.Open".to_owned(), 20 * HOUR),
        ("MyCurrentTime = 1".to_owned(), format!("; Requirements = MyCurrentTime == {}", START + HOUR), HOUR),
    ] {
        let played = played("", &[fixed("s", &format!("; {slot}"))], &[jobs("ann", 1, 60, &job)], 21 * 3600);
        assert_eq!((played.jobs.started, played.waits[0].longest), (1, wait), "{slot}");
    }
}

#[test]
fn a_deferred_job_holds_its_slot_until_it_has_run() {
    let deferred = format!("; DeferralTime = {}; Requirements = time() + 300 >= DeferralTime", START + 900);
    let played = played("", &[fixed("s", "")], &[jobs("ann", 1, 100, &deferred)], 2000);
    assert_eq!((played.waits[0].longest, played.utilisation), (600, 0.2));
}
