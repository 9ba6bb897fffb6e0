//! A report for people.

use std::io::{self, Write};

use crate::cli::table::{escaped, print_table};
use crate::daemon::history::report::{AccountReport, Report, Seconds, Usage, Waiting};
use engine::explain::{Category, StartScore};
use engine::words::{count, length, rounded, utc};

/// Further gaps are only counted.
const MOST_GAPS: usize = 10;
/// A group that got this much of its quota needs no explanation.
const NEAR_ITS_QUOTA: f64 = 0.95;

pub fn print(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "From {} to {}.", utc(report.since), utc(report.until))?;
    print_gaps(report, out)?;
    print_usage("The pool", &report.pool, out)?;
    for subpool in report.several_subpools() {
        print_usage(&format!("Subpool {}", escaped(&subpool.name)), &subpool.usage, out)?;
    }
    print_estimates(&report.start_estimates, out)
}

fn print_estimates(score: &StartScore, out: &mut dyn Write) -> io::Result<()> {
    let StartScore { estimates, held, missed, open, .. } = *score;
    if estimates == 0 {
        return Ok(());
    }
    write!(
        out,
        "Start times were estimated for {}, and for {open} the outcome is not known.",
        count(estimates, "job")
    )?;
    if held + missed > 0 {
        let part = percent(held as u64, (held + missed) as u64);
        write!(out, " The 90% bound held for {held} of {} ({part}).", held + missed)?;
    }
    if let Some((error, wait)) = score.median_error.zip(score.median_wait) {
        write!(
            out,
            " The likely time was off by a median of {}, with a median wait of {}.",
            length(error),
            length(wait)
        )?;
    }
    writeln!(out)
}

fn print_gaps(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    if !report.gaps.is_empty() {
        let lost = length(report.until - report.since - report.recorded_seconds);
        writeln!(out, "The history has {} of {lost} in all, which no figure counts:", count(report.gaps.len(), "gap"))?;
    }
    for gap in report.gaps.iter().take(MOST_GAPS) {
        writeln!(out, "  {} to {}", utc(gap.start), utc(gap.end))?;
    }
    if report.gaps.len() > MOST_GAPS {
        writeln!(out, "  and {} more, which --json lists", report.gaps.len() - MOST_GAPS)?;
    }
    writeln!(out)
}

fn print_usage(subject: &str, usage: &Usage, out: &mut dyn Write) -> io::Result<()> {
    let Usage { capacity, used, .. } = usage;
    let of = |used, all, unit| format!("{} of {} {unit}-hours ({})", hours(used), hours(all), percent(used, all));
    write!(out, "{subject} ran jobs for {}", of(used.core_seconds, capacity.core_seconds, "core"))?;
    if capacity.gpu_seconds > 0 {
        write!(out, ", and {}", of(used.gpu_seconds, capacity.gpu_seconds, "GPU"))?;
    }
    writeln!(out, ".\n")?;

    let has_some = |amount: Seconds| amount.core_seconds > 0 || amount.gpu_seconds > 0;
    let idle = usage.idle.iter().filter(|idle| has_some(idle.amount)).map(|idle| {
        let Seconds { core_seconds, gpu_seconds, .. } = idle.amount;
        vec![idle.words.clone(), hours(core_seconds), percent(core_seconds, capacity.core_seconds), hours(gpu_seconds)]
    });
    print_table(&["IDLE BECAUSE", "CORE-H", "OF ALL", "GPU-H"], idle.collect(), out)?;
    let waiting = usage.waiting.iter().map(|each| vec![each.words.clone(), hours(each.job_seconds)]);
    print_table(&["JOBS WAITED BECAUSE", "JOB-H"], waiting.collect(), out)?;
    print_accounts("USER", "SHARE", &usage.users, out)?;
    print_accounts("GROUP", "QUOTA", &usage.groups, out)?;
    let sentences: Vec<String> = usage.groups.iter().filter_map(under_quota).collect();
    if !sentences.is_empty() {
        writeln!(out, "{}\n", sentences.join("\n"))?;
    }
    Ok(())
}

fn print_accounts(kind: &str, entitlement: &str, accounts: &[AccountReport], out: &mut dyn Write) -> io::Result<()> {
    let row = |account: &AccountReport| {
        let Seconds { core_seconds, gpu_seconds, .. } = account.usage;
        let weights = [account.usage, account.entitlement, account.demand, account.shortfall];
        let mut row = vec![account.name.clone(), hours(core_seconds), hours(gpu_seconds)];
        row.extend(weights.map(|amount| hours(amount.weight_seconds)));
        row.push(account.started_jobs.to_string());
        row.push(account.mean_wait_seconds.map_or_else(|| "-".into(), |seconds| length(seconds.cast_signed())));
        row.push(account.waiting.first().map_or_else(String::new, |longest| longest.words.clone()));
        row
    };
    let headings =
        [kind, "CORE-H", "GPU-H", "WEIGHT-H", entitlement, "DEMAND", "SHORT", "JOBS", "WAIT", "MOSTLY BECAUSE"];
    print_table(&headings, accounts.iter().map(row).collect(), out)
}

/// Why a group got less than its quota, if it did. Nothing is said of one that had no jobs at all.
fn under_quota(group: &AccountReport) -> Option<String> {
    let used = group.usage.weight_seconds;
    let quota = group.entitlement.weight_seconds;
    let short = group.shortfall.weight_seconds;
    if used as f64 >= quota as f64 * NEAR_ITS_QUOTA || group.demand.weight_seconds == 0 {
        return None;
    }
    let start =
        format!("Group {} used {} of its quota of {} weight-hours.", escaped(&group.name), hours(used), hours(quota));
    // While it is at its quota it falls short of nothing, so that is the cause only if there is no other.
    let is_other = |each: &&Waiting| each.cause != Category::GroupQuota.label();
    let Some(cause) = group.waiting.iter().find(is_other).or(group.waiting.first()).filter(|_| short > 0) else {
        return Some(format!("{start} It had no jobs for the rest."));
    };
    let rest = if (used + short) as f64 >= quota as f64 * NEAR_ITS_QUOTA { "" } else { " It had none for the rest." };
    Some(format!("{start} It had jobs for {} more, which waited mostly because {}.{rest}", hours(short), cause.words))
}

/// With three digits that count, or more.
fn hours(seconds: u64) -> String {
    let hours = seconds as f64 / 3600.0;
    match hours {
        100.0.. => format!("{hours:.0}"),
        10.0.. => rounded(hours, 1),
        1.0.. => rounded(hours, 2),
        _ => rounded(hours, 3),
    }
}

fn percent(part: u64, whole: u64) -> String {
    format!("{}%", rounded(100.0 * part as f64 / whole.max(1) as f64, 1))
}
