//! Security sessions: the outcome of a handshake, kept so that later commands can skip it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use super::peer::Proof;
use super::{Cipher, Level, Peer, SessionKey, Settings, capability, random};
use crate::{Address, Error, Result};
use sys::lock;
use sys::time::unix_time;

/// The most sessions that callers can make us keep.
pub(super) const MAX_SERVED: usize = 10_000;
const ADMINISTRATION_LIFETIME: Duration = Duration::from_secs(1800);
const ADMINISTRATION_RENEWAL: Duration = Duration::from_secs(30);

const PARENT_LEVELS: &[Level] = &[Level::Administrator, Level::Daemon];
const FAMILY_LEVELS: &[Level] = &[
    Level::Administrator,
    Level::Daemon,
    Level::Negotiator,
    Level::AdvertiseStartd,
    Level::AdvertiseSchedd,
    Level::AdvertiseMaster,
];
const ADMINISTRATION_IDENTITY: &str = "collector-side@matchsession";

pub struct Session {
    pub id: String,
    /// A handshake makes at most one. A capability has one for each of its issuer's ciphers, in the issuer's order.
    pub keys: Vec<SessionKey>,
    pub peer: Peer,
    /// The level by whose policy a served session was negotiated.
    pub level: Option<Level>,
    expires: Option<Instant>,
    lease: Option<Duration>,
    last_used: Mutex<Instant>,
}

impl Session {
    pub fn lasting(id: String, keys: Vec<SessionKey>, peer: Peer) -> Self {
        Self { id, keys, peer, level: None, expires: None, lease: None, last_used: Mutex::new(Instant::now()) }
    }

    /// Ends the session after `duration`, or once it has gone unused for `lease`.
    pub fn expiring(self, duration: Duration, lease: Option<Duration>) -> Self {
        Self { expires: Instant::now().checked_add(duration), lease, ..self }
    }

    pub fn at_level(self, level: Level) -> Self {
        Self { level: Some(level), ..self }
    }

    /// The session in a capability that a daemon gave out so that we can call it.
    pub fn from_capability(capability: &str, settings: &Settings) -> Option<Self> {
        let issuer = Peer::new("submit-side@matchsession", Proof::Capability(&[]));
        capability::session(capability, issuer, settings, Level::Client)
    }

    /// The key with which we call: that of AES, or else the first of the `allowed` ciphers, or else the first of all.
    pub fn key_to_offer(&self, allowed: &[Cipher]) -> Option<&SessionKey> {
        self.keys.iter().min_by_key(|key| (key.cipher != Cipher::Aes, !allowed.contains(&key.cipher)))
    }

    /// The key for a caller that names `cipher`, or why it cannot have the session.
    pub fn key_for_caller(&self, cipher: Option<Cipher>) -> std::result::Result<Option<&SessionKey>, String> {
        let Some(first) = self.keys.first() else { return Ok(None) };
        let Some(cipher) = cipher else { return Ok(self.key_to_offer(&[])) };
        let key = self.keys.iter().find(|key| key.cipher == cipher);
        let key = key.ok_or_else(|| format!("the session that it offers has no key for {cipher}"))?;
        // Otherwise whoever has seen the id of an AES session could name BLOWFISH, and need no key at all.
        if first.cipher == Cipher::Aes && !key.features.integrity {
            return Err(format!("it offers an AES session with {cipher} and no integrity check"));
        }
        Ok(Some(key))
    }

    fn is_live(&self) -> bool {
        let is_lapsed = self.lease.is_some_and(|lease| lock(&self.last_used).elapsed() >= lease);
        !is_lapsed && self.expires.is_none_or(|end| Instant::now() < end)
    }

    fn renewed(self: &Arc<Self>) -> Option<Arc<Self>> {
        self.is_live().then(|| {
            *lock(&self.last_used) = Instant::now();
            self.clone()
        })
    }
}

/// A session that a server gave us, and the commands that it is for.
struct Stored {
    session: Arc<Session>,
    commands: HashSet<i32>,
}

/// The session that we share with the daemon that started us.
struct Parent {
    address: Address,
    session: Arc<Session>,
}

/// Our latest administration capability.
struct Administration {
    made: Instant,
    text: String,
}

#[derive(Default)]
pub struct Sessions {
    /// Those that callers may resume, by id.
    served: HashMap<String, Arc<Session>>,
    stored: HashMap<Address, Vec<Stored>>,
    parent: Option<Parent>,
    family: Option<Arc<Session>>,
    /// Daemons on this host that turned out to have another master.
    outside_family: HashSet<Address>,
    administration: Option<Administration>,
}

impl Sessions {
    pub fn len(&self) -> usize {
        self.served.len() + self.stored.values().map(Vec::len).sum::<usize>()
    }

    pub fn inherit(&mut self, private_inherit: &str, parent: Option<&Address>, settings: &Settings) {
        for (kind, text) in private_inherit.split_whitespace().filter_map(|word| word.split_once(':')) {
            let peer = match kind {
                "SessionKey" => Peer::new("condor@parent", Proof::Capability(PARENT_LEVELS)),
                "FamilySessionKey" if settings.use_family_session => {
                    Peer::new("condor@family", Proof::Capability(FAMILY_LEVELS))
                }
                _ => continue,
            };
            let Some(session) = capability::session(text, peer, settings, Level::Daemon) else {
                tracing::warn!(
                    "The {kind} in CONDOR_PRIVATE_INHERIT is malformed or has no known cipher; it is not used."
                );
                continue;
            };
            let session = self.serve(session);
            if kind == "SessionKey" {
                self.parent = parent.map(|address| Parent { address: address.clone(), session });
            } else {
                self.family = Some(session);
            }
        }
    }

    /// Lets callers resume a session, if there is room or it can be made.
    pub fn serve(&mut self, session: Session) -> Arc<Session> {
        if self.served.len() >= MAX_SERVED || self.served.len().is_power_of_two() {
            self.served.retain(|_, session| session.is_live());
        }
        if self.served.len() >= MAX_SERVED {
            self.make_room_for(&session.peer);
        }
        let session = Arc::new(session);
        if self.served.len() < MAX_SERVED || session.peer.has_capability() {
            self.served.insert(session.id.clone(), session.clone());
        }
        session
    }

    /// Drops the least used sessions of those who have proved no name, or else of the identity that has the most.
    fn make_room_for(&mut self, newcomer: &Peer) {
        let mut by_name: HashMap<Option<&str>, Vec<&Session>> = HashMap::new();
        for session in self.served.values().filter(|session| !session.peer.has_capability()) {
            by_name.entry(session.peer.is_mapped().then_some(&session.peer.identity)).or_default().push(session);
        }
        let busiest = || by_name.values().max_by_key(|sessions| sessions.len()).filter(|_| newcomer.is_mapped());
        let mut candidates = by_name.get(&None).or_else(busiest).cloned().unwrap_or_default();
        candidates.sort_by_cached_key(|session| *lock(&session.last_used));
        let ids: Vec<_> =
            candidates.iter().take(candidates.len().div_ceil(10)).map(|session| session.id.clone()).collect();
        for id in ids {
            self.served.remove(&id);
        }
    }

    pub fn resume(&self, id: &str) -> Option<Arc<Session>> {
        self.served.get(id)?.renewed()
    }

    /// Ends the sessions that rest on something which new settings have withdrawn.
    pub fn reconsider(&mut self, settings: &Settings) {
        self.served.retain(|_, session| match &session.peer.token {
            Some(claims) => !claims.is_revoked(&settings.tokens),
            None if session.peer.has_capability() && session.peer.identity == ADMINISTRATION_IDENTITY => {
                settings.remote_administration
            }
            None => true,
        });
        self.administration.take_if(|_| !settings.remote_administration);
    }

    pub fn store(&mut self, server: &Address, commands: HashSet<i32>, session: Session) {
        self.stored.retain(|_, sessions| {
            sessions.retain(|stored| stored.session.is_live());
            !sessions.is_empty()
        });
        let sessions = self.stored.entry(server.clone()).or_default();
        sessions.retain(|older| !older.commands.is_subset(&commands));
        sessions.push(Stored { session: Arc::new(session), commands });
    }

    /// The session that we have for this command to this server.
    pub fn find(&self, server: &Address, command: i32) -> Option<Arc<Session>> {
        if let Some(parent) = self.parent.as_ref().filter(|parent| parent.address == *server) {
            return Some(parent.session.clone());
        }
        let sessions = self.stored.get(server)?.iter().rev();
        sessions.filter(|stored| stored.commands.contains(&command)).find_map(|stored| stored.session.renewed())
    }

    pub fn family(&self, server: &Address) -> Option<Arc<Session>> {
        self.family.clone().filter(|_| !self.outside_family.contains(server))
    }

    /// Stops offering a session to a server that does not know it.
    pub fn forget(&mut self, server: &Address, session: &Arc<Session>) {
        if self.family.as_ref().is_some_and(|family| Arc::ptr_eq(family, session)) {
            self.outside_family.insert(server.clone());
        }
        self.parent.take_if(|parent| Arc::ptr_eq(&parent.session, session));
        if let Some(sessions) = self.stored.get_mut(server) {
            sessions.retain(|stored| !Arc::ptr_eq(&stored.session, session));
        }
    }

    pub fn administration_capability(
        &mut self,
        address: &Address,
        commands: &str,
        settings: &Settings,
    ) -> Result<String> {
        if let Some(latest) =
            self.administration.as_ref().filter(|latest| latest.made.elapsed() < ADMINISTRATION_RENEWAL)
        {
            return Ok(latest.text.clone());
        }
        // The id alone is enough to send a command that has no payload, so it must be as hard to guess as the secret.
        let id = format!("admin_{address}#{}#{}", unix_time(), hex::encode(random::<16>()?));
        // A tool takes the ciphers from the capability. If that names none, it uses the first of its own.
        let has_aes = settings.policy(Level::Administrator).ciphers.contains(&Cipher::Aes);
        let ciphers = if has_aes { r#"CryptoMethods="AES";"# } else { "" };
        let info = format!(r#"[Encryption="YES";Integrity="YES";{ciphers}ValidCommands="{commands}"]"#);
        let text = format!("{id}#{info}{}", hex::encode(random::<32>()?));
        let peer = Peer::new(ADMINISTRATION_IDENTITY, Proof::Capability(&[Level::Administrator]));
        let session = capability::session(&text, peer, settings, Level::Administrator);
        let session = session.ok_or_else(|| Error::security("malformed capability"))?;
        self.serve(session.expiring(ADMINISTRATION_LIFETIME, None));
        self.administration = Some(Administration { made: Instant::now(), text: text.clone() });
        Ok(text)
    }
}
