//! The parts of a path, for `$F...()`, `$DIRNAME()` and `$BASENAME()`.

/// The parts that `letters` choose: the whole `p`ath or one `d`irectory for each `d`, the `n`ame, the e`x`tension.
pub fn parts(path: &str, letters: &str) -> String {
    let letters = letters.to_ascii_lowercase();
    let has = |letter| letters.contains(letter);
    let path = match letters.chars().rfind(|letter| matches!(letter, 'u' | 'w')) {
        Some(letter) => unquote(path).replace(['/', '\\'], if letter == 'u' { "/" } else { "\\" }),
        None => unquote(path).to_owned(),
    };
    let name = name_start(&path);
    let extension = path.rfind('.').filter(|dot| *dot > name).unwrap_or(path.len());
    let has_folder = |letter| has(letter) && name > 0;
    let start = match (has_folder('d'), has_folder('p'), has('n'), has('x')) {
        (true, ..) => folders_start(&path[..name], letters.matches('d').count()),
        (_, false, true, _) => name,
        (_, false, false, true) => extension + usize::from(has('b') && extension < path.len()),
        _ => 0,
    };
    let end = match (has('n'), has('x')) {
        (true, false) => extension,
        (false, false) if has('p') || has('d') => name.saturating_sub(usize::from(has('b'))).max(start),
        _ => path.len(),
    };
    let quote = match (has('q'), has('a')) {
        (false, _) => "",
        (true, false) => "\"",
        (true, true) => "'",
    };
    format!("{quote}{}{quote}", &path[start..end])
}

/// The last part of a path, less `suffix` if it ends so, in any case.
pub fn base_name(path: &str, suffix: &str) -> String {
    let path = unquote(path);
    let name = &path[name_start(path)..];
    let split = name.len().checked_sub(suffix.len()).and_then(|end| name.split_at_checked(end));
    split.filter(|(_, end)| end.eq_ignore_ascii_case(suffix)).map_or(name, |(stem, _)| stem).to_owned()
}

fn unquote(path: &str) -> &str {
    ['"', '\''].into_iter().find_map(|quote| path.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(path)
}

fn name_start(path: &str) -> usize {
    path.rfind('/').map_or(0, |separator| separator + 1)
}

/// Where the last `count` folders start, in a path that is empty or ends in a separator.
fn folders_start(folders: &str, count: usize) -> usize {
    folders.rmatch_indices('/').nth(count).map_or(0, |(separator, _)| separator + 1)
}
