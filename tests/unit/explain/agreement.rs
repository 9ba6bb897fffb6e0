//! On random pools, the explanation agrees with the decision, and a suggested change works.

use classad::Expr;

use super::*;
use crate::random_pools::{RandomPool, USERS};
use engine::cycle::Replay;
use engine::pool::{Matched, Outcome};

fn random_pool(seed: u64) -> Pool {
    let mut random = RandomPool::new(seed);
    let groups = if random.chance(0.3) { "GROUP_NAMES = lab\nGROUP_QUOTA_lab = 6" } else { "" };
    let configuration = format!(
        "{groups}\nCONCURRENCY_LIMIT_DEFAULT = {}\nNEGOTIATOR_PRE_JOB_RANK = {}\nPREEMPTION_REQUIREMENTS = {}\n\
         NEGOTIATOR_CONSIDER_PREEMPTION = {}\nALLOW_PSLOT_PREEMPTION = {}\nNEGOTIATOR_EXACT_SHARES = {}",
        random.pick(&[1, 4]),
        random.negotiator_rank(),
        random.preemption_requirements(),
        random.chance(0.7),
        random.chance(0.4),
        seed % 3 == 2,
    );
    let mut slots = random.slots();
    slots.truncate(30);
    let requests = USERS.iter().flat_map(|user| random.requests().into_iter().map(|each| (user.to_string(), each)));
    Pool { configuration, slots, requests: requests.collect(), ..Pool::default() }
}

/// The same pool with the opt-in policies on, many slots asleep, and a past in which some failed to wake.
fn with_policies(pool: &Pool) -> Pool {
    let change = |(place, each): (usize, &PoolSlot)| {
        let mut ad = each.slot.ad().clone();
        ad.set("Machine", format!("host{}", place / 2));
        ad.set("TotalSlotCpus", 64);
        ad.set("Offline", place / 2 % 3 == 0 && !each.slot.is_claimed());
        PoolSlot { slot: Arc::new(Slot::new(ad).unwrap()), ..each.clone() }
    };
    let knobs = "NEGOTIATOR_WAKE_TIMEOUT = 50\nNEGOTIATOR_MAX_WAKES = 2\nNEGOTIATOR_PREFER_ONLINE = true\n\
                 NEGOTIATOR_RESERVE_AFTER = 50\nNEGOTIATOR_RESERVE_FRACTION = 0.5";
    Pool {
        configuration: format!("{}\n{knobs}", pool.configuration),
        slots: pool.slots.iter().enumerate().map(change).collect(),
        earlier: vec![100, 60],
        ..pool.clone()
    }
}

/// Runs `check` on each seed's pool. It returns how many things it checked, and there must be plenty.
fn for_random_pools(seeds: u64, check: impl Fn(&Pool) -> usize) {
    let seeds = std::env::var("PROPTEST_CASES").map_or(seeds, |cases| cases.parse().unwrap());
    let pool = |seed| if seed % 3 == 2 { with_policies(&random_pool(seed)) } else { random_pool(seed) };
    let checked: usize = (0..seeds).inspect(|seed| println!("seed {seed}")).map(|seed| check(&pool(seed))).sum();
    assert!(checked > 100, "only {checked} were checked");
}

#[test]
fn every_decision_comes_out_the_same_when_it_is_replayed() {
    for_random_pools(40, |pool| {
        let (record, _) = pool.cycle_at(NOW);
        let mut replay = Replay::new(&record);
        for (id, decision) in record.decisions.iter_enumerated() {
            replay.advance_to(id);
            let request = replay.recorded_request(decision.request).unwrap();
            let found = ReplayedAttempt { replay: &replay, request: &request, limits: &decision.limits }.standings();
            match &decision.outcome {
                Outcome::Matched(Matched { slot, .. }) | Outcome::Withdrawn { slot } => {
                    assert!(found.slots(Standing::Candidate).any(|candidate| candidate == *slot), "{id:?}");
                }
                Outcome::Deferred { .. } => assert!(found.first(Standing::Candidate).is_some(), "{id:?}"),
                Outcome::Rejected(rejection) => {
                    assert_eq!(found.first(Standing::Candidate), None, "{id:?}");
                    // As in stock, the text may also name limits that an earlier request met.
                    let mut expected = Rejection { wait: None, ..Rejection::clone(rejection) };
                    expected.concurrency_limits.retain(|name| found.rejection.concurrency_limits.contains(name));
                    assert_eq!((&found.rejection, found.rejection.reason()), (&expected, rejection.reason()), "{id:?}");
                }
            }
        }
        record.decisions.len()
    });
}

#[test]
fn a_matched_job_is_shown_its_slot_in_first_place() {
    for_random_pools(25, |pool| {
        let mut after = pool.cycle();
        // What is kept of an earlier cycle must do as well.
        after.memory.remember(Pool::default().cycle_at(NOW + 1).0);
        for (job, slot) in &after.schedd.matches {
            let Verdict::MatchedJob(matched) = after.ask(&job.to_string()).verdict else { panic!("{job} was matched") };
            assert_eq!((&matched.slot, &matched.ranking[0].slot, matched.made_for), (slot, slot, None));
            assert!(matched.decided_by.is_none_or(|decision| decision.component != Component::Chance), "{job}");
        }
        after.schedd.matches.len()
    });
}

#[test]
fn an_idle_job_is_given_a_cause_that_its_evidence_bears_out() {
    for_random_pools(30, |pool| {
        let after = pool.cycle();
        let waiting: Vec<_> = after.schedd.requests.iter().filter(|(_, request)| request.count > 0).collect();
        for (_, request) in &waiting {
            let idle = after.idle(&format!("{}.{}", request.cluster, request.proc));
            let nearest = idle.slots[0].standing;
            assert_eq!(idle.slots.iter().map(|tally| tally.count).sum::<usize>(), pool.slots.len());
            assert!(idle.rejection.as_ref().is_none_or(|text| after.schedd.rejections.contains(text)));
            match &idle.cause {
                Cause::NeverFits => assert!(nearest >= Standing::Mismatch, "{idle:?}"),
                Cause::Busy { .. } => assert!(nearest.is_busy(), "{idle:?}"),
                Cause::Share { .. } => assert_eq!(nearest, Standing::SubmitterLimit, "{idle:?}"),
                Cause::GroupQuota(quota) => {
                    assert!(nearest == Standing::SubmitterLimit || quota.usage >= quota.cap, "{idle:?}")
                }
                Cause::ConcurrencyLimit(limit) => assert!(limit.in_use + limit.asked > limit.maximum, "{idle:?}"),
                Cause::OneAtATime { .. } => assert!(nearest.is_busy(), "{idle:?}"),
                Cause::WholeSlotCharge(_) => assert_eq!(nearest, Standing::SubmitterLimit, "{idle:?}"),
                Cause::NotYet(_) => assert_eq!(nearest, Standing::NotYet, "{idle:?}"),
                Cause::Restricted(_) => assert!(matches!(nearest, Standing::Restricted(_)), "{idle:?}"),
                Cause::AwaitsRoom { .. } => assert_eq!(nearest, Standing::Candidate, "{idle:?}"),
                Cause::NoClaimId { .. }
                | Cause::BadConsumption { .. }
                | Cause::Unreachable { .. }
                | Cause::NotAdvertised
                | Cause::NotReached => {}
                other => panic!("nothing in these pools causes {other:?}: {idle:?}"),
            }
        }
        let Verdict::Pool(summary) = after.ask("").verdict else { panic!("not about the pool") };
        let counted: i64 = summary.progress.idle.iter().map(|idle| idle.jobs).sum();
        assert_eq!(counted, waiting.iter().map(|(_, request)| request.count).sum::<i64>());
        waiting.len()
    });
}

fn apply(change: &Change, pool: &mut Pool) {
    let mut edit = |name: &str, text: &str| pool.requests[0].1.ad.set(name, Expr::parse(text).unwrap());
    match change {
        Change::JobAttribute { attribute, value } => edit(attribute, value),
        Change::DropClauses { requirements, .. } => edit("Requirements", requirements),
        Change::Knob { knob, value } => pool.configuration += &format!("\n{knob} = {value}"),
        Change::Ceiling { submitter, ceiling } => pool.ceilings = vec![(submitter.clone(), *ceiling)],
    }
}

/// The job is alone in the queue: a changed knob would also change what the jobs before it take.
#[test]
fn a_suggested_change_gives_a_match() {
    for_random_pools(80, |pool| {
        let mut checked = 0;
        for (user, request) in pool.requests.iter().step_by(2) {
            let mut alone =
                Pool { requests: vec![(user.clone(), Request { count: 1, ..request.clone() })], ..pool.clone() };
            alone.slots.truncate(6);
            // The changed job would have changed those cycles too.
            alone.earlier.clear();
            let Verdict::IdleJob(idle) = alone.cycle().ask(&request.cluster.to_string()).verdict else { continue };
            for remedy in idle.remedies.iter().filter(|remedy| matches!(remedy.effect, Effect::Matches { .. })) {
                let mut changed = alone.clone();
                remedy.changes.iter().for_each(|change| apply(change, &mut changed));
                assert_eq!(changed.cycle_at(NOW).1.matches.len(), 1, "{}: {idle:?}", alone.configuration);
                checked += 1;
            }
        }
        checked
    });
}

#[test]
fn a_higher_quota_or_ceiling_gives_one_more_match() {
    let pool = |configuration| Pool::new(configuration).slots("a b c d e", "").jobs("lab.ann@pool", 5, "");
    let quota = pool("GROUP_NAMES = lab; GROUP_QUOTA_lab = 2");
    let ceiling = Pool { ceilings: vec![("lab.ann@pool".into(), 2)], ..pool("") };
    for pool in [quota, ceiling] {
        let remedies = pool.cycle().idle("1.2").remedies;
        assert!(!remedies.is_empty());
        for remedy in remedies {
            let mut changed = pool.clone();
            remedy.changes.iter().for_each(|change| apply(change, &mut changed));
            assert!(changed.cycle_at(NOW).1.matches.len() > 2, "{remedy:?}");
        }
    }
}
