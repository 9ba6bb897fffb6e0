//! The significant attributes: the job attributes that matching can read, by which schedds form autoclusters.

use std::collections::BTreeSet;

use classad::{Expr, Name, Reference, Scope};
use foldhash::HashSet;

use super::{Settings, SignificantAttributes};
use crate::pool::{CyclePool, external_references};

/// Names that expressions leave undefined but that are no job's, or that change too often to cluster jobs by.
const NEVER_SIGNIFICANT: [&str; 8] = [
    "CurrentTime",
    "RemoteGroupResourcesInUse",
    "RemoteUserPrio",
    "RemoteUserResourcesInUse",
    "SubmitterGroupResourcesInUse",
    "SubmitterUserPrio",
    "SubmitterUserResourcesInUse",
    "SubmittorPrio",
];

/// The list for schedds: sorted without regard to case, and joined by commas.
pub(super) fn attributes(pool: &CyclePool, settings: &Settings) -> String {
    let Some(first) = pool.slots.values().next() else { return String::new() };
    let rules = &settings.significant;
    let mut names: BTreeSet<Name> = BTreeSet::new();

    let mut kinds = HashSet::default();
    for each in pool.slots.values() {
        let is_new_kind = kinds.insert(each.slot.reference_signature());
        if is_new_kind {
            names.extend(each.slot.external_references().cloned());
        }
    }
    // Stock judges its own expressions against the first slot only.
    let is_slots_own = |name: &Name| first.slot.ad().get(name).is_some() || rules.copied_to_slots.contains(name);
    for reference in own_references(settings) {
        if reference.scope == Scope::Target || !is_slots_own(&reference.name) {
            names.insert(reference.name);
        } else if let Some(list) = first.slot.ad().get(&reference.name).filter(|attribute| attribute.is_list()) {
            names.extend(external_references(list, first.slot.ad()).cloned());
        }
    }
    names.extend(settings.policies.reads().of_jobs);
    names.extend(rules.job_constraint.iter().flat_map(Expr::references).map(|reference| reference.name));

    let list = names.iter().filter(|name| !rules.is_removed(name)).map(Name::as_str).collect::<Vec<_>>().join(",");
    let shown = if list.is_empty() { "(none)" } else { &list };
    tracing::info!("Leaving compute_significant_attrs() - result={shown}");
    list
}

impl SignificantAttributes {
    /// Whether schedds are not told of an attribute, even if it is read.
    pub fn is_removed(&self, name: &Name) -> bool {
        NEVER_SIGNIFICANT.iter().any(|never| never.eq_ignore_ascii_case(name.as_str()))
            || self.removed.contains(name)
            || self.removed_pattern.as_ref().is_some_and(|re| re.is_match(name.as_str().as_bytes()).unwrap_or(false))
    }
}

/// The names that are significant unless the first slot has them, so that it must be fetched with them.
pub(super) fn decided_by_first_slot(settings: &Settings) -> impl Iterator<Item = Name> {
    let bare = own_references(settings).filter(|reference| reference.scope != Scope::Target);
    bare.map(|reference| reference.name).filter(|name| !settings.significant.is_removed(name))
}

fn own_references(settings: &Settings) -> impl Iterator<Item = Reference> {
    let own = settings.with_overrides().map(|settings| &settings.matching).flat_map(|matching| {
        [&matching.preemption_requirements, &matching.preemption_rank, &matching.pre_job_rank, &matching.post_job_rank]
    });
    own.flatten().flat_map(Expr::references)
}
