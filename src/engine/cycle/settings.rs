//! The knobs that a cycle reads.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use classad::{Attribute, Expr, Name};

use super::SubpoolSettings;
use crate::matching::ExpressionSettings;
use crate::{fairshare, matching, policies};

/// Everything that the configuration says about a cycle.
#[derive(Debug, Clone)]
pub struct Settings {
    /// How slots are chosen.
    pub matching: matching::Settings,
    /// How the pool is shared; the accountant is given these.
    pub fairshare: fairshare::Settings,
    /// The opt-in policies for sleeping machines and wide jobs.
    pub policies: policies::Settings,
    /// How expressions are evaluated.
    pub expressions: Arc<ExpressionSettings>,
    /// `SlotWeight` as `SLOT_WEIGHT` defines it.
    pub slot_weight: Attribute,
    /// `FORCE_NEGOTIATOR_SLOT_WEIGHT`.
    pub force_slot_weight: bool,
    /// `NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT`.
    pub pool_size_constraint: Option<Expr>,
    /// `NEGOTIATOR_SLOT_CONSTRAINT`. The collector applies it, and `why` names it.
    pub slot_constraint: Option<Expr>,
    /// `NEGOTIATOR_SUBMITTER_CONSTRAINT`, likewise.
    pub submitter_constraint: Option<Expr>,
    /// `APPEND_REQUIREMENTS` and its kin, whose clauses `why` does not take for those of a job's owner.
    pub appended_requirements: Vec<Expr>,
    /// `NEGOTIATOR_CONSIDER_EARLY_PREEMPTION`.
    pub early_preemption: bool,
    /// `NEGOTIATOR_TRIM_SHUTDOWN_THRESHOLD`.
    pub shutdown_threshold: Option<Expr>,
    /// `MATCH_WORKING_CM_SLOTS`.
    pub match_working_cm_slots: bool,
    /// `STARTD_AD_REEVAL_EXPR`; without one, a fetched ad always replaces the remembered one.
    pub reevaluation: Option<Expr>,
    /// The attributes that `NEGOTIATOR_MATCH_EXPRS` adds to each slot.
    pub match_expressions: Vec<Attribute>,
    /// `STARTD_RESOURCE_PREFIX`, if `NEGOTIATOR_CROSS_SLOT_PRIOS` is on.
    pub cross_slot_prefix: Option<String>,
    /// `NEGOTIATOR_DEPTH_FIRST`.
    pub depth_first: bool,
    /// `NEGOTIATOR_EXPLAIN_REJECTIONS`.
    pub explain_rejections: bool,
    /// Which names schedds are told of.
    pub significant: SignificantAttributes,
    /// The `NEGOTIATOR_MAX_TIME_PER_...` knobs.
    pub time_limits: TimeLimits,
    /// `None` unless `NEGOTIATOR_SUBPOOL` is set.
    pub subpools: Option<Arc<SubpoolSettings>>,
}

impl Settings {
    /// Whether what was worked out from unchanged slots under `earlier` settings holds under these.
    pub fn keeps_index_of(&self, earlier: &Self) -> bool {
        // Every field is named, so that a new one must be thought about here.
        let Self {
            matching,
            expressions,
            slot_weight,
            force_slot_weight,
            match_expressions,
            cross_slot_prefix,
            fairshare: _,
            policies: _,
            pool_size_constraint: _,
            slot_constraint: _,
            submitter_constraint: _,
            appended_requirements: _,
            early_preemption: _,
            shutdown_threshold: _,
            match_working_cm_slots: _,
            reevaluation: _,
            depth_first: _,
            explain_rejections: _,
            significant: _,
            time_limits: _,
            subpools,
        } = self;
        matching.keeps_index_of(&earlier.matching)
            && *expressions == earlier.expressions
            && *slot_weight == earlier.slot_weight
            && *force_slot_weight == earlier.force_slot_weight
            && *match_expressions == earlier.match_expressions
            && *cross_slot_prefix == earlier.cross_slot_prefix
            && SubpoolSettings::keep_index(subpools.as_deref(), earlier.subpools.as_deref())
    }
}

/// What adds to, and takes from, the names that slots refer to.
#[derive(Debug, Clone, Default)]
pub struct SignificantAttributes {
    /// `STARTD_JOB_ATTRS` and its kin: names that count as a slot's own in the negotiator's expressions.
    pub copied_to_slots: BTreeSet<Name>,
    /// `NEGOTIATOR_JOB_CONSTRAINT`.
    pub job_constraint: Option<Expr>,
    /// `REMOVE_SIGNIFICANT_ATTRIBUTES`, and the names that the installed release always removes.
    pub removed: BTreeSet<Name>,
    /// `REMOVE_SIGNIFICANT_ATTRIBUTES_REGEX`.
    pub removed_pattern: Option<pcre2::bytes::Regex>,
}

/// How long negotiation may take.
#[derive(Debug, Clone, Copy)]
pub struct TimeLimits {
    /// For the whole cycle.
    pub cycle: Duration,
    /// For each schedd in a cycle.
    pub schedd: Duration,
    /// For each submitter ad in a cycle.
    pub submitter: Duration,
    /// For one turn.
    pub turn: Duration,
}
