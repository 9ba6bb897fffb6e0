//! Models of the daemons that a negotiator talks to, so that the real cycle can run on an image of a pool.
//!
//! One cycle needs the `collector` and the `schedd`s. Playing on in time needs the `startd`s too.

pub mod collector;
pub mod negotiator;
pub mod schedd;
pub mod startd;
pub mod time;

/// What the model reads of a job by name, besides its requests for resources and what is in the engine's table.
pub const READ_OF_JOBS: &str = "DeferralTime FlockTo GlobalJobId IsNoopJob JobCoolDownExpiration JobPrio \
    MaxJobRetirementTime MyType PostJobPrio1 PostJobPrio2 PreJobPrio1 PreJobPrio2 ScheddName SimulatedArrivalInterval \
    SimulatedRunTime";

/// The same of a slot, besides its resources.
pub const READ_OF_SLOTS: &str = "Absent AuthenticatedIdentity ChildAccountingGroup ChildRemoteOwner ChildRemoteUser \
    MaxJobRetirementTime NumClaims RestrictToAuthenticatedIdentity SimulatedRunTime SimulatedWakeTime";
