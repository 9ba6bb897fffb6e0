//! The names that an expression mentions.

use foldhash::HashSet;

use crate::expr::Kind;
use crate::functions::{Callee, SpecialForm};
use crate::name::Special;
use crate::{Expr, Name, stack};

/// How a name is qualified.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    /// `name`: the ad's own attribute if it has one, else the other ad's.
    Bare,
    /// `MY.name`
    My,
    /// `TARGET.name`
    Target,
}

/// A mention of an attribute.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    /// How the name is qualified.
    pub scope: Scope,
    /// The attribute's name.
    pub name: Name,
}

impl Expr {
    /// The attributes that the expression mentions, each once, in the order written.
    ///
    /// `a.b` and `a[0]` mention `a`. Names with a meaning of their own in every ad (`MY`, `CurrentTime`) and
    /// names computed for `eval` are not listed. [`Attribute::references`](crate::Attribute::references) keeps
    /// its answer.
    pub fn references(&self) -> Vec<Reference> {
        let mut found = Vec::new();
        collect(self, &mut found);
        let mut seen = HashSet::default();
        let distinct = found.into_iter().filter(|&mention| seen.insert(mention));
        distinct.map(|(scope, name)| Reference { scope, name: name.clone() }).collect()
    }

    /// Whether it may read attributes that [`Self::references`] cannot list, as `eval(name)` and `TARGET[name]` do.
    pub fn computes_names(&self) -> bool {
        match self.kind() {
            Kind::Call(call) if matches!(call.callee, Callee::SpecialForm(SpecialForm::Eval)) => true,
            Kind::Select(base, _) if scope_named_by(base).is_some() => false,
            Kind::Target(name) => name.is_none(),
            Kind::Reference(_) | Kind::Absolute(_) => scope_named_by(self) == Some(Scope::Target),
            kind => {
                let mut computes = false;
                stack::with_room(|| kind.for_each_child(|child| computes = computes || child.computes_names()));
                computes
            }
        }
    }

    /// The functions that it calls and that are not built in, each once. They are left to [`Context::call`](crate::Context::call).
    pub fn host_functions(&self) -> Vec<Name> {
        let mut found = Vec::new();
        let mut seen = HashSet::default();
        let mut pending = vec![self];
        while let Some(expr) = pending.pop() {
            if let Kind::Call(call) = expr.kind()
                && matches!(call.callee, Callee::Host)
                && seen.insert(&call.name)
            {
                found.push(call.name.clone());
            }
            expr.kind().for_each_child(|child| pending.push(child));
        }
        found
    }
}

fn collect<'a>(expr: &'a Expr, found: &mut Vec<(Scope, &'a Name)>) {
    match expr.kind() {
        Kind::Reference(name) | Kind::Absolute(name) => {
            if !matches!(name.special(), Special::My | Special::Root | Special::Parent | Special::CurrentTime) {
                found.push((Scope::Bare, name));
            }
        }
        Kind::Target(Some(name)) => found.push((Scope::Target, name)),
        Kind::Select(base, name) => match scope_named_by(base) {
            Some(scope) => found.push((scope, name)),
            None => stack::with_room(|| collect(base, found)),
        },
        kind => stack::with_room(|| kind.for_each_child(|child| collect(child, found))),
    }
}

pub(crate) fn scope_named_by(base: &Expr) -> Option<Scope> {
    match base.kind() {
        Kind::Reference(name) if name.special() == Special::My => Some(Scope::My),
        Kind::Reference(name) if name.special() == Special::Target => Some(Scope::Target),
        Kind::Absolute(name) if matches!(name.special(), Special::Left | Special::Right) => Some(Scope::Target),
        _ => None,
    }
}
