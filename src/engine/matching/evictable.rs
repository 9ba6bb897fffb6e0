//! Under `ALLOW_PSLOT_PREEMPTION`, the partitionable slots from which a request might evict.
//!
//! They have an index of their own, for one cycle. In it their resources are unknown, since those grow with each
//! dynamic slot that makes way. A slot that it rules out would have refused the request without promising anything.

use classad::{BinaryOp, Context, Name, Residual};

use super::eviction::DynamicSlots;
use super::index::{self, Index, Row};
use super::judge::Judge;
use super::{Environment, ListedSlot, Settings};
use crate::pool::{SlotId, SlotMap, SubpoolId};

#[derive(Debug, Default)]
pub(super) struct Evictable {
    slots: SlotMap<ListedSlot>,
    index: Index,
}

impl Evictable {
    /// Takes in a partitionable slot as it now stands.
    pub fn update(
        &mut self,
        id: SlotId,
        listed: &ListedSlot,
        dynamic: &DynamicSlots,
        settings: &Settings,
        cx: &dyn Context,
    ) {
        self.index.outdate(id);
        if let Ok(position) = listed.position() {
            let enlarged = listed.with_unknown(dynamic.resource_names());
            self.index.add(id, position, &enlarged, settings, cx);
            self.slots.insert(id, enlarged);
        }
    }

    /// The slots in which some dynamic slot might make way for the request, and which might then suit it.
    pub fn candidates(
        &mut self,
        subpool: Option<SubpoolId>,
        dynamic: &SlotMap<DynamicSlots>,
        judge: &Judge<'_>,
        lasting: &Environment<'_>,
    ) -> Vec<SlotId> {
        let mut query = self.index.query(&self.slots, lasting);
        let listed = query.listed_in(subpool);
        let mut rows = query.ranking_above(&listed, |row| dynamic[&row.slot].lowest_rank(), judge);
        if let Some(requirements) = judge.settings.preemption_requirements.as_ref().filter(|_| !judge.limits.rank_only)
        {
            let claims_of = |_, row: &Row| dynamic[&row.slot].ads().collect();
            rows.add_all(&listed.and(&query.preemption_verdicts(requirements, claims_of, judge).possible));
        }
        if rows.is_empty() {
            return Vec::new();
        }
        let rows = query.all_passing(rows, judge);
        let requirements = classad::specialize(judge.request.requirements(judge.cx), &judge.request.ad, judge.cx);
        let needs: Vec<(Name, f64)> = index::clauses(requirements).into_iter().filter_map(least_needed).collect();
        let slots = query.slots();
        let could_have_enough = |id: &SlotId| needs.iter().all(|(name, least)| dynamic[id].could_make_up(name, *least));
        rows.iter().map(|row| slots.row(row).slot).filter(could_have_enough).collect()
    }
}

/// The slot's attribute and the number, of a clause such as `TARGET.Memory >= 2048`.
fn least_needed(clause: Residual) -> Option<(Name, f64)> {
    let Residual::Binary(op, left, right) = clause else { return None };
    match (op, *left, *right) {
        (BinaryOp::GreaterOrEqual | BinaryOp::Greater, Residual::Other(name), Residual::Constant(least))
        | (BinaryOp::LessOrEqual | BinaryOp::Less, Residual::Constant(least), Residual::Other(name)) => {
            Some((name, least.as_number()?))
        }
        _ => None,
    }
}
