//! The cycle's [`Matchmaker`]: it takes the turns that fair share gives out, within the time limits.

use super::clock::Stopwatch;
use super::state::CycleState;
use super::subpools::{Offer, RequestLists};
use super::time_limits::TimeBudget;
use super::{Clock, Queue, Schedds, log, turn};
use crate::fairshare::{Entitlement, Matchmaker, QueueId, Stop, TimeUsed, Turn};
use crate::pool::SubpoolId;

/// What there is to do in a subpool.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Work {
    /// No request may fit it.
    NoRequests,
    /// Requests are withheld from it, and it waits for those.
    Later,
    /// Requests are withheld from it, and others are new to it.
    Provisional,
    /// It is offered all that may fit it.
    Final,
}

pub(super) struct CycleMatchmaker<'s, 'a> {
    state: &'s mut CycleState<'a>,
    schedds: &'s mut dyn Schedds,
    clock: &'s dyn Clock,
    time: TimeBudget<'a>,
    /// With several subpools, the turns are taken with these in place of the schedds.
    lists: Option<RequestLists<'a>>,
    /// Requests are withheld from the subpool that is being served.
    is_provisional: bool,
    /// Jobs that fit no subpool as it stands count as demand in this one, so that they are tried somewhere.
    counts_unfit_jobs: bool,
    /// The turn under way has no request that fits its subpool. Most are such, so they are neither logged nor recorded.
    empty_turn: Option<tracing::dispatcher::DefaultGuard>,
}

impl<'s, 'a> CycleMatchmaker<'s, 'a> {
    pub fn new(state: &'s mut CycleState<'a>, schedds: &'s mut dyn Schedds, clock: &'s dyn Clock) -> Self {
        let time = TimeBudget::new(state.settings.time_limits, &state.pool.submitters);
        Self {
            state,
            schedds,
            clock,
            time,
            lists: None,
            is_provisional: false,
            counts_unfit_jobs: true,
            empty_turn: None,
        }
    }

    /// How many matches the cycle has made so far.
    pub fn matches(&self) -> usize {
        self.state.report.matches
    }

    /// If timed reservations have open seats in the subpool, lets `give_turns` give turns that are for those alone.
    pub fn with_open_seats(&mut self, subpool: SubpoolId, give_turns: impl FnOnce(&mut Self)) {
        let state = &mut *self.state;
        let Some(jobs) = state.policies.jobs_with_open_seats(state.pool, subpool) else { return };
        tracing::info!("Giving the jobs of timed reservations their seats ...");
        state.subpool_settings = state.settings.of_subpool(&state.pool.subpools[subpool]);
        state.matcher.restrict_to((state.pool.subpools.len() > 1).then_some(subpool));
        state.is_giving_seats = true;
        self.schedds.ask_only_for(Some(&jobs));
        give_turns(self);
        self.schedds.ask_only_for(None);
        self.state.is_giving_seats = false;
        self.state.matcher.restrict_to(None);
    }

    /// Fetches all requests, to be tried in one subpool after another.
    pub fn gather_requests(&mut self) {
        self.prefetching(|this| this.lists = Some(RequestLists::gather(this.state, this.schedds, this.clock)));
    }

    /// Has the next turns taken in a subpool.
    pub fn serve(&mut self, offer: Offer, is_heaviest: bool, is_below_floor: &dyn Fn(&str) -> bool) -> Work {
        let state = &mut *self.state;
        state.subpool_settings = state.settings.of_subpool(&state.pool.subpools[offer.subpool]);
        let Some(lists) = &mut self.lists else { return Work::Final };
        state.matcher.restrict_to(Some(offer.subpool));
        lists.set_offer(offer);
        self.counts_unfit_jobs = is_heaviest || state.matcher.free_slots().next().is_none();
        let queues: Vec<QueueId> = lists.queues().collect();
        lists.top_up(&queues, state, self.schedds, self.clock);
        self.is_provisional = queues.iter().any(|queue| lists.withholds(*queue));
        // A floor is more than a share, and a provisional round keeps only shares.
        let awaits_floor =
            |queue: &QueueId| is_below_floor(&state.pool.submitters[queue.submitter].name) && lists.withholds(*queue);
        match self.is_provisional {
            true if queues.iter().any(awaits_floor) => Work::Later,
            true if queues.iter().any(|queue| lists.has_untried(*queue)) => Work::Provisional,
            true => Work::Later,
            false if queues.iter().any(|queue| lists.has_news(*queue, true)) => Work::Final,
            false => Work::NoRequests,
        }
    }

    /// Notes that the subpool has been shared out, and tells whether requests were withheld from it.
    pub fn end_subpool(&mut self) -> bool {
        let Some(lists) = &mut self.lists else { return false };
        lists.note_shared_out(self.state, self.is_provisional);
        self.is_provisional || lists.queues().any(|queue| lists.withholds(queue))
    }

    /// Puts first the subpools that the waiting requests prefer.
    pub fn sort_by_preference(&self, subpools: &mut [SubpoolId]) {
        if let Some(lists) = self.lists.as_ref().filter(|_| subpools.len() > 1) {
            let preferences_ahead = lists.preferences_ahead(self.state.pool.subpools.len());
            subpools.sort_by_key(|id| preferences_ahead[*id]);
        }
    }

    /// Sends the answers to the requests that were gathered.
    pub fn answer_requests(&mut self) {
        let Some(mut lists) = self.lists.take() else { return };
        let mut stopwatch = Stopwatch::start(self.clock);
        self.state.matcher.restrict_to(None);
        self.state.report.rejections += lists.answer(self.schedds);
        self.state.recorder.note_offered(lists.offered());
        self.state.report.negotiating += stopwatch.lap();
    }

    fn queue(&self, id: QueueId) -> Queue<'a> {
        let job_priorities = id.job_priorities.map(|range| range.least..=range.most);
        Queue::new(&self.state.pool.submitters[id.submitter], job_priorities)
    }

    fn announce(&mut self, queues: &[QueueId], tell: impl FnOnce(&mut dyn Schedds, &[Queue<'_>])) {
        let queues = queues.iter().map(|id| self.queue(*id));
        let with_idle_jobs: Vec<_> = queues.filter(|queue| queue.submitter.idle_jobs != 0).collect();
        self.prefetching(|this| tell(this.schedds, &with_idle_jobs));
    }

    fn prefetching(&mut self, work: impl FnOnce(&mut Self)) {
        let mut stopwatch = Stopwatch::start(self.clock);
        work(self);
        let spent = stopwatch.lap();
        self.state.report.prefetching += spent;
        self.state.report.negotiating += spent;
    }
}

impl Matchmaker for CycleMatchmaker<'_, '_> {
    fn now(&self) -> i64 {
        self.clock.start().saturating_add_unsigned(self.clock.elapsed().as_secs())
    }

    fn slots_left(&self) -> usize {
        self.state.matcher.slots_left()
    }

    fn is_provisional(&self) -> bool {
        self.is_provisional
    }

    fn withholds(&self, queue: QueueId) -> bool {
        self.lists.as_ref().is_some_and(|lists| lists.withholds(queue))
    }

    fn may_have_jobs(&self, queue: QueueId) -> bool {
        self.lists
            .as_ref()
            .is_none_or(|lists| lists.has_failed(queue.submitter) || lists.may_fit(queue, self.counts_unfit_jobs))
    }

    fn begin_pass(&mut self, queues: &[QueueId]) {
        if self.lists.is_none() {
            self.announce(queues, |schedds, queues| schedds.look_ahead(queues));
        }
    }

    fn begin_spin(&mut self, queues: &[QueueId]) {
        match &mut self.lists {
            Some(lists) => lists.top_up(queues, self.state, self.schedds, self.clock),
            None => self.announce(queues, |schedds, queues| schedds.prefetch(queues)),
        }
    }

    fn begin_turn(&mut self, entitlement: &Entitlement) {
        if let Some(lists) = &mut self.lists {
            let has_share = entitlement.limit > 0.0 && entitlement.headroom > 0.0;
            if !lists.has_news(entitlement.queue, has_share) {
                self.empty_turn = Some(log::silence());
                return;
            }
            lists.prepare_turn(entitlement.queue, has_share);
        }
        self.state.recorder.note_turn(entitlement);
        if !self.state.is_giving_seats {
            self.state.policies.begin_turn(entitlement);
        }
    }

    fn time_used(&mut self, queue: QueueId) -> Option<TimeUsed> {
        if self.empty_turn.is_some() {
            return Some(TimeUsed::default());
        }
        self.time.check(queue, self.clock.elapsed(), &mut self.state.report)
    }

    fn take_turn(&mut self, turn: &mut Turn<'_>) -> Stop {
        let id = turn.queue();
        if let Some(lists) = self.lists.as_ref().filter(|_| self.empty_turn.is_some()) {
            let at_its_limit = turn.next_limits().err();
            return if lists.has_failed(id.submitter) {
                Stop::ScheddFailed
            } else {
                at_its_limit.unwrap_or(Stop::OutOfRequests)
            };
        }
        let mut stopwatch = Stopwatch::start(self.clock);
        let queue = self.queue(id);
        let deadline = self.time.deadline(id, self.clock.elapsed());
        let schedds: &mut dyn Schedds = match &mut self.lists {
            Some(lists) => lists,
            None => self.schedds,
        };
        let stop = turn::take(self.state, schedds, turn, &queue, self.clock, deadline);
        let spent = stopwatch.lap();
        self.time.spend(id, spent.wall);
        self.state.report.negotiating += spent;
        stop.unwrap_or(Stop::ScheddFailed)
    }

    fn end_turn(&mut self, stop: Stop) {
        if self.empty_turn.take().is_some() {
            return;
        }
        self.state.policies.end_turn(stop);
        self.state.recorder.note_stop(stop);
        if self.state.is_giving_seats {
            self.state.recorder.forget_turn_without_decisions();
        }
    }
}
