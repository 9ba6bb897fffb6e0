//! Serving commands: accepting connections, and yielding those whose callers are authorized.

mod admission;
mod commands;
mod handshake;
#[cfg(any(test, feature = "in-memory"))]
#[path = "../../../tests/support/cedar_server.rs"]
mod in_memory;

use std::sync::Arc;
use std::time::Duration;

pub use commands::Commands;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::task::JoinSet;

use self::admission::{Admission, Callers, MAX_RESERVED, MAX_UNRESERVED};
use self::handshake::{Authorized, Handshake};
use super::command::{CCB_REVERSE_CONNECT, DC_AUTHENTICATE, DC_INVALIDATE_KEY};
use super::error::{unless_displaced, within};
use super::network::listen::{Arrival, Endpoint, Listener, SocketFile, Sockets};
use super::security::Peer;
use super::{Address, Connection, Error, Level, Listen, Node, Result};

const TIMEOUT: Duration = Duration::from_secs(20);
const MESSAGE_LIMIT: usize = 1 << 20;
const TOUCH_INTERVAL: Duration = Duration::from_secs(900);

/// A command from a caller who may send it.
pub struct Request {
    /// The command's number.
    pub command: i32,
    /// The next message on it is the command's payload, if it has one.
    pub connection: Connection,
    name: &'static str,
    peer: Peer,
    node: Node,
    admission: Admission,
}

impl Request {
    /// The command's name in the table.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The caller, as `user@domain`.
    pub fn identity(&self) -> &str {
        &self.peer.identity
    }

    /// Whether the caller has proved a name of its own.
    pub fn is_authenticated(&self) -> bool {
        self.peer.is_mapped()
    }

    /// Waits for a permit to do slow work, which lasts while it is kept. Callers that have not authenticated share
    /// one, so that they cannot use up the cores or threads.
    pub async fn slow_work_permit(&self) -> Result<Option<OwnedSemaphorePermit>> {
        if self.is_authenticated() {
            return Ok(None);
        }
        self.unless_displaced(self.admission.slow_work_permit()).await
    }

    /// Fails if the caller must make room for others first. Every long wait must, or its connection would stay open.
    pub async fn unless_displaced<T>(&self, wait: impl Future<Output = T>) -> Result<T> {
        unless_displaced(Some(&self.admission.close_signal), async { Ok(wait.await) }).await
    }

    /// Whether the caller also holds `level`, on a connection that meets that level's policy.
    pub async fn allows(&self, level: Level) -> bool {
        let settings = self.node.settings();
        let security = &settings.security;
        let peer = &self.peer;
        let policy = security.policy(level);
        let ip = self.connection.peer_address().ip();
        policy.check(level, peer, self.connection.protection()).is_ok()
            && policy.check_method(level, peer).is_ok()
            && matches!(self.unless_displaced(security.access.check(level, peer, ip)).await, Ok(Ok(())))
    }
}

/// Listens for commands until it is dropped.
pub struct Server {
    requests: mpsc::Receiver<Request>,
    acceptor: Arc<Acceptor>,
    _tasks: JoinSet<()>,
    _file: Option<Arc<SocketFile>>,
}

impl Server {
    /// Opens or adopts the command sockets, and makes their address the node's.
    pub async fn start(node: &Node, listen: Listen, commands: Commands) -> Result<Self> {
        let sockets = Sockets::open(&node.settings().network, &listen)?;
        let administration_commands = commands.valid_at(Level::Administrator, true);
        let server = Self::serve(node, sockets, listen.cookie, commands)?;
        node.serve_at(server.acceptor.endpoint.clone(), administration_commands);
        Ok(server)
    }

    /// A port on which a process with no command socket can be called back.
    pub(super) fn for_callbacks(node: &Node) -> Result<Self> {
        Self::serve(node, Sockets::on_any_port(&node.settings().network)?, None, Commands::new())
    }

    fn serve(node: &Node, sockets: Sockets, cookie: Option<String>, commands: Commands) -> Result<Self> {
        let endpoint = Arc::new(sockets.endpoint(&node.settings().network, cookie)?);
        let (sender, requests) = mpsc::channel(MAX_UNRESERVED + MAX_RESERVED);
        let acceptor = Arc::new(Acceptor {
            node: node.clone(),
            endpoint,
            commands,
            callers: Callers::default(),
            requests: sender,
        });
        let mut tasks = JoinSet::new();
        for listener in sockets.listeners {
            tasks.spawn(acceptor.clone().listen(listener));
        }
        let file = sockets.file.map(Arc::new);
        if let Some(file) = file.as_ref().map(Arc::downgrade) {
            tasks.spawn(async move {
                while let Some(file) = file.upgrade() {
                    file.touch();
                    // The file must go when the server does, not when this wakes.
                    drop(file);
                    tokio::time::sleep(TOUCH_INTERVAL).await;
                }
            });
        }
        Ok(Self { requests, acceptor, _tasks: tasks, _file: file })
    }

    /// The next authorized command. Handshakes go on meanwhile, and cancelling this loses nothing.
    pub async fn accept(&mut self) -> Option<Request> {
        self.requests.recv().await
    }

    /// The address to advertise.
    pub fn address(&self) -> Address {
        self.acceptor.endpoint.address()
    }
}

/// What the tasks that receive callers share.
struct Acceptor {
    node: Node,
    endpoint: Arc<Endpoint>,
    commands: Commands,
    callers: Callers,
    requests: mpsc::Sender<Request>,
}

impl Acceptor {
    async fn listen(self: Arc<Self>, listener: Listener) {
        loop {
            match listener.accept().await {
                Ok(arrival) => {
                    let admission = self.callers.admit(arrival.host());
                    tokio::spawn(self.clone().receive(arrival, admission));
                    // Open connections go on, and those that must make room close, before more are accepted.
                    tokio::task::yield_now().await;
                }
                Err(error) => {
                    tracing::warn!("DaemonCore: cannot accept a connection: {error}");
                    // Most likely there are no descriptors left, and trying again at once would only spin.
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }

    async fn receive(self: Arc<Self>, arrival: Arrival, admission: Admission) {
        let close_signal = admission.close_signal.clone();
        let settings = self.node.settings();
        let stream =
            unless_displaced(Some(&close_signal), within(TIMEOUT, arrival.into_stream(&settings.network))).await;
        let connection = match stream.and_then(|stream| Connection::new(stream, TIMEOUT)) {
            Ok(connection) => connection,
            Err(error) => return tracing::debug!("DaemonCore: a connection was lost as it arrived: {error}"),
        };
        let ip = connection.peer_address().ip();
        admission.set_host(ip);
        let deadline = settings.security.handshake_deadline;
        match unless_displaced(Some(&close_signal), within(deadline, Box::pin(self.open(connection, admission)))).await
        {
            Ok(Some(request)) => drop(self.requests.send(request).await),
            Ok(None) => {}
            Err(Error::Denied(refusal)) => tracing::warn!("PERMISSION DENIED to {refusal}"),
            Err(Error::Closed) => tracing::debug!("DC_AUTHENTICATE: {ip} hung up before its command"),
            Err(error) => tracing::warn!("DC_AUTHENTICATE: refused a connection from {ip}: {error}"),
        }
    }

    /// `None` if the connection was for the protocol itself, and nothing is left to do.
    async fn open(&self, mut connection: Connection, admission: Admission) -> Result<Option<Request>> {
        let mut first = connection.receive().await?;
        let settings = self.node.settings();
        let handshake = Handshake { acceptor: self, settings: &settings.security, connection: &mut connection };
        let opened = match first.int()? as i32 {
            CCB_REVERSE_CONNECT => return self.node.callbacks().deliver(first, connection).map(|()| None),
            // Anybody can send this. A session that its server has lost is dropped when we next try it.
            DC_INVALIDATE_KEY => None,
            DC_AUTHENTICATE => handshake.secured(first).await?,
            number => Some(handshake.raw(number, first).await?),
        };
        let Some(Authorized { command, peer }) = opened.filter(|opened| !opened.command.is_nop()) else {
            return Ok(None);
        };
        let name = command.name;
        let from = connection.peer_address();
        tracing::info!(target: "D_COMMAND", "Received command {} ({name}) from {} <{from}>", command.number, peer.identity);
        connection.set_message_limit(MESSAGE_LIMIT);
        connection.end_on(admission.close_signal.clone());
        if peer.is_mapped() {
            admission.reserve(&peer.identity);
        }
        Ok(Some(Request { command: command.number, connection, name, peer, node: self.node.clone(), admission }))
    }
}
