//! The knobs that decide between slots.

use classad::Expr;

use super::LimitMaxima;

/// An expression that is `None` was left empty.
#[derive(Debug, Clone, Default)]
pub struct Settings {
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
    pub limit_maxima: LimitMaxima,
}

impl Settings {
    /// Whether what the index has worked out under `earlier` settings holds under these.
    pub(crate) fn keeps_index_of(&self, earlier: &Self) -> bool {
        // Every field is named, so that a new one must be thought about here. The judge alone tests concurrency limits.
        let Self {
            pre_job_rank,
            post_job_rank,
            ignore_job_ranks,
            consider_preemption,
            preemption_requirements,
            preemption_rank,
            pslot_preemption,
            use_slot_weights,
            limit_maxima: _,
        } = self;
        *pre_job_rank == earlier.pre_job_rank
            && *post_job_rank == earlier.post_job_rank
            && *ignore_job_ranks == earlier.ignore_job_ranks
            && *consider_preemption == earlier.consider_preemption
            && *preemption_requirements == earlier.preemption_requirements
            && *preemption_rank == earlier.preemption_rank
            && *pslot_preemption == earlier.pslot_preemption
            && *use_slot_weights == earlier.use_slot_weights
    }
}
