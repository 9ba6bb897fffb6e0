//! The indexed matcher against the exhaustive one, on random pools.

mod exhaustive;

use std::collections::{BTreeMap, HashMap};

use classad::{Ad, Attribute, Value};

use super::*;
use crate::pool::{Allowance, ClaimId, Hold, IpFamilies, PoolSlot, Rejection};
use crate::random_pools::{NOW, RandomPool, USERS};

#[derive(Default)]
struct Held(HashMap<String, f64>);

impl Usage for Held {
    fn of_user(&self, user: &str) -> f64 {
        self.0.get(user).copied().unwrap_or(0.0)
    }

    fn of_group(&self, _: &str) -> Option<f64> {
        None
    }
}

/// The slot, how it was taken, at what cost, and with which claims.
type Outcome = Result<(String, Kind, f64, Vec<ClaimId>), Rejection>;

fn random_policy(random: &mut RandomPool) -> Policy {
    let mut rank = || random.chance(0.8).then(|| random.negotiator_rank().parse().unwrap());
    let (pre_job_rank, post_job_rank, preemption_rank) = (rank(), rank(), rank());
    Policy {
        pre_job_rank,
        post_job_rank,
        preemption_rank,
        ignore_job_ranks: random.chance(0.1),
        consider_preemption: random.chance(0.7),
        preemption_requirements: random.chance(0.9).then(|| random.preemption_requirements().parse().unwrap()),
        pslot_preemption: random.chance(0.25),
        use_slot_weights: random.chance(0.8),
        limits: LimitMaxima { default: 4.0, ..LimitMaxima::default() },
    }
}

/// Plays the pool of `seed` through a few cycles, between which time passes and some slots and priorities change.
fn play(seed: u64, indexed: bool) -> Vec<Outcome> {
    let mut random = RandomPool::new(seed);
    let (policy, maps) = (random_policy(&mut random), UserMaps::new());
    let (mut slots, mut carried, mut outcomes) = (random.slots(), Carried::default(), Vec::new());
    for now in [NOW, NOW + 1, NOW + 9000] {
        let (cx, priority) = (Environment::new(now, &maps, None), *random.pick(&[1, 2, 2048]));
        let standing = |_: &mut Ad, occupant: Option<&str>| {
            let usage = |user| Attribute::new("RemoteUserResourcesInUse", usage_call(USER_USAGE, user));
            occupant.into_iter().flat_map(|user| [usage(user), Attribute::new("Odd", priority)]).collect()
        };
        let offer =
            |each: &PoolSlot| Offer::new(each, each.slot.ad().clone(), carried.offer_of(&each.slot), &cx, standing);
        let offers = slots.iter().map(offer).collect();
        let mut matcher = Matcher::new(&policy, offers, LimitCounts::default(), &cx).resume(carried, &cx);
        mark_some(&mut matcher, seed ^ now as u64);
        outcomes.extend(take_turns(&mut matcher, &mut random, now, indexed));
        carried = if indexed { matcher.close().1 } else { Carried::default() };
        slots.retain(|_| random.chance(0.9));
        slots.extend(random.slots().into_iter().take(3));
        slots.reverse();
    }
    outcomes
}

/// In one cycle out of four, does to some offers what opt-in policies might.
fn mark_some(matcher: &mut Matcher<'_>, seed: u64) {
    let mut random = RandomPool::new(seed);
    let marked = if random.chance(0.25) { matcher.offers.len() } else { 0 };
    for place in 0..marked {
        let readiness = *random.pick(&[Readiness::Ready, Readiness::Waking, Readiness::Asleep]);
        let hold = random.chance(0.3).then(|| Hold::WakeLimit { domain: None, waking: place % 5 }.into());
        matcher.mark(place, Mark { readiness, hold });
    }
}

/// The outcome of each attempt in one turn for each user.
fn take_turns(matcher: &mut Matcher<'_>, random: &mut RandomPool, now: i64, indexed: bool) -> Vec<Outcome> {
    let (maps, mut held) = (UserMaps::new(), Held::default());
    let mut outcomes = Vec::new();
    for submitter in USERS {
        let bidder = Bidder { submitter, schedd: "schedd", families: IpFamilies::of("<127.0.0.1:1>"), maximum: None };
        let allowance = Allowance { used: 0.0, limit: *random.pick(&[0.0, 2.5, 9.0, 40.0, 1e6]) };
        let mut budget = Budget { rank_only: false, free: allowance, total: allowance };
        for request in random.requests() {
            let mut ad = request.ad.clone();
            ad.set("SubmitterUserResourcesInUse", usage_call(SUBMITTER_USAGE, submitter));
            let (mut kept_bid, mut search) = (None, None);
            for _ in 0..request.count {
                budget.rank_only = budget.total.used >= budget.total.limit;
                let cx = Environment::new(now, &maps, Some(&held));
                let bid = kept_bid.get_or_insert_with(|| matcher.bid(bidder, ad.clone(), &cx));
                let chosen = match indexed {
                    true => matcher.choose(&mut search, bid, &budget, &cx),
                    false => exhaustive::choose(matcher, bid, &budget, &cx),
                };
                let choice = match chosen {
                    Ok(choice) => choice,
                    Err(rejection) => {
                        outcomes.push(Err(rejection));
                        break;
                    }
                };
                let Some(made) = matcher.draft(&choice, bid, &cx) else {
                    matcher.withdraw(choice);
                    continue;
                };
                let kind = choice.candidate.kind;
                let (sale, _) = matcher.commit(choice, made.ad, &cx);
                if !indexed || cx.has_read_usage() || sale.cost < 0.0 {
                    (kept_bid, search) = (None, None);
                }
                budget.total.used += sale.cost;
                budget.free.used += if sale.was_free { sale.cost } else { 0.0 };
                *held.0.entry(submitter.into()).or_default() += sale.cost;
                let claims = made.claim.into_iter().chain(made.preempted).collect();
                outcomes.push(Ok((made.slot.name().into(), kind, sale.cost, claims)));
            }
        }
    }
    outcomes
}

#[test]
fn the_index_changes_no_choice_and_no_reason() {
    let seeds = std::env::var("PROPERTY_CASES").map_or(120, |cases| cases.parse().unwrap());
    let mut seen: BTreeMap<String, usize> = BTreeMap::new();
    for seed in 0..seeds {
        let (indexed, exhaustive) = (play(seed, true), play(seed, false));
        for (attempt, (got, expected)) in indexed.iter().zip(&exhaustive).enumerate() {
            assert_eq!(got, expected, "seed {seed}, attempt {attempt}");
            let label = match got {
                Ok((.., claims)) if claims.len() > 1 => "eviction".into(),
                Ok((_, kind, ..)) => format!("{kind:?}"),
                Err(rejection) => rejection.reason().into(),
            };
            *seen.entry(label).or_default() += 1;
        }
        assert_eq!(indexed.len(), exhaustive.len(), "seed {seed}");
    }
    // Three kinds, evictions and four reasons: pools that never reach one would prove nothing about it.
    assert_eq!(seen.values().filter(|count| **count >= 10).count(), 8, "{seen:?}");
}

#[test]
fn usage_calls_keep_a_users_name_as_text() {
    let (name, maps) = ("a\\\") + 1000 + int(\"\\", UserMaps::new());
    let held = Held([(name.to_owned(), 3.0)].into());
    let cx = Environment::new(NOW, &maps, Some(&held));
    assert_eq!(classad::evaluate(&usage_call(USER_USAGE, name), &classad::Ad::new(), None, &cx), Value::Real(3.0));
    assert!(cx.has_read_usage());
}
