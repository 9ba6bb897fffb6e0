//! An ad that is kept for a question which may never come.

use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock};

use classad::{Ad, Attribute};

/// An ad as text. Parsed, a request takes five times as much memory.
#[derive(Clone)]
pub struct PackedAd(Arc<Packed>);

struct Packed {
    /// The lines as they travel, each ended by a NUL. An empty one stands for the next of `others`.
    lines: Box<[u8]>,
    /// What did not come from a line, as in a JSON file, and might not survive being one.
    others: Box<[Attribute]>,
}

impl PackedAd {
    /// The ad again.
    pub fn unpack(&self) -> Ad {
        let mut others = self.0.others.iter().cloned();
        let attribute = |line: &[u8]| if line.is_empty() { others.next() } else { Attribute::parse(line).ok() };
        self.0.lines.split(|byte| *byte == 0).filter_map(attribute).collect()
    }

    /// Within this process it is equal for ads whose lines are, those aside whose names `is_ignored`. Nothing is parsed.
    pub fn digest(&self, is_ignored: impl Fn(&[u8]) -> bool) -> u64 {
        static STATE: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
        let mut start = 0;
        let lines =
            memchr::memchr_iter(0, &self.0.lines).map(|end| &self.0.lines[std::mem::replace(&mut start, end + 1)..end]);
        let counts = |line: &&[u8]| !is_ignored(line[..memchr::memchr(b'=', line).unwrap_or(0)].trim_ascii());
        let counted = lines.chain(self.0.others.iter().map(Attribute::line)).filter(counts);
        counted.fold(0, |sum, line| sum.wrapping_add(STATE.hash_one(line)))
    }

    /// The size of its text, which is about the memory that it takes.
    pub fn bytes(&self) -> usize {
        self.0.lines.len() + self.0.others.iter().map(|attribute| attribute.line().len()).sum::<usize>()
    }
}

impl From<&Ad> for PackedAd {
    fn from(ad: &Ad) -> Self {
        let mut lines = Vec::with_capacity(2048);
        let mut others = Vec::new();
        for attribute in ad.iter() {
            if attribute.is_from_line() && memchr::memchr(0, attribute.line()).is_none() {
                lines.extend_from_slice(attribute.line());
            } else {
                others.push(attribute.clone());
            }
            lines.push(0);
        }
        Self(Arc::new(Packed { lines: lines.as_slice().into(), others: others.into() }))
    }
}

/// The lines may hold secrets, which an [`Ad`] hides.
impl std::fmt::Debug for PackedAd {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.unpack().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use classad::Value;

    use super::*;

    #[test]
    fn an_ad_comes_back_line_for_line() {
        let lines: [&[u8]; 4] = [b"A = 0.30000000000000004", b"B=\"\xff\\\"", b"C = A  +\n1", b"ClaimId = \"secret\""];
        let ad: Ad = lines.iter().map(|line| Attribute::parse(line).unwrap()).collect();
        let packed = PackedAd::from(&ad);
        assert!(packed.unpack().iter().map(Attribute::line).eq(ad.iter().map(Attribute::line)));
        assert!(!format!("{packed:?}").contains("secret"));
    }

    #[test]
    fn values_that_no_line_can_hold_come_back_too() {
        let real = 0.1 + 0.2;
        let path = "C:\\";
        let [first, last] = [&b"A = 1"[..], b"Z = 2 \0 Forged = 3"].map(|line| Attribute::parse(line).unwrap());
        let made = [Attribute::new("X", Value::Real(real)), Attribute::new("Y", Value::from(path))];
        let ad: Ad = [first].into_iter().chain(made).chain([last]).collect();
        let unpacked = PackedAd::from(&ad).unpack();
        assert!(unpacked.iter().map(Attribute::name).eq(ad.iter().map(Attribute::name)));
        let value = |name| unpacked.get(name).unwrap().expr().as_literal().cloned();
        assert_eq!((value("X"), value("Y")), (Some(real.into()), Some(path.into())));
    }
}
