//! How long a job has been in its queue. A request has no `QDate`, but a schedd numbers its clusters in order.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::fairshare::Notes;
use crate::pool::CyclePool;
use crate::pool::stored_ad::{from_note, to_note};

/// What a schedd's key begins with, among those of the waiters.
const KEY_PREFIX: &str = "schedd:";
/// For one schedd. With these, an age of up to a month is right to within about a fifth.
const MOST_STEPS: usize = 64;
/// In seconds, since each step is written to the accountant's file.
const SHORTEST_STEP: i64 = 60;

/// The schedd had given out this cluster id by then.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Step {
    cluster: i64,
    time: i64,
}

/// For each schedd, when the highest cluster id of its rejected requests rose.
#[derive(Debug, Default)]
pub(super) struct Arrivals(BTreeMap<String, Vec<Step>>);

impl Arrivals {
    pub fn from_notes(notes: &Notes) -> Self {
        let steps = |(key, note): (&String, _)| Some((key.strip_prefix(KEY_PREFIX)?.to_owned(), from_note(note)?));
        Self(notes.iter().filter_map(steps).collect())
    }

    /// Notes that a job of this cluster waits, and gives the time by which that had been submitted.
    pub fn note(&mut self, schedd: &str, cluster: i64, now: i64) -> i64 {
        let steps = self.0.entry(schedd.to_owned()).or_default();
        if let Some(step) = steps.iter().find(|step| step.cluster >= cluster) {
            return step.time.min(now);
        }
        steps.pop_if(|last| last.time >= now);
        if steps.last().is_none_or(|last| now.saturating_sub(last.time) >= SHORTEST_STEP) {
            steps.push(Step { cluster, time: now });
        }
        if steps.len() > MOST_STEPS {
            drop_least_useful(steps, now);
        }
        now
    }

    /// Keeps the schedds that have idle jobs.
    pub fn into_notes(self, pool: &CyclePool) -> Notes {
        let waiting = pool.submitters.iter().filter(|submitter| submitter.idle_jobs > 0);
        let schedds: foldhash::HashSet<&str> = waiting.filter_map(|each| each.schedd_name.as_deref()).collect();
        let kept = self.0.iter().filter(|(schedd, _)| schedds.contains(schedd.as_str()));
        kept.map(|(schedd, steps)| (format!("{KEY_PREFIX}{schedd}"), to_note(steps))).collect()
    }
}

/// Drops the step whose clusters lose the smallest part of their age by it.
fn drop_least_useful(steps: &mut Vec<Step>, now: i64) {
    let age = |step: &Step| now.saturating_sub(step.time).max(1) as f64;
    let parts_kept = steps.windows(3).map(|three| age(&three[2]) / age(&three[0]));
    if let Some((before, _)) = parts_kept.enumerate().max_by(|(_, one), (_, other)| one.total_cmp(other)) {
        steps.remove(before + 1);
    }
}
