//! Prints what `--set` and the like change in one cycle.

use std::io::{self, Write};

use super::values::{amount, change, percent};
use super::{print_table, slot_of};
use crate::tools::simulate::{Account, Both, Changes, Edited, Matched, Setting};
use engine::words::count;

const MOST_PLACEMENTS: usize = 20;

pub fn print_settings(settings: &[Setting], out: &mut dyn Write) -> io::Result<()> {
    let shown = |value: &Option<String>| value.clone().unwrap_or_else(|| "(not set)".into());
    let rows = settings.iter().map(|each| vec![each.knob.clone(), shown(&each.before), shown(&each.after)]);
    print_table(&["KNOB", "BEFORE", "AFTER"], rows.collect(), out)
}

pub fn print_edits(edited: &Edited, out: &mut dyn Write) -> io::Result<()> {
    let mut rows = Vec::new();
    for added in &edited.added_machines {
        let size = format!("{} with {}", count(added.machines, "machine"), count(amount(added.cores), "core"));
        rows.push(vec![format!("Add machines like {}", added.like), size]);
    }
    for drained in &edited.drained {
        rows.push(vec![format!("Drain {}", drained.expression), count(drained.slots, "slot")]);
    }
    for added in &edited.added_jobs {
        rows.push(vec![format!("Add the jobs of {}", added.file), count(added.jobs, "job")]);
    }
    print_table(&["CHANGE", "SIZE"], rows, out)
}

pub fn print(changes: &Changes, out: &mut dyn Write) -> io::Result<()> {
    print_accounts("GROUP", &changes.groups, out)?;
    print_accounts("USER", &changes.users, out)?;
    let slots = |matches: &[Matched]| match matches {
        [] => "(idle)".into(),
        _ => matches.iter().map(slot_of).collect::<Vec<_>>().join(", "),
    };
    let rows = changes.placements.iter().take(MOST_PLACEMENTS).map(|moved| {
        vec![moved.job.clone(), moved.submitter.clone(), slots(&moved.matches.before), slots(&moved.matches.after)]
    });
    print_table(&["JOB", "SUBMITTER", "BEFORE", "AFTER"], rows.collect(), out)?;
    writeln!(out, "Jobs started: {}", change(changes.started))?;
    if changes.offline != Both::default() {
        writeln!(out, "Offline slots matched: {}", change(changes.offline))?;
    }
    writeln!(out, "Evictions: {}", change(changes.evictions))?;
    match changes.placements.len() {
        0 => writeln!(out, "Every job is placed as before."),
        moved @ ..=MOST_PLACEMENTS => writeln!(out, "Jobs placed differently: {moved}"),
        moved => writeln!(out, "Jobs placed differently: {moved} (--json lists all)"),
    }
}

fn print_accounts(heading: &str, accounts: &[Account], out: &mut dyn Write) -> io::Result<()> {
    let row = |Account { name, allocation }: &Account| {
        let weight = allocation.map(|allocation| amount(allocation.weight));
        let share = allocation.map(|allocation| percent(allocation.share));
        vec![name.clone(), change(allocation.map(|allocation| allocation.started)), change(weight), change(share)]
    };
    let changed = accounts.iter().filter(|account| account.allocation.before != account.allocation.after);
    print_table(&[heading, "STARTED", "WEIGHT", "SHARE"], changed.map(row).collect(), out)
}
