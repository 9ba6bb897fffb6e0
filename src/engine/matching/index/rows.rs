//! The index's rows: one for each state that a slot has been in.
//!
//! Rows are only added. A slot whose ad changes gets a new row and its old one is outdated, so a remembered result
//! stays right for the rows that it covers and needs only to be extended. Columns and bit sets hold the rows in the
//! order of their ids, so within the index a run of rows is a range of offsets.

use std::ops::Range;

use classad::Context;
use foldhash::HashMap;

use super::row_set::RowSet;
use crate::matching::listed_slot::Position;
use crate::matching::{Environment, ListedSlot, Readiness, Settings};
use crate::pool::{IdVec, SlotId, SlotMap, SubpoolId, id_type, slot_weight};

id_type! {
    /// A row of the index.
    pub RowId
}

id_type! {
    /// Stands for an occupant's name, which is slower to compare.
    pub OccupantId
}

/// What a search reads of every row, kept small and refreshed in each cycle.
#[derive(Debug, Clone, Copy)]
pub(in crate::matching) struct Row {
    pub slot: SlotId,
    pub subpool: SubpoolId,
    pub position: Position,
    pub readiness: Readiness,
    pub is_restricted: bool,
    /// Who would be preempted, if preemption is considered.
    pub occupant: Option<OccupantId>,
    /// What a match costs; `None` with a consumption policy, where that depends on the job.
    pub weight: Option<f64>,
}

/// Some rows, or some of a shape's members, in order.
#[derive(Debug, Clone)]
pub(super) enum Members<'a> {
    /// All of a range, which is the usual case and the quicker.
    Run(Range<usize>),
    Listed(&'a [u32]),
}

impl Members<'_> {
    pub fn only(row: RowId) -> Self {
        Self::Run(usize::from(row)..usize::from(row) + 1)
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Run(rows) => rows.len(),
            Self::Listed(rows) => rows.len(),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Rows {
    pub all: IdVec<RowId, Row>,
    /// The rows that describe a slot as it stands.
    current: RowSet,
    /// Those of them whose slot is still on the list.
    pub listed: RowSet,
    pub occupied: RowSet,
    /// The rows of slots with a consumption policy.
    pub consuming: RowSet,
    /// Those of slots that a policy keeps from all requests.
    pub restricted: RowSet,
    /// Each subpool's rows of this cycle.
    pub of_subpools: IdVec<SubpoolId, RowSet>,
    /// Counts the cycles that the rows have been through.
    pub cycle: usize,
    pub occupants: HashMap<String, OccupantId>,
    /// Each slot's current row.
    row_of: HashMap<SlotId, RowId>,
}

impl Rows {
    pub fn describe(
        &mut self,
        slot: SlotId,
        position: Position,
        listed: &ListedSlot,
        settings: &Settings,
        cx: &dyn Context,
    ) -> Row {
        let occupant = listed.occupant.as_deref().filter(|_| settings.consider_preemption);
        Row {
            slot,
            subpool: listed.subpool,
            position,
            readiness: listed.mark.readiness,
            is_restricted: listed.mark.restriction.is_some(),
            occupant: occupant.map(|name| self.occupant_id(name)),
            weight: (!listed.has_consumption_policy()).then(|| slot_weight(&listed.ad, settings.use_slot_weights, cx)),
        }
    }

    fn occupant_id(&mut self, name: &str) -> OccupantId {
        if let Some(known) = self.occupants.get(name) {
            return *known;
        }
        let id = OccupantId::from(self.occupants.len());
        self.occupants.insert(name.to_owned(), id);
        id
    }

    pub fn add(&mut self, row: Row) {
        let id = self.all.push_and_get_key(row);
        self.refresh(id, row);
    }

    /// Makes a row current. Its slot's ad must be the one from which the row's results were worked out.
    pub fn refresh(&mut self, id: RowId, row: Row) {
        self.all[id] = row;
        self.current.set(id, true);
        self.listed.set(id, true);
        self.occupied.set(id, row.occupant.is_some());
        self.consuming.set(id, row.weight.is_none());
        self.restricted.set(id, row.is_restricted);
        if self.of_subpools.len() <= row.subpool.into() {
            self.of_subpools.resize_with(usize::from(row.subpool) + 1, RowSet::default);
        }
        self.of_subpools[row.subpool].set(id, true);
        self.row_of.insert(row.slot, id);
    }

    pub fn listed_row_of(&self, slot: SlotId) -> Option<RowId> {
        self.row_of.get(&slot).copied().filter(|row| self.listed.contains(*row))
    }

    /// The slot has left the list. Its row can serve again in the next cycle.
    pub fn unlist(&mut self, slot: SlotId) {
        if let Some(row) = self.listed_row_of(slot) {
            self.listed.remove(row);
        }
    }

    /// The slot's ad has changed.
    pub fn outdate(&mut self, slot: SlotId) {
        if let Some(row) = self.row_of.remove(&slot) {
            self.listed.remove(row);
            self.current.remove(row);
        }
    }

    /// Outdates all rows for a new cycle, and returns each slot's.
    pub fn outdate_all(&mut self) -> HashMap<SlotId, RowId> {
        self.cycle += 1;
        self.current.0.clear();
        self.listed.0.clear();
        self.of_subpools.clear();
        let empty = HashMap::with_capacity_and_hasher(self.row_of.len(), Default::default());
        std::mem::replace(&mut self.row_of, empty)
    }
}

/// The rows together with the slots that they describe.
#[derive(Clone, Copy)]
pub(in crate::matching) struct IndexedSlots<'a> {
    pub(super) rows: &'a Rows,
    pub(super) slots: &'a SlotMap<ListedSlot>,
}

impl<'a> IndexedSlots<'a> {
    pub fn row(&self, row: RowId) -> &'a Row {
        &self.rows.all[row]
    }

    pub fn slot(&self, id: SlotId) -> &'a ListedSlot {
        &self.slots[&id]
    }

    pub fn occupied(&self) -> &'a RowSet {
        &self.rows.occupied
    }

    pub fn restricted(&self) -> &'a RowSet {
        &self.rows.restricted
    }

    /// `rows`, split by subpool.
    pub fn by_subpool(&self, mut rows: RowSet) -> impl Iterator<Item = (SubpoolId, RowSet)> + use<'a> {
        let all = self.rows;
        std::iter::from_fn(move || {
            let subpool = all.all[rows.first()?].subpool;
            let own = rows.and(&all.of_subpools[subpool]);
            rows.remove_all(&own);
            Some((subpool, own))
        })
    }

    /// The slot of a row that is not outdated.
    pub fn slot_of(&self, row: RowId) -> &'a ListedSlot {
        self.slot(self.row(row).slot)
    }
}

/// What the index works its results out from.
#[derive(Clone, Copy)]
pub(super) struct Table<'a> {
    pub rows: &'a Rows,
    pub slots: &'a SlotMap<ListedSlot>,
    /// A context that gives no usage, so that what is worked out from a row holds for the whole cycle.
    pub lasting: &'a Environment<'a>,
}

impl<'a> Table<'a> {
    pub fn len(&self) -> usize {
        self.rows.all.len()
    }

    /// The rows that a result covering the first `covered` lacks.
    pub fn after(&self, covered: usize) -> Range<usize> {
        covered..self.len()
    }

    /// The slot that the row at this offset describes, unless the row is outdated.
    pub fn slot_at(&self, offset: usize) -> Option<&'a ListedSlot> {
        let row = RowId::from(offset);
        self.rows.current.contains(row).then(|| &self.slots[&self.rows.all[row].slot])
    }
}
