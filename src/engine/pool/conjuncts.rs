//! The clauses of an ad's `Requirements`.

use std::sync::LazyLock;

use classad::{Ad, Attribute, Expr, Name, Node, Reference, Scope, Value};

use super::attributes::slot_ad;

/// How many attributes of one ad are opened, as `Start` is in `Requirements = Start && ...`.
const MOST_OPENED: usize = 16;

static NO_REQUIREMENTS: LazyLock<Attribute> =
    LazyLock::new(|| Attribute::new(slot_ad::REQUIREMENTS.name(), Value::Undefined));

/// One operand of the `&&`s in a `Requirements`, with the attribute in which it is written.
#[derive(Clone, Copy)]
pub(crate) struct Conjunct<'a> {
    pub attribute: &'a Name,
    pub expr: &'a Expr,
}

/// The clauses of an ad's `Requirements`, in the order written. A name that stands alone is replaced by its own clauses.
pub(crate) fn conjuncts(ad: &Ad) -> Vec<Conjunct<'_>> {
    let mut found = Vec::new();
    open(ad, slot_ad::REQUIREMENTS.get(ad).unwrap_or(&NO_REQUIREMENTS), &mut Vec::new(), &mut found);
    found
}

fn open<'a>(ad: &'a Ad, attribute: &'a Attribute, opened: &mut Vec<&'a Name>, found: &mut Vec<Conjunct<'a>>) {
    opened.push(attribute.name());
    for expr in attribute.expr().conjuncts().into_iter().filter(|expr| expr.as_literal() != Some(&true.into())) {
        let own = sole_reference(expr).filter(|each| each.scope != Scope::Target).and_then(|each| ad.get(&each.name));
        match own.filter(|inner| !inner.is_private() && opened.len() < MOST_OPENED && !opened.contains(&inner.name())) {
            Some(inner) => open(ad, inner, opened, found),
            None => found.push(Conjunct { attribute: attribute.name(), expr }),
        }
    }
}

/// The reference, if that is all that `expr` is.
pub(crate) fn sole_reference(expr: &Expr) -> Option<Reference> {
    match expr.node() {
        Node::Reference(scope, name) => Some(Reference { scope, name: name.clone() }),
        Node::Parentheses(inner) => sole_reference(inner),
        _ => None,
    }
}
