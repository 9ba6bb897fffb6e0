//! Which policies the index evaluates itself, and what is said of the others.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::*;
use crate::pool::{Claims, Slot};
use crate::random_pools::ad;

const SLOTS: usize = 400;
const REQUESTS: usize = 12;

/// A machine with a GPU, behind one of four switches.
fn slot(number: usize, more: &str) -> PoolSlot {
    let usual = format!(
        "Name = \"slot{number}\"\nMyAddress = \"<127.0.0.1:1>\"\nStartdIpAddr = \"<127.0.0.1:1>\"\nCpus = 1\n\
         Requirements = Start && TARGET.RequestCpus <= Cpus\nStart = true\nRank = 0\nCurrentRank = 0\n\
         Switch = \"sw{}\"\nAvailableGPUs = {{ GPUs_{number} }}\nGPUs_{number} = [ Id = {number}; Capability = 7.0 ]",
        number % 4
    );
    let claims = Claims::new((0..100).map(|claim| ClaimId::new(format!("{number}#{claim}"))).collect(), Vec::new());
    let slot = Slot::new(ad(usual.lines().chain(more.lines()))).unwrap();
    PoolSlot { slot: Arc::new(slot), claims: Some(Arc::new(claims)) }
}

#[derive(Default)]
struct Pool {
    settings: Settings,
    kept: KeptIndex,
    slots: Vec<PoolSlot>,
}

/// What one cycle did.
struct Played {
    matched: Vec<String>,
    slow: Vec<String>,
}

impl Pool {
    fn of(slots: usize, more: &str) -> Self {
        let mut pool = Self { slots: (0..slots).map(|number| slot(number, more)).collect(), ..Self::default() };
        pool.settings.consider_preemption = true;
        pool.settings.limit_maxima.default = 1.0;
        pool
    }

    fn with_preemption_requirements(mut self, text: &str) -> Self {
        self.settings.preemption_requirements = Some(text.parse().unwrap());
        self
    }

    /// One cycle with this many requests of one job each.
    fn play(&mut self, requests: usize, job: &str) -> Played {
        let expressions = ExpressionSettings::default();
        let held = Held::default();
        let cx = &Environment::new(NOW, &expressions, Some(&held));
        let listed = list(&self.slots, 1, &self.kept, cx);
        let kept = std::mem::take(&mut self.kept);
        let mut matcher = Matcher::new(&self.settings, listed, LimitCounts::default(), cx).resume(kept, cx);
        let requester = Requester { submitter: "ann", schedd: "schedd", families: IpFamilies::of("<127.0.0.1:1>") };
        let mut matched = Vec::new();
        for _ in 0..requests {
            let usual = ["Requirements = true", "RequestCpus = 1", "Rank = 0"];
            let request = matcher.prepare(requester, ad(usual.into_iter().chain(job.lines())), cx);
            if let Ok(choice) = matcher.choose(&mut None, &request, &TurnLimits::UNLIMITED, cx) {
                let made = matcher.draft(&choice, &request, cx).unwrap();
                matched.push(made.slot.name().to_owned());
                matcher.commit(choice, made.ad, cx);
            }
        }
        let worded = |(slow, _): (SlowClause, usize)| format!("{}: {}: {}", slow.submitter, slow.source, slow.clause);
        let slow = matcher.slow_clauses().into_iter().map(worded).collect();
        self.kept = matcher.finish().1;
        Played { matched, slow }
    }
}

const CLAIMED: &str = "State = \"Claimed\"\nRemoteUser = \"lab.bob\"";

#[test]
fn ordinary_policies_do_not_fall_to_the_plain_evaluator() {
    let free = || Pool::of(SLOTS, "");
    let claimed = || Pool::of(SLOTS, CLAIMED);
    let gpus = "RequireGPUs = Capability >= Least\nLeast = 8";
    let cases = [
        (free(), format!("Requirements = countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) >= 1\n{gpus}"), 0),
        (free(), "Rank = max(evalInEachContext(Capability + 0, TARGET.AvailableGPUs))".into(), REQUESTS),
        (free(), "ConcurrencyLimits = strcat(\"net_\", TARGET.Switch)".into(), 4),
        (free(), "RequestCpus = ifThenElse(TARGET.Switch == \"sw0\", 2, 3)".into(), 0),
        (free(), "Rank = random(1000)".into(), REQUESTS),
        (claimed().with_preemption_requirements("RemoteGroupResourcesInUse > 1"), String::new(), 0),
    ];
    for (mut pool, job, matches) in cases {
        let played = pool.play(REQUESTS, &job);
        assert_eq!((played.matched.len(), played.slow), (matches, Vec::new()), "{job}");
    }
}

#[test]
fn a_clause_that_dominates_a_cycle_is_named_with_its_submitter() {
    let free = || Pool::of(SLOTS, "");
    let cases = [
        (free(), "Requirements = Cpus > 0 && eval(Switch) > 1", "the job's Requirements: eval(Switch) > 1"),
        (free(), "Rank = eval(\"Cpus\")", "the job's Rank: eval(\"Cpus\")"),
        (free(), "ConcurrencyLimits = eval(\"Switch\")", "the job's ConcurrencyLimits: eval(\"Switch\")"),
        (
            Pool::of(SLOTS, "Start = Cpus > 0 && eval(TARGET.Wish)"),
            "Wish = \"false\"",
            "the slot's Requirements: eval(TARGET.Wish)",
        ),
        (
            Pool::of(SLOTS, CLAIMED).with_preemption_requirements("eval(TARGET.Wish)"),
            "Wish = \"false\"",
            "PREEMPTION_REQUIREMENTS: eval(TARGET.Wish)",
        ),
    ];
    for (mut pool, job, named) in cases {
        assert_eq!(pool.play(REQUESTS, job).slow, [format!("ann: {named}")]);
        assert_eq!(pool.play(1, job).slow, [""; 0], "one request does not dominate");
    }
}

#[test]
fn a_random_rank_differs_between_slots_and_cycles() {
    fastrand::seed(1);
    for (rank, job) in [("random(1000)", ""), ("0", "Rank = random()")] {
        let mut pool = Pool::of(100, "");
        pool.settings.post_job_rank = Some(rank.parse().unwrap());
        let firsts: BTreeSet<String> = (0..10).map(|_| pool.play(REQUESTS, job).matched.remove(0)).collect();
        assert!(firsts.len() >= 7, "{firsts:?}");
    }
}

#[test]
fn a_random_rank_spreads_jobs_over_slots_that_stay_on_the_list() {
    fastrand::seed(1);
    let policy =
        "PartitionableSlot = true\nMachineResources = \"Cpus\"\nCpus = 100\nConsumptionCpus = 1\nSlotWeight = Cpus";
    let mut pool = Pool::of(10, policy);
    pool.settings.pre_job_rank = Some("random()".parse().unwrap());
    let matched = pool.play(200, "").matched;
    let repeats = matched.windows(2).filter(|pair| pair[0] == pair[1]).count();
    // One in ten is to be expected. With numbers that were drawn once, most would be repeats.
    assert!(matched.len() == 200 && repeats < 40, "{repeats}");
}
