//! When a folder's ads were saved, as they tell it themselves, and the slots' clocks at another time.

use std::sync::Arc;

use classad::{Ad, At};
use engine::pool::Slot;
use tracing::warn;

use crate::tools::model::startd::clock;

/// A slot's ad is some minutes old when it is saved. Jobs that are newer by more than this were saved on their own.
const MOST_SECONDS_APART: i64 = 3600;

/// The latest time of each kind, in Unix seconds.
#[derive(Default)]
pub(super) struct StatedTime {
    /// By the collector's clock, which one machine with a wrong clock cannot upset.
    heard_from: Option<i64>,
    by_startd: Option<i64>,
    by_schedd: Option<i64>,
}

impl StatedTime {
    pub fn note_slot(&mut self, slot: &Ad) {
        self.heard_from = self.heard_from.max(time_in(slot, "LastHeardFrom"));
        self.by_startd = self.by_startd.max(time_in(slot, "MyCurrentTime"));
    }

    pub fn note_job(&mut self, job: &Ad) {
        self.by_schedd = self.by_schedd.max(time_in(job, "ServerTime"));
    }

    pub fn time(&self) -> Option<i64> {
        match (self.heard_from.or(self.by_startd), self.by_schedd) {
            (Some(slots), Some(jobs)) if (jobs - slots).abs() > MOST_SECONDS_APART => {
                warn!("the slots were saved at {slots} and the jobs at {jobs}; the slots' time applies, or give --now");
                Some(slots)
            }
            (slots, jobs) => slots.max(jobs),
        }
    }
}

fn time_in(ad: &Ad, name: &str) -> Option<i64> {
    let time = ad.get(name)?.expr().as_literal()?.as_integer()?;
    (1..=i64::from(u32::MAX)).contains(&time).then_some(time)
}

/// Sets the clocks of a slot that was saved at `saved_at` to `now`.
pub fn set_clocks(slot: &mut Arc<Slot>, saved_at: i64, now: i64) {
    let mut ad = slot.ad().clone();
    clock::start(&mut ad, saved_at);
    for name in clock::ATTRIBUTES.into_iter().filter(|name| slot.ad().contains(*name)) {
        ad.set(name, ad.evaluate(name, None, &At(now)));
    }
    if let Ok(changed) = Slot::new(ad) {
        *slot = Arc::new(changed);
    }
}
