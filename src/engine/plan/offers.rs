//! The limits of the jobs that schedds have offered lately, by which a running job's limit is found.
//!
//! A slot's ad names its job, but has no limit. A request has the limit, but names only the first of its jobs. And a
//! schedd starts jobs on leftovers and reused claims without a match.

use foldhash::HashMap;

use super::samples::JobSize;
use crate::pool::{JobId, parent_name};

/// An offer or a match is remembered for this many seconds: longer than a claim is reused by default.
const KEPT_FOR: i64 = 3600;
/// A job that starts more seconds after a match is taken to be of another.
const STARTS_WITHIN: u64 = 300;
/// Of one submitter. At twice as many, the older half is forgotten.
const MOST_OFFERS: usize = 1000;

/// A request that a cycle has tried.
#[derive(Debug, Clone, Copy)]
pub(super) struct Offer {
    pub first: JobId,
    pub count: i64,
    pub size: JobSize,
    pub limit: Option<i64>,
    pub time: i64,
}

/// A match that serves one job only, so that the claim's job is known to be of that request.
#[derive(Debug, Clone, Copy)]
pub(super) struct OneJobMatch {
    pub offer: Offer,
    /// The seconds until the room is needed, if it was to end within those.
    pub admitted_for: Option<i64>,
}

/// What one submitter has offered on one schedd.
#[derive(Debug, Default)]
pub(super) struct Offers {
    by_first_job: HashMap<JobId, Offer>,
    /// By the name of the matched slot, until the job shows.
    matches: HashMap<String, Vec<OneJobMatch>>,
}

impl Offer {
    /// Whether the job is among its jobs, supposing that those of one cluster are numbered in a row.
    fn has(&self, job: JobId) -> bool {
        job.cluster == self.first.cluster && (0..self.count).contains(&job.proc.saturating_sub(self.first.proc))
    }
}

impl Offers {
    pub fn add(&mut self, offer: Offer) {
        if self.by_first_job.len() >= 2 * MOST_OFFERS {
            let mut all: Vec<Offer> = self.by_first_job.values().copied().collect();
            all.sort_unstable_by_key(|each| (each.time, each.first.cluster, each.first.proc));
            self.by_first_job = all[MOST_OFFERS..].iter().map(|each| (each.first, *each)).collect();
        }
        self.by_first_job.insert(offer.first, offer);
    }

    pub fn add_match(&mut self, slot: &str, made: OneJobMatch) {
        self.matches.entry(slot.to_owned()).or_default().push(made);
    }

    /// Forgets what is old, and tells whether anything is left.
    pub fn expire(&mut self, now: i64) -> bool {
        self.by_first_job.retain(|_, offer| now.saturating_sub(offer.time) < KEPT_FOR);
        for matches in self.matches.values_mut() {
            matches.retain(|made| now.saturating_sub(made.offer.time) < KEPT_FOR);
        }
        self.matches.retain(|_, matches| !matches.is_empty());
        !self.by_first_job.is_empty()
    }

    /// The match for one job that has led to this job on a static or dynamic slot: that which names it, or else the
    /// latest that could have.
    pub fn take_match(&mut self, slot: &str, job: JobId, size: JobSize, start: i64) -> Option<OneJobMatch> {
        let matched_slot = if self.matches.contains_key(slot) { slot.to_owned() } else { parent_name(slot)? };
        let could_be =
            |made: &OneJobMatch| made.offer.size.fits_in(size) && start.abs_diff(made.offer.time) < STARTS_WITHIN;
        let possible = self.matches.get(&matched_slot)?.iter().enumerate().filter(|(_, made)| could_be(made));
        let (position, made) = possible.max_by_key(|(_, made)| made.offer.has(job))?;
        if !made.offer.has(job) && self.of_job(job).is_some() {
            return None;
        }
        Some(self.matches.get_mut(&matched_slot)?.remove(position))
    }

    /// The request that the job was offered in. One that begins nearer to it is the surer.
    pub fn of_job(&self, job: JobId) -> Option<&Offer> {
        let with_job = self.by_first_job.values().filter(|offer| offer.has(job));
        self.by_first_job.get(&job).or_else(|| with_job.max_by_key(|offer| offer.first.proc))
    }

    /// The longest limit of the jobs that were offered at this size, or else at a smaller one. `None` if one had none.
    pub fn longest_limit(&self, size: JobSize) -> Option<i64> {
        let has_size = self.by_first_job.values().any(|offer| offer.size == size);
        let could_be = |offer: &&Offer| if has_size { offer.size == size } else { offer.size.fits_in(size) };
        let limits: Option<Vec<i64>> = self.by_first_job.values().filter(could_be).map(|offer| offer.limit).collect();
        limits?.into_iter().max()
    }
}
