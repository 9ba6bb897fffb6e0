//! The figures since the daemon started, for the counters in `/metrics`.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::figures::rates;
use super::{DAY, Figures, Series};
use engine::explain::usage::Reading;
use sys::lock;

/// Only readings are added, and nothing that is held in between, so no sum ever falls. Clones share the sums.
#[derive(Clone, Default)]
pub struct Totals(Arc<Mutex<BTreeMap<Arc<Series>, Total>>>);

#[derive(Default)]
struct Total {
    figures: Figures,
    /// In Unix seconds.
    last_added: i64,
}

impl Totals {
    /// Names come and go, so a series that has gained nothing for a day is forgotten.
    pub(super) fn add(&self, reading: &Reading) {
        let now = reading.now.time;
        let rates = rates(&reading.mean);
        let mut totals = lock(&self.0);
        for (series, rate) in rates {
            let total = totals.entry(series).or_default();
            total.figures += rate * (now - reading.from) as f64;
            total.last_added = now;
        }
        totals.retain(|_, total| total.last_added > now - DAY);
    }

    /// Every series, in order.
    pub fn all(&self) -> Vec<(Arc<Series>, Figures)> {
        lock(&self.0).iter().map(|(series, total)| (Arc::clone(series), total.figures)).collect()
    }
}
