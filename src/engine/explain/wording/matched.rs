//! Why a job got its slot.

use super::page::{Page, amount, row};
use crate::explain::{Component, DecidedBy, MatchedJob, Overruled, Ranked};
use crate::matching::MatchKind;
use crate::words::{count, shortened};

pub(super) fn sentence(matched: &MatchedJob) -> String {
    let MatchedJob { job, slot, .. } = matched;
    if matched.is_offline && matched.is_idle {
        return format!("Job {job} is idle because it was matched with {slot}, which is offline and has not woken up.");
    }
    let reason = match (&matched.overruled, &matched.decided_by) {
        _ if matched.took_seat => " on the seats of its timed reservation, where shares and ranks do not count".into(),
        (Some(Overruled { favourite, knob, .. }), _) => {
            format!(" although its own Rank prefers {favourite}, because {knob} counts first")
        }
        (None, Some(decision)) => format!(" because {}", because(decision)),
        (None, None) => ", the only slot that was open to it".into(),
    };
    format!("Job {job} was matched with {slot}{reason}.")
}

fn because(decision: &DecidedBy) -> &'static str {
    match decision.component {
        Component::Readiness => "that slot was the readiest to start it, which counts before any rank",
        Component::PreJobRank => "NEGOTIATOR_PRE_JOB_RANK put that slot first",
        Component::JobRank if decision.expression.is_none() => {
            "it has no Rank, and that slot's own Rank was the highest"
        }
        Component::JobRank => "its own Rank put that slot first",
        Component::PostJobRank => "NEGOTIATOR_POST_JOB_RANK put that slot first",
        Component::Taking => "the ranks tied, and that slot needed the least preemption",
        Component::PreemptionRank => "PREEMPTION_RANK put that slot first",
        Component::Order => "the best slots tied in every rank, and the collector listed that one first",
        Component::Chance => "an expression that is not repeatable, such as random(), put that slot first",
    }
}

pub(super) fn evidence(matched: &MatchedJob, last_cycle: i64, page: &mut Page) {
    if let Some(timeout) = matched.wake_timeout.filter(|_| matched.is_idle) {
        page.line(format!(
            "If it is still offline {} after its first match, it is passed over.",
            count(timeout, "second")
        ));
    } else if matched.is_idle && matched.is_offline {
        page.line("Each cycle chooses afresh, so the same ranks pick the same machine until condor_rooster wakes it.");
    } else if matched.is_idle {
        page.line("Its schedd has not started it yet. If that lasts, SchedLog and the slot's StartLog tell why the claim fails.");
    }
    if let Some(subpool) = &matched.subpool {
        page.line(format!("The slot is in the subpool {subpool}, and was compared with the others in that."));
    }
    if let Some(victim) = &matched.preempted {
        page.line(format!("It preempts {victim}."));
    }
    if let Some(other) = matched.made_for {
        page.line(format!("The match was made for job {other}, and the schedd used it for this one."));
    }
    ranking(matched, last_cycle, page);
    if matched.is_offline && matched.wake_timeout.is_none() {
        page.paragraph("What would change it:");
        page.line("  - To try another machine after a failed wake-up, set NEGOTIATOR_WAKE_TIMEOUT.");
    } else if matched.overruled.is_some() {
        page.paragraph("What would change it:");
        page.line(
            "  - A job's Rank only orders slots that tie in NEGOTIATOR_PRE_JOB_RANK. Move the terms that should count",
        );
        page.line("    less than the job's wish to NEGOTIATOR_POST_JOB_RANK.");
    }
}

pub(super) fn ranking(matched: &MatchedJob, last_cycle: i64, page: &mut Page) {
    let when = match last_cycle - matched.matched_at {
        0 => "In the last cycle".into(),
        seconds => format!("{} before the last cycle,", count(seconds, "second")),
    };
    let slots = count(matched.candidates, if matched.free_slots_only { "free slot" } else { "slot" });
    page.paragraph(format!("{when} {slots} passed every test. The greatest wins, column by column:"));
    let preempts = matched.ranking.iter().any(|each| each.taken_by != MatchKind::Free);
    let heading = row([&"", &"SLOT", &"PRE-JOB RANK", &"JOB'S RANK", &"POST-JOB RANK", &"TAKEN", &"PREEMPTION RANK"]);
    let rows: Vec<_> = [heading].into_iter().chain(matched.ranking.iter().map(line)).collect();
    page.table(if preempts { "><>>><>" } else { "><>>>" }, &rows);

    if matched.decided_by.as_ref().is_some_and(|decision| decision.component == Component::Readiness) {
        page.paragraph(
            "NEGOTIATOR_PREFER_ONLINE puts awake machines before waking ones, and those before sleeping ones.",
        );
        page.line("NEGOTIATOR_WAKE_TIMEOUT puts machines that have failed to wake last.");
    }
    let decisive = matched.decided_by.as_ref().and_then(|decision| {
        let name = match decision.component {
            Component::PreJobRank => "NEGOTIATOR_PRE_JOB_RANK",
            Component::PostJobRank => "NEGOTIATOR_POST_JOB_RANK",
            Component::PreemptionRank => "PREEMPTION_RANK",
            _ => "Rank",
        };
        Some((name, decision.expression.as_ref()?))
    });
    if let Some((name, expression)) = decisive {
        page.paragraph(format!("First place was decided by {name} = {}", shortened(expression, 300)));
    }
    if let Some(Overruled { knob, expression, .. }) = &matched.overruled
        && decisive.is_none_or(|(name, _)| name != knob)
    {
        page.paragraph(format!("The job's Rank was overruled by {knob} = {}", shortened(expression, 300)));
    }
}

fn line(ranked: &Ranked) -> Vec<String> {
    let ranks = [ranked.pre_job_rank, ranked.job_rank, ranked.post_job_rank, ranked.preemption_rank];
    let [pre_job, job, post_job, preemption] = ranks.map(|rank| rank.map_or_else(|| "-".into(), score));
    let taken = match ranked.taken_by {
        MatchKind::Free => "free",
        MatchKind::RankPreemption => "by rank",
        MatchKind::PriorityPreemption => "by priority",
    };
    row([&ranked.place, &ranked.slot, &pre_job, &job, &post_job, &taken, &preemption])
}

/// A small difference can decide, so fractions keep their digits.
fn score(rank: f64) -> String {
    if rank.fract() == 0.0 { amount(rank) } else { (rank as f32).to_string() }
}
