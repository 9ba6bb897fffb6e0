//! `negotiator snapshot`: saves a live pool for `simulate`.

use std::error::Error;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use classad::Name;

use super::progress::Progress;
use super::simulate::duration;
use super::warnings::printing_warnings;
use super::{Outcome, history, runtime};
use crate::config::{Config, LoadOptions};
use crate::daemon::history::{Query, Runs, parse_time};
use crate::tools::snapshot;
use engine::words::{count, utc};

#[derive(clap::Args)]
#[command(after_help = "The pool is found through COLLECTOR_HOST, and only READ authorization is needed.\n\
                        Of a job's strings, only those that matching reads and a few harmless ones are saved.\n\
                        Only you can read the folder.")]
pub struct Arguments {
    /// Print what was saved as a JSON object
    #[arg(long)]
    json: bool,
    /// Whose policy and priorities to save, by name or address, if the pool has several negotiators
    #[arg(long, value_name = "NAME")]
    negotiator: Option<String>,
    /// Save this attribute of jobs and slots, although matching does not read it; may be repeated
    #[arg(long, value_name = "ATTRIBUTE", value_delimiter = ',')]
    keep: Vec<String>,
    /// Save the pool as it was at this time, such as 7d for a week ago, with the jobs that have arrived since
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    since: Option<String>,
    /// With --since, read this history file, and do not ask the daemon for it
    #[arg(long, value_name = "FILE", requires = "since")]
    history: Option<PathBuf>,
    /// A new or empty folder, or an earlier snapshot
    dir: PathBuf,
}

pub fn run(arguments: Arguments, out: &mut dyn Write) -> Outcome {
    let Arguments { json, negotiator, keep, since, history, dir } = arguments;
    let since = since.as_deref().map(parse_time).transpose()?;
    let keep: Vec<Name> = keep.iter().map(|name| Name::new(name.trim())).collect();
    let config = Config::load(&LoadOptions::default())?;
    let progress = Progress::spinner("Reading the pool");
    let say = |step: &str| progress.say(step);
    let runs = since.map(|since| runs_since(since, history.as_deref(), negotiator.as_deref())).transpose()?;
    let options = snapshot::Options { negotiator: negotiator.as_deref(), keep: &keep, runs: runs.as_ref() };
    let runtime = runtime()?;
    let saved = printing_warnings(|| runtime.block_on(snapshot::save(&config, options, &dir, &say)))?;
    drop(progress);
    if json {
        writeln!(out, "{}", serde_json::to_string_pretty(&saved)?)?;
    } else if let Some(replay) = &saved.replay {
        let seconds = (replay.until - replay.since).max(1);
        let jobs = count(replay.jobs, "job");
        writeln!(out, "Saved {jobs} of the {} since {} in {}.", duration(seconds), utc(replay.since), dir.display())?;
        if replay.estimated_jobs > 0 {
            writeln!(out, "The run times of the {} that have not ended are estimates.", replay.estimated_jobs)?;
        }
        writeln!(out, "Play them with: negotiator simulate --for {seconds}s {}", dir.display())?;
    } else {
        let slots = count(saved.slots, "slot");
        let submitters = count(saved.submitters, "submitter");
        let idle = count(saved.idle_jobs, "idle job");
        let running = count(saved.running_jobs, "running job");
        writeln!(out, "Saved {slots}, {submitters}, {idle} and {running} in {}.", dir.display())?;
    }
    Ok(ExitCode::SUCCESS)
}

fn runs_since(since: i64, file: Option<&Path>, negotiator: Option<&str>) -> Result<Runs, Box<dyn Error>> {
    let mut runs: Runs = history::ask(file, negotiator, &Query::Runs { since })?;
    while let Some(since) = runs.cut_at {
        runs.extend(history::ask(file, negotiator, &Query::Runs { since })?);
    }
    Ok(runs)
}
