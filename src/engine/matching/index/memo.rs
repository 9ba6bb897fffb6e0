//! Remembered results, by the inputs that gave them, within a bound on memory.

use std::hash::Hash;

use classad::{Residual, Value};
use foldhash::HashMap;

use super::formula;

/// What one memo usually may hold. A pool has a few dozen, and most hold a handful of entries.
const BYTES: usize = 1 << 20;
/// What it may hold however large its keys and results are, and what those of one expression may hold together.
const MOST_BYTES: usize = 128 << 20;
/// What an entry costs besides its key and result.
const OVERHEAD: usize = 256;

/// The inputs by which a result is remembered. They come from jobs' ads, so they can be large.
pub(super) trait MemoKey: Hash + Eq + Clone {
    fn bytes(&self) -> usize;
}

fn bytes_of(value: &Value) -> usize {
    8 * value.weight()
}

impl MemoKey for Residual {
    fn bytes(&self) -> usize {
        formula::sum(self, &|part| {
            size_of::<Self>() + if let Self::Constant(value) = part { bytes_of(value) } else { 0 }
        })
    }
}

impl MemoKey for Vec<Residual> {
    fn bytes(&self) -> usize {
        self.iter().map(MemoKey::bytes).sum()
    }
}

#[derive(Debug, Default)]
struct Entry<V> {
    is_reused: bool,
    bytes: usize,
    result: V,
}

/// When it is full, the entries that were not used again since it was last full make room.
#[derive(Debug)]
pub(super) struct Memo<K, V> {
    entries: HashMap<K, Entry<V>>,
    least_entries: usize,
    bytes: usize,
}

impl<K: MemoKey, V: Default> Memo<K, V> {
    /// A large pool's results are large, but its requests repeat no less: `least_entries` are kept if they fit at all.
    pub fn keeping(least_entries: usize) -> Self {
        Self { entries: HashMap::default(), least_entries, bytes: 0 }
    }

    pub fn get(&mut self, key: &K) -> Option<&mut V> {
        let entry = self.entries.get_mut(key)?;
        entry.is_reused = true;
        Some(&mut entry.result)
    }

    pub fn results(&self) -> impl Iterator<Item = &V> {
        self.entries.values().map(|entry| &entry.result)
    }

    pub fn clear(&mut self) {
        *self = Self::keeping(self.least_entries);
    }

    /// The entry for `key`, empty if it is new. Each result takes about `size` bytes.
    pub fn entry(&mut self, key: K, size: usize) -> &mut V {
        let room = self.least_entries.max(BYTES / (size + OVERHEAD));
        while (self.entries.len() >= room || self.bytes > MOST_BYTES) && !self.entries.contains_key(&key) {
            self.sweep();
        }
        let bytes = size + key.bytes() + OVERHEAD;
        let entry = self.entries.entry(key).or_default();
        self.bytes = self.bytes - std::mem::replace(&mut entry.bytes, bytes) + bytes;
        &mut entry.result
    }

    /// Brings memos back within the bound that they share.
    pub fn trim(memos: &mut [Self]) {
        while memos.iter().map(|memo| memo.bytes).sum::<usize>() > MOST_BYTES {
            for memo in &mut *memos {
                memo.sweep();
                memo.entries.shrink_to_fit();
            }
        }
    }

    fn sweep(&mut self) {
        self.entries.retain(|_, entry| std::mem::take(&mut entry.is_reused));
        self.bytes = self.entries.values().map(|entry| entry.bytes).sum();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(value: impl Into<Value>) -> Vec<Residual> {
        vec![Residual::Constant(value.into())]
    }

    #[test]
    fn memos_share_a_bound_and_keep_what_is_reused() {
        let size = 500_000 / 8;
        let mut memos = Vec::from_iter((0..100).map(|_| Memo::<_, ()>::keeping(1024)));
        memos[0].entry(key("reused"), size);
        for request in 0..200 {
            Memo::trim(&mut memos);
            assert!(memos.iter().map(|memo| memo.entries.len() * size).sum::<usize>() <= MOST_BYTES);
            assert!(memos[0].get(&key("reused")).is_some());
            memos.iter_mut().for_each(|memo| *memo.entry(key(request), size) = ());
        }
    }

    #[test]
    fn large_keys_count() {
        let (mut memo, text) = (Memo::<_, ()>::keeping(1024), Value::from("x".repeat(1 << 20).as_str()));
        for request in 0..10 {
            memo.entry([key(request), vec![Residual::Constant(text.clone()); 32]].concat(), 8);
            assert!(memo.entries.len() <= 4);
        }
    }
}
