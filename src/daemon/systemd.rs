//! Readiness and status for a service manager, when the daemon runs without condor_master.

use std::ffi::OsStr;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use tracing::warn;

/// The manager that started us, if it wants to be told anything.
#[derive(Debug, Default)]
pub struct ServiceManager(Option<SocketAddr>);

impl ServiceManager {
    /// `socket` is the value of `NOTIFY_SOCKET`: a path, or `@` and an abstract name.
    pub fn at(socket: &OsStr) -> io::Result<Self> {
        let address = match socket.as_bytes() {
            [b'@', name @ ..] => SocketAddr::from_abstract_name(name)?,
            _ => SocketAddr::from_pathname(socket)?,
        };
        Ok(Self(Some(address)))
    }

    /// Sends lines such as `READY=1`. A manager that does not listen costs a warning, never a wait.
    pub fn notify(&self, state: &str) {
        let Some(address) = &self.0 else { return };
        let send = || {
            let socket = UnixDatagram::unbound()?;
            socket.set_nonblocking(true)?;
            socket.send_to_addr(state.as_bytes(), address)
        };
        if let Err(error) = send() {
            warn!("Cannot notify the service manager: {error}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_kinds_of_socket_are_reached() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("notify");
        let name = path.to_str().unwrap();
        let by_name = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
        for (socket, variable) in [(UnixDatagram::bind(&path).unwrap(), name.to_owned()), (by_name, format!("@{name}"))]
        {
            ServiceManager::at(variable.as_ref()).unwrap().notify("READY=1");
            socket.set_nonblocking(true).unwrap();
            let mut received = [0; 16];
            let length = socket.recv(&mut received).unwrap();
            assert_eq!(&received[..length], b"READY=1");
        }
    }
}
