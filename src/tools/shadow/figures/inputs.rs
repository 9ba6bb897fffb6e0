//! The figures that stock starts from. We can only take them from our looks, so a pool that moves can hide them.

use foldhash::HashMap;

use super::{Figure, FigureKind, LOG_PRECISION, NO_ADS};
use crate::tools::image::PoolImage;
use crate::tools::shadow::compare::Evidence;
use crate::tools::shadow::logged_shares::GroupRow;
use engine::cycle::{self, Record};
use engine::fairshare::GroupTree;
use engine::matching::Environment;
use engine::pool::{GroupId, PoolSlot, SlotKind};

/// A look as our configuration weighs it.
struct WeighedLook<'a> {
    total: f64,
    slots: HashMap<&'a str, WeighedSlot>,
}

#[derive(PartialEq)]
struct WeighedSlot {
    weight: f64,
    /// Of a dynamic slot, whose name goes to the next one when it ends.
    claimed_at: Option<i64>,
}

/// `None` if the cycle shared nothing out.
pub(super) fn pool_weight(evidence: &Evidence<'_>, record: &Record) -> Option<Figure> {
    let logged = &evidence.stock.shares;
    if logged.group_total.is_none() && logged.first_spins.iter().all(|spin| spin.submitters.is_empty()) {
        return None;
    }
    let in_ads = || {
        let (_, account) = evidence.stock_accounts?.submitters().find(|(_, account)| account.share > 0.0)?;
        Some(account.share_weight / account.share)
    };
    let weigh = |look| weigh(look, record, logged.group_total.is_some());
    let before = weigh(evidence.before);
    let stock = logged.group_total.or_else(in_ads);
    let figure = Figure::new(FigureKind::PoolWeight, "", stock, Some(before.total));
    let Some(stock) = stock else { return Some(figure.unverified(NO_ADS)) };
    let gap = |look: &WeighedLook<'_>| (stock - look.total).abs() - LOG_PRECISION * stock;
    if gap(&before) <= 0.0 {
        return Some(figure);
    }
    let after = weigh(evidence.after);
    Some(if gap(&after) <= 0.0 {
        Figure { ours: Some(after.total), ..figure }
    } else if gap(&before) <= weight_only_in(&before, &after) + weight_only_in(&after, &before) {
        figure.unverified("slots came or went after we looked")
    } else {
        figure.doubtful("we count other slots, or weigh them otherwise")
    })
}

fn weigh<'a>(look: &'a PoolImage, record: &Record, for_groups: bool) -> WeighedLook<'a> {
    let fetched: Vec<PoolSlot> = look.slots.iter().map(|slot| PoolSlot { slot: slot.clone(), claims: None }).collect();
    let cx = Environment::new(record.start, &record.settings.expressions, None);
    let (size, weights) = cycle::measure(&fetched, &record.settings, &cx);
    let slots = look.slots.iter().zip(weights).map(|(slot, weight)| {
        let claimed_at = slot.ad().integer("EnteredCurrentState").filter(|_| slot.kind() == SlotKind::Dynamic);
        (slot.name(), WeighedSlot { weight, claimed_at })
    });
    WeighedLook { total: if for_groups { size.group_total } else { size.weight }, slots: slots.collect() }
}

/// A dynamic slot and its parent reach the collector one after the other, so the total can be off by what has changed.
fn weight_only_in(look: &WeighedLook<'_>, other: &WeighedLook<'_>) -> f64 {
    let changed = look.slots.iter().filter(|(name, slot)| other.slots.get(*name) != Some(slot));
    changed.map(|(_, slot)| slot.weight).sum()
}

/// The demand in a `row` of stock's table, against the one that we read from the submitters' ads.
pub(super) fn group_demand(evidence: &Evidence<'_>, record: &Record, group: GroupId, row: &GroupRow) -> Figure {
    let ours = record.shares.groups.get(group).map(|share| share.demand);
    let figure = Figure::new(FigureKind::GroupDemand, &row.name, Some(row.demand), ours);
    let tree = &record.accounts.settings().groups;
    if ours.is_some_and(|ours| (ours - row.demand).abs() <= LOG_PRECISION * row.demand) {
        figure
    } else if updates(evidence.before, tree, group) == updates(evidence.after, tree, group) {
        figure.doubtful("we read another demand from the same submitter ads")
    } else {
        figure.unverified("a submitter's ad changed after we looked")
    }
}

/// When the collector got each of the group's submitter ads, in order.
fn updates(look: &PoolImage, tree: &GroupTree, group: GroupId) -> Vec<Option<i64>> {
    let members = look.submitters.iter().filter(|submitter| tree.group_of(&submitter.name) == group);
    let mut times: Vec<_> = members.map(|submitter| submitter.ad.integer("LastHeardFrom")).collect();
    times.sort_unstable();
    times
}
