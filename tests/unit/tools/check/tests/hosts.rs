//! The rules about a host's folders, programs and daemons.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::config::LoadOptions;

const SECOND: &str = "DAEMON_LIST = MASTER NEGOTIATOR GPU; GPU = $(NEGOTIATOR); \
    GPU.ACCOUNTANT_DATABASE_FILE = $(SPOOL)/gpu.log; VALID_SPOOL_FILES = gpu.log; \
    GPU.NEGOTIATOR_SLOT_CONSTRAINT = TotalGPUs > 0; NEGOTIATOR_SLOT_CONSTRAINT = (TotalGPUs > 0) =!= true";

/// What is found on a sound host with these further lines, which have `;` between them.
async fn findings(lines: &str) -> Vec<Finding> {
    let place = tempfile::tempdir().unwrap();
    for name in ["log", "spool"] {
        std::fs::create_dir(place.path().join(name)).unwrap();
    }
    let program = place.path().join("negotiator");
    std::fs::write(&program, "").unwrap();
    std::fs::set_permissions(&program, std::fs::Permissions::from_mode(0o755)).unwrap();
    let text = format!(
        "NETWORK_INTERFACE = 127.0.0.1; COLLECTOR_HOST =; LOCAL_DIR = {}; LOG = $(LOCAL_DIR)/log; \
         SPOOL = $(LOCAL_DIR)/spool; NEGOTIATOR = $(LOCAL_DIR)/negotiator; DAEMON_LIST = MASTER NEGOTIATOR; {lines};",
        place.path().display()
    );
    let root = place.path().join("condor_config");
    std::fs::write(&root, text.replace(';', "\n")).unwrap();
    let options = LoadOptions { root: Some(root), environment: Default::default(), ..Default::default() };
    host(&Survey::take(&options).unwrap(), NOW).await.findings
}

/// Each case is lines, the one rule that they break, and words of its finding.
async fn assert_finds(base: &str, cases: &[(&str, &str, &str)]) {
    assert_eq!(findings(base).await, []);
    for (lines, rule, words) in cases {
        let findings = findings(&format!("{base}; {lines}")).await;
        assert_eq!(findings.iter().map(|each| each.rule).collect::<Vec<_>>(), [*rule], "{lines}: {findings:#?}");
        assert!(format!("{findings:?}").contains(words), "{lines}: {findings:#?}");
    }
}

#[tokio::test]
async fn folders_and_programs_must_exist() {
    let cases = [
        ("SPOOL = $(LOCAL_DIR)/nowhere", "missing-folder", "SPOOL puts the accountant's file in"),
        ("SPOOL = $(NEGOTIATOR)", "missing-folder", "SPOOL puts"),
        ("LOG = $(LOCAL_DIR)/nowhere", "missing-folder", "LOG puts the negotiator's log in"),
        ("NEGOTIATOR_LOG = $(LOCAL_DIR)/nowhere/log", "missing-folder", "NEGOTIATOR_LOG puts"),
        ("NEGOTIATOR = $(LOCAL_DIR)/negotiatr", "no-program", "no such program"),
        ("NEGOTIATOR = $(LOCAL_DIR)/condor_config", "no-program", "no such program"),
        ("NEGOTIATOR = $(SPOOL)", "no-program", "no such program"),
        ("NEGOTIATOR = negotiator", "no-program", "not a full path"),
    ];
    assert_finds("", &cases).await;
}

#[tokio::test]
async fn each_further_negotiator_is_checked() {
    let cases = [
        ("GPU.NEGOTIATOR_INTERVAL = soon", "bad-value", "For the negotiator GPU: "),
        ("GPU.NEGOTIATOR_INTERVL = 5", "misspelt", "For the negotiator GPU: "),
        ("NEGOTIATOR_INTERVL = 5", "misspelt", "problem: \"Nothing reads"),
        ("GPU_ARGS = -local-name gpu -z", "one-cycle", "GPU_ARGS has -z"),
        ("GPU = $(LOCAL_DIR)/sbin/negotiator", "no-program", "GPU is "),
        ("GPU.LOG = $(LOCAL_DIR)/nowhere", "missing-folder", "For the negotiator GPU: "),
        ("GPU.ACCOUNTANT_DATABASE_FILE = $(LOG)/../spool/Accountantnew.log", "shared-accounts", "GPU.ACCOUNTANT_"),
        ("VALID_SPOOL_FILES =", "preened-accounts", "does not list gpu.log"),
        ("NEGOTIATOR_HTTP_ADDRESS = 9680", "shared-port", "GPU.NEGOTIATOR_HTTP_ADDRESS"),
        ("NEGOTIATOR_HTTP_ADDRESS = 9680; GPU.NEGOTIATOR_HTTP_ADDRESS = 0.0.0.0:9680", "shared-port", "status page"),
        ("NEGOTIATOR_ARGS = -p 9614; GPU_ARGS = -f -p 9614", "shared-port", "-p 9614"),
        ("NEGOTIATOR_ARGS = -n cm; GPU_ARGS = -n cm", "shared-name", "both called cm"),
        ("MATLAB_LIMIT = 10", "shared-limits", "MATLAB_LIMIT"),
        ("NEGOTIATOR_SLOT_CONSTRAINT = TotalGPUs > 0", "shared-slots", "the same slots"),
    ];
    assert_finds(SECOND, &cases).await;
    let divided =
        "MATLAB_LIMIT = 6; GPU.MATLAB_LIMIT = 4; NEGOTIATOR_HTTP_ADDRESS = 9680; GPU.NEGOTIATOR_HTTP_ADDRESS = 9681";
    assert_eq!(findings(&format!("{SECOND}; {divided}")).await, []);
}

#[tokio::test]
async fn replication_must_copy_the_accountants_file() {
    let cases = [
        ("STATE_FILE = $(SPOOL)/Accountant.log", "wrong-state-file", "Set STATE_FILE = "),
        ("ACCOUNTANT_DATABASE_FILE = $(LOG)/accounts", "wrong-state-file", "log/accounts"),
        (
            "NEGOTIATOR.SPOOL = $(LOG); STATE_FILE = $(SPOOL)/Accountantnew.log",
            "wrong-state-file",
            "log/Accountantnew.log",
        ),
    ];
    assert_finds("DAEMON_LIST = MASTER NEGOTIATOR HAD REPLICATION", &cases).await;
}
