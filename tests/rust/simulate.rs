//! `negotiator simulate` as a process.

use std::process::{Command, Output};

use serde_json::json;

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
