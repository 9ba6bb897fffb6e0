//! A cycle from one slot's side.

use foldhash::HashSet;

use super::census::{self, Attempt};
use super::clauses::Sieve;
use super::question::resolve;
use super::{Memory, Population, SlotVerdict, Unanswered, ranking};
use crate::cycle::{Outcome, Record, Replay};
use crate::pool::parent_name;

const MOST_REQUESTS: usize = 5000;

pub(super) fn explain(memory: &Memory, record: &Record, wanted: &str) -> Result<Box<SlotVerdict>, Unanswered> {
    let names = || record.slots.iter().map(|each| each.slot.name());
    let is_short_for = |name: &str| {
        let is_whole_machine = name.split_once('@').is_some_and(|(_, host)| host == wanted);
        name.strip_prefix(wanted).is_some_and(|rest| rest.starts_with(['@', '.']))
            || is_whole_machine && parent_name(name).is_none()
    };
    let name = resolve("slot", wanted, names(), is_short_for)?;
    let place = names().position(|each| each == name).unwrap_or_default();
    let slot = &record.slots[place].slot;

    let mut replay = Replay::new(record);
    let trimmed = replay.offer(place).is_none().then(|| census::absence(&replay, place));
    let (mut sieve, mut standings, mut requests) = (Sieve::default(), Vec::new(), Vec::new());
    for step in last_attempts(record).into_iter().filter(|step| has_ad(record, *step)).take(MOST_REQUESTS) {
        replay.advance(step);
        let (request, budget) = (record.steps[step].request, &record.steps[step].budget);
        let Some(bid) = replay.recorded_bid(request) else { continue };
        standings.extend(Attempt { replay: &replay, bid: &bid, budget }.census_of([place].into_iter()).standings);
        requests.push(request);
        if let Some(ad) = census::free(&replay, place) {
            sieve.add(bid.ad(), ad, &replay.context(), |_| false);
        }
    }
    replay.advance(record.steps.len());
    let hold = replay.offer(place).and_then(|offer| replay.matcher.hold(offer)).cloned();
    let describe = |place: usize| {
        let (request, submitter) = (&record.requests[requests[place]], record.submitter_of(requests[place]));
        format!("{}.{} of {}", request.cluster, request.proc, record.submitters[submitter].name)
    };
    let latest = memory.cycles().find_map(|cycle| Some((cycle, matches(cycle, name).next_back()?)));
    Ok(Box::new(SlotVerdict {
        slot: name.to_owned(),
        state: slot.ad().string("State"),
        occupant: slot.occupant().filter(|name| !name.is_empty()),
        is_draining: census::is_draining(slot),
        trimmed,
        hold,
        matches: matches(record, name).count(),
        last_match: latest.and_then(|(cycle, step)| ranking::explain(cycle, step)),
        idle_jobs: record.submitters.iter().fold(0, |sum, each| sum.saturating_add(each.idle_jobs.max(0))),
        requests: census::tally(&standings, describe),
        requirements: sieve.finish(Population::Requests),
    }))
}

fn matches<'a>(record: &'a Record, name: &'a str) -> impl DoubleEndedIterator<Item = usize> + 'a {
    (0..record.steps.len()).filter(move |step| match record.steps[*step].outcome {
        Outcome::Matched { slot, .. } => record.slots[slot].slot.name() == name,
        _ => false,
    })
}

/// Whether the step can be made again without asking a schedd for the job.
pub(super) fn has_ad(record: &Record, step: usize) -> bool {
    record.requests[record.steps[step].request].ad.is_some()
}

/// The last step of each submitter's autocluster, in order.
pub(super) fn last_attempts(record: &Record) -> Vec<usize> {
    let mut seen = HashSet::default();
    let is_last = |step: &usize| {
        let place = record.steps[*step].request;
        let request = &record.requests[place];
        seen.insert((record.submitter_of(place), request.autocluster.ok_or((request.cluster, request.proc))))
    };
    let mut steps: Vec<usize> = (0..record.steps.len()).rev().filter(is_last).collect();
    steps.reverse();
    steps
}
