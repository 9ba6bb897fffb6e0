//! How long a job that has not ended is taken to run.

use foldhash::HashMap;

use crate::daemon::history::PastJob;

/// The sorted run times of the jobs that have ended.
#[derive(Default)]
pub(super) struct EndedRuns<'a> {
    by_cluster: HashMap<(&'a str, i64), Vec<i64>>,
    by_cores: HashMap<(&'a str, i64), Vec<i64>>,
}

/// What alike jobs have in common.
pub(super) struct Likeness<'a> {
    pub submitter: &'a str,
    pub cluster: Option<i64>,
    pub cores: i64,
}

impl<'a> Likeness<'a> {
    pub fn of(run: &'a PastJob) -> Self {
        Self { submitter: &run.submitter, cluster: run.id.map(|id| id.cluster), cores: run.cores as i64 }
    }
}

impl<'a> EndedRuns<'a> {
    pub fn new(runs: impl Iterator<Item = &'a PastJob>) -> Self {
        let mut ended = Self::default();
        for (run, end) in runs.filter_map(|run| Some((run, run.end?))) {
            let Likeness { submitter, cluster, cores } = Likeness::of(run);
            if let Some(cluster) = cluster {
                ended.by_cluster.entry((submitter, cluster)).or_default().push(end - run.start);
            }
            ended.by_cores.entry((submitter, cores)).or_default().push(end - run.start);
        }
        for times in ended.by_cluster.values_mut().chain(ended.by_cores.values_mut()) {
            times.sort_unstable();
        }
        ended
    }

    /// The median of the alike jobs that ran longer than this one has `so_far`: of its cluster, or else of its size.
    pub fn estimate(&self, job: &Likeness<'_>, so_far: i64) -> Option<i64> {
        let median = |times: &Vec<i64>| {
            let longer = &times[times.partition_point(|time| *time <= so_far)..];
            longer.get(longer.len() / 2).copied()
        };
        let of_cluster = job.cluster.and_then(|cluster| self.by_cluster.get(&(job.submitter, cluster)));
        of_cluster.and_then(median).or_else(|| self.by_cores.get(&(job.submitter, job.cores)).and_then(median))
    }
}
