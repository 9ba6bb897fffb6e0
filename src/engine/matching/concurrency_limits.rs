//! Concurrency limits: how much of each is in use, and whether a job's list still fits.

use std::collections::{BTreeMap, HashMap};

use crate::pool::LimitUse;

/// The configured maxima. Names are in lower case.
#[derive(Debug, Clone)]
pub struct LimitMaxima {
    /// `<name>_LIMIT`.
    pub named: HashMap<String, f64>,
    /// `CONCURRENCY_LIMIT_DEFAULT_<set>`.
    pub of_set: HashMap<String, f64>,
    /// `CONCURRENCY_LIMIT_DEFAULT`.
    pub default: f64,
}

impl Default for LimitMaxima {
    fn default() -> Self {
        Self { named: HashMap::new(), of_set: HashMap::new(), default: 2_308_032.0 }
    }
}

impl LimitMaxima {
    /// The maximum of the limit `name`.
    pub fn of(&self, name: &str) -> f64 {
        let of_set = || self.of_set.get(name.rsplit_once('.')?.0);
        *self.named.get(name).or_else(of_set).unwrap_or(&self.default)
    }
}

/// How much of each limit is in use.
#[derive(Debug, Clone, Default)]
pub struct LimitCounts(BTreeMap<String, f64>);

/// What was in use of some limits before a match.
#[derive(Debug, Clone, Default)]
pub(super) struct EarlierCounts(Vec<(String, f64)>);

impl LimitCounts {
    /// What is in use of the limits in `list`.
    pub(super) fn of_list(&self, list: &str) -> EarlierCounts {
        let in_use = |(name, _): (&str, f64)| (name.to_owned(), self.0.get(name).copied().unwrap_or(0.0));
        EarlierCounts(items(&list.to_ascii_lowercase()).map(in_use).collect())
    }

    /// The counts with some put back to what they were.
    pub(super) fn rewound(&self, earlier: &EarlierCounts) -> Self {
        let mut counts = self.clone();
        counts.0.extend(earlier.0.iter().cloned());
        counts
    }

    /// Counts a job that holds the limits in `list`.
    pub fn add(&mut self, list: &str) {
        for (name, amount) in items(&list.to_ascii_lowercase()) {
            *self.0.entry(name.to_owned()).or_default() += amount;
        }
    }

    /// The first limit in `list` that has no room. As in stock, each item is tested alone, so repeats do not add up.
    pub(crate) fn first_reached(&self, list: &str, maxima: &LimitMaxima) -> Option<LimitUse> {
        let list = list.to_ascii_lowercase();
        let in_use = |name: &str| self.0.get(name).copied().unwrap_or(0.0);
        let (name, _) = items(&list).find(|(name, amount)| in_use(name) + amount > maxima.of(name))?;
        let asked = items(&list).filter(|(each, _)| *each == name).map(|(_, amount)| amount).fold(0.0, f64::max);
        Some(LimitUse { name: name.to_owned(), in_use: in_use(name), asked, maximum: maxima.of(name) })
    }
}

impl IntoIterator for LimitCounts {
    type Item = (String, f64);
    type IntoIter = std::collections::btree_map::IntoIter<String, f64>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// The well-formed `name[:amount]` items of a list.
fn items(list: &str) -> impl Iterator<Item = (&str, f64)> {
    list.split(|c: char| c == ',' || c.is_ascii_whitespace()).filter_map(|item| {
        let (name, amount) = item.split_once(':').unwrap_or((item, ""));
        // Stock takes the leading number, whatever follows it.
        let amount = nom::number::complete::double::<_, ()>(amount).map_or(1.0, |(_, amount)| amount);
        name.splitn(2, '.').all(is_identifier).then_some((name, if amount > 0.0 { amount } else { 1.0 }))
    })
}

fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_have_default_amounts_and_skip_bad_names() {
        let found: Vec<_> = items("a, b:2.5 c:0,net.x:3gb,,9z,a.b.c,d:nan").collect();
        assert_eq!(found, [("a", 1.0), ("b", 2.5), ("c", 1.0), ("net.x", 3.0), ("d", 1.0)]);
    }

    #[test]
    fn a_maximum_falls_back_to_its_set_and_then_to_the_default() {
        let maxima =
            LimitMaxima { named: [("net.a".into(), 1.0)].into(), of_set: [("net".into(), 2.0)].into(), default: 3.0 };
        assert_eq!(["net.a", "net.b", "net"].map(|name| maxima.of(name)), [1.0, 2.0, 3.0]);
        let mut counts = LimitCounts::default();
        counts.add("NET.b:1.5");
        assert_eq!(counts.first_reached("other, Net.B", &maxima).map(|limit| limit.name).as_deref(), Some("net.b"));
        assert_eq!(counts.first_reached("net.b:0.5 net.b:0.5", &maxima), None);
    }
}
