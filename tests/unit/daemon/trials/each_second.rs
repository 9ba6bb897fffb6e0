//! A cycle every second among healthy peers, in a pool whose claims are late, refused and dropped.

use std::time::Duration;

use super::claims::{Bounds, Claims};
use super::stage::Stage;
use super::{seeds, variable};
use crate::daemon::schedule::CycleKind;
use sys::time;

const QUOTAS: &str = "GROUP_NAMES = a b\nGROUP_QUOTA_a = 5\nGROUP_QUOTA_b = 50\n";

/// Returns the number of matches, or the first promise that is broken.
fn live(seed: u64, knobs: &str, seconds: u64) -> Result<usize, String> {
    Stage::run(seed, &format!("{QUOTAS}{knobs}"), |stage, rng| {
        let mut claims = Claims::default();
        for second in 0..seconds {
            if second % 4 == 0 {
                stage.world.step();
            }
            stage.set_ceilings();
            if rng.u8(..30) == 0 {
                stage.restart();
            }
            stage.advertise();
            let bounds = Bounds::of(&stage.settings, &stage.file().lock());
            let start = time::now();
            let seen = stage.cycle_of(if second % 60 == 0 { CycleKind::Regular } else { CycleKind::Extra });
            claims.take(&seen.heard, time::now(), rng);
            claims.check(&stage.world, &bounds, start).map_err(|complaint| format!("second {second}: {complaint}"))?;
            claims.arrive(time::now(), &mut stage.world);
            stage.wait(Duration::from_secs(1));
        }
        Ok(claims.fates.values().sum())
    })
}

#[test]
fn no_limit_is_passed_and_no_claim_id_in_use_is_sent_again() {
    let seconds = variable("SIMULATION_SECONDS").unwrap_or(300);
    for seed in seeds() {
        for knobs in ["", "NEGOTIATOR_EXACT_SHARES = true"] {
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

/// That knob tells the engine that cycles come at stock's pace, and these do not.
#[test]
fn stocks_arithmetic_alone_would_pass_a_ceiling_or_a_quota() {
    let broken = live(1, "NEGOTIATOR_PROMPT_CYCLES = false", 300).unwrap_err();
    assert!(broken.contains("its ceiling or quota"), "{broken}");
}
