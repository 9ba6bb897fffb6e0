//! The lines of NegotiatorLog and MatchLog for requests and decisions. Sites parse these, so they are stock's.

use std::sync::LazyLock;
use std::time::Duration;

use tracing::dispatcher::DefaultGuard;
use tracing::subscriber::NoSubscriber;
use tracing::{Dispatch, debug, info, warn};

use crate::fairshare::{Accounts, General, PoolSize};
use crate::matching::SlowClause;
use crate::pool::{CyclePool, Matched, Outcome, Preempted, Rejection, Request, Slot, Submitter};

/// Nothing is logged by this thread for as long as the guard lives.
pub fn silence() -> DefaultGuard {
    // With `Dispatch::none`, which tracing does not register, a line first reached here would never be logged again.
    static SILENT: LazyLock<Dispatch> = LazyLock::new(|| Dispatch::new(NoSubscriber::new()));
    tracing::dispatcher::set_default(&SILENT)
}

pub(super) fn subpool(name: &str, size: &PoolSize, is_provisional: bool) {
    let weight = General(size.weight);
    let free = General(size.free_weight);
    let but = if is_provisional { ", without the jobs that prefer other subpools" } else { "" };
    info!("Subpool {name}: sharing out a slot weight of {weight}, of which {free} is free{but}");
}

/// `served` of the request's jobs have been dealt with.
pub(super) fn attempt(request: &Request, served: i64) {
    let Request { cluster, proc, count, .. } = request;
    let autocluster = request.autocluster.unwrap_or(-1);
    let number = served + 1;
    info!("    Request {cluster:05}.{proc:05}: autocluster {autocluster} (request count {number} of {count})");
}

pub(super) fn deadline(submitter: &Submitter, spent: Duration) {
    let Submitter { name, schedd_address, .. } = submitter;
    info!("    Reached deadline for {name} ({schedd_address}) after {} sec... stopping", spent.as_secs());
}

/// All but the line for a rejection, which waits for what the policies add.
pub(super) fn decision(
    outcome: &Outcome,
    request: &Request,
    submitter: &Submitter,
    pool: &CyclePool,
    accounts: &Accounts,
) {
    match outcome {
        Outcome::Matched(made) => matched(made, pool.slot(made.slot), request, submitter, accounts),
        Outcome::Deferred { slot, jobs } => {
            let slot = pool.slot(*slot).name();
            info!("      Waking no machine for {jobs} of these jobs, as {slot} will have room for them");
        }
        Outcome::Rejected(rejection) if rejection.too_slow => {
            warn!("      Gave up request {} of {}: {rejection}", request.job(), submitter.name);
        }
        Outcome::Rejected(_) | Outcome::Withdrawn { .. } => {}
    }
}

pub(super) fn rejection(rejection: &Rejection, request: &Request, submitter: &Submitter) {
    let Submitter { name, schedd_address, .. } = submitter;
    info!(target: "D_MATCH", "      Rejected {} {name} {schedd_address}: {rejection}", request.job());
}

fn matched(made: &Matched, slot: &Slot, request: &Request, submitter: &Submitter, accounts: &Accounts) {
    let Submitter { name, schedd_address, .. } = submitter;
    let slot_name = slot.name();
    if let Some(Preempted { occupant, current_rank, new_rank, .. }) = made.preempted.as_deref() {
        let their_priority = accounts.priority(occupant);
        let priority = accounts.priority(name);
        info!(
            "      Preempting {occupant} (user prio={their_priority:.2}, startd rank={current_rank:.2}) on {slot_name} \
             for {name} (user prio={priority:.2}, startd rank={new_rank:.2})"
        );
    }
    let job = request.job();
    let victim = made.preempted.as_deref().map_or_else(|| "none".into(), victim);
    let startd = slot.startd_address().unwrap_or("<0.0.0.0:0>");
    let offline = if slot.is_offline() { " (offline)" } else { "" };
    info!(
        target: "D_MATCH",
        "      Matched {job} {name} {schedd_address} preempting {victim} {startd} {slot_name}{offline}"
    );
    info!("      Successfully matched with {slot_name}{offline}");
    debug!("Match completed, match cost= {}", made.cost);
}

fn victim(preempted: &Preempted) -> String {
    let user = preempted.user.as_deref().unwrap_or("none");
    match &preempted.accounting_group {
        _ if preempted.dynamic_slots > 0 => format!("{} dslots", preempted.dynamic_slots),
        Some(group) => format!("{user} (AccountingGroup={group})"),
        None => user.to_owned(),
    }
}

pub(super) fn slow_clauses(clauses: &[(SlowClause, usize)]) {
    for (SlowClause { submitter, source, clause }, evaluations) in clauses {
        tracing::info!(
            "Slow clause: for the jobs of {submitter}, this clause of {source} had to be evaluated slot by slot, \
             {evaluations} times: {clause}"
        );
    }
}
