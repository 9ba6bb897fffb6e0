//! `negotiator shadow`: holds a stock negotiator's cycles against ours.

use std::io::{self, Write};
use std::num::NonZero;
use std::process::ExitCode;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tokio::signal::unix::{SignalKind, signal};

use super::table::{escaped, print_table};
use super::warnings::printing_warnings;
use super::{Outcome, complain, runtime};
use crate::config::{Config, LoadOptions};
use crate::tools::shadow::{
    Class, Comparison, Difference, Figure, FigureClass, FigureCounts, FigureKind, Report, Shadow, Summary,
};
use engine::words::{count, rounded};

/// The status if there was a disagreement. 1 is an error's, and 2 that of bad arguments.
const DISAGREED: u8 = 3;
/// The status if there was none, but nothing could be verified.
const UNVERIFIED: u8 = 4;
/// For each cycle; `--json` has them all.
const MOST_SHOWN: usize = 10;

#[derive(clap::Args)]
#[command(
    after_help = "Run it on the host of condor_negotiator, whose logs it reads. It changes nothing in the pool.\n\
                        It ends with a summary on Ctrl-C or SIGTERM. The status is 3 if there was a disagreement,\n\
                        and 4 if nothing could be verified."
)]
pub struct Arguments {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Stop after comparing this many cycles
    #[arg(long, value_name = "N")]
    cycles: Option<NonZero<usize>>,
    /// The least pause between two looks at the pool
    #[arg(long, value_name = "SECONDS", default_value = "5")]
    refresh: NonZero<u16>,
    /// The negotiator to ask for priorities, by name or address, if the pool has several
    #[arg(long, value_name = "NAME")]
    negotiator: Option<String>,
    /// Read the configuration as the negotiator with this -local-name does
    #[arg(long, value_name = "NAME")]
    local_name: Option<String>,
}

pub fn run(arguments: Arguments, out: &mut dyn Write) -> Outcome {
    let runtime = runtime()?;
    printing_warnings(|| runtime.block_on(follow(arguments, out)))
}

async fn follow(arguments: Arguments, out: &mut dyn Write) -> Outcome {
    let Arguments { json, cycles, refresh, negotiator, local_name } = arguments;
    let config = Config::load(&LoadOptions { local_name, ..LoadOptions::default() })?;
    let mut shadow = Shadow::start(config, negotiator, Duration::from_secs(refresh.get().into())).await?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let [main, matches] = shadow.logs().map(|path| path.display().to_string());
    complain(format_args!("waiting for a cycle in {main} and {matches}"));
    let mut summary = Summary::default();
    while cycles.is_none_or(|most| summary.cycles < most.get()) {
        let report = tokio::select! {
            report = shadow.next() => report?,
            _ = interrupt.recv() => break,
            _ = terminate.recv() => break,
        };
        summary.add(&report);
        match &report {
            _ if json => writeln!(out, "{}", serde_json::to_string(&report)?)?,
            Report::Cycle(cycle) => print_cycle(cycle, out)?,
            Report::Skipped { reason } => writeln!(out, "A cycle was not compared: {}.", escaped(reason))?,
        }
        out.flush()?;
    }
    if json {
        writeln!(out, "{}", serde_json::to_string(&summary)?)?;
    } else {
        print_summary(&summary, out)?;
    }
    Ok(if summary.disagreements > 0 {
        ExitCode::from(DISAGREED)
    } else if summary.has_verified_nothing() {
        ExitCode::from(UNVERIFIED)
    } else {
        ExitCode::SUCCESS
    })
}

fn print_cycle(cycle: &Comparison, out: &mut dyn Write) -> io::Result<()> {
    let Comparison { stock_matches, agreed, look_seconds, our_seconds, differences, .. } = cycle;
    let time = Timestamp::from_second(cycle.time).unwrap_or_default().to_zoned_datetime(TimeZone::system());
    let stock_time = cycle.stock_seconds.map(|seconds| format!(" in {seconds} s")).unwrap_or_default();
    writeln!(
        out,
        "{}  stock made {}{stock_time}; we made {} in {our_seconds:.3} s after {look_seconds:.3} s of reading; {agreed} the same",
        time.strftime("%m/%d/%y %H:%M:%S"),
        count(*stock_matches, "match"),
        cycle.matches.len(),
    )?;
    let slot = |slot: &Option<String>| slot.clone().unwrap_or_else(|| "-".into());
    let row = |each: &Difference| {
        let class = name(each.class).to_owned();
        vec![class, each.job.clone(), each.submitter.clone(), slot(&each.stock), slot(&each.ours), each.reason.clone()]
    };
    let headings = ["DIFFERENCE", "JOB", "SUBMITTER", "STOCK", "OURS", "REASON"];
    print_table(&headings, first_rows(differences.iter().map(row)), out)?;
    print_figures(&cycle.figures, out)
}

/// Only those that differ: the summary counts the others.
fn print_figures(figures: &[Figure], out: &mut dyn Write) -> io::Result<()> {
    let number = |number: Option<f64>| number.map_or_else(|| "-".into(), |number| rounded(number, 6));
    let row = |each: &Figure| {
        let class = name(Class::Disagreement).to_owned();
        let kind = figure_name(each.kind).to_owned();
        vec![class, kind, each.name.clone(), number(each.stock), number(each.ours), each.reason.clone()]
    };
    let rows = figures.iter().filter(|each| each.class == FigureClass::Disagreement).map(row);
    print_table(&["DIFFERENCE", "FIGURE", "OF", "STOCK", "OURS", "REASON"], first_rows(rows), out)
}

fn first_rows(mut all: impl Iterator<Item = Vec<String>>) -> Vec<Vec<String>> {
    let mut rows: Vec<_> = all.by_ref().take(MOST_SHOWN).collect();
    let more = all.count();
    if more > 0 {
        rows.push(vec![format!("and {more} more")]);
    }
    rows
}

fn print_summary(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let Summary { cycles, skipped, stock_matches, our_matches, agreed, ties, cache, moved, cut_short, .. } = *summary;
    let row = |(kind, counts): (&FigureKind, &FigureCounts)| {
        let [verified, differing, unverified] =
            [counts.verified, counts.disagreements, counts.unverified].map(|number| number.to_string());
        vec![figure_name(*kind).to_owned(), verified, differing, unverified, counts.last_reason.clone()]
    };
    let headings = ["STOCK'S FIGURE", "THE SAME", "DIFFERENT", "NOT VERIFIED", "LATEST REASON"];
    print_table(&headings, summary.figures.iter().map(row).collect(), out)?;
    let and_skipped = if skipped > 0 { format!(" and skipped {skipped}") } else { String::new() };
    let cycles = count(cycles, "cycle");
    let stock_matches = count(stock_matches, "match");
    writeln!(
        out,
        "Compared {cycles}{and_skipped}. Stock made {stock_matches} and we made {our_matches}; {agreed} the same."
    )?;
    let disagreements = count(summary.disagreements, "disagreement");
    let ties = count(ties, "tie");
    writeln!(
        out,
        "{disagreements}, {ties}, {cache} from stock's cache, {moved} from a pool that moved, {cut_short} cut short."
    )?;
    let figures = count(summary.unverified, "figure");
    let matches = count(moved + cut_short, "match");
    writeln!(out, "Not verified: {figures}, {matches} and {}.", count(skipped, "whole cycle"))
}

fn figure_name(kind: FigureKind) -> &'static str {
    match kind {
        FigureKind::PoolWeight => "pool weight",
        FigureKind::GroupQuota => "group quota",
        FigureKind::GroupDemand => "group demand",
        FigureKind::GroupLimit => "group limit",
        FigureKind::GroupOrder => "group order",
        FigureKind::UserShare => "user share",
        FigureKind::UserPriority => "user priority",
    }
}

fn name(class: Class) -> &'static str {
    match class {
        Class::Tie => "tie",
        Class::Cache => "cache",
        Class::Moved => "moved",
        Class::CutShort => "cut short",
        Class::Disagreement => "DISAGREEMENT",
    }
}
