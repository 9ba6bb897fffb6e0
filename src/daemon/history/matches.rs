//! A cycle's matches, and what later cycles learn of them.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use super::ads::Ads;
use super::entry::{Entry, Match, RowKey};
use engine::cycle::{ClaimOutcome, Record};
use engine::pool::{JobId, PackedAd, SlotId};

/// After so many seconds no cycle tells of a match's outcome any more.
const LONGEST_WAIT: i64 = 900;

/// A match, with all that its row needs, so that its cycle's record need not be kept.
pub(super) struct MadeMatch {
    row: Match,
    identity: Identity,
    is_offline: bool,
    ad: Option<PackedAd>,
}

/// What a [`ClaimOutcome`] tells of its match.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Identity {
    slot: SlotId,
    schedd: String,
    /// Of the request.
    first_job: JobId,
}

impl MadeMatch {
    pub fn all_of(record: &Record) -> Vec<Self> {
        let made = |id| {
            let job = record.matched_job(id)?;
            let decision = &record.decisions[id];
            let matched = decision.outcome.matched()?;
            let request = &record.requests[decision.request];
            let submitter = &record.pool.submitters[record.submitter_of(decision.request)];
            let schedd = submitter.schedd_name.clone().unwrap_or_default();
            let slot = record.pool.slot(matched.slot);
            Some(Self {
                identity: Identity { slot: matched.slot, schedd: schedd.clone(), first_job: request.job },
                row: Match {
                    submitter: submitter.name.clone(),
                    schedd,
                    job,
                    slot: slot.name().to_owned(),
                    subpool: record.pool.subpools[record.pool.slots[&matched.slot].subpool].to_string(),
                    cost: matched.cost,
                    preempted: matched.preempted.as_ref().map(|preempted| preempted.occupant.clone()),
                },
                is_offline: slot.is_offline(),
                ad: request.ad.clone(),
            })
        };
        record.decisions.keys().filter_map(made).collect()
    }
}

/// The matches whose rows may still change.
#[derive(Default)]
pub(super) struct OpenMatches {
    /// Oldest first.
    awaited: HashMap<Identity, VecDeque<RowKey>>,
    /// Those of the last cycle with offline slots, which are matched again in every cycle.
    offline: HashSet<Identity>,
    rows: i64,
    swept_at: i64,
}

impl OpenMatches {
    pub fn add(&mut self, time: i64, matches: Vec<MadeMatch>, ads: &mut Ads, entries: &mut Vec<Entry>) {
        let offline_before = std::mem::take(&mut self.offline);
        for MadeMatch { row, identity, is_offline, ad } in matches {
            if is_offline {
                self.offline.insert(identity.clone());
                if offline_before.contains(&identity) {
                    continue;
                }
            }
            self.rows += 1;
            let key = RowKey { time, number: self.rows };
            let ad = ad.map(|ad| ads.write(&ad, time, entries).id);
            entries.push(Entry::Match(key, row, ad));
            if !is_offline {
                self.awaited.entry(identity).or_default().push_back(key);
            }
        }
        if time.abs_diff(self.swept_at) > LONGEST_WAIT.unsigned_abs() {
            self.swept_at = time;
            self.awaited.retain(|_, keys| {
                keys.retain(|key| time - key.time <= LONGEST_WAIT);
                !keys.is_empty()
            });
        }
    }

    pub fn settle(&mut self, outcome: &ClaimOutcome, entries: &mut Vec<Entry>) {
        let identity = Identity { slot: outcome.slot, schedd: outcome.job.schedd.clone(), first_job: outcome.job.id };
        let Some(keys) = self.awaited.get_mut(&identity) else { return };
        entries.extend(keys.pop_front().map(|key| Entry::MatchOutcome { key, was_claimed: outcome.was_claimed }));
        if keys.is_empty() {
            self.awaited.remove(&identity);
        }
    }
}
