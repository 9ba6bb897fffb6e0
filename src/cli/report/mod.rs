//! `negotiator report`: who used the pool over some time, and why the rest of it was idle.

mod csv;
#[cfg(test)]
#[path = "../../../tests/unit/cli/report.rs"]
mod tests;
mod text;

use std::io::Write;
use std::process::ExitCode;

use super::Outcome;
use super::history::Source;
use crate::daemon::history::report::Report;
use crate::daemon::history::{Query, parse_time};

#[derive(clap::Args)]
#[command(after_help = "A TIME is Unix seconds, a date, a date and time, or a time ago such as 30d or \"8h ago\".\n\
                        The daemon is found through COLLECTOR_HOST, and needs you to have READ authorization.")]
pub struct Arguments {
    /// Where the report begins, or where the history does if that is later
    #[arg(long, value_name = "TIME", default_value = "1d")]
    since: String,
    /// Where it ends
    #[arg(long, value_name = "TIME", default_value = "now")]
    until: String,
    /// Print one table of comma-separated values
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: Source,
}

pub fn run(arguments: Arguments, out: &mut dyn Write) -> Outcome {
    let since = parse_time(&arguments.since)?;
    let until = parse_time(&arguments.until)?;
    let report: Report = arguments.source.ask(&Query::Report { since, until })?;
    if arguments.json {
        serde_json::to_writer_pretty(&mut *out, &report)?;
        writeln!(out)?;
    } else if arguments.csv {
        out.write_all(&csv::table(&report)?)?;
    } else {
        text::print(&report, out)?;
    }
    Ok(ExitCode::SUCCESS)
}
