//! Ads on the wire: finding their lines without copying them, even while the message is still arriving.

use std::ops::Range;

use classad::{Ad, Attribute};

use super::incoming::{Cursor, cut_short};
use super::{Connection, SECRET_MARKER, TYPE_STRINGS};
use crate::{Error, Result};

const MAX_ATTRIBUTES: i64 = 1_000_000;

/// An ad's lines, borrowed from the message that holds them.
#[derive(Clone, Copy)]
pub struct RawAd<'a> {
    data: &'a [u8],
    lines: &'a [Range<usize>],
}

impl<'a> RawAd<'a> {
    /// Each `Name = expression` line, in the order sent. Of two with one name the last counts.
    pub fn lines(&self) -> impl ExactSizeIterator<Item = &'a [u8]> + Clone + use<'a> {
        let data = self.data;
        self.lines.iter().map(move |range| &data[range.clone()])
    }

    /// Parses every line.
    pub fn parse(&self) -> Result<Ad> {
        let attributes = self.lines().enumerate().map(|(index, line)| {
            Attribute::parse(line).map_err(|error| Error::BadAd(format!("attribute {}: {error}", index + 1)))
        });
        attributes.collect()
    }
}

/// Finds one ad's lines, and can go on where it stopped once more bytes have come.
#[derive(Default)]
pub(super) struct AdScanner {
    count: Option<usize>,
    after_marker: bool,
    type_strings: u8,
    lines: Vec<Range<usize>>,
}

impl AdScanner {
    pub fn begin(&mut self, type_strings: u8) {
        self.count = None;
        self.after_marker = false;
        self.type_strings = type_strings;
        self.lines.clear();
    }

    /// Returns whether the ad is complete.
    pub fn advance(&mut self, cursor: &mut Cursor, data: &mut [u8]) -> Result<bool> {
        let count = match self.count {
            Some(count) => count,
            None => match cursor.int(data) {
                None => return Ok(false),
                Some(count @ 0..=MAX_ATTRIBUTES) => *self.count.insert(count as usize),
                Some(count) => return Err(Error::Protocol(format!("an ad is said to have {count} attributes"))),
            },
        };
        while self.lines.len() < count {
            let line = if self.after_marker { cursor.secret(data)? } else { cursor.string(data)? };
            let Some(line) = line else { return Ok(false) };
            self.after_marker = &data[line.clone()] == SECRET_MARKER && !self.after_marker;
            if !self.after_marker {
                self.lines.push(line);
            }
        }
        while self.type_strings > 0 {
            if cursor.string(data)?.is_none() {
                return Ok(false);
            }
            self.type_strings -= 1;
        }
        Ok(true)
    }

    pub fn ad<'a>(&'a self, data: &'a [u8]) -> RawAd<'a> {
        RawAd { data, lines: &self.lines }
    }
}

/// Reads a query's answer, `1, ad, 1, ad, ..., 0`, holding only about one ad at a time however long the message is.
pub struct AdStream<'c> {
    connection: &'c mut Connection,
    plaintext: Vec<u8>,
    /// Where the current entry starts in `plaintext`. Cursor and scanner count from here.
    start: usize,
    cursor: Cursor,
    scanner: AdScanner,
    discarded: u64,
    has_last_packet: bool,
    is_finished: bool,
}

impl<'c> AdStream<'c> {
    pub(super) fn new(connection: &'c mut Connection) -> Self {
        Self {
            cursor: connection.cursor(),
            connection,
            plaintext: Vec::new(),
            start: 0,
            scanner: AdScanner::default(),
            discarded: 0,
            has_last_packet: false,
            is_finished: false,
        }
    }

    /// The next ad, or `None` at the end of the answer. Not cancel-safe.
    pub async fn next(&mut self) -> Result<Option<RawAd<'_>>> {
        if self.is_finished {
            return Ok(None);
        }
        self.start += std::mem::take(&mut self.cursor.position);
        let more = loop {
            match self.cursor.int(&self.plaintext[self.start..]) {
                Some(more) => break more,
                None => self.read_packet().await?,
            }
        };
        if more == 0 {
            while !self.has_last_packet {
                self.read_packet().await?;
            }
            self.is_finished = true;
            return Ok(None);
        }
        self.scanner.begin(TYPE_STRINGS);
        while !self.scanner.advance(&mut self.cursor, &mut self.plaintext[self.start..])? {
            self.read_packet().await?;
        }
        Ok(Some(self.scanner.ad(&self.plaintext[self.start..])))
    }

    /// How much of the message has arrived.
    pub fn bytes_read(&self) -> u64 {
        self.discarded + self.plaintext.len() as u64
    }

    async fn read_packet(&mut self) -> Result<()> {
        if self.has_last_packet {
            return Err(cut_short("the rest of a list of ads"));
        }
        self.discarded += self.start as u64;
        self.plaintext.drain(..std::mem::take(&mut self.start));
        self.has_last_packet = self.connection.read_packet(&mut self.plaintext).await?;
        Ok(())
    }
}
