//! What changes as a cycle goes on, and the one function that applies a decision to it.

use std::sync::Arc;

use super::hint::Hints;
use super::record::Recorder;
use super::reevaluation::Reevaluated;
use super::widening::{Widened, Widening};
use super::{Report, Settings, log, offline};
use crate::fairshare::{Charge, Turn};
use crate::matching::{Environment, KeptIndex, LimitCounts, Matcher, PreparedRequest};
use crate::pending::{ClaimOutcome, PendingMatches, QueuedJob};
use crate::plan::RunTimeTracker;
use crate::policies::{AttemptView, Policies, PoliciesEnd, PolicyNotes};
use crate::pool::{CyclePool, Decision, Matched, Outcome, Request, SentClaim};

pub(super) struct CycleState<'a> {
    pub pool: &'a CyclePool,
    pub settings: &'a Settings,
    /// Those of the subpool that is being served.
    pub subpool_settings: &'a Settings,
    /// The turns under way are for the seats of timed reservations.
    pub is_giving_seats: bool,
    /// The cycle's one reading of the clock.
    pub now: i64,
    pub matcher: Matcher<'a>,
    pub policies: Policies<'a>,
    pub recorder: Recorder,
    pub report: Report,
    /// With `NEGOTIATOR_EXPLAIN_REJECTIONS`.
    pub hints: Option<Hints>,
    pub reevaluated: &'a mut Reevaluated,
    pub widening: Widening<'a>,
    pub pending: &'a mut PendingMatches,
    /// What has become known of earlier cycles' matches.
    pub outcomes: Vec<ClaimOutcome>,
    pub run_times: &'a mut RunTimeTracker,
}

/// What is left of a [`CycleState`] when the last turn is over.
pub(super) struct Finished {
    pub report: Report,
    pub recorder: Recorder,
    pub policy_notes: PolicyNotes,
    pub limit_counts: LimitCounts,
    pub index: KeptIndex,
    pub widened: Widened,
    pub outcomes: Vec<ClaimOutcome>,
}

impl CycleState<'_> {
    /// Tells a decision to everything that must know of it: the log, the policies, the accounts, the pending matches,
    /// the report and the record. Only the matcher knows already, since its slot list is what the decision was made on.
    ///
    /// A policy may add to a rejection what it does for the request, so the schedd is to be told afterwards.
    pub fn apply(
        &mut self,
        decision: &mut Decision,
        claim: Option<SentClaim>,
        request: &Request,
        prepared: &PreparedRequest<'_>,
        turn: &mut Turn<'_>,
    ) {
        let submitter = turn.queue().submitter;
        log::decision(&decision.outcome, request, &self.pool.submitters[submitter], self.pool, turn.accounts());

        let cx = &Environment::new(self.now, &self.settings.expressions, Some(turn.accounts())).for_attempt();
        let limits = &decision.limits;
        let attempt = AttemptView { pool: self.pool, submitter, request, prepared, limits, matcher: &self.matcher, cx };
        self.run_times.hear(&decision.outcome, &attempt);
        self.policies.hear(&decision.outcome, &attempt);

        match &mut decision.outcome {
            Outcome::Matched(matched) => {
                self.report.matches += 1;
                self.charge(matched, turn);
                if let Some(claim) = claim {
                    let job = QueuedJob::of(request, &self.pool.submitters[submitter]);
                    self.pending.note_match(matched, claim, self.pool.slot(matched.slot), job);
                }
            }
            Outcome::Rejected(rejection) => {
                if let Some(wait) = self.policies.explain_wait() {
                    Arc::make_mut(rejection).wait = Some(Box::new(wait));
                }
                // Another subpool may yet have a slot.
                if self.pool.subpools.len() == 1 {
                    self.report.rejections += 1;
                    log::rejection(rejection, request, &self.pool.submitters[submitter]);
                }
                if rejection.submitter_limit {
                    turn.rejected_for_limit();
                }
            }
            Outcome::Withdrawn { .. } | Outcome::Deferred { .. } => {}
        }
        self.recorder.note_decision(decision);
    }

    fn charge(&mut self, matched: &Matched, turn: &mut Turn<'_>) {
        let Some(listed) = self.matcher.slot(matched.slot) else { return };
        self.reevaluated.count_match(listed.slot(), listed.ad());
        turn.charge(Charge {
            slot: listed.slot(),
            cost: matched.cost,
            was_free: matched.was_free,
            consumption_policy: listed.has_consumption_policy(),
            concurrency_limits: matched.concurrency_limits.as_deref(),
        });
    }

    /// Does what the policies have asked for since the last call. Returns whether a listed slot's mark has changed,
    /// which outdates a search under way.
    pub fn apply_policy_actions(&mut self) -> bool {
        for slot in self.policies.take_wakes_called_off() {
            self.report.offline_merges.extend(offline::call_off(self.pool.slot(slot), self.now));
        }
        let mut outdates_search = false;
        for (slot, mark) in self.policies.take_marks() {
            self.recorder.note_mark(slot, mark.clone());
            outdates_search |= self.matcher.set_mark(slot, mark);
        }
        outdates_search
    }

    pub fn finish(mut self) -> Finished {
        self.apply_policy_actions();
        let PoliciesEnd { notes: policy_notes, restrictions, reservations } = self.policies.end_cycle(self.pool);
        let slow_clauses = self.matcher.slow_clauses();
        let (limit_counts, index) = self.matcher.finish();
        Finished {
            report: Report { restrictions, reservations, slow_clauses, ..self.report },
            recorder: self.recorder,
            policy_notes,
            limit_counts,
            index,
            widened: self.widening.finish(),
            outcomes: self.outcomes,
        }
    }
}
