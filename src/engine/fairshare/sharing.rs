//! What every way of sharing needs: the list of seats, their order, and the giving of a turn.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use tracing::{debug, info, warn};

use super::groups::GroupId;
use super::ledger::{AccountId, Ledger};
use super::market::{Entitlement, Market, Seat, TurnEnd};
use super::settings::Settings;
use super::turn::{Purse, Rule, Turn};
use crate::pool::{Submitter, stock_sort};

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

/// What a cycle's sharing came to, for the negotiator's ad.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Statistics {
    /// Rounds, floor rounds included.
    pub pies: u64,
    /// Their spins.
    pub spins: u64,
    /// The idle jobs of the first ad of each active submitter.
    pub idle_jobs: i64,
    /// The submitters that had a turn.
    pub active_submitters: BTreeSet<String>,
    /// The addresses of their schedds.
    pub active_schedds: BTreeSet<String>,
    /// The submitters whose conversation failed.
    pub failed: BTreeSet<String>,
    /// The submitters whom their share held back.
    pub share_limited: BTreeSet<String>,
}

/// A line in a round's list.
#[derive(Debug, Clone, Copy)]
pub(super) struct Entry {
    pub seat: Seat,
    pub account: AccountId,
    /// With global job priorities, an ad has one entry for each priority among its jobs.
    job_priority: Option<i32>,
    /// Stock's last tie-breaker, meant as a shuffle.
    arrival: i64,
    /// How much of its share the submitter holds already.
    pub fullness: f64,
}

/// All that a cycle's rounds work on.
pub(super) struct Sharing<'a, M> {
    pub pool: &'a PoolSize,
    pub submitters: &'a [Submitter],
    pub ledger: &'a mut Ledger,
    pub market: &'a mut M,
    pub settings: Arc<Settings>,
    pub statistics: Statistics,
}

impl<'a, M: Market> Sharing<'a, M> {
    pub fn new(pool: &'a PoolSize, submitters: &'a [Submitter], ledger: &'a mut Ledger, market: &'a mut M) -> Self {
        let settings = Arc::clone(&ledger.settings);
        Self { pool, submitters, ledger, market, settings, statistics: Statistics::default() }
    }

    /// The entries of all submitter ads, in the collector's order.
    pub fn entries(&mut self) -> Vec<Entry> {
        let mut entries = Vec::with_capacity(self.submitters.len());
        for (index, submitter) in self.submitters.iter().enumerate() {
            let entry = Entry {
                seat: Seat { submitter: index, job_priorities: None },
                account: self.ledger.id(&submitter.name),
                job_priority: None,
                arrival: submitter.ad.integer("LastHeardFrom").unwrap_or(0) % 1009,
                fullness: 0.0,
            };
            match self.settings.global_job_priorities.then(|| submitter.ad.string("JobPrioArray")).flatten() {
                Some(list) => entries.extend(
                    list.split([',', ' ', '\t'])
                        .filter(|word| !word.is_empty())
                        .map(|word| Entry { job_priority: Some(word.parse().unwrap_or(0)), ..entry }),
                ),
                None => entries.push(entry),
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

    fn sort(&self, entries: &mut [Entry]) {
        let key = |entry: &Entry| {
            let job_priority = Reverse(entry.job_priority.unwrap_or(i32::MIN));
            (self.ledger.accounts[entry.account].priority, job_priority, entry.fullness, entry.arrival)
        };
        stock_sort(entries, |a, b| key(a) < key(b));
    }

    /// Folds a run of one submitter's and schedd's job priorities into its first entry.
    fn merge_job_priorities(&self, entries: &mut Vec<Entry>) {
        let origin = |entry: &Entry| (entry.account, &self.submitters[entry.seat.submitter].schedd_address);
        let mut run: Option<usize> = None;
        for mut entry in std::mem::take(entries) {
            if let Some(priority) = entry.job_priority {
                let head = run.map(|index| &mut entries[index]).filter(|head| origin(head) == origin(&entry));
                if let Some((least, most)) = head.and_then(|head| head.seat.job_priorities.as_mut()) {
                    (*least, *most) = (priority.min(*least), priority.max(*most));
                    continue;
                }
                entry.seat.job_priorities = Some((priority, priority));
                run = Some(entries.len());
            }
            entries.push(entry);
        }
    }

    /// Whether the entry's schedd can be spoken to.
    pub fn has_schedd(&self, entry: &Entry) -> bool {
        let Submitter { name, schedd_name, schedd_address, .. } = &self.submitters[entry.seat.submitter];
        if schedd_name.is_none() {
            warn!("  Ignoring submitter {name} at {schedd_address}: its ad has no ScheddName");
        }
        schedd_name.is_some()
    }

    /// Says that a seat has come up, and tells whether it has time for a turn.
    pub fn call(&mut self, entitlement: Entitlement) -> bool {
        let submitter = &self.submitters[entitlement.seat.submitter];
        self.market.note_entitlement(entitlement);
        let Some(time) = self.market.time_used(entitlement.seat) else { return false };
        info!("  Negotiating with {} at {}", submitter.name, submitter.schedd_address);
        info!("{} seconds so far for this submitter", time.submitter);
        info!("{} seconds so far for this schedd", time.schedd);
        debug!("    submitterShare      = {:.6}", entitlement.share);
        debug!("    submitterLimit    = {:.6}", entitlement.limit);
        true
    }

    /// Gives the entry a turn, which spends from `purse`.
    pub fn give_turn(
        &mut self,
        entry: &Entry,
        capped_group: Option<GroupId>,
        purse: &mut Purse,
        rule: Rule<'_>,
    ) -> TurnEnd {
        let submitter = &self.submitters[entry.seat.submitter];
        if note(&mut self.statistics.active_submitters, &submitter.name) {
            self.statistics.idle_jobs = self.statistics.idle_jobs.saturating_add(submitter.idle_jobs);
        }
        note(&mut self.statistics.active_schedds, &submitter.schedd_address);
        let (seat, account, started_at) = (entry.seat, entry.account, self.market.now());
        let mut turn = Turn { seat, ledger: self.ledger, account, capped_group, started_at, purse, rule };
        let end = self.market.take_turn(&mut turn);
        if end == TurnEnd::Failed {
            info!("  Error: Ignoring submitter for this cycle");
            note(&mut self.statistics.failed, &submitter.name);
        }
        end
    }

    /// Counts the entry's submitter among those whom their share held back.
    pub fn note_limited(&mut self, entry: &Entry) {
        note(&mut self.statistics.share_limited, &self.submitters[entry.seat.submitter].name);
    }
}

/// Adds a name, and tells whether it is new.
fn note(names: &mut BTreeSet<String>, name: &str) -> bool {
    !names.contains(name) && names.insert(name.to_owned())
}
