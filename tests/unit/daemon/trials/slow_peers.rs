//! How long one bad peer can keep the others waiting, with the default time-outs.

use super::fault::{BREAKING, Fault, Plan};
use super::stage::{Seen, Stage};
use super::world::SCHEDDS;
use super::{invariants, locked};

const SUBMITTERS: usize = 40;
const KNOBS: &str = "HAD_USE_PRIMARY = true\nNEGOTIATOR_RESOURCE_REQUEST_LIST_SIZE = 5\n";

/// A cycle in which the canary, who comes last, must be served. The invariants bound its duration.
fn cycle(knobs: &str, arrange: impl FnOnce(&Stage) + Send) -> Seen {
    Stage::run(1, &format!("{KNOBS}{knobs}"), |stage, _| {
        (0..SUBMITTERS).for_each(|number| stage.world.submit(0, &format!("group{number}.user@crowd")));
        stage.world.feed_canary();
        stage.advertise();
        arrange(stage);
        let seen = stage.cycle();
        let faults = (&seen.collector_faults, &seen.schedd_faults);
        invariants::check(stage, &seen, None, &mut Vec::new())
            .unwrap_or_else(|complaint| panic!("{faults:?} {knobs}: {complaint}"));
        assert_eq!(seen.heard[SCHEDDS].len(), 1, "{faults:?} {knobs}");
        seen
    })
}

/// Seconds of delay, with prefetching and without.
fn delays_by_schedd(fault: Fault) -> [u64; 2] {
    let arrange = |stage: &Stage| locked(&stage.world.schedds[0].state).plan = Plan { fault: Some(fault), after: 0 };
    ["", "NEGOTIATOR_PREFETCH_REQUESTS = false"].map(|knobs| cycle(knobs, arrange).duration.as_secs())
}

#[test]
fn a_schedd_that_stalls_costs_one_time_out_however_many_submitters_it_has() {
    assert_eq!(delays_by_schedd(Fault::Stalls), [30, 30]);
}

#[test]
fn so_does_one_that_drips_bytes() {
    assert_eq!(delays_by_schedd(Fault::Drips), [30, 30]);
}

#[test]
fn so_does_one_that_hangs_up_on_each_submitter_just_in_time() {
    assert_eq!(delays_by_schedd(Fault::Dawdles), [30, 30]);
}

#[test]
fn a_schedd_that_answers_slowly_has_its_time_for_the_cycle() {
    assert!(delays_by_schedd(Fault::Crawls).iter().all(|delay| (120..=150).contains(delay)));
}

#[test]
fn so_has_one_that_repeats_a_rejected_request_for_ever() {
    assert!(delays_by_schedd(Fault::Repeats).iter().all(|delay| (120..=150).contains(delay)));
}

#[test]
fn so_has_one_that_sends_malformed_requests_for_ever() {
    assert!(delays_by_schedd(Fault::Raves).iter().all(|delay| (120..=180).contains(delay)));
}

/// Each group's spins prefetch anew, also for a schedd that has had its time.
#[test]
fn nor_does_a_slow_schedd_get_more_for_having_submitters_in_many_groups() {
    let names: Vec<_> = (0..SUBMITTERS).map(|number| format!("group{number}")).collect();
    let quotas: String = names.iter().map(|name| format!("GROUP_QUOTA_{name} = 1\n")).collect();
    let knobs = format!("GROUP_NAMES = canary {}\nGROUP_QUOTA_canary = 1\n{quotas}", names.join(" "));
    let plan = Plan { fault: Some(Fault::Crawls), after: 0 };
    let seen = cycle(&knobs, |stage| locked(&stage.world.schedds[0].state).plan = plan);
    assert!((120..=210).contains(&seen.duration.as_secs()));
}

#[test]
fn a_collector_that_fails_in_mid_answer_costs_one_time_out() {
    for fault in BREAKING {
        let seen = cycle("", |stage| locked(&stage.collectors[0].state).plan = Plan { fault: Some(fault), after: 1 });
        assert!(seen.log.contains("Passed over the collector"), "{fault:?}");
        assert!(seen.duration.as_secs() <= 60, "{fault:?}");
    }
}
