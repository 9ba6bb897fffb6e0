//! Serving commands: accepting connections, and yielding those whose callers are authorized.

mod admission;
mod commands;
mod handshake;

use std::sync::Arc;
use std::time::Duration;

pub use commands::Commands;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::task::JoinSet;

use self::admission::{Callers, LOBBY, Place, SEATS};
use self::handshake::Handshake;
use super::command::{CCB_REVERSE_CONNECT, DC_AUTHENTICATE, DC_INVALIDATE_KEY};
use super::error::{unless_dismissed, within};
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
    place: Place,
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

    /// Waits for leave to do slow work, which lasts while the result is kept. Callers that have not authenticated
    /// take turns, so that they cannot use up the cores or threads.
    pub async fn turn_for_slow_work(&self) -> Result<Option<OwnedSemaphorePermit>> {
        if self.is_authenticated() {
            return Ok(None);
        }
        self.unless_dismissed(self.place.turn()).await
    }

    /// Fails if the caller must make room for others first. Every long wait must, or its connection would stay open.
    pub async fn unless_dismissed<T>(&self, wait: impl Future<Output = T>) -> Result<T> {
        unless_dismissed(Some(&self.place.dismissal), async { Ok(wait.await) }).await
    }

    /// Whether the caller also holds `level`, on a connection that meets that level's policy.
    pub async fn allows(&self, level: Level) -> bool {
        let settings = self.node.settings();
        let (security, peer) = (&settings.security, &self.peer);
        let (policy, ip) = (security.policy(level), self.connection.peer_address().ip());
        policy.check(level, peer, self.connection.protection()).is_ok()
            && policy.check_method(level, peer).is_ok()
            && matches!(self.unless_dismissed(security.access.check(level, peer, ip)).await, Ok(Ok(())))
    }
}

/// Listens for commands until it is dropped.
pub struct Server {
    requests: mpsc::Receiver<Request>,
    door: Arc<Door>,
    _tasks: JoinSet<()>,
    _file: Option<Arc<SocketFile>>,
}

impl Server {
    /// Opens or adopts the command sockets, and makes their address the node's.
    pub async fn start(node: &Node, listen: Listen, commands: Commands) -> Result<Self> {
        let sockets = Sockets::open(&node.settings().network, &listen)?;
        let administration_commands = commands.valid_at(Level::Administrator, true);
        let server = Self::serve(node, sockets, listen.cookie, commands)?;
        node.serve_at(server.door.endpoint.clone(), administration_commands);
        Ok(server)
    }

    /// A port on which a process with no command socket can be called back.
    pub(super) fn for_callbacks(node: &Node) -> Result<Self> {
        Self::serve(node, Sockets::on_port(&node.settings().network, 0)?, None, Commands::new())
    }

    fn serve(node: &Node, sockets: Sockets, cookie: Option<String>, commands: Commands) -> Result<Self> {
        let endpoint = Arc::new(sockets.endpoint(&node.settings().network, cookie)?);
        let (sender, requests) = mpsc::channel(LOBBY + SEATS);
        let door =
            Arc::new(Door { node: node.clone(), endpoint, commands, callers: Callers::default(), requests: sender });
        let mut tasks = JoinSet::new();
        for listener in sockets.listeners {
            tasks.spawn(door.clone().listen(listener));
        }
        let file = sockets.file.map(Arc::new);
        if let Some(file) = file.as_ref().map(Arc::downgrade) {
            tasks.spawn(async move {
                while let Some(()) = file.upgrade().map(|file| file.touch()) {
                    tokio::time::sleep(TOUCH_INTERVAL).await;
                }
            });
        }
        Ok(Self { requests, door, _tasks: tasks, _file: file })
    }

    /// The next authorized command. Handshakes go on meanwhile, and cancelling this loses nothing.
    pub async fn accept(&mut self) -> Option<Request> {
        self.requests.recv().await
    }

    /// The address to advertise.
    pub fn address(&self) -> Address {
        self.door.endpoint.address()
    }

    /// For tests: opens the command on a connection that came by another way than our sockets.
    pub async fn open(&self, connection: Connection) -> Result<Option<Request>> {
        self.door.open(connection, self.door.callers.admit(None)).await
    }
}

/// What the tasks that receive callers share.
struct Door {
    node: Node,
    endpoint: Arc<Endpoint>,
    commands: Commands,
    callers: Callers,
    requests: mpsc::Sender<Request>,
}

impl Door {
    async fn listen(self: Arc<Self>, listener: Listener) {
        loop {
            match listener.accept().await {
                Ok(arrival) => {
                    let place = self.callers.admit(arrival.host());
                    tokio::spawn(self.clone().receive(arrival, place));
                    // Those who are in get their turn, and the dismissed hang up, before more come.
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

    async fn receive(self: Arc<Self>, arrival: Arrival, place: Place) {
        let (dismissal, settings) = (place.dismissal.clone(), self.node.settings());
        let stream = unless_dismissed(Some(&dismissal), within(TIMEOUT, arrival.into_stream(&settings.network))).await;
        let connection = match stream.and_then(|stream| Connection::new(stream, TIMEOUT)) {
            Ok(connection) => connection,
            Err(error) => return tracing::debug!("DaemonCore: a connection was lost as it arrived: {error}"),
        };
        let ip = connection.peer_address().ip();
        place.set_host(ip);
        let deadline = settings.security.handshake_deadline;
        match unless_dismissed(Some(&dismissal), within(deadline, Box::pin(self.open(connection, place)))).await {
            Ok(Some(request)) => drop(self.requests.send(request).await),
            Ok(None) => {}
            Err(Error::Denied(refusal)) => tracing::warn!("PERMISSION DENIED to {refusal}"),
            Err(Error::Closed) => tracing::debug!("DC_AUTHENTICATE: {ip} hung up before its command"),
            Err(error) => tracing::warn!("DC_AUTHENTICATE: refused a connection from {ip}: {error}"),
        }
    }

    /// `None` if the connection was for the protocol itself, and nothing is left to do.
    async fn open(&self, mut connection: Connection, place: Place) -> Result<Option<Request>> {
        let mut first = connection.receive().await?;
        let settings = self.node.settings();
        let handshake = Handshake { door: self, settings: &settings.security, connection: &mut connection };
        let opened = match first.int()? as i32 {
            CCB_REVERSE_CONNECT => return self.node.callbacks().deliver(first, connection).map(|()| None),
            // Anybody can send this. A session that its server has lost is dropped when we next try it.
            DC_INVALIDATE_KEY => None,
            DC_AUTHENTICATE => handshake.secured(first).await?,
            number => handshake.raw(number, first).await?,
        };
        let Some((command, peer)) = opened.filter(|(command, _)| !command.is_nop()) else { return Ok(None) };
        let (name, from) = (command.name, connection.peer_address());
        tracing::info!(target: "D_COMMAND", "Received command {} ({name}) from {} <{from}>", command.number, peer.identity);
        connection.set_message_limit(MESSAGE_LIMIT);
        connection.end_on(place.dismissal.clone());
        if peer.is_mapped() {
            place.take_seat(&peer.identity);
        }
        Ok(Some(Request { command: command.number, connection, name, peer, node: self.node.clone(), place }))
    }
}
