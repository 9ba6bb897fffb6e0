//! A resource request: a job ad that stands for a run of equal jobs.

use std::fmt;

use classad::{Ad, Name};

use serde::{Deserialize, Serialize};

use super::BadAd;
use super::attributes::{TIMELESS, job_ad};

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

/// `cluster.proc`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct JobId {
    /// `ClusterId`.
    pub cluster: i64,
    /// `ProcId`.
    pub proc: i64,
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.cluster, self.proc)
    }
}

impl From<JobId> for String {
    fn from(id: JobId) -> Self {
        id.to_string()
    }
}

/// The jobs that one schedd holds to be alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Autocluster {
    Numbered(i64),
    /// The schedd gave no `AutoClusterId`, so the job is like no other.
    Only(JobId),
}

impl Autocluster {
    pub fn of(id: Option<i64>, job: JobId) -> Self {
        id.map_or(Self::Only(job), Self::Numbered)
    }
}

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
            cluster: job_ad::CLUSTER_ID.integer(&ad, &TIMELESS).ok_or(BadAd::Missing("ClusterId"))?,
            proc: job_ad::PROC_ID.integer(&ad, &TIMELESS).ok_or(BadAd::Missing("ProcId"))?,
            autocluster: job_ad::AUTO_CLUSTER_ID.integer(&ad, &TIMELESS),
            count: job_ad::RESOURCE_COUNT.integer(&ad, &TIMELESS).unwrap_or(1).max(1),
            ad,
        })
    }

    /// The first of its jobs.
    pub fn job(&self) -> JobId {
        JobId { cluster: self.cluster, proc: self.proc }
    }

    /// Whether the attribute with this name only says which jobs a request is for.
    pub fn is_of_one_job(name: &[u8]) -> bool {
        let names = ["AutoClusterId", "ClusterId", "GlobalJobId", "ProcId", "_condor_RESOURCE_COUNT"];
        names.iter().any(|each| each.as_bytes().eq_ignore_ascii_case(name))
    }

    /// Whether all jobs of an autocluster agree in this attribute of a request.
    pub(crate) fn is_common(name: &Name) -> bool {
        !PARTICULARS.iter().any(|particular| particular.eq_ignore_ascii_case(name.as_str()))
    }
}
