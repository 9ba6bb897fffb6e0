//! A resource request: a job ad that stands for a run of equal jobs.

use classad::{Ad, Name};

use super::BadAd;

/// What a request holds besides what its autocluster has in common.
const PARTICULARS: [&str; 8] = [
    "AutoClusterId",
    "ClusterId",
    "GlobalJobId",
    "Owner",
    "ProcId",
    "WantMatchDiagnostics",
    "WantPslotPreemption",
    "_condor_RESOURCE_COUNT",
];

/// What a schedd asks for.
#[derive(Debug, Clone)]
pub struct Request {
    /// The first job's ad, cut down to its significant attributes.
    pub ad: Ad,
    /// `ClusterId`.
    pub cluster: i64,
    /// `ProcId`; negative for a request that is not a job.
    pub proc: i64,
    /// `AutoClusterId`, which means something only within one schedd.
    pub autocluster: Option<i64>,
    /// How many matches it may get; at least 1.
    pub count: i64,
}

impl Request {
    /// Takes a request ad.
    pub fn new(ad: Ad) -> Result<Self, BadAd> {
        Ok(Self {
            cluster: ad.integer("ClusterId").ok_or(BadAd::Missing("ClusterId"))?,
            proc: ad.integer("ProcId").ok_or(BadAd::Missing("ProcId"))?,
            autocluster: ad.integer("AutoClusterId"),
            count: ad.integer("_condor_RESOURCE_COUNT").unwrap_or(1).max(1),
            ad,
        })
    }

    /// Whether all jobs of an autocluster agree in this attribute of a request.
    pub fn is_common(name: &Name) -> bool {
        !PARTICULARS.iter().any(|particular| particular.eq_ignore_ascii_case(name.as_str()))
    }
}
