//! The two kinds of change that can be refused: leases, and factors set by someone who is no administrator.

use classad::{Ad, Context};
use tracing::info;

use engine::fairshare::{Accountant, General, Lease};

const FACTOR_MAP: &str = "PRIORITY_FACTOR_AUTHORIZATION";

/// Why a factor may not be set. The texts and codes are stock's.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("Not an administrator and authorization maps (NEGOTIATOR_CLASSAD_USER_MAP_NAMES) is not set.")]
    NoMaps,
    #[error("Not an administrator and {FACTOR_MAP} not a configured map file.")]
    NoFactorMap,
    #[error("Not an administrator and client is not authenticated.")]
    Unauthenticated,
    #[error("Client {identity} requested to set the priority factor of {name} but is not authorized.")]
    NotMapped { identity: String, name: String },
}

impl Refusal {
    pub fn code(&self) -> i64 {
        match self {
            Self::NoMaps => 1,
            Self::NoFactorMap => 2,
            Self::Unauthenticated => 3,
            Self::NotMapped { .. } => 4,
        }
    }
}

/// Allows it if a user map takes `identity` to a list that holds a prefix of `name`.
pub fn may_set_factor(
    identity: Option<&str>,
    name: &str,
    maps: &[String],
    context: &dyn Context,
) -> Result<(), Refusal> {
    if maps.is_empty() {
        return Err(Refusal::NoMaps);
    }
    if !maps.iter().any(|map| map == FACTOR_MAP) {
        return Err(Refusal::NoFactorMap);
    }
    let identity = identity.ok_or(Refusal::Unauthenticated)?;
    let prefixes = context.user_map(FACTOR_MAP, identity).unwrap_or_default();
    if prefixes.split(',').map(str::trim).any(|prefix| !prefix.is_empty() && name.starts_with(prefix)) {
        Ok(())
    } else {
        Err(Refusal::NotMapped { identity: identity.to_owned(), name: name.to_owned() })
    }
}

/// Starts or cancels a lease, as `request` asks. The error is the text for the tool to show.
pub fn manage(accountant: &mut Accountant, lease: Lease, request: &Ad, now: i64) -> Result<(), String> {
    let name = request.string("Submitter").filter(|name| !name.is_empty()).ok_or("request is missing Submitter")?;
    let action = request.string("Action").ok_or("request is missing Action")?;
    if action.eq_ignore_ascii_case("set") {
        let field = lease.field().name();
        let value = request.number(field).ok_or_else(|| format!("set action requires {field}"))?;
        let seconds = request.integer("Duration").ok_or("set action requires Duration")?;
        accountant.start_lease(lease, &name, value, seconds, now).map_err(|why| why.to_string())?;
        info!("Set {} lease for {name} to {} for {seconds} seconds", lease.word(), General(value));
    } else if action.eq_ignore_ascii_case("cancel") {
        accountant.cancel_lease(lease, &name).map_err(|why| why.to_string())?;
        info!("Cancelled {} lease for {name}", lease.word());
    } else {
        return Err(format!("unknown Action '{action}'"));
    }
    Ok(())
}
