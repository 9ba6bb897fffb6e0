//! The jobs that a cycle left idle, with what they ask for.

use std::hash::BuildHasher;
use std::sync::Arc;

use classad::{Ad, At};
use foldhash::HashMap;

use super::Quantity;
use super::slots::Capacity;
use super::subpools::{FittingSubpools, subpools_of_demand};
use crate::cycle::{DecisionId, Record, Settings};
use crate::explain::Category;
use crate::explain::shares::Sharing;
use crate::explain::summary::{Replayed, Unmatched, by_submitter};
use crate::pool::attributes::{TIMELESS, slot_ad, submitter_ad};
use crate::pool::{IdVec, RequestId, Resource, Resources, SubmitterId, SubpoolId, slot_weight};

/// Idle jobs of one submitter that are taken to be alike.
pub(super) struct Waiting {
    pub submitter: SubmitterId,
    pub category: Category,
    pub jobs: f64,
    pub each: Asked,
    pub basis: Basis,
    /// Where they count as demand. There is at least one.
    pub subpools: Vec<SubpoolId>,
}

/// What one job asks for.
#[derive(Debug, Clone)]
pub(super) struct Asked {
    /// With its weight by the pool's knobs.
    pub size: Quantity,
    resources: Resources,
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
    sizes: HashMap<AutoclusterKey, Asked>,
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
    /// The names of the subpools that it fits, if there are several.
    subpools: Vec<Arc<str>>,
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
    pub fn after_replay(replayed: &mut Replayed<'_>, unmatched: &[Unmatched], recorded: Vec<Category>) -> Self {
        let record = replayed.replay.record;
        let mut fitting = FittingSubpools::new(replayed);
        let refinement = |(each, recorded): (&Unmatched, Category)| {
            let request = record.decisions[each.decision].request;
            let subpools = fitting.of(request);
            (AutoclusterKey::of(record, request), Refinement { recorded, replayed: each.category, subpools })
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
    fn size(&mut self, record: &Record, request: RequestId) -> Option<Asked> {
        let ad = record.requests[request].ad.as_ref()?;
        let asked = || Asked::new(Resources::asked(&ad.unpack(), &Ad::new(), &At(record.start)), record);
        Some(self.sizes.entry(AutoclusterKey::of(record, request)).or_insert_with(asked).clone())
    }

    /// The names of the subpools that a request is known to fit.
    fn fitting<'a>(&'a self, record: &'a Record, request: Option<RequestId>) -> &'a [Arc<str>] {
        let Some(request) = request else { return &[] };
        match self.refined.get(&AutoclusterKey::of(record, request)) {
            Some(known) => &known.subpools,
            None if record.requests[request].matched == 0 => &[],
            None => std::slice::from_ref(&record.pool.subpools[record.subpool_of(request)]),
        }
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
            let submitter = own.submitter;
            let name = record.name_of(submitter);
            for part in own.idle.iter().filter(|part| part.jobs > 0) {
                let category = part.cause;
                let first = all.len();
                let mut unseen = part.jobs;
                for rejected in own.unmatched.iter().filter(|each| each.category == category) {
                    let request = record.decisions[rejected.decision].request;
                    let Some(each) = self.size(record, request) else { continue };
                    let subpools = subpools_of_demand(record, capacity, name, self.fitting(record, Some(request)));
                    let basis = Basis::Request(rejected.decision);
                    unseen -= rejected.jobs;
                    all.push(Waiting { submitter, category, jobs: rejected.jobs as f64, each, basis, subpools });
                }
                // A schedd holds back the jobs that are like a rejected one.
                if let Some(largest) = all[first..].iter_mut().max_by(|a, b| a.jobs.total_cmp(&b.jobs)) {
                    largest.jobs += unseen as f64;
                    continue;
                }
                let offered = last_requests[submitter].and_then(|request| self.size(record, request));
                let (each, basis) = match offered.or_else(|| Asked::like_running(capacity, name)) {
                    Some(like) => (like, Basis::OtherJobs),
                    None => (Asked::as_advertised(record, submitter), Basis::SubmitterAd),
                };
                let subpools =
                    subpools_of_demand(record, capacity, name, self.fitting(record, last_requests[submitter]));
                all.push(Waiting { submitter, category, jobs: unseen as f64, each, basis, subpools });
            }
        }
        all
    }
}

/// What a job asks for is its user's to write, and is summed.
const MOST_OF_ONE_JOB: f64 = 1e6;

impl Asked {
    fn new(resources: Resources, record: &Record) -> Self {
        let size =
            Quantity::of(&resources).min(Quantity { cores: MOST_OF_ONE_JOB, gpus: MOST_OF_ONE_JOB, weight: 0.0 });
        let mut asked = Self { size, resources };
        asked.size = asked.size_by(&record.settings, record.start);
        asked
    }

    /// Its weight is that of a dynamic slot of its size, by the `SLOT_WEIGHT` of these knobs.
    pub fn size_by(&self, settings: &Settings, now: i64) -> Quantity {
        let dynamic = self.resources.in_ad_of(&Ad::from_iter([settings.slot_weight.clone()]));
        let weight = slot_weight(&dynamic, settings.matching.use_slot_weights, &At(now));
        Quantity { weight: weight.min(MOST_OF_ONE_JOB), ..self.size }
    }

    fn of_size(size: Quantity) -> Self {
        let amounts = [(&slot_ad::CPUS, size.cores), (&slot_ad::GPUS, size.gpus)];
        let resources = amounts.map(|(resource, amount)| Resource::new(resource.name().clone(), amount));
        Self { size, resources: resources.into_iter().collect() }
    }

    /// The mean of a user's running jobs.
    fn like_running(capacity: &Capacity<'_>, user: &str) -> Option<Self> {
        let running = || capacity.subpools.iter().filter_map(|subpool| subpool.running.get(user));
        let jobs: f64 = running().map(|running| running.jobs).sum();
        (jobs > 0.0).then(|| Self::of_size(running().map(|running| running.size).sum::<Quantity>() * jobs.recip()))
    }

    /// By default a schedd weighs a job by its cores.
    fn as_advertised(record: &Record, submitter: SubmitterId) -> Self {
        let submitter = &record.pool.submitters[submitter];
        let all = submitter_ad::WEIGHTED_IDLE_JOBS.number(&submitter.ad, &TIMELESS);
        let each = all.map(|all| all / submitter.idle_jobs as f64).filter(|each| (1.0..MOST_OF_ONE_JOB).contains(each));
        let cores = each.unwrap_or(1.0);
        let weight = if record.settings.matching.use_slot_weights { cores } else { 1.0 };
        Self::of_size(Quantity { cores, gpus: 0.0, weight })
    }
}
