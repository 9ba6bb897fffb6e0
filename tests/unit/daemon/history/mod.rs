//! Real cycles on a small pool in memory, recorded in a real file.

mod bounds;
mod estimates;
mod faults;
mod figures;
mod format;
mod time;
mod why;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use classad::Ad;
use tempfile::TempDir;

use super::inbox::PostedCycle;
use super::recorder::Recorder;
use super::store::Store;
use super::*;
use crate::config::{self, Config, daemon};
use crate::explain_tests::{Schedd, lines};
use engine::cycle::{CycleInput, Negotiator, Stopped};
use engine::explain::{Job, Past, PastAnswer};
use engine::fairshare::Accountant;
use engine::pool::{ClaimId, Claims, PoolSlot, Request, Slot, Snapshot, Submitter};

/// 2027-01-15 08:00:00 UTC.
const START: i64 = 1_800_000_000;
const PATIENCE: i64 = 360;
const SECRET: &str = "sesame";

/// A negotiator and what it sees. Nothing comes of a match unless the test says so.
struct Pool {
    folder: TempDir,
    settings: Arc<daemon::Settings>,
    negotiator: Negotiator,
    accountant: Mutex<Accountant>,
    slots: Vec<PoolSlot>,
    /// Each with its submitter and schedd.
    requests: Vec<(String, &'static str, Request)>,
    /// Idle jobs of each submitter that its schedd does not offer.
    unoffered: i64,
}

impl Pool {
    /// `knobs`, like the lines of slots and jobs, has `;` between its lines.
    fn new(knobs: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let settings = settings(&folder, knobs);
        let accountant = Mutex::new(Accountant::new(settings.cycle.fairshare.clone()));
        let negotiator = Negotiator::default();
        Self { folder, settings, negotiator, accountant, slots: Vec::new(), requests: Vec::new(), unoffered: 0 }
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("negotiator_history.db")
    }

    /// Adds or replaces a slot with two cores.
    fn slot(&mut self, name: &str, more: &str) {
        let ad = lines(&format!(
            r#"Name = "{name}"; MyAddress = "<127.0.0.1:1>"; StartdIpAddr = "<127.0.0.1:1>"; State = "Unclaimed";
            Activity = "Idle"; Cpus = 2; Memory = 1000; SlotWeight = Cpus; Rank = 0.0; CurrentRank = 0.0;
            Requirements = WithinResourceLimits; WithinResourceLimits = TARGET.RequestMemory <= MY.Memory; {more}"#
        ));
        let claims = Claims::new(vec![ClaimId::new(format!("{name}#1#{SECRET}"))], Vec::new());
        self.slots.retain(|each| each.slot.name() != name);
        self.slots.push(PoolSlot { slot: Arc::new(Slot::new(ad).unwrap()), claims: Some(Arc::new(claims)) });
    }

    /// Has the slot run this job of the schedd `ap` since `START + since`. It was submitted at `START`.
    fn run(&mut self, name: &str, user: &str, job: &str, since: i64, more: &str) {
        let since = START + since;
        let claim = format!(
            r#"State = "Claimed"; Activity = "Busy"; RemoteUser = "{user}"; GlobalJobId = "ap#{job}#{START}";
            JobStart = {since}; EnteredCurrentState = {since}; LastHeardFrom = {since};
            PublicClaimId = "{name}#1#..."; {more}"#
        );
        self.slot(name, &claim);
    }

    fn submit(&mut self, user: &str, cluster: i64, count: i64, more: &str) -> Ad {
        let ad = lines(&format!(
            "ClusterId = {cluster}; ProcId = 0; AutoClusterId = {cluster}; _condor_RESOURCE_COUNT = {count};
            RequestCpus = 1; RequestMemory = 100; Requirements = TARGET.Memory >= RequestMemory; {more}"
        ));
        self.requests.push((user.into(), "ap", Request::new(ad.clone()).unwrap()));
        ad
    }

    fn remove(&mut self, cluster: i64) {
        self.requests.retain(|(.., request)| request.cluster != cluster);
    }

    /// Runs a cycle at `START + time`.
    fn cycle<T>(&mut self, time: i64, take: impl FnOnce(FinishedCycle<'_>) -> T) -> T {
        let mut queues: Vec<_> = self.requests.iter().map(|(user, schedd, _)| (user, *schedd)).collect();
        queues.sort();
        queues.dedup();
        let submitter = |(user, schedd): (&String, &str)| {
            let own = self.requests.iter().filter(|(other, ..)| other == user);
            let idle = own.map(|(.., request)| request.count).sum::<i64>() + self.unoffered;
            let ad = format!(
                r#"Name = "{user}"; ScheddName = "{schedd}"; ScheddIpAddr = "<127.0.0.1:2>"; IdleJobs = {idle};
                Capability = "{SECRET}""#
            );
            Submitter::new(lines(&ad)).unwrap()
        };
        let snapshot = Snapshot { slots: self.slots.clone(), submitters: queues.into_iter().map(submitter).collect() };
        let mut schedds = Schedd::default();
        schedds.requests = self.requests.iter().map(|(user, _, request)| (user.clone(), request.clone())).collect();
        let output = self.negotiator.run(CycleInput {
            snapshot: &snapshot,
            settings: &self.settings.cycle,
            own_ad: &Ad::new(),
            accountant: &self.accountant,
            schedds: &mut schedds,
            clock: &Stopped(START + time),
        });
        take(FinishedCycle {
            record: &Arc::new(output.record),
            changes: output.changes,
            outcomes: output.outcomes,
            claims: self.negotiator.claims(),
            end: START + time,
            // So much that the budget allows a full look at every cycle.
            cpu: Duration::from_secs(1000),
        })
    }

    fn reader(&self) -> Reader {
        Reader::open(&self.path()).unwrap()
    }

    fn try_why(&self, question: &str, time: i64, jobs: Vec<Job>) -> Result<PastAnswer, String> {
        ask(&self.reader(), question, time, jobs)
    }

    fn why(&self, question: &str, time: i64) -> PastAnswer {
        self.try_why(question, time, Vec::new()).unwrap()
    }

    /// Each row as text, with blanks between its columns.
    fn rows(&self, sql: &str) -> Vec<String> {
        rows(&self.reader(), sql)
    }
}

fn settings(folder: &TempDir, knobs: &str) -> Arc<daemon::Settings> {
    let text = format!("LOG = {}\n{}\n", folder.path().display(), knobs.replace(';', "\n"));
    Arc::new(config::daemon::read(Config::from_text(&text).unwrap(), &Default::default(), None).unwrap())
}

fn ask(reader: &Reader, question: &str, time: i64, jobs: Vec<Job>) -> Result<PastAnswer, String> {
    let query = Query::Why { question: question.parse().unwrap(), at: START + time, jobs };
    Ok(serde_json::from_str(&query.answer(reader).map_err(|error| error.to_string())?).unwrap())
}

fn rows(reader: &Reader, sql: &str) -> Vec<String> {
    use rusqlite::types::Value;
    let mut select = reader.connection().prepare(sql).unwrap();
    let columns = select.column_count();
    let text = |value| match value {
        Value::Integer(number) => number.to_string(),
        Value::Real(number) => engine::words::rounded(number, 3),
        Value::Text(text) => text,
        Value::Null | Value::Blob(_) => "-".into(),
    };
    let line =
        |row: &rusqlite::Row<'_>| Ok((0..columns).map(|it| text(row.get_unwrap(it))).collect::<Vec<_>>().join(" "));
    select.query_map([], line).unwrap().map(Result::unwrap).collect()
}

/// What the history's thread does, without its clock.
struct Recording {
    store: Store,
    recorder: Recorder,
    is_new: bool,
}

impl Recording {
    fn open(pool: &Pool) -> Self {
        let (store, end) = Store::open(pool.settings.history.as_ref().unwrap(), START).unwrap();
        let mut recorder = Recorder::after(end);
        recorder.estimates.scores = Arc::new(store.scores().unwrap());
        Self { store, recorder, is_new: true }
    }

    /// Runs, records and commits a cycle at each of these times after `START`.
    fn cycles(&mut self, pool: &mut Pool, times: impl IntoIterator<Item = i64>) {
        for time in times {
            let posted = pool.cycle(time, |cycle| PostedCycle::new(cycle, std::mem::take(&mut self.is_new)));
            self.recorder.note_cycle(posted, PATIENCE);
            self.commit(time);
        }
    }

    fn commit(&mut self, time: i64) {
        self.recorder.hold_until(START + time, PATIENCE);
        self.recorder.write_figures();
        self.store.write(&mut self.recorder.entries, START + time).unwrap();
    }
}

impl History {
    pub(crate) fn wait_until_written(&self) {
        let mut is_done = self.ask_for_flush();
        while is_done.try_recv() == Err(tokio::sync::oneshot::error::TryRecvError::Empty) {
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    /// Waits until the thread has ended, and so has given up the file. This must be the last clone.
    pub(crate) fn end(self) {
        let shared = Arc::downgrade(&self.0.0);
        drop(self);
        while shared.strong_count() > 0 {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
