//! Small pieces of English.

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
    engine::words::rounded(number, 3)
}
