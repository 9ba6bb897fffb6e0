//! Pairs of a job and a slot, put through both `Requirements` clause by clause.

use std::cmp::Reverse;
use std::rc::Rc;

use classad::{Ad, Attribute, Context, Expr, Name, Reference, Scope, Value};
use foldhash::HashMap;

use super::operands::{Comparison, Pair, sole_reference};
use super::{Clause, Funnel, NearMiss, Population, Seen, Side};
use crate::matching::as_consumed;

/// How many clauses are listed.
const MOST_LISTED: usize = 24;
/// How many attributes of one ad are opened, as `Start` is in `Requirements = Start && ...`.
const MOST_OPENED: usize = 16;
const MOST_VALUES_COUNTED: usize = 200;
const MOST_VALUES_LISTED: usize = 4;

/// Counts how pairs fare.
#[derive(Default)]
pub(super) struct Sieve {
    entries: Vec<Entry>,
    by_text: HashMap<(Side, Name, String), usize>,
    /// The operands of each attribute met so far, by its address, which holding it keeps unique.
    operands: HashMap<(Side, usize), (Attribute, Operands)>,
    /// For each pair that failed, the entries that it failed.
    failures: Vec<Vec<usize>>,
    total: usize,
}

type Operands = Rc<[Operand]>;

struct Operand {
    entry: usize,
    /// The name, if the operand is nothing but a name that may be the ad's own.
    opens: Option<Name>,
}

struct Entry {
    expr: Expr,
    clause: Clause,
    references: Vec<Reference>,
    comparison: Option<Comparison>,
    /// What decides between near misses: whether an earlier clause failed too, and the relative gap.
    distance: (bool, f64),
    values: Vec<(Side, Attribute, usize)>,
}

impl Sieve {
    /// `is_unknown` tells the job's clauses that cannot be judged on this slot's ad; they pass.
    pub fn add(&mut self, job: &Ad, slot: &Ad, cx: &dyn Context, is_unknown: impl Fn(&Expr) -> bool) {
        let consumed = as_consumed(slot, job, cx);
        let pair = Pair { job: consumed.as_deref().unwrap_or(job), slot, cx };
        let mut failed = Vec::new();
        for side in [Side::Job, Side::Slot] {
            for place in self.clauses(side, pair.ad(side)) {
                let entry = &mut self.entries[place];
                match pair.evaluate(&entry.expr, side) {
                    value if value.as_bool() == Some(true) => entry.clause.passed += 1,
                    _ if side == Side::Job && is_unknown(&entry.expr) => entry.clause.passed += 1,
                    value => {
                        entry.fail(&value, &pair, !failed.is_empty());
                        failed.push(place);
                    }
                }
            }
        }
        if let (Err(flaw), true) = (&consumed, failed.is_empty()) {
            let problem = if flaw.is_some() { "gives usable amounts" } else { "takes no more than is left" };
            let place = self.entry(Side::Slot, &Name::new("Consumption..."), &false.into(), problem.into(), slot);
            self.entries[place].clause.failed += 1;
            failed.push(place);
        }
        self.total += 1;
        self.failures.extend((!failed.is_empty()).then_some(failed));
    }

    /// The entries of an ad's clauses, in the order written.
    fn clauses(&mut self, side: Side, ad: &Ad) -> Vec<usize> {
        let absent = || Attribute::new("Requirements", Value::Undefined);
        let requirements = ad.get("Requirements").cloned().unwrap_or_else(absent);
        let (mut found, mut opened) = (Vec::new(), Vec::new());
        self.open(side, ad, &requirements, &mut opened, &mut found);
        found
    }

    fn open(&mut self, side: Side, ad: &Ad, attribute: &Attribute, opened: &mut Vec<Name>, found: &mut Vec<usize>) {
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
        if let Some((_, known)) = self.operands.get(&(side, attribute.address())) {
            return Rc::clone(known);
        }
        let telling = attribute.expr().conjuncts().into_iter().filter(|expr| expr.as_literal() != Some(&true.into()));
        let operands: Operands = telling
            .map(|expr| Operand {
                entry: self.entry(side, attribute.name(), expr, expr.to_string(), ad),
                opens: sole_reference(expr).filter(|each| each.scope != Scope::Target).map(|each| each.name),
            })
            .collect();
        self.operands.insert((side, attribute.address()), (attribute.clone(), Rc::clone(&operands)));
        operands
    }

    fn entry(&mut self, side: Side, attribute: &Name, expr: &Expr, text: String, ad: &Ad) -> usize {
        *self.by_text.entry((side, attribute.clone(), text.clone())).or_insert_with(|| {
            let (missing, nearest, values, attribute) = (Vec::new(), None, Vec::new(), attribute.to_string());
            let [passed, failed, undefined, errors, left] = [0; 5];
            self.entries.push(Entry {
                clause: Clause {
                    side,
                    attribute,
                    text,
                    passed,
                    failed,
                    undefined,
                    errors,
                    left,
                    missing,
                    nearest,
                    values,
                },
                references: expr.references(),
                comparison: Comparison::of(expr, side, ad),
                distance: (true, f64::INFINITY),
                values: Vec::new(),
                expr: expr.clone(),
            });
            self.entries.len() - 1
        })
    }

    /// `None` if no pair failed.
    pub fn finish(self, over: Population) -> Option<Funnel> {
        let Self { entries, failures, total, .. } = self;
        failures.first()?;
        // The side that all pairs share goes first.
        let shared = if over == Population::Requests { Side::Slot } else { Side::Job };
        let order = |place: &usize| (entries[*place].clause.side != shared, *place);
        let mut stopped = vec![0; entries.len()];
        failures.iter().filter_map(|failed| failed.iter().copied().min_by_key(order)).for_each(|at| stopped[at] += 1);

        let mut places: Vec<usize> = (0..entries.len()).filter(|place| entries[*place].tested() > 0).collect();
        places.sort_by_key(order);
        let refuses_all = |place: usize| entries[place].clause.passed == 0 && entries[place].tested() == total;
        // Of those that refuse all, one that compares two amounts tells the most.
        let blame = |place: &usize| {
            let has_amounts = refuses_all(*place) && entries[*place].clause.nearest.is_some();
            (!refuses_all(*place), !has_amounts, Reverse(stopped[*place]))
        };
        let culprit = places.iter().copied().min_by_key(blame);
        let mut listed = places.clone();
        listed.sort_by_key(|place| (Some(*place) != culprit, Reverse(stopped[*place])));
        listed.truncate(MOST_LISTED);

        let mut funnel =
            Funnel { over, total, clauses: Vec::new(), omitted: places.len() - listed.len(), culprit: None };
        let mut left = total;
        for place in places {
            left -= stopped[place];
            if listed.contains(&place) {
                funnel.culprit = funnel.culprit.or((Some(place) == culprit).then_some(funnel.clauses.len()));
                funnel.clauses.push(Clause {
                    left,
                    values: entries[place].commonest(),
                    ..entries[place].clause.clone()
                });
            }
        }
        Some(funnel)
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
        if self.measure(pair, failed_before).is_none() {
            self.note_values(pair);
        }
    }

    /// `None` unless the clause compares two numbers.
    fn measure(&mut self, pair: &Pair<'_>, failed_before: bool) -> Option<()> {
        let Comparison { asked, offered, attribute } = self.comparison.as_ref()?;
        let number = |expr| pair.evaluate(expr, self.clause.side).as_number().filter(|number| number.is_finite());
        let (asked, offered) = (number(asked)?, number(offered)?);
        let distance = (failed_before, (asked - offered).abs() / asked.abs().max(1.0));
        if distance < self.distance {
            let slot = pair.slot.string("Name").unwrap_or_default();
            self.clause.nearest = Some(NearMiss { attribute: attribute.clone(), asked, offered, slot });
            self.distance = distance;
        }
        Some(())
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
            match self.values.iter().position(|(_, known, _)| known.line() == attribute.line()) {
                Some(known) => self.values[known].2 += 1,
                None if self.values.len() < MOST_VALUES_COUNTED => self.values.push((owner, attribute.clone(), 1)),
                None => {}
            }
        }
    }

    fn commonest(&self) -> Vec<Seen> {
        let mut values: Vec<_> = self.values.iter().collect();
        values.sort_by_key(|(.., count)| Reverse(*count));
        let seen = |(side, each, _): &(Side, Attribute, usize)| Seen {
            side: *side,
            attribute: each.name().to_string(),
            value: each.expr().to_string(),
        };
        values.into_iter().take(MOST_VALUES_LISTED).map(seen).collect()
    }
}
