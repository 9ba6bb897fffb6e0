//! Scoring estimates from what cycles see, with no question to a schedd. A request names only the first of its jobs.

use foldhash::{HashMap, HashSet};

use super::{Scored, Scores, estimate_start};
use crate::cycle::{Record, RecordedRequest};
use crate::explain::{Job, JobId, StartEstimate};
use crate::pool::RequestId;
use crate::pool::attributes::job_ad;

/// An estimate for the first job of a rejected request that has none yet. `turn` picks one of several such requests.
pub fn score_one(record: &Record, scores: &Scores, turn: usize) -> Option<Scored> {
    let known: HashSet<(&str, JobId)> =
        scores.iter().filter(|scored| !scored.has_started).map(|scored| (&*scored.schedd, scored.job)).collect();
    let is_new = |id: &RequestId| {
        let request = &record.requests[*id];
        let is_named = request.served == 0 && request.job.proc >= 0 && request.ad.is_some();
        is_named && schedd_of(record, *id).is_some_and(|schedd| !known.contains(&(schedd, request.job)))
    };
    let rejected = record.last_decisions().into_iter().map(|id| &record.decisions[id]);
    let rejected = rejected.filter(|decision| decision.outcome.rejection().is_some());
    let requests: Vec<RequestId> = rejected.map(|decision| decision.request).filter(is_new).collect();
    let id = requests[turn.checked_rem(requests.len())?];

    let request = &record.requests[id];
    let submitter = &record.pool.submitters[record.submitter_of(id)];
    let mut ad = request.ad.as_ref()?.unpack();
    job_ad::SUBMITTER.set(&mut ad, submitter.advertised_name.as_str());
    let schedd = submitter.schedd_name.clone()?;
    let job = Job { ad, schedd, schedd_address: submitter.schedd_address.clone(), jobs_ahead: None };
    match estimate_start(record, scores, request.job, &job) {
        StartEstimate::Estimated(estimate) => Some(Scored::new(&job.schedd, request.job, estimate)),
        StartEstimate::Unknown { .. } => None,
    }
}

/// The jobs that one cycle was offered, as far as its requests name them. They were idle then.
pub struct OfferedJobs<'a> {
    /// By schedd and cluster.
    requests: HashMap<(&'a str, i64), Vec<&'a RecordedRequest>>,
}

impl<'a> OfferedJobs<'a> {
    pub fn of(record: &'a Record) -> Self {
        let mut requests: HashMap<(&str, i64), Vec<&RecordedRequest>> = HashMap::default();
        for (id, request) in record.requests.iter_enumerated() {
            if let Some(schedd) = schedd_of(record, id) {
                requests.entry((schedd, request.job.cluster)).or_default().push(request);
            }
        }
        Self { requests }
    }

    /// Supposes that a request's jobs are numbered in a row.
    pub fn has(&self, schedd: &str, job: JobId) -> bool {
        let mut of_cluster = self.requests.get(&(schedd, job.cluster)).into_iter().flatten();
        of_cluster.any(|request| (0..request.count).contains(&job.proc.saturating_sub(request.job.proc)))
    }
}

fn schedd_of(record: &Record, request: RequestId) -> Option<&str> {
    record.pool.submitters[record.submitter_of(request)].schedd_name.as_deref()
}
