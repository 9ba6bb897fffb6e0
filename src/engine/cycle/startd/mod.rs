//! What a startd does with a match, as far as the slot's ad tells: whether it takes the claim, and what it shows then.
//!
//! These are the rules for `why` and for the tools alike. Whoever uses them keeps the claims.

mod ads;
mod devices;
pub mod resources;
mod settings;

use classad::{Ad, At, BinaryOp, Context, Expr, Name};

pub use self::ads::{claim, listed_of_children, show_job, vacate};
use self::devices::Binding;
pub use self::devices::are_unsuited;
pub use self::settings::Settings;
use crate::matching::as_consumed;
use crate::pool::attributes::{job_ad, slot_ad};
use crate::pool::{Resources, Slot, State};

/// A new dynamic slot, on which no claim shows yet.
pub struct DynamicSlot {
    /// Its ad.
    pub ad: Ad,
    /// What it has taken from its parent.
    pub resources: Resources,
}

/// Whether both `Requirements` hold.
pub fn is_mutual_match(slot: &Ad, job: &Ad, cx: &dyn Context) -> bool {
    let Ok(job) = as_consumed(slot, job, cx) else { return false };
    slot_ad::REQUIREMENTS.against(slot, &job, cx).as_bool() == Some(true)
        && job_ad::REQUIREMENTS.against(&job, slot, cx).as_bool() == Some(true)
}

/// Whether the slot has what the job asks for, down to devices that it accepts. `Requirements` need not have tested that.
pub(crate) fn has_room(slot: &Ad, job: &Ad, cx: &dyn Context) -> bool {
    let Ok(job) = as_consumed(slot, job, cx) else { return false };
    Resources::of_slot(slot, cx).room_for(&Resources::asked(&job, slot, cx), &job, cx) > 0
}

/// Whether a schedd may run a job on a slot that it holds, and of which it can still take the `available` resources.
pub fn suits(job: &Ad, slot: &Ad, available: &Resources, settings: &Settings, now: i64) -> bool {
    let context = At(now);
    let accepts = |my: &Ad, target: &Ad| my.evaluate("Requirements", Some(target), &context).as_bool() == Some(true);
    if !accepts(job, slot) || !accepts(slot, job) {
        return false;
    }
    let rank = slot.evaluate("Rank", Some(job), &context).as_number();
    let current_rank = slot.evaluate("CurrentRank", None, &context).as_number();
    let ranks_as_high = rank.zip(current_rank).is_none_or(|(rank, current_rank)| rank >= current_rank);
    let jobs_limits = job.evaluate("ConcurrencyLimits", Some(slot), &context);
    let slots_limits = slot_ad::CONCURRENCY_LIMITS.string(slot, &context).unwrap_or_default();
    ranks_as_high
        && jobs_limits.as_str().unwrap_or_default().eq_ignore_ascii_case(&slots_limits)
        && resources::taken_by(job, slot, available, settings, now).is_some()
}

/// Takes a job's part out of a partitionable slot and of what that has `free`. `None` if the startd refuses the claim.
pub fn split_off(
    parent: &mut Ad,
    free: &mut Resources,
    number: u32,
    job: &Ad,
    settings: &Settings,
    now: i64,
) -> Option<DynamicSlot> {
    let taken = part_for(job, parent, free, settings, now)?;
    let ad = ads::dynamic(parent, number, &taken);
    *free = resources::minus(free, &taken);
    free.write_to(parent);
    Some(DynamicSlot { ad, resources: taken })
}

/// What a partitionable slot would give the job of what it has `free`, down to the devices.
pub fn part_for(job: &Ad, parent: &Ad, free: &Resources, settings: &Settings, now: i64) -> Option<Resources> {
    let taken = resources::taken_by(job, parent, free, settings, now)?;
    if taken.iter().all(|resource| resource.amount == 0.0) {
        return None;
    }
    let binding = if resources::has_consumption_policy(parent, free) { Binding::Any } else { Binding::Accepted };
    devices::bind(&taken, free, job, binding, now)
}

/// The ad of a slot that takes no job for now, and is charged to nobody.
pub(super) fn withheld(slot: &Slot) -> Ad {
    let mut ad = slot.ad().clone();
    slot_ad::STATE.set(&mut ad, "Claimed");
    if slot.is_partitionable() {
        slot_ad::WANT_MATCHING.set(&mut ad, false);
    } else {
        slot_ad::RETIREMENT_TIME_REMAINING.set(&mut ad, 1);
    }
    ad
}

/// Puts back the `Requirements` of a slot that drains, or is between two claims. Its startd has replaced them by false,
/// and may have withdrawn `Start` too.
pub fn reopen(ad: &mut Ad, state: State, cx: &dyn Context) {
    let is_closed = matches!(state, State::Matched | State::Preempting) || slot_ad::DRAINING.is_true(ad, cx);
    if is_closed && slot_ad::REQUIREMENTS.expr(ad).and_then(Expr::as_literal) == Some(&false.into()) {
        let usual = usual_requirements(ad, &Resources::of_slot(ad, cx));
        slot_ad::REQUIREMENTS.set(ad, usual);
    }
}

/// That the job asks for no more than the slot has, and passes a `Start` that is more than false.
fn usual_requirements(slot: &Ad, resources: &Resources) -> Expr {
    let within = |name: &Name| Expr::parse(format!("(TARGET.Request{name} ?: 0) <= MY.{name}")).ok();
    let start =
        slot_ad::START.get(slot).filter(|start| !start.is_constant()).map(|start| Expr::reference(start.name()));
    let clauses = start.into_iter().chain(resources.iter().filter_map(|resource| within(&resource.name)));
    clauses.reduce(|left, right| Expr::binary(BinaryOp::And, left, right)).unwrap_or_else(|| true.into())
}
