//! One line of a log: what is known about it, its header and its text.

use std::fmt::{self, Write};
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use jiff::fmt::strtime::{BrokenDownTime, Config, PosixCustom};
use jiff::tz::TimeZone;
use tracing::field::{Field, Visit};
use tracing::{Level, Metadata};

use super::{Category, Fields, Selection, Settings};

/// A line's category and weight.
#[derive(Clone, Copy)]
pub struct Kind {
    category: Category,
    level: Level,
}

impl Kind {
    /// The log's own remarks, such as those on rotation.
    pub const REMARK: Self = Self::new(Category::ALWAYS, Level::INFO);

    pub const fn new(category: Category, level: Level) -> Self {
        Self { category, level }
    }

    pub fn of(metadata: &Metadata<'_>) -> Self {
        Self::new(Category::of_target(metadata.target()), *metadata.level())
    }

    pub fn is_warning(self) -> bool {
        self.level <= Level::WARN
    }

    /// In syslog's numbers.
    pub fn severity(self) -> u8 {
        match self.level {
            Level::ERROR => 3,
            Level::WARN => 4,
            Level::INFO => 6,
            _ => 7,
        }
    }

    /// A log takes the line if it has any of these. So the main log takes every warning.
    pub fn selection(self) -> Selection {
        match self.level {
            Level::ERROR => self.category.lines().with(Category::ERROR.lines()),
            Level::WARN => self.category.lines().with(Category::ALWAYS.lines()),
            Level::INFO => self.category.lines(),
            _ => self.category.verbose_lines(),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub kind: Kind,
    /// Since 1970.
    pub time: Duration,
    pub text: &'a str,
}

impl Line<'_> {
    /// A line of the log's own, at the same time.
    pub fn remark(self, text: &str) -> Line<'_> {
        Line { kind: Kind::REMARK, time: self.time, text }
    }
}

pub fn since_1970(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}

/// Writes headers. Formatting a time is slow, so the last one is kept.
pub struct Header {
    fields: Fields,
    time_format: String,
    zone: TimeZone,
    descriptor: i32,
    /// The time, in milliseconds, that `text` is for.
    time: Option<u128>,
    text: String,
}

impl Header {
    pub fn new(settings: &Settings, zone: TimeZone, descriptor: i32) -> Self {
        Self {
            fields: settings.fields,
            time_format: settings.time_format.clone(),
            zone,
            descriptor,
            time: None,
            text: String::new(),
        }
    }

    /// Appends the header, the text and the line end.
    pub fn render(&mut self, line: Line<'_>, out: &mut Vec<u8>) {
        let time =
            if self.fields.milliseconds { line.time.as_millis() } else { u128::from(line.time.as_secs()) * 1000 };
        if self.time.replace(time) != Some(time) {
            self.text = self.format(line.time);
        }
        out.extend_from_slice(self.text.as_bytes());
        if self.fields.category {
            let end = if line.kind.level > Level::INFO { ":2) " } else { ") " };
            ["(", line.kind.category.name(), end].iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
        }
        out.extend_from_slice(line.text.as_bytes());
        out.push(b'\n');
    }

    fn format(&self, time: Duration) -> String {
        let seconds = time.as_secs();
        let mut text =
            if self.fields.unix_time { seconds.to_string() } else { self.local_time(&self.time_format, seconds) };
        text.extend(self.fields.milliseconds.then(|| format!(".{:03}", time.subsec_millis())));
        text.extend(self.fields.descriptor.then(|| format!(" (fd:{})", self.descriptor)));
        text.extend(self.fields.pid.then(|| format!(" (pid:{})", std::process::id())));
        text + " "
    }

    pub fn local_time(&self, format: &str, seconds: u64) -> String {
        local_time(format, seconds, &self.zone)
    }

    /// When the period of `length` seconds that holds `seconds` began, counting from local midnight.
    pub fn period_start(&self, seconds: u64, length: u64) -> u64 {
        let local = seconds.saturating_add_signed(self.zone.to_offset(timestamp(seconds)).seconds().into());
        seconds.saturating_sub(local.checked_rem(length).unwrap_or_default())
    }
}

fn timestamp(seconds: u64) -> Timestamp {
    Timestamp::from_second(seconds.cast_signed()).unwrap_or_default()
}

/// C's `strftime`: what it does not know stays as it is.
pub fn local_time(format: &str, seconds: u64, zone: &TimeZone) -> String {
    let time = timestamp(seconds).to_zoned_datetime(zone.clone());
    let like_c = Config::new().custom(PosixCustom::new()).lenient(true);
    BrokenDownTime::from(&time).to_string_with_config(&like_c, format).unwrap_or_else(|_| seconds.to_string())
}

/// Collects an event's message, and after it any other fields.
pub struct Message<'a>(pub &'a mut String);

impl Visit for Message<'_> {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        // Only a value's own formatting can fail, and what it wrote until then is still worth having.
        let _ = match field.name() {
            "message" => write!(self.0, "{value:?}"),
            name => write!(self.0, " {name}={value:?}"),
        };
    }
}

/// Leaves out the middle of a very long line, so that no peer's text can fill a log. The cause is often at the end.
pub fn shorten(text: &mut String) {
    const KEPT_AT_EACH_END: usize = 4096;
    if text.len() > 2 * KEPT_AT_EACH_END {
        let middle = text.floor_char_boundary(KEPT_AT_EACH_END)..text.ceil_char_boundary(text.len() - KEPT_AT_EACH_END);
        text.replace_range(middle.clone(), &format!(" [{} bytes left out] ", middle.len()));
    }
}

/// Spells out whatever could start a line or drive a terminal, since users choose much of what is logged.
pub fn escape(text: &mut String) {
    // No early exit, so that this compiles to vector instructions.
    if text.bytes().fold(true, |plain, byte| plain & (b' '..=b'~').contains(&byte)) {
        return;
    }
    for c in std::mem::take(text).chars() {
        if c != '\t' && (c.is_control() || matches!(c, '\u{2028}' | '\u{2029}')) {
            text.extend(c.escape_default());
        } else {
            text.push(c);
        }
    }
}
