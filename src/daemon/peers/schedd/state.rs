//! What the cycle's thread knows of one schedd during a cycle: whose batches it holds, and whether they are still true.

use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashMap;
use tokio::sync::oneshot;

use super::batch::Batch;
use super::link::{Reply, Subject};
use sys::time;

/// A submitter's advertised name, and the priorities of the jobs concerned.
pub(super) type QueueKey = (String, Option<RangeInclusive<i32>>);

#[derive(Default)]
pub(super) struct ScheddState {
    pub subjects: HashMap<QueueKey, Arc<Subject>>,
    prefetched: HashMap<QueueKey, Prefetched>,
    matches: i64,
    matches_by_submitter: HashMap<String, i64>,
    /// A schedd offers no more jobs than it has room to run, and each match takes some of that room. What it has
    /// offered shows that it had room for at least this many matches when the cycle began.
    proven_room: i64,
}

struct Prefetched {
    state: State,
    /// The schedd's and the submitter's matches when the batch was asked for.
    matches: i64,
    own_matches: i64,
    /// A turn has used it in this spin.
    is_taken: bool,
}

enum State {
    Asked(oneshot::Receiver<Batch>),
    Here(Arc<Batch>),
    Lost,
}

impl ScheddState {
    pub fn count_matches(&mut self, submitter: &str, matches: i64) {
        self.matches += matches;
        *self.matches_by_submitter.entry(submitter.to_owned()).or_default() += matches;
    }

    /// Starts a spin: only the batches that the schedd would send again just the same are kept.
    pub fn drop_outdated(&mut self) {
        for prefetched in self.prefetched.values_mut() {
            prefetched.receive(|asked| asked.try_recv().ok(), &mut self.proven_room);
            prefetched.is_taken = false;
        }
        self.prefetched.retain(|(submitter, _), prefetched| {
            let untouched = prefetched.own_matches == self.matches_by_submitter.get(submitter).copied().unwrap_or(0);
            let fits = |jobs: i64| jobs == 0 || jobs.saturating_add(self.matches) <= self.proven_room;
            untouched && matches!(&prefetched.state, State::Here(batch) if fits(batch.jobs))
        });
    }

    /// Where to send the queue's first batch, unless it is here already.
    pub fn expect(&mut self, key: QueueKey) -> Option<Reply> {
        if self.prefetched.contains_key(&key) {
            return None;
        }
        let (reply, asked) = oneshot::channel();
        let own_matches = self.matches_by_submitter.get(&key.0).copied().unwrap_or(0);
        let prefetched = Prefetched { state: State::Asked(asked), matches: self.matches, own_matches, is_taken: false };
        self.prefetched.insert(key, prefetched);
        Some(reply)
    }

    /// Waits for the queue's prefetched batch, if it has one.
    pub fn take(&mut self, key: &QueueKey) -> Option<Arc<Batch>> {
        let prefetched = self.prefetched.get_mut(key).filter(|prefetched| !prefetched.is_taken)?;
        prefetched.is_taken = true;
        prefetched
            .receive(|asked| time::receive(std::mem::replace(asked, oneshot::channel().1)), &mut self.proven_room);
        match &prefetched.state {
            State::Here(batch) => Some(batch.clone()),
            _ => None,
        }
    }
}

impl Prefetched {
    fn receive(&mut self, get: impl FnOnce(&mut oneshot::Receiver<Batch>) -> Option<Batch>, proven_room: &mut i64) {
        let State::Asked(asked) = &mut self.state else { return };
        self.state = get(asked).map_or(State::Lost, |batch| {
            let jobs = batch.jobs;
            if jobs > 0 {
                *proven_room = jobs.saturating_add(self.matches).max(*proven_room);
            }
            State::Here(Arc::new(batch))
        });
    }
}
