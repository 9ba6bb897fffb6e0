use super::*;
use crate::tools::image::folder::Folder;
use crate::tools::simulate::Trial;
use crate::tools::simulate::play::play;
use crate::tools::simulate::play::tests::{fixed, jobs, partitionable, pool, script};

const NOTHING: Edits<'_> = Edits { machines: &[], drain: &[], jobs: &[] };

fn added(mut scenario: Scenario, like: &str, count: usize) -> Vec<Ad> {
    let before = scenario.image.slots.len();
    Edits { machines: &[Copies { like: like.into(), count }], ..NOTHING }.apply(&mut scenario, None).unwrap();
    scenario.image.slots[before..].iter().map(|slot| slot.ad().clone()).collect()
}

fn folder(path: &str) -> Scenario {
    Folder::load(Path::new(path), None, &[]).unwrap().into_scenario().unwrap()
}

fn shown(ad: &Ad, names: &str) -> String {
    names.split(' ').map(|name| ad.evaluate(name, None, &At(0)).to_string()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_copy_of_a_real_busy_machine_shows_nothing_of_its_jobs_whichever_slot_is_named() {
    let scenario = folder("tests/cases/snapshot-1-whole");
    let whole = scenario.image.slots.iter().filter(|slot| slot.kind() != SlotKind::Dynamic).count();
    let copies = added(scenario.clone(), "slot1_1@localhost", 2);
    assert_eq!(copies.len(), 2 * whole);
    assert_eq!(copies, added(scenario.clone(), "SLOT1@localhost", 2));
    assert_eq!(copies, added(scenario, "localhost", 2));
    assert_eq!(
        shown(&copies[0], "Name Machine State Activity Cpus Memory Disk NumDynamicSlots"),
        r#""slot1@localhost-added1" "localhost-added1" "Unclaimed" "Idle" 4 400 32233891 0"#
    );
    let addresses: BTreeSet<_> = copies.iter().map(|ad| ad.string("StartdIpAddr").unwrap()).collect();
    assert_eq!(addresses.len(), 2);
    assert!(addresses.iter().all(|address| address.parse::<cedar::Address>().is_ok() && !address.contains("startd_")));
    for line in copies.iter().flat_map(Ad::iter).map(|each| String::from_utf8_lossy(each.line())) {
        assert!(
            ["htclab", "physics", "second", "slot1_1", "Claimed\""].iter().all(|word| !line.contains(word)),
            "{line}"
        );
    }
}

#[test]
fn a_copy_has_all_the_gpus_with_their_properties() {
    let gpus = r#"; MachineResources = "Cpus GPUs"; GPUs_A = [Id = "A";Capability = 8.0]; GPUs_B = [Id = "B";Capability = 7.0]"#;
    let parent = format!(r#"{gpus}; GPUs = 0; AssignedGPUs = "A,B"; AvailableGPUs = {{}}; OfflineGPUs = "B""#);
    let child = format!(r#"{gpus}; DynamicSlot = true; State = "Claimed"; GPUs = 1; AvailableGPUs = {{GPUs_A}}"#);
    let scenario = pool("", &[partitionable("slot1@g.org", 3, &parent), fixed("slot1_1@g.org", &child)], &[]);
    let [copy] = &added(scenario, "slot1@g.org", 1)[..] else { panic!() };
    assert_eq!(shown(copy, "Name Cpus GPUs"), r#""slot1@g-added1.org" 4 2"#);
    let capabilities = Expr::parse("AvailableGPUs[0].Capability + AvailableGPUs[1].Capability").unwrap();
    assert_eq!(classad::evaluate(&capabilities, copy, None, &At(0)).as_number(), Some(15.0));
}

#[test]
fn a_copy_of_a_claimed_sleeping_or_draining_machine_takes_jobs() {
    for state in [
        r#"; State = "Claimed"; RemoteUser = "bob@pool"; ConcurrencyLimits = "x""#,
        r#"; State = "Preempting"; RemoteUser = "bob@pool"; Requirements = false"#,
        r#"; State = "Drained"; Draining = true; Start = false; Requirements = false"#,
        "; Offline = true; MachineLastMatchTime = 5",
    ] {
        let mut scenario = pool("", &[fixed("slot1@a", state), fixed("slot2@a", state)], &[jobs("ann", 9, 60, "")]);
        Edits { machines: &[Copies { like: "slot2@a".into(), count: 2 }], ..NOTHING }
            .apply(&mut scenario, None)
            .unwrap();
        let matches = Trial::run(scenario).unwrap().simulation.matches;
        let started =
            matches.iter().filter(|made| !made.offline && made.preempts.is_empty() && made.slot.contains("added"));
        assert_eq!(started.count(), 4, "{state}");
    }
}

#[test]
fn a_copy_takes_no_name_that_is_in_use() {
    let scenario = pool("", &[fixed("slot1@a", ""), fixed("slot1@a-added1", "")], &[]);
    assert_eq!(shown(&added(scenario, "slot1@a", 1)[0], "Name"), "\"slot1@a-added2\"");
}

#[test]
fn a_drained_slots_jobs_end_and_no_other_starts_there() {
    let claimed = r#"; DynamicSlot = true; State = "Claimed"; RemoteUser = "ann@pool"; SimulatedRunTime = 100"#;
    let slots = [partitionable("slot1@a", 3, "; Rack = 1"), fixed("slot1_1@a", claimed), fixed("slot1@b", "")];
    let mut scenario = pool("", &slots, &[jobs("ann", 9, 1000, "")]);
    let edited = Edits { drain: &[Expr::parse("Rack == 1").unwrap()], ..NOTHING }.apply(&mut scenario, None).unwrap();
    assert_eq!(edited.drained[0].slots, 1);
    let played = play(scenario, script(500), &|_| ()).unwrap();
    assert_eq!((played.jobs.finished, played.jobs.started, played.evictions), (1, 1, 0));
}

#[test]
fn added_jobs_get_new_ids_and_count_in_the_ad_of_their_submitter() {
    let mut scenario =
        pool("", &[fixed("slot1@a", ""), fixed("slot2@a", "")], &[jobs("bob", 1, 60, "; Requirements = false")]);
    let ad = b"Name = \"ann@pool\"\nScheddName = \"s\"\nScheddIpAddr = \"<127.0.0.1:1>\"\nIdleJobs = 0\n";
    scenario.image.submitters = crate::tools::image::AdFile::new("test").read_submitters(&ad[..]).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    let ended = r#"[ Owner = "ann"; ClusterId = 1; ProcId = 0; JobStatus = 4; RequestCpus = 1; Requirements = true ]"#;
    std::fs::write(&file, ended).unwrap();
    let path = file.path().to_owned();
    Edits { jobs: &[path.clone(), path], ..NOTHING }.apply(&mut scenario, None).unwrap();
    let matches = Trial::run(scenario).unwrap().simulation.matches;
    assert_eq!(matches.iter().map(|made| made.job.as_str()).collect::<Vec<_>>(), ["2.0", "3.0"]);
}
