//! Whole keys from the index, and the order of the rows by those keys, which requests with the same ranks share.

use std::cmp::Reverse;
use std::sync::Arc;

use super::memo::{Memo, MemoKey};
use super::row_set::RowSet;
use super::rows::{Row, RowId, Rows};
use super::scores::{Scores, ScoresId};
use crate::matching::judge::MatchKind;
use crate::matching::rank::{Key, Score};

const REMEMBERED_ORDERS: usize = 128;
/// Sorting costs about as much for a row as ranking this many for one request.
const COST_OF_SORTING: usize = 4;
/// Ranking a row costs about as much as stepping past this many in an order.
const STEPS_PER_ROW: usize = 32;

/// The components of each row's key. `None` is a rank that is not set, or is ignored.
#[derive(Debug, Default)]
pub struct Ranks {
    pub pre_job: Option<Scores>,
    pub job: Option<Scores>,
    pub post_job: Option<Scores>,
    /// Whether the slot ranks the job above the one that it runs, which settles the kind of preemption.
    pub ranks_higher: Scores,
    pub preemption: Option<Scores>,
}

impl Ranks {
    pub(in crate::matching) fn pre_job(&self, row: RowId) -> Option<Score> {
        score(&self.pre_job, row, Score::WORST)
    }

    pub(in crate::matching) fn job(&self, row: RowId) -> Option<Score> {
        score(&self.job, row, Score::of_job(None))
    }

    pub(in crate::matching) fn post_job(&self, row: RowId) -> Option<Score> {
        score(&self.post_job, row, Score::WORST)
    }

    pub(in crate::matching) fn preemption(&self, row: RowId, kind: MatchKind) -> Option<Score> {
        if kind == MatchKind::Free { Some(Score::WORST) } else { score(&self.preemption, row, Score::WORST) }
    }

    /// How the slot would be taken, if at all.
    pub(in crate::matching) fn kind(&self, id: RowId, row: &Row) -> Option<MatchKind> {
        Some(match row.occupant {
            None => MatchKind::Free,
            Some(_) if self.ranks_higher.holds(id)? => MatchKind::RankPreemption,
            Some(_) => MatchKind::PriorityPreemption,
        })
    }

    /// The row's key as a candidate, if the index knows all of it.
    pub(in crate::matching) fn key(&self, id: RowId, row: &Row) -> Option<Key> {
        let kind = self.kind(id, row)?;
        Some(Key {
            readiness: row.readiness,
            pre_job: self.pre_job(id)?,
            job: self.job(id)?,
            post_job: self.post_job(id)?,
            kind,
            preemption: self.preemption(id, kind)?,
            position: Reverse(row.position),
        })
    }

    fn ids(&self) -> RankIds {
        let id = |scores: &Option<Scores>| scores.as_ref()?.id();
        RankIds([id(&self.pre_job), id(&self.job), id(&self.post_job), self.ranks_higher.id(), id(&self.preemption)])
    }
}

fn score(scores: &Option<Scores>, row: RowId, if_unset: Score) -> Option<Score> {
    match scores {
        Some(scores) => scores.get(row).map(Score::new),
        None => Some(if_unset),
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct RankIds([Option<ScoresId>; 5]);

impl MemoKey for RankIds {
    fn bytes(&self) -> usize {
        size_of::<Self>()
    }
}

/// The rows that were on the list and had a key when it was made.
#[derive(Debug)]
pub struct Order {
    pub rows: RowSet,
    best_first: Vec<RowId>,
}

/// One request's way down an [`Order`].
#[derive(Debug)]
pub struct Walk {
    pub order: Arc<Order>,
    next: usize,
}

impl Walk {
    /// The next row that is `open`.
    pub fn next(&mut self, open: &RowSet) -> Option<RowId> {
        let rest = self.order.best_first.get(self.next..)?;
        let skipped = rest.iter().take_while(|row| !open.contains(**row)).count();
        self.next += skipped + 1;
        rest.get(skipped).copied()
    }
}

#[derive(Debug, Default)]
struct SharedOrder {
    order: Option<Arc<Order>>,
    /// The rows before this place in it have all left the list.
    first_listed: usize,
    /// How many rows requests have had to rank by themselves since it was made.
    ranked_apart: usize,
}

/// The orders of one cycle.
#[derive(Debug)]
pub(super) struct Orders(Memo<RankIds, SharedOrder>);

impl Default for Orders {
    fn default() -> Self {
        Self(Memo::keeping(REMEMBERED_ORDERS))
    }
}

impl Orders {
    /// A walk that meets most of the `open` rows. Rows are sorted only once their ranks have proved to be shared.
    pub fn walk(&mut self, ranks: &Ranks, open: &RowSet, rows: &Rows) -> Option<Walk> {
        let listed = rows.listed.len();
        let open_count = open.len();
        if open_count * STEPS_PER_ROW < listed {
            return None;
        }
        let ids = ranks.ids();
        let shared = match self.0.get(&ids) {
            Some(known) => known,
            None => self.0.entry(ids, listed * size_of::<RowId>()),
        };
        let ordered = shared.order.as_ref().map_or(0, |order| open.0.intersection_count(&order.rows.0));
        shared.ranked_apart += open_count - ordered;
        if shared.ranked_apart > COST_OF_SORTING * listed {
            *shared = SharedOrder { order: Some(Arc::new(sort(ranks, rows))), ..SharedOrder::default() };
        }
        let order = Arc::clone(shared.order.as_ref()?);
        let rest = &order.best_first[shared.first_listed..];
        shared.first_listed += rest.iter().take_while(|row| !rows.listed.contains(**row)).count();
        Some(Walk { order, next: shared.first_listed })
    }
}

fn sort(ranks: &Ranks, rows: &Rows) -> Order {
    let with_key = |row: RowId| Some((Reverse(ranks.key(row, &rows.all[row])?), row));
    let mut keyed: Vec<_> = rows.listed.iter().filter_map(with_key).collect();
    let rows = keyed.iter().map(|(_, row)| *row).collect();
    keyed.sort_unstable();
    Order { rows, best_first: keyed.iter().map(|(_, row)| *row).collect() }
}
