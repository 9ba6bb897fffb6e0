//! Reading the ads of a file one by one.

use std::fmt;
use std::io::{self, Read};
use std::iter::FusedIterator;
use std::str::FromStr;

use super::input::Input;
use super::{FormError, ReadError, bracketed, long, xml};
use crate::Ad;
use crate::parse::tokens::skip_blanks;

const LOOK_AHEAD: usize = 1 << 20;

/// An iterator over the ads of a file, pipe or other stream, in whichever form it has.
///
/// It holds the text of one ad at a time, and buffers its input itself. An ad that cannot be read gives
/// [`ReadError::Form`] in its place, and the ads after it follow. After [`ReadError::Io`] there are no more.
///
/// ```
/// use classad::forms::{ReadError, Reader};
///
/// // This could be a `File`, `stdin().lock()` or the output of `condor_status -long`.
/// let file = "Name = \"a\"\nCpus = 4\n\nName = \"b\"\nCpus = (\n\nName = \"c\"\nCpus = 8\n".as_bytes();
/// let mut cpus = 0;
/// for ad in Reader::new(file) {
///     match ad {
///         Ok(ad) => cpus += ad.integer("Cpus").unwrap_or(0),
///         Err(ReadError::Form(error)) => assert_eq!((error.line, error.name.as_deref()), (5, Some("b"))),
///         Err(ReadError::Io(error)) => return Err(error),
///     }
/// }
/// assert_eq!(cpus, 12);
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// It gives what [`read`](super::read) gives. In three cases it reads 1 MiB ahead to decide, where `read` looks at the
/// whole file: where a broken ad ends, whether lines end in carriage returns alone, and whether JSON has lost the
/// backslashes of `"\/Expr(…)\/"`.
pub struct Reader<R> {
    input: Input<R>,
    state: State,
    last_was_error: bool,
}

enum State {
    AtStart,
    Long(long::Reader),
    Bracketed(bracketed::Reader),
    Xml,
    Finished,
}

/// What comes next in a file.
pub(super) enum Item {
    Ad(Ad),
    BrokenAd(FormError),
    End,
    /// The file ends before its list of ads does.
    EarlyEnd(FormError),
}

impl<R: Read> Reader<R> {
    /// Reads from `source`, which may be any [`Read`] or [`BufRead`](io::BufRead).
    pub fn new(source: R) -> Self {
        Self::with_look_ahead(source, LOOK_AHEAD)
    }

    pub(super) fn with_look_ahead(source: R, bytes: usize) -> Self {
        Self { input: Input::new(source, bytes), state: State::AtStart, last_was_error: false }
    }

    fn next_item(&mut self) -> io::Result<Item> {
        match &mut self.state {
            State::AtStart => {
                self.state = self.recognize_form()?;
                self.next_item()
            }
            State::Long(reader) => reader.next(&mut self.input),
            State::Bracketed(reader) => reader.next(&mut self.input),
            State::Xml => xml::next(&mut self.input),
            State::Finished => Ok(Item::End),
        }
    }

    fn recognize_form(&mut self) -> io::Result<State> {
        let start = length_of_heading(&mut self.input, 0)?;
        let first = match self.input.text().get(start) {
            Some(b'<') => return Ok(State::Xml),
            Some(&bracket @ (b'[' | b'{')) => bracket,
            _ => return Ok(State::Long(long::Reader::default())),
        };
        let second = start + 1 + length_of_heading(&mut self.input, start + 1)?;
        Ok(State::Bracketed(match (first, self.input.text().get(second)) {
            (b'[', Some(b'{' | b']')) | (b'{', Some(b'"')) => bracketed::Reader::for_json(),
            _ => bracketed::Reader::for_new_syntax(),
        }))
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = Result<Ad, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        let item = self.next_item();
        if !matches!(item, Ok(Item::Ad(_) | Item::BrokenAd(_))) {
            self.state = State::Finished;
        }
        let result = match item {
            Ok(Item::Ad(ad)) => Ok(ad),
            Ok(Item::End) => return None,
            // The broken ad has reported it.
            Ok(Item::EarlyEnd(_)) if self.last_was_error => return None,
            Ok(Item::BrokenAd(error) | Item::EarlyEnd(error)) => Err(error.into()),
            Err(error) => Err(error.into()),
        };
        self.last_was_error = result.is_err();
        Some(result)
    }
}

impl<R: Read> FusedIterator for Reader<R> {}

impl<R: Read> fmt::Debug for Reader<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("line", &self.input.line_at(0)).finish_non_exhaustive()
    }
}

/// The length of the empty lines and comments from `start` on. Reads until it is known what follows them.
pub(super) fn length_of_heading(input: &mut Input<impl Read>, start: usize) -> io::Result<usize> {
    loop {
        let text = &input.text()[start..];
        let mut rest = skip_blanks(text);
        while let [b'#', comment @ ..] = rest {
            rest = skip_blanks(&comment[memchr::memchr(b'\n', comment).unwrap_or(comment.len())..]);
        }
        let length = text.len() - rest.len();
        let may_go_on = matches!(rest, [] | [b'/'] | [b'/', b'*', ..]);
        if !may_go_on || !input.read_more()? {
            return Ok(length);
        }
    }
}

/// Reads one ad in any [`Form`](super::Form). Text without an ad is an empty ad, and text with several is an error.
///
/// ```
/// use classad::Ad;
///
/// let ad: Ad = "Cpus = 4\nMemory = Cpus * 1024".parse()?;
/// assert_eq!(ad.integer("Memory"), Some(4096));
/// assert_eq!(ad, "[ Cpus = 4; Memory = Cpus * 1024 ]".parse()?);
/// assert_eq!(ad, r#"{"Cpus": 4, "Memory": "\/Expr(Cpus * 1024)\/"}"#.parse()?);
/// # Ok::<(), classad::forms::FormError>(())
/// ```
impl FromStr for Ad {
    type Err = FormError;

    fn from_str(text: &str) -> Result<Self, FormError> {
        let mut reader = Reader::with_look_ahead(text.as_bytes(), usize::MAX);
        let ad = reader.next().and_then(without_io).transpose()?.unwrap_or_default();
        let line = reader.input.line_at(0);
        match reader.next().and_then(without_io).transpose()? {
            None => Ok(ad),
            Some(_) => Err(FormError { line, name: None, cause: "expected one ad, but a second follows".into() }),
        }
    }
}

/// For bytes in memory, whose reading cannot fail.
pub(super) fn without_io(result: Result<Ad, ReadError>) -> Option<Result<Ad, FormError>> {
    match result {
        Ok(ad) => Some(Ok(ad)),
        Err(ReadError::Form(error)) => Some(Err(error)),
        Err(ReadError::Io(_)) => None,
    }
}
