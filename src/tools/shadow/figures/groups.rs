//! Stock's table of quotas, against the groups of our configuration in a pool of the same weight.

use foldhash::HashMap;

use super::{Figure, FigureKind, LOG_PRECISION, inputs, limits};
use crate::tools::shadow::compare::Evidence;
use crate::tools::shadow::logged_shares::GroupRow;
use engine::cycle::Record;
use engine::fairshare::{GroupLimits, GroupSettings, GroupStart};
use engine::pool::{GroupId, IdVec};

/// The groups' quotas, demand, limits and order.
pub(super) fn check(evidence: &Evidence<'_>, record: &Record) -> Vec<Figure> {
    let settings = record.accounts.settings();
    let tree = &settings.groups;
    let logged = &evidence.stock.shares;
    let quota = |name: &str, stock| Figure::new(FigureKind::GroupQuota, name, stock, None);
    if logged.group_total.is_some() && logged.groups.is_empty() {
        return vec![quota("", None).unverified("stock's log has no table of quotas")];
    }

    let mut rows: HashMap<String, &GroupRow> =
        logged.groups.iter().map(|row| (row.name.to_ascii_lowercase(), row)).collect();
    let found: IdVec<GroupId, _> = tree.iter().map(|group| rows.remove(&group.name.to_ascii_lowercase())).collect();
    let mut figures = Vec::new();
    for row in logged.groups.iter().filter(|row| rows.contains_key(&row.name.to_ascii_lowercase())) {
        figures.push(quota(&row.name, Some(row.quota)).disagreement("we have no such group"));
    }
    for (group, _) in tree.iter().zip(&found).skip(1).filter(|(_, row)| row.is_none()) {
        figures.push(quota(&group.name, None).disagreement("stock has no such group"));
    }
    let rows: Option<IdVec<GroupId, &GroupRow>> = found.into_iter().collect();
    let Some((total, rows)) = logged.group_total.zip(rows).filter(|_| figures.is_empty()) else { return figures };

    let start = |row: &&GroupRow| GroupStart { usage: row.usage, demand: row.demand, ..GroupStart::default() };
    let ours = GroupLimits::new(settings, total, &rows.iter().map(start).collect());
    for (group, row) in rows.iter_enumerated() {
        let figure = Figure { ours: Some(ours.quota(group)), ..quota(&row.name, Some(row.quota)) };
        figures.push(match other_flag(tree.get(group), row).filter(|_| group != GroupId::ROOT) {
            Some(reason) => figure.disagreement(reason),
            None if (row.quota - ours.quota(group)).abs() <= LOG_PRECISION * total.max(row.quota) => figure,
            None => figure.disagreement(format!("of a pool of weight {total}")),
        });
        figures.push(inputs::group_demand(evidence, record, group, row));
    }
    figures.extend(limits::check(evidence, record, ours, &rows, total));
    figures
}

fn other_flag(ours: &GroupSettings, row: &GroupRow) -> Option<String> {
    let (knob, stock) = if row.accept_surplus != ours.accept_surplus {
        ("GROUP_ACCEPT_SURPLUS", row.accept_surplus)
    } else if row.autoregroup != ours.autoregroup {
        ("GROUP_AUTOREGROUP", row.autoregroup)
    } else {
        return None;
    };
    Some(format!("{knob} is {stock} for stock and {} for us", !stock))
}
