//! A cycle from one slot's side.

use super::clauses::ClauseCounter;
use super::question::resolve;
use super::standings::{self, ReplayedAttempt};
use super::varying::Forecasts;
use super::{Memory, Population, SlotVerdict, Standing, Unanswered, ranking};
use crate::cycle::{DecisionId, Record, Replay};
use crate::pool::attributes::slot_ad;
use crate::pool::{RequestId, SlotId, parent_name};

const MOST_REQUESTS: usize = 5000;

pub(super) fn explain(memory: &Memory, record: &Record, wanted: &str) -> Result<Box<SlotVerdict>, Unanswered> {
    let id = find(record, wanted)?;
    let slot = record.pool.slot(id);

    let mut replay = Replay::new(record);
    let mut counter = ClauseCounter::default();
    let mut forecasts = Forecasts::default();
    let mut toward_requests = Vec::new();
    for decision_id in
        record.last_decisions().into_iter().filter(|decision_id| record.has_ad_for(*decision_id)).take(MOST_REQUESTS)
    {
        let decision = &record.decisions[decision_id];
        replay.advance_to(decision_id);
        let Some(request) = replay.recorded_request(decision.request) else { continue };
        let attempt = ReplayedAttempt { replay: &replay, request: &request, limits: &decision.limits };
        for (_, standing) in attempt.standings_of([id].into_iter(), &mut forecasts).of_slots {
            toward_requests.push((decision.request, standing));
        }
        if let Some(ad) = standings::free(&replay, id) {
            counter.add(request.ad(), ad, &replay.context(), |_| false);
        }
    }
    replay.advance_to(record.decisions.next_key());

    let describe = |request: RequestId| {
        format!("{} of {}", record.requests[request].job, record.name_of(record.submitter_of(request)))
    };
    let latest = memory.cycles().find_map(|cycle| Some((cycle, matches(cycle, slot.name()).next_back()?)));
    let restriction = replay.matcher.slot(id).and_then(|listed| listed.mark().reason());
    let pending = record.pool.slots[&id].is_pending.then_some(Standing::Pending);
    Ok(Box::new(SlotVerdict {
        slot: slot.name().to_owned(),
        subpool: record.subpool_name_of(id),
        state: slot_ad::STATE.string(slot.ad(), &replay.context()),
        occupant: slot.occupant().filter(|name| !name.is_empty()),
        is_draining: standings::is_draining(&replay, id),
        trimmed: record.pool.slots[&id].trimmed.map(standings::of_trimmed).or(pending),
        restriction: restriction.cloned(),
        matches: matches(record, slot.name()).count(),
        last_match: latest.and_then(|(cycle, decision_id)| ranking::explain(cycle, decision_id)),
        idle_jobs: record.pool.submitters.iter().fold(0, |sum, each| sum.saturating_add(each.idle_jobs.max(0))),
        requests: standings::tally(&toward_requests, describe),
        requirements: counter.finish(Population::Requests),
    }))
}

/// `wanted` may lack the host or the domain, or be a host with one slot that is not dynamic.
fn find(record: &Record, wanted: &str) -> Result<SlotId, Unanswered> {
    let pool = &record.pool;
    let is_short_for = |name: &str| {
        let is_whole_machine = name.split_once('@').is_some_and(|(_, host)| host == wanted);
        name.strip_prefix(wanted).is_some_and(|rest| rest.starts_with(['@', '.']))
            || is_whole_machine && parent_name(name).is_none()
    };
    let name = resolve("slot", wanted, pool.slots.values().map(|each| each.slot.name()), is_short_for)?;
    let found = pool.slot_ids().find(|id| pool.slot(*id).name() == name);
    found.ok_or_else(|| Unanswered::Unknown { kind: "slot", name: wanted.to_owned() })
}

/// By name, so that matches from before a restart of the startd count too.
fn matches<'a>(record: &'a Record, name: &'a str) -> impl DoubleEndedIterator<Item = DecisionId> + 'a {
    record.decisions.keys().filter(move |decision_id| {
        record.decisions[*decision_id]
            .outcome
            .matched()
            .is_some_and(|matched| record.pool.slot(matched.slot).name() == name)
    })
}
