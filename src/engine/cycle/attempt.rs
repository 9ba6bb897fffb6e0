//! One attempt of a request: finding a slot, and booking the match or the rejection.

use super::ScheddFailed;
use super::delivery::{deliver, jobs_that_fit, log_match};
use super::inject::Stamp;
use super::last_look::LastLook;
use super::market::Market;
use crate::fairshare::Turn;
use crate::matching::{Bid, Budget, Choice, Environment, Sale, Search};
use crate::policies::{Attempted, Deferral};
use crate::pool::{Match, Rejection, Request, Submitter};

/// The request being served.
pub(super) struct Serving {
    pub request: Request,
    /// How much of its count has been dealt with.
    pub served: i64,
    /// Dropped when a match or a mark has outdated it.
    pub search: Option<Search>,
    /// What the last match was made with.
    pub budget: Option<Budget>,
    stamp: Option<Stamp>,
}

/// What came of an attempt.
pub(super) enum Answer {
    Matched(Sold),
    /// Some jobs need no reply, since there will be room for them.
    Deferred,
    Rejected(Rejection),
}

/// A match that is yet to be charged.
pub(super) struct Sold {
    pub made: Match,
    pub sale: Sale,
    pub consumption_policy: bool,
}

pub(super) struct Attempt<'a, 'm> {
    pub market: &'a mut Market<'m>,
    pub last_look: &'a mut LastLook<'m>,
    pub serving: &'a mut Serving,
    pub turn: &'a Turn<'a>,
    pub submitter: &'a Submitter,
    pub bid: &'a Bid<'m>,
    pub budget: Budget,
    pub cx: &'a Environment<'a>,
}

impl Serving {
    pub fn new(request: Request) -> Self {
        Self { request, served: 0, search: None, budget: None, stamp: None }
    }

    pub fn jobs_left(&self) -> i64 {
        self.request.count.saturating_sub(self.served)
    }
}

impl Attempt<'_, '_> {
    pub fn run(mut self) -> Result<Answer, ScheddFailed> {
        if self.market.apply_marks() {
            self.serving.search = None;
        }
        loop {
            let choice = match self.market.matcher.choose(&mut self.serving.search, self.bid, &self.budget, self.cx) {
                Ok(choice) => choice,
                Err(rejection) => return Ok(Answer::Rejected(self.complete(rejection))),
            };
            if self.market.matcher.offer(&choice).slot().is_offline() && self.defer() {
                return Ok(Answer::Deferred);
            }
            let Serving { request, stamp, .. } = &mut *self.serving;
            let stamp = stamp.get_or_insert_with(|| Stamp::new(self.bid.ad(), request.cluster, request.proc));
            if let Some(made) = deliver(self.market, &choice, (request, stamp), self.bid, self.submitter, self.cx)? {
                return Ok(Answer::Matched(self.commit(choice, made)));
            }
            self.market.record.note_withdrawal(self.budget, choice.offer());
            self.market.matcher.withdraw(choice);
        }
    }

    fn complete(self, mut rejection: Rejection) -> Rejection {
        let Self { market, serving, bid, budget, cx, .. } = self;
        if cx.is_out_of_steps() {
            let Request { cluster, proc, .. } = serving.request;
            tracing::warn!("      Gave up request {cluster}.{proc} of {}: {rejection}", self.submitter.name);
            market.record.note_rejection(budget, &rejection);
            return rejection;
        }
        let own = serving.search.as_ref().zip(serving.budget.as_ref()).map(|(search, budget)| (search, bid, budget));
        self.last_look.amend(&mut rejection, (bid, own), &market.matcher, cx);
        let attempted = Attempted { request: &serving.request, bid, budget: &budget, matcher: &market.matcher, cx };
        market.policies.rejected(attempted, &mut rejection);
        market.record.note_rejection(budget, &rejection);
        if let Some(hints) = &mut market.hints {
            rejection.hint = hints.word(&rejection, (bid, &budget), (&market.matcher, self.turn), cx).map(Into::into);
        }
        rejection
    }

    /// Whether some of the jobs can do without the offline slot that has won.
    fn defer(&mut self) -> bool {
        let Self { market, serving, bid, budget, cx, .. } = self;
        let attempted = Attempted { request: &serving.request, bid, budget, matcher: &market.matcher, cx: *cx };
        let Some(Deferral { place, jobs }) = market.policies.defer(attempted, serving.jobs_left()) else {
            return false;
        };
        let slot = market.record.listed_slot(place).name();
        tracing::info!("      Waking no machine for {jobs} of these jobs, as {slot} will have room for them");
        market.record.note_deferral(*budget, place, jobs);
        serving.served += jobs;
        true
    }

    fn commit(self, choice: Choice, made: Match) -> Sold {
        let Self { market, serving, bid, budget, cx, .. } = self;
        log_match(&made, &serving.request, bid.ad(), self.submitter, self.turn, cx);
        let depth_first = market.settings.depth_first;
        let may_be_last = serving.jobs_left() <= 1 || depth_first;
        self.last_look.matched(if may_be_last { market.matcher.limits_met(bid, &budget, cx) } else { Vec::new() });

        let (place, consumption_policy) = (choice.offer(), market.matcher.offer(&choice).has_consumption_policy());
        let (sale, left) = market.matcher.commit(choice, made.ad, cx);
        let made = Match { ad: left, ..made };
        market.record.note_match(budget, place, sale.cost);
        tracing::debug!("Match completed, match cost= {}", sale.cost);
        market.negotiator.reevaluated.count_match(&made.slot, &made.ad);
        market.report.matches += 1;

        let jobs = if depth_first { jobs_that_fit(bid.ad(), &made.ad, cx) } else { 1 };
        let attempted = Attempted { request: &serving.request, bid, budget: &budget, matcher: &market.matcher, cx };
        market.policies.matched(attempted, place, &made, sale.cost, jobs.min(serving.jobs_left()));
        // Stock would match a slot that stays listed for ever if no job is thought to fit in it.
        let is_endless = made.claim.is_none() && market.matcher.listed(place).is_some() && sale.cost <= 0.0;
        serving.served = serving.served.saturating_add(jobs.max(is_endless.into()));
        serving.budget = Some(budget);
        Sold { made, sale, consumption_policy }
    }
}
