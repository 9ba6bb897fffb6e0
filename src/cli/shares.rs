//! `negotiator shares`: asks the running daemon, or a cycle on a folder of files.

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
    /// Print the answer as a JSON object
    #[arg(long)]
    json: bool,
    /// The negotiator to ask, by name or address, if the pool has several
    #[arg(long, value_name = "NAME", conflicts_with = "snapshot")]
    negotiator: Option<String>,
    /// Show the shares after one cycle on this folder, as simulate runs it, and contact no daemon
    #[arg(long, value_name = "DIR")]
    snapshot: Option<PathBuf>,
    /// With --snapshot, negotiate with this knob; may be repeated
    #[arg(long, value_name = "KNOB=VALUE", value_parser = parse_setting, requires = "snapshot")]
    set: Vec<(String, String)>,
}

pub fn run(arguments: Arguments, out: &mut dyn Write) -> Outcome {
    let reply = match &arguments.snapshot {
        Some(folder) => ask_offline(folder, None, &arguments.set, &Question::Shares)?,
        None => runtime()?.block_on(ask_daemon(arguments.negotiator.as_deref(), &Question::Shares))?,
    };
    writeln!(out, "{}", if arguments.json { &reply.json } else { reply.text.trim_end() })?;
    Ok(ExitCode::SUCCESS)
}
