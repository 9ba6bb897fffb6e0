//! The indexed matcher against the exhaustive one, on random pools.

mod exhaustive;
mod ordinary_policies;

use std::collections::{BTreeMap, HashMap};

use classad::{Ad, Attribute, Name, Value};

use super::*;
use crate::pool::{
    ClaimId, CycleSlot, IpFamilies, Limit, PoolSlot, Rejection, Resource, Resources, SlotId, SlotMap, SlotRestriction,
    TurnLimits,
};
use crate::random_pools::{NOW, RandomPool, USERS};

#[derive(Default)]
struct Held(HashMap<String, f64>);

impl LiveUsage for Held {
    fn of_user(&self, user: &str) -> f64 {
        self.0.get(user).copied().unwrap_or(0.0)
    }

    fn of_group(&self, user: &str) -> Option<f64> {
        let (group, _) = user.split_once('.')?;
        Some(self.0.iter().filter(|(member, _)| member.starts_with(group)).map(|(_, held)| held).sum())
    }
}

/// The slot, how it was taken, at what cost, and with which claims.
type Outcome = Result<(String, MatchKind, f64, Vec<ClaimId>), Rejection>;

fn random_settings(random: &mut RandomPool) -> Settings {
    let mut rank = || random.chance(0.8).then(|| random.negotiator_rank().parse().unwrap());
    let pre_job_rank = rank();
    let post_job_rank = rank();
    let preemption_rank = rank();
    Settings {
        pre_job_rank,
        post_job_rank,
        preemption_rank,
        ignore_job_ranks: random.chance(0.1),
        consider_preemption: random.chance(0.7),
        preemption_requirements: random.chance(0.9).then(|| random.preemption_requirements().parse().unwrap()),
        pslot_preemption: random.chance(0.25),
        use_slot_weights: random.chance(0.8),
        limit_maxima: LimitMaxima { default: 4.0, ..LimitMaxima::default() },
    }
}

/// Plays the pool of `seed` through a few cycles, between which time passes and some slots and priorities change.
fn play(seed: u64, indexed: bool) -> Vec<Outcome> {
    let mut random = RandomPool::new(seed);
    let settings = random_settings(&mut random);
    let expressions = ExpressionSettings::default();
    let mut slots = random.slots();
    let mut kept = KeptIndex::default();
    let mut outcomes = Vec::new();
    for now in [NOW, NOW + 1, NOW + 9000] {
        let cx = Environment::new(now, &expressions, None);
        let listed = list(&slots, *random.pick(&[1, 2, 2048]), &kept, &cx);
        let mut matcher = Matcher::new(&settings, listed, LimitCounts::default(), &cx).resume(kept, &cx);
        mark_some(&mut matcher, seed ^ now as u64);
        outcomes.extend(take_turns(&mut matcher, &mut random, now, indexed));
        kept = if indexed { matcher.finish().1 } else { KeptIndex::default() };
        slots.retain(|_| random.chance(0.9));
        slots.extend(random.slots().into_iter().take(3));
        slots.reverse();
    }
    outcomes
}

fn list(slots: &[PoolSlot], priority: i64, kept: &KeptIndex, cx: &Environment<'_>) -> SlotMap<ListedSlot> {
    let inject = |_: &mut Ad, occupant: Option<&str>| {
        let usage = |user| Attribute::new("RemoteUserResourcesInUse", usage_call(USER_USAGE, user));
        let of_group = |user| Attribute::new("RemoteGroupResourcesInUse", usage_call(GROUP_USAGE, user));
        occupant.into_iter().flat_map(|user| [usage(user), of_group(user), Attribute::new("Odd", priority)]).collect()
    };
    let mut listed = SlotMap::default();
    for PoolSlot { slot, claims } in slots.iter().cloned() {
        let id = SlotId::of_key(slot.name()).unused_in(&listed);
        let source = CycleSlot {
            slot,
            claims,
            subpool: crate::pool::SubpoolId::FIRST,
            weight: 1.0,
            trimmed: None,
            is_pending: false,
        };
        let earlier = kept.unchanged(id, &source);
        listed.insert(id, ListedSlot::new(&source, source.slot.ad().clone(), earlier, cx, inject));
    }
    listed
}

/// In one cycle out of four, does to some slots what opt-in policies might.
fn mark_some(matcher: &mut Matcher<'_>, seed: u64) {
    let mut random = RandomPool::new(seed);
    let marked: Vec<SlotId> = if random.chance(0.25) { matcher.slots.keys().copied().collect() } else { Vec::new() };
    for (number, slot) in marked.into_iter().enumerate() {
        let readiness = *random.pick(&[Readiness::Ready, Readiness::Waking, Readiness::Asleep]);
        let restriction =
            random.chance(0.3).then(|| SlotRestriction::WakeLimit { domain: None, waking: number % 5 }.into());
        let spare = Resources::from_iter([Resource::new(Name::new("Cpus"), (number % 3) as f64)]);
        let reason = SlotRestriction::WakeLimit { domain: None, waking: number % 7 }.into();
        let room =
            KeptRoom { reason, from: if number % 4 == 0 { i64::MAX } else { 0 }, spare, guesses: Default::default() };
        matcher.set_mark(
            slot,
            Mark {
                readiness,
                restriction,
                kept: Vec::from_iter(random.chance(0.3).then_some(room)),
                is_open_seat: false,
            },
        );
    }
}

/// The outcome of each attempt in one turn for each user.
fn take_turns(matcher: &mut Matcher<'_>, random: &mut RandomPool, now: i64, indexed: bool) -> Vec<Outcome> {
    let expressions = ExpressionSettings::default();
    let mut held = Held(USERS.iter().map(|user| (user.to_string(), *random.pick(&[0.0, 0.0, 2.0, 5.0]))).collect());
    let mut outcomes = Vec::new();
    for submitter in USERS {
        let requester = Requester { submitter, schedd: "schedd", families: IpFamilies::of("<127.0.0.1:1>") };
        let limit = *random.pick(&[0.0, 2.5, 9.0, 40.0, 1e6]);
        let mut limits = TurnLimits::new(Limit::AfterFirstMatch(limit), Limit::AfterFirstMatch(limit));
        for request in random.requests() {
            let mut ad = request.ad.clone();
            ad.set("SubmitterUserResourcesInUse", usage_call(SUBMITTER_USAGE, submitter));
            let mut kept_request = None;
            let mut search = None;
            let mut has_read_usage = false;
            for _ in 0..request.count {
                limits.rank_only = limits.spent >= limit;
                let cx = Environment::new(now, &expressions, Some(&held));
                let prepared = kept_request.get_or_insert_with(|| matcher.prepare(requester, ad.clone(), &cx));
                let chosen = match indexed {
                    true => matcher.choose(&mut search, prepared, &limits, &cx),
                    false => exhaustive::choose(matcher, prepared, &limits, &cx),
                };
                has_read_usage |= cx.has_read_usage();
                let choice = match chosen {
                    Ok(choice) => choice,
                    Err(rejection) => {
                        outcomes.push(Err(rejection));
                        break;
                    }
                };
                let Some(made) = matcher.draft(&choice, prepared, &cx) else {
                    matcher.withdraw(choice.slot);
                    continue;
                };
                let kind = choice.candidate.kind;
                let committed = matcher.commit(choice, made.ad, &cx);
                if !indexed || std::mem::take(&mut has_read_usage) || committed.cost < 0.0 {
                    kept_request = None;
                    search = None;
                }
                limits.spend(committed.cost, committed.was_free);
                *held.0.entry(submitter.into()).or_default() += committed.cost;
                if let Some(preempted) = made.slot.occupant() {
                    *held.0.entry(preempted).or_default() -= committed.cost;
                }
                let claims = made.claim.into_iter().chain(made.preempted).collect();
                outcomes.push(Ok((made.slot.name().into(), kind, committed.cost, claims)));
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
        let indexed = play(seed, true);
        let exhaustive = play(seed, false);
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
    let name = "a\\\") + 1000 + int(\"\\";
    let expressions = ExpressionSettings::default();
    let held = Held([(name.to_owned(), 3.0)].into());
    let cx = Environment::new(NOW, &expressions, Some(&held));
    assert_eq!(classad::evaluate(&usage_call(USER_USAGE, name), &classad::Ad::new(), None, &cx), Value::Real(3.0));
    assert!(cx.has_read_usage());
}
