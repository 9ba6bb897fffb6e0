//! Jobs that have not been submitted.

use super::advice::{ONE_GPU, WHOLE, gpu_pool};
use super::*;

fn ask(pool: &Pool, kinds: &[(i64, &str)], is_simulated: bool) -> Answer {
    let mut first = 0;
    let kinds = kinds.iter().map(|&(count, changes)| {
        let job = format!(r#"User = "new@pool"; RequestCpus = 1; RequestMemory = 100; Requirements = true; {changes}"#);
        first += count;
        NewJobs { ad: job.replace(';', "\n").trim().to_owned(), first: first - count, count }
    });
    let question = Question::Submission(Submission::new(kinds.collect(), AccessPoint::default(), is_simulated));
    answer(&pool.cycle().memory, &question, None).unwrap()
}

/// How many would start now, wait, and never run.
fn outlook(pool: &Pool, count: i64, job: &str) -> [i64; 3] {
    let Verdict::Submission(jobs) = ask(pool, &[(count, job)], false).verdict else { panic!("another verdict") };
    [jobs.start, jobs.wait, jobs.never]
}

#[test]
fn the_first_sentence_says_now_later_or_never() {
    let free = Pool::new("").slots("a", "");
    let sentence = |pool: &Pool, job| ask(pool, &[(1, job)], false).sentence;
    assert_eq!(sentence(&free, ""), "The job would start now on a.");
    assert!(sentence(&free, "RequestMemory = 9000").starts_with("The job would never run, because "));
    assert!(sentence(&free.clone().jobs("ann@pool", 1, ""), "").starts_with("The job would wait, because "));
    assert_eq!(sentence(&free, "JobStatus = 5"), "The job would be on hold, and not run until it is released.");
    assert!(sentence(&free, "JobUniverse = 11").starts_with("The job would never run, because "));
    assert!(sentence(&free, "JobUniverse = 12").starts_with("The job needs no slot"));
    assert_eq!(
        ask(&free, &[(3, ""), (1, "RequestCpus = 2")], false).sentence,
        "Of the 4 jobs, 1 would start now, 2 would wait and 1 would never run."
    );
}

#[test]
fn jobs_get_what_the_last_cycles_matches_leave_of_a_partitionable_slot() {
    let pool = Pool::new("").slots("a", WHOLE);
    assert_eq!(outlook(&pool, 9, ""), [4, 5, 0]);
    // The startd rounds each up to 1024.
    assert_eq!(outlook(&pool, 4, "RequestMemory = 1000"), [3, 1, 0]);
    assert_eq!(outlook(&pool.jobs("ann@pool", 3, ""), 9, ""), [1, 8, 0]);
}

#[test]
fn limits_quotas_and_ceilings_count_what_runs() {
    let pool = |knobs| Pool::new(knobs).slots("a b c d e f", "");
    let limited = pool("LIC_LIMIT = 3").jobs("ann@pool", 1, r#"ConcurrencyLimits = "lic""#);
    assert_eq!(outlook(&limited, 4, r#"ConcurrencyLimits = "lic""#), [2, 2, 0]);
    assert_eq!(outlook(&limited, 1, r#"ConcurrencyLimits = "lic:4""#), [0, 0, 1]);

    let groups = pool("GROUP_NAMES = lab, art; GROUP_QUOTA_lab = 3").jobs("lab.ann@pool", 1, "");
    assert_eq!(outlook(&groups, 4, r#"AccountingGroup = "lab.new""#), [2, 2, 0]);
    assert_eq!(outlook(&groups, 1, r#"AccountingGroup = "art.new""#), [0, 0, 1]);

    assert_eq!(outlook(&Pool { ceilings: vec![("new@pool".into(), 2)], ..pool("") }, 3, ""), [2, 1, 0]);
    assert_eq!(outlook(&pool(r#"NEGOTIATOR_SUBMITTER_CONSTRAINT = Name != "new@pool""#), 1, ""), [0, 0, 1]);
    assert_eq!(outlook(&pool("NEGOTIATOR_JOB_CONSTRAINT = RequestCpus > 1"), 1, ""), [0, 0, 1]);
}

#[test]
fn each_job_takes_a_gpu_that_it_accepts() {
    let with = |requirement: &str| format!("{ONE_GPU}; RequireGPUs = {requirement}");
    assert_eq!(outlook(&gpu_pool(), 3, &with("Capability >= 7.0")), [2, 1, 0]);
    assert_eq!(outlook(&gpu_pool(), 3, &with("Capability >= 8.0")), [1, 2, 0]);
    assert_eq!(outlook(&gpu_pool(), 3, &with("Capability >= 9.0")), [0, 0, 3]);

    let refused = ask(&gpu_pool(), &[(1, &with("GPUs_Capability >= 7.0"))], false).to_string();
    assert!(refused.starts_with("The job would never run"), "{refused}");
    assert!(refused.contains("write Capability >= 7.0 in place of GPUs_Capability >= 7.0"), "{refused}");
}

#[test]
fn on_a_snapshot_the_jobs_compete_with_those_that_wait() {
    let pool = Pool::new("").slots("a b c d", "").jobs("ann@pool", 9, "");
    assert_eq!(ask(&pool, &[(9, "")], true).sentence, "Of the 9 jobs, 2 would start now and 7 would wait.");
    assert_eq!(outlook(&pool, 9, ""), [0, 9, 0]);
}

#[test]
fn a_job_that_cannot_be_read_is_named() {
    let jobs = vec![NewJobs { ad: "Requirements = (".into(), first: 3, count: 1 }];
    let question = Question::Submission(Submission::new(jobs, AccessPoint::default(), false));
    let error = answer(&Pool::new("").slots("a", "").cycle().memory, &question, None).unwrap_err();
    assert!(error.to_string().starts_with("job 3 cannot be tried"), "{error}");
}

#[test]
fn a_parallel_job_gets_the_scheduler_that_its_schedd_would_give_it() {
    let dedicated = r#"DedicatedScheduler = "DedicatedScheduler@schedd"; Start = Scheduler =?= DedicatedScheduler"#;
    let pool = Pool::new("").slots("a b", dedicated);
    assert_eq!(outlook(&pool, 1, "JobUniverse = 11; MinHosts = 2"), [1, 0, 0]);
    assert_eq!(outlook(&pool, 1, "JobUniverse = 11; MinHosts = 3"), [0, 0, 1]);
}
