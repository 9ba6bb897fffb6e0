//! Where fair share meets matching: it calls the turns, and this gives each its schedd, its slots and its time.

use super::hint::Hints;
use super::opening::Opening;
use super::report::Stopwatch;
use super::time_limits::TimeBudget;
use super::turn::Conversation;
use super::{Clock, Negotiator, Queue, Record, Report, Schedds, Settings, measure, offline, prepare};
use crate::fairshare::{self, Entitlement, GroupPass, Ledger, Seat, TimeUsed, Turn, TurnEnd};
use crate::matching::{Environment, LimitCounts, Matcher};
use crate::policies::{Policies, Remembered, Scene};
use crate::pool::{PoolSlot, Submitter};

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
    submitters: &'a [Submitter],
    time: TimeBudget<'a>,
}

/// What a market opens with.
pub(super) struct Goods<'a, 'l> {
    pub pool: &'a Opening<'a>,
    /// The pool's slots that are not trimmed, in order.
    pub listed: &'a [&'a PoolSlot],
    pub ledger: &'l Ledger,
    pub remembered: Remembered,
}

impl<'a> Market<'a> {
    pub fn open(
        negotiator: &'a mut Negotiator,
        settings: &'a Settings,
        goods: Goods<'a, '_>,
        schedds: &'a mut dyn Schedds,
        clock: &'a dyn Clock,
    ) -> Self {
        let (Goods { pool, listed, ledger, remembered }, now) = (goods, clock.start());
        let (cx, carried) = (Environment::new(now, &settings.user_maps, None), negotiator.take_carried(settings));
        let offers =
            if pool.has_idle_jobs() { prepare::offers(listed, ledger, settings, now, &carried) } else { Vec::new() };
        let counts = measure::limit_counts(&pool.slots, ledger);
        let (submitters, use_slot_weights) = (&pool.submitters, settings.policy.use_slot_weights);
        let scene = Scene { slots: &pool.slots, listed, submitters, advertised: pool.advertised, use_slot_weights };
        let policies = Policies::open(&settings.policies, remembered, scene, &cx);
        let report = Report {
            offline_merges: policies.called_off().iter().flat_map(|slot| offline::call_off(slot)).collect(),
            total_slots: pool.slots.len(),
            trimmed_slots: listed.len(),
            candidate_slots: if ledger.settings().groups.in_force() { pool.size.slots } else { listed.len() },
            ..Report::default()
        };
        let mut market = Self {
            record: Record::open(pool, listed, ledger, &counts, settings, negotiator.claimed_slots(settings), now),
            matcher: Matcher::new(&settings.policy, offers, counts, &cx).resume(carried, &cx),
            hints: settings.explain_rejections.then(Hints::new),
            time: TimeBudget::new(settings.time_limits, submitters),
            negotiator,
            settings,
            policies,
            schedds,
            clock,
            report,
            submitters,
        };
        market.apply_marks();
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
