//! Usage, share, quota and priority in tables.

use super::page::{Page, amount, row};
use crate::explain::{GroupShare, InSubpool, SharesVerdict, SubpoolShares, UserShare};
use crate::fairshare::Accounting;
use crate::words::count;

pub(super) fn sentence(shares: &SharesVerdict) -> String {
    let usage = amount(shares.subpools.iter().fold(0.0, |sum, each| sum + each.usage));
    let weight = amount(shares.subpools.iter().fold(0.0, |sum, each| sum + each.weight));
    match shares.subpools.len() {
        1 => format!("Of a slot weight of {weight}, {usage} is in use."),
        several => format!("Of a slot weight of {weight} in {several} subpools, {usage} is in use."),
    }
}

pub(super) fn tables(shares: &SharesVerdict, page: &mut Page) {
    for subpool in &shares.subpools {
        let SubpoolShares { name, slots, groups, users, .. } = subpool;
        let accounts = if subpool.accounting == Accounting::Separate { ", with separate accounts" } else { "" };
        let in_use = format!("{} of {} in use", amount(subpool.usage), amount(subpool.weight));
        page.paragraph(format!("Subpool {name}{accounts}: {in_use}, in {}.", count(*slots, "slot")));
        group_table("GROUP", groups.iter().map(|group| (&*group.name, group)), page);
        if !groups.is_empty() && !users.is_empty() {
            page.line("");
        }
        user_table("USER", users.iter().map(|user| (&*user.name, user)), page);
    }
}

pub(super) fn of_user(subpools: &[InSubpool<UserShare>], page: &mut Page) {
    if !subpools.is_empty() {
        page.paragraph("In each subpool, in slot weight:");
        user_table("SUBPOOL", subpools.iter().map(|each| (&*each.subpool, &each.figures)), page);
    }
}

pub(super) fn of_group(subpools: &[InSubpool<GroupShare>], page: &mut Page) {
    if !subpools.is_empty() {
        page.paragraph("In each subpool, in slot weight:");
        group_table("SUBPOOL", subpools.iter().map(|each| (&*each.subpool, &each.figures)), page);
    }
}

fn group_table<'a>(subject: &str, groups: impl Iterator<Item = (&'a str, &'a GroupShare)>, page: &mut Page) {
    let mut rows = vec![row([&subject, &"USAGE", &"SHARE", &"QUOTA"])];
    rows.extend(groups.map(|(name, it)| row([&name, &amount(it.usage), &amount(it.share), &amount(it.quota)])));
    if rows.len() > 1 {
        page.table("<>>>", &rows);
    }
}

fn user_table<'a>(subject: &str, users: impl Iterator<Item = (&'a str, &'a UserShare)> + Clone, page: &mut Page) {
    let heading = if users.clone().any(|(_, user)| user.maximum.is_some()) { "AT MOST" } else { "" };
    let mut rows = vec![row([&subject, &"USAGE", &"SHARE", &"PRIORITY", &heading])];
    for (name, user) in users {
        let maximum = user.maximum.map_or_else(String::new, |most| most.to_string());
        rows.push(row([&name, &amount(user.usage), &amount(user.share), &amount(user.priority), &maximum]));
    }
    if rows.len() > 1 {
        page.table("<>>>>", &rows);
    }
}
