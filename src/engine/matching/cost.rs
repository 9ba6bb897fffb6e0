//! What a match costs its submitter, and whether the turn's limits allow that.

use std::sync::LazyLock;

use classad::{Ad, BinaryOp, Context, Expr};

use super::ListedSlot;
use super::judge::{Judge, MatchKind};
use crate::pool::attributes::slot_ad;
use crate::pool::{ConsumptionFlaw, Maximum, Refusal, Resources, slot_weight, stated_weight};

/// True in the ad that the startd sends for a partitionable slot's leftovers. Only a match's has the request's id.
const IS_LEFTOVERS: &str = "MY.PartitionableSlot =?= true && MY._condor_RESOURCE_CLUSTER =?= undefined";

static ON_LEFTOVERS: LazyLock<Expr> = LazyLock::new(|| Expr::parse(IS_LEFTOVERS).expect("fixed text"));

/// True when a schedd reads the slot's ad by itself, and false when a job's `Requirements` do.
const WITHOUT_A_JOB: &str = "TARGET.ClusterId =?= undefined";
/// True in the ads that the startd sends once it is claimed.
const AFTER_THE_CLAIM: &str = "MY._condor_RESOURCE_CLUSTER =?= undefined";

/// What a submitter pays for a slot, and for how much of it.
#[derive(Debug, Clone, Copy)]
pub(super) struct MatchCost {
    /// In slot weight.
    pub weight: f64,
    /// The schedd must not fill what the job leaves of the slot.
    pub is_for_one_job: bool,
}

impl Judge<'_> {
    /// The weight that a match takes from a slot that stands as `ad`: all of it, unless a consumption policy leaves `left`.
    pub(super) fn weight_taken(&self, ad: &Ad, left: Option<&Ad>) -> Result<f64, Refusal> {
        let Some(left) = left else { return Ok(slot_weight(ad, self.settings.use_slot_weights, self.cx)) };
        // A weight that stops being a number aborts stock; here it costs that slot.
        let no_weight = || ConsumptionFlaw::NoWeight { attribute: slot_ad::SLOT_WEIGHT.text().to_owned() };
        let weight = |ad: &Ad| {
            let finite = stated_weight(ad, self.cx).filter(|weight| weight.is_finite());
            finite.ok_or_else(|| Refusal::BadConsumption(no_weight()))
        };
        Ok(weight(ad)? - weight(left)?)
    }

    /// The cost of taking `weight` from a slot that stands as `ad`, if the turn's limits allow it.
    pub(super) fn cost(
        &self,
        listed: &ListedSlot,
        ad: &Ad,
        kind: MatchKind,
        weight: f64,
    ) -> Result<MatchCost, Refusal> {
        if !self.is_within_share(kind, weight) {
            return Err(Refusal::SubmitterLimit { cost: weight });
        }
        let binds = |maximum: &&Maximum| maximum.binds_preemption_by_rank || kind != MatchKind::RankPreemption;
        match self.limits.maximum.as_deref().filter(binds) {
            Some(maximum) => self.cost_within(maximum, listed, ad, weight),
            None if !listed.mark.kept.is_empty()
                && listed.slot.is_partitionable()
                && !listed.has_consumption_policy() =>
            {
                Ok(MatchCost { weight: self.weight_of_part(ad, weight), is_for_one_job: true })
            }
            None => Ok(MatchCost { weight, is_for_one_job: false }),
        }
    }

    pub(super) fn is_within_share(&self, kind: MatchKind, weight: f64) -> bool {
        match kind {
            MatchKind::Free => self.limits.allows_free(weight),
            MatchKind::PriorityPreemption => self.limits.allows_preemption(weight),
            MatchKind::RankPreemption => true,
        }
    }

    /// Whether a slot of this `weight` is within the turn's maximum, whoever holds it.
    pub(super) fn is_within_any_maximum(&self, weight: f64) -> bool {
        let room = |maximum: &Maximum| maximum.room.min(maximum.room_within_group) - self.limits.spent;
        self.limits.maximum.as_deref().is_none_or(|maximum| weight <= room(maximum))
    }

    /// What the job's dynamic slot would weigh, of a partitionable slot that weighs `whole`.
    fn weight_of_part(&self, ad: &Ad, whole: f64) -> f64 {
        let dynamic_slot = Resources::asked(&self.request.ad, ad, self.cx).in_ad_of(ad);
        slot_weight(&dynamic_slot, self.settings.use_slot_weights, self.cx).min(whole)
    }

    /// A schedd that fills a partitionable slot's leftovers could pass the maximum, so it gets them only if it pays.
    fn cost_within(&self, maximum: &Maximum, listed: &ListedSlot, ad: &Ad, whole: f64) -> Result<MatchCost, Refusal> {
        let slot = &listed.slot;
        let still_left = |room: f64| (room - self.limits.spent).max(0.0);
        let cost = if slot.is_partitionable() && !listed.has_consumption_policy() {
            let part = self.weight_of_part(ad, whole);
            // Paying for the whole covers the leftovers only if the weight is divided with the slot.
            let takes_whole = listed.mark.kept.is_empty() && part < whole && whole <= still_left(maximum.whole_up_to);
            MatchCost { weight: if takes_whole { whole } else { part }, is_for_one_job: !takes_whole }
        } else {
            MatchCost { weight: whole, is_for_one_job: slot.is_partitionable() }
        };
        let holder = slot.charged_to().filter(|_| slot.is_in_use());
        if cost.weight <= still_left(maximum.room_for(holder)) {
            Ok(cost)
        } else {
            Err(Refusal::SubmitterLimit { cost: cost.weight })
        }
    }
}

/// Changes a match's ad so that the schedd starts no job on the leftovers.
///
/// A schedd copies these two attributes from a match to its leftovers, and then gives those only to the jobs of that
/// identity.
pub(super) fn withhold_leftovers(ad: &mut Ad, cx: &dyn Context) {
    admit_nobody_while(ad, &ON_LEFTOVERS, "no leftovers", cx);
}

/// Changes a match's ad so that the schedd starts one job of this `autocluster` or none: no other in its place, on the
/// leftovers, or after it under the same claim. The schedd reads the same two attributes whenever it looks for a job.
///
/// It looks for one for each of a request's matches but the first too. So until the claim it is `Requirements` that keep
/// other jobs out.
pub(super) fn keep_for_one_job(ad: &mut Ad, autocluster: Option<i64>, cx: &dyn Context) {
    let fixed = |text: &str| Expr::parse(text).expect("fixed text");
    let mut is_closed = fixed(WITHOUT_A_JOB);
    if let Some((id, requirements)) = autocluster.filter(|id| *id >= 0).zip(slot_ad::REQUIREMENTS.expr(ad).cloned()) {
        let is_alike = Expr::binary(BinaryOp::Is, fixed("TARGET.AutoClusterId"), id.into());
        slot_ad::REQUIREMENTS.set(ad, Expr::call("ifThenElse", [is_alike, requirements, false.into()]));
        is_closed = Expr::binary(BinaryOp::And, is_closed, fixed(AFTER_THE_CLAIM));
    }
    admit_nobody_while(ad, &is_closed, "one job only", cx);
}

/// Restricts the slot to an `identity` that no user has, since it has a blank. Otherwise both attributes keep their values.
fn admit_nobody_while(ad: &mut Ad, condition: &Expr, identity: &str, cx: &dyn Context) {
    for (name, value) in [("RestrictToAuthenticatedIdentity", true.into()), ("AuthenticatedIdentity", identity.into())]
    {
        let otherwise = ad.evaluate(name, None, cx).into();
        ad.set(name, Expr::call("ifThenElse", [condition.clone(), value, otherwise]));
    }
}
