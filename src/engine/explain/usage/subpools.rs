//! In which subpools a waiting job counts as demand.

use std::sync::Arc;

use super::slots::Capacity;
use crate::cycle::{Record, Replay};
use crate::explain::shortlist::EmptyPool;
use crate::explain::standings::ReplayedAttempt;
use crate::explain::summary::Replayed;
use crate::pool::{IdVec, RequestId, SlotId, SlotKind, SubpoolId, TurnLimits};

/// A job that fits a hundred sites would otherwise give its user a hundred rows in the history.
const MOST_SUBPOOLS: usize = 8;
/// How many pairs of a request and a claimed static slot are tested. After that only the index is asked.
const MOST_PAIRS: usize = 20_000;
/// How many claimed static slots stand for those of a subpool.
const EXAMPLES: usize = 4;

/// Finds the subpools that have a slot for a request, be that in use or not.
pub(super) struct FittingSubpools<'r, 'a> {
    replay: &'r Replay<'a>,
    /// `None` if there is only one subpool.
    empty_pool: Option<&'r mut EmptyPool<'a>>,
    /// Claimed static slots, which are not in its index.
    examples: IdVec<SubpoolId, Vec<SlotId>>,
    pairs: usize,
}

impl<'r, 'a> FittingSubpools<'r, 'a> {
    pub fn new(replayed: &'r mut Replayed<'a>) -> Self {
        let Replayed { replay, empty_pool, .. } = replayed;
        let record = replay.record;
        let mut examples: IdVec<SubpoolId, Vec<SlotId>> = record.subpools.iter().map(|_| Vec::new()).collect();
        for (id, each) in record.pool.slots.iter().filter(|_| record.subpools.len() > 1) {
            if each.slot.is_in_use() && each.slot.kind() == SlotKind::Static && examples[each.subpool].len() < EXAMPLES
            {
                examples[each.subpool].push(*id);
            }
        }
        let empty_pool = (record.subpools.len() > 1).then(|| empty_pool.get_or_insert_with(|| EmptyPool::of(replay)));
        Self { replay, empty_pool, examples, pairs: 0 }
    }

    /// Their names. It is empty if that is not known.
    pub fn of(&mut self, id: RequestId) -> Vec<Arc<str>> {
        let record = self.replay.record;
        let Some(empty_pool) = &mut self.empty_pool else { return Vec::new() };
        let Some(request) = self.replay.recorded_request(id) else { return Vec::new() };
        let mut fits: IdVec<SubpoolId, bool> = record.subpools.iter().map(|_| false).collect();
        for slot in empty_pool.may_fit(self.replay, &request, (&record.pool.submitters[record.submitter_of(id)]).into())
        {
            fits[record.pool.slots[&slot].subpool] = true;
        }
        let attempt = ReplayedAttempt { replay: self.replay, request: &request, limits: &TurnLimits::UNLIMITED };
        for (fits, examples) in fits.iter_mut().zip(&self.examples).filter(|(fits, _)| !**fits) {
            self.pairs += examples.len();
            *fits = self.pairs <= MOST_PAIRS && examples.iter().any(|slot| attempt.fits_when_empty(*slot));
        }
        record.pool.subpools.iter().zip(fits).filter(|(_, fits)| *fits).map(|(name, _)| Arc::clone(name)).collect()
    }
}

/// The `fitting` subpools; if none is known, those in which the user runs jobs; or else all. Of too many, the latter are
/// kept first and then the largest.
pub(super) fn subpools_of_demand(
    record: &Record,
    capacity: &Capacity<'_>,
    user: &str,
    fitting: &[Arc<str>],
) -> Vec<SubpoolId> {
    let runs_jobs = |id: &SubpoolId| capacity.subpools[*id].running.contains_key(user);
    let all = || record.subpools.keys();
    let mut chosen: Vec<SubpoolId> = all().filter(|id| fitting.contains(&record.pool.subpools[*id])).collect();
    if chosen.is_empty() {
        chosen.extend(all().filter(runs_jobs));
    }
    if chosen.is_empty() {
        chosen.extend(all());
    }
    chosen.sort_by_cached_key(|id| std::cmp::Reverse((runs_jobs(id), capacity.subpools[*id].cores as u64)));
    chosen.truncate(MOST_SUBPOOLS);
    chosen
}
