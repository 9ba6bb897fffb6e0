//! `negotiator demand` and the flags of `simulate` that change the pool, as a process.

use std::fs;
use std::process::{Command, Output};

use serde_json::{Value, json};

const CAMPUS: &str = "config/pools/campus";

fn run(arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_negotiator")).args(arguments).env_clear().output().unwrap()
}

fn json_of(arguments: &[&str]) -> Value {
    let output = run(&[arguments, &["--json"]].concat());
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn the_json_names_machines_that_simulate_can_add() {
    let demand = json_of(&["demand", "--snapshot", CAMPUS, "--like", "slot1_2@cpu"]);
    let machine = json!({"like": "slot1_2@cpu", "wanted": 2, "jobs": 6, "filled": 2, "cores": 16.0, "memory": 64000.0, "gpus": 0.0});
    assert_eq!((&demand["machines"], &demand["unhelped_jobs"]), (&json!([machine]), &json!(2)));

    let added = json_of(&["simulate", CAMPUS, "--for", "10m", "--add-machines", "slot1_2@cpu=2"]);
    assert_eq!((&added["before"]["jobs"]["started"], &added["jobs"]["started"]), (&json!(0), &json!(6)));
    assert_eq!(added["added_machines"], json!([{"like": "slot1_2@cpu", "machines": 2, "slots": 2, "cores": 32.0}]));
}

#[test]
fn bad_input_gets_one_sentence_and_a_failing_status() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, text: &str| {
        let path = folder.path().join(name);
        fs::write(&path, text).unwrap();
        path.to_str().unwrap().to_owned()
    };
    let empty = file("empty", "");
    let broken = file("broken", "Cpus = 4\nRequirements = (\n");
    let dynamic = file("dynamic", "Name = \"slot1_1@a\"\nDynamicSlot = true\nRequirements = true\n");
    for (command, flag, value, cause) in [
        ("demand", "--like", "slot1@cpv", "no slot called \"slot1@cpv\"; did you mean slot1@cpu?"),
        ("demand", "--machine", "no-such-file", "cannot read no-such-file"),
        ("demand", "--machine", "config", "cannot read config"),
        ("demand", "--machine", &empty, "holds no slot ad"),
        ("demand", "--machine", &broken, "line 2"),
        ("demand", "--machine", &dynamic, "its partitionable slot is missing"),
        ("demand", "--machine", "config/pools/campus/slots.ads", "the slots of 2 machines"),
        ("simulate", "--add-machines", "nowhere=1", "\"nowhere\" is neither a slot of the pool nor a file"),
        ("simulate", "--add-machines", "slot1@cpu=999999999999", "at most 200000"),
        ("simulate", "--add-machines", "slot1@cpu", "expected SLOT=N"),
        ("simulate", "--add-machines", "slot1@cpu=-1", "a whole number of machines"),
        ("simulate", "--drain", "Cpus >", "invalid value 'Cpus >' for '--drain <EXPR>'"),
        ("simulate", "--add-jobs", "no-such-file", "cannot read no-such-file"),
        ("simulate", "--add-jobs", &empty, "queues no job"),
        ("simulate", "--add-jobs", "config/pools/campus/slots.ads", "it has no Owner"),
    ] {
        let pool: &[&str] = if command == "demand" { &["--snapshot", CAMPUS] } else { &[CAMPUS] };
        let Output { status, stdout, stderr } = run(&[&[command, flag, value], pool].concat());
        let said = String::from_utf8(stderr).unwrap();
        assert!(!status.success() && stdout.is_empty(), "{flag} {value}");
        assert!(said.lines().next().unwrap().contains(cause), "{flag} {value}: {said}");
    }
}

#[test]
fn a_drain_that_selects_no_slot_draws_a_warning() {
    let Output { status, stderr, .. } = run(&["simulate", CAMPUS, "--drain", "Rack == 7"]);
    assert!(status.success() && String::from_utf8(stderr).unwrap().contains("--drain Rack == 7 changes nothing"));
}
