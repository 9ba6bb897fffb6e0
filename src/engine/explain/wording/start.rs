//! When an idle job will start.

use super::page::Page;
use super::times::moment;
use crate::explain::{Estimate, StartEstimate, Unforeseen};
use crate::words::count;

/// With fewer like estimates, the bound owes more to the assumed errors than to the observed ones.
const FEW: usize = 10;

/// `now` is when the last cycle began.
pub(super) fn estimate(start: &StartEstimate, now: i64, page: &mut Page) {
    match start {
        StartEstimate::Estimated(estimate) => {
            let likely = match estimate.likely > now {
                true => format!("at {}", moment(estimate.likely, now)),
                false => "in the next cycles".into(),
            };
            let bound = moment(estimate.bound, now);
            page.paragraph(format!("Likely start: {likely}. Nine in ten such jobs start by {bound}."));
            page.line(basis(estimate));
        }
        // The first sentence says so already.
        StartEstimate::Unknown { reason: Unforeseen::NeedsAChange } => {}
        StartEstimate::Unknown { reason } => page.paragraph(format!("Its start time is unknown: {}.", words(*reason))),
    }
}

fn basis(estimate: &Estimate) -> String {
    if let Some(name) = &estimate.seat_in {
        return format!("A seat of the reservation {name} is expected to be ready for it.");
    }
    let ahead = match estimate.jobs_ahead {
        0 => "It is first in its submitter's queue".into(),
        jobs => format!("Its submitter has {} ahead of it", count(jobs, "job")),
    };
    match estimate.like_estimates {
        ..FEW => format!("{ahead}. Few like estimates have been scored yet, so both times are rough."),
        scored => format!("{ahead}. Both times are corrected by the errors of {scored} like estimates."),
    }
}

fn words(reason: Unforeseen) -> &'static str {
    match reason {
        Unforeseen::NeedsAChange => "the job, the slots or a knob must be changed first",
        Unforeseen::RunTimes => "it is not known yet how long the jobs run that must end first",
        Unforeseen::MachineState => "it is not known when a slot that fits will accept it",
        Unforeseen::Failures => "it is not known when the fault will be over",
        Unforeseen::Parallel => "its schedd decides when a parallel job starts",
        Unforeseen::BehindOthers => "jobs that can never run are ahead of it",
        Unforeseen::NoRoomInSight => "no room for it comes free as far as the negotiator can look ahead",
    }
}
