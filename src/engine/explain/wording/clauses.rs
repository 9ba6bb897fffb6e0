//! The table of clauses, and the one that is to blame.

use super::page::{Page, amount, row, shortened};
use crate::explain::{Clause, ClauseTable, NearMiss, Population, Seen, Side};
use crate::words::count;

/// Why the pairs failed, as part of a sentence about a job.
pub(super) fn blame(table: &ClauseTable) -> Option<String> {
    let place = table.culprit?;
    let clause = &table.clauses[place];
    let refused = clause.failed + clause.undefined + clause.errors;
    let before = place.checked_sub(1).map_or(table.total, |above| table.clauses[above].left);
    let text = shortened(&clause.text, 80);
    let attribute = &clause.attribute;
    let reason = match (&clause.nearest, clause.missing.first(), clause.side) {
        (Some(miss), ..) if clause.passed == 0 && clause.failed >= clause.undefined && miss.attribute.is_some() => {
            near_miss(miss)
        }
        (_, Some(missing), Side::Job) if missing.side == Side::Slot && clause.undefined == table.total => {
            format!("it requires {text}, and no slot defines {}", missing.attribute)
        }
        (_, Some(missing), _) if missing.side == Side::Job => {
            let reader = if clause.side == Side::Job {
                "its own Requirements read".into()
            } else {
                format!("the slots' {attribute} reads")
            };
            format!("{reader} {}, which the job does not define", missing.attribute)
        }
        (.., Side::Job) if clause.errors == refused => format!("its requirement {text} is an error"),
        (.., Side::Slot) if clause.errors == refused => format!("the slots' {attribute} is an error for it"),
        (.., Side::Job) => format!("it requires {text}"),
        (.., Side::Slot) if clause.text == "false" => format!("the slots' {attribute} is false"),
        (.., Side::Slot) if text != clause.text => format!("the slots' {attribute} refuses it"),
        (.., Side::Slot) => format!("the slots' {attribute} requires {text}"),
    };
    let stopped = before - clause.left;
    let rest = table.total - before + clause.left;
    if refused == table.total || rest == 0 {
        return Some(reason);
    }
    Some(format!("{reason}, which rules out {stopped} of the {} slots", table.total))
}

fn near_miss(miss: &NearMiss) -> String {
    let asked = amount(miss.asked);
    let offered = amount(miss.offered);
    let extreme = if miss.offered <= miss.asked { "most" } else { "least" };
    let Some(attribute) = &miss.attribute else {
        return format!("the job has {asked}, and the nearest bound is {offered}");
    };
    let wish = match attribute.to_ascii_lowercase().as_str() {
        _ if miss.offered > miss.asked => format!("{attribute} of at most {asked}"),
        _ if miss.offered == miss.asked => format!("{attribute} other than {asked}"),
        "memory" => format!("{asked} MB of memory"),
        "disk" => format!("{asked} KB of disk"),
        "cpus" => count(asked, "CPU"),
        "gpus" => count(asked, "GPU"),
        _ => format!("{attribute} of {asked}"),
    };
    format!("it asks for {wish}, and the {extreme} on offer is {offered}")
}

pub(super) fn table(table: &ClauseTable, page: &mut Page) {
    page.paragraph(match table.over {
        Population::EmptySlots => {
            format!("Requirements against {}, as if nothing were running:", count(table.total, "slot"))
        }
        Population::FreeSlots => format!("Requirements against the {}:", count(table.total, "free slot")),
        Population::Requests => format!("Requirements against {}:", count(table.total, "request")),
    });
    let mut rows = vec![row([&"PASS", &"LEFT", &"FROM", &"CLAUSE"])];
    for clause in &table.clauses {
        let source = match (clause.side, clause.attribute.as_str()) {
            (Side::Job, "Requirements") => "job".into(),
            (Side::Slot, "Requirements" | "WithinResourceLimits") => "slot".into(),
            (side, attribute) => format!("{} {attribute}", noun(side)),
        };
        let tested = clause.passed + clause.failed + clause.undefined + clause.errors;
        let passed =
            if tested == table.total { clause.passed.to_string() } else { format!("{}/{tested}", clause.passed) };
        let text = shortened(&clause.text, if clause.passed == tested { 70 } else { 300 });
        rows.push(row([&passed, &clause.left, &source, &text]));
        rows.extend(notes(clause).iter().map(|note| row([&"", &"", &"", &format!("  {note}")])));
    }
    page.table(">><<", &rows);
    if table.omitted > 0 {
        page.line(format!("  and {} that matter less", count(table.omitted, "more clause")));
    }
}

fn notes(clause: &Clause) -> Vec<String> {
    let mut notes = Vec::new();
    if clause.undefined > 0 {
        let lacks =
            clause.missing.iter().take(3).map(|each| format!("the {} has no {}", noun(each.side), each.attribute));
        let lacks = lacks.collect::<Vec<_>>().join(", ");
        notes.push(format!("undefined for {}{}{lacks}", clause.undefined, if lacks.is_empty() { "" } else { ": " }));
    }
    if clause.errors > 0 {
        notes.push(format!("an error for {}", clause.errors));
    }
    notes.extend(clause.nearest.iter().map(|miss| match clause.passed {
        0 => format!("{} ({})", near_miss(miss), miss.slot),
        _ => format!("nearest miss: {} against {} ({})", amount(miss.asked), amount(miss.offered), miss.slot),
    }));
    if !clause.values.is_empty() {
        let value = |seen: &Seen| format!("{}'s {} = {}", noun(seen.side), seen.attribute, shortened(&seen.value, 40));
        notes.push(format!("fails with {}", clause.values.iter().map(value).collect::<Vec<_>>().join(", ")));
    }
    notes
}

fn noun(side: Side) -> &'static str {
    if side == Side::Job { "job" } else { "slot" }
}
