//! Where fair share meets matching: it calls the turns, and this gives each its schedd, its slots and its time.

use std::sync::Arc;

use foldhash::HashMap;

use super::hint::Hints;
use super::report::Stopwatch;
use super::time_limits::TimeBudget;
use super::turn::Conversation;
use super::{Clock, Negotiator, Queue, Record, Report, Schedds, Settings, offline};
use crate::fairshare::{self, Entitlement, GroupPass, Seat, TimeUsed, Turn, TurnEnd};
use crate::matching::{LimitCounts, Matcher, StepAllowance};
use crate::policies::{Policies, Remembered};
use crate::pool::Submitter;

pub(super) struct Market<'a> {
    pub negotiator: &'a mut Negotiator,
    pub settings: &'a Settings,
    pub matcher: Matcher<'a>,
    pub policies: Policies<'a>,
    pub schedds: &'a mut dyn Schedds,
    pub clock: &'a dyn Clock,
    pub report: Report,
    pub record: Record,
    pub hints: Option<Hints>,
    /// By the submitter's name.
    pub steps: HashMap<&'a str, Arc<StepAllowance>>,
    submitters: &'a [Submitter],
    time: TimeBudget<'a>,
}

impl<'a> Market<'a> {
    pub fn new(
        negotiator: &'a mut Negotiator,
        settings: &'a Settings,
        submitters: &'a [Submitter],
        (matcher, policies): (Matcher<'a>, Policies<'a>),
        record: Record,
        schedds: &'a mut dyn Schedds,
        clock: &'a dyn Clock,
    ) -> Self {
        let time = TimeBudget::new(settings.time_limits, submitters);
        let (report, hints) = (Report::default(), settings.explain_rejections.then(Hints::new));
        let mut market = Self {
            negotiator,
            settings,
            matcher,
            policies,
            schedds,
            clock,
            report,
            record,
            hints,
            steps: HashMap::default(),
            submitters,
            time,
        };
        market.apply_marks();
        market
            .report
            .offline_merges
            .extend(market.policies.called_off().iter().flat_map(|slot| offline::call_off(slot)));
        market
    }

    /// Puts the policies' new marks on the slots, and tells whether that outdates a search that is under way.
    pub fn apply_marks(&mut self) -> bool {
        let mut outdates = false;
        for (place, mark) in self.policies.take_marks() {
            self.record.note_mark(place, mark.clone());
            outdates |= self.matcher.mark(place, mark);
        }
        outdates
    }

    pub fn close(mut self) -> (Report, LimitCounts, Remembered) {
        self.apply_marks();
        let (remembered, holds) = self.policies.close();
        self.negotiator.record = Some(self.record.close(holds.clone()));
        let (counts, carried) = self.matcher.close();
        self.negotiator.carried = Some((self.settings.reading.clone(), carried));
        (Report { holds, ..self.report }, counts, remembered)
    }

    fn end_visit(&mut self, end: TurnEnd) {
        if let Some(visit) = self.record.visit() {
            visit.end = Some(end);
        }
    }

    fn queue(&self, seat: Seat) -> Queue<'a> {
        let job_priorities = seat.job_priorities.map(|(least, most)| least..=most);
        Queue { submitter: &self.submitters[seat.submitter], job_priorities }
    }
}

impl fairshare::Market for Market<'_> {
    fn now(&self) -> i64 {
        self.clock.start().saturating_add_unsigned(self.clock.elapsed().as_secs())
    }

    fn slots_left(&self) -> usize {
        self.matcher.slots_left()
    }

    fn begin_spin(&mut self, seats: &[Seat]) {
        let mut watch = Stopwatch::start(self.clock);
        let queues = seats.iter().map(|seat| self.queue(*seat));
        self.schedds.prefetch(&queues.filter(|queue| queue.submitter.idle_jobs != 0).collect::<Vec<_>>());
        let spent = watch.lap();
        self.report.prefetching += spent;
        self.report.negotiating += spent;
    }

    fn note_group(&mut self, name: &str, pass: GroupPass) {
        self.record.note_group(name, pass);
    }

    fn note_entitlement(&mut self, entitlement: Entitlement) {
        self.record.note_visit(entitlement);
        self.policies.begin_turn(entitlement);
    }

    fn time_used(&mut self, seat: Seat) -> Option<TimeUsed> {
        let used = self.time.check(seat, self.clock.elapsed(), &mut self.report);
        if used.is_none() {
            self.end_visit(TurnEnd::Deadline);
        }
        used
    }

    fn take_turn(&mut self, turn: &mut Turn<'_>) -> TurnEnd {
        let (seat, mut watch) = (turn.seat(), Stopwatch::start(self.clock));
        let (queue, deadline) = (self.queue(seat), self.time.deadline(seat, self.clock.elapsed()));
        let end = Conversation::open(self, turn, &queue).and_then(|conversation| conversation.run(deadline));
        let spent = watch.lap();
        self.time.spend(seat, spent.wall);
        self.report.negotiating += spent;
        let end = end.unwrap_or(TurnEnd::Failed);
        self.policies.end_turn(end);
        self.end_visit(end);
        end
    }
}
