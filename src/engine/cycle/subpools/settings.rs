//! The knobs that divide the pool, and each subpool's own.

use std::collections::{BTreeMap, BTreeSet};

use classad::{Expr, Name};

use crate::cycle::Settings;
use crate::fairshare::ROOT;
use crate::pool::GroupId;
use crate::pool::{CyclePool, IdVec, SubpoolId};

/// How the pool is divided.
#[derive(Debug, Clone)]
pub struct SubpoolSettings {
    /// `NEGOTIATOR_SUBPOOL`.
    pub expression: Expr,
    /// All the settings of each subpool that overrides any, by [`SubpoolSettings::key`].
    pub overrides: BTreeMap<String, Settings>,
}

impl SubpoolSettings {
    /// A subpool's name as its knobs spell it: in any case, and with `_` for what a knob's name cannot hold.
    pub fn key(name: &str) -> String {
        name.chars().map(|each| if each.is_ascii_alphanumeric() { each.to_ascii_lowercase() } else { '_' }).collect()
    }

    pub(in crate::cycle) fn keep_index(now: Option<&Self>, earlier: Option<&Self>) -> bool {
        let (Some(now), Some(earlier)) = (now, earlier) else { return now.is_none() && earlier.is_none() };
        now.expression == earlier.expression
            && now.overrides.keys().eq(earlier.overrides.keys())
            && now.overrides.values().zip(earlier.overrides.values()).all(|(now, earlier)| now.keeps_index_of(earlier))
    }
}

impl Settings {
    /// The knobs that hold in the subpool with this name.
    pub fn of_subpool(&self, name: &str) -> &Self {
        let overrides = self.subpools.as_ref().map(|subpools| &subpools.overrides).filter(|all| !all.is_empty());
        overrides.and_then(|all| all.get(&SubpoolSettings::key(name))).unwrap_or(self)
    }

    /// The same for each of a cycle's subpools.
    pub(crate) fn of_subpools(&self, pool: &CyclePool) -> IdVec<SubpoolId, &Self> {
        pool.subpools.iter().map(|name| self.of_subpool(name)).collect()
    }

    /// What must be fetched even of claimed slots, to tell their subpools and their weights there.
    pub fn read_for_subpools(&self) -> BTreeSet<Name> {
        let Some(subpools) = &self.subpools else { return BTreeSet::new() };
        let mut expressions = vec![&subpools.expression];
        for own in subpools.overrides.values() {
            expressions.push(own.slot_weight.expr());
            expressions.extend(&own.pool_size_constraint);
        }
        expressions.into_iter().flat_map(Expr::references).map(|reference| reference.name).collect()
    }

    /// Whether `ALLOW_PSLOT_PREEMPTION` is on anywhere.
    pub(crate) fn may_evict(&self) -> bool {
        self.with_overrides().any(|own| own.matching.pslot_preemption)
    }

    /// A submitter's group. Where subpools have groups of their own, it is the one deepest in any of them.
    pub fn group_name_of(&self, submitter: &str) -> &str {
        let trees = self.with_overrides().map(|each| &each.fairshare.groups);
        let groups = trees.map(|tree| (tree, tree.group_of(submitter))).filter(|(_, group)| *group != GroupId::ROOT);
        groups.map(|(tree, group)| tree.get(group).name.as_str()).max_by_key(|name| name.len()).unwrap_or(ROOT)
    }

    /// The pool's knobs, and those of each subpool that has its own.
    pub fn with_overrides(&self) -> impl Iterator<Item = &Self> + Clone {
        std::iter::once(self).chain(self.subpools.iter().flat_map(|subpools| subpools.overrides.values()))
    }
}
