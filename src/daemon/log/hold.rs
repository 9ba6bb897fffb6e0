//! Lines that wait until it is known whether their cycle is worth recording.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::line::{Kind, Line};

/// A cycle that says more or takes longer than this is recorded whatever it does.
pub const MOST_BYTES: usize = 16 << 20;
const LONGEST: Duration = Duration::from_secs(10);
/// How many different warnings are remembered. Further ones are written in every cycle.
const MOST_WARNINGS: usize = 1000;

thread_local! {
    /// The hold that this thread has joined; numbers are never used again.
    static JOINED: Cell<u64> = const { Cell::new(0) };
    static IS_HELPING: Cell<bool> = const { Cell::new(false) };
}

/// The lines that `write` logs count as the running cycle's, although this is not its thread.
pub fn on_behalf_of_the_cycle(write: impl FnOnce()) {
    IS_HELPING.set(true);
    write();
    IS_HELPING.set(false);
}

pub struct HeldLines {
    number: u64,
    pub deadline: Instant,
    /// Those of the hold before, which are in the log already.
    known_warnings: HashSet<String>,
    pub warnings: HashSet<String>,
    text: String,
    /// Each line's kind, its time, and where it ends in `text`.
    lines: Vec<(Kind, Duration, usize)>,
}

impl HeldLines {
    pub fn new(known_warnings: HashSet<String>) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self {
            number: NEXT.fetch_add(1, Ordering::Relaxed),
            deadline: Instant::now() + LONGEST,
            known_warnings,
            warnings: HashSet::default(),
            text: String::new(),
            lines: Vec::new(),
        }
    }

    pub fn join(&self) {
        JOINED.set(self.number);
    }

    /// Whether a line that this thread logs now is to wait. A warning waits only if the last hold had it too.
    pub fn takes(&mut self, line: &Line<'_>) -> bool {
        if JOINED.get() != self.number && !IS_HELPING.get() {
            return false;
        }
        if !line.kind.is_warning() {
            return true;
        }
        if self.warnings.len() < MOST_WARNINGS {
            self.warnings.insert(line.text.to_owned());
        }
        self.known_warnings.contains(line.text)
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
