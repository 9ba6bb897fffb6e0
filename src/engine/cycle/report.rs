//! What a finished cycle leaves for the daemon to publish.

use std::collections::BTreeSet;

use classad::Ad;

use super::Spent;
use super::size::Size;
use crate::fairshare::{Accounts, Statistics};
use crate::matching::SlowClause;
use crate::policies::ReservationStatus;
use crate::pool::{CyclePool, SlotRestriction};

/// The outcome of one cycle, beyond the answers that the schedds got.
#[derive(Debug, Clone, Default)]
pub struct Report {
    /// Ads to merge into the collector's, in order, for the offline slots that were matched.
    pub offline_merges: Vec<Ad>,
    /// The names of the submitters that had jobs, for their Accounting ads.
    pub submitters: BTreeSet<String>,
    /// What opt-in policies keep back at the end.
    pub restrictions: Vec<SlotRestriction>,
    /// How the timed reservations stand at the end.
    pub reservations: Vec<ReservationStatus>,
    /// The clauses that the index could not evaluate, with their plain evaluations, if those dominated the cycle.
    pub slow_clauses: Vec<(SlowClause, usize)>,
    /// Slots fetched.
    pub total_slots: usize,
    /// Slots left after trimming, which is what stock's statistic of this name counts.
    pub trimmed_slots: usize,
    /// The same, but with groups the pool's size.
    pub candidate_slots: usize,
    /// The addresses of the schedds negotiated with.
    pub active_schedds: BTreeSet<String>,
    /// The submitters negotiated with.
    pub active_submitters: BTreeSet<String>,
    /// The idle jobs of those.
    pub idle_jobs: i64,
    /// Matches made.
    pub matches: usize,
    /// The matches, this cycle's included, whose outcome the pool has not shown yet.
    pub pending_matches: usize,
    /// Requests rejected.
    pub rejections: usize,
    /// Rounds of sharing out: one for each group served.
    pub pies: usize,
    /// Their spins.
    pub pie_spins: usize,
    /// Submitters whose conversation failed.
    pub submitters_failed: BTreeSet<String>,
    /// Submitters that used up their time.
    pub submitters_out_of_time: BTreeSet<String>,
    /// Submitters that were refused a slot for their share.
    pub submitters_share_limit: BTreeSet<String>,
    /// Schedds that used up their time, by name.
    pub schedds_out_of_time: BTreeSet<String>,
    /// Accounting and preparing the slots (phase 2).
    pub accounting: Spent,
    /// Sorting submitters and sharing out (phase 3).
    pub sharing: Spent,
    /// Prefetching and the turns (phase 4).
    pub negotiating: Spent,
    /// The part of that spent announcing prefetches.
    pub prefetching: Spent,
}

impl Report {
    /// Before the first turn.
    pub(super) fn new(pool: &CyclePool, size: &Size, accounts: &Accounts) -> Self {
        let listed = pool.listed().count();
        Self {
            submitters: pool.submitters.iter().map(|submitter| submitter.name.clone()).collect(),
            total_slots: pool.slots.len(),
            trimmed_slots: listed,
            candidate_slots: if accounts.settings().groups.in_force() { size.slots } else { listed },
            ..Self::default()
        }
    }

    /// Adds what sharing out found; `spent` covers that and the turns within it.
    pub(super) fn complete(&mut self, statistics: &Statistics, spent: Spent) {
        let statistics = statistics.clone();
        self.active_schedds = statistics.active_schedds;
        self.active_submitters = statistics.active_submitters;
        self.idle_jobs = statistics.idle_jobs;
        self.pies = statistics.pies as usize;
        self.pie_spins = statistics.spins as usize;
        self.submitters_failed = statistics.failed;
        self.submitters_share_limit = statistics.share_limited;
        self.sharing = spent.since(self.negotiating);
    }
}
