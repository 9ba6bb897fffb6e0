//! What lies behind each difference.
//!
//! Some of stock's choices are wrong by our rules, even after all of its earlier ones: those are causes. The other
//! differences are in who got a turn, or how long a one. They follow from the causes if there are any.

use super::Class;
use super::logs::StockCycle;
use super::movement::Movement;
use super::pairing::{Jobs, Pairing, Unpaired};
use super::retrace::{Choice, Rival, retrace};
use engine::cycle::{DecisionId, Record};
use engine::matching::{Key, MatchKind};
use engine::pool::Refusal;

/// A class, and the evidence for it.
type Verdict = (Class, String);

/// The matches of both negotiators.
pub(super) struct Sides {
    /// Our cycle.
    pub record: Record,
    pub stock: Vec<Pairing>,
    pub ours: Vec<Pairing>,
    /// The record's decision for each of ours.
    pub decisions: Vec<DecisionId>,
}

impl Sides {
    pub fn new(record: Record, stock: &StockCycle, jobs: &Jobs<'_>) -> Self {
        let stock = stock.matches.iter().map(|made| jobs.stocks(made, &record)).collect();
        let (ours, decisions) = jobs.ours(&record).into_iter().unzip();
        Self { record, stock, ours, decisions }
    }

    /// Stock's match and ours.
    pub fn both(&self, unpaired: Unpaired) -> (Option<&Pairing>, Option<&Pairing>) {
        (unpaired.stock.map(|place| &self.stock[place]), unpaired.ours.map(|place| &self.ours[place]))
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
    let places: Vec<usize> = left.iter().filter_map(|each| each.stock).collect();
    let mut choices = retrace(sides, &places).into_iter();
    let (mut causes, mut worst) = (Vec::new(), None);
    for each in left {
        let cause = match each.stock.and_then(|place| Some((place, choices.next()?))) {
            Some((place, choice)) => classifier.of_stocks(place, choice, worst.is_some()),
            None => each.ours.and_then(|place| classifier.of_ours(&sides.ours[place])),
        };
        worst = worst.max(cause.as_ref().map(|(class, _)| *class));
        causes.push(cause);
    }
    left.iter().zip(causes).map(|(each, cause)| cause.unwrap_or_else(|| classifier.of_turns(*each, worst))).collect()
}

impl Classifier<'_> {
    /// If stock's match at `place` is a cause.
    fn of_stocks(&self, place: usize, choice: Choice, follows_cause: bool) -> Option<Verdict> {
        let made = &self.sides.stock[place];
        if made.autocluster.is_none() {
            return Some((Class::Moved, "the job was not waiting when we looked".into()));
        }
        let moved = |slot: &str| self.movement.of_slot(slot, &made.request).map(|change| (Class::Moved, change));
        let cached = self.served_from_one_list(place);
        let was_used = |slot: &str| cached.iter().any(|earlier| earlier.slot == slot);
        let stale = (Class::Cache, "stock went on with the list that it made for an earlier job".to_owned());
        let wrong = |reason: String| (Class::Disagreement, reason);
        Some(match choice {
            Choice::Sound => return None,
            Choice::Unlisted => moved(&made.slot).unwrap_or_else(|| wrong("we would not offer the slot at all".into())),
            Choice::Refused(_) if let Some(verdict) = moved(&made.slot) => verdict,
            Choice::Refused(Refusal::PreemptionRequirements) if !cached.is_empty() => stale,
            Choice::Refused(_) if was_used(&made.slot) => stale,
            Choice::Refused(refusal) => {
                let counts_on_others =
                    matches!(refusal, Refusal::ConcurrencyLimit(_) | Refusal::PreemptionRequirements);
                let elsewhere =
                    || self.movement.of_pool().filter(|_| counts_on_others).map(|change| (Class::Moved, change));
                elsewhere().unwrap_or_else(|| wrong(format!("we would refuse the slot: {}", in_words(&refusal))))
            }
            Choice::Outranked(rival) => match outranking(&rival) {
                None => (Class::Tie, format!("{} ranks the same", rival.slot)),
                Some(_) if was_used(&made.slot) || was_used(&rival.slot) || rival.reads_usage && !cached.is_empty() => {
                    stale
                }
                Some(_) if rival.is_dearer && follows_cause => return None,
                Some(reason) => moved(&made.slot).or_else(|| moved(&rival.slot)).unwrap_or_else(|| wrong(reason)),
            },
        })
    }

    /// If a match that only we made is a cause.
    fn of_ours(&self, made: &Pairing) -> Option<Verdict> {
        let change = self.movement.of_slot(&made.slot, &made.request).or_else(|| self.movement.of_autocluster(made));
        change.map(|change| (Class::Moved, change))
    }

    fn of_turns(&self, unpaired: Unpaired, worst_cause: Option<Class>) -> Verdict {
        let (stock, ours) = self.sides.both(unpaired);
        if self.was_cut_short && worst_cause != Some(Class::Disagreement) {
            return (Class::CutShort, "stock's log shows a time limit, a failed schedd or a missing claim id".into());
        }
        if let Some(class) = worst_cause {
            return (class, "it follows from the other differences".into());
        }
        if self.caches && stock.is_none() && ours.is_some_and(|made| made.preempts || self.is_reusable(made)) {
            return (Class::Cache, "a cached list gives fewer preemptions, and each slot only once".into());
        }
        if let Some(change) = self.movement.of_pool() {
            return (Class::Moved, change);
        }
        let submitter = stock.or(ours).map(|made| &made.submitter);
        let count = |matches: &[Pairing]| matches.iter().filter(|made| Some(&made.submitter) == submitter).count();
        let reason = match (count(&self.sides.stock), count(&self.sides.ours)) {
            (stock, ours) if stock == ours => "submitters or requests were served in another order".into(),
            (stock, ours) => format!("the submitter's matches number {stock} in stock's cycle and {ours} in ours"),
        };
        (Class::Disagreement, reason)
    }

    /// The matches just before `place` for which stock would have used the same cached list.
    fn served_from_one_list(&self, place: usize) -> &[Pairing] {
        let (earlier, autocluster) = (&self.sides.stock[..place], self.sides.stock[place].autocluster);
        let run = earlier.iter().rev().take_while(|made| self.caches && made.autocluster == autocluster).count();
        &earlier[place - run..]
    }

    fn is_reusable(&self, made: &Pairing) -> bool {
        self.movement.slot_before(&made.slot).is_some_and(|slot| slot.wants_reevaluation())
    }
}

/// The first part of the key in which the rival is better; `None` for a tie.
fn outranking(rival: &Rival) -> Option<String> {
    let [stocks, ours] = rival.keys.map(|key| {
        let ranks = [key.pre_job_rank(), key.job_rank(), key.post_job_rank(), key.preemption_rank()];
        let [pre_job, job, post_job, preemption] =
            ranks.map(|rank| rank.map_or("none".into(), |rank| rank.to_string()));
        [pre_job, job, post_job, taking(&key).into(), preemption]
    });
    let names = [
        "NEGOTIATOR_PRE_JOB_RANK",
        "the job's Rank",
        "NEGOTIATOR_POST_JOB_RANK",
        "the way of taking it",
        "PREEMPTION_RANK",
    ];
    let part = (0..names.len()).find(|part| stocks[*part] != ours[*part])?;
    Some(format!("{} is {} for stock's slot and {} for {}", names[part], stocks[part], ours[part], rival.slot))
}

fn taking(key: &Key) -> &'static str {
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
