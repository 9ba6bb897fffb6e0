//! One submitter's turn: its requests in order, each matched until it is satisfied or rejected.

use std::sync::Arc;
use std::time::Duration;

use classad::Attribute;
use foldhash::HashMap;

use super::attempt::{Attempt, Serving};
use super::last_look::LastLook;
use super::state::CycleState;
use super::{Clock, Queue, ScheddFailed, Schedds, fetching, inject, log};
use crate::fairshare::{Stop, Turn};
use crate::matching::{Environment, PreparedRequest, Requester};
use crate::pool::{Decision, Outcome, RequestId, Submitter, TurnLimits};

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
        last_look: LastLook::default(),
    };
    let stop = conversation.run()?;
    schedds.end_turn();
    Ok(stop)
}

struct Conversation<'c, 'a, 't> {
    state: &'c mut CycleState<'a>,
    schedds: &'c mut dyn Schedds,
    turn: &'c mut Turn<'t>,
    clock: &'c dyn Clock,
    deadline: Duration,
    submitter: &'a Submitter,
    requester: Requester<'a>,
    /// What each request is given.
    injected: Vec<Attribute>,
    /// Each with the request that was rejected.
    rejected_autoclusters: HashMap<i64, RequestId>,
    /// The request being served. It is prepared again after a match if it depends on usage.
    prepared: Option<PreparedRequest<'a>>,
    last_look: LastLook<'a>,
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
            let limits = match self.turn.next_attempt() {
                Ok(limits) => limits,
                Err(stop) => return Ok(stop),
            };
            let mut serving = match unfinished.take() {
                Some(serving) => serving,
                None => match self.next_request()? {
                    Ok(serving) => serving,
                    Err(Stop::OutOfTime) => continue,
                    Err(stop) => return Ok(stop),
                },
            };
            let decision = self.attempt(&mut serving, limits)?;
            if let Some(rejection) = decision.outcome.rejection() {
                self.schedds.send_rejection(&serving.request, rejection)?;
                if let Some(autocluster) = serving.request.autocluster.filter(|id| *id >= 0) {
                    self.rejected_autoclusters.insert(autocluster, serving.id);
                }
                self.prepared = None;
                self.last_look.forget_search();
            } else if serving.jobs_left() > 0 {
                unfinished = Some(serving);
            } else {
                self.last_look.keep_search(serving.search, self.prepared.take(), serving.last_limits);
            }
        }
    }

    /// The next request that is not like a rejected one, or why there is none.
    fn next_request(&mut self) -> Result<Result<Serving, Stop>, ScheddFailed> {
        while let Some(request) = self.schedds.next_request()? {
            if let Some(rejected) = request.autocluster.and_then(|id| self.rejected_autoclusters.get(&id)) {
                self.state.recorder.note_passed_over(*rejected, request.count);
                // A sick schedd may have no end of those.
                if self.clock.elapsed() >= self.deadline {
                    return Ok(Err(Stop::OutOfTime));
                }
                continue;
            }
            if fetching::only_rank_can_preempt(self.state.settings) {
                self.state.read_by_jobs.note(&request.ad);
            }
            let id = self.state.recorder.note_request(&request);
            self.state.policies.begin_request(&request, self.submitter);
            return Ok(Ok(Serving::new(id, request)));
        }
        Ok(Err(Stop::OutOfRequests))
    }

    /// Decides on one slot for the request, and applies that. A slot that is withdrawn does not count.
    fn attempt(&mut self, serving: &mut Serving, limits: Arc<TurnLimits>) -> Result<Decision, ScheddFailed> {
        log::attempt(&serving.request, serving.served);
        if self.state.obey_policies() {
            serving.search = None;
        }
        let mut has_read_usage = false;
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
            let attempt = Attempt {
                state: self.state,
                schedds: self.schedds,
                turn: self.turn,
                last_look: &mut self.last_look,
                serving,
                prepared,
                limits: &limits,
                cx,
            };
            let outcome = attempt.decide()?;
            has_read_usage |= cx.has_read_usage();
            let mut decision = Decision { request: serving.id, limits: Arc::clone(&limits), outcome };
            self.state.apply(&mut decision, &serving.request, prepared, self.turn);
            match &decision.outcome {
                Outcome::Withdrawn { .. } => continue,
                // A negative cost gives share back, which reopens slots that the limits had refused.
                Outcome::Matched(matched) if has_read_usage || matched.cost < 0.0 => {
                    self.prepared = None;
                    serving.search = None;
                }
                Outcome::Matched(_) | Outcome::Deferred { .. } | Outcome::Rejected(_) => {}
            }
            return Ok(decision);
        }
    }
}
