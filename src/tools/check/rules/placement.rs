//! Traps in the choice of a slot.

use std::collections::HashSet;

use classad::{Ad, At, Expr, Name};

use crate::tools::check::Severity::{Note, Warning};
use crate::tools::check::site::{job_id, reads, uses_consumption_policy};
use crate::tools::check::words::some_of;
use crate::tools::check::{Finding, Site};
use engine::pool::Resources;
use engine::pool::Slot;

const PRE_JOB_RANK: &str = "NEGOTIATOR_PRE_JOB_RANK";

/// The default's terms, with the best fit after the job's own wish.
pub const SPLIT_RANKS_REMEDY: &str = "Set NEGOTIATOR_PRE_JOB_RANK = 10 * MY.Rank + (RemoteOwner =?= undefined) and \
                               NEGOTIATOR_POST_JOB_RANK = -100000 * Cpus - Memory.";

/// An expression is tried on every slot for no more jobs than this.
const JOBS_TRIED: usize = 20;

pub fn findings(site: &Site) -> Vec<Finding> {
    let rules = [
        cache,
        job_rank_overruled,
        rank_precision,
        offline_first,
        no_wake_timeout,
        missing_resource,
        limited_jobs,
        shutdown_missed,
        autoregroup,
        requirements_lapse,
        depth_first,
    ];
    rules.iter().filter_map(|rule| rule(site)).collect()
}

fn slots_that(site: &Site, test: impl Fn(&Slot) -> bool) -> Option<String> {
    some_of(site.slots().filter(|slot| test(slot)).map(Slot::name))
}

/// Whether the site's policy, or a slot's, reads an attribute whose name ends like this.
fn policy_reads(site: &Site, ending: &str) -> bool {
    let policy = &site.settings.cycle.matching;
    let own = [&policy.pre_job_rank, &policy.post_job_rank, &policy.preemption_requirements, &policy.preemption_rank];
    let mut kinds = HashSet::new();
    let mut slots = site.slots().filter(|slot| kinds.insert(slot.reference_signature()));
    let ends = |name: &classad::Name| name.as_str().to_ascii_lowercase().ends_with(&ending.to_ascii_lowercase());
    own.into_iter().flatten().any(|expr| reads(expr, ending)) || slots.any(|slot| slot.external_references().any(ends))
}

fn cache(site: &Site) -> Option<Finding> {
    const KNOB: &str = "NEGOTIATOR_MATCHLIST_CACHING";
    let (cause, effect) = if site.slots().filter(|slot| uses_consumption_policy(slot)).count() > 1 {
        ("slots have consumption policies", "inverts the order in which such slots are ranked")
    } else if policy_reads(site, "ResourcesInUse") {
        ("the policy reads usage", "keeps using the usage from before the cycle's matches")
    } else {
        return None;
    };
    (site.config.boolean(KNOB) == Ok(true)).then(|| Finding {
        severity: Note,
        rule: "differs-from-cache",
        at: site.at(KNOB),
        problem: format!("{KNOB} is true, and {cause}."),
        consequence: format!("condor_negotiator's cache {effect}. This negotiator has none, so its matches differ."),
        remedy: format!("Set {KNOB} = false, with which both make the same matches."),
    })
}

fn job_rank_overruled(site: &Site) -> Option<Finding> {
    let policy = &site.settings.cycle.matching;
    let pre_job_rank =
        policy.pre_job_rank.as_ref().filter(|_| site.has_default(PRE_JOB_RANK) && !policy.ignore_job_ranks)?;
    let mut texts = HashSet::new();
    let has_new_rank =
        |job: &&Ad| job.get("Rank").is_some_and(|rank| !rank.is_constant() && texts.insert(rank.text().to_vec()));
    let is_overruled = |job: &&Ad| is_rank_overruled(site, pre_job_rank, job);
    let jobs = some_of(site.image.jobs.iter().filter(has_new_rank).take(JOBS_TRIED).filter(is_overruled).map(job_id))?;
    Some(Finding {
        severity: Warning,
        rule: "job-rank-overruled",
        at: site.at(PRE_JOB_RANK),
        problem: format!("The default {PRE_JOB_RANK} prefers another slot than the Rank of these jobs does: {jobs}."),
        consequence:
            "The pre-job rank counts first, so a job's Rank decides only among slots with equal Cpus and Memory.".into(),
        remedy: SPLIT_RANKS_REMEDY.into(),
    })
}

/// Whether the free slot that would be chosen is not the one that the job ranks highest.
fn is_rank_overruled(site: &Site, pre_job_rank: &Expr, job: &Ad) -> bool {
    /// In the order in which they count. Any number beats none.
    #[derive(PartialEq, PartialOrd)]
    struct Ranks {
        pre_job: Option<f32>,
        job: f64,
    }
    let context = site.context();
    let ranks_of = |slot: &Slot| Ranks {
        pre_job: site.evaluate(pre_job_rank, slot.ad(), job).as_number().map(|rank| rank as f32),
        job: job.evaluate("Rank", Some(slot.ad()), &context).as_number().unwrap_or(0.0),
    };
    let all: Vec<Ranks> = site.free_slots().map(|(slot, _)| ranks_of(slot)).collect();
    let chosen = all.iter().reduce(|best, next| if next > best { next } else { best });
    chosen.is_some_and(|chosen| all.iter().any(|other| other.job > chosen.job))
}

/// Above 2^24, a 32-bit real has no room for every whole number.
fn rank_precision(site: &Site) -> Option<Finding> {
    let context = site.context();
    let is_high = |slot: &&Slot| {
        let rank = |job| slot.ad().evaluate("Rank", job, &context).as_number().is_some_and(|rank| rank >= 2.0);
        rank(None) || site.image.jobs.iter().take(JOBS_TRIED).any(|job| rank(Some(job)))
    };
    let free = site.free_slots().map(|(slot, _)| slot).filter(|_| site.has_default(PRE_JOB_RANK));
    let high: Vec<&Slot> = free.filter(is_high).collect();
    let sizes: HashSet<_> = high.iter().map(|slot| slot.ad().integer("Memory")).collect();
    let slots = some_of(high.iter().map(|slot| slot.name())).filter(|_| sizes.len() > 1)?;
    Some(Finding {
        severity: Note,
        rule: "rank-precision",
        at: site.at(PRE_JOB_RANK),
        problem: format!("{PRE_JOB_RANK} has its default, and these slots have a Rank of 2 or more: {slots}."),
        consequence: "The rank is rounded to a 32-bit number, so slots that differ only a little in Memory tie.".into(),
        remedy: SPLIT_RANKS_REMEDY.into(),
    })
}

fn offline_first(site: &Site) -> Option<Finding> {
    const KNOB: &str = "NEGOTIATOR_PREFER_ONLINE";
    let slots = slots_that(site, Slot::is_offline)?;
    let ignores_offline =
        site.settings.cycle.matching.pre_job_rank.as_ref().is_some_and(|rank| !reads(rank, "Offline"));
    (ignores_offline && !site.is_on(KNOB)).then(|| Finding {
        severity: Warning,
        rule: "offline-first",
        at: site.at(PRE_JOB_RANK),
        problem: format!("{PRE_JOB_RANK} does not read Offline, and these slots are offline: {slots}."),
        consequence:
            "A sleeping machine can be woken while an idle one would do. The default rank prefers whichever is smaller."
                .into(),
        remedy: format!("Set {KNOB} = true."),
    })
}

fn no_wake_timeout(site: &Site) -> Option<Finding> {
    const KNOB: &str = "NEGOTIATOR_WAKE_TIMEOUT";
    let slots = slots_that(site, Slot::is_offline).filter(|_| site.settings.cycle.policies.wakes.is_none())?;
    Some(Finding {
        severity: Note,
        rule: "no-wake-timeout",
        at: site.at(KNOB),
        problem: format!("{KNOB} is not set, and these slots are offline: {slots}."),
        consequence: "A machine that fails to wake is matched again in every cycle, and the job's owner is charged \
                      each time."
            .into(),
        remedy: format!("Set {KNOB} to ROOSTER_INTERVAL plus the seconds that a machine needs to boot."),
    })
}

fn missing_resource(site: &Site) -> Option<Finding> {
    let lacks_resource = |slot: &Slot| {
        let is_missing = |name: &Name| *name != Name::new("Swap") && slot.ad().number(name).is_none();
        uses_consumption_policy(slot) && Resources::names(slot.ad(), &At(site.image.time)).iter().any(is_missing)
    };
    let slots = slots_that(site, lacks_resource)?;
    Some(Finding {
        severity: Warning,
        rule: "missing-asset",
        at: site.at("CONSUMPTION_POLICY"),
        problem: format!(
            "These slots have a consumption policy, and no amount of one of their MachineResources: {slots}."
        ),
        consequence: "They are never matched. condor_negotiator would abort on them.".into(),
        remedy: "Advertise an amount for each resource that they list.".into(),
    })
}

fn idle_with_limits(site: &Site) -> Vec<String> {
    site.idle_jobs().filter(|job| job.contains("ConcurrencyLimits")).map(job_id).collect()
}

fn limited_jobs(site: &Site) -> Option<Finding> {
    let limited = idle_with_limits(site);
    let is_plain =
        |slot: &Slot| slot.is_partitionable() && !uses_consumption_policy(slot) && slot.ad().integer("Cpus") > Some(1);
    let machines = site.free_slots().filter(|(slot, _)| is_plain(slot)).count();
    let jobs = some_of(&limited).filter(|_| (1..limited.len()).contains(&machines))?;
    let (knob, remedy) = for_more_matches(site);
    Some(Finding {
        severity: Note,
        rule: "limited-jobs-trickle",
        at: site.at(knob),
        problem: format!("Jobs with concurrency limits wait, and outnumber the partitionable slots with room: {jobs}."),
        consequence: "A schedd starts only one such job for each match, and a partitionable slot gets one match in a \
                      cycle. So each machine starts one of these jobs in a cycle."
            .into(),
        remedy: remedy.into(),
    })
}

/// The knob and the remedy for partitionable slots that get one match in a cycle.
///
/// Under a consumption policy a startd ignores which GPUs a job requires, so that is no remedy where jobs can choose.
pub fn for_more_matches(site: &Site) -> (&'static str, &'static str) {
    const PROMPT: &str = "NEGOTIATOR_PROMPT_CYCLES";
    if site.config.boolean(PROMPT) == Ok(false) {
        (PROMPT, "Set NEGOTIATOR_PROMPT_CYCLES = true, so that the next cycle follows within seconds.")
    } else if site.has_choice_of_gpus() {
        (PROMPT, "Nothing needs changing: with NEGOTIATOR_PROMPT_CYCLES, the next cycle follows within seconds.")
    } else {
        (
            "CONSUMPTION_POLICY",
            "If a few seconds for each cycle is too slow, set CONSUMPTION_POLICY = true on the execution points.",
        )
    }
}

fn shutdown_missed(site: &Site) -> Option<Finding> {
    const KNOB: &str = "NEGOTIATOR_TRIM_SHUTDOWN_THRESHOLD";
    let is_zero = |threshold: &Expr| threshold.as_literal().and_then(|value| value.as_number()) == Some(0.0);
    site.settings.cycle.shutdown_threshold.as_ref().filter(|threshold| !is_zero(threshold))?;
    let is_missed = |slot: &Slot| {
        let both = ["DaemonShutdownFast", "DaemonShutdown"].map(|name| slot.ad().get(name));
        let calls_time = |text: &[u8]| String::from_utf8_lossy(text).to_ascii_lowercase().contains("time()");
        both.iter().flatten().any(|each| calls_time(each.text()))
            || matches!(both, [Some(_), Some(slow)] if !slow.is_constant())
    };
    let slots = slots_that(site, is_missed)?;
    Some(Finding {
        severity: Warning,
        rule: "shutdown-missed",
        at: site.at(KNOB),
        problem: format!("These slots call time() in their shutdown expression, or have two of those: {slots}."),
        consequence: "They get jobs right up to their shutdown. To look ahead, the negotiator advances CurrentTime \
                      but not time(), and it ignores DaemonShutdown if DaemonShutdownFast is false."
            .into(),
        remedy: "Give them one such expression, written with CurrentTime.".into(),
    })
}

fn autoregroup(site: &Site) -> Option<Finding> {
    policy_reads(site, "RemoteAutoregroup").then(|| Finding {
        severity: Warning,
        rule: "remote-autoregroup",
        at: site.at("PREEMPTION_REQUIREMENTS"),
        problem: "The policy reads RemoteAutoregroup, which no match carries.".into(),
        consequence: "Claims that were made by autoregroup are not told apart from the others.".into(),
        remedy: "Test RemoteNegotiatingGroup =!= RemoteGroup in its place.".into(),
    })
}

fn requirements_lapse(site: &Site) -> Option<Finding> {
    let is_reused = |slot: &Slot| uses_consumption_policy(slot) || slot.wants_reevaluation();
    let slots = slots_that(site, |slot| slot.ad().contains("NegotiatorRequirements") && is_reused(slot))?;
    Some(Finding {
        severity: Warning,
        rule: "requirements-lapse",
        at: site.at("NegotiatorRequirements"),
        problem: format!("These slots have NegotiatorRequirements, and can be matched again and again: {slots}."),
        consequence: "It applies only to a slot's first match in each cycle.".into(),
        remedy: "Put the condition in their START.".into(),
    })
}

fn depth_first(site: &Site) -> Option<Finding> {
    const KNOB: &str = "NEGOTIATOR_DEPTH_FIRST";
    let is_wide_and_static = |slot: &Slot| {
        let ad = slot.ad();
        !slot.is_partitionable() && ad.boolean("DynamicSlot") != Some(true) && ad.integer("Cpus") > Some(1)
    };
    let is_miscounted =
        |slot: &Slot| site.settings.cycle.depth_first && (is_wide_and_static(slot) || uses_consumption_policy(slot));
    let slots = slots_that(site, is_miscounted)?;
    Some(Finding {
        severity: Warning,
        rule: "depth-first",
        at: site.at(KNOB),
        problem: format!(
            "{KNOB} is true, and these slots are static with several cores, or have a consumption policy: {slots}."
        ),
        consequence:
            "The negotiator assumes that a match with such a slot starts as many jobs as fit in it, but it starts \
             only one. The other jobs wait for the next cycle, although slots are idle."
                .into(),
        remedy: format!("Set {KNOB} = false."),
    })
}
