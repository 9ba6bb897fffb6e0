//! `why --at`: answers from the verdicts and figures that were stored.

mod accounts;
mod job;

use rusqlite::{Params, Row};

use super::entry::Verdict;
use super::jobs::job_id;
use super::{DAY, Error, Kept, Reader};
use engine::explain::{Job, JobId, Past, PastAnswer, PolicyChange, Question, Waited};

/// How many changes of policy an answer lists.
const MOST_CHANGES: i64 = 5;

/// A verdict, and when it held.
struct Held {
    start: i64,
    /// `None` if it still does.
    end: Option<i64>,
    verdict: Verdict,
}

/// `jobs` are those with the question's id that schedds have told of.
pub(super) fn answer(reader: &Reader, question: &Question, at: i64, jobs: &[Job]) -> Result<PastAnswer, Error> {
    let at = reader.moment(at, Kept::Figures)?;
    let past = match question {
        Question::Job { id, schedd } => Past::Job(job::answer(reader, *id, schedd.as_deref(), at, jobs)?),
        Question::User(name) => Past::User(accounts::user(reader, name, at)?),
        Question::Group(name) => Past::Group(accounts::group(reader, name, at)?),
        Question::Pool => Past::Pool(accounts::pool(reader, at)?),
        _ => return Err(Error::not_in_history("the history answers for a job, a user, a group or the pool".into())),
    };
    Ok(PastAnswer::new(at, past, changes_before(reader, at)?))
}

/// How long a job that is in a queue has waited so far, or did before its run.
pub fn waited(reader: &Reader, id: JobId, job: &Job) -> Result<Option<Waited>, Error> {
    let now = reader.whole(Kept::Details)?.end;
    Ok(job::answer(reader, id, Some(&job.schedd), now, std::slice::from_ref(job))?.waited)
}

/// The last ones of the day before, newest first.
fn changes_before(reader: &Reader, at: i64) -> Result<Vec<PolicyChange>, Error> {
    let sql = "SELECT time, name, old, new FROM changes WHERE time BETWEEN ? AND ? ORDER BY time DESC, name LIMIT ?";
    let read =
        |row: &Row<'_>| Ok(PolicyChange { time: row.get(0)?, name: row.get(1)?, old: row.get(2)?, new: row.get(3)? });
    select(reader, sql, [at - DAY, at, MOST_CHANGES], read)
}

fn select<T>(
    reader: &Reader,
    sql: &str,
    values: impl Params,
    read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
) -> Result<Vec<T>, Error> {
    Ok(reader.connection().prepare(sql)?.query_map(values, read)?.collect::<Result<_, _>>()?)
}

fn verdicts(reader: &Reader, condition: &str, values: impl Params) -> Result<Vec<Held>, Error> {
    let columns = "start, end, submitter, accounting_group, schedd, cluster, proc, offered, jobs, cause, reason, ad";
    select(reader, &format!("SELECT {columns} FROM verdicts WHERE {condition}"), values, |row| {
        let verdict = Verdict {
            submitter: row.get(2)?,
            group: row.get(3)?,
            schedd: row.get(4)?,
            first: job_id(row, 5)?,
            offered: row.get(7)?,
            jobs: row.get(8)?,
            cause: row.get(9)?,
            reason: row.get(10)?,
            ad: row.get(11)?,
        };
        Ok(Held { start: row.get(0)?, end: row.get(1)?, verdict })
    })
}

/// A row holds at `at` if it has begun, and does not end before this time. Those that a gap ends hold at their end too.
fn least_end(reader: &Reader, at: i64) -> i64 {
    let is_recording = reader.whole(Kept::Figures).is_ok_and(|whole| whole.end == at);
    if reader.is_last_moment(at) && !is_recording { at } else { at + 1 }
}
