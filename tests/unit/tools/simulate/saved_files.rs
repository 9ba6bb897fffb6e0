//! Folders of files as people save them.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use super::Simulation;
use super::tests::simulate;
use crate::tools::image::AdFile;
use crate::tools::image::folder::load_config;
use crate::warnings::warnings;

const PUZZLES: &str = "tests/cases/puzzles";

fn saved(name: &str) -> Vec<u8> {
    fs::read(format!("{PUZZLES}/saved-files/{name}")).unwrap()
}

fn saved_text(name: &str) -> String {
    String::from_utf8(saved(name)).unwrap()
}

/// The puzzle `saved-files`, with these files in place of its own or beside them.
fn folder_with(files: &[(&str, &[u8])]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for name in ["condor_config", "slots.ads", "jobs.ads"] {
        fs::write(folder.path().join(name), saved(name)).unwrap();
    }
    for (name, content) in files {
        fs::write(folder.path().join(name), content).unwrap();
    }
    folder
}

/// The result, and all warnings.
fn simulated(folder: &Path) -> (Simulation, String) {
    let mut simulation = None;
    let said = warnings(|| simulation = Some(simulate(folder, None).unwrap()));
    (simulation.unwrap(), said.join("\n"))
}

#[test]
fn what_tools_and_terminals_print_around_the_ads_costs_none_and_draws_no_warning() {
    let slots = saved_text("slots.ads");
    let job = r#"[{"Owner": "ann", "Requirements": true}]"#;
    for (name, content, slots, jobs) in [
        ("jobs.ads", saved("jobs.banners"), 1, 3),
        ("jobs.ads", saved_text("jobs.banners").replace('\n', "\r\n").into(), 1, 3),
        ("jobs.ads", saved("jobs.dry-run"), 1, 2),
        ("jobs.ads", format!("[ann@ap ~]$ condor_q -json -const 'A==1'\n{job}\n{job}\n[ann@ap ~]$ ").into(), 1, 2),
        ("slots.ads", saved("slots.pasted"), 2, 1),
        ("slots.ads", saved("slots.gz"), 1, 1),
        ("slots.ads", format!("```\n(base) ann@cm:~$ condor_status -l\n{}\n```", slots.trim()).into(), 1, 1),
    ] {
        let (simulation, said) = simulated(folder_with(&[(name, &content)]).path());
        assert_eq!((simulation.slots, simulation.idle_jobs, &*said), (slots, jobs, ""), "{}", content.escape_ascii());
    }
}

#[test]
fn a_file_may_keep_the_name_that_gzip_gave_it() {
    let folder = folder_with(&[("slots.ads.gz", &saved("slots.gz"))]);
    fs::remove_file(folder.path().join("slots.ads")).unwrap();
    assert_eq!(simulated(folder.path()).0.matches.len(), 1);
}

#[test]
fn what_may_have_cost_an_ad_is_named() {
    let job = saved_text("jobs.ads");
    let slot = saved_text("slots.ads");
    let queued = job.replace("ProcId", "GlobalJobId = \"ap#1.0#1\"\nProcId");
    for (name, content, warning) in [
        ("jobs.ads", format!("Here are my jobs:\n{job}"), "line 1: this is no part of an ad"),
        ("jobs.ads", format!("{job}-- Failed to fetch ads from: ap2\n"), "line 8: condor_q could not reach a schedd"),
        ("jobs.ads", format!("{}\n{job}", job.trim()), "line 9: a second Name or ProcId"),
        ("jobs.ads", queued.repeat(2), "ad 2: an earlier ad has its GlobalJobId"),
        ("jobs.ads", job.replace("true", "Memory >= RequestMemory"), "ad 1 has no RequestMemory"),
        ("jobs.ads", job.replace("true", "true\n&& false") + &job, "line 7"),
        ("slots.ads", slot.replace("true", "START"), "has no START"),
        ("slots.ads", slot.replace("Requirements = true\n", ""), "1 free slot without Requirements"),
    ] {
        let (simulation, said) = simulated(folder_with(&[(name, content.as_bytes())]).path());
        assert!(simulation.idle_jobs == 1 && said.contains(warning), "{content}: {said}");
    }
}

#[test]
fn a_file_without_a_usable_ad_is_an_error_that_names_the_cause() {
    for (name, content, cause) in [
        ("jobs.ads", saved("jobs.projected"), "it has no Requirements"),
        ("slots.ads", b"Name  OpSys\nslot1 LINUX\n".to_vec(), "as from condor_status -long"),
        ("slots.ads", b"\xfd7zXZ\0".to_vec(), "packed with xz"),
        ("slots.ads", saved("slots.gz")[..60].to_vec(), "cannot read"),
        ("Accountantnew.log", b"Last Priority Update: 1/2 09:46\n".to_vec(), "condor_userprio -allusers -long"),
    ] {
        let error = simulate(folder_with(&[(name, &content)]).path(), None).unwrap_err().to_string();
        assert!(error.contains(name) && error.contains(cause), "{error}");
    }
}

#[test]
fn each_job_of_a_dry_run_has_its_clusters_attributes_and_the_caller_as_owner() {
    let cluster = |id| format!("ClusterId={id}\nOwner=undefined\nRequirements=true\nRequestCpus={id}\nProcId=0\n.\n");
    let text = format!(
        "Dry-Run job(s)\n{}ProcId=1\nRequestCpus=7\n.\nProcId=2\n.\n{}ProcId=1\n.\n5 job(s) dry-run to cluster 1.\n",
        cluster(1),
        cluster(2)
    );
    let jobs = AdFile::new("dry").read_jobs(text.as_bytes()).unwrap();
    let figures = |job: &classad::Ad| ["ClusterId", "ProcId", "RequestCpus"].map(|name| job.integer(name).unwrap());
    assert_eq!(jobs.iter().map(figures).collect::<Vec<_>>(), [[1, 0, 1], [1, 1, 7], [1, 2, 1], [2, 0, 2], [2, 1, 2]]);
    let caller = nix::unistd::User::from_uid(nix::unistd::getuid()).unwrap().unwrap().name;
    assert!(jobs.iter().all(|job| job.string("Owner").as_ref() == Some(&caller)));
}

#[test]
fn priorities_may_come_from_condor_userprio() {
    let jobs = saved_text("jobs.ads") + &saved_text("jobs.ads").replace("ann", "bob");
    let priorities = b"Name = \"ann@example.org\"\nPriority = 50000.0\nPriorityFactor = 1000.0\n";
    for (name, first) in [("unread", "ann"), ("priorities.ads", "bob"), ("Accountantnew.log", "bob")] {
        let (simulation, _) = simulated(folder_with(&[("jobs.ads", jobs.as_bytes()), (name, priorities)]).path());
        assert_eq!(simulation.matches[0].submitter, format!("{first}@example.org"), "{name}");
    }
}

#[test]
fn ads_are_judged_at_the_time_that_they_state() {
    assert_eq!(simulated(&Path::new(PUZZLES).join("old-dump")).0.matches[0].slot, "slot1@gpu.example.org");
    for (of_slot, of_job, time) in [
        ("LastHeardFrom = 9000\nMyCurrentTime = 99999", "", 9000),
        ("MyCurrentTime = 9000", "ServerTime = 9200", 9200),
        ("LastHeardFrom = 9000", "ServerTime = 99999", 9000),
        ("", "ServerTime = 9200", 9200),
    ] {
        let slot = saved_text("slots.ads").replace("true", &format!("time() == {time}\n{of_slot}"));
        let job = saved_text("jobs.ads").replace("true", &format!("true\n{of_job}"));
        let folder = folder_with(&[("slots.ads", slot.as_bytes()), ("jobs.ads", job.as_bytes())]);
        assert_eq!(simulated(folder.path()).0.matches.len(), 1, "{of_slot} {of_job}");
    }
}

#[test]
fn another_time_moves_the_slots_clocks() {
    let slot = saved_text("slots.ads").replace("true", "ClockMin == 60\nClockMin = 1380\nMyCurrentTime = 6000");
    let folder = folder_with(&[("slots.ads", slot.as_bytes())]);
    assert_eq!([None, Some(6000 + 7200)].map(|now| simulate(folder.path(), now).unwrap().matches.len()), [0, 1]);
}

#[test]
fn the_folders_own_configuration_decides() {
    let (simulation, said) = simulated(&Path::new(PUZZLES).join("saved-summary"));
    assert!(simulation.matches.len() == 3 && said.contains("LOCAL_CONFIG_DIR"), "{said}");

    let host = TempDir::new().unwrap();
    let file = host.path().join(".config.NEGOTIATOR");
    fs::write(&file, "X = host").unwrap();
    for (statement, expected) in [
        (format!("LOCAL_CONFIG_FILE = {}", file.display()), "own"),
        (format!("include : {}", file.display()), "own"),
        (format!("ENABLE_PERSISTENT_CONFIG = true\nPERSISTENT_CONFIG_DIR = {}", host.path().display()), "own"),
        ("include command : /bin/echo X = host".to_owned(), "own"),
        ("include : more".to_owned(), "included"),
        ("include : $(CONFIG_ROOT)/more".to_owned(), "included"),
    ] {
        let text = format!("X = own\n{statement}\n");
        let folder = folder_with(&[("condor_config", text.as_bytes()), ("more", b"X = included")]);
        assert_eq!(load_config(folder.path(), &[]).unwrap().string("X").unwrap().unwrap(), expected, "{statement}");
    }
}

#[test]
fn a_dump_gives_its_release_and_only_the_sites_knobs() {
    let dump = "$ condor_config_val -dump -verbose\n# Configuration from machine: cm\n\
        ACCOUNTING_DOMAIN = $(UID_DOMAIN)\n # expanded: f(\n  a =?= b\n)\nCONDOR_VERSION = 23.9.6\n\
        LOCAL_CONFIG_DIR = /etc/condor/config.d\nMAP @=end\n  * a b\n@end\nX = f(\n  1\n)\nY=2\n";
    let config = load_config(folder_with(&[("condor_config", dump.as_bytes())]).path(), &[]).unwrap();
    assert_eq!(config.release().version(), cedar::Version(23, 9, 6));
    assert_eq!(["MAP", "X", "Y"].map(|knob| config.string(knob).unwrap().unwrap()), ["* a b", "f( 1 )", "2"]);
    assert!(!config.is_set("ACCOUNTING_DOMAIN") && config.warnings().is_empty());
}
