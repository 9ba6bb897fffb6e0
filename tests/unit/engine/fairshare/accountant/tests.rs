use crate::fairshare::*;
use crate::pool::stored_ad::StoredAd;
use crate::test_accounts::*;

const DAY: i64 = 86_400;
const HEADER: Header = Header { sequence: 1, created_at: NOW };

fn value(accountant: &Accountant, name: &str, field: Field) -> f64 {
    accountant.record(name).unwrap().number(field)
}

fn restored(text: &str) -> Accountant {
    Accountant::restore(Settings::default(), Journal::read(text.as_bytes()).unwrap())
}

#[test]
fn priorities_are_stocks_to_the_last_decimal() {
    let mut accountant = Accountant::new(Settings { half_life: 10.0, ..Settings::default() });
    for (cycle, expected) in (0..).zip([0.5, 1.690861, 2.476536, 2.994889]) {
        account_for(&mut accountant, NOW + 6 * cycle, &claimed(4, "a@x"));
        assert_eq!(accountant.record("a@x").unwrap().real_priority(), expected);
    }
}

#[test]
fn priority_rises_and_decays_over_days_by_the_half_life() {
    let mut accountant = Accountant::new(Settings::default());
    let slots = claimed(100, "a@x");
    let peak = 100.0 - 99.5 / 8.0;
    for hour in 0..=24 * 12 {
        let days = hour as f64 / 24.0;
        account_for(&mut accountant, NOW + 3600 * hour, if days < 3.0 { &slots } else { &[] });
        let expected = if days <= 3.0 { 100.0 - 99.5 * 0.5f64.powf(days) } else { peak * 0.5f64.powf(days - 3.0) };
        let priority = accountant.record("a@x").unwrap().real_priority();
        assert!((priority - expected.max(0.5)).abs() < 2e-5, "day {days}: {priority} against {expected}");
    }
    assert_eq!(value(&accountant, "a@x", Field::WeightedAccumulatedUsage), (100 * 3 * DAY) as f64);
    assert_eq!(value(&accountant, "a@x", Field::BeginUsageTime), (NOW + 3600) as f64);
    assert_eq!(value(&accountant, "a@x", Field::LastUsageTime), (NOW + 3 * DAY) as f64);
}

/// The priority of a user who holds `cores` for five hours, with an update every `step` seconds.
fn priority_at_a_pace(step: usize, half_life: i64, first_priority: f64, cores: usize) -> f64 {
    let mut accountant = Accountant::new(Settings { half_life: half_life as f64, ..Settings::default() });
    account_for(&mut accountant, NOW, &claimed(cores, "a@x"));
    accountant.set("a@x", Field::Priority, first_priority);
    for second in (0..=5 * 3600).step_by(step) {
        accountant.update_priorities(NOW + second);
    }
    value(&accountant, "a@x", Field::Priority)
}

#[test]
fn priorities_do_not_depend_on_the_pace() {
    for half_life in [DAY, 30 * DAY] {
        // From 0.98, with the longer half-life, stock's own rounding keeps the priority where it is.
        for (first_priority, cores) in [(0.5, 1), (0.98, 1), (0.5, 50), (1.5, 0)] {
            let at_stocks_pace = priority_at_a_pace(60, half_life, first_priority, cores);
            for step in [1, 9] {
                let priority = priority_at_a_pace(step, half_life, first_priority, cores);
                assert!((priority - at_stocks_pace).abs() < 3e-6, "every {step} s: {priority}, not {at_stocks_pace}");
            }
        }
    }
    assert!(priority_at_a_pace(1, 30 * DAY, 0.5, 1) > 0.502);
}

#[test]
fn a_clock_set_back_changes_no_priority() {
    let mut accountant = Accountant::new(Settings::default());
    account_for(&mut accountant, NOW, &claimed(4, "a@x"));
    accountant.set("a@x", Field::Priority, 7.0);
    account_for(&mut accountant, NOW - DAY, &[]);
    assert_eq!((value(&accountant, "a@x", Field::Priority), accountant.updated_at()), (7.0, NOW - DAY));
}

#[test]
fn a_match_is_billed_from_its_own_time() {
    let mut accountant = Accountant::new(Settings::default());
    let (submitters, pool) =
        ([submitter("a@x", 1)], PoolSize { weight: 4.0, least_weight: 4.0, group_total: 4.0, ..PoolSize::default() });
    let mut accounts = accountant.begin_cycle(NOW, [], &[], &submitters);
    let mut matchmaker = SimpleMatchmaker::new(&[4.0]);
    (matchmaker.now, matchmaker.idle, matchmaker.matches, matchmaker.charged) = (NOW + 10, vec![1], vec![0], vec![0.0]);
    share_out(&pool, &submitters.into_iter().collect(), &mut accounts, &classad::At(NOW), &mut matchmaker);
    accountant.set("a@x", Field::Ceiling, 9.0);
    accountant.end_cycle(accounts, []);
    accountant.update_priorities(NOW + 60);
    assert_eq!(value(&accountant, "a@x", Field::AccumulatedUsage), 50.0);
    assert_eq!(value(&accountant, "a@x", Field::WeightedAccumulatedUsage), 200.0);
    assert_eq!(value(&accountant, "a@x", Field::Ceiling), 9.0, "a command during the cycle is kept");
}

#[test]
fn a_factor_is_chosen_once() {
    let groups = [GroupSettings { priority_factor: Some(0.5), ..group("g", Quota::Static(1.0)) }];
    let mut accountant = Accountant::new(Settings { local_domain: Some("here".to_owned()), ..with_groups(groups) });
    let submitters = ["nice-user.a@there", "g.b@there", "c@HERE", "d@here"].map(|name| submitter(name, 1));
    accountant.begin_cycle(NOW, [], &[], &submitters);
    accountant.reconfigure(Settings { default_factor: 8.0, ..Settings::default() }, NOW);
    let accounts = accountant.begin_cycle(NOW, [], &[], &[]);
    assert_eq!(submitters.map(|submitter| 2.0 * accounts.priority(&submitter.name)), [1e10, 1.0, 1e7, 1e3]);
    assert_eq!(accounts.priority("new@here"), 4.0);
}

#[test]
fn only_claimed_slots_are_billed_and_matched_ones_keep_their_limits() {
    let mut accountant = Accountant::new(Settings { discount_suspended: true, ..Settings::default() });
    SimpleMatchmaker::new(&[1.0; 2]).run(&mut accountant, &[submitter("a@x", 2)], &[]);
    let mut suspended = slot("suspended", "Claimed", Some("a@x")).ad().clone();
    suspended.set("Activity", "Suspended");
    let slots = [
        slot("free0", "Matched", None),
        slot("free1", "Unclaimed", Some("a@x")),
        slot("other", "Preempting", Some("a@x")),
        crate::pool::Slot::new(suspended).unwrap(),
    ];
    let accounts = accountant.begin_cycle(NOW + 1, slots.iter().map(|slot| (slot, 2.0)), &[], &[]);
    assert_eq!((accounts.usage("a@x"), accounts.matched_concurrency_limits()), (2.0, &["matlab".to_owned()][..]));
    let held: Vec<_> = accountant.resources_of("a@x").into_keys().collect();
    assert_eq!(held, ["free0@<10.0.0.1:9618>", "other@<10.0.0.1:9618>"]);
}

#[test]
fn a_lease_gives_the_old_value_back() {
    let mut accountant = Accountant::new(Settings::default());
    accountant.set("a@x", Field::Ceiling, 5.0);
    accountant.start_lease(Lease::Ceiling, "a@x", 50.0, 60, NOW).unwrap();
    accountant.start_lease(Lease::Factor, "a@x", 2.0, DAY, NOW).unwrap();
    let refusal = accountant.start_lease(Lease::Ceiling, "a@x", 9.0, 60, NOW + 1).unwrap_err();
    assert_eq!(refusal.to_string(), "ceiling lease for a@x is already in effect (expires at 1800000060)");
    assert_eq!(accountant.start_lease(Lease::Floor, "a@x", -1.0, 60, NOW), Err(LeaseError::Value(Lease::Floor)));
    assert_eq!(accountant.start_lease(Lease::Floor, "a@x", 1.0, 0, NOW), Err(LeaseError::Duration));

    let mut accountant = restored(&accountant.take_snapshot(HEADER));
    assert_eq!(accountant.begin_cycle(NOW + 59, [], &[], &[]).ceiling("a@x"), Some(50));
    accountant.set("a@x", Field::Ceiling, 7.0);
    assert_eq!(accountant.begin_cycle(NOW + 60, [], &[], &[]).ceiling("a@x"), Some(5));
    accountant.cancel_lease(Lease::Factor, "a@x").unwrap();
    assert_eq!(value(&accountant, "a@x", Field::PriorityFactor), 1000.0);
    let refusal = accountant.cancel_lease(Lease::Factor, "a@x").unwrap_err();
    assert_eq!(refusal.to_string(), "no priority-factor lease in effect for a@x");
}

#[test]
fn a_steady_pool_is_rarely_saved_and_a_crash_loses_nothing() {
    let slots = claimed(50, "a@x");
    let mut accountant = Accountant::new(Settings::default());
    account_for(&mut accountant, NOW, &slots);
    let mut file = accountant.take_snapshot(HEADER);
    let first_size = file.len();
    for second in 1..=1000 {
        account_for(&mut accountant, NOW + second, &slots);
        if accountant.is_due_for_saving() {
            file += &accountant.take_changes();
        }
    }
    assert!((1..3000).contains(&(file.len() - first_size)), "{}", &file[first_size..]);
    let mut after_crash = restored(&file);
    after_crash.update_priorities(NOW + 1000);
    assert_eq!(value(&after_crash, "a@x", Field::WeightedAccumulatedUsage), 50_000.0);
    assert!((value(&after_crash, "a@x", Field::Priority) - value(&accountant, "a@x", Field::Priority)).abs() < 1e-4);
}

fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = text.lines().collect();
    lines.sort_unstable();
    lines
}

#[test]
fn saved_changes_add_up_to_the_state() {
    let users = ["a@x", "b@x", "c@x", "no key@x", "line\n102 Accountant.@x", "quote\"@x"];
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut accountant = Accountant::new(Settings::default());
        let mut file = accountant.take_snapshot(HEADER);
        for minute in 0..30 {
            let user = users[random.usize(..3)];
            match random.u8(..8) {
                0 => accountant.delete(user),
                1 => accountant.set(user, Field::Priority, random.f64() * 100.0),
                2 => accountant.reset_all_usage(NOW),
                _ => {}
            }
            let mut held = || slot(&format!("s{}", random.u8(..12)), "Claimed", random.choice(users));
            account_for(&mut accountant, NOW + 60 * minute, &[held(), held(), held(), held()]);
            if random.bool() || minute == 29 {
                file += &accountant.take_changes();
            }
        }
        let replayed = restored(&file).take_snapshot(HEADER);
        let direct = restored(&accountant.take_snapshot(HEADER)).take_snapshot(HEADER);
        assert_eq!(sorted_lines(&replayed), sorted_lines(&direct), "seed {seed}");
    }
}

#[test]
fn what_we_do_not_know_is_kept() {
    let lines = [
        "101 Accountant. * *",
        "103 Accountant. LastUpdateTime 1800000000",
        "103 Accountant. Site \"north\"",
        "101 Customer.a@x * *",
        "103 Customer.a@x Priority 2.123456789",
        "103 Customer.a@x Note strcat(\"a\", \"b\")",
        "101 Tool.state * *",
        "103 Tool.state Runs { 1,2 }",
    ];
    let snapshot = restored(&(lines.join("\n") + "\n")).take_snapshot(HEADER);
    for line in lines {
        assert!(snapshot.lines().any(|kept| kept == line), "{line} is not in {snapshot}");
    }
}

#[test]
fn usage_is_recounted_from_resource_records_at_start() {
    let accountant = restored(
        "101 Customer.a@x * *\n103 Customer.a@x ResourcesUsed 9\n103 Customer.a@x WeightedResourcesUsed 9.0\n\
         101 Resource.s@<h> * *\n103 Resource.s@<h> RemoteUser \"a@x\"\n103 Resource.s@<h> SlotWeight 4.0\n",
    );
    for name in ["a@x", ROOT] {
        assert_eq!(value(&accountant, name, Field::ResourcesUsed), 1.0);
        assert_eq!(value(&accountant, name, Field::WeightedResourcesUsed), 4.0);
    }
}

#[test]
fn notes_survive_the_file_whatever_their_text_and_only_changes_are_written() {
    let note = |text: &str| classad::Ad::from_iter([classad::Attribute::new("Text", text)]);
    let texts = |accountant: &Accountant| -> Vec<_> {
        accountant.notes("Kind").into_iter().map(|(name, ad)| (name, ad.stored_string("Text").unwrap())).collect()
    };
    let odd = "a b\n102 Customer.a@x \"\\ %41 \u{e9}";
    let mut accountant = Accountant::new(Settings::default());
    accountant.replace_notes("KindOf", Notes::from([("other".into(), note("stays"))]));
    accountant.replace_notes("Kind", Notes::from([(odd.into(), note(odd)), ("gone".into(), note("soon"))]));
    let mut file = accountant.take_snapshot(HEADER);
    assert_eq!(texts(&restored(&file)), [(odd.into(), odd.into()), ("gone".into(), "soon".into())]);

    accountant.replace_notes("Kind", accountant.notes("Kind"));
    assert!(!accountant.is_due_for_saving());
    accountant.replace_notes("Kind", Notes::from([("brief".into(), note("never saved"))]));
    accountant.replace_notes("Kind", Notes::from([(odd.into(), note("changed")), ("new".into(), note("too"))]));
    assert!(accountant.is_due_for_saving());
    file += &accountant.take_changes();
    assert_eq!(texts(&restored(&file)), [(odd.into(), "changed".into()), ("new".into(), "too".into())]);
    assert_eq!(restored(&file).notes("KindOf").len(), 1);
    assert!(!file.contains("brief"));
}
