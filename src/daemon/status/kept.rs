//! What is costly to work out from a cycle, and is wanted after every one.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use sys::lock;

/// A result outlives its cycle for this many times as long as it took, and at most for `LONGEST`.
const TIMES_ITS_COST: u32 = 20;
const LONGEST: Duration = Duration::from_mins(1);

/// The last result.
pub struct Kept<T>(Mutex<Option<Entry<T>>>);

struct Entry<T> {
    result: T,
    /// How many cycles had finished.
    cycles: u64,
    until: Instant,
}

impl<T: Clone> Kept<T> {
    /// With no result yet.
    pub fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// The result, if it will do now that so many `cycles` have finished.
    pub fn get(&self, cycles: u64) -> Option<T> {
        let entry = lock(&self.0);
        entry.as_ref().filter(|it| it.cycles == cycles || Instant::now() < it.until).map(|it| it.result.clone())
    }

    /// Keeps the result of work that began at `start`, when so many `cycles` had finished.
    pub fn keep(&self, result: T, cycles: u64, start: Instant) -> T {
        let until = Instant::now() + (start.elapsed() * TIMES_ITS_COST).min(LONGEST);
        *lock(&self.0) = Some(Entry { result: result.clone(), cycles, until });
        result
    }
}
