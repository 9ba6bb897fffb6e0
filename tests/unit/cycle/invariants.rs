//! What holds after any cycle on any pool.

use std::collections::HashSet;

use classad::At;

use super::*;
use crate::random_pools::{RandomPool, USERS};
use engine::matching::LimitCounts;

fn random_pool(seed: u64) -> Pool {
    let mut random = RandomPool::new(seed);
    let groups = if random.chance(0.3) { "GROUP_NAMES = lab\nGROUP_QUOTA_lab = 12" } else { "" };
    // Under a strict quota a partitionable slot may be charged in part, which `exact_shares` tests.
    let exact = if seed % 4 == 3 { "NEGOTIATOR_EXACT_SHARES = true\nGROUP_ACCEPT_SURPLUS = true" } else { "" };
    let mut pool = Pool::new(&format!(
        "{groups}\nCONCURRENCY_LIMIT_DEFAULT = 4\nNEGOTIATOR_PRE_JOB_RANK = {}\nPREEMPTION_REQUIREMENTS = {}\n\
         NEGOTIATOR_CONSIDER_PREEMPTION = {}\nALLOW_PSLOT_PREEMPTION = {}\n{exact}",
        random.negotiator_rank(),
        random.preemption_requirements(),
        random.chance(0.7),
        random.chance(0.4),
    ));
    pool.slots = random.slots();
    pool.queues = USERS.map(|user| (user.to_owned(), random.requests())).into();
    pool
}

/// Runs `check` on each seed's cycle. It returns how many things it checked, and there must be plenty.
fn for_random_cycles(check: impl Fn(&Pool, &Recorded) -> usize) {
    let checked: usize = (0..120)
        .map(|seed| {
            println!("seed {seed}");
            let mut pool = random_pool(seed);
            let recorded = pool.cycle();
            check(&pool, &recorded)
        })
        .sum();
    assert!(checked > 50, "only {checked} were checked");
}

fn weight(slot: &Ad) -> f64 {
    slot.evaluate("SlotWeight", None, &At(NOW)).as_number().unwrap()
}

/// A consumption-policy slot as a match leaves it, worked out from the match alone.
fn after_consumption(request: &Request, made: &Match) -> Option<Ad> {
    let mut left = made.ad.clone();
    for asset in ["Cpus", "Memory"] {
        let mut job = request.ad.clone();
        if let Some(amount) = job.number(format!("_condor_Request{asset}")) {
            job.set(format!("Request{asset}"), amount);
        }
        let taken = made.ad.evaluate(format!("Consumption{asset}"), Some(&job), &At(NOW)).as_number()?;
        let rest = made.ad.number(asset).unwrap() - taken;
        left.set(asset, if rest.fract() == 0.0 { classad::Value::from(rest as i64) } else { rest.into() });
    }
    Some(left)
}

#[test]
fn no_claim_id_is_given_twice() {
    for_random_cycles(|_, recorded| {
        let mut given = HashSet::new();
        for (.., made) in &recorded.matches {
            for claim in made.claim.iter().chain(&made.preempted) {
                assert!(given.insert(claim), "a claim of {} was given twice", made.slot.name());
            }
        }
        given.len()
    });
}

#[test]
fn no_asset_goes_below_zero_and_each_match_sees_the_last() {
    for_random_cycles(|_, recorded| {
        let mut last: HashMap<&str, Ad> = HashMap::new();
        let mut checked = 0;
        for (_, request, made) in &recorded.matches {
            let Some(left) = after_consumption(request, made) else { continue };
            for asset in ["Cpus", "Memory"] {
                assert!(left.number(asset).unwrap() >= 0.0, "{asset} of {}", made.slot.name());
                let before = last.get(made.slot.name()).unwrap_or(made.slot.ad());
                assert_eq!(made.ad.number(asset), before.number(asset));
            }
            last.insert(made.slot.name(), left);
            checked += 1;
        }
        checked
    });
}

#[test]
fn no_match_exceeds_a_concurrency_limit() {
    for_random_cycles(|pool, recorded| {
        let mut counts = LimitCounts::default();
        let lists = recorded.matches.iter().filter_map(|(.., made)| made.ad.string("MatchedConcurrencyLimits"));
        let checked = lists.inspect(|list| counts.add(list)).count();
        for (name, count) in counts {
            assert!(count <= pool.settings.matching.limit_maxima.of(&name), "{count} of {name}");
        }
        checked
    });
}

#[test]
fn usage_is_the_weight_charged() {
    for_random_cycles(|pool, recorded| {
        let held = pool.slots.iter().filter(|each| each.slot.is_claimed());
        let held = held.map(|each| (each.slot.charged_to().unwrap(), weight(each.slot.ad())));
        let won = recorded.matches.iter().map(|(user, request, made)| {
            let left = after_consumption(request, made).map_or(0.0, |left| weight(&left));
            let whole = Some(weight(&made.ad)).filter(|weight| *weight >= 0.0).unwrap_or(1.0);
            (user.as_str(), whole - left)
        });
        let charges: Vec<(&str, f64)> = held.chain(won).collect();
        let accountant = pool.accountant.lock().unwrap();
        for user in USERS {
            let expected: f64 = charges.iter().filter(|(name, _)| *name == user).map(|(_, cost)| cost).sum();
            assert!(
                (usage(&accountant, user) - expected).abs() < 1e-5,
                "{user}: {}, {expected}",
                usage(&accountant, user)
            );
        }
        charges.len()
    });
}
