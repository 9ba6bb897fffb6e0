//! The server's half of opening a command.

use std::time::Duration;

use classad::Ad;

use super::Acceptor;
use super::commands::Command;
use crate::command::{DC_AUTHENTICATE, DC_SEC_QUERY};
use crate::error::printable;
use crate::security::methods::{self, AsServer};
use crate::security::{
    Cipher, Features, HandshakeAd, KeyExchange, Level, Method, Peer, Policy, Protection, Requirement, Session,
    SessionKey, Settings, nonce, random,
};
use crate::{Connection, Error, Incoming, Result, VERSION};

/// A server keeps a session this much longer than its client does.
const SESSION_SLACK: Duration = Duration::from_secs(20);

/// A command that may run, and its caller.
pub struct Authorized<'d> {
    pub command: &'d Command,
    pub peer: Peer,
}

pub struct Handshake<'d, 'c> {
    pub acceptor: &'d Acceptor,
    pub settings: &'c Settings,
    pub connection: &'c mut Connection,
}

impl<'d> Handshake<'d, '_> {
    /// A command that came with no handshake at all.
    pub async fn raw(self, number: i32, payload: Incoming) -> Result<Authorized<'d>> {
        let command = self.command(Some(number))?;
        let peer = Peer::unauthenticated();
        let level = command.level;
        let policy = self.settings.policy(command.level);
        if level != Level::Allow {
            policy.check(level, &peer, Protection::default()).map_err(|cause| self.denial(command, &peer, &cause))?;
            if policy.requires_handshake {
                return Err(self.denial(command, &peer, &format!("SEC_{level}_NEGOTIATION is REQUIRED")));
            }
        }
        self.authorize(command, &peer).await?;
        self.connection.end_handshake(None)?;
        self.connection.keep_payload(payload);
        Ok(Authorized { command, peer })
    }

    /// `None` if the caller only wanted a session, or to know whether it may send the command.
    pub async fn secured(mut self, mut first: Incoming) -> Result<Option<Authorized<'d>>> {
        let request = HandshakeAd::read(&mut first)?;
        let number = request.command("Command");
        let is_inquiry = matches!(number, Some(DC_AUTHENTICATE | DC_SEC_QUERY));
        let command = self.command(if is_inquiry { request.command("AuthCommand") } else { number })?;
        self.connection.set_peer_version(request.version());
        let peer = match request.is_yes("UseSession") {
            true => self.resume(&request, command).await?,
            false => self.negotiate(&request, command).await?,
        };
        if number == Some(DC_SEC_QUERY) {
            self.send(&ping_answer(&peer)).await?;
        }
        Ok((!is_inquiry).then_some(Authorized { command, peer }))
    }

    fn command(&self, number: Option<i32>) -> Result<&'d Command> {
        let number = number.ok_or_else(|| Error::protocol("the handshake names no command"))?;
        self.acceptor
            .commands
            .get(number)
            .ok_or_else(|| Error::Protocol(format!("command {number} is not served here")))
    }

    async fn send(&mut self, ad: &Ad) -> Result<()> {
        self.connection.send(self.connection.message().ad(ad)).await
    }

    async fn resume(&mut self, request: &HandshakeAd, command: &Command) -> Result<Peer> {
        let session = self.acceptor.node.sessions().resume(&request.text("Sid").unwrap_or_default());
        let resumed = match &session {
            Some(session) => {
                session.key_for_caller(request.ciphers("CryptoMethods").first().copied()).map(|key| (session, key))
            }
            None => Err("the session that it offers is unknown or has expired".into()),
        };
        if request.boolean("ResumeResponse") == Some(true) {
            let mut answer = Ad::new();
            answer.set("ReturnCode", if resumed.is_ok() { "AUTHORIZED" } else { "SID_NOT_FOUND" });
            answer.set("RemoteVersion", VERSION);
            answer.set("Nonce", nonce()?);
            self.send(&answer).await?;
        }
        let (session, key) = resumed.map_err(Error::Security)?;
        self.connection.end_handshake(key)?;
        // A session from a laxer level's handshake must not open a stricter level's commands.
        let level = command.level;
        let peer = &session.peer;
        if level != Level::Allow && !session.level.is_some_and(|negotiated| negotiated.implies(level)) {
            let policy = self.settings.policy(level);
            let verdict = policy.check(level, peer, Protection::of(key)).and(policy.check_method(level, peer));
            verdict.map_err(|cause| self.denial(command, peer, &cause))?;
        }
        self.authorize(command, peer).await?;
        Ok(peer.clone())
    }

    async fn negotiate(&mut self, request: &HandshakeAd, command: &Command) -> Result<Peer> {
        let decision = Decision::new(self.settings, command, request).map_err(|cause| {
            Error::Security(format!("command {} ({}), level {}: {cause}", command.number, command.name, command.level))
        })?;
        let mut answer = decision.ad(self.settings);
        let key = decision.key.as_ref().map(|terms| terms.exchange(&mut answer)).transpose()?;
        self.send(&answer).await?;
        let peer = if decision.authenticates { self.authenticate(&decision, command).await? } else { None };
        let peer = peer.unwrap_or_else(Peer::unauthenticated);
        self.connection.end_handshake(key.as_ref())?;

        let verdict = self.authorize(command, &peer).await;
        // The id alone is enough to send a command that has no payload, so it must be as hard to guess as a key.
        let id = hex::encode(random::<24>()?);
        // A command that anybody may send must not earn a session that is spared the policies of lower levels.
        let level = if command.alternatives.contains(&Level::Allow) { Level::Allow } else { command.level };
        let mut answer = Ad::new();
        answer.set("ReturnCode", if verdict.is_ok() { "AUTHORIZED" } else { "DENIED" });
        answer.set("Sid", id.as_str());
        answer.set("User", peer.identity.as_str());
        answer.set("TriedAuthentication", decision.authenticates);
        answer.set("ValidCommands", self.acceptor.commands.valid_at(level, peer.is_mapped()));
        if verdict.is_ok() {
            let lease = decision.lease.map(|lease| lease + SESSION_SLACK);
            let session = Session::lasting(id, Vec::from_iter(key), peer.clone())
                .expiring(decision.duration + SESSION_SLACK, lease);
            self.acceptor.node.sessions().serve(session.at_level(level));
        }
        let sent = self.send(&answer).await;
        verdict.and(sent).map(|()| peer)
    }

    async fn authenticate(&mut self, decision: &Decision, command: &Command) -> Result<Option<Peer>> {
        let address = self.acceptor.endpoint.address();
        let server = AsServer { settings: self.settings, address: &address, level: command.level };
        let outcome = server.authenticate(self.connection, decision.methods.clone()).await;
        if outcome.peer.is_err() || (decision.requires_authentication && matches!(outcome.peer, Ok(None))) {
            return Err(Error::Security(format!("authentication for {} failed: {}", command.name, outcome.causes())));
        }
        // FS fails for every caller from another host, which is no news.
        for (method, cause) in outcome.failures.iter().filter(|(method, _)| *method != Method::Fs) {
            tracing::warn!("DC_AUTHENTICATE: {} failed {method}: {cause}", self.connection.peer_address().ip());
        }
        let peer = outcome.peer?;
        if let Some((method, peer)) = peer.as_ref().and_then(|peer| Some((peer.method()?, peer))) {
            tracing::info!(target: "D_SECURITY", "DC_AUTHENTICATE: authenticated {} by {method}", peer.identity);
            // "No wrapped key follows."
            self.connection.send_int(0).await?;
        }
        Ok(peer)
    }

    async fn authorize(&self, command: &Command, peer: &Peer) -> Result<()> {
        if command.forces_authentication && !peer.is_mapped() {
            return Err(self.denial(command, peer, "the command needs an authenticated, mapped identity"));
        }
        // A handshake can be drawn out, so what counts is what is allowed at its end.
        let current = self.acceptor.node.settings();
        if peer.token.as_ref().is_some_and(|claims| claims.is_revoked(&current.security.tokens)) {
            return Err(self.denial(command, peer, "its token is revoked by SEC_TOKEN_REVOCATION_EXPR"));
        }
        let access = &current.security.access;
        let ip = self.connection.peer_address().ip();
        let Err(cause) = access.check(command.level, peer, ip).await else { return Ok(()) };
        for &level in &command.alternatives {
            if access.check(level, peer, ip).await.is_ok() {
                return Ok(());
            }
        }
        Err(self.denial(command, peer, &cause))
    }

    fn denial(&self, command: &Command, peer: &Peer, cause: &str) -> Error {
        let Command { number, name, level, .. } = command;
        let user = &peer.identity;
        let ip = self.connection.peer_address().ip();
        Error::Denied(format!(
            "{user} from host {ip} for command {number} ({name}), access level {level}: reason: {cause}"
        ))
    }
}

/// What the session's key will be made from, and for.
struct KeyTerms {
    /// The client's half of ECDH.
    client_key: String,
    cipher: Cipher,
    features: Features,
}

impl KeyTerms {
    fn exchange(&self, answer: &mut Ad) -> Result<SessionKey> {
        let exchange = KeyExchange::new()?;
        answer.set("ECDHPublicKey", exchange.public_key());
        exchange.finish(&self.client_key, self.cipher, self.features)
    }
}

fn ping_answer(peer: &Peer) -> Ad {
    let mut answer = Ad::new();
    answer.set("AuthorizationSucceeded", true);
    for (name, claim) in [("AuthTokenSubject", "sub"), ("AuthTokenIssuer", "iss"), ("AuthTokenId", "jti")] {
        if let Some(value) = peer.token.as_ref().and_then(|claims| claims.text(claim)) {
            answer.set(name, value);
        }
    }
    answer
}

/// What the two sides' policies come to.
struct Decision {
    authenticates: bool,
    requires_authentication: bool,
    methods: Vec<Method>,
    key: Option<KeyTerms>,
    duration: Duration,
    lease: Option<Duration>,
}

impl Decision {
    fn new(settings: &Settings, command: &Command, request: &HandshakeAd) -> std::result::Result<Self, String> {
        let policy = settings.policy(command.level);
        let offered = request.list("AuthMethods");
        let ours = methods::usable(settings, command.level);
        let is_offered = |method: &Method| offered.iter().any(|name| Method::parse(name) == Some(*method));
        let methods: Vec<_> = ours.iter().copied().filter(is_offered).collect();

        let (our_requirement, their_requirement) = authentication_requirements(policy, command, request);
        let requires_authentication = our_requirement.max(their_requirement) == Requirement::Required;
        let wants_authentication = reconcile("authentication", our_requirement, their_requirement)?;
        if requires_authentication && methods.is_empty() {
            let offered = printable(&offered.join(","));
            let ours = Method::wire_list(&ours);
            return Err(format!("no authentication method in common: the client has '{offered}', and we '{ours}'"));
        }
        let authenticates = wants_authentication && !methods.is_empty();

        let key = key_terms(policy, request)?;
        let leases = [policy.session_lease, request.seconds("SessionLease").and_then(Policy::lease)];
        Ok(Self {
            authenticates,
            requires_authentication,
            methods,
            key,
            duration: policy.duration_with(request.seconds("SessionDuration")),
            lease: leases.into_iter().flatten().min(),
        })
    }

    fn ad(&self, settings: &Settings) -> Ad {
        let word = |yes| if yes { "YES" } else { "NO" };
        let features = match &self.key {
            // AES is on regardless, which HTCondor admits to only in these cases.
            Some(key) if key.cipher == Cipher::Aes && (key.features.any() || self.authenticates) => Features::BOTH,
            Some(key) => key.features,
            None => Features::default(),
        };
        let mut ad = Ad::new();
        ad.set("Authentication", word(self.authenticates));
        ad.set("Encryption", word(features.encryption));
        ad.set("Integrity", word(features.integrity));
        ad.set("AuthRequired", self.requires_authentication);
        ad.set("AuthMethodsList", Method::wire_list(&self.methods));
        ad.set("AuthMethods", Method::wire_list(self.methods.get(..1).unwrap_or_default()));
        if let Some(key) = &self.key {
            ad.set("CryptoMethodsList", key.cipher.to_string());
            ad.set("CryptoMethods", key.cipher.to_string());
        }
        ad.set("SessionDuration", self.duration.as_secs().to_string());
        ad.set("SessionLease", self.lease.unwrap_or_default().as_secs() as i64);
        ad.set("TrustDomain", settings.tokens.trust_domain.as_str());
        if self.methods.contains(&Method::Token) {
            ad.set("IssuerKeys", settings.tokens.signing_key_names().join(","));
        }
        ad.set("Enact", "YES");
        ad.set("NegotiatedSession", true);
        ad.set("RemoteVersion", VERSION);
        ad
    }
}

/// `None` if the session can and may do without a key.
fn key_terms(policy: &Policy, request: &HandshakeAd) -> std::result::Result<Option<KeyTerms>, String> {
    let theirs = |name| request.requirement(name).unwrap_or(Requirement::Never);
    let features = Features {
        encryption: reconcile("encryption", policy.encryption, theirs("Encryption"))?,
        integrity: reconcile("integrity", policy.integrity, theirs("Integrity"))?,
    };
    let offered = request.ciphers("CryptoMethods");
    let common: Vec<_> = policy.ciphers.iter().copied().filter(|cipher| offered.contains(cipher)).collect();
    match (request.text("ECDHPublicKey"), Cipher::best(&common)) {
        (Some(client_key), Some(cipher)) => Ok(Some(KeyTerms { client_key, cipher, features })),
        _ if !features.any() => Ok(None),
        (None, _) => Err("a key is needed, and the client does not offer ECDH".into()),
        (_, None) => Err(format!(
            "no cipher in common: the client has '{}', and we '{}'",
            Cipher::wire_list(&offered),
            Cipher::wire_list(&policy.ciphers)
        )),
    }
}

/// Ours and the client's. An older client makes a key only by authenticating, so for it encryption implies that.
fn authentication_requirements(
    policy: &Policy,
    command: &Command,
    request: &HandshakeAd,
) -> (Requirement, Requirement) {
    let ours = match command.level {
        _ if command.forces_authentication => Requirement::Required,
        Level::Allow => Requirement::Optional,
        _ => policy.authentication,
    };
    match request.requirement("AuthenticationNew") {
        Some(theirs) => (ours, theirs),
        None => {
            let theirs = request.requirement("Authentication").unwrap_or(Requirement::Never);
            (ours.max(policy.encryption).max(policy.integrity), theirs)
        }
    }
}

fn reconcile(feature: &str, ours: Requirement, theirs: Requirement) -> std::result::Result<bool, String> {
    let conflict = || format!("{feature} is {} here, and {} for the client", ours.name(), theirs.name());
    ours.reconcile(theirs).ok_or_else(conflict)
}
