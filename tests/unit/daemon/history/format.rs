//! Files of format 1 must open, whole, in every later release.

use super::*;

/// `why::story` made it, with a summed-up hour.
const FIXTURE: &str = "tests/cases/history-1.db";

/// Each table with its columns.
fn tables(reader: &Reader) -> Vec<String> {
    let sql = "SELECT tables.name, group_concat(columns.name, ' ')
               FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns
               WHERE tables.type = 'table' GROUP BY 1";
    rows(reader, sql)
}

#[test]
fn a_file_of_format_1_is_read_and_written_on() {
    let mut pool = Pool::new("");
    std::fs::copy(FIXTURE, pool.path()).unwrap();
    let check = |pool: &Pool| {
        assert!(pool.why("1.0", 320).sentence.contains("the concurrency limit db is reached"));
        assert!(pool.why("1.0", 400).sentence.contains("was running on large"));
        assert_eq!(super::figures::usage(&pool.reader(), 0, 500, SeriesKind::User), 2.0 * (190.0 + 60.0 + 148.0));
    };
    check(&pool);
    pool.submit("cyd@x", 9, 1, "");
    Recording::open(&pool).cycles(&mut pool, [2 * HOUR, 2 * HOUR + 10]);
    check(&pool);
    assert!(pool.why("user cyd", 2 * HOUR).sentence.contains("the collector lists no slots"));
    assert_eq!(tables(&pool.reader()), tables(&super::why::story().reader()), "a new table needs a new format");
}

#[test]
fn the_manual_names_every_table_and_column() {
    let manual = std::fs::read_to_string("docs/history.md").unwrap();
    for table in tables(&super::why::story().reader()) {
        let (name, columns) = table.split_once(' ').unwrap();
        let row = manual.lines().find(|line| line.starts_with(&format!("| `{name}` |"))).expect(name);
        for column in columns.split(' ') {
            let pattern = column.rsplit_once('_').map_or(String::new(), |(start, _)| format!("`{start}_*`"));
            assert!(
                row.contains(&format!("`{column}`")) || !pattern.is_empty() && row.contains(&pattern),
                "{name}.{column}"
            );
        }
    }
}

#[test]
fn a_file_that_cannot_be_read_is_named_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let fixture = std::fs::read(FIXTURE).unwrap();
    for (name, bytes) in [("empty", &[][..]), ("text", &[b'x'; 500]), ("cut", &fixture[..9000])] {
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    for (name, cause) in [
        ("missing", "No such file or directory"),
        (".", "it is not a file"),
        ("empty", "it is not a negotiator's history"),
        ("text", "file is not a database"),
        ("cut", "database disk image is malformed"),
    ] {
        let path = folder.path().join(name);
        let sentence = Reader::open(&path).err().unwrap().to_string();
        assert_eq!(sentence, format!("cannot read the history {}: {cause}", path.display()));
    }
}

/// Only for a new format: set `HISTORY_FILE` to the new fixture's name.
#[test]
#[ignore = "it writes a fixture"]
fn write_a_fixture() {
    let pool = super::why::story();
    Recording::open(&pool).store.tidy(START + HOUR, START + HOUR, 600).unwrap();
    std::fs::copy(pool.path(), std::env::var_os("HISTORY_FILE").unwrap()).unwrap();
    assert!(!pool.rows("SELECT * FROM figures WHERE step = 3600").is_empty());
}
