//! Over many cycles, groups have their fractions of a slot in turn.

use fastrand::Rng;

use super::*;
use engine::fairshare::{Header, Journal};

const CYCLES: i64 = 300;

/// Each group's average number of slots. Each has one queue, whose jobs last so many cycles of a minute.
fn averages(configuration: &str, exact: bool, (slots, cpus): (usize, u32), groups: &[(f64, i64)]) -> Vec<f64> {
    let names: Vec<String> = (0..groups.len()).map(|number| format!("g{number}")).collect();
    let quota =
        |(name, (slots, _)): (&String, &(f64, i64))| format!("GROUP_QUOTA_{name} = {};", slots * f64::from(cpus));
    let quotas: String = names.iter().zip(groups).map(quota).collect();
    let mut pool = pool(&format!("GROUP_NAMES = {}; {quotas} {configuration}", names.join(",")), exact);
    pool = names.iter().fold(pool, |pool, name| pool.add_jobs(&format!("{name}.a@x"), 30, ""));
    let (mut running, mut sums) = (Vec::<(usize, i64)>::new(), vec![0.0; groups.len()]);
    for cycle in 0..CYCLES {
        running.retain(|(_, end)| *end > cycle);
        pool.slots.clear();
        pool = pool.add_slots(slots - running.len(), cpus, "");
        pool = running
            .iter()
            .fold(pool, |pool, (group, _)| pool.add_slots(1, cpus, &claimed_by(&format!("g{group}.a@x"))));
        for (queue, ..) in pool.deal_at(NOW + 60 * cycle).matches {
            let group = pool.queues.iter().position(|(name, _)| *name == queue).unwrap();
            running.push((group, cycle + groups[group].1));
        }
        running.iter().for_each(|(group, _)| sums[*group] += 1.0 / CYCLES as f64);
    }
    sums
}

#[test]
fn a_group_whose_quota_is_below_one_slot_has_its_turn_in_proportion() {
    for seed in 0..6 {
        let random = &mut Rng::with_seed(seed);
        let (small, other) = (f64::from(random.u8(2..8)) / 10.0, f64::from(random.u8(2..8)) / 10.0);
        let groups = [small, other, 4.0 - small - other].map(|quota| (quota, random.i64(1..5)));
        let (surplus, cpus) = [(false, 1), (true, 1), (true, 4)][seed as usize % 3];
        let configuration = format!("GROUP_ACCEPT_SURPLUS = {surplus}; NEGOTIATOR_CONSIDER_PREEMPTION = {}", seed < 3);
        let is_fair = |exact| {
            let held = averages(&configuration, exact, (4, cpus), &groups);
            println!("seed {seed}, exact {exact}: {held:?} of {groups:?}");
            held.iter().zip(groups).all(|(held, (quota, _))| (held - quota).abs() < 0.05)
        };
        assert_eq!([false, true].map(is_fair), [false, true], "seed {seed}");
    }
}

#[test]
fn alone_in_an_empty_pool_it_keeps_to_its_strict_quota_on_average() {
    let held = averages("PRIORITY_HALFLIFE = 900", true, (4, 1), &[(0.4, 1)])[0];
    assert!((held - 0.4).abs() < 0.07, "{held}");
}

#[test]
fn whose_turn_it_is_survives_a_restart() {
    let new = || {
        let pool = pool("GROUP_NAMES = f, g; GROUP_QUOTA_f = 0.5; GROUP_QUOTA_g = 0.5", true).add_slots(1, 1, "");
        pool.add_jobs("f.a@x", 1, "").add_jobs("g.b@x", 1, "")
    };
    let (mut first, mut second) = (new(), new());
    assert_eq!(first.counts(), [1, 0]);
    let file = first.accountant.lock().unwrap().take_snapshot(Header { sequence: 1, created_at: NOW });
    let journal = Journal::read(file.as_bytes()).unwrap();
    second.accountant = Mutex::new(Accountant::restore(second.settings.fairshare.clone(), journal));
    assert_eq!(second.counts(), [0, 1]);
}
