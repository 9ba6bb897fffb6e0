//! A group's quota, and who holds it.

use super::page::{Page, amount, row};
use crate::explain::{GroupVerdict, OverQuota, Quota, UnlistedGroup};
use crate::fairshare::ROOT;

/// Completes "The job is idle because".
pub(super) fn lack_of_quota(quota: &Quota, unlisted: Option<&UnlistedGroup>) -> String {
    let group = &quota.group;
    let usage = amount(quota.usage);
    let cap = amount(quota.cap);
    let no_surplus = if quota.accepts_surplus { "no surplus is left for it" } else { "it accepts no surplus" };
    let lack = match &quota.full_ancestor {
        Some(ancestor) if quota.is_held_by_ancestor() => {
            format!("group {ancestor}, to which its group {group} belongs, has used up its quota")
        }
        _ if group == ROOT => {
            format!("it is in no group, and the groups' quotas leave {cap} for such jobs, which hold {usage}")
        }
        _ if quota.cap == 0.0 && quota.quota == 0.0 => {
            format!("its group {group} has no quota, and {no_surplus}")
        }
        _ if quota.cap == 0.0 && quota.quota < 1.0 => {
            format!("the quota of its group {group} is only {}, which is less than one slot", amount(quota.quota))
        }
        _ if quota.usage < quota.cap => {
            format!("its group {group} has no room for it: it holds {usage}, and is due {cap}")
        }
        _ if quota.accepts_surplus => format!(
            "its group {group} has reached its quota, and no more surplus is left for it: it holds {usage}, and its quota \
             is {}",
            amount(quota.quota)
        ),
        _ => format!("its group {group} has reached its quota: it holds {usage}, and may hold {cap}"),
    };
    match unlisted {
        Some(unlisted) => format!("{}, so {lack}", not_listed(unlisted)),
        None => lack,
    }
}

fn not_listed(group: &UnlistedGroup) -> String {
    let similar = group.similar.as_ref().map_or_else(String::new, |similar| format!(" (did you mean {similar}?)"));
    format!("its accounting group {} is not in GROUP_NAMES{similar}", group.name)
}

/// For a job that is idle for other reasons.
pub(super) fn unlisted(group: &UnlistedGroup) -> String {
    let counted = if group.counted_in == ROOT { "no group" } else { &group.counted_in };
    format!("Note that {}, so the job counts as in {counted}.", not_listed(group))
}

/// For a group that wants more of its quota than it holds.
pub(super) fn holders(quota: &Quota) -> Option<String> {
    let holder = |over: &OverQuota| {
        let who = if over.group == ROOT { "jobs in no group hold".into() } else { format!("{} holds", over.group) };
        format!("{who} {} on a quota of {}", amount(over.usage), amount(over.quota))
    };
    let holders: Vec<String> = quota.held_by.iter().map(holder).collect();
    let [usage, due] = [quota.usage, quota.quota].map(amount);
    (!holders.is_empty()).then(|| {
        format!("Group {} holds only {usage} of its quota of {due}, while {}.", quota.group, holders.join(", and "))
    })
}

pub(super) fn quota(quota: &Quota, page: &mut Page) {
    page.paragraph(format!("Group {}, in slot weight:", quota.group));
    figures(quota, page);
}

fn figures(quota: &Quota, page: &mut Page) {
    let surplus = match quota.accepts_surplus {
        true => "surplus included",
        false if quota.exact && quota.cap > quota.quota && quota.cap < quota.quota + 1.0 => "its quota rounded up",
        false => "as it accepts no surplus",
    };
    let rows = [
        row([&amount(quota.quota), &"is its quota"]),
        row([&amount(quota.demand), &"are running or asked for"]),
        row([&amount(quota.cap), &format!("were allowed in the last cycle, {surplus}")]),
        row([&amount(quota.usage), &"are in use"]),
    ];
    page.table("><", &rows);
}

pub(super) fn group(group: &GroupVerdict, page: &mut Page) {
    if let Some(name) = &group.quota.full_ancestor {
        page.line(format!("Group {name}, above it, has used up its quota."));
    }
    if let Some(holders) = holders(&group.quota).filter(|_| !group.progress.idle.is_empty()) {
        page.line(holders);
    }
    let Some(own) = &group.own else { return quota(&group.quota, page) };
    page.paragraph(format!("Group {} with its subgroups, in slot weight:", own.group));
    figures(&group.quota, page);
    let line = |name: &str, each: &Quota| {
        let [quota, demand, cap, usage] = [each.quota, each.demand, each.cap, each.usage].map(amount);
        row([&name, &quota, &demand, &cap, &usage])
    };
    let mut rows = vec![row([&"GROUP", &"QUOTA", &"DEMAND", &"ALLOWED", &"IN USE"])];
    rows.extend(group.subgroups.iter().map(|each| line(&each.group, each)));
    if own.demand > 0.0 || own.usage > 0.0 {
        rows.push(line("(in no subgroup)", own));
    }
    page.paragraph("Of that:");
    page.table("<>>>>", &rows);
}
