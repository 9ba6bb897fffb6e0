//! Scoring start estimates: those that `why` has given, and as many of our own as cost little.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use rusqlite::{Connection, params};

use super::budget::{Budget, thread_time};
use super::entry::{Entry, run};
use engine::claims::StartedJob;
use engine::cycle::Record;
use engine::explain::{self, Estimate, JobId, Scored, Scores};

/// The seconds from one estimate of our own to the next, at least.
const PAUSE: i64 = 10;
/// About the CPU seconds that one costs for each slot of the pool.
const COST_FOR_EACH_SLOT: f64 = 2e-5;

#[derive(Default)]
pub(super) struct Estimates {
    /// As the file has them, once the entries are committed. Questions share them.
    pub scores: Arc<Scores>,
    budget: Budget,
    /// When the cycle began for which the last estimate of our own was tried, and how many have been.
    last_try: i64,
    tries: usize,
}

impl Estimates {
    /// For a cycle, as [`Budget::earn`].
    pub fn earn(&mut self, cpu: Duration, seconds: i64, slots: usize) {
        self.budget.expect_cost(slots as f64 * COST_FOR_EACH_SLOT);
        self.budget.earn(cpu, seconds, slots);
    }

    /// Takes in an estimate, unless its job has one that is not settled yet. So asking often weighs no more.
    pub fn add(&mut self, scored: Scored, entries: &mut Vec<Entry>) {
        if self.scores.iter().all(|known| known.has_started || !known.is_for_job_of(&scored)) {
            entries.push(Entry::Estimate(Box::new(scored.clone())));
            Arc::make_mut(&mut self.scores).add(scored);
        }
    }

    pub fn note_starts(&mut self, started: &[Arc<StartedJob>], entries: &mut Vec<Entry>) {
        let named = started.iter().filter_map(|each| Some((each.job.as_ref()?, each.start)));
        let starts: HashMap<(&str, JobId), i64> = named.map(|(job, start)| ((&*job.schedd, job.id), start)).collect();
        self.update(entries, |scored| {
            let start = *starts.get(&(&*scored.schedd, scored.job))?;
            let mut started = scored.clone();
            started.note_start(start);
            Some(started)
        });
    }

    /// Notes which jobs are still idle, and perhaps makes an estimate for another.
    pub fn examine(&mut self, record: &Record, entries: &mut Vec<Entry>) {
        if record.start.abs_diff(self.last_try) < PAUSE.unsigned_abs() || !self.budget.allows_work() {
            return;
        }
        let start = thread_time();
        self.last_try = record.start;
        self.tries += 1;
        let offered = explain::OfferedJobs::of(record);
        self.update(entries, |scored| {
            let mut idle = scored.clone();
            idle.waited_until = record.start;
            // A row is written again only when its bound has passed, or its wait has grown by a quarter.
            let waited = scored.waited_until.saturating_sub(scored.estimate.made);
            let is_news = idle.has_held() != scored.has_held() || record.start - scored.waited_until > waited / 4;
            (is_news && offered.has(&scored.schedd, scored.job)).then_some(idle)
        });
        if let Some(scored) = explain::score_one(record, &self.scores, self.tries) {
            self.add(scored, entries);
        }
        self.budget.pay_since(start);
    }

    /// Replaces each estimate whose job has not started by what `changed` gives, if anything.
    fn update(&mut self, entries: &mut Vec<Entry>, changed: impl Fn(&Scored) -> Option<Scored>) {
        // The scores are copied only if there is a change.
        if self.scores.iter().any(|scored| !scored.has_started && changed(scored).is_some()) {
            for scored in Arc::make_mut(&mut self.scores).unstarted() {
                if let Some(new) = changed(scored) {
                    entries.push(Entry::Estimate(Box::new(new.clone())));
                    *scored = new;
                }
            }
        }
    }
}

pub(super) fn write(file: &Connection, scored: &Scored) -> rusqlite::Result<()> {
    let Scored { schedd, job, estimate, waited_until, has_started, .. } = scored;
    let Estimate { made, submitter, cores, jobs_ahead, earliest, forecast, likely, bound, .. } = estimate;
    run(
        file,
        "REPLACE INTO estimates VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            made,
            schedd,
            job.cluster,
            job.proc,
            submitter,
            cores,
            jobs_ahead,
            earliest,
            forecast,
            likely,
            bound,
            waited_until,
            has_started
        ],
    )
}

/// Those that were made from `since` to `until`, oldest first.
pub(super) fn read(file: &Connection, since: i64, until: i64) -> rusqlite::Result<Vec<Scored>> {
    let mut select = file.prepare("SELECT * FROM estimates WHERE made BETWEEN ? AND ? ORDER BY made")?;
    let rows = select.query_map([since, until], |row| {
        let estimate = Estimate {
            likely: row.get("likely")?,
            bound: row.get("bound")?,
            jobs_ahead: row.get("jobs_ahead")?,
            like_estimates: 0,
            seat_in: None,
            submitter: row.get("submitter")?,
            cores: row.get("cores")?,
            made: row.get("made")?,
            earliest: row.get("earliest")?,
            forecast: row.get::<_, Option<i64>>("forecast")?.filter(|seconds| *seconds >= 0),
        };
        let job = JobId { cluster: row.get("cluster")?, proc: row.get("proc")? };
        let mut scored = Scored::new(&row.get::<_, String>("schedd")?, job, estimate);
        scored.waited_until = row.get("waited_until")?;
        scored.has_started = row.get("started")?;
        Ok(scored)
    })?;
    rows.collect()
}
