use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::test_accounts::{NOW, account_for, slot};
use engine::fairshare::Field;

struct Spool {
    folder: tempfile::TempDir,
    settings: Settings,
}

impl Spool {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let settings = Settings { path: folder.path().join("Accountantnew.log"), max_size: 5000 };
        Self { folder, settings }
    }

    fn open(&self) -> Result<AccountantFile, FileError> {
        AccountantFile::open(&self.settings, fairshare::Settings::default(), NOW)
    }

    fn text(&self) -> String {
        fs::read_to_string(&self.settings.path).unwrap()
    }

    fn floor(&self) -> i64 {
        let accountant = load(&self.settings.path, fairshare::Settings::default()).unwrap();
        accountant.record("a@x").map_or(0, |record| record.floor())
    }
}

fn set_floor(file: &AccountantFile, floor: f64) {
    file.lock().set("a@x", Field::Floor, floor);
    file.save();
}

#[test]
fn only_what_changed_is_appended() {
    let spool = Spool::new();
    let file = spool.open().unwrap();
    set_floor(&file, 3.0);
    let before = spool.text();
    file.save();
    set_floor(&file, 4.0);
    let appended = "105 \n103 Accountant. LastUpdateTime 1800000000\n103 Customer.a@x Floor 4\n106 \n";
    assert_eq!(spool.text(), before + appended);
    assert_eq!(fs::metadata(&spool.settings.path).unwrap().permissions().mode() & 0o777, 0o600);

    drop(file);
    spool.open().unwrap();
    assert!(spool.text().starts_with("107 2 CreationTimestamp 1800000000\n") && !spool.text().contains("105 "));
    assert_eq!(spool.floor(), 4);
}

#[test]
fn the_file_stays_small_however_slot_names_churn() {
    let spool = Spool::new();
    let file = spool.open().unwrap();
    for cycle in 0..60 {
        let slots = [0, 1, 2].map(|n| slot(&format!("glidein{cycle}_{n}"), "Claimed", Some("a@x")));
        account_for(&mut file.lock(), NOW + cycle, &slots);
        file.save();
        assert!(spool.text().len() < 8000);
    }
    let reread = load(&spool.settings.path, fairshare::Settings::default()).unwrap();
    assert_eq!(reread.resources_of("a@x"), file.lock().resources_of("a@x"));
}

#[test]
fn a_failed_write_loses_nothing_and_is_made_good() {
    let spool = Spool::new();
    let file = spool.open().unwrap();
    set_floor(&file, 1.0);
    // A descriptor that refuses writes stands in for a full disk, and a folder keeps the rewrite from working.
    let mut refusing = File::open(&spool.settings.path).unwrap();
    io::Seek::seek(&mut refusing, io::SeekFrom::End(0)).unwrap();
    lock(&file.disk).open = Some(refusing);
    let obstacle = beside(&spool.settings.path, ".tmp");
    fs::create_dir(&obstacle).unwrap();
    set_floor(&file, 2.0);
    file.save();
    assert_eq!(spool.floor(), 1);
    fs::remove_dir(&obstacle).unwrap();
    file.save();
    assert_eq!(spool.floor(), 2);
}

#[test]
fn changes_are_saved_although_the_file_cannot_be_compacted() {
    let spool = Spool::new();
    let file = spool.open().unwrap();
    let obstacle = beside(&spool.settings.path, ".tmp");
    fs::create_dir(&obstacle).unwrap();
    for floor in 1..=100 {
        set_floor(&file, floor.into());
        assert_eq!(spool.floor(), i64::from(floor));
    }
    assert!(spool.text().len() > 5000);
    fs::remove_dir(&obstacle).unwrap();
    (101..=170).for_each(|floor| set_floor(&file, floor.into()));
    assert!(spool.text().len() < 5000 && spool.floor() == 170);
}

#[test]
fn a_second_daemon_is_refused_even_after_the_file_is_replaced() {
    let spool = Spool::new();
    let file = spool.open().unwrap();
    set_floor(&file, 5.0);
    let replica = spool.folder.path().join("replica");
    fs::write(&replica, "").unwrap();
    fs::rename(&replica, &spool.settings.path).unwrap();
    assert!(matches!(spool.open(), Err(FileError::InUse(_))));
    file.save();
    assert_eq!(spool.floor(), 5);

    let open = |path| AccountantFile::open(&Settings { path, max_size: 0 }, fairshare::Settings::default(), NOW);
    std::os::unix::fs::symlink(&spool.settings.path, spool.folder.path().join("link")).unwrap();
    assert!(matches!(open(spool.folder.path().join("link")), Err(FileError::InUse(_))));
    open(spool.folder.path().join("Second.log")).unwrap();
}

#[test]
fn damage_is_never_overwritten() {
    let spool = Spool::new();
    let text = "107 1 CreationTimestamp 1\n101 Customer.a@x * *\n103 Customer.a@x Floor 7\n103 Customer.a@x\n";
    fs::write(&spool.settings.path, format!("{text}105 \n106 \n")).unwrap();
    let message = spool.open().unwrap_err().to_string();
    assert!(message.contains("line 4 is damaged") && message.contains("mend or delete line 4"), "{message}");
    assert_eq!(spool.text(), format!("{text}105 \n106 \n"));

    fs::write(&spool.settings.path, text).unwrap();
    spool.open().unwrap();
    assert_eq!(spool.floor(), 7);
    assert_eq!(fs::read_to_string(beside(&spool.settings.path, ".damaged.1800000000")).unwrap(), text);
}
