//! What the index expects the judge to say of each row, supposing that both `Requirements` hold.
//!
//! It follows [`Judge::test_preemption`] and the judge's limits, on whole sets of rows.

use std::sync::Arc;

use super::ListedSlot;
use super::index::{LimitLists, Query, Row, RowId, RowSet, Scores};
use super::judge::{Judge, MatchKind};

/// A row that is in none of these sets is refused with no more than `no match found`.
#[derive(Debug, Default)]
pub(super) struct Estimates {
    /// The rows that may be candidates.
    pub open: RowSet,
    pub refused_by_policy: RowSet,
    /// Refused by the turn's limits.
    pub too_dear: RowSet,
    /// Refused by a concurrency limit, unless an earlier test refuses them.
    pub at_limit: RowSet,
    /// Refused by a policy's mark, with the same proviso.
    pub restricted: RowSet,
    /// If some open row may be occupied, whether each slot prefers the job to the one that it runs.
    pub ranks_higher: Option<Scores>,
    pub limit_lists: Option<Arc<LimitLists>>,
    free: RowSet,
    by_priority: RowSet,
    /// The occupied rows of which the index cannot tell whether they may be preempted.
    undecided: RowSet,
    costs: Vec<Scores>,
}

impl Estimates {
    pub fn new(passing: &RowSet, query: &mut Query<'_>, judge: &Judge<'_>) -> Self {
        let slots = query.slots();
        let mut estimates = Self::default();
        if !judge.limits.rank_only {
            estimates.free = passing.clone().without(slots.occupied());
            estimates.open = estimates.free.clone();
        }
        if passing.overlaps(slots.occupied()) {
            estimates.add_occupied(passing.and(slots.occupied()), query, judge);
        }
        if estimates.open.is_empty() {
            return estimates;
        }
        estimates.costs = query.costs(&estimates.open, judge);
        if judge.request.has_limits_per_slot() {
            estimates.limit_lists = Some(query.limit_lists(judge));
        } else {
            estimates.restricted = estimates.open.and(slots.restricted());
            estimates.open.remove_all(&estimates.restricted);
        }
        estimates.apply_limits(judge);
        estimates
    }

    fn add_occupied(&mut self, occupied: RowSet, query: &mut Query<'_>, judge: &Judge<'_>) {
        let ranks_higher = query.ranks_higher(judge);
        let not_by_rank = occupied.and(&ranks_higher.known()).without(&ranks_higher.holding());
        self.undecided = occupied.clone().without(&ranks_higher.known());
        self.open.add_all(&occupied.without(&not_by_rank));
        if !judge.limits.rank_only {
            self.add_by_priority(not_by_rank.without(query.held_by_requester(judge)), query, judge);
        }
        self.ranks_higher = self.open.overlaps(query.slots().occupied()).then_some(ranks_higher);
    }

    /// For `rows` of other submitters that do not rank the job higher.
    fn add_by_priority(&mut self, mut rows: RowSet, query: &mut Query<'_>, judge: &Judge<'_>) {
        let mut undecided = RowSet::default();
        if let Some(requirements) = judge.settings.preemption_requirements.as_ref().filter(|_| !rows.is_empty()) {
            let own_claim = |listed, row: &Row| row.occupant.iter().map(|_| ListedSlot::ad(listed)).collect();
            let verdicts = query.preemption_verdicts(requirements, own_claim, judge);
            self.refused_by_policy = rows.clone().without(&verdicts.possible);
            undecided = rows.and(&verdicts.possible).without(&verdicts.holding);
            rows.keep_only(&verdicts.holding);
        }
        if !rows.is_empty() {
            let ranks_no_lower = query.ranks_no_lower(judge);
            self.by_priority = rows.and(&ranks_no_lower.holding());
            undecided.add_all(&rows.without(&ranks_no_lower.known()));
        }
        self.open.add_all(&self.by_priority);
        self.open.add_all(&undecided);
        self.undecided.add_all(&undecided);
    }

    /// Closes the rows that the limits refuse now. Limits only get tighter while a search lasts.
    pub fn apply_limits(&mut self, judge: &Judge<'_>) {
        for (kind, rows) in [(MatchKind::Free, &mut self.free), (MatchKind::PriorityPreemption, &mut self.by_priority)]
        {
            for refused in
                self.costs.iter().filter_map(|costs| costs.too_high(|cost| judge.is_within_share(kind, cost)))
            {
                let too_dear = rows.and(&refused);
                for closed in [&mut *rows, &mut self.open, &mut self.at_limit, &mut self.restricted] {
                    closed.remove_all(&too_dear);
                }
                self.too_dear.add_all(&too_dear);
            }
        }
        self.close_reached_lists();
    }

    /// The judge has refused `row` for a concurrency limit. Returns whether the index knows which rows share it.
    pub fn note_limit_reached(&mut self, row: RowId) -> bool {
        let is_known = self.limit_lists.as_ref().is_some_and(|lists| lists.note_reached(row));
        self.close_reached_lists();
        is_known
    }

    fn close_reached_lists(&mut self) {
        if let Some(lists) = &self.limit_lists {
            let reached = lists.reached_among(&self.open);
            self.open.remove_all(&reached);
            self.at_limit.add_all(&reached);
        }
    }

    /// The rows that may be refused for more reasons than their set says, or whose fate the index cannot tell.
    pub fn doubtful(&self, judge: &Judge<'_>) -> RowSet {
        let mut sure = RowSet::default();
        for costs in &self.costs {
            sure.add_all(&costs.known());
            if let Some(too_high) = costs.too_high(|cost| judge.is_within_any_maximum(cost)) {
                sure.remove_all(&too_high);
            }
        }
        let mut rows = self.open.clone();
        rows.add_all(&self.at_limit);
        rows.add_all(&self.restricted);
        rows.without(&sure.without(&self.undecided))
    }

    /// Whether only the judge can tell if the row may be preempted.
    pub fn is_undecided(&self, row: RowId) -> bool {
        self.undecided.contains(row)
    }
}
