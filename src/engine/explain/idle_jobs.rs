//! How many of a submitter's jobs are idle.
//!
//! Its ad may be five minutes old, since a schedd sends none when it starts jobs on leftovers or on reused claims. The slots
//! show those jobs, so they are taken off, also once they have ended.

use classad::At;
use foldhash::HashMap;

use super::summary::bounded;
use crate::claims::global_job;
use crate::cycle::Record;
use crate::pool::{IdVec, SubmitterId};

/// A job that started up to so many seconds before an ad was sent may or may not be idle in it.
const LONGEST_LAG: i64 = 5;

/// One submitter ad's jobs, as the slots show them.
#[derive(Clone, Copy, Default)]
struct Running {
    all: i64,
    started_after_the_ad: i64,
    /// Those, and the ones that started just before it.
    started_lately: i64,
}

/// At the start of the cycle.
pub(super) fn of_submitters(record: &Record) -> IdVec<SubmitterId, i64> {
    let submitters = &record.pool.submitters;
    let mut by_name: HashMap<&str, Vec<SubmitterId>> = HashMap::default();
    for (id, submitter) in submitters.iter_enumerated() {
        by_name.entry(&submitter.name).or_default().push(id);
    }
    by_name.retain(|_, ads| ads.iter().any(|id| submitters[*id].idle_jobs > 0));
    let mut running: IdVec<SubmitterId, Running> = submitters.iter().map(|_| Running::default()).collect();
    for slot in record.pool.slots.values().map(|each| &each.slot).filter(|slot| slot.runs_a_job()) {
        let id = match slot.charged_to().and_then(|name| by_name.get(name)).map(Vec::as_slice) {
            None => None,
            Some([only]) => Some(*only),
            Some(several) => global_job(slot, &At(record.start)).and_then(|job| {
                several.iter().copied().find(|id| submitters[*id].schedd_name.as_deref() == Some(&job.schedd))
            }),
        };
        let Some(id) = id else { continue };
        running[id].all += 1;
        if let Some((start, advertised)) = slot.job_start().zip(submitters[id].advertised_at) {
            running[id].started_after_the_ad += i64::from(start > advertised);
            running[id].started_lately += i64::from(start.saturating_add(LONGEST_LAG) >= advertised);
        }
    }
    let idle = |(id, running): (SubmitterId, Running)| {
        let not_advertised = running.all - bounded(submitters[id].running_jobs);
        let started = running.started_after_the_ad.max(running.started_lately.min(not_advertised));
        (bounded(submitters[id].idle_jobs) - started - record.left_since_ads[id]).max(0)
    };
    running.into_iter_enumerated().map(idle).collect()
}
