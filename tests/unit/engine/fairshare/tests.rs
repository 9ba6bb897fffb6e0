//! Sharing among submitters. The expected counts were observed on HTCondor 25.14 and 23.9.

use super::*;
use crate::test_accounts::*;

const TWENTY: [f64; 20] = [1.0; 20];

/// Effective priorities 1000, 2000 and 4000.
fn unequal(settings: Settings) -> Accountant {
    let mut accountant = Accountant::new(settings);
    for (name, factor) in [("a@x", 2000.0), ("b@x", 4000.0), ("c@x", 8000.0)] {
        accountant.set(name, Field::PriorityFactor, factor);
    }
    accountant
}

fn three() -> [Submitter; 3] {
    ["a@x", "b@x", "c@x"].map(|name| submitter(name, 30))
}

fn matches(accountant: &mut Accountant, weights: &[f64]) -> Vec<usize> {
    SimpleMatchmaker::new(weights).run(accountant, &three(), &[]).matches
}

#[test]
fn limits_round_down() {
    for consider_preemption in [true, false] {
        let mut accountant = unequal(Settings { consider_preemption, ..Settings::default() });
        assert_eq!(matches(&mut accountant, &TWENTY), [11, 5, 2]);
        let limit = |name| accountant.record(name).unwrap().number(Field::SubmitterLimit);
        assert_eq!(["a@x", "b@x", "c@x"].map(|name| format!("{:.2}", limit(name))), ["11.43", "5.71", "2.86"]);
    }
}

#[test]
fn a_slot_of_no_weight_lets_later_spins_round_up() {
    assert_eq!(matches(&mut unequal(Settings::default()), &[&TWENTY[..], &[0.0]].concat()), [12, 6, 2]);
}

#[test]
fn equal_priorities_get_equal_shares() {
    assert_eq!(matches(&mut Accountant::new(Settings::default()), &TWENTY), [6, 6, 6]);
}

#[test]
fn what_a_ceiling_leaves_is_passed_on() {
    let mut accountant = unequal(Settings::default());
    accountant.set("a@x", Field::Ceiling, 3.0);
    assert_eq!(matches(&mut accountant, &TWENTY), [3, 13, 4]);
}

#[test]
fn a_floor_is_served_first_and_counts_only_new_slots() {
    for (held, expected) in [(0, [11, 1, 8]), (6, [12, 0, 8])] {
        let mut accountant = unequal(Settings::default());
        accountant.set("c@x", Field::Floor, 8.0);
        let matchmaker = SimpleMatchmaker::new(&TWENTY).run(&mut accountant, &three(), &claimed(held, "c@x"));
        assert_eq!(matchmaker.matches, expected);
        assert_eq!((usize::from(matchmaker.turns[0].submitter), matchmaker.statistics.pies), (2, 2));
    }
}

#[test]
fn ignoring_priorities_gives_all_to_the_first() {
    let mut accountant = unequal(Settings { ignore_user_priorities: true, ..Settings::default() });
    assert_eq!(matches(&mut accountant, &TWENTY), [20, 0, 0]);
}

#[test]
fn the_first_match_of_a_turn_may_be_of_any_size() {
    assert_eq!(matches(&mut unequal(Settings::default()), &[16.0, 16.0]), [1, 1, 0]);
}

#[test]
fn a_submitter_that_fails_or_has_no_time_leaves_its_share_to_the_rest() {
    let matchmaker = SimpleMatchmaker { broken: Some(0), out_of_time: Some(1), ..SimpleMatchmaker::new(&TWENTY) };
    let matchmaker = matchmaker.run(&mut unequal(Settings::default()), &three(), &[]);
    assert_eq!(matchmaker.matches, [0, 0, 20]);
    assert_eq!(Vec::from_iter(&matchmaker.statistics.failed), ["a@x"]);
    assert_eq!(Vec::from_iter(&matchmaker.statistics.active_submitters), ["a@x", "c@x"]);
    assert_eq!(matchmaker.statistics.idle_jobs, 60);
}

#[test]
fn global_job_priorities_interleave_one_users_schedds() {
    let mut submitters = [submitter("a@x", 1), submitter("a@x", 1), submitter("a@x", 1)];
    submitters[1].schedd_address = "<10.0.0.3:9618>".to_owned();
    submitters[1].ad.set("JobPrioArray", "5");
    submitters[2].ad.set("JobPrioArray", "9,7,1");
    let mut accountant = Accountant::new(Settings { global_job_priorities: true, ..Settings::default() });
    let turns = SimpleMatchmaker::new(&TWENTY).run(&mut accountant, &submitters, &[]).turns;
    let priorities = |queue: &QueueId| queue.job_priorities.map(|range| (range.least, range.most));
    let turns: Vec<_> = turns.iter().map(|queue| (usize::from(queue.submitter), priorities(queue))).collect();
    assert_eq!(turns, [(2, Some((7, 9))), (1, Some((5, 5))), (2, Some((1, 1))), (0, None)]);
}

fn random_settings(random: &mut fastrand::Rng) -> Settings {
    let groups: Vec<_> = ["p", "p.x", "p.y", "q"][..random.usize(..5)]
        .iter()
        .map(|name| {
            let quota =
                if random.bool() { Quota::Static(random.u8(..30).into()) } else { Quota::Dynamic(random.f64()) };
            GroupSettings { accept_surplus: random.bool(), autoregroup: random.u8(..8) == 0, ..group(name, quota) }
        })
        .collect();
    Settings {
        consider_preemption: random.bool(),
        use_slot_weights: random.bool(),
        oversubscribe: random.bool(),
        strict_quota: random.bool(),
        round_robin_rate: if random.bool() { 1e100 } else { 2.0 },
        ..with_groups(groups)
    }
}

#[test]
fn usage_equals_the_weight_charged() {
    let names = ["p.x.a@d", "p.x.b@d", "p.y.c@d", "p.d@d", "q.e@d", "f@d"];
    let mut all_matches = 0;
    for seed in 0..200 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let mut accountant = Accountant::new(random_settings(random));
        let submitters = names.map(|name| submitter(name, random.i64(0..20)));
        let holdings = names.map(|_| random.usize(..4));
        let held: Vec<_> = names.iter().zip(holdings).flat_map(|(name, count)| claimed(count, name)).collect();
        let weights: Vec<f64> = (0..random.usize(..40)).map(|_| f64::from(random.u8(1..12)) / 4.0).collect();
        let matchmaker = SimpleMatchmaker::new(&weights).run(&mut accountant, &submitters, &held);
        all_matches += matchmaker.matches.iter().sum::<usize>();

        let tree = &accountant.settings().groups;
        let recorded = |name: &str, field| accountant.record(name).unwrap().number(field);
        let mut by_group = vec![0.0; tree.iter().len()];
        for (who, name) in names.into_iter().enumerate() {
            let (slots, weight) =
                (holdings[who] + matchmaker.matches[who], holdings[who] as f64 + matchmaker.charged[who]);
            assert_eq!(recorded(name, Field::WeightedResourcesUsed), weight, "seed {seed}");
            assert_eq!(recorded(name, Field::ResourcesUsed), slots as f64, "seed {seed}");
            assert_eq!(accountant.resources_of(name).len(), slots, "seed {seed}");
            by_group[usize::from(tree.group_of(name))] += weight;
        }
        for (group, weight) in tree.iter().zip(by_group) {
            assert_eq!(recorded(&group.name, Field::WeightedResourcesUsed), weight, "seed {seed}");
        }
    }
    assert!(all_matches > 1000);
}
