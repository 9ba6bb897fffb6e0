//! Stock's accounting ads, as one of its cycles left them.

use std::collections::BTreeMap;

use classad::Ad;
use engine::fairshare::{Field, MIN_PRIORITY};

/// The accounts between one cycle and the next.
#[derive(Debug, Clone, Default)]
pub struct StockAccounts {
    /// When the priorities were aged, which is when the cycle began.
    pub(super) updated_at: i64,
    pub(super) by_name: BTreeMap<String, StockAccount>,
}

/// A submitter's or a group's. Amounts are in slot weight.
#[derive(Debug, Clone, Copy)]
pub(super) struct StockAccount {
    pub effective_priority: f64,
    pub real_priority: f64,
    /// What it holds, with the cycle's matches.
    pub usage: f64,
    /// In weight times seconds.
    pub accumulated_usage: f64,
    /// Its fraction in the last first spin in which it came up, or 0.
    pub share: f64,
    /// The weight that `share` stood for.
    pub share_weight: f64,
}

impl StockAccounts {
    pub fn new(ads: &[Ad]) -> Self {
        let account = |ad: &Ad| {
            let number = |field: Field| ad.number(field.name()).unwrap_or(0.0);
            let account = StockAccount {
                effective_priority: number(Field::Priority),
                real_priority: number(Field::Priority) / number(Field::PriorityFactor).max(1.0),
                usage: number(Field::WeightedResourcesUsed),
                accumulated_usage: number(Field::WeightedAccumulatedUsage),
                share: number(Field::SubmitterShare),
                share_weight: number(Field::SubmitterLimit),
            };
            Some((ad.string("Name")?, account))
        };
        // 23.9 does not give `LastUpdate`, but sets `LastUsageTime` to it for whoever holds a slot.
        let time = |ad: &Ad| ad.integer("LastUpdate").or_else(|| ad.integer(Field::LastUsageTime.name()));
        let updated_at = ads.iter().filter_map(time).max().unwrap_or(0);
        Self { updated_at, by_name: ads.iter().filter_map(account).collect() }
    }

    /// All but the groups.
    pub(super) fn submitters(&self) -> impl Iterator<Item = (&str, &StockAccount)> {
        self.by_name.iter().filter(|(name, _)| name.contains('@')).map(|(name, account)| (name.as_str(), account))
    }
}

impl StockAccount {
    /// Whether it has used the pool of late. The priority of any other stays the best there is.
    pub fn is_active(&self) -> bool {
        self.real_priority > MIN_PRIORITY
    }
}
