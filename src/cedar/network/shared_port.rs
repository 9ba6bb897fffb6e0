//! The Unix sockets through which `condor_shared_port` hands connections to daemons.

use std::io::{self, IoSlice};
use std::net::IpAddr;
use std::os::fd::{AsFd, AsRawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::SocketAddr;
use std::path::{Path, PathBuf};

use classad::{Ad, Attribute};
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};

use super::Settings;
use crate::{Address, Error, Result};

/// The whole message SHARED_PORT_PASS_SOCK. One more byte follows, and carries the descriptor.
const PASS_SOCKET: [u8; 13] = [1, 0, 0, 0, 8, 0, 0, 0, 0, 0, 0, 0, 76];

/// A socket file, which is removed when this is dropped.
pub struct SocketFile(PathBuf);

impl SocketFile {
    /// `condor_preen` removes sockets that look abandoned.
    pub fn touch(&self) {
        use nix::sys::{stat::UtimensatFlags::NoFollowSymlink, time::TimeSpec};
        let now = TimeSpec::UTIME_NOW;
        if let Err(error) = nix::sys::stat::utimensat(nix::fcntl::AT_FDCWD, &self.0, &now, &now, NoFollowSymlink) {
            tracing::warn!("Cannot touch the command socket {}: {error}", self.0.display());
        }
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

/// An id becomes part of a path, so it may hold only harmless characters.
pub fn check_id(id: &str) -> Result<&str> {
    let is_valid = (1..1024).contains(&id.len()) && id.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    is_valid.then_some(id).ok_or_else(|| Error::Unreachable(format!("{id:?} is not a valid shared port id")))
}

fn socket_address(settings: &Settings, cookie: Option<&str>, id: &str) -> Result<SocketAddr> {
    let id = check_id(id)?;
    Ok(match cookie {
        Some(cookie) => SocketAddr::from_abstract_name(format!("{cookie}/{id}"))?,
        None => SocketAddr::from_pathname(settings.socket_directory.join(id))?,
    })
}

pub fn bind(settings: &Settings, cookie: Option<&str>, id: &str) -> Result<(UnixListener, Option<SocketFile>)> {
    let address = socket_address(settings, cookie, id)?;
    if let Some(path) = address.as_pathname() {
        std::fs::create_dir_all(&settings.socket_directory)?;
        let attempt = std::os::unix::net::UnixStream::connect(path);
        if attempt.is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused) {
            std::fs::remove_file(path)?;
        }
    }
    let listener = std::os::unix::net::UnixListener::bind_addr(&address)?;
    listener.set_nonblocking(true)?;
    Ok((UnixListener::from_std(listener)?, address.as_pathname().map(|path| SocketFile(path.into()))))
}

/// Takes the client's connection that the shared port daemon passes over `unix_stream`.
pub async fn receive(mut unix_stream: UnixStream) -> Result<TcpStream> {
    let mut message = [0; PASS_SOCKET.len()];
    unix_stream.read_exact(&mut message).await?;
    if message != PASS_SOCKET {
        return Err(Error::protocol("the shared port daemon was expected to pass a socket"));
    }
    let descriptor = unix_stream.async_io(Interest::READABLE, || sys::receive_descriptor(unix_stream.as_fd())).await?;
    let stream = std::net::TcpStream::from(descriptor);
    stream.set_nonblocking(true)?;
    Ok(TcpStream::from_std(stream)?)
}

/// Reaches a daemon on this host by doing the shared port daemon's work ourselves.
pub async fn connect_locally(settings: &Settings, cookie: Option<&str>, ip: IpAddr, id: &str) -> Result<TcpStream> {
    let mut unix_stream = UnixStream::connect_addr(&socket_address(settings, cookie, id)?.into()).await?;
    let listener = TcpListener::bind((ip, 0)).await?;
    let ours = TcpStream::connect(listener.local_addr()?).await?;
    let (theirs, caller) = listener.accept().await?;
    if caller != ours.local_addr()? {
        return Err(Error::Unreachable("another process connected to our end of a socket pair".into()));
    }
    let theirs = theirs.into_std()?;
    theirs.set_nonblocking(false)?;
    unix_stream.write_all(&PASS_SOCKET).await?;
    let rights = [ControlMessage::ScmRights(&[theirs.as_raw_fd()])];
    sendmsg::<()>(unix_stream.as_raw_fd(), &[IoSlice::new(&[0])], &rights, MsgFlags::MSG_NOSIGNAL, None)
        .map_err(io::Error::from)?;
    Ok(ours)
}

/// Our public address: the shared port daemon's, with our id. `None` until that daemon has written its ad.
pub fn advertised_address(ad_file: &Path, id: &str) -> Option<Address> {
    let text = std::fs::read(ad_file).ok()?;
    let ad: Ad = text.split(|byte| *byte == b'\n').filter_map(|line| Attribute::parse(line).ok()).collect();
    let address = ad.string("MyAddress")?.parse::<Address>().ok()?.with("sock", id);
    Some(match address.parameter("PrivAddr").and_then(|private| private.parse::<Address>().ok()) {
        Some(private) => address.with("PrivAddr", &private.with("sock", id).to_string()),
        None => address,
    })
}
