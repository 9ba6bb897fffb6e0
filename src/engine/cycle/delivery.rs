//! Sending a match, and the log's lines for it.

use classad::{Ad, Context};

use super::inject::Stamp;
use super::market::Market;
use super::{Delivery, ScheddFailed, offline};
use crate::fairshare::Turn;
use crate::matching::{Bid, Choice};
use crate::pool::{Match, Request, Submitter};

/// Sends the match; `None` if the slot turns out to be unusable.
pub(super) fn deliver(
    market: &mut Market<'_>,
    choice: &Choice,
    (request, stamp): (&Request, &Stamp),
    bid: &Bid<'_>,
    submitter: &Submitter,
    cx: &dyn Context,
) -> Result<Option<Match>, ScheddFailed> {
    let Some(mut made) = market.matcher.draft(choice, bid, cx) else {
        tracing::info!("      {} has no claim id", market.matcher.offer(choice).slot().name());
        return Ok(None);
    };
    stamp.apply(&mut made.ad);
    if made.slot.is_offline() {
        let merges = offline::record_match(&made.slot, &mut made.ad, request, &submitter.schedd_address, cx.now());
        market.report.offline_merges.extend(merges);
    }
    Ok((market.schedds.send_match(request, &made)? == Delivery::Sent).then_some(made))
}

pub(super) fn log_match(
    made: &Match,
    request: &Request,
    job: &Ad,
    submitter: &Submitter,
    turn: &Turn<'_>,
    cx: &dyn Context,
) {
    let (Request { cluster, proc, .. }, Submitter { name, schedd_address, .. }) = (request, submitter);
    let (ad, slot) = (&made.ad, made.slot.name());
    let occupant = if made.preempted.is_empty() { made.slot.occupant() } else { ad.string("RemoteUser") };
    let mut victim = String::from("none");
    if let Some(occupant) = occupant {
        let (their_priority, their_rank) = (turn.ledger().priority(&occupant), ad.number("CurrentRank").unwrap_or(0.0));
        let (priority, rank) = (turn.priority(), ad.evaluate("Rank", Some(job), cx).as_number().unwrap_or(0.0));
        tracing::info!(
            "      Preempting {occupant} (user prio={their_priority:.2}, startd rank={their_rank:.2}) on {slot} \
             for {name} (user prio={priority:.2}, startd rank={rank:.2})"
        );
        victim = match (made.preempted.len(), ad.string("RemoteUser").unwrap_or(victim), ad.string("AccountingGroup")) {
            (0, user, None) => user,
            (0, user, Some(group)) => format!("{user} (AccountingGroup={group})"),
            (count, ..) => format!("{count} dslots"),
        };
    }
    let startd = made.slot.startd_address().unwrap_or("<0.0.0.0:0>");
    let offline = if made.slot.is_offline() { " (offline)" } else { "" };
    tracing::info!(
        target: "D_MATCH",
        "      Matched {cluster}.{proc} {name} {schedd_address} preempting {victim} {startd} {slot}{offline}"
    );
    tracing::info!("      Successfully matched with {slot}{offline}");
}

/// How many of these jobs the schedd is expected to put in the slot by itself, by stock's rule: cores and memory only.
pub(super) fn jobs_that_fit(job: &Ad, slot: &Ad, cx: &dyn Context) -> i64 {
    let whole = |value: classad::Value| value.as_number().map_or(1, |number| number as i64);
    let fit = |offered: &str, asked: &str| {
        whole(slot.evaluate(offered, None, cx)) / whole(job.evaluate(asked, Some(slot), cx)).max(1)
    };
    fit("Cpus", "RequestCpus").min(fit("Memory", "RequestMemory")).max(0)
}
