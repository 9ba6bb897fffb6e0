//! The accountant's file. What is read, saved, aged and saved again can be read with no loss.
#![no_main]

use std::sync::LazyLock;

use negotiator::config::{self, Config};
use engine::fairshare::{Accountant, Header, Journal, Settings};
use negotiator_fuzz::NOW;

static SETTINGS: LazyLock<Settings> =
    LazyLock::new(|| config::fairshare::read(&Config::from_text("GROUP_NAMES = a, a.b").unwrap()).unwrap());

const HEADER: Header = Header { sequence: 1, created_at: 1 };

fn reopen(file: &str) -> Accountant {
    let journal = Journal::read(file.as_bytes()).unwrap();
    assert_eq!(journal.losses, []);
    Accountant::restore(SETTINGS.clone(), journal)
}

fn names(accountant: &Accountant) -> Vec<&str> {
    accountant.records().map(|(name, _)| name).collect()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(journal) = Journal::read(input) else { return };
    let mut accountant = Accountant::restore(SETTINGS.clone(), journal);
    let file = accountant.take_snapshot(HEADER);
    let saved = reopen(&file);
    accountant.update_priorities(NOW.0);
    let aged = reopen(&(file + &accountant.take_changes()));
    assert!(names(&aged).iter().all(|name| names(&saved).contains(name)));
    assert_eq!(aged.updated_at(), accountant.updated_at());
});
