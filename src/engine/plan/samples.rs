//! How long each submitter's jobs have run.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use classad::{Ad, Context};
use foldhash::HashMap;

use crate::pool::attributes::{job_ad, slot_ad};
use crate::pool::{Resource, Slot};

/// Older jobs say little of what a submitter runs now.
const MOST_SAMPLES: usize = 200;
/// No percentile is given of fewer jobs.
const FEWEST_SAMPLES: usize = 5;
/// Beyond these, the submitter or the size whose last job ended longest ago is forgotten.
const MOST_SUBMITTERS: usize = 20_000;
const MOST_SIZES: usize = 100;

/// What makes one submitter's jobs alike. Memory does not, since a startd rounds it and users adjust it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobSize {
    /// `Cpus`.
    pub cores: u32,
    /// `GPUs`.
    pub gpus: u32,
}

/// A job that has run to its end.
#[derive(Debug, Clone)]
pub struct FinishedJob {
    /// The name that was charged.
    pub submitter: String,
    /// What it had.
    pub size: JobSize,
    /// How long it ran.
    pub seconds: i64,
    /// Its limit in seconds, if that was known.
    pub limit: Option<i64>,
}

/// One finished job among its like.
#[derive(Debug, Clone, Copy)]
pub struct Sample {
    /// How long it ran.
    pub seconds: i64,
    /// Its limit in seconds, if that was known.
    pub limit: Option<i64>,
}

/// The last finished jobs of one submitter and size.
#[derive(Debug, Clone, Default)]
pub struct Samples {
    oldest_first: VecDeque<Sample>,
    /// Their run times, shortest first.
    sorted: Vec<i64>,
    /// [`AllSamples::learnt`] when the last was added.
    last_learnt: u64,
}

/// Each cycle's record shares these, so a change copies as little as it can.
#[derive(Debug, Clone, Default)]
pub(super) struct AllSamples {
    by_submitter: HashMap<Arc<str>, Arc<BTreeMap<JobSize, Arc<Samples>>>>,
    /// How many jobs have been added.
    learnt: u64,
}

impl JobSize {
    /// With parts of a core or a GPU rounded up.
    pub fn new(cores: f64, gpus: f64) -> Self {
        Self { cores: cores.ceil().max(1.0) as u32, gpus: gpus.ceil() as u32 }
    }

    /// What a job asks for, as far as that does not depend on the slot.
    pub fn asked(job: &Ad, cx: &dyn Context) -> Self {
        let gpus = Resource::asked(slot_ad::GPUS.name(), job, &Ad::new(), cx).amount;
        Self::new(job_ad::REQUEST_CPUS.number(job, cx).unwrap_or(1.0), gpus)
    }

    /// What a claimed slot gives its job.
    pub fn of_slot(slot: &Slot) -> Self {
        Self::new(slot.cores().unwrap_or(1.0), slot.gpus())
    }

    pub(super) fn fits_in(self, other: Self) -> bool {
        self.cores <= other.cores && self.gpus <= other.gpus
    }
}

impl Samples {
    /// Oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Sample> + ExactSizeIterator {
        self.oldest_first.iter()
    }

    /// The run time within which this `fraction` of the jobs ended, of those that ran `longer_than` so many seconds.
    /// `None` if too few did.
    pub fn percentile(&self, fraction: f64, longer_than: i64) -> Option<i64> {
        let longer = &self.sorted[self.sorted.partition_point(|seconds| *seconds <= longer_than)..];
        percentile(longer, fraction).filter(|_| longer.len() >= FEWEST_SAMPLES)
    }

    fn add(&mut self, sample: Sample) {
        if self.oldest_first.len() >= MOST_SAMPLES
            && let Some(oldest) = self.oldest_first.pop_front()
            && let Ok(position) = self.sorted.binary_search(&oldest.seconds)
        {
            self.sorted.remove(position);
        }
        self.oldest_first.push_back(sample);
        self.sorted.insert(self.sorted.partition_point(|seconds| *seconds < sample.seconds), sample.seconds);
    }
}

/// The least of the `sorted` numbers that this `fraction` of them do not exceed.
pub(super) fn percentile(sorted: &[i64], fraction: f64) -> Option<i64> {
    let rank = (fraction * sorted.len() as f64).ceil() as usize;
    sorted.get(rank.max(1) - 1).or(sorted.last()).copied()
}

impl AllSamples {
    pub fn get(&self, submitter: &str, size: JobSize) -> Option<&Samples> {
        Some(self.by_submitter.get(submitter)?.get(&size)?)
    }

    pub fn add(&mut self, job: &FinishedJob) {
        self.learnt += 1;
        let sizes = Arc::make_mut(self.by_submitter.entry(job.submitter.as_str().into()).or_default());
        let samples = Arc::make_mut(sizes.entry(job.size).or_default());
        samples.add(Sample { seconds: job.seconds.max(1), limit: job.limit });
        samples.last_learnt = self.learnt;
        if sizes.len() > MOST_SIZES {
            let stalest = sizes.values().map(|samples| samples.last_learnt).min();
            sizes.retain(|_, samples| Some(samples.last_learnt) != stalest);
        }
        if self.by_submitter.len() > MOST_SUBMITTERS {
            let last_learnt = |sizes: &BTreeMap<_, Arc<Samples>>| sizes.values().map(|each| each.last_learnt).max();
            let stalest = self.by_submitter.values().map(|sizes| last_learnt(sizes)).min();
            self.by_submitter.retain(|_, sizes| Some(last_learnt(sizes)) != stalest);
        }
    }
}
