//! Both sides' matches in the same terms, and which of them have no counterpart.
//!
//! A log names a request by its first job, and which job that is depends on what the schedd has started meanwhile.
//! So two matches are the same if they give the same slot to the same autocluster of the same submitter.

use std::collections::VecDeque;

use classad::Ad;
use foldhash::HashMap;

use super::logs::StockMatch;
use crate::tools::image::PoolImage;
use crate::tools::model::schedd::autocluster::{AutoclusterId, Autoclusters};
use engine::cycle::{DecisionId, Record};
use engine::pool::{JobId, SubmitterId};

/// Tells a job from all others in the pool.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct JobKey {
    pub schedd: String,
    pub id: JobId,
}

impl JobKey {
    pub fn of(ad: &Ad) -> Self {
        let id = JobId { cluster: ad.integer("ClusterId").unwrap_or(0), proc: ad.integer("ProcId").unwrap_or(0) };
        Self { schedd: ad.string("ScheddName").unwrap_or_default(), id }
    }
}

/// One submitter's alike jobs on one schedd.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct SubmittersAutocluster {
    schedd: String,
    submitter: Option<String>,
    id: AutoclusterId,
}

/// The idle jobs of a look.
pub(super) struct IdleJobs<'a> {
    by_key: HashMap<JobKey, IdleJob<'a>>,
    autoclusters: Autoclusters,
}

struct IdleJob<'a> {
    ad: &'a Ad,
    autocluster: SubmittersAutocluster,
}

/// A match of either side.
#[derive(Debug, Clone)]
pub(super) struct ComparedMatch {
    pub submitter: String,
    pub job: JobId,
    pub slot: String,
    pub preempts: bool,
    /// The submitter's ad, if it took part in our cycle.
    pub submitter_id: Option<SubmitterId>,
    /// `None` if the job was not idle in our look.
    pub autocluster: Option<SubmittersAutocluster>,
    /// The job's significant attributes, or none.
    pub request: Ad,
}

/// Positions among stock's matches and among ours. At least one is given.
#[derive(Debug, Clone, Copy)]
pub(super) struct Unpaired {
    pub stock: Option<usize>,
    pub ours: Option<usize>,
}

impl<'a> IdleJobs<'a> {
    pub fn new(look: &'a PoolImage, record: &Record) -> Self {
        let mut autoclusters = Autoclusters::default();
        autoclusters.add_significant(&record.significant);
        let mut by_key = HashMap::default();
        for ad in &look.jobs {
            let key = JobKey::of(ad);
            let id = autoclusters.of(ad).id;
            let autocluster =
                SubmittersAutocluster { schedd: key.schedd.clone(), submitter: ad.string("Submitter"), id };
            by_key.insert(key, IdleJob { ad, autocluster });
        }
        Self { by_key, autoclusters }
    }

    /// The autocluster that a job had in this look.
    pub fn autocluster(&self, ad: &Ad) -> Option<&SubmittersAutocluster> {
        self.by_key.get(&JobKey::of(ad)).map(|job| &job.autocluster)
    }

    pub fn stocks(&self, made: &StockMatch, record: &Record) -> ComparedMatch {
        let StockMatch { job, submitter, schedd_address, preempts, slot } = made.clone();
        let submitter_id =
            record.pool.submitters.position(|each| each.name == submitter && each.schedd_address == schedd_address);
        self.complete(
            ComparedMatch { submitter, job, slot, preempts, submitter_id, autocluster: None, request: Ad::new() },
            record,
        )
    }

    /// Our matches, each with its decision.
    pub fn ours(&self, record: &Record) -> Vec<(ComparedMatch, DecisionId)> {
        let mut ours = Vec::new();
        for (id, decision) in record.decisions.iter_enumerated() {
            let Some(matched) = decision.outcome.matched() else { continue };
            let job = record.requests[decision.request].job;
            let submitter = record.submitter_of(decision.request);
            let slot = record.pool.slot(matched.slot);
            let pairing = ComparedMatch {
                submitter: record.name_of(submitter).to_owned(),
                job,
                slot: slot.name().to_owned(),
                preempts: slot.is_in_use(),
                submitter_id: Some(submitter),
                autocluster: None,
                request: Ad::new(),
            };
            ours.push((self.complete(pairing, record), id));
        }
        ours
    }

    /// Adds what the look tells of the match's job.
    fn complete(&self, mut made: ComparedMatch, record: &Record) -> ComparedMatch {
        if let Some(submitter) = made.submitter_id
            && let Some(schedd) = record.pool.submitters[submitter].schedd_name.clone()
            && let Some(job) = self.by_key.get(&JobKey { schedd, id: made.job })
        {
            made.autocluster = Some(job.autocluster.clone());
            made.request = self.autoclusters.significant_part(job.ad);
        }
        made
    }
}

/// What is left when equal matches are struck out. Those of one autocluster are put side by side.
pub(super) fn unpaired(stock: &[ComparedMatch], ours: &[ComparedMatch]) -> Vec<Unpaired> {
    let mut ours_by_slot: HashMap<_, VecDeque<usize>> = HashMap::default();
    for (position, made) in ours.iter().enumerate() {
        ours_by_slot.entry((&made.autocluster, &made.slot)).or_default().push_back(position);
    }
    let mut stocks_left = Vec::new();
    for (position, made) in stock.iter().enumerate() {
        let equal_ones = ours_by_slot.get_mut(&(&made.autocluster, &made.slot));
        if made.autocluster.is_none() || equal_ones.and_then(VecDeque::pop_front).is_none() {
            stocks_left.push(position);
        }
    }

    let mut ours_by_autocluster: HashMap<_, VecDeque<usize>> = HashMap::default();
    for position in ascending(ours_by_slot.into_values()) {
        ours_by_autocluster.entry(&ours[position].autocluster).or_default().push_back(position);
    }
    let mut unpaired = Vec::new();
    for position in stocks_left {
        let ours = ours_by_autocluster.get_mut(&stock[position].autocluster).and_then(VecDeque::pop_front);
        unpaired.push(Unpaired { stock: Some(position), ours });
    }
    for position in ascending(ours_by_autocluster.into_values()) {
        unpaired.push(Unpaired { stock: None, ours: Some(position) });
    }
    unpaired
}

fn ascending(lists: impl Iterator<Item = VecDeque<usize>>) -> Vec<usize> {
    let mut positions: Vec<usize> = lists.flatten().collect();
    positions.sort_unstable();
    positions
}
