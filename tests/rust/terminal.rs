//! What all subcommands owe to a terminal and to a pipe.

use std::process::Command;

use tempfile::TempDir;

/// The subcommand on a folder with this configuration, and two slots.
fn on_folder(subcommand: &str, config: &str) -> (Command, TempDir) {
    let slots = "Name = \"a@\x1b[2J\"\nRequirements = true\n\nName = \"a@b\"\nRequirements = true\n";
    let jobs = "Owner = \"ann\"\nRequirements = true\n";
    let folder = TempDir::new().unwrap();
    for (name, text) in [("condor_config", config), ("slots.ads", slots), ("jobs.ads", jobs)] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_negotiator"));
    command.env_clear().args([subcommand, "--snapshot"]).arg(folder.path());
    (command, folder)
}

#[test]
fn a_reader_that_has_left_does_not_change_the_status() {
    for (config, status) in [("", 0), ("NEGOTIATOR_INTERVAL = x y\n", 1)] {
        let ((mut check, _folder), (_, writer)) = (on_folder("check", config), std::io::pipe().unwrap());
        let output = check.stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), String::from_utf8_lossy(&output.stderr).as_ref()), (Some(status), ""));
    }
}

#[test]
fn a_name_in_an_error_stays_text() {
    let (mut why, _folder) = on_folder("why", "");
    let errors = String::from_utf8(why.args(["--slot", "a"]).output().unwrap().stderr).unwrap();
    assert_eq!(errors, "negotiator: \"a\" could be any of a@\\u{1b}[2J, a@b: give the whole name\n");
}
