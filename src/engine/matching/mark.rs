//! How policies steer matching: by a mark on a slot.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::sync::Arc;

use crate::plan::{RunTime, RunTimeSource};
use crate::pool::{Resources, SlotRestriction};

/// How soon a slot could start a job. It counts before every rank, and greater is preferred.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Readiness {
    /// Its machine has failed to wake this many times in a row.
    Unreliable(Reverse<u8>),
    /// Its machine would have to be woken.
    Asleep,
    /// Its machine is being woken anyway.
    Waking,
    /// It is awake, or no policy cares.
    #[default]
    Ready,
}

/// The default leaves a slot as stock has it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Mark {
    /// Where it stands among the candidates.
    pub readiness: Readiness,
    /// Why it is no candidate at all.
    pub restriction: Option<Arc<SlotRestriction>>,
    /// A job must leave each of these alone. If there is any, a match is for one job: no leftovers and no reuse.
    pub kept: Vec<KeptRoom>,
    /// The request under way has a seat here, which comes before the room that earlier policies keep.
    pub is_open_seat: bool,
}

/// Room on a slot that is needed from some time on.
#[derive(Debug, Clone, PartialEq)]
pub struct KeptRoom {
    /// What a job is told that would be in the way.
    pub reason: Arc<SlotRestriction>,
    /// In Unix seconds. A job that ends by then may take any of the slot.
    pub from: i64,
    /// What a job may take that runs for longer, or for an unknown time.
    pub spare: Resources,
    /// How run times count that no limit gives.
    pub guesses: Guesses,
}

/// The default takes an estimate as it is, and a job of unknown run time never to end.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Guesses {
    /// The seconds that are taken for a job whose run time is unknown.
    pub unknown: Option<i64>,
    /// The part by which an estimate from alike jobs is lengthened.
    pub margin: f64,
}

impl Guesses {
    /// How long a job is taken to run.
    pub fn seconds(self, run_time: Option<RunTime>) -> i64 {
        match run_time {
            Some(RunTime { seconds, source: RunTimeSource::Limit }) => seconds,
            Some(RunTime { seconds, source: RunTimeSource::AlikeJobs }) => {
                (seconds as f64 * (1.0 + self.margin)) as i64
            }
            None => self.unknown.unwrap_or(i64::MAX),
        }
    }
}

impl KeptRoom {
    /// Admits every job, but one for each match.
    pub fn for_one_job(reason: Arc<SlotRestriction>) -> Self {
        Self { reason, from: i64::MAX, spare: Resources::default(), guesses: Guesses::default() }
    }

    /// Whether a job that starts `now` will have ended when the room is needed.
    pub fn is_left_in_time(&self, run_time: Option<RunTime>, now: i64) -> bool {
        now.saturating_add(self.guesses.seconds(run_time)) <= self.from
    }
}

impl Mark {
    /// Why the slot refuses all jobs, or else some.
    pub fn reason(&self) -> Option<&SlotRestriction> {
        self.restriction.as_deref().or_else(|| self.kept.iter().map(|kept| &*kept.reason).max())
    }

    /// Why the slot refuses a job that would take so much of it. Kept room admits one that ends in time or fits beside.
    pub fn against(
        &self,
        run_time: Option<RunTime>,
        taken: impl FnOnce() -> Resources,
        now: i64,
    ) -> Option<&Arc<SlotRestriction>> {
        let taken = LazyCell::new(taken);
        let outlasted = self.kept.iter().filter(|kept| !kept.is_left_in_time(run_time, now));
        let in_the_way = outlasted.filter(|kept| !kept.spare.covers(&taken));
        self.restriction.as_ref().or_else(|| in_the_way.map(|kept| &kept.reason).max())
    }

    /// Two policies' marks on one slot, as one.
    pub fn and(mut self, other: &Self) -> Self {
        if other.is_open_seat {
            self.kept.clear();
            self.restriction.take_if(|restriction| restriction.yields_to_seats());
        }
        self.kept.extend_from_slice(&other.kept);
        Self {
            readiness: self.readiness.min(other.readiness),
            restriction: self.restriction.max(other.restriction.clone()),
            kept: self.kept,
            is_open_seat: other.is_open_seat,
        }
    }
}
