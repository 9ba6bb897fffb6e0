//! Verdicts in words: one plain sentence, then the evidence, then what would change it.

mod advice;
mod blame;
mod causes;
mod clauses;
mod groups;
mod idle;
mod matched;
mod page;
mod past;
mod reservations;
mod restrictions;
mod shares;
mod start;
mod submission;
mod summary;
mod times;

use std::fmt;

use self::page::Page;
use super::{Answer, IdleJob, JobId, JobState, Verdict};
use crate::words::{printable, shortened};

/// The first sentence. `now` is when the last cycle began.
pub(super) fn sentence(verdict: &Verdict, now: i64) -> String {
    printable(&match verdict {
        Verdict::IdleJob(job) => idle::sentence(job, now),
        Verdict::MatchedJob(job) => matched::sentence(job),
        Verdict::OtherJob { job, state } => other_job(*job, state),
        Verdict::Slot(slot) => summary::slot_sentence(slot),
        Verdict::User(user) => summary::sentence(&user.submitter, &user.progress),
        Verdict::Group(group) => summary::sentence(&format!("Group {}", group.quota.group), &group.progress),
        Verdict::Shares(all) => shares::sentence(all),
        Verdict::Submission(jobs) => submission::sentence(jobs, now),
        Verdict::Reservations { reservations } => reservations::sentence(reservations),
        Verdict::Pool(pool) => summary::sentence("The pool", &pool.progress),
    })
}

/// What follows "because" in the sentence on an idle job.
pub(super) fn reason(job: &IdleJob, now: i64) -> String {
    shortened(&idle::because(&job.cause, job, now), 1000)
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut page = Page::new(&self.sentence, f.alternate());
        match &self.verdict {
            Verdict::IdleJob(job) => idle::evidence(job, self.cycle, &mut page),
            Verdict::MatchedJob(job) => matched::evidence(job, self.cycle, &mut page),
            Verdict::OtherJob { .. } => {}
            Verdict::Slot(slot) => summary::slot(slot, self.cycle, &mut page),
            Verdict::User(user) => summary::user(user, &mut page),
            Verdict::Group(group) => summary::group(group, &mut page),
            Verdict::Shares(all) => shares::tables(all, &mut page),
            Verdict::Submission(jobs) => submission::evidence(jobs, self.cycle, &mut page),
            Verdict::Reservations { reservations } => reservations::evidence(reservations, &mut page),
            Verdict::Pool(pool) => summary::pool(pool, self.cycle, &mut page),
        }
        if let Some(waited) = &self.waited {
            let is_waiting = matches!(self.verdict, Verdict::IdleJob(_));
            past::waited(waited, if is_waiting { "It has waited" } else { "It waited" }, &mut page);
        }
        page.fmt(f)
    }
}

fn other_job(job: JobId, state: &JobState) -> String {
    match state {
        JobState::Running { slot } => format!(
            "Job {job} is running{}, but the negotiator remembers no match for it: the schedd reused a claim, or the match \
             is too old.",
            slot.as_ref().map_or_else(String::new, |slot| format!(" on {slot}"))
        ),
        JobState::Held { reason } => format!(
            "Job {job} is on hold, so it is not negotiated for{}.",
            reason.as_ref().map_or_else(String::new, |reason| format!(": {}", reason.trim_end_matches('.')))
        ),
        JobState::Finished => format!("Job {job} has completed or been removed."),
        JobState::NeedsNoSlot => format!("Job {job} is in a universe that needs no slot, so it is not negotiated for."),
    }
}
