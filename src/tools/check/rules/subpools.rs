//! Subpools that are not as the site means them, and their knobs that change nothing.

use classad::At;

use super::effect::overruled;
use super::quotas::{FRACTIONS, waiting_groups};
use crate::config::subpools::{self, OVERRIDABLE, Override};
use crate::tools::check::Severity::{Note, Warning};
use crate::tools::check::words::{amount, some_of};
use crate::tools::check::{Finding, Site};
use engine::cycle::{MOST_SUBPOOLS, SubpoolSettings};
use engine::fairshare::{Accounting, Quota};
use engine::pool::{DEFAULT_SUBPOOL, GroupId, Slot};
use engine::words::nearest;

const KNOB: &str = "NEGOTIATOR_SUBPOOL";

/// These decide only a subpool's own priorities.
const OF_PRIORITIES: [&str; 3] = ["PRIO_FACTOR", "PRIORITY_HALFLIFE", "ACCOUNTANT_LOCAL_DOMAIN"];

pub fn findings(site: &Site) -> Vec<Finding> {
    let overrides = subpools::overrides(site.config);
    let mut findings: Vec<Finding> = misspelt_knobs(site).collect();
    if site.settings.cycle.subpools.is_none() {
        let knobs = overrides.iter().map(|each| each.written.as_str()).chain(["NEGOTIATOR_SUBPOOL_ACCOUNTING"]);
        let set = knobs.filter(|knob| site.config.is_set(knob));
        findings.extend(set.map(|knob| overruled(site, knob, &format!("{KNOB} is not set"))));
        return findings;
    }
    for each in &overrides {
        findings.extend(
            unknown_subpool(site, each)
                .or_else(|| unlisted_group(site, each))
                .or_else(|| shared_priorities(site, each))
                .or_else(|| no_weight(site, each)),
        );
    }
    findings.extend(dynamic_excess(site, &overrides));
    findings.extend(
        [faulty(site), too_many(site), undivided(site), below_one(site), small_static_parts(site)]
            .into_iter()
            .flatten(),
    );
    findings
}

fn misspelt_knobs<'a>(site: &'a Site) -> impl Iterator<Item = Finding> + 'a {
    let is_unread = |name: &String| {
        subpools::has_prefix(name)
            && Override::parse(name).is_none()
            && !subpools::ends_in_a_knob(name)
            && !site.config.mentions(name)
    };
    site.config.names().into_iter().filter(is_unread).map(|name| {
        let mut endings = name.match_indices('_').skip(1).map(|(at, _)| name.split_at(at + 1));
        let meant = endings.find_map(|(start, end)| {
            Some(format!("{start}{}", nearest(&end.to_ascii_uppercase(), OVERRIDABLE.into_iter())?))
        });
        Finding {
            severity: Warning,
            rule: "misspelt",
            at: site.at(&name),
            problem: format!("Nothing reads {name}."),
            consequence: "The line has no effect.".into(),
            remedy: meant.map_or("The form is SUBPOOL_<name>_<KNOB>.".into(), |meant| format!("Did you mean {meant}?")),
        }
    })
}

fn unknown_subpool(site: &Site, own: &Override) -> Option<Finding> {
    let names = &site.membership.names;
    let key = SubpoolSettings::key(&own.subpool);
    (site.pool_size.is_some() && names.iter().all(|name| SubpoolSettings::key(name) != key)).then(|| Finding {
        severity: Warning,
        rule: "unknown-subpool",
        at: site.at(&own.written),
        problem: format!("{} is for the subpool {}, and no slot is in that.", own.written, own.subpool),
        consequence: "The line has no effect until one is.".into(),
        remedy: match nearest(&own.subpool, names.iter().map(|name| &**name)) {
            Some(meant) => format!("Did you mean {meant}?"),
            None => format!("{KNOB} gives {}.", some_of(names).unwrap_or_default()),
        },
    })
}

fn unlisted_group(site: &Site, own: &Override) -> Option<Finding> {
    let tree = &site.settings.cycle.of_subpool(&own.subpool).fairshare.groups;
    let group = own.group().filter(|group| tree.named(group).is_none())?;
    Some(Finding {
        severity: Warning,
        rule: "unlisted-group",
        at: site.at(&own.written),
        problem: format!("{} is for the group {group}, which GROUP_NAMES does not list.", own.written),
        consequence: "The line has no effect.".into(),
        remedy: format!("Add {group} to GROUP_NAMES, or remove the line."),
    })
}

fn shared_priorities(site: &Site, own: &Override) -> Option<Finding> {
    let accounting = site.settings.cycle.of_subpool(&own.subpool).fairshare.subpool.accounting;
    let is_of_priorities = OF_PRIORITIES.iter().any(|part| own.knob.to_ascii_uppercase().contains(part));
    (is_of_priorities && accounting == Accounting::Shared)
        .then(|| overruled(site, &own.written, &format!("SUBPOOL_{}_ACCOUNTING is shared", own.subpool)))
}

fn no_weight(site: &Site, own: &Override) -> Option<Finding> {
    if !own.knob.eq_ignore_ascii_case("SLOT_WEIGHT") || site.pool_size.is_none() {
        return None;
    }
    let key = SubpoolSettings::key(&own.subpool);
    let expression = site.settings.cycle.of_subpool(&own.subpool).slot_weight.expr();
    let slots = site.weighed_slots.iter().zip(&site.membership.of_slots);
    let mut own_slots = slots.filter(|(_, subpool)| SubpoolSettings::key(&site.membership.names[**subpool]) == key);
    let has_weight = |slot: &Slot| classad::evaluate(expression, slot.ad(), None, &At(0)).as_number() > Some(0.0);
    (!own_slots.any(|((slot, _), _)| has_weight(slot))).then(|| Finding {
        severity: Warning,
        rule: "subpool-weight",
        at: site.at(&own.written),
        problem: format!("{} is not a number above 0 for any slot of that subpool.", own.written),
        consequence: "Shares and quotas there are not in the unit that it names.".into(),
        remedy: "Name an attribute that those slots have, such as GPUs.".into(),
    })
}

/// A group's own quota in a subpool leaves its siblings' as they are.
fn dynamic_excess(site: &Site, overrides: &[Override]) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    for own in overrides.iter().filter(|own| own.knob.to_ascii_uppercase().starts_with("GROUP_QUOTA_DYNAMIC_")) {
        let tree = &site.settings.cycle.of_subpool(&own.subpool).fairshare.groups;
        let Some(group) = own.group().and_then(|name| tree.named(name)) else { continue };
        let siblings = tree.children(tree.parent(group).unwrap_or(GroupId::ROOT)).iter().map(|id| tree.get(*id));
        let dynamic: Vec<_> =
            siblings.filter(|each| matches!(each.quota, Quota::Dynamic(part) if part > 0.0)).collect();
        let total: f64 = dynamic.iter().map(|each| each.quota.configured()).sum();
        let names = some_of(dynamic.iter().map(|each| &each.name)).unwrap_or_default();
        let subpool = own.subpool.to_ascii_lowercase();
        let problem = format!("In the subpool {subpool}, the dynamic quotas of {names} add up to {}.", amount(total));
        if total > *FRACTIONS.end() && findings.iter().all(|earlier| earlier.problem != problem) {
            let asked = tree.get(group).quota.configured();
            let name = &tree.get(group).name;
            findings.push(Finding {
                severity: Warning,
                rule: "dynamic-quotas",
                at: site.at(&own.written),
                problem,
                consequence: format!(
                    "Each is scaled down: {name} gets {}, not {}.",
                    amount(asked / total),
                    amount(asked)
                ),
                remedy: "Override the others' too, so that they add up to 1.".into(),
            });
        }
    }
    findings
}

fn faulty(site: &Site) -> Option<Finding> {
    let slots = some_of(site.membership.faulty.iter().map(|slot| slot.name()))?;
    Some(Finding {
        severity: Warning,
        rule: "subpool-error",
        at: site.at(KNOB),
        problem: format!("{KNOB} gives an error, or no usable name, for {slots}."),
        consequence: format!("Such slots are in the subpool {DEFAULT_SUBPOOL}."),
        remedy: "Make it give a string, or undefined, for every slot.".into(),
    })
}

fn too_many(site: &Site) -> Option<Finding> {
    let merged = site.membership.merged;
    (merged > 0).then(|| Finding {
        severity: Warning,
        rule: "many-subpools",
        at: site.at(KNOB),
        problem: format!("{KNOB} names more than {MOST_SUBPOOLS} subpools."),
        consequence: format!("The {merged} smallest join the subpool {DEFAULT_SUBPOOL}."),
        remedy: "Name subpools after something that many slots have in common.".into(),
    })
}

fn undivided(site: &Site) -> Option<Finding> {
    let is_all_default = site.membership.names.iter().all(|name| &**name == DEFAULT_SUBPOOL);
    (site.pool_size.is_some() && is_all_default && site.membership.faulty.is_empty()).then(|| Finding {
        severity: Warning,
        rule: "no-subpools",
        at: site.at(KNOB),
        problem: format!("{KNOB} puts every slot in the subpool {DEFAULT_SUBPOOL}."),
        consequence: "The pool is not divided.".into(),
        remedy: "Check that the slots have the attributes that it reads, and that a fixed name is in quotes.".into(),
    })
}

/// A fraction that is ample in the pool may be less than a slot in a small subpool.
fn below_one(site: &Site) -> Option<Finding> {
    let pool_tree = &site.settings.cycle.fairshare.groups;
    let waiting: Vec<&str> = waiting_groups(site).into_iter().map(|id| pool_tree.get(id).name.as_str()).collect();
    let mut small = Vec::new();
    for (name, weight) in site.membership.names.iter().zip(site.subpool_weights()) {
        let fairshare = &site.settings.cycle.of_subpool(name).fairshare;
        let tree = &fairshare.groups;
        let has_static_quotas = tree.iter().any(|group| matches!(group.quota, Quota::Static(_)));
        if fairshare.exact_shares || has_static_quotas || site.membership.names.len() == 1 {
            continue;
        }
        let quotas = tree.subtree_quotas(weight, fairshare.oversubscribe);
        for group in waiting.iter().filter_map(|name| tree.named(name)) {
            if quotas[group] > 0.0 && quotas[group] < 1.0 && !tree.get(group).autoregroup {
                small.push(format!("{} in {name}", tree.get(group).name));
            }
        }
    }
    Some(Finding {
        severity: Note,
        rule: "quota-below-one",
        at: site.at(KNOB),
        problem: format!("The quota of {} is less than one slot.", some_of(&small)?),
        consequence: "Quotas are rounded down, so without surplus such a group gets nothing there.".into(),
        remedy: "Set NEGOTIATOR_EXACT_SHARES = true.".into(),
    })
}

/// A static quota is divided in whole slots, so a small one is 0 in some subpools.
fn small_static_parts(site: &Site) -> Option<Finding> {
    let pool_tree = &site.settings.cycle.fairshare.groups;
    let weights = site.subpool_weights();
    let total: f64 = weights.iter().sum();
    let mut small = Vec::new();
    for group in waiting_groups(site).into_iter().map(|id| pool_tree.get(id)) {
        let Quota::Static(quota @ 1.0..) = group.quota else { continue };
        for (name, weight) in site.membership.names.iter().zip(&weights) {
            let own = &site.settings.cycle.of_subpool(name).fairshare;
            let is_divided = own.groups.named(&group.name).is_some_and(|id| !own.subpool.own_quotas.contains(&id));
            if is_divided && quota * weight < total && !group.accept_surplus && !group.autoregroup {
                small.push(format!("{} in {name}", group.name));
            }
        }
    }
    Some(Finding {
        severity: Note,
        rule: "quota-below-one",
        at: site.at(KNOB),
        problem: format!("The part of the static quota of {} is less than one slot.", some_of(&small)?),
        consequence: "It may be rounded to 0, and then the group's jobs that fit only there never start.".into(),
        remedy: "Give the group a quota there, with SUBPOOL_<name>_GROUP_QUOTA_<group>.".into(),
    })
}
