//! What stock's shares and exact shares both need: the list of submitter ads, its order, and the giving of a turn.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use classad::Context;
use tracing::{debug, info, warn};

use super::accounts::{AccountId, Accounts};
use super::matchmaker::{Entitlement, JobPriorities, Matchmaker, QueueId, Stop};
use super::settings::Settings;
use super::shares::{GroupShare, LastTurn, Shares, Statistics, SubmitterShare, find_full_ancestors};
use super::turn::{Turn, TurnProgress, TurnRule};
use crate::pool::attributes::submitter_ad;
use crate::pool::{GroupId, IdVec, Submitter, SubmitterId, stock_sort};

/// The size of what is shared.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct PoolSize {
    /// The weight of all slots that count, claimed or not.
    pub weight: f64,
    /// The least weight of any slot.
    pub least_weight: f64,
    /// What group quotas divide: `weight`, or with weights off the slots, a partitionable one counting as its CPUs.
    pub group_total: f64,
    /// The weight of the slots that are not claimed, whether or not they count.
    pub free_weight: f64,
    /// The least weight above 0 among those.
    pub least_free_weight: f64,
}

/// A queue in the list of those that a round serves.
#[derive(Debug, Clone, Copy)]
pub(super) struct Entry {
    pub queue: QueueId,
    pub account: AccountId,
    /// With global job priorities, an ad has one entry for each priority among its jobs.
    job_priority: Option<i32>,
    /// Stock's last tie-breaker, meant as a shuffle.
    tie_breaker: i64,
    /// How much of its share the submitter holds already.
    pub fullness: f64,
}

/// How a turn went.
pub(super) struct TakenTurn {
    pub stop: Stop,
    pub progress: TurnProgress,
}

/// All that a cycle's rounds work on.
pub(super) struct Sharing<'a> {
    pub pool: &'a PoolSize,
    pub submitters: &'a IdVec<SubmitterId, Submitter>,
    pub accounts: &'a mut Accounts,
    pub cx: &'a dyn Context,
    pub matchmaker: &'a mut dyn Matchmaker,
    pub settings: Arc<Settings>,
    pub statistics: Statistics,
    /// Set by the arithmetic, if there are groups.
    pub group_shares: IdVec<GroupId, GroupShare>,
    last_turns: IdVec<SubmitterId, Option<LastTurn>>,
    /// What the turns so far have taken off the slot list.
    pub free_weight_taken: f64,
}

impl<'a> Sharing<'a> {
    pub fn new(
        pool: &'a PoolSize,
        submitters: &'a IdVec<SubmitterId, Submitter>,
        accounts: &'a mut Accounts,
        cx: &'a dyn Context,
        matchmaker: &'a mut dyn Matchmaker,
    ) -> Self {
        Self {
            pool,
            submitters,
            settings: Arc::clone(&accounts.settings),
            accounts,
            cx,
            matchmaker,
            statistics: Statistics::default(),
            group_shares: IdVec::new(),
            last_turns: submitters.iter().map(|_| None).collect(),
            free_weight_taken: 0.0,
        }
    }

    pub fn submitter(&self, entry: &Entry) -> &'a Submitter {
        &self.submitters[entry.queue.submitter]
    }

    /// The entries of all submitter ads, in the collector's order.
    pub fn entries(&mut self) -> Vec<Entry> {
        let mut entries = Vec::with_capacity(self.submitters.len());
        for (id, submitter) in self.submitters.iter_enumerated() {
            let entry = Entry {
                queue: QueueId { submitter: id, job_priorities: None },
                account: self.accounts.id(&submitter.name),
                job_priority: None,
                tie_breaker: submitter_ad::LAST_HEARD_FROM.integer(&submitter.ad, self.cx).unwrap_or(0) % 1009,
                fullness: 0.0,
            };
            if self.settings.global_job_priorities
                && let Some(priorities) = submitter.job_priorities(self.cx)
            {
                entries.extend(priorities.into_iter().map(|priority| Entry { job_priority: Some(priority), ..entry }));
            } else {
                entries.push(entry);
            }
        }
        entries
    }

    /// Puts the list in the order of its turns.
    pub fn arrange(&self, entries: &mut Vec<Entry>) {
        info!("Phase 3:  Sorting submitter ads by priority ...");
        self.sort(entries);
        self.merge_job_priorities(entries);
    }

    /// The queues that a round on this list would serve, in about its order.
    pub fn queues_of(&self, entries: &[Entry]) -> impl Iterator<Item = QueueId> + use<> {
        let mut entries = entries.to_vec();
        self.sort(&mut entries);
        self.merge_job_priorities(&mut entries);
        entries.into_iter().map(|entry| entry.queue)
    }

    fn sort(&self, entries: &mut [Entry]) {
        let key = |entry: &Entry| {
            let job_priority = Reverse(entry.job_priority.unwrap_or(i32::MIN));
            let account = &self.accounts[entry.account];
            (account.priority, job_priority, entry.fullness, account.held_elsewhere, entry.tie_breaker)
        };
        stock_sort(entries, |a, b| key(a) < key(b));
    }

    /// Folds a run of one submitter's and schedd's job priorities into its first entry.
    fn merge_job_priorities(&self, entries: &mut Vec<Entry>) {
        let origin = |entry: &Entry| (entry.account, &self.submitter(entry).schedd_address);
        for mut entry in std::mem::take(entries) {
            if let Some(priority) = entry.job_priority {
                let run = entries.iter_mut().rfind(|earlier| earlier.job_priority.is_some());
                if let Some(run) = run.filter(|run| origin(run) == origin(&entry))
                    && let Some(JobPriorities { least, most }) = &mut run.queue.job_priorities
                {
                    *least = priority.min(*least);
                    *most = priority.max(*most);
                    continue;
                }
                entry.queue.job_priorities = Some(JobPriorities { least: priority, most: priority });
            }
            entries.push(entry);
        }
    }

    /// Whether the entry's schedd can be spoken to.
    pub fn has_schedd(&self, entry: &Entry) -> bool {
        let Submitter { name, schedd_name, schedd_address, .. } = self.submitter(entry);
        if schedd_name.is_none() {
            warn!("  Ignoring submitter {name} at {schedd_address}: its ad has no ScheddName");
        }
        schedd_name.is_some()
    }

    /// Says that a submitter has come up, and tells whether it has time for a turn. If so, the caller must go on with
    /// [`Self::give_turn`] or [`Self::skip_turn`].
    pub fn begin_turn(&mut self, entitlement: &Entitlement) -> bool {
        self.matchmaker.begin_turn(entitlement);
        let Some(time) = self.matchmaker.time_used(entitlement.queue) else {
            self.skip_turn(entitlement, Stop::OutOfTime);
            return false;
        };
        let submitter = &self.submitters[entitlement.queue.submitter];
        info!("  Negotiating with {} at {}", submitter.name, submitter.schedd_address);
        info!("{} seconds so far for this submitter", time.submitter);
        info!("{} seconds so far for this schedd", time.schedd);
        debug!("    submitterShare      = {:.6}", entitlement.share);
        debug!("    submitterLimit    = {:.6}", entitlement.limit);
        true
    }

    /// The submitter gets no turn in this spin.
    pub fn skip_turn(&mut self, entitlement: &Entitlement, stop: Stop) {
        self.matchmaker.end_turn(stop);
        self.last_turns[entitlement.queue.submitter] =
            Some(LastTurn { entitlement: entitlement.clone(), spent: 0.0, stop });
    }

    /// Has the matchmaker take the entry's turn, which `rule` ends.
    pub fn give_turn(&mut self, entry: &Entry, entitlement: &Entitlement, rule: &mut dyn TurnRule) -> TakenTurn {
        let submitter = self.submitter(entry);
        let is_first_turn = note(&mut self.statistics.active_submitters, &submitter.name);
        if is_first_turn {
            self.statistics.idle_jobs = self.statistics.idle_jobs.saturating_add(submitter.idle_jobs);
        }
        note(&mut self.statistics.active_schedds, &submitter.schedd_address);
        let mut turn = Turn {
            queue: entry.queue,
            accounts: self.accounts,
            account: entry.account,
            capped_group: entitlement.capped_group,
            started_at: self.matchmaker.now(),
            progress: TurnProgress {
                limits: Arc::new(entitlement.limits.clone()),
                met_limit: false,
                free_weight_taken: 0.0,
            },
            rule,
        };
        let stop = self.matchmaker.take_turn(&mut turn);
        self.matchmaker.end_turn(stop);
        if stop == Stop::ScheddFailed {
            info!("  Error: Ignoring submitter for this cycle");
            note(&mut self.statistics.failed, &submitter.name);
        }
        self.free_weight_taken += turn.progress.free_weight_taken;
        // Requests that ran out while only preemption by rank was left were held back by the share.
        let spent = turn.progress.limits.spent;
        let was_held_back = stop == Stop::OutOfRequests && turn.progress.limits.rank_only && spent >= entitlement.limit;
        let true_stop = if was_held_back { turn.share_stop() } else { stop };
        self.last_turns[entry.queue.submitter] =
            Some(LastTurn { entitlement: entitlement.clone(), spent, stop: true_stop });
        TakenTurn { stop, progress: turn.progress }
    }

    /// Counts the entry's submitter among those whom their share held back.
    pub fn note_limited(&mut self, entry: &Entry) {
        let name = &self.submitter(entry).name;
        note(&mut self.statistics.share_limited, name);
    }

    pub fn finish(mut self) -> Shares {
        find_full_ancestors(&mut self.group_shares, self.accounts);
        let mut submitters = IdVec::with_capacity(self.submitters.len());
        for (submitter, last_turn) in self.submitters.iter().zip(&self.last_turns) {
            let account = self.accounts.id(&submitter.name);
            submitters.push(SubmitterShare::new(account, last_turn.as_ref(), self.accounts, &self.group_shares));
        }
        Shares {
            submitters,
            groups: self.group_shares,
            statistics: self.statistics,
            free_weight_taken: self.free_weight_taken,
        }
    }
}

/// Adds a name, and tells whether it is new.
fn note(names: &mut BTreeSet<String>, name: &str) -> bool {
    !names.contains(name) && names.insert(name.to_owned())
}
