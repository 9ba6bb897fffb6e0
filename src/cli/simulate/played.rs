//! Prints what `--for` gives. Without `--set` both sides are the same, and so each figure stands alone.

use std::collections::BTreeSet;
use std::io::{self, Write};

use super::print_table;
use super::values::{amount, change, duration, percent};
use crate::tools::simulate::Both;
use crate::tools::simulate::play::{Played, Share, Waits};

type Sides<'a> = Both<&'a Played>;

/// Picks the users or the groups.
type Shares = fn(&Played) -> &[Share];

/// How many users or groups get a row, and how many of those a column over time.
const MOST_ROWS: usize = 20;
const MOST_COLUMNS: usize = 5;

pub fn print(sides: Sides<'_>, out: &mut dyn Write) -> io::Result<()> {
    print_totals(sides, out)?;
    print_waits(sides, out)?;
    let kinds: [(&str, Shares); 2] = [("GROUP", |played| &played.groups), ("USER", |played| &played.users)];
    for (heading, shares) in kinds {
        print_shares(heading, sides.map(|played| shares(played)), sides, out)?;
    }
    let Played { seconds, cores, .. } = sides.after;
    let cycles = change(sides.map(|played| played.cycles));
    writeln!(out, "Played {} on {} cores. Cycles run: {cycles}.", duration(*seconds), amount(*cores))
}

fn print_totals(sides: Sides<'_>, out: &mut dyn Write) -> io::Result<()> {
    let row = |name: &str, figure: fn(&Played) -> String| vec![name.into(), change(sides.map(|played| figure(played)))];
    let mut rows = vec![
        row("Utilisation", |played| percent(played.utilisation)),
        row("Jobs queued", |played| played.jobs.queued.to_string()),
        row("Jobs started", |played| played.jobs.started.to_string()),
        row("Jobs finished", |played| played.jobs.finished.to_string()),
        row("Jobs idle at the end", |played| played.jobs.idle.to_string()),
        row("Evictions", |played| played.evictions.to_string()),
    ];
    let if_any = [
        row("Reservations made", |played| played.reservations.to_string()),
        row("Times a machine was passed over", |played| played.passed_over.to_string()),
        row("Core hours lost to evictions", |played| amount(played.evicted_core_hours)),
        row("Matches that started no job", |played| played.refused_claims.to_string()),
    ];
    rows.extend(if_any.into_iter().filter(|row| row.last().is_some_and(|figure| figure != "0")));
    if sides.after.machines.offline_at_start > 0 {
        rows.extend([
            row("Machines offline at the start", |played| played.machines.offline_at_start.to_string()),
            row("Machines woken", |played| played.machines.woken.to_string()),
            row("Woken, but ran no job", |played| played.machines.woken_unused.to_string()),
            row("Matched, but still offline", |played| played.machines.not_woken.to_string()),
            row("Most booting at once", |played| played.machines.most_at_once.to_string()),
        ]);
    }
    if [sides.before, sides.after].iter().any(|played| played.machines.most_in_a_domain.is_some()) {
        let most = |played: &Played| played.machines.most_in_a_domain.map_or("(no domains)".into(), |n| n.to_string());
        rows.push(row("Most booting in one domain", most));
    }
    print_table(&["POOL", "TOTAL"], rows, out)
}

fn print_waits(sides: Sides<'_>, out: &mut dyn Write) -> io::Result<()> {
    let sizes: BTreeSet<i64> = sides.before.waits.iter().chain(&sides.after.waits).map(|waits| waits.cores).collect();
    let row = |cores: i64| {
        let waits = sides.map(|played| played.waits.iter().copied().find(|w| w.cores == cores).unwrap_or_default());
        let at_least = |waits: &Waits, seconds| duration(seconds) + if waits.never_started > 0 { "+" } else { "" };
        vec![
            cores.to_string(),
            change(waits.map(|waits| waits.started)),
            change(waits.map(|waits| waits.never_started)),
            change(waits.map(|waits| at_least(waits, waits.mean.round() as i64))),
            change(waits.map(|waits| at_least(waits, waits.longest))),
        ]
    };
    let headings = ["JOB CORES", "STARTED", "NEVER STARTED", "MEAN WAIT", "LONGEST WAIT"];
    print_table(&headings, sizes.into_iter().map(row).collect(), out)
}

/// The greatest shares come first.
fn print_shares(heading: &str, shares: Both<&[Share]>, sides: Sides<'_>, out: &mut dyn Write) -> io::Result<()> {
    let names: BTreeSet<&str> = shares.before.iter().chain(shares.after).map(|share| share.name.as_str()).collect();
    let of = |name| shares.map(|all| all.iter().find(|share| share.name == name).cloned().unwrap_or_default());
    let mut accounts: Vec<(&str, Both<Share>)> = names.into_iter().map(|name| (name, of(name))).collect();
    let greatest = |both: &Both<Share>| both.before.share.max(both.after.share);
    accounts.sort_by(|(_, one), (_, other)| greatest(other).total_cmp(&greatest(one)));
    let row = |(name, both): &(&str, Both<Share>)| {
        let (started, evictions) = (both.map(|share| share.started), both.map(|share| share.evictions));
        vec![(*name).to_owned(), change(both.map(|share| percent(share.share))), change(started), change(evictions)]
    };
    let mut rows: Vec<Vec<String>> = accounts.iter().take(MOST_ROWS).map(row).collect();
    rows.extend((accounts.len() > MOST_ROWS).then(|| vec![format!("({} more in --json)", accounts.len() - MOST_ROWS)]));
    print_table(&[heading, "SHARE", "STARTED", "EVICTED"], rows, out)?;
    accounts.truncate(MOST_COLUMNS);
    if accounts.is_empty() { Ok(()) } else { print_periods(&accounts, sides, out) }
}

fn print_periods(accounts: &[(&str, Both<Share>)], sides: Sides<'_>, out: &mut dyn Write) -> io::Result<()> {
    let rows = sides.before.periods.iter().zip(&sides.after.periods).enumerate().map(|(position, (before, after))| {
        let held = |share: &Share| amount(share.cores.get(position).copied().unwrap_or(0.0));
        let utilisation = change(Both { before, after }.map(|period| percent(period.utilisation)));
        [duration(after.until), utilisation]
            .into_iter()
            .chain(accounts.iter().map(|(_, both)| change(both.map(held))))
            .collect()
    });
    let names = accounts.iter().map(|(name, _)| *name);
    let headings: Vec<&str> = ["CORES UNTIL", "UTILISATION"].into_iter().chain(names).collect();
    print_table(&headings, rows.collect(), out)
}
