//! A submitter ad: one user's (or accounting group's) jobs on one schedd.

use classad::{Ad, Context};

use super::BadAd;
use super::attributes::{WhenAdvertised, submitter_ad};

/// Whether a name can be a key in the accountant's file, where a blank would end it.
pub fn is_valid_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(|c: char| c.is_ascii_whitespace() || c.is_ascii_control())
}

/// One submitter on one schedd.
#[derive(Debug, Clone)]
pub struct Submitter {
    /// The whole ad, with its private `Capability`.
    pub ad: Ad,
    /// The name under which it is charged: the advertised one, after the cycle has applied `GROUP_PREFIX`.
    pub name: String,
    /// The name that its schedd knows.
    pub advertised_name: String,
    /// `ScheddIpAddr`.
    pub schedd_address: String,
    /// `ScheddName`. Without it the submitter takes part in the shares, but its turn fails.
    pub schedd_name: Option<String>,
    /// `IdleJobs`.
    pub idle_jobs: i64,
    /// `RunningJobs`.
    pub running_jobs: i64,
    /// When the collector got the ad.
    pub advertised_at: Option<i64>,
}

impl Submitter {
    /// Takes a submitter ad.
    pub fn new(ad: Ad) -> Result<Self, BadAd> {
        let cx = &WhenAdvertised(&ad);
        let name = submitter_ad::NAME.string(&ad, cx).ok_or(BadAd::Missing("Name"))?;
        if !is_valid_name(&name) {
            return Err(BadAd::InvalidName);
        }
        Ok(Self {
            advertised_name: name.clone(),
            name,
            schedd_address: submitter_ad::SCHEDD_IP_ADDR.string(&ad, cx).ok_or(BadAd::Missing("ScheddIpAddr"))?,
            schedd_name: submitter_ad::SCHEDD_NAME.string(&ad, cx),
            idle_jobs: submitter_ad::IDLE_JOBS.integer(&ad, cx).unwrap_or(0),
            running_jobs: submitter_ad::RUNNING_JOBS.integer(&ad, cx).unwrap_or(0),
            advertised_at: submitter_ad::LAST_HEARD_FROM.integer(&ad, cx),
            ad,
        })
    }

    /// The priorities of its idle jobs, which a schedd lists under `USE_GLOBAL_JOB_PRIOS`.
    pub(crate) fn job_priorities(&self, cx: &dyn Context) -> Option<Vec<i32>> {
        let list = submitter_ad::JOB_PRIO_ARRAY.string(&self.ad, cx)?;
        let words = list.split([',', ' ', '\t']).filter(|word| !word.is_empty());
        Some(words.map(|word| word.parse().unwrap_or(0)).collect())
    }
}
