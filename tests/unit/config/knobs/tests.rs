//! Holds the table of knobs, the readers, the manual and stock's list of knobs to each other.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::*;
use crate::config::daemon::Options;
use crate::config::{self, LoadOptions};

const MANUAL: &str = include_str!("../../../../docs/configuration.md");

thread_local! {
    static READ: RefCell<BTreeSet<String>> = RefCell::default();
}

/// Called for every knob whose value is asked for.
pub fn note_read(knob: &str) {
    READ.with_borrow_mut(|read| read.insert(knob.to_owned()));
}

/// Read elsewhere than in `config::daemon::read`: when the account is chosen, and when a command arrives.
const READ_BY_THE_DAEMON: [&str; 3] = ["CONDOR_IDS", "ENABLE_RUNTIME_CONFIG", "SETTABLE_ATTRS_<level>"];

/// Unsupported, but read all the same, since it changes how HTCondor's daemons make their keys.
const READ_FOR_PEERS: [&str; 1] = ["FIPS"];

/// Read like knobs, but detected or written by a program.
const NOT_KNOBS: [&str; 7] = [
    "FULL_HOSTNAME",
    "HOSTNAME",
    "IPV<n>_ADDRESS",
    "DETECTED_<what>",
    "FILESYSTEM_DOMAIN",
    "RUNTIME_CONFIG_ADMIN",
    "BIN",
];

/// What loading and all the readers ask for, under a configuration that leads them into every branch.
fn knobs_read() -> BTreeSet<String> {
    let folder = tempfile::tempdir().unwrap();
    let text = "NETWORK_INTERFACE = 127.0.0.1\nNO_DNS = true\nLOCAL_CONFIG_DIR = $(CONFIG_ROOT)/none\n\
                ENABLE_PERSISTENT_CONFIG = true\nPERSISTENT_CONFIG_DIR = $(CONFIG_ROOT)\nAUTO_USE_ROLE_Submit = true\n\
                CONDOR_HOST = 127.0.0.1\nHAD_USE_PRIMARY = true\nUSE_SHARED_PORT = false\nACCOUNTANT_DATABASE_FILE =\n\
                GROUP_NAMES = a b\nGROUP_QUOTA_a = 1\nGROUP_QUOTA_DYNAMIC_b = 1\nCONCURRENCY_LIMIT_DEFAULT_a = 1\n\
                NEGOTIATOR_CLASSAD_USER_MAP_NAMES = a\nCERTIFICATE_MAPFILE = /dev/null\nUSER_CONFIG_FILE =\n\
                NEGOTIATOR_LOG =\nMAX_NEGOTIATOR_LOG =\nNEGOTIATOR_JOB_LOG = /job\nGROUP_ACCEPT_SURPLUS_a = true\n\
                GROUP_AUTOREGROUP_a = true\nNEGOTIATOR_SUBPOOL = Site\nSUBPOOL_a_ACCOUNTING = separate\n\
                NEGOTIATOR_RESERVATIONS = a\nRESERVATION_a_JOBS = true\n\
                RESERVATION_a_SEATS = 1\nRESERVATION_a_START = Mon 9:00 UTC\nRESERVATION_a_DURATION = 1h\n";
    let root = folder.path().join("condor_config");
    std::fs::write(&root, text).unwrap();
    READ.take();
    let options = LoadOptions { root: Some(root), environment: [].into(), ..LoadOptions::default() };
    config::daemon::read(Config::load(&options).unwrap(), &Options::default(), None).unwrap();
    READ.take()
}

fn fits(pattern: &str, knob: &str) -> bool {
    let for_all_daemons = knob.strip_suffix("_NEGOTIATOR").filter(|_| pattern.contains("<level>"));
    matches(pattern, knob) || for_all_daemons.is_some_and(|knob| matches(pattern, knob))
}

fn honoured() -> impl Iterator<Item = &'static str> {
    knobs().filter(|(_, support)| *support == Support::Honoured).map(|(pattern, _)| pattern)
}

#[test]
fn every_knob_of_stock_is_in_the_table() {
    let is_missing = |knob: &&str| knobs().all(|(pattern, _)| pattern != *knob);
    assert_eq!(
        include_str!("../../../../tests/cases/knobs.txt").lines().filter(is_missing).collect::<Vec<_>>(),
        [""; 0]
    );
}

#[test]
fn the_honoured_knobs_are_those_that_are_read() {
    let read = knobs_read();
    let is_unread =
        |pattern: &&str| !READ_BY_THE_DAEMON.contains(pattern) && !read.iter().any(|knob| fits(pattern, knob));
    assert_eq!(honoured().filter(is_unread).collect::<Vec<_>>(), [""; 0], "listed as honoured, but never read");
    let is_unlisted =
        |knob: &&String| !honoured().chain(NOT_KNOBS).chain(READ_FOR_PEERS).any(|pattern| fits(pattern, knob));
    assert_eq!(read.iter().filter(is_unlisted).collect::<Vec<_>>(), [""; 0], "add these to the table and the manual");
}

#[test]
fn the_manual_lists_the_table() {
    // Each knob in the first column of a section's tables, with the last column.
    let section = |heading: &str| {
        let text = MANUAL.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
        let rows = text.lines().filter_map(|line| line.strip_prefix("| ")?.strip_suffix(" |"));
        rows.flat_map(|row| {
            let (knobs, last) = (row.split_once(" | ").unwrap().0, row.rsplit_once(" | ").unwrap().1);
            knobs.split('`').skip(1).step_by(2).map(move |knob| (knob, last))
        })
    };
    let honoured = section("Honoured knobs").map(|(knob, _)| (knob, "honoured", ""));
    let without_effect = section("Knobs without effect").map(|(knob, reason)| (knob, "without effect", reason));
    let unsupported = section("Unsupported knobs").map(|(knob, instead)| (knob, "unsupported", instead));
    let documented: BTreeSet<_> = honoured.chain(without_effect).chain(unsupported).collect();
    let listed: BTreeSet<_> = knobs()
        .map(|(knob, support)| match support {
            Support::Honoured => (knob, "honoured", ""),
            Support::WithoutEffect(reason) => (knob, "without effect", reason),
            Support::Unsupported { instead, .. } => (knob, "unsupported", instead),
        })
        .collect();
    let differences: Vec<_> = documented.symmetric_difference(&listed).collect();
    assert!(differences.is_empty(), "{differences:#?}");
}

/// What the readers make of a configuration, as lines. They are sorted, since hash maps print in any order.
fn settings_of(text: &str) -> Vec<String> {
    let read = config::daemon::read(Config::from_text(text).unwrap(), &Options::default(), None).unwrap();
    let publishing = &read.publishing;
    let printed = format!(
        "{:#?}",
        (
            (
                read.pauses,
                read.quiet_interval,
                read.reread_before_cycle,
                read.test_duration,
                read.threads,
                read.patience
            ),
            (publishing.interval, publishing.after_cycle, publishing.accounting, publishing.history_length),
            (&read.log, &read.cedar, &read.collector, &read.schedd, &read.cycle, &read.accountant_file),
        )
    );
    let mut lines: Vec<String> = printed.lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

#[test]
fn setting_a_knob_to_the_default_that_is_shown_changes_nothing() {
    // Prompt cycles keep stock's pauses only if they are set.
    let site = "NEGOTIATOR_PROMPT_CYCLES = false\n\
                GROUP_NAMES = a\nGROUP_QUOTA_a = 1\nGROUP_ACCEPT_SURPLUS = true\nNEGOTIATOR_TIMEOUT = 7\n\
                NEGOTIATOR_RESERVE_AFTER = 5\nNEGOTIATOR_MAX_WAKES = 2\nNEGOTIATOR_CROSS_SLOT_PRIOS = true\n\
                NEGOTIATOR_JOB_LOG = /job\nMAX_DEFAULT_LOG = 5\nSLOT_WEIGHT = Cpus\n";
    let config = Config::from_text(site).unwrap();
    let asked = config.watch(|config| config::daemon::read(config.clone(), &Options::default(), None).map(drop));
    let unset = asked.unwrap().asked.into_iter().filter(|knob| !config.is_set(knob));
    let shown: Vec<String> =
        unset.filter_map(|knob| Some(format!("{knob} = {}\n", config.string(&knob).unwrap()?))).collect();
    for line in ["NEGOTIATOR_CYCLE_DELAY = 20\n", "GROUP_ACCEPT_SURPLUS_A = true\n", "MAX_NEGOTIATOR_JOB_LOG = 5\n"] {
        assert!(shown.iter().any(|shown| shown == line), "{line}");
    }
    assert_eq!(settings_of(&format!("{site}{}", shown.concat())), settings_of(site));
    assert_ne!(settings_of(&format!("{site}NEGOTIATOR_CYCLE_DELAY = 21\n")), settings_of(site));
}

#[test]
fn a_number_or_switch_that_is_emptied_has_its_default() {
    let config = Config::from_text("").unwrap();
    let has_plain_default = |knob: &String| config.raw_default(knob).is_some_and(|raw| value::is_literal(&raw));
    // Other defaults refer to these, and to PREFER_IPV4.
    let mut emptied = vec!["MAX_DEFAULT_LOG".to_owned(), "MAX_NEGOTIATOR_LOG".to_owned()];
    emptied.extend(config.names().into_iter().filter(has_plain_default));
    // These are expressions, which an empty value switches off.
    let is_expression =
        |knob: &String| ["PREEMPTION_REQUIREMENTS", "NEGOTIATOR_TRIM_SHUTDOWN_THRESHOLD"].contains(&knob.as_str());
    emptied.retain(|knob| !is_expression(knob) && !knob.to_ascii_uppercase().ends_with("_LIMIT"));
    assert_eq!(settings_of(&format!("{} =\n", emptied.join(" =\n"))), settings_of(""));
}

#[test]
fn the_manual_gives_the_defaults_that_are_shown() {
    let config = Config::from_text("").unwrap();
    let manual = MANUAL.split("\n## ").find(|section| section.starts_with("Honoured knobs")).unwrap();
    let number = |text: &str| value::real(text, classad::Elvis::Tight);
    let mut compared = 0;
    for row in manual.lines().filter(|line| line.starts_with("| `")) {
        let [_, knobs, defaults, _, _] = row.split('|').collect::<Vec<_>>()[..] else { continue };
        // One default may stand for all the knobs of its row.
        for (knob, default) in knobs.split('`').skip(1).step_by(2).zip(defaults.split(", ").cycle()) {
            let documented = default.split_whitespace().next().and_then(number);
            if documented.is_some() && !["<name>", "<set>", "<level>"].iter().any(|part| knob.contains(part)) {
                let shown = config.string(knob).unwrap();
                assert_eq!(shown.as_deref().and_then(number), documented, "{knob}");
                compared += 1;
            }
        }
    }
    assert!(compared > 60, "{compared}");
}

#[test]
fn only_a_knob_that_asks_for_something_is_warned_of() {
    let text = "NEGOTIATOR.CLASSAD_USER_LIBS = /lib/a.so\nSTRICT_CLASSAD_EVALUATION = True\nFIPS = FALSE\nNEG_SLEEP = 0\n\
                SCHEDD.PLUGINS = b.so\nAUTH_SSL_CIPHERLIST = $(NONE)\nNEGOTIATOR_MATCHLIST_CACHING = false\n";
    let warnings = unsupported(&Config::from_text(text).unwrap());
    let starts = [
        "<text>, line 1: NEGOTIATOR.CLASSAD_USER_LIBS = /lib/a.so: not supported; plug-ins are not loaded",
        "<text>, line 2: STRICT_CLASSAD_EVALUATION = True: not supported; ",
    ];
    assert!(
        warnings.len() == 2
            && warnings.iter().zip(starts).all(|(warning, start)| warning.to_string().starts_with(start)),
        "{warnings:#?}"
    );
}

#[test]
fn the_usual_templates_draw_no_warning() {
    let config =
        Config::from_text("use ROLE : get_htcondor_central_manager, Personal\nuse FEATURE : REMOTE_CONFIG(A)\n")
            .unwrap();
    assert_eq!(unsupported(&config), []);
}
