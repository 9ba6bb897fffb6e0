//! The cycle's slot list, and choosing the best slot from it.

use std::collections::HashMap;

use classad::{Ad, Context};

use super::concurrency_limits::EarlierCounts;
use super::evictable::Evictable;
use super::eviction::DynamicSlots;
use super::index::Index;
use super::judge::{Candidate, Judge};
use super::listed_slot::{Listing, Position};
use super::rank::{Key, Score};
use super::request::{ConcurrencyLimits, PreparedRequest, Requester};
use super::search::{Confirmed, Search};
use super::slow_clauses::{SlowClause, SlowClauses};
use super::{Environment, LimitCounts, ListedSlot, Mark, Settings};
use crate::plan::RunTimes;
use crate::pool::attributes::job_ad;
use crate::pool::{LimitUse, Refusal, Rejection, SlotId, SlotMap, TurnLimits};

/// A slot that has passed every test for a request.
#[derive(Debug)]
pub struct Choice {
    pub slot: SlotId,
    pub(super) candidate: Candidate,
}

/// The slots that can still be matched, and the concurrency limits in use.
#[derive(Debug)]
pub struct Matcher<'a> {
    pub(super) settings: &'a Settings,
    /// How much of each concurrency limit is in use.
    pub(super) counts: LimitCounts,
    /// Every slot that was put on the list, also if it has left it since.
    pub(super) slots: SlotMap<ListedSlot>,
    /// Under `ALLOW_PSLOT_PREEMPTION`, by their partitionable slot.
    pub(super) dynamic_slots: SlotMap<DynamicSlots>,
    /// An index of those partitionable slots, and those that it has yet to see as they now stand.
    evictable: Evictable,
    pub(super) changed_parents: Vec<SlotId>,
    /// The slot of the last match, and what was in use before it of the limits that it counts towards.
    pub(super) last_match: Option<(SlotId, EarlierCounts)>,
    /// How many positions have been given out.
    pub(super) positions: usize,
    pub(super) slots_left: usize,
    has_consumption_policies: bool,
    pub(super) index: Index,
    /// The slots that the index has yet to see as they now stand.
    pub(super) unindexed: Vec<SlotId>,
    /// The knobs of the ranks that have been reported as broken.
    reported_ranks: Vec<&'static str>,
    slow_clauses: SlowClauses,
    /// `None` unless something plans ahead.
    run_times: Option<&'a RunTimes>,
}

impl<'a> Matcher<'a> {
    /// Puts `slots` on the list, in their order.
    pub fn new(settings: &'a Settings, mut slots: SlotMap<ListedSlot>, counts: LimitCounts, cx: &dyn Context) -> Self {
        for (position, listed) in slots.values_mut().enumerate() {
            listed.listing = Listing::At(Position::from(position));
        }
        let mut dynamic_slots = SlotMap::default();
        if settings.pslot_preemption && settings.consider_preemption {
            let by_name: HashMap<_, _> = slots.values().map(|listed| (listed.slot.name(), listed)).collect();
            for (id, parent) in &slots {
                if let Some(dynamic) = DynamicSlots::of(parent, &by_name, cx) {
                    dynamic_slots.insert(*id, dynamic);
                }
            }
        }
        Self {
            settings,
            counts,
            changed_parents: dynamic_slots.keys().copied().collect(),
            dynamic_slots,
            positions: slots.len(),
            slots_left: slots.len(),
            has_consumption_policies: slots.values().any(ListedSlot::has_consumption_policy),
            index: Index::default(),
            unindexed: slots.keys().copied().collect(),
            reported_ranks: Vec::new(),
            evictable: Evictable::default(),
            last_match: None,
            slow_clauses: SlowClauses::default(),
            run_times: None,
            slots,
        }
    }

    /// Has each request prepared with its run time, if something plans ahead.
    pub fn with_run_times(self, run_times: &'a RunTimes) -> Self {
        Self { run_times: run_times.has_limits().then_some(run_times), ..self }
    }

    /// How many slots are still on the list.
    pub fn slots_left(&self) -> usize {
        self.slots_left
    }

    /// A slot that is on the list or has left it. `None` if it was trimmed.
    pub fn slot(&self, id: SlotId) -> Option<&ListedSlot> {
        self.slots.get(&id)
    }

    /// The slots on the list that nobody holds.
    pub fn free_slots(&self) -> impl Iterator<Item = &ListedSlot> {
        self.slots.values().filter(|listed| listed.is_free())
    }

    /// Replaces a slot's mark, and tells whether that outdates a search that is under way.
    pub fn set_mark(&mut self, id: SlotId, mark: Mark) -> bool {
        let Some(listed) = self.slots.get_mut(&id) else { return false };
        let has_changed = listed.mark != mark;
        self.index.set_mark(id, &mark);
        listed.mark = mark;
        has_changed && listed.is_listed()
    }

    /// Prepares a request, given with the negotiator's attributes in it.
    pub fn prepare<'r>(&self, requester: Requester<'r>, request: Ad, cx: &dyn Context) -> PreparedRequest<'r> {
        let mut prepared = PreparedRequest::new(requester, request, !self.has_consumption_policies, cx);
        prepared.run_time = self.run_times.and_then(|known| known.of_job(requester.submitter, &prepared.ad, cx));
        prepared
    }

    /// Finds the best slot for `request`. `search` carries what was learnt from one of its attempts to the next.
    pub fn choose(
        &mut self,
        search: &mut Option<Search>,
        request: &PreparedRequest<'_>,
        limits: &TurnLimits,
        cx: &Environment<'_>,
    ) -> Result<Choice, Rejection> {
        if cx.is_out_of_steps() {
            return Err(Refusal::TooSlow.into());
        }
        let found = self.find_best(search, request, limits, cx);
        // Evaluations that were cut off gave `error`, so nothing that was found can be trusted.
        if cx.is_out_of_steps() {
            return Err(Refusal::TooSlow.into());
        }
        found
    }

    fn find_best(
        &mut self,
        search: &mut Option<Search>,
        request: &PreparedRequest<'_>,
        limits: &TurnLimits,
        cx: &Environment<'_>,
    ) -> Result<Choice, Rejection> {
        if let Some(limit) = self.concurrency_limit_reached(request) {
            return Err(Refusal::ConcurrencyLimit(limit).into());
        }
        let may_evict = self.may_evict(request, cx);
        // An earlier search does not know which dynamic slots have been promised since, or of a change in `rank_only`.
        if may_evict || search.as_ref().is_some_and(|search| search.rank_only != limits.rank_only) {
            *search = None;
        }
        if search.is_none() {
            self.refresh_index(cx);
        }
        let parents = if may_evict { self.slots_to_evict_from(request, limits, cx) } else { Vec::new() };
        let with_row = |parent: SlotId| Some((parent, self.index.listed_row_of(parent)?));
        let parents: Vec<_> = parents.into_iter().filter_map(with_row).collect();

        let judge = Judge { settings: self.settings, counts: &self.counts, request, limits, cx };
        let lasting = cx.without_usage();
        let mut query = self.index.query(&self.slots, &lasting);
        // The index filters and ranks the slots. The judge alone looks at those from which the request may evict.
        let search = search.get_or_insert_with(|| {
            let mut search = Search::filter(&mut query, &judge);
            for (parent, row) in parents {
                search.try_eviction(row, &mut self.dynamic_slots[&parent], query.slots(), &judge);
            }
            search.rank(&mut query, &judge);
            search
        });
        let found = search.next(&mut query, &judge).ok_or_else(|| search.rejection(&mut query, &judge));
        self.index.has_read_clock |= lasting.has_read_what_changes();
        // A request that is given up has a warning of its own. Naming a clause must not count against one that is not.
        if !cx.is_out_of_steps() {
            let naming = Judge { cx: &cx.afresh().for_attempt(), ..judge };
            self.slow_clauses.note_attempt(std::mem::take(&mut search.plain_evaluations), &self.slots, &naming);
        }
        let Confirmed { key, choice } = found?;
        self.report_broken_ranks(&key);
        Ok(choice)
    }

    /// The listed slots that the index cannot rule out for `request` by either `Requirements`.
    pub fn may_suit(&mut self, request: &PreparedRequest<'_>, cx: &Environment<'_>) -> Vec<SlotId> {
        self.refresh_index(cx);
        let limits = &TurnLimits::UNLIMITED;
        let judge = Judge { settings: self.settings, counts: &self.counts, request, limits, cx };
        let lasting = cx.without_usage();
        let mut query = self.index.query(&self.slots, &lasting);
        let passing = query.all_passing(query.listed(), &judge);
        passing.iter().map(|row| query.slots().row(row).slot).collect()
    }

    /// The partitionable slots in which `request` might evict. Any other judges it as if it could not.
    pub(super) fn slots_to_evict_from(
        &mut self,
        request: &PreparedRequest<'_>,
        limits: &TurnLimits,
        cx: &Environment<'_>,
    ) -> Vec<SlotId> {
        let changed = std::mem::take(&mut self.changed_parents);
        for id in changed {
            self.evictable.update(id, &self.slots[&id], &self.dynamic_slots[&id], self.settings, cx);
        }
        let judge = Judge { settings: self.settings, counts: &self.counts, request, limits, cx };
        self.evictable.candidates(&self.dynamic_slots, &judge, &cx.without_usage())
    }

    /// The clauses that the index could not evaluate, with their plain evaluations, if those have dominated the cycle.
    pub fn slow_clauses(&self) -> Vec<(SlowClause, usize)> {
        self.slow_clauses.dominating(self.slots.len())
    }

    pub(super) fn judge<'j>(
        &'j self,
        request: &'j PreparedRequest<'j>,
        limits: &'j TurnLimits,
        cx: &'j dyn Context,
    ) -> Judge<'j> {
        Judge { settings: self.settings, counts: &self.counts, request, limits, cx }
    }

    /// The concurrency limit that stops `request` before any slot is looked at.
    pub fn concurrency_limit_reached(&self, request: &PreparedRequest<'_>) -> Option<LimitUse> {
        match &request.concurrency_limits {
            ConcurrencyLimits::Fixed(list) => self.counts.first_reached(list, &self.settings.limit_maxima),
            ConcurrencyLimits::None | ConcurrencyLimits::PerSlot => None,
        }
    }

    /// The concurrency limits that refused other slots when `request`, which computes them from the slot, made the
    /// last match. Sorted.
    pub fn concurrency_limits_met(
        &self,
        request: &PreparedRequest<'_>,
        limits: &TurnLimits,
        cx: &dyn Context,
    ) -> Vec<String> {
        let Some((winner, counts_before)) = &self.last_match else { return Vec::new() };
        let counts = self.counts.rewound(counts_before);
        let judge = Judge { counts: &counts, ..self.judge(request, limits, cx) };
        let mut rejection = Rejection::default();
        for (_, listed) in self.slots.iter().filter(|(id, listed)| *id != winner && listed.is_listed()) {
            if judge
                .limit_reached_on(&listed.ad)
                .is_some_and(|limit| !rejection.concurrency_limits.contains(&limit.name))
                && let Err(refusal) = judge.test(listed)
            {
                rejection.add(&refusal);
            }
        }
        rejection.concurrency_limits
    }

    /// Whether `limits` refused any slot in the attempt that `search` last served.
    /// No other search may have been made since.
    pub fn met_submitter_limit(
        &mut self,
        search: &mut Search,
        request: &PreparedRequest<'_>,
        limits: &TurnLimits,
        cx: &Environment<'_>,
    ) -> bool {
        let judge = Judge { settings: self.settings, counts: &self.counts, request, limits, cx };
        let lasting = cx.without_usage();
        let has_met = search.meets_submitter_limit(&mut self.index.query(&self.slots, &lasting), &judge);
        self.index.has_read_clock |= lasting.has_read_what_changes();
        has_met
    }

    pub(super) fn may_evict(&self, request: &PreparedRequest<'_>, cx: &dyn Context) -> bool {
        !self.dynamic_slots.is_empty() && job_ad::WANT_PSLOT_PREEMPTION.is_true(&request.ad, cx)
    }

    /// The slot's position, unless it is no candidate for any request.
    pub(super) fn test_listing(&self, listed: &ListedSlot) -> Result<Position, Refusal> {
        let position = listed.position()?;
        if self.settings.pslot_preemption && listed.slot.is_rolled_up() { Err(Refusal::RolledUp) } else { Ok(position) }
    }

    fn refresh_index(&mut self, cx: &dyn Context) {
        if self.unindexed.is_empty() {
            return;
        }
        // Outdated rows slow every search, so once there are many it pays to start again.
        let rows = self.index.row_count() + self.unindexed.len().min(self.slots.len());
        if rows > self.slots.len() * 3 / 2 + 256 {
            self.index = Index::default();
            self.unindexed = self.slots.keys().copied().collect();
        }
        for id in std::mem::take(&mut self.unindexed) {
            let listed = &self.slots[&id];
            if self.index.listed_row_of(id).is_none()
                && let Ok(position) = self.test_listing(listed)
            {
                self.index.add(id, position, listed, self.settings, cx);
            }
        }
    }

    fn report_broken_ranks(&mut self, key: &Key) {
        let ranks = [
            ("NEGOTIATOR_PRE_JOB_RANK", &self.settings.pre_job_rank, key.pre_job),
            ("NEGOTIATOR_POST_JOB_RANK", &self.settings.post_job_rank, key.post_job),
        ];
        for (knob, rank, score) in ranks {
            if rank.is_some() && score == Score::WORST && !self.reported_ranks.contains(&knob) {
                self.reported_ranks.push(knob);
                tracing::info!("Failed to evaluate {knob} expression to a float.");
            }
        }
    }
}
