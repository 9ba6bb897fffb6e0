//! Knobs that the site sets for the negotiator, and that change nothing.

use super::spelling::without_prefix;
use crate::config::knobs::{self, Support};
use crate::tools::check::Severity::{Note, Warning};
use crate::tools::check::{Finding, Site};

/// Other daemons read the other knobs without effect.
const ONLY_THE_NEGOTIATORS: [&str; 4] = ["NEGOTIATOR_", "PREEMPTION_", "HFS_", "ACCOUNTANT_"];

/// As false, these ask for what happens anyway.
const OF_THE_CACHE: [&str; 3] =
    ["NEGOTIATOR_MATCHLIST_CACHING", "PREEMPTION_REQUIREMENTS_STABLE", "PREEMPTION_RANK_STABLE"];

pub fn findings(site: &Site) -> Vec<Finding> {
    [without_effect(site), overruled_knobs(site), interval(site).into_iter().collect()].concat()
}

fn without_effect(site: &Site) -> Vec<Finding> {
    let finding = |knob: &str, support: Support| {
        let Support::WithoutEffect(reason) = support else { return None };
        let origin = site.config.origin(knob).filter(|_| site.config.is_set(knob))?;
        let is_ours = ONLY_THE_NEGOTIATORS.iter().any(|start| knob.starts_with(start))
            || without_prefix(site.config, &origin.name).is_some();
        let asks_for_nothing = OF_THE_CACHE.contains(&knob) && site.config.optional_boolean(knob) == Ok(Some(false));
        (is_ours && !asks_for_nothing).then(|| Finding {
            severity: Note,
            rule: "no-effect",
            at: site.at(knob),
            problem: format!("{knob} has no effect: {reason}."),
            consequence: "The line is ignored.".into(),
            remedy: "Remove it, unless you keep it for condor_negotiator.".into(),
        })
    };
    knobs::knobs().filter_map(|(knob, support)| finding(knob, support)).collect()
}

pub(super) fn overruled(site: &Site, knob: &str, cause: &str) -> Finding {
    Finding {
        severity: Warning,
        rule: "overruled",
        at: site.at(knob),
        problem: format!("{knob} has no effect while {cause}."),
        consequence: "What it asks for does not happen.".into(),
        remedy: "Remove it, or change that other knob.".into(),
    }
}

fn overruled_knobs(site: &Site) -> Vec<Finding> {
    let config = site.config;
    let matching = &site.settings.cycle.matching;
    let fairshare = &site.settings.cycle.fairshare;
    let asks_for_something = |knob: &&str| {
        let is_false = |text: String| text.eq_ignore_ascii_case("false");
        config.is_set(knob) && !site.has_default(knob) && !config.string(knob).ok().flatten().is_some_and(is_false)
    };
    let mut findings = Vec::new();
    let mut add = |are_overruled: bool, knobs: &str, cause: &str| {
        if are_overruled {
            findings.extend(knobs.split(' ').filter(asks_for_something).map(|knob| overruled(site, knob, cause)));
        }
    };
    add(
        site.settings.cycle.with_overrides().all(|own| !own.matching.consider_preemption),
        "PREEMPTION_REQUIREMENTS PREEMPTION_RANK ALLOW_PSLOT_PREEMPTION NEGOTIATOR_CONSIDER_EARLY_PREEMPTION \
         NEGOTIATOR_CROSS_SLOT_PRIOS",
        "NEGOTIATOR_CONSIDER_PREEMPTION is false",
    );
    add(
        matching.consider_preemption && matching.ignore_job_ranks,
        "PREEMPTION_RANK",
        "NEGOTIATOR_IGNORE_JOB_RANKS is true",
    );
    add(
        site.settings.cycle.with_overrides().all(|own| !own.fairshare.groups.in_force()),
        "GROUP_ACCEPT_SURPLUS GROUP_AUTOREGROUP GROUP_SORT_EXPR GROUP_QUOTA_MAX_ALLOCATION_ROUNDS \
         GROUP_QUOTA_ROUND_ROBIN_RATE",
        "GROUP_NAMES lists no group",
    );
    add(
        fairshare.groups.in_force() && fairshare.exact_shares,
        "GROUP_QUOTA_MAX_ALLOCATION_ROUNDS",
        "NEGOTIATOR_EXACT_SHARES is true",
    );
    add(fairshare.local_domain.is_none(), "REMOTE_PRIO_FACTOR", "ACCOUNTANT_LOCAL_DOMAIN is not set");
    let newer = "NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT";
    add(config.is_set(newer), "GROUP_DYNAMIC_MACH_CONSTRAINT", &format!("{newer} is set"));
    for name in fairshare.groups.iter().map(|group| &group.name) {
        let fixed = format!("GROUP_QUOTA_{name}");
        add(config.is_set(&fixed), &format!("GROUP_QUOTA_DYNAMIC_{name}"), &format!("{fixed} is set"));
    }
    findings
}

fn interval(site: &Site) -> Option<Finding> {
    let pauses = &site.settings.pauses;
    let interval = pauses.interval.as_secs();
    let delay = pauses.in_force().cycle_delay.as_secs();
    (interval < delay && !site.config.is_set("NEGOTIATOR_CYCLE_DELAY")).then(|| Finding {
        severity: Warning,
        rule: "overruled",
        at: site.at("NEGOTIATOR_INTERVAL"),
        problem: format!("NEGOTIATOR_INTERVAL is {interval}, but NEGOTIATOR_CYCLE_DELAY has its default of {delay}."),
        consequence: format!("Cycles are at least {delay} seconds apart."),
        remedy: format!("Set NEGOTIATOR_CYCLE_DELAY = {interval}."),
    })
}
