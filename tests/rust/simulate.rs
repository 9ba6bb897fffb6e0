//! `negotiator simulate` as a process.

use std::fs;
use std::process::{Command, Output};

use serde_json::json;
use tempfile::TempDir;

const EXAMPLE: &str = "config/pools/four-slots";

fn simulate(arguments: &[&str], environment: &[(&str, &str)]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_negotiator"));
    command.arg("simulate").args(arguments).env_clear().env("CONDOR_CONFIG", "/no/such/file");
    command.envs(environment.iter().copied()).output().unwrap()
}

#[test]
fn the_example_runs_whatever_condor_config_says() {
    let Output { status, stdout, stderr } = simulate(&[EXAMPLE], &[]);
    assert_eq!((status.code(), String::from_utf8_lossy(&stderr).as_ref()), (Some(0), ""));
    let text = String::from_utf8(stdout).unwrap();
    assert!(text.contains("\n1.12  alice@example.org  slot4@node.example.org\n"), "{text}");
    assert!(text.ends_with("Matched 13 of 13 idle jobs in a pool of 4 slots.\n"), "{text}");
}

#[test]
fn json_lists_matches_and_what_is_left() {
    let knobs = [("_CONDOR_NEGOTIATOR_SLOT_CONSTRAINT", "SlotID > 1")];
    let output = simulate(&["--json", EXAMPLE], &knobs);
    let result: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let submitter = "alice@example.org";
    assert_eq!(result["matches"][0], json!({"submitter": submitter, "job": "1.0", "slot": "slot2@node.example.org"}));
    assert_eq!(result["waiting"], json!([{"submitter": submitter, "job": "1.8", "count": 5}]));
    assert_eq!(result["rejections"], json!([]));
}

#[test]
fn a_missing_folder_is_an_error_on_standard_error() {
    let Output { status, stdout, stderr } = simulate(&["no-such-folder"], &[]);
    assert_eq!((status.code(), stdout.len()), (Some(1), 0));
    assert!(String::from_utf8_lossy(&stderr).contains("cannot read no-such-folder/condor_config"));
}

const GROUPS: &str = "config/pools/small-groups";

fn json_of(arguments: &[&str]) -> serde_json::Value {
    let output = simulate(&[&["--json"], arguments].concat(), &[]);
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    serde_json::from_slice(&output.stdout).unwrap()
}

/// A folder with one slot that prefers bob, and on which ann runs; and a job of bob's.
fn pool(config: &str) -> TempDir {
    let slot = r#"[ Name = "s"; Cpus = 2; State = "Claimed"; RemoteUser = "ann@pool"; Requirements = true;
        Rank = TARGET.Owner == "bob" ? 1 : 0; CurrentRank = 0 ]"#;
    let job = r#"[ Owner = "bob"; User = "bob@pool"; Requirements = true ]"#;
    let folder = TempDir::new().unwrap();
    for (name, text) in [("condor_config", config), ("slots.ads", slot), ("jobs.ads", job)] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

#[test]
fn set_adds_to_the_json_of_the_run_with_the_knob() {
    let mut result = json_of(&[GROUPS, "--set", "GROUP_QUOTA_DYNAMIC_physics=0.3"]);
    let [set, before, changes] =
        ["set", "before", "changes"].map(|key| result.as_object_mut().unwrap().remove(key).unwrap());
    let by_variable = simulate(&["--json", GROUPS], &[("_CONDOR_GROUP_QUOTA_DYNAMIC_physics", "0.3")]);
    assert_eq!(result, serde_json::from_slice::<serde_json::Value>(&by_variable.stdout).unwrap());
    assert_eq!(before, json_of(&[GROUPS]));
    assert_eq!(set, json!([{"knob": "GROUP_QUOTA_DYNAMIC_physics", "before": "0.55", "after": "0.3"}]));
    assert_eq!(changes["started"], json!({"before": 6, "after": 4}));
    assert_eq!(changes["groups"][3]["name"], "physics");
    assert_eq!(changes["groups"][3]["after"], json!({"started": 2, "weight": 2.0, "share": 0.5}));
}

#[test]
fn set_shows_evictions_and_reaches_a_knob_through_a_macro() {
    let folder = pool("MINE = false\nNEGOTIATOR_CONSIDER_PREEMPTION = $(MINE)");
    let changes = &json_of(&[folder.path().to_str().unwrap(), "--set", "mine = true"])["changes"];
    assert_eq!(changes["evictions"], json!({"before": 0, "after": 1}));
    let made = json!({"submitter": "bob@pool", "job": "1.0", "slot": "s", "preempts": ["ann@pool"]});
    assert_eq!(changes["placements"], json!([{"submitter": "bob@pool", "job": "1.0", "before": [], "after": [made]}]));
}

#[test]
fn set_with_for_gives_both_runs() {
    let folder = pool("");
    let result = json_of(&[
        folder.path().to_str().unwrap(),
        "--for",
        "3h",
        "--run-time",
        "2h",
        "--set",
        "NEGOTIATOR_CONSIDER_PREEMPTION=false",
    ]);
    assert_eq!([&result["before"]["evictions"], &result["before"]["waits"][0]["longest"]], [1, 0]);
    assert_eq!([&result["evictions"], &result["waits"][0]["longest"]], [0, 7200]);
}

#[test]
fn a_knob_that_is_misspelt_bad_or_ineffective_is_named() {
    let folder = pool("NEGOTIATOR.SLOT_WEIGHT = Memory\nGROUP_NAMES = lab\nGROUP_QUOTA_lab = 1");
    fs::write(folder.path().join("Accountantnew.log"), "").unwrap();
    for (setting, status, message) in [
        ("NEGOTIATOR_DEPH_FIRST=true", 1, "did you mean NEGOTIATOR_DEPTH_FIRST?"),
        ("NEGOTIATOR_DEPTH_FIRST=maybe", 1, "--set NEGOTIATOR_DEPTH_FIRST=maybe: expected true or false\n"),
        ("GROUP_QUOTA_lab=many", 1, "--set GROUP_QUOTA_lab=many: expected a number\n"),
        ("PREEMPTION_RANK=1 +", 1, "not an expression"),
        ("PREEMPTION_RANK", 2, "expected KNOB=VALUE"),
        ("GROUP_QUOTA_lba=2", 0, "GROUP_NAMES has no such group"),
        ("GROUP_QUOTA_lab=1", 0, "it has that value anyway"),
        ("SLOT_WEIGHT=1", 0, "condor_config, line 1) overrules it"),
        ("CLAIM_WORKLIFE=0", 0, "which simulate --for plays"),
        ("NEGOTIATOR_MATCHLIST_CACHING=true", 0, "there is no match-list cache"),
        ("NEGOTIATOR_LOG=x", 0, "no decision that is simulated depends on it"),
        ("DEFAULT_PRIO_FACTOR=5", 0, "applies only to new users"),
        ("CONSUMPTION_POLICY=true", 0, "a startd reads it"),
        ("MATLAB_LIMIT=5", 0, "no job has matlab in its ConcurrencyLimits"),
    ] {
        let output = simulate(&[folder.path().to_str().unwrap(), "--set", setting], &[]);
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), said.matches(message).count()), (Some(status), 1), "{setting}: {said}");
    }
}

#[test]
fn a_knob_that_needs_another_says_so_unless_that_is_set_too() {
    let folder = pool("NEGOTIATOR_CONSIDER_PREEMPTION = false");
    let slot = r#"[ Name = "s"; Cpus = 2; SlotWeight = Cpus; Requirements = true ]"#;
    fs::write(folder.path().join("slots.ads"), slot).unwrap();
    let path = folder.path().to_str().unwrap();
    for (setting, other) in [
        ("SLOT_WEIGHT=5", "FORCE_NEGOTIATOR_SLOT_WEIGHT=true"),
        ("PREEMPTION_REQUIREMENTS=true", "NEGOTIATOR_CONSIDER_PREEMPTION=true"),
        ("GROUP_ACCEPT_SURPLUS=true", "GROUP_NAMES=lab"),
    ] {
        let said = |arguments: &[&str]| String::from_utf8(simulate(arguments, &[]).stderr).unwrap();
        let alone = said(&[path, "--set", setting]);
        assert!(alone.contains("changes nothing") && alone.contains(other.split('=').next().unwrap()), "{alone}");
        assert!(!said(&[path, "--set", setting, "--set", other]).contains("changes nothing"), "{setting}");
    }
    let played = simulate(&[path, "--for", "1h", "--set", "PRIORITY_HALFLIFE=86400"], &[]).stdout;
    assert!(played.ends_with(b"Every figure is as before.\n"));
}

#[test]
fn progress_goes_to_a_terminal_and_leaves_the_result_alone() {
    let folder = TempDir::new().unwrap();
    let arguments = [EXAMPLE, "--for", "2h", "--set", "CLAIM_WORKLIFE=0"];
    let output = Command::new("script")
        .args(["-qec", &format!("\"$PROGRAM\" simulate {} > \"$RESULT\"", arguments.join(" ")), "/dev/null"])
        .envs([("PROGRAM", env!("CARGO_BIN_EXE_negotiator")), ("TERM", "xterm"), ("SHELL", "/bin/sh")])
        .env("RESULT", folder.path().join("result"))
        .env_remove("NO_COLOR")
        .output()
        .expect("util-linux's script is needed");
    let shown = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && shown.contains("Reading the pool") && shown.contains("Playing with the changes"),
        "{shown:?}"
    );
    assert!(shown.trim_end_matches('\r').ends_with("\x1b[2K"), "the line is not cleared: {shown:?}");
    let piped = simulate(&arguments, &[]);
    assert_eq!((fs::read(folder.path().join("result")).unwrap(), piped.stderr), (piped.stdout, Vec::new()));
}

#[test]
fn why_explains_the_cycle_with_the_knobs_that_are_set() {
    let folder = pool("");
    let why = |setting| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_negotiator"));
        command.args(["why", "1.0", "--set", setting, "--snapshot"]).arg(folder.path()).env_clear().output().unwrap()
    };
    let answer = |setting| String::from_utf8(why(setting).stdout).unwrap();
    assert!(answer("NEGOTIATOR_CONSIDER_PREEMPTION=false").starts_with("Job 1.0 is idle"));
    assert!(answer("NEGOTIATOR_DEPTH_FIRST=true").starts_with("Job 1.0 was matched"));
    assert_eq!(why("NEGOTIATOR_DEPH_FIRST=true").status.code(), Some(1));
}

/// Users keep their snapshots, so this folder is never changed. A new format gets a folder beside it.
#[test]
fn a_snapshot_of_format_1_gives_the_matches_that_its_pool_made() {
    let Output { status, stdout, stderr } = simulate(&["--json", "tests/cases/snapshot-1"], &[]);
    assert_eq!((status.code(), String::from_utf8_lossy(&stderr).as_ref()), (Some(0), ""));
    let result: serde_json::Value = serde_json::from_slice(&stdout).unwrap();
    let line = |made: &serde_json::Value| ["submitter", "job", "slot"].map(|key| made[key].as_str().unwrap()).join(" ");
    let matches: Vec<String> = result["matches"].as_array().unwrap().iter().map(line).collect();
    assert_eq!(matches, include_str!("../cases/snapshot-1.matches").lines().collect::<Vec<_>>());
}

/// The first release wrote this folder from a real pool, and nothing in it has been edited. Bob's ceiling, the user map
/// and the running job each decide something.
#[test]
fn an_unedited_snapshot_of_format_1_opens_whole() {
    let folder = "tests/cases/snapshot-1-whole";
    let made = |submitter: &str, job: &str, slot: &str| json!({"submitter": submitter, "job": job, "slot": slot});
    let expected = json!({
        "slots": 3,
        "idle_jobs": 4,
        "matches": [
            made("biology.bob@localdomain", "3.0", "slot1@localhost"),
            made("biology.bob@localdomain", "3.1", "slot1@localhost"),
            made("physics.ann@localdomain", "5.0", "slot2@localhost"),
        ],
        "rejections": [],
        "waiting": [{"submitter": "biology.bob@localdomain", "job": "3.2", "count": 1}],
    });
    assert_eq!(json_of(&[folder]), expected);
    let played = json_of(&[folder, "--for", "4h"]);
    assert_eq!([&played["jobs"]["running_at_start"], &played["jobs"]["finished"]], [1, 5]);
    assert_eq!(played["cores"], 5.0);
}
