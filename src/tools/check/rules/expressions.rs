//! The site's expressions: attributes that no ad has, functions that do not exist, constraints that nothing passes.

use std::collections::HashSet;

use classad::{At, Context, Expr, Name, Reference, Scope};

use crate::config::Config;
use crate::tools::check::Severity::{Note, Warning};
use crate::tools::check::{Finding, Severity, Site};
use engine::pool::passes;
use engine::words::nearest;

/// What an expression is evaluated in.
#[derive(Clone, Copy, PartialEq)]
enum AdKind {
    Slot,
    Job,
    Submitter,
    Group,
}

/// Each expression, with its `MY` and its `TARGET`.
const EXPRESSIONS: &[(&str, AdKind, Option<AdKind>)] = &[
    ("NEGOTIATOR_PRE_JOB_RANK", AdKind::Slot, Some(AdKind::Job)),
    ("NEGOTIATOR_POST_JOB_RANK", AdKind::Slot, Some(AdKind::Job)),
    ("PREEMPTION_REQUIREMENTS", AdKind::Slot, Some(AdKind::Job)),
    ("PREEMPTION_RANK", AdKind::Slot, Some(AdKind::Job)),
    ("NEGOTIATOR_SLOT_CONSTRAINT", AdKind::Slot, None),
    ("NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT", AdKind::Slot, None),
    ("GROUP_DYNAMIC_MACH_CONSTRAINT", AdKind::Slot, None),
    ("SLOT_WEIGHT", AdKind::Slot, None),
    ("NEGOTIATOR_WAKE_DOMAIN", AdKind::Slot, None),
    ("NEGOTIATOR_RESERVE_EXCLUDE", AdKind::Slot, Some(AdKind::Job)),
    ("NEGOTIATOR_SUBMITTER_CONSTRAINT", AdKind::Submitter, None),
    ("NEGOTIATOR_JOB_CONSTRAINT", AdKind::Job, None),
    ("NEGOTIATOR_JOB_RUN_TIME", AdKind::Job, Some(AdKind::Job)),
    ("GROUP_SORT_EXPR", AdKind::Group, None),
];

impl AdKind {
    fn noun(self) -> &'static str {
        match self {
            Self::Slot => "slot",
            Self::Job => "job",
            Self::Submitter => "submitter",
            Self::Group => "group",
        }
    }

    /// What the negotiator adds, and what HTCondor's ads have only at times.
    fn occasional_attributes(self) -> &'static str {
        match self {
            Self::Slot => {
                "RemoteUserPrio RemoteUserFloor RemoteUserResourcesInUse RemoteGroup RemoteGroupQuota \
                 RemoteGroupResourcesInUse RemoteNegotiatingGroup RemoteAutoregroup RemoteUser RemoteOwner \
                 RemoteScheddName AccountingGroup AcctGroup AcctGroupUser ClientMachine ConcurrencyLimits JobId \
                 GlobalJobId JobStart LastPeriodicCheckpoint TotalJobRunTime TotalJobSuspendTime TotalClaimRunTime \
                 TotalClaimSuspendTime PreemptingUser PreemptingOwner PreemptingRank PreemptingAccountingGroup \
                 PreemptState Offline MachineLastMatchTime MachineMatchCount CurMatches Draining KFlops Mips \
                 DynamicSlot PartitionableSlot SlotWeight GPUs TotalGPUs"
            }
            Self::Job => {
                "SubmitterUserPrio SubmittorPrio SubmitterUserResourcesInUse SubmitterNegotiatingGroup \
                 SubmitterAutoregroup SubmitterGroup SubmitterGroupQuota SubmitterGroupResourcesInUse AccountingGroup \
                 AcctGroup AcctGroupUser ConcurrencyLimits NiceUser RequestGPUs DAGManJobId JobBatchName"
            }
            Self::Submitter => "",
            Self::Group => "AccountingGroup GroupQuota GroupResourcesInUse GroupResourcesAllocated",
        }
    }
}

/// The attributes that ads of one side have.
struct Attributes {
    side: AdKind,
    names: HashSet<Name>,
    /// Without any ad, an unknown name may yet be right.
    is_complete: bool,
}

impl Attributes {
    fn of(site: &Site, side: AdKind) -> Self {
        let image = site.image;
        let ads: Vec<_> = match side {
            AdKind::Slot => image.slots.iter().map(|slot| slot.ad()).collect(),
            AdKind::Job => image.jobs.iter().collect(),
            AdKind::Submitter => image.submitters.iter().map(|submitter| &submitter.ad).collect(),
            AdKind::Group => Vec::new(),
        };
        let advertised: HashSet<&Name> = ads.iter().flat_map(|ad| ad.iter()).map(|line| line.name()).collect();
        let mut names: HashSet<Name> = advertised.into_iter().cloned().collect();
        names.extend(side.occasional_attributes().split_whitespace().map(Name::new));
        if side == AdKind::Slot {
            let cycle = &site.settings.cycle;
            names.extend(cycle.significant.copied_to_slots.iter().cloned());
            names.extend(cycle.match_expressions.iter().map(|line| line.name().clone()));
        }
        Self { side, names, is_complete: side == AdKind::Group || !ads.is_empty() }
    }

    fn has(&self, name: &Name) -> bool {
        let unnumbered = || {
            let (slot, rest) = name.as_str().split_once('_')?;
            slot.ends_with(|c: char| c.is_ascii_digit()).then(|| Name::new(rest))
        };
        self.names.contains(name)
            || (self.side == AdKind::Slot && unnumbered().is_some_and(|rest| self.names.contains(&rest)))
    }
}

/// The attributes that the site's own expressions may read of a job.
pub fn mentioned(config: &Config) -> impl Iterator<Item = Name> {
    let of_jobs = set_by_site(config).filter(|each| each.my == AdKind::Job || each.target == Some(AdKind::Job));
    of_jobs.flat_map(|each| each.expr.references()).map(|reference| reference.name)
}

/// An expression in the configuration.
struct KnobExpression {
    knob: &'static str,
    expr: Expr,
    my: AdKind,
    target: Option<AdKind>,
}

fn set_by_site(config: &Config) -> impl Iterator<Item = KnobExpression> {
    let set = EXPRESSIONS.iter().filter(|(knob, ..)| config.is_set(knob));
    set.filter_map(|&(knob, my, target)| {
        Some(KnobExpression { knob, expr: config.expression(knob).ok()??, my, target })
    })
}

pub fn findings(site: &Site) -> Vec<Finding> {
    let mut findings = Vec::from_iter([empty_constraint(site), no_submitter(site), no_job(site)].into_iter().flatten());
    let sides = [AdKind::Slot, AdKind::Job, AdKind::Submitter, AdKind::Group].map(|side| Attributes::of(site, side));
    for KnobExpression { knob, expr, my, target } in set_by_site(site.config) {
        let my = &sides[my as usize];
        let target = target.map(|side| &sides[side as usize]);
        findings.extend(expr.references().iter().filter_map(|each| missing(site, knob, &expr, each, my, target)));
        let unknown = expr.host_functions().into_iter().filter(|name| !site.context().provides(name));
        findings.extend(unknown.map(|name| Finding {
            severity: Warning,
            rule: "unknown-function",
            at: site.at(knob),
            problem: format!("{knob} calls {name}(), and there is no such function."),
            consequence: "The call gives error.".into(),
            remedy: "Correct the name; `negotiator eval` tries an expression.".into(),
        }));
    }
    findings
}

fn missing(
    site: &Site,
    knob: &str,
    expr: &Expr,
    reference: &Reference,
    my: &Attributes,
    target: Option<&Attributes>,
) -> Option<Finding> {
    let Reference { scope, name } = reference;
    // `other` is the ad that was not searched, with the prefix that would reach it.
    let (searched, other): (Vec<&Attributes>, _) = match (scope, target) {
        (Scope::Bare, _) => ([my].into_iter().chain(target).collect(), None),
        (Scope::My, _) | (Scope::Target, None) => (vec![my], target.map(|side| ("TARGET", side))),
        (Scope::Target, Some(target)) => (vec![target], Some(("MY", my))),
    };
    if searched.iter().any(|side| side.has(name)) {
        return None;
    }
    let is_complete = searched.iter().all(|side| side.is_complete);
    let near = nearest(name.as_str(), searched.iter().flat_map(|side| &side.names).map(Name::as_str));
    let (severity, remedy) = match (other.filter(|(_, side)| is_complete && side.has(name)), near) {
        (Some((prefix, side)), _) => {
            (Warning, format!("Here the {} is {prefix}: write {prefix}.{name}.", side.side.noun()))
        }
        (None, Some(near)) if my.is_complete => (Warning, format!("Did you mean {near}?")),
        _ if !is_complete => return None,
        _ if allows_for_undefined(expr) => (Note, "Correct the name, unless ads have it only at times.".to_owned()),
        _ => (Warning, format!("Correct the name, or allow for its absence, as in ({name} ?: 0).")),
    };
    let nouns = searched.iter().map(|side| side.side.noun()).collect::<Vec<_>>().join(" or ");
    Some(Finding {
        severity,
        rule: "unknown-attribute",
        at: site.at(knob),
        problem: format!("{knob} reads {name}, which no {nouns} has."),
        consequence: "It is undefined, and so is all arithmetic on it. An undefined rank prefers no slot, and an \
                      undefined condition is not met."
            .into(),
        remedy,
    })
}

fn allows_for_undefined(expr: &Expr) -> bool {
    let text = expr.to_string().to_ascii_lowercase();
    ["=?=", "=!=", " is ", " isnt ", "?:", "isundefined", "isstring"].iter().any(|test| text.contains(test))
}

fn empty_constraint(site: &Site) -> Option<Finding> {
    let finding = |knob: &str, consequence: &str| Finding {
        severity: Warning,
        rule: "no-slot-passes",
        at: site.at(knob),
        problem: format!("No slot of the pool passes {knob}."),
        consequence: consequence.into(),
        remedy: "Try the expression with `condor_status -constraint`.".into(),
    };
    let counted = site.settings.cycle.pool_size_constraint.as_ref();
    if site.settings.collector.slot_constraint.as_ref().is_some_and(|constraint| site.is_never_true(constraint)) {
        return Some(finding("NEGOTIATOR_SLOT_CONSTRAINT", "This negotiator matches nothing."));
    }
    if site.image.slots.is_empty() || site.slots().any(|slot| passes(slot.ad(), counted, &At(site.image.time))) {
        return None;
    }
    if site.pool_size.is_none() {
        return Some(finding("NEGOTIATOR_SLOT_CONSTRAINT", "This negotiator matches nothing."));
    }
    let knobs = ["NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT", "GROUP_DYNAMIC_MACH_CONSTRAINT"];
    let knob = knobs.into_iter().find(|knob| site.config.is_set(knob))?;
    Some(finding(knob, "The pool's size is 0, and so is every share."))
}

fn no_submitter(site: &Site) -> Option<Finding> {
    const KNOB: &str = "NEGOTIATOR_SUBMITTER_CONSTRAINT";
    let constraint = site.settings.collector.submitter_constraint.as_ref()?;
    let refuses_all = !site.image.submitters.is_empty() && site.submitters().next().is_none();
    (refuses_all || site.is_never_true(constraint)).then(|| Finding {
        severity: severity_of_no_work(site, constraint),
        rule: "no-submitter-passes",
        at: site.at(KNOB),
        problem: format!("No submitter passes {KNOB}."),
        consequence: "This negotiator matches no job.".into(),
        remedy: "Try the expression with `condor_status -submitters -constraint`.".into(),
    })
}

fn no_job(site: &Site) -> Option<Finding> {
    const KNOB: &str = "NEGOTIATOR_JOB_CONSTRAINT";
    let constraint = site.settings.cycle.significant.job_constraint.as_ref()?;
    let jobs = &site.image.jobs;
    let refuses_all = !jobs.is_empty() && !jobs.iter().any(|job| passes(job, Some(constraint), &At(site.image.time)));
    (refuses_all || site.is_never_true(constraint)).then(|| Finding {
        severity: severity_of_no_work(site, constraint),
        rule: "no-job-passes",
        at: site.at(KNOB),
        problem: format!("No job passes {KNOB}."),
        consequence: "This negotiator matches no job.".into(),
        remedy: "Try the expression with `condor_q -allusers -constraint`.".into(),
    })
}

/// A further negotiator may well have nothing to do at the moment.
fn severity_of_no_work(site: &Site, constraint: &Expr) -> Severity {
    if site.is_never_true(constraint) || site.config.local_name().is_none() { Warning } else { Note }
}
