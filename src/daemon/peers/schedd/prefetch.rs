//! Which batches to ask for ahead of their turns, so that the waits for all schedds overlap.

use std::sync::Arc;

use foldhash::HashMap;
use tracing::info;

use super::calls::Call;
use super::link::{Order, PrefetchLimits};
use super::state::Due;
use super::{Connections, key};
use engine::cycle::Queue;
use sys::time;

/// How many whole lists to ask for at once. It doubles as turns go on needing them, so at most about half are wasted.
pub(super) struct ListWindow {
    size: usize,
    /// The long turns to come before more are asked for.
    turns_left: usize,
}

impl Default for ListWindow {
    fn default() -> Self {
        Self { size: 4, turns_left: 0 }
    }
}

/// Calls by `ScheddIpAddr`.
type Calls = HashMap<String, Vec<Call>>;

impl Connections {
    /// Asks for the first batches of queues whose turns come in later spins.
    pub(super) fn prefetch_for_later(&mut self, queues: &[Queue<'_>]) {
        let calls = self.announce(queues, Due::Later);
        if !calls.is_empty() {
            self.begin_round(queues);
            self.send_calls(calls);
        }
    }

    /// Sees to it that each queue's turn gets the batch that its schedd would send now.
    pub(super) fn prefetch_for_spin(&mut self, queues: &[Queue<'_>]) {
        self.begin_round(queues);
        let mut calls = self.announce(queues, Due::InThisSpin);
        let mut doubtful = Vec::new();
        for queue in queues {
            let address = &queue.submitter.schedd_address;
            if self.schedds.get_mut(address).is_some_and(|schedd| schedd.state.is_in_doubt(&key(queue))) {
                doubtful.push((address, key(queue)));
            }
        }
        if !doubtful.is_empty() {
            // All schedds are probed, so that later spins need not wait for theirs.
            for (address, schedd) in &mut self.schedds {
                if let Some(probe) = schedd.state.probe() {
                    calls.entry(address.clone()).or_default().insert(0, probe);
                }
            }
        }
        self.send_calls(calls);

        for (address, key) in &doubtful {
            if let Some(schedd) = self.schedds.get_mut(*address) {
                schedd.state.wait_for_proof(key);
            }
        }
        let mut calls = Calls::default();
        for (address, key) in doubtful {
            if let Some(call) = self.schedds.get_mut(address).and_then(|schedd| schedd.state.ask_if_in_doubt(&key)) {
                calls.entry(address.clone()).or_default().push(call);
            }
        }
        self.send_calls(calls);
    }

    /// A turn has gone through a full batch without a match, and the next long queues may well do the same.
    pub(super) fn prefetch_whole_lists(&mut self) {
        self.list_window.turns_left = self.list_window.turns_left.saturating_sub(1);
        if self.list_window.turns_left > 0 {
            return;
        }
        let mut long = Vec::new();
        for (address, schedd) in &mut self.schedds {
            long.extend(schedd.state.long_queues().map(|(due, key)| (due, address.clone(), key.clone())));
        }
        long.sort_by_key(|(due, ..)| *due);
        long.truncate(self.list_window.size);
        self.list_window = ListWindow { size: self.list_window.size + long.len(), turns_left: long.len() };
        let mut calls = Calls::default();
        for (_, address, key) in long {
            if let Some(call) = self.schedds.get_mut(&address).and_then(|schedd| schedd.state.ask_for_whole_list(&key))
            {
                calls.entry(address).or_default().push(call);
            }
        }
        self.send_calls(calls);
    }

    fn announce(&mut self, queues: &[Queue<'_>], due: fn(usize) -> Due) -> Calls {
        let mut calls = Calls::default();
        for (place, queue) in queues.iter().enumerate() {
            let Ok((schedd, subject)) = self.look_up(queue) else { continue };
            if let Some(call) = schedd.state.announce(&key(queue), subject, due(place)) {
                calls.entry(queue.submitter.schedd_address.clone()).or_default().push(call);
            }
        }
        calls
    }

    fn send_calls(&mut self, calls: Calls) {
        let limits = PrefetchLimits { silence: self.settings.prefetch_timeout, total: self.settings.prefetch_max_time };
        // The order of the log's lines is not to depend on a hash.
        let mut calls = Vec::from_iter(calls);
        calls.sort_by(|(one, _), (other, _)| one.cmp(other));
        for (address, calls) in calls {
            for call in &calls {
                info!("Starting prefetch negotiation for {}.", call.subject.submitter);
                self.prefetch_round.get_or_insert_default().push(Arc::clone(&call.subject));
            }
            if let Some(schedd) = self.schedds.get(&address) {
                time::send(&schedd.orders, Order::Prefetch(calls, limits));
            }
        }
    }

    fn begin_round(&mut self, queues: &[Queue<'_>]) {
        self.sum_up_prefetches();
        info!("Starting prefetch round; {} potential prefetches to do.", queues.len());
        self.prefetch_round = Some(Vec::new());
    }

    pub(super) fn sum_up_prefetches(&mut self) {
        if let Some(subjects) = self.prefetch_round.take() {
            let successful = subjects.iter().filter(|subject| !subject.has_failed()).count();
            info!("Prefetch summary: {} attempted, {successful} successful.", subjects.len());
        }
    }
}
