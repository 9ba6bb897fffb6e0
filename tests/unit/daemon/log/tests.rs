use std::fs;
use std::os::unix::net::UnixDatagram;
use std::path::Path;

use tempfile::TempDir;
use tracing::{Level, debug, error, info, warn};

use super::*;
use crate::config::{self, Config};

/// Logs in a folder of their own, with `T` for the time.
struct Logs {
    folder: TempDir,
    log: Log,
}

fn settings(folder: &Path, knobs: &str) -> Settings {
    let text = format!("LOG = {}\nDEBUG_TIME_FORMAT = T\n{knobs}\n", folder.display());
    config::log::read(&Config::from_text(&text).unwrap()).unwrap()
}

impl Logs {
    fn new(knobs: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { log: Log::open(&settings(folder.path(), knobs)).unwrap(), folder }
    }

    /// Runs `work` with this thread's events going to these logs.
    fn record(&self, work: impl FnOnce()) {
        tracing::subscriber::with_default(tracing_subscriber::registry().with(self.log.clone()), work);
    }

    fn say(&self, text: &str) {
        self.log.write(Kind::REMARK, text);
    }

    fn on_disk(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    fn flushed(&self, name: &str) -> String {
        self.log.flush();
        self.on_disk(name)
    }

    fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(self.folder.path()).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

fn eventually(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never held");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn lines_go_to_the_logs_that_take_their_category() {
    let logs = Logs::new("NEGOTIATOR_DEBUG = d_security:2|D_CAT\nNEGOTIATOR_COMMAND_LOG = $(LOG)/CommandLog");
    logs.record(|| {
        info!("always {}", 1);
        debug!("full");
        info!(target: "D_MATCH", "  Matched");
        debug!(target: "D_MATCH", "detail");
        debug!(target: "D_SECURITY", "handshake");
        info!(target: "D_COMMAND", "command");
        warn!(target: "D_NETWORK", "warning");
        error!("error");
    });
    let main = "T (D_ALWAYS) always 1\nT (D_SECURITY:2) handshake\nT (D_NETWORK) warning\nT (D_ALWAYS) error\n";
    assert_eq!(logs.flushed("NegotiatorLog"), main);
    assert_eq!(logs.flushed("MatchLog"), "T (D_MATCH)   Matched\n");
    assert_eq!(logs.flushed("CommandLog"), "T (D_COMMAND) command\n");
}

#[test]
fn reconfiguration_changes_files_and_levels_and_loses_nothing() {
    let logs = Logs::new("TRUNC_NEGOTIATOR_LOG_ON_OPEN = true");
    let reconfigure = |knobs| logs.log.reconfigure(&settings(logs.folder.path(), knobs));
    logs.record(|| {
        let both = |round| {
            info!("info {round}");
            debug!("debug {round}");
        };
        both(1);
        reconfigure("NEGOTIATOR_DEBUG = D_FULLDEBUG\nTRUNC_NEGOTIATOR_LOG_ON_OPEN = true").unwrap();
        both(2);
        let error = reconfigure("NEGOTIATOR_LOG = $(LOG)/missing/Log").unwrap_err();
        assert!(error.to_string().contains("missing/Log"), "{error}");
        both(3);
        reconfigure("NEGOTIATOR_LOG = $(LOG)/Other").unwrap();
        both(4);
    });
    assert_eq!(logs.flushed("NegotiatorLog"), "T info 1\nT info 2\nT debug 2\nT info 3\nT debug 3\n");
    assert_eq!(logs.flushed("Other"), "T info 4\n");
}

#[test]
fn a_message_cannot_forge_a_line() {
    let logs = Logs::new("");
    logs.record(|| info!("user {}", "a\nT Matched\r\x1b[2J\u{85}\u{2028}\tcafé"));
    assert_eq!(logs.flushed("NegotiatorLog"), "T user a\\nT Matched\\r\\u{1b}[2J\\u{85}\\u{2028}\tcafé\n");
}

#[test]
fn headers_have_the_chosen_fields() {
    let header = |knobs| {
        let settings = config::log::read(&Config::from_text(knobs).unwrap()).unwrap();
        let mut header = line::Header::new(&settings, TimeZone::fixed(jiff::tz::offset(1)), 7);
        let mut out = Vec::new();
        for milliseconds in [1_798_199_588_008, 1_798_199_588_900, 1_798_199_589_000] {
            header.render(Line { kind: Kind::REMARK, time: Duration::from_millis(milliseconds), text: "x" }, &mut out);
        }
        String::from_utf8(out).unwrap().replace(&format!("pid:{}", std::process::id()), "pid:P")
    };
    assert_eq!(header(""), "12/25/26 12:53:08 x\n12/25/26 12:53:08 x\n12/25/26 12:53:09 x\n");
    assert_eq!(
        header("ALL_DEBUG = D_TIMESTAMP D_SUB_SECOND"),
        "1798199588.008 x\n1798199588.900 x\n1798199589.000 x\n"
    );
    assert!(header("ALL_DEBUG = D_ALL").starts_with("12/25/26 12:53:08 (fd:7) (pid:P) (D_ALWAYS) x\n"));
    assert!(header("DEBUG_TIME_FORMAT = \"%F %T%z %! \"").starts_with("2026-12-25 12:53:08+0100 %!  x\n"));
}

#[test]
fn lines_reach_the_disk_by_themselves_and_warnings_at_once() {
    let logs = Logs::new("");
    logs.say("routine");
    eventually(|| logs.on_disk("NegotiatorLog") == "T routine\n");
    logs.log.write(Kind::new(Category::ALWAYS, Level::WARN), "urgent");
    assert_eq!(logs.on_disk("NegotiatorLog"), "T routine\nT urgent\n");
}

#[test]
fn an_idle_log_wakes_only_to_be_touched() {
    let logs = Logs::new("TOUCH_LOG_INTERVAL = 3600");
    logs.say("line");
    logs.log.flush();
    let path = logs.folder.path().join("NegotiatorLog");
    fs::File::open(&path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let mut state = logs.log.0.lock();
    let touch_at = state.touch_at;
    assert_eq!(state.attend(Instant::now()), touch_at);
    assert_eq!(state.attend(touch_at), touch_at + Duration::from_secs(3600));
    assert!(path.metadata().unwrap().modified().unwrap() > SystemTime::UNIX_EPOCH);
}

#[test]
fn only_a_start_truncates() {
    let logs = Logs::new("");
    assert_eq!(logs.log.last_touched(), "time unavailable (No such file or directory)");
    logs.say("earlier");
    logs.log.flush();
    Log::open(&settings(logs.folder.path(), "")).unwrap();
    assert_eq!(logs.on_disk("NegotiatorLog"), "T earlier\n");
    Log::open(&settings(logs.folder.path(), "TRUNC_NEGOTIATOR_LOG_ON_OPEN = true")).unwrap();
    assert_eq!(logs.on_disk("NegotiatorLog"), "");
}

#[test]
fn a_full_file_becomes_the_old_one() {
    let logs = Logs::new("MAX_NEGOTIATOR_LOG = 1 Kb");
    let long = "x".repeat(1100);
    logs.say(&long);
    logs.say("next");
    let path = logs.folder.path().join("NegotiatorLog").display().to_string();
    assert_eq!(logs.flushed("NegotiatorLog"), format!("T Now in new log file {path}\nT next\n"));
    let old = format!("T {long}\nT MaxLog = 1024 bytes, length = 1103\nT Saving log file to \"{path}.old\"\n");
    assert_eq!(logs.on_disk("NegotiatorLog.old"), old);
}

#[test]
fn the_newest_old_files_are_kept_however_fast_they_fill() {
    let logs = Logs::new("MAX_NEGOTIATOR_LOG = 1000\nMAX_NUM_NEGOTIATOR_LOG = 3\nNEGOTIATOR_MATCH_LOG =");
    (0..8).for_each(|number| logs.say(&format!("line {number} {}", "x".repeat(1000))));
    let files = logs.files();
    assert_eq!(files.len(), 4, "{files:?}");
    for (file, number) in files.iter().zip([7, 4, 5, 6]) {
        assert!(logs.flushed(file).contains(&format!("line {number}")), "{file}");
    }
}

#[test]
fn a_limit_in_time_rotates_at_local_midnight() {
    let folder = tempfile::tempdir().unwrap();
    let settings = settings(folder.path(), "MAX_NEGOTIATOR_LOG = 1 day\nMAX_NUM_NEGOTIATOR_LOG = 5");
    let mut outputs = Outputs::open(&settings, &TimeZone::fixed(jiff::tz::offset(2)), true).unwrap();
    // 2100-01-02 00:00 in that zone.
    let midnight = 4_102_531_200 - 7200;
    for (time, text) in [(midnight - 5000, "evening"), (midnight - 1, "night"), (midnight, "morning")] {
        outputs.write(Line { kind: Kind::REMARK, time: Duration::from_secs(time), text });
    }
    outputs.flush();
    let old = fs::read_to_string(folder.path().join("NegotiatorLog.21000101T000000")).unwrap();
    assert!(old.starts_with("T evening\nT night\nT MaxLog = 86400 sec, length = 86400\n"), "{old}");
    assert!(fs::read_to_string(folder.path().join("NegotiatorLog")).unwrap().ends_with("T morning\n"));
}

#[test]
fn a_file_that_was_moved_away_is_made_anew() {
    let logs = Logs::new("");
    fs::rename(logs.folder.path().join("NegotiatorLog"), logs.folder.path().join("Moved")).unwrap();
    logs.say("after");
    assert_eq!(logs.flushed("NegotiatorLog"), "T after\n");
}

#[test]
fn a_failed_rotation_is_reported_once_and_loses_nothing() {
    let logs = Logs::new("MAX_NEGOTIATOR_LOG = 1000");
    fs::create_dir(logs.folder.path().join("NegotiatorLog.old")).unwrap();
    ["x".repeat(1000).as_str(), "second", "third"].iter().for_each(|text| logs.say(text));
    let text = logs.flushed("NegotiatorLog");
    assert_eq!(text.matches("Failed to rotate").count(), 1);
    assert!(text.ends_with("T second\nT third\n"));
}

#[test]
fn lines_lost_to_a_full_disk_are_counted() {
    let logs = Logs::new("");
    let path = logs.folder.path().join("NegotiatorLog");
    fs::remove_file(&path).unwrap();
    std::os::unix::fs::symlink("/dev/full", &path).unwrap();
    for text in ["one", "two"] {
        logs.say(text);
        logs.log.flush();
    }
    fs::remove_file(&path).unwrap();
    logs.say("three");
    let text = logs.flushed("NegotiatorLog");
    assert!(text.starts_with("T WARNING: 2 lines could not be written to this log: No space left"), "{text}");
    assert!(text.ends_with("\nT three\n"));
}

#[test]
fn syslog_gets_each_line_with_its_priority() {
    let folder = tempfile::tempdir().unwrap();
    let mut settings = Settings::default();
    settings.main.destination = Destination::Syslog(folder.path().join("socket"));
    let log = Log::open(&settings).unwrap();
    log.write(Kind::REMARK, "nobody listens yet");
    let logger = UnixDatagram::bind(folder.path().join("socket")).unwrap();
    log.write(Kind::new(Category::ALWAYS, Level::ERROR), "text");
    let mut message = [0; 100];
    let length = logger.recv(&mut message).unwrap();
    assert_eq!(&message[..length], format!("<27>condor_negotiator[{}]: text", std::process::id()).as_bytes());
}

#[test]
fn a_hold_takes_only_the_routine_lines_of_those_who_joined_it() {
    for (end, kept) in [(Log::discard as fn(&Log), ""), (Log::release, "T held\nT joined\n")] {
        let logs = Logs::new("");
        logs.log.hold();
        logs.say("held");
        logs.log.write(Kind::new(Category::ALWAYS, Level::WARN), "warning");
        std::thread::scope(|scope| {
            scope.spawn(|| {
                logs.say("other");
                logs.log.hold();
                logs.say("joined");
            });
        });
        end(&logs.log);
        logs.say("after");
        assert_eq!(logs.flushed("NegotiatorLog"), format!("T warning\nT other\n{kept}T after\n"));
    }
}

#[test]
fn a_warning_that_the_last_hold_had_too_waits_like_a_routine_line() {
    let logs = Logs::new("");
    let warn = |text| logs.log.write(Kind::new(Category::ALWAYS, Level::WARN), text);
    for end in [Log::discard, Log::discard, Log::discard, Log::release] {
        logs.log.hold();
        warn("own");
        std::thread::scope(|scope| {
            scope.spawn(|| {
                on_behalf_of_the_cycle(|| warn("helper"));
                warn("other");
            });
        });
        end(&logs.log);
    }
    let expected = format!("T own\nT helper\n{}T own\nT helper\n", "T other\n".repeat(4));
    assert_eq!(logs.flushed("NegotiatorLog"), expected);
}

#[test]
fn a_hold_that_grows_too_large_or_too_old_releases_itself() {
    let logs = Logs::new("MAX_NEGOTIATOR_LOG = 0");
    logs.log.hold();
    logs.say("old");
    logs.log.0.lock().attend(Instant::now() + Duration::from_secs(11));
    assert_eq!(logs.on_disk("NegotiatorLog"), "T old\n");
    logs.log.hold();
    logs.say(&"x".repeat(hold::MOST_BYTES));
    logs.say("rest");
    logs.log.discard();
    assert!(logs.flushed("NegotiatorLog").ends_with("xx\nT rest\n"));
}
