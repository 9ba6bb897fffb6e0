//! `negotiator simulate`: one cycle on a folder of files.

use std::fmt::Debug;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use tracing::field::Field;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::progress::Progress;
use super::table::print_table;
use super::{Outcome, complain};
use crate::simulate::{Simulation, simulate};

#[derive(clap::Args)]
#[command(after_help = "DIR holds condor_config, slots.ads and jobs.ads, and may hold submitters.ads and \
                        Accountantnew.log.\nNothing in it is changed, and no daemon is contacted.")]
pub struct Arguments {
    /// Print the matches and rejections as a JSON object
    #[arg(long)]
    json: bool,
    /// Negotiate as if it were this time, in Unix seconds [default: when the snapshot was taken, else now]
    #[arg(long, value_name = "SECONDS")]
    now: Option<u32>,
    /// The folder that describes the pool
    dir: PathBuf,
}

pub fn run(arguments: Arguments, out: &mut dyn Write) -> Outcome {
    let now = arguments.now.map(i64::from);
    let progress = Progress::spinner("Negotiating");
    let simulation = printing_warnings(|| simulate(&arguments.dir, now))?;
    drop(progress);
    if arguments.json {
        serde_json::to_writer_pretty(&mut *out, &simulation)?;
        writeln!(out)?;
    } else {
        print(&simulation, out)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Does `work`, and prints the warnings that the daemon would log.
pub(super) fn printing_warnings<T>(work: impl FnOnce() -> T) -> T {
    // For the whole process, since the matcher's other threads warn too. A second call finds it set already.
    let _ =
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Warnings).with(LevelFilter::WARN));
    work()
}

struct Warnings;

impl<S: Subscriber> Layer<S> for Warnings {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event.record(&mut |_: &Field, text: &dyn Debug| {
            complain(format_args!("warning: {}", format!("{text:?}").trim_start().trim_start_matches("WARNING: ")));
        });
    }
}

fn print(simulation: &Simulation, out: &mut dyn Write) -> io::Result<()> {
    let matches = simulation.matches.iter().map(|made| {
        let mut slot = made.slot.clone() + if made.offline { " (offline)" } else { "" };
        if !made.preempts.is_empty() {
            slot += &format!(" (preempts {})", made.preempts.join(", "));
        }
        vec![made.job.clone(), made.submitter.clone(), slot]
    });
    print_table(&["JOB", "SUBMITTER", "SLOT"], matches.collect(), out)?;
    let unmatched = simulation.rejections.iter().chain(&simulation.waiting).map(|run| {
        let reason = run.reason.as_deref().unwrap_or("waits for a later cycle");
        vec![run.job.clone(), run.submitter.clone(), run.count.to_string(), reason.to_owned()]
    });
    print_table(&["STILL IDLE", "SUBMITTER", "JOBS", "REASON"], unmatched.collect(), out)?;
    let Simulation { idle_jobs, slots, .. } = simulation;
    let jobs_word = if *idle_jobs == 1 { "job" } else { "jobs" };
    let slots_word = if *slots == 1 { "slot" } else { "slots" };
    writeln!(
        out,
        "Matched {} of {idle_jobs} idle {jobs_word} in a pool of {slots} {slots_word}.",
        simulation.matches.len()
    )
}
