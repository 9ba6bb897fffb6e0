//! Files of ads, in the four forms that HTCondor's tools write.
//!
//! [`read`] takes a whole file in memory, and a [`Reader`] takes a stream. Both recognize the form.
//!
//! ```
//! use classad::forms::{self, Form};
//!
//! let ads: Vec<_> = forms::read(b"Name = \"a\"\n\nName = \"b\"\n").into_iter().collect::<Result<_, _>>()?;
//! assert_eq!(forms::write(Form::New, &ads), b"{\n[ Name = \"a\" ]\n,\n[ Name = \"b\" ]\n}\n");
//! # Ok::<(), forms::FormError>(())
//! ```

mod bracketed;
mod error;
mod input;
mod json;
mod long;
mod reader;
mod xml;

pub use error::{FormError, ReadError};
pub use reader::Reader;

use crate::unparse::{Style, Writer};
use crate::{Ad, Attribute};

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

/// Lists and records within one another, beyond which an ad in JSON or XML is refused.
pub(crate) const MAX_NESTING: u32 = 64;

/// Reads a file in whichever form it has. An ad that cannot be read gives an error in its place.
pub fn read(file: &[u8]) -> Vec<Result<Ad, FormError>> {
    Reader::with_look_ahead(file, usize::MAX).filter_map(reader::without_io).collect()
}

/// Writes ads as HTCondor's tools do: with attributes sorted by name, and without the private ones.
pub fn write<'a>(form: Form, ads: impl IntoIterator<Item = &'a Ad>) -> Vec<u8> {
    let [start, between, end] = match form {
        Form::Long => ["", "", ""],
        Form::New => ["{\n", ",\n", "}\n"],
        Form::Json => ["[\n", ",\n", "]\n"],
        Form::Xml => [xml::HEADING, "", "\n</classads>\n"],
    };
    let write_ad: fn(&mut Writer, &[&Attribute]) = match form {
        Form::Long => long::write,
        Form::New => bracketed::write_new,
        Form::Json => json::write,
        Form::Xml => xml::write,
    };
    Writer::write(Style::New, |writer| {
        writer.push(start);
        for (index, ad) in ads.into_iter().enumerate() {
            writer.push(if index == 0 { "" } else { between });
            let mut attributes = ad.public_attributes();
            attributes.sort_by_key(|attribute| attribute.name());
            write_ad(writer, &attributes);
        }
        writer.push(end);
    })
}
