//! The cycle's slot list, and choosing the best slot from it.

use std::collections::HashMap;

use classad::{Ad, Context};

use super::concurrency_limits::EarlierCounts;
use super::eviction::DynamicSlots;
use super::judge::{Candidate, Judge};
use super::listed_slot::{Listing, Position};
use super::rank::{Key, Score};
use super::request::{ConcurrencyLimits, PreparedRequest, Requester};
use super::search::{Confirmed, Search};
use super::section::{SectionId, Sections};
use super::slow_clauses::{SlowClause, SlowClauses};
use super::{Environment, LimitCounts, ListedSlot, Mark, Settings};
use crate::plan::RunTimes;
use crate::pool::attributes::job_ad;
use crate::pool::{IdVec, LimitUse, Refusal, Rejection, SlotId, SlotMap, SubpoolId, TurnLimits};

/// A slot that has passed every test for a request.
#[derive(Debug)]
pub struct Choice {
    pub slot: SlotId,
    pub(super) candidate: Candidate,
}

/// The slots that can still be matched, and the concurrency limits in use.
#[derive(Debug)]
pub struct Matcher<'a> {
    /// The pool's. A slot is judged by those of its section.
    pub(super) settings: &'a Settings,
    pub(super) sections: Sections<'a>,
    /// The only subpool in which slots are looked for, if there is one.
    pub(super) subpool: Option<SubpoolId>,
    /// How much of each concurrency limit is in use.
    pub(super) counts: LimitCounts,
    /// Every slot that was put on the list, also if it has left it since.
    pub(super) slots: SlotMap<ListedSlot>,
    /// Under `ALLOW_PSLOT_PREEMPTION`, by their partitionable slot.
    pub(super) dynamic_slots: SlotMap<DynamicSlots>,
    /// The slot of the last match, and what was in use before it of the limits that it counts towards.
    pub(super) last_match: Option<(SlotId, EarlierCounts)>,
    /// How many positions have been given out.
    pub(super) positions: usize,
    pub(super) slots_left: IdVec<SubpoolId, usize>,
    has_consumption_policies: bool,
    /// The knobs of the ranks that have been reported as broken.
    reported_ranks: Vec<&'static str>,
    slow_clauses: SlowClauses,
    /// `None` unless something plans ahead.
    run_times: Option<&'a RunTimes>,
}

impl<'a> Matcher<'a> {
    /// Puts `slots` on the list, in their order.
    pub fn new(settings: &'a Settings, slots: SlotMap<ListedSlot>, counts: LimitCounts, cx: &dyn Context) -> Self {
        Self::with_subpools(settings, &[], slots, counts, cx)
    }

    /// The same where `subpools` has each subpool's own settings, in the order of their ids.
    pub fn with_subpools(
        settings: &'a Settings,
        subpools: &[&'a Settings],
        mut slots: SlotMap<ListedSlot>,
        counts: LimitCounts,
        cx: &dyn Context,
    ) -> Self {
        let mut slots_left: IdVec<SubpoolId, usize> = IdVec::new();
        for (position, listed) in slots.values_mut().enumerate() {
            listed.listing = Listing::At(Position::from(position));
            slots_left.resize(slots_left.len().max(usize::from(listed.subpool) + 1), 0);
            slots_left[listed.subpool] += 1;
        }
        let mut sections = Sections::new(settings, subpools, &slots);
        let mut dynamic_slots = SlotMap::default();
        for section in
            sections.all.iter_mut().filter(|it| it.settings.pslot_preemption && it.settings.consider_preemption)
        {
            let by_name: HashMap<_, _> = section.slots.iter().map(|id| (slots[id].slot.name(), &slots[id])).collect();
            for id in &section.slots {
                if let Some(dynamic) = DynamicSlots::of(&slots[id], &by_name, cx) {
                    dynamic_slots.insert(*id, dynamic);
                    section.changed_parents.push(*id);
                }
            }
        }
        Self {
            settings,
            sections,
            subpool: None,
            counts,
            dynamic_slots,
            positions: slots.len(),
            slots_left,
            has_consumption_policies: slots.values().any(ListedSlot::has_consumption_policy),
            reported_ranks: Vec::new(),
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

    /// From now on looks for slots only in this subpool, or in all. It outdates the searches under way.
    pub fn restrict_to(&mut self, subpool: Option<SubpoolId>) {
        self.subpool = subpool;
    }

    /// Whether slots are being looked for in this slot's subpool.
    pub(super) fn looks_at(&self, listed: &ListedSlot) -> bool {
        self.subpool.is_none_or(|subpool| subpool == listed.subpool)
    }

    /// How many slots are still on the list.
    pub fn slots_left(&self) -> usize {
        match self.subpool {
            Some(subpool) => self.slots_left.get(subpool).copied().unwrap_or(0),
            None => self.slots_left.iter().sum(),
        }
    }

    /// About how many more matches the free slots could take. One with a consumption policy counts as its cores.
    pub fn room_for_matches(&self) -> i64 {
        let cores = |listed: &ListedSlot| listed.slot.cores().filter(|_| listed.has_consumption_policy());
        self.free_slots().map(|listed| cores(listed).unwrap_or(1.0) as i64).fold(0, i64::saturating_add)
    }

    /// For each subpool, whether a slot on the list is free.
    pub fn subpools_with_free_slots(&self) -> IdVec<SubpoolId, bool> {
        let mut has_free: IdVec<SubpoolId, bool> = self.slots_left.iter().map(|_| false).collect();
        for listed in self.slots.values().filter(|listed| listed.is_free()) {
            has_free[listed.subpool] = true;
        }
        has_free
    }

    /// A slot that is on the list or has left it. `None` if it was trimmed.
    pub fn slot(&self, id: SlotId) -> Option<&ListedSlot> {
        self.slots.get(&id)
    }

    /// The slots on the list that nobody holds.
    pub fn free_slots(&self) -> impl Iterator<Item = &ListedSlot> {
        self.slots.values().filter(|listed| listed.is_free() && self.looks_at(listed))
    }

    /// Replaces a slot's mark, and tells whether that outdates a search that is under way.
    pub fn set_mark(&mut self, id: SlotId, mark: Mark) -> bool {
        let Some(listed) = self.slots.get_mut(&id) else { return false };
        let has_changed = listed.mark != mark;
        self.sections.of_mut(listed.subpool).index.set_mark(id, &mark);
        listed.mark = mark;
        has_changed && listed.is_listed()
    }

    /// Prepares a request, given with the negotiator's attributes in it.
    pub fn prepare<'r>(&self, requester: Requester<'r>, request: Ad, cx: &dyn Context) -> PreparedRequest<'r> {
        let mut prepared = PreparedRequest::new(requester, request, !self.has_consumption_policies, cx);
        prepared.run_time = self.run_times.and_then(|known| known.of_job(requester.submitter, &prepared.ad, cx));
        prepared
    }

    /// The same for a request with attributes that are unknown, which folding would take for errors.
    pub fn prepare_unfolded<'r>(&self, requester: Requester<'r>, request: Ad, cx: &dyn Context) -> PreparedRequest<'r> {
        PreparedRequest::new(requester, request, false, cx)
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
        let sections = self.sections.ids_for(self.subpool);
        let is_only_section = sections.len() == 1;
        let mut rejection = Rejection::default();
        // Keys under different ranks cannot be compared, so the first section that has a slot gives it.
        for section in sections {
            if is_only_section {
                return self.find_best_in(section, search, request, limits, cx);
            }
            match self.find_best_in(section, &mut None, request, limits, cx) {
                Ok(choice) => return Ok(choice),
                Err(own) => rejection.merge(&own),
            }
        }
        Err(rejection)
    }

    fn find_best_in(
        &mut self,
        section: SectionId,
        search: &mut Option<Search>,
        request: &PreparedRequest<'_>,
        limits: &TurnLimits,
        cx: &Environment<'_>,
    ) -> Result<Choice, Rejection> {
        let may_evict = self.may_evict(request, cx);
        // An earlier search does not know which dynamic slots have been promised since, or of a change in `rank_only`.
        if may_evict || search.as_ref().is_some_and(|search| search.rank_only != limits.rank_only) {
            *search = None;
        }
        if search.is_none() {
            self.sections.all[section].refresh_index(&self.slots, cx);
        }
        let parents = if may_evict { self.slots_to_evict_from(section, request, limits, cx) } else { Vec::new() };
        let section = &mut self.sections.all[section];
        let with_row = |parent: SlotId| Some((parent, section.index.listed_row_of(parent)?));
        let parents: Vec<_> = parents.into_iter().filter_map(with_row).collect();

        let settings = section.settings;
        let judge = Judge { settings, counts: &self.counts, request, limits, cx };
        let (found, plain_evaluations) = section.ask(&self.slots, cx, |query| {
            // The index filters and ranks the slots. The judge alone looks at those from which the request may evict.
            let search = search.get_or_insert_with(|| {
                let mut search = Search::filter(query, self.subpool, &judge);
                for (parent, row) in parents {
                    search.try_eviction(row, &mut self.dynamic_slots[&parent], query.slots(), &judge);
                }
                search.rank(query, &judge);
                search
            });
            let found = search.next(query, &judge).ok_or_else(|| search.rejection(query, &judge));
            (found, std::mem::take(&mut search.plain_evaluations))
        });
        // A request that is given up has a warning of its own. Naming a clause must not count against one that is not.
        if !cx.is_out_of_steps() {
            let naming = Judge { cx: &cx.afresh().for_attempt(), ..judge };
            self.slow_clauses.note_attempt(plain_evaluations, &self.slots, &naming);
        }
        let Confirmed { key, choice } = found?;
        self.report_broken_ranks(&key, settings);
        Ok(choice)
    }

    /// The listed slots that the index cannot rule out for `request` by either `Requirements`.
    pub fn may_suit(&mut self, request: &PreparedRequest<'_>, cx: &Environment<'_>) -> Vec<SlotId> {
        let limits = &TurnLimits::UNLIMITED;
        let mut slots = Vec::new();
        for section in self.sections.ids_for(self.subpool) {
            let section = &mut self.sections.all[section];
            section.refresh_index(&self.slots, cx);
            let judge = Judge { settings: section.settings, counts: &self.counts, request, limits, cx };
            section.ask(&self.slots, cx, |query| {
                let passing = query.all_passing(query.listed_in(self.subpool), &judge);
                slots.extend(passing.iter().map(|row| query.slots().row(row).slot));
            });
        }
        slots
    }

    /// The partitionable slots in which `request` might evict. Any other judges it as if it could not.
    pub(super) fn slots_to_evict_from(
        &mut self,
        section: SectionId,
        request: &PreparedRequest<'_>,
        limits: &TurnLimits,
        cx: &Environment<'_>,
    ) -> Vec<SlotId> {
        let section = &mut self.sections.all[section];
        for id in std::mem::take(&mut section.changed_parents) {
            section.evictable.update(id, &self.slots[&id], &self.dynamic_slots[&id], section.settings, cx);
        }
        let judge = Judge { settings: section.settings, counts: &self.counts, request, limits, cx };
        section.evictable.candidates(self.subpool, &self.dynamic_slots, &judge, &cx.without_usage())
    }

    /// The clauses that the index could not evaluate, with their plain evaluations, if those have dominated the cycle.
    pub fn slow_clauses(&self) -> Vec<(SlowClause, usize)> {
        self.slow_clauses.dominating(self.slots.len())
    }

    /// The judge for the slots of one subpool.
    pub(super) fn judge<'j>(
        &'j self,
        subpool: SubpoolId,
        request: &'j PreparedRequest<'j>,
        limits: &'j TurnLimits,
        cx: &'j dyn Context,
    ) -> Judge<'j> {
        Judge { settings: self.sections.of(subpool).settings, counts: &self.counts, request, limits, cx }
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
        let judge = Judge { counts: &counts, ..self.judge(self.slots[winner].subpool, request, limits, cx) };
        let mut rejection = Rejection::default();
        let others = self.slots.iter().filter(|(id, _)| *id != winner).map(|(_, listed)| listed);
        for listed in others.filter(|listed| listed.is_listed() && self.looks_at(listed)) {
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
        let section = self.sections.of_mut(self.subpool.unwrap_or(SubpoolId::FIRST));
        let judge = Judge { settings: section.settings, counts: &self.counts, request, limits, cx };
        section.ask(&self.slots, cx, |query| search.meets_submitter_limit(query, &judge))
    }

    pub(super) fn may_evict(&self, request: &PreparedRequest<'_>, cx: &dyn Context) -> bool {
        !self.dynamic_slots.is_empty() && job_ad::WANT_PSLOT_PREEMPTION.is_true(&request.ad, cx)
    }

    /// The slot's position, unless it is no candidate for any request.
    pub(super) fn test_listing(listed: &ListedSlot, settings: &Settings) -> Result<Position, Refusal> {
        let position = listed.position()?;
        if settings.pslot_preemption && listed.slot.is_rolled_up() { Err(Refusal::RolledUp) } else { Ok(position) }
    }

    fn report_broken_ranks(&mut self, key: &Key, settings: &Settings) {
        let ranks = [
            ("NEGOTIATOR_PRE_JOB_RANK", &settings.pre_job_rank, key.pre_job),
            ("NEGOTIATOR_POST_JOB_RANK", &settings.post_job_rank, key.post_job),
        ];
        for (knob, rank, score) in ranks {
            if rank.is_some() && score == Score::WORST && !self.reported_ranks.contains(&knob) {
                self.reported_ranks.push(knob);
                tracing::info!("Failed to evaluate {knob} expression to a float.");
            }
        }
    }
}
