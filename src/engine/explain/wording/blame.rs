//! The clauses that are to blame, as part of a sentence about a job.

use std::cmp::Ordering;

use super::page::amount;
use crate::explain::{Clause, ClauseTable, DeviceShortage, IdleJob, NearMiss, Population, Shortage, Side};
use crate::words::{count, shortened};

/// Why no slot can run the job, leading with the slots that it selects.
pub(super) fn unfit(job: &IdleJob) -> Option<String> {
    let reasons = unfit_among_selected(job)?;
    let Some(selection) = &job.selection else { return Some(reasons) };
    let by: Vec<String> = selection.by.iter().map(|clause| shortened(clause, 80)).collect();
    let by = by.join(" and ");
    Some(match selection.requirements.total {
        1 => format!("only {} meets {by}, and there {reasons}", selection.example),
        slots => format!("only {slots} slots meet {by}, and there {reasons}"),
    })
}

/// The same without saying which slots those are.
pub(super) fn unfit_among_selected(job: &IdleJob) -> Option<String> {
    let table = job.selection.as_ref().map(|selection| &selection.requirements).or(job.requirements.as_ref());
    let mut parts = table.map(|table| reasons(table, job.devices.as_ref())).unwrap_or_default();
    if let Some(lack) = job.devices.as_ref().map(devices).filter(|lack| parts.iter().all(|it| !it.contains(lack))) {
        parts.push(lack);
    }
    (!parts.is_empty()).then(|| parts.join("; "))
}

/// One reason for each clause that is blamed. A clause that counts devices is told by the `shortage` of those.
pub(super) fn reasons(table: &ClauseTable, shortage: Option<&DeviceShortage>) -> Vec<String> {
    let mut reasons = Vec::new();
    for blame in &table.blamed {
        let clause = &table.clauses[blame.clause];
        let counts_them = |shortage: &&DeviceShortage| {
            clause.text.to_ascii_lowercase().contains(&format!("require{}", shortage.resource.to_ascii_lowercase()))
        };
        let reason = shortage.filter(counts_them).map_or_else(|| reason(clause, table), devices);
        let all = count(table.total, noun(table.over));
        let which = if reason.contains(", which ") { "and that" } else { "which" };
        reasons.push(match blame.pairs {
            pairs if pairs == table.total => reason,
            pairs if reasons.is_empty() => format!("{reason}, {which} rules out {pairs} of the {all}"),
            pairs => format!("{reason}, {which} rules out {pairs} more"),
        });
    }
    let told: usize = table.blamed.iter().map(|blame| blame.pairs).sum();
    if told < table.total && table.clauses.last().is_some_and(|clause| clause.left == 0) {
        reasons.push("other clauses rule out the rest".into());
    }
    reasons
}

fn noun(over: Population) -> &'static str {
    if over == Population::Devices { "device" } else { "slot" }
}

/// A table says nothing of the slots that are not in it.
fn none_of(over: Population) -> &'static str {
    match over {
        Population::EmptySlots | Population::Requests => "no slot",
        Population::SelectedSlots => "no such slot",
        Population::FreeSlots => "no free slot",
        Population::Devices => "no device",
    }
}

fn reason(clause: &Clause, table: &ClauseTable) -> String {
    let text = shortened(&clause.text, 100);
    let refused = clause.refused();
    let slots = if refused == 1 { "the slot's" } else { "the slots'" };
    let policy = format!("{slots} {}", clause.attribute);
    let missing = clause.missing.first().filter(|_| clause.undefined == refused);
    match (&clause.nearest, missing, clause.side) {
        (.., Side::Job) if clause.varies => format!("it requires {text}, which waiting will not make true"),
        (.., Side::Slot) if clause.varies => format!("{policy} requires {text}, which waiting will not make true"),
        (Some(miss), ..) if let Some(text) = near_miss(miss).filter(|_| clause.passed == 0) => text,
        (Some(miss @ NearMiss { attribute: Some(attribute), .. }), ..) => {
            format!("it asks for {}", wish(attribute, miss))
        }
        (_, Some(missing), Side::Job) if missing.side == Side::Slot && refused == table.total => {
            format!("it requires {text}, and {} defines {}", none_of(table.over), missing.attribute)
        }
        (_, Some(missing), side) if missing.side == Side::Job => {
            let reader = if side == Side::Job { format!("its requirement {text}") } else { policy };
            format!("{reader} reads {}, which the job does not define", missing.attribute)
        }
        (.., side) if clause.errors == refused => {
            let subject = if side == Side::Job { format!("its requirement {text}") } else { policy };
            match type_error(clause) {
                Some(problem) => format!("{subject} {problem}"),
                None => format!("{subject} is an error"),
            }
        }
        (.., Side::Job) if clause.text == "false" => format!("its {} are false", clause.attribute),
        (.., Side::Job) if refused == table.total && table.over != Population::Devices => {
            format!("it requires {text}, which {} meets", none_of(table.over))
        }
        (.., Side::Job) => format!("it requires {text}"),
        (.., Side::Slot) if clause.text == "false" => format!("{policy} is false"),
        (.., Side::Slot) => format!("{policy} requires {text}"),
    }
}

pub(super) fn type_error(clause: &Clause) -> Option<String> {
    let error = clause.type_error.as_ref()?;
    let string = error.value.as_ref().map_or(error.string.clone(), |value| format!("{} = {value}", error.string));
    Some(format!("compares the number {} with the string {}", shortened(&error.number, 40), shortened(&string, 60)))
}

/// `None` unless the slot's side is an attribute: a constant in `START` is not on offer.
pub(super) fn near_miss(miss: &NearMiss) -> Option<String> {
    let attribute = miss.attribute.as_ref()?;
    if attribute.eq_ignore_ascii_case("MaxSupportedVersion") && miss.offered < miss.asked {
        let [asked, offered] = [miss.asked, miss.offered].map(cuda_version);
        return Some(format!("it asks for CUDA {asked}, and the newest driver supports {offered}"));
    }
    let extreme = if miss.offered <= miss.asked { "most" } else { "least" };
    Some(format!("it asks for {}, and the {extreme} on offer is {}", wish(attribute, miss), amount(miss.offered)))
}

/// CUDA writes 12.6 as 12060.
fn cuda_version(number: f64) -> String {
    format!("{}.{}", (number / 1000.0).trunc(), (number % 1000.0 / 10.0).trunc())
}

fn wish(attribute: &str, miss: &NearMiss) -> String {
    match miss.offered.total_cmp(&miss.asked) {
        Ordering::Greater => format!("{attribute} of at most {}", amount(miss.asked)),
        Ordering::Equal => format!("{attribute} other than {}", amount(miss.asked)),
        Ordering::Less => quantity(attribute, miss.asked),
    }
}

/// Such as `2 GPUs`.
fn quantity(attribute: &str, number: f64) -> String {
    let number = amount(number);
    match attribute.to_ascii_lowercase().as_str() {
        "memory" => format!("{number} MB of memory"),
        "globalmemorymb" => format!("{number} MB of GPU memory"),
        "disk" => format!("{number} KB of disk"),
        "cpus" => count(number, "CPU"),
        "gpus" => count(number, "GPU"),
        _ => format!("{attribute} of {number}"),
    }
}

/// Why no slot has enough devices that suit the job.
pub(super) fn devices(shortage: &DeviceShortage) -> String {
    let resource = &shortage.resource;
    let asked = quantity(resource, shortage.asked);
    match &shortage.requirements {
        _ if shortage.devices == 0 => format!("it asks for {asked}, and there are none"),
        Some(table) if shortage.most_suitable == 0 => {
            format!("none of the {resource} meets its Require{resource}, as {}", reasons(table, None).join("; "))
        }
        _ => format!(
            "it asks for {asked}, and no slot has more than {} that meet its Require{resource}",
            shortage.most_suitable
        ),
    }
}

/// What is lacking on some or all of so many `fitting` slots.
pub(super) fn shortage(shortage: &Shortage, fitting: usize) -> String {
    let asked = quantity(&shortage.resource, shortage.asked);
    let kind = if shortage.is_choosy { format!(" meeting its Require{}", shortage.resource) } else { String::new() };
    let those_have = match shortage.slots {
        1 => format!("{} has", shortage.slot),
        slots if slots == fitting => "they have".into(),
        slots => format!("{slots} of them have"),
    };
    let free = match amount(shortage.most_free) {
        _ if shortage.most_free <= 0.0 => "none".into(),
        free if shortage.slots == 1 => free,
        free => format!("at most {free}"),
    };
    format!("it needs {asked}{kind}, and {those_have} {free} free")
}
