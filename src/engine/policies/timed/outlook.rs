//! The slots that seats can be kept on, and when their jobs are expected to be gone.

use std::sync::Arc;

use classad::{Ad, Context};
use foldhash::HashSet;

use crate::plan::{RunTimes, TimelineJob, Timelines};
use crate::pool::attributes::slot_ad;
use crate::pool::{CyclePool, CycleSlot, Resources, Slot, SlotId, SlotKind, Trimmed};

/// A job whose run time is unknown is taken to run at least this many seconds.
const LEAST_UNKNOWN_RUN_TIME: i64 = 3600;

/// A partitionable slot with its dynamic slots, or a static slot.
pub(super) struct WholeSlot {
    pub id: SlotId,
    slot: Arc<Slot>,
    /// The collector does not show yet what has come of its last match.
    pub is_pending: bool,
    /// What it has when nothing runs on it.
    pub whole: Resources,
    pub free: Resources,
    pub jobs: Vec<TimelineJob>,
    /// It is asleep, draining, about to shut down, in use by its owner, or claimed whole by a schedd.
    pub is_closed: bool,
    empty_ad: Ad,
}

/// All whole slots, and what holds for the pool's jobs at large.
#[derive(Default)]
pub(super) struct Outlook {
    pub now: i64,
    pub slots: Vec<WholeSlot>,
    /// The seconds that are taken for a job whose run time is unknown.
    pub unknown_run_time: i64,
    claim_worklife: Option<i64>,
    /// The submitters whose schedd has a job for a claim that comes free.
    with_idle_jobs: HashSet<String>,
}

/// When a claim is expected to have ended.
#[derive(Debug, Clone, Copy)]
pub(super) struct ExpectedEnd {
    pub time: i64,
    pub basis: Basis,
}

/// How much is allowed for going wrong.
#[derive(Debug, Clone, Copy)]
pub(super) enum Caution {
    /// For keeping room. A run time from alike jobs is lengthened by this part, and any submitter may queue further jobs.
    Margin(f64),
    /// For telling what is likely, so that a warning is no false alarm.
    None,
}

/// What an [`ExpectedEnd`] rests on, the surest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Basis {
    Limit,
    AlikeJobs,
    Guess,
}

impl WholeSlot {
    fn new(id: SlotId, in_cycle: &CycleSlot, timelines: &Timelines<'_>, cx: &dyn Context) -> Self {
        let slot = &in_cycle.slot;
        let timeline = timelines.of(id, cx);
        let whole = timeline.jobs.iter().fold(timeline.free.clone(), |sum, job| sum.plus(&job.resources));
        let is_withheld = matches!(slot_ad::STATE.value(slot.ad(), cx).as_str(), Some("Owner" | "Drained"));
        Self {
            id,
            slot: Arc::clone(slot),
            is_pending: in_cycle.is_pending,
            is_closed: is_withheld
                || slot.is_offline()
                || slot.is_partitionable() && slot.is_claimed()
                || slot_ad::DRAINING.is_true(slot.ad(), cx)
                || in_cycle.trimmed == Some(Trimmed::ShuttingDown),
            empty_ad: if slot.is_partitionable() { whole.in_ad_of(slot.ad()) } else { slot.ad().clone() },
            whole,
            free: timeline.free,
            jobs: timeline.jobs,
        }
    }

    pub fn name(&self) -> &str {
        self.slot.name()
    }

    pub fn is_partitionable(&self) -> bool {
        self.slot.is_partitionable()
    }

    /// Its ad with nothing running, so that `Cpus >= 16` means the same at all times.
    pub fn empty_ad(&self) -> &Ad {
        &self.empty_ad
    }
}

impl Outlook {
    pub fn new(pool: &CyclePool, run_times: &RunTimes, claim_worklife: Option<i64>, cx: &dyn Context) -> Self {
        let timelines = Timelines::new(pool, run_times);
        let whole = pool.slots.iter().filter(|(_, each)| each.slot.kind() != SlotKind::Dynamic);
        let slots: Vec<_> = whole.map(|(id, each)| WholeSlot::new(*id, each, &timelines, cx)).collect();
        let waiting = pool.submitters.iter().filter(|submitter| submitter.idle_jobs > 0);
        Self {
            now: cx.now(),
            unknown_run_time: unknown_run_time(&slots, cx.now()),
            slots,
            claim_worklife,
            with_idle_jobs: waiting.map(|submitter| submitter.name.clone()).collect(),
        }
    }

    /// The same slots, all awake and with no job.
    pub fn emptied(mut self) -> Self {
        for slot in &mut self.slots {
            slot.jobs.clear();
            slot.free = slot.whole.clone();
            slot.is_closed = false;
        }
        self
    }

    /// How long after a match its claim may still start a job.
    pub fn claim_worklife(&self) -> i64 {
        self.claim_worklife.unwrap_or(i64::MAX)
    }

    /// The longest run time of a running job.
    pub fn longest_run_time(&self, margin: f64) -> i64 {
        let jobs = self.slots.iter().flat_map(|slot| &slot.jobs);
        let run_time = |job| match self.run_time(job, margin) {
            (_, Basis::Guess) => self.unknown_run_time,
            (seconds, Basis::Limit | Basis::AlikeJobs) => seconds,
        };
        jobs.map(run_time).max().unwrap_or(0)
    }

    /// A claim that may be reused is taken to get one more such job at the last moment. That is a guess, since its
    /// schedd may have far longer ones.
    pub fn end_of(&self, job: &TimelineJob, caution: Caution) -> ExpectedEnd {
        let (margin, may_have_next_job) = match caution {
            Caution::Margin(margin) => (margin, true),
            Caution::None => (0.0, self.with_idle_jobs.contains(&job.submitter)),
        };
        let (seconds, basis) = self.run_time(job, margin);
        let reusable_until = job.start.saturating_add(self.claim_worklife());
        if !job.is_last_on_claim && reusable_until > self.now && may_have_next_job {
            return ExpectedEnd { time: reusable_until.saturating_add(seconds), basis: Basis::Guess };
        }
        ExpectedEnd { time: job.start.saturating_add(seconds).max(self.now + 1), basis }
    }

    fn run_time(&self, job: &TimelineJob, margin: f64) -> (i64, Basis) {
        let Some(end) = job.ends_by else {
            let age = self.now.saturating_sub(job.start);
            return (self.unknown_run_time.max(age.saturating_mul(2)), Basis::Guess);
        };
        let seconds = end.saturating_sub(job.start);
        if job.limit.is_some_and(|limit| seconds <= limit) {
            (seconds, Basis::Limit)
        } else {
            ((seconds as f64 * (1.0 + margin)) as i64, Basis::AlikeJobs)
        }
    }
}

/// A running job is on average halfway, so this is twice the age that nine in ten are within.
fn unknown_run_time(slots: &[WholeSlot], now: i64) -> i64 {
    let mut ages: Vec<i64> =
        slots.iter().flat_map(|slot| &slot.jobs).map(|job| now.saturating_sub(job.start)).collect();
    ages.sort_unstable();
    ages.get(ages.len() * 9 / 10).map_or(0, |age| age.saturating_mul(2)).max(LEAST_UNKNOWN_RUN_TIME)
}
