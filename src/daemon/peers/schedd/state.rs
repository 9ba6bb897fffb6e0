//! What the cycle's thread knows of one schedd during a cycle: whose batches it holds, and whether they are still true.
//!
//! Stock asks for every batch again at the start of each spin. We keep one for as long as the schedd would send the
//! same, and two things can change that: a match for its submitter, and the schedd's running out of room for jobs.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashMap;
use tokio::sync::oneshot;

use super::batch::Batch;
use super::calls::Call;
use super::channel::Subject;
use sys::time;

/// The most requests in a whole list, which is asked for in place of the further batches of a turn.
const WHOLE_LIST_SIZE: u32 = 5000;

/// A submitter's advertised name, the priorities of the jobs concerned, and the autoclusters that are left out.
pub(super) type QueueKey = (String, Option<RangeInclusive<i32>>, BTreeSet<i64>);

/// When a queue's turn is due. The sooner sorts first, and the number is its place among those announced.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Due {
    InThisSpin(usize),
    Later(usize),
    /// It has had the turn that was announced.
    Never,
}

#[derive(Default)]
pub(super) struct ScheddState {
    pub subjects: HashMap<QueueKey, Arc<Subject>>,
    prefetched: HashMap<QueueKey, Prefetched>,
    matches_by_submitter: HashMap<String, i64>,
    room: Room,
    /// The queue that was last asked for again to show the schedd's room.
    probe: Option<QueueKey>,
}

/// A schedd offers no more jobs than it has room to run, and each match takes some of that room.
#[derive(Default)]
struct Room {
    matches: i64,
    /// What it has offered shows that it had room for at least this many matches when the cycle began.
    proven: i64,
}

struct Prefetched {
    subject: Arc<Subject>,
    first: Asked,
    whole_list: Option<Asked>,
    /// The submitter's matches when the first batch was asked for.
    own_matches: i64,
    due: Due,
}

struct Asked {
    arrival: Arrival,
    /// The schedd's matches at that time.
    matches: i64,
}

enum Arrival {
    Awaited(oneshot::Receiver<Batch>),
    Here(Arc<Batch>),
    Lost,
}

impl ScheddState {
    pub fn count_matches(&mut self, submitter: &str, matches: i64) {
        if matches > 0 {
            self.room.matches += matches;
            *self.matches_by_submitter.entry(submitter.to_owned()).or_default() += matches;
        }
    }

    /// Notes when the queue's turn is due. Gives a call for its first batch, unless we have one or wait for one.
    pub fn announce(&mut self, key: &QueueKey, subject: Arc<Subject>, due: Due) -> Option<Call> {
        let own_matches = self.own_matches(key);
        if let Some(held) = self.prefetched.get_mut(key)
            && held.own_matches == own_matches
            && !matches!(held.first.arrival, Arrival::Lost)
        {
            held.due = due;
            return None;
        }
        let (first, call) = Asked::new(&subject, subject.batch_size, &self.room);
        self.prefetched.insert(key.clone(), Prefetched { subject, first, whole_list: None, own_matches, due });
        Some(call)
    }

    fn own_matches(&self, key: &QueueKey) -> i64 {
        self.matches_by_submitter.get(&key.0).copied().unwrap_or(0)
    }

    /// The queues whose submitters have had no match since they were asked for.
    fn untouched(&self) -> impl Iterator<Item = (&QueueKey, &Prefetched)> {
        self.prefetched.iter().filter(|(key, held)| held.own_matches == self.own_matches(key))
    }

    fn collect_arrivals(&mut self) {
        for held in self.prefetched.values_mut() {
            held.first.look(&mut self.room);
        }
    }

    /// Whether the schedd may now offer less than the queue's batch, for lack of room.
    pub fn is_in_doubt(&mut self, key: &QueueKey) -> bool {
        let doubt = |state: &Self| state.prefetched.get(key).is_some_and(|held| held.first.is_in_doubt(&state.room));
        if doubt(self) {
            self.collect_arrivals();
        }
        doubt(self)
    }

    /// If a batch that is yet to be used is in doubt, a new call for the largest. If that comes whole, so would all.
    pub fn probe(&mut self) -> Option<Call> {
        self.collect_arrivals();
        self.untouched().find(|(_, held)| held.due != Due::Never && held.first.is_in_doubt(&self.room))?;
        let asked_since = |held: &Prefetched| held.first.matches == self.room.matches && held.first.batch().is_none();
        if self.probe.as_ref().and_then(|key| self.prefetched.get(key)).is_some_and(asked_since) {
            return None;
        }
        let sizes = self.untouched().filter_map(|(key, held)| Some((held.first.batch()?.jobs, held.due, key)));
        let (.., key) = sizes.max_by_key(|&(jobs, due, key)| (jobs, std::cmp::Reverse(due), &key.0))?;
        let key = key.clone();
        self.probe = Some(key.clone());
        self.ask_again(&key)
    }

    /// Waits for what may lift the doubt about a queue. Every call that was given out must have been sent.
    pub fn wait_for_proof(&mut self, key: &QueueKey) {
        for awaited in [self.probe.clone().as_ref(), Some(key)].into_iter().flatten() {
            if self.is_in_doubt(key)
                && let Some(held) = self.prefetched.get_mut(awaited)
            {
                held.first.wait(&mut self.room);
            }
        }
    }

    pub fn ask_if_in_doubt(&mut self, key: &QueueKey) -> Option<Call> {
        if self.is_in_doubt(key) { self.ask_again(key) } else { None }
    }

    fn ask_again(&mut self, key: &QueueKey) -> Option<Call> {
        let held = self.prefetched.get_mut(key)?;
        let (first, call) = Asked::new(&held.subject, held.subject.batch_size, &self.room);
        held.first = first;
        Some(call)
    }

    /// Waits for the queue's first batch, if it was announced for this spin and has not had it yet.
    pub fn take(&mut self, key: &QueueKey) -> Option<Arc<Batch>> {
        let held = self.prefetched.get_mut(key).filter(|held| matches!(held.due, Due::InThisSpin(_)))?;
        held.due = Due::Never;
        held.first.wait(&mut self.room);
        held.first.batch().cloned()
    }

    /// Waits for all first batches that have been asked for.
    pub fn wait_for_all(&mut self) -> impl Iterator<Item = Arc<Batch>> {
        self.prefetched.values_mut().filter_map(|held| {
            held.first.wait(&mut self.room);
            held.first.batch().cloned()
        })
    }

    /// The queues yet to come whose turns may need further batches, and could do with a whole list.
    pub fn long_queues(&mut self) -> impl Iterator<Item = (Due, &QueueKey)> {
        self.collect_arrivals();
        let long = self.untouched().filter(|(_, held)| {
            // Later in a turn, a schedd leaves out the autoclusters that were rejected. A whole list would have them all.
            let goes_on = |batch: &Arc<Batch>| !batch.is_last && !batch.repeats_an_autocluster();
            held.due != Due::Never
                && held.whole_list.is_none()
                && (2..WHOLE_LIST_SIZE).contains(&held.subject.batch_size)
                && held.first.batch().is_some_and(goes_on)
        });
        long.map(|(key, held)| (held.due, key))
    }

    pub fn ask_for_whole_list(&mut self, key: &QueueKey) -> Option<Call> {
        let held = self.prefetched.get_mut(key)?;
        let (asked, call) = Asked::new(&held.subject, WHOLE_LIST_SIZE, &self.room);
        held.whole_list = Some(asked);
        Some(call)
    }

    /// Waits for the queue's whole list. Gives it if it begins with `first`, and further calls would bring just the rest.
    pub fn take_whole_list(&mut self, key: &QueueKey, first: &Batch) -> Option<Arc<Batch>> {
        let own_matches = self.own_matches(key);
        let held = self.prefetched.get_mut(key).filter(|held| held.own_matches == own_matches)?;
        let mut asked = held.whole_list.take()?;
        asked.wait(&mut self.room);
        // A list that the schedd cut short for one of its limits would go on in the turn's own conversation.
        let list = asked.batch().filter(|list| list.is_last && list.jobs >= held.subject.idle_jobs)?;
        (list.starts_with(first) && self.room.holds(list.jobs - first.jobs)).then(|| Arc::clone(list))
    }
}

impl Room {
    fn holds(&self, jobs: i64) -> bool {
        jobs == 0 || jobs.saturating_add(self.matches) <= self.proven
    }
}

impl Asked {
    fn new(subject: &Arc<Subject>, size: u32, room: &Room) -> (Self, Call) {
        let (reply, awaited) = oneshot::channel();
        let asked = Self { arrival: Arrival::Awaited(awaited), matches: room.matches };
        (asked, Call { subject: Arc::clone(subject), size, reply })
    }

    fn batch(&self) -> Option<&Arc<Batch>> {
        if let Arrival::Here(batch) = &self.arrival { Some(batch) } else { None }
    }

    fn is_in_doubt(&self, room: &Room) -> bool {
        self.matches != room.matches && !self.batch().is_some_and(|batch| room.holds(batch.jobs))
    }

    /// Takes the batch in if it has come.
    fn look(&mut self, room: &mut Room) {
        if let Arrival::Awaited(awaited) = &mut self.arrival {
            match awaited.try_recv() {
                Ok(batch) => self.keep(batch, room),
                Err(oneshot::error::TryRecvError::Closed) => self.arrival = Arrival::Lost,
                Err(oneshot::error::TryRecvError::Empty) => {}
            }
        }
    }

    fn wait(&mut self, room: &mut Room) {
        match std::mem::replace(&mut self.arrival, Arrival::Lost) {
            Arrival::Awaited(awaited) => {
                if let Some(batch) = time::receive(awaited) {
                    self.keep(batch, room);
                }
            }
            settled => self.arrival = settled,
        }
    }

    fn keep(&mut self, batch: Batch, room: &mut Room) {
        if batch.jobs > 0 {
            room.proven = room.proven.max(batch.jobs.saturating_add(self.matches));
        }
        self.arrival = Arrival::Here(Arc::new(batch));
    }
}
