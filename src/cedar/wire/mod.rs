//! Values, messages and packets, and the connection that carries them.

mod ads;
mod aes;
mod connection;
mod framing;
#[cfg(any(test, feature = "in-memory"))]
#[path = "../../../tests/support/cedar_wire.rs"]
mod in_memory;
mod incoming;
mod message;
mod old_ciphers;
#[cfg(test)]
#[path = "../../../tests/unit/cedar/wire/tests.rs"]
mod tests;

pub use ads::{AdStream, RawAd};
pub use connection::Connection;
pub use incoming::Incoming;
use message::Encoding;
pub use message::{Message, WrittenAd};

/// Stands for "no string at all".
const NULL_STRING: u8 = 0xad;

/// Announces that the next string is a secret, and a private attribute's line. The two count as one attribute.
const SECRET_MARKER: &[u8] = b"ZKM";

/// The empty strings that follow an ad, where its `MyType` and `TargetType` once were.
const TYPE_STRINGS: u8 = 2;

/// A `double` travels as its mantissa times this, and an exponent.
const MANTISSA_SCALE: f64 = i32::MAX as f64;

/// `value` times 2 to the `exponent`, in two steps because the power alone may be out of range.
fn scale(value: f64, exponent: i32) -> f64 {
    value * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2)
}
