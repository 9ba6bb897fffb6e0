//! Cycles with several subpools.

mod accounts;
mod knobs;
mod properties;
mod requests;

use std::collections::BTreeMap;

use super::*;

const BY_SITE: &str = "NEGOTIATOR_SUBPOOL = Site\n";

impl Pool {
    /// Adds `count` slots at a site, named after it.
    fn site(self, site: &str, count: usize, changes: &str) -> Self {
        let first = self.slots.len();
        let add =
            |pool: Self, number| pool.slot(&format!("slot{number}@{site}"), &format!("Site = \"{site}\"; {changes}"));
        (first..first + count).fold(self, add)
    }

    fn at(&mut self, seconds: i64) -> Recorded {
        self.cycle_by(&Stopped(NOW + seconds))
    }
}

fn held_by(user: &str) -> String {
    format!("State = \"Claimed\"; RemoteUser = \"{user}\"")
}

fn only_at(site: &str) -> String {
    format!("Requirements = Site == \"{site}\"")
}

/// The matches as `user@site=count`, sorted and joined by blanks.
fn placed(recorded: &Recorded) -> String {
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for (user, _, made) in &recorded.matches {
        let user = user.split('@').next().unwrap();
        *counts.entry(format!("{user}@{}", made.slot.name().split('@').nth(1).unwrap())).or_default() += 1;
    }
    counts.iter().map(|(key, count)| format!("{key}={count}")).collect::<Vec<_>>().join(" ")
}
