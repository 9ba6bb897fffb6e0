//! Reading a schedd's job queue as `condor_q` does, and its history as `condor_history` does.

use std::time::Duration;

use classad::{Ad, Attribute, Expr, Interner, Value};

use cedar::{self, Address, Client, Connection, Options};
use engine::pool::JobId;

const QUERY_SCHEDD_HISTORY: i32 = 515;
const QUERY_JOB_ADS: i32 = 516;

/// Which jobs are wanted, and how much of each.
#[derive(Debug, Clone, Default)]
pub struct Query {
    /// Only the jobs for which this is true.
    pub constraint: Option<Expr>,
    /// Only these attributes, and those that they refer to. Empty means all.
    pub projection: Vec<String>,
    /// At most this many jobs.
    pub limit: Option<u32>,
}

/// Why a queue could not be read.
#[derive(Debug, thiserror::Error)]
pub enum QueueError {
    /// The conversation failed, or the schedd does not grant READ.
    #[error(transparent)]
    Connection(#[from] cedar::Error),
    /// The schedd answered with an error.
    #[error("the schedd refused the query: {0}")]
    Refused(String),
}

/// The jobs of the schedd at `schedd`, in no particular order and without private attributes.
///
/// A job with a line that does not parse is left out, with a warning. `timeout` bounds each silence.
pub async fn jobs(client: &Client, schedd: &Address, query: &Query, timeout: Duration) -> Result<Vec<Ad>, QueueError> {
    let mut connection = client.start_command(schedd, QUERY_JOB_ADS, Options::timeout(timeout)).await?;
    connection.send(connection.message().ad(&query.ad())).await?;
    receive_jobs(&mut connection, schedd, query.limit).await
}

/// The newest job with this id that has left the queue. The schedd reads its history back to the time `since`.
pub async fn past_job(
    client: &Client,
    schedd: &Address,
    id: JobId,
    since: i64,
    timeout: Duration,
) -> Result<Option<Ad>, QueueError> {
    let lines = [
        format!("Requirements = ClusterId == {} && ProcId == {}", id.cluster, id.proc),
        format!("Since = EnteredCurrentStatus < {since}"),
        "NumJobMatches = 1".into(),
        "StreamResults = true".into(),
    ];
    let query: Ad = lines.iter().filter_map(|line| Attribute::parse(line.as_bytes()).ok()).collect();
    let mut connection = client.start_command(schedd, QUERY_SCHEDD_HISTORY, Options::timeout(timeout)).await?;
    connection.send(connection.message().ad(&query)).await?;
    // The first ad only says that each has a message of its own.
    Ok(receive_jobs(&mut connection, schedd, Some(2)).await?.pop().filter(|job| job.contains("ClusterId")))
}

async fn receive_jobs(
    connection: &mut Connection,
    schedd: &Address,
    limit: Option<u32>,
) -> Result<Vec<Ad>, QueueError> {
    // The jobs of a cluster repeat nearly every line.
    let mut interner = Interner::default();
    let mut jobs = Vec::new();
    loop {
        let mut message = connection.receive().await?;
        let lines = message.raw_ad()?;
        let parsed = lines.lines().filter_map(|line| interner.attribute(line).ok()).collect::<Vec<_>>();
        let is_whole = parsed.len() == lines.lines().len();
        let ad: Ad = parsed.into_iter().filter(|attribute| !attribute.is_private()).collect();
        // A job's `Owner` is a string; in the closing ad it is 0.
        if ad.integer("Owner") == Some(0) {
            return match ad.integer("ErrorCode").unwrap_or(0) {
                0 => Ok(jobs),
                code => Err(QueueError::Refused(ad.string("ErrorString").unwrap_or_else(|| format!("error {code}")))),
            };
        }
        if !is_whole {
            let [cluster, proc] = ["ClusterId", "ProcId"].map(|name| ad.integer(name).unwrap_or(-1));
            tracing::warn!("Ignoring job {cluster}.{proc} of the schedd at {schedd}: an attribute does not parse");
        } else if limit.is_none_or(|limit| jobs.len() < limit as usize) {
            jobs.push(ad);
        }
    }
}

/// How many idle jobs of the same submitter come before `job`, by `JobPrio` and then by id. The schedd sends only a count.
pub async fn jobs_ahead(client: &Client, schedd: &Address, job: &Ad, timeout: Duration) -> Option<i64> {
    let id = JobId { cluster: job.integer("ClusterId")?, proc: job.integer("ProcId")? };
    let priority = job.integer("JobPrio").unwrap_or(0);
    let quoted = |name| job.string(name).map(|text| Expr::from(Value::from(text.as_str())));
    let submitter = match quoted("AccountingGroup") {
        Some(group) => format!("AccountingGroup =?= {group}"),
        None => format!("AccountingGroup =?= undefined && User =?= {}", quoted("User")?),
    };
    let is_older = format!("ClusterId < {0} || ClusterId == {0} && ProcId < {1}", id.cluster, id.proc);
    // Jobs of the scheduler, grid, parallel and local universes are not offered.
    let constraint = format!(
        "JobStatus == 1 && {submitter} && !member(JobUniverse, {{ 7, 9, 11, 12 }}) \
         && (JobPrio > {priority} || JobPrio == {priority} && ({is_older}))"
    );
    let mut query = Query { constraint: Some(Expr::parse(constraint).ok()?), ..Query::default() }.ad();
    query.set("SummaryOnly", true);
    let mut connection = client.start_command(schedd, QUERY_JOB_ADS, Options::timeout(timeout)).await.ok()?;
    connection.send(connection.message().ad(&query)).await.ok()?;
    connection.receive().await.ok()?.ad().ok()?.integer("Idle")
}

impl Query {
    fn ad(&self) -> Ad {
        let mut ad = Ad::new();
        ad.set("Requirements", self.constraint.clone().unwrap_or_else(|| true.into()));
        ad.set("SendServerTime", false);
        if !self.projection.is_empty() {
            ad.set("Projection", self.projection.join("\n"));
        }
        if let Some(limit) = self.limit {
            ad.set("LimitResults", limit);
        }
        ad
    }
}
