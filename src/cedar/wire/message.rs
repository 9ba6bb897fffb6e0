//! Writing a message.

use std::fmt;
use std::io::Write;
use std::ops::Range;

use classad::{Ad, Attribute};

use super::{MANTISSA_SCALE, NULL_STRING, SECRET_MARKER, scale};

/// How a connection writes strings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Encoding {
    /// In the clear: the bytes and a NUL.
    Plain,
    /// The same, except for secrets, which are enciphered and so counted: BLOWFISH or 3DES with encryption off.
    PlainWithSecrets,
    /// Under encryption: a length first.
    Counted,
}

/// A message being written. It needs no connection, so any thread can fill it.
#[derive(Clone)]
pub struct Message {
    pub(super) encoding: Encoding,
    pub(super) bytes: Vec<u8>,
    /// The parts that are yet to be enciphered, under [`Encoding::PlainWithSecrets`].
    pub(super) secrets: Vec<Range<usize>>,
}

/// What [`Message::public_ad_after`] last wrote of an ad's unchanged attributes. It serves one encoding.
#[derive(Default)]
pub struct WrittenAd {
    ad: Ad,
    count: i64,
    lines: Vec<u8>,
}

impl Message {
    /// An empty message for connections with this encoding.
    pub(super) fn new(encoding: Encoding) -> Self {
        Self { encoding, bytes: Vec::new(), secrets: Vec::new() }
    }

    /// Empties the message and keeps its memory.
    pub fn clear(&mut self) -> &mut Self {
        self.bytes.clear();
        self.secrets.clear();
        self
    }

    /// Appends an integer of any width, or a boolean.
    pub fn int(&mut self, value: impl Into<i64>) -> &mut Self {
        self.bytes(&value.into().to_be_bytes())
    }

    /// Appends a real number, of which 31 bits arrive. Infinity and NaN have no encoding and go as 0.
    pub fn double(&mut self, value: f64) -> &mut Self {
        if value == 0.0 || !value.is_finite() {
            return self.int(0).int(0);
        }
        let mut exponent = value.abs().log2().floor() as i32;
        while scale(value.abs(), -exponent) >= 1.0 {
            exponent += 1;
        }
        self.int((scale(value, -exponent) * MANTISSA_SCALE) as i64).int(exponent)
    }

    /// Appends a string. It is cut at a NUL, lest the peer read the rest as further values.
    pub fn string(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        let text = text.as_ref();
        let text = &text[..memchr::memchr(0, text).unwrap_or(text.len())];
        if text.first() == Some(&NULL_STRING) {
            return self.null_string();
        }
        self.length(text.len() + 1).bytes(text).bytes(&[0])
    }

    /// Appends a string that is enciphered whenever the connection has a key, such as a claim id.
    pub fn secret(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        if self.encoding != Encoding::PlainWithSecrets {
            return self.string(text);
        }
        let start = self.bytes.len();
        self.bytes(&Self::new(Encoding::Counted).string(text).bytes);
        self.secrets.push(start..self.bytes.len());
        self
    }

    /// Appends the string that stands for "none".
    pub fn null_string(&mut self) -> &mut Self {
        self.length(1).bytes(&[NULL_STRING])
    }

    /// Appends bytes as they are.
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.extend_from_slice(bytes);
        self
    }

    /// Appends a length and that many bytes.
    pub(crate) fn blob(&mut self, bytes: &[u8]) -> &mut Self {
        self.int(bytes.len() as i64).bytes(bytes)
    }

    /// Appends an ad, private attributes included.
    pub fn ad(&mut self, ad: &Ad) -> &mut Self {
        self.ad_without_types(ad).string("").string("")
    }

    /// Appends an ad without its private attributes.
    pub fn public_ad(&mut self, ad: &Ad) -> &mut Self {
        self.ad_lines(ad.iter().filter(|attribute| !attribute.is_private()).map(|attribute| attribute.line()))
    }

    /// Appends an ad for the few protocols that leave out the two trailing type strings.
    pub fn ad_without_types(&mut self, ad: &Ad) -> &mut Self {
        self.int(ad.len() as i64);
        for attribute in ad.iter() {
            if self.encoding == Encoding::PlainWithSecrets && attribute.is_private() {
                self.string(SECRET_MARKER).secret(attribute.line());
            } else {
                self.string(attribute.line());
            }
        }
        self
    }

    /// Appends an ad given as `Name = expression` lines.
    pub fn ad_lines(&mut self, lines: impl IntoIterator<Item = impl AsRef<[u8]>>) -> &mut Self {
        self.lines(lines).string("").string("")
    }

    /// As [`Self::public_ad`], but quicker if the `last` was a copy of the same ad with the same attributes changed,
    /// as when a partitionable slot is matched again and again.
    pub fn public_ad_after(&mut self, ad: &Ad, last: &mut WrittenAd) -> &mut Self {
        let start = self.bytes.len();
        self.int(0);
        if ad.has_same_unchanged(&last.ad) {
            self.bytes(&last.lines);
        } else {
            last.ad = ad.clone();
            last.count = self.public_lines(ad.unchanged());
            self.bytes[start + 8..].clone_into(&mut last.lines);
        }
        let count = last.count + self.public_lines(ad.changed());
        self.bytes[start..start + 8].copy_from_slice(&count.to_be_bytes());
        self.string("").string("")
    }

    fn public_lines<'a>(&mut self, attributes: impl Iterator<Item = &'a Attribute>) -> i64 {
        let mut count = 0;
        for attribute in attributes.filter(|attribute| !attribute.is_private()) {
            self.string(attribute.line());
            count += 1;
        }
        count
    }

    /// A string, formatted in place.
    pub fn formatted(&mut self, text: fmt::Arguments<'_>) -> &mut Self {
        let start = self.bytes.len();
        let _ = self.bytes.write_fmt(text);
        let written = &self.bytes[start..];
        if self.encoding != Encoding::Counted && written.is_ascii() && !written.contains(&0) {
            return self.bytes(&[0]);
        }
        let text = self.bytes.split_off(start);
        self.string(text)
    }

    fn lines(&mut self, lines: impl IntoIterator<Item = impl AsRef<[u8]>>) -> &mut Self {
        let start = self.bytes.len();
        let mut count = 0i64;
        self.int(count);
        for line in lines {
            self.string(line);
            count += 1;
        }
        self.bytes[start..start + 8].copy_from_slice(&count.to_be_bytes());
        self
    }

    fn length(&mut self, length: usize) -> &mut Self {
        match self.encoding {
            Encoding::Plain | Encoding::PlainWithSecrets => self,
            Encoding::Counted => self.int(length as i64),
        }
    }
}
