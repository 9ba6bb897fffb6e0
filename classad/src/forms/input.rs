//! The part of a file that has been read and not yet turned into ads.

use std::io::{self, ErrorKind, Read};

use encoding_rs_io::DecodeReaderBytes;

const CHUNK: usize = 64 << 10;
/// How much is kept of what has been consumed, to tell how an ad is indented.
const KEPT_BEFORE: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
enum LineEnds {
    Unknown,
    /// With or without carriage returns.
    LineFeeds,
    /// These are turned into line feeds. Otherwise all after the first attribute would pass for trailing text.
    CarriageReturns,
}

pub(super) struct Input<R> {
    /// Without a byte-order mark the bytes stay as they are, since a ClassAd string need not be UTF-8.
    source: DecodeReaderBytes<R, Vec<u8>>,
    chunk: Box<[u8]>,
    buffer: Vec<u8>,
    consumed: usize,
    /// The number of the line on which the text starts.
    line: usize,
    line_ends: LineEnds,
    has_all: bool,
    /// How far to read on before settling what later text could change.
    pub look_ahead: usize,
}

impl<R: Read> Input<R> {
    pub fn new(source: R, look_ahead: usize) -> Self {
        Self {
            source: DecodeReaderBytes::new(source),
            chunk: vec![0; CHUNK].into(),
            buffer: Vec::new(),
            consumed: 0,
            line: 1,
            line_ends: LineEnds::Unknown,
            has_all: false,
            look_ahead,
        }
    }

    /// What has been read and not consumed.
    pub fn text(&self) -> &[u8] {
        &self.buffer[self.consumed..]
    }

    /// Whether the text goes to the end of the file.
    pub fn has_all(&self) -> bool {
        self.has_all
    }

    /// The number of the line that has this offset in the text.
    pub fn line_at(&self, offset: usize) -> usize {
        self.line + memchr::memchr_iter(b'\n', &self.text()[..offset]).count()
    }

    /// The text's first byte, with the blanks and tabs before it.
    pub fn indented_start(&self) -> &[u8] {
        let before = self.buffer[..self.consumed].iter().rev().take(KEPT_BEFORE);
        let indent = before.take_while(|byte| b" \t".contains(byte)).count();
        &self.buffer[self.consumed - indent..=self.consumed]
    }

    pub fn consume(&mut self, length: usize) {
        self.line = self.line_at(length);
        self.consumed += length;
    }

    /// Lengthens the text, or finds the end of the file. Returns false if that had been found before.
    pub fn read_more(&mut self) -> io::Result<bool> {
        if self.has_all {
            return Ok(false);
        }
        if self.consumed > KEPT_BEFORE + self.text().len() {
            self.buffer.drain(..self.consumed - KEPT_BEFORE);
            self.consumed = KEPT_BEFORE;
        }
        // Callers go through the text again, so a long one must grow by a share of its length.
        let old_end = self.buffer.len();
        let growth = if self.text().len() > CHUNK { self.text().len() / 2 } else { 1 };
        while self.buffer.len() < old_end + growth && !self.has_all {
            self.read_chunk()?;
        }
        self.settle_line_ends(old_end)?;
        Ok(true)
    }

    /// Reads until there is a further `closing`, or up to the end of the file.
    pub fn read_past(&mut self, closing: &[u8]) -> io::Result<()> {
        loop {
            let searched = self.text().len().saturating_sub(closing.len() - 1);
            if !self.read_more()? || memchr::memmem::find(&self.text()[searched..], closing).is_some() {
                return Ok(());
            }
        }
    }

    /// Reads until the text has this length, or up to the end of the file.
    pub fn read_up_to(&mut self, length: usize) -> io::Result<()> {
        while self.text().len() < length && self.read_more()? {}
        Ok(())
    }

    /// Whether an ad that does not parse is broken rather than incomplete. Both offsets are in the text.
    pub fn has_whole_broken_ad(&self, error: usize, end: usize) -> bool {
        self.has_all || self.text().len() > error.max(end).saturating_add(self.look_ahead)
    }

    fn read_chunk(&mut self) -> io::Result<&[u8]> {
        let length = loop {
            match self.source.read(&mut self.chunk) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => break result?,
            }
        };
        self.has_all = length == 0;
        self.buffer.extend_from_slice(&self.chunk[..length]);
        Ok(&self.chunk[..length])
    }

    /// The buffer is new from `start` on.
    fn settle_line_ends(&mut self, start: usize) -> io::Result<()> {
        if self.line_ends == LineEnds::Unknown && memchr::memchr2(b'\n', b'\r', &self.buffer[start..]).is_some() {
            let mut has_line_feed = self.buffer[start..].contains(&b'\n');
            while !has_line_feed && !self.has_all && self.buffer.len() - start < self.look_ahead {
                has_line_feed = self.read_chunk()?.contains(&b'\n');
            }
            self.line_ends = if has_line_feed { LineEnds::LineFeeds } else { LineEnds::CarriageReturns };
        }
        if self.line_ends == LineEnds::CarriageReturns {
            for byte in self.buffer[start..].iter_mut().filter(|byte| **byte == b'\r') {
                *byte = b'\n';
            }
        }
        Ok(())
    }
}
