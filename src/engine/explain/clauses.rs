//! Pairs of a job and a slot, put through both `Requirements` clause by clause.

use std::cmp::Reverse;

use classad::{Ad, Attribute, Context, Expr, Name, Reference, Value};
use foldhash::HashMap;

use super::operands::{Comparison, Pair, has_prefix};
use super::varying::Reads;
use super::{Blame, Clause, ClauseTable, NearMiss, Population, Seen, Side, TypeError};
use crate::matching::as_consumed;
use crate::pool::attributes::slot_ad;
use crate::pool::{Conjunct, IdVec, Refusal, conjuncts, id_type, sole_reference};

/// How many clauses are listed.
const MOST_LISTED: usize = 24;
const MOST_BLAMED: usize = 3;
const MOST_VALUES_COUNTED: usize = 200;
const MOST_VALUES_LISTED: usize = 4;

id_type! {
    /// A distinct clause, in the order in which they were first met.
    EntryId
}

/// Counts how pairs fare.
#[derive(Default)]
pub(super) struct ClauseCounter {
    entries: IdVec<EntryId, Entry>,
    by_text: HashMap<(Side, Name, String), EntryId>,
    /// For each pair, the entries that it failed.
    failures: Vec<Vec<EntryId>>,
}

/// The pairs whose slots the job picks out.
pub(super) struct Selected {
    /// Their places in the order in which they were added.
    pub pairs: Vec<usize>,
    /// The clauses that rule out the others.
    pub by: Vec<String>,
}

struct Entry {
    expr: Expr,
    clause: Clause,
    references: Vec<Reference>,
    comparison: Option<Comparison>,
    /// How far the nearest miss so far was from holding.
    gap: f64,
    values: Vec<CountedValue>,
}

/// An attribute that a clause read, and in how many of the pairs that failed it.
struct CountedValue {
    side: Side,
    attribute: Attribute,
    count: usize,
}

impl ClauseCounter {
    /// `is_unknown` tells the job's clauses that cannot be judged on this slot's ad; they pass.
    pub fn add(&mut self, job: &Ad, slot: &Ad, cx: &dyn Context, is_unknown: impl Fn(&Expr) -> bool) {
        let consumed = as_consumed(slot, job, cx);
        let pair = Pair { job: consumed.as_deref().unwrap_or(job), slot, cx };
        let mut failed = Vec::new();
        for side in [Side::Job, Side::Slot] {
            let mut met = Vec::new();
            for clause in conjuncts(pair.ad(side)) {
                let id = self.entry(side, clause, clause.expr.to_string(), &pair);
                if met.contains(&id) {
                    continue;
                }
                met.push(id);
                let entry = &mut self.entries[id];
                match pair.evaluate(&entry.expr, side) {
                    value if value.as_bool() == Some(true) => entry.clause.passed += 1,
                    _ if side == Side::Job && is_unknown(&entry.expr) => entry.clause.passed += 1,
                    value => {
                        entry.fail(&value, &pair);
                        failed.push(id);
                    }
                }
            }
        }
        if let Err(refusal) = &consumed
            && failed.is_empty()
        {
            let problem = match refusal {
                Refusal::TooLittleLeft(_) => "takes no more than is left",
                _ => "gives usable amounts",
            };
            let clause = Conjunct { attribute: &Name::new("Consumption..."), expr: &false.into() };
            let id = self.entry(Side::Slot, clause, problem.into(), &pair);
            self.entries[id].clause.failed += 1;
            failed.push(id);
        }
        self.failures.push(failed);
    }

    fn entry(&mut self, side: Side, clause: Conjunct<'_>, text: String, pair: &Pair<'_>) -> EntryId {
        let Conjunct { attribute, expr } = clause;
        *self.by_text.entry((side, attribute.clone(), text.clone())).or_insert_with(|| {
            self.entries.push_and_get_key(Entry {
                clause: Clause {
                    side,
                    attribute: attribute.to_string(),
                    text,
                    passed: 0,
                    failed: 0,
                    undefined: 0,
                    errors: 0,
                    left: 0,
                    missing: Vec::new(),
                    nearest: None,
                    type_error: None,
                    varies: Reads::of(pair, side, expr).varies(),
                    values: Vec::new(),
                },
                references: expr.references(),
                comparison: Comparison::of(expr, side, pair.ad(side)),
                gap: f64::INFINITY,
                values: Vec::new(),
                expr: expr.clone(),
            })
        })
    }

    /// The places of the pairs that failed no clause.
    pub fn passing(&self) -> Vec<usize> {
        (0..self.failures.len()).filter(|pair| self.failures[*pair].is_empty()).collect()
    }

    /// Narrows the pairs by the job's selecting clauses in turn, for as long as some are left. A clause that no slot at
    /// all passes is explanation enough, and then none is left out.
    pub fn selected(&self) -> Selected {
        let mut selected = Selected { pairs: (0..self.failures.len()).collect(), by: Vec::new() };
        let selecting = || self.entries.iter_enumerated().filter(|(_, entry)| entry.selects());
        if selecting().any(|(_, entry)| entry.clause.passed == 0) {
            return selected;
        }
        for (id, entry) in selecting() {
            let passes = |pair: &usize| !self.failures[*pair].contains(&id);
            let left: Vec<usize> = selected.pairs.iter().copied().filter(passes).collect();
            if (1..selected.pairs.len()).contains(&left.len()) {
                selected.pairs = left;
                selected.by.push(entry.clause.text.clone());
            }
        }
        selected
    }

    /// `None` if no pair failed.
    pub fn finish(self, over: Population) -> Option<ClauseTable> {
        if self.failures.iter().all(Vec::is_empty) {
            return None;
        }
        let entries = &self.entries;
        // The side that all pairs share goes first.
        let shared = if over == Population::Requests { Side::Slot } else { Side::Job };
        let order = |id: &EntryId| (entries[*id].clause.side != shared, *id);
        let mut stopped: IdVec<EntryId, usize> = entries.iter().map(|_| 0).collect();
        for first in self.failures.iter().filter_map(|failed| failed.iter().copied().min_by_key(order)) {
            stopped[first] += 1;
        }

        let mut ids: Vec<EntryId> = entries.keys().collect();
        ids.sort_by_key(order);
        let blamed = self.blamed(&ids);
        let mut listed = ids.clone();
        let is_blamed = |id: &EntryId| blamed.iter().any(|(each, _)| each == id);
        listed.sort_by_key(|id| (!is_blamed(id), Reverse(stopped[*id]), Reverse(entries[*id].clause.refused())));
        listed.truncate(MOST_LISTED);
        listed.sort_by_key(order);

        let total = self.failures.len();
        let mut clauses = Vec::new();
        let mut left = total;
        for id in &ids {
            left -= stopped[*id];
            if listed.contains(id) {
                clauses.push(Clause { left, values: entries[*id].commonest(), ..entries[*id].clause.clone() });
            }
        }
        let place = |id: EntryId| listed.iter().position(|each| *each == id);
        let blamed: Vec<Blame> =
            blamed.into_iter().filter_map(|(id, pairs)| Some(Blame { clause: place(id)?, pairs })).collect();
        let culprit = blamed.first().map(|blame| blame.clause);
        Some(ClauseTable { over, total, clauses, omitted: ids.len() - listed.len(), culprit, blamed })
    }

    /// The clauses that each fail for all pairs; without any, the few that account for the most. With each, its pairs.
    fn blamed(&self, in_order: &[EntryId]) -> Vec<(EntryId, usize)> {
        // A clause that may come true by itself is blamed only where no other fails.
        let lasting = |failed: &Vec<EntryId>| {
            let lasting: Vec<EntryId> = failed.iter().copied().filter(|id| !self.entries[*id].clause.varies).collect();
            if lasting.is_empty() { failed.clone() } else { lasting }
        };
        let mut failures: Vec<Vec<EntryId>> = self.failures.iter().map(lasting).collect();
        let total = failures.len();
        let mut blamed: Vec<(EntryId, usize)> = Vec::new();
        while blamed.len() < MOST_BLAMED {
            let mut counts: IdVec<EntryId, usize> = self.entries.iter().map(|_| 0).collect();
            for id in failures.iter().flatten() {
                counts[*id] += 1;
            }
            let is_new = |id: &&EntryId| {
                !blamed
                    .iter()
                    .any(|(known, _)| known == *id || self.entries[*known].is_same_request(&self.entries[**id]))
            };
            // An error is a mistake, however few it rules out. Of equals, one that compares two amounts tells the most.
            let weight = |id: &&EntryId| {
                let clause = &self.entries[**id].clause;
                let spares_some = counts[**id] < total;
                (spares_some, spares_some && clause.errors == 0, Reverse(counts[**id]), clause.nearest.is_none())
            };
            let Some(&id) = in_order.iter().filter(|id| counts[**id] > 0).filter(is_new).min_by_key(weight) else {
                break;
            };
            if counts[id] < total {
                if blamed.first().is_some_and(|(_, pairs)| *pairs == total) {
                    break;
                }
                failures.retain(|failed| !failed.contains(&id));
            }
            blamed.push((id, counts[id]));
        }
        blamed
    }
}

impl Entry {
    /// Whether it is a job's clause that says what kind of slot it wants, as opposed to how large a one, or when.
    fn selects(&self) -> bool {
        let is_size = |each: &Reference| {
            ["RequestCpus", "RequestMemory", "RequestDisk"].iter().any(|it| it.eq_ignore_ascii_case(each.name.as_str()))
        };
        self.clause.side == Side::Job && !self.clause.varies && !self.references.iter().any(is_size)
    }

    /// The job and the slot each test a request such as `RequestMemory`, and that is one reason, not two.
    fn is_same_request(&self, other: &Self) -> bool {
        let is_request = |each: &&Reference| has_prefix(each.name.as_str(), "Request");
        let tests_size = |entry: &Self| entry.clause.attribute.eq_ignore_ascii_case("WithinResourceLimits");
        (tests_size(self) || tests_size(other))
            && self
                .references
                .iter()
                .filter(is_request)
                .any(|own| other.references.iter().any(|it| it.name == own.name))
    }

    fn fail(&mut self, value: &Value, pair: &Pair<'_>) {
        if value.is_undefined() {
            if self.clause.undefined == 0 {
                self.clause.missing = pair.missing(&self.expr, self.clause.side);
            } else if !self.clause.missing.is_empty() {
                let missing = pair.missing(&self.expr, self.clause.side);
                self.clause.missing.retain(|each| missing.contains(each));
            }
            self.clause.undefined += 1;
            return;
        }
        if value.as_bool().is_none() {
            if self.clause.errors == 0 {
                self.clause.type_error = self.type_error(pair);
            }
            self.clause.errors += 1;
        } else {
            self.clause.failed += 1;
        }
        let compares_numbers = self.note_near_miss(pair);
        if !compares_numbers {
            self.note_values(pair);
        }
    }

    /// Keeps the miss if it is the nearest yet. Returns whether the clause compares two numbers at all.
    fn note_near_miss(&mut self, pair: &Pair<'_>) -> bool {
        let Some(Comparison { asked, offered, attribute }) = &self.comparison else { return false };
        let number = |expr| pair.evaluate(expr, self.clause.side).as_number().filter(|number| number.is_finite());
        let Some(asked) = number(asked) else { return false };
        let Some(offered) = number(offered) else { return false };
        let gap = (asked - offered).abs() / asked.abs().max(1.0);
        if gap < self.gap {
            let slot = slot_ad::NAME.string(pair.slot, pair.cx).unwrap_or_default();
            self.clause.nearest = Some(NearMiss { attribute: attribute.clone(), asked, offered, slot });
            self.gap = gap;
        }
        true
    }

    fn type_error(&self, pair: &Pair<'_>) -> Option<TypeError> {
        let side = self.clause.side;
        let (_, left, right) = self.expr.as_binary()?;
        let (number, string) = match (pair.evaluate(left, side), pair.evaluate(right, side)) {
            (Value::Integer(_) | Value::Real(_), Value::String(_)) => (left, right),
            (Value::String(_), Value::Integer(_) | Value::Real(_)) => (right, left),
            _ => return None,
        };
        let named = sole_reference(string).and_then(|each| pair.ad(pair.owner(&each, side)).get(&each.name));
        let value = named.filter(|each| each.is_constant() && !each.is_private()).map(|each| each.expr().to_string());
        Some(TypeError { number: number.to_string(), string: string.to_string(), value })
    }

    /// Only constants are shown: an expression could lead to something private.
    fn note_values(&mut self, pair: &Pair<'_>) {
        let side = self.clause.side;
        let reads_other = self.references.iter().any(|reference| pair.owner(reference, side) != side);
        for reference in &self.references {
            let owner = pair.owner(reference, side);
            let Some(attribute) = pair.ad(owner).get(&reference.name) else { continue };
            if (reads_other && owner == side) || attribute.is_private() || !attribute.is_constant() {
                continue;
            }
            match self.values.iter().position(|known| known.attribute.line() == attribute.line()) {
                Some(known) => self.values[known].count += 1,
                None if self.values.len() < MOST_VALUES_COUNTED => {
                    self.values.push(CountedValue { side: owner, attribute: attribute.clone(), count: 1 })
                }
                None => {}
            }
        }
    }

    fn commonest(&self) -> Vec<Seen> {
        let mut values: Vec<_> = self.values.iter().collect();
        values.sort_by_key(|value| Reverse(value.count));
        let seen = |value: &CountedValue| Seen {
            side: value.side,
            attribute: value.attribute.name().to_string(),
            value: value.attribute.expr().to_string(),
        };
        values.into_iter().take(MOST_VALUES_LISTED).map(seen).collect()
    }
}
