//! Stock's matches, made one by one on our slot list. Each is judged on the list as stock's own earlier matches left
//! it, so that one difference does not make all later ones look wrong.

use classad::Ad;
use foldhash::HashMap;

use super::classify::Sides;
use super::pairing::Pairing;
use engine::cycle::{Asked, Outcome, Record, Replay, Step, Visit};
use engine::matching::{Budget, Finding, Obstacle, Ranking};
use engine::pool::Rejection;

/// What our rules make of one of stock's choices.
#[derive(Debug)]
pub(super) enum Choice {
    /// We would choose the same at that point, or have no such match to hold it against.
    Sound,
    /// The slot was not on our list.
    Unlisted,
    /// It fails a test.
    Refused(Obstacle),
    /// Another candidate is as good or better.
    Outranked(Rival),
}

#[derive(Debug)]
pub(super) struct Rival {
    pub slot: String,
    /// The keys of stock's slot and of the rival.
    pub rankings: [Ranking; 2],
    /// It costs more, so a smaller share than ours would explain the choice.
    pub is_dearer: bool,
    /// The rankings change with each match.
    pub reads_usage: bool,
}

/// Judges stock's matches at `places`, which must ascend.
pub(super) fn retrace(sides: &Sides, places: &[usize]) -> Vec<Choice> {
    let Some((record, steps)) = stocks_record(sides) else { return places.iter().map(|_| Choice::Sound).collect() };
    let mut replay = Replay::new(&record);
    let judge = |place: &usize| match steps[*place] {
        Some((step, budget)) => {
            replay.advance(step);
            judge(&mut replay, step, budget)
        }
        None => Choice::Unlisted,
    };
    places.iter().map(judge).collect()
}

/// A match's step, and what the submitter could spend on our match of the same number.
type Retraced = Option<(usize, Option<Budget>)>;

/// Our record with stock's matches for its steps. `None` if our cycle gave nobody a turn.
fn stocks_record(sides: &Sides) -> Option<(Record, Vec<Retraced>)> {
    let ours = &sides.record;
    let any_visit = ours.visits.first()?;
    let mut record = ours.clone();
    (record.requests, record.steps) = (Vec::new(), Vec::new());
    let places: HashMap<&str, usize> = ours.slots.iter().map(|each| each.slot.name()).zip(0..).collect();
    let mut our_steps: HashMap<Option<usize>, Vec<&Step>> = HashMap::default();
    for (made, step) in sides.ours.iter().zip(&sides.steps).rev() {
        our_steps.entry(made.seat).or_default().push(&ours.steps[*step]);
    }
    let mut retraced = Vec::new();
    for made in &sides.stock {
        let twin = our_steps.get_mut(&made.seat).and_then(Vec::pop);
        let Some(&slot) = places.get(made.slot.as_str()) else {
            retraced.push(None);
            continue;
        };
        let is_theirs = |visit: &&Visit| Some(visit.entitlement.seat.submitter) == made.seat;
        let own_visit = twin
            .map(|step| &ours.visits[ours.requests[step.request].visit])
            .or_else(|| ours.visits.iter().rfind(is_theirs));
        let mut visit = own_visit.unwrap_or(any_visit).clone();
        visit.entitlement.seat.submitter = made.seat.unwrap_or(visit.entitlement.seat.submitter);
        let outcome = match made.autocluster {
            Some(_) => Outcome::Matched { slot, cost: weight(ours.slots[slot].slot.ad()), number: 0 },
            None => Outcome::Withdrawn { slot },
        };
        retraced.push(Some((record.steps.len(), twin.map(|step| step.budget))));
        record.steps.push(Step { request: record.requests.len(), budget: Budget::UNLIMITED, outcome });
        record.requests.push(asked(made, record.visits.len()));
        record.visits.push(visit);
    }
    Some((record, retraced))
}

fn asked(made: &Pairing, visit: usize) -> Asked {
    let (ad, (cluster, proc)) = (Some((&made.request).into()), made.job);
    Asked { ad, cluster, proc, autocluster: None, count: 1, visit, matched: 1, passed_over: 0 }
}

fn judge(replay: &mut Replay<'_>, step: usize, budget: Option<Budget>) -> Choice {
    let record = replay.record;
    let (Some(slot), Some(bid)) = (record.steps[step].outcome.slot(), replay.recorded_bid(record.steps[step].request))
    else {
        return Choice::Sound;
    };
    let best = budget.and_then(|budget| replay.best(&bid, &budget)).filter(|best| *best != slot);
    let (cx, budget) = (replay.context(), budget.unwrap_or(Budget::UNLIMITED));
    let finding = |slot| replay.matcher.examine(replay.offer(slot)?, &bid, &budget, &cx, &mut Rejection::default());
    let weight_of =
        |slot| replay.offer(slot).and_then(|offer| replay.matcher.listed(offer)).map(|offer| weight(offer.ad()));
    match (finding(slot), best.and_then(|best| Some((best, finding(best)?)))) {
        // An earlier match of stock's could not be repeated, and took the slot off the list.
        (None, _) if replay.chosen_at(slot).is_some() => Choice::Sound,
        (None, _) => Choice::Unlisted,
        (Some(Finding::Refused(obstacle)), _) => Choice::Refused(obstacle),
        (Some(Finding::Candidate(stocks)), Some((best, Finding::Candidate(ours)))) => Choice::Outranked(Rival {
            slot: record.slots[best].slot.name().to_owned(),
            rankings: [stocks, ours],
            is_dearer: weight_of(best) > weight_of(slot),
            reads_usage: cx.has_read_usage(),
        }),
        _ => Choice::Sound,
    }
}

fn weight(slot: &Ad) -> f64 {
    slot.number("SlotWeight").unwrap_or(1.0)
}
