//! The knobs that decide between slots.

use classad::Expr;

use super::LimitMaxima;

/// A site's matchmaking policy. An expression that is `None` was left empty.
#[derive(Debug, Clone, Default)]
pub struct Policy {
    /// `NEGOTIATOR_PRE_JOB_RANK`.
    pub pre_job_rank: Option<Expr>,
    /// `NEGOTIATOR_POST_JOB_RANK`.
    pub post_job_rank: Option<Expr>,
    /// `NEGOTIATOR_IGNORE_JOB_RANKS`.
    pub ignore_job_ranks: bool,
    /// `NEGOTIATOR_CONSIDER_PREEMPTION`.
    pub consider_preemption: bool,
    /// `PREEMPTION_REQUIREMENTS`.
    pub preemption_requirements: Option<Expr>,
    /// `PREEMPTION_RANK`.
    pub preemption_rank: Option<Expr>,
    /// `ALLOW_PSLOT_PREEMPTION`.
    pub pslot_preemption: bool,
    /// `NEGOTIATOR_USE_SLOT_WEIGHTS`.
    pub use_slot_weights: bool,
    /// `<name>_LIMIT` and its defaults.
    pub limits: LimitMaxima,
}
