//! Replaying a journal, and telling a torn end from damage.

use std::collections::BTreeMap;

use classad::{Ad, Attribute, Expr};

use super::{BEGIN, COMMIT, CREATE, DESTROY, HEADER, Header, SET, UNSET};

/// A bad line with history after it, which dropping the rest of the file would lose.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line} is damaged: {cause}")]
pub struct Damage {
    /// From 1.
    pub line: usize,
    /// What is wrong with it.
    pub cause: &'static str,
}

/// Something that a readable journal could not give.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Loss {
    /// The file stops in the middle of a line or a transaction, as a crash or a copy in progress leaves it.
    #[error("it ends in an unfinished line or transaction; what starts at line {0} is dropped")]
    Unfinished(usize),
    /// Only the end of the file is bad.
    #[error("{damage}; what starts at line {from} is dropped")]
    BadEnd {
        /// The first bad line.
        damage: Damage,
        /// The first dropped line.
        from: usize,
    },
    /// Some bytes are not UTF-8.
    #[error("it is not all UTF-8 text; the other bytes are replaced")]
    Encoding,
}

/// What a file holds.
#[derive(Debug, Default)]
pub struct Journal {
    /// The first line, if there is one.
    pub header: Option<Header>,
    /// What could not be read.
    pub losses: Vec<Loss>,
    ads: BTreeMap<String, Ad>,
}

enum Line<'a> {
    Blank,
    Header(Header),
    Begin,
    Commit,
    Change(&'a str, Change<'a>),
}

enum Change<'a> {
    Create,
    Destroy,
    Set(Attribute),
    Unset(&'a str),
}

impl Journal {
    /// Replays a file.
    pub fn read(bytes: &[u8]) -> Result<Self, Damage> {
        // Not UTF-16, since records are appended to the file.
        let (whole, has_bad_bytes) = encoding_rs::UTF_8.decode_with_bom_removal(bytes);
        let (complete, partial) = whole.split_at(whole.rfind('\n').map_or(0, |end| end + 1));
        let mut journal = Self::default();
        // The line on which the open transaction began, and its changes.
        let mut open: Option<(usize, Vec<(&str, Change<'_>)>)> = None;
        let mut lines = (1..).zip(complete.lines());
        let mut bad_end = None;
        while let Some((number, line)) = lines.next() {
            match (parse(line), &mut open) {
                (Ok(Line::Blank), _) => {}
                (Ok(Line::Header(header)), _) => journal.header = Some(header),
                // Like stock, let a second beginning carry on the transaction.
                (Ok(Line::Begin), Some(_)) | (Ok(Line::Commit), None) => {}
                (Ok(Line::Begin), None) => open = Some((number, Vec::new())),
                (Ok(Line::Commit), Some((_, changes))) => {
                    for (key, change) in changes.drain(..) {
                        journal.apply(key, change);
                    }
                    open = None;
                }
                (Ok(Line::Change(key, change)), Some((_, changes))) => changes.push((key, change)),
                (Ok(Line::Change(key, change)), None) => journal.apply(key, change),
                (Err(cause), _) => {
                    let damage = Damage { line: number, cause };
                    let is_journal = journal.header.is_some() || !journal.ads.is_empty();
                    if !is_journal || lines.any(|(_, later)| takes_effect(later, open.is_some())) {
                        return Err(damage);
                    }
                    bad_end = Some(damage);
                }
            }
        }
        if complete.trim().is_empty() && !could_begin_a_file(partial) {
            return Err(Damage { line: 1, cause: "it is no record, and no line ends in LF or CRLF" });
        }
        let begun = open.map(|(line, _)| line);
        let torn = (!partial.trim().is_empty()).then(|| complete.lines().count() + 1);
        journal.losses.extend(match bad_end {
            Some(damage) => Some(Loss::BadEnd { from: begun.unwrap_or(damage.line), damage }),
            None => begun.or(torn).map(Loss::Unfinished),
        });
        if has_bad_bytes && complete.contains(char::REPLACEMENT_CHARACTER) {
            journal.losses.push(Loss::Encoding);
        }
        Ok(journal)
    }

    pub(in crate::fairshare) fn into_ads(self) -> BTreeMap<String, Ad> {
        self.ads
    }

    fn apply(&mut self, key: &str, change: Change<'_>) {
        match (change, self.ads.get_mut(key)) {
            (Change::Create, None) => drop(self.ads.insert(key.to_owned(), Ad::new())),
            (Change::Destroy, Some(_)) => drop(self.ads.remove(key)),
            (Change::Set(attribute), Some(ad)) => {
                ad.insert(attribute);
            }
            (Change::Unset(name), Some(ad)) => {
                ad.remove(name);
            }
            _ => {}
        }
    }
}

/// Whether a line after a bad one holds history. A compacted file has no commits, so any record outside a
/// transaction counts; stock would drop those without a word.
fn takes_effect(line: &str, in_transaction: bool) -> bool {
    match parse(line) {
        Ok(Line::Commit) => true,
        Ok(Line::Change(..)) => !in_transaction,
        _ => false,
    }
}

/// Whether text without a line end may be a header that was cut short.
fn could_begin_a_file(text: &str) -> bool {
    let text = text.trim();
    (HEADER.starts_with(text) || text.starts_with(HEADER)) && text.split_ascii_whitespace().count() <= 4
}

fn parse(line: &str) -> Result<Line<'_>, &'static str> {
    let (code, rest) = first_word(line.trim_ascii());
    let (key, rest) = first_word(rest);
    let (name, value) = first_word(rest);
    let change = match code {
        "" => return Ok(Line::Blank),
        BEGIN => return Ok(Line::Begin),
        COMMIT => return Ok(Line::Commit),
        HEADER => {
            let numbers = key.parse().ok().zip(value.parse().ok());
            let header = numbers.map(|(sequence, created_at)| Line::Header(Header { sequence, created_at }));
            return header.ok_or("it needs a sequence number and a time");
        }
        CREATE | DESTROY if key.is_empty() => return Err("it has no key"),
        SET | UNSET if name.is_empty() => return Err("it has no attribute name"),
        // The name would end there, and the rest be saved as the start of a value that cannot be read.
        SET if name.contains('=') => return Err("its attribute name holds `=`"),
        CREATE => Change::Create,
        DESTROY => Change::Destroy,
        // An attribute alone would ignore text after its value, which is what a lost line end looks like.
        SET => Expr::parse(value)
            .and_then(|_| Attribute::parse(format!("{name} = {value}").as_bytes()))
            .map(Change::Set)
            .map_err(|_| "its value is missing or is not a ClassAd expression")?,
        UNSET => Change::Unset(name),
        _ => return Err("it does not start with a record number from 101 to 107"),
    };
    Ok(Line::Change(key, change))
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once([' ', '\t']).map_or((text, ""), |(word, rest)| (word, rest.trim_ascii_start()))
}
