//! Each promise holds on random pools with the knob on, and is broken on some of the same pools with it off.

use fastrand::Rng;

use super::*;

const GROUPS: [&str; 5] = ["p", "p.x", "p.y", "p.y.z", "q"];
const QUEUES: [&str; 9] =
    ["p.x.a@x", "p.x.a@x#2", "p.x.b@x", "p.y.c@x", "p.y.z.d@x", "p.e@x", "q.f@x", "q.f@x#2", "g@x"];

/// `promise` runs one seed's pool, and says what went wrong.
fn holds_only_with_the_knob(seeds: u64, promise: impl Fn(&mut Rng, bool) -> Option<String>) {
    for seed in 0..std::env::var("PROPERTY_CASES").map_or(seeds, |cases| cases.parse().unwrap()) {
        assert_eq!(promise(&mut Rng::with_seed(seed), true), None, "seed {seed}");
    }
    let mut broken = (0..seeds).filter_map(|seed| promise(&mut Rng::with_seed(seed), false));
    assert!(broken.nth(4).is_some(), "stock's arithmetic keeps this promise too");
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn random_configuration(random: &mut Rng) -> String {
    let mut lines = vec![
        format!("NEGOTIATOR_CONSIDER_PREEMPTION = {}; PREEMPTION_REQUIREMENTS = {}", random.bool(), random.bool()),
        format!("NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION = {}", random.bool()),
        format!("NEGOTIATOR_IGNORE_USER_PRIORITIES = {}", random.u8(..10) == 0),
        format!("GROUP_QUOTA_ROUND_ROBIN_RATE = {}", pick(random, &["1e100", "1e100", "2"])),
    ];
    if random.u8(..4) > 0 {
        lines.push(format!("GROUP_NAMES = {}", GROUPS.join(",")));
    }
    for group in GROUPS {
        lines.push(match random.bool() {
            true => format!("GROUP_QUOTA_{group} = {}", random.u8(..25)),
            false => format!("GROUP_QUOTA_DYNAMIC_{group} = {:.2}", random.f64() * 0.7),
        });
        lines.push(format!("GROUP_ACCEPT_SURPLUS_{group} = {}", random.bool()));
        lines.push(format!("GROUP_AUTOREGROUP_{group} = {}", random.u8(..12) == 0));
    }
    lines.join(";")
}

/// Slots of every kind, weight and site, some of them held; and queues of mixed jobs, with ceilings and floors.
fn random_pool(random: &mut Rng, exact: bool) -> Pool {
    let mut pool = pool(&random_configuration(random), exact);
    for _ in 0..random.usize(3..25) {
        let kind = match random.u8(..8) {
            0 => PARTITIONABLE.to_owned(),
            1 => format!("{PARTITIONABLE}; {CONSUMING}"),
            2 | 3 => format!("{}; Rank = {}", claimed_by(owner(pick(random, &QUEUES))), random.u8(..4) / 3),
            _ => String::new(),
        };
        pool = pool.add_slots(1, pick(random, &[1, 1, 1, 2, 4, 8]), &format!("Site = {}; {kind}", random.u8(..3)));
    }
    for queue in QUEUES {
        for _ in 0..random.u8(..3) {
            let (cpus, shunned) = (pick(random, &[1, 1, 2, 4]), random.u8(..6));
            let job = format!("RequestCpus = {cpus}; Shuns = {shunned}; Requirements = TARGET.Site != Shuns");
            pool = pool.add_jobs(queue, pick(random, &[1, 3, 30]), &job);
        }
        pool = pool.account(owner(queue), Field::PriorityFactor, pick(random, &[1e3, 1e3, 3e3, 1e4, 1e10]));
        pool = pool.account(owner(queue), Field::Ceiling, pick(random, &[-1.0, -1.0, -1.0, 0.0, 3.0, 9.0]));
        pool = pool.account(owner(queue), Field::Floor, pick(random, &[0.0, 0.0, 0.0, 0.0, 5.0]));
    }
    pool
}

/// A ceiling or a strict quota: the names that it covers, and its amount.
struct Bound {
    prefix: String,
    amount: f64,
}

/// After a cycle, which works out the quotas. Autoregroup lets a queue pass them.
fn bounds(pool: &Pool, queue: &str) -> Vec<Bound> {
    let (accountant, name) = (pool.accountant.lock().unwrap(), owner(queue));
    let ceiling = accountant.record(name).and_then(|record| record.ceiling());
    let tree = &accountant.settings().groups;
    let quotas = tree.iter().zip(accountant.groups()).filter(|(group, _)| !group.accept_surplus);
    let quotas =
        quotas.map(|(group, status)| Bound { prefix: format!("{}.", group.name), amount: status.subtree_quota });
    let applies = |bound: &Bound| name.starts_with(&bound.prefix) && !tree.get(tree.group_of(name)).autoregroup;
    let own = ceiling.map(|ceiling| Bound { prefix: name.to_owned(), amount: ceiling as f64 });
    quotas.filter(applies).chain(own).collect()
}

/// The cores that a slot still offers after the cycle.
fn cpus_left(slot: &Slot, recorded: &Recorded) -> f64 {
    let mut matches = recorded.matches.iter().filter(|(.., made)| made.slot.name() == slot.name());
    match slot.ad().contains("ConsumptionCpus") {
        true => cpus(slot.ad()) - matches.map(|(_, request, _)| cpus_asked(request)).sum::<f64>(),
        false if slot.is_claimed() || matches.next().is_some() => 0.0,
        false => cpus(slot.ad()),
    }
}

/// What counts against a bound until the next cycle: a victim keeps its slot, unless the winner is of the same group.
fn counted(pool: &Pool, recorded: &Recorded, prefix: &str) -> f64 {
    let won =
        recorded.matches.iter().filter(|(queue, _, made)| queue.starts_with(prefix) && !is_held_by(&made.slot, prefix));
    let own =
        recorded.matches.iter().filter(|(queue, _, made)| owner(queue) == prefix && is_held_by(&made.slot, prefix));
    pool.held_before(prefix) + won.chain(own).map(|(_, request, made)| cpus_won(request, made)).sum::<f64>()
}

#[test]
fn no_slot_stays_idle_while_a_job_that_fits_may_have_it() {
    holds_only_with_the_knob(150, |random, exact| {
        let mut pool = random_pool(random, exact);
        let recorded = pool.deal_at(NOW);
        for (queue, requests) in &recorded.queues {
            let room = |bound: &Bound| bound.amount.floor() - counted(&pool, &recorded, &bound.prefix);
            let room = bounds(&pool, queue).iter().map(room).fold(f64::MAX, f64::min);
            for request in requests.iter().filter(|request| request.count > 0) {
                let is_usable = |slot: &&Slot| {
                    let cost = if slot.is_partitionable() { cpus_asked(request) } else { cpus(slot.ad()) };
                    slot.ad().integer("Site") != request.ad.integer("Shuns")
                        && cpus_asked(request) <= cpus_left(slot, &recorded)
                        && cost <= room
                };
                if let Some(slot) = pool.slots.iter().map(|each| &*each.slot).find(is_usable) {
                    return Some(format!("cluster {} of {queue} may have {}", request.cluster, slot.name()));
                }
            }
        }
        None
    });
}

#[test]
fn no_match_passes_a_ceiling_or_a_strict_quota() {
    holds_only_with_the_knob(150, |random, exact| {
        let mut pool = random_pool(random, exact);
        let mut recorded = pool.deal_at(NOW);
        let is_regrouped = |made: &Match| made.ad.string("RemoteNegotiatingGroup").is_some_and(|it| it == "<none>");
        let all = std::mem::take(&mut recorded.matches);
        for Bound { prefix, amount } in QUEUES.iter().flat_map(|queue| bounds(&pool, queue)) {
            let counts = |(.., made): &&(String, Request, Match)| prefix.contains('@') || !is_regrouped(made);
            recorded.matches = all.iter().filter(counts).cloned().collect();
            let held = pool.held_after(&recorded, &prefix);
            if held > pool.held_before(&prefix) && held > (amount - 1e-6).ceil() {
                return Some(format!("{prefix} holds {held} of {amount}"));
            }
        }
        None
    });
}

/// Free slots of one kind, and the most that one match of a one-core job takes of them.
fn add_alike_slots(pool: Pool, random: &mut Rng, cores: usize) -> (Pool, f64) {
    match random.u8(..4) {
        0 => (pool.add_slots(cores, 1, ""), 1.0),
        1 => (pool.add_slots(cores / 4, 4, ""), 4.0),
        2 => (pool.add_slots(cores / 4, 4, PARTITIONABLE), 4.0),
        _ => (pool.add_slots(cores / 8, 8, &format!("{PARTITIONABLE}; {CONSUMING}")), 1.0),
    }
}

#[test]
fn a_floor_is_reached_and_not_passed() {
    holds_only_with_the_knob(60, |random, exact| {
        let groups = "GROUP_NAMES = p, p.x, q; GROUP_ACCEPT_SURPLUS = true; GROUP_QUOTA_q = 40; GROUP_QUOTA_p = 1";
        let configuration =
            format!("{}; NEGOTIATOR_CONSIDER_PREEMPTION = {}", pick(random, &["", groups]), random.bool());
        let (pool, grain) = add_alike_slots(pool(&configuration, exact), random, 40);
        let (floor, held) = (random.usize(3..12), random.usize(..3));
        let pool = pool.add_slots(held, 1, &claimed_by("p.x.a@x")).add_jobs("q.f@x", 60, "").add_jobs("q.g@x", 60, "");
        let pool = pool.add_jobs("p.x.a@x", pick(random, &[1, 30]), "").add_jobs("p.x.a@x#2", 30, "");
        let mut pool =
            pool.account("p.x.a@x", Field::Floor, floor as f64).account("p.x.a@x", Field::PriorityFactor, 1e6);
        let recorded = pool.deal_at(NOW);
        let above = pool.held_after(&recorded, "p.x.a@x") - floor as f64;
        let grain = if pool.slots[0].slot.is_partitionable() { 1.0 } else { grain };
        (!(0.0..grain).contains(&above)).then(|| format!("it ends {above} above its floor of {floor}"))
    });
}

#[test]
fn equal_siblings_end_within_one_slot_of_each_other() {
    holds_only_with_the_knob(80, |random, exact| {
        let siblings = &["p.s", "p.t", "p.u", "p.v"][..random.usize(2..5)];
        let quota = pick(random, &["GROUP_QUOTA_@ = 5", "GROUP_QUOTA_@ = 60", "GROUP_QUOTA_DYNAMIC_@ = 0.23"]);
        let (surplus, preempts) = (random.bool(), random.u8(..4) == 0);
        let each =
            siblings.iter().map(|name| format!("{quota}; GROUP_ACCEPT_SURPLUS_@ = {surplus};").replace('@', name));
        let configuration = format!(
            "GROUP_NAMES = p, {}; GROUP_QUOTA_p = {}; GROUP_ACCEPT_SURPLUS_p = {}; PREEMPTION_REQUIREMENTS = {};\
             GROUP_AUTOREGROUP_p = {}; {}",
            siblings.join(","),
            random.u8(8..50),
            random.bool(),
            "RemoteUser == \"other@x\"",
            random.bool(),
            each.collect::<String>()
        );
        let (empty, cores) = (pool(&configuration, exact), random.usize(8..48));
        let (mut pool, grain) = match preempts {
            true => (empty.add_slots(cores, 1, &claimed_by("other@x")), 1.0),
            false => add_alike_slots(empty, random, cores),
        };
        for sibling in siblings {
            for queue in &["a@x", "a@x#2", "b@x", "c@x"][..random.usize(1..5)] {
                pool = pool.add_jobs(&format!("{sibling}.{queue}"), 60, "");
            }
        }
        let recorded = pool.deal_at(NOW);
        let held: Vec<f64> = siblings.iter().map(|name| pool.held_after(&recorded, name)).collect();
        let spread = held.iter().copied().fold(0.0, f64::max) - held.iter().copied().fold(f64::MAX, f64::min);
        (spread > grain).then(|| format!("they hold {held:?}"))
    });
}
