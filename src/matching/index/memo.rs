//! Remembered results, by the inputs that gave them, within a bound on memory.

use std::hash::Hash;

use foldhash::HashMap;

/// What one memo may hold. A pool has a few dozen, and most hold a handful of entries.
const BYTES: usize = 1 << 20;
/// What an entry costs besides its result: the key and the table.
const OVERHEAD: usize = 256;

/// When it is full, the entries that were not used again since it was last full make room.
#[derive(Debug)]
pub(super) struct Memo<K, V> {
    entries: HashMap<K, (bool, V)>,
    least_entries: usize,
}

impl<K: Hash + Eq, V: Default> Memo<K, V> {
    /// A large pool's results are large, but its requests repeat no less: `least_entries` are kept at any size.
    pub fn keeping(least_entries: usize) -> Self {
        Self { entries: HashMap::default(), least_entries }
    }

    pub fn get(&mut self, key: &K) -> Option<&V> {
        let (reused, result) = self.entries.get_mut(key)?;
        *reused = true;
        Some(result)
    }

    /// The entry for `key`, empty if it is new. Each result takes about `size` bytes.
    pub fn entry(&mut self, key: K, size: usize) -> &mut V {
        let room = self.least_entries.max(BYTES / (size + OVERHEAD));
        while self.entries.len() >= room && !self.entries.contains_key(&key) {
            self.entries.retain(|_, (reused, _)| std::mem::take(reused));
        }
        &mut self.entries.entry(key).or_default().1
    }
}
