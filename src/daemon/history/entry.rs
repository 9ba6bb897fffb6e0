//! What is written to the file. An entry is plain data, so that a commit which fails can be tried again.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use rusqlite::{Connection, Params, params};

use super::ads::{AdId, StoredAd};
use super::{Figures, MINUTE, Series, estimates};
use engine::claims::{Claim, ClaimSize, Ended, Ending, StartedJob};
use engine::explain::Scored;
use engine::pool::JobId;

/// The key of a verdict's or a match's row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct RowKey {
    pub time: i64,
    /// Tells the rows of one second apart.
    pub number: i64,
}

/// Why some idle jobs of one submitter and schedd got no slot.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Verdict {
    pub submitter: String,
    pub group: String,
    pub schedd: String,
    /// `None` for the jobs that were not offered.
    pub first: Option<JobId>,
    /// How many were offered in a row, from the first.
    pub offered: i64,
    pub jobs: i64,
    pub cause: String,
    pub reason: Option<Arc<str>>,
    pub ad: Option<AdId>,
}

#[derive(Debug, Clone)]
pub(super) struct Match {
    pub submitter: String,
    pub schedd: String,
    pub job: JobId,
    pub slot: String,
    pub subpool: String,
    pub cost: f64,
    pub preempted: Option<String>,
}

#[derive(Debug, Clone)]
pub(super) enum Entry {
    Coverage {
        start: i64,
        end: i64,
    },
    /// To be added to the minute's row.
    Figures {
        minute: i64,
        series: Arc<Series>,
        figures: Figures,
    },
    /// All knobs of policy that the site sets.
    Knobs {
        time: i64,
        knobs: BTreeMap<String, String>,
    },
    Change {
        time: i64,
        name: String,
        old: Option<String>,
        new: Option<String>,
    },
    Priority {
        time: i64,
        submitter: String,
        real_priority: f64,
        factor: f64,
    },
    Ad {
        time: i64,
        ad: StoredAd,
    },
    VerdictBegan(RowKey, Verdict),
    VerdictReason(RowKey, Arc<str>),
    VerdictEnded(RowKey, i64),
    Match(RowKey, Match, Option<AdId>),
    MatchOutcome {
        key: RowKey,
        was_claimed: bool,
    },
    ClaimBegan(Arc<Claim>),
    ClaimEnded(Ended<Claim>),
    JobBegan(Arc<StartedJob>),
    JobEnded(Ended<StartedJob>),
    /// A start estimate, or what has become of it.
    Estimate(Box<Scored>),
}

/// The ids of the series that have been written lately.
pub(super) type SeriesIds = HashMap<Arc<Series>, i64>;

impl Entry {
    /// Whether it is kept only for `NEGOTIATOR_HISTORY_DETAIL_DAYS`.
    pub fn is_detail(&self) -> bool {
        !matches!(self, Self::Coverage { .. } | Self::Figures { .. } | Self::Knobs { .. } | Self::Change { .. })
    }

    pub fn write(&self, file: &Connection, ids: &mut SeriesIds) -> rusqlite::Result<()> {
        match self {
            Self::Coverage { start, end } => run(
                file,
                "INSERT INTO coverage VALUES (?, ?) ON CONFLICT DO UPDATE SET end = max(end, excluded.end)",
                [start, end],
            ),
            Self::Figures { minute, series, figures } => write_figures(file, ids, *minute, series, figures),
            Self::Knobs { time, knobs } => write_knobs(file, *time, knobs),
            Self::Change { time, name, old, new } => run(file, ADD_CHANGE, params![time, name, old, new]),
            Self::Priority { time, submitter, real_priority, factor } => run(
                file,
                "REPLACE INTO priorities VALUES (?, ?, ?, ?)",
                params![time, submitter, finite(*real_priority), finite(*factor)],
            ),
            Self::Ad { time, ad } => run(
                file,
                "INSERT INTO ads VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET last_used = excluded.last_used",
                params![ad.id, ad.text, ad.significant, time],
            ),
            Self::VerdictBegan(key, verdict) => write_verdict(file, *key, verdict),
            Self::VerdictReason(key, reason) => run(
                file,
                "UPDATE verdicts SET reason = ? WHERE start = ? AND number = ?",
                params![reason, key.time, key.number],
            ),
            Self::VerdictEnded(key, end) => {
                run(file, "UPDATE verdicts SET end = ? WHERE start = ? AND number = ?", [*end, key.time, key.number])
            }
            Self::Match(key, made, ad) => write_match(file, *key, made, *ad),
            Self::MatchOutcome { key, was_claimed } => run(
                file,
                "UPDATE matches SET outcome = ? WHERE time = ? AND number = ?",
                params![if *was_claimed { "claimed" } else { "failed" }, key.time, key.number],
            ),
            Self::Estimate(scored) => estimates::write(file, scored),
            Self::ClaimBegan(claim) => write_claim(file, claim),
            Self::ClaimEnded(Ended { what, end, ending }) => run(
                file,
                "UPDATE claims SET end = ?, ending = ? WHERE start = ? AND slot = ?",
                params![end, label(*ending), what.start, what.slot_name],
            ),
            Self::JobBegan(job) => write_job(file, job),
            Self::JobEnded(Ended { what, end, ending }) => run(
                file,
                "UPDATE jobs SET end = ?, ending = ? WHERE start = ? AND slot = ?",
                params![end, label(*ending), what.start, what.claim.slot_name],
            ),
        }
    }
}

const ADD_CHANGE: &str = "INSERT INTO changes VALUES (?, ?, ?, ?)";

pub(super) fn run(file: &Connection, sql: &str, values: impl Params) -> rusqlite::Result<()> {
    file.prepare_cached(sql)?.execute(values).map(drop)
}

pub(super) fn label(ending: Ending) -> &'static str {
    match ending {
        Ending::Left => "left",
        Ending::Preempted => "preempted",
        Ending::Vanished => "vanished",
    }
}

/// SQLite takes what is not a number for NULL, which would fail the whole commit.
fn finite(number: f64) -> f64 {
    if number.is_finite() { number } else { 0.0 }
}

fn write_figures(
    file: &Connection,
    ids: &mut SeriesIds,
    minute: i64,
    series: &Arc<Series>,
    figures: &Figures,
) -> rusqlite::Result<()> {
    let id = match ids.get(series) {
        Some(id) => *id,
        None => {
            let sql = "INSERT INTO series VALUES (NULL, ?, ?, ?, ?, ?)
                       ON CONFLICT DO UPDATE SET last_used = max(last_used, excluded.last_used) RETURNING id";
            let values = params![series.subpool, series.kind.label(), series.name, series.cause, minute];
            let id = file.prepare_cached(sql)?.query_one(values, |row| row.get(0))?;
            ids.insert(Arc::clone(series), id);
            id
        }
    };
    if series.is_of_waits() {
        let sql = "INSERT INTO waits VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET job_seconds = job_seconds + ?4";
        return run(file, sql, params![MINUTE, minute, id, finite(figures.waiting)]);
    }
    let mut statement = file.prepare_cached(
        "INSERT INTO figures VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
         usage_cores = usage_cores + ?4, usage_gpus = usage_gpus + ?5, usage_weight = usage_weight + ?6,
         entitlement_cores = entitlement_cores + ?7, entitlement_gpus = entitlement_gpus + ?8,
         entitlement_weight = entitlement_weight + ?9,
         demand_cores = demand_cores + ?10, demand_gpus = demand_gpus + ?11, demand_weight = demand_weight + ?12,
         shortfall_cores = shortfall_cores + ?13, shortfall_gpus = shortfall_gpus + ?14,
         shortfall_weight = shortfall_weight + ?15, started_jobs = started_jobs + ?16, waited = waited + ?17",
    )?;
    for (column, key) in (1..).zip([MINUTE, minute, id]) {
        statement.raw_bind_parameter(column, key)?;
    }
    let quantities = [figures.usage, figures.entitlement, figures.demand, figures.shortfall];
    let amounts = quantities.into_iter().flat_map(|each| [each.cores, each.gpus, each.weight]);
    for (column, amount) in (4..).zip(amounts.chain([figures.started_jobs, figures.waited])) {
        statement.raw_bind_parameter(column, finite(amount))?;
    }
    statement.raw_execute().map(drop)
}

/// The knobs of a new file are no changes.
fn write_knobs(file: &Connection, time: i64, knobs: &BTreeMap<String, String>) -> rusqlite::Result<()> {
    let mut select = file.prepare("SELECT name, value FROM knobs")?;
    let known = select.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?;
    let known: BTreeMap<String, String> = known.collect::<Result<_, _>>()?;
    let has_past: bool = file.query_one("SELECT EXISTS (SELECT 1 FROM coverage)", [], |row| row.get(0))?;
    let unset = known.keys().filter(|name| !knobs.contains_key(*name));
    for name in knobs.keys().chain(unset).filter(|name| known.get(*name) != knobs.get(*name)) {
        if has_past {
            run(file, ADD_CHANGE, params![time, name, known.get(name), knobs.get(name)])?;
        }
        match knobs.get(name) {
            Some(value) => run(file, "REPLACE INTO knobs VALUES (?, ?)", [name, value])?,
            None => run(file, "DELETE FROM knobs WHERE name = ?", [name])?,
        }
    }
    Ok(())
}

fn write_verdict(file: &Connection, key: RowKey, verdict: &Verdict) -> rusqlite::Result<()> {
    let Verdict { submitter, group, schedd, first, offered, jobs, cause, reason, ad } = verdict;
    let cluster = first.map(|job| job.cluster);
    let proc = first.map(|job| job.proc);
    run(
        file,
        "REPLACE INTO verdicts VALUES (?, ?, NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![key.time, key.number, submitter, group, schedd, cluster, proc, offered, jobs, cause, reason, ad],
    )
}

fn write_match(file: &Connection, key: RowKey, made: &Match, ad: Option<AdId>) -> rusqlite::Result<()> {
    let Match { submitter, schedd, job, slot, subpool, cost, preempted } = made;
    run(
        file,
        "REPLACE INTO matches VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)",
        params![key.time, key.number, submitter, schedd, job.cluster, job.proc, slot, subpool, cost, preempted, ad],
    )
}

/// One that is seen again after a restart replaces its row, and so is open again.
fn write_claim(file: &Connection, claim: &Claim) -> rusqlite::Result<()> {
    let ClaimSize { cores, memory, gpus, weight } = claim.size;
    run(
        file,
        "REPLACE INTO claims VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL)",
        params![claim.start, claim.slot_name, claim.subpool, claim.submitter, cores, memory, gpus, weight],
    )
}

fn write_job(file: &Connection, started: &StartedJob) -> rusqlite::Result<()> {
    let StartedJob { claim, job, start } = started;
    let ClaimSize { cores, memory, gpus, weight } = claim.size;
    let job = job.as_ref();
    run(
        file,
        "REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL)",
        params![
            start,
            claim.slot_name,
            claim.start,
            claim.subpool,
            claim.submitter,
            job.map(|job| &job.schedd),
            job.map(|job| job.id.cluster),
            job.map(|job| job.id.proc),
            job.and_then(|job| job.submitted),
            cores,
            memory,
            gpus,
            weight
        ],
    )
}
