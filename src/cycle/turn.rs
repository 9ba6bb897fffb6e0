//! One submitter's turn: its requests in order, each matched until it is satisfied or rejected.

use std::time::Duration;

use classad::{Ad, Attribute, Context};
use foldhash::HashMap;

use super::inject::Stamp;
use super::market::Market;
use super::{Delivery, Queue, ScheddFailed, inject, needs, offline};
use crate::fairshare::{Attempt, Charge, Turn, TurnEnd};
use crate::matching::{Bid, Bidder, Budget, Choice, Environment, Search};
use crate::pool::{IpFamilies, Match, Rejection, Request, Submitter};

/// The request being served.
struct Serving<'a> {
    request: Request,
    /// How much of its count the matches so far have used up.
    served: i64,
    /// Both are dropped after a match if they depend on usage.
    bid: Option<Bid<'a>>,
    search: Option<Search>,
    /// What the last match was made with.
    budget: Option<Budget>,
    stamp: Option<Stamp>,
}

pub(super) struct Conversation<'t, 'm, 'l> {
    market: &'t mut Market<'m>,
    turn: &'t mut Turn<'l>,
    submitter: &'m Submitter,
    bidder: Bidder<'m>,
    injected: Vec<Attribute>,
    /// Each with the rejected request's place in the record.
    rejected_autoclusters: HashMap<i64, Option<usize>>,
    /// The limits met by the last look at the slots, and since. Stock forgets them only when it looks again,
    /// so it names them in the rejection of a request that fails its own limits before any look.
    limits_met: Vec<String>,
    /// The request before the one being served, if it got all its matches. Stock remembers likewise whether its last
    /// look met a slot that was too dear, which keeps the submitter in the next spin.
    satisfied: Option<Serving<'m>>,
}

impl<'t, 'm, 'l> Conversation<'t, 'm, 'l> {
    pub fn open(market: &'t mut Market<'m>, turn: &'t mut Turn<'l>, queue: &Queue<'m>) -> Result<Self, ScheddFailed> {
        let submitter = queue.submitter;
        let Some(schedd) = &submitter.schedd_name else {
            tracing::warn!("    The ad of submitter {} has no ScheddName", submitter.name);
            return Err(ScheddFailed);
        };
        market.schedds.begin_turn(queue)?;
        let bidder = Bidder { submitter: &submitter.name, schedd, families: IpFamilies::of(&submitter.schedd_address) };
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
            limits_met: Vec::new(),
            satisfied: None,
        })
    }

    /// `deadline` is in the cycle's elapsed time.
    pub fn run(mut self, deadline: Duration) -> Result<TurnEnd, ScheddFailed> {
        let began = self.market.clock.elapsed();
        let mut current: Option<Serving<'m>> = None;
        let end = loop {
            let elapsed = self.market.clock.elapsed();
            if elapsed >= deadline {
                let (Submitter { name, schedd_address, .. }, spent) = (self.submitter, elapsed.saturating_sub(began));
                let seconds = spent.as_secs();
                tracing::info!("    Reached deadline for {name} ({schedd_address}) after {seconds} sec... stopping");
                break TurnEnd::Deadline;
            }
            let Some(attempt) = self.turn.next_attempt() else { break TurnEnd::Stopped };
            if current.as_ref().is_none_or(|serving| serving.served >= serving.request.count) {
                self.satisfied = std::mem::replace(&mut current, self.next_request()?);
            }
            let Some(serving) = &mut current else { break TurnEnd::OutOfRequests };
            if let Err(rejection) = self.attempt(serving, attempt)? {
                self.reject(&serving.request, &rejection)?;
                current = None;
            }
        };
        self.market.schedds.end_turn();
        Ok(end)
    }

    fn next_request(&mut self) -> Result<Option<Serving<'m>>, ScheddFailed> {
        while let Some(request) = self.market.schedds.next_request()? {
            if let Some(rejected) = request.autocluster.and_then(|id| self.rejected_autoclusters.get(&id)) {
                self.market.record.note_passed_over(*rejected, request.count);
                continue;
            }
            if needs::only_rank_can_preempt(self.market.settings) {
                self.market.negotiator.read_by_jobs.note(&request.ad);
            }
            self.market.record.note_request(&request);
            return Ok(Some(Serving { request, served: 0, bid: None, search: None, budget: None, stamp: None }));
        }
        Ok(None)
    }

    /// Finds one slot for the request, and sends it.
    fn attempt(&mut self, serving: &mut Serving<'m>, attempt: Attempt) -> Result<Result<(), Rejection>, ScheddFailed> {
        let Serving { request, served, bid: kept_bid, search, budget: last_budget, stamp } = serving;
        let (cluster, proc, autocluster) = (request.cluster, request.proc, request.autocluster.unwrap_or(-1));
        let (number, count) = (*served + 1, request.count);
        tracing::info!(
            "    Request {cluster:05}.{proc:05}: autocluster {autocluster} (request count {number} of {count})"
        );

        let (market, turn) = (&mut *self.market, &*self.turn);
        let cx = Environment::new(market.clock.start(), &market.settings.user_maps, Some(turn.ledger()));
        let budget =
            Budget { rank_only: attempt == Attempt::RankOnly, free: turn.free_allowance(), total: turn.allowance() };
        let bid = kept_bid.get_or_insert_with(|| {
            let mut ad = request.ad.clone();
            self.injected.iter().for_each(|attribute| ad.insert(attribute.clone()));
            market.matcher.bid(self.bidder, ad, &cx)
        });
        let (choice, made) = loop {
            let choice = match market.matcher.choose(search, bid, &budget, &cx) {
                Ok(choice) => choice,
                Err(mut rejection) => {
                    let limits = &mut rejection.concurrency_limits;
                    if bid.has_fixed_limits() && !limits.is_empty() {
                        limits.append(&mut self.limits_met);
                        limits.sort_unstable();
                        limits.dedup();
                        let earlier = || {
                            let Serving { search, bid, budget, .. } = self.satisfied.as_ref()?;
                            Some((search.as_ref()?, bid.as_ref()?, budget.as_ref()?))
                        };
                        let own =
                            search.as_ref().zip(last_budget.as_ref()).map(|(search, budget)| (search, &*bid, budget));
                        rejection.submitter_limit = (own.or_else(earlier)).is_some_and(|(search, bid, budget)| {
                            market.matcher.met_unaffordable(search, bid, budget, &cx)
                        });
                    }
                    self.limits_met.clone_from(limits);
                    market.record.note_rejection(budget, &rejection);
                    if let Some(hints) = &mut market.hints {
                        rejection.hint =
                            hints.word(&rejection, (bid, &budget), (&market.matcher, turn), &cx).map(Into::into);
                    }
                    return Ok(Err(rejection));
                }
            };
            let stamp = stamp.get_or_insert_with(|| Stamp::new(bid.ad(), cluster, proc));
            match deliver(market, &choice, (request, stamp), bid, self.submitter, &cx)? {
                Some(made) => break (choice, made),
                None => {
                    market.record.note_withdrawal(budget, choice.offer());
                    market.matcher.withdraw(choice);
                }
            }
        };
        log_match(&made, request, bid.ad(), self.submitter, turn, &cx);
        (self.satisfied, *last_budget) = (None, Some(budget));
        let may_be_last = number >= count || market.settings.depth_first;
        self.limits_met = if may_be_last { market.matcher.limits_met(bid, &budget, &cx) } else { Vec::new() };

        let consumption_policy = market.matcher.offer(&choice).has_consumption_policy();
        let offer = choice.offer();
        let (sale, left) = market.matcher.commit(choice, made.ad, &cx);
        market.record.note_match(budget, offer, sale.cost);
        tracing::debug!("Match completed, match cost= {}", sale.cost);
        market.negotiator.reevaluated.count_match(&made.slot, &left);
        market.report.matches += 1;
        let used_up = if market.settings.depth_first { jobs_that_fit(bid.ad(), &left, &cx) } else { 1 };
        *served = served.saturating_add(used_up);
        // A negative cost gives share back, which reopens slots that were too dear.
        if cx.has_read_usage() || sale.cost < 0.0 {
            (*kept_bid, *search) = (None, None);
        }
        let limits = left.string("MatchedConcurrencyLimits");
        let (cost, was_free) = (sale.cost, sale.was_free);
        self.turn.charge(Charge { slot: &made.slot, cost, was_free, consumption_policy, limits: limits.as_deref() });
        Ok(Ok(()))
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

/// Sends the match; `None` if the slot turns out to be unusable.
fn deliver(
    market: &mut Market<'_>,
    choice: &Choice,
    (request, stamp): (&Request, &Stamp),
    bid: &Bid<'_>,
    submitter: &Submitter,
    cx: &dyn Context,
) -> Result<Option<Match>, ScheddFailed> {
    let Some(mut made) = market.matcher.draft(choice, bid, cx) else {
        tracing::info!("      {} has no claim id", market.matcher.offer(choice).slot().name());
        return Ok(None);
    };
    stamp.apply(&mut made.ad);
    if made.slot.is_offline() {
        let merges = offline::record_match(&made.slot, &mut made.ad, request, &submitter.schedd_address, cx.now());
        market.report.offline_merges.extend(merges);
    }
    Ok((market.schedds.send_match(request, &made)? == Delivery::Sent).then_some(made))
}

fn log_match(made: &Match, request: &Request, job: &Ad, submitter: &Submitter, turn: &Turn<'_>, cx: &dyn Context) {
    let (Request { cluster, proc, .. }, Submitter { name, schedd_address, .. }) = (request, submitter);
    let (ad, slot) = (&made.ad, made.slot.name());
    let occupant = if made.preempted.is_empty() { made.slot.occupant() } else { ad.string("RemoteUser") };
    let mut victim = String::from("none");
    if let Some(occupant) = occupant {
        let (their_priority, their_rank) = (turn.ledger().priority(&occupant), ad.number("CurrentRank").unwrap_or(0.0));
        let (priority, rank) = (turn.priority(), ad.evaluate("Rank", Some(job), cx).as_number().unwrap_or(0.0));
        tracing::info!(
            "      Preempting {occupant} (user prio={their_priority:.2}, startd rank={their_rank:.2}) on {slot} \
             for {name} (user prio={priority:.2}, startd rank={rank:.2})"
        );
        victim = match (made.preempted.len(), ad.string("RemoteUser").unwrap_or(victim), ad.string("AccountingGroup")) {
            (0, user, None) => user,
            (0, user, Some(group)) => format!("{user} (AccountingGroup={group})"),
            (count, ..) => format!("{count} dslots"),
        };
    }
    let startd = made.slot.startd_address().unwrap_or("<0.0.0.0:0>");
    let offline = if made.slot.is_offline() { " (offline)" } else { "" };
    tracing::info!(
        target: "D_MATCH",
        "      Matched {cluster}.{proc} {name} {schedd_address} preempting {victim} {startd} {slot}{offline}"
    );
    tracing::info!("      Successfully matched with {slot}{offline}");
}

/// How many of these jobs the schedd is expected to put in the slot by itself.
fn jobs_that_fit(job: &Ad, slot: &Ad, cx: &dyn Context) -> i64 {
    let whole = |value: classad::Value| value.as_number().map_or(1, |number| number as i64);
    let fit = |offered: &str, asked: &str| {
        whole(slot.evaluate(offered, None, cx)) / whole(job.evaluate(asked, Some(slot), cx)).max(1)
    };
    fit("Cpus", "RequestCpus").min(fit("Memory", "RequestMemory")).max(0)
}
