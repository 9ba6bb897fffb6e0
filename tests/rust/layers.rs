//! Imports point the way that the manual says.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

fn rows() -> BTreeMap<&'static str, u32> {
    let cells = include_str!("../../docs/architecture.md").lines().filter_map(|line| {
        let (row, modules) = line.strip_prefix("| ")?.split_once(" | ")?;
        Some((row.parse::<u32>().ok()?, modules))
    });
    cells.flat_map(|(row, modules)| modules.split('`').skip(1).step_by(2).map(move |name| (name, row))).collect()
}

/// The files below `path`, but those of tests, which may use anything.
fn sources(path: PathBuf) -> Vec<PathBuf> {
    let name = path.file_stem().unwrap().to_str().unwrap();
    match std::fs::read_dir(&path) {
        _ if name.contains("test") || name == "trials" => Vec::new(),
        Ok(entries) => entries.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|ending| ending == "rs").then_some(path)),
    }
}

/// The `a` of `crate::a::b`, and the `a` and `c` of `crate::{a, c}`.
fn imports(code: &str) -> Vec<&str> {
    let code = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
    let paths = lines.flat_map(|line| line.split("crate::").skip(1));
    let listed = paths.flat_map(|path| path.strip_prefix('{').map_or(vec![path], |list| list.split(", ").collect()));
    listed.filter_map(|path| path.split(|c: char| !c.is_alphanumeric() && c != '_').next()).collect()
}

#[test]
fn a_module_imports_only_from_lower_rows() {
    let (rows, root, mut checked) = (rows(), Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), 0);
    for file in sources(root.clone()) {
        let module = file.strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        for imported in imports(&std::fs::read_to_string(&file).unwrap()) {
            assert!(imported == module || rows[imported] < rows[module], "{} imports {imported}", file.display());
            checked += 1;
        }
    }
    assert!(checked > 100);
}
