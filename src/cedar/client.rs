//! Opening a command: connecting, then resuming a session or negotiating a new one.

use std::sync::Arc;
use std::time::Duration;

use classad::Ad;

use super::command::DC_AUTHENTICATE;
use super::error::{printable, within};
use super::network::{self, ccb, dial};
use super::security::methods::{self, AsClient, Issuer};
use super::security::{
    Cipher, Features, HandshakeAd, KeyExchange, Level, Method, Peer, Policy, Protection, Requirement, Session,
    SessionKey, nonce,
};
use super::{Address, Connection, Error, Node, Result, Settings, VERSION};

const MESSAGE_LIMIT: usize = 64 << 20;

/// How to open one command.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// A session that the server gave out for this purpose, such as a submitter ad's `Capability`.
    pub capability: Option<&'a str>,
    /// The limit on opening the command, and after that on each silence.
    pub timeout: Duration,
}

impl Options<'_> {
    /// No capability, and this timeout.
    pub fn timeout(timeout: Duration) -> Self {
        Self { capability: None, timeout }
    }
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self::timeout(Duration::from_secs(20))
    }
}

/// Opens commands to other daemons. Clones share their sessions.
#[derive(Clone)]
pub struct Client {
    pub(super) node: Node,
}

impl Client {
    /// A client for a process that serves no commands.
    pub fn new(settings: Settings) -> Self {
        Node::new(settings).client()
    }

    /// Connects and names the command. Its payload, if it has one, is the next message.
    pub async fn start_command(&self, server: &Address, command: i32, options: Options<'_>) -> Result<Connection> {
        let server = &dial::locate(&self.node.settings().network, server)?;
        let call = Call::new(&self.node, server, command, options);
        if call.route.parameter("CCBID").is_none() {
            return self.start_directly(server, command, options).await;
        }
        within(options.timeout, call.open(|| ccb::connect(&self.node, &call.route, options.timeout))).await
    }

    pub(super) async fn start_directly(
        &self,
        server: &Address,
        command: i32,
        options: Options<'_>,
    ) -> Result<Connection> {
        let call = Call::new(&self.node, server, command, options);
        within(options.timeout, call.open(|| dial::connect(&self.node, &call.route, options.timeout))).await
    }
}

/// One command being opened.
struct Call<'a> {
    node: &'a Node,
    settings: Arc<Settings>,
    server: &'a Address,
    /// The server's address as seen from here.
    route: Address,
    command: i32,
    capability: Option<&'a str>,
}

impl<'a> Call<'a> {
    fn new(node: &'a Node, server: &'a Address, command: i32, options: Options<'a>) -> Self {
        let settings = node.settings();
        let capability = options.capability.filter(|_| settings.security.use_capabilities);
        Self { node, route: dial::route(&settings.network, server), settings, server, command, capability }
    }

    fn policy(&self) -> &Policy {
        self.settings.security.policy(Level::Client)
    }

    /// A server hangs up on a session that it does not know, so each try needs a connection of its own.
    async fn open<F: Future<Output = Result<Connection>>>(&self, connect: impl Fn() -> F) -> Result<Connection> {
        let mut connection = connect().await?;
        for session in self.sessions(&connection).await {
            if self.resume(&mut connection, &session).await? {
                connection.set_message_limit(MESSAGE_LIMIT);
                return Ok(connection);
            }
            tracing::info!(target: "D_SECURITY", "SECMAN: {} does not know the session that we offered", self.server);
            self.node.sessions().forget(self.server, &session);
            connection = connect().await?;
        }
        let mut proposal = self.propose(&mut connection, &self.policy().ciphers).await?;
        if proposal.passes_over_aes() {
            // A server picks by the order of its own list, so only an offer of nothing else gets AES.
            drop(connection);
            connection = connect().await?;
            proposal = self.propose(&mut connection, &[Cipher::Aes]).await?;
        }
        Box::pin(self.conclude(&mut connection, proposal)).await?;
        connection.set_message_limit(MESSAGE_LIMIT);
        Ok(connection)
    }

    /// The sessions worth offering, the best first.
    async fn sessions(&self, connection: &Connection) -> Vec<Arc<Session>> {
        let given = self.capability.and_then(|text| Session::from_capability(text, &self.settings.security));
        let stored = self.node.sessions().find(self.server, self.command);
        let family = self.node.sessions().family(self.server).filter(|_| self.may_be_family(connection));
        let mut sessions = Vec::new();
        for session in [given.map(Arc::new), stored, family].into_iter().flatten() {
            match self.accept(&session.peer, session.key_to_offer(&self.policy().ciphers), connection).await {
                Ok(()) => sessions.push(session),
                Err(cause) => {
                    tracing::info!(target: "D_SECURITY", "SECMAN: not using a session with {}: {cause}", self.server)
                }
            }
        }
        sessions
    }

    fn may_be_family(&self, connection: &Connection) -> bool {
        let shared_port = self.node.address().filter(|ours| ours.parameter("sock").is_some()).map(|ours| ours.port());
        let is_same_port =
            shared_port.is_none_or(|port| port == self.route.port() || port == 0 || self.route.port() == 0);
        is_same_port && network::is_this_host(connection.peer_address().ip())
    }

    /// Whether our own settings let us talk to this server in this way, whatever it decided.
    async fn accept(&self, server: &Peer, key: Option<&SessionKey>, connection: &Connection) -> Result<()> {
        self.policy().check(Level::Client, server, Protection::of(key)).map_err(Error::Security)?;
        if server.has_capability() {
            return Ok(());
        }
        let verdict = self.settings.security.access.check(Level::Client, server, connection.peer_address().ip()).await;
        verdict.map_err(|cause| Error::Security(format!("we do not trust the server {}: {cause}", server.identity)))
    }

    fn request(&self) -> Ad {
        let mut request = Ad::new();
        request.set("Command", i64::from(self.command));
        request.set("RemoteVersion", VERSION);

        // A collector answers a negotiator's queries first and keeps a worker for them, which our tools must not take.
        request.set("Subsystem", if self.node.endpoint().is_some() { "NEGOTIATOR" } else { "TOOL" });
        request.set("ConnectSinful", self.server.to_string());
        request
    }

    /// Returns false if the server does not know the session.
    async fn resume(&self, connection: &mut Connection, session: &Session) -> Result<bool> {
        let mut request = self.request();
        let key = session.key_to_offer(&self.policy().ciphers);
        if let Some(key) = key {
            request.set("CryptoMethods", key.cipher.to_string());
        }
        request.set("UseSession", "YES");
        request.set("Sid", session.id.as_str());
        request.set("ResumeResponse", true);
        request.set("Nonce", nonce()?);
        connection.send(connection.message().int(DC_AUTHENTICATE).ad(&request)).await?;
        let answer = HandshakeAd::receive(connection).await?;
        match answer.text("ReturnCode").unwrap_or_default().as_str() {
            "AUTHORIZED" => {}
            "SID_NOT_FOUND" => return Ok(false),
            code => return Err(Error::Denied(format!("the server answered '{}' to our session", printable(code)))),
        }
        connection.set_peer_version(answer.version());
        connection.end_handshake(key)?;
        Ok(true)
    }

    /// Asks for a new session with one of `ciphers`, and reads the server's decision.
    async fn propose(&self, connection: &mut Connection, ciphers: &[Cipher]) -> Result<Proposal> {
        let methods = methods::usable(&self.settings.security, Level::Client);
        let (request, exchange) = self.offer(&methods, ciphers)?;
        connection.send(connection.message().int(DC_AUTHENTICATE).ad(&request)).await?;
        let decision = HandshakeAd::receive(connection).await.map_err(|error| match error {
            Error::Closed => Error::security(
                "the server hung up on the handshake: it is gone, lacks the command, or has conflicting SEC_ settings",
            ),
            other => other,
        })?;
        Ok(Proposal { methods, ciphers: ciphers.into(), exchange, decision })
    }

    /// Carries out the server's decision if our settings allow it, and stores the session.
    async fn conclude(&self, connection: &mut Connection, mut proposal: Proposal) -> Result<()> {
        let key = proposal.take_key()?;
        let Proposal { methods, decision, .. } = proposal;
        connection.set_peer_version(decision.version());
        let server = match decision.is_yes("Authentication") {
            true => self.authenticate(connection, &decision, methods).await?,
            false => Peer::unauthenticated(),
        };
        self.accept(&server, key.as_ref(), connection).await?;
        connection.end_handshake(key.as_ref())?;

        let answer = HandshakeAd::receive(connection).await?;
        if answer.text("ReturnCode").is_some_and(|code| code != "AUTHORIZED") {
            let user = printable(&answer.text("User").unwrap_or_default());
            return Err(Error::Denied(format!("the server does not allow command {} to {user}", self.command)));
        }
        if let Some(id) = answer.text("Sid") {
            let duration = self.policy().duration_with(decision.seconds("SessionDuration"));
            let lease = decision.seconds("SessionLease").map_or(self.policy().session_lease, Policy::lease);
            let commands = answer.list("ValidCommands").iter().filter_map(|number| number.parse().ok()).collect();
            self.node.sessions().store(
                self.server,
                commands,
                Session::lasting(id, Vec::from_iter(key), server).expiring(duration, lease),
            );
        }
        Ok(())
    }

    fn offer(&self, methods: &[Method], ciphers: &[Cipher]) -> Result<(Ad, Option<KeyExchange>)> {
        let policy = self.policy();
        let authentication = match policy.authentication {
            Requirement::Required if methods.is_empty() => {
                return Err(Error::security(
                    "authentication is required, but we have credentials for none of SEC_CLIENT_AUTHENTICATION_METHODS",
                ));
            }
            _ if methods.is_empty() => Requirement::Never,
            wanted => wanted,
        };
        let strongest = policy.authentication.max(policy.encryption).max(policy.integrity);
        let mut request = self.request();
        request.set("NewSession", "YES");
        request.set("Enact", "NO");
        request.set("NegotiatedSession", true);
        request.set("AuthenticationNew", authentication.name());
        // Older servers make a key only by authenticating.
        request.set("Authentication", strongest.name());
        request.set("Encryption", policy.encryption.name());
        request.set("Integrity", policy.integrity.name());
        request.set("AuthMethods", Method::wire_list(methods));
        request.set("CryptoMethods", Cipher::wire_list(ciphers));
        request.set("SessionDuration", policy.session_duration.as_secs().to_string());
        request.set("SessionLease", policy.session_lease.unwrap_or_default().as_secs() as i64);
        let exchange = (strongest != Requirement::Never).then(KeyExchange::new).transpose()?;
        if let Some(exchange) = &exchange {
            request.set("ECDHPublicKey", exchange.public_key());
        }
        Ok((request, exchange))
    }

    async fn authenticate(
        &self,
        connection: &mut Connection,
        decision: &HandshakeAd,
        ours: Vec<Method>,
    ) -> Result<Peer> {
        let theirs = [decision.list("AuthMethodsList"), decision.list("AuthMethods")].concat();
        let is_shared = |method: &Method| theirs.iter().any(|name| Method::parse(name) == Some(*method));
        let shared: Vec<_> = ours.iter().copied().filter(is_shared).collect();
        if shared.is_empty() {
            let ours = Method::wire_list(&ours);
            return Err(Error::Security(format!("the server takes none of our authentication methods ({ours})")));
        }
        let issuer = Issuer { trust_domain: decision.text("TrustDomain"), key_names: decision.list("IssuerKeys") };
        let client = AsClient { settings: &self.settings.security, server: &self.route, issuer };
        let outcome = client.authenticate(connection, shared).await;
        let is_optional =
            decision.boolean("AuthRequired") == Some(false) && self.policy().authentication != Requirement::Required;
        match outcome.peer {
            Ok(Some(server)) => match connection.receive_int().await? {
                0 => Ok(server),
                _ => Err(Error::security("the server sent a key in the way of releases before 9.0")),
            },
            Ok(None) if is_optional => Ok(Peer::unauthenticated()),
            _ => Err(Error::Security(format!("authentication failed: {}", outcome.causes()))),
        }
    }
}

/// What we offered for a new session, and what the server made of it.
struct Proposal {
    methods: Vec<Method>,
    ciphers: Vec<Cipher>,
    exchange: Option<KeyExchange>,
    decision: HandshakeAd,
}

impl Proposal {
    fn chosen_cipher(&self) -> Option<Cipher> {
        self.decision.ciphers("CryptoMethods").first().copied()
    }

    /// Whether the server chose an old cipher although both sides have AES.
    fn passes_over_aes(&self) -> bool {
        self.decision.text("ECDHPublicKey").is_some()
            && self.chosen_cipher().is_some_and(|cipher| cipher != Cipher::Aes)
            && self.ciphers.contains(&Cipher::Aes)
            && self.decision.ciphers("CryptoMethodsList").contains(&Cipher::Aes)
    }

    /// The new session's key; `None` if the server does without one.
    fn take_key(&mut self) -> Result<Option<SessionKey>> {
        let features =
            Features { encryption: self.decision.is_yes("Encryption"), integrity: self.decision.is_yes("Integrity") };
        let cipher = self.chosen_cipher().filter(|cipher| self.ciphers.contains(cipher));
        match (cipher, self.exchange.take(), self.decision.text("ECDHPublicKey")) {
            (Some(cipher), Some(exchange), Some(theirs)) => exchange.finish(&theirs, cipher, features).map(Some),
            _ if !features.any() => Ok(None),
            (None, ..) => Err(Error::Security(format!(
                "no cipher in common: the server takes none of SEC_CLIENT_CRYPTO_METHODS ({})",
                Cipher::wire_list(&self.ciphers)
            ))),
            _ => Err(Error::security("the server wants a key, but not by ECDH")),
        }
    }
}
