//! Sets of rows, on which a search works 64 rows at a time.

use fixedbitset::FixedBitSet;

use super::rows::RowId;

/// Some of the rows.
#[derive(Debug, Clone, Default)]
pub struct RowSet(pub(super) FixedBitSet);

impl RowSet {
    pub fn contains(&self, row: RowId) -> bool {
        self.0.contains(row.into())
    }

    pub fn set(&mut self, row: RowId, is_member: bool) {
        if is_member {
            self.0.grow_and_insert(row.into());
        } else if self.contains(row) {
            self.0.remove(row.into());
        }
    }

    pub fn remove(&mut self, row: RowId) {
        self.set(row, false);
    }

    pub fn iter(&self) -> impl Iterator<Item = RowId> {
        self.0.ones().map(RowId::from)
    }

    pub fn first(&self) -> Option<RowId> {
        self.0.minimum().map(RowId::from)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_clear()
    }

    pub fn len(&self) -> usize {
        self.0.count_ones(..)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        !self.0.is_disjoint(&other.0)
    }

    /// The rows that are in both.
    pub fn and(&self, other: &Self) -> Self {
        if !self.overlaps(other) {
            return Self::default();
        }
        let mut both = self.clone();
        both.keep_only(other);
        both
    }

    pub fn without(mut self, other: &Self) -> Self {
        self.remove_all(other);
        self
    }

    pub fn keep_only(&mut self, other: &Self) {
        self.0.intersect_with(&other.0);
    }

    pub fn add_all(&mut self, other: &Self) {
        self.0.union_with(&other.0);
    }

    pub fn remove_all(&mut self, other: &Self) {
        self.0.difference_with(&other.0);
    }
}

impl FromIterator<RowId> for RowSet {
    fn from_iter<I: IntoIterator<Item = RowId>>(rows: I) -> Self {
        Self(rows.into_iter().map(usize::from).collect())
    }
}
