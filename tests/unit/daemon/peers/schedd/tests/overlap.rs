//! Calls for requests that are made ahead of their spin, or several at a time.

use super::*;

impl Fixture {
    fn submitters(&self, count: usize) -> Vec<Submitter> {
        (0..count).map(|number| self.submitter(&format!("user{number}"))).collect()
    }
}

#[test]
fn a_batch_from_before_its_spin_is_used_while_the_schedd_shows_room_for_it() {
    let mut test = Fixture::new("");
    let [ann, bob, eve] = ["ann", "bob", "eve"].map(|name| test.submitter(name));
    test.connections.look_ahead(&[&ann, &bob, &eve].map(queue));
    test.prefetch(&[&ann]);
    test.give(&ann, &[made("", Some("a"), &[])]);
    for submitter in [&bob, &eve] {
        test.prefetch(&[submitter]);
        assert_eq!(test.reject_all(submitter), Ok(vec![1, 2, 3]));
    }
    let all = rejections(&[1, 2, 3]);
    test.assert_heard(&format!(
        "connect, open ann, list 200, end, open bob, list 200, end, open eve, list 200, end, \
         open ann, match [a] with 2 attributes, end, \
         open bob, list 200, end, open bob, {all}, end, open eve, {all}, end"
    ));
}

#[test]
fn after_one_long_turn_the_next_ones_need_no_further_batch_unless_they_match() {
    let mut test = Fixture::new("NEGOTIATOR_RESOURCE_REQUEST_LIST_SIZE = 2");
    let [ann, bob, eve] = ["ann", "bob", "eve"].map(|name| test.submitter(name));
    test.prefetch(&[&ann, &bob, &eve]);
    for submitter in [&ann, &bob] {
        assert_eq!(test.reject_all(submitter), Ok(vec![1, 2, 3]));
    }
    test.connections.begin_turn(&queue(&eve)).unwrap();
    let first = test.connections.next_request().unwrap().unwrap();
    test.connections.send_match(&first, &made("", Some("a"), &[])).unwrap();
    let next = [(); 2].map(|()| test.connections.next_request().unwrap().unwrap().cluster);
    assert_eq!(next, [2, 1], "this schedd offers a job again until it is rejected");

    let [two, third, all] = [&[1, 2][..], &[3], &[1, 2, 3]].map(rejections);
    test.assert_heard(&format!(
        "connect, open ann, list 2, end, open bob, list 2, end, open eve, list 2, end, \
         open ann, {two}, list 2, {third}, end, open bob, list 5000, end, open eve, list 5000, end, \
         open bob, {all}, end, open eve, match [a] with 2 attributes, list 2, end"
    ));
}

#[test]
fn among_many_calls_a_bad_answer_costs_only_its_submitter() {
    let mut test = Fixture::new("");
    let mut submitters = test.submitters(20);
    for (place, name) in [(3, "vanishes"), (4, "babbles"), (9, "idle")] {
        submitters[place] = test.submitter(name);
    }
    for _ in 0..2 {
        test.prefetch(&Vec::from_iter(&submitters));
        for submitter in &submitters {
            let expected = match submitter.name.as_str() {
                "vanishes" | "babbles" => Err(ScheddFailed),
                "idle" => Ok(vec![]),
                _ => Ok(vec![1, 2, 3]),
            };
            assert_eq!(test.reject_all(submitter), expected, "{}", submitter.name);
        }
        test.connections.finish();
        test.connections.begin_cycle("RequestMemory");
    }
    assert!(!test.schedd.heard(&test.runtime, 0).iter().any(|heard| heard.starts_with("stray")));
}

#[test]
fn among_many_calls_a_silent_one_holds_up_no_other() {
    let mut test = Fixture::new("NEGOTIATOR_TIMEOUT = 0\nNEGOTIATOR_PREFETCH_REQUESTS_MAX_TIME = 0");
    let mut submitters = test.submitters(20);
    submitters[1] = test.submitter("stalls");
    test.prefetch(&Vec::from_iter(&submitters));
    assert_eq!(test.reject_all(&submitters[19]), Ok(vec![1, 2, 3]));
}
