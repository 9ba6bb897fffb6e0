//! Stock's matches, made one by one on our slot list. Each is judged on the list as stock's own earlier matches left
//! it, so that one difference does not make all later ones look wrong.

use std::sync::Arc;

use foldhash::HashMap;

use super::classify::Sides;
use engine::cycle::{DecisionId, Record, RecordedRequest, Replay};
use engine::matching::Key;
use engine::pool::{Decision, IdVec, Matched, Outcome, Refusal, SlotId, SubmitterId, TurnLimits};

/// What our rules make of one of stock's choices.
#[derive(Debug)]
pub(super) enum Choice {
    /// We would choose the same at that point, or have no such match to hold it against.
    Sound,
    /// The slot was not on our list.
    Unlisted,
    /// It fails a test.
    Refused(Refusal),
    /// Another candidate is as good or better.
    Outranked(BetterSlot),
}

/// A slot that ranks as high as stock's, or higher.
#[derive(Debug)]
pub(super) struct BetterSlot {
    pub slot: String,
    /// The keys of stock's slot and of this one.
    pub keys: [Key; 2],
    /// It costs more, so a smaller share than ours would explain the choice.
    pub costs_more: bool,
    /// The keys change with each match.
    pub reads_usage: bool,
}

/// One of stock's matches, as a decision in [`stocks_record`].
struct Retraced {
    decision: DecisionId,
    /// What the submitter could spend on our match of the same number, if we made one.
    our_limits: Option<Arc<TurnLimits>>,
}

/// Judges stock's matches at `positions`, which must ascend.
pub(super) fn retrace(sides: &Sides, positions: &[usize]) -> Vec<Choice> {
    let Some((record, retraced)) = stocks_record(sides) else {
        return positions.iter().map(|_| Choice::Sound).collect();
    };
    let mut replay = Replay::new(&record);
    let judge = |position: &usize| match &retraced[*position] {
        Some(retraced) => judge(&mut replay, retraced),
        None => Choice::Unlisted,
    };
    positions.iter().map(judge).collect()
}

/// Our record with stock's matches for its decisions, less those of unknown slots. `None` if we gave nobody a turn.
fn stocks_record(sides: &Sides) -> Option<(Record, Vec<Option<Retraced>>)> {
    let ours = &sides.record;
    let any_turn = ours.turns.first()?;
    let mut record = ours.clone();
    record.requests = IdVec::new();
    record.decisions = IdVec::new();
    let slots: HashMap<&str, SlotId> = ours.pool.slot_ids().map(|id| (ours.pool.slot(id).name(), id)).collect();
    let mut our_matches: HashMap<Option<SubmitterId>, Vec<&Decision>> = HashMap::default();
    for (made, decision) in sides.ours.iter().zip(&sides.decisions).rev() {
        our_matches.entry(made.submitter_id).or_default().push(&ours.decisions[*decision]);
    }
    let mut retraced = Vec::new();
    for made in &sides.stock {
        let counterpart = our_matches.get_mut(&made.submitter_id).and_then(Vec::pop);
        let Some(&slot) = slots.get(made.slot.as_str()) else {
            retraced.push(None);
            continue;
        };
        let turn_of_counterpart = counterpart.map(|decision| &ours.turns[ours.requests[decision.request].turn]);
        let mut turn = turn_of_counterpart.or_else(|| ours.last_turn(made.submitter_id?)).unwrap_or(any_turn).clone();
        if let Some(submitter) = made.submitter_id {
            turn.entitlement.queue.submitter = submitter;
        }
        let limits = Arc::new(turn.entitlement.limits.lifted());
        let request = record.requests.push_and_get_key(RecordedRequest {
            ad: Some((&made.request).into()),
            job: made.job,
            autocluster: None,
            count: 1,
            turn: record.turns.push_and_get_key(turn),
            matched: 1,
            served: 1,
            skipped_jobs: 0,
        });
        // Without the job's ad, the slot can only be taken off the list.
        let outcome = match made.autocluster {
            Some(_) => Outcome::Matched(Matched {
                slot,
                cost: ours.pool.slots[&slot].weight,
                number: 0,
                jobs: 1,
                was_free: !made.preempts,
                concurrency_limits: None,
                preempted: None,
            }),
            None => Outcome::Withdrawn { slot },
        };
        let decision = record.decisions.push_and_get_key(Decision { request, limits, outcome });
        retraced.push(Some(Retraced {
            decision,
            our_limits: counterpart.map(|counterpart| Arc::clone(&counterpart.limits)),
        }));
    }
    Some((record, retraced))
}

fn judge(replay: &mut Replay<'_>, retraced: &Retraced) -> Choice {
    let record = replay.record;
    let decision = &record.decisions[retraced.decision];
    replay.advance_to(retraced.decision);
    let Some(slot) = decision.outcome.slot() else { return Choice::Sound };
    let Some(request) = replay.recorded_request(decision.request) else { return Choice::Sound };
    let best = retraced.our_limits.as_ref().and_then(|limits| replay.best(&request, limits));
    let limits = retraced.our_limits.as_ref().unwrap_or(&decision.limits);
    let cx = replay.context();
    let Ok(stocks) = replay.test(slot, &request, limits, &cx) else {
        return match replay.underlying_refusal(slot, &request, limits) {
            Refusal::Trimmed(_) => Choice::Unlisted,
            // An earlier match of stock's could not be repeated, and took the slot off the list.
            Refusal::AlreadyMatched | Refusal::Withdrawn => Choice::Sound,
            // A difference in shares is not one in the choice of a slot.
            Refusal::SubmitterLimit { .. } => Choice::Sound,
            refusal => Choice::Refused(refusal),
        };
    };
    let Some(best) = best.filter(|best| *best != slot) else { return Choice::Sound };
    let Ok(ours) = replay.test(best, &request, limits, &cx) else { return Choice::Sound };
    Choice::Outranked(BetterSlot {
        slot: record.pool.slot(best).name().to_owned(),
        keys: [stocks, ours],
        costs_more: replay.weight(best) > replay.weight(slot),
        reads_usage: cx.has_read_usage(),
    })
}
