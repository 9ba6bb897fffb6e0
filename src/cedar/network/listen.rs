//! Our command sockets, and the address by which others find them.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::sync::Mutex;

use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};

use super::inherited::Socket;
pub use super::shared_port::SocketFile;
use super::{Inherited, Settings, bind, new_socket, on_free_port, shared_port};
use crate::{Address, Error, Result};
use sys::lock;

/// Where a server listens. The default leaves it all to the settings.
#[derive(Clone, Default)]
pub struct Listen {
    /// The sockets that the master made. It has recorded their address, so they come before all else.
    pub inherited: Option<Inherited>,
    /// A TCP port of our own (`-p`).
    pub port: Option<u16>,
    /// Our shared port id (`-sock`).
    pub sock: Option<String>,
    /// `CONDOR_PRIVATE_SHARED_PORT_COOKIE`.
    pub cookie: Option<String>,
}

pub enum Listener {
    Tcp(TcpListener),
    SharedPort(UnixListener),
}

/// A caller. Its connection may still have to be taken from the shared port daemon.
pub enum Arrival {
    Direct(TcpStream),
    Passed(UnixStream),
}

impl Listener {
    pub async fn accept(&self) -> io::Result<Arrival> {
        Ok(match self {
            Self::Tcp(listener) => Arrival::Direct(listener.accept().await?.0),
            Self::SharedPort(listener) => Arrival::Passed(listener.accept().await?.0),
        })
    }
}

impl Arrival {
    pub fn host(&self) -> Option<std::net::IpAddr> {
        match self {
            Self::Direct(stream) => stream.peer_addr().ok().map(|address| address.ip().to_canonical()),
            Self::Passed(_) => None,
        }
    }

    pub async fn into_stream(self, settings: &Settings) -> Result<TcpStream> {
        let stream = match self {
            Self::Direct(stream) => stream,
            Self::Passed(unix_stream) => shared_port::receive(unix_stream).await?,
        };
        settings.probe_when_idle(&stream)?;
        Ok(stream)
    }
}

/// How our server is reached.
pub struct Endpoint {
    address: Mutex<Address>,

    shared_port: Option<SharedPort>,
    pub cookie: Option<String>,
}

struct SharedPort {
    /// Where that daemon writes its address.
    ad_file: PathBuf,
    /// Ours.
    id: String,
}

impl Endpoint {
    /// Follows the shared port daemon's address, which changes when it registers with a broker.
    pub fn address(&self) -> Address {
        let current =
            self.shared_port.as_ref().and_then(|ours| shared_port::advertised_address(&ours.ad_file, &ours.id));
        let mut address = lock(&self.address);
        if let Some(current) = current {
            *address = current;
        }
        address.clone()
    }
}

#[derive(Default)]
pub struct Sockets {
    pub listeners: Vec<Listener>,
    pub file: Option<SocketFile>,
    shared_port_id: Option<String>,
    port: u16,
}

impl Sockets {
    pub fn open(settings: &Settings, listen: &Listen) -> Result<Self> {
        let mut sockets = Self::default();
        for socket in listen.inherited.iter().flat_map(|inherited| &inherited.sockets) {
            sockets.adopt(socket).map_err(|error| cannot("use an inherited socket", error))?;
        }
        if !sockets.listeners.is_empty() {
            return Ok(sockets);
        }
        if settings.use_shared_port && listen.port.is_none() {
            let random_id = || format!("negotiator_{}_{:04x}", std::process::id(), fastrand::u16(..));
            let id = listen.sock.clone().unwrap_or_else(random_id);
            let place = format!("make the shared port socket {id} in {}", settings.socket_directory.display());
            let (listener, file) =
                shared_port::bind(settings, listen.cookie.as_deref(), &id).map_err(|error| cannot(&place, error))?;
            return Ok(Self {
                listeners: vec![Listener::SharedPort(listener)],
                file,
                shared_port_id: Some(id),
                port: 0,
            });
        }
        match listen.port {
            None | Some(0) => Self::on_any_port(settings),
            Some(port) => {
                Self::bind_all(settings, port).map_err(|error| cannot(&format!("listen on port {port}"), error))
            }
        }
    }

    /// Listens on one free port in every protocol.
    pub fn on_any_port(settings: &Settings) -> Result<Self> {
        let attempt = || on_free_port(settings.inbound_ports.as_ref(), |port| Self::bind_all(settings, port));
        // The port that the system picks for one protocol may be taken in the other.
        (0..10).find_map(|_| attempt().ok()).map_or_else(attempt, Ok).map_err(|error| cannot("listen", error))
    }

    fn bind_all(settings: &Settings, port: u16) -> io::Result<Self> {
        let mut sockets = Self { port, ..Self::default() };
        for &ip in &settings.addresses {
            let socket = new_socket(ip)?;
            socket.set_reuseaddr(true)?;
            bind(&socket, SocketAddr::new(settings.bound_address(ip), sockets.port))?;
            sockets.add_tcp(socket.listen(4096)?)?;
        }
        Ok(sockets)
    }

    fn add_tcp(&mut self, listener: TcpListener) -> io::Result<()> {
        self.port = listener.local_addr()?.port();
        self.listeners.push(Listener::Tcp(listener));
        Ok(())
    }

    fn adopt(&mut self, socket: &Socket) -> io::Result<()> {
        let take = |descriptor: &RawFd| sys::take_inherited(*descriptor);
        match socket {
            Socket::Udp(descriptor) => drop(take(descriptor)?),
            Socket::Tcp(descriptor) => {
                let listener = std::net::TcpListener::from(take(descriptor)?);
                listener.set_nonblocking(true)?;
                self.add_tcp(TcpListener::from_std(listener)?)?;
            }
            Socket::SharedPort { id, descriptor } => {
                let listener = std::os::unix::net::UnixListener::from(take(descriptor)?);
                listener.set_nonblocking(true)?;
                self.listeners.push(Listener::SharedPort(UnixListener::from_std(listener)?));
                self.shared_port_id = Some(id.clone());
            }
        }
        Ok(())
    }

    pub fn endpoint(&self, settings: &Settings, cookie: Option<String>) -> Result<Endpoint> {
        let address = own_address(settings, self.port)?;
        let address = match &self.shared_port_id {
            Some(id) => address.with("sock", id),
            None => address,
        };
        let shared_port =
            self.shared_port_id.clone().map(|id| SharedPort { ad_file: settings.shared_port_ad_file.clone(), id });
        Ok(Endpoint { address: Mutex::new(address), shared_port, cookie })
    }
}

fn cannot(action: &str, error: impl std::fmt::Display) -> Error {
    Error::Unreachable(format!("cannot {action}: {error}"))
}

pub(super) fn own_address(settings: &Settings, port: u16) -> Result<Address> {
    let mut public: Vec<_> = settings.addresses.iter().map(|&ip| SocketAddr::new(ip, port)).collect();
    if let Some(host) = settings.forwarding_host.as_deref().filter(|_| port != 0) {
        let action = format!("resolve TCP_FORWARDING_HOST {host}");
        let found: Vec<_> = (host, port).to_socket_addrs().map_err(|error| cannot(&action, error))?.collect();
        public = super::dial::best(settings, &found).or(found.first().copied()).into_iter().collect();
    }
    let first = *public.first().ok_or_else(|| cannot("listen", "this host has no usable address"))?;
    let mut address = Address::from(first).with_socket_addresses(&public).with("noUDP", "");
    if let Some(alias) = &settings.alias {
        address = address.with("alias", alias);
    }
    if let (Some(network), Some(ip)) = (&settings.private_network, settings.private_address)
        && ip != first.ip()
    {
        // A peer that takes this address forgets the rest, and would fall back on UDP.
        let private = Address::from(SocketAddr::new(ip, port)).with("noUDP", "");
        address = address.with("PrivNet", network).with("PrivAddr", &private.to_string());
    }
    Ok(address)
}
