//! Both sides' matches in the same terms, and which of them have no counterpart.
//!
//! A log names a request by its first job, and which job that is depends on what the schedd has started meanwhile.
//! So two matches are the same if they give the same slot to the same autocluster of the same submitter.

use std::collections::VecDeque;

use classad::Ad;
use foldhash::HashMap;

use super::logs::StockMatch;
use crate::tools::image::PoolImage;
use crate::tools::model::schedd::autocluster::Autoclusters;
use engine::cycle::{DecisionId, Record};
use engine::pool::SubmitterId;

/// `ClusterId` and `ProcId`.
pub(super) type JobId = (i64, i64);

/// A job's schedd and id.
pub(super) fn job_key(ad: &Ad) -> (String, JobId) {
    let number = |name| ad.integer(name).unwrap_or(0);
    (ad.string("ScheddName").unwrap_or_default(), (number("ClusterId"), number("ProcId")))
}

/// The idle jobs of a look.
pub(super) struct Jobs<'a> {
    by_key: HashMap<(String, JobId), (&'a Ad, usize)>,
    autoclusters: Autoclusters,
}

/// A match of either side.
#[derive(Debug, Clone)]
pub(super) struct Pairing {
    pub submitter: String,
    pub job: JobId,
    pub slot: String,
    pub preempts: bool,
    /// The submitter's ad, if it took part in our cycle.
    pub submitter_id: Option<SubmitterId>,
    /// A number for one submitter's alike jobs on one schedd, if the job was idle in our look.
    pub autocluster: Option<usize>,
    /// The job's significant attributes, or none.
    pub request: Ad,
}

/// Places among stock's matches and among ours. At least one is given.
#[derive(Debug, Clone, Copy)]
pub(super) struct Unpaired {
    pub stock: Option<usize>,
    pub ours: Option<usize>,
}

impl<'a> Jobs<'a> {
    pub fn new(look: &'a PoolImage, record: &Record) -> Self {
        let mut autoclusters = Autoclusters::default();
        autoclusters.add_significant(&record.significant);
        let mut numbers = HashMap::default();
        let mut by_key = HashMap::default();
        for ad in &look.jobs {
            let key = job_key(ad);
            let alike = (key.0.clone(), ad.string("Submitter"), autoclusters.of(ad).id);
            let next = numbers.len();
            by_key.insert(key, (ad, *numbers.entry(alike).or_insert(next)));
        }
        Self { by_key, autoclusters }
    }

    /// The autocluster that a job had in this look.
    pub fn autocluster(&self, ad: &Ad) -> Option<usize> {
        self.by_key.get(&job_key(ad)).map(|(_, autocluster)| *autocluster)
    }

    pub fn stocks(&self, made: &StockMatch, record: &Record) -> Pairing {
        let StockMatch { job, submitter, schedd_address, preempts, slot } = made.clone();
        let submitter_id =
            record.pool.submitters.position(|each| each.name == submitter && each.schedd_address == schedd_address);
        self.complete(
            Pairing { submitter, job, slot, preempts, submitter_id, autocluster: None, request: Ad::new() },
            record,
        )
    }

    /// Our matches, each with its decision.
    pub fn ours(&self, record: &Record) -> Vec<(Pairing, DecisionId)> {
        let mut ours = Vec::new();
        for (id, decision) in record.decisions.iter_enumerated() {
            let Some(matched) = decision.outcome.matched() else { continue };
            let job = record.requests[decision.request].job;
            let submitter = record.submitter_of(decision.request);
            let slot = record.pool.slot(matched.slot);
            let pairing = Pairing {
                submitter: record.name_of(submitter).to_owned(),
                job: (job.cluster, job.proc),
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

    fn complete(&self, pairing: Pairing, record: &Record) -> Pairing {
        let schedd = pairing.submitter_id.and_then(|id| record.pool.submitters[id].schedd_name.clone());
        match schedd.and_then(|schedd| self.by_key.get(&(schedd, pairing.job))) {
            Some((ad, number)) => {
                Pairing { autocluster: Some(*number), request: self.autoclusters.significant_part(ad), ..pairing }
            }
            None => pairing,
        }
    }
}

/// What is left when equal matches are struck out. Those of one autocluster are put side by side.
pub(super) fn unpaired(stock: &[Pairing], ours: &[Pairing]) -> Vec<Unpaired> {
    let mut by_slot: HashMap<_, VecDeque<usize>> = HashMap::default();
    for (place, made) in ours.iter().enumerate() {
        by_slot.entry((made.autocluster, &made.slot)).or_default().push_back(place);
    }
    let is_left = |place: &usize| {
        let made = &stock[*place];
        made.autocluster.and_then(|_| by_slot.get_mut(&(made.autocluster, &made.slot))?.pop_front()).is_none()
    };
    let stocks_left: Vec<usize> = (0..stock.len()).filter(is_left).collect();
    let mut ours_left: Vec<usize> = by_slot.into_values().flatten().collect();
    ours_left.sort_unstable();
    let mut by_autocluster: HashMap<_, VecDeque<usize>> = HashMap::default();
    ours_left.into_iter().for_each(|place| by_autocluster.entry(ours[place].autocluster).or_default().push_back(place));
    let beside = |place: usize| Unpaired {
        stock: Some(place),
        ours: by_autocluster.get_mut(&stock[place].autocluster).and_then(VecDeque::pop_front),
    };
    let mut unpaired: Vec<Unpaired> = stocks_left.into_iter().map(beside).collect();
    let mut only_ours: Vec<usize> = by_autocluster.into_values().flatten().collect();
    only_ours.sort_unstable();
    unpaired.extend(only_ours.into_iter().map(|place| Unpaired { stock: None, ours: Some(place) }));
    unpaired
}
