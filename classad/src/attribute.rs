//! One `Name = text` line of an ad.

use std::fmt;
use std::sync::{Arc, OnceLock};

use crate::expr::Kind;
use crate::parse::{self, tokens};
use crate::references::Reference;
use crate::unparse::{Style, Writer};
use crate::{Expr, Name, ParseError, Value};

/// A named expression. It keeps the bytes that it was read from, and is one pointer to clone.
#[derive(Clone)]
pub struct Attribute(Arc<Inner>);

/// At least one of `line` and `expr` is set; the other is made from it when first needed.
struct Inner {
    name: Name,
    line: OnceLock<Box<[u8]>>,
    expr: OnceLock<Expr>,
    references: OnceLock<Box<[Reference]>>,
    from_line: bool,
    constant: bool,
    list: bool,
    private: bool,
}

/// Attributes whose values are secrets, besides those that start with [`PRIVATE_PREFIX`].
const PRIVATE_NAMES: [&str; 6] = ["Capability", "ChildClaimIds", "ClaimId", "ClaimIdList", "ClaimIds", "TransferKey"];
const PRIVATE_PREFIX: &[u8] = b"_condor_priv";

impl Attribute {
    /// Reads a line as it comes off the wire: old syntax, with any text after a whole expression ignored.
    pub fn parse(line: &[u8]) -> Result<Self, ParseError> {
        Self::parse_with(line, parse::name)
    }

    pub(crate) fn parse_with(line: &[u8], make_name: impl FnOnce(&[u8]) -> Name) -> Result<Self, ParseError> {
        let (name, text) = split(line).ok_or_else(|| ParseError::new(0, "`Name = expression`"))?;
        let name = make_name(name);
        if parse::is_constant(text) {
            return Ok(Self(Arc::new(Inner {
                private: is_private(&name),
                name,
                line: OnceLock::from(Box::from(line)),
                expr: OnceLock::new(),
                references: OnceLock::new(),
                from_line: true,
                constant: true,
                list: text.starts_with(b"{"),
            })));
        }
        let expr = parse::leading(text).map_err(|error| error.within(&name, line.len() - text.len()))?;
        Ok(Self::assemble(name, expr, OnceLock::from(Box::from(line))))
    }

    /// Makes an attribute from a value or an expression.
    pub fn new(name: impl Into<Name>, expr: impl Into<Expr>) -> Self {
        Self::assemble(name.into(), expr.into(), OnceLock::new())
    }

    fn assemble(name: Name, expr: Expr, line: OnceLock<Box<[u8]>>) -> Self {
        let constant = expr.as_literal().is_some();
        let list = matches!(expr.kind(), Kind::List(_) | Kind::Literal(Value::List(_)));
        Self(Arc::new(Inner {
            private: is_private(&name),
            from_line: line.get().is_some(),
            name,
            line,
            expr: expr.into(),
            references: OnceLock::new(),
            constant,
            list,
        }))
    }

    /// The attribute's name.
    #[inline]
    pub fn name(&self) -> &Name {
        &self.0.name
    }

    /// The whole line in old syntax: as it was read, if it was.
    #[inline]
    pub fn line(&self) -> &[u8] {
        self.0.line.get_or_init(|| {
            let line = Writer::write(Style::Old, |writer| {
                writer.push(self.name().as_str());
                writer.push(" = ");
                writer.expr(self.expr());
            });
            line.into()
        })
    }

    /// Whether it was read from its [line](Self::line). If not, the line may say less: old syntax rounds reals, and
    /// cannot write every string.
    pub fn is_from_line(&self) -> bool {
        self.0.from_line
    }

    /// The part of the line after the `=`.
    pub fn text(&self) -> &[u8] {
        split(self.line()).map_or(&[], |(_, text)| text)
    }

    /// The expression.
    #[inline]
    pub fn expr(&self) -> &Expr {
        self.0.expr.get_or_init(|| parse::leading(self.text()).unwrap_or_else(|_| Value::Error.into()))
    }

    /// The names that the expression mentions, as [`Expr::references`] gives them, worked out once.
    #[inline]
    pub fn references(&self) -> &[Reference] {
        if self.is_constant() { &[] } else { self.0.references.get_or_init(|| self.expr().references().into()) }
    }

    /// Whether the expression is a literal or a list of literals. Asking does not parse it.
    #[inline]
    pub fn is_constant(&self) -> bool {
        self.0.constant
    }

    /// Whether the expression is written as a list, `{ … }`.
    #[inline]
    pub fn is_list(&self) -> bool {
        self.0.list
    }

    /// Whether the value is a secret, such as a claim id, which must travel encrypted and never be shown.
    #[inline]
    pub fn is_private(&self) -> bool {
        self.0.private
    }

    /// Whether the two are clones of one attribute, as equal lines from one [`Interner`](crate::Interner) are.
    #[inline]
    pub fn same(a: &Self, b: &Self) -> bool {
        Arc::ptr_eq(&a.0, &b.0)
    }

    /// A number that this attribute shares with its clones and, while one of them lives, with no other.
    #[inline]
    pub fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

fn is_private(name: &Name) -> bool {
    let name = name.as_str();
    PRIVATE_NAMES.iter().any(|private| private.eq_ignore_ascii_case(name))
        || name.as_bytes().get(..PRIVATE_PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(PRIVATE_PREFIX))
}

/// Splits a line into its name and its text. No form could write a name with a NUL.
fn split(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (name, text) = line.split_at(line.iter().position(|&byte| byte == b'=')?);
    let name = name.trim_ascii();
    (!name.is_empty() && !name.contains(&0)).then(|| (name, tokens::skip_spaces(&text[1..])))
}

impl PartialEq for Attribute {
    fn eq(&self, other: &Self) -> bool {
        Self::same(self, other) || self.name() == other.name() && self.expr() == other.expr()
    }
}

impl Eq for Attribute {}

impl fmt::Debug for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_private() {
            write!(f, "{} = <private>", self.name())
        } else {
            f.write_str(&String::from_utf8_lossy(self.line()))
        }
    }
}
