//! The command line: arguments and printing only.

mod check;
mod config;
mod demand;
mod eval;
mod history;
mod negotiator;
mod progress;
mod report;
mod reservations;
mod shadow;
mod shares;
mod simulate;
mod snapshot;
mod table;
mod warnings;
mod why;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::daemon;

/// A fast drop-in replacement for HTCondor's condor_negotiator.
///
/// With no subcommand this is the daemon, and takes condor_negotiator's options (-f, -t, -local-name NAME, ...).
#[derive(Parser)]
#[command(name = "negotiator", version, after_help = crate::config::daemon::HELP)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Explain why a job is idle, or why it got its slot
    Why(why::Arguments),
    /// Tell who used the pool, and why the rest of it was idle
    Report(report::Arguments),
    /// List the timed reservations, with the seats that each has secured
    Reservations(reservations::Arguments),
    /// Print usage, share, quota and priority by subpool, group and user
    Shares(shares::Arguments),
    /// Look for mistakes and traps in the configuration
    Check(check::Arguments),
    /// Negotiate a folder of files: one cycle or many, as it is or with other knobs, machines or jobs
    Simulate(simulate::Arguments),
    /// Tell how many machines of each kind the waiting jobs would fill
    Demand(demand::Arguments),
    /// Save a live pool in a folder, for simulate
    Snapshot(snapshot::Arguments),
    /// Compare a running condor_negotiator's matches with ours, and change nothing
    Shadow(shadow::Arguments),
    /// Evaluate a ClassAd expression as the daemon does
    Eval(eval::Arguments),
    /// Print a knob's value as the daemon sees it
    Config(config::Arguments),
}

/// How a subcommand ends. An error is printed to standard error, and gives status 1.
///
/// Each subcommand is a `run(arguments, out) -> Outcome` that writes its results to `out`.
type Outcome = Result<ExitCode, Box<dyn std::error::Error>>;

/// The description of the subcommands, for manual pages and completions.
pub fn command() -> clap::Command {
    Arguments::command()
}

/// Runs the program with the process's arguments.
pub fn main() -> ExitCode {
    if is_for_daemon(std::env::args_os().nth(1).as_deref()) {
        return daemon::main(std::env::args_os().skip(1));
    }
    let mut out = BufWriter::new(io::stdout());
    let outcome = match Arguments::parse().command {
        Command::Why(arguments) => why::run(arguments, &mut out),
        Command::Report(arguments) => report::run(arguments, &mut out),
        Command::Reservations(arguments) => reservations::run(arguments, &mut out),
        Command::Shares(arguments) => shares::run(arguments, &mut out),
        Command::Check(arguments) => check::run(arguments, &mut out),
        Command::Simulate(arguments) => simulate::run(arguments, &mut out),
        Command::Demand(arguments) => demand::run(arguments, &mut out),
        Command::Snapshot(arguments) => snapshot::run(arguments, &mut out),
        Command::Shadow(arguments) => shadow::run(arguments, &mut out),
        Command::Eval(arguments) => eval::run(arguments, &mut out),
        Command::Config(arguments) => config::run(arguments, &mut out),
    };
    // A closed pipe means that the reader has all that it wants, as in `| head`. A status that is known by then stands.
    let flushed = out.flush().or_else(|error| if is_closed_pipe(&error) { Ok(()) } else { Err(error) });
    match outcome.and_then(|status| Ok(flushed.map(|()| status)?)) {
        Ok(status) => status,
        Err(error) if is_closed_pipe(error.as_ref()) => ExitCode::SUCCESS,
        Err(error) => {
            complain(error);
            ExitCode::FAILURE
        }
    }
}

/// The daemon's options are words behind a single dash, which are not clap's to read.
fn is_for_daemon(first_argument: Option<&std::ffi::OsStr>) -> bool {
    first_argument.is_none_or(|word| matches!(word.as_encoded_bytes(), [b'-', second, ..] if !b"-hV".contains(second)))
}

fn is_closed_pipe(error: &(dyn std::error::Error + 'static)) -> bool {
    let in_json = || error.downcast_ref::<serde_json::Error>()?.io_error_kind();
    error.downcast_ref::<io::Error>().map(io::Error::kind).or_else(in_json) == Some(io::ErrorKind::BrokenPipe)
}

fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// Prints a line to standard error, if that is still open. It may quote names from the pool.
fn complain(message: impl std::fmt::Display) {
    progress::suspended(|| drop(writeln!(io::stderr(), "negotiator: {}", table::escaped(&message.to_string()))));
}
