//! Causes and figures at the edges: a pool without slots, groups that want nothing, and odd names.

use super::*;

#[test]
fn a_group_is_allowed_its_quota_even_if_no_group_lacks_anything() {
    for knobs in ["", "GROUP_ACCEPT_SURPLUS = true", "NEGOTIATOR_EXACT_SHARES = true"] {
        let pool = Pool::new(&format!("GROUP_NAMES = lab; GROUP_QUOTA_lab = 3; {knobs}")).slots("a b c", "");
        let mut pool = pool.slots("d", r#"State = "Claimed"; RemoteUser = "lab.ann@pool""#).jobs("lab.ann@pool", 1, "");
        pool.requests[0].1.count = 0;
        for question in ["group lab", "user ann"] {
            let answer = pool.cycle().ask(question).to_string();
            assert!(answer.contains("3  were allowed"), "{knobs}: {answer}");
        }
    }
}

#[test]
fn no_share_is_blamed_in_a_pool_without_slots() {
    for knobs in ["", "NEGOTIATOR_CONSIDER_PREEMPTION = false", "GROUP_NAMES = lab; GROUP_QUOTA_DYNAMIC_lab = 1"] {
        let pool = Pool::new(knobs).jobs("lab.ann@pool", 4, "");
        let after = pool.cycle();
        assert_eq!(after.ask("").sentence, "The pool has 4 idle jobs because no slot can ever run them.", "{knobs}");
        assert_eq!(after.idle("1.0").cause, Cause::NoSlots, "{knobs}");
        assert_eq!(overview(after.memory.last().unwrap()).idle[0].cause, Category::NeverFits, "{knobs}");
    }
}

#[test]
fn a_name_is_one_word_of_a_suggested_command() {
    let name = "a$(b)@pool";
    let pool = Pool { ceilings: vec![(name.into(), 1)], ..Pool::new("").slots("a b", "").jobs(name, 2, "") };
    let answer = pool.cycle().ask("1.1").to_string();
    assert!(answer.contains("-setceiling 'a$(b)@pool' 2"), "{answer}");
}

fn runaway_job() -> String {
    let doubling: String = (0..40).map(|level| format!("A{level} = A{0} + A{0};", level + 1)).collect();
    format!("Requirements = A0 > 0; {doubling} A40 = strcmp(TARGET.Name, \"{}\")", "x".repeat(80_000))
}

#[test]
fn a_request_that_the_cycle_finished_with_is_not_said_to_be_too_costly() {
    let names: Vec<String> = (0..40).map(|number| format!("slot{number}")).collect();
    let pool = Pool::new("").slots(&names.join(" "), "Start = false").jobs("ann@pool", 1, &runaway_job());
    let idle = pool.cycle().idle("1.0");
    assert_eq!((idle.rejection.as_deref(), idle.cause), (Some("no match found"), Cause::NeverFits));
}

#[test]
fn a_request_that_was_given_up_is_said_to_be_too_costly() {
    let job = runaway_job();
    let names: Vec<String> = (0..200).map(|number| format!("slot{number}")).collect();
    let pool = Pool::new("").slots(&names.join(" "), "").jobs("ann@pool", 2, &job);
    let after = pool.cycle();
    assert_eq!(after.idle("1.1").cause, Cause::TooSlow);
    let idle = overview(after.memory.last().unwrap()).idle;
    assert_eq!((idle[0].cause, idle[0].jobs), (Category::TooSlow, 2));
    assert_eq!(Category::TooSlow.label(), "too_costly");
    assert_eq!(serde_json::to_value(Cause::TooSlow).unwrap()["kind"], "too_costly");
}

#[test]
fn a_job_that_was_never_tried_has_all_that_the_negotiator_adds_to_a_request() {
    let start = "Start = TARGET.SubmittorPrio > 0 && !TARGET.SubmitterAutoregroup";
    let pool = Pool::new("").slots("a", start).jobs("down@pool", 1, "");
    let idle = pool.cycle().idle("1.0");
    assert_eq!((idle.cause, idle.slots[0].standing), (Cause::ScheddFailed, Standing::Candidate));
}

#[test]
fn a_slot_that_an_earlier_cycle_has_matched_is_pending() {
    let pool = Pool::new("NEGOTIATOR_PENDING_MATCH_TIMEOUT = 15").slots("a", "").slots("b", "Memory = 1");
    let pool = Pool { earlier: vec![1], ..pool.jobs("ann@pool", 2, "") };
    let after = pool.cycle();
    let idle = after.idle("1.1");
    assert_eq!((idle.cause, idle.slots[0].standing), (Cause::Busy { fitting: 1, protected: 0 }, Standing::Pending));
    assert_eq!(
        after.ask("slot a").sentence,
        "a got no job because it is waiting to be claimed after an earlier match."
    );
}

#[test]
fn a_job_whose_matches_lead_to_no_claim_is_told_so() {
    let pool = Pool::new("NEGOTIATOR_PENDING_MATCH_TIMEOUT = 15").slots("a", "").jobs("ann@pool", 1, "");
    let pool = Pool { earlier: vec![60, 40, 20], ..pool };
    let after = pool.cycle();
    assert_eq!(
        after.ask("1.0").sentence,
        "Job 1.0 is idle because it was matched with a 3 times, and no claim lasted: each was refused, or ended at once."
    );
    assert_eq!(overview(after.memory.last().unwrap()).restrictions["job_fails_on_slot"], 1);
}
