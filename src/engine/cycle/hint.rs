//! The short reason that `NEGOTIATOR_EXPLAIN_REJECTIONS` adds to a rejection, for users to see in `condor_q`.

use classad::{Context, Expr};

use crate::fairshare::{Accounts, Stop};
use crate::matching::{ListedSlot, Matcher, PreparedRequest, as_consumed};
use crate::pool::attributes::job_ad;
use crate::words::{LONGEST_QUOTE, shortened};

/// The evaluations that one cycle may spend on naming clauses. Later rejections get a vaguer reason.
const MOST_EVALUATIONS: usize = 100_000;
/// Looking at this many slots to see whether they are free costs about as much as an evaluation.
const SLOTS_PER_EVALUATION: usize = 64;

pub(super) fn for_concurrency_limit(request: &PreparedRequest<'_>, matcher: &Matcher<'_>) -> Option<String> {
    let limit = matcher.concurrency_limit_reached(request)?;
    Some(format!("{} of {} in use", limit.in_use, limit.maximum))
}

pub(super) fn for_stop(stop: Stop, accounts: &Accounts) -> Option<String> {
    match stop {
        Stop::GroupQuota { group, cap, usage } => {
            let name = &accounts.settings().groups.get(group).name;
            Some(format!("group {name} holds {usage} of its quota of {cap:.0}"))
        }
        Stop::Share { usage } => Some(format!("the submitter holds {usage}, and its share allows no more")),
        _ => None,
    }
}

/// Names the clauses that stop one cycle's rejected requests.
#[derive(Debug, Default)]
pub(super) struct Hints {
    evaluations: usize,
}

impl Hints {
    pub fn for_free_slots(&mut self, request: &PreparedRequest<'_>, matcher: &Matcher<'_>, cx: &dyn Context) -> String {
        self.last_clause(request, matcher, cx).unwrap_or_else(|| "no free slot fits the job".into())
    }

    /// Names the clause of the job's `Requirements` after which no free slot is left. `None` once the evaluations
    /// are spent.
    fn last_clause(
        &mut self,
        request: &PreparedRequest<'_>,
        matcher: &Matcher<'_>,
        cx: &dyn Context,
    ) -> Option<String> {
        if !self.try_spend(matcher.slots_left() / SLOTS_PER_EVALUATION + 1) {
            return None;
        }
        let mut left: Vec<&ListedSlot> = matcher.free_slots().collect();
        if left.is_empty() {
            return Some("no slot is free".into());
        }
        for clause in job_ad::REQUIREMENTS.expr(request.ad())?.conjuncts() {
            if !self.try_spend(left.len()) {
                return None;
            }
            left.retain(|listed| {
                let consumed = listed.has_consumption_policy().then(|| as_consumed(listed.ad(), request.ad(), cx).ok());
                let job = consumed.as_ref().and_then(Option::as_deref).unwrap_or(request.ad());
                classad::evaluate(clause, job, Some(listed.ad()), cx).as_bool() == Some(true)
            });
            if left.is_empty() {
                return Some(format!("no free slot is left after {}", quoted(clause)));
            }
        }
        Some("the free slots that suit the job do not accept it".into())
    }

    /// Counts these evaluations, unless they are more than the cycle has left.
    fn try_spend(&mut self, evaluations: usize) -> bool {
        let can_afford = self.evaluations + evaluations <= MOST_EVALUATIONS;
        if can_afford {
            self.evaluations += evaluations;
        }
        can_afford
    }
}

/// A clause as text. A schedd cuts a reason at the first `|`, so `||` is spelt out.
fn quoted(clause: &Expr) -> String {
    shortened(&clause.to_string().replace("||", "or"), LONGEST_QUOTE)
}
