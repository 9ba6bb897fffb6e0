//! What the rest of the daemon tells the history's thread. Nothing here waits for the disk.

use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::matches::MadeMatch;
use super::totals::Totals;
use super::writer::Writer;
use super::{Figures, Series};
use crate::config::daemon::Settings;
use engine::claims::{ClaimChanges, ClaimWatch};
use engine::cycle::{ClaimOutcome, Record};
use engine::explain::{Scored, Scores, Unanswered};
use engine::plan::FinishedJob;
use sys::lock;

/// How many rows may wait for a thread that hangs, or for a file that cannot be written. Then they become a gap.
pub(super) const MOST_WAITING_ROWS: usize = 200_000;
const MOST_WAITING_ESTIMATES: usize = 1000;
/// How long a question, or the daemon's end, waits for what is not written yet.
const LONGEST_FLUSH: Duration = Duration::from_secs(3);
/// Expressions are evaluated by recursion.
const STACK_SIZE: usize = 64 << 20;

/// The daemon's end of the history. The thread ends when the last clone is dropped.
#[derive(Clone)]
pub struct History(pub(super) Arc<Sender>);

pub(super) struct Sender(pub Arc<Shared>);

pub(super) struct Shared {
    pub inbox: Mutex<Inbox>,
    pub has_mail: Condvar,
    pub totals: Totals,
}

pub(super) struct Inbox {
    pub settings: Arc<Settings>,
    pub mail: Mail,
    /// The writer has missed some claims, so the next cycle is to list all.
    pub wants_all_claims: bool,
    /// Those of earlier processes, until the cycles have taken them.
    pub finished_jobs: Vec<FinishedJob>,
    /// By which start estimates are corrected.
    pub scores: Arc<Scores>,
    /// Why the file is not ours to read, if it is not.
    pub refusal: Option<String>,
}

/// What the thread has yet to see.
#[derive(Default)]
pub(super) struct Mail {
    /// `None` stands for a cycle that was aborted.
    pub cycles: Vec<Option<PostedCycle>>,
    /// Those that questions have been answered with.
    pub estimates: Vec<Scored>,
    rows: usize,
    /// Earlier cycles have been dropped.
    pub has_overflowed: bool,
    pub is_damage_suspected: bool,
    pub flushes: Vec<oneshot::Sender<()>>,
    pub has_new_settings: bool,
    pub is_closed: bool,
}

/// What a cycle leaves for the history.
pub struct FinishedCycle<'a> {
    pub record: &'a Arc<Record>,
    pub changes: ClaimChanges,
    pub outcomes: Vec<ClaimOutcome>,
    pub claims: &'a ClaimWatch,
    /// In Unix seconds.
    pub end: i64,
    pub cpu: Duration,
}

pub(super) struct PostedCycle {
    /// When it began.
    pub time: i64,
    /// When it was posted, by both clocks.
    pub posted: (i64, Instant),
    /// Only the newest that waits has it, since a record keeps a whole pool alive.
    pub record: Option<Arc<Record>>,
    pub significant: String,
    pub slots: usize,
    pub cpu: Duration,
    pub matches: Vec<MadeMatch>,
    pub outcomes: Vec<ClaimOutcome>,
    pub changes: ClaimChanges,
    /// `changes` has all claims as new.
    pub has_all_claims: bool,
}

impl PostedCycle {
    pub fn new(cycle: FinishedCycle<'_>, has_all_claims: bool) -> Self {
        let FinishedCycle { record, mut changes, outcomes, claims, end, cpu } = cycle;
        if has_all_claims {
            changes =
                ClaimChanges { ended_claims: changes.ended_claims, ended_jobs: changes.ended_jobs, ..claims.as_new() };
        }
        Self {
            time: record.start,
            posted: (end, Instant::now()),
            record: Some(Arc::clone(record)),
            significant: record.significant.clone(),
            slots: record.pool.slots.len(),
            cpu,
            matches: MadeMatch::all_of(record),
            outcomes,
            changes,
            has_all_claims,
        }
    }
}

impl History {
    /// Starts the thread, which opens the file.
    pub fn start(settings: Arc<Settings>) -> std::io::Result<Self> {
        let mail = Mail { has_new_settings: true, ..Mail::default() };
        let inbox = Inbox {
            settings,
            mail,
            wants_all_claims: true,
            finished_jobs: Vec::new(),
            scores: Arc::default(),
            refusal: None,
        };
        let shared = Arc::new(Shared { inbox: Mutex::new(inbox), has_mail: Condvar::new(), totals: Totals::default() });
        let writer = Writer::new(Arc::clone(&shared));
        std::thread::Builder::new().name("history".into()).stack_size(STACK_SIZE).spawn(move || writer.work())?;
        Ok(Self(Arc::new(Sender(shared))))
    }

    /// Takes the settings of a reconfiguration.
    pub fn adopt(&self, settings: Arc<Settings>) {
        self.0.post(|inbox| {
            inbox.settings = settings;
            inbox.mail.has_new_settings = true;
        });
    }

    /// Takes in a cycle. The work here is in proportion to its matches.
    pub fn note_cycle(&self, cycle: FinishedCycle<'_>) {
        let Some(has_all_claims) =
            self.0.with(|inbox| inbox.settings.history.is_some().then(|| std::mem::take(&mut inbox.wants_all_claims)))
        else {
            return;
        };
        let posted = PostedCycle::new(cycle, has_all_claims);
        self.0.post(|inbox| inbox.mail.add(Some(posted)));
    }

    /// The jobs that ended before this process began, once they have been read. They are given only once.
    pub fn take_finished_jobs(&self) -> Vec<FinishedJob> {
        self.0.with(|inbox| std::mem::take(&mut inbox.finished_jobs))
    }

    /// The start estimates that have been scored lately.
    pub fn scores(&self) -> Arc<Scores> {
        self.0.with(|inbox| Arc::clone(&inbox.scores))
    }

    /// Has an estimate scored that a question was answered with.
    pub fn note_estimate(&self, scored: Scored) {
        self.0.with(|inbox| {
            if inbox.mail.estimates.len() < MOST_WAITING_ESTIMATES {
                inbox.mail.estimates.push(scored);
            }
        });
    }

    /// A cycle has not seen the pool, so a gap begins.
    pub fn note_aborted_cycle(&self) {
        self.0.post(|inbox| inbox.mail.add(None));
    }

    /// Has the file checked, after a reader has failed.
    pub fn suspect_damage(&self) {
        self.0.post(|inbox| inbox.mail.is_damage_suspected = true);
    }

    /// Has all that is known written, and waits a little for that.
    pub async fn flush(&self) {
        let _ = tokio::time::timeout(LONGEST_FLUSH, self.ask_for_flush()).await;
    }

    pub(super) fn ask_for_flush(&self) -> oneshot::Receiver<()> {
        let (done, is_done) = oneshot::channel();
        self.0.post(|inbox| inbox.mail.flushes.push(done));
        is_done
    }

    /// The sums since the daemon started.
    pub fn totals(&self) -> Vec<(Arc<Series>, Figures)> {
        self.0.0.totals.all()
    }

    /// The file that answers questions.
    pub fn path(&self) -> Result<PathBuf, Unanswered> {
        self.0.with(|inbox| match (&inbox.settings.history, &inbox.refusal) {
            (None, _) => Err(Unanswered::NotInHistory(
                "the negotiator keeps no history, since NEGOTIATOR_HISTORY_MAX_SIZE or NEGOTIATOR_HISTORY_DAYS is 0"
                    .into(),
            )),
            (Some(_), Some(refusal)) => Err(Unanswered::Failed(refusal.clone())),
            (Some(settings), None) => Ok(settings.path.clone()),
        })
    }
}

impl Sender {
    fn with<T>(&self, work: impl FnOnce(&mut Inbox) -> T) -> T {
        work(&mut lock(&self.0.inbox))
    }

    fn post(&self, work: impl FnOnce(&mut Inbox)) {
        self.with(work);
        self.0.has_mail.notify_one();
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        self.post(|inbox| inbox.mail.is_closed = true);
    }
}

impl Mail {
    fn add(&mut self, cycle: Option<PostedCycle>) {
        if self.rows > MOST_WAITING_ROWS {
            self.cycles.clear();
            self.rows = 0;
            self.has_overflowed = true;
        }
        if let Some(before) = self.cycles.iter_mut().rev().flatten().next().filter(|_| cycle.is_some()) {
            before.record = None;
        }
        self.rows += 10
            + cycle.as_ref().map_or(0, |it| it.matches.len() + it.changes.new_jobs.len() + it.changes.new_claims.len());
        self.cycles.push(cycle);
    }

    pub fn is_empty(&self) -> bool {
        self.cycles.is_empty()
            && self.flushes.is_empty()
            && !(self.is_damage_suspected || self.has_new_settings || self.is_closed)
    }
}
