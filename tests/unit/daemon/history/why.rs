use engine::explain::{Basis, JobPast, PastState};

use super::*;

fn job(answer: PastAnswer) -> JobPast {
    let Past::Job(job) = answer.past else { panic!("{answer:?}") };
    job
}

fn cause(answer: PastAnswer) -> (String, Basis) {
    let sentence = answer.sentence.clone();
    let PastState::Idle { cause, basis } = job(answer).state else { panic!("{sentence}") };
    (cause.kind, basis)
}

fn waits(answer: PastAnswer) -> Vec<String> {
    job(answer).waited.unwrap().causes.iter().map(|wait| format!("{} {}", wait.cause.kind, wait.seconds)).collect()
}

/// As its schedd's history has it, after it was removed at `START + removed`.
fn removed_job(mut ad: Ad, user: &str, removed: i64) -> Vec<Job> {
    let more =
        format!(r#"User = "{user}"; QDate = {START}; JobStatus = 3; EnteredCurrentStatus = {}"#, START + removed);
    ad.extend(lines(&more).iter().cloned());
    vec![Job { ad, schedd: "ap".into(), schedd_address: String::new(), jobs_ahead: None }]
}

/// Job 1.0 fits nowhere, then finds the one slot that fits busy, then meets a limit, and at last runs.
pub(super) fn story() -> Pool {
    let mut pool = Pool::new("DB_LIMIT = 1; GROUP_NAMES = g; GROUP_QUOTA_g = 6");
    let mut recording = Recording::open(&pool);
    pool.slot("small", "");
    pool.submit("g.ann@x", 1, 3, r#"RequestMemory = 2000; ConcurrencyLimits = "db""#);
    recording.cycles(&mut pool, [10, 60]);
    pool.run("large", "bob@x", "7.0", 100, "Memory = 4000");
    recording.cycles(&mut pool, [100, 200]);
    pool.slot("large", &format!("Memory = 4000; EnteredCurrentState = {0}; LastHeardFrom = {0}", START + 290));
    pool.run("small", "bob@x", "7.1", 290, r#"ConcurrencyLimits = "db""#);
    recording.cycles(&mut pool, [300]);
    pool.slot("small", "");
    recording.cycles(&mut pool, [350]);
    pool.remove(1);
    pool.run("large", "g.ann@x", "1.0", 352, "Memory = 4000");
    recording.cycles(&mut pool, [353, 500]);
    pool
}

#[test]
fn a_job_is_told_its_cause_at_each_time_and_how_long_each_lasted() {
    let pool = story();
    let early = pool.why("1.0", 50);
    assert!(
        early.sentence.starts_with("At 2027-01-15 08:00:50 UTC, job 1.0 was idle because no slot can ever run it: ")
    );
    assert!(early.sentence.contains("2000"), "{early}");
    assert_eq!(cause(pool.why("1.2", 100)), ("busy".into(), Basis::InRequest));
    assert!(pool.why("1.0", 320).sentence.contains("the concurrency limit db is reached: 1 of 1 in use"));

    let running = pool.why("1.0", 400);
    assert!(running.sentence.ends_with("job 1.0 was running on large, since 2027-01-15 08:05:52 UTC."));
    assert_eq!(job(running.clone()).last_match.unwrap().outcome.as_deref(), Some("claimed"));
    assert_eq!(waits(running), ["busy 200", "never_fits 90", "concurrency_limit 50", "gap 10", "claiming 2"]);
    assert!(matches!(job(pool.why("7.0", 400)).state, PastState::HadRun { until, .. } if until == START + 290));
}

#[test]
fn users_groups_and_the_pool_are_told_their_causes_and_figures() {
    let pool = story();
    let tail = "had 3 idle jobs because the slots that fit are in use.";
    for (question, subject) in [("user ann", "g.ann@x"), ("group g", "group g"), ("", "the pool")] {
        let answer = pool.why(question, 150);
        assert_eq!(answer.sentence, format!("At 2027-01-15 08:02:30 UTC, {subject} {tail}"));
    }
    let Past::Pool(whole) = pool.why("", 150).past else { panic!() };
    assert_eq!((whole.shares[0].usage.cores, whole.shares[0].entitlement.cores), (2.0, 4.0));
    assert_eq!(whole.idle_capacity.iter().map(|idle| idle.amount.cores).sum::<f64>(), 2.0);
    assert!(pool.why("user bob", 150).sentence.ends_with("bob@x had no idle jobs."));
}

#[test]
fn what_the_history_lacks_gets_one_sentence() {
    let pool = story();
    for (question, time, expected) in [
        ("1.0", 5, "2027-01-15 08:00:05 UTC is outside the history, which begins at 2027-01-15 08:00:10 UTC"),
        ("", 600, "2027-01-15 08:10:00 UTC is outside the history, which ends at 2027-01-15 08:08:20 UTC"),
        ("9.0", 50, "the history has no trace of job 9.0"),
        ("1.0 elsewhere", 50, "the history has no trace of job 1.0"),
        ("user zed", 50, r#"the negotiator knows no submitter called "zed""#),
        ("slot small", 50, "the history answers for a job, a user, a group or the pool"),
    ] {
        let sentence = pool.try_why(question, time, Vec::new()).unwrap_err();
        assert!(sentence.starts_with(expected), "{sentence}");
    }
}

#[test]
fn a_job_that_was_never_named_is_found_by_its_ad_or_is_not_guessed_at() {
    let mut pool = Pool::new("");
    let mut recording = Recording::open(&pool);
    pool.slot("a", "");
    let huge = pool.submit("ann@x", 1, 20, "RequestMemory = 2000");
    pool.unoffered = 30;
    recording.cycles(&mut pool, [0, 100]);
    pool.remove(1);
    recording.cycles(&mut pool, [101, 200]);

    let ask = |id, ad: &Ad, time| pool.try_why(id, time, removed_job(ad.clone(), "ann@x", 100)).unwrap();
    assert_eq!(cause(ask("2.0", &huge, 50)), ("never_fits".into(), Basis::Alike));
    let mut small = huge.clone();
    small.set("RequestMemory", 1);
    assert_eq!(cause(ask("3.0", &small, 50)), ("behind_others".into(), Basis::NotOffered));
    assert_eq!(job(ask("3.0", &small, 150)).state, PastState::Removed { time: START + 100 });
    assert_eq!(waits(ask("3.0", &small, 150)), ["behind_others 100"]);

    assert!(matches!(job(pool.why("1.25", 50)).state, PastState::Unknown { seen: None, others: Some(_) }));
    let gone = pool.why("1.0", 150);
    assert!(
        gone.sentence
            .ends_with("is not known to have been waiting: it was last seen to wait at 2027-01-15 08:01:41 UTC.")
    );
}

#[test]
fn schedds_that_share_a_job_id_are_told_apart() {
    let mut pool = Pool::new("");
    let mut recording = Recording::open(&pool);
    pool.submit("ann@x", 1, 1, "RequestMemory = 2000");
    pool.slot("a", "");
    recording.cycles(&mut pool, [0]);
    pool.submit("bob@x", 1, 1, "RequestMemory = 3000");
    pool.requests[1].1 = "other.example.org";
    recording.cycles(&mut pool, [100, 200]);
    assert_eq!(job(pool.why("1.0", 50)).submitter, "ann@x");
    let sentence = pool.try_why("1.0", 150, Vec::new()).unwrap_err();
    assert_eq!(sentence, "several schedds have a job 1.0, so name one of ap, other.example.org");
    assert_eq!(job(pool.why("1.0 other", 150)).submitter, "bob@x");
}

#[test]
fn a_restart_leaves_a_gap_and_takes_up_what_still_runs() {
    let mut pool = Pool::new("");
    let mut recording = Recording::open(&pool);
    pool.submit("ann@x", 1, 1, "RequestMemory = 2000");
    pool.run("a", "bob@x", "2.0", 0, "");
    pool.run("b", "bob@x", "2.1", 0, "");
    recording.cycles(&mut pool, [0, 100]);
    drop(recording);
    pool.negotiator = Negotiator::default();
    pool.slot("b", "");
    Recording::open(&pool).cycles(&mut pool, [160, 200]);

    assert_eq!(cause(pool.why("1.0", 100)).0, "never_fits");
    let sentence = pool.try_why("1.0", 130, Vec::new()).unwrap_err();
    assert!(sentence.contains("is in a gap of the history, from 2027-01-15 08:01:40 UTC to 2027-01-15 08:02:40 UTC"));
    assert_eq!(waits(pool.why("1.0", 200)), ["never_fits 140", "gap 60"]);
    let sql = format!("SELECT slot, proc, end - {START}, ending FROM jobs");
    assert_eq!(pool.rows(&sql), ["a 0 - -", "b 1 100 gap"]);
    assert_eq!(pool.rows("SELECT count(*) FROM verdicts"), ["2"]);
}

#[test]
fn what_its_schedd_knows_of_a_hold_an_eviction_or_a_removal_goes_first() {
    let mut pool = Pool::new("");
    let mut recording = Recording::open(&pool);
    pool.run("a", "ann@x", "2.0", 0, "");
    let ad = pool.submit("ann@x", 1, 1, "RequestMemory = 2000");
    recording.cycles(&mut pool, [0, 100]);
    drop(recording);
    pool.negotiator = Negotiator::default();
    pool.slot("a", "");
    Recording::open(&pool).cycles(&mut pool, [160, 300]);
    let ask = |id, status: i64, entered, more: &str, time| {
        let mut jobs = removed_job(ad.clone(), "ann@x", entered);
        jobs[0].ad.extend(lines(&format!("JobStatus = {status}; {more}")).iter().cloned());
        pool.try_why(id, time, jobs).unwrap()
    };
    assert_eq!(job(ask("2.0", 3, 40, "", 50)).state, PastState::Removed { time: START + 40 });
    assert_eq!(waits(ask("2.0", 1, 150, "", 200)), ["never_fits 40", "gap 10"]);
    let released = r#"LastHoldReason = "by request""#;
    assert!(matches!(job(ask("3.0", 1, 200, released, 50)).state, PastState::Unknown { .. }));
    assert_eq!(waits(ask("3.0", 1, 200, released, 250)), ["never_fits 50"]);
}

#[test]
fn a_run_gets_the_ad_of_its_request_and_no_secret_is_stored() {
    let mut pool = Pool::new("");
    let mut recording = Recording::open(&pool);
    pool.slot("slot1@a", "");
    let secrets = format!(r#"Environment = "K={SECRET}"; ApiToken = "{SECRET}"; ClaimId = "{SECRET}""#);
    pool.submit("ann@x", 1, 1, &secrets);
    pool.submit("ann@x", 2, 1, &format!("Requirements = TARGET.Token == ApiToken; {secrets}"));
    recording.cycles(&mut pool, [0]);
    pool.remove(1);
    // Its cluster was never offered.
    pool.run("slot1_1@a", "ann@x", "5.0", 1, "");
    recording.cycles(&mut pool, [2]);

    let reader = pool.reader();
    let jobs = reader.jobs(&reader.period(0, START + 2, Kept::Details).unwrap()).unwrap();
    let ad = reader.ad(jobs[0].ad.unwrap()).unwrap().unwrap();
    let names: Vec<&str> = ad.iter().map(|each| each.name().as_str()).collect();
    assert_eq!(names, ["RequestCpus", "RequestMemory", "Requirements"]);
    assert_eq!(cause(pool.why("2.0", 1)).0, "never_fits");
    for file in std::fs::read_dir(pool.folder.path()).unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap();
        assert_eq!(memchr::memmem::find(&bytes, SECRET.as_bytes()), None);
    }
}

#[test]
fn changes_of_policy_are_listed() {
    let mut pool = Pool::new("DB_LIMIT = 1; SEC_PASSWORD_FILE = a");
    let mut recording = Recording::open(&pool);
    let note_knobs = |recording: &mut Recording, pool: &Pool, time| {
        recording.recorder.entries.push(entry::Entry::Knobs { time, knobs: policy::knobs(&pool.settings.config) });
    };
    pool.submit("ann@x", 1, 1, "");
    note_knobs(&mut recording, &pool, START);
    recording.cycles(&mut pool, [0]);
    pool.settings = settings(&pool.folder, "db_limit = 2; PRIORITY_HALFLIFE = 60; SEC_PASSWORD_FILE = b");
    note_knobs(&mut recording, &pool, START + 5);
    pool.accountant.lock().unwrap().set("ann@x", engine::fairshare::Field::Ceiling, 4.0);
    recording.cycles(&mut pool, [10]);
    let changes = pool.why("", 10).policy_changes;
    let listed: Vec<_> = changes.iter().map(|it| (it.name.as_str(), it.old.as_deref(), it.new.as_deref())).collect();
    assert_eq!(
        listed,
        [
            ("ceiling of ann@x", None, Some("4")),
            ("DB_LIMIT", Some("1"), Some("2")),
            ("PRIORITY_HALFLIFE", None, Some("60"))
        ]
    );
}

#[test]
fn a_verdict_has_the_group_that_only_a_subpool_knows() {
    let mut pool = Pool::new("NEGOTIATOR_SUBPOOL = Site; SUBPOOL_east_GROUP_NAMES = g; SUBPOOL_east_GROUP_QUOTA_g = 2");
    pool.run("a", "g.ann@x", "7.0", 0, r#"Site = "east""#);
    pool.slot("b", r#"Site = "east""#);
    pool.slot("c", r#"Site = "west"; Memory = 1"#);
    pool.submit("g.ann@x", 1, 3, "");
    Recording::open(&pool).cycles(&mut pool, [10, 60]);
    assert_eq!(pool.rows("SELECT DISTINCT accounting_group, cause FROM verdicts"), ["g group_quota"]);
}

#[test]
fn a_limit_that_is_named_after_a_secret_is_not_named() {
    let mut pool = Pool::new("CONCURRENCY_LIMIT_DEFAULT = 0");
    pool.slot("a", "");
    pool.submit("ann@x", 1, 1, &format!(r#"ApiToken = "{SECRET}"; ConcurrencyLimits = ApiToken"#));
    Recording::open(&pool).cycles(&mut pool, [10, 60]);
    assert_eq!(pool.rows("SELECT cause, reason FROM verdicts"), ["concurrency_limit -"]);
}
