//! Each class of difference, on small pools.

#[path = "figures.rs"]
mod figures;

use std::sync::Arc;

use classad::{Ad, Attribute};

use super::Class::{self, Cache, CutShort, Disagreement, Moved, Tie};
use super::Comparison;
use super::compare::{Evidence, compare};
use super::logs::{StockCycle, StockMatch};
use crate::config::Config;
use crate::tools::image::{PoolImage, accounts};
use engine::pool::{JobId, Slot, Submitter};

const NOW: i64 = 1_800_000_000;
const ADDRESS: &str = "<192.0.2.1:9618>";
const BY_SPEED: &str = "NEGOTIATOR_PRE_JOB_RANK = Speed";
const CACHING: &str = "NEGOTIATOR_PRE_JOB_RANK = Speed\nNEGOTIATOR_MATCHLIST_CACHING = true";
const CONSUMING: &str = r#"PartitionableSlot = true; MachineResources = "Cpus"; Cpus = 2; ConsumptionCpus = 1"#;
const BOBS: &str = r#"State = "Claimed"; RemoteUser = "bob@pool""#;

fn ad(lines: &str) -> Ad {
    lines.split("; ").filter(|line| !line.is_empty()).map(|line| Attribute::parse(line.as_bytes()).unwrap()).collect()
}

/// Slots are named `a`, `b` and so on, and jobs are `1.0`, `2.0` and so on. A slot given as `-` is missing.
fn look(slots: &[&str], jobs: &[(&str, &str)]) -> PoolImage {
    let slot = |(more, name): (&&str, char)| {
        let usual =
            r#"State = "Unclaimed"; Cpus = 1; Memory = 1; SlotWeight = Cpus; Speed = 1; Rank = 0; Requirements = true"#;
        let place = format!(r#"Name = "{name}"; StartdIpAddr = "{ADDRESS}"; MyAddress = "{ADDRESS}""#);
        Arc::new(Slot::new(ad(&format!("{place}; {usual}; {more}"))).unwrap())
    };
    let job = |((user, more), cluster): (&(&str, &str), i64)| {
        ad(&format!(
            r#"Submitter = "{user}@pool"; ScheddName = "ap"; ClusterId = {cluster}; ProcId = 0; Requirements = true; {more}"#
        ))
    };
    let submitter = |user: &str| {
        let idle = jobs.iter().filter(|(owner, _)| *owner == user).count();
        ad(&format!(r#"Name = "{user}@pool"; ScheddName = "ap"; ScheddIpAddr = "{ADDRESS}"; IdleJobs = {idle}"#))
    };
    PoolImage {
        time: NOW,
        slots: slots.iter().zip('a'..).filter(|(more, _)| **more != "-").map(slot).collect(),
        submitters: ["ann", "bob"].map(|user| Submitter::new(submitter(user)).unwrap()).into(),
        jobs: jobs.iter().zip(1..).map(job).collect(),
        ..PoolImage::default()
    }
}

/// Each match is a user, a cluster and a slot, such as `ann 1 a`; a fourth word means that it preempts.
fn stock(matches: &[&str]) -> StockCycle {
    let made = |text: &&str| {
        let words: Vec<&str> = text.split(' ').collect();
        let job = JobId { cluster: words[1].parse().unwrap(), proc: 0 };
        let submitter = format!("{}@pool", words[0]);
        StockMatch { job, submitter, schedd_address: ADDRESS.into(), preempts: words.len() > 3, slot: words[2].into() }
    };
    StockCycle { matches: matches.iter().map(made).collect(), ..StockCycle::default() }
}

fn compared(config: &str, before: &PoolImage, after: &PoolImage, stock: &StockCycle) -> Comparison {
    let text = format!("NEGOTIATOR_MATCHLIST_CACHING = false\nNEGOTIATOR_POST_JOB_RANK = 0\n{config}\n");
    let config = Config::from_text(&text).unwrap();
    let accounts = accounts::load(Ok(Vec::new()), &config, NOW).unwrap();
    let evidence = Evidence {
        before,
        after,
        stock,
        accounts: &accounts,
        has_later_priorities: false,
        stock_accounts: None,
        earlier_accounts: None,
    };
    compare(&config, &evidence).unwrap()
}

fn classes(config: &str, before: &PoolImage, after: &PoolImage, stock: &StockCycle) -> Vec<Class> {
    compared(config, before, after, stock).differences.iter().map(|difference| difference.class).collect()
}

fn steady(config: &str, pool: &PoolImage, matches: &[&str]) -> Vec<Class> {
    classes(config, pool, pool, &stock(matches))
}

const ANN: (&str, &str) = ("ann", "");
const BOB: (&str, &str) = ("bob", "");

#[test]
fn the_same_slots_for_the_same_autoclusters_agree_whichever_job_is_named() {
    let pool = look(&["Speed = 1", "Speed = 2"], &[ANN, ANN]);
    let result = compared(BY_SPEED, &pool, &pool, &stock(&["ann 1 b", "ann 2 a"]));
    assert_eq!((result.agreed, result.differences.len()), (2, 0));
    assert_eq!(result.matches.iter().map(|made| made.slot.as_str()).collect::<Vec<_>>(), ["b", "a"]);
}

#[test]
fn another_rank_is_a_disagreement_that_names_the_expression() {
    let pool = look(&["Speed = 1", "Speed = 2"], &[ANN, BOB]);
    let result = compared(BY_SPEED, &pool, &pool, &stock(&["ann 1 a", "bob 2 b"]));
    let reasons: Vec<_> = result.differences.iter().map(|each| (each.class, each.reason.as_str())).collect();
    let cause = "NEGOTIATOR_PRE_JOB_RANK is 1 for stock's slot and 2 for b";
    assert_eq!(reasons, [(Disagreement, cause), (Disagreement, "it follows from the other differences")]);
    assert_eq!((result.agreed, result.differences[0].ours.as_deref()), (0, Some("b")));
}

#[test]
fn a_slot_that_fails_a_test_and_another_share_or_order_are_disagreements() {
    assert_eq!(steady("", &look(&["Requirements = false"], &[ANN]), &["ann 1 a"]), [Disagreement]);
    assert_eq!(steady("", &look(&[""], &[ANN]), &[]), [Disagreement]);
    let pool = look(&["Speed = 2", "Speed = 1"], &[ANN, ANN, BOB]);
    assert_eq!(steady(BY_SPEED, &pool, &["ann 1 a", "ann 1 b"]), [Disagreement; 2]);
    assert_eq!(steady(BY_SPEED, &pool, &["bob 3 a", "ann 1 b"]), [Disagreement; 2]);
}

#[test]
fn a_tie_is_no_disagreement_and_neither_is_what_it_leads_to() {
    assert_eq!(steady("", &look(&["", ""], &[ANN]), &["ann 1 b"]), [Tie]);
    let pool = look(&["", "Rare = true"], &[ANN, ("bob", "Requirements = Rare =?= true")]);
    assert_eq!(steady("", &pool, &["ann 1 b"]), [Tie, Tie]);
}

#[test]
fn a_tie_hides_no_disagreement_about_shares() {
    let pool = look(&["", "", "", ""], &[ANN, ANN, ANN, BOB, BOB]);
    let found = steady("", &pool, &["ann 1 d", "ann 1 c", "ann 1 b", "bob 4 a"]);
    assert!(found.contains(&Disagreement) && found.contains(&Tie), "{found:?}");
}

#[test]
fn the_cache_explains_a_consumption_policy_served_out_of_order_but_only_if_it_is_on() {
    let slots = [2, 1].map(|speed| format!("{CONSUMING}; Speed = {speed}"));
    let pool = look(&[&slots[0], &slots[1]], &[ANN, ANN]);
    assert_eq!(steady(CACHING, &pool, &["ann 1 a", "ann 1 b"]), [Cache]);
    assert_eq!(steady(BY_SPEED, &pool, &["ann 1 a", "ann 1 b"]), [Disagreement]);
}

#[test]
fn the_cache_excuses_no_wrong_rank_among_static_slots() {
    let pool = look(&["Speed = 3", "Speed = 2", "Speed = 1"], &[ANN, ANN]);
    assert_eq!(steady(CACHING, &pool, &["ann 1 a", "ann 1 c"]), [Disagreement]);
}

#[test]
fn the_cache_explains_fewer_rank_preemptions() {
    let slot = format!("{BOBS}; Rank = 1; CurrentRank = 0");
    let pool = look(&[&slot, &slot], &[ANN, ANN]);
    assert_eq!(steady(CACHING, &pool, &["ann 1 a preempting"]), [Cache]);
    assert_eq!(steady(BY_SPEED, &pool, &["ann 1 a preempting"]), [Disagreement]);
}

#[test]
fn slots_that_came_went_or_changed_have_moved() {
    let moved = |before: &[&str], after: &[&str], matches: &[&str]| {
        classes(BY_SPEED, &look(before, &[ANN]), &look(after, &[ANN]), &stock(matches))
    };
    assert_eq!(moved(&["", "-"], &["", "Speed = 2"], &["ann 1 b"]), [Moved]);
    assert_eq!(moved(&["", "Speed = 2"], &["", "-"], &["ann 1 a"]), [Moved]);
    assert_eq!(moved(&["", "Speed = 2"], &["", "Speed = 0"], &["ann 1 a"]), [Moved]);
    assert_eq!(moved(&[""], &["Requirements = false"], &[]), [Moved]);
    assert_eq!(moved(&[BOBS], &[BOBS], &["ann 1 a"]), [Moved]);
    assert_eq!(moved(&[r#"State = "Owner"; Requirements = false"#], &[r#"State = "Claimed""#], &["ann 1 a"]), [Moved]);
}

#[test]
fn slots_that_were_freed_have_moved_even_if_the_cache_is_on() {
    let pool = look(&[BOBS, BOBS], &[ANN, ANN]);
    assert_eq!(steady(CACHING, &pool, &["ann 1 a", "ann 1 b"]), [Moved; 2]);
}

#[test]
fn a_dynamic_slot_that_ended_has_moved_its_parent_even_if_stock_filled_the_gap() {
    let pool = |since: i64| {
        let parent = format!(r#"{CONSUMING}; Name = "slot1@h"; Cpus = 1"#);
        let child = format!(r#"{BOBS}; Name = "slot1_1@h"; EnteredCurrentState = {since}"#);
        let listing = format!("{parent}; ChildEnteredCurrentState = {{{since}}}");
        [look(&[&parent, &child], &[ANN, ANN]), look(&[&listing], &[ANN, ANN])]
    };
    let cycle = stock(&["ann 1 slot1@h", "ann 1 slot1@h"]);
    for (before, after) in pool(NOW - 9).iter().zip(&pool(NOW)) {
        assert_eq!(classes("", before, after, &cycle), [Moved]);
        assert_eq!(classes("", before, before, &cycle), [Disagreement]);
    }
}

#[test]
fn neither_stocks_own_match_nor_a_change_elsewhere_excuses_a_wrong_rank() {
    let before = look(&["", "Speed = 2; Disk = 5", ""], &[ANN]);
    let after = look(&[r#"State = "Claimed"; RemoteUser = "ann@pool""#, "Speed = 2; Disk = 4", "-"], &[]);
    assert_eq!(classes(BY_SPEED, &before, &after, &stock(&["ann 1 a"])), [Disagreement]);
}

#[test]
fn jobs_that_came_or_went_have_moved() {
    let [none, one, two] = [&[][..], &[ANN], &[ANN, BOB]].map(|jobs| look(&[""], jobs));
    assert_eq!(classes("", &none, &one, &stock(&["ann 1 a"])), [Moved]);
    assert_eq!(classes("", &one, &none, &stock(&[])), [Moved]);
    assert_eq!(classes("", &one, &two, &stock(&["bob 2 a"])), [Moved, Moved]);
}

#[test]
fn another_count_of_slots_explains_other_shares() {
    let pool = look(&["", ""], &[ANN, ANN, BOB]);
    let cycle = StockCycle { slots: Some(4), ..stock(&["ann 1 a", "ann 1 b"]) };
    assert_eq!(classes("", &pool, &pool, &cycle), [Moved, Moved]);
}

#[test]
fn a_claim_that_was_replaced_or_a_turn_for_left_over_slots_explains_other_shares() {
    let pool = |since: i64| look(&["", &format!("{BOBS}; EnteredCurrentState = {since}")], &[ANN]);
    assert_eq!(classes("", &pool(NOW - 9), &pool(NOW), &stock(&[])), [Moved]);
    assert_eq!(steady("GROUP_NAMES = g\nNEGOTIATOR_USE_SLOT_WEIGHTS = false", &pool(NOW), &[]), [Moved]);
    assert_eq!(steady("GROUP_NAMES = g", &pool(NOW), &[]), [Disagreement]);
}

#[test]
fn what_stock_had_no_time_for_is_cut_short() {
    let pool = look(&["", ""], &[ANN, BOB]);
    assert_eq!(classes("", &pool, &pool, &StockCycle { was_cut_short: true, ..stock(&["ann 1 a"]) }), [CutShort]);
}
