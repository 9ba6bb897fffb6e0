//! What would get an idle job a slot.

use super::page::Page;
use crate::explain::{Audience, Change, Edit, Effect, Remedy};
use crate::words::shortened;

pub(super) fn remedies(remedies: &[Remedy], page: &mut Page) {
    for (audience, heading) in [
        (Audience::Owner, "What you can change in the submit file, if the job can run that way:"),
        (Audience::Administrator, "What an administrator can change:"),
    ] {
        let mut own = remedies.iter().filter(|each| each.audience == audience).peekable();
        if own.peek().is_some() {
            page.paragraph(heading);
        }
        for each in own {
            page.line(format!("  - {}", remedy(each)));
        }
    }
}

fn remedy(remedy: &Remedy) -> String {
    let steps: Vec<String> =
        remedy.submit_file.iter().map(edit).chain(remedy.changes.iter().filter_map(by_administrator)).collect();
    let steps = steps.join(", and ");
    let mut text = match &remedy.effect {
        Effect::Matches { slot } => format!("{steps}: it would then match {slot}."),
        Effect::Fits { slot } => format!("{steps}: it would then fit {slot}, but may have to wait for it."),
    };
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    text
}

fn edit(edit: &Edit) -> String {
    match edit {
        Edit::Set { command, value } => format!("set {command} = {}", shortened(value, 160)),
        Edit::Remove { command } => format!("remove {command}"),
        Edit::DropClause { command, clause } => format!("take {} out of {command}", shortened(clause, 160)),
        Edit::ReplaceClause { command, clause, with } => {
            format!("in {command}, write {} in place of {}", shortened(with, 160), shortened(clause, 160))
        }
    }
}

fn by_administrator(change: &Change) -> Option<String> {
    match change {
        Change::JobAttribute { .. } | Change::DropClauses { .. } => None,
        Change::Knob { knob, value } => Some(format!("configure {knob} = {value}")),
        Change::Ceiling { submitter, ceiling } => {
            // Users choose their accounting groups' names, and this is pasted into a shell.
            let submitter = shlex::try_quote(submitter).unwrap_or("NAME".into());
            Some(format!("run condor_userprio -setceiling {submitter} {ceiling}"))
        }
    }
}
