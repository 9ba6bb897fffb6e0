//! Why a match went to its slot: the winner's key beside the others'.

use std::cmp::Reverse;

use classad::Ad;

use super::scope::settings_of;
use super::{Component, DecidedBy, MatchedJob, Overruled, Ranked};
use crate::cycle::{DecisionId, Record, Replay};
use crate::matching::{self, Key, MatchKind};
use crate::pool::SlotId;
use crate::pool::attributes::job_ad;

const MOST_LISTED: usize = 4;

/// A slot that passed every test.
struct Candidate {
    slot: SlotId,
    key: Key,
}

/// `None` unless the decision made a match.
pub(super) fn explain(record: &Record, decision_id: DecisionId) -> Option<MatchedJob> {
    let decision = &record.decisions[decision_id];
    let winner = decision.outcome.matched()?.slot;
    let mut replay = Replay::new(record);
    replay.advance_to(decision_id);
    let request = replay.recorded_request(decision.request)?;
    let candidate = |slot| {
        let key = replay.test(slot, &request, &decision.limits, &replay.context()).ok()?;
        Some(Candidate { slot, key })
    };
    let took_seat = replay.matcher.slot(winner).is_some_and(|listed| listed.mark().is_open_seat);
    let is_in_subpool = |slot: &SlotId| record.pool.slots[slot].subpool == record.subpool_of(decision.request);
    let considered = record.pool.slot_ids().filter(is_in_subpool).filter(|slot| !took_seat || *slot == winner);
    let mut candidates: Vec<Candidate> = considered.filter_map(candidate).collect();
    candidates.sort_by_key(|candidate| (candidate.slot != winner, Reverse(candidate.key)));

    let winning_key = candidates.first().filter(|first| first.slot == winner).map(|first| first.key);
    let is_repeatable = winning_key.is_some_and(|key| candidates.iter().all(|other| other.key <= key));
    let decided_by = match &candidates[..] {
        _ if !is_repeatable => Some(Component::Chance),
        [first, second, ..] => Some(first_difference(&first.key, &second.key)),
        _ => None,
    };
    let favourite = favourite(&candidates).filter(|_| is_repeatable);
    let name = |slot: SlotId| record.pool.slot(slot).name().to_owned();
    let mut ranking = Vec::new();
    for (place, candidate) in (1..).zip(&candidates) {
        if place <= MOST_LISTED || Some(candidate.slot) == favourite {
            ranking.push(ranked(place, name(candidate.slot), &candidate.key));
        }
    }

    let slot = record.pool.slot(winner);
    let expression = |component| expression(component, &settings_of(record, decision).matching, request.ad());
    let preempts = winning_key.is_some_and(|key| key.kind() != MatchKind::Free);
    Some(MatchedJob {
        job: record.matched_job(decision_id)?,
        submitter: record.name_of(record.submitter_of(decision.request)).to_owned(),
        slot: name(winner),
        subpool: record.subpool_name_of(winner),
        matched_at: record.start,
        made_for: None,
        is_offline: slot.is_offline(),
        wake_timeout: record.settings.policies.wakes.as_ref().filter(|_| slot.is_offline()).map(|it| it.timeout),
        took_seat,
        is_idle: false,
        preempted: preempts.then(|| slot.occupant().unwrap_or_else(|| "some of its dynamic slots".into())),
        candidates: candidates.len(),
        free_slots_only: !record.has_claimed_slots,
        ranking,
        decided_by: decided_by.map(|component| DecidedBy { component, expression: expression(component) }),
        overruled: favourite.map(|favourite| Overruled {
            favourite: name(favourite),
            knob: "NEGOTIATOR_PRE_JOB_RANK".into(),
            expression: expression(Component::PreJobRank).unwrap_or_default(),
        }),
    })
}

/// The candidate that the job ranks highest, unless the first, which won, is as good.
fn favourite(candidates: &[Candidate]) -> Option<SlotId> {
    let winner = candidates.first()?;
    // No change to a rank would help a slot that is less ready.
    let as_ready = candidates.iter().filter(|other| other.key.readiness() == winner.key.readiness());
    let best = as_ready.reduce(|best, next| if next.key.job_rank() > best.key.job_rank() { next } else { best })?;
    (best.slot != winner.slot).then_some(best.slot)
}

fn first_difference(winner: &Key, second: &Key) -> Component {
    let components = [
        (Component::Readiness, winner.readiness() != second.readiness()),
        (Component::PreJobRank, winner.pre_job_rank() != second.pre_job_rank()),
        (Component::JobRank, winner.job_rank() != second.job_rank()),
        (Component::PostJobRank, winner.post_job_rank() != second.post_job_rank()),
        (Component::Taking, winner.kind() != second.kind()),
        (Component::PreemptionRank, winner.preemption_rank() != second.preemption_rank()),
    ];
    components.into_iter().find(|(_, differs)| *differs).map_or(Component::Order, |(component, _)| component)
}

fn expression(component: Component, settings: &matching::Settings, job: &Ad) -> Option<String> {
    let expr = match component {
        Component::PreJobRank => settings.pre_job_rank.as_ref(),
        Component::JobRank => job_ad::RANK.expr(job),
        Component::PostJobRank => settings.post_job_rank.as_ref(),
        Component::PreemptionRank => settings.preemption_rank.as_ref(),
        Component::Readiness | Component::Taking | Component::Order | Component::Chance => None,
    };
    expr.map(|expr| expr.to_string().trim().to_owned())
}

fn ranked(place: usize, slot: String, key: &Key) -> Ranked {
    Ranked {
        place,
        slot,
        pre_job_rank: key.pre_job_rank(),
        job_rank: key.job_rank(),
        post_job_rank: key.post_job_rank(),
        taken_by: key.kind(),
        preemption_rank: key.preemption_rank(),
    }
}
