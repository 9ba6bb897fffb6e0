//! The history's own thread, with files that are locked, damaged, replaced or another's.

use std::fs;
use std::os::unix::fs::{FileExt, PermissionsExt};

use rusqlite::Connection;

use super::*;

fn cycles(history: &History, pool: &mut Pool, times: impl IntoIterator<Item = i64>) {
    for time in times {
        pool.cycle(time, |cycle| history.note_cycle(cycle));
        history.wait_until_written();
    }
}

/// With a job that runs and one that waits.
fn started(knobs: &str) -> (Pool, History) {
    let mut pool = Pool::new(knobs);
    pool.run("a", "bob@x", "2.0", 0, "");
    pool.submit("ann@x", 1, 1, "RequestMemory = 2000");
    let history = History::start(pool.settings.clone()).unwrap();
    (pool, history)
}

fn files(pool: &Pool) -> Vec<PathBuf> {
    fs::read_dir(pool.folder.path()).unwrap().map(|file| file.unwrap().path()).collect()
}

fn set_aside(pool: &Pool) -> Vec<u8> {
    let is_it = |path: &PathBuf| {
        path.extension().unwrap().to_str().unwrap().split('-').count() == 2
            && path.to_str().unwrap().contains(".damaged-")
    };
    fs::read(files(pool).into_iter().find(is_it).unwrap()).unwrap()
}

#[test]
fn only_the_owner_may_read_it_and_a_copy_of_the_one_file_is_whole() {
    let (mut pool, history) = started("");
    cycles(&history, &mut pool, [0, 60]);
    assert!(files(&pool).iter().all(|file| file.metadata().unwrap().permissions().mode() & 0o077 == 0));
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("a copy? 100%.db");
    fs::copy(pool.path(), &copy).unwrap();
    assert!(ask(&Reader::open(&copy).unwrap(), "1.0", 60, Vec::new()).unwrap().sentence.contains("no slot can ever"));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn nothing_is_lost_while_another_program_holds_the_lock() {
    let (mut pool, history) = started("");
    cycles(&history, &mut pool, [0]);
    let other = Connection::open(pool.path()).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    pool.run("a", "bob@x", "2.1", 50, "");
    cycles(&history, &mut pool, [60, 120]);
    assert_eq!(pool.rows("SELECT proc FROM jobs"), ["0"]);
    drop(other);
    history.wait_until_written();
    assert_eq!(pool.rows("SELECT proc FROM jobs"), ["0", "1"]);
    assert_eq!(super::figures::usage(&pool.reader(), 0, 120, SeriesKind::User), 240.0);
}

#[test]
fn a_damaged_file_is_set_aside_as_it_is() {
    let damages: [fn(&fs::File); 3] = [
        |file| file.write_all_at(b"not a database, but text", 0).unwrap(),
        |file| file.write_all_at(&[0xee; 20_000], 9000).unwrap(),
        |file| file.set_len(10_000).unwrap(),
    ];
    for damage in damages {
        let (mut pool, history) = started("");
        cycles(&history, &mut pool, [0]);
        history.end();
        damage(&fs::OpenOptions::new().write(true).open(pool.path()).unwrap());
        let damaged = fs::read(pool.path()).unwrap();
        let history = History::start(pool.settings.clone()).unwrap();
        cycles(&history, &mut pool, [60]);
        assert!(set_aside(&pool) == damaged);
        assert_eq!(pool.rows("SELECT cluster FROM jobs"), ["2"]);
    }
}

#[test]
fn a_file_that_is_removed_or_damaged_under_the_daemon_is_begun_anew_with_all_that_runs() {
    for is_removed in [true, false] {
        let (mut pool, history) = started("");
        cycles(&history, &mut pool, [0]);
        if is_removed {
            fs::remove_file(pool.path()).unwrap();
        } else {
            Connection::open(pool.path()).unwrap().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
            fs::OpenOptions::new().write(true).open(pool.path()).unwrap().write_all_at(&[0xee; 90_000], 9000).unwrap();
        }
        cycles(&history, &mut pool, [60, 120, 180, 240]);
        assert_eq!(pool.rows("SELECT cluster FROM jobs WHERE end IS NULL"), ["2"]);
        assert!(is_removed || set_aside(&pool)[9000..10_000] == [0xee; 1000]);
    }
}

#[test]
fn another_programs_file_and_a_later_format_are_left_alone() {
    for (sql, expected) in [
        ("CREATE TABLE precious (a)".to_owned(), "it is not a negotiator's history"),
        (
            format!("CREATE TABLE a (b); PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = 2"),
            "it has format 2",
        ),
    ] {
        let mut pool = Pool::new("");
        Connection::open(pool.path()).unwrap().execute_batch(&sql).unwrap();
        let before = fs::read(pool.path()).unwrap();
        let history = History::start(pool.settings.clone()).unwrap();
        cycles(&history, &mut pool, [0]);
        assert!(fs::read(pool.path()).unwrap() == before && files(&pool).len() == 1);
        assert!(Reader::open(&pool.path()).err().unwrap().to_string().contains(expected));
    }
}

#[test]
fn negotiators_that_share_a_folder_never_share_a_file() {
    let (pool, first) = started("");
    first.wait_until_written();
    let second = History::start(pool.settings.clone()).unwrap();
    second.wait_until_written();
    assert!(second.path().unwrap_err().to_string().contains("another negotiator writes it"));
    second.adopt(settings(&pool.folder, "NEGOTIATOR_NAME = gpu@hardcore.example.org"));
    second.wait_until_written();
    assert_eq!(second.path().unwrap(), pool.folder.path().join("negotiator_gpu_hardcore_example_org_history.db"));
}

#[test]
fn zero_turns_it_off_and_an_aborted_cycle_leaves_a_gap() {
    let (mut pool, history) = started("NEGOTIATOR_HISTORY_MAX_SIZE = 0");
    cycles(&history, &mut pool, [0]);
    assert!(files(&pool).is_empty() && history.path().unwrap_err().to_string().contains("keeps no history"));
    history.adopt(settings(&pool.folder, ""));
    cycles(&history, &mut pool, [60, 120]);
    history.note_aborted_cycle();
    cycles(&history, &mut pool, [240]);
    assert_eq!(pool.rows("SELECT cluster FROM jobs"), ["2"]);
    assert!(pool.try_why("", 230, Vec::new()).unwrap_err().contains("is in a gap"));
}

#[test]
fn a_new_process_gets_the_run_times_of_the_last() {
    let pool = super::why::story();
    let history = History::start(pool.settings.clone()).unwrap();
    history.wait_until_written();
    let jobs = history.take_finished_jobs();
    assert_eq!(jobs.iter().map(|job| (job.size.cores, job.seconds)).collect::<Vec<_>>(), [(2, 190), (2, 60)]);
}
