//! Looking into an expression.

use std::sync::LazyLock;

use crate::expr::Kind;
use crate::references::scope_named_by;
use crate::{Ad, BinaryOp, Expr, Name, Scope, UnaryOp, Value};

/// The outermost part of an expression. See [`Expr::node`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Node<'a> {
    /// A constant, or a list of constants that holds no list or record.
    Literal(&'a Value),
    /// `relTime("…")`, in seconds.
    Duration(f64),
    /// `name`, `MY.name` or `TARGET.name`
    Reference(Scope, &'a Name),
    /// `.name`, which is sought in the outermost scope.
    Absolute(&'a Name),
    /// `base.name`, where the base is not `MY` or `TARGET`.
    Select(&'a Expr, &'a Name),
    /// `(inner)`
    Parentheses(&'a Expr),
    /// An operator and its operand.
    Unary(UnaryOp, &'a Expr),
    /// An operator and its operands. `a[b]` and `a ?: b` are among these.
    Binary(BinaryOp, &'a Expr, &'a Expr),
    /// `condition ? a : b`
    Conditional(&'a Expr, &'a Expr, &'a Expr),
    /// A function's name and its arguments.
    Call(&'a Name, &'a [Expr]),
    /// `{ a, b }`, unless it is a [`Literal`](Self::Literal).
    List(&'a [Expr]),
    /// `[ a = b ]`
    Record(&'a Ad),
}

impl Expr {
    /// What the expression is at its outermost level, to be matched on.
    ///
    /// ```
    /// use classad::{BinaryOp, Expr, Node, Scope};
    ///
    /// let expr = Expr::parse("TARGET.Memory >= 1024")?;
    /// let Node::Binary(BinaryOp::GreaterOrEqual, left, right) = expr.node() else { panic!() };
    /// assert_eq!(left.node(), Node::Reference(Scope::Target, &"Memory".into()));
    /// assert_eq!(right.node(), Node::Literal(&1024.into()));
    /// # Ok::<(), classad::ParseError>(())
    /// ```
    pub fn node(&self) -> Node<'_> {
        static TARGET: LazyLock<Name> = LazyLock::new(|| Name::new("TARGET"));
        match self.kind() {
            Kind::Literal(value) => Node::Literal(value),
            Kind::Duration(seconds) => Node::Duration(*seconds),
            Kind::Reference(name) => Node::Reference(Scope::Bare, name),
            Kind::Absolute(name) => Node::Absolute(name),
            Kind::Select(base, name) => match scope_named_by(base) {
                Some(scope) => Node::Reference(scope, name),
                None => Node::Select(base, name),
            },
            Kind::Target(Some(name)) => Node::Reference(Scope::Target, name),
            Kind::Target(None) => Node::Reference(Scope::Bare, &TARGET),
            Kind::Parentheses(inner) => Node::Parentheses(inner),
            Kind::Unary(op, operand) => Node::Unary(*op, operand),
            Kind::Binary(op, left, right) => Node::Binary(*op, left, right),
            Kind::Conditional(condition, yes, no) => Node::Conditional(condition, yes, no),
            Kind::Call(call) => Node::Call(&call.name, &call.arguments),
            Kind::List(elements) => Node::List(elements),
            Kind::Record(ad) => Node::Record(ad),
        }
    }

    /// The expressions directly within the [`node`](Self::node), in the order written.
    pub fn children(&self) -> Vec<&Expr> {
        let mut children = Vec::new();
        if !matches!(self.node(), Node::Reference(..)) {
            self.kind().for_each_child(|child| children.push(child));
        }
        children
    }

    /// The expression and all those within it, each before its [`children`](Self::children). Any depth is safe.
    ///
    /// ```
    /// use classad::{Expr, Node};
    ///
    /// let expr = Expr::parse(r#"regexp("^gpu", toLower(Machine)) && Cpus > 1"#)?;
    /// let called = expr.walk().filter_map(|part| match part.node() {
    ///     Node::Call(name, _) => Some(name.as_str()),
    ///     _ => None,
    /// });
    /// assert_eq!(called.collect::<Vec<_>>(), ["regexp", "toLower"]);
    /// # Ok::<(), classad::ParseError>(())
    /// ```
    pub fn walk(&self) -> impl Iterator<Item = &Expr> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let expr = pending.pop()?;
            pending.extend(expr.children().into_iter().rev());
            Some(expr)
        })
    }
}
