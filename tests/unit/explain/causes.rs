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
        let sentence = "The pool has 4 idle jobs because the collector lists no slots for this negotiator.";
        assert_eq!(after.ask("").sentence, sentence, "{knobs}");
        assert_eq!(after.idle("1.0").cause, Cause::NoSlots, "{knobs}");
        assert_eq!(overview(after.memory.last().unwrap()).idle[0].cause, Category::NoSlots, "{knobs}");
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

#[test]
fn a_slot_constraint_is_named_where_it_may_hide_the_slots() {
    let pool = Pool::new("NEGOTIATOR_SLOT_CONSTRAINT = Rack == 1").jobs("ann@pool", 1, "RequestCpus = 2");
    let sentence = pool.cycle().ask("1.0").sentence;
    assert!(sentence.ends_with("lists no slot that passes NEGOTIATOR_SLOT_CONSTRAINT = Rack == 1."), "{sentence}");
    let sentence = pool.slots("a", "").cycle().ask("1.0").sentence;
    assert!(sentence.contains("no slot that passes NEGOTIATOR_SLOT_CONSTRAINT can ever run it"), "{sentence}");
}

#[test]
fn a_closed_slot_is_waited_for_only_if_it_is_large_enough() {
    for (state, kind) in [("Draining = true", "draining"), (r#"State = "Matched""#, "busy")] {
        let pool = Pool::new("").slots("a", &format!("{state}; Requirements = false"));
        let pool = pool.jobs("ann@pool", 1, "").jobs("ann@pool", 1, "RequestCpus = 2");
        assert_eq!([pool.cycle().kinds("1.0"), pool.cycle().kinds("2.0")], [[kind], ["never_fits"]]);
    }
}

#[test]
fn the_most_on_offer_is_that_of_the_slots_that_the_job_selects() {
    let pool = Pool::new("").slots("big1 big2", "Memory = 9000; GPUs = 0").slots("gpu1 gpu2", "GPUs = 1");
    let job = "RequestMemory = 5000; Requirements = TARGET.Memory >= RequestMemory && TARGET.GPUs >= 1";
    assert_eq!(
        pool.jobs("ann@pool", 1, job).cycle().ask("1.0").sentence,
        "Job 1.0 is idle because no slot can ever run it: only 2 slots meet TARGET.GPUs >= 1, and there it asks for \
         5000 MB of memory, and the most on offer is 1000."
    );
}

#[test]
fn every_request_that_is_too_large_is_named_once() {
    let pool = Pool::new("").slots("a", "").jobs("ann@pool", 1, "RequestMemory = 5000; RequestCpus = 2");
    let sentence = pool.cycle().ask("1.0").sentence;
    assert_eq!(["5000 MB", "2 CPUs"].map(|asked| sentence.matches(asked).count()), [1, 1], "{sentence}");
}

#[test]
fn the_clauses_that_pass_are_shown_on_request() {
    let answer = Pool::new("").slots("a", "").jobs("ann@pool", 1, "RequestCpus = 2").cycle().ask("1.0");
    assert_eq!([format!("{answer}"), format!("{answer:#}")].map(|text| text.contains("OpSys")), [false, true]);
}

#[test]
fn a_parallel_job_is_told_how_many_nodes_there_is_room_for() {
    let dedicated = r#"DedicatedScheduler = "DedicatedScheduler@schedd""#;
    let claimed = format!(r#"{dedicated}; State = "Claimed"; RemoteUser = "bob@pool""#);
    let pool = Pool::new("").slots("a", dedicated).slots("b", &claimed).slots("c d", "").jobs("ann@pool", 0, "");
    let after = pool.cycle();
    let id = JobId { cluster: 1, proc: 9 };
    for (changes, expected) in [
        (
            "MinHosts = 3",
            "even when empty the slots with DedicatedScheduler = \"DedicatedScheduler@schedd\" have room for only 2",
        ),
        ("MinHosts = 2", "have room for only 1 now"),
        ("MinHosts = 1", "has not claimed"),
        ("RequestMemory = 2000", "can ever run it: it asks for 2000 MB"),
        (r#"Scheduler = "DedicatedScheduler@other""#, "(some have \"DedicatedScheduler@schedd\")"),
    ] {
        let mut job = after.job(id).unwrap();
        job.ad.extend(lines(&format!("JobUniverse = 11; {changes}")).iter().cloned());
        let sentence = answer(&after.memory, &Question::Job { id, schedd: None }, Some(&job)).unwrap().sentence;
        assert!(sentence.contains(expected), "{sentence}");
    }
}

#[test]
fn a_large_pool_is_summed_up_as_each_of_its_jobs_is_explained() {
    let names = |kind: &str| (0..500).map(|number| format!("{kind}{number}")).collect::<Vec<_>>().join(" ");
    let full = r#"PartitionableSlot = true; MachineResources = "Cpus"; Cpus = 0; TotalSlotCpus = 8; Kind = "full""#;
    let pool = Pool::new("LIC_LIMIT = 0")
        .slots(&names("full"), full)
        .slots(&names("night"), r#"Kind = "night"; ClockMin = 600; IsNight = ClockMin < 300; Start = IsNight"#)
        .slots(&names("retired"), r#"Kind = "retired"; Start = time() < 5"#)
        .slots("drained", r#"Kind = "drained"; Draining = true; Requirements = false"#)
        .slots("used", r#"Kind = "used"; State = "Claimed"; RemoteUser = "bob@pool""#)
        .slots("free", r#"Kind = "free""#);
    let jobs = [
        ("full", "", Category::Busy),
        ("full", "RequestCpus = 9", Category::NeverFits),
        ("night", "", Category::NotYet),
        ("night", "Wish = TARGET.IsNight", Category::NotYet),
        ("retired", "", Category::NeverFits),
        ("drained", "", Category::SlotUnusable),
        ("used", "", Category::Busy),
        ("free", r#"ConcurrencyLimits = "lic""#, Category::ConcurrencyLimit),
        ("free", &format!("Due = time() > {NOW} + 60; Wish = Due"), Category::NotYet),
    ];
    let add = |pool: Pool, (kind, changes, _): &(&str, &str, Category)| {
        pool.jobs("ann@pool", 1, &format!("Wish = true; Requirements = TARGET.Kind == {kind:?} && Wish; {changes}"))
    };
    let pool = jobs.iter().fold(pool, add);
    let after = pool.cycle();
    let Verdict::Pool(summary) = after.ask("").verdict else { panic!("not about the pool") };
    for (place, (.., category)) in jobs.iter().enumerate() {
        assert_eq!(after.idle(&(place + 1).to_string()).cause.category(), *category, "{:?}", jobs[place]);
        let counted = summary.progress.idle.iter().find(|idle| idle.cause == *category).map(|idle| idle.jobs as usize);
        assert_eq!(counted, Some(jobs.iter().filter(|job| job.2 == *category).count()), "{summary:?}");
    }
}
