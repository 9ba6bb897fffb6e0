//! Getting a TCP connection, in either direction: directly, through the shared port daemon or through a broker.

pub(super) mod ccb;
pub(super) mod dial;
mod inherited;
mod interfaces;
pub(super) mod listen;
mod shared_port;
#[cfg(test)]
#[path = "../../../tests/unit/cedar/network/tests.rs"]
mod tests;

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::os::fd::AsFd;
use std::path::PathBuf;

pub use inherited::Inherited;
pub(super) use interfaces::is_this_host;
pub use interfaces::{Interface, Reach, interfaces};
pub use listen::Listen;
use nix::sys::socket::{setsockopt, sockopt};
use tokio::net::TcpSocket;

/// How this host is reached, and reaches others.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// Our address in each protocol that is enabled, the one to advertise first.
    pub addresses: Vec<IpAddr>,
    /// `PREFER_OUTBOUND_IPV4`.
    pub prefer_ipv4: bool,
    /// `BIND_ALL_INTERFACES`; otherwise every socket is bound to one of `addresses`.
    pub bind_all: bool,
    /// `HOST_ALIAS`: the name in our address.
    pub alias: Option<String>,
    /// `PRIVATE_NETWORK_NAME`.
    pub private_network: Option<String>,
    /// What `PRIVATE_NETWORK_INTERFACE` selects.
    pub private_address: Option<IpAddr>,
    /// `TCP_FORWARDING_HOST`: advertised in place of this host.
    pub forwarding_host: Option<String>,
    /// `IN_LOWPORT` to `IN_HIGHPORT`.
    pub inbound_ports: Option<RangeInclusive<u16>>,
    /// `OUT_LOWPORT` to `OUT_HIGHPORT`.
    pub outbound_ports: Option<RangeInclusive<u16>>,
    /// `TCP_KEEPALIVE_INTERVAL`.
    pub keep_alive: KeepAlive,
    /// `USE_SHARED_PORT`.
    pub use_shared_port: bool,
    /// `COLLECTOR_ADDRESS_FILE`.
    pub collector_address_file: PathBuf,
    /// `SHARED_PORT_DAEMON_AD_FILE`.
    pub shared_port_ad_file: PathBuf,
    /// `DAEMON_SOCKET_DIR`.
    pub socket_directory: PathBuf,
}

/// When an idle connection is probed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeepAlive {
    /// Not at all.
    Never,
    /// As the system is set up.
    SystemDefault,
    /// Once it has been idle for this long.
    AfterSeconds(u32),
}

impl Default for Settings {
    /// Loopback only, and no shared port.
    fn default() -> Self {
        Self {
            addresses: vec![Ipv4Addr::LOCALHOST.into()],
            prefer_ipv4: true,
            bind_all: false,
            alias: None,
            private_network: None,
            private_address: None,
            forwarding_host: None,
            inbound_ports: None,
            outbound_ports: None,
            keep_alive: KeepAlive::AfterSeconds(360),
            use_shared_port: false,
            collector_address_file: PathBuf::new(),
            shared_port_ad_file: PathBuf::new(),
            socket_directory: PathBuf::new(),
        }
    }
}

impl Settings {
    /// Our address in the protocol of `other`, if that is enabled.
    fn address_like(&self, other: IpAddr) -> Option<IpAddr> {
        self.addresses.iter().copied().find(|ours| ours.is_ipv4() == other.is_ipv4())
    }

    /// What a socket that stands for our address `ip` is bound to.
    fn bound_address(&self, ip: IpAddr) -> IpAddr {
        match ip {
            _ if !self.bind_all => ip,
            IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            IpAddr::V6(_) => std::net::Ipv6Addr::UNSPECIFIED.into(),
        }
    }

    /// Connections are kept between cycles, those on which a schedd called us back too, and a firewall forgets a silent
    /// one long before the system's two hours.
    fn probe_when_idle(&self, socket: &impl AsFd) -> io::Result<()> {
        const LONGEST_THAT_LINUX_TAKES: u32 = 32_767;
        if self.keep_alive == KeepAlive::Never {
            return Ok(());
        }
        setsockopt(socket, sockopt::KeepAlive, &true)?;
        if let KeepAlive::AfterSeconds(idle_seconds) = self.keep_alive {
            setsockopt(socket, sockopt::TcpKeepIdle, &idle_seconds.min(LONGEST_THAT_LINUX_TAKES))?;
            setsockopt(socket, sockopt::TcpKeepInterval, &5)?;
            setsockopt(socket, sockopt::TcpKeepCount, &5)?;
        }
        Ok(())
    }
}

/// Calls `attempt` with the ports of a range, from a random one on, until one is free. No range means port 0.
fn on_free_port<T>(
    range: Option<&RangeInclusive<u16>>,
    mut attempt: impl FnMut(u16) -> io::Result<T>,
) -> io::Result<T> {
    let Some(range) = range.filter(|range| !range.is_empty()) else { return attempt(0) };
    let low = *range.start();
    let high = *range.end();
    let first = fastrand::u16(range.clone());
    for port in (first..=high).chain(low..first) {
        match attempt(port) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
            outcome => return outcome,
        }
    }
    Err(io::Error::other(format!("every port from {low} to {high} is in use")))
}

fn new_socket(ip: IpAddr) -> io::Result<TcpSocket> {
    if ip.is_ipv4() {
        return TcpSocket::new_v4();
    }
    let socket = TcpSocket::new_v6()?;
    setsockopt(&socket, sockopt::Ipv6V6Only, &true)?;
    Ok(socket)
}

/// Ports below 1024 are root's.
fn bind(socket: &TcpSocket, address: SocketAddr) -> io::Result<()> {
    match address.port() {
        1..1024 => sys::as_root(|| socket.bind(address)),
        _ => socket.bind(address),
    }
}
