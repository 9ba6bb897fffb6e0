//! The text of a saved file of ads, without what tools and terminals print around the ads.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::LazyLock;

use encoding_rs_io::DecodeReaderBytes;
use flate2::bufread::MultiGzDecoder;
use pcre2::bytes::Regex;

const GZIP: &[u8] = b"\x1f\x8b";
const OTHER_ARCHIVES: [(&[u8], &str); 4] =
    [(b"BZh9", "bzip2"), (b"\xfd7zXZ", "xz"), (b"\x28\xb5\x2f\xfd", "zstd"), (b"PK\x03\x04", "zip")];

/// The lines that are known to stand between ads.
static BETWEEN_ADS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let lines = [
        // condor_q, and history files
        r"-- (Schedd|Submitter): .*|All queues are empty|\*\*\*.*",
        // condor_submit
        r"(Dry-Run|Submitting) job\(s\)\.*|\.+|\*\* Proc .*|\d+ job\(s\) .*|To monitor your job.*",
        // A shell's prompt, alone or with one of HTCondor's commands
        r"(\([^)]*\) )?(\[[^]]*@[^]]*\]|[\w.@:~/\\ -]*)[$%#>]( .*condor_.*)?",
        // Markdown
        r"```\w*",
    ];
    Regex::new(&format!(r"^\s*(?:{})\s*$", lines.join("|"))).ok()
});

/// How `condor_q -global` says that a schedd did not answer.
const FAILED_SCHEDD: &[u8] = b"-- Failed to fetch ads";

/// No ad has two of these, so a second one shows that two ads have run together.
const IDENTIFYING: [&str; 2] = ["Name", "ProcId"];

/// The lines that call for a warning, by their numbers.
#[derive(Default)]
pub struct OddLines {
    /// Text of no known kind, outside any ad. It is skipped.
    pub stray: Vec<usize>,
    /// Each says that a schedd's jobs are missing.
    pub failed_schedds: Vec<usize>,
    /// Each has the second `Name` or `ProcId` of one ad.
    pub second_ids: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    BeforeAds,
    /// In an ad of the long form.
    InAd,
    /// After an ad of the long form.
    AfterAd,
    /// In JSON, XML or new syntax, where lines have no fixed shape.
    InBrackets,
}

/// Gives the file with its other lines blanked, so that all lines keep their numbers.
pub struct SavedText<'a> {
    source: Box<dyn BufRead + 'a>,
    /// With the byte that ends it.
    line: Vec<u8>,
    handed_out: usize,
    number: usize,
    place: Place,
    /// Which of [`IDENTIFYING`] the present ad has had.
    ids_seen: [bool; 2],
    pub odd_lines: OddLines,
}

impl<'a> SavedText<'a> {
    pub fn new(file: impl Read + 'a) -> io::Result<Self> {
        let mut file = BufReader::new(file);
        let start = file.fill_buf()?;
        if let Some((_, program)) = OTHER_ARCHIVES.iter().find(|(magic, _)| start.starts_with(magic)) {
            return Err(io::Error::other(format!("it is packed with {program}; unpack it, or pack it with gzip")));
        }
        let unpacked: Box<dyn Read + 'a> =
            if start.starts_with(GZIP) { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        Ok(Self {
            // Without a byte-order mark the bytes stay as they are, since a ClassAd string need not be UTF-8.
            source: Box::new(BufReader::new(DecodeReaderBytes::new(unpacked))),
            line: Vec::new(),
            handed_out: 0,
            number: 0,
            place: Place::BeforeAds,
            ids_seen: [false; 2],
            odd_lines: OddLines::default(),
        })
    }

    /// Leaves the line empty at the end of the file.
    fn read_line(&mut self) -> io::Result<()> {
        let follows_carriage_return = self.line.ends_with(b"\r");
        self.line.clear();
        self.handed_out = 0;
        loop {
            let available = self.source.fill_buf()?;
            let end = memchr::memchr2(b'\n', b'\r', available);
            let length = end.map_or(available.len(), |end| end + 1);
            self.line.extend_from_slice(&available[..length]);
            self.source.consume(length);
            if end.is_some() || length == 0 {
                break;
            }
        }
        let completes_crlf = follows_carriage_return && self.line == b"\n";
        if !completes_crlf {
            self.number += 1;
            if !self.keeps_line() {
                self.line.retain(u8::is_ascii_whitespace);
                self.end_ad();
            }
        }
        Ok(())
    }

    fn keeps_line(&mut self) -> bool {
        let text = self.line.trim_ascii();
        let Some(first) = text.first() else { return false };
        if *first == b'#' {
            return true;
        }
        if self.place != Place::InBrackets
            && let Some(name) = assigned_name(text)
        {
            let id = IDENTIFYING.iter().position(|id| id.as_bytes().eq_ignore_ascii_case(name));
            if id.is_some_and(|id| std::mem::replace(&mut self.ids_seen[id], true)) {
                self.odd_lines.second_ids.push(self.number);
            }
            self.place = Place::InAd;
            return true;
        }
        if text.starts_with(FAILED_SCHEDD) {
            self.odd_lines.failed_schedds.push(self.number);
            return false;
        }
        if BETWEEN_ADS.as_ref().is_some_and(|known| known.is_match(text).unwrap_or(false)) {
            return false;
        }
        match self.place {
            // A line that was wrapped must cost its ad, since the expression before it is cut short.
            Place::InAd | Place::InBrackets => true,
            Place::BeforeAds if b"[{</".contains(first) => {
                self.place = Place::InBrackets;
                true
            }
            Place::BeforeAds | Place::AfterAd => {
                self.odd_lines.stray.push(self.number);
                false
            }
        }
    }

    fn end_ad(&mut self) {
        if self.place == Place::InAd {
            self.place = Place::AfterAd;
            self.ids_seen = [false; 2];
        }
    }
}

impl Read for SavedText<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            if self.handed_out == self.line.len() {
                self.read_line()?;
            }
            let length = (&self.line[self.handed_out..]).read(&mut buffer[filled..])?;
            if length == 0 {
                break;
            }
            self.handed_out += length;
            filled += length;
        }
        Ok(filled)
    }
}

/// The name in `Name = text`.
fn assigned_name(line: &[u8]) -> Option<&[u8]> {
    let name = line[..memchr::memchr(b'=', line)?].trim_ascii_end();
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.+-".contains(byte) || !byte.is_ascii();
    (name.starts_with(b"'") || name.iter().all(is_in_name)).then_some(name)
}
