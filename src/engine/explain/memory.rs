//! The last cycle, and as much of the earlier ones' matches as fits a fixed budget.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashSet;

use super::Scores;
use crate::cycle::Record;

/// About how many bytes earlier cycles may keep alive.
const BUDGET: usize = 16 << 20;
/// How long they are kept at most, in seconds.
const LONGEST: i64 = 3600;

/// What questions are answered from. Clones share the records.
#[derive(Debug, Clone, Default)]
pub struct Memory {
    /// By which start estimates are corrected.
    pub scores: Arc<Scores>,
    last: Option<Arc<Record>>,
    /// The cycles that made matches, newest first, each with its size.
    earlier: VecDeque<(Arc<Record>, usize)>,
}

impl Memory {
    /// Takes in a finished cycle. One that matches nothing pushes out no earlier match.
    pub fn remember(&mut self, record: impl Into<Arc<Record>>) {
        let record = record.into();
        if let Some(matches) = self.last.take().and_then(|last| last.matches_only()) {
            let size = size(&matches, &record);
            // One that is too large by itself must not push out the others.
            if size <= BUDGET {
                self.earlier.push_front((Arc::new(matches), size));
            }
        }
        let mut total = 0;
        self.earlier.retain(|(earlier, size)| {
            total += size;
            total <= BUDGET && record.start - earlier.start <= LONGEST
        });
        self.last = Some(record);
    }

    /// The last cycle.
    pub fn last(&self) -> Option<&Record> {
        self.last.as_deref()
    }

    /// All cycles, newest first.
    pub fn cycles(&self) -> impl Iterator<Item = &Record> {
        self.last().into_iter().chain(self.earlier.iter().map(|(record, _)| &**record))
    }
}

/// Roughly the bytes that only `record` keeps alive.
///
/// An ad that the `next` cycle shares is charged to the last cycle that has it. A quarter of its size is charged all the
/// same, since that cycle may make no match and so not be kept.
fn size(record: &Record, next: &Record) -> usize {
    let comparable = next.pool.slots.values().filter(|each| record.has_claimed_slots || !each.slot.is_claimed());
    let shared: HashSet<_> = comparable.map(|each| each.slot.revision()).collect();
    let slots = record.pool.slots.values().map(|each| {
        let whole = each.slot.footprint();
        if shared.contains(&each.slot.revision()) { whole / 4 } else { whole }
    });
    slots.sum::<usize>() + record.footprint()
}
