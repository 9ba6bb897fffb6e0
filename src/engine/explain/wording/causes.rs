//! Each cause of an idle job as the end of "The job is idle because", and what else a reader needs to know of it.

use super::page::amount;
use super::{blame, groups, times};
use crate::explain::{Cause, IdleJob, NotYet, Parallel, Share, Side};
use crate::pool::ConsumptionFlaw;
use crate::words::{count, shortened};

/// `now` is when the last cycle began.
pub(super) fn because(cause: &Cause, job: &IdleJob, now: i64) -> String {
    let submitter = &job.submitter;
    match cause {
        Cause::NoSlots => match &job.slot_constraint {
            Some(constraint) => {
                format!(
                    "the collector lists no slot that passes NEGOTIATOR_SLOT_CONSTRAINT = {}",
                    shortened(constraint, 100)
                )
            }
            None => "the collector lists no slots".into(),
        },
        Cause::NeverFits => {
            let which = if job.slot_constraint.is_some() { " that passes NEGOTIATOR_SLOT_CONSTRAINT" } else { "" };
            with_reason(format!("no slot{which} can ever run it"), blame::unfit(job))
        }
        Cause::NotYet(not_yet) => waiting(not_yet, now),
        Cause::ClaimRefused { slot } => with_reason(
            format!("the startd of {slot} refuses each claim for it"),
            job.devices.as_ref().map(blame::devices),
        ),
        Cause::Parallel(needs) => parallel(needs, job),
        Cause::OneAtATime { slot, has_limits: true } => {
            format!("jobs with a concurrency limit start one at a time on a partitionable slot: {slot} has room for it")
        }
        Cause::OneAtATime { slot, .. } => {
            format!("a partitionable slot takes one match at a time: {slot} has room for it, but has just been matched")
        }
        Cause::WholeSlotCharge(charge) => format!(
            "{} has just been matched with {}, and is charged for all of it ({}) until the pool shows how much the job took",
            charge.submitter,
            charge.slot,
            amount(charge.charged)
        ),
        Cause::Busy { fitting, protected } => busy(*fitting, *protected, job),
        Cause::Restricted(restriction) => restriction.why_job_is_idle(),
        Cause::AwaitsRoom { slot, is_offline: true } => {
            format!("it waits for {slot}, which is being woken and has room for it")
        }
        Cause::AwaitsRoom { slot, .. } => format!("it waits for the room that another job's match has left in {slot}"),
        Cause::Draining { fitting } => format!("{} draining", those_that_fit(*fitting)),
        Cause::Unreachable { fitting } => {
            format!("{} claimed by another schedd, or on an IP version that its schedd lacks", those_that_fit(*fitting))
        }
        Cause::BadConsumption { slot, flaw } => format!("the consumption policy of {slot} is broken: {}", broken(flaw)),
        Cause::NoClaimId { slot } => format!("{slot} fits it, but had no claim id left to hand out"),
        Cause::ConcurrencyLimit(limit) => {
            let name = &limit.name;
            let [in_use, maximum, asked] = [limit.in_use, limit.maximum, limit.asked].map(amount);
            if limit.asked > limit.maximum {
                format!("it needs {asked} of the concurrency limit {name}, which allows only {maximum} in all")
            } else if limit.in_use < limit.maximum {
                format!("it needs {asked} of the concurrency limit {name}, and {in_use} of the {maximum} are in use")
            } else {
                format!("the concurrency limit {name} is reached: {in_use} of {maximum} in use, and it needs {asked}")
            }
        }
        Cause::Share { cost } => lack_of_share(submitter, job.share.as_ref(), *cost),
        Cause::Ceiling { ceiling, usage, is_user_maximum: true } => {
            format!("no user may hold more than {ceiling}, and {submitter} holds {}", amount(*usage))
        }
        Cause::Ceiling { ceiling, usage, .. } if *usage < *ceiling as f64 => {
            format!(
                "the ceiling of {submitter} has no room for it: it holds {}, and may hold {ceiling}",
                amount(*usage)
            )
        }
        Cause::Ceiling { ceiling, usage, .. } => {
            format!("{submitter} has reached its ceiling: it holds {}, and may hold {ceiling}", amount(*usage))
        }
        Cause::GroupQuota(quota) => groups::lack_of_quota(quota, job.unlisted_group.as_ref()),
        Cause::TooSlow => "its expressions take too long to evaluate".into(),
        Cause::OutOfTime => format!("the last cycle ran out of time for {submitter}"),
        Cause::ScheddFailed => "the negotiator could not negotiate with its schedd".into(),
        Cause::JobConstraint { constraint } => {
            format!("NEGOTIATOR_JOB_CONSTRAINT hides it from this negotiator: {}", shortened(constraint, 100))
        }
        Cause::SubmitterConstraint { constraint } => format!(
            "NEGOTIATOR_SUBMITTER_CONSTRAINT hides {submitter} from this negotiator: {}",
            shortened(constraint, 100)
        ),
        Cause::CoolDown { until } => {
            format!("its schedd keeps it in a cool-down after a failed start, until {}", times::moment(*until, now))
        }
        Cause::BehindOthers { offered, idle, rejected, example } => format!(
            "it is stuck behind other jobs: its schedd offered only the first {offered} of the {idle} idle jobs of \
             {submitter}, and {rejected} of those got no slot ({example} for one)"
        ),
        Cause::TooNew => "no cycle has seen it yet".into(),
        Cause::NotAdvertised if job.submitter_constraint.is_some() => {
            format!("the negotiator has not been told that {submitter} has idle jobs")
        }
        Cause::NotAdvertised => {
            format!("its schedd had not yet reported it among the idle jobs of {submitter} when the last cycle began")
        }
        Cause::NotOffered { .. } => "its schedd did not offer it in the last cycle".into(),
        Cause::NotReached => format!("the last cycle ended before {submitter} had a turn"),
        Cause::Chance => "an expression that is not repeatable, such as random(), ruled out the slots that fit".into(),
    }
}

fn with_reason(statement: String, reason: Option<String>) -> String {
    reason.map_or(statement.clone(), |reason| format!("{statement}: {reason}"))
}

fn those_that_fit(number: usize) -> String {
    match number {
        1 => "the only slot that fits it is".into(),
        2 => "both slots that fit it are".into(),
        _ => format!("all {number} slots that fit it are"),
    }
}

fn busy(fitting: usize, protected: usize, job: &IdleJob) -> String {
    if !job.not_fetched.is_empty() {
        return format!(
            "no free slot fits it. Whether one of the {} in use would is not known, since the negotiator does not fetch \
             {} of claimed slots",
            count(fitting, "slot"),
            job.not_fetched.join(" or ")
        );
    }
    let mut text = format!("{} in use", those_that_fit(fitting));
    if !job.shortages.is_empty() {
        let shortages: Vec<String> = job.shortages.iter().map(|each| blame::shortage(each, fitting)).collect();
        text += &format!(": {}", shortages.join("; "));
    }
    if protected > 0 {
        text += if job.shortages.is_empty() { ", and " } else { ". " };
        text += "PREEMPTION_REQUIREMENTS does not let it preempt";
    }
    text
}

fn waiting(not_yet: &NotYet, now: i64) -> String {
    let NotYet { slot, attribute, .. } = not_yet;
    let clause = shortened(&not_yet.clause, 100);
    if let Some((start, until)) = not_yet.deferral_time.zip(not_yet.until) {
        return format!(
            "it is deferred until {}, and can be matched from {}",
            times::moment(start, now),
            times::moment(until, now)
        );
    }
    let requirement = match not_yet.side {
        Side::Job => format!("it requires {clause}, which is not true yet for {slot}"),
        Side::Slot => format!("{slot} does not take it yet: its {attribute} requires {clause}"),
    };
    match (not_yet.until, not_yet.waits_for.join(" and ")) {
        (Some(time), state) if state.is_empty() => {
            format!("{requirement}. That changes at {}", times::moment(time, now))
        }
        (None, state) if state.is_empty() => format!("{requirement}. That depends on the clock"),
        (Some(time), state) => {
            format!("{requirement}. That depends on {state}, and cannot change before {}", times::moment(time, now))
        }
        (None, state) => format!("{requirement}. That depends on {state}"),
    }
}

fn parallel(needs: &Parallel, job: &IdleJob) -> String {
    let Parallel { scheduler, nodes, room_when_empty, room_now, .. } = needs;
    let slots = format!("the slots with DedicatedScheduler = {scheduler:?}");
    let problem = if needs.dedicated_slots == 0 {
        let other = needs.other_scheduler.as_ref().map_or_else(String::new, |other| format!(" (some have {other:?})"));
        format!("no slot has DedicatedScheduler = {scheduler:?}{other}")
    } else if *room_when_empty == 0 {
        with_reason(format!("none of {slots} can ever run it"), blame::unfit_among_selected(job))
    } else if room_when_empty < nodes {
        format!("even when empty {slots} have room for only {room_when_empty}")
    } else if room_now < nodes {
        format!("{slots} have room for only {room_now} now")
    } else {
        format!("its schedd has not claimed {slots} for it yet, though they have room")
    };
    format!("it is a parallel job of {}, and {problem}", count(nodes, "node"))
}

fn broken(flaw: &ConsumptionFlaw) -> String {
    match flaw {
        ConsumptionFlaw::Negative { attribute, amount: value } => format!("{attribute} is {}", amount(*value)),
        ConsumptionFlaw::NotANumber { attribute }
        | ConsumptionFlaw::NoAmount { attribute }
        | ConsumptionFlaw::NoWeight { attribute } => format!("{attribute} is not a number for this job"),
        ConsumptionFlaw::TakesNothing => "the job would consume nothing".into(),
    }
}

fn lack_of_share(submitter: &str, share: Option<&Share>, cost: Option<f64>) -> String {
    let Some(share) = share else { return format!("{submitter} has used up its fair share") };
    let held = amount(share.held);
    let due = share.fraction * share.whole;
    match cost.filter(|_| share.held < due) {
        Some(cost) => format!(
            "the fair share of {submitter} has no room for another slot: it holds {held} of {}, and a slot costs {}",
            amount(due),
            amount(cost)
        ),
        None => format!("{submitter} has used up its fair share: it holds {held}, and its share is {}", amount(due)),
    }
}

/// A sentence or two to follow the cause.
pub(super) fn background(cause: &Cause, job: &IdleJob, now: i64) -> Option<String> {
    Some(match cause {
        Cause::NoSlots => "Either no startd has reported to it, or it has just been restarted.".into(),
        Cause::NeverFits => format!(
            "This negotiator sees only the slots that pass NEGOTIATOR_SLOT_CONSTRAINT = {}.",
            shortened(job.slot_constraint.as_ref()?, 200)
        ),
        Cause::ClaimRefused { .. } => format!(
            "The negotiator lets Require{} read the slot's attributes too, but the startd tests it on each device alone.",
            job.devices.as_ref()?.resource
        ),
        Cause::Parallel(_) => {
            "Parallel jobs run only on slots whose startd sets DedicatedScheduler and lists it in STARTD_ATTRS. The schedd \
             starts them in the order of submission, each once it has all its nodes."
                .into()
        }
        Cause::OneAtATime { has_limits: true, .. } => {
            "Each such job needs a match of its own, and the slot takes the next once its startd has reported the last.".into()
        }
        Cause::OneAtATime { .. } => {
            "The schedd that got the slot may start more jobs in it. What is then left is matched in a later cycle.".into()
        }
        Cause::WholeSlotCharge(_) => {
            "That charge uses up a share, ceiling or quota for the moment. A later cycle counts only what is really held.".into()
        }
        Cause::NoClaimId { .. } => {
            "A slot with a consumption policy gives at most NUM_CLAIMS matches in a cycle. If it gives none, the negotiator \
             lacks its private ad, or could not reach its startd."
                .into()
        }
        Cause::Restricted(restriction) => restriction.in_full(now),
        Cause::AwaitsRoom { .. } => "Under NEGOTIATOR_PREFER_ONLINE, no other machine is woken for it.".into(),
        Cause::Share { .. } if job.share.as_ref().is_some_and(|share| share.exact) => {
            "With NEGOTIATOR_EXACT_SHARES, a slot that fits in nobody's share goes to whoever lacks the most.".into()
        }
        Cause::GroupQuota(quota) if quota.exact && quota.usage < quota.cap => {
            "With NEGOTIATOR_EXACT_SHARES, groups take turns to round up, and no slot may take one past a strict quota."
                .into()
        }
        Cause::Share { .. } => "Shares are rounded down, so a slot can stay free while every submitter waits.".into(),
        Cause::TooSlow => {
            "Such a job is given up before it has been tried on every slot. Look for an attribute that refers to others \
             many times over, or for a regular expression that back-tracks."
                .into()
        }
        Cause::OutOfTime => "The limits are NEGOTIATOR_MAX_TIME_PER_SUBMITTER, _SCHEDD, _PIESPIN and _CYCLE.".into(),
        Cause::ScheddFailed => "NegotiatorLog has the error.".into(),
        Cause::NotAdvertised if let Some(constraint) = &job.submitter_constraint => format!(
            "Its schedd has not updated the collector yet, or the submitter fails NEGOTIATOR_SUBMITTER_CONSTRAINT = {}.",
            shortened(constraint, 200)
        ),
        Cause::NotAdvertised => {
            "A schedd reports every SCHEDD_INTERVAL, which is 5 minutes by default. In HTCondor 25.14, one that already has \
             idle jobs does not report a further user or group any sooner."
                .into()
        }
        Cause::BehindOthers { .. } => {
            "From HTCondor 25, a schedd offers only a user's first 20 jobs at a time by default, even if those never match. \
             Hold or remove them, or put this job ahead with condor_prio. An administrator can lift the limit with \
             SCHEDD_ENABLE_PER_USER_MATCH_LIMITS = false."
                .into()
        }
        Cause::NotOffered { matched } => format!(
            "The submitter got {}. A schedd holds jobs back for MAX_JOBS_RUNNING, CURB_MATCHMAKING and its limit of matches \
             for one user (20 by default), and while it has a claim for them.",
            count(matched, "match")
        ),
        _ => return None,
    })
}
