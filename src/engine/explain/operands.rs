//! What a clause reads: of which ad, what is missing, and which two numbers it compares.

use classad::{Ad, BinaryOp, Context, Expr, Name, Reference, Scope, Value};

use super::{Missing, Side};
use crate::pool::sole_reference;

/// Bounds the walk through attributes that refer to attributes.
const MOST_NAMES: usize = 64;

/// The two ads of a match.
#[derive(Clone, Copy)]
pub(super) struct Pair<'a> {
    pub job: &'a Ad,
    pub slot: &'a Ad,
    pub cx: &'a dyn Context,
}

impl Side {
    pub(super) fn other(self) -> Self {
        if self == Self::Job { Self::Slot } else { Self::Job }
    }
}

impl<'a> Pair<'a> {
    pub fn ad(&self, side: Side) -> &'a Ad {
        if side == Side::Job { self.job } else { self.slot }
    }

    /// Evaluates an expression of the ad on `side`.
    pub fn evaluate(&self, expr: &Expr, side: Side) -> Value {
        classad::evaluate(expr, self.ad(side), Some(self.ad(side.other())), self.cx)
    }

    /// Whether a clause of the ad on `side` is true.
    pub fn holds(&self, clause: &Expr, side: Side) -> bool {
        self.evaluate(clause, side).as_bool() == Some(true)
    }

    /// The ad in which a name is looked for last, when the ad on `side` mentions it.
    pub fn owner(&self, reference: &Reference, side: Side) -> Side {
        if is_own(reference, self.ad(side)) { side } else { side.other() }
    }

    /// The absent attributes that make `clause` undefined.
    pub fn missing(&self, clause: &Expr, side: Side) -> Vec<Missing> {
        let mut mentions: Vec<(Side, Reference)> = clause.references().into_iter().map(|each| (side, each)).collect();
        let mut missing = Vec::new();
        for next in 0..MOST_NAMES {
            let Some((side, reference)) = mentions.get(next).cloned() else { break };
            let owner = self.owner(&reference, side);
            match self.ad(owner).get(&reference.name) {
                None => {
                    let absent = Missing { side: owner, attribute: reference.name.to_string() };
                    if !missing.contains(&absent) {
                        missing.push(absent);
                    }
                }
                Some(attribute) if !attribute.is_private() && self.evaluate(attribute.expr(), owner).is_undefined() => {
                    // A bare name in a request, such as `MemoryUsage` in `RequestMemory`, means the job's own.
                    let is_request = owner == Side::Job && has_prefix(reference.name.as_str(), "Request");
                    for Reference { scope, name } in attribute.references().iter().cloned() {
                        let is_own = is_request && scope == Scope::Bare && !self.slot.contains(&name);
                        mentions.push((owner, Reference { scope: if is_own { Scope::My } else { scope }, name }));
                    }
                }
                Some(_) => {}
            }
        }
        missing
    }
}

/// An inequality between something of the job's and something of the slot's.
pub(super) struct Comparison {
    pub asked: Expr,
    pub offered: Expr,
    /// The slot's attribute, if `offered` is just that.
    pub attribute: Option<String>,
}

impl Comparison {
    /// `own` is the ad on `side`, in which `clause` is written.
    pub fn of(clause: &Expr, side: Side, own: &Ad) -> Option<Self> {
        use BinaryOp::{Greater, GreaterOrEqual, Less, LessOrEqual};
        let (Less | LessOrEqual | Greater | GreaterOrEqual, left, right) = clause.as_binary()? else { return None };
        let (mine, theirs) = match [left, right].map(|operand| read_from_other(operand, own).is_empty()) {
            [true, false] => (left, right),
            [false, true] => (right, left),
            _ => return None,
        };
        let (asked, offered) = if side == Side::Job { (mine, theirs) } else { (theirs, mine) };
        let attribute = sole_reference(offered).map(|reference| reference.name.to_string());
        Some(Self { asked: asked.clone(), offered: offered.clone(), attribute })
    }
}

pub(super) fn has_prefix(name: &str, prefix: &str) -> bool {
    name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}

fn is_own(reference: &Reference, own: &Ad) -> bool {
    reference.scope == Scope::My || reference.scope == Scope::Bare && own.contains(&reference.name)
}

/// The names that `expr`, written in `own`, looks for in the other ad.
pub(super) fn read_from_other(expr: &Expr, own: &Ad) -> Vec<Name> {
    expr.references().into_iter().filter(|each| !is_own(each, own)).map(|each| each.name).collect()
}
