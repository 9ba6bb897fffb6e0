//! The table of clauses.

use super::blame::{near_miss, type_error};
use super::page::{Page, amount, row};
use crate::explain::{Clause, ClauseTable, Population, Seen, Side};
use crate::words::{count, shortened};

/// The clauses that every pair passes are only counted, unless the page is verbose.
pub(super) fn table(table: &ClauseTable, page: &mut Page) {
    page.paragraph(match table.over {
        Population::EmptySlots => {
            format!("Requirements against {}, as if nothing were running:", count(table.total, "slot"))
        }
        Population::SelectedSlots => format!("The same against the {} that it selects:", count(table.total, "slot")),
        Population::Devices => format!("What it requires of a device, against {}:", count(table.total, "device")),
        Population::FreeSlots => format!("Requirements against the {}:", count(table.total, "free slot")),
        Population::Requests => format!("Requirements against {}:", count(table.total, "request")),
    });
    let mut rows = vec![row([&"PASS", &"LEFT", &"FROM", &"CLAUSE"])];
    let shown: Vec<&Clause> = table.clauses.iter().filter(|clause| page.is_verbose || clause.refused() > 0).collect();
    for clause in &shown {
        let source = match (clause.side, clause.attribute.as_str()) {
            (Side::Job, "Requirements") => "job".into(),
            (Side::Slot, "Requirements" | "WithinResourceLimits") => "slot".into(),
            (side, attribute) => format!("{} {attribute}", noun(side)),
        };
        let tested = clause.passed + clause.refused();
        let passed =
            if tested == table.total { clause.passed.to_string() } else { format!("{}/{tested}", clause.passed) };
        let text = shortened(&clause.text, if clause.passed == tested { 70 } else { 300 });
        rows.push(row([&passed, &clause.left, &source, &text]));
        rows.extend(notes(clause, table.over).iter().map(|note| row([&"", &"", &"", &format!("  {note}")])));
    }
    page.table(">><<", &rows);
    match table.clauses.len() - shown.len() {
        0 => {}
        1 => page.line("  and 1 clause that passes, which --verbose shows"),
        folded => page.line(format!("  and {folded} clauses that pass, which --verbose shows")),
    }
    if table.omitted > 0 {
        page.line(format!("  and {} that matter less", count(table.omitted, "more clause")));
    }
}

fn notes(clause: &Clause, over: Population) -> Vec<String> {
    let noun = |side| if side == Side::Slot && over == Population::Devices { "device" } else { noun(side) };
    let mut notes = Vec::new();
    if clause.undefined > 0 {
        let lacks =
            clause.missing.iter().take(3).map(|each| format!("the {} has no {}", noun(each.side), each.attribute));
        let lacks = lacks.collect::<Vec<_>>().join(", ");
        notes.push(format!("undefined for {}{}{lacks}", clause.undefined, if lacks.is_empty() { "" } else { ": " }));
    }
    if clause.errors > 0 {
        let problem = type_error(clause).map_or_else(String::new, |problem| format!(": it {problem}"));
        notes.push(format!("an error for {}{problem}", clause.errors));
    }
    notes.extend(clause.nearest.iter().map(|miss| match near_miss(miss).filter(|_| clause.passed == 0) {
        Some(text) => format!("{text} ({})", miss.slot),
        None => format!("nearest miss: {} against {} ({})", amount(miss.asked), amount(miss.offered), miss.slot),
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
