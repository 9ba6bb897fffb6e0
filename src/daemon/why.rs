//! Answering `negotiator why`, from what the cycles have left in memory.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use classad::Expr;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::JoinSet;

use super::Settings;
use super::history::{self, History, Reader};
use crate::daemon::peers::locate::{self, Daemon, Kind};
use crate::daemon::peers::queue::{self, Query};
use cedar::{self, Address, Client, Options, Request};
use engine::cycle::Record;
use engine::explain::{
    self, Answer, Job, JobId, Memory, Overview, Question, Scored, StartEstimate, Unanswered, Verdict,
};
use sys::lock;

/// Our own command, far from HTCondor's numbers. It takes a question as JSON, and gives 1 and the answer as text, as
/// JSON and as verbose text; or 0 and a sentence.
pub const COMMAND: i32 = 97_001;

/// For each silence of the collector or a schedd.
const PEER_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a question waits for those before it.
const LONGEST_WAIT: Duration = Duration::from_secs(45);
/// How long a question about a submit file waits for a new cycle. After that the last one must do.
const NEW_CYCLE_WAIT: Duration = Duration::from_secs(10);
const CALLER_TIMEOUT: Duration = Duration::from_secs(120);

/// Takes questions. Clones share one memory.
#[derive(Clone)]
pub struct WhyService {
    memory: Arc<Mutex<Memory>>,
    /// Changes with each cycle that is remembered.
    cycles: watch::Sender<()>,
    history: History,
    client: Client,
    settings: watch::Receiver<Arc<Settings>>,
    /// For each kind of asker one question at a time, so that they take neither the cycle's cores nor the schedds' time.
    authenticated: Arc<Semaphore>,
    strangers: Arc<Semaphore>,
}

/// Who asks. Each kind waits only for its own.
#[derive(Clone, Copy)]
pub enum Asker {
    /// A caller that has proved a name.
    Authenticated,
    /// Any other, and whoever reads the status page.
    Stranger,
}

impl Asker {
    fn of(request: &Request) -> Self {
        if request.is_authenticated() { Self::Authenticated } else { Self::Stranger }
    }
}

impl WhyService {
    /// It knows nothing until it is given a cycle to remember.
    pub fn new(client: Client, settings: watch::Receiver<Arc<Settings>>, history: History) -> Self {
        let one_at_a_time = || Arc::new(Semaphore::new(1));
        Self {
            memory: Arc::default(),
            cycles: watch::Sender::new(()),
            history,
            client,
            settings,
            authenticated: one_at_a_time(),
            strangers: one_at_a_time(),
        }
    }

    /// What questions about the past are answered from.
    pub fn history(&self) -> &History {
        &self.history
    }

    /// Takes in a finished cycle.
    pub fn remember(&self, record: impl Into<Arc<Record>>) {
        self.memory().remember(record);
        self.cycles.send_replace(());
    }

    /// Usage, shares and idle jobs after the last cycle. This evaluates nothing.
    pub fn overview(&self) -> Option<Overview> {
        self.last_cycle(explain::overview)
    }

    /// What `read` makes of the last cycle.
    pub fn last_cycle<T>(&self, read: impl FnOnce(&Record) -> T) -> Option<T> {
        let memory = self.memory().clone();
        memory.last().map(read)
    }

    async fn take_turn(&self, asker: Asker) -> Result<OwnedSemaphorePermit, Unanswered> {
        let queue = match asker {
            Asker::Authenticated => &self.authenticated,
            Asker::Stranger => &self.strangers,
        };
        let turn = tokio::time::timeout(LONGEST_WAIT, Arc::clone(queue).acquire_owned()).await;
        turn.ok().and_then(Result::ok).ok_or(Unanswered::Failed("the negotiator is busy with other questions".into()))
    }

    /// Answers a question about the past as JSON, once the history has all that is known.
    pub async fn ask_history(&self, asker: Asker, mut query: history::Query) -> Result<String, Unanswered> {
        let turn = self.take_turn(asker).await?;
        self.history.flush().await;
        let path = self.history.path()?;
        if let history::Query::Why { question: Question::Job { id, schedd }, at, jobs } = &mut query {
            *jobs = Box::pin(self.find_past(*id, schedd.as_deref(), *at)).await;
        }
        let answer = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            query.answer(&Reader::open(&path)?)
        });
        let answer =
            answer.await.map_err(|error| Unanswered::Failed(format!("reading the history failed: {error}")))?;
        answer.map_err(|error| match error {
            history::Error::Unanswered(unanswered) => unanswered,
            unreadable => {
                self.history.suspect_damage();
                Unanswered::Failed(unreadable.to_string())
            }
        })
    }

    /// Answers a question, off the cycle's thread.
    pub async fn ask(&self, asker: Asker, question: Question) -> Result<Answer, Unanswered> {
        let turn = self.take_turn(asker).await?;
        let job = match &question {
            // Talking to peers makes a large future, which every caller would otherwise copy on its stack.
            Question::Job { id, schedd } => Some(Box::pin(self.find(*id, schedd.as_deref())).await?),
            _ => None,
        };
        if job.is_some() {
            self.history.flush().await;
        }
        let history_file = self.history.path().ok();
        let mut memory = self.memory().clone();
        memory.scores = self.history.scores();
        let history = self.history.clone();
        let answer = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let mut answer = explain::answer(&memory, &question, job.as_ref())?;
            if let (Question::Job { id, .. }, Some(job), Some(path)) = (&question, &job, history_file) {
                // The answer stands without it.
                answer.waited =
                    Reader::open(&path).and_then(|reader| history::waited(&reader, *id, job)).ok().flatten();
            }
            if let (Verdict::IdleJob(idle), Some(job)) = (&answer.verdict, &job)
                && let Some(StartEstimate::Estimated(estimate)) = &idle.start_estimate
            {
                history.note_estimate(Scored::new(&job.schedd, idle.job, estimate.clone()));
            }
            Ok(answer)
        });
        answer.await.map_err(|error| Unanswered::Failed(format!("the explanation failed: {error}")))?
    }

    /// Without idle jobs the last cycle may be a minute old, and the slots that it saw long since free.
    async fn refresh_for(&self, question: &Question, ask_for_cycle: impl Future<Output = cedar::Result<()>>) {
        let has_extra_cycles = self.settings.borrow().pauses.prompt.is_some();
        let mut cycles = self.cycles.subscribe();
        if matches!(question, Question::Submission(_) | Question::Reservations)
            && has_extra_cycles
            && ask_for_cycle.await.is_ok()
        {
            let _ = tokio::time::timeout(NEW_CYCLE_WAIT, cycles.changed()).await;
        }
    }

    /// Serves [`COMMAND`].
    pub(super) async fn serve(
        &self,
        request: &mut Request,
        ask_for_cycle: impl Future<Output = cedar::Result<()>>,
    ) -> cedar::Result<()> {
        let asker = Asker::of(request);
        let question = serde_json::from_slice(request.connection.receive().await?.text()?);
        let answer = match question {
            Ok(question) => {
                request.unless_displaced(self.refresh_for(&question, ask_for_cycle)).await?;
                request.unless_displaced(self.ask(asker, question)).await?
            }
            Err(error) => Err(Unanswered::Failed(format!("the negotiator does not understand the question: {error}"))),
        };
        let mut message = request.connection.message();
        match answer {
            Ok(answer) => {
                let json = serde_json::to_string_pretty(&answer).map_err(std::io::Error::from)?;
                message.int(1).string(answer.to_string()).string(json).string(format!("{answer:#}"))
            }
            Err(unanswered) => message.int(0).string(unanswered.to_string()),
        };
        request.connection.send(&message).await
    }

    /// Serves [`history::COMMAND`].
    pub(super) async fn serve_history(&self, request: &mut Request) -> cedar::Result<()> {
        let asker = Asker::of(request);
        let answer = match serde_json::from_slice(request.connection.receive().await?.text()?) {
            Ok(query) => request.unless_displaced(self.ask_history(asker, query)).await?,
            Err(error) => Err(Unanswered::Failed(format!("the negotiator does not understand the question: {error}"))),
        };
        history::reply(&mut request.connection, answer).await
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        lock(&self.memory)
    }

    /// Reads the job from the schedd that is named, or else from the only one that has it.
    async fn find(&self, id: JobId, name: Option<&str>) -> Result<Job, Unanswered> {
        let mut asking = JoinSet::new();
        for schedd in self.schedds(name).await? {
            asking.spawn(read_job(self.client.clone(), schedd, id));
        }
        let mut found = Vec::new();
        let mut failure = None;
        for outcome in asking.join_all().await {
            match outcome {
                Ok(job) => found.extend(job),
                Err(error) => failure = Some(error),
            }
        }
        if found.len() > 1 {
            let mut schedds: Vec<String> = found.into_iter().map(|job| job.schedd).collect();
            schedds.sort();
            return Err(Unanswered::SeveralSchedds { id, schedds });
        }
        let mut job = found.pop().ok_or(failure.unwrap_or(Unanswered::NoSuchJob(id)))?;
        if job.ad.integer("JobStatus") == Some(1)
            && let Ok(schedd) = job.schedd_address.parse()
        {
            job.jobs_ahead = queue::jobs_ahead(&self.client, &schedd, &job.ad, PEER_TIMEOUT).await;
        }
        Ok(job)
    }

    /// The jobs with this id in the schedds' queues, or in their own histories since a day before `at`. The history
    /// answers without those of a schedd that cannot be asked.
    async fn find_past(&self, id: JobId, name: Option<&str>, at: i64) -> Vec<Job> {
        let mut asking = JoinSet::new();
        for (schedd, address) in self.schedds(name).await.unwrap_or_default() {
            let client = self.client.clone();
            asking.spawn(async move {
                if let Some(job) = read_job(client.clone(), (schedd.clone(), address.clone()), id).await.ok()? {
                    return Some(job);
                }
                let ad =
                    queue::past_job(&client, &address, id, at.saturating_sub(86_400), PEER_TIMEOUT).await.ok()??;
                Some(Job { ad, schedd, schedd_address: address.to_string(), jobs_ahead: None })
            });
        }
        asking.join_all().await.into_iter().flatten().collect()
    }

    /// The schedds that the collector lists, and those that have only flocked here, by name and address.
    async fn schedds(&self, name: Option<&str>) -> Result<Vec<(String, Address)>, Unanswered> {
        let collectors = self.settings.borrow().collector.collectors.clone();
        let listed = locate::daemons(&self.client, &collectors, Kind::Schedd, PEER_TIMEOUT).await;
        let named = |Daemon { name, address, .. }: &Daemon| (name.clone(), address.clone());
        let mut schedds: Vec<(String, Address)> = listed.iter().flatten().map(named).collect();
        for submitter in self.memory().last().iter().flat_map(|record| &record.pool.submitters) {
            if let Some(name) = &submitter.schedd_name
                && schedds.iter().all(|(known, _)| known != name)
            {
                schedds.extend(submitter.schedd_address.parse().map(|address| (name.clone(), address)));
            }
        }
        if let Some(name) = name {
            let chosen = explain::resolve_schedd(name, schedds.iter().map(|(name, _)| name.as_str()))?.to_owned();
            schedds.retain(|(name, _)| *name == chosen);
        }
        match listed {
            Err(error) if schedds.is_empty() => Err(Unanswered::Failed(format!("cannot list the schedds: {error}"))),
            _ => Ok(schedds),
        }
    }
}

async fn read_job(client: Client, (schedd, address): (String, Address), id: JobId) -> Result<Option<Job>, Unanswered> {
    let constraint = Expr::parse(format!("ClusterId == {} && ProcId == {}", id.cluster, id.proc)).ok();
    let query = Query { constraint, limit: Some(1), ..Query::default() };
    match queue::jobs(&client, &address, &query, PEER_TIMEOUT).await {
        Ok(mut jobs) => {
            Ok(jobs.pop().map(|ad| Job { ad, schedd, schedd_address: address.to_string(), jobs_ahead: None }))
        }
        Err(error) => Err(Unanswered::Failed(format!("the negotiator cannot read the queue of {schedd}: {error}"))),
    }
}

/// An answer as a daemon gave it.
#[derive(Debug)]
pub struct Reply {
    /// For people.
    pub text: String,
    /// For programs.
    pub json: String,
    /// The text with the clauses that pass. An older daemon sends none, and has them in `text`.
    pub verbose: Option<String>,
}

/// The caller's side of [`COMMAND`].
pub async fn call(client: &Client, daemon: &Address, question: &Question) -> cedar::Result<Result<Reply, Unanswered>> {
    let mut connection = client.start_command(daemon, COMMAND, Options::default()).await?;
    let question = serde_json::to_string(question).map_err(std::io::Error::from)?;
    connection.send(connection.message().string(question)).await?;
    connection.set_timeout(CALLER_TIMEOUT);
    let mut reply = connection.receive().await?;
    Ok(match reply.int()? {
        0 => Err(Unanswered::Failed(reply.string()?)),
        _ => Ok(Reply { text: reply.string()?, json: reply.string()?, verbose: reply.string().ok() }),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{self, Config};
    use cedar::security::{Level, Method, Requirement};
    use cedar::{Commands, Listen, Node, Server};

    #[tokio::test]
    async fn a_strangers_question_holds_up_only_strangers() {
        let mut security = crate::open_security::permissive();
        for level in [Level::Read, Level::Client] {
            let policy = security.security.policy_mut(level);
            (policy.authentication, policy.methods) = (Requirement::Optional, vec![Method::Fs]);
        }
        let commands = Commands::new().add(COMMAND, "WHY", &[Level::Read]);
        let mut server = Server::start(&Node::new(security.clone()), Listen::default(), commands).await.unwrap();
        let address = server.address();
        let stranger = Client::new(security.clone());
        security.security.policy_mut(Level::Client).authentication = Requirement::Required;
        let known = Client::new(security);

        let settings = config::daemon::read(Config::from_text("").unwrap(), &Default::default(), None).unwrap();
        let settings = Arc::new(Settings { history: None, ..settings });
        let history = History::start(settings.clone()).unwrap();
        let why = WhyService::new(known.clone(), watch::channel(settings).1, history);
        let ask_as = |client: Client| {
            let address = address.clone();
            tokio::spawn(
                async move { call(&client, &address, &Question::Pool).await.unwrap().unwrap_err().to_string() },
            )
        };

        let slow_question = why.strangers.acquire().await;
        let waiting = ask_as(stranger);
        let mut request = server.accept().await.unwrap();
        let serving = why.clone();
        tokio::spawn(async move { serving.serve(&mut request, async { Ok(()) }).await });

        let answered = ask_as(known);
        why.serve(&mut server.accept().await.unwrap(), async { Ok(()) }).await.unwrap();
        assert_eq!(answered.await.unwrap(), Unanswered::NoCycle.to_string());
        assert!(!waiting.is_finished());
        drop(slow_question);
        assert_eq!(waiting.await.unwrap(), Unanswered::NoCycle.to_string());
    }
}
