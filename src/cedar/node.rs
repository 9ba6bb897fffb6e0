//! What the client and the server of one process share.

use std::sync::{Arc, Mutex, MutexGuard};

use super::network::ccb::Callbacks;
use super::network::listen::Endpoint;
use super::security::Sessions;
use super::{Address, Client, network, security};
use sys::lock;

/// Everything that configuration says about talking to other daemons.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Addresses and ports.
    pub network: network::Settings,
    /// Policies, credentials and who may do what.
    pub security: security::Settings,
}

/// This process as a member of a pool: its settings, sessions and address. Clones share them.
#[derive(Clone)]
pub struct Node(Arc<Shared>);

struct Shared {
    settings: Mutex<Arc<Settings>>,
    sessions: Mutex<Sessions>,
    endpoint: Mutex<Option<Arc<Endpoint>>>,
    administration_commands: Mutex<String>,
    callbacks: Callbacks,
}

impl Node {
    /// A node with no sessions and no server yet.
    pub fn new(settings: Settings) -> Self {
        Self(Arc::new(Shared {
            settings: Mutex::new(Arc::new(settings)),
            sessions: Mutex::default(),
            endpoint: Mutex::default(),
            administration_commands: Mutex::default(),
            callbacks: Callbacks::default(),
        }))
    }

    /// Applies new settings to every later command. Sessions and listening sockets stay.
    pub fn reconfigure(&self, settings: Settings) {
        self.sessions().reconsider(&settings.security);
        *lock(&self.0.settings) = Arc::new(settings);
    }

    /// Takes the sessions that the master shares with us, from the text of `CONDOR_PRIVATE_INHERIT`.
    pub fn inherit_sessions(&self, private_inherit: &str, parent: Option<&Address>) {
        let settings = self.settings();
        self.sessions().inherit(private_inherit, parent, &settings.security);
    }

    /// Opens commands to other daemons.
    pub fn client(&self) -> Client {
        Client { node: self.clone() }
    }

    /// Our public address, once a server runs. Behind a shared port it can change.
    pub fn address(&self) -> Option<Address> {
        self.endpoint().map(|endpoint| endpoint.address())
    }

    /// The secret with which a tool can administer us, to be advertised as `_condor_PrivRemoteAdminCapability`.
    /// `None` if remote administration is off, or no server runs.
    pub fn administration_capability(&self) -> Option<String> {
        let settings = self.settings();
        let address = self.address().filter(|_| settings.security.remote_administration)?;
        let commands = lock(&self.0.administration_commands).clone();
        self.sessions().administration_capability(&address, &commands, &settings.security).ok()
    }

    /// The number of security sessions, ours and our clients'.
    pub fn session_count(&self) -> usize {
        self.sessions().len()
    }

    pub(super) fn settings(&self) -> Arc<Settings> {
        lock(&self.0.settings).clone()
    }

    pub(super) fn sessions(&self) -> MutexGuard<'_, Sessions> {
        lock(&self.0.sessions)
    }

    pub(super) fn callbacks(&self) -> &Callbacks {
        &self.0.callbacks
    }

    pub(super) fn endpoint(&self) -> Option<Arc<Endpoint>> {
        lock(&self.0.endpoint).clone()
    }

    pub(super) fn serve_at(&self, endpoint: Arc<Endpoint>, administration_commands: String) {
        *lock(&self.0.endpoint) = Some(endpoint);
        *lock(&self.0.administration_commands) = administration_commands;
    }

    /// How we appear in other daemons' logs.
    pub(super) fn description(&self) -> String {
        self.address().map_or_else(|| "NEGOTIATOR".into(), |address| format!("NEGOTIATOR {address}"))
    }
}
