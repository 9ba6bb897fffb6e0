//! One submitter's turn: its requests in order, each matched until it is satisfied or rejected.

use std::sync::Arc;
use std::time::Duration;

use classad::Attribute;
use foldhash::HashMap;

use super::attempt::{Attempt, Serving};
use super::last_search::LastSearch;
use super::state::CycleState;
use super::{Clock, Queue, ScheddFailed, Schedds, inject, log};
use crate::fairshare::{Stop, Turn};
use crate::matching::{Environment, PreparedRequest, Requester};
use crate::pool::{Decision, Outcome, Request, RequestId, Submitter, TurnLimits};

/// Takes a turn, which must end by the time that the `clock` shows `deadline`.
pub(super) fn take<'a>(
    state: &mut CycleState<'a>,
    schedds: &mut dyn Schedds,
    turn: &mut Turn<'_>,
    queue: &Queue<'a>,
    clock: &dyn Clock,
    deadline: Duration,
) -> Result<Stop, ScheddFailed> {
    let submitter = queue.submitter;
    let injected = inject::for_requests(&submitter.name, turn.accounts(), turn.capped_group());
    state.recorder.note_injected(&injected);
    schedds.begin_turn(queue)?;
    let mut conversation = Conversation {
        state,
        schedds,
        turn,
        clock,
        deadline,
        submitter,
        requester: submitter.into(),
        injected,
        rejected_autoclusters: HashMap::default(),
        prepared: None,
        last_search: LastSearch::default(),
    };
    let stop = conversation.run()?;
    schedds.end_turn();
    Ok(stop)
}

/// A turn under way.
struct Conversation<'c, 'a, 't> {
    state: &'c mut CycleState<'a>,
    schedds: &'c mut dyn Schedds,
    turn: &'c mut Turn<'t>,
    clock: &'c dyn Clock,
    deadline: Duration,
    submitter: &'a Submitter,
    requester: Requester<'a>,
    /// The attributes that the negotiator adds to each request, such as `SubmitterUserPrio`.
    injected: Vec<Attribute>,
    /// By `AutoClusterId`, the request that was rejected.
    rejected_autoclusters: HashMap<i64, RequestId>,
    /// The request being served. It is prepared again after a match if it depends on usage.
    prepared: Option<PreparedRequest<'a>>,
    last_search: LastSearch<'a>,
}

impl Conversation<'_, '_, '_> {
    fn run(&mut self) -> Result<Stop, ScheddFailed> {
        let began = self.clock.elapsed();
        let mut unfinished: Option<Serving> = None;
        loop {
            let elapsed = self.clock.elapsed();
            if elapsed >= self.deadline {
                log::deadline(self.submitter, elapsed.saturating_sub(began));
                return Ok(Stop::OutOfTime);
            }
            let limits = match self.turn.next_limits() {
                Ok(limits) => limits,
                Err(stop) => return Ok(stop),
            };
            let mut serving = match unfinished.take() {
                Some(serving) => serving,
                None => {
                    let Some(request) = self.schedds.next_request()? else { return Ok(Stop::OutOfRequests) };
                    if let Some(rejected) = self.rejected_like(&request) {
                        self.state.recorder.note_skipped_jobs(rejected, request.count);
                        // Back to the test of the deadline, since a faulty schedd may send no end of these.
                        continue;
                    }
                    self.begin_request(request)
                }
            };
            let Some(decision) = self.attempt(&mut serving, limits)? else {
                self.prepared = None;
                continue;
            };
            if let Some(rejection) = decision.outcome.rejection() {
                self.schedds.send_rejection(&serving.request, rejection)?;
                if let Some(autocluster) = serving.request.autocluster.filter(|id| *id >= 0) {
                    self.rejected_autoclusters.insert(autocluster, serving.id);
                }
                self.prepared = None;
                self.last_search.forget_search();
            } else if serving.jobs_left() > 0 {
                unfinished = Some(serving);
            } else {
                self.last_search.keep_search(serving.search, self.prepared.take(), serving.last_limits);
            }
        }
    }

    /// The request of the same autocluster that has been rejected in this turn, if any.
    fn rejected_like(&self, request: &Request) -> Option<RequestId> {
        self.rejected_autoclusters.get(&request.autocluster?).copied()
    }

    fn begin_request(&mut self, request: Request) -> Serving {
        self.state.widening.note_request(&request);
        let id = self.state.recorder.note_request(&request);
        let failures = self.state.pending.note_request(&request, self.submitter);
        self.state.policies.hear_of_claims(&failures);
        self.state.outcomes.extend(failures);
        self.state.policies.begin_request(&request, self.submitter);
        Serving::new(id, request, self.schedds.earlier_matches())
    }

    /// Comes to a decision for the request, and applies it. If the chosen slot is withdrawn, it tries again at once.
    ///
    /// There is none if the request is left to another turn: its ordinary one, or one in a subpool that it prefers.
    fn attempt(&mut self, serving: &mut Serving, limits: Arc<TurnLimits>) -> Result<Option<Decision>, ScheddFailed> {
        log::attempt(&serving.request, serving.served);
        let marks_have_changed = self.state.apply_policy_actions();
        if marks_have_changed {
            serving.search = None;
        }
        loop {
            let cx = &Environment::new(self.state.now, &self.state.settings.expressions, Some(self.turn.accounts()))
                .for_attempt();
            let prepared = self.prepared.get_or_insert_with(|| {
                let mut ad = serving.request.ad.clone();
                for attribute in &self.injected {
                    ad.insert(attribute.clone());
                }
                self.state.matcher.prepare(self.requester, ad, cx)
            });
            // A request that its concurrency limit stops looks at no slot, and is rejected in the light of the last search.
            if self.state.widening.is_due() && self.state.matcher.concurrency_limit_reached(prepared).is_none() {
                let began = self.clock.elapsed();
                let CycleState { widening, matcher, pool, settings, .. } = &mut *self.state;
                widening.widen(matcher, self.schedds, pool, settings);
                self.deadline = self.deadline.saturating_add(self.clock.elapsed().saturating_sub(began));
            }
            let attempt = Attempt {
                state: self.state,
                schedds: self.schedds,
                turn: self.turn,
                last_search: &mut self.last_search,
                serving,
                prepared,
                limits: &limits,
                cx,
            };
            let Some(outcome) = attempt.decide()? else { return Ok(None) };
            serving.has_read_usage |= cx.has_read_usage();
            let mut decision = Decision { request: serving.id, limits: Arc::clone(&limits), outcome };
            self.state.apply(&mut decision, serving.sent_claim.take(), &serving.request, prepared, self.turn);
            match &decision.outcome {
                Outcome::Withdrawn { .. } if self.clock.elapsed() < self.deadline => continue,
                // The search is outdated if an expression read usage, which the match has changed. It is outdated too
                // by a negative cost, which gives share back and so reopens slots that the limits had refused.
                Outcome::Matched(matched) if serving.has_read_usage || matched.cost < 0.0 => {
                    serving.has_read_usage = false;
                    self.prepared = None;
                    serving.search = None;
                }
                Outcome::Matched(_) | Outcome::Withdrawn { .. } | Outcome::Deferred { .. } | Outcome::Rejected(_) => {}
            }
            return Ok(Some(decision));
        }
    }
}
