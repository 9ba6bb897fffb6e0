use std::fs;
use std::path::Path;

use tempfile::TempDir;

use super::outcome::Unmatched;
use super::*;
use crate::tools::image::Manifest;
use crate::tools::image::folder::{Error, Folder};
use crate::warnings::warnings;

const NOW: i64 = 1_800_000_000;

pub(super) fn simulate(folder: &Path, now: impl Into<Option<i64>>) -> Result<Simulation, Error> {
    let scenario = Folder::load_for_one_cycle(folder, now.into(), &[])?.into_scenario()?;
    Ok(Trial::run(scenario)?.simulation)
}

/// The ads' lines are separated by semicolons.
fn ads(ads: &[&str]) -> String {
    ads.iter().map(|ad| ad.replace("; ", "\n") + "\n\n").collect()
}

fn slots(count: usize, more: &str) -> String {
    let slot = |n| format!(r#"Name = "s{n}"; Cpus = 1; Memory = {n}; Rank = 0; Requirements = true{more}"#);
    (1..=count).map(|n| ads(&[&slot(n)])).collect()
}

fn pool(config: &str, slots: &str, jobs: &[&str]) -> TempDir {
    let folder = TempDir::new().unwrap();
    let config = format!("UID_DOMAIN = pool\n{config}\n");
    for (name, text) in [("condor_config", &*config), ("slots.ads", slots), ("jobs.ads", &ads(jobs))] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

fn matches(folder: &TempDir) -> Vec<String> {
    let simulation = simulate(folder.path(), NOW).unwrap();
    simulation.matches.iter().map(|made| format!("{} {} {}", made.submitter, made.job, made.slot)).collect()
}

#[test]
fn the_example_fills_its_four_slots_in_order() {
    let simulation = simulate(Path::new("config/pools/four-slots"), NOW).unwrap();
    let slots: String = simulation.matches.iter().map(|made| &made.slot[4..5]).collect();
    assert_eq!(slots, "1111122223334");
    assert_eq!((simulation.matches[12].job.as_str(), simulation.rejections.len()), ("1.12", 0));
}

#[test]
fn jobs_are_read_as_condor_q_prints_them() {
    let job = |id: &str, more: &str| {
        let (cluster, proc) = id.split_once('.').unwrap();
        let identity = format!(r#"ClusterId = {cluster}; ProcId = {proc}; GlobalJobId = "ap.example.org#{id}#1""#);
        format!(
            r#"MyType = "Job"; {identity}; Owner = "ann"; User = "ann@there"; JobStatus = 1; Requirements = true; {more}"#
        )
    };
    let jobs = [
        job("1.0", "JobStatus = 2"),
        job("1.1", "JobStatus = 5"),
        job("1.2", "JobUniverse = 7"),
        job("1.3", "JobPrio = 0"),
        job("2.0", "JobPrio = 5"),
        job("3.0", r#"AccountingGroup = "physics.ann""#),
    ];
    let folder = pool("", &slots(9, ""), &jobs.each_ref().map(String::as_str));
    assert_eq!(matches(&folder), ["ann@there 2.0 s1", "ann@there 1.3 s2", "physics.ann@there 3.0 s3"]);
}

#[test]
fn priorities_come_from_the_accountants_file_which_stays_as_it_is() {
    let jobs = [r#"Owner = "ann"; Requirements = true"#, r#"Submitter = "bob@pool"; Requirements = true"#];
    let folder = pool("", &slots(1, ""), &jobs);
    assert_eq!(matches(&folder), ["ann@pool 1.0 s1"]);
    let path = folder.path().join("Accountantnew.log");
    let history = format!(
        "101 Accountant. * *\n103 Accountant. LastUpdateTime {NOW}\n\
         105 \n101 Customer.ann@pool * *\n103 Customer.ann@pool Priority 50.0\n106 \n"
    );
    fs::write(&path, &history).unwrap();
    assert_eq!(matches(&folder), ["bob@pool 2.0 s1"]);
    assert_eq!((fs::read_to_string(path).unwrap(), fs::read_dir(folder.path()).unwrap().count()), (history, 4));
}

#[test]
fn claim_ids_limit_the_matches_of_a_consumption_policy() {
    let policy = r#"; PartitionableSlot = true; MachineResources = "Cpus"; Cpus = 9; ConsumptionCpus = 1"#;
    let job = r#"Owner = "ann"; Requirements = true; _condor_RESOURCE_COUNT = 7"#;
    for (claims, expected) in [("", 7), ("; NumClaims = 4", 4), ("; NumClaims = 4; SnapshotClaimCount = 2", 2)] {
        assert_eq!(matches(&pool("", &slots(1, &format!("{policy}{claims}")), &[job])).len(), expected, "{claims}");
    }
}

#[test]
fn the_three_constraints_apply() {
    let config = "NEGOTIATOR_SLOT_CONSTRAINT = Memory > 1\nNEGOTIATOR_JOB_CONSTRAINT = ClusterId != 1\n\
                  NEGOTIATOR_SUBMITTER_CONSTRAINT = Name != \"bob@pool\"";
    let ann = r#"Owner = "ann"; Requirements = true"#;
    let bob = r#"Owner = "bob"; Requirements = true"#;
    assert_eq!(matches(&pool(config, &slots(5, ""), &[ann, ann, bob])), ["ann@pool 2.0 s2"]);
}

#[test]
fn a_claimed_slot_is_held_only_in_part_but_is_charged_if_it_passes_the_constraint() {
    let claimed = r#"Name = "slot1_1@a"; DynamicSlot = true; State = "Claimed"; RemoteUser = "ann@pool"; Cpus = 1; Site = Floor; Floor = 2; Note = 1"#;
    for (constraint, slots) in [("true", 1), ("Site == 2", 1), ("Site == 3", 0)] {
        let config = format!("NEGOTIATOR_CONSIDER_PREEMPTION = false\nNEGOTIATOR_SLOT_CONSTRAINT = {constraint}");
        let folder = pool(&config, &ads(&[claimed]), &[]);
        let scenario = Folder::load_for_one_cycle(folder.path(), None, &[]).unwrap().scenario;
        assert!(!scenario.image.slots[0].ad().contains("Note"));
        let single = crate::tools::model::negotiator::SingleCycle::run(scenario).unwrap();
        let used = single.accountant.record("ann@pool").map(|ann| ann.number(engine::fairshare::Field::ResourcesUsed));
        assert_eq!((single.cycle.slots, used.unwrap_or(0.0)), (slots, slots as f64), "{constraint}");
    }
}

#[test]
fn alike_jobs_share_one_rejection() {
    let big = |colour| format!(r#"Owner = "ann"; Requirements = Memory > Size; Size = 9; Colour = "{colour}""#);
    let folder = pool("", &slots(1, ""), &[&big("red"), &big("blue")]);
    let rejection =
        Unmatched { submitter: "ann@pool".into(), job: "1.0".into(), count: 2, reason: Some("no match found".into()) };
    assert_eq!(simulate(folder.path(), NOW).unwrap().rejections, [rejection]);
}

#[test]
fn a_bad_ad_is_named_and_costs_only_itself() {
    let slots = slots(1, "") + &ads(&[r#"Name = "bad"; Cpus = 1 +"#, "Cpus = 1"]);
    let folder = pool("", &slots, &["Requirements = true", r#"Owner = "ann"; Requirements = true"#]);
    let said = warnings(|| assert_eq!(matches(&folder), ["ann@pool 2.0 s1"]));
    assert_eq!(said.len(), 3, "{said:?}");
    for place in ["bad", "slots.ads: ad 3: it has no usable Name", "jobs.ads: ad 1"] {
        assert!(said.iter().any(|warning| warning.contains(place)), "{place}: {said:?}");
    }
}

#[test]
fn a_missing_or_mistaken_file_is_an_error() {
    let folder = pool("", &ads(&[r#"MyType = "Job""#]), &[]);
    assert!(matches!(simulate(folder.path(), NOW), Err(Error::NoUsableAd { .. })));
    fs::remove_file(folder.path().join("slots.ads")).unwrap();
    assert!(simulate(folder.path(), NOW).unwrap_err().to_string().contains("slots.ads"));
}

#[test]
fn requests_keep_the_order_of_the_file_and_single_jobs_that_of_their_ids() {
    for (more, expected) in [("; _condor_RESOURCE_COUNT = 1", "ann@pool 7.0 s1"), ("", "ann@pool 3.0 s1")] {
        let job = |cluster| format!(r#"Owner = "ann"; Requirements = true; ClusterId = {cluster}{more}"#);
        assert_eq!(matches(&pool("", &slots(1, ""), &[&job(7), &job(3)])), [expected]);
    }
}

#[test]
fn a_job_that_is_matched_to_an_offline_slot_stays_idle() {
    let folder = pool("", &slots(1, "; Offline = true"), &[r#"Owner = "ann"; Requirements = true"#]);
    let simulation = simulate(folder.path(), NOW).unwrap();
    assert!(simulation.matches[0].offline);
    assert_eq!(simulation.waiting[0].job, "1.0");
}

/// Single jobs of one user, as a schedd of this release would show them.
fn queued(count: usize, release: &str, more: &str) -> Vec<String> {
    vec![format!(r#"Owner = "ann"; Requirements = true; CondorVersion = "$CondorVersion: {release} $"{more}"#); count]
}

fn count_matches(config: &str, jobs: &[String], submitter: &str) -> usize {
    let folder = pool(config, &slots(30, ""), &jobs.iter().map(String::as_str).collect::<Vec<_>>());
    if !submitter.is_empty() {
        let ad = format!(r#"Name = "ann@pool"; IdleJobs = 25; {submitter}"#);
        fs::write(folder.path().join("submitters.ads"), ads(&[&ad])).unwrap();
    }
    matches(&folder).len()
}

#[test]
fn a_schedd_offers_only_so_many_jobs() {
    for (config, release, submitter, expected) in [
        ("", "25.14.1", "", 20),
        ("", "23.9.6", "", 25),
        ("", "unknown", "", 25),
        ("", "25.14.1", r#"CondorVersion = "$CondorVersion: 23.9.6 $""#, 25),
        ("SCHEDD_ENABLE_PER_USER_MATCH_LIMITS = false", "25.14.1", "", 25),
        ("MAX_CONCURRENT_UPLOADS = 35", "25.14.1", "", 7),
        ("MAX_CONCURRENT_UPLOADS_PER_USER = 3", "unknown", "", 3),
        ("", "25.14.1", "SnapshotJobsPerTurn = 0", 25),
        ("", "25.14.1", "SnapshotJobsPerTurn = 4", 4),
        ("MAX_CONCURRENT_UPLOADS_PER_USER = 6", "25.14.1", "SnapshotJobsPerTurn = 4", 6),
        ("", "23.9.6", "SnapshotMaxJobsRunning = 9; RunningJobs = 4", 5),
        ("", "23.9.6", "SnapshotMaxJobsRunning = 3; RunningJobs = 4", 0),
    ] {
        assert_eq!(
            count_matches(config, &queued(25, release, ""), submitter),
            expected,
            "{config} {release} {submitter}"
        );
    }
    assert_eq!(count_matches("", &queued(1, "25.14.1", "; _condor_RESOURCE_COUNT = 25"), ""), 25);
}

#[test]
fn jobs_that_fit_nowhere_use_up_the_turn() {
    let jobs = [queued(18, "25.14.1", "; Requirements = false"), queued(5, "25.14.1", "")].concat();
    assert_eq!(count_matches("", &jobs, ""), 2);
}

#[test]
fn jobs_that_the_schedd_would_not_run_are_not_offered() {
    let cooling = |end: i64| format!("; JobCoolDownExpiration = {end}");
    for (more, expected) in
        [("; IsNoopJob = true", 0), ("; JobUniverse = 11", 0), (&cooling(NOW), 0), (&cooling(NOW - 1), 1)]
    {
        assert_eq!(count_matches("", &queued(1, "25.14.1", more), ""), expected, "{more}");
    }
}

#[test]
fn the_banners_of_condor_q_cost_no_job() {
    let job = |schedd| format!("-- Schedd: {schedd} : <192.0.2.1:9618?...; Owner = \"ann\"; Requirements = true");
    let folder = pool("", &slots(2, ""), &[]);
    let text = ads(&[&job("a"), &job("b")]);
    let marked = format!("\u{feff}{text}");
    let wide: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [text.replace('\n', "\r\n").into(), text.replace('\n', "\r").into(), text.into(), marked.into(), wide]
    {
        fs::write(folder.path().join("jobs.ads"), &saved).unwrap();
        assert_eq!(matches(&folder).len(), 2, "{}", saved.escape_ascii());
    }
}

#[test]
fn a_snapshot_is_negotiated_as_of_its_time() {
    let folder = pool("", &slots(1, ""), &[r#"Owner = "ann"; Requirements = time() == 1000"#]);
    let write = |text: &str| fs::write(folder.path().join(Manifest::FILE), text).unwrap();
    write("\u{feff}{\"format\": 1, \"time\": 1000, \"added_later\": true}\r\n");
    assert_eq!([None, Some(1001)].map(|now| simulate(folder.path(), now).unwrap().matches.len()), [1, 0]);
    write(r#"{"format": 2}"#);
    assert!(matches!(simulate(folder.path(), None), Err(Error::NewerFormat { format: 2, .. })));
    write(r#"{"format": 1, "ti"#);
    assert!(simulate(folder.path(), None).unwrap_err().to_string().contains("snapshot.json"));
}

#[test]
fn jobs_that_are_not_submitted_yet_are_tried_with_their_priority_in_a_separate_subpool() {
    use super::play::tests::{fixed, jobs, pool};
    use engine::explain::{AccessPoint, NewJobs, Question, Submission, Verdict};

    let slots: Vec<String> = (0..10).map(|number| fixed(&format!("slot{number}@a"), "; Site = \"x\"")).collect();
    let config = "NEGOTIATOR_SUBPOOL = Site\nSUBPOOL_x_ACCOUNTING = separate";
    let mut scenario = pool(config, &slots, &[jobs("bob", 50, 60, ""), jobs("ann", 1, 60, "; Requirements = false")]);
    scenario.accountant.update_priorities(scenario.image.time);
    scenario.accountant.set_priority_in("x", "ann@pool", 2.0, 86_400.0);
    let ann = NewJobs { ad: "User = \"ann@pool\"\nRequestCpus = 1\nRequirements = true".into(), first: 0, count: 50 };
    let question = Question::Submission(Submission::new(vec![ann], AccessPoint::default(), true));
    let Verdict::Submission(verdict) = why(scenario, &question).unwrap().verdict else { panic!("another verdict") };
    assert_eq!(verdict.start, 2);
}
