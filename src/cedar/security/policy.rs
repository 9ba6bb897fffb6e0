//! What one side wants of a connection, and how two sides' requirements are reconciled.

use std::time::Duration;

use super::{Cipher, Level, Method, Peer, Protection};

/// How much a side wants authentication, encryption or integrity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Requirement {
    /// Refuses it.
    Never,
    /// Goes along with it.
    Optional,
    /// Asks for it.
    Preferred,
    /// Insists on it.
    Required,
}

impl Requirement {
    /// As in HTCondor, only the first letter counts, and yes/no and true/false are understood.
    pub fn parse(word: &str) -> Option<Self> {
        match word.trim_start().chars().next()?.to_ascii_uppercase() {
            'R' | 'Y' | 'T' => Some(Self::Required),
            'P' => Some(Self::Preferred),
            'O' => Some(Self::Optional),
            'N' | 'F' => Some(Self::Never),
            _ => None,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Never => "NEVER",
            Self::Optional => "OPTIONAL",
            Self::Preferred => "PREFERRED",
            Self::Required => "REQUIRED",
        }
    }

    /// Whether the feature is used; `None` if one side insists and the other refuses.
    pub(crate) fn reconcile(self, other: Self) -> Option<bool> {
        match (self.min(other), self.max(other)) {
            (Self::Never, Self::Required) => None,
            (Self::Never, _) | (_, Self::Optional) => Some(false),
            _ => Some(true),
        }
    }
}

/// The `SEC_<level>_*` knobs of one level.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    /// `AUTHENTICATION`.
    pub authentication: Requirement,
    /// `ENCRYPTION`.
    pub encryption: Requirement,
    /// `INTEGRITY`.
    pub integrity: Requirement,
    /// `CRYPTO_METHODS`.
    pub ciphers: Vec<Cipher>,
    /// `NEGOTIATION` is `REQUIRED`: a command must come with a handshake.
    pub requires_handshake: bool,
    /// `AUTHENTICATION_METHODS`, the favourite first.
    pub methods: Vec<Method>,
    /// `SESSION_DURATION`.
    pub session_duration: Duration,
    /// `SESSION_LEASE`: how long a session may go unused, if there is a limit.
    pub session_lease: Option<Duration>,
    /// `AUTHENTICATION_TIMEOUT`.
    pub authentication_timeout: Duration,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            authentication: Requirement::Optional,
            encryption: Requirement::Optional,
            integrity: Requirement::Optional,
            ciphers: vec![Cipher::Aes, Cipher::Blowfish, Cipher::TripleDes],
            requires_handshake: false,
            methods: [Method::Fs, Method::Token, Method::Kerberos, Method::Ssl]
                .into_iter()
                .filter(|method| method.is_built_in())
                .collect(),
            session_duration: Duration::from_secs(86400),
            session_lease: Some(Duration::from_secs(3600)),
            authentication_timeout: Duration::from_secs(20),
        }
    }
}

impl Policy {
    /// Reads a lease as knobs and handshakes give it, where zero stands for none.
    pub fn lease(seconds: Duration) -> Option<Duration> {
        Some(seconds).filter(|seconds| !seconds.is_zero())
    }

    /// How long a session lasts, given what the other side asks for.
    pub(crate) fn duration_with(&self, theirs: Option<Duration>) -> Duration {
        theirs.map_or(self.session_duration, |theirs| theirs.min(self.session_duration))
    }

    /// Fails, naming the knob, if a connection lacks something that this policy requires, or has an old cipher that it
    /// does not list. AES weakens no policy, and HTCondor too takes it from the issuer of a capability.
    pub(crate) fn check(&self, level: Level, peer: &Peer, protection: Protection) -> Result<(), String> {
        if let Some(cipher) = protection.cipher
            && cipher != Cipher::Aes
            && !self.ciphers.contains(&cipher)
        {
            return Err(format!("{cipher} is not in SEC_{level}_CRYPTO_METHODS"));
        }
        let features = [
            ("AUTHENTICATION", self.authentication, peer.is_authenticated()),
            ("ENCRYPTION", self.encryption, protection.features.encryption),
            ("INTEGRITY", self.integrity, protection.features.integrity),
        ];
        match features.iter().find(|(_, wanted, present)| *wanted == Requirement::Required && !present) {
            Some((feature, ..)) => Err(format!("SEC_{level}_{feature} is REQUIRED, and the connection has none")),
            None => Ok(()),
        }
    }

    /// Fails if the peer authenticated by a method that this policy does not list.
    pub(crate) fn check_method(&self, level: Level, peer: &Peer) -> Result<(), String> {
        match peer.method().filter(|method| !self.methods.contains(method)) {
            Some(method) => Err(format!("{method} is not in SEC_{level}_AUTHENTICATION_METHODS")),
            None => Ok(()),
        }
    }
}
