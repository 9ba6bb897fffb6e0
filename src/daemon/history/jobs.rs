//! The jobs that ran, as the history has them.

use classad::Ad;
use foldhash::HashMap;
use rusqlite::{OptionalExtension, Row};
use serde::{Deserialize, Serialize};

use super::ads::{AdId, StoredAd};
use super::{Error, Period, Reader};
use engine::pool::{JobId, parent_name};

/// One run of a job. Times are Unix seconds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PastJob {
    pub submitter: String,
    /// `None` like `id`, if the slot did not say which job it ran.
    pub schedd: Option<String>,
    pub id: Option<JobId>,
    pub submitted: Option<i64>,
    pub slot: String,
    pub claim_start: i64,
    pub cores: f64,
    /// In MiB.
    pub memory: f64,
    pub gpus: f64,
    pub start: i64,
    /// `None` while it runs.
    pub end: Option<i64>,
    /// `left`, `preempted`, `vanished` or `gap`.
    pub ending: Option<String>,
    /// The request that it most likely was, for [`Reader::ad`].
    pub ad: Option<i64>,
}

/// A submitter's priority at some time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PastPriority {
    pub submitter: String,
    pub real_priority: f64,
    pub factor: f64,
}

pub(super) const SELECT_JOBS: &str = "SELECT submitter, schedd, cluster, proc, submitted, slot, claim_start, cores, memory, gpus, start, end, ending FROM jobs";

impl PastJob {
    /// From a row of [`SELECT_JOBS`].
    pub(super) fn of(row: &Row<'_>) -> rusqlite::Result<Self> {
        let amount = |column| row.get::<_, Option<f64>>(column).map(Option::unwrap_or_default);
        Ok(Self {
            submitter: row.get(0)?,
            schedd: row.get(1)?,
            id: job_id(row, 2)?,
            submitted: row.get(4)?,
            slot: row.get(5)?,
            claim_start: row.get(6)?,
            cores: amount(7)?,
            memory: amount(8)?,
            gpus: amount(9)?,
            start: row.get(10)?,
            end: row.get(11)?,
            ending: row.get(12)?,
            ad: None,
        })
    }
}

/// From the cluster in this column and the proc in the next.
pub(super) fn job_id(row: &Row<'_>, column: usize) -> rusqlite::Result<Option<JobId>> {
    let cluster: Option<i64> = row.get(column)?;
    Ok(cluster.zip(row.get(column + 1)?).map(|(cluster, proc)| JobId { cluster, proc }))
}

/// Requests' ads, each list in the order of its numbers.
type AdsBy<Key> = HashMap<Key, Vec<(i64, AdId)>>;

impl Reader {
    /// The runs that overlap the period, by their start.
    ///
    /// A run's ad is that of the nearest job of its cluster that was offered, and else that of its submitter's last
    /// match with its slot or that slot's parent.
    pub fn jobs(&self, period: &Period) -> Result<Vec<PastJob>, Error> {
        let mut by_cluster: AdsBy<(String, i64)> = HashMap::default();
        let mut by_slot: AdsBy<(String, String)> = HashMap::default();
        let mut select = self.connection().prepare(
            "SELECT schedd, cluster, proc, ad, submitter, slot, time FROM matches WHERE ad IS NOT NULL UNION ALL
             SELECT schedd, cluster, proc, ad, NULL, NULL, NULL FROM verdicts WHERE ad IS NOT NULL",
        )?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            by_cluster.entry((row.get(0)?, row.get(1)?)).or_default().push((row.get(2)?, row.get(3)?));
            if let Some(slot) = row.get(5)? {
                by_slot.entry((row.get(4)?, slot)).or_default().push((row.get(6)?, row.get(3)?));
            }
        }
        for list in by_cluster.values_mut().chain(by_slot.values_mut()) {
            list.sort_unstable();
        }

        let sql = format!("{SELECT_JOBS} WHERE start <= ? AND (end IS NULL OR end > ?) ORDER BY start, slot");
        let mut select = self.connection().prepare(&sql)?;
        let mut jobs: Vec<PastJob> =
            select.query_map([period.end, period.start], PastJob::of)?.collect::<Result<_, _>>()?;
        for job in &mut jobs {
            let of_cluster = || {
                let id = job.id?;
                let list = by_cluster.get(&(job.schedd.clone()?, id.cluster))?;
                last_up_to(list, id.proc).or(list.first().map(|(_, ad)| *ad))
            };
            let of_slot = |slot: String| last_up_to(by_slot.get(&(job.submitter.clone(), slot))?, job.start);
            job.ad = of_cluster().or_else(|| of_slot(job.slot.clone())).or_else(|| of_slot(parent_name(&job.slot)?));
        }
        Ok(jobs)
    }

    /// A request's significant attributes, without the job's id.
    pub fn ad(&self, id: i64) -> Result<Option<Ad>, Error> {
        Ok(self.stored_ad(id)?.map(|stored| stored.parse()))
    }

    pub(super) fn stored_ad(&self, id: AdId) -> Result<Option<StoredAd>, Error> {
        let mut select = self.connection().prepare_cached("SELECT text, significant FROM ads WHERE id = ?")?;
        Ok(select.query_one([id], |row| Ok(StoredAd { id, text: row.get(0)?, significant: row.get(1)? })).optional()?)
    }

    /// Of each submitter, the priority that was written nearest to `time`. That happens hourly while it has jobs.
    pub fn priorities(&self, time: i64) -> Result<Vec<PastPriority>, Error> {
        let sql = "SELECT submitter, real_priority, factor, min(abs(time - ?)) FROM priorities GROUP BY submitter";
        let mut select = self.connection().prepare(sql)?;
        let read = |row: &Row<'_>| {
            Ok(PastPriority { submitter: row.get(0)?, real_priority: row.get(1)?, factor: row.get(2)? })
        };
        Ok(select.query_map([time], read)?.collect::<Result<_, _>>()?)
    }
}

fn last_up_to(list: &[(i64, AdId)], most: i64) -> Option<AdId> {
    list[..list.partition_point(|(number, _)| *number <= most)].last().map(|(_, ad)| *ad)
}
