//! From an address to a connection on which a handshake can start.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::TcpStream;

use super::{Reach, Settings, bind, new_socket, on_free_port, shared_port};
use crate::command::SHARED_PORT_CONNECT;
use crate::{Address, Connection, Error, Node, Result};

/// A bare port 0, as in a personal pool's `COLLECTOR_HOST`, stands for the port that this host's collector has chosen.
/// It may choose another whenever it restarts.
pub fn locate(settings: &Settings, address: &Address) -> Result<Address> {
    if address.port() != 0 || address.parameter("sock").is_some() {
        return Ok(address.clone());
    }
    let path = &settings.collector_address_file;
    let unknown = |cause: String| Error::Unreachable(format!("COLLECTOR_ADDRESS_FILE {}: {cause}", path.display()));
    let text = std::fs::read_to_string(path).map_err(|error| unknown(error.to_string()))?;
    text.lines().next().unwrap_or_default().parse::<Address>().map_err(|error| unknown(error.to_string()))
}

/// The address to use from here: on a shared private network, the private one and no broker.
pub fn route(settings: &Settings, address: &Address) -> Address {
    let network = address.parameter("PrivNet");
    if network.is_none() || network != settings.private_network.as_deref() {
        return address.clone();
    }
    let private = address.parameter("PrivAddr").and_then(|text| Address::from_config(text, address.port()).ok());
    match (private, address.parameter("alias")) {
        (Some(private), Some(alias)) => private.with("alias", alias),
        (Some(private), None) => private,
        (None, _) => address.clone().without("CCBID"),
    }
}

/// Connects without a broker, and gets past the shared port daemon if there is one.
pub async fn connect(node: &Node, address: &Address, timeout: Duration) -> Result<Connection> {
    let settings = node.settings();
    let target = resolve(&settings.network, address).await?;
    if let (0, Some(id)) = (target.port(), address.parameter("sock")) {
        let cookie = node.endpoint().and_then(|endpoint| endpoint.cookie.clone());
        let stream = shared_port::connect_locally(&settings.network, cookie.as_deref(), target.ip(), id).await?;
        return Connection::new(stream, timeout);
    }
    let stream = connect_tcp(&settings.network, target).await;
    let stream = stream.map_err(|error| Error::Unreachable(format!("cannot connect to {target}: {error}")))?;
    pass_shared_port(node, address, Connection::new(stream, timeout)?, timeout).await
}

/// Asks the shared port daemon at the other end, if the address has one, to hand the connection to its target.
pub async fn pass_shared_port(
    node: &Node,
    address: &Address,
    mut connection: Connection,
    timeout: Duration,
) -> Result<Connection> {
    const NO_DEADLINE: i32 = -1;
    const FURTHER_STRINGS: i32 = 0;
    if let Some(id) = address.parameter("sock").map(shared_port::check_id).transpose()? {
        let seconds = i32::try_from(timeout.as_secs().max(1)).unwrap_or(NO_DEADLINE);
        let mut message = connection.message();
        message.int(SHARED_PORT_CONNECT).string(id).string(node.description()).int(seconds).int(FURTHER_STRINGS);
        connection.send(&message).await?;
        if id != "self" {
            connection.restart_handshake();
        }
    }
    Ok(connection)
}

async fn resolve(settings: &Settings, address: &Address) -> Result<SocketAddr> {
    let mut candidates = address.socket_addresses();
    if candidates.is_empty() {
        let found = tokio::net::lookup_host((address.host(), address.port())).await;
        candidates.extend(found.map_err(|error| Error::Unreachable(format!("{}: {error}", address.host())))?);
    }
    best(settings, &candidates).ok_or_else(|| {
        Error::Unreachable(format!("{address} has no address in a protocol enabled here (ENABLE_IPV4, ENABLE_IPV6)"))
    })
}

/// Only the best is tried: a lesser one, such as loopback, may well lead to another daemon.
pub(super) fn best(settings: &Settings, candidates: &[SocketAddr]) -> Option<SocketAddr> {
    let usable = candidates.iter().copied().filter(|candidate| settings.address_like(candidate.ip()).is_some());
    usable.min_by_key(|candidate| (Reach::of(candidate.ip()), settings.prefer_ipv4 && candidate.is_ipv6()))
}

pub(super) async fn connect_tcp(settings: &Settings, target: SocketAddr) -> io::Result<TcpStream> {
    let socket = new_socket(target.ip())?;
    settings.probe_when_idle(&socket)?;
    if let Some(ours) = settings.address_like(target.ip())
        && (!settings.bind_all || settings.outbound_ports.is_some())
    {
        let source = settings.bound_address(ours);
        on_free_port(settings.outbound_ports.as_ref(), |port| bind(&socket, SocketAddr::new(source, port)))?;
    }
    socket.connect(target).await
}
