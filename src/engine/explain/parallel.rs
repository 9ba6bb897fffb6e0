//! Parallel jobs. A schedd's dedicated scheduler runs them, on the slots that name it in `DedicatedScheduler`.

use classad::{Ad, BinaryOp, Expr};

use super::fit::not_fetched;
use super::standings::{ReplayedAttempt, Standings, emptied};
use super::{Job, Parallel, Standing};
use crate::pool::attributes::{TIMELESS, job_ad, slot_ad};
use crate::pool::{Resources, SlotId, SlotKind};

fn scheduler(job: &Job) -> String {
    job_ad::SCHEDULER.string(&job.ad, &TIMELESS).unwrap_or_else(|| format!("DedicatedScheduler@{}", job.schedd))
}

fn names_scheduler(job: &Job) -> Expr {
    let attribute = Expr::parse(format!("TARGET.{}", slot_ad::DEDICATED_SCHEDULER.text())).expect("fixed text");
    Expr::binary(BinaryOp::Equal, attribute, scheduler(job).as_str().into())
}

/// The job as the dedicated scheduler asks for one of its nodes.
pub(super) fn as_requested(job: &Job) -> Job {
    let own = job_ad::REQUIREMENTS.expr(&job.ad).cloned().unwrap_or_else(|| true.into());
    let mut requested = job.clone();
    // The schedd adds this, so a job that has not been submitted lacks it, and dedicated slots' `START` reads it.
    job_ad::SCHEDULER.set(&mut requested.ad, scheduler(job).as_str());
    job_ad::REQUIREMENTS.set(&mut requested.ad, Expr::binary(BinaryOp::And, names_scheduler(job), own));
    requested
}

/// `attempt` is for the job [`as_requested`].
pub(super) fn needs(job: &Job, attempt: &ReplayedAttempt<'_>, standings: &Standings) -> Parallel {
    let replay = attempt.replay;
    let cx = &replay.context();
    let clause = names_scheduler(job);
    let nodes_in = |id: SlotId, ad: &Ad| {
        if !replay.record.pool.slot(id).is_partitionable() {
            return 1;
        }
        Resources::of_slot(ad, cx).room_for(&Resources::asked(&job.ad, ad, cx), &job.ad, cx)
    };
    let mut parallel = Parallel {
        scheduler: scheduler(job),
        nodes: job_ad::MIN_HOSTS.integer(&job.ad, cx).unwrap_or(1),
        dedicated_slots: 0,
        other_scheduler: None,
        room_when_empty: 0,
        room_now: 0,
    };
    for &(id, standing) in &standings.of_slots {
        let slot = replay.record.pool.slot(id);
        if slot.kind() == SlotKind::Dynamic {
            continue;
        }
        let named = slot_ad::DEDICATED_SCHEDULER.string(slot.ad(), cx);
        let is_dedicated = named.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(&parallel.scheduler));
        if !is_dedicated && not_fetched(replay, slot, &clause, &job.ad).is_empty() {
            parallel.other_scheduler = parallel.other_scheduler.or(named);
            continue;
        }
        parallel.dedicated_slots += 1;
        if standing.suits() || matches!(standing, Standing::NotYet | Standing::Draining) {
            parallel.room_when_empty = parallel.room_when_empty.saturating_add(nodes_in(id, &emptied(replay, id)));
        }
        if standing.suits() && !slot.is_in_use() && standing != Standing::Full {
            parallel.room_now = parallel.room_now.saturating_add(nodes_in(id, slot.ad()));
        }
    }
    parallel
}
