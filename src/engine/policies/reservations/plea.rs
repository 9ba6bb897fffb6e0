//! A request that has just been rejected, and what a reservation would do for it.

use std::cmp::Ordering;

use super::hosts::{Demand, Host, Hosts};
use crate::matching::{Budget, room};
use crate::policies::{Attempted, ReservationSettings};
use crate::pool::Allowance;

pub(super) struct Plea<'a> {
    pub attempted: Attempted<'a>,
    pub settings: &'a ReservationSettings,
    pub submitter: &'a str,
    /// In slot weight; negative if the submitter is above its share.
    pub below_share: f64,
    pub demand: Demand<'a>,
}

/// How a host stands toward the request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fit {
    /// It would not do even when empty, or is excluded.
    Never,
    /// Room is not what the request lacks.
    BeyondShare,
    /// It would be matched if it were empty.
    WhenEmpty,
}

impl Plea<'_> {
    /// What the submitter could add once its own jobs on the host have ended.
    fn allowance(&self, host: &Host<'_>) -> f64 {
        let free = self.attempted.budget.free;
        // With exact shares, a turn's limit is only its part of what is free now.
        let limit = if self.attempted.bid.is_under_exact_shares() { f64::MAX } else { free.limit };
        self.below_share.min(limit) - free.used + host.held_by(self.submitter)
    }

    /// By the amounts alone: this is asked of every host for every rejection.
    pub fn is_worth_waiting_for(&self, host: &Host<'_>) -> bool {
        host.is_large_enough(&self.demand) && host.can_starve(&self.demand) && self.allowance(host) > 0.0
    }

    /// `reserved` is the weight that the submitter's other reservations will take of its share.
    pub fn fit(&self, host: &Host<'_>, reserved: f64) -> Fit {
        let Attempted { bid, matcher, cx, .. } = self.attempted;
        let Some(ad) = matcher.ad(host.place) else { return Fit::Never };
        let (passes, empty) =
            (|ad, budget| matcher.would_pass(host.place, ad, bid, budget, cx), room::emptied(ad.clone(), cx));
        if !passes(empty.clone(), &Budget::UNLIMITED)
            || self.settings.exclude.as_ref().is_some_and(|exclude| host.is_excluded(exclude, bid.ad(), cx))
        {
            return Fit::Never;
        }
        let allowance = Allowance { used: 0.0, limit: self.allowance(host) - reserved };
        // A ceiling or a strict quota counts what is used in all, and gets back what the host's jobs hold.
        let used = self.attempted.budget.total.used + reserved - host.held_by(self.submitter);
        let then = Budget { rank_only: false, free: allowance, total: Allowance { used, ..allowance } };
        let has_room = || matcher.listed(host.place).is_some() && passes(ad.clone(), &Budget::UNLIMITED);
        if passes(empty, &then) && !has_room() { Fit::WhenEmpty } else { Fit::BeyondShare }
    }

    /// The hosts that are large enough, the likeliest to have room first. `shunned` comes late, and last come those that
    /// cannot be reserved while only this many `cores` may be.
    pub fn shortlist(&self, hosts: &Hosts<'_>, cores: f64, shunned: Option<&str>) -> Vec<usize> {
        let key = |host: &Host<'_>| {
            let outlook = host.is_open(cores).then(|| host.outlook(&self.demand));
            (outlook.is_none(), Some(host.slot.name()) == shunned, outlook, host.cores)
        };
        let large = hosts.all.iter().enumerate().filter(|(_, host)| host.is_large_enough(&self.demand));
        let mut ranked: Vec<_> = large.map(|(position, host)| (key(host), position)).collect();
        ranked.sort_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
        ranked.into_iter().map(|(_, position)| position).collect()
    }
}
