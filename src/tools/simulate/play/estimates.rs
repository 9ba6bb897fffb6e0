//! Asking `why` for the start time of each new job that its first cycle leaves idle, and scoring the answer.

use std::ops::Range;

use engine::cycle::Record;
use engine::explain::{self, Job, Scored, Scores, StartEstimate, StartScore};
use foldhash::HashMap;
use serde::Serialize;

use crate::tools::model::collector::NO_ADDRESS;
use crate::tools::model::schedd::{BatchId, JobId, Schedds};

/// An estimate costs about as much as a cycle. So only this many are made for each, of which so many can be saved up.
const FOR_EACH_CYCLE: f64 = 0.15;
const MOST_SAVED: f64 = 1000.0;
const AT_FIRST: f64 = 3.0;

/// How many jobs were asked about, and how good the answers were.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct StartEstimates {
    /// The jobs that did not start in their first cycle.
    pub left_idle: i64,
    /// Those of them that were asked about and got no time.
    pub unknown: usize,
    /// Those that got one.
    #[serde(flatten)]
    pub score: StartScore,
}

#[derive(Default)]
pub(super) struct Estimates {
    /// The jobs that have been submitted since the last cycle, by their indices in their batch.
    new_jobs: Vec<(BatchId, Range<i64>)>,
    /// How many may be made now, besides [`AT_FIRST`].
    saved: f64,
    left_idle: i64,
    unknown: usize,
    recent: Scores,
    all: Vec<Scored>,
    /// The places in `all` of those whose jobs are idle, by the job's batch and index.
    idle: HashMap<(usize, i64), usize>,
}

impl Estimates {
    pub fn note_submitted(&mut self, batch: BatchId, indices: Range<i64>) {
        self.new_jobs.push((batch, indices));
    }

    pub fn note_start(&mut self, job: JobId, now: i64) {
        let Some(place) = self.idle.remove(&(job.batch.position(), job.index)) else { return };
        let started = &mut self.all[place];
        started.note_start(now);
        for scored in self.recent.unstarted().filter(|each| each.is_for_job_of(started)) {
            scored.note_start(now);
        }
    }

    /// Call this when the cycle's matches have been claimed. Of too many jobs, some are picked at even distances.
    pub fn ask(&mut self, record: &Record, schedds: &Schedds) {
        self.saved = (self.saved + FOR_EACH_CYCLE).min(MOST_SAVED);
        let mut idle = std::mem::take(&mut self.new_jobs);
        for (batch, indices) in &mut idle {
            indices.start = indices.start.max(schedds.batch(*batch).taken()).min(indices.end);
        }
        let jobs: i64 = idle.iter().map(|(_, indices)| indices.end - indices.start).sum();
        let asked = jobs.min((self.saved + AT_FIRST) as i64);
        self.left_idle += jobs;
        self.saved -= asked as f64;
        if asked > 0 {
            self.recent.unstarted().for_each(|scored| scored.waited_until = record.start);
        }
        let mut picks = (0..asked).map(|pick| (2 * pick + 1) * jobs / (2 * asked)).peekable();
        let mut passed = 0;
        for (batch, indices) in idle {
            let first = passed;
            passed += indices.end - indices.start;
            while let Some(pick) = picks.next_if(|pick| *pick < passed) {
                self.ask_about(JobId { batch, index: indices.start + pick - first, has_run: false }, record, schedds);
            }
        }
    }

    fn ask_about(&mut self, job: JobId, record: &Record, schedds: &Schedds) {
        let queued = &schedds.batch(job.batch).job;
        let id = explain::JobId { cluster: queued.cluster, proc: queued.proc + job.index };
        let name = &schedds.queue_of(job).name;
        let mut ad = schedds.ad(job);
        ad.set("Submitter", name.submitter.as_str());
        ad.remove("AutoClusterId");
        let jobs_ahead = Some(schedds.jobs_ahead(job.batch, job.index));
        let asked = Job { ad, schedd: name.schedd.clone(), schedd_address: NO_ADDRESS.to_owned(), jobs_ahead };
        match explain::estimate_start(record, &self.recent, id, &asked) {
            StartEstimate::Estimated(estimate) => {
                let scored = Scored::new(&asked.schedd, id, estimate);
                self.idle.insert((job.batch.position(), job.index), self.all.len());
                self.all.push(scored.clone());
                self.recent.add(scored);
            }
            StartEstimate::Unknown { .. } => self.unknown += 1,
        }
    }

    /// A job that is still idle at the `end` has missed its bound if that has passed.
    pub fn report(mut self, end: i64) -> StartEstimates {
        for place in self.idle.into_values() {
            self.all[place].waited_until = end;
        }
        StartEstimates { left_idle: self.left_idle, unknown: self.unknown, score: StartScore::of(&self.all) }
    }
}
