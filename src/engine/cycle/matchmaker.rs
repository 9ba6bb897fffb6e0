//! The cycle's [`Matchmaker`]: it takes the turns that fair share gives out, within the time limits.

use super::clock::Stopwatch;
use super::state::CycleState;
use super::time_limits::TimeBudget;
use super::{Clock, Queue, Schedds, turn};
use crate::fairshare::{Entitlement, Matchmaker, QueueId, Stop, TimeUsed, Turn};

pub(super) struct CycleMatchmaker<'s, 'a> {
    state: &'s mut CycleState<'a>,
    schedds: &'s mut dyn Schedds,
    clock: &'s dyn Clock,
    time: TimeBudget<'a>,
}

impl<'s, 'a> CycleMatchmaker<'s, 'a> {
    pub fn new(state: &'s mut CycleState<'a>, schedds: &'s mut dyn Schedds, clock: &'s dyn Clock) -> Self {
        let time = TimeBudget::new(state.settings.time_limits, &state.pool.submitters);
        Self { state, schedds, clock, time }
    }

    fn queue(&self, id: QueueId) -> Queue<'a> {
        let job_priorities = id.job_priorities.map(|range| range.least..=range.most);
        Queue { submitter: &self.state.pool.submitters[id.submitter], job_priorities }
    }

    fn announce(&mut self, queues: &[QueueId], tell: impl FnOnce(&mut dyn Schedds, &[Queue<'_>])) {
        let mut stopwatch = Stopwatch::start(self.clock);
        let queues = queues.iter().map(|id| self.queue(*id));
        let with_idle_jobs: Vec<_> = queues.filter(|queue| queue.submitter.idle_jobs != 0).collect();
        tell(self.schedds, &with_idle_jobs);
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

    fn begin_pass(&mut self, queues: &[QueueId]) {
        self.announce(queues, |schedds, queues| schedds.look_ahead(queues));
    }

    fn begin_spin(&mut self, queues: &[QueueId]) {
        self.announce(queues, |schedds, queues| schedds.prefetch(queues));
    }

    fn begin_turn(&mut self, entitlement: &Entitlement) {
        self.state.recorder.note_turn(entitlement);
        self.state.policies.begin_turn(entitlement);
    }

    fn time_used(&mut self, queue: QueueId) -> Option<TimeUsed> {
        self.time.check(queue, self.clock.elapsed(), &mut self.state.report)
    }

    fn take_turn(&mut self, turn: &mut Turn<'_>) -> Stop {
        let id = turn.queue();
        let mut stopwatch = Stopwatch::start(self.clock);
        let queue = self.queue(id);
        let deadline = self.time.deadline(id, self.clock.elapsed());
        let stop = turn::take(self.state, self.schedds, turn, &queue, self.clock, deadline);
        let spent = stopwatch.lap();
        self.time.spend(id, spent.wall);
        self.state.report.negotiating += spent;
        stop.unwrap_or(Stop::ScheddFailed)
    }

    fn end_turn(&mut self, stop: Stop) {
        self.state.policies.end_turn(stop);
        self.state.recorder.note_stop(stop);
    }
}
