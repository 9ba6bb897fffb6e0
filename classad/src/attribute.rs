//! One `Name = text` line of an ad.

use std::fmt;
use std::sync::OnceLock;

use once_cell::race::OnceBox;
use triomphe::ThinArc;

use crate::expr::Kind;
use crate::parse::{self, tokens};
use crate::references::Reference;
use crate::unparse::{Style, Writer};
use crate::{Expr, Name, ParseError, Value};

/// A named expression. It keeps the bytes that it was read from, and is one pointer to clone.
#[derive(Clone)]
pub struct Attribute(ThinArc<Header, u8>);

/// What precedes the line that was read, in the same allocation. A large pool has millions, so it is kept small.
struct Header {
    name: Name,
    /// Set from the start if no line was read, and otherwise made from the line when first needed.
    expr: OnceLock<Expr>,
    derived: OnceBox<Derived>,
    constant: bool,
    list: bool,
    private: bool,
}

/// What few attributes are ever asked for.
#[derive(Default)]
struct Derived {
    line: OnceLock<Box<[u8]>>,
    references: OnceLock<Box<[Reference]>>,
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
            let header = Header {
                private: is_private(&name),
                name,
                expr: OnceLock::new(),
                derived: OnceBox::new(),
                constant: true,
                list: text.starts_with(b"{"),
            };
            return Ok(Self(ThinArc::from_header_and_slice(header, line)));
        }
        let expr = parse::leading(text).map_err(|error| error.within(&name, line.len() - text.len()))?;
        Ok(Self::assemble(name, expr, line))
    }

    /// Makes an attribute from a value or an expression.
    pub fn new(name: impl Into<Name>, expr: impl Into<Expr>) -> Self {
        Self::assemble(name.into(), expr.into(), &[])
    }

    fn assemble(name: Name, expr: Expr, line: &[u8]) -> Self {
        let constant = expr.as_literal().is_some();
        let list = matches!(expr.kind(), Kind::List(_) | Kind::Literal(Value::List(_)));
        let header =
            Header { private: is_private(&name), name, expr: expr.into(), derived: OnceBox::new(), constant, list };
        Self(ThinArc::from_header_and_slice(header, line))
    }

    #[inline]
    fn header(&self) -> &Header {
        &self.0.header.header
    }

    fn derived(&self) -> &Derived {
        self.header().derived.get_or_init(Box::default)
    }

    /// The attribute's name.
    #[inline]
    pub fn name(&self) -> &Name {
        &self.header().name
    }

    /// The whole line in old syntax: as it was read, if it was.
    #[inline]
    pub fn line(&self) -> &[u8] {
        if self.is_from_line() {
            return &self.0.slice;
        }
        self.derived().line.get_or_init(|| {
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
    #[inline]
    pub fn is_from_line(&self) -> bool {
        !self.0.slice.is_empty()
    }

    /// The part of the line after the `=`.
    pub fn text(&self) -> &[u8] {
        split(self.line()).map_or(&[], |(_, text)| text)
    }

    /// The expression.
    #[inline]
    pub fn expr(&self) -> &Expr {
        self.header().expr.get_or_init(|| parse::leading(self.text()).unwrap_or_else(|_| Value::Error.into()))
    }

    /// The names that the expression mentions, as [`Expr::references`] gives them, worked out once.
    #[inline]
    pub fn references(&self) -> &[Reference] {
        if self.is_constant() { &[] } else { self.derived().references.get_or_init(|| self.expr().references().into()) }
    }

    /// Whether the expression is a literal or a list of literals. Asking does not parse it.
    #[inline]
    pub fn is_constant(&self) -> bool {
        self.header().constant
    }

    /// Whether the expression is written as a list, `{ … }`.
    #[inline]
    pub fn is_list(&self) -> bool {
        self.header().list
    }

    /// Whether the value is a secret, such as a claim id, which must travel encrypted and never be shown.
    #[inline]
    pub fn is_private(&self) -> bool {
        self.header().private
    }

    /// Whether the two are clones of one attribute, as equal lines from one [`Interner`](crate::Interner) are.
    #[inline]
    pub fn same(a: &Self, b: &Self) -> bool {
        a.address() == b.address()
    }

    /// A number that this attribute shares with its clones and, while one of them lives, with no other.
    #[inline]
    pub fn address(&self) -> usize {
        self.0.heap_ptr().addr()
    }

    pub(crate) fn is_shared(&self) -> bool {
        ThinArc::strong_count(&self.0) > 1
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
