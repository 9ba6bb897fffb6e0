use classad::{Ad, Attribute};

use super::*;

fn slot(name: &str, lines: &str) -> Arc<Slot> {
    let mut ad: Ad = lines.split(';').map(|line| Attribute::parse(line.trim().as_bytes()).unwrap()).collect();
    ad.set("Name", name);
    Arc::new(Slot::new(ad).unwrap())
}

fn busy(name: &str, proc: i64, start: i64, more: &str) -> Arc<Slot> {
    let claim = r#"State = "Claimed"; Activity = "Busy"; RemoteUser = "ann@x"; EnteredCurrentState = 900; Cpus = 4"#;
    slot(name, &format!(r#"{claim}; GlobalJobId = "ap#12.{proc}#800"; JobStart = {start}; Memory = 2048{more}"#))
}

fn observe(watch: &mut ClaimWatch, now: i64, slots: &[&Arc<Slot>]) -> ClaimChanges {
    let listed = |slot: &&Arc<Slot>| {
        let each = CycleSlot {
            slot: Arc::clone(slot),
            claims: None,
            subpool: crate::pool::SubpoolId::FIRST,
            weight: 4.0,
            trimmed: None,
            is_pending: false,
        };
        (slot.id(), each)
    };
    watch.observe(
        &CyclePool {
            slots: slots.iter().map(listed).collect(),
            subpools: vec![Arc::from("default")].into(),
            ..CyclePool::default()
        },
        now,
    )
}

fn ends(changes: &ClaimChanges) -> Vec<(i64, Ending)> {
    changes.ended_jobs.iter().map(|each| (each.end, each.ending)).collect()
}

#[test]
fn a_reused_claim_is_one_claim_with_two_jobs() {
    let watch = &mut ClaimWatch::default();
    let first = observe(watch, 1000, &[&busy("slot1@a", 0, 901, "")]);
    let job = GlobalJob { schedd: "ap".into(), id: JobId { cluster: 12, proc: 0 }, submitted: Some(800) };
    assert_eq!((first.new_jobs[0].start, &first.new_jobs[0].job), (901, &Some(job)));
    let size = ClaimSize { cores: 4.0, memory: 2048.0, gpus: 0.0, weight: 4.0 };
    assert_eq!((first.new_claims[0].start, first.new_claims[0].size), (900, size));

    let refreshed = observe(watch, 1060, &[&busy("slot1@a", 0, 901, "")]);
    assert!(refreshed.new_jobs.is_empty() && refreshed.ended_jobs.is_empty());

    let reused = observe(watch, 1120, &[&busy("slot1@a", 1, 1090, "")]);
    assert_eq!((ends(&reused), reused.new_jobs[0].start), (vec![(1090, Ending::Left)], 1090));
    assert!(reused.new_claims.is_empty() && reused.ended_claims.is_empty());

    let freed = observe(watch, 1180, &[&slot("slot1@a", r#"State = "Unclaimed"; EnteredCurrentState = 1130"#)]);
    assert_eq!((ends(&freed), freed.ended_claims[0].end), (vec![(1130, Ending::Left)], 1130));
    assert!(watch.as_new().new_claims.is_empty());
}

#[test]
fn a_dynamic_slot_ends_when_its_parent_reports_unless_that_clock_is_off() {
    for (heard, expected) in [(1020, 1020), (500, 1060), (5000, 1060)] {
        let watch = &mut ClaimWatch::default();
        let parent = slot("slot1@a", &format!("PartitionableSlot = true; LastHeardFrom = {heard}"));
        observe(watch, 1000, &[&parent, &busy("slot1_1@a", 0, 901, "")]);
        assert_eq!(ends(&observe(watch, 1060, &[&parent])), [(expected, Ending::Left)]);
    }
}

#[test]
fn an_eviction_and_a_lost_machine_are_told_from_a_job_that_left() {
    let watch = &mut ClaimWatch::default();
    observe(watch, 1000, &[&busy("slot1@a", 0, 901, ""), &busy("slot1@b", 1, 901, "")]);
    let vacating = busy("slot1@a", 0, 901, r#"; State = "Preempting"; EnteredCurrentState = 1005"#);
    assert_eq!(ends(&observe(watch, 1010, &[&vacating])), [(1010, Ending::Vanished)]);
    let taken = busy("slot1@a", 7, 1016, r#"; RemoteUser = "bob@x"; EnteredCurrentState = 1015"#);
    let changes = observe(watch, 1020, &[&taken]);
    assert_eq!((ends(&changes), &*changes.new_claims[0].submitter), (vec![(1015, Ending::Preempted)], "bob@x"));
}

#[test]
fn an_eviction_that_is_over_before_the_next_cycle_is_known_from_its_match() {
    let watch = &mut ClaimWatch::default();
    let before = busy("slot1@a", 0, 901, "");
    observe(watch, 1000, &[&before]);
    watch.note_preemption(before.id());
    let taken = busy("slot1@a", 7, 1002, r#"; RemoteUser = "bob@x"; EnteredCurrentState = 1001"#);
    assert_eq!(ends(&observe(watch, 1020, &[&taken])), [(1001, Ending::Preempted)]);
}

#[test]
fn jobs_that_have_come_and_gone_are_counted_until_their_submitters_next_ad() {
    let watch = &mut ClaimWatch::default();
    let mut left = |proc: i64, advertised: i64| {
        let start = 950 + 20 * proc;
        let changes = observe(watch, start + 1, &[&busy("slot1@a", proc, start, "")]);
        let of_schedd = |schedd: &str| {
            let mut ad = Ad::new();
            for (name, text) in [("Name", "ann@x"), ("ScheddName", schedd), ("ScheddIpAddr", "<127.0.0.1:2>")] {
                ad.set(name, text);
            }
            ad.set("LastHeardFrom", advertised);
            Submitter::new(ad).unwrap()
        };
        let pool = CyclePool { submitters: vec![of_schedd("other"), of_schedd("ap")].into(), ..CyclePool::default() };
        watch.left_since_ads(&pool, &changes).raw
    };
    assert_eq!([left(0, 960), left(1, 960), left(2, 960), left(3, 960)], [[0, 0], [0, 0], [0, 1], [0, 2]]);
    assert_eq!(left(4, 1000), [0, 1]);
}
