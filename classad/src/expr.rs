//! The syntax tree.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::functions::Callee;
use crate::parse::{self, Syntax};
use crate::unparse::{Style, Writer};
use crate::{Ad, Attribute, BinaryOp, Name, ParseError, UnaryOp, Value, stack};

/// A parsed expression. Cloning one is O(1).
///
/// `Display` writes old syntax, as daemons do. Two expressions are equal if they are written alike.
#[derive(Clone)]
pub struct Expr(Arc<Inner>);

struct Inner {
    kind: Kind,
    height: u32,
}

pub(crate) enum Kind {
    /// A constant, or a list of scalar constants.
    Literal(Value),
    /// `relTime("…")`, which is written as a duration but evaluates to a real.
    Duration(f64),
    /// `name`
    Reference(Name),
    /// `.name`
    Absolute(Name),
    /// `base.name`
    Select(Expr, Name),
    /// What flattening makes of `TARGET` or `TARGET.name`: it means the same ad in whatever scope it is evaluated.
    Target(Option<Name>),
    Parentheses(Expr),
    Unary(UnaryOp, Expr),
    Binary(BinaryOp, Expr, Expr),
    Conditional(Expr, Expr, Expr),
    Call(Box<Call>),
    List(Box<[Expr]>),
    Record(Arc<Ad>),
}

pub(crate) struct Call {
    pub name: Name,
    pub callee: Callee,
    pub arguments: Vec<Expr>,
}

impl Expr {
    /// Parses old syntax: that of the wire, `-long` files and configuration.
    pub fn parse(text: impl AsRef<[u8]>) -> Result<Self, ParseError> {
        parse::whole(text.as_ref(), Syntax::Old)
    }

    /// Parses old syntax as a release does in which `?:` binds so.
    ///
    /// ```
    /// use classad::{Elvis, Expr};
    ///
    /// let read = |text, elvis| Expr::parse_with(text, elvis).unwrap().to_string();
    /// assert_eq!(read("a ? : b + 1", Elvis::Tight), "a ?: b + 1");
    /// assert_eq!(read("a ?: b + 1", Elvis::LooseIfSpaced), "a ?: b + 1");
    /// assert_eq!(read("a ? : b + 1", Elvis::LooseIfSpaced), "(a ?: (b + 1))");
    /// assert_eq!(read("2 * a ?: b + 1", Elvis::Loose), "((2 * a) ?: (b + 1))");
    /// ```
    pub fn parse_with(text: impl AsRef<[u8]>, elvis: crate::Elvis) -> Result<Self, ParseError> {
        parse::whole_with(text.as_ref(), elvis)
    }

    /// Parses new syntax, in which strings have C's escapes.
    pub fn parse_new(text: impl AsRef<[u8]>) -> Result<Self, ParseError> {
        parse::whole(text.as_ref(), Syntax::New)
    }

    /// The value, if the expression is a literal or a list of scalar literals.
    #[inline]
    pub fn as_literal(&self) -> Option<&Value> {
        match self.kind() {
            Kind::Literal(value) => Some(value),
            _ => None,
        }
    }

    /// The expression in new syntax.
    pub fn to_new_syntax(&self) -> String {
        String::from_utf8_lossy(&self.written(Style::New)).into_owned()
    }

    /// `left op right`. It is written with whatever brackets it needs.
    pub fn binary(op: BinaryOp, left: Expr, right: Expr) -> Self {
        Self::new(Kind::Binary(op, left, right))
    }

    /// The operands of the outermost chain of `&&`, left to right, without their brackets.
    pub fn conjuncts(&self) -> Vec<&Expr> {
        let mut conjuncts = Vec::new();
        let mut pending = vec![self];
        while let Some(expr) = pending.pop() {
            match expr.kind() {
                Kind::Parentheses(inner) => pending.push(inner),
                Kind::Binary(BinaryOp::And, left, right) => pending.extend([right, left]),
                _ => conjuncts.push(expr),
            }
        }
        conjuncts
    }

    /// The operator and operands, if the expression is a binary operation.
    pub fn as_binary(&self) -> Option<(BinaryOp, &Expr, &Expr)> {
        match self.kind() {
            Kind::Binary(op, left, right) => Some((*op, left, right)),
            _ => None,
        }
    }

    /// Whether two expressions are the same tree. This is quicker than `==`, which compares their text, and stricter.
    pub fn is_identical(&self, other: &Self) -> bool {
        let mut pending = vec![(self, other)];
        while let Some((a, b)) = pending.pop() {
            match (a.kind(), b.kind()) {
                _ if Arc::ptr_eq(&a.0, &b.0) => {}
                (Kind::Target(a), Kind::Target(b)) if a == b => {}
                (Kind::Parentheses(a), Kind::Parentheses(b)) => pending.push((a, b)),
                (Kind::Unary(op, a), Kind::Unary(same, b)) if op == same => pending.push((a, b)),
                (Kind::Binary(op, a, c), Kind::Binary(same, b, d)) if op == same => pending.extend([(a, b), (c, d)]),
                (Kind::Conditional(a, c, e), Kind::Conditional(b, d, f)) => pending.extend([(a, b), (c, d), (e, f)]),
                (Kind::Call(a), Kind::Call(b)) if a.name == b.name && a.arguments.len() == b.arguments.len() => {
                    pending.extend(a.arguments.iter().zip(&b.arguments));
                }
                (Kind::Literal(_) | Kind::Reference(_) | Kind::Select(..) | Kind::List(_) | Kind::Record(_), _)
                    if a == b => {}
                _ => return false,
            }
        }
        true
    }

    /// Feeds the tree to `state`. Two expressions that feed it the same have the same parts in the same order.
    pub fn hash_tree(&self, state: &mut impl Hasher) {
        let mut pending = Vec::with_capacity(self.height() as usize + 1);
        pending.push(self);
        while let Some(part) = pending.pop() {
            let kind = part.kind();
            std::mem::discriminant(kind).hash(state);
            match kind {
                Kind::Literal(value) => value.hash(state),
                Kind::Duration(seconds) => seconds.to_bits().hash(state),
                Kind::Reference(name) | Kind::Absolute(name) | Kind::Select(_, name) => name.hash(state),
                Kind::Target(name) => name.hash(state),
                Kind::Unary(op, _) => op.hash(state),
                Kind::Binary(op, ..) => op.hash(state),
                Kind::Call(call) => (&call.name, call.arguments.len()).hash(state),
                Kind::List(elements) => elements.len().hash(state),
                Kind::Record(ad) => Vec::from_iter(ad.iter().map(Attribute::name)).hash(state),
                Kind::Parentheses(_) | Kind::Conditional(..) => {}
            }
            kind.for_each_child(|child| pending.push(child));
        }
    }

    /// The bare reference `name`.
    pub fn reference(name: impl Into<Name>) -> Self {
        Self::new(Kind::Reference(name.into()))
    }

    /// The call `function(arguments)`.
    pub fn call(function: impl Into<Name>, arguments: impl IntoIterator<Item = Expr>) -> Self {
        let name = function.into();
        let arguments = arguments.into_iter().collect();
        Self::new(Kind::Call(Box::new(Call { callee: Callee::named(&name), name, arguments })))
    }

    #[inline(always)]
    pub(crate) fn new(kind: Kind) -> Self {
        let mut height = 0;
        kind.for_each_child(|child| height = height.max(child.height() + 1));
        Self(Arc::new(Inner { kind, height }))
    }

    /// The record `[ a = b ]`. Unlike a constant record, it sees the names of the ad that holds it.
    pub fn record(attributes: impl Into<Arc<Ad>>) -> Self {
        Self::new(Kind::Record(attributes.into()))
    }

    /// The list `{ a, b }`.
    pub fn list(elements: Vec<Expr>) -> Self {
        let scalar = |element: &Expr| element.as_literal().filter(|value| value.is_scalar()).cloned();
        match elements.iter().map(scalar).collect::<Option<Vec<_>>>() {
            Some(values) => Value::from(values).into(),
            None => Self::new(Kind::List(elements.into())),
        }
    }

    #[inline]
    pub(crate) fn kind(&self) -> &Kind {
        &self.0.kind
    }

    #[inline]
    pub(crate) fn height(&self) -> u32 {
        self.0.height
    }

    pub(crate) fn written(&self, style: Style) -> Vec<u8> {
        Writer::write(style, |writer| writer.expr(self))
    }
}

impl Kind {
    #[inline(always)]
    pub(crate) fn for_each_child<'a>(&'a self, mut visit: impl FnMut(&'a Expr)) {
        match self {
            Self::Literal(_) | Self::Duration(_) | Self::Reference(_) | Self::Absolute(_) | Self::Target(_) => {}
            Self::Select(child, _) | Self::Parentheses(child) | Self::Unary(_, child) => visit(child),
            Self::Binary(_, left, right) => {
                visit(left);
                visit(right);
            }
            Self::Conditional(condition, yes, no) => {
                visit(condition);
                visit(yes);
                visit(no);
            }
            Self::Call(call) => call.arguments.iter().for_each(visit),
            Self::List(elements) => elements.iter().for_each(visit),
            Self::Record(ad) => ad.iter().for_each(|attribute| visit(attribute.expr())),
        }
    }
}

impl Drop for Inner {
    #[inline]
    fn drop(&mut self) {
        // Dropping recurses, and a chain of operators is as deep as it is long.
        if self.height > 64 {
            let kind = std::mem::replace(&mut self.kind, Kind::Target(None));
            stack::with_room(|| drop(kind));
        }
    }
}

impl<T: Into<Value>> From<T> for Expr {
    #[inline]
    fn from(value: T) -> Self {
        Self::new(Kind::Literal(value.into()))
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Self {
        expr.clone()
    }
}

impl std::str::FromStr for Expr {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::parse(text)
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        match (self.as_literal(), other.as_literal()) {
            (Some(a), Some(b)) => a == b,
            _ => Arc::ptr_eq(&self.0, &other.0) || self.written(Style::Exact) == other.written(Style::Exact),
        }
    }
}

impl Eq for Expr {}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&String::from_utf8_lossy(&self.written(Style::Old)))
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
