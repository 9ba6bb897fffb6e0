//! Planning in time: how long a job will run, and when a slot will have room. See `docs/backfill.md`.

mod offers;
mod run_times;
mod samples;
mod timeline;
mod tracker;

pub(crate) use run_times::GRACE;
pub use run_times::{Overstay, RunTime, RunTimeSettings, RunTimeSource, RunTimes};
pub use samples::{FinishedJob, JobSize, Sample, Samples};
pub use timeline::{Timeline, TimelineJob, Timelines};
pub(crate) use tracker::RunTimeTracker;
