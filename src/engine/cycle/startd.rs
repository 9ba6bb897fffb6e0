//! What a startd does with a match, as far as the slot's ad tells: whether it takes the claim, and what it shows then.

use classad::{Ad, Context, Name};

use crate::matching::as_consumed;
use crate::pool::attributes::{job_ad, slot_ad};
use crate::pool::{Resource, Resources, Slot};

/// A startd rounds a request for memory up to so many MB by default, if it has that much.
const MEMORY_QUANTUM: f64 = 128.0;

/// A job with a match.
pub(super) struct Claimant<'a> {
    pub submitter: &'a str,
    pub job: &'a Ad,
    pub concurrency_limits: Option<&'a str>,
}

/// Whether both `Requirements` hold.
pub(crate) fn is_mutual_match(slot: &Ad, job: &Ad, cx: &dyn Context) -> bool {
    let Ok(job) = as_consumed(slot, job, cx) else { return false };
    slot_ad::REQUIREMENTS.against(slot, &job, cx).as_bool() == Some(true)
        && job_ad::REQUIREMENTS.against(&job, slot, cx).as_bool() == Some(true)
}

/// Whether the slot has what the job asks for, down to devices that it accepts. `Requirements` need not have tested that.
pub(crate) fn has_room(slot: &Ad, job: &Ad, cx: &dyn Context) -> bool {
    let Ok(job) = as_consumed(slot, job, cx) else { return false };
    Resources::of_slot(slot, cx).room_for(&Resources::asked(&job, slot, cx), &job, cx) > 0
}

impl Claimant<'_> {
    /// The ad of a slot that runs the job.
    pub fn on_whole_slot(&self, slot: &Ad, cx: &dyn Context) -> Ad {
        let mut ad = slot.clone();
        slot_ad::STATE.set(&mut ad, "Claimed");
        slot_ad::ACTIVITY.set(&mut ad, "Busy");
        slot_ad::REMOTE_USER.set(&mut ad, self.submitter);
        slot_ad::ACCOUNTING_GROUP.set(&mut ad, self.submitter);
        slot_ad::CURRENT_RANK.set(&mut ad, slot_ad::RANK.against(slot, self.job, cx).as_number().unwrap_or(0.0));
        slot_ad::CONCURRENCY_LIMITS.set(&mut ad, self.concurrency_limits.unwrap_or_default());
        ad
    }

    /// Takes the job's part out of a partitionable slot, and returns the dynamic slot with this `number`. `None` if the
    /// startd refuses.
    pub fn split_off(&self, parent: &mut Ad, number: usize, cx: &dyn Context) -> Option<Ad> {
        if !has_room(parent, self.job, cx) {
            return None;
        }
        let job = as_consumed(parent, self.job, cx).ok()?;
        let present = Resources::of_slot(parent, cx);
        let rounded = |asked: &Resource| {
            let amount = (asked.amount / MEMORY_QUANTUM).ceil() * MEMORY_QUANTUM;
            let is_rounded = asked.name == *slot_ad::MEMORY.name() && present.amount(&asked.name) >= Some(amount);
            Resource::new(Name::clone(&asked.name), if is_rounded { amount } else { asked.amount })
        };
        let taken: Resources = Resources::asked(&job, parent, cx).iter().map(rounded).collect();
        let mut dynamic = self.on_whole_slot(&taken.in_ad_of(parent), cx);
        let name = slot_ad::NAME.string(parent, cx)?;
        let (slot, host) = name.split_at(name.find('@').unwrap_or(name.len()));
        slot_ad::NAME.set(&mut dynamic, format!("{slot}_{number}{host}").as_str());
        slot_ad::PARTITIONABLE_SLOT.set(&mut dynamic, false);
        slot_ad::DYNAMIC_SLOT.set(&mut dynamic, true);
        slot_ad::REQUIREMENTS.set(&mut dynamic, false);
        present.after(1, &taken, &job, cx).write_to(parent);
        Some(dynamic)
    }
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
