//! Lines that wait until it is known whether their cycle is worth recording.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::line::{Kind, Line};

/// A cycle that says more or takes longer than this is recorded whatever it does.
pub const MOST_BYTES: usize = 16 << 20;
const LONGEST: Duration = Duration::from_secs(10);

thread_local! {
    /// The hold that this thread has joined; numbers are never used again.
    static JOINED: Cell<u64> = const { Cell::new(0) };
}

pub struct HeldLines {
    number: u64,
    pub deadline: Instant,
    text: String,
    /// Each line's kind, its time, and where it ends in `text`.
    lines: Vec<(Kind, Duration, usize)>,
}

impl HeldLines {
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self {
            number: NEXT.fetch_add(1, Ordering::Relaxed),
            deadline: Instant::now() + LONGEST,
            text: String::new(),
            lines: Vec::new(),
        }
    }

    pub fn join(&self) {
        JOINED.set(self.number);
    }

    /// Whether a line that this thread logs now is to wait.
    pub fn takes(&self, kind: Kind) -> bool {
        !kind.is_warning() && JOINED.get() == self.number
    }

    pub fn push(&mut self, line: Line<'_>) {
        self.text.push_str(line.text);
        self.lines.push((line.kind, line.time, self.text.len()));
    }

    pub fn is_full(&self) -> bool {
        self.text.len() + size_of_val(self.lines.as_slice()) >= MOST_BYTES
    }

    pub fn lines(&self) -> impl Iterator<Item = Line<'_>> {
        self.lines.iter().scan(0, |start, &(kind, time, end)| {
            Some(Line { kind, time, text: &self.text[std::mem::replace(start, end)..end] })
        })
    }
}
