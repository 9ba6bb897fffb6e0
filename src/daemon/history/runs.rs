//! The runs of jobs in a period, with what else a replay of it needs.

use std::collections::BTreeMap;

use rusqlite::OptionalExtension;
use serde::{Deserialize, Serialize};

use super::{Error, Kept, PastJob, PastPriority, Period, Reader};

/// Bounds the daemon's memory. About so many runs may begin in one answer's period.
const MOST_RUNS: i64 = 200_000;

/// The answer to [`Query::Runs`](super::Query::Runs).
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Runs {
    /// All that the history has from the time that was asked for.
    pub period: Period,
    /// If the runs are too many for one answer: those that start after this time are left out.
    pub cut_at: Option<i64>,
    /// By their start. Some began before the period.
    pub jobs: Vec<PastJob>,
    /// Their requests, in the long form.
    pub ads: BTreeMap<i64, String>,
    /// As the period began.
    pub priorities: Vec<PastPriority>,
}

impl Runs {
    pub(super) fn since(reader: &Reader, time: i64) -> Result<Self, Error> {
        let period = reader.period(time, i64::MAX, Kept::Details)?;
        let sql = "SELECT start FROM jobs WHERE start > ? AND start < ? ORDER BY start LIMIT 1 OFFSET ?";
        let cut_at =
            reader.connection().query_one(sql, [period.start, period.end, MOST_RUNS], |row| row.get(0)).optional()?;
        let jobs = reader.jobs(&Period { end: cut_at.unwrap_or(period.end), ..period.clone() })?;
        let mut ads = BTreeMap::new();
        for id in jobs.iter().filter_map(|job| job.ad) {
            if !ads.contains_key(&id)
                && let Some(stored) = reader.stored_ad(id)?
            {
                ads.insert(id, stored.text);
            }
        }
        Ok(Self { priorities: reader.priorities(period.start)?, period, cut_at, jobs, ads })
    }

    /// Adds the answer for the time at which these were cut.
    pub fn extend(&mut self, later: Self) {
        self.jobs.extend(later.jobs.into_iter().filter(|job| Some(job.start) > self.cut_at));
        self.ads.extend(later.ads);
        self.period.end = later.period.end;
        self.cut_at = later.cut_at;
    }
}
