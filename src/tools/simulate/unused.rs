//! Knobs that a simulation reads, but that cannot change a decision in this pool, or beside the other knobs.

use std::path::Path;

use classad::{Ad, At};

use crate::config::subpools::Override;
use crate::config::{self, Config, knobs};
use crate::tools::image::PoolImage;
use crate::tools::image::folder::{Error, Folder};
use engine::cycle::{Membership, SubpoolSettings};
use engine::pool::PoolSlot;

/// How the knobs start whose effect a slot's ad has already.
const OF_STARTDS: &str = "CONSUMPTION_ SLOT_TYPE_ NUM_SLOTS NUM_CPUS MACHINE_RESOURCE_ NUM_CLAIMS";
/// The same, by their whole names.
const STARTD_POLICY: &str = "START RANK MEMORY MAXJOBRETIREMENTTIME";

const OF_PREEMPTION: [&str; 4] =
    ["PREEMPTION_REQUIREMENTS", "PREEMPTION_RANK", "ALLOW_PSLOT_PREEMPTION", "NEGOTIATOR_CONSIDER_EARLY_PREEMPTION"];

/// `knob` is in upper case.
pub(super) fn is_of_startd(knob: &str) -> bool {
    OF_STARTDS.split(' ').any(|start| knob.starts_with(start)) || STARTD_POLICY.split(' ').any(|name| knob == name)
}

/// Why none of the `changed` knobs, in upper case, matters in the folder with its `overrides`, which give `config`.
pub(super) fn why_unused(
    changed: &[&str],
    folder: &Path,
    overrides: &[(String, String)],
    config: &Config,
) -> Result<Option<String>, Error> {
    let load_image = || Folder::load_for_one_cycle(folder, None, overrides).map(|loaded| loaded.scenario.image);
    let mut first_reason = None;
    for knob in changed {
        let Some(reason) = reason(knob, config, load_image)? else { return Ok(None) };
        first_reason.get_or_insert(reason);
    }
    Ok(first_reason)
}

fn reason(
    knob: &str,
    config: &Config,
    load_image: impl Fn() -> Result<PoolImage, Error>,
) -> Result<Option<String>, Error> {
    let is_of_weights = knob == "SLOT_WEIGHT";
    let is_of_groups = knob.starts_with("GROUP_") && !["GROUP_NAMES", "GROUP_DYNAMIC_MACH_CONSTRAINT"].contains(&knob);
    let preempts_nowhere =
        || config::cycle::read(config).map(|all| all.with_overrides().all(|own| !own.matching.consider_preemption));
    Ok(if OF_PREEMPTION.contains(&knob) && preempts_nowhere()? {
        Some("NEGOTIATOR_CONSIDER_PREEMPTION is false".into())
    } else if is_of_groups && config.list("GROUP_NAMES")?.is_empty() {
        Some("GROUP_NAMES lists no group".into())
    } else if is_of_weights && !config.boolean("FORCE_NEGOTIATOR_SLOT_WEIGHT")? && all_have_weights(&load_image()?) {
        Some(
            "every slot has a SlotWeight from its startd; add --set FORCE_NEGOTIATOR_SLOT_WEIGHT=true to replace it"
                .into(),
        )
    } else if let Some(own) = Override::parse(knob)
        && !has_subpool(&load_image()?, config, &own.subpool)?
    {
        Some(format!("no slot is in the subpool {}", own.subpool.to_lowercase()))
    } else if let Some(limit) = limit_of(knob)
        && !load_image()?.jobs.iter().any(|job| may_use(job, limit))
    {
        Some(format!("no job has {} in its ConcurrencyLimits", limit.to_lowercase()))
    } else {
        None
    })
}

fn has_subpool(image: &PoolImage, config: &Config, name: &str) -> Result<bool, Error> {
    let slots: Vec<PoolSlot> = image.slots.iter().map(|slot| PoolSlot { slot: slot.clone(), claims: None }).collect();
    let found = Membership::of(&slots, config::cycle::read(config)?.subpools.as_deref(), &At(image.time));
    Ok(found.names.iter().any(|each| SubpoolSettings::key(each) == SubpoolSettings::key(name)))
}

fn all_have_weights(image: &PoolImage) -> bool {
    image.slots.iter().all(|slot| slot.ad().evaluate("SlotWeight", None, &At(image.time)).as_number().is_some())
}

/// The concurrency limit that this knob sets, unless it is another knob with that ending.
fn limit_of(knob: &str) -> Option<&str> {
    knob.strip_suffix("_LIMIT").filter(|_| knobs::knobs().all(|(name, _)| !name.eq_ignore_ascii_case(knob)))
}

/// Limits that are an expression may name any.
fn may_use(job: &Ad, limit: &str) -> bool {
    let Some(limits) = job.get("ConcurrencyLimits") else { return false };
    let listed = job.string("ConcurrencyLimits").unwrap_or_default();
    let mut names = listed.split([',', ' ']).filter_map(|each| each.split(':').next());
    !limits.is_constant() || names.any(|name| name.eq_ignore_ascii_case(limit))
}
