//! What lies behind each difference.
//!
//! Some of stock's choices are wrong by our rules, even after all of its earlier ones: those are causes. The other
//! differences are in who got a turn, or how long a one. They follow from the causes if there are any.

use super::Class;
use super::logs::StockCycle;
use super::movement::Movement;
use super::pairing::{ComparedMatch, IdleJobs, Unpaired};
use super::retrace::{BetterSlot, Choice, retrace};
use engine::cycle::{DecisionId, Record};
use engine::matching::{Key, MatchKind};
use engine::pool::Refusal;

/// What lies behind a difference.
pub(super) struct Verdict {
    pub class: Class,
    /// The evidence, in words.
    pub reason: String,
}

impl Verdict {
    pub fn new(class: Class, reason: impl Into<String>) -> Self {
        Self { class, reason: reason.into() }
    }
}

/// The matches of both negotiators.
pub(super) struct Sides {
    /// Our cycle.
    pub record: Record,
    pub stock: Vec<ComparedMatch>,
    pub ours: Vec<ComparedMatch>,
    /// The record's decision for each of ours.
    pub decisions: Vec<DecisionId>,
}

impl Sides {
    pub fn new(record: Record, stock: &StockCycle, jobs: &IdleJobs<'_>) -> Self {
        let stock = stock.matches.iter().map(|made| jobs.stocks(made, &record)).collect();
        let (ours, decisions) = jobs.ours(&record).into_iter().unzip();
        Self { record, stock, ours, decisions }
    }

    /// Stock's match and ours.
    pub fn both(&self, unpaired: Unpaired) -> (Option<&ComparedMatch>, Option<&ComparedMatch>) {
        (unpaired.stock.map(|position| &self.stock[position]), unpaired.ours.map(|position| &self.ours[position]))
    }
}

struct Classifier<'a> {
    sides: &'a Sides,
    movement: &'a Movement<'a>,
    was_cut_short: bool,
    /// `NEGOTIATOR_MATCHLIST_CACHING`.
    caches: bool,
}

/// A verdict for each of `left`.
pub(super) fn classify(
    sides: &Sides,
    left: &[Unpaired],
    movement: &Movement<'_>,
    stock: &StockCycle,
    caches: bool,
) -> Vec<Verdict> {
    let classifier = Classifier { sides, movement, was_cut_short: stock.was_cut_short, caches };
    let positions: Vec<usize> = left.iter().filter_map(|each| each.stock).collect();
    let mut choices = retrace(sides, &positions).into_iter();
    let mut causes = Vec::new();
    let mut worst_cause = None;
    for each in left {
        let cause = match each.stock.and_then(|position| Some((position, choices.next()?))) {
            Some((position, choice)) => classifier.of_stocks(position, choice, worst_cause.is_some()),
            None => each.ours.and_then(|position| classifier.of_ours(&sides.ours[position])),
        };
        worst_cause = worst_cause.max(cause.as_ref().map(|verdict| verdict.class));
        causes.push(cause);
    }
    left.iter()
        .zip(causes)
        .map(|(each, cause)| cause.unwrap_or_else(|| classifier.of_turns(*each, worst_cause)))
        .collect()
}

impl Classifier<'_> {
    /// If stock's match at `position` is a cause.
    fn of_stocks(&self, position: usize, choice: Choice, follows_cause: bool) -> Option<Verdict> {
        let made = &self.sides.stock[position];
        if made.autocluster.is_none() {
            return Some(Verdict::new(Class::Moved, "the job was not waiting when we looked"));
        }
        let moved =
            |slot: &str| self.movement.of_slot(slot, &made.request).map(|change| Verdict::new(Class::Moved, change));
        let cached = self.served_from_one_list(position);
        let was_used = |slot: &str| cached.iter().any(|earlier| earlier.slot == slot);
        let from_cache = Verdict::new(Class::Cache, "stock went on with the list that it made for an earlier job");
        let disagreement = |reason: String| Verdict::new(Class::Disagreement, reason);
        Some(match choice {
            Choice::Sound => return None,
            Choice::Unlisted => {
                moved(&made.slot).unwrap_or_else(|| disagreement("we would not offer the slot at all".into()))
            }
            Choice::Refused(_) if let Some(verdict) = moved(&made.slot) => verdict,
            Choice::Refused(Refusal::PreemptionRequirements) if !cached.is_empty() => from_cache,
            Choice::Refused(_) if was_used(&made.slot) => from_cache,
            Choice::Refused(refusal) => {
                let depends_on_other_slots =
                    matches!(refusal, Refusal::ConcurrencyLimit(_) | Refusal::PreemptionRequirements);
                let elsewhere = || {
                    self.movement
                        .of_pool()
                        .filter(|_| depends_on_other_slots)
                        .map(|change| Verdict::new(Class::Moved, change))
                };
                elsewhere().unwrap_or_else(|| disagreement(format!("we would refuse the slot: {}", in_words(&refusal))))
            }
            Choice::Outranked(better) => match deciding_rank(&better) {
                None => Verdict::new(Class::Tie, format!("{} ranks the same", better.slot)),
                Some(_)
                    if was_used(&made.slot) || was_used(&better.slot) || better.reads_usage && !cached.is_empty() =>
                {
                    from_cache
                }
                Some(_) if better.costs_more && follows_cause => return None,
                Some(reason) => {
                    moved(&made.slot).or_else(|| moved(&better.slot)).unwrap_or_else(|| disagreement(reason))
                }
            },
        })
    }

    /// If a match that only we made is a cause.
    fn of_ours(&self, made: &ComparedMatch) -> Option<Verdict> {
        let change = self.movement.of_slot(&made.slot, &made.request).or_else(|| self.movement.of_autocluster(made));
        change.map(|change| Verdict::new(Class::Moved, change))
    }

    fn of_turns(&self, unpaired: Unpaired, worst_cause: Option<Class>) -> Verdict {
        let (stock, ours) = self.sides.both(unpaired);
        if self.was_cut_short && worst_cause != Some(Class::Disagreement) {
            return Verdict::new(
                Class::CutShort,
                "stock's log shows a time limit, a failed schedd or a missing claim id",
            );
        }
        if let Some(class) = worst_cause {
            return Verdict::new(class, "it follows from the other differences");
        }
        if self.caches && stock.is_none() && ours.is_some_and(|made| made.preempts || self.is_reusable(made)) {
            return Verdict::new(Class::Cache, "a cached list gives fewer preemptions, and each slot only once");
        }
        if let Some(change) = self.movement.of_pool() {
            return Verdict::new(Class::Moved, change);
        }
        let submitter = stock.or(ours).map(|made| &made.submitter);
        let count =
            |matches: &[ComparedMatch]| matches.iter().filter(|made| Some(&made.submitter) == submitter).count();
        let reason = match (count(&self.sides.stock), count(&self.sides.ours)) {
            (stock, ours) if stock == ours => "submitters or requests were served in another order".into(),
            (stock, ours) => format!("the submitter's matches number {stock} in stock's cycle and {ours} in ours"),
        };
        Verdict::new(Class::Disagreement, reason)
    }

    /// The matches just before `position` for which stock would have used the same cached list.
    fn served_from_one_list(&self, position: usize) -> &[ComparedMatch] {
        let earlier = &self.sides.stock[..position];
        let autocluster = &self.sides.stock[position].autocluster;
        let run = earlier.iter().rev().take_while(|made| self.caches && made.autocluster == *autocluster).count();
        &earlier[position - run..]
    }

    fn is_reusable(&self, made: &ComparedMatch) -> bool {
        self.movement.slot_before(&made.slot).is_some_and(|slot| slot.wants_reevaluation())
    }
}

/// The first part of the key in which the other slot is better; `None` for a tie.
fn deciding_rank(better: &BetterSlot) -> Option<String> {
    let [stocks, ours] = better.keys.map(|key| {
        let ranks = [key.pre_job_rank(), key.job_rank(), key.post_job_rank(), key.preemption_rank()];
        let [pre_job, job, post_job, preemption] =
            ranks.map(|rank| rank.map_or("none".into(), |rank| rank.to_string()));
        [pre_job, job, post_job, preemption_kind(&key).into(), preemption]
    });
    let names = [
        "NEGOTIATOR_PRE_JOB_RANK",
        "the job's Rank",
        "NEGOTIATOR_POST_JOB_RANK",
        "the way of taking it",
        "PREEMPTION_RANK",
    ];
    let part = (0..names.len()).find(|part| stocks[*part] != ours[*part])?;
    Some(format!("{} is {} for stock's slot and {} for {}", names[part], stocks[part], ours[part], better.slot))
}

fn preemption_kind(key: &Key) -> &'static str {
    match key.kind() {
        MatchKind::Free => "no preemption",
        MatchKind::RankPreemption => "rank preemption",
        MatchKind::PriorityPreemption => "priority preemption",
    }
}

fn in_words(refusal: &Refusal) -> String {
    match refusal {
        Refusal::JobRequirements | Refusal::SlotRequirements | Refusal::TooLittleLeft(_) => {
            "the Requirements do not hold, or too little is left".into()
        }
        Refusal::PreemptionRequirements => "PREEMPTION_REQUIREMENTS is not true".into(),
        Refusal::ConcurrencyLimit(limit) => format!("the concurrency limit {} is reached", limit.name),
        Refusal::OwnJob | Refusal::RanksLower => "its job may not be preempted by this one".into(),
        Refusal::BadConsumption(_) => "its consumption policy gives no usable amounts".into(),
        _ => "it is not open to this submitter".into(),
    }
}
