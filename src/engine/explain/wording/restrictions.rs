//! What policies keep back. Each restriction has its own words.

use super::page::Page;
use crate::explain::JobRunTime;
use crate::plan::{Overstay, RunTime, RunTimeSource};
use crate::pool::SlotRestriction;
use crate::words::{count, rounded};

const MOST_LISTED: usize = 20;

/// `now` is when the last cycle began.
pub(super) fn list(restrictions: &[SlotRestriction], now: i64, page: &mut Page) {
    items("Kept back:", restrictions.iter().map(|restriction| restriction.in_full(now)), page);
}

pub(super) fn overstays(overstays: &[Overstay], page: &mut Page) {
    items("Overstaying:", overstays.iter().map(ToString::to_string), page);
}

fn items(heading: &str, sentences: impl ExactSizeIterator<Item = String>, page: &mut Page) {
    let all = sentences.len();
    if all > 0 {
        page.paragraph(heading);
    }
    for sentence in sentences.take(MOST_LISTED) {
        page.line(format!("  - {sentence}"));
    }
    if all > MOST_LISTED {
        page.line(format!("  - {} more, which --json lists.", all - MOST_LISTED));
    }
}

/// For a job that was not backfilled.
pub(super) fn run_time(job: &JobRunTime) -> String {
    let Some(RunTime { seconds, source }) = job.at_most else {
        return "Its run time is unknown: NEGOTIATOR_JOB_RUN_TIME gives it no limit, and too few alike jobs have ended. By \
                default, allowed_execute_duration in the submit file gives a limit."
            .into();
    };
    let source = match source {
        RunTimeSource::Limit => "its limit",
        RunTimeSource::AlikeJobs => "the run time of its submitter's alike jobs",
    };
    let seconds = count(seconds, "second");
    if job.stretch > 1.0 {
        let stretch = rounded(job.stretch, 1);
        format!(
            "It is taken to run for {seconds}: {stretch} times {source}, since a job of that submitter has overstayed."
        )
    } else {
        format!("It is taken to run for {seconds}, which is {source}.")
    }
}
