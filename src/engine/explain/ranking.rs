//! Why a match went to its slot: the winner's key beside the others'.

use std::cmp::Reverse;

use classad::Ad;

use super::census::Attempt;
use super::job::matched_job;
use super::{Component, Decision, MatchedJob, Overruled, Ranked, Taking};
use crate::cycle::{Record, Replay};
use crate::matching::{Finding, Kind, Policy, Ranking};
use crate::pool::Rejection;

const MOST_LISTED: usize = 4;

/// `None` unless `step` made a match.
pub(super) fn explain(record: &Record, step: usize) -> Option<MatchedJob> {
    let (job, made) = (matched_job(record, step)?, &record.steps[step]);
    let winner = made.outcome.slot()?;
    let mut replay = Replay::new(record);
    replay.advance(step);
    let bid = replay.recorded_bid(made.request)?;
    let attempt = Attempt { replay: &replay, bid: &bid, budget: &made.budget };
    let candidate = |place| match attempt.finding(place, &mut Rejection::default())? {
        Finding::Candidate(ranking) => Some((place, ranking)),
        _ => None,
    };
    let mut candidates: Vec<(usize, Ranking)> = (0..record.slots.len()).filter_map(candidate).collect();
    candidates.sort_by_key(|(place, ranking)| (*place != winner, Reverse(*ranking)));

    let (slot, policy) = (&record.slots[winner].slot, &record.settings.policy);
    let name = |place: usize| record.slots[place].slot.name().to_owned();
    let won = candidates.first().filter(|(place, _)| *place == winner).map(|(_, ranking)| *ranking);
    let is_repeatable = won.is_some_and(|won| candidates.iter().all(|(_, other)| *other <= won));
    let decided_by = match (won, candidates.get(1)) {
        (Some(won), Some((_, second))) if is_repeatable => Some(first_difference(&won, second)),
        _ => (!is_repeatable).then_some(Component::Chance),
    };
    let favourite = favourite(&candidates).filter(|_| is_repeatable);
    let listed = (0..candidates.len()).filter(|place| *place < MOST_LISTED || Some(*place) == favourite);
    let evicts = won.is_some_and(|won| won.kind() != Kind::Free);
    Some(MatchedJob {
        job,
        submitter: record.submitters[record.submitter_of(made.request)].name.clone(),
        slot: name(winner),
        matched_at: record.start,
        made_for: None,
        is_offline: slot.is_offline(),
        wake_timeout: record.settings.policies.wakes.as_ref().filter(|_| slot.is_offline()).map(|it| it.timeout),
        is_idle: false,
        preempted: evicts.then(|| slot.occupant().unwrap_or_else(|| "some of its dynamic slots".into())),
        candidates: candidates.len(),
        free_slots_only: !record.has_claimed_slots,
        ranking: listed.map(|place| ranked(place + 1, name(candidates[place].0), &candidates[place].1)).collect(),
        decided_by: decided_by
            .map(|component| Decision { component, expression: expression(component, policy, bid.ad()) }),
        overruled: favourite.map(|place| Overruled {
            favourite: name(candidates[place].0),
            knob: "NEGOTIATOR_PRE_JOB_RANK".into(),
            expression: expression(Component::PreJobRank, policy, bid.ad()).unwrap_or_default(),
        }),
    })
}

/// The place of the candidate that the job ranks highest, unless the winner is as good.
fn favourite(candidates: &[(usize, Ranking)]) -> Option<usize> {
    let job_rank = |place: usize| candidates[place].1.scores()[1];
    // No change to a rank would help a slot that is less ready.
    (0..candidates.len())
        .filter(|place| candidates[*place].1.readiness() == candidates[0].1.readiness())
        .reduce(|best, next| if job_rank(next) > job_rank(best) { next } else { best })
        .filter(|best| *best > 0)
}

fn first_difference(winner: &Ranking, second: &Ranking) -> Component {
    let differ = |index: usize| winner.scores()[index] != second.scores()[index];
    let components = [
        (Component::Readiness, winner.readiness() != second.readiness()),
        (Component::PreJobRank, differ(0)),
        (Component::JobRank, differ(1)),
        (Component::PostJobRank, differ(2)),
        (Component::Taking, winner.kind() != second.kind()),
        (Component::PreemptionRank, differ(3)),
    ];
    components.into_iter().find(|(_, differs)| *differs).map_or(Component::Order, |(component, _)| component)
}

fn expression(component: Component, policy: &Policy, job: &Ad) -> Option<String> {
    let expr = match component {
        Component::PreJobRank => policy.pre_job_rank.as_ref(),
        Component::JobRank => job.get("Rank").map(|rank| rank.expr()),
        Component::PostJobRank => policy.post_job_rank.as_ref(),
        Component::PreemptionRank => policy.preemption_rank.as_ref(),
        Component::Readiness | Component::Taking | Component::Order | Component::Chance => None,
    };
    expr.map(|expr| expr.to_string().trim().to_owned())
}

fn ranked(place: usize, slot: String, ranking: &Ranking) -> Ranked {
    let [pre_job_rank, job_rank, post_job_rank, preemption_rank] = ranking.scores();
    let taken_by = match ranking.kind() {
        Kind::Free => Taking::Free,
        Kind::RankPreemption => Taking::RankPreemption,
        Kind::PriorityPreemption => Taking::PriorityPreemption,
    };
    Ranked { place, slot, pre_job_rank, job_rank, post_job_rank, taken_by, preemption_rank }
}
