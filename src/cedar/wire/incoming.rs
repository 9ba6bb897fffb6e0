//! Reading a message.

use std::ops::Range;

use classad::Ad;

use super::ads::{AdScanner, RawAd};
use super::old_ciphers::Decryptor;
use super::{Encoding, MANTISSA_SCALE, NULL_STRING, TYPE_STRINGS, scale};
use crate::{Error, Result};

/// A place in bytes that may not all have arrived. A read that lacks bytes gives `None` and does not move.
pub(super) struct Cursor {
    encoding: Encoding,
    pub position: usize,
    /// For this message's secrets, if they alone are enciphered.
    secrets: Option<Decryptor>,
    /// The deciphered length of a secret whose text has yet to arrive.
    secret_length: Option<usize>,
}

impl Cursor {
    pub fn new(encoding: Encoding, secrets: Option<Decryptor>) -> Self {
        Self { encoding, position: 0, secrets, secret_length: None }
    }

    #[inline]
    pub fn int(&mut self, data: &[u8]) -> Option<i64> {
        let bytes = data.get(self.position..)?.first_chunk()?;
        self.position += 8;
        Some(i64::from_be_bytes(*bytes))
    }

    /// Where the next string's text lies; the null string is empty.
    #[inline]
    pub fn string(&mut self, data: &[u8]) -> Result<Option<Range<usize>>> {
        let Some(rest) = data.get(self.position..) else { return Ok(None) };
        match self.encoding {
            Encoding::Plain | Encoding::PlainWithSecrets => {
                let last = if rest.first() == Some(&NULL_STRING) { Some(0) } else { memchr::memchr(0, rest) };
                Ok(last.map(|last| self.pass_text(self.position, last + 1)))
            }
            Encoding::Counted => {
                let Some((length, text)) = rest.split_first_chunk() else { return Ok(None) };
                let length = string_length(*length)?;
                Ok((text.len() >= length).then(|| self.pass_text(self.position + 8, length)))
            }
        }
    }

    /// As [`Self::string`], but for a secret, which is deciphered in place if need be.
    pub fn secret(&mut self, data: &mut [u8]) -> Result<Option<Range<usize>>> {
        let Some(decryptor) = &mut self.secrets else { return self.string(data) };
        let Some((length, rest)) = data[self.position..].split_first_chunk_mut() else { return Ok(None) };
        let length = match self.secret_length {
            Some(length) => length,
            None => {
                decryptor.decrypt(length);
                *self.secret_length.insert(string_length(*length)?)
            }
        };
        let Some(text) = rest.get_mut(..length) else { return Ok(None) };
        decryptor.decrypt(text);
        self.secret_length = None;
        Ok(Some(self.pass_text(self.position + 8, length)))
    }

    /// Moves past a text whose `length` counts its NUL.
    #[inline]
    fn pass_text(&mut self, start: usize, length: usize) -> Range<usize> {
        self.position = start + length;
        start..self.position - 1
    }
}

#[inline]
fn string_length(bytes: [u8; 8]) -> Result<usize> {
    match i64::from_be_bytes(bytes) {
        length @ 1..=0x7fff_ffff => Ok(length as usize),
        length => Err(Error::Protocol(format!("a string is said to have {length} bytes"))),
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
    pub(super) fn new(bytes: Vec<u8>, cursor: Cursor) -> Self {
        Self { bytes, cursor, scanner: AdScanner::default() }
    }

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
        let mantissa = self.int()? as i32;
        let exponent = self.int()? as i32;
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

    /// Reads an ad and leaves its lines unparsed.
    pub fn raw_ad(&mut self) -> Result<RawAd<'_>> {
        self.scan(TYPE_STRINGS)
    }

    pub(super) fn scan(&mut self, type_strings: u8) -> Result<RawAd<'_>> {
        self.scanner.begin(type_strings);
        if !self.scanner.advance(&mut self.cursor, &mut self.bytes)? {
            return Err(cut_short("the rest of an ad"));
        }
        Ok(self.scanner.ad(&self.bytes))
    }
}
