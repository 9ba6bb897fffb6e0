//! The concurrency limits of a job that computes them from the slot, such as `strcat("net_", TARGET.Switch)`.
//!
//! Limits only fill up during a cycle. So once the judge has refused one slot for a limit, all slots that give the same
//! list are refused until the cycle ends, for every job with that expression.

use std::sync::{Mutex, MutexGuard, PoisonError};

use classad::{Text, Value};
use foldhash::HashMap;

use super::row_set::RowSet;
use super::rows::RowId;
use super::vector::Vector;

/// The rows by the list that they give.
#[derive(Debug, Default)]
pub struct LimitLists {
    /// For each row, the place of its list in `rows_of`. `None` if it gives no list, or the index cannot tell.
    list_of: Vec<Option<usize>>,
    rows_of: Vec<Vec<RowId>>,
    reached: Mutex<Reached>,
}

#[derive(Debug, Default)]
struct Reached {
    lists: Vec<usize>,
    rows: RowSet,
}

impl LimitLists {
    pub(super) const BYTES_PER_ROW: usize = size_of::<Option<usize>>() + size_of::<RowId>();

    pub(super) fn new(values: &Vector<'_>, rows: usize) -> Self {
        let mut lists = Self::default();
        let mut places: HashMap<Text, usize> = HashMap::default();
        let texts =
            values.to_vec(rows, |cell| if let Some(Value::String(text)) = cell { Some(text.clone()) } else { None });
        for (row, text) in texts.into_iter().enumerate() {
            let count = places.len();
            let place = text.map(|text| *places.entry(text).or_insert(count));
            lists.list_of.push(place);
            lists.rows_of.resize_with(places.len(), Vec::new);
            if let Some(place) = place {
                lists.rows_of[place].push(row.into());
            }
        }
        lists
    }

    /// How many rows it covers.
    pub(super) fn len(&self) -> usize {
        self.list_of.len()
    }

    /// Notes that the judge has refused `row` for a limit. Returns whether the index knows its list.
    pub fn note_reached(&self, row: RowId) -> bool {
        let Some(place) = self.list_of[usize::from(row)] else { return false };
        let mut reached = self.reached();
        if !reached.rows.contains(row) {
            reached.lists.push(place);
            for row in &self.rows_of[place] {
                reached.rows.set(*row, true);
            }
        }
        true
    }

    /// Those of `rows` whose list is known to have a limit that is reached.
    pub fn reached_among(&self, rows: &RowSet) -> RowSet {
        rows.and(&self.reached().rows)
    }

    /// The rows of each such list.
    pub fn reached_lists(&self) -> Vec<&[RowId]> {
        self.reached().lists.iter().map(|place| self.rows_of[*place].as_slice()).collect()
    }

    fn reached(&self) -> MutexGuard<'_, Reached> {
        self.reached.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
