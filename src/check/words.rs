//! Small pieces of English, and near spellings.

use std::collections::BTreeSet;
use std::fmt::Display;

/// The first three distinct names, and how many more there are. None if there are none.
pub fn some_of(names: impl IntoIterator<Item = impl Display>) -> Option<String> {
    const SHOWN: usize = 3;
    let names: BTreeSet<String> = names.into_iter().map(|name| name.to_string()).collect();
    let shown = names.iter().take(SHOWN).map(String::as_str).collect::<Vec<_>>().join(", ");
    match names.len() {
        0 => None,
        1..=SHOWN => Some(shown),
        all => Some(format!("{shown} and {} more", all - SHOWN)),
    }
}

/// With at most three decimals.
pub fn amount(number: f64) -> String {
    format!("{number:.3}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// The candidate that `name` is most likely a slip for, ignoring case. The longer a name, the more slips it may have.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_ascii_uppercase();
    let most = match name.len() {
        0..4 => return None,
        4..12 => 1,
        _ => 2,
    };
    let alike = candidates.into_iter().filter(|candidate| candidate.len().abs_diff(name.len()) <= most);
    let distances = alike.map(|candidate| (strsim::osa_distance(&name, &candidate.to_ascii_uppercase()), candidate));
    distances.filter(|(distance, _)| (1..=most).contains(distance)).min().map(|(_, candidate)| candidate)
}
