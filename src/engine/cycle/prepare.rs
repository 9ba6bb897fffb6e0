//! From fetched ads to the submitters and the slot list that are negotiated.

use std::sync::LazyLock;

use classad::{Ad, Attribute, Context};
use rayon::prelude::*;

use super::Settings;
use super::inject::SlotInjector;
use crate::fairshare::Ledger;
use crate::matching::{Carried, Environment, Offer};
use crate::pool::{PoolSlot, Slot, State, Submitter};

static NO_MATCHES_YET: LazyLock<Attribute> = LazyLock::new(|| Attribute::new("MachineMatchCount", 0));

/// The submitters that take part, under the names by which they are charged.
pub(super) fn submitters(fetched: &[Submitter], settings: &Settings) -> Vec<Submitter> {
    let takes_part = |submitter: &&Submitter| {
        let skipped = submitter.ad.boolean("SkipMatchmaking") == Some(true);
        if skipped {
            tracing::info!("Skipping submitter {} for this negotiation cycle (SkipMatchmaking=true)", submitter.name);
        }
        !skipped && submitter.idle_jobs.saturating_add(submitter.running_jobs) > 0
    };
    let prefix_of = |name: &str| {
        let prefix = settings.user_maps.get("group_prefix")?.lookup(name.rsplit_once('@')?.1)?;
        (!prefix.contains(char::is_whitespace)).then_some(prefix)
    };
    let renamed = |submitter: &Submitter| match prefix_of(&submitter.name) {
        Some(prefix) => Submitter { name: format!("{prefix}.{}", submitter.name), ..submitter.clone() },
        None => submitter.clone(),
    };
    fetched.iter().filter(takes_part).map(renamed).collect()
}

/// A slot's ad with what the negotiator changes in every one.
pub(super) fn ad(slot: &Slot, settings: &Settings, cx: &dyn Context) -> Ad {
    let mut ad = slot.ad().clone();
    if let Some(replacement) = slot.ad().get("NegotiatorRequirements") {
        if let Some(original) = slot.ad().get("Requirements") {
            ad.set("SavedRequirements", original.expr().clone());
        }
        ad.set("Requirements", replacement.expr().clone());
    }
    ad.insert(NO_MATCHES_YET.clone());
    ad.remove("OfflineMatches");
    let has_weight = || slot.fixed_weight().is_some() || ad.evaluate("SlotWeight", None, cx).as_number().is_some();
    if settings.force_slot_weight || !has_weight() {
        ad.insert(settings.slot_weight.clone());
    }
    ad
}

/// The slots that go on the list.
pub(super) fn trim<'a>(slots: &'a [PoolSlot], settings: &Settings, own_ad: &Ad, cx: &dyn Context) -> Vec<&'a PoolSlot> {
    let mut listed: Vec<&PoolSlot> = slots.iter().collect();
    if !settings.policy.consider_preemption {
        listed.retain(|each| each.slot.is_partitionable() || !each.slot.is_claimed());
    } else if !settings.early_preemption {
        listed.retain(|each| !is_retiring(&each.slot, cx));
        if let trimmed @ 1.. = slots.len() - listed.len() {
            tracing::info!("Trimmed out {trimmed} startd ads due to NEGOTIATOR_CONSIDER_EARLY_PREEMPTION=False");
        }
    }
    let threshold = settings.shutdown_threshold.as_ref().map(|seconds| classad::evaluate(seconds, own_ad, None, cx));
    if let Some(seconds @ 1..) = threshold.and_then(|seconds| Some(seconds.as_number()? as i64)) {
        listed.retain(|each| !shuts_down_within(seconds, each.slot.ad(), cx));
    }
    listed.retain(|each| !is_kept_by_its_schedd(&each.slot, settings));
    listed
}

fn is_retiring(slot: &Slot, cx: &dyn Context) -> bool {
    let left = slot.ad().evaluate("RetirementTimeRemaining", None, cx).as_number().map_or(0, |left| left as i64);
    if left > 0 {
        let user = || slot.ad().string("RemoteUser").unwrap_or_default();
        tracing::debug!("Trimming {}, because {} still has {left}s of retirement time.", slot.name(), user());
    }
    left > 0
}

/// As in stock, only `CurrentTime` is moved forward, not `time()`, and the fast expression hides the other.
fn shuts_down_within(seconds: i64, slot: &Ad, cx: &dyn Context) -> bool {
    let mut later = slot.clone();
    later.set("CurrentTime", slot.integer("MyCurrentTime").unwrap_or(cx.now()).saturating_add(seconds));
    ["DaemonShutdownFast", "DaemonShutdown"].iter().find_map(|name| later.evaluate(*name, None, cx).as_bool())
        == Some(true)
}

fn is_kept_by_its_schedd(slot: &Slot, settings: &Settings) -> bool {
    let has_own_manager = || slot.ad().string("WorkingCM").is_some_and(|manager| !manager.is_empty());
    slot.is_partitionable()
        && slot.state() == State::Claimed
        && (slot.ad().boolean("WantMatching") == Some(false) || !settings.match_working_cm_slots && has_own_manager())
}

/// The listed slots, ready for matching.
pub(super) fn offers(
    listed: &[&PoolSlot],
    ledger: &Ledger,
    settings: &Settings,
    now: i64,
    carried: &Carried,
) -> Vec<Offer> {
    let cx = Environment::new(now, &settings.user_maps, Some(ledger));
    let offer = |injector: &mut SlotInjector<'_>, each: &&PoolSlot| {
        let (ad, earlier) = (ad(&each.slot, settings, &cx), carried.offer_of(&each.slot));
        Offer::new(each, ad, earlier, &cx, |ad, occupant| injector.inject(ad, occupant))
    };
    listed.par_iter().with_min_len(256).map_init(|| SlotInjector::new(ledger, settings), offer).collect()
}
