//! The messages of NEGOTIATE.

use std::collections::BTreeSet;

use classad::{Ad, BinaryOp, Expr, Value};

use super::Settings;
use cedar::{Message, WrittenAd};
use engine::cycle::Queue;
use engine::pool::{ClaimId, Rejection, Request};

pub(super) const NEGOTIATE: i32 = 416;
pub(super) const SEND_JOB_INFO: i32 = 417;
pub(super) const NO_MORE_JOBS: i32 = 418;
pub(super) const JOB_INFO: i32 = 419;
pub(super) const END_NEGOTIATE: i32 = 425;
pub(super) const REJECTED: i32 = 426;
pub(super) const PERMISSION_AND_AD: i32 = 472;
pub(super) const REJECTED_WITH_REASON: i32 = 476;
pub(super) const SEND_RESOURCE_REQUEST_LIST: i32 = 518;

/// The ad that opens a conversation.
pub(super) fn header(
    settings: &Settings,
    significant_attributes: &str,
    queue: &Queue<'_>,
    tag: &str,
    only_jobs: Option<&Expr>,
) -> Ad {
    let mut ad = Ad::new();
    ad.set("Owner", queue.submitter.advertised_name.as_str());
    ad.set("AutoClusterAttrs", significant_attributes);
    ad.set("SubmitterTag", tag);
    ad.set("MatchClaimedPslots", true);
    ad.set("MatchCaps", "MatchDiag3");
    ad.set("NegotiatorName", settings.negotiator_name.as_str());
    let constraints =
        settings.job_constraint.iter().chain(only_jobs).cloned().chain(outside(&queue.except_autoclusters));
    if let Some(constraint) = constraints.reduce(|both, next| Expr::binary(BinaryOp::And, both, next)) {
        ad.set("NegotiatorJobConstraint", constraint);
    }
    if let Some(range) = &queue.job_priorities {
        ad.set("JOBPRIO_MIN", i64::from(*range.start()));
        ad.set("JOBPRIO_MAX", i64::from(*range.end()));
    }
    ad
}

/// True of the jobs that are in none of these autoclusters.
fn outside(autoclusters: &BTreeSet<i64>) -> Option<Expr> {
    if autoclusters.is_empty() {
        return None;
    }
    let ids = Expr::list(autoclusters.iter().map(|id| Expr::from(*id)).collect());
    let is_among = Expr::call("member", [Expr::parse("AutoClusterId").expect("fixed text"), ids]);
    Some(Expr::binary(BinaryOp::Isnt, is_among, true.into()))
}

/// What is said to a schedd about one request. It is encoded only once the connection's encoding is known.
pub(super) enum Answer {
    Match {
        claim: Option<ClaimId>,
        preempted: Vec<ClaimId>,
        ad: Ad,
    },
    Rejection {
        job: Job,
        rejection: Rejection,
    },
    /// A rejection of whichever job the schedd offered last.
    Pass,
}

/// What a rejection says of its request.
pub(super) struct Job {
    cluster: i64,
    proc: i64,
    autocluster: i64,
    /// `WantMatchDiagnostics`: 23.9 asks for 2, and would choke on the ad that 3 brings.
    diagnostics: i64,
}

impl From<&Request> for Job {
    fn from(request: &Request) -> Self {
        Self {
            cluster: request.cluster,
            proc: request.proc,
            autocluster: request.autocluster.unwrap_or(-1),
            diagnostics: request.ad.integer("WantMatchDiagnostics").unwrap_or(0),
        }
    }
}

impl Answer {
    pub fn is_match(&self) -> bool {
        matches!(self, Self::Match { .. })
    }

    pub fn write(&self, submitter: &str, message: &mut Message, last_ad: &mut WrittenAd) {
        match self {
            Self::Match { claim, preempted, ad } => {
                message
                    .int(PERMISSION_AND_AD)
                    .secret(claim_ids(claim.as_ref(), preempted))
                    .public_ad_after(ad, last_ad);
            }
            Self::Rejection { job, rejection } if job.diagnostics != 0 => job.reject(rejection, submitter, message),
            Self::Rejection { .. } | Self::Pass => {
                message.int(REJECTED);
            }
        }
    }
}

/// Schedds count the preempted claims by the blanks that follow them.
fn claim_ids(claim: Option<&ClaimId>, preempted: &[ClaimId]) -> Vec<u8> {
    let Some(claim) = claim else { return b"null".to_vec() };
    let mut ids = claim.expose().to_vec();
    if !preempted.is_empty() {
        ids.push(b' ');
    }
    for id in preempted {
        ids.extend_from_slice(id.expose());
        ids.push(b' ');
    }
    ids
}

impl Job {
    fn reject(&self, rejection: &Rejection, submitter: &str, message: &mut Message) {
        let Self { cluster, proc, autocluster, diagnostics } = self;
        message.int(REJECTED_WITH_REASON);
        match diagnostics & 2 {
            0 => message.formatted(format_args!("{rejection}")),
            _ => message.formatted(format_args!("{rejection} |{autocluster}|{cluster}.{proc}|")),
        };
        if *diagnostics > 2 {
            let limits = &rejection.concurrency_limits;
            message.int(3 + i64::from(!limits.is_empty()) + i64::from(rejection.submitter_limit));
            message.formatted(format_args!("AutoClusterId = {autocluster}"));
            message.formatted(format_args!("JobId = \"{cluster}.{proc}\""));
            message.formatted(format_args!("Reason = \"{}\"", rejection.reason()));
            if !limits.is_empty() {
                message.formatted(format_args!("ConcurrencyLimits = {}", Value::from(limits.join(", "))));
            }
            if rejection.submitter_limit {
                message.formatted(format_args!("SubmitterLimit = {}", Value::from(submitter)));
            }
            // The ad's two type names.
            message.string("").string("");
        }
    }
}
