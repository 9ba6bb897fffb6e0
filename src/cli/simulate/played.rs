//! Prints what `--for` gives. Without `--set` or the like, both sides are the same, and so each figure stands alone.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use super::print_table;
use super::values::{amount, change, duration, percent};
use crate::tools::simulate::Both;
use crate::tools::simulate::play::{DeviceUse, Played, SeatUse, Share, StartEstimates, Waits};
use engine::words::date;

type Sides<'a> = Both<&'a Played>;

/// A user or a group, without and with the knobs.
struct Account<'a> {
    name: &'a str,
    share: Both<Share>,
}

/// How many users or groups get a row, and how many of those a column over time.
const MOST_ROWS: usize = 20;
const MOST_COLUMNS: usize = 5;

pub fn print(sides: Sides<'_>, out: &mut dyn Write) -> io::Result<()> {
    print_totals(sides, out)?;
    print_devices(sides, out)?;
    print_waits(sides, out)?;
    print_seats(sides, out)?;
    print_estimates(sides, out)?;
    print_shares("GROUP", sides.map(|played| &played.groups[..]), sides, out)?;
    print_shares("USER", sides.map(|played| &played.users[..]), sides, out)?;
    let cycles = change(sides.map(|played| played.cycles));
    let mut pool = format!("{} cores", change(sides.map(|played| amount(played.cores))));
    for resource in device_counts(sides.after).into_keys() {
        let count = sides.map(|played| amount(device_counts(played).get(resource).copied().unwrap_or(0.0)));
        pool += &format!(" and {} {resource}", change(count));
    }
    writeln!(out, "Played {} on {pool}. Cycles run: {cycles}.", duration(sides.after.seconds))
}

/// By resource.
fn device_counts(played: &Played) -> BTreeMap<&str, f64> {
    let mut counts = BTreeMap::new();
    for devices in &played.devices {
        *counts.entry(devices.resource.as_str()).or_default() += devices.count;
    }
    counts
}

/// Machines are only ever added, so the side after has every model.
fn print_devices(sides: Sides<'_>, out: &mut dyn Write) -> io::Result<()> {
    let row = |after: &DeviceUse| {
        let before =
            sides.before.devices.iter().find(|each| each.resource == after.resource && each.model == after.model);
        let both = Both { before, after: Some(after) };
        let utilisation = change(both.map(|devices| devices.map_or("-".into(), |each| percent(each.utilisation))));
        vec![
            after.resource.clone(),
            after.model.clone().unwrap_or_else(|| "-".into()),
            change(both.map(|devices| amount(devices.map_or(0.0, |each| each.count)))),
            utilisation,
        ]
    };
    let rows = sides.after.devices.iter().map(row).collect();
    print_table(&["DEVICES", "MODEL", "COUNT", "UTILISATION"], rows, out)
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
        row("Jobs started on reserved slots", |played| played.backfilled.to_string()),
        row("Jobs that overstayed", |played| played.overstays.to_string()),
        row("Times a machine was passed over", |played| played.passed_over.to_string()),
        row("Core hours lost to evictions", |played| amount(played.evicted_core_hours)),
        row("Matches that started no job", |played| played.refused_claims.to_string()),
        row("Jobs given devices they reject", |played| played.wrong_devices.to_string()),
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

fn print_estimates(sides: Sides<'_>, out: &mut dyn Write) -> io::Result<()> {
    if sides.before.start_estimates.score.estimates + sides.after.start_estimates.score.estimates == 0 {
        return Ok(());
    }
    let row = |name: &str, figure: fn(&StartEstimates) -> Option<String>| {
        vec![name.into(), change(sides.map(|played| figure(&played.start_estimates).unwrap_or_else(|| "-".into())))]
    };
    let rows = vec![
        row("Jobs idle after their first cycle", |all| Some(all.left_idle.to_string())),
        row("Asked about", |all| Some((all.unknown + all.score.estimates).to_string())),
        row("Given a time", |all| Some(all.score.estimates.to_string())),
        row("Still idle within the bound", |all| Some(all.score.open.to_string())),
        row("The 90% bound held for", |all| all.score.held_fraction.map(percent)),
        row("Of those that waited over 5m", |all| all.score.held_fraction_of_waiting.map(percent)),
        row("Median error of the likely time", |all| all.score.median_error.map(duration)),
        row("Median wait", |all| all.score.median_wait.map(duration)),
    ];
    print_table(&["START ESTIMATES", "TOTAL"], rows, out)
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

/// A period that only one side has shows a dash for the other.
fn print_seats(sides: Sides<'_>, out: &mut dyn Write) -> io::Result<()> {
    let all = sides.before.timed_reservations.iter().chain(&sides.after.timed_reservations);
    let periods: BTreeSet<(i64, &str)> = all.map(|each| (each.start, each.name.as_str())).collect();
    let row = |(start, name): (i64, &str)| {
        let both = sides.map(|played| played.timed_reservations.iter().find(|it| it.start == start && it.name == name));
        let figure = |of: fn(&SeatUse) -> f64| change(both.map(|side| side.map_or("-".into(), |it| amount(of(it)))));
        vec![
            name.into(),
            date(start),
            figure(|it| it.seats),
            figure(|it| it.ready_at_start),
            figure(|it| it.most_in_use),
        ]
    };
    let headings = ["RESERVATION", "START", "SEATS", "READY THEN", "MOST IN USE"];
    print_table(&headings, periods.into_iter().map(row).collect(), out)
}

/// The greatest shares come first.
fn print_shares(heading: &str, shares: Both<&[Share]>, sides: Sides<'_>, out: &mut dyn Write) -> io::Result<()> {
    let names: BTreeSet<&str> = shares.before.iter().chain(shares.after).map(|share| share.name.as_str()).collect();
    let share_of = |name| shares.map(|all| all.iter().find(|share| share.name == name).cloned().unwrap_or_default());
    let mut accounts: Vec<Account> = names.into_iter().map(|name| Account { name, share: share_of(name) }).collect();
    let greatest = |account: &Account| account.share.before.share.max(account.share.after.share);
    accounts.sort_by(|one, other| greatest(other).total_cmp(&greatest(one)));
    let row = |account: &Account| {
        vec![
            account.name.to_owned(),
            change(account.share.map(|share| percent(share.share))),
            change(account.share.map(|share| share.started)),
            change(account.share.map(|share| share.evictions)),
        ]
    };
    let mut rows: Vec<Vec<String>> = accounts.iter().take(MOST_ROWS).map(row).collect();
    if accounts.len() > MOST_ROWS {
        rows.push(vec![format!("({} more in --json)", accounts.len() - MOST_ROWS)]);
    }
    print_table(&[heading, "SHARE", "STARTED", "EVICTED"], rows, out)?;
    if !accounts.is_empty() {
        print_periods(&accounts[..accounts.len().min(MOST_COLUMNS)], sides, out)?;
    }
    for resource in device_counts(sides.after).into_keys() {
        print_device_periods(resource, &accounts, sides, out)?;
    }
    Ok(())
}

/// Of the accounts that held most of this resource.
fn print_device_periods(resource: &str, accounts: &[Account], sides: Sides<'_>, out: &mut dyn Write) -> io::Result<()> {
    let sum = |share: &Share| share.devices.get(resource).map_or(0.0, |periods| periods.iter().sum::<f64>());
    let greatest = |account: &Account| sum(&account.share.before).max(sum(&account.share.after));
    let mut holders: Vec<&Account> = accounts.iter().filter(|account| greatest(account) > 0.0).collect();
    if holders.is_empty() {
        return Ok(());
    }
    holders.sort_by(|one, other| greatest(other).total_cmp(&greatest(one)));
    holders.truncate(MOST_COLUMNS);
    let mut rows = Vec::new();
    for (position, period) in sides.after.periods.iter().enumerate() {
        let held = |share: &Share| amount(share.devices.get(resource).map_or(0.0, |periods| periods[position]));
        let mut row = vec![duration(period.until)];
        row.extend(holders.iter().map(|account| change(account.share.map(held))));
        rows.push(row);
    }
    let first_heading = format!("{} UNTIL", resource.to_uppercase());
    let mut headings = vec![first_heading.as_str()];
    headings.extend(holders.iter().map(|account| account.name));
    print_table(&headings, rows, out)
}

fn print_periods(accounts: &[Account], sides: Sides<'_>, out: &mut dyn Write) -> io::Result<()> {
    let mut rows = Vec::new();
    for (position, (before, after)) in sides.before.periods.iter().zip(&sides.after.periods).enumerate() {
        let cores = |share: &Share| amount(share.cores.get(position).copied().unwrap_or(0.0));
        let utilisation = Both { before, after }.map(|period| percent(period.utilisation));
        let mut row = vec![duration(after.until), change(utilisation)];
        row.extend(accounts.iter().map(|account| change(account.share.map(cores))));
        rows.push(row);
    }
    let mut headings = vec!["CORES UNTIL", "UTILISATION"];
    headings.extend(accounts.iter().map(|account| account.name));
    print_table(&headings, rows, out)
}
