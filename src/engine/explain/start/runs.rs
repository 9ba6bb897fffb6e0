//! How long a job is likely to run. [`RunTimes`] itself gives only bounds, since backfill must not be late.

use foldhash::HashMap;

use super::model::Run;
use crate::plan::{JobSize, RunTimes, Sample};

/// How many of the last alike jobs count.
const RECENT: usize = 40;
/// With fewer, a limit says more.
const FEWEST: usize = 3;

pub(super) struct Runs<'a> {
    run_times: &'a RunTimes,
    /// For how many seconds jobs have run so far, by submitter and size.
    ages: HashMap<(String, JobSize), Vec<i64>>,
    median_age: i64,
}

impl<'a> Runs<'a> {
    /// `running` gives each running job's submitter, size and age.
    pub fn new<'j>(run_times: &'a RunTimes, running: impl Iterator<Item = (&'j str, JobSize, i64)>) -> Self {
        let mut ages: HashMap<(String, JobSize), Vec<i64>> = HashMap::default();
        for (submitter, size, age) in running {
            ages.entry((submitter.to_owned(), size)).or_default().push(age);
        }
        let median_age = median(ages.values().flatten().copied().collect()).unwrap_or(0);
        Self { run_times, ages, median_age }
    }

    /// For a job that has run for `age` seconds so far.
    ///
    /// It is the median of the last alike jobs that ran longer; else the job is halfway to its limit; else it is halfway
    /// through its run.
    pub fn of(&self, submitter: &str, size: JobSize, limit: Option<i64>, age: i64) -> Run {
        let limit = limit.filter(|limit| *limit > age);
        let is_alike = |sample: &&Sample| {
            sample.seconds > age && limit.zip(sample.limit).is_none_or(|(own, theirs)| own == theirs)
        };
        let samples = self.run_times.alike(submitter, size).into_iter().flat_map(|samples| samples.iter().rev());
        let alike: Vec<i64> = samples.filter(is_alike).take(RECENT).map(|sample| sample.seconds).collect();
        let known = match limit {
            Some(limit) if alike.len() < FEWEST => Some(age.midpoint(limit)),
            _ => median(alike).map(|seconds| seconds.min(limit.unwrap_or(i64::MAX))),
        };
        let usual_age = || {
            let of_alike = self.ages.get(&(submitter.to_owned(), size));
            of_alike.and_then(|ages| median(ages.clone())).unwrap_or(self.median_age)
        };
        let guess = || if age > 0 { age } else { usual_age() }.saturating_mul(2);
        Run { likely: known.unwrap_or_else(guess), limit, is_guess: known.is_none() }
    }
}

/// Of an even number, the greater.
pub(super) fn median(mut numbers: Vec<i64>) -> Option<i64> {
    let middle = numbers.len().checked_sub(1)?.div_ceil(2);
    Some(*numbers.select_nth_unstable(middle).1)
}
