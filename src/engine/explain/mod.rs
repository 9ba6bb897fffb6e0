//! Why is this job idle, and why did that one get its slot?
//!
//! A cycle leaves a [`Record`](crate::cycle::Record). To [`answer`] a [`Question`], the cycle is replayed up to the
//! attempt in question, and each slot goes before the judge that made the decision. The result is a [`Verdict`], which
//! is plain data; `wording` alone turns it into sentences.

mod advice;
mod causes;
mod clauses;
mod devices;
mod evidence;
mod fit;
mod holdings;
mod idle;
mod idle_jobs;
mod job;
mod memory;
mod operands;
mod overview;
mod parallel;
mod question;
mod ranking;
mod requests;
mod scope;
mod shares;
mod shortlist;
mod slot;
mod splitters;
mod standings;
mod start;
mod submission;
mod subpools;
mod summary;
pub mod usage;
mod varying;
mod verdict;
mod wording;

pub use devices::startd_refuses;
pub use memory::Memory;
pub use overview::{Amounts, GroupUsage, LONGEST_NAME, Overview, SubmitterUsage, overview};
pub use question::{Job, Question, Unanswered, resolve_group, resolve_schedd, resolve_user};
pub use requests::{JobFacts, RequestVerdict, is_request_for, reason_as_recorded, reasons};
pub use standings::{ReplayedAttempt, Standings};
pub use start::{OfferedJobs, Scored, Scores, StartScore, estimate_start, score_one};
pub use submission::{AccessPoint, NewJobs, Submission};
pub use subpools::shares;
pub use summary::{Effort, idle_by_cause};
pub use verdict::*;

pub use crate::pool::JobId;

/// Answers from what `memory` holds. A question about a job needs the `job` itself, which only its schedd has.
pub fn answer(memory: &Memory, question: &Question, job: Option<&Job>) -> Result<Answer, Unanswered> {
    let last = memory.last().ok_or(Unanswered::NoCycle)?;
    let verdict = match question {
        Question::Pool => Verdict::Pool(summary::pool(last)),
        Question::Job { id, .. } => {
            let job = job.ok_or(Unanswered::NoSuchJob(*id))?;
            let mut verdict = job::explain(memory, last, *id, job);
            if let Verdict::IdleJob(idle) = &mut verdict {
                idle.start_estimate = Some(estimate_start(last, &memory.scores, *id, job));
            }
            verdict
        }
        Question::Submission(jobs) => Verdict::Submission(submission::explain(last, &memory.scores, jobs)?),
        Question::Shares => Verdict::Shares(SharesVerdict { subpools: shares(last) }),
        Question::Reservations => Verdict::Reservations { reservations: last.reservations.clone() },
        Question::Slot(name) => Verdict::Slot(slot::explain(memory, last, name)?),
        Question::User(name) => Verdict::User(summary::user(last, name)?),
        Question::Group(name) => Verdict::Group(summary::group(last, name)?),
    };
    Ok(Answer { sentence: wording::sentence(&verdict, last.start), cycle: last.start, verdict, waited: None })
}
