//! What is read of an ad's lines before any is parsed: what it is, whose it is, and which version.

/// The attributes that a [`Header`] needs of a slot, as a projection.
pub(super) const STAMP_ATTRIBUTES: &str = "Name LastHeardFrom UpdatesTotal UpdateSequenceNumber Offline";

/// The texts of a few attributes; empty for those that are missing.
#[derive(Default)]
pub(super) struct Header<'a> {
    pub my_type: &'a [u8],
    pub name: &'a [u8],
    last_heard_from: &'a [u8],
    updates_total: &'a [u8],
    sequence_number: &'a [u8],
    offline: &'a [u8],
}

/// What an ad in an answer is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Submitter,
    Slot,
    /// Only the [`STAMP_ATTRIBUTES`] of a slot, or a slot that lacks `MyType`.
    StampOnly,
    Private,
}

/// Tells one version of an ad from the next. Stamps are only compared for equality, so no clock has to be right.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp {
    /// In whole seconds, and a sender may supply its own.
    last_heard_from: i64,
    /// Counted by the collector itself, unless `COLLECTOR_DAEMON_STATS` is off.
    updates_total: Option<i64>,
    /// Counted by a startd, but not by `condor_advertise`.
    sequence_number: Option<i64>,
}

impl<'a> Header<'a> {
    pub fn read(lines: &[&'a [u8]]) -> Self {
        let mut header = Self::default();
        for line in lines {
            let (name, field) = match line.first().map(u8::to_ascii_lowercase) {
                Some(b'm') => ("MyType", &mut header.my_type),
                Some(b'n') => ("Name", &mut header.name),
                Some(b'l') => ("LastHeardFrom", &mut header.last_heard_from),
                Some(b'o') => ("Offline", &mut header.offline),
                Some(b'u') if text_of(line, "UpdatesTotal").is_some() => ("UpdatesTotal", &mut header.updates_total),
                Some(b'u') => ("UpdateSequenceNumber", &mut header.sequence_number),
                _ => continue,
            };
            if let Some(text) = text_of(line, name) {
                *field = text;
            }
        }
        header
    }

    /// Private ads are asked for without `MyType` and `LastHeardFrom`, and stamps without `MyType`.
    pub fn kind(&self) -> Kind {
        match self.my_type {
            b"\"Submitter\"" => Kind::Submitter,
            b"" if self.last_heard_from.is_empty() => Kind::Private,
            b"" => Kind::StampOnly,
            _ => Kind::Slot,
        }
    }

    /// `None` for an ad that every fetch must ask for. Offline ads are such: our own matches are merged into them.
    pub fn stamp(&self) -> Option<Stamp> {
        let stamp = Stamp {
            last_heard_from: integer(self.last_heard_from)?,
            updates_total: integer(self.updates_total),
            sequence_number: integer(self.sequence_number),
        };
        let counted = stamp.updates_total.is_some() || stamp.sequence_number.is_some();
        (counted && matches!(self.offline, b"" | b"false")).then_some(stamp)
    }
}

impl Stamp {
    pub fn last_heard_from(self) -> i64 {
        self.last_heard_from
    }

    pub fn has_updates_total(self) -> bool {
        self.updates_total.is_some()
    }

    /// Whether any further update must change the stamp, given the latest second that the collector was seen in.
    pub fn is_settled(self, latest_second: i64) -> bool {
        self.has_updates_total() || self.last_heard_from < latest_second
    }
}

/// The text after the `=`, if `line` sets `name`.
pub(super) fn text_of<'a>(line: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let (start, rest) = line.split_at_checked(name.len())?;
    if !start.eq_ignore_ascii_case(name.as_bytes()) {
        return None;
    }
    Some(rest.trim_ascii_start().strip_prefix(b"=")?.trim_ascii())
}

pub(super) fn integer(text: &[u8]) -> Option<i64> {
    str::from_utf8(text).ok()?.parse().ok()
}
