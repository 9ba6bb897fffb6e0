//! One job's past.
//!
//! A schedd names only the first job of each request, and how many alike jobs follow it. So a job is found by its id
//! where it was named or has run, and otherwise by what its ad holds, if a schedd still has that.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};

use classad::Ad;
use foldhash::HashMap;
use rusqlite::params;

use super::{Held, least_end, select, verdicts};
use crate::daemon::history::ads::AdId;
use crate::daemon::history::entry::Verdict;
use crate::daemon::history::jobs::SELECT_JOBS;
use crate::daemon::history::{Error, Gap, Kept, PastJob, Reader};
use engine::explain::{
    self, Basis, Job, JobFacts, JobId, JobPast, PastCause, PastMatch, PastState, PastWait, Unanswered, Waited,
};
use engine::words::utc;

/// For so many seconds after a match its job is taken to wait for the claim.
const LONGEST_CLAIMING: i64 = 15;

/// All that names the job or its cluster on one schedd.
#[derive(Default)]
struct Traces<'a> {
    of_cluster: Vec<Held>,
    /// These are in the order of time, and each has its submitter.
    matches: Vec<(PastMatch, String)>,
    runs: Vec<PastJob>,
    ad: Option<&'a Ad>,
}

/// A cause that applied to the job for some time. Of several at once, that with the least basis counts.
struct Applied {
    /// `None` for a gap, which hides all else.
    basis: Option<Basis>,
    start: i64,
    end: i64,
    cause: PastCause,
}

pub(super) fn answer(
    reader: &Reader,
    id: JobId,
    schedd: Option<&str>,
    at: i64,
    jobs: &[Job],
) -> Result<JobPast, Error> {
    let details = reader.whole(Kept::Details)?;
    if at < details.start {
        return Err(Error::not_in_history(format!(
            "the history has single jobs only since {}, so ask about the job's user",
            utc(details.start)
        )));
    }
    let (schedd, traces) = choose(id, find_traces(reader, id, jobs)?, schedd, at)?;
    let facts = traces.ad.map(JobFacts::of);
    let submitter = traces.submitter(reader, &schedd, facts.as_ref())?;
    let submitted =
        facts.as_ref().and_then(|facts| facts.submitted).or(traces.runs.iter().find_map(|run| run.submitted));
    let run = traces.runs.iter().rfind(|run| run.start <= at);
    let least_end = least_end(reader, at);

    // The wait that was going on, or that ended with the run.
    let until = run.filter(|run| !traces.waits_after(id, run, facts.as_ref(), at)).map_or(at, |run| run.start);
    let until = facts.as_ref().and_then(JobFacts::stopped_waiting).map_or(until, |time| until.min(time));
    let run_before =
        traces.runs.iter().filter_map(|run| run.end.filter(|end| run.start < until && *end <= until)).max();
    let released = facts.as_ref().map_or(submitted, |facts| facts.waiting_since(at));
    let known_since = released.map(|released| released.max(run_before.unwrap_or(released)));
    let first_known = known_since.or(run_before).or(traces.seen(id).map(|seen| *seen.start()));
    let since = first_known.unwrap_or(until).min(until);
    let applied = traces.applied(reader, id, &submitter, &schedd, since..=at)?;

    let is_known_to_wait = first_known.is_some_and(|first| first <= at)
        && traces.last_known_to_wait(id, facts.as_ref().filter(|_| released.is_some())).is_some_and(|last| at <= last);
    let holds = |each: &&Applied| each.start <= at && each.end >= least_end;
    let present = applied.iter().filter(holds).min_by_key(|each| each.basis);
    let is_named = present.is_some_and(|each| each.basis.is_some_and(Basis::names_the_job));
    let state = match (run, facts.as_ref().and_then(|facts| facts.state_at(at)), present) {
        _ if let Some(submitted) = submitted.filter(|time| *time > at) => PastState::NotSubmitted { submitted },
        // Its schedd knows of that sooner than its slot shows it.
        (_, Some(over @ (PastState::Removed { .. } | PastState::Completed { .. } | PastState::Held { .. })), _) => over,
        (Some(run), ..) if run.end.is_none_or(|end| end >= least_end) => {
            PastState::Running { slot: Some(run.slot.clone()), since: run.start }
        }
        (_, Some(state), _) => state,
        (Some(run), ..) if until < at => PastState::HadRun { slot: run.slot.clone(), until: run.end.unwrap_or(at) },
        (.., Some(Applied { basis: Some(basis), cause, .. })) if is_named || is_known_to_wait => {
            PastState::Idle { cause: cause.clone(), basis: *basis }
        }
        (.., None) if is_known_to_wait => PastState::Unseen,
        (.., present) => PastState::Unknown {
            seen: traces.seen(id).map(|seen| if at < *seen.start() { *seen.start() } else { at.min(*seen.end()) }),
            others: present.map(|each| each.cause.clone()),
        },
    };
    let until = match &state {
        PastState::Unknown { seen, .. } => seen.map_or(since, |last| until.min(last)),
        _ => until,
    };
    let waited = (since < until).then(|| Waited {
        since,
        seconds: until - since,
        is_at_least: known_since.or(run_before).is_none(),
        causes: waits(reader, applied, since..until, details.start),
    });
    let last_match = traces.matches.iter().rfind(|(made, _)| made.time <= at).map(|(made, _)| made.clone());
    Ok(JobPast { job: id, schedd, submitter, state, waited, last_match })
}

fn find_traces<'a>(reader: &Reader, id: JobId, jobs: &'a [Job]) -> Result<BTreeMap<String, Traces<'a>>, Error> {
    let mut traces: BTreeMap<String, Traces<'a>> = BTreeMap::new();
    for held in verdicts(reader, "cluster = ? AND proc <= ?", [id.cluster, id.proc])? {
        traces.entry(held.verdict.schedd.clone()).or_default().of_cluster.push(held);
    }
    let sql = "SELECT schedd, submitter, time, slot, outcome FROM matches WHERE cluster = ? AND proc = ? ORDER BY time";
    let matches = select(reader, sql, [id.cluster, id.proc], |row| {
        Ok((row.get(0)?, row.get(1)?, PastMatch { time: row.get(2)?, slot: row.get(3)?, outcome: row.get(4)? }))
    })?;
    for (schedd, submitter, made) in matches {
        traces.entry(schedd).or_default().matches.push((made, submitter));
    }
    let sql = format!("{SELECT_JOBS} WHERE cluster = ? AND proc = ? ORDER BY start");
    for run in select(reader, &sql, [id.cluster, id.proc], PastJob::of)? {
        traces.entry(run.schedd.clone().unwrap_or_default()).or_default().runs.push(run);
    }
    for job in jobs {
        traces.entry(job.schedd.clone()).or_default().ad = Some(&job.ad);
    }
    Ok(traces)
}

/// The schedd that is named; or else the only one that had such a job at the time, or at any time.
fn choose<'a>(
    id: JobId,
    mut traces: BTreeMap<String, Traces<'a>>,
    named: Option<&str>,
    at: i64,
) -> Result<(String, Traces<'a>), Error> {
    if let Some(named) = named {
        match explain::resolve_schedd(named, traces.keys().map(String::as_str)).map(str::to_owned) {
            Ok(name) => traces.retain(|schedd, _| *schedd == name),
            Err(Unanswered::Unknown { .. }) => traces.clear(),
            Err(ambiguous) => return Err(ambiguous.into()),
        }
    }
    let tests: [&dyn Fn(&Traces<'_>) -> bool; 2] =
        [&|each| each.ad.is_some() || each.seen(id).is_some(), &|each| each.was_there(id, at)];
    for test in tests {
        if traces.values().any(test) {
            traces.retain(|_, each| test(each));
        }
    }
    if traces.len() > 1 {
        return Err(Unanswered::SeveralSchedds { id, schedds: traces.into_keys().collect() }.into());
    }
    traces.pop_first().ok_or_else(|| {
        Error::not_in_history(format!(
            "the history has no trace of job {id}; a schedd names only some of the jobs that wait, so ask about its user"
        ))
    })
}

/// Whether the verdict names the job, supposing that its request's jobs are numbered in a row.
fn naming(verdict: &Verdict, id: JobId) -> Option<Basis> {
    let first = verdict.first.filter(|first| first.cluster == id.cluster)?;
    match id.proc.checked_sub(first.proc)? {
        0 => Some(Basis::Offered),
        ahead => (1..verdict.offered).contains(&ahead).then_some(Basis::InRequest),
    }
}

impl Traces<'_> {
    fn named(&self, id: JobId) -> impl Iterator<Item = &Held> {
        self.of_cluster.iter().filter(move |held| naming(&held.verdict, id).is_some())
    }

    /// From the first to the last time at which the negotiator saw it wait.
    fn seen(&self, id: JobId) -> Option<RangeInclusive<i64>> {
        let mut times: Vec<i64> = self.named(id).flat_map(|held| [held.start, held.end.unwrap_or(i64::MAX)]).collect();
        times.extend(self.matches.iter().map(|(made, _)| made.time));
        times.extend(self.runs.iter().map(|run| run.start));
        Some(*times.iter().min()?..=*times.iter().max()?)
    }

    fn last_known_to_wait(&self, id: JobId, facts: Option<&JobFacts>) -> Option<i64> {
        match facts {
            Some(facts) => Some(facts.stopped_waiting().unwrap_or(i64::MAX)),
            None => self.seen(id).map(|seen| *seen.end() - 1),
        }
    }

    /// Whether it is known to have been in the queue.
    fn was_there(&self, id: JobId, at: i64) -> bool {
        let is_told = self.ad.map(JobFacts::of).is_some_and(|facts| facts.was_in_queue(at));
        let is_run = |run: &PastJob| run.submitted.unwrap_or(run.start) <= at && run.end.is_none_or(|end| at <= end);
        is_told || self.runs.iter().any(is_run) || self.seen(id).is_some_and(|seen| seen.contains(&at))
    }

    /// Whether the run was over by `at`, and the job is known to have waited again until then.
    fn waits_after(&self, id: JobId, run: &PastJob, facts: Option<&JobFacts>, at: i64) -> bool {
        let Some(end) = run.end.filter(|end| *end <= at) else { return false };
        let is_seen_again = self.named(id).any(|held| held.start >= end && held.end.is_none_or(|end| end > at));
        let idle = facts.filter(|facts| facts.is_idle());
        // After a gap has begun, it may have run on for any time.
        let has_ended =
            run.ending.as_deref() != Some("gap") || idle.is_some_and(|it| it.waiting_since(at) >= Some(end));
        is_seen_again || has_ended && (idle.is_some() || self.runs.iter().any(|later| later.start > run.start))
    }

    fn submitter(&self, reader: &Reader, schedd: &str, facts: Option<&JobFacts>) -> Result<String, Error> {
        let of_runs = self.runs.iter().map(|run| &run.submitter);
        let of_cluster = self.of_cluster.iter().rev().map(|held| &held.verdict.submitter);
        if let Some(name) = self.matches.iter().map(|(_, name)| name).chain(of_runs).chain(of_cluster).next() {
            return Ok(name.clone());
        }
        // A schedd may put another domain in the name.
        let stated = facts.map(|facts| facts.submitter.clone()).unwrap_or_default();
        let local = |name: &str| name.rsplit_once('@').map_or(name, |(local, _)| local).to_owned();
        let sql = "SELECT DISTINCT submitter FROM verdicts WHERE schedd = ? ORDER BY submitter != ?";
        let known: Vec<String> = select(reader, sql, [schedd, &stated], |row| row.get(0))?;
        Ok(known.into_iter().find(|name| local(name) == local(&stated)).unwrap_or(stated))
    }

    /// The causes that may have applied to it in this span.
    fn applied(
        &self,
        reader: &Reader,
        id: JobId,
        submitter: &str,
        schedd: &str,
        span: RangeInclusive<i64>,
    ) -> Result<Vec<Applied>, Error> {
        let own_ads: BTreeSet<AdId> = self.named(id).filter_map(|held| held.verdict.ad).collect();
        let mut alike: HashMap<AdId, bool> = own_ads.into_iter().map(|ad| (ad, true)).collect();
        let condition = "start <= ? AND (end IS NULL OR end >= ?) AND submitter = ? AND schedd = ?";
        let mut applied = Vec::new();
        for Held { start, end, verdict } in
            verdicts(reader, condition, params![span.end(), span.start(), submitter, schedd])?
        {
            if let (Some(ad), Some(job)) = (verdict.ad.filter(|ad| !alike.contains_key(ad)), self.ad) {
                let stored = reader.stored_ad(ad)?;
                alike.insert(ad, stored.is_some_and(|it| explain::is_request_for(&it.parse(), &it.significant, job)));
            }
            let is_alike = verdict.ad.and_then(|ad| alike.get(&ad).copied());
            let basis = match verdict.first {
                None => Basis::NotOffered,
                Some(_) if let Some(basis) = naming(&verdict, id) => basis,
                Some(_) if is_alike == Some(true) => Basis::Alike,
                Some(first) if first.cluster == id.cluster && first.proc < id.proc && is_alike.is_none() => {
                    Basis::SameCluster
                }
                Some(_) => continue,
            };
            let cause = PastCause::of_job(&verdict.cause, verdict.reason.as_deref());
            applied.push(Applied { basis: Some(basis), start, end: end.unwrap_or(i64::MAX), cause });
        }
        for (made, _) in &self.matches {
            let cause = PastCause::claiming(made);
            applied.push(Applied {
                basis: Some(Basis::Matched),
                start: made.time,
                end: made.time + LONGEST_CLAIMING,
                cause,
            });
        }
        Ok(applied)
    }
}

/// Divides the span among the causes, the longest first.
fn waits(reader: &Reader, mut applied: Vec<Applied>, span: Range<i64>, horizon: i64) -> Vec<PastWait> {
    let unrecorded = reader.within(span.clone()).gaps.into_iter().chain([Gap { start: span.start, end: horizon }]);
    applied.extend(unrecorded.map(|gap| Applied {
        basis: None,
        start: gap.start,
        end: gap.end,
        cause: PastCause::gap(),
    }));
    let mut events: Vec<(i64, usize)> = Vec::new();
    for (index, each) in applied.iter().enumerate() {
        let part = each.start.max(span.start)..each.end.min(span.end);
        if !part.is_empty() {
            events.extend([(part.start, index), (part.end, index)]);
        }
    }
    events.sort_unstable();
    let unseen = PastCause::unseen();
    let mut sums: BTreeMap<String, PastWait> = BTreeMap::new();
    let mut add = |cause: &PastCause, seconds: i64| {
        if seconds > 0 {
            let before = sums.get(&cause.kind).map_or(0, |sum| sum.seconds);
            sums.insert(cause.kind.clone(), PastWait { cause: cause.clone(), seconds: before + seconds });
        }
    };
    let mut holding: BTreeSet<(Option<Basis>, usize)> = BTreeSet::new();
    let mut time = span.start;
    for (next, index) in events {
        add(holding.first().map_or(&unseen, |(_, index)| &applied[*index].cause), next - time);
        time = next;
        if !holding.remove(&(applied[index].basis, index)) {
            holding.insert((applied[index].basis, index));
        }
    }
    add(&unseen, span.end - time);
    let mut waits: Vec<PastWait> = sums.into_values().collect();
    waits.sort_by_key(|wait| -wait.seconds);
    waits
}
