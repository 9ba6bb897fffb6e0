//! Pairs of a job and a slot, put through both `Requirements` clause by clause.

use std::cmp::Reverse;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use classad::{Ad, Attribute, Context, Expr, Name, Reference, Scope, Value};
use foldhash::HashMap;

use super::operands::{Comparison, Pair, sole_reference};
use super::{Clause, ClauseTable, NearMiss, Population, Seen, Side};
use crate::matching::as_consumed;
use crate::pool::attributes::slot_ad;
use crate::pool::{IdVec, Refusal, id_type};

/// How many clauses are listed.
const MOST_LISTED: usize = 24;
/// How many attributes of one ad are opened, as `Start` is in `Requirements = Start && ...`.
const MOST_OPENED: usize = 16;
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
    /// The operands of each attribute met so far.
    operands: HashMap<(Side, SameLine), Operands>,
    /// For each pair that failed, the entries that it failed.
    failures: Vec<Vec<EntryId>>,
    total: usize,
}

/// An attribute that is equal to those with the same text.
struct SameLine(Attribute);

impl PartialEq for SameLine {
    fn eq(&self, other: &Self) -> bool {
        Attribute::same(&self.0, &other.0) || self.0.line() == other.0.line()
    }
}

impl Eq for SameLine {}

impl Hash for SameLine {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.line().hash(state);
    }
}

type Operands = Rc<[Operand]>;

struct Operand {
    entry: EntryId,
    /// The name, if the operand is nothing but a name that may be the ad's own.
    opens: Option<Name>,
}

struct Entry {
    expr: Expr,
    clause: Clause,
    references: Vec<Reference>,
    comparison: Option<Comparison>,
    /// That of the nearest miss so far.
    distance: Distance,
    values: Vec<CountedValue>,
}

/// How far a comparison was from holding. Less is nearer, and fields compare in this order.
#[derive(PartialEq, PartialOrd)]
struct Distance {
    failed_earlier_clause: bool,
    relative_gap: f64,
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
            for id in self.clauses(side, pair.ad(side)) {
                let entry = &mut self.entries[id];
                match pair.evaluate(&entry.expr, side) {
                    value if value.as_bool() == Some(true) => entry.clause.passed += 1,
                    _ if side == Side::Job && is_unknown(&entry.expr) => entry.clause.passed += 1,
                    value => {
                        entry.fail(&value, &pair, !failed.is_empty());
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
            let id = self.entry(Side::Slot, &Name::new("Consumption..."), &false.into(), problem.into(), slot);
            self.entries[id].clause.failed += 1;
            failed.push(id);
        }
        self.total += 1;
        if !failed.is_empty() {
            self.failures.push(failed);
        }
    }

    /// The entries of an ad's clauses, in the order written.
    fn clauses(&mut self, side: Side, ad: &Ad) -> Vec<EntryId> {
        let absent = || Attribute::new(slot_ad::REQUIREMENTS.name(), Value::Undefined);
        let requirements = slot_ad::REQUIREMENTS.get(ad).cloned().unwrap_or_else(absent);
        let mut found = Vec::new();
        let mut opened = Vec::new();
        self.open(side, ad, &requirements, &mut opened, &mut found);
        found
    }

    fn open(&mut self, side: Side, ad: &Ad, attribute: &Attribute, opened: &mut Vec<Name>, found: &mut Vec<EntryId>) {
        opened.push(attribute.name().clone());
        for operand in self.operands(side, ad, attribute).iter() {
            let may_open = |name: &&Name| opened.len() < MOST_OPENED && !opened.contains(name);
            match operand.opens.as_ref().filter(may_open).and_then(|name| ad.get(name)) {
                Some(inner) if !inner.is_private() => self.open(side, ad, inner, opened, found),
                _ if found.contains(&operand.entry) => {}
                _ => found.push(operand.entry),
            }
        }
    }

    fn operands(&mut self, side: Side, ad: &Ad, attribute: &Attribute) -> Operands {
        let key = (side, SameLine(attribute.clone()));
        if let Some(known) = self.operands.get(&key) {
            return Rc::clone(known);
        }
        let telling = attribute.expr().conjuncts().into_iter().filter(|expr| expr.as_literal() != Some(&true.into()));
        let operands: Operands = telling
            .map(|expr| Operand {
                entry: self.entry(side, attribute.name(), expr, expr.to_string(), ad),
                opens: sole_reference(expr).filter(|each| each.scope != Scope::Target).map(|each| each.name),
            })
            .collect();
        self.operands.insert(key, Rc::clone(&operands));
        operands
    }

    fn entry(&mut self, side: Side, attribute: &Name, expr: &Expr, text: String, ad: &Ad) -> EntryId {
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
                    values: Vec::new(),
                },
                references: expr.references(),
                comparison: Comparison::of(expr, side, ad),
                distance: Distance { failed_earlier_clause: true, relative_gap: f64::INFINITY },
                values: Vec::new(),
                expr: expr.clone(),
            })
        })
    }

    /// `None` if no pair failed.
    pub fn finish(self, over: Population) -> Option<ClauseTable> {
        let Self { entries, failures, total, .. } = self;
        if failures.is_empty() {
            return None;
        }
        // The side that all pairs share goes first.
        let shared = if over == Population::Requests { Side::Slot } else { Side::Job };
        let order = |id: &EntryId| (entries[*id].clause.side != shared, *id);
        let mut stopped: IdVec<EntryId, usize> = entries.iter().map(|_| 0).collect();
        for first in failures.iter().filter_map(|failed| failed.iter().copied().min_by_key(order)) {
            stopped[first] += 1;
        }

        let mut ids: Vec<EntryId> = entries.keys().filter(|id| entries[*id].tested() > 0).collect();
        ids.sort_by_key(order);
        let refuses_all = |id: EntryId| entries[id].clause.passed == 0 && entries[id].tested() == total;
        // Of those that refuse all, one that compares two amounts tells the most.
        let blame = |id: &EntryId| {
            let has_amounts = refuses_all(*id) && entries[*id].clause.nearest.is_some();
            (!refuses_all(*id), !has_amounts, Reverse(stopped[*id]))
        };
        let culprit = ids.iter().copied().min_by_key(blame);
        let mut listed = ids.clone();
        listed.sort_by_key(|id| (Some(*id) != culprit, Reverse(stopped[*id])));
        listed.truncate(MOST_LISTED);

        let mut table =
            ClauseTable { over, total, clauses: Vec::new(), omitted: ids.len() - listed.len(), culprit: None };
        let mut left = total;
        for id in ids {
            left -= stopped[id];
            if listed.contains(&id) {
                if Some(id) == culprit {
                    table.culprit = Some(table.clauses.len());
                }
                table.clauses.push(Clause { left, values: entries[id].commonest(), ..entries[id].clause.clone() });
            }
        }
        Some(table)
    }
}

impl Entry {
    fn tested(&self) -> usize {
        let Clause { passed, failed, undefined, errors, .. } = self.clause;
        passed + failed + undefined + errors
    }

    fn fail(&mut self, value: &Value, pair: &Pair<'_>, failed_before: bool) {
        if value.is_undefined() {
            if self.clause.undefined == 0 {
                self.clause.missing = pair.missing(&self.expr, self.clause.side);
            }
            self.clause.undefined += 1;
            return;
        }
        if value.as_bool().is_none() {
            self.clause.errors += 1;
        } else {
            self.clause.failed += 1;
        }
        let compares_numbers = self.note_near_miss(pair, failed_before);
        if !compares_numbers {
            self.note_values(pair);
        }
    }

    /// Keeps the miss if it is the nearest yet. Returns whether the clause compares two numbers at all.
    fn note_near_miss(&mut self, pair: &Pair<'_>, failed_before: bool) -> bool {
        let Some(Comparison { asked, offered, attribute }) = &self.comparison else { return false };
        let number = |expr| pair.evaluate(expr, self.clause.side).as_number().filter(|number| number.is_finite());
        let Some(asked) = number(asked) else { return false };
        let Some(offered) = number(offered) else { return false };
        let relative_gap = (asked - offered).abs() / asked.abs().max(1.0);
        let distance = Distance { failed_earlier_clause: failed_before, relative_gap };
        if distance < self.distance {
            let slot = slot_ad::NAME.string(pair.slot, pair.cx).unwrap_or_default();
            self.clause.nearest = Some(NearMiss { attribute: attribute.clone(), asked, offered, slot });
            self.distance = distance;
        }
        true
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
