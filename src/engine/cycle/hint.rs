//! The short reason that `NEGOTIATOR_EXPLAIN_REJECTIONS` adds to a rejection, for users to see in `condor_q`.

use classad::{Context, Expr};

use crate::fairshare::Turn;
use crate::matching::{Bid, Budget, Matcher, Offer, as_consumed};
use crate::pool::Rejection;

/// The evaluations that one cycle may spend on naming clauses. Later rejections get a vaguer reason.
const EVALUATIONS: usize = 100_000;
const LONGEST_CLAUSE: usize = 120;

/// Words one cycle's rejections.
#[derive(Debug)]
pub(super) struct Hints {
    evaluations_left: usize,
}

impl Hints {
    pub fn new() -> Self {
        Self { evaluations_left: EVALUATIONS }
    }

    pub fn word(
        &mut self,
        rejection: &Rejection,
        (bid, budget): (&Bid<'_>, &Budget),
        (matcher, turn): (&Matcher<'_>, &Turn<'_>),
        cx: &dyn Context,
    ) -> Option<String> {
        if !rejection.concurrency_limits.is_empty() {
            let limit = matcher.limit_reached(bid)?;
            return Some(format!("{} of {} in use", limit.in_use, limit.maximum));
        }
        if rejection.submitter_limit || budget.rank_only {
            return Some(match turn.group().filter(|group| group.usage >= group.quota) {
                Some(group) => format!("group {} holds {} of its quota of {:.0}", group.name, group.usage, group.quota),
                None => format!("the submitter holds {}, and its share allows no more", turn.usage()),
            });
        }
        let found = self.among_free_slots(bid, matcher, cx);
        Some(found.unwrap_or_else(|| "no free slot fits the job".into()))
    }

    /// `None` once the evaluations are spent.
    fn among_free_slots(&mut self, bid: &Bid<'_>, matcher: &Matcher<'_>, cx: &dyn Context) -> Option<String> {
        self.evaluations_left = self.evaluations_left.checked_sub(matcher.slots_left() / 64 + 1)?;
        let mut left: Vec<&Offer> = matcher.free().collect();
        if left.is_empty() {
            return Some("no slot is free".into());
        }
        for clause in bid.ad().get("Requirements")?.expr().conjuncts() {
            self.evaluations_left = self.evaluations_left.checked_sub(left.len())?;
            left.retain(|offer| {
                let consumed = offer.has_consumption_policy().then(|| as_consumed(offer.ad(), bid.ad(), cx).ok());
                let job = consumed.as_ref().and_then(Option::as_deref).unwrap_or(bid.ad());
                classad::evaluate(clause, job, Some(offer.ad()), cx).as_bool() == Some(true)
            });
            if left.is_empty() {
                return Some(format!("no free slot is left after {}", quoted(clause)));
            }
        }
        Some("the free slots that suit the job do not accept it".into())
    }
}

/// A reason may hold no `|`.
fn quoted(clause: &Expr) -> String {
    let text = clause.to_string().replace("||", "or");
    match text.char_indices().nth(LONGEST_CLAUSE) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}
