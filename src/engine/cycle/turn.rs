//! One submitter's turn: its requests in order, each matched until it is satisfied or rejected.

use std::time::Duration;

use classad::Attribute;
use foldhash::HashMap;

use super::attempt::{Answer, Attempt, Serving, Sold};
use super::last_look::LastLook;
use super::market::Market;
use super::{Queue, ScheddFailed, inject, needs};
use crate::fairshare::{self, Charge, Turn, TurnEnd};
use crate::matching::{Bid, Bidder, Budget, Environment};
use crate::pool::{IpFamilies, Rejection, Request, Submitter};

pub(super) struct Conversation<'t, 'm, 'l> {
    market: &'t mut Market<'m>,
    turn: &'t mut Turn<'l>,
    submitter: &'m Submitter,
    bidder: Bidder<'m>,
    injected: Vec<Attribute>,
    /// Each with the rejected request's place in the record.
    rejected_autoclusters: HashMap<i64, Option<usize>>,
    /// Of the request being served. It is dropped after a match if it depends on usage.
    bid: Option<Bid<'m>>,
    last_look: LastLook<'m>,
    /// The deadline came while requests were being passed over, of which a sick schedd may have no end.
    has_overrun: bool,
}

impl<'t, 'm, 'l> Conversation<'t, 'm, 'l> {
    pub fn open(market: &'t mut Market<'m>, turn: &'t mut Turn<'l>, queue: &Queue<'m>) -> Result<Self, ScheddFailed> {
        let submitter = queue.submitter;
        let Some(schedd) = &submitter.schedd_name else {
            tracing::warn!("    The ad of submitter {} has no ScheddName", submitter.name);
            return Err(ScheddFailed);
        };
        market.schedds.begin_turn(queue)?;
        let families = IpFamilies::of(&submitter.schedd_address);
        let bidder = Bidder { submitter: &submitter.name, schedd, families, maximum: turn.maximum() };
        let injected = inject::for_requests(turn, &submitter.name);
        if let Some(visit) = market.record.visit() {
            visit.injected.clone_from(&injected);
        }
        Ok(Self {
            market,
            turn,
            submitter,
            bidder,
            injected,
            rejected_autoclusters: HashMap::default(),
            bid: None,
            last_look: LastLook::default(),
            has_overrun: false,
        })
    }

    /// `deadline` is in the cycle's elapsed time.
    pub fn run(mut self, deadline: Duration) -> Result<TurnEnd, ScheddFailed> {
        let began = self.market.clock.elapsed();
        let mut current: Option<Serving> = None;
        let end = loop {
            let elapsed = self.market.clock.elapsed();
            if elapsed >= deadline {
                let (Submitter { name, schedd_address, .. }, spent) = (self.submitter, elapsed.saturating_sub(began));
                let seconds = spent.as_secs();
                tracing::info!("    Reached deadline for {name} ({schedd_address}) after {seconds} sec... stopping");
                break TurnEnd::Deadline;
            }
            let Some(attempt) = self.turn.next_attempt() else { break TurnEnd::Stopped };
            if current.as_ref().is_none_or(|serving| serving.jobs_left() <= 0) {
                let (satisfied, bid) = (current.take(), self.bid.take());
                self.last_look.end_request(satisfied.and_then(|it| Some((it.search?, bid?, it.budget?))));
                current = self.next_request(deadline)?;
                if self.has_overrun {
                    continue;
                }
            }
            let Some(serving) = &mut current else { break TurnEnd::OutOfRequests };
            if let Some(rejection) = self.attempt(serving, attempt)? {
                self.reject(&serving.request, &rejection)?;
                current = None;
            }
        };
        self.market.schedds.end_turn();
        Ok(end)
    }

    fn next_request(&mut self, deadline: Duration) -> Result<Option<Serving>, ScheddFailed> {
        while let Some(request) = self.market.schedds.next_request()? {
            if let Some(rejected) = request.autocluster.and_then(|id| self.rejected_autoclusters.get(&id)) {
                self.market.record.note_passed_over(*rejected, request.count);
                self.has_overrun = self.market.clock.elapsed() >= deadline;
                if self.has_overrun {
                    break;
                }
                continue;
            }
            if needs::only_rank_can_preempt(self.market.settings) {
                self.market.negotiator.read_by_jobs.note(&request.ad);
            }
            self.market.record.note_request(&request);
            self.market.policies.begin_request(&request);
            return Ok(Some(Serving::new(request)));
        }
        Ok(None)
    }

    /// Finds one slot for the request, sends it and charges for it; or gives the reason why there is none.
    fn attempt(
        &mut self,
        serving: &mut Serving,
        kind: fairshare::AttemptKind,
    ) -> Result<Option<Rejection>, ScheddFailed> {
        let Request { cluster, proc, autocluster, count, .. } = serving.request;
        let (autocluster, number) = (autocluster.unwrap_or(-1), serving.served + 1);
        tracing::info!(
            "    Request {cluster:05}.{proc:05}: autocluster {autocluster} (request count {number} of {count})"
        );

        let (market, turn, last_look, submitter) =
            (&mut *self.market, &*self.turn, &mut self.last_look, self.submitter);
        let cx = &Environment::new(market.clock.start(), &market.settings.user_maps, Some(turn.ledger())).for_attempt();
        let rank_only = kind == fairshare::AttemptKind::RankOnly;
        let budget = Budget { rank_only, free: turn.free_allowance(), total: turn.allowance() };
        let bid = self.bid.get_or_insert_with(|| {
            let mut ad = serving.request.ad.clone();
            self.injected.iter().for_each(|attribute| ad.insert(attribute.clone()));
            market.matcher.bid(self.bidder, ad, cx)
        });
        let Sold { made, sale, consumption_policy } =
            match (Attempt { market, last_look, serving, turn, submitter, bid, budget, cx }).run()? {
                Answer::Matched(sold) => sold,
                Answer::Deferred => return Ok(None),
                Answer::Rejected(rejection) => return Ok(Some(rejection)),
            };
        // A negative cost gives share back, which reopens slots that were too dear.
        if cx.has_read_usage() || sale.cost < 0.0 {
            (self.bid, serving.search) = (None, None);
        }
        let (cost, was_free, limits) = (sale.cost, sale.was_free, made.ad.string("MatchedConcurrencyLimits"));
        self.turn.charge(Charge { slot: &made.slot, cost, was_free, consumption_policy, limits: limits.as_deref() });
        Ok(None)
    }

    fn reject(&mut self, request: &Request, rejection: &Rejection) -> Result<(), ScheddFailed> {
        let (Request { cluster, proc, .. }, Submitter { name, schedd_address, .. }) = (request, self.submitter);
        tracing::info!(target: "D_MATCH", "      Rejected {cluster}.{proc} {name} {schedd_address}: {rejection}");
        self.market.report.rejections += 1;
        let place = self.market.record.request();
        self.rejected_autoclusters.extend(request.autocluster.filter(|id| *id >= 0).map(|id| (id, place)));
        if rejection.submitter_limit {
            self.turn.rejected_for_limit();
        }
        self.market.schedds.send_rejection(request, rejection)
    }
}
