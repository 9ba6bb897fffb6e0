//! Traps of fair share: rounding, floors, ceilings and stored factors.

use std::collections::BTreeMap;

use super::placement::for_more_matches;
use super::quotas::{is_capped, knob, subtree_quotas};
use crate::tools::check::Severity::{Note, Warning};
use crate::tools::check::site::uses_consumption_policy;
use crate::tools::check::words::{amount, some_of};
use crate::tools::check::{Finding, Site};
use engine::fairshare::{CustomerRecord, Field};
use engine::pool::Slot;

const EXACT: &str = "NEGOTIATOR_EXACT_SHARES";

pub fn findings(site: &Site) -> Vec<Finding> {
    let mut found = vec![charged_whole(site), nice_by_name(site), downtime(site)];
    if !site.has_exact_shares() {
        found.extend([rounded_down(site), ceiling_exceeded(site), quota_exceeded(site), floors(site)]);
        found.extend([preemption_in_vain(site), leftover_share(site)]);
    }
    found.into_iter().flatten().chain(stored_factors(site)).collect()
}

/// The submitters' records, without the groups'.
fn users<'a>(site: &Site<'a>) -> impl Iterator<Item = (&'a str, &'a CustomerRecord)> {
    site.accountant.into_iter().flat_map(|accountant| accountant.records()).filter(|(name, _)| name.contains('@'))
}

/// The free slot that one match is charged the most for.
fn heaviest<'a>(site: &'a Site) -> Option<(&'a Slot, f64)> {
    site.free_slots().filter(|(slot, _)| !uses_consumption_policy(slot)).max_by(|a, b| a.1.total_cmp(&b.1))
}

/// How many submitters have idle jobs, if there are shares for several to compete for.
fn competing_submitters(site: &Site) -> Option<usize> {
    Some(site.waiting().len()).filter(|count| *count > 1 && !site.settings.cycle.fairshare.ignore_user_priorities)
}

fn rounded_down(site: &Site) -> Option<Finding> {
    let waiting = competing_submitters(site)?;
    // A slot of weight 0, such as a full partitionable one, lets the later spins round up.
    let is_rounded_down = site.pool_size.as_ref()?.least_weight > 0.0;
    let free = some_of(site.free_slots().filter(|(slot, _)| !slot.is_partitionable()).map(|(slot, _)| slot.name()))?;
    is_rounded_down.then(|| Finding {
        severity: Note,
        rule: "shares-round-down",
        at: site.at(EXACT),
        problem: format!("{waiting} submitters wait, and slots are free: {free}."),
        consequence: "Shares are rounded down, so up to one slot for each submitter can stay idle in a cycle.".into(),
        remedy: format!("Set {EXACT} = true."),
    })
}

fn charged_whole(site: &Site) -> Option<Finding> {
    let waiting = competing_submitters(site)?;
    let (slot, weight) = heaviest(site)?;
    let share = site.pool_size.as_ref()?.weight / waiting as f64;
    let (knob, remedy) = for_more_matches(site);
    (slot.is_partitionable() && weight > share.max(1.0)).then(|| Finding {
        severity: Note,
        rule: "charged-whole",
        at: site.at(knob),
        problem: format!(
            "{} weighs {}, and an equal share among the {waiting} waiting submitters is {}.",
            slot.name(),
            amount(weight),
            amount(share)
        ),
        consequence: "A match with a partitionable slot is charged for all its free cores until the next cycle. \
                      So one small job can use up its submitter's share, and further jobs wait for that cycle."
            .into(),
        remedy: remedy.into(),
    })
}

fn ceiling_exceeded(site: &Site) -> Option<Finding> {
    let (slot, weight) = heaviest(site)?;
    let is_low =
        |record: &CustomerRecord| record.ceiling().is_some_and(|ceiling| ceiling > 0 && (ceiling as f64) < weight);
    let names = some_of(users(site).filter(|(_, record)| is_low(record)).map(|(name, _)| name))?;
    Some(exceeded(site, EXACT, format!("The ceiling of {names}"), slot, weight))
}

fn quota_exceeded(site: &Site) -> Option<Finding> {
    let (slot, weight) = heaviest(site)?;
    let groups = site.settings.cycle.fairshare.groups.iter().zip(subtree_quotas(site)?);
    let low: Vec<_> = groups.filter(|(group, quota)| is_capped(group) && (1.0..weight).contains(quota)).collect();
    let names = some_of(low.iter().map(|(group, _)| &group.name))?;
    Some(exceeded(site, &knob(low.first()?.0), format!("The quota of {names}"), slot, weight))
}

fn exceeded(site: &Site, knob: &str, maximum: String, slot: &Slot, weight: f64) -> Finding {
    Finding {
        severity: Warning,
        rule: "maximum-exceeded",
        at: site.at(knob),
        problem: format!("{maximum} is less than the weight of {}, which is {}.", slot.name(), amount(weight)),
        consequence: "A submitter's first match in a cycle is allowed whatever the slot weighs. Its schedd can \
                      then fill that slot with jobs, and so pass the maximum."
            .into(),
        remedy: format!("Set {EXACT} = true."),
    }
}

fn floors(site: &Site) -> Option<Finding> {
    let names = some_of(users(site).filter(|(_, record)| record.floor() > 0).map(|(name, _)| name))?;
    Some(Finding {
        severity: Note,
        rule: "floor-adds",
        at: site.at(EXACT),
        problem: format!("There is a floor for {names}."),
        consequence: "A submitter below its floor may get as many further slots as the floor says: with 6 slots \
                      and a floor of 8, it can reach 14. It may also stay below the floor, since its fair share and \
                      its group's quota still apply."
            .into(),
        remedy: format!("Set {EXACT} = true, which fills up to the floor and no further."),
    })
}

fn leftover_share(site: &Site) -> Option<Finding> {
    let waiting = site.waiting();
    let capped = users(site).filter(|(name, record)| record.ceiling().is_some() && waiting.contains(name));
    let capped: Vec<&str> = capped.map(|(name, _)| name).collect();
    let names = some_of(&capped)?;
    let others = competing_submitters(site)?.saturating_sub(capped.len());
    (others > 1).then(|| Finding {
        severity: Note,
        rule: "leftover-share",
        at: site.at(EXACT),
        problem: format!("A ceiling may hold back {names}, while {others} other submitters wait."),
        consequence: "The share that a ceiling leaves unused goes mostly to the other submitter with the best \
                      priority. For example, two whose priorities call for 2 to 1 get 13 and 4 slots."
            .into(),
        remedy: format!("Set {EXACT} = true."),
    })
}

fn preemption_in_vain(site: &Site) -> Option<Finding> {
    let waiting = site.waiting();
    competing_submitters(site)?;
    let running = site.submitters().filter(|each| each.running_jobs > 0 && !waiting.contains(each.name.as_str()));
    let names = some_of(running.map(|each| &each.name))?;
    let has_rank = |slot: &Slot| slot.ad().get("Rank").is_some_and(|rank| !rank.is_constant());
    let nobody_can_preempt = !site.preempts_by_priority() && !site.slots().any(has_rank);
    (site.settings.cycle.matching.consider_preemption && nobody_can_preempt).then(|| Finding {
        severity: Note,
        rule: "preemption-in-vain",
        at: site.at("NEGOTIATOR_CONSIDER_PREEMPTION"),
        problem: "Preemption is considered, but PREEMPTION_REQUIREMENTS is false and no slot has a Rank.".into(),
        consequence: format!(
            "Nothing can be preempted, yet cycles take longer, and submitters without idle jobs ({names}) count \
             when the pool is first divided, which makes the others' shares smaller."
        ),
        remedy: "Set NEGOTIATOR_CONSIDER_PREEMPTION = false.".into(),
    })
}

fn stored_factors(site: &Site) -> Vec<Finding> {
    let fairshare = &site.settings.cycle.fairshare;
    let mut stale: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for (name, record) in users(site) {
        let group = fairshare.groups.get(fairshare.groups.group_of(name));
        let is_remote = fairshare.local_domain.as_ref().is_some_and(|local| !name.ends_with(&format!("@{local}")));
        let knob = match group.priority_factor {
            _ if name.starts_with("nice-user") => "NICE_USER_PRIO_FACTOR".to_owned(),
            Some(_) => format!("GROUP_PRIO_FACTOR_{}", group.name),
            None if is_remote => "REMOTE_PRIO_FACTOR".to_owned(),
            None => "DEFAULT_PRIO_FACTOR".to_owned(),
        };
        if record.factor().is_some_and(|factor| factor != fairshare.first_factor(name)) {
            stale.entry(knob).or_default().push(name);
        }
    }
    let finding = |knob: String, names: Vec<&str>| Finding {
        severity: Note,
        rule: "stored-factor",
        at: site.at(&knob),
        problem: format!("The priority factor of {} differs from {knob}.", some_of(names).unwrap_or_default()),
        consequence: "A submitter keeps the factor that it was first given, so the knob affects only new submitters."
            .into(),
        remedy: "If these factors are not intended, change them with `condor_userprio -setfactor`.".into(),
    };
    stale.retain(|knob, _| site.config.is_set(knob) && !site.has_default(knob));
    stale.into_iter().map(|(knob, names)| finding(knob, names)).collect()
}

fn nice_by_name(site: &Site) -> Option<Finding> {
    let only_looks_nice =
        |name: &&str| name.strip_prefix("nice-user").is_some_and(|rest| !rest.starts_with(['.', '@']));
    let names = some_of(site.submitters().map(|each| each.name.as_str()).filter(only_looks_nice))?;
    Some(Finding {
        severity: Warning,
        rule: "nice-by-name",
        at: site.at("NICE_USER_PRIO_FACTOR"),
        problem: format!("The name of {names} begins with nice-user."),
        consequence: "Any such name gets the factor of a nice user, and is served last.".into(),
        remedy: "Rename it, or give it a factor with `condor_userprio -setfactor`.".into(),
    })
}

fn downtime(site: &Site) -> Option<Finding> {
    const HOUR: i64 = 3600;
    let gap = site.image.time.saturating_sub(site.accountant.filter(|_| site.is_this_host)?.updated_at());
    let holders = users(site).filter(|(_, record)| record.number(Field::WeightedResourcesUsed) > 0.0);
    let names = some_of(holders.map(|(name, _)| name))?;
    (gap > 2 * HOUR.max(site.settings.pauses.interval.as_secs() as i64)).then(|| Finding {
        severity: Note,
        rule: "downtime-billed",
        at: site.at("ACCOUNTANT_DATABASE_FILE"),
        problem: format!("The accounts were last updated {} hours ago, when {names} held slots.", gap / HOUR),
        consequence: "When it next starts, the negotiator charges them as if they had held those slots ever since."
            .into(),
        remedy: "If those jobs have long ended, correct it afterwards with `condor_userprio -setprio`.".into(),
    })
}
