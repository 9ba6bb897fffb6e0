//! What we know of the other side.

use std::sync::Arc;

use super::token::Claims;
use super::{Level, Method};

/// Why we believe a peer's identity.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Proof {
    None,
    Method(Method),
    /// It holds a secret that came from the master or from us, which grants these levels whatever `ALLOW_*` says.
    Capability(&'static [Level]),
}

#[derive(Clone, Debug)]
pub struct Peer {
    /// `user@domain`.
    pub identity: String,
    pub proof: Proof,
    /// The only levels, with those that they imply, at which the identity counts.
    pub limits: Option<Vec<Level>>,
    /// The token that it authenticated with.
    pub token: Option<Arc<Claims>>,
}

impl Peer {
    pub fn new(identity: impl Into<String>, proof: Proof) -> Self {
        Self { identity: identity.into(), proof, limits: None, token: None }
    }

    pub fn unauthenticated() -> Self {
        Self::new("unauthenticated@unmapped", Proof::None)
    }

    pub fn is_authenticated(&self) -> bool {
        self.proof != Proof::None
    }

    /// Whether authentication gave it a name of its own.
    pub fn is_mapped(&self) -> bool {
        self.identity.rsplit_once('@').is_some_and(|(_, domain)| domain != "unmapped")
    }

    pub fn method(&self) -> Option<Method> {
        if let Proof::Method(method) = self.proof { Some(method) } else { None }
    }

    pub fn has_capability(&self) -> bool {
        matches!(self.proof, Proof::Capability(_))
    }

    pub fn is_granted(&self, level: Level) -> bool {
        matches!(self.proof, Proof::Capability(levels) if levels.iter().any(|granted| granted.implies(level)))
    }

    pub fn is_within_limits(&self, level: Level) -> bool {
        self.limits.as_ref().is_none_or(|limits| limits.iter().any(|limit| limit.implies(level)))
    }
}
