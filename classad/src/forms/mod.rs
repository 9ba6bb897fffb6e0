//! Files of ads, in the four forms that HTCondor's tools write.
//!
//! ```
//! use classad::forms::{self, Form};
//!
//! let ads: Vec<_> = forms::read(b"Name = \"a\"\n\nName = \"b\"\n").into_iter().collect::<Result<_, _>>()?;
//! assert_eq!(forms::write(Form::New, &ads), b"{\n[ Name = \"a\" ]\n,\n[ Name = \"b\" ]\n}\n");
//! # Ok::<(), forms::FormError>(())
//! ```

mod bracketed;
mod json;
mod long;
mod xml;

use std::sync::LazyLock;

use crate::parse::tokens::{skip_blanks, skip_spaces};
use crate::unparse::{Style, Writer};
use crate::{Ad, Attribute, ParseError};

/// The form of a file of ads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// `Name = text` lines in old syntax, with an empty line after each ad, as from `-long`.
    Long,
    /// A list of records in new syntax, as from `-long:new`.
    New,
    /// As from `-json`.
    Json,
    /// As from `-xml`.
    Xml,
}

/// Why an ad in a file could not be read. It quotes nothing from the ad but names.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}{}: {cause}", name.as_ref().map(|name| format!(", in the ad named {name:?}")).unwrap_or_default())]
pub struct FormError {
    /// The number of the line with the error, from 1.
    pub line: usize,
    /// The ad's `Name`, if it has one.
    pub name: Option<String>,
    /// What is wrong.
    pub cause: String,
}

/// Lists and records within one another, beyond which an ad in JSON or XML is refused.
const MAX_NESTING: u32 = 64;

/// What text pasted from a page or a word processor brings, and an editor hardly shows.
const LOOK_ALIKES: [(char, &str); 2] =
    [('\u{a0}', "; the line has a no-break space"), ('\u{201c}', "; the line has a curly quote")];

/// Reads a file in whichever form it has. An ad that cannot be read gives an error in its place.
pub fn read(file: &[u8]) -> Vec<Result<Ad, FormError>> {
    // Without a byte-order mark the bytes stay as they are, since a ClassAd string need not be UTF-8.
    let decoded = encoding_rs::Encoding::for_bom(file).map(|(encoding, _)| encoding.decode(file).0);
    let file = decoded.as_ref().map_or(file, |text| text.as_bytes());
    // With carriage returns alone for line ends, all after the first attribute would pass for trailing text.
    if !file.contains(&b'\n') && file.contains(&b'\r') {
        return read(&file.iter().map(|&byte| if byte == b'\r' { b'\n' } else { byte }).collect::<Vec<_>>());
    }
    let (mut reader, start) = (Reader::new(file), skip_heading(file));
    match (start.first(), skip_blanks(start.get(1..).unwrap_or_default()).first()) {
        (Some(b'<'), _) => xml::read(&mut reader, start),
        (Some(b'['), Some(b'{' | b']')) | (Some(b'{'), Some(b'"')) => {
            let is_marked = memchr::memmem::find(file, json::MARK).is_some();
            bracketed::read(&mut reader, start, if is_marked { &bracketed::JSON } else { &bracketed::UNMARKED_JSON })
        }
        (Some(b'[' | b'{'), _) => bracketed::read(&mut reader, start, &bracketed::NEW),
        _ => long::read(&mut reader),
    }
    reader.ads
}

/// Skips empty lines and comments.
fn skip_heading(mut text: &[u8]) -> &[u8] {
    while let [b'#', comment @ ..] = skip_spaces(text) {
        text = &comment[memchr::memchr(b'\n', comment).unwrap_or(comment.len())..];
    }
    skip_blanks(text)
}

/// Writes ads as HTCondor's tools do: with attributes sorted by name, and without the private ones.
pub fn write<'a>(form: Form, ads: impl IntoIterator<Item = &'a Ad>) -> Vec<u8> {
    let ([start, between, end], write_ad): (_, fn(&mut Writer, &[&Attribute])) = match form {
        Form::Long => (["", "", ""], long::write),
        Form::New => (["{\n", ",\n", "}\n"], bracketed::write_new),
        Form::Json => (["[\n", ",\n", "]\n"], json::write),
        Form::Xml => ([xml::HEADING, "", "\n</classads>\n"], xml::write),
    };
    Writer::write(Style::New, |writer| {
        writer.push(start);
        for (index, ad) in ads.into_iter().enumerate() {
            writer.push(if index == 0 { "" } else { between });
            let mut attributes: Vec<_> = ad.iter().filter(|attribute| !attribute.is_private()).collect();
            attributes.sort_by_key(|attribute| attribute.name());
            write_ad(writer, &attributes);
        }
        writer.push(end);
    })
}

/// A file, and what has been read from it.
struct Reader<'a> {
    file: &'a [u8],
    ads: Vec<Result<Ad, FormError>>,
    /// An offset and the number of its line, so that many errors do not each count from the top.
    counted: (usize, usize),
}

impl<'a> Reader<'a> {
    fn new(file: &'a [u8]) -> Self {
        Self { file, ads: Vec::new(), counted: (0, 1) }
    }

    /// Where a tail of the file starts.
    fn offset(&self, rest: &[u8]) -> usize {
        self.file.len() - rest.len()
    }

    /// Notes an error at an offset, in the ad whose text is given.
    fn fail(&mut self, offset: usize, ad: &[u8], mut cause: String) {
        let offset = offset.clamp(self.counted.0, self.file.len());
        let line = self.counted.1 + memchr::memchr_iter(b'\n', &self.file[self.counted.0..offset]).count();
        self.counted = (offset, line);
        let rest_of_line = self.file[offset..].iter().take(1000).take_while(|byte| **byte != b'\n').count();
        let text = String::from_utf8_lossy(&self.file[offset..offset + rest_of_line]);
        cause.extend(LOOK_ALIKES.iter().find(|(character, _)| text.contains(*character)).map(|(_, remark)| *remark));
        self.ads.push(Err(FormError { line, name: name_in(ad), cause }));
    }
}

fn cause(error: &ParseError) -> String {
    format!("syntax error: expected {}", error.expected())
}

/// The name in the text of an ad that does not parse, in any form.
fn name_in(ad: &[u8]) -> Option<String> {
    static NAME: LazyLock<Option<pcre2::bytes::Regex>> = LazyLock::new(|| {
        pcre2::bytes::Regex::new(r#"(?i)\bName(?:"?\s*[=:]\s*"|">\s*<s>)([^"<\r\n]{1,200})["<]"#).ok()
    });
    let name = NAME.as_ref()?.captures(ad).ok()??.get(1)?.as_bytes();
    Some(String::from_utf8_lossy(name).into_owned())
}
