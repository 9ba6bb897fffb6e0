//! One attempt of a request: having the matcher choose a slot, and sending it to the schedd.

use std::collections::BTreeMap;
use std::sync::Arc;

use classad::{Ad, Context, Value};

use super::inject::MatchAttributes;
use super::last_search::{LastSearch, MatchedSearch};
use super::state::CycleState;
use super::{Delivery, ScheddFailed, Schedds, hint, offline};
use crate::fairshare::Turn;
use crate::matching::{Choice, Environment, PreparedRequest, Search};
use crate::policies::{self, Deferral, Policies};
use crate::pool::attributes::{KnownAttribute, job_ad, slot_ad};
use crate::pool::{
    Match, Matched, Outcome, Preempted, Refusal, Rejection, Request, RequestId, Resources, SentClaim, SlotId,
    TurnLimits,
};

/// The request being served.
pub(super) struct Serving {
    pub id: RequestId,
    pub request: Request,
    /// How many of its jobs have been dealt with.
    pub served: i64,
    /// Dropped when a match or a mark has outdated it.
    pub search: Option<Search>,
    /// An expression has read usage since the last match, so the next match outdates the search.
    pub has_read_usage: bool,
    /// The turn's limits at its last match.
    pub last_limits: Option<Arc<TurnLimits>>,
    /// The claim of its last match, until that decision is applied. A `Decision` is kept long, and holds none.
    pub sent_claim: Option<SentClaim>,
    /// How many slots it has been sent.
    matches: u32,
    /// What is added to the ad of each of those.
    match_attributes: Option<MatchAttributes>,
}

impl Serving {
    pub fn new(id: RequestId, request: Request, earlier_matches: u32) -> Self {
        Self {
            id,
            request,
            served: 0,
            search: None,
            has_read_usage: false,
            last_limits: None,
            sent_claim: None,
            matches: earlier_matches,
            match_attributes: None,
        }
    }

    pub fn jobs_left(&self) -> i64 {
        self.request.count.saturating_sub(self.served)
    }
}

/// All that one attempt works with.
pub(super) struct Attempt<'s, 'a, 't> {
    pub state: &'s mut CycleState<'a>,
    pub schedds: &'s mut dyn Schedds,
    pub turn: &'s Turn<'t>,
    pub last_search: &'s mut LastSearch<'a>,
    pub serving: &'s mut Serving,
    pub prepared: &'s PreparedRequest<'a>,
    pub limits: &'s Arc<TurnLimits>,
    pub cx: &'s Environment<'s>,
}

impl Attempt<'_, '_, '_> {
    /// Chooses a slot, sends the match and changes the slot list. The rest is left to [`CycleState::apply`].
    /// `None` if the turn is for seats and none is open to the request, or if that is to try another subpool first.
    pub fn decide(mut self) -> Result<Option<Outcome>, ScheddFailed> {
        if !self.state.is_giving_seats {
            return self.decide_among(None);
        }
        let jobs = self.serving.jobs_left();
        let seat = self.with_view(|policies, attempt| policies.open_seat(attempt, jobs));
        self.state.apply_policy_actions();
        seat.map_or(Ok(None), |slot| self.decide_among(Some(slot)))
    }

    /// Among all slots, unless the request has its `seat` on one.
    fn decide_among(mut self, seat: Option<SlotId>) -> Result<Option<Outcome>, ScheddFailed> {
        if let Some(restriction) = self.state.policies.restriction_of_request() {
            return Ok(Some(Outcome::Rejected(Arc::new(Refusal::Restricted(Arc::new(restriction)).into()))));
        }
        let chosen = match seat {
            Some(slot) => self.state.matcher.choose_slot(slot, self.prepared, self.limits, self.cx),
            None => self.state.matcher.choose(&mut self.serving.search, self.prepared, self.limits, self.cx),
        };
        let choice = match chosen {
            Ok(choice) => choice,
            Err(rejection) => return Ok(Some(Outcome::Rejected(Arc::new(self.complete_rejection(rejection))))),
        };
        if self.schedds.passes_over(self.state.matcher.preference_for(&choice)) {
            return Ok(None);
        }
        if self.state.pool.slot(choice.slot).is_offline()
            && let Some(Deferral { slot, jobs }) = self.defer()
        {
            self.serving.served += jobs;
            return Ok(Some(Outcome::Deferred { slot, jobs }));
        }
        match self.send(&choice)? {
            Some(sent) => Ok(Some(Outcome::Matched(self.commit(choice, sent)))),
            None => {
                self.state.matcher.withdraw(choice.slot);
                Ok(Some(Outcome::Withdrawn { slot: choice.slot }))
            }
        }
    }

    /// Adds what stock carries over from the last search, and the hint of `NEGOTIATOR_EXPLAIN_REJECTIONS`.
    fn complete_rejection(self, mut rejection: Rejection) -> Rejection {
        if rejection.too_slow {
            return rejection;
        }
        let matcher = &mut self.state.matcher;
        let own_search = match (&mut self.serving.search, &self.serving.last_limits) {
            (Some(search), Some(limits)) => Some(MatchedSearch { search, prepared: self.prepared, limits }),
            _ => None,
        };
        self.last_search.amend(&mut rejection, self.prepared, own_search, matcher, self.cx);
        if let Some(hints) = &mut self.state.hints {
            let is_limited = rejection.submitter_limit || self.limits.rank_only;
            let hint = if !rejection.concurrency_limits.is_empty() {
                hint::for_concurrency_limit(self.prepared, matcher)
            } else if is_limited {
                hint::for_stop(self.turn.share_stop(), self.turn.accounts())
            } else {
                Some(hints.for_free_slots(self.prepared, matcher, self.cx))
            };
            rejection.hint = hint.map(Into::into);
        }
        rejection
    }

    /// Asks the policies whether some of the jobs can do without the offline slot that was chosen.
    fn defer(&mut self) -> Option<Deferral> {
        let jobs = self.serving.jobs_left();
        self.with_view(|policies, attempt| policies.defer(attempt, jobs))
    }

    fn with_view<T>(&mut self, ask: impl FnOnce(&mut Policies<'_>, &policies::AttemptView<'_>) -> T) -> T {
        let attempt = policies::AttemptView {
            pool: self.state.pool,
            submitter: self.turn.queue().submitter,
            request: &self.serving.request,
            prepared: self.prepared,
            limits: self.limits,
            matcher: &self.state.matcher,
            cx: self.cx,
        };
        ask(&mut self.state.policies, &attempt)
    }

    /// Sends the match; `None` if the slot turns out to be unusable.
    fn send(&mut self, choice: &Choice) -> Result<Option<Match>, ScheddFailed> {
        let Some(mut made) = self.state.matcher.draft(choice, self.prepared, self.cx) else {
            tracing::info!("      {} has no claim id", self.state.pool.slot(choice.slot).name());
            return Ok(None);
        };
        let request = &self.serving.request;
        let match_attributes = || MatchAttributes::new(self.prepared.ad(), request.job());
        self.serving.match_attributes.get_or_insert_with(match_attributes).add_to(&mut made.ad);
        if made.slot.is_offline() {
            let schedd = &self.state.pool.submitters[self.turn.queue().submitter].schedd_address;
            let merges = offline::record_match(&made.slot, &mut made.ad, request, schedd, self.state.now);
            self.state.report.offline_merges.extend(merges);
        }
        let for_one_job = self.state.matcher.for_one_job(&made, request.autocluster, self.cx);
        match self.schedds.send_match(request, for_one_job.as_ref().unwrap_or(&made))? {
            Delivery::Sent => Ok(Some(made)),
            Delivery::StartdUnreachable => Ok(None),
        }
    }

    fn commit(self, choice: Choice, sent: Match) -> Matched {
        let Self { state, serving, last_search, prepared, limits, cx, .. } = self;
        let depth_first = state.subpool_settings.depth_first;
        last_search.matched(prepared, limits);

        let slot = choice.slot;
        let preempted = preempted(&sent, prepared.ad(), cx).map(Box::new);
        let remembered = sent.claim.as_ref().filter(|_| state.settings.policies.pending_match_timeout.is_some());
        let is_consumed = || state.matcher.slot(slot).is_some_and(|listed| listed.has_consumption_policy());
        let before =
            if remembered.is_some() && is_consumed() { Resources::of_slot(&sent.ad, cx) } else { Resources::default() };
        let committed = state.matcher.commit(choice, sent.ad, cx);
        serving.sent_claim = remembered
            .map(|claim| SentClaim { digest: claim.digest(), taken: taken(&before, &committed.ad_after, cx) });
        let jobs = if depth_first { jobs_that_fit(prepared.ad(), &committed.ad_after, cx) } else { 1 };
        let matched = Matched {
            slot,
            cost: committed.cost,
            number: serving.matches,
            jobs: jobs.min(serving.jobs_left()).try_into().unwrap_or(u32::MAX),
            was_free: committed.was_free,
            concurrency_limits: committed.concurrency_limits.map(Into::into),
            preempted,
        };
        // Depth first, `jobs` can be 0. If the match also uses up no claim id and no share, and the slot stays on the
        // list, stock repeats it for ever. Here it counts as one job.
        let stays_listed = || state.matcher.slot(slot).is_some_and(|listed| listed.is_listed());
        let could_be_endless = sent.claim.is_none() && committed.cost <= 0.0 && stays_listed();
        serving.served = serving.served.saturating_add(if could_be_endless { jobs.max(1) } else { jobs });
        serving.matches = serving.matches.saturating_add(1);
        serving.last_limits = Some(Arc::clone(limits));
        matched
    }
}

/// By how much each resource is less in the ad `after` a match than it was `before`.
fn taken(before: &Resources, after: &Ad, cx: &dyn Context) -> BTreeMap<String, f64> {
    let mut taken = BTreeMap::new();
    for resource in before.iter() {
        let amount = after.evaluate(&resource.name, None, cx).as_number().map_or(0.0, |left| resource.amount - left);
        if amount > 0.0 && amount.is_finite() {
            taken.insert(resource.name.to_string(), amount);
        }
    }
    taken
}

/// Whom a match displaces.
fn preempted(sent: &Match, job: &Ad, cx: &dyn Context) -> Option<Preempted> {
    let ad = &sent.ad;
    let user = || slot_ad::REMOTE_USER.string(ad, cx);
    Some(Preempted {
        occupant: if sent.preempted.is_empty() { sent.slot.occupant()? } else { user()? },
        user: user(),
        accounting_group: slot_ad::ACCOUNTING_GROUP.string(ad, cx),
        dynamic_slots: sent.preempted.len(),
        current_rank: slot_ad::CURRENT_RANK.number(ad, cx).unwrap_or(0.0),
        new_rank: slot_ad::RANK.against(ad, job, cx).as_number().unwrap_or(0.0),
    })
}

/// How many of these jobs the schedd is expected to put in the slot by itself.
///
/// This is stock's estimate, from whole cores and memory only. `Resources::room_for` is more exact, but would differ.
fn jobs_that_fit(job: &Ad, slot: &Ad, cx: &dyn Context) -> i64 {
    let whole = |value: Value| value.as_number().map_or(1, |number| number as i64);
    let fit = |present: &KnownAttribute, asked: &KnownAttribute| {
        whole(present.value(slot, cx)) / whole(asked.against(job, slot, cx)).max(1)
    };
    fit(&slot_ad::CPUS, &job_ad::REQUEST_CPUS).min(fit(&slot_ad::MEMORY, &job_ad::REQUEST_MEMORY)).max(0)
}
