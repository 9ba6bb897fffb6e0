//! The cycles between the regular ones: what they cost, whom they serve, and what they write.

use std::time::Duration;

use super::fault::{Fault, PAUSE, Plan};
use super::locked;
use super::stage::{Seen, Stage};
use super::world::SCHEDDS;
use crate::daemon::schedule::CycleKind::{Extra, Regular};

const SLOW: Plan = Plan { fault: Some(Fault::Crawls), after: 0 };

fn extra_cycle(arrange: impl FnOnce(&Stage) + Send) -> Seen {
    Stage::run(1, "", |stage, _| {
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
fn a_schedd_that_stalls_holds_up_one_cycle_briefly_and_is_served_once_it_answers() {
    for fault in [Fault::Stalls, Fault::Drips, Fault::Dawdles] {
        Stage::run(1, "", |stage, _| {
            stage.world.submit_unmatchable(0, "stuck@pool");
            stage.advertise();
            stage.cycle();
            locked(&stage.world.schedds[0].state).plan = Plan { fault: Some(fault), after: 0 };
            for cycle in 0..8 {
                stage.world.feed_canary();
                stage.advertise();
                let seen = stage.cycle_with_lasting_faults(if cycle % 2 == 0 { Extra } else { Regular });
                assert_eq!(seen.duration.as_secs(), if cycle == 0 { 3 } else { 0 }, "{fault:?} in cycle {cycle}");
                assert_eq!(seen.heard[SCHEDDS].len(), 1);
                assert!(seen.finished.unwrap().outlook.cost.as_millis() < 10);
                stage.wait(Duration::from_secs(20));
            }
            stage.world.schedds[0].recover();
            stage.wait(Duration::ZERO);
            let report = stage.cycle_of(Extra).finished.unwrap().statistics.report;
            assert!(report.submitters_failed.is_empty() && report.rejections > 0, "{fault:?}");
        });
    }
}

#[test]
fn a_schedd_that_has_become_slow_misses_one_cycle_and_is_then_waited_for() {
    Stage::run(1, "", |stage, _| {
        stage.world.submit_unmatchable(0, "stuck@pool");
        stage.advertise();
        stage.cycle();
        locked(&stage.world.schedds[0].state).plan = SLOW;
        let was_served = [(); 3].map(|()| {
            let seen = stage.cycle_with_lasting_faults(Extra);
            stage.wait(PAUSE);
            seen.finished.unwrap().statistics.report.submitters_failed.is_empty()
        });
        assert_eq!(was_served, [false, true, true]);
    });
}

#[test]
fn a_crash_in_the_middle_of_a_cycle_forgets_no_match_that_was_sent() {
    Stage::run(1, "", |stage, _| {
        stage.world.feed_canary();
        stage.advertise();
        let path = stage.settings.accountant_file.path.clone();
        let copy = path.with_extension("at_the_match");
        let paths = [path.clone(), copy.clone()];
        let copy_file = move || assert!(std::fs::copy(&paths[0], &paths[1]).is_ok());
        locked(&stage.world.schedds[SCHEDDS].state).at_next_match = Some(Box::new(copy_file));
        assert_eq!(stage.cycle().heard[SCHEDDS].len(), 1);

        std::fs::rename(copy, path).unwrap();
        stage.restart();
        let matches_after = [1, 15, 1].map(|seconds| {
            stage.wait(Duration::from_secs(seconds));
            stage.world.feed_canary();
            stage.advertise();
            stage.cycle_of(Extra).heard[SCHEDDS].len()
        });
        assert_eq!(matches_after, [0, 0, 1]);
    });
}

#[test]
fn the_cost_is_that_of_the_slowest_peer() {
    let cost = |seen: Seen| seen.finished.unwrap().outlook.cost;
    assert!(cost(extra_cycle(|_| ())).as_millis() < 10);
    assert!(cost(extra_cycle(|stage| locked(&stage.world.schedds[0].state).plan = SLOW)) >= PAUSE);
    let slow_collectors = |stage: &Stage| stage.collectors.iter().for_each(|each| locked(&each.state).plan = SLOW);
    assert!(cost(extra_cycle(slow_collectors)) >= PAUSE);
}
