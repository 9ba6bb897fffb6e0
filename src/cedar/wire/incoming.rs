//! Reading a message.

use std::ops::Range;

use classad::Ad;

use super::ads::{AdScanner, RawAd};
use super::{Encoding, MANTISSA_SCALE, Message, NULL_STRING, scale};
use crate::{Error, Result};

/// A place in bytes that may not all have arrived. A read that lacks bytes gives `None` and does not move.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    pub encoding: Encoding,
    pub position: usize,
}

impl Cursor {
    #[inline]
    pub fn int(&mut self, data: &[u8]) -> Option<i64> {
        let bytes = data.get(self.position..)?.first_chunk()?;
        self.position += 8;
        Some(i64::from_be_bytes(*bytes))
    }

    /// Where the next string's text lies; the null string is empty.
    #[inline]
    pub fn string(&mut self, data: &[u8]) -> Result<Option<Range<usize>>> {
        let (start, length) = match self.encoding {
            Encoding::Plain => {
                let rest = data.get(self.position..).unwrap_or_default();
                let last = if rest.first() == Some(&NULL_STRING) { Some(0) } else { memchr::memchr(0, rest) };
                let Some(last) = last else { return Ok(None) };
                (self.position, last + 1)
            }
            Encoding::Counted => {
                let mut ahead = *self;
                let Some(length) = ahead.int(data) else { return Ok(None) };
                if !(1..=i64::from(i32::MAX)).contains(&length) {
                    return Err(Error::Protocol(format!("a string is said to have {length} bytes")));
                }
                (ahead.position, length as usize)
            }
        };
        if data.len() - start < length {
            return Ok(None);
        }
        self.position = start + length;
        Ok(Some(start..self.position - 1))
    }
}

/// A whole message, read value by value.
pub struct Incoming {
    bytes: Vec<u8>,
    cursor: Cursor,
    scanner: AdScanner,
}

pub(super) fn cut_short(what: &str) -> Error {
    Error::Protocol(format!("the message ends where {what} was expected"))
}

impl Incoming {
    /// Whether bytes are left, which is how an optional last value shows.
    pub fn has_more(&self) -> bool {
        self.cursor.position < self.bytes.len()
    }

    /// Reads an integer.
    pub fn int(&mut self) -> Result<i64> {
        self.cursor.int(&self.bytes).ok_or_else(|| cut_short("an integer"))
    }

    /// Reads a real number.
    pub fn double(&mut self) -> Result<f64> {
        let (mantissa, exponent) = (self.int()? as i32, self.int()? as i32);
        Some(scale(f64::from(mantissa) / MANTISSA_SCALE, exponent))
            .filter(|value| value.is_finite())
            .ok_or_else(|| Error::protocol("a real number is out of range"))
    }

    /// Reads a string as bytes. The null string is empty.
    pub fn text(&mut self) -> Result<&[u8]> {
        let range = self.cursor.string(&self.bytes)?.ok_or_else(|| cut_short("a string"))?;
        Ok(&self.bytes[range])
    }

    /// Reads a string, replacing what is not UTF-8.
    pub fn string(&mut self) -> Result<String> {
        Ok(String::from_utf8_lossy(self.text()?).into_owned())
    }

    /// Reads `count` bare bytes.
    pub fn bytes(&mut self, count: usize) -> Result<&[u8]> {
        let bytes = self.bytes[self.cursor.position..].get(..count).ok_or_else(|| cut_short("more data"))?;
        self.cursor.position += count;
        Ok(bytes)
    }

    /// Reads a length and that many bytes.
    pub(crate) fn blob(&mut self) -> Result<Vec<u8>> {
        let length = usize::try_from(self.int()?).map_err(|_| Error::protocol("a length is negative"))?;
        Ok(self.bytes(length)?.to_vec())
    }

    /// Reads an ad. After [`Error::BadAd`] the message can be read on.
    pub fn ad(&mut self) -> Result<Ad> {
        self.raw_ad()?.parse()
    }

    /// Reads an ad that lacks the two trailing type strings.
    pub fn ad_without_types(&mut self) -> Result<Ad> {
        self.scan(0)?.parse()
    }

    /// Reads an ad and leaves its lines unparsed.
    pub fn raw_ad(&mut self) -> Result<RawAd<'_>> {
        self.scan(2)
    }

    fn scan(&mut self, type_strings: u8) -> Result<RawAd<'_>> {
        self.scanner.begin(type_strings);
        if !self.scanner.advance(&mut self.cursor, &self.bytes)? {
            return Err(cut_short("the rest of an ad"));
        }
        Ok(self.scanner.ad(&self.bytes))
    }
}

impl From<Message> for Incoming {
    fn from(Message { encoding, bytes }: Message) -> Self {
        Self { bytes, cursor: Cursor { encoding, position: 0 }, scanner: AdScanner::default() }
    }
}
