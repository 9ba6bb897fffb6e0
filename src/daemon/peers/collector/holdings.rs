//! What one fetch leaves for the next.

use std::sync::Arc;

use classad::Interner;
use foldhash::{HashMap, HashSet};

use super::query::Selection;
use super::record::{Complaint, Record};
use super::scope::Census;

/// One slot in so many may be fetched needlessly, since that costs less than the query that it may save.
const NEEDLESS_ONE_IN: usize = 100;

/// The text of a `Name`.
pub(super) type Key = Arc<[u8]>;

#[derive(Default)]
pub(super) struct Holdings {
    pub records: HashMap<Key, Record>,
    pub interner: Interner,
    /// Records replaced or dropped since the interner was last swept.
    pub turnover: usize,
    /// About submitters and private ads, which are not kept.
    pub complaints: HashSet<Complaint>,
}

impl Holdings {
    pub fn census(&self) -> Census {
        let mut census = Census { slots: self.records.len(), ..Census::default() };
        for record in self.records.values() {
            match record.stamp {
                None => census.without_stamp += 1,
                Some(stamp) if !stamp.has_updates_total() => census.without_updates_total += 1,
                Some(_) => {}
            }
        }
        census
    }

    /// A `LastHeardFrom` that nearly all held slots are older than, and later updates probably are not. It comes from
    /// the ads and not from our clock, and a few ads that are dated in the future do not move it.
    pub fn recent_from(&self) -> i64 {
        let mut times: Vec<i64> =
            self.records.values().filter_map(|record| Some(record.stamp?.last_heard_from())).collect();
        let Some(last) = times.len().checked_sub(1) else { return 0 };
        let position = last - times.len() / NEEDLESS_ONE_IN;
        times.select_nth_unstable(position).1.saturating_add(1)
    }

    /// Whether many slots would come without a recent private ad: offline ones, and those that have none at all.
    /// Each would be fetched a second time, unless the answer holds all private ads.
    pub fn often_lack_recent_claims(&self, selection: &Selection) -> bool {
        let lacking = self.records.values().filter(|record| record.stamp.is_none() || record.lacks_claims(selection));
        lacking.count() > self.records.len() / NEEDLESS_ONE_IN
    }
}
