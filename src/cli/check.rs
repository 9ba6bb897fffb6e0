//! `negotiator check`: what is wrong with the configuration.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use classad::{Context, SystemClock};

use super::table::escaped;
use super::{Outcome, runtime};
use crate::config::{LoadOptions, Survey};
use crate::tools::check::{self, Finding, Location, Report, Severity};
use crate::tools::image::folder::load_options;
use engine::words::count;

#[derive(clap::Args)]
#[command(
    after_help = "The configuration is found as HTCondor finds it: through CONDOR_CONFIG, else in /etc/condor.\n\
                        The pool is read if it can be reached, with READ authorization. Nothing is changed.\n\
                        The status is 1 if there is an error; warnings and notes leave it 0."
)]
pub struct Arguments {
    /// Read as the negotiator that is started with this -local-name
    #[arg(long, value_name = "NAME", conflicts_with = "snapshot")]
    local_name: Option<String>,
    /// Check this folder, as simulate reads it, and contact no daemon
    #[arg(long, value_name = "DIR")]
    snapshot: Option<PathBuf>,
    /// Print the findings as a JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments, out: &mut dyn Write) -> Outcome {
    let Arguments { local_name, snapshot, json } = arguments;
    let options = snapshot.as_deref().map(load_options).transpose()?.unwrap_or_default();
    let survey = Survey::take(&LoadOptions { local_name, ..options })?;
    let now = SystemClock.now();
    let report = match snapshot {
        Some(folder) => check::folder(&survey, &folder),
        None => runtime()?.block_on(check::host(&survey, now)),
    };
    let printed = if json { writeln!(out, "{}", serde_json::to_string_pretty(&report)?) } else { print(&report, out) };
    // A reader that stops early, as `head` does, must not turn errors into success.
    if report.count(Severity::Error) > 0 { Ok(ExitCode::FAILURE) } else { Ok(printed.map(|()| ExitCode::SUCCESS)?) }
}

fn print(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    for Finding { severity, rule, at, problem, consequence, remedy } in &report.findings {
        writeln!(out, "{}", escaped(&format!("{}{severity}: {problem} [{rule}]", place(at))))?;
        writeln!(out, "    {}\n    {}\n", escaped(consequence), escaped(remedy))?;
    }
    for sentence in &report.skipped {
        writeln!(out, "{}", escaped(sentence))?;
    }
    let mut found = Vec::new();
    for severity in [Severity::Error, Severity::Warning, Severity::Note] {
        if report.count(severity) > 0 {
            found.push(count(report.count(severity), &severity.to_string()));
        }
    }
    let found = if found.is_empty() { "nothing wrong".to_owned() } else { found.join(", ") };
    match (report.slots, report.jobs) {
        (0, 0) => writeln!(out, "Found {found} in the configuration."),
        (slots, jobs) => {
            writeln!(out, "Found {found} in the configuration, {} and {}.", count(slots, "slot"), count(jobs, "job"))
        }
    }
}

/// As compilers write it, so that editors can jump there.
fn place(at: &Location) -> String {
    match (&at.file, at.line) {
        (Some(file), Some(line)) => format!("{file}:{line}: "),
        (Some(file), None) => format!("{file}: "),
        (None, _) => String::new(),
    }
}
