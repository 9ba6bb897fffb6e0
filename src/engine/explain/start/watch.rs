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

impl Scores {
    /// Those whose jobs were offered in this cycle, and so were idle then.
    pub fn offered_in<'a>(&'a mut self, record: &'a Record) -> impl Iterator<Item = &'a mut Scored> {
        let mut by_cluster: HashMap<(&str, i64), Vec<&RecordedRequest>> = HashMap::default();
        for (id, request) in record.requests.iter_enumerated() {
            if let Some(schedd) = schedd_of(record, id) {
                by_cluster.entry((schedd, request.job.cluster)).or_default().push(request);
            }
        }
        self.unstarted().filter(move |scored| {
            let has_job = |request: &&RecordedRequest| {
                (0..request.count).contains(&scored.job.proc.saturating_sub(request.job.proc))
            };
            let requests = by_cluster.get(&(&*scored.schedd, scored.job.cluster));
            requests.is_some_and(|requests| requests.iter().any(has_job))
        })
    }
}

fn schedd_of(record: &Record, request: RequestId) -> Option<&str> {
    record.pool.submitters[record.submitter_of(request)].schedd_name.as_deref()
}
