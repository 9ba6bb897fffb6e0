//! A recorded cycle's slot list and usage, rebuilt as they stood before any of its decisions.

use std::cell::RefCell;
use std::sync::Arc;

use classad::{Ad, Attribute};
use foldhash::HashMap;

use super::inject::MatchAttributes;
use super::record::{DecisionId, Record, RecordedTurn};
use super::{Settings, prepare};
use crate::fairshare::Accounts;
use crate::matching::{Draw, Environment, KeptIndex, Key, ListedSlot, LiveUsage, Mark, Matcher, PreparedRequest};
use crate::pool::{Decision, GroupId, Refusal, RequestId, SlotId, Submitter, TurnLimits};

/// A cycle, stopped before one of its decisions. It repeats the recorded ones, and searches for nothing.
pub struct Replay<'a> {
    /// The cycle.
    pub record: &'a Record,
    /// The slot list at this point.
    pub(crate) matcher: Matcher<'a>,
    settings: &'a Settings,
    usage: RecordedUsage<'a>,
    /// The decision that comes next.
    next: DecisionId,
    /// How many of the record's marks are on the slots.
    marks_set: usize,
    /// What `random()` gives while [`Self::with_draw`] runs.
    draw: RefCell<Option<Arc<Draw>>>,
}

/// Usage as a cycle's matches have raised it.
pub(crate) struct RecordedUsage<'a> {
    accounts: &'a Accounts,
    /// By the name of a submitter or a group.
    added: HashMap<&'a str, f64>,
}

impl<'a> Replay<'a> {
    /// The cycle before its first decision.
    pub fn new(record: &'a Record) -> Self {
        let settings = &*record.settings;
        let accounts = record.subpools.iter().map(|subpool| &*subpool.accounts).collect();
        let mut slots = prepare::for_matching(&record.pool, &accounts, settings, record.start, &KeptIndex::default());
        slots.values_mut().for_each(ListedSlot::unfold_random);
        let cx = Environment::new(record.start, &settings.expressions, None);
        let mut replay = Self {
            record,
            matcher: prepare::matcher(&record.pool, settings, slots, record.counts.clone(), &cx)
                .with_run_times(&record.run_times),
            settings,
            usage: RecordedUsage { accounts: &record.accounts, added: HashMap::default() },
            next: DecisionId::from(0),
            marks_set: 0,
            draw: RefCell::default(),
        };
        replay.matcher.withhold_pending(&record.pool);
        replay.set_marks();
        replay
    }

    /// Goes forward until `decision` is next, or to the end.
    pub fn advance_to(&mut self, decision: DecisionId) {
        while self.next < decision
            && let Some(made) = self.record.decisions.get(self.next)
        {
            self.repeat(made);
            self.next = DecisionId::from(usize::from(self.next) + 1);
            self.set_marks();
        }
    }

    fn set_marks(&mut self) {
        while let Some(marked) = self.record.marks.get(self.marks_set).filter(|marked| marked.from <= self.next) {
            self.matcher.set_mark(marked.slot, marked.mark.clone());
            self.marks_set += 1;
        }
    }

    fn repeat(&mut self, decision: &Decision) {
        let record = self.record;
        if decision.outcome.slot().is_none() && !self.matcher.can_evict() {
            return;
        }
        let Some(request) = self.recorded_request(decision.request) else { return };
        let cx = &Environment::new(record.start, &self.settings.expressions, Some(&self.usage));
        if let Some(choice) =
            self.matcher.repeat(record.subpool_of(decision.request), &decision.outcome, &request, &decision.limits, cx)
            && let Some(mut made) = self.matcher.draft(&choice, &request, cx)
        {
            MatchAttributes::new(request.ad(), record.requests[decision.request].job).add_to(&mut made.ad);
            self.matcher.commit(choice, made.ad, cx);
        }
        if let Some(matched) = decision.outcome.matched() {
            self.usage.add(record.name_of(record.submitter_of(decision.request)), matched.cost);
        }
    }

    /// What expressions see at this point.
    pub fn context(&self) -> Environment<'_> {
        let cx = Environment::new(self.record.start, &self.settings.expressions, Some(&self.usage));
        cx.for_attempt().with_draw(self.draw.borrow().clone())
    }

    /// Does `work`, during which `random()` gives the `draw` in each [`Self::context`].
    pub(crate) fn with_draw<T>(&self, draw: &Arc<Draw>, work: impl FnOnce() -> T) -> T {
        self.draw.replace(Some(Arc::clone(draw)));
        let result = work();
        self.draw.take();
        result
    }

    /// The slot that a search would choose at this point.
    pub fn best(&mut self, request: &PreparedRequest<'_>, limits: &TurnLimits) -> Option<SlotId> {
        let cx = Environment::new(self.record.start, &self.settings.expressions, Some(&self.usage)).for_attempt();
        self.matcher.choose(&mut None, request, limits, &cx).ok().map(|choice| choice.slot)
    }

    /// The slots on the list for which both `Requirements` may hold at this point. Only the index is asked.
    pub(crate) fn may_suit(&mut self, request: &PreparedRequest<'_>) -> Vec<SlotId> {
        let cx = Environment::new(self.record.start, &self.settings.expressions, Some(&self.usage)).for_attempt();
        self.matcher.may_suit(request, &cx)
    }

    /// What the judge makes of one slot at this point: its key as a candidate, or the test that it fails.
    pub fn test(
        &self,
        slot: SlotId,
        request: &PreparedRequest<'_>,
        limits: &TurnLimits,
        cx: &Environment<'_>,
    ) -> Result<Key, Refusal> {
        match self.trimmed(slot) {
            Some(trimmed) => Err(trimmed),
            None => self.matcher.test(slot, request, limits, cx),
        }
    }

    /// For a slot that [`Self::test`] refuses, the test that it would still fail without the turn's limits.
    /// If there is none, the refusal is for those limits, with what the slot would cost.
    pub fn underlying_refusal(&self, slot: SlotId, request: &PreparedRequest<'_>, limits: &TurnLimits) -> Refusal {
        self.trimmed(slot).unwrap_or_else(|| self.matcher.underlying_refusal(slot, request, limits, &self.context()))
    }

    /// Whether the next decision is a rejection in another subpool than the slot's, and so says nothing of that.
    pub(crate) fn is_passed_over(&self, slot: SlotId) -> bool {
        let rejection = self.record.decisions.get(self.next).filter(|next| next.outcome.rejection().is_some());
        rejection.is_some_and(|next| self.record.subpool_of(next.request) != self.record.pool.slots[&slot].subpool)
    }

    /// Why the slot has never been on the list, if so.
    pub(crate) fn trimmed(&self, slot: SlotId) -> Option<Refusal> {
        self.record.pool.slots[&slot].trimmed.filter(|_| self.matcher.slot(slot).is_none()).map(Refusal::Trimmed)
    }

    /// What the policies have put on the slot at this point, also if it has left the list.
    pub(crate) fn mark(&self, slot: SlotId) -> Option<&Mark> {
        self.matcher.slot(slot).map(ListedSlot::mark)
    }

    /// The slot, if it is on the list at this point.
    pub(crate) fn listed(&self, slot: SlotId) -> Option<&ListedSlot> {
        self.matcher.slot(slot).filter(|listed| listed.is_listed())
    }

    /// What all that is left of the slot weighs at this point, if it is on the list.
    pub fn weight(&self, slot: SlotId) -> Option<f64> {
        Some(self.matcher.weight(self.listed(slot)?.ad(), &self.context()))
    }

    /// The slot's ad before any match, with the negotiator's changes to it.
    pub(crate) fn fetched_ad(&self, slot: SlotId) -> Ad {
        let pool = &self.record.pool;
        prepare::ad(
            pool.slot(slot),
            self.settings.of_subpool(&pool.subpools[pool.slots[&slot].subpool]),
            &self.context(),
        )
    }

    /// A recorded request as it would be put at this point, if its ad was kept.
    pub fn recorded_request(&self, request: RequestId) -> Option<PreparedRequest<'a>> {
        Some(self.request_like(request, &self.record.requests[request].ad.as_ref()?.unpack()))
    }

    /// The same with `job` for its ad.
    pub(crate) fn request_like(&self, request: RequestId, job: &Ad) -> PreparedRequest<'a> {
        let turn = &self.record.turns[self.record.requests[request].turn];
        self.prepare(&self.record.pool.submitters[turn.submitter()], turn.injected.as_deref().unwrap_or_default(), job)
    }

    /// Any job, as it would be put at this point.
    pub(crate) fn prepare<'s>(
        &self,
        submitter: &'s Submitter,
        injected: &[Attribute],
        job: &Ad,
    ) -> PreparedRequest<'s> {
        let mut ad = job.clone();
        ad.extend(injected.iter().cloned());
        let mut request = self.matcher.prepare(submitter.into(), ad, &self.context());
        request.unfold_random();
        request
    }
}

impl<'a> RecordedUsage<'a> {
    /// What these `turns` have made of the `accounts` by the end of the cycle.
    pub fn after(record: &'a Record, accounts: &'a Accounts, turns: &[&'a RecordedTurn]) -> Self {
        let mut usage = Self { accounts, added: HashMap::default() };
        for turn in turns {
            usage.add(record.name_of(turn.submitter()), turn.spent);
        }
        usage
    }

    fn add(&mut self, user: &'a str, cost: f64) {
        for name in [user].into_iter().chain(self.group_name_of(user)) {
            *self.added.entry(name).or_default() += cost;
        }
    }

    /// The user's group, if there are groups.
    pub fn group_of(&self, user: &str) -> Option<GroupId> {
        let groups = &self.accounts.settings().groups;
        groups.in_force().then(|| groups.group_of(user))
    }

    fn group_name_of(&self, user: &str) -> Option<&'a str> {
        Some(&self.accounts.settings().groups.get(self.group_of(user)?).name)
    }
}

impl LiveUsage for RecordedUsage<'_> {
    fn of_user(&self, user: &str) -> f64 {
        self.accounts.usage(user) + self.added.get(user).unwrap_or(&0.0)
    }

    fn of_group(&self, user: &str) -> Option<f64> {
        self.group_name_of(user).map(|group| self.of_user(group))
    }
}
