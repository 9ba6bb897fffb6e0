//! Which attributes of a slot may be copies of a job's. The startd's configuration is not ours to read, so the ads
//! must tell.
//!
//! `STARTD_JOB_ATTRS = Note` gives a claimed slot its job's `Note`. From there `STARTD_SLOT_ATTRS` copies it to the
//! machine's other slots as `slot1_Note`, and `STARTD_PARTITIONABLE_SLOT_ATTRS` to the parent's list `ChildNote`.

use std::collections::BTreeSet;

use classad::{Ad, Attribute, Name};
use foldhash::HashSet;

use engine::pool::Slot;

/// The names under which a slot repeats the attributes of other slots.
pub struct CopiedNames {
    /// What precedes the number in slots' names, in lower case: `slot`, unless the site has chosen another word.
    slot_prefixes: BTreeSet<String>,
}

impl CopiedNames {
    pub fn new(slots: &[&Slot]) -> Self {
        let mut slot_prefixes = BTreeSet::from(["slot".to_owned()]);
        for slot in slots {
            if let Some((local, _host)) = slot.name().split_once('@') {
                slot_prefixes.insert(local.trim_end_matches(is_in_number).to_ascii_lowercase());
            }
        }
        Self { slot_prefixes }
    }

    /// `Note` for `slot1_Note` and for `slot1_7_Note`.
    pub fn without_slot<'a>(&self, name: &'a str) -> Option<&'a str> {
        let mut digits = name.match_indices(|each: char| each.is_ascii_digit()).map(|(start, _)| start);
        let number_start = digits.find(|start| self.slot_prefixes.contains(&name[..*start].to_ascii_lowercase()))?;
        let rest = &name[number_start..];
        let after_digits = rest.trim_start_matches(is_in_number);
        let number = rest[..rest.len() - after_digits.len()].trim_end_matches('_');
        rest[number.len()..].strip_prefix('_')
    }

    /// The attribute of another slot that this one repeats: `Note` for `slot1_Note`, `ChildNote` and `slot1_ChildNote`.
    pub fn original<'a>(&self, attribute: &'a Attribute) -> Option<&'a str> {
        let name = attribute.name().as_str();
        let of_neighbour = self.without_slot(name);
        let of_children = without_child(of_neighbour.unwrap_or(name)).filter(|_| attribute.is_list());
        of_children.or(of_neighbour)
    }
}

/// `Note` for `ChildNote`.
pub fn without_child(name: &str) -> Option<&str> {
    strip_prefix(name, "Child")
}

fn is_in_number(character: char) -> bool {
    character.is_ascii_digit() || character == '_'
}

fn strip_prefix<'a>(name: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = name.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// What the pool's ads show of where a slot's attributes come from.
pub struct Origins<'a> {
    names_in_jobs: HashSet<&'a Name>,
    texts_in_jobs: HashSet<&'a [u8]>,
    /// The `GlobalJobId` of each job.
    job_ids: HashSet<String>,
    lines_in_free_slots: HashSet<&'a [u8]>,
}

impl<'a> Origins<'a> {
    pub fn new(slots: &[&'a Slot], jobs: &'a [Ad]) -> Self {
        let of_jobs = || jobs.iter().flat_map(Ad::iter);
        let free_slots = slots.iter().filter(|slot| !holds_job(slot));
        Self {
            names_in_jobs: of_jobs().map(Attribute::name).collect(),
            texts_in_jobs: of_jobs().map(Attribute::text).collect(),
            job_ids: jobs.iter().filter_map(|job| job.string("GlobalJobId")).collect(),
            lines_in_free_slots: free_slots.flat_map(|slot| slot.ad().iter()).map(Attribute::line).collect(),
        }
    }

    /// Whether the ads show that the attribute is the machine's own. If they cannot tell, it may be a job's.
    pub fn is_machines_own(&self, attribute: &Attribute, slot: &Slot) -> bool {
        // `SlotEval()` and a cron job can repeat a job's value under any name, in any slot.
        if self.texts_in_jobs.contains(attribute.text()) {
            return false;
        }
        if self.lines_in_free_slots.contains(attribute.line()) {
            return true;
        }
        // What a job sets with `condor_chirp` reaches its startd before its schedd.
        let name = attribute.name();
        let is_in_no_job = !self.names_in_jobs.contains(name) && strip_prefix(name.as_str(), "Chirp").is_none();
        is_in_no_job && slot.ad().string("GlobalJobId").is_some_and(|id| self.job_ids.contains(&id))
    }
}

fn holds_job(slot: &Slot) -> bool {
    slot.is_claimed() || ["RemoteUser", "JobId", "GlobalJobId"].into_iter().any(|name| slot.ad().contains(name))
}
