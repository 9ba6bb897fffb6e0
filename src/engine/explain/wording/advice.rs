//! What would get an idle job a slot.

use super::page::{Page, shortened};
use crate::explain::{Change, Effect, Remedy};

pub(super) fn remedies(remedies: &[Remedy], page: &mut Page) {
    if !remedies.is_empty() {
        page.paragraph("What would change it:");
        for each in remedies {
            page.line(format!("  - {}", remedy(each)));
        }
    }
}

fn remedy(remedy: &Remedy) -> String {
    let changes = remedy.changes.iter().map(change).collect::<Vec<_>>().join(", and ");
    let mut text = match &remedy.effect {
        Effect::Matches { slot } => format!("{changes}: it would then match {slot}."),
        Effect::Fits { slot } => format!("{changes}: it would then fit {slot}."),
        Effect::Untried => format!("{changes}."),
    };
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    text
}

fn change(change: &Change) -> String {
    match change {
        Change::JobAttribute { attribute, value } => format!("give the job {attribute} = {}", shortened(value, 80)),
        Change::DropClauses { clauses, .. } => {
            format!("drop {} from its Requirements", shortened(&clauses.join(" and "), 160))
        }
        Change::Knob { knob, value } => format!("configure {knob} = {value}"),
        Change::Ceiling { submitter, ceiling } => {
            // Users choose their accounting groups' names, and this is pasted into a shell.
            let submitter = shlex::try_quote(submitter).unwrap_or("NAME".into());
            format!("run condor_userprio -setceiling {submitter} {ceiling}, or more")
        }
        Change::PriorityFactor { submitter } => {
            format!("wait for jobs of {submitter} to end, or lower its factor with condor_userprio -setfactor")
        }
    }
}
