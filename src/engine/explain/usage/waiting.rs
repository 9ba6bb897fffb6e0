//! The jobs that a cycle left idle, with what they ask for.

use std::hash::BuildHasher;

use classad::{Ad, At};
use foldhash::HashMap;

use super::Quantity;
use super::slots::Capacity;
use crate::cycle::{DecisionId, Record};
use crate::explain::Category;
use crate::explain::shares::Sharing;
use crate::explain::summary::{Unmatched, by_submitter};
use crate::pool::attributes::{TIMELESS, submitter_ad};
use crate::pool::{IdVec, RequestId, Resources, SubmitterId, attributes::slot_ad, slot_weight};

/// Idle jobs of one submitter that are taken to be alike.
pub(super) struct Waiting {
    pub submitter: SubmitterId,
    pub category: Category,
    pub jobs: f64,
    /// What one asks for.
    pub each: Quantity,
    pub basis: Basis,
}

/// How it is known what some jobs ask for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Basis {
    /// From the ad of the request that this decision left idle.
    Request(DecisionId),
    /// They were not offered, and are taken to be like the submitter's other jobs.
    OtherJobs,
    /// Only from the submitter's ad, which does not tell whether they need GPUs.
    SubmitterAd,
}

/// What is remembered of autoclusters from one cycle to the next, so that their ads need not be read again.
#[derive(Debug, Default)]
pub(super) struct Autoclusters {
    sizes: HashMap<AutoclusterKey, Quantity>,
    refined: HashMap<AutoclusterKey, Refinement>,
}

/// A hash of the submitter's name, its schedd and the autocluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct AutoclusterKey(u64);

/// What a replay made of a rejection.
#[derive(Debug)]
struct Refinement {
    recorded: Category,
    replayed: Category,
}

impl AutoclusterKey {
    fn of(record: &Record, request: RequestId) -> Self {
        let submitter = &record.pool.submitters[record.submitter_of(request)];
        let key = (&submitter.name, &submitter.schedd_address, record.requests[request].autocluster());
        Self(foldhash::quality::FixedState::default().hash_one(key))
    }
}

impl Autoclusters {
    /// Starts afresh from a replay, before which the `unmatched` had the `recorded` categories.
    pub fn after_replay(record: &Record, unmatched: &[Unmatched], recorded: Vec<Category>) -> Self {
        let refinement = |(each, recorded): (&Unmatched, Category)| {
            let key = AutoclusterKey::of(record, record.decisions[each.decision].request);
            (key, Refinement { recorded, replayed: each.category })
        };
        Self { sizes: HashMap::default(), refined: unmatched.iter().zip(recorded).map(refinement).collect() }
    }

    /// Gives each the category that the last replay found, if it is still rejected in the same way.
    pub fn refine(&self, record: &Record, unmatched: &mut [Unmatched]) {
        for each in unmatched {
            let known = self.refined.get(&AutoclusterKey::of(record, record.decisions[each.decision].request));
            if let Some(known) = known.filter(|known| known.recorded == each.category) {
                each.category = known.replayed;
            }
        }
    }

    /// `None` if the request's ad was not kept.
    fn size(&mut self, record: &Record, request: RequestId) -> Option<Quantity> {
        let ad = record.requests[request].ad.as_ref()?;
        Some(*self.sizes.entry(AutoclusterKey::of(record, request)).or_insert_with(|| asked_by(&ad.unpack(), record)))
    }

    /// All idle jobs, given those of the rejected requests.
    pub fn waiting(&mut self, sharing: &Sharing<'_>, unmatched: &[Unmatched], capacity: &Capacity<'_>) -> Vec<Waiting> {
        let record = sharing.record;
        let mut last_requests: IdVec<SubmitterId, Option<RequestId>> = vec![None; record.pool.submitters.len()].into();
        for (id, _) in record.requests.iter_enumerated().filter(|(_, request)| request.ad.is_some()) {
            last_requests[record.submitter_of(id)] = Some(id);
        }
        let mut all = Vec::new();
        for own in by_submitter(sharing, unmatched, |_| true) {
            for part in own.idle.iter().filter(|part| part.jobs > 0) {
                let first = all.len();
                let mut unseen = part.jobs;
                for each in own.unmatched.iter().filter(|each| each.category == part.cause) {
                    let Some(size) = self.size(record, record.decisions[each.decision].request) else { continue };
                    unseen -= each.jobs;
                    all.push(Waiting {
                        submitter: own.submitter,
                        category: part.cause,
                        jobs: each.jobs as f64,
                        each: size,
                        basis: Basis::Request(each.decision),
                    });
                }
                // A schedd holds back the jobs that are like a rejected one.
                match all[first..].iter_mut().max_by(|a, b| a.jobs.total_cmp(&b.jobs)) {
                    Some(largest) => largest.jobs += unseen as f64,
                    None => {
                        let offered = last_requests[own.submitter].and_then(|request| self.size(record, request));
                        let running = capacity.running.get(record.name_of(own.submitter));
                        let like = offered.or_else(|| running.map(|running| running.size * running.jobs.recip()));
                        all.push(Waiting {
                            submitter: own.submitter,
                            category: part.cause,
                            jobs: unseen as f64,
                            each: like.unwrap_or_else(|| advertised(record, own.submitter)),
                            basis: if like.is_some() { Basis::OtherJobs } else { Basis::SubmitterAd },
                        });
                    }
                }
            }
        }
        all
    }
}

/// A job's weight is that of a dynamic slot of its size, by the negotiator's `SLOT_WEIGHT`.
fn asked_by(job: &Ad, record: &Record) -> Quantity {
    let cx = &At(record.start);
    let asked = Resources::asked(job, &Ad::new(), cx);
    let dynamic = asked.in_ad_of(&Ad::from_iter([record.settings.slot_weight.clone()]));
    let bounded = |amount: f64| amount.min(MOST_OF_ONE_JOB);
    Quantity {
        cores: bounded(asked.cores().unwrap_or(1.0)),
        gpus: bounded(asked.amount(slot_ad::GPUS.name()).unwrap_or(0.0)),
        weight: bounded(slot_weight(&dynamic, record.settings.matching.use_slot_weights, cx)),
    }
}

/// What a job asks for is its user's to write, and is summed.
const MOST_OF_ONE_JOB: f64 = 1e6;

/// By default a schedd weighs a job by its cores.
fn advertised(record: &Record, submitter: SubmitterId) -> Quantity {
    let submitter = &record.pool.submitters[submitter];
    let all = submitter_ad::WEIGHTED_IDLE_JOBS.number(&submitter.ad, &TIMELESS);
    let each = all.map(|all| all / submitter.idle_jobs as f64).filter(|each| (1.0..MOST_OF_ONE_JOB).contains(each));
    let cores = each.unwrap_or(1.0);
    Quantity { cores, gpus: 0.0, weight: if record.settings.matching.use_slot_weights { cores } else { 1.0 } }
}
