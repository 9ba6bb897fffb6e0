//! What several negotiators on one host must not share.

use classad::At;
use engine::pool::{Slot, passes};

use super::files::resolved;
use crate::config::SUBSYSTEM;
use crate::config::daemon::Settings;
use crate::tools::check::Severity::{Error, Warning};
use crate::tools::check::negotiators::{Daemons, Negotiator};
use crate::tools::check::words::some_of;
use crate::tools::check::{Finding, Location};
use crate::tools::image::PoolImage;

/// Two negotiators, in the order of `DAEMON_LIST`.
struct Pair<'a> {
    negotiators: [&'a Negotiator; 2],
    settings: [&'a Settings; 2],
    daemons: &'a Daemons,
    image: &'a PoolImage,
}

pub fn findings(daemons: &Daemons, image: &PoolImage) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (place, (second, of_second)) in daemons.with_settings().enumerate() {
        let earlier = daemons.with_settings().take(place);
        let pairs: Vec<Pair<'_>> = earlier
            .map(|(first, of_first)| Pair {
                negotiators: [first, second],
                settings: [of_first, of_second],
                daemons,
                image,
            })
            .collect();
        for rule in [accounts, name, command_port, status_port, limits, slots] {
            findings.extend(pairs.iter().find_map(rule));
        }
    }
    findings
}

impl Pair<'_> {
    fn names(&self) -> String {
        format!("The negotiators {} and {}", self.negotiators[0].daemon.name, self.second())
    }

    fn second(&self) -> &str {
        &self.negotiators[1].daemon.name
    }

    /// How a knob is set for the second alone.
    fn own(&self, knob: &str) -> String {
        format!("{}.{knob}", self.settings[1].config.local_name().unwrap_or(SUBSYSTEM))
    }

    fn at(&self, knob: &str) -> Location {
        Location::of(&self.settings[1].config, knob)
    }

    /// What both have, if they have the same.
    fn shared<T: PartialEq>(&self, of: impl Fn(&Negotiator, &Settings) -> Option<T>) -> Option<T> {
        let [first, second] = [0, 1].map(|index| of(self.negotiators[index], self.settings[index]));
        first.filter(|first| Some(first) == second.as_ref())
    }

    fn sees(&self, index: usize, slot: &Slot) -> bool {
        passes(slot.ad(), self.settings[index].collector.slot_constraint.as_ref(), &At(self.image.time))
    }

    fn have_same_slots(&self) -> bool {
        self.settings[0].collector.slot_constraint == self.settings[1].collector.slot_constraint
    }
}

fn accounts(pair: &Pair<'_>) -> Option<Finding> {
    const KNOB: &str = "ACCOUNTANT_DATABASE_FILE";
    let path = pair.shared(|_, settings| Some(resolved(&settings.accountant_file.path)))?;
    let file = format!("Accountantnew.{}.log", pair.second().to_ascii_lowercase());
    Some(Finding {
        severity: Error,
        rule: "shared-accounts",
        at: pair.at(KNOB),
        problem: format!("{} have the same accountant's file, {}.", pair.names(), path.display()),
        consequence: "Whichever starts second exits.".into(),
        remedy: format!("Set {} = $(SPOOL)/{file}, and add {file} to VALID_SPOOL_FILES.", pair.own(KNOB)),
    })
}

fn name(pair: &Pair<'_>) -> Option<Finding> {
    let name =
        pair.shared(|each, settings| Some(each.daemon.options().name.unwrap_or_else(|| settings.name.clone())))?;
    Some(Finding {
        severity: Error,
        rule: "shared-name",
        at: pair.at(&format!("{}_ARGS", pair.second())),
        problem: format!("{} are both called {name}.", pair.names()),
        consequence: "The collector keeps only one ad for the two, so tools reach only one of them.".into(),
        remedy: format!("Give {} a -local-name of its own, and no -n that another has.", pair.second()),
    })
}

fn command_port(pair: &Pair<'_>) -> Option<Finding> {
    let port =
        pair.shared(|each, _| each.daemon.options().port.filter(|port| *port != 0)).map(|port| format!("-p {port}"));
    let option =
        port.or_else(|| pair.shared(|each, _| each.daemon.options().shared_port_id).map(|id| format!("-sock {id}")))?;
    let knob = format!("{}_ARGS", pair.second());
    Some(Finding {
        severity: Error,
        rule: "shared-port",
        at: pair.at(&knob),
        problem: format!("{} are both started with {option}.", pair.names()),
        consequence: "Only one of them can listen there.".into(),
        remedy: format!("Change or remove that option in {knob}."),
    })
}

fn status_port(pair: &Pair<'_>) -> Option<Finding> {
    const KNOB: &str = "NEGOTIATOR_HTTP_ADDRESS";
    let [Some(first), Some(second)] = pair.settings.map(|settings| settings.http_address.as_ref()) else { return None };
    first.overlaps(second).then(|| Finding {
        severity: Warning,
        rule: "shared-port",
        at: pair.at(KNOB),
        problem: format!("{} both serve their status page on {second}.", pair.names()),
        consequence: "Whichever starts second has no status page and no metrics.".into(),
        remedy: format!("Set {} to another port.", pair.own(KNOB)),
    })
}

/// A negotiator counts a limit's use on the slots that it fetches.
fn limits(pair: &Pair<'_>) -> Option<Finding> {
    let [first, second] = pair.settings.map(|settings| &settings.cycle.matching.limit_maxima);
    let config = &pair.settings[1].config;
    let named = second.named.iter().filter(|(name, maximum)| **maximum > 0.0 && first.of(name) > 0.0);
    let named = named.filter(|(name, _)| first.named.contains_key(*name)).map(|(name, _)| format!("{name}_LIMIT"));
    let of_sets = second.of_set.keys().filter(|set| first.of_set.contains_key(*set));
    let mut knobs: Vec<String> = named
        .filter(|knob| config.raw_default(knob).is_none())
        .chain(of_sets.map(|set| format!("CONCURRENCY_LIMIT_DEFAULT_{set}")))
        .chain((first.default > 0.0 && second.default > 0.0).then(|| "CONCURRENCY_LIMIT_DEFAULT".into()))
        .filter(|knob| config.is_set(knob))
        .map(|knob| knob.to_ascii_uppercase())
        .collect();
    // A site that gives each a value of its own has divided the limit.
    knobs.retain(|knob| pair.shared(|_, settings| settings.config.origin(knob)).is_some());
    let local_names = pair.daemons.with_settings().filter_map(|(_, settings)| settings.config.local_name());
    let prefixes: Vec<String> = local_names.chain([SUBSYSTEM]).map(|name| name.to_ascii_uppercase() + ".").collect();
    knobs.retain(|knob| !prefixes.iter().any(|prefix| knob.starts_with(prefix)));
    knobs.sort();
    let knob = knobs.first().filter(|_| !pair.have_same_slots())?;
    Some(Finding {
        severity: Warning,
        rule: "shared-limits",
        at: pair.at(knob),
        problem: format!("{} have different slots, and each applies {} in full.", pair.names(), some_of(&knobs)?),
        consequence: "Each counts only the jobs on its own slots, so together they can start twice the limit.".into(),
        remedy: format!(
            "Divide each limit: give {} its part in {}, and lower {knob} by that. Or run one negotiator with NEGOTIATOR_SUBPOOL.",
            pair.second(),
            pair.own(knob)
        ),
    })
}

fn slots(pair: &Pair<'_>) -> Option<Finding> {
    const KNOB: &str = "NEGOTIATOR_SLOT_CONSTRAINT";
    pair.shared(|_, settings| {
        Some((settings.collector.submitter_constraint.clone(), settings.cycle.significant.job_constraint.clone()))
    })?;
    pair.shared(|_, settings| settings.config.string("COLLECTOR_HOST").ok())?;
    let of_both = pair.image.slots.iter().filter(|slot| pair.sees(0, slot) && pair.sees(1, slot));
    let slots =
        if pair.have_same_slots() { "the same slots".into() } else { some_of(of_both.map(|slot| slot.name()))? };
    Some(Finding {
        severity: Warning,
        rule: "shared-slots",
        at: pair.at(KNOB),
        problem: format!("{} both offer {slots} to the same jobs.", pair.names()),
        consequence: "Both can match a slot at once. One claim then fails, and neither's shares hold.".into(),
        remedy: format!("Give each a {KNOB}, such that every slot passes only one."),
    })
}
