//! `negotiator reservations`: the timed reservations, with the seats that each has secured.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use super::simulate::parse_setting;
use super::why::{ask_daemon, ask_offline};
use super::{Outcome, runtime};
use engine::explain::Question;

#[derive(clap::Args)]
#[command(after_help = "The daemon is found through COLLECTOR_HOST, and needs you to have READ authorization.")]
pub struct Arguments {
    /// Print the list as a JSON object
    #[arg(long)]
    json: bool,
    /// Show the slots that the seats are kept on
    #[arg(long, short, conflicts_with = "json")]
    verbose: bool,
    /// The negotiator to ask, by name or address, if the pool has several
    #[arg(long, value_name = "NAME", conflicts_with = "snapshot")]
    negotiator: Option<String>,
    /// Ask about one cycle on this folder, as simulate runs it, and contact no daemon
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
    let Arguments { json, verbose, negotiator, snapshot, now, set } = arguments;
    let reply = match snapshot {
        Some(folder) => ask_offline(&folder, now.map(i64::from), &set, &Question::Reservations)?,
        None => runtime()?.block_on(ask_daemon(negotiator.as_deref(), &Question::Reservations))?,
    };
    let text = reply.verbose.filter(|_| verbose).unwrap_or(reply.text);
    writeln!(out, "{}", if json { &reply.json } else { text.trim_end() })?;
    Ok(ExitCode::SUCCESS)
}
