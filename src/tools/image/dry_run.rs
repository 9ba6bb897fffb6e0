//! Makes whole jobs of what `condor_submit -dry-run` prints.
//!
//! The first job of a cluster is printed whole, with `Owner = undefined`, since a schedd would fill that in. Each
//! further job has only its `ProcId` and the attributes in which it differs from the first.

use classad::{Ad, Expr, Value};
use nix::unistd::{User, getuid};

#[derive(Default)]
pub(super) struct DryRun {
    first_of_cluster: Option<Ad>,
    /// A cluster had no job of its own, as under `max_materialize`.
    pub has_factory: bool,
}

impl DryRun {
    /// The job as its schedd would hold it if the caller submitted it now. Any other ad stays as it is.
    pub fn complete(&mut self, mut ad: Ad) -> Ad {
        if ad.contains("ClusterId") {
            self.first_of_cluster = None;
            if ad.get("Owner").is_some_and(|owner| owner.expr().as_literal() == Some(&Value::Undefined)) {
                self.has_factory |= !ad.contains("ProcId");
                submit(&mut ad);
                self.first_of_cluster = Some(ad.clone());
            }
        } else if let Some(first) = self.first_of_cluster.as_ref().filter(|_| ad.contains("ProcId")) {
            let mut whole = first.clone();
            whole.extend(ad.iter().cloned());
            return whole;
        }
        ad
    }
}

fn submit(job: &mut Ad) {
    let uid = getuid();
    job.set("Owner", User::from_uid(uid).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name));
    // The pool's ads may be older than the dry run.
    for name in ["QDate", "EnteredCurrentStatus"] {
        job.set(name, Expr::call("time", []));
    }
}
