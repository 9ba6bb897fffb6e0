//! The cycles between the regular ones: what they cost, whom they serve, and what they write.

use super::fault::{Fault, PAUSE, Plan};
use super::locked;
use super::stage::{Seen, Stage};
use super::world::SCHEDDS;
use crate::daemon::schedule::CycleKind::Extra;

const SLOW: Plan = Plan { fault: Some(Fault::Crawls), after: 0 };

fn extra_cycle(arrange: impl FnOnce(&Stage) + Send) -> Seen {
    Stage::run(1, "NEGOTIATOR_PENDING_MATCH_TIMEOUT = 15", |stage, _| {
        (0..SCHEDDS).for_each(|schedd| stage.world.submit(schedd, &format!("user{schedd}@pool")));
        stage.advertise();
        arrange(stage);
        stage.cycle_of(Extra)
    })
}

#[test]
fn a_submitter_on_a_slow_schedd_gets_what_it_would_on_a_quick_one() {
    let quick = extra_cycle(|_| ());
    let slow = extra_cycle(|stage| locked(&stage.world.schedds[0].state).plan = SLOW);
    assert!(!quick.heard[0].is_empty());
    assert_eq!(format!("{:?}", slow.heard), format!("{:?}", quick.heard));
}

#[test]
fn the_cost_is_that_of_the_slowest_peer() {
    let cost = |seen: Seen| seen.finished.unwrap().outlook.cost;
    assert!(cost(extra_cycle(|_| ())).as_millis() < 10);
    assert!(cost(extra_cycle(|stage| locked(&stage.world.schedds[0].state).plan = SLOW)) >= PAUSE);
    let slow_collectors = |stage: &Stage| stage.collectors.iter().for_each(|each| locked(&each.state).plan = SLOW);
    assert!(cost(extra_cycle(slow_collectors)) >= PAUSE);
}
