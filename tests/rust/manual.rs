//! The manual's examples print what it shows.
//!
//! An example is an indented command after `$ `, and the start of what it prints. A line of `...` stands for any lines.

use std::fs;
use std::process::Command;

fn check_examples(page: &str, at_least: usize) {
    let page = fs::read_to_string(page).unwrap();
    let examples: Vec<&str> = page.split("\n    $ negotiator ").skip(1).collect();
    assert!(examples.len() >= at_least);
    for example in examples {
        let mut lines = example.lines();
        let arguments = lines.next().unwrap().split(' ');
        let shown = lines.take_while(|line| line.is_empty() || line.starts_with("    "));
        let shown = shown.map(|line| line.get(4..).unwrap_or("")).collect::<Vec<_>>().join("\n");
        let output = Command::new(env!("CARGO_BIN_EXE_negotiator")).args(arguments).env_clear().output().unwrap();
        let printed = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
        assert!(shows(&shown, &printed), "shown:\n{shown}\nprinted:\n{printed}");
    }
}

fn shows(shown: &str, printed: &str) -> bool {
    let mut parts = shown.trim_end().trim_end_matches("...").split("\n...\n");
    let start = parts.next().filter(|start| !start.is_empty());
    let rest = start.and_then(|start| printed.strip_prefix(start));
    rest.and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

#[test]
fn simulate() {
    check_examples("docs/simulate.md", 4);
}

#[test]
fn demand() {
    check_examples("docs/demand.md", 1);
}

#[test]
fn guide() {
    check_examples("docs/guide.md", 6);
}

#[test]
fn reservations() {
    check_examples("docs/reservations.md", 2);
}

#[test]
fn report() {
    check_examples("docs/report.md", 1);
}
