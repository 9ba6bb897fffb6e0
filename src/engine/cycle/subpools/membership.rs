//! Which subpool each slot is in.

use std::cmp::Reverse;
use std::sync::Arc;

use classad::{Context, Expr, Value};
use foldhash::HashMap;

use super::SubpoolSettings;
use crate::pool::{DEFAULT_SUBPOOL, IdVec, PoolSlot, Slot, SlotId, SubpoolId};

/// The slots of any further subpools join the default one.
pub const MOST_SUBPOOLS: usize = 2000;
/// In bytes.
const LONGEST_NAME: usize = 255;

/// The subpools of some slots.
#[derive(Debug, Default)]
pub struct Membership {
    /// In the order of their first slots. There is at least one.
    pub names: IdVec<SubpoolId, Arc<str>>,
    /// For each slot, in their order.
    pub of_slots: Vec<SubpoolId>,
    /// The slots for which the expression gives no name, and is not undefined either.
    pub faulty: Vec<Arc<Slot>>,
    /// How many subpools have joined the default one, since there are too many.
    pub merged: usize,
}

impl Membership {
    /// Without `settings`, all slots are in the default subpool.
    pub fn of(slots: &[PoolSlot], settings: Option<&SubpoolSettings>, cx: &dyn Context) -> Self {
        let Some(settings) = settings.filter(|_| !slots.is_empty()) else {
            let names = vec![DEFAULT_SUBPOOL.into()].into();
            return Self { names, of_slots: vec![SubpoolId::FIRST; slots.len()], ..Self::default() };
        };
        let mut names = Names::default();
        let mut faulty = Vec::new();
        let mut evaluate = |slot: &Arc<Slot>| {
            let name = name_of(slot, &settings.expression, cx);
            faulty.extend(name.is_none().then(|| Arc::clone(slot)));
            names.id(name.as_deref().unwrap_or(DEFAULT_SUBPOOL))
        };
        let partitionable = slots.iter().map(|each| &each.slot).filter(|slot| slot.is_partitionable());
        let parents: HashMap<SlotId, SubpoolId> = partitionable.map(|slot| (slot.id(), evaluate(slot))).collect();
        let known =
            |slot: &Slot| parents.get(&if slot.is_partitionable() { slot.id() } else { slot.parent()? }).copied();
        let of_slots = slots.iter().map(|each| known(&each.slot).unwrap_or_else(|| evaluate(&each.slot))).collect();
        let mut membership = Self { names: names.spelt, of_slots, faulty, merged: 0 };
        if membership.names.len() > MOST_SUBPOOLS {
            membership.merge_smallest(slots, settings);
        }
        membership
    }

    /// Keeps the subpools that have knobs of their own, and then those with the most slots.
    fn merge_smallest(&mut self, slots: &[PoolSlot], settings: &SubpoolSettings) {
        let mut sizes: IdVec<SubpoolId, (usize, Option<SlotId>)> = self.names.iter().map(|_| (0, None)).collect();
        for (each, id) in slots.iter().zip(&self.of_slots) {
            sizes[*id] = (sizes[*id].0 + 1, sizes[*id].1.max(Some(each.slot.id())));
        }
        let has_own_knobs = |id: SubpoolId| settings.overrides.contains_key(&SubpoolSettings::key(&self.names[id]));
        let mut named: Vec<SubpoolId> = self.names.keys().collect();
        named.retain(|id| !self.names[*id].eq_ignore_ascii_case(DEFAULT_SUBPOOL));
        named.sort_by_cached_key(|id| Reverse((has_own_knobs(*id), sizes[*id])));
        let merged = named.split_off(MOST_SUBPOOLS - 1);
        self.merged = merged.len();
        for id in merged {
            self.names[id] = DEFAULT_SUBPOOL.into();
        }
        let mut names = Names::default();
        for id in &mut self.of_slots {
            *id = names.id(&self.names[*id]);
        }
        self.names = names.spelt;
    }
}

/// `None` if the expression gives nothing that can be a name.
fn name_of(slot: &Slot, expression: &Expr, cx: &dyn Context) -> Option<String> {
    let name = match classad::evaluate(expression, slot.ad(), None, cx) {
        Value::Undefined => String::new(),
        value @ (Value::Boolean(_) | Value::Integer(_) | Value::Real(_)) => value.to_string(),
        other => other.as_str()?.to_owned(),
    };
    let is_usable = name.len() <= LONGEST_NAME && !name.contains(char::is_control);
    is_usable.then(|| if name.is_empty() { DEFAULT_SUBPOOL.to_owned() } else { name })
}

/// Names that differ only in case are one subpool, as they are equal in a ClassAd.
#[derive(Default)]
struct Names {
    spelt: IdVec<SubpoolId, Arc<str>>,
    by_lower_case: HashMap<String, SubpoolId>,
}

impl Names {
    fn id(&mut self, name: &str) -> SubpoolId {
        let entry = self.by_lower_case.entry(name.to_ascii_lowercase());
        let id = *entry.or_insert_with(|| self.spelt.push_and_get_key(name.into()));
        // The spelling must not depend on which slot comes first.
        if name < &*self.spelt[id] {
            self.spelt[id] = name.into();
        }
        id
    }
}

/// What has been warned of, so that it is said once and not in every cycle.
#[derive(Debug, Default)]
pub(in crate::cycle) struct Warnings {
    faulty_expression: Option<Expr>,
    has_too_many: bool,
}

impl Warnings {
    pub fn give(&mut self, membership: &Membership, settings: &SubpoolSettings) {
        if let Some(first) = membership.faulty.first()
            && self.faulty_expression.as_ref() != Some(&settings.expression)
        {
            self.faulty_expression = Some(settings.expression.clone());
            let others = membership.faulty.len() - 1;
            let and_others = if others > 0 { format!(" and {others} more") } else { String::new() };
            tracing::warn!(
                "WARNING: NEGOTIATOR_SUBPOOL gives an error, or no usable name, for the slot {}{and_others}; such slots \
                 are in the subpool {DEFAULT_SUBPOOL}",
                first.name()
            );
        }
        if membership.merged > 0 && !self.has_too_many {
            tracing::warn!(
                "WARNING: NEGOTIATOR_SUBPOOL names more than {MOST_SUBPOOLS} subpools; the {} smallest join the \
                 subpool {DEFAULT_SUBPOOL}",
                membership.merged
            );
        }
        self.has_too_many = membership.merged > 0;
    }
}
