//! The mirror against a model collector.

pub mod model;
mod random;
mod served;

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use classad::{Ad, Name};

use self::model::{Model, ad};
use super::mirror::Mirror;
use super::query::Selection;
use crate::warnings::warnings;
use engine::cycle::ClaimedSlots;
use engine::pool::Snapshot;

const WHOLE: Selection =
    Selection { slots: None, submitters: None, claimed: ClaimedSlots::Whole, brief_dynamic_slots: true };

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

/// Ten slots `s0` to `s9`, fetched once.
struct Fixture {
    model: Model,
    mirror: Mirror,
    first: Snapshot,
}

impl Fixture {
    fn new() -> Self {
        let mut model = Model::default();
        (0..10).for_each(|n| model.update(slot(&format!("s{n}"), ""), claim("old")));
        let mut mirror = Mirror::default();
        let first = now(mirror.reload(&mut model, &WHOLE)).unwrap();
        Self { model, mirror, first }
    }

    fn update(&mut self, selection: &Selection) -> Snapshot {
        self.model.answers.clear();
        now(self.mirror.update(&mut self.model, selection)).unwrap()
    }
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
    assert_eq!(pool.model.answers, [10]);
    pool.model.update(slot("s3", "Memory = 2"), claim("new"));
    pool.model.invalidate(&slot("s4", ""));
    let second = pool.update(&WHOLE);
    assert_eq!(pool.model.answers, [9, 1]);
    assert_eq!((second.slots.len(), kept(&pool.first, &second)), (9, 8));
    let changed = find(&second, "s3");
    assert_eq!(changed.slot.ad().integer("Memory"), Some(2));
    assert_eq!(changed.claims.as_ref().unwrap().nth(0).unwrap().expose(), b"new");
}

#[test]
fn a_full_fetch_keeps_the_identity_of_equal_slots_and_sees_merges() {
    let mut pool = Fixture::new();
    pool.model.merge(&slot("s1", "Memory = 7"));
    let second = now(pool.mirror.reload(&mut pool.model, &WHOLE)).unwrap();
    assert_eq!(kept(&pool.first, &second), 9);
    assert_eq!(find(&second, "s1").slot.ad().integer("Memory"), Some(7));
}

#[test]
fn everything_is_fetched_when_most_slots_changed() {
    let mut pool = Fixture::new();
    (0..8).for_each(|n| pool.model.update(slot(&format!("s{n}"), ""), claim("new")));
    pool.update(&WHOLE);
    assert_eq!(pool.model.answers, [10, 10]);
}

#[test]
fn a_slot_that_vanishes_between_the_two_queries_is_left_out() {
    let mut pool = Fixture::new();
    (0..3).for_each(|n| pool.model.update(slot(&format!("s{n}"), ""), claim("new")));
    pool.model.meanwhile = Some(|model| model.invalidate(&slot("s0", "")));
    assert_eq!(pool.update(&WHOLE).slots.len(), 9);
    assert_eq!(pool.model.answers, [10, 2]);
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
    pool.model.update(slot(name, ""), claim("odd"));
    assert!(find(&pool.update(&WHOLE), name).claims.is_some());
    assert_eq!(pool.model.answers, [11, 1]);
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
        now(pool.mirror.reload(&mut pool.model, &WHOLE)).unwrap();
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
    let claimed = r#"State = "Claimed"; CurrentRank = 0.0; SlotWeight = Cpus; Cpus = 2; Site = "x""#;
    pool.model.update(slot("s0", &format!("{claimed}; Rank = 0.0")), claim("a"));
    pool.model.update(slot("s1", &format!("{claimed}; Rank = TARGET.Urgent =?= true")), claim("a"));
    pool.model.update(slot("s2", &format!("{claimed}; Rank = 0.0; PartitionableSlot = true")), claim("a"));
    let mut has = |claimed, attribute: &str| {
        let snapshot = pool.update(&Selection { claimed, ..WHOLE });
        ["s0", "s1", "s2"].map(|name| find(&snapshot, name).slot.ad().get(attribute).is_some())
    };
    assert_eq!(has(ClaimedSlots::Accounting, "Memory"), [false, false, true]);
    assert_eq!(has(ClaimedSlots::Accounting, "Cpus"), [true; 3]);
    assert_eq!(has(ClaimedSlots::Unpreemptable([].into()), "Site"), [false, true, true]);
    assert_eq!(has(ClaimedSlots::Unpreemptable([Name::new("Site")].into()), "Site"), [true; 3]);
}

#[test]
fn with_preemption_off_a_dynamic_slot_comes_briefly_if_claimed_and_with_its_claim_if_not() {
    let mut pool = Fixture::new();
    let dynamic = "DynamicSlot = true; Requirements = Memory > 0; Memory = 1";
    pool.model.update(slot("s1_1", &format!(r#"{dynamic}; State = "Claimed""#)), claim("a"));
    pool.model.update(slot("s1_2", dynamic), claim("idle"));
    let brief = Selection { claimed: ClaimedSlots::Accounting, ..WHOLE };
    let snapshot = pool.update(&brief);
    assert_eq!(find(&snapshot, "s1_2").claims.as_ref().unwrap().nth(0).unwrap().expose(), b"idle");
    assert!(!find(&snapshot, "s1_1").slot.ad().contains("Memory"));
    assert!(
        find(&pool.update(&Selection { brief_dynamic_slots: false, ..brief }), "s1_1").slot.ad().contains("Memory")
    );
}
