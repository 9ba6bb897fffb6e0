//! Authentication: the two sides try the methods that they share, in the server's order, until one succeeds.

mod certificates;
mod claim;
mod fs;
#[cfg(feature = "kerberos")]
mod kerberos;
#[cfg(feature = "munge")]
mod munge;
pub(super) mod shared_key;
mod ssl;
mod x509;

use std::fmt;
use std::sync::Arc;

pub use self::certificates::certificate_fault;
use super::peer::Proof;
use super::token::Claims;
pub use super::token::Issuer;
use super::{Level, Peer, Settings};
use crate::error::within;
use crate::{Address, Connection, Error, Result};

/// A way to prove an identity. Its value is its bit on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// The client's bare word.
    ClaimToBe = 2,
    /// Making a folder on the server's host.
    Fs = 4,
    /// Making a folder on a shared file system.
    FsRemote = 8,
    /// A Kerberos ticket.
    Kerberos = 64,
    /// No identity at all.
    Anonymous = 128,
    /// X.509 certificates.
    Ssl = 256,
    /// The pool password.
    Password = 512,
    /// A credential from `munged`.
    Munge = 1024,
    /// IDTOKENS.
    Token = 2048,
}

impl Method {
    /// Reads any of a method's names, in any case.
    pub fn parse(name: &str) -> Option<Self> {
        Some(match name.to_ascii_uppercase().as_str() {
            "CLAIMTOBE" => Self::ClaimToBe,
            "FS" => Self::Fs,
            "FS_REMOTE" => Self::FsRemote,
            "KERBEROS" => Self::Kerberos,
            "ANONYMOUS" => Self::Anonymous,
            "SSL" => Self::Ssl,
            "PASSWORD" => Self::Password,
            "MUNGE" => Self::Munge,
            "IDTOKENS" | "IDTOKEN" | "TOKENS" | "TOKEN" => Self::Token,
            _ => return None,
        })
    }

    /// Whether this build has the method.
    pub fn is_built_in(self) -> bool {
        (self != Self::Kerberos || cfg!(feature = "kerberos")) && (self != Self::Munge || cfg!(feature = "munge"))
    }

    /// Peers know IDTOKENS only as `TOKEN`.
    pub(crate) fn wire_list(methods: &[Self]) -> String {
        let name = |method: &Self| if *method == Self::Token { "TOKEN".into() } else { method.to_string() };
        methods.iter().map(name).collect::<Vec<_>>().join(",")
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ClaimToBe => "CLAIMTOBE",
            Self::Fs => "FS",
            Self::FsRemote => "FS_REMOTE",
            Self::Kerberos => "KERBEROS",
            Self::Anonymous => "ANONYMOUS",
            Self::Ssl => "SSL",
            Self::Password => "PASSWORD",
            Self::Munge => "MUNGE",
            Self::Token => "IDTOKENS",
        })
    }
}

/// The methods of a level's policy, less those for which we have no credentials.
pub fn usable(settings: &Settings, level: Level) -> Vec<Method> {
    let tokens = &settings.tokens;
    let can_work = |method: &Method| match method {
        Method::Token => {
            !tokens.signing_key_names().is_empty() || (level == Level::Client && !tokens.token_files().is_empty())
        }
        Method::Ssl if level != Level::Client => certificates::own_certificate(&settings.ssl.server).is_ok(),
        _ => method.is_built_in(),
    };
    settings.policy(level).methods.iter().copied().filter(can_work).collect()
}

/// What a method found out about the peer.
struct Proved {
    /// The name for the map file, if the method has one.
    name: Option<String>,
    /// The identity unless the map file gives another.
    identity: String,
    token: Option<Claims>,
}

impl Proved {
    fn identity(identity: impl Into<String>) -> Self {
        Self { name: None, identity: identity.into(), token: None }
    }

    /// For the methods that say nothing about a server.
    fn nothing() -> Self {
        Self::identity(Peer::unauthenticated().identity)
    }

    fn account(user: String, settings: &Settings) -> Self {
        Self { identity: format!("{user}@{}", settings.uid_domain), name: Some(user), token: None }
    }

    fn into_peer(self, method: Method, settings: &Settings) -> Result<Peer> {
        let mapped = self.name.and_then(|name| settings.map_file.identity(method, &name));
        let identity = match mapped {
            Some(user) if !user.contains('@') => format!("{user}@{}", settings.uid_domain),
            mapped => mapped.unwrap_or(self.identity),
        };
        if identity.is_empty() || identity.len() > 1024 || identity.contains(char::is_control) {
            return Err(Error::security("the identity is empty, too long or holds a control character"));
        }
        let identity = match identity.rsplit_once('@') {
            Some((user, domain)) => format!("{user}@{}", domain.to_lowercase()),
            None => identity,
        };
        let limits = self.token.as_ref().and_then(Claims::limits);
        Ok(Peer { identity, proof: Proof::Method(method), limits, token: self.token.map(Arc::new) })
    }
}

/// One method's outcome. After a refusal, which says why, both sides are ready to try another.
type Attempt = std::result::Result<Proved, String>;

/// The outcome of all rounds.
pub struct Outcome {
    /// `Ok(None)` if every method failed and the connection can go on.
    pub peer: Result<Option<Peer>>,
    /// Each method that failed, and why.
    pub failures: Vec<(Method, String)>,
}

impl Outcome {
    /// Why nobody was authenticated.
    pub fn causes(&self) -> String {
        let causes = self.failures.iter().map(|(method, cause)| format!("{method}: {cause}"));
        let causes: Vec<_> = causes.chain(self.peer.as_ref().err().map(Error::to_string)).collect();
        if causes.is_empty() { "the client has credentials for none of our methods".into() } else { causes.join("; ") }
    }
}

/// The client's side. `server` is the address that was dialled.
pub struct AsClient<'a> {
    pub settings: &'a Settings,
    pub server: &'a Address,
    pub issuer: Issuer,
}

impl AsClient<'_> {
    pub async fn authenticate(&self, connection: &mut Connection, methods: Vec<Method>) -> Outcome {
        let mut failures = Vec::new();
        let limit = self.settings.policy(Level::Client).authentication_timeout;
        let peer = within(limit, self.rounds(connection, methods, &mut failures)).await;
        Outcome { peer, failures }
    }

    async fn rounds(
        &self,
        connection: &mut Connection,
        mut methods: Vec<Method>,
        failures: &mut Vec<(Method, String)>,
    ) -> Result<Option<Peer>> {
        loop {
            connection.send_int(methods.iter().fold(0, |mask, &method| mask | method as i32)).await?;
            let bit = connection.receive_int().await?;
            if bit == 0 {
                return Ok(None);
            }
            let method = methods.iter().copied().find(|&method| method as i64 == bit);
            let method = method.ok_or_else(|| Error::protocol("the server chose a method that we did not offer"))?;
            match self.attempt(connection, method).await? {
                Ok(proved) => return proved.into_peer(method, self.settings).map(Some),
                Err(cause) => failures.push((method, cause)),
            }
            methods.retain(|&other| other != method);
        }
    }

    async fn attempt(&self, connection: &mut Connection, method: Method) -> Result<Attempt> {
        match method {
            Method::Anonymous => claim::anonymous_client(connection).await,
            Method::ClaimToBe => claim::client(connection, self.settings).await,
            Method::Fs | Method::FsRemote => fs::client(connection, self, method).await,
            Method::Token | Method::Password => shared_key::client(connection, self, method).await,
            Method::Ssl => Box::pin(ssl::client(connection, self)).await,
            #[cfg(feature = "kerberos")]
            Method::Kerberos => kerberos::client(connection, self).await,
            #[cfg(feature = "munge")]
            Method::Munge => munge::client(connection).await,
            #[cfg(not(all(feature = "kerberos", feature = "munge")))]
            _ => Err(Error::Security(format!("this build has no {method}"))),
        }
    }
}

/// The server's side. `address` is the one that we advertise.
pub struct AsServer<'a> {
    pub settings: &'a Settings,
    pub address: &'a Address,
    pub level: Level,
}

impl AsServer<'_> {
    pub async fn authenticate(&self, connection: &mut Connection, methods: Vec<Method>) -> Outcome {
        let mut failures = Vec::new();
        let limit = self.settings.policy(self.level).authentication_timeout;
        let peer = within(limit, self.rounds(connection, methods, &mut failures)).await;
        Outcome { peer, failures }
    }

    async fn rounds(
        &self,
        connection: &mut Connection,
        mut methods: Vec<Method>,
        failures: &mut Vec<(Method, String)>,
    ) -> Result<Option<Peer>> {
        loop {
            let mask = connection.receive_int().await?;
            let method = methods.iter().copied().find(|&method| mask & method as i64 != 0);
            connection.send_int(method.map_or(0, |method| method as i32)).await?;
            let Some(method) = method else { return Ok(None) };
            match self.attempt(connection, method).await? {
                Ok(proved) => {
                    let mut peer = proved.into_peer(method, self.settings)?;
                    if method == Method::ClaimToBe {
                        peer.limits = Some(vec![self.level]);
                    }
                    return Ok(Some(peer));
                }
                Err(cause) => failures.push((method, cause)),
            }
            methods.retain(|&other| other != method);
        }
    }

    async fn attempt(&self, connection: &mut Connection, method: Method) -> Result<Attempt> {
        match method {
            Method::Anonymous => claim::anonymous_server(connection).await,
            Method::ClaimToBe => claim::server(connection, self.settings).await,
            Method::Fs | Method::FsRemote => fs::server(connection, self, method).await,
            Method::Token | Method::Password => shared_key::server(connection, self.settings, method).await,
            Method::Ssl => Box::pin(ssl::server(connection, self.settings)).await,
            #[cfg(feature = "kerberos")]
            Method::Kerberos => kerberos::server(connection, &self.settings.kerberos).await,
            #[cfg(feature = "munge")]
            Method::Munge => munge::server(connection, self.settings).await,
            #[cfg(not(all(feature = "kerberos", feature = "munge")))]
            _ => Err(Error::Security(format!("this build has no {method}"))),
        }
    }
}

fn account_name(uid: nix::unistd::Uid) -> std::result::Result<String, String> {
    let user = nix::unistd::User::from_uid(uid).ok().flatten();
    user.map(|user| user.name).ok_or_else(|| format!("user id {uid} has no account on this host"))
}

/// The client's view of a method that ends with the server's bare verdict.
fn verdict(is_accepted: bool) -> Attempt {
    if is_accepted { Ok(Proved::nothing()) } else { Err("the server refused us".into()) }
}

/// Runs a library's call that may wait for a daemon of its own.
#[cfg(any(feature = "kerberos", feature = "munge"))]
async fn blocking<T: Send + 'static>(
    call: impl FnOnce() -> std::result::Result<T, String> + Send + 'static,
) -> std::result::Result<T, String> {
    tokio::task::spawn_blocking(call).await.unwrap_or_else(|error| Err(error.to_string()))
}

/// The same, to check the credential of a caller from `host`.
#[cfg(any(feature = "kerberos", feature = "munge"))]
async fn blocking_for<T: Send + 'static>(
    host: std::net::IpAddr,
    call: impl FnOnce() -> std::result::Result<T, String> + Send + 'static,
) -> std::result::Result<T, String> {
    use super::threads::Threads;
    static FOR_CREDENTIALS: Threads = Threads::new();
    FOR_CREDENTIALS.run(host, call).await.unwrap_or_else(|error| Err(error.to_string()))
}
