//! `negotiator snapshot`: saves a live pool for `simulate`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use classad::Name;

use super::progress::Progress;
use super::warnings::printing_warnings;
use super::{Outcome, runtime};
use crate::config::{Config, LoadOptions};
use crate::tools::snapshot;
use engine::words::count;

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
    /// A new or empty folder, or an earlier snapshot
    dir: PathBuf,
}

pub fn run(arguments: Arguments, out: &mut dyn Write) -> Outcome {
    let Arguments { json, negotiator, keep, dir } = arguments;
    let keep: Vec<Name> = keep.iter().map(|name| Name::new(name.trim())).collect();
    let config = Config::load(&LoadOptions::default())?;
    let progress = Progress::spinner("Reading the pool");
    let say = |step: &str| progress.say(step);
    let runtime = runtime()?;
    let saved =
        printing_warnings(|| runtime.block_on(snapshot::save(&config, negotiator.as_deref(), &keep, &dir, &say)))?;
    drop(progress);
    if json {
        writeln!(out, "{}", serde_json::to_string_pretty(&saved)?)?;
    } else {
        let slots = count(saved.slots, "slot");
        let submitters = count(saved.submitters, "submitter");
        let idle = count(saved.idle_jobs, "idle job");
        let running = count(saved.running_jobs, "running job");
        writeln!(out, "Saved {slots}, {submitters}, {idle} and {running} in {}.", dir.display())?;
    }
    Ok(ExitCode::SUCCESS)
}
