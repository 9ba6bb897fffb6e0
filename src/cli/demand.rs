//! `negotiator demand`: how many machines of each kind the waiting jobs would fill.

use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use engine::words::count;

use super::progress::Progress;
use super::simulate::{amount, parse_setting};
use super::table::{escaped, print_table};
use super::warnings::printing_warnings;
use super::{Outcome, runtime};
use crate::config::{Config, LoadOptions};
use crate::tools::demand::{self, Candidates, Demand, Unhelped, UnusableFor, Wanted};
use crate::tools::image::Scenario;
use crate::tools::image::folder::Folder;
use crate::tools::{simulate, snapshot};

#[derive(clap::Args)]
#[command(after_help = "Without --like and --machine, the kinds of machine are those that the pool has.\n\
                        The pool is found through COLLECTOR_HOST, and only READ authorization is needed.")]
pub struct Arguments {
    /// Consider empty copies of this slot's machine; may be repeated
    #[arg(long, value_name = "SLOT")]
    like: Vec<String>,
    /// Consider copies of the machine whose slot ads are in this file; may be repeated
    #[arg(long, value_name = "FILE")]
    machine: Vec<PathBuf>,
    /// Print the answer as a JSON object
    #[arg(long)]
    json: bool,
    /// Whose policy and priorities apply, by name or address, if the pool has several negotiators
    #[arg(long, value_name = "NAME", conflicts_with = "snapshot")]
    negotiator: Option<String>,
    /// Read the pool from this folder, and contact no daemon
    #[arg(long, value_name = "DIR")]
    snapshot: Option<PathBuf>,
    /// With --snapshot, negotiate as if it were this time, in Unix seconds [default: when the snapshot was taken]
    #[arg(long, value_name = "SECONDS", requires = "snapshot")]
    now: Option<u32>,
    /// With --snapshot, negotiate with this knob; may be repeated
    #[arg(long, value_name = "KNOB=VALUE", value_parser = parse_setting, requires = "snapshot")]
    set: Vec<(String, String)>,
}

pub fn run(arguments: Arguments, out: &mut dyn Write) -> Outcome {
    let candidates = Candidates { like: arguments.like.clone(), files: arguments.machine.clone() };
    let demand = printing_warnings(|| {
        let progress = Progress::spinner("Reading the pool");
        let scenario = arguments.read_pool(&candidates, &|step| progress.say(step))?;
        progress.say("Trying machines");
        Ok::<_, Box<dyn Error>>(demand::demand(&scenario, &candidates, None)?)
    })?;
    if arguments.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&demand)?)?;
    } else {
        print(&demand, out)?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Arguments {
    fn read_pool(&self, candidates: &Candidates, say: &dyn Fn(&str)) -> Result<Scenario, Box<dyn Error>> {
        if let Some(folder) = &self.snapshot {
            simulate::check_overrides(folder, &self.set, simulate::Span::ManyCycles)?;
            return Ok(Folder::load(folder, self.now.map(i64::from), &self.set)?.into_scenario()?);
        }
        let host = Config::load(&LoadOptions::default())?;
        let reading = snapshot::waiting_jobs(&host, self.negotiator.as_deref(), candidates.read_of_jobs(), say);
        Ok(runtime()?.block_on(reading)?)
    }
}

fn print(demand: &Demand, out: &mut dyn Write) -> io::Result<()> {
    let machine = |each: &Wanted| {
        let Wanted { like, wanted, jobs, cores, memory, gpus, .. } = each;
        vec![like.clone(), amount(*cores), amount(*memory), amount(*gpus), wanted.to_string(), jobs.to_string()]
    };
    let wanted = demand.machines.iter().filter(|each| each.wanted > 0);
    print_table(&["LIKE", "CORES", "MEMORY", "GPUS", "WANTED", "JOBS"], wanted.map(machine).collect(), out)?;

    let unhelped = |each: &Unhelped| {
        vec![each.jobs.to_string(), each.cause.to_string(), each.submitter.clone().unwrap_or_default()]
    };
    let headings = ["JOBS", "WOULD STAY IDLE BECAUSE", "MOST ARE OF"];
    print_table(&headings, demand.unhelped_causes.iter().map(unhelped).collect(), out)?;

    let unusable = |each: &UnusableFor| vec![amount(each.cores), amount(each.gpus), each.cause.words().to_owned()];
    let headings = ["FREE CORES", "GPUS", "THAT NO WAITING JOB CAN USE"];
    print_table(&headings, demand.unusable.causes.iter().map(unusable).collect(), out)?;

    let waiting = count(demand.waiting_jobs, "waiting job");
    let machines = count(demand.machines.iter().map(|each| each.wanted).sum::<usize>(), "more machine");
    let helped: i64 = demand.machines.iter().map(|each| each.jobs).sum();
    let Demand { starting_jobs, unhelped_jobs, .. } = demand;
    writeln!(
        out,
        "Of {waiting}, {starting_jobs} would start on the pool as it is, {helped} with {machines}, and \
         {unhelped_jobs} would stay idle."
    )?;
    for Wanted { like, wanted, filled, .. } in demand.machines.iter().filter(|each| each.filled * 2 < each.wanted) {
        writeln!(
            out,
            "The jobs would fill only {filled} of the {wanted} machines like {}. The rest would only make the pool larger, \
             and with it the shares and quotas.",
            escaped(like)
        )?;
    }
    if !demand.complete {
        writeln!(out, "More machines than these were not tried, and may start more jobs.")?;
    }
    Ok(())
}
