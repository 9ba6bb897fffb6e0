//! The mirror against a model collector.

pub mod model;
mod random;
mod scope;
mod served;

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use classad::{Ad, Name};

use self::model::{Model, ad};
use super::holdings::Holdings;
use super::mirror::Mirror;
use super::pass::Pass;
use super::query::{Choice, PrivateAds, Selection};
use super::scope::Scope;
use crate::warnings::warnings;
use engine::cycle::ClaimedSlots;
use engine::pool::Snapshot;

const WHOLE: Selection = Selection {
    slots: None,
    submitters: None,
    claimed: ClaimedSlots::Whole,
    also_of_claimed: std::collections::BTreeSet::new(),
    brief_dynamic_slots: true,
    brief_rolled_up_slots: false,
    with_claims: true,
};

/// The model never waits.
fn now<T>(future: impl Future<Output = T>) -> T {
    match std::pin::pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => value,
        Poll::Pending => unreachable!(),
    }
}

fn slot(name: &str, more: &str) -> Ad {
    let address = r#"MyAddress = "<10.0.0.1:1>"; StartdIpAddr = "<10.0.0.1:1>""#;
    let mut slot = ad(&format!(r#"MyType = "Machine"; State = "Unclaimed"; Memory = 1; {address}; {more}"#));
    slot.set("Name", name);
    slot
}

fn claim(id: &str) -> Ad {
    ad(&format!(r#"ClaimId = "{id}""#))
}

/// Slots `s0`, `s1` and so on, fetched once a second ago.
struct Fixture {
    model: Model,
    mirror: Mirror,
    first: Snapshot,
}

impl Fixture {
    fn new() -> Self {
        Self::with_slots(10)
    }

    fn with_slots(count: usize) -> Self {
        let mut model = Model::default();
        for number in 0..count {
            model.update(slot(&format!("s{number}"), ""), claim("old"));
        }
        let mut mirror = Mirror::default();
        let first = now(mirror.fetch(&mut model, &WHOLE, Scope::Everything)).unwrap();
        model.clock += 1;
        Self { model, mirror, first }
    }

    fn fetch(&mut self, selection: &Selection, scope: Scope) -> Snapshot {
        self.model.answers.clear();
        self.model.named = 0;
        now(self.mirror.fetch(&mut self.model, selection, scope)).unwrap()
    }

    fn update(&mut self, selection: &Selection) -> Snapshot {
        self.fetch(selection, Scope::Changes)
    }
}

/// An update that does not look recent, and so must be asked for by name.
const BACKDATED: &str = "LastHeardFrom = -5";

fn claim_of(snapshot: &Snapshot, name: &str) -> Option<String> {
    let claims = find(snapshot, name).claims.as_ref()?;
    Some(String::from_utf8_lossy(claims.nth(0)?.expose()).into_owned())
}

fn find<'a>(snapshot: &'a Snapshot, name: &str) -> &'a engine::pool::PoolSlot {
    snapshot.slots.iter().find(|each| each.slot.name() == name).unwrap()
}

fn kept(before: &Snapshot, after: &Snapshot) -> usize {
    after.slots.iter().filter(|new| before.slots.iter().any(|old| Arc::ptr_eq(&old.slot, &new.slot))).count()
}

#[test]
fn only_changed_slots_are_fetched_and_the_others_keep_their_identity() {
    let mut pool = Fixture::new();
    pool.update(&WHOLE);
    assert_eq!(pool.model.answers, [0]);
    pool.model.update(slot("s3", "Memory = 2"), claim("new"));
    pool.model.invalidate(&slot("s4", ""));
    let second = pool.update(&WHOLE);
    assert_eq!(pool.model.answers, [0, 1]);
    assert_eq!((second.slots.len(), kept(&pool.first, &second)), (9, 8));
    let changed = find(&second, "s3");
    assert_eq!(changed.slot.ad().integer("Memory"), Some(2));
    assert_eq!(changed.claims.as_ref().unwrap().nth(0).unwrap().expose(), b"new");
}

#[test]
fn a_full_fetch_keeps_the_identity_of_equal_slots_and_sees_merges() {
    let mut pool = Fixture::new();
    pool.model.merge(&slot("s1", "Memory = 7"));
    let second = pool.fetch(&WHOLE, Scope::Everything);
    assert_eq!(kept(&pool.first, &second), 9);
    assert_eq!(find(&second, "s1").slot.ad().integer("Memory"), Some(7));
}

#[test]
fn many_changed_slots_are_asked_for_by_their_time_and_stragglers_by_name() {
    let mut pool = Fixture::with_slots(100);
    for number in 0..40 {
        pool.model.update(slot(&format!("s{number}"), if number < 2 { BACKDATED } else { "" }), claim("new"));
    }
    let snapshot = pool.update(&WHOLE);
    assert_eq!(claim_of(&snapshot, "s0").as_deref(), Some("new"));
    assert_eq!(claim_of(&snapshot, "s39").as_deref(), Some("new"));
    assert_eq!(pool.model.answers, [0, 40]);
    assert_eq!(pool.model.named, 2);
}

#[test]
fn an_ad_dated_in_the_future_does_not_make_the_others_look_old() {
    let mut pool = Fixture::with_slots(100);
    pool.model.update(slot("s0", "LastHeardFrom = 9000"), claim("new"));
    pool.update(&WHOLE);
    for number in 1..=20 {
        pool.model.update(slot(&format!("s{number}"), ""), claim("new"));
    }
    pool.update(&WHOLE);
    assert_eq!(pool.model.answers, [0, 21]);
    assert_eq!(pool.model.named, 0);
}

#[test]
fn offline_slots_and_slots_without_private_ads_are_not_fetched_twice() {
    let mut pool = Fixture::new();
    for number in 0..4 {
        pool.model.update(slot(&format!("s{number}"), "Offline = true"), claim("asleep"));
    }
    pool.model.update_public_ad(slot("bare", ""));
    pool.model.clock += 1;
    pool.model.update(slot("s9", ""), claim("new"));
    pool.update(&WHOLE);
    pool.model.clock += 1;
    pool.model.update_public_ad(slot("bare", "Memory = 2"));
    assert_eq!(claim_of(&pool.update(&WHOLE), "s0").as_deref(), Some("asleep"));
    assert_eq!(pool.model.answers, [0, 5]);
}

#[test]
fn a_slot_that_is_updated_without_its_private_ad_keeps_the_earlier_one() {
    let mut pool = Fixture::new();
    pool.model.update_public_ad(slot("s1", "Memory = 2"));
    assert_eq!(claim_of(&pool.update(&WHOLE), "s1").as_deref(), Some("old"));
}

#[test]
fn a_refresh_of_the_claims_drops_those_that_have_expired() {
    let mut pool = Fixture::new();
    pool.model.expire_private_ad(&slot("s1", ""));
    let snapshot = pool.fetch(&WHOLE, Scope::ChangesAndClaims);
    assert_eq!(claim_of(&snapshot, "s1"), None);
    assert_eq!(claim_of(&snapshot, "s2").as_deref(), Some("old"));
    assert_eq!(pool.model.answers, [0, 1]);
}

#[test]
fn everything_is_fetched_when_most_slots_would_have_to_be_named() {
    let mut pool = Fixture::new();
    for number in 0..8 {
        pool.model.update(slot(&format!("s{number}"), BACKDATED), claim("new"));
    }
    pool.update(&WHOLE);
    assert_eq!(pool.model.answers, [0, 10]);
}

#[test]
fn a_slot_that_vanishes_between_the_two_queries_is_left_out_and_causes_no_full_fetch() {
    let mut pool = Fixture::new();
    pool.model.update(slot("s0", BACKDATED), claim("new"));
    pool.model.meanwhile = Some(|model| model.invalidate(&slot("s0", "")));
    assert_eq!(pool.update(&WHOLE).slots.len(), 9);
    assert_eq!(pool.model.answers, [0, 0]);
}

#[test]
fn names_are_sent_in_the_collectors_order_and_not_in_the_constraint_that_it_logs() {
    let names = [r#""slot10@a""#, r#""SLOT2@b""#, r#""z""#, r#""slot1@b""#];
    let choice = Choice { heard_from: None, names: names.map(str::as_bytes).into() };
    for with_claims in [true, false] {
        let query = Selection { with_claims, ..WHOLE }.chosen(&choice, PrivateAds::Chosen);
        let record = "['z'=true;'slot1@b'=true;'SLOT2@b'=true;'slot10@a'=true;][Name]";
        assert!(query.lines.contains(&format!("MachineRequirements = {record}")));
        let ad_types = query.lines.iter().find(|line| line.starts_with("TargetType")).unwrap();
        assert!(ad_types.ends_with(r#",Submitter""#));
        assert!(query.lines.contains(&"SubmitterRequirements = false".to_owned()));
    }
}

#[test]
fn fetches_that_keep_breaking_off_leave_no_lines_behind() {
    let mut holdings = Holdings::default();
    for number in 0..10 {
        let name = format!("Name = \"slot{number}\"");
        Pass::new(&mut holdings, &WHOLE).take_from_everything(&[b"MyType = \"Machine\"", name.as_bytes()]);
        assert_eq!(holdings.interner.len(), 2);
    }
}

#[test]
fn slots_that_change_sides_between_the_halves_of_a_full_fetch_are_there_once() {
    for which_half_is_earlier in [0, 1] {
        let mut pool = Fixture::new();
        pool.model.clock = which_half_is_earlier;
        pool.model.update(slot("s1", r#"State = "Claimed""#), claim("old"));
        pool.model.meanwhile = Some(|model| {
            model.update(slot("s1", ""), claim("new"));
            model.update(slot("s2", r#"State = "Claimed""#), claim("new"));
        });
        let snapshot = pool.update(&Selection { claimed: ClaimedSlots::Accounting, ..WHOLE });
        assert_eq!((snapshot.slots.len(), pool.model.answers.last()), (10, Some(&2)));
        assert_eq!(find(&snapshot, "s1").claims.as_ref().unwrap().nth(0).unwrap().expose(), b"new");
        assert!(find(&snapshot, "s2").slot.is_claimed());
    }
}

#[test]
fn a_name_cannot_change_the_query() {
    let mut pool = Fixture::new();
    let name = r#"x'=true][Name] || true || ["\ y"#;
    pool.model.update(slot(name, BACKDATED), claim("odd"));
    assert!(find(&pool.update(&WHOLE), name).claims.is_some());
    assert_eq!(pool.model.answers, [0, 1]);
}

#[test]
fn a_malformed_ad_is_named_once_and_without_its_text() {
    let mut pool = Fixture::new();
    pool.model.broken_line = "Start = secret &&";
    pool.model.update(slot("s2", "Broken = 1"), claim("new"));
    pool.model.submitters = vec![ad(r#"MyType = "Submitter"; Name = "ann b"; ScheddIpAddr = "<10.0.0.2:1>""#)];
    let said = warnings(|| {
        assert_eq!(pool.update(&WHOLE).slots.len(), 9);
        pool.model.update(slot("s2", "Broken = 1"), claim("newer"));
        pool.update(&WHOLE);
        pool.fetch(&WHOLE, Scope::Everything);
    });
    assert_eq!(
        said,
        [
            r#"WARNING: ignoring the submitter ad "ann b": its Name is empty or holds white space"#,
            r#"WARNING: ignoring the slot ad "s2": its attribute Start does not parse"#
        ]
    );
}

#[test]
fn claimed_slots_are_cut_down_only_if_they_cannot_be_preempted() {
    let mut pool = Fixture::new();
    let claimed =
        r#"State = "Claimed"; RemoteUser = "ann"; CurrentRank = 0.0; SlotWeight = Cpus; Cpus = 2; Site = "x""#;
    pool.model.update(slot("s0", &format!("{claimed}; Rank = 0.0")), claim("a"));
    pool.model.update(slot("s1", &format!("{claimed}; Rank = TARGET.Urgent =?= true")), claim("a"));
    pool.model.update(slot("s2", &format!("{claimed}; Rank = 0.0; PartitionableSlot = true")), claim("a"));
    let mut has = |claimed, attribute: &str| {
        let snapshot = pool.update(&Selection { claimed, ..WHOLE });
        ["s0", "s1", "s2"].map(|name| find(&snapshot, name).slot.ad().get(attribute).is_some())
    };
    assert_eq!(has(ClaimedSlots::Accounting, "Site"), [false, false, true]);
    assert_eq!(has(ClaimedSlots::Accounting, "Cpus"), [true; 3]);
    assert_eq!(has(ClaimedSlots::Unpreemptable([].into()), "Site"), [false, true, true]);
    assert_eq!(has(ClaimedSlots::Unpreemptable([Name::new("Site")].into()), "Site"), [true; 3]);
}

#[test]
fn with_preemption_off_a_dynamic_slot_comes_briefly_if_claimed_and_with_its_claim_if_not() {
    let mut pool = Fixture::new();
    let dynamic = "DynamicSlot = true; Requirements = Disk > 0; Disk = 1";
    pool.model.update(slot("s1_1", &format!(r#"{dynamic}; State = "Claimed""#)), claim("a"));
    pool.model.update(slot("s1_2", dynamic), claim("idle"));
    let brief = Selection { claimed: ClaimedSlots::Accounting, ..WHOLE };
    let snapshot = pool.update(&brief);
    assert_eq!(find(&snapshot, "s1_2").claims.as_ref().unwrap().nth(0).unwrap().expose(), b"idle");
    assert!(!find(&snapshot, "s1_1").slot.ad().contains("Disk"));
    assert!(find(&pool.update(&Selection { brief_dynamic_slots: false, ..brief }), "s1_1").slot.ad().contains("Disk"));
}
