//! The limits of the jobs that schedds have offered lately, by which a running job's limit is found.
//!
//! A slot's ad names its job, but has no limit. A request has the limit, but names only the first of its jobs. And a
//! schedd starts jobs on leftovers and reused claims without a match.

use foldhash::HashMap;

use super::samples::JobSize;
use crate::pool::{JobId, parent_name};

/// An offer or a match is remembered for this many seconds: longer than a claim is reused by default.
const KEPT_FOR: i64 = 3600;
/// Of one submitter. Further ones take the place of the oldest.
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

/// What one submitter has offered.
#[derive(Debug, Default)]
pub(super) struct Offers {
    by_first_job: HashMap<JobId, Offer>,
    /// By the name of the matched slot, until the job shows.
    matches: Vec<(String, OneJobMatch)>,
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
        self.matches.push((slot.to_owned(), made));
    }

    /// Forgets what is old, and tells whether anything is left.
    pub fn expire(&mut self, now: i64) -> bool {
        self.by_first_job.retain(|_, offer| now.saturating_sub(offer.time) < KEPT_FOR);
        self.matches.retain(|(_, made)| now.saturating_sub(made.offer.time) < KEPT_FOR);
        !self.by_first_job.is_empty()
    }

    /// The match for one job that has led to this job on a static or dynamic slot: that which names it, or else the
    /// latest that could have.
    pub fn take_match(&mut self, slot: &str, job: JobId, size: JobSize) -> Option<OneJobMatch> {
        let parent = parent_name(slot);
        let could_be = |(name, made): &(String, OneJobMatch)| {
            name == slot || Some(name) == parent.as_ref() && made.offer.size.fits_in(size)
        };
        let possible = self.matches.iter().enumerate().filter(|(_, each)| could_be(each));
        let (position, _) = possible.max_by_key(|(_, (_, made))| made.offer.has(job))?;
        let is_of_another_request = !self.matches[position].1.offer.has(job) && self.of_job(job).is_some();
        (!is_of_another_request).then(|| self.matches.remove(position).1)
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
