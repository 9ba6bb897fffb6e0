use engine::pool::JobId;

use super::*;
use crate::daemon::history::Period;
use crate::tools::image::Scenario;
use crate::tools::simulate::play::tests::{START, fixed, partitionable, pool, script};
use crate::tools::simulate::play::{Played, play};
use crate::warnings::warnings;

/// The period begins so long before the pool's time.
const LENGTH: i64 = 1000;
const SINCE: i64 = START - LENGTH;

/// Job `1.proc` of ann's, on one core. Its times count from the period's start.
fn run(proc: i64, submitted: i64, start: i64, end: Option<i64>) -> PastJob {
    PastJob {
        submitter: "ann@pool".into(),
        schedd: Some("s".into()),
        id: Some(JobId { cluster: 1, proc }),
        submitted: Some(SINCE + submitted),
        slot: format!("slot1_{}@a", proc + 1),
        claim_start: SINCE + start,
        cores: 1.0,
        memory: 128.0,
        gpus: 0.0,
        start: SINCE + start,
        end: end.map(|end| SINCE + end),
        ending: end.map(|_| "left".into()),
        ad: Some(7),
    }
}

fn runs(jobs: Vec<PastJob>) -> Runs {
    let ads = [(7, "RequestCpus = 1\nRequestMemory = 1\nRequirements = TARGET.Memory > 0\n".to_owned())].into();
    Runs {
        period: Period { start: SINCE, end: START, gaps: Vec::new() },
        cut_at: None,
        jobs,
        ads,
        priorities: Vec::new(),
    }
}

/// Today bob holds three of the machine's four cores.
fn rewound(jobs: Vec<PastJob>, queued: &[String]) -> Scenario {
    let held = r#"; DynamicSlot = true; Cpus = 3; State = "Claimed"; RemoteUser = "bob@pool""#;
    let today = pool("", &[partitionable("slot1@a", 1, ""), fixed("slot1_1@a", held)], queued);
    let runs = runs(jobs);
    let (image, _) = rewind(today.image, &runs, requests(&runs), &today.config).unwrap();
    Scenario { image, ..today }
}

fn played(scenario: Scenario) -> Played {
    play(scenario, script(LENGTH as u32), &|_| ()).unwrap()
}

fn core_seconds(played: &Played) -> f64 {
    (played.utilisation * played.cores * played.seconds as f64).round()
}

#[test]
fn jobs_arrive_when_they_were_submitted_and_run_as_long_as_they_did() {
    let jobs = (0..6).map(|proc| run(proc, 100, 400, Some(500 + 10 * proc))).collect();
    let scenario = rewound(jobs, &[]);
    assert_eq!((scenario.image.time, scenario.image.jobs.len()), (SINCE, 1));
    let played = played(scenario);
    assert_eq!((played.jobs.running_at_start, played.jobs.finished, core_seconds(&played)), (0, 6, 750.0));
    assert_eq!(played.waits[0].longest, 110);
}

#[test]
fn a_job_that_ran_at_the_start_goes_on_where_it_was_or_else_queues_for_the_rest_of_its_time() {
    let wide = PastJob { cores: 4.0, ..run(0, -900, -500, Some(300)) };
    let on_lost_machine = PastJob { slot: "slot1_1@gone".into(), ..run(1, -900, -500, Some(50)) };
    let mut scenario = None;
    let said = warnings(|| scenario = Some(rewound(vec![wide, on_lost_machine], &[])));
    assert!(said.iter().any(|line| line.starts_with("1 job ran on slots that are gone")), "{said:?}");
    let played = played(scenario.unwrap());
    assert_eq!((played.jobs.running_at_start, played.waits[0].longest), (1, 300));
    assert_eq!(core_seconds(&played), 4.0 * 300.0 + 4.0 * 50.0);
}

#[test]
fn a_preempted_run_is_left_out_and_a_job_that_was_run_twice_arrives_twice() {
    let preempted = PastJob { ending: Some("preempted".into()), ..run(0, 0, 10, Some(50)) };
    let jobs = vec![preempted, run(5, 0, 10, Some(210)), run(0, 0, 100, Some(200)), run(5, 0, 600, Some(630))];
    let scenario = rewound(jobs, &[]);
    let arrivals: Vec<_> = scenario.image.jobs.iter().map(|job| job.integer("QDate").unwrap() - SINCE).collect();
    assert_eq!(arrivals, [0, 0, 210]);
    assert_eq!(core_seconds(&played(scenario)), 330.0);
}

#[test]
fn jobs_that_have_not_ended_get_the_run_time_of_alike_ones_and_count_once() {
    let queued = |proc, status| {
        let whose = r#"Submitter = "ann@pool"; ScheddName = "s"; ClusterId = 1; RequestCpus = 1; Requirements = true"#;
        format!("{whose}; ProcId = {proc}; JobStatus = {status}; QDate = {SINCE}")
    };
    let jobs = vec![run(0, 0, 0, Some(70)), run(1, 0, 700, None), run(2, 0, 990, None), run(9, 0, 995, None)];
    let scenario = rewound(jobs, &[queued(1, 2), queued(2, 1), queued(3, 1)]);
    let played = played(scenario);
    assert_eq!((played.jobs.queued, core_seconds(&played)), (5, 70.0 + 600.0 + 70.0 + 70.0 + 5.0));
}

#[test]
fn the_priorities_are_those_of_the_start_and_the_ceilings_those_of_today() {
    let mut today = pool("", &[], &[]).accountant;
    today.update_priorities(START);
    for (field, value) in [(Field::Priority, 90.0), (Field::PriorityFactor, 5.0), (Field::Ceiling, 3.0)] {
        today.set("ann@pool", field, value);
    }
    let then =
        accounts(&today, &[PastPriority { submitter: "ann@pool".into(), real_priority: 2.0, factor: 9.0 }], SINCE);
    let ann = [Field::Priority, Field::PriorityFactor, Field::Ceiling]
        .map(|field| then.record("ann@pool").unwrap().number(field));
    assert_eq!((then.updated_at(), ann), (SINCE, [2.0, 5.0, 3.0]));
}

#[test]
fn an_answer_that_was_cut_is_continued_without_repeats() {
    let mut all = Runs { cut_at: Some(SINCE + 10), ..runs(vec![run(0, 0, 5, Some(50)), run(1, 0, 10, Some(50))]) };
    all.extend(runs(vec![run(0, 0, 5, Some(50)), run(1, 0, 10, Some(50)), run(2, 0, 11, None)]));
    assert_eq!((all.jobs.len(), all.cut_at), (3, None));
}
