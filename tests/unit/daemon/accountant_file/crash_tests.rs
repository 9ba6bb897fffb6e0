//! Every committed change outlives a cut, a kill and a full disk.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Instant;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::*;
use crate::child::{self, Child};
use crate::daemon::signals;
use crate::daemon::trials::variable;
use crate::test_accounts::{NOW, account_for, slot};
use engine::fairshare::Field;

const NEVER_COMPACTED: u64 = u64::MAX;

fn path(folder: &Path) -> PathBuf {
    folder.join("Accountantnew.log")
}

fn open(folder: &Path, max_size: u64, step: i64) -> AccountantFile {
    AccountantFile::open(&Settings { path: path(folder), max_size }, Default::default(), NOW + 60 * step).unwrap()
}

/// One transaction: usage, slots that come and go, a deleted record, and the step's number.
fn commit(file: &AccountantFile, step: i64) {
    let mut accountant = file.lock();
    let held = [step, step + 1].map(|n| slot(&format!("slot{n}"), "Claimed", Some(&format!("zoë{}@x", n % 2))));
    account_for(&mut accountant, NOW + 60 * step, &held);
    accountant.delete(&format!("guest{}@x", step - 1));
    accountant.set(&format!("guest{step}@x"), Field::PriorityFactor, 12.5);
    accountant.set("step@x", Field::Floor, step as f64);
    drop(accountant);
    file.save();
}

/// All that a start would find, in the words of a compacted file.
fn state(folder: &Path) -> BTreeSet<String> {
    let mut accountant = load(&path(folder), Default::default()).unwrap();
    accountant.take_snapshot(Header { sequence: 1, created_at: NOW }).lines().map(str::to_owned).collect()
}

fn last_step(folder: &Path) -> i64 {
    load(&path(folder), Default::default()).unwrap().record("step@x").map_or(0, |record| record.floor())
}

fn size(folder: &Path) -> u64 {
    fs::metadata(path(folder)).unwrap().len()
}

#[test]
fn a_file_that_is_cut_at_any_byte_holds_all_that_was_committed_before_it() {
    let [sample, copy] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let (sample, copy) = (sample.path(), copy.path());
    commit(&open(sample, NEVER_COMPACTED, 0), 1);
    let file = open(sample, NEVER_COMPACTED, 1);
    let mut commits = vec![(size(sample), state(sample))];
    for step in 2..=3 {
        commit(&file, step);
        commits.push((size(sample), state(sample)));
    }
    assert_eq!(last_step(sample), 3);
    let bytes = fs::read(path(sample)).unwrap();
    println!("{} bytes", bytes.len());
    for length in 0..=bytes.len() {
        fs::write(path(copy), &bytes[..length]).unwrap();
        let found = state(copy);
        // Only a copy can end within the compacted part, which replaces the file in one step. It must still open.
        if let Some((_, committed)) = commits.iter().rfind(|(end, _)| *end <= length as u64) {
            assert_eq!(found, *committed, "{length}");
        }
        if length % 61 == 0 {
            commit(&open(copy, NEVER_COMPACTED, 3), 4);
            assert_eq!(last_step(copy), 4, "{length}");
        }
    }
}

#[test]
fn a_kill_at_any_moment_loses_no_commit() {
    if let Some(folder) = child::folder() {
        // It is compacted at every second or third step.
        let first = if path(&folder).exists() { last_step(&folder) } else { 0 };
        let file = open(&folder, 0, first);
        for step in first + 1.. {
            commit(&file, step);
            println!("committed {step}");
        }
    }
    let (spool, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let (folder, kills, mut in_compaction) = (spool.path(), variable("CRASH_KILLS").unwrap_or(12), 0);
    for _ in 0..kills {
        let mut command = child::command(module_path!(), "a_kill_at_any_moment_loses_no_commit", folder);
        let mut writer = Child(command.stdout(Stdio::piped()).spawn().unwrap());
        let lines = BufReader::new(writer.0.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut steps = lines.filter_map(|line| line.split_once("committed ")?.1.parse::<i64>().ok());
        let (first, began) = (steps.next().unwrap(), Instant::now());
        let seen = steps.nth(2).unwrap_or(first);
        // This only spreads the kills over the next steps, however fast the disk is; any moment will do.
        std::thread::sleep(began.elapsed().mul_f64(rng.f64()));
        drop(writer);
        let (committed, found) = (steps.last().unwrap_or(seen), last_step(folder));
        assert!((committed..=committed + 1).contains(&found), "step {committed} was committed, but {found} is found");
        assert_whole(folder, found);
        in_compaction += u64::from(beside(&path(folder), ".tmp").exists());
    }
    println!("{kills} kills in {} commits, {in_compaction} of them in a compaction", last_step(folder));
}

/// The file has all of this step, nothing of the next, and the usage of all before it.
fn assert_whole(folder: &Path, step: i64) {
    let accountant = load(&path(folder), Default::default()).unwrap();
    let guests: Vec<_> = accountant.records().map(|(name, _)| name).filter(|name| name.starts_with("guest")).collect();
    assert_eq!(guests, [format!("guest{step}@x")]);
    for n in [step, step + 1] {
        let user = format!("zoë{}@x", n % 2);
        let held: Vec<_> = accountant.resources_of(&user).into_keys().collect();
        assert!(held.len() == 1 && held[0].starts_with(&format!("slot{n}@")), "{held:?} at step {step}");
        assert_eq!(accountant.record(&user).unwrap().number(Field::AccumulatedUsage), 60.0 * (step - 1) as f64);
    }
}

/// The limit on the size of files stands for the disk. It holds for a whole process, hence the child.
#[test]
fn a_disk_that_fills_at_any_byte_loses_no_commit() {
    let Some(folder) = child::folder() else {
        let spool = tempfile::tempdir().unwrap();
        let name = "a_disk_that_fills_at_any_byte_loses_no_commit";
        let output = child::command(module_path!(), name, spool.path()).output().unwrap();
        assert!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
        return assert!(last_step(spool.path()) > 10);
    };
    signals::block().unwrap();
    let (usual, most) = getrlimit(Resource::RLIMIT_FSIZE).unwrap();
    let limit = |bytes| setrlimit(Resource::RLIMIT_FSIZE, bytes, most).unwrap();
    let mut file = open(&folder, NEVER_COMPACTED, 0);
    commit(&file, 1);
    for (step, room) in (2..).zip((0..).step_by(variable("CRASH_STRIDE").unwrap_or(13) as usize)) {
        limit(size(&folder) + room);
        commit(&file, step);
        if last_step(&folder) == step {
            break;
        }
        assert_whole(&folder, step - 1);
        // No room for a whole copy either.
        limit(room / 2);
        file.retry();
        assert_whole(&folder, step - 1);
        if step % 2 == 0 {
            drop(file);
            file = open(&folder, NEVER_COMPACTED, step - 1);
            commit(&file, step);
            assert_whole(&folder, step - 1);
        }
        limit(usual);
        file.retry();
        assert_whole(&folder, step);
    }
}
