//! Near spellings of a name.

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
