//! A cycle every second, in a pool whose claims are late, refused and dropped.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;

use super::schedd::{Heard, OFFLINE};
use super::stage::Stage;
use super::world::{LICENCE, World};
use super::{fault, locked, variable};
use crate::daemon::schedule::CycleKind;
use engine::fairshare::Field;
use sys::time::simulated;

const LICENCES: usize = 3;
const CEILING: usize = 4;
const QUOTA_OF_A: usize = 5;
/// In seconds, which is within the default timeout.
const LATEST_CLAIM: u64 = 12;

/// Under stock's arithmetic one match may pass a ceiling or a quota at any pace, so only exact shares promise those.
const EXACT: &str = "NEGOTIATOR_EXACT_SHARES = true\nGROUP_NAMES = a b\nGROUP_QUOTA_a = 5\nGROUP_QUOTA_b = 50";

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Accepted,
    /// The startd answers no, and makes a new claim id.
    Refused,
    /// The schedd never asks the startd.
    Dropped,
}

/// A match that its schedd has yet to act on.
struct OnItsWay {
    heard: Heard,
    schedd: usize,
    fate: Fate,
    due: u64,
}

/// Returns the number of matches, or the first promise that is broken.
fn live(seed: u64, knobs: &str, seconds: u64) -> Result<usize, String> {
    let knobs = format!("NEGOTIATOR_PENDING_MATCH_TIMEOUT = 15\n{LICENCE}_LIMIT = {LICENCES}\n{knobs}");
    Stage::run(seed, &knobs, |stage, rng| {
        stage.world.claims_at_once = false;
        let mut on_their_way: Vec<OnItsWay> = Vec::new();
        let mut used_ids = BTreeSet::new();
        let mut matches = 0;
        for second in 0..seconds {
            if second % 4 == 0 {
                stage.world.step();
            }
            for user in &stage.world.users {
                stage.file().lock().set(user, Field::Ceiling, CEILING as f64);
            }
            if rng.u8(..30) == 0 {
                stage.file().save();
                stage.restart();
            }
            stage.advertise();
            let kind = if second % 60 == 0 { CycleKind::Regular } else { CycleKind::Extra };
            for (schedd, all_heard) in stage.cycle_of(kind).heard.into_iter().enumerate() {
                for heard in all_heard.into_iter().filter(|heard| heard.claim != OFFLINE) {
                    if used_ids.contains(&heard.claim) {
                        return Err(format!("second {second}: a claim id in use was sent again for {}", heard.slot));
                    }
                    let fate = fate(rng);
                    used_ids.extend((fate == Fate::Accepted).then(|| heard.claim.clone()));
                    on_their_way.push(OnItsWay { heard, schedd, fate, due: second + rng.u64(..=LATEST_CLAIM) });
                    matches += 1;
                }
            }
            for arrived in on_their_way.extract_if(.., |each| each.due <= second) {
                arrived.happen(&mut stage.world);
            }
            check_limits(stage).map_err(|complaint| format!("second {second}: {complaint}"))?;
            simulated::block_on(fault::sleep(Duration::from_secs(1)));
        }
        Ok(matches)
    })
}

fn fate(rng: &mut Rng) -> Fate {
    match rng.u8(..10) {
        0 => Fate::Refused,
        1 => Fate::Dropped,
        _ => Fate::Accepted,
    }
}

impl OnItsWay {
    fn happen(self, world: &mut World) {
        match self.fate {
            Fate::Accepted => return world.claim(&self.heard),
            Fate::Refused => world.refuse(&self.heard),
            Fate::Dropped => {}
        }
        let queues = &mut locked(&world.schedds[self.schedd].state).queues;
        let mut clusters = queues.get_mut(&self.heard.user).into_iter().flatten();
        if let Some(cluster) = clusters.find(|cluster| Some(cluster.id) == self.heard.cluster) {
            cluster.jobs += 1;
        }
    }
}

/// By what the startds hold, whatever the collector shows.
fn check_limits(stage: &Stage) -> Result<(), String> {
    let slots = stage.world.slots();
    let held_by = |prefix: &str| -> Vec<usize> {
        let theirs = slots.iter().filter(|slot| slot.user.as_ref().is_some_and(|user| user.starts_with(prefix)));
        theirs.filter_map(|slot| slot.weight).collect()
    };
    let at_most = |what: &str, held: usize, most: usize| {
        if held > most { Err(format!("{what} is {most}, and {held} are held")) } else { Ok(()) }
    };
    at_most("the concurrency limit", held_by("b.").len(), LICENCES)?;
    if stage.settings.cycle.fairshare.exact_shares {
        at_most("the quota", held_by("a.").iter().sum(), QUOTA_OF_A)?;
        for user in &stage.world.users {
            at_most("the ceiling", held_by(user).iter().sum(), CEILING)?;
        }
    }
    Ok(())
}

#[test]
fn no_limit_is_passed_and_no_claim_id_in_use_is_sent_again() {
    let seeds = variable("SIMULATION_SEED").map_or(1..=variable("SIMULATION_SEEDS").unwrap_or(1), |seed| seed..=seed);
    let seconds = variable("SIMULATION_SECONDS").unwrap_or(300);
    for seed in seeds {
        for knobs in ["", EXACT] {
            let matches =
                live(seed, knobs, seconds).unwrap_or_else(|broken| panic!("SIMULATION_SEED={seed}, {broken}"));
            assert!(matches as u64 > seconds / 10, "the pool hardly works: {matches} matches");
        }
    }
}

#[test]
fn those_promises_are_broken_if_matches_are_forgotten() {
    assert!(live(1, "NEGOTIATOR_PENDING_MATCH_TIMEOUT = 0", 300).is_err());
}
