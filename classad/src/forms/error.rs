//! What can be wrong with a file of ads.

use std::io::{self, Read};
use std::sync::LazyLock;

use super::input::Input;
use crate::ParseError;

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

/// Why a [`Reader`](super::Reader) gave no ad.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// This ad is broken. Others may follow.
    #[error(transparent)]
    Form(#[from] FormError),
    /// The source failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// What text pasted from a page or a word processor brings, and an editor hardly shows.
const LOOK_ALIKES: [(char, &str); 2] =
    [('\u{a0}', "; the line has a no-break space"), ('\u{201c}', "; the line has a curly quote")];
/// How much of a line is searched for those.
pub(super) const SEARCHED_BYTES: usize = 1000;

impl FormError {
    /// An error at `offset` in the input's text, in the ad that takes up its first `ad_length` bytes.
    pub(super) fn at(input: &Input<impl Read>, offset: usize, ad_length: usize, mut cause: String) -> Self {
        let text = input.text();
        let rest_of_line = text[offset..].iter().take(SEARCHED_BYTES).take_while(|byte| **byte != b'\n').count();
        let line = String::from_utf8_lossy(&text[offset..offset + rest_of_line]);
        if let Some((_, remark)) = LOOK_ALIKES.iter().find(|(character, _)| line.contains(*character)) {
            cause.push_str(remark);
        }
        Self { line: input.line_at(offset), name: name_in(&text[..ad_length]), cause }
    }

    /// An error at the end of the file.
    pub(super) fn at_end(input: &Input<impl Read>, cause: String) -> Self {
        Self::at(input, input.text().len(), 0, cause)
    }
}

pub(super) fn cause(error: &ParseError) -> String {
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
