//! A number for each row: a rank, a cost, or 1 and 0 for a condition.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::row_set::RowSet;
use super::rows::RowId;

/// For how many thresholds the rows that reach them are remembered.
const MOST_THRESHOLDS: usize = 64;

/// Tells apart [`Scores`] that may differ in a row that both have.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ScoresId(u64);

/// A number for each row, where the index can tell.
#[derive(Debug, Clone, Default)]
pub struct Scores(Option<Arc<Shared>>);

#[derive(Debug)]
struct Shared {
    id: ScoresId,
    /// NaN where it is unknown.
    numbers: Vec<f64>,
    /// They stand for several inputs, which may differ in further rows.
    has_several_inputs: AtomicBool,
    highest: OnceLock<Option<f64>>,
    /// Lowest first.
    distinct: OnceLock<Vec<f64>>,
    by_threshold: Mutex<Vec<(f64, Arc<RowSet>)>>,
}

impl Scores {
    /// The same with the numbers that `add` appends.
    pub(super) fn extended(self, add: impl FnOnce(&mut Vec<f64>)) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let own = self.0.as_ref().filter(|shared| !shared.has_several_inputs.load(Ordering::Relaxed));
        let id = own.map(|shared| shared.id).unwrap_or_else(|| ScoresId(NEXT_ID.fetch_add(1, Ordering::Relaxed)));
        let mut numbers = match self.0.map(Arc::try_unwrap) {
            Some(Ok(own)) => own.numbers,
            Some(Err(shared)) => shared.numbers.clone(),
            None => Vec::new(),
        };
        add(&mut numbers);
        let by_threshold = Mutex::default();
        Self(Some(Arc::new(Shared {
            id,
            numbers,
            has_several_inputs: AtomicBool::new(false),
            highest: OnceLock::new(),
            distinct: OnceLock::new(),
            by_threshold,
        })))
    }

    /// These in place of `other`, if they have the same numbers. Requests then share all that follows from them.
    pub(super) fn in_place_of(&self, other: &Self) -> Option<Self> {
        let own = self.0.as_ref()?;
        let others = &other.0.as_ref()?.numbers;
        let is_same = own.numbers.len() == others.len()
            && own.numbers.iter().zip(others).all(|(own, other)| own.to_bits() == other.to_bits());
        own.has_several_inputs.fetch_or(is_same, Ordering::Relaxed);
        is_same.then(|| self.clone())
    }

    /// `None` if they have never had a row.
    pub(super) fn id(&self) -> Option<ScoresId> {
        self.0.as_ref().map(|shared| shared.id)
    }

    /// How many rows they cover.
    pub(super) fn len(&self) -> usize {
        self.0.as_ref().map_or(0, |shared| shared.numbers.len())
    }

    pub fn get(&self, row: RowId) -> Option<f64> {
        self.0.as_ref()?.numbers.get(usize::from(row)).copied().filter(|number| !number.is_nan())
    }

    /// For a condition: whether it is true.
    pub fn holds(&self, row: RowId) -> Option<bool> {
        self.get(row).map(|number| number != 0.0)
    }

    /// The rows that have a number.
    pub fn known(&self) -> Arc<RowSet> {
        self.at_least(f64::NEG_INFINITY)
    }

    /// For a condition: the rows for which it is true.
    pub fn holding(&self) -> Arc<RowSet> {
        self.at_least(1.0)
    }

    /// The rows whose number is not allowed, if there are any. What is allowed must lie below what is not.
    pub fn too_high(&self, is_allowed: impl Fn(f64) -> bool) -> Option<Arc<RowSet>> {
        let shared = self.0.as_ref()?;
        let known = || shared.numbers.iter().copied().filter(|number| !number.is_nan());
        if is_allowed((*shared.highest.get_or_init(|| known().reduce(f64::max)))?) {
            return None;
        }
        let distinct = shared.distinct.get_or_init(|| {
            let mut distinct: Vec<f64> = known().collect();
            distinct.sort_unstable_by(f64::total_cmp);
            distinct.dedup();
            distinct.shrink_to_fit();
            distinct
        });
        Some(self.at_least(*distinct.get(distinct.partition_point(|number| is_allowed(*number)))?))
    }

    fn at_least(&self, threshold: f64) -> Arc<RowSet> {
        let Some(shared) = &self.0 else { return Arc::default() };
        let mut remembered = shared.by_threshold.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, rows)) = remembered.iter().find(|(known, _)| *known == threshold) {
            return Arc::clone(rows);
        }
        let word = |numbers: &[f64]| numbers.iter().rfold(0, |word, each| word << 1 | usize::from(*each >= threshold));
        let words = shared.numbers.chunks(usize::BITS as usize).map(word);
        let rows = Arc::new(RowSet(fixedbitset::FixedBitSet::with_capacity_and_blocks(shared.numbers.len(), words)));
        remembered.truncate(MOST_THRESHOLDS - 1);
        remembered.push((threshold, Arc::clone(&rows)));
        rows
    }
}
