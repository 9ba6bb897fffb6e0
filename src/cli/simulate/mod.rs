//! `negotiator simulate`: one cycle or many on a folder of files, as it is or with other knobs, machines or jobs.

mod changes;
mod played;
mod values;

use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use classad::Expr;
use serde::Serialize;

pub(super) use self::values::{amount, duration, parse_setting};
use self::values::{parse_copies, parse_duration, parse_expression};
use super::Outcome;
use super::progress::Progress;
use super::table::print_table;
use super::warnings::printing_warnings;
use crate::config::{Config, ConfigError, LoadOptions};
use crate::tools::image::folder::Folder;
use crate::tools::image::{Manifest, Scenario};
use crate::tools::simulate::play::{Played, Script, play};
use crate::tools::simulate::{self, Both, Changes, Copies, Edited, Edits, Matched, Setting, Simulation, Span, Trial};
use engine::words::count;

#[derive(clap::Args)]
#[command(after_help = "DIR holds condor_config, slots.ads and jobs.ads, and may hold submitters.ads and \
                        Accountantnew.log.\nNothing in it is changed, and no daemon is contacted.")]
pub struct Arguments {
    /// Print the result as a JSON object
    #[arg(long)]
    json: bool,
    /// Negotiate as if it were this time, in Unix seconds [default: when the ads were saved, else now]
    #[arg(long, value_name = "SECONDS")]
    now: Option<u32>,
    /// Run without and with this knob, and show what changes; may be repeated
    #[arg(long, value_name = "KNOB=VALUE", value_parser = parse_setting)]
    set: Vec<(String, String)>,
    /// Likewise with N empty copies of this slot's machine, or of the machine whose ads are in this file
    #[arg(long, value_name = "SLOT=N", value_parser = parse_copies)]
    add_machines: Vec<Copies>,
    /// Likewise with the slots drained for which this ClassAd expression is true
    #[arg(long, value_name = "EXPR", value_parser = parse_expression)]
    drain: Vec<Expr>,
    /// Likewise with the jobs of this submit file, or of this file of job ads
    #[arg(long, value_name = "FILE")]
    add_jobs: Vec<PathBuf>,
    /// Play many cycles, for this long (such as 90m, 12h or 7d), with jobs starting and finishing
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration)]
    duration: Option<u32>,
    /// With --for, how long a job runs if its ad has no SimulatedRunTime
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "1h", requires = "duration")]
    run_time: u32,
    /// With --for, how long an offline machine takes to wake if its ad has no SimulatedWakeTime
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "5m", requires = "duration")]
    wake_time: u32,
    /// The folder that describes the pool
    dir: PathBuf,
}

/// The JSON of a run with `--set` or the like: that of the run with the changes, and more.
#[derive(Serialize)]
struct Compared<'a, T> {
    #[serde(flatten)]
    after: &'a T,
    set: &'a [Setting],
    #[serde(flatten)]
    edited: &'a Edited,
    before: &'a T,
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<&'a Changes>,
}

/// What some work gives on the pool as it is, and with the changes if there are any.
struct Runs<T> {
    before: T,
    after: Option<T>,
    edited: Edited,
}

pub fn run(arguments: Arguments, out: &mut dyn Write) -> Outcome {
    printing_warnings(|| match arguments.duration {
        Some(duration) => many_cycles(&arguments, duration, out),
        None => one_cycle(&arguments, out),
    })
}

fn one_cycle(arguments: &Arguments, out: &mut dyn Write) -> Outcome {
    if Manifest::read(&arguments.dir)?.is_some_and(|manifest| manifest.replay_until.is_some()) {
        tracing::warn!("this folder is a replay, and without --for all its jobs count as submitted at once");
    }
    let set = simulate::check_overrides(&arguments.dir, &arguments.set, Span::OneCycle)?;
    let Runs { before, after, edited } = arguments.run_each(|scenario, side| {
        let _progress = Progress::spinner(format!("Negotiating{side}"));
        Trial::run(scenario)
    })?;
    let Some(after) = after else {
        return arguments.print(&before.simulation, out, |out| print(&before.simulation, out));
    };
    let trials = Both { before, after };
    let changes = Changes::between(&trials);
    let Both { before, after } = trials.map(|trial| &trial.simulation);
    arguments.print(&Compared { after, set: &set, edited: &edited, before, changes: Some(&changes) }, out, |out| {
        changes::print_settings(&set, out)?;
        changes::print_edits(&edited, out)?;
        print_holds(after, out)?;
        changes::print(&changes, out)
    })
}

fn many_cycles(arguments: &Arguments, duration: u32, out: &mut dyn Write) -> Outcome {
    let set = simulate::check_overrides(&arguments.dir, &arguments.set, Span::ManyCycles)?;
    let script = Script { duration, run_time: arguments.run_time, wake_time: arguments.wake_time };
    let Runs { before, after, edited } = arguments.run_each(|scenario, side| {
        let progress = Progress::bar(format!("Playing{side}"), duration.into());
        play(scenario, script, &|seconds| progress.reach(seconds))
    })?;
    let sides: Both<&Played> = Both { before: &before, after: after.as_ref().unwrap_or(&before) };
    let for_people = |out: &mut dyn Write| {
        changes::print_settings(&set, out)?;
        changes::print_edits(&edited, out)?;
        played::print(sides, out)?;
        if after.as_ref() == Some(&before) {
            writeln!(out, "Every figure is as before.")?;
        }
        Ok(())
    };
    match &after {
        Some(after) => arguments.print(
            &Compared { after, set: &set, edited: &edited, before: &before, changes: None },
            out,
            for_people,
        ),
        None => arguments.print(&before, out, for_people),
    }
}

impl Arguments {
    /// Does `work` on the pool as it is; and again, at the same time of day, if anything is to be changed.
    fn run_each<T>(&self, work: impl Fn(Scenario, &str) -> Result<T, ConfigError>) -> Result<Runs<T>, Box<dyn Error>> {
        let edits = Edits { machines: &self.add_machines, drain: &self.drain, jobs: &self.add_jobs };
        let read = |now, overrides| {
            let _progress = Progress::spinner("Reading the pool");
            let needs_whole_slots = self.duration.is_some() || edits.read_whole_slots();
            let load = if needs_whole_slots { Folder::load } else { Folder::load_for_one_cycle };
            load(&self.dir, now, overrides)?.into_scenario()
        };
        let mut scenario = read(self.now.map(i64::from), &self.set)?;
        if self.set.is_empty() && edits.is_empty() {
            return Ok(Runs { before: work(scenario, "")?, after: None, edited: Edited::default() });
        }
        // The changes come first, so that a mistake in one is told before any long work.
        let host = self.add_jobs.first().and_then(|_| Config::load(&LoadOptions::default()).ok());
        let edited = edits.apply(&mut scenario, host.as_ref())?;
        let now = scenario.image.time;
        let after = work(scenario, " with the changes")?;
        let before = work(read(Some(now), &[])?, " without the changes")?;
        Ok(Runs { before, after: Some(after), edited })
    }

    fn print(
        &self,
        json: &impl Serialize,
        out: &mut dyn Write,
        for_people: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Outcome {
        if self.json {
            serde_json::to_writer_pretty(&mut *out, json)?;
            writeln!(out)?;
        } else {
            for_people(out)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn print_holds(simulation: &Simulation, out: &mut dyn Write) -> io::Result<()> {
    print_table(&["HELD BACK"], simulation.holds.iter().map(|hold| vec![hold.to_string()]).collect(), out)
}

fn slot_of(made: &Matched) -> String {
    let remarks = [
        made.offline.then(|| "offline".to_owned()),
        (!made.preempts.is_empty()).then(|| format!("preempts {}", made.preempts.join(", "))),
        (!made.devices.is_empty()).then(|| made.devices.join(", ")),
        made.wrong_devices.then(|| "the job does not accept these devices".to_owned()),
        made.refused.then(|| "the startd would refuse the claim".to_owned()),
    ];
    remarks.into_iter().flatten().fold(made.slot.clone(), |text, remark| format!("{text} ({remark})"))
}

fn print(simulation: &Simulation, out: &mut dyn Write) -> io::Result<()> {
    let matches = simulation.matches.iter().map(|made| {
        vec![made.job.clone(), made.submitter.clone(), slot_of(made), made.subpool.clone().unwrap_or_default()]
    });
    let headings = ["JOB", "SUBMITTER", "SLOT", "SUBPOOL"];
    print_table(&headings[..if simulation.subpools.is_empty() { 3 } else { 4 }], matches.collect(), out)?;
    let unmatched = simulation.rejections.iter().chain(&simulation.waiting).map(|run| {
        let reason = run.reason.as_deref().unwrap_or("waits for a later cycle");
        vec![run.job.clone(), run.submitter.clone(), run.count.to_string(), reason.to_owned()]
    });
    print_table(&["STILL IDLE", "SUBMITTER", "JOBS", "REASON"], unmatched.collect(), out)?;
    print_holds(simulation, out)?;
    let jobs = count(simulation.idle_jobs, "idle job");
    let slots = count(simulation.slots, "slot");
    writeln!(out, "Matched {} of {jobs} in a pool of {slots}.", simulation.matches.len())
}
