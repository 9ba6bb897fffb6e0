//! Explanations of whole cycles, on pools and schedds that live in memory.

mod advice;
mod agreement;
mod causes;
mod limits;
mod memory;
mod overview;
mod puzzles;
mod sentences;
mod simulated;
mod start;
mod submission;
mod subpools;
mod timed;
mod usage;
mod waiting;
mod wording;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use crate::config::{self, Config};
use crate::random_pools::{NOW, ad};
use engine::cycle::{CycleInput, Delivery, Negotiator, Queue, Record, ScheddFailed, Schedds, Stopped};
use engine::explain::*;
use engine::fairshare::Accountant;
use engine::plan::{FinishedJob, JobSize};
use engine::pool::{ClaimId, Claims, Match, PoolSlot, Rejection, Request, Slot, Snapshot, Submitter};

const SCHEDD_ADDRESS: &str = "<127.0.0.1:2>";

/// A pool before a cycle.
#[derive(Clone, Default)]
struct Pool {
    configuration: String,
    slots: Vec<PoolSlot>,
    requests: Vec<(String, Request)>,
    ceilings: Vec<(String, i64)>,
    /// Further lines of each submitter's ad.
    submitter_ad: String,
    /// How many idle jobs each submitter has besides those that its schedd offers.
    not_offered: i64,
    finished: Vec<FinishedJob>,
    /// How many seconds ago the same pool went through cycles, longest first.
    earlier: Vec<i64>,
}

/// One schedd, which keeps what it is told.
#[derive(Default)]
pub(crate) struct Schedd {
    /// The jobs that are still idle.
    pub requests: Vec<(String, Request)>,
    turn: VecDeque<Request>,
    matches: Vec<(JobId, String)>,
    rejections: Vec<String>,
}

impl Schedds for Schedd {
    fn begin_cycle(&mut self, _: &str) {}

    fn prefetch(&mut self, _: &[Queue<'_>]) {}

    fn begin_turn(&mut self, queue: &Queue<'_>) -> Result<(), ScheddFailed> {
        let own = self.requests.iter().filter(|(user, request)| *user == queue.submitter.name && request.count > 0);
        self.turn = own.map(|(_, request)| request.clone()).collect();
        if queue.submitter.name.starts_with("down") { Err(ScheddFailed) } else { Ok(()) }
    }

    fn next_request(&mut self) -> Result<Option<Request>, ScheddFailed> {
        Ok(self.turn.pop_front())
    }

    fn send_match(&mut self, request: &Request, made: &Match) -> Result<Delivery, ScheddFailed> {
        let (_, queued) = self.requests.iter_mut().find(|(_, queued)| queued.cluster == request.cluster).unwrap();
        self.matches.push((JobId { cluster: queued.cluster, proc: queued.proc }, made.slot.name().into()));
        (queued.proc, queued.count) = (queued.proc + 1, queued.count - 1);
        Ok(Delivery::Sent)
    }

    fn send_rejection(&mut self, _: &Request, rejection: &Rejection) -> Result<(), ScheddFailed> {
        self.rejections.push(rejection.to_string());
        Ok(())
    }

    fn end_turn(&mut self) {}
}

fn kind(cause: &Cause) -> String {
    serde_json::to_value(cause).unwrap()["kind"].as_str().unwrap().to_owned()
}

pub(crate) fn lines(text: &str) -> classad::Ad {
    ad(text.split(';').filter(|line| !line.trim().is_empty()))
}

impl Pool {
    /// `configuration`, like the changes to slots and jobs, has `;` between its lines.
    fn new(configuration: &str) -> Self {
        Self { configuration: configuration.replace(';', "\n"), ..Self::default() }
    }

    /// Adds idle one-core slots, by names separated by blanks.
    fn slots(mut self, names: &str, changes: &str) -> Self {
        for name in names.split(' ') {
            let ad = lines(&format!(
                r#"Name = "{name}"; MyAddress = "<127.0.0.1:1>"; StartdIpAddr = "<127.0.0.1:1>"; State = "Unclaimed";
                SlotID = {}; Cpus = 1; Memory = 1000; OpSys = "LINUX"; Rank = 0.0; CurrentRank = 0.0; Start = true;
                Requirements = Start && WithinResourceLimits;
                WithinResourceLimits = TARGET.RequestCpus <= MY.Cpus && TARGET.RequestMemory <= MY.Memory; {changes}"#,
                self.slots.len() + 1
            ));
            let ids =
                (0..ad.integer("NumClaims").unwrap_or(1)).map(|n| ClaimId::new(format!("{name}#{n}#secret"))).collect();
            let claims = Some(Arc::new(Claims::new(ids, Vec::new())));
            self.slots.push(PoolSlot { slot: Arc::new(Slot::new(ad).unwrap()), claims });
        }
        self
    }

    /// Adds the next cluster, from 1.
    fn jobs(mut self, submitter: &str, count: u32, changes: &str) -> Self {
        let cluster = self.requests.len() + 1;
        let ad = lines(&format!(
            r#"ClusterId = {cluster}; ProcId = 0; AutoClusterId = {cluster}; _condor_RESOURCE_COUNT = {count};
            RequestCpus = 1; RequestMemory = 100; Rank = 0.0;
            Requirements = TARGET.OpSys == "LINUX" && TARGET.Memory >= RequestMemory; {changes}"#
        ));
        self.requests.push((submitter.into(), Request::new(ad).unwrap()));
        self
    }

    fn cycle_at(&self, now: i64) -> (Record, Schedd) {
        let config =
            Config::from_text(&format!("NEGOTIATOR_PENDING_MATCH_TIMEOUT = 0\n{}\n", self.configuration)).unwrap();
        let settings = config::cycle::read(&config).unwrap();
        let mut accountant = Accountant::new(settings.fairshare.clone());
        for (name, ceiling) in &self.ceilings {
            accountant.set(name, engine::fairshare::Field::Ceiling, *ceiling as f64);
        }
        let mut names: Vec<&String> = self.requests.iter().map(|(name, _)| name).collect();
        names.dedup();
        let submitter = |name: &String| {
            let own = self.requests.iter().filter(|(user, _)| user == name);
            let idle = own.map(|(_, request)| request.count).sum::<i64>() + self.not_offered;
            let text = format!(
                r#"Name = "{name}"; ScheddName = "schedd"; ScheddIpAddr = "{SCHEDD_ADDRESS}"; IdleJobs = {idle}; {}"#,
                self.submitter_ad
            );
            Submitter::new(lines(&text)).unwrap()
        };
        let snapshot = Snapshot { slots: self.slots.clone(), submitters: names.into_iter().map(submitter).collect() };
        let mut negotiator = Negotiator::default();
        negotiator.learn_run_times(self.finished.clone());
        let accountant = Mutex::new(accountant);
        let mut run = |time| {
            let mut schedd = Schedd { requests: self.requests.clone(), ..Schedd::default() };
            let output = negotiator.run(CycleInput {
                snapshot: &snapshot,
                settings: &settings,
                own_ad: &classad::Ad::new(),
                accountant: &accountant,
                schedds: &mut schedd,
                clock: &Stopped(time),
            });
            (output.record, schedd)
        };
        for ago in &self.earlier {
            run(now - ago);
        }
        run(now)
    }

    fn cycle(&self) -> After<'_> {
        let ((record, schedd), mut memory) = (self.cycle_at(NOW), Memory::default());
        memory.remember(record);
        After { pool: self, memory, schedd }
    }
}

/// A pool after a cycle, whose matches have started unless they are offline.
struct After<'a> {
    pool: &'a Pool,
    memory: Memory,
    schedd: Schedd,
}

impl After<'_> {
    fn job(&self, id: JobId) -> Option<Job> {
        let (submitter, request) = self.pool.requests.iter().find(|(_, request)| request.cluster == id.cluster)?;
        let mut ad = request.ad.clone();
        ad.remove("AutoClusterId");
        ad.set("User", submitter.as_str());
        if let Some((_, slot)) = self.schedd.matches.iter().find(|(job, slot)| *job == id && !slot.contains("asleep")) {
            ad.set("JobStatus", 2);
            ad.set("RemoteHost", slot.as_str());
        }
        let own = self.schedd.requests.iter().filter(|(user, each)| user == submitter && each.cluster <= id.cluster);
        let ahead = own.map(|(_, each)| if each.cluster < id.cluster { each.count } else { id.proc - each.proc });
        Some(Job { ad, schedd: "schedd".into(), schedd_address: SCHEDD_ADDRESS.into(), jobs_ahead: Some(ahead.sum()) })
    }

    fn try_ask(&self, question: &str) -> Result<Answer, Unanswered> {
        let question = question.parse()?;
        let job = if let Question::Job { id, .. } = question { self.job(id) } else { None };
        answer(&self.memory, &question, job.as_ref())
    }

    fn ask(&self, question: &str) -> Answer {
        self.try_ask(question).unwrap()
    }

    /// The `kind` of each cause, as in JSON.
    fn kinds(&self, job: &str) -> Vec<String> {
        self.idle(job).causes().map(kind).collect()
    }

    fn idle(&self, job: &str) -> IdleJob {
        match self.ask(job).verdict {
            Verdict::IdleJob(idle) => *idle,
            other => panic!("{job} is not idle: {other:?}"),
        }
    }
}
