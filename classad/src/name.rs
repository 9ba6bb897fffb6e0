//! Attribute and function names.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, LazyLock};

/// A name that keeps its spelling but compares, orders and hashes without regard to ASCII case.
#[derive(Clone)]
pub struct Name {
    text: Arc<str>,
    hash: u32,
    special: Special,
}

/// What a name means in a scope that does not define it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Special {
    No,
    // Known in every scope.
    My,
    Root,
    Parent,
    CurrentTime,
    // Known only in a match.
    Target,
    Ad,
    Left,
    Right,
    LeftContext,
    RightContext,
    MatchResult,
}

const SPECIAL_NAMES: [(&str, Special); 18] = [
    ("my", Special::My),
    ("self", Special::My),
    ("root", Special::Root),
    ("toplevel", Special::Root),
    ("parent", Special::Parent),
    ("CurrentTime", Special::CurrentTime),
    ("target", Special::Target),
    ("other", Special::Target),
    ("ad", Special::Ad),
    ("left", Special::Left),
    ("right", Special::Right),
    ("lCtx", Special::LeftContext),
    ("rCtx", Special::RightContext),
    ("symmetricMatch", Special::MatchResult),
    ("leftMatchesRight", Special::MatchResult),
    ("rightMatchesLeft", Special::MatchResult),
    ("leftRankValue", Special::MatchResult),
    ("rightRankValue", Special::MatchResult),
];

impl Name {
    /// Makes a name. Keep it if you look it up often: that saves hashing it each time.
    pub fn new(text: &str) -> Self {
        let special = SPECIAL_NAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        Self { text: text.into(), hash: hash(text.as_bytes()), special: special.map_or(Special::No, |entry| entry.1) }
    }

    /// The name as it was spelled.
    #[inline]
    pub fn as_str(&self) -> &str {
        &self.text
    }

    #[inline]
    pub(crate) fn special(&self) -> Special {
        self.special
    }

    #[inline]
    pub(crate) fn matches(&self, key: Key<'_>) -> bool {
        self.hash == key.hash && (*self.text == *key.text || self.text.eq_ignore_ascii_case(key.text))
    }

    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.text) > 1
    }
}

/// Hashes a name without regard to case. The seed is random because users choose names.
#[inline]
pub(crate) fn hash(text: &[u8]) -> u32 {
    static SEED: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
    let mut hasher = SEED.build_hasher();
    let (words, rest) = text.as_chunks::<8>();
    for word in words {
        hasher.write_u64(in_lower_case(u64::from_le_bytes(*word)));
    }
    let last = match text.last_chunk::<8>() {
        Some(word) => u64::from_le_bytes(*word),
        None => rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    hasher.write_u64(in_lower_case(last));
    hasher.finish() as u32
}

/// Only letters may be folded, or names could be chosen that collide whatever the seed.
#[inline]
fn in_lower_case(word: u64) -> u64 {
    let mut bytes = word.to_le_bytes();
    bytes.make_ascii_lowercase();
    u64::from_le_bytes(bytes)
}

/// Orders bytes as `strcasecmp` does.
pub(crate) fn compare_ignoring_case(a: &[u8], b: &[u8]) -> Ordering {
    a.iter().map(u8::to_ascii_lowercase).cmp(b.iter().map(u8::to_ascii_lowercase))
}

/// A name that is being looked up.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub(crate) hash: u32,
    text: &'a str,
}

/// Anything by which an attribute can be looked up: a [`Name`] or a string.
pub trait AsName {
    /// The name's hash and text.
    #[doc(hidden)]
    fn key(&self) -> Key<'_>;
}

impl AsName for Name {
    #[inline]
    fn key(&self) -> Key<'_> {
        Key { hash: self.hash, text: &self.text }
    }
}

impl AsName for str {
    #[inline]
    fn key(&self) -> Key<'_> {
        Key { hash: hash(self.as_bytes()), text: self }
    }
}

impl AsName for String {
    fn key(&self) -> Key<'_> {
        self.as_str().key()
    }
}

impl<T: AsName + ?Sized> AsName for &T {
    #[inline]
    fn key(&self) -> Key<'_> {
        (**self).key()
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Name {
    fn from(text: String) -> Self {
        Self::new(&text)
    }
}

impl From<&String> for Name {
    fn from(text: &String) -> Self {
        Self::new(text)
    }
}

impl From<&Name> for Name {
    fn from(name: &Name) -> Self {
        name.clone()
    }
}

impl PartialEq for Name {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.matches(other.key())
    }
}

impl Eq for Name {}

impl Hash for Name {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u32(self.hash);
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        compare_ignoring_case(self.text.as_bytes(), other.text.as_bytes())
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::hash;

    #[test]
    fn only_the_case_of_letters_is_lost_on_the_hash() {
        for length in [3, 8, 21] {
            let of = |byte| hash(&vec![byte; length]);
            let alike = (0..=u8::MAX).filter(|&byte| byte & 0x20 == 0 && of(byte) == of(byte | 0x20));
            assert!(alike.eq(b'A'..=b'Z'));
        }
    }
}
