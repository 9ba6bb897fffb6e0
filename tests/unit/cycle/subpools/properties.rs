//! What holds on any pool.

use std::collections::HashSet;

use classad::Attribute;

use super::*;
use crate::random_pools::{RandomPool, USERS};
use engine::matching::LimitCounts;

const ZONES: [&str; 3] = ["red", "green", "blue"];
const SEEDS: u64 = 40;

struct Drawn {
    knobs: String,
    /// Each with its zone.
    slots: Vec<(usize, PoolSlot)>,
    queues: Vec<(String, Vec<Request>)>,
}

impl Drawn {
    fn new(seed: u64) -> Self {
        println!("seed {seed}");
        let mut random = RandomPool::new(seed);
        let groups = ["", "", "GROUP_NAMES = lab\nGROUP_QUOTA_DYNAMIC_lab = 0.4\nGROUP_ACCEPT_SURPLUS = true"];
        let knobs = format!(
            "{}\nCONCURRENCY_LIMIT_DEFAULT = 4\nNEGOTIATOR_PRE_JOB_RANK = {}\nPREEMPTION_REQUIREMENTS = {}\n\
             NEGOTIATOR_CONSIDER_PREEMPTION = {}\nALLOW_PSLOT_PREEMPTION = {}\nNEGOTIATOR_EXACT_SHARES = {}\n",
            random.pick(&groups),
            random.negotiator_rank(),
            random.preemption_requirements(),
            random.chance(0.7),
            random.chance(0.3),
            seed % 4 == 3,
        );
        let mut slots = Vec::new();
        for zone in 0..ZONES.len() {
            slots.extend(random.slots().into_iter().map(|each| (zone, each)));
        }
        Self { knobs, slots, queues: USERS.map(|user| (user.to_owned(), random.requests())).into() }
    }

    /// The pool with these names for the zones. Those without a name are left out.
    fn pool(&self, knobs: &str, names: [Option<&str>; 3]) -> Pool {
        let mut pool = Pool::new(&format!("{}{knobs}", self.knobs));
        for (zone, PoolSlot { slot, claims }) in &self.slots {
            let Some(name) = names[*zone] else { continue };
            let mut ad = slot.ad().clone();
            ad.extend([Attribute::new("Zone", name), Attribute::new("ZoneNumber", *zone as i64)]);
            pool.slots.push(PoolSlot { slot: Arc::new(Slot::new(ad).unwrap()), claims: claims.clone() });
        }
        pool.queues.clone_from(&self.queues);
        pool
    }

    fn divided(&self) -> Pool {
        self.pool("NEGOTIATOR_SUBPOOL = Zone", ZONES.map(Some))
    }
}

fn matches(recorded: &Recorded) -> Vec<(i64, String)> {
    let pairs = recorded.matches.iter().map(|(_, request, made)| (request.cluster, made.slot.name().to_owned()));
    let mut pairs: Vec<_> = pairs.collect();
    pairs.sort();
    pairs
}

/// `check` returns how many things it checked, and there must be plenty.
fn for_random_pools(check: impl Fn(Drawn) -> usize) {
    let checked: usize = (0..SEEDS).map(|seed| check(Drawn::new(seed))).sum();
    assert!(checked > 50, "only {checked} were checked");
}

#[test]
fn one_subpool_changes_nothing() {
    for_random_pools(|drawn| {
        let plain = drawn.pool("", ZONES.map(Some)).cycle();
        for knobs in
            ["NEGOTIATOR_SUBPOOL = \"all\"", "NEGOTIATOR_SUBPOOL = 1\nNEGOTIATOR_SUBPOOL_ACCOUNTING = separate"]
        {
            let one = drawn.pool(knobs, ZONES.map(Some)).cycle();
            assert_eq!(one.slots(), plain.slots());
            assert_eq!(one.rejections, plain.rejections);
        }
        plain.matches.len()
    });
}

#[test]
fn with_separate_accounts_each_subpool_decides_as_a_negotiator_of_its_own() {
    for_random_pools(|mut drawn| {
        // A job that is matched with an offline slot is offered again to a negotiator of its own, but not here.
        drawn.slots.retain(|(_, each)| !each.slot.is_offline());
        for request in drawn.queues.iter_mut().flat_map(|(_, requests)| requests) {
            let own = request.ad.get("Requirements").unwrap().expr().to_string();
            request
                .ad
                .extend(ad([format!("Requirements = ZoneNumber == {} && {own}", request.cluster % 3)]).iter().cloned());
            request.ad.remove("ConcurrencyLimits");
        }
        let together =
            drawn.pool("NEGOTIATOR_SUBPOOL = Zone\nNEGOTIATOR_SUBPOOL_ACCOUNTING = separate", ZONES.map(Some));
        let only = |zone: usize| [0, 1, 2].map(|each| (each == zone).then_some(ZONES[each]));
        let mut apart: Vec<_> = (0..3).flat_map(|zone| matches(&drawn.pool("", only(zone)).cycle())).collect();
        apart.sort();
        assert_eq!(matches(&{ together }.cycle()), apart);
        apart.len()
    });
}

#[test]
fn renaming_the_subpools_changes_no_match() {
    for_random_pools(|drawn| {
        let mut original = drawn.divided();
        let mut renamed = drawn.pool("NEGOTIATOR_SUBPOOL = Zone", ["blue", "default", "Zebra"].map(Some));
        let mut checked = 0;
        for _ in 0..2 {
            let expected = matches(&original.cycle());
            assert_eq!(matches(&renamed.cycle()), expected);
            checked += expected.len();
        }
        checked
    });
}

#[test]
fn concurrency_limits_hold_across_subpools() {
    for_random_pools(|drawn| {
        let mut pool = drawn.divided();
        let recorded = pool.cycle();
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
fn a_request_has_no_more_matches_than_jobs_and_one_rejection_at_most() {
    for_random_pools(|drawn| {
        let recorded = drawn.divided().cycle();
        for request in drawn.queues.iter().flat_map(|(_, requests)| requests) {
            let matched = recorded.matches.iter().filter(|(_, each, _)| each.cluster == request.cluster).count() as i64;
            let rejected = recorded.rejected.iter().filter(|each| **each == request.cluster).count() as i64;
            assert!(
                rejected <= 1 && matched + rejected <= request.count,
                "{matched} and {rejected} of {}",
                request.count
            );
        }
        recorded.rejected.len()
    });
}

#[test]
fn no_match_is_found_only_if_no_subpool_has_a_free_slot_that_fits() {
    for_random_pools(|mut drawn| {
        // With preemption on, a submitter that has used up its share is told the same.
        drawn.knobs += "NEGOTIATOR_CONSIDER_PREEMPTION = false\n";
        let mut pool = drawn.divided();
        let recorded = pool.cycle();
        let taken: HashSet<&str> = recorded.slots().into_iter().collect();
        let reads_usage = |ad: &Ad| ad.iter().any(|each| each.expr().to_string().contains("ResourcesInUse"));
        let is_left = |slot: &Slot| !slot.is_claimed() && !taken.contains(slot.name()) && !reads_usage(slot.ad());
        let rejected = recorded.rejected.iter().zip(&recorded.rejections).filter(|(_, it)| *it == "no match found");
        let rejected: HashSet<i64> = rejected.map(|(cluster, _)| *cluster).collect();
        let mut requests: Vec<Request> = drawn.queues.iter().flat_map(|(_, requests)| requests.clone()).collect();
        requests.retain(|request| rejected.contains(&request.cluster) && !reads_usage(&request.ad));

        let mut undivided = Pool::new("");
        undivided.slots = pool.slots.iter().filter(|each| is_left(&each.slot)).cloned().collect();
        undivided.queues = vec![("ann@pool".into(), requests.clone())];
        assert_eq!(matches(&undivided.cycle()), []);
        requests.len()
    });
}
