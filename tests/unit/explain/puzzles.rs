//! The small pools in `tests/cases/puzzles`, each of which has one right answer.

use std::path::Path;

use super::*;
use crate::tools::image::folder::Folder;
use crate::tools::simulate::why;

fn ask(puzzle: &str, question: &str) -> Answer {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases/puzzles").join(puzzle);
    let scenario = Folder::load(&folder, Some(1_800_000_000), &[]).unwrap().into_scenario().unwrap();
    why(scenario, &question.parse().unwrap()).unwrap()
}

/// Checks the job's first cause, and that the first sentence has these words.
#[track_caller]
fn check(puzzle: &str, job: &str, expected: &str, words: &str) -> IdleJob {
    let answer = ask(puzzle, job);
    let Verdict::IdleJob(idle) = &answer.verdict else { panic!("{answer}") };
    assert_eq!(kind(&idle.cause), expected, "{answer}");
    assert!(answer.sentence.contains(words), "{answer}");
    IdleJob::clone(idle)
}

#[test]
fn busy_gpus() {
    check(
        "busy-gpus",
        "1.0",
        "busy",
        "it needs 1 GPU meeting its RequireGPUs, and slot1@gpu.example.org has none free",
    );
    check("busy-gpus", "2.0", "busy", "it needs 1 GPU, and slot1@gpu.example.org has none free");
}

#[test]
fn gpu_constraints() {
    check("gpu-constraints", "1.0", "never_fits", "Capability of 9, and the most on offer is 8.");
    check("gpu-constraints", "2.0", "never_fits", "81920 MB of GPU memory, and the most on offer is 40000.");
    check("gpu-constraints", "3.0", "never_fits", "the number Capability with the string GPUsMinCapability = \"7.0\"");
}

#[test]
fn not_yet() {
    check("not-yet", "1.0", "not_yet", "That depends on KeyboardIdle.");
    check("not-yet", "2.0", "not_yet", "(in 6 hours 1 minute)");
    let deferred = check("not-yet", "3.0", "not_yet", "deferred until 2027-01-15 09:00 UTC (in 1 hour)");
    assert!(matches!(deferred.cause, Cause::NotYet(NotYet { until: Some(1_800_003_000), .. })), "{deferred:?}");
}

#[test]
fn last_clause() {
    let idle = check("last-clause", "1.0", "never_fits", "there the slot's Start requires TARGET.WantLab =?= true");
    let table = idle.requirements.unwrap();
    assert_eq!(table.clauses[table.culprit.unwrap()].attribute, "Start");
}

#[test]
fn limited_jobs() {
    check("limited-jobs", "1.14", "one_at_a_time", "jobs with a concurrency limit start one at a time");
}

#[test]
fn unlisted_group() {
    check("unlisted-group", "3.0", "group_quota", "group_physics is not in GROUP_NAMES (did you mean group_phys?)");
}

#[test]
fn parallel_job() {
    check("parallel-job", "1.0", "parallel", "no slot has DedicatedScheduler");
}

#[test]
fn job_id_in_start() {
    let Verdict::Pool(pool) = ask("job-id-in-start", "").verdict else { panic!("not about the pool") };
    assert_eq!(pool.autoclusters, 5);
    assert_eq!(pool.splitters, [Splitter { attribute: "GlobalJobId".into(), values: 5, autoclusters_without: 1 }]);
}

#[test]
fn bad_advice() {
    check("bad-advice", "1.0", "submitter_constraint", "NEGOTIATOR_SUBMITTER_CONSTRAINT hides ann@example.org");
}
