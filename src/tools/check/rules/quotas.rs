//! Group quotas that do not add up, or that stock's arithmetic treats oddly.

use crate::tools::check::Severity::{Note, Warning};
use crate::tools::check::words::{amount, some_of};
use crate::tools::check::{Finding, Site};
use engine::fairshare::{GroupSettings, GroupTree, Quota};
use engine::pool::{GroupId, IdVec};

/// What each group and its descendants get.
type Quotas = IdVec<GroupId, f64>;

/// Thirds are written as 0.33 or 0.3334.
pub const FRACTIONS: std::ops::RangeInclusive<f64> = 0.98..=1.001;

pub fn findings(site: &Site) -> Vec<Finding> {
    let tree = &site.settings.cycle.fairshare.groups;
    let quotas = subtree_quotas(site);
    let mut findings = Vec::new();
    for parent in tree.depth_first().into_iter().filter(|group| !tree.children(*group).is_empty()) {
        let siblings = Siblings::of(site, parent, quotas.as_ref());
        findings.extend([
            siblings.static_excess(),
            siblings.dynamic_excess(),
            siblings.unassigned(),
            siblings.first_come(),
        ]);
    }
    findings.extend([below_one(site, quotas.as_ref()), lost_fractions(site, quotas.as_ref()), few_rounds(site)]);
    findings.into_iter().flatten().collect()
}

/// What each group and its descendants get of today's pool.
pub fn subtree_quotas(site: &Site) -> Option<Quotas> {
    let fairshare = &site.settings.cycle.fairshare;
    let total = site.pool_size.as_ref()?.group_total;
    (total > 0.0).then(|| fairshare.groups.subtree_quotas(total, fairshare.oversubscribe))
}

/// The knob that gives a group its quota.
pub fn knob(group: &GroupSettings) -> String {
    match group.quota {
        Quota::Static(_) => format!("GROUP_QUOTA_{}", group.name),
        Quota::Dynamic(_) => format!("GROUP_QUOTA_DYNAMIC_{}", group.name),
    }
}

/// Whether a group never gets more than its quota.
pub fn is_capped(group: &GroupSettings) -> bool {
    !group.accept_surplus && !group.autoregroup
}

/// The groups whose own submitters have idle jobs, without the root.
pub fn waiting_groups(site: &Site) -> std::collections::BTreeSet<GroupId> {
    let tree = &site.settings.cycle.fairshare.groups;
    site.waiting().into_iter().map(|name| tree.group_of(name)).filter(|group| tree.parent(*group).is_some()).collect()
}

/// The children of one group, or of the root.
struct Siblings<'a> {
    site: &'a Site<'a>,
    tree: &'a GroupTree,
    parent: GroupId,
    /// What the parent has to give, if that is known.
    quota: Option<f64>,
    fixed: Vec<&'a GroupSettings>,
    dynamic: Vec<&'a GroupSettings>,
}

fn sum(groups: &[&GroupSettings]) -> f64 {
    groups.iter().map(|group| group.quota.configured()).sum()
}

fn names(groups: &[&GroupSettings]) -> String {
    some_of(groups.iter().map(|group| &group.name)).unwrap_or_default()
}

impl<'a> Siblings<'a> {
    fn of(site: &'a Site<'a>, parent: GroupId, quotas: Option<&Quotas>) -> Self {
        let tree = &site.settings.cycle.fairshare.groups;
        let children = tree.children(parent).iter().map(|child| tree.get(*child));
        let (fixed, dynamic) = (children.filter(|child| child.quota.configured() > 0.0))
            .partition(|child| matches!(child.quota, Quota::Static(_)));
        let quota = match tree.get(parent).quota {
            Quota::Static(weight) => Some(weight),
            Quota::Dynamic(_) => quotas.and_then(|quotas| quotas.get(parent).copied()),
        };
        Self { site, tree, parent, quota, fixed, dynamic }
    }

    fn parent_name(&self) -> &str {
        if self.tree.parent(self.parent).is_some() { &self.tree.get(self.parent).name } else { "the pool" }
    }

    fn static_excess(&self) -> Option<Finding> {
        let first = self.fixed.first()?;
        let quota = self.quota?;
        let asked = sum(&self.fixed);
        let leaves_nothing = asked >= quota && !self.dynamic.is_empty();
        let mut consequence = match (asked > quota, self.site.settings.cycle.fairshare.oversubscribe) {
            (false, _) if !leaves_nothing => return None,
            (false, _) => String::new(),
            (true, true) if self.site.has_exact_shares() => "The shortage is shared in proportion to them. ".into(),
            (true, true) => "Not all can be met, and the group that is served first gets its whole quota. ".into(),
            (true, false) => format!("Each is scaled down to {:.0}%. ", 100.0 * quota / asked),
        };
        if leaves_nothing {
            consequence += &format!("Nothing is left for the dynamic quotas of {}.", names(&self.dynamic));
        }
        Some(Finding {
            severity: Warning,
            rule: "static-quotas",
            at: self.site.at(&knob(first)),
            problem: format!(
                "The static quotas of {} add up to {}, and {} has {}.",
                names(&self.fixed),
                amount(asked),
                self.parent_name(),
                amount(quota)
            ),
            consequence: consequence.trim_end().into(),
            remedy: "Lower them, or give fractions with GROUP_QUOTA_DYNAMIC_<group>.".into(),
        })
    }

    fn dynamic_excess(&self) -> Option<Finding> {
        let first = self.dynamic.first()?;
        let total = sum(&self.dynamic);
        (total > *FRACTIONS.end()).then(|| Finding {
            severity: Warning,
            rule: "dynamic-quotas",
            at: self.site.at(&knob(first)),
            problem: format!("The dynamic quotas of {} add up to {}.", names(&self.dynamic), amount(total)),
            consequence: format!(
                "Each is scaled down: {} gets {}, not {}.",
                first.name,
                amount(first.quota.configured() / total),
                amount(first.quota.configured())
            ),
            remedy: "Make them add up to 1.".into(),
        })
    }

    /// What the children leave belongs to the parent's own submitters, so it is lost only if there are none.
    fn unassigned(&self) -> Option<Finding> {
        let first = self.dynamic.first()?;
        let total = sum(&self.dynamic);
        let children = self.tree.children(self.parent);
        let is_lost = total < *FRACTIONS.start()
            && children.iter().all(|child| is_capped(self.tree.get(*child)))
            && waiting_groups(self.site).iter().any(|group| children.contains(group))
            && self.site.submitters().all(|each| self.tree.group_of(&each.name) != self.parent);
        is_lost.then(|| Finding {
            severity: Note,
            rule: "unassigned-quota",
            at: self.site.at(&knob(first)),
            problem: format!(
                "The dynamic quotas of {} add up to {}. The rest of {} is kept for submitters outside those groups, \
                 and there are none.",
                names(&self.dynamic),
                amount(total),
                self.parent_name()
            ),
            consequence: "Those groups cannot use the rest, even while their jobs wait.".into(),
            remedy: "Make them add up to 1, or set GROUP_ACCEPT_SURPLUS = true.".into(),
        })
    }

    fn first_come(&self) -> Option<Finding> {
        let fairshare = &self.site.settings.cycle.fairshare;
        let parent = self.tree.get(self.parent);
        let accepting: Vec<_> =
            self.fixed.iter().chain(&self.dynamic).copied().filter(|each| each.accept_surplus).collect();
        let applies =
            fairshare.oversubscribe && fairshare.strict_quota && !parent.accept_surplus && accepting.len() > 1;
        (applies && !self.site.has_exact_shares()).then(|| Finding {
            severity: Warning,
            rule: "siblings-first-come",
            at: self.site.at(&knob(parent)),
            problem: format!("{} accept surplus under {}, which does not.", names(&accepting), parent.name),
            consequence: "The subgroup that is served first takes most of the parent's quota. For example, two equal \
                          subgroups under a quota of 10 get 9 and 1."
                .into(),
            remedy: "Set NEGOTIATOR_EXACT_SHARES = true, or NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION = false.".into(),
        })
    }
}

fn below_one(site: &Site, quotas: Option<&Quotas>) -> Option<Finding> {
    let quota_of = |id: GroupId, group: &GroupSettings| match (quotas, group.quota) {
        (Some(quotas), _) => quotas.get(id).copied(),
        (None, Quota::Static(weight)) => Some(weight),
        (None, Quota::Dynamic(_)) => None,
    };
    let tree = &site.settings.cycle.fairshare.groups;
    let groups = tree.ids().filter(|id| *id != GroupId::ROOT).map(|id| (id, tree.get(id)));
    let small = groups.filter(|(id, group)| quota_of(*id, group).is_some_and(|quota| quota > 0.0 && quota < 1.0));
    let small: Vec<_> = small.map(|(_, group)| group).filter(|group| !group.autoregroup).collect();
    let first = small.first().filter(|_| !site.has_exact_shares())?;
    Some(Finding {
        severity: Warning,
        rule: "quota-below-one",
        at: site.at(&knob(first)),
        problem: format!("The quota of {} is less than one slot.", names(&small)),
        consequence: "Quotas are rounded down, so without surplus such a group gets nothing.".into(),
        remedy: match first.quota {
            Quota::Static(_) => format!("For a fraction of the pool, write GROUP_QUOTA_DYNAMIC_{}.", first.name),
            Quota::Dynamic(_) => "Raise it, or set NEGOTIATOR_EXACT_SHARES = true.".into(),
        },
    })
}

fn lost_fractions(site: &Site, quotas: Option<&Quotas>) -> Option<Finding> {
    let quotas = quotas?;
    let fairshare = &site.settings.cycle.fairshare;
    let lost: f64 = waiting_groups(site).iter().filter_map(|group| quotas.get(*group)).map(|quota| quota.fract()).sum();
    let applies = fairshare.use_slot_weights && !fairshare.groups.iter().any(|group| group.autoregroup);
    (lost > 0.999 && applies && !site.has_exact_shares()).then(|| Finding {
        severity: Note,
        rule: "quotas-round-down",
        at: site.at("NEGOTIATOR_EXACT_SHARES"),
        problem: format!("The quotas of the waiting groups have fractions of a slot that add up to {}.", amount(lost)),
        consequence: "Each is rounded down, so that much of the pool can stay idle.".into(),
        remedy: "Set NEGOTIATOR_EXACT_SHARES = true.".into(),
    })
}

fn few_rounds(site: &Site) -> Option<Finding> {
    let fairshare = &site.settings.cycle.fairshare;
    let accepting =
        waiting_groups(site).into_iter().filter(|group| fairshare.groups.get(*group).accept_surplus).count();
    let rounds = fairshare.allocation_rounds;
    (accepting as i64 > rounds && !site.has_exact_shares() && site.free_slots().next().is_some()).then(|| Finding {
        severity: Note,
        rule: "few-rounds",
        at: site.at("GROUP_QUOTA_MAX_ALLOCATION_ROUNDS"),
        problem: format!("{accepting} groups wait for surplus while slots are free, and a cycle has {rounds} rounds."),
        consequence: "A group is given surplus for all its idle jobs, even those that fit no slot. What it cannot \
                      use goes to another group only in the next allocation round, so slots may stay idle."
            .into(),
        remedy: format!("Set GROUP_QUOTA_MAX_ALLOCATION_ROUNDS = {accepting}."),
    })
}
