//! What expressions evaluate to.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::Ad;
use crate::unparse::{Style, Writer};

/// A ClassAd string: shared bytes, which need not be UTF-8.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text(Arc<[u8]>);

impl Text {
    /// The string's bytes.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The string, with U+FFFD in place of what is not UTF-8.
    pub fn to_string_lossy(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.0)
    }
}

impl From<&[u8]> for Text {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.to_string_lossy())
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.to_string_lossy(), f)
    }
}

/// The result of an evaluation.
///
/// `==` and `Hash` go by exact identity: type, letter case and the bits of a real. For the language's own
/// comparisons use [`BinaryOp::apply`](crate::BinaryOp::apply). `Display` writes old syntax.
#[derive(Clone, Debug, Default)]
pub enum Value {
    /// Something needed is missing.
    #[default]
    Undefined,
    /// The expression makes no sense.
    Error,
    /// `true` or `false`.
    Boolean(bool),
    /// An integer. Arithmetic wraps.
    Integer(i64),
    /// A floating-point number.
    Real(f64),
    /// A string.
    String(Text),
    /// A moment in time.
    AbsTime {
        /// Seconds since the epoch.
        seconds: i64,
        /// The time zone, in seconds east of UTC.
        offset: i32,
    },
    /// A duration in seconds.
    RelTime(f64),
    /// A list, with its elements evaluated.
    List(Arc<[Value]>),
    /// A nested ad, with its attributes evaluated.
    Record(Arc<Ad>),
}

impl Value {
    /// Integers and reals, and booleans as 0 and 1.
    #[inline]
    pub fn as_number(&self) -> Option<f64> {
        match *self {
            Self::Integer(integer) => Some(integer as f64),
            Self::Real(real) => Some(real),
            Self::Boolean(boolean) => Some(f64::from(boolean)),
            _ => None,
        }
    }

    /// Integers, reals cut towards zero, and booleans as 0 and 1.
    #[inline]
    pub fn as_integer(&self) -> Option<i64> {
        match *self {
            Self::Integer(integer) => Some(integer),
            Self::Real(real) => Some(truncate(real)),
            Self::Boolean(boolean) => Some(i64::from(boolean)),
            _ => None,
        }
    }

    /// Booleans, and numbers as "is not zero".
    #[inline]
    pub fn as_bool(&self) -> Option<bool> {
        match *self {
            Self::Boolean(boolean) => Some(boolean),
            Self::Integer(integer) => Some(integer != 0),
            Self::Real(real) => Some(real != 0.0),
            _ => None,
        }
    }

    /// A string, if it is UTF-8.
    pub fn as_str(&self) -> Option<&str> {
        str::from_utf8(self.as_bytes()?).ok()
    }

    /// A string's bytes.
    #[inline]
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::String(text) => Some(text.as_bytes()),
            _ => None,
        }
    }

    /// A list's elements.
    #[inline]
    pub fn as_list(&self) -> Option<&[Value]> {
        match self {
            Self::List(elements) => Some(elements),
            _ => None,
        }
    }

    /// Whether this is `undefined`.
    #[inline]
    pub fn is_undefined(&self) -> bool {
        matches!(self, Self::Undefined)
    }

    /// Whether this is `error`.
    #[inline]
    pub fn is_error(&self) -> bool {
        matches!(self, Self::Error)
    }

    /// Which arm a conditional takes on this condition, or else the conditional's result.
    #[inline]
    pub fn branch(&self) -> Result<bool, Value> {
        self.as_bool().ok_or_else(|| if self.is_undefined() { Self::Undefined } else { Self::Error })
    }

    /// The type's name: `undefined`, `error`, `boolean`, `integer`, `real`, `string`, `abstime`, `reltime`,
    /// `list` or `record`.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Undefined => "undefined",
            Self::Error => "error",
            Self::Boolean(_) => "boolean",
            Self::Integer(_) => "integer",
            Self::Real(_) => "real",
            Self::String(_) => "string",
            Self::AbsTime { .. } => "abstime",
            Self::RelTime(_) => "reltime",
            Self::List(_) => "list",
            Self::Record(_) => "record",
        }
    }

    pub(crate) fn is_scalar(&self) -> bool {
        !matches!(self, Self::List(_) | Self::Record(_))
    }

    pub(crate) fn string(bytes: &[u8]) -> Self {
        Self::String(bytes.into())
    }
}

/// Cuts a real towards zero. What does not fit becomes the smallest integer, as it does for HTCondor on x86-64.
#[inline]
pub(crate) fn truncate(real: f64) -> i64 {
    if real < -(i64::MIN as f64) { real as i64 } else { i64::MIN }
}

/// As [`truncate`], for the places where HTCondor keeps 32 bits.
pub(crate) fn truncate_32(real: f64) -> i32 {
    i32::try_from(truncate(real)).unwrap_or(i32::MIN)
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Undefined, Self::Undefined) | (Self::Error, Self::Error) => true,
            (Self::Boolean(a), Self::Boolean(b)) => a == b,
            (Self::Integer(a), Self::Integer(b)) => a == b,
            (Self::Real(a), Self::Real(b)) | (Self::RelTime(a), Self::RelTime(b)) => a.to_bits() == b.to_bits(),
            (Self::String(a), Self::String(b)) => Arc::ptr_eq(&a.0, &b.0) || a == b,
            (Self::AbsTime { seconds, offset }, Self::AbsTime { seconds: s, offset: o }) => seconds == s && offset == o,
            (Self::List(a), Self::List(b)) => Arc::ptr_eq(a, b) || a == b,
            (Self::Record(a), Self::Record(b)) => a == b,
            _ => false,
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::mem::discriminant(self).hash(state);
        match self {
            Self::Undefined | Self::Error => {}
            Self::Boolean(boolean) => boolean.hash(state),
            Self::Integer(integer) | Self::AbsTime { seconds: integer, .. } => integer.hash(state),
            Self::Real(real) | Self::RelTime(real) => real.to_bits().hash(state),
            Self::String(text) => text.hash(state),
            Self::List(elements) => elements.hash(state),
            Self::Record(ad) => ad.len().hash(state),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&String::from_utf8_lossy(&Writer::write(Style::Old, |writer| writer.value(self))))
    }
}

macro_rules! conversions {
    ($($source:ty: $from:ident => $value:expr;)*) => {$(
        impl From<$source> for Value {
            #[inline]
            fn from($from: $source) -> Self {
                $value
            }
        }
    )*};
}

conversions! {
    bool: boolean => Self::Boolean(boolean);
    i64: integer => Self::Integer(integer);
    i32: integer => Self::Integer(integer.into());
    u32: integer => Self::Integer(integer.into());
    u64: count => Self::Integer(count.try_into().unwrap_or(i64::MAX));
    usize: count => Self::Integer(count.try_into().unwrap_or(i64::MAX));
    f64: real => Self::Real(real);
    &str: text => Self::string(text.as_bytes());
    String: text => Self::string(text.as_bytes());
    &String: text => Self::string(text.as_bytes());
    Text: text => Self::String(text);
    Vec<Value>: elements => Self::List(elements.into());
}
