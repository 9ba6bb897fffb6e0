//! In which subpools alike requests are tried, and when. They are withheld from one while another that they prefer has
//! yet to try them.

use crate::matching::{Prospect, Prospects};
use crate::pool::SubpoolId;

/// Whether requests are offered to a subpool now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Offering {
    No,
    Withheld,
    First,
    Again,
}

#[derive(Debug)]
pub(super) struct Preferences {
    pub prospects: Prospects,
    /// For each of the prospects.
    is_tried: Vec<bool>,
    /// For each tier, how many of its subpools have yet to try them.
    untried: Vec<usize>,
    /// The first tier that has any such.
    open_tier: usize,
    /// They are not offered beyond this tier.
    last_tier: usize,
}

impl Preferences {
    pub fn new(prospects: Prospects) -> Self {
        let tiers = || prospects.subpools.iter().filter_map(|each| each.tier);
        let mut untried = vec![0; tiers().max().map_or(0, |last| last + 1)];
        for tier in tiers() {
            untried[tier] += 1;
        }
        Self {
            is_tried: vec![false; prospects.subpools.len()],
            prospects,
            untried,
            open_tier: 0,
            last_tier: usize::MAX,
        }
    }

    pub fn subpools(&self) -> impl Iterator<Item = SubpoolId> {
        self.prospects.subpools.iter().map(|each| each.subpool)
    }

    fn place(&self, subpool: SubpoolId) -> Option<usize> {
        self.prospects.subpools.binary_search_by_key(&subpool, |each| each.subpool).ok()
    }

    pub fn offering(&self, subpool: SubpoolId, may_withhold: bool) -> Offering {
        let Some(place) = self.place(subpool) else { return Offering::No };
        let tier = self.prospects.subpools[place].tier.unwrap_or(0);
        if tier > self.last_tier {
            Offering::No
        } else if may_withhold && tier > self.open_tier {
            Offering::Withheld
        } else if self.is_tried[place] {
            Offering::Again
        } else {
            Offering::First
        }
    }

    pub fn note_tried(&mut self, subpool: SubpoolId) {
        if let Some(place) = self.place(subpool)
            && !std::mem::replace(&mut self.is_tried[place], true)
            && let Some(tier) = self.prospects.subpools[place].tier
        {
            self.untried[tier] -= 1;
            while self.untried.get(self.open_tier) == Some(&0) {
                self.open_tier += 1;
            }
        }
    }

    /// The subpool has matched all the jobs that their schedd offered, and has room left. So the jobs that the schedd
    /// offers next wait for the next cycle, rather than go to a subpool that they like less.
    pub fn keep_to(&mut self, subpool: SubpoolId) {
        let tier = self.place(subpool).and_then(|place| self.prospects.subpools[place].tier);
        self.last_tier = self.last_tier.min(tier.unwrap_or(usize::MAX));
    }

    /// Each subpool from which they would be withheld, with the number of tiers that come before it.
    pub fn tiers_ahead(&self) -> impl Iterator<Item = (SubpoolId, usize)> {
        let ahead = |each: &Prospect| Some((each.subpool, each.tier?.saturating_sub(self.open_tier)));
        self.prospects.subpools.iter().filter_map(ahead)
    }
}
