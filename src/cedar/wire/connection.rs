//! A TCP connection that carries messages.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use nix::errno::Errno;
use nix::sys::socket::{MsgFlags, recv};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Notify;

use super::framing::Framing;
use super::incoming::Cursor;
use super::{AdStream, Encoding, Incoming, Message};
use crate::error::{unless_displaced, within};
use crate::security::{Cipher, Protection, SessionKey, random};
use crate::{Error, Result, Version};

/// Enough for any handshake message, a long certificate chain included.
const HANDSHAKE_MESSAGE_LIMIT: usize = 128 << 10;
const MIN_READ: usize = 4 << 10;
const MAX_READ: usize = 256 << 10;

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin + Send + Sync {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + Sync> Stream for S {}

/// A connection to another daemon or a tool. After any error but [`Error::BadAd`], drop it.
pub struct Connection {
    stream: Box<dyn Stream>,
    /// The stream's descriptor, if it has one.
    socket: Option<RawFd>,
    framing: Framing,
    protection: Protection,
    inbound: BytesMut,
    /// Grows while reads fill it, so that only busy connections hold a large buffer.
    read_size: usize,
    outbound: Vec<u8>,
    /// How much of `outbound` a flush has written.
    written: usize,
    /// What followed a raw command's number in its message.
    payload: Option<Incoming>,
    timeout: Duration,
    close_signal: Option<Arc<Notify>>,
    message_limit: usize,
    peer_address: SocketAddr,
    local_address: SocketAddr,
    peer_version: Option<Version>,
}

impl Connection {
    pub(crate) fn new(stream: TcpStream, timeout: Duration) -> Result<Self> {
        let canonical = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
        stream.set_nodelay(true)?;
        let peer_address = canonical(stream.peer_addr()?);
        let local_address = canonical(stream.local_addr()?);
        let socket = Some(stream.as_raw_fd());
        Ok(Self { socket, ..Self::over(Box::new(stream), peer_address, local_address, timeout) })
    }

    pub(super) fn over(
        stream: Box<dyn Stream>,
        peer_address: SocketAddr,
        local_address: SocketAddr,
        timeout: Duration,
    ) -> Self {
        Self {
            peer_address,
            local_address,
            stream,
            socket: None,
            framing: Framing::new(),
            protection: Protection::default(),
            inbound: BytesMut::new(),
            read_size: MIN_READ,
            outbound: Vec::new(),
            written: 0,
            payload: None,
            timeout,
            close_signal: None,
            message_limit: HANDSHAKE_MESSAGE_LIMIT,
            peer_version: None,
        }
    }

    fn encoding(&self) -> Encoding {
        self.framing.encoding()
    }

    /// An empty message for this connection.
    pub fn message(&self) -> Message {
        Message::new(self.encoding())
    }

    /// The cipher of the session's key. With any, secrets and private attributes are enciphered.
    pub fn cipher(&self) -> Option<Cipher> {
        self.protection.cipher
    }

    pub(crate) fn protection(&self) -> Protection {
        self.protection
    }

    /// The other end.
    pub fn peer_address(&self) -> SocketAddr {
        self.peer_address
    }

    /// Our end.
    pub(crate) fn local_address(&self) -> SocketAddr {
        self.local_address
    }

    /// The release that the peer named in the handshake.
    pub fn peer_version(&self) -> Option<Version> {
        self.peer_version
    }

    /// Sets how long the peer may send nothing, or take nothing, while we wait for it.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    /// Sets the size of the largest message, or of one ad in a stream, that is accepted.
    pub(crate) fn set_message_limit(&mut self, bytes: usize) {
        self.message_limit = bytes;
    }

    /// Whether a kept connection is still there, without waiting.
    pub fn is_open(&self) -> bool {
        let peek = |socket| recv(socket, &mut [0], MsgFlags::MSG_PEEK | MsgFlags::MSG_DONTWAIT);
        matches!(self.socket.map(peek), Some(Ok(1..) | Err(Errno::EAGAIN)))
    }

    /// Adds a message to those that the next [`flush`](Self::flush) writes.
    pub fn queue(&mut self, message: &Message) -> Result<()> {
        if message.encoding != self.encoding() {
            return Err(Error::protocol("a message was written for a connection with another encoding"));
        }
        self.framing.write_message(message, &mut self.outbound)
    }

    /// The number of bytes that wait for a flush.
    pub fn queued(&self) -> usize {
        self.outbound.len() - self.written
    }

    /// Writes all queued messages. If it is cancelled, the next one goes on where it stopped.
    pub async fn flush(&mut self) -> Result<()> {
        while self.queued() > 0 {
            let rest = &self.outbound[self.written..];
            let write = within(self.timeout, async { transferred(self.stream.write(rest).await) });
            self.written += unless_displaced(self.close_signal.as_deref(), write).await?;
        }
        self.written = 0;
        self.outbound.clear();
        self.outbound.shrink_to(MAX_READ);
        Ok(())
    }

    /// Queues a message and flushes.
    pub async fn send(&mut self, message: &Message) -> Result<()> {
        self.queue(message)?;
        self.flush().await
    }

    /// Writes bytes outside any packet, as a file is sent on a connection without AES.
    pub async fn send_unframed(&mut self, bytes: &[u8]) -> Result<()> {
        self.framing.write_unframed(bytes, &mut self.outbound)?;
        self.flush().await
    }

    /// Reads one whole message. Not cancel-safe.
    pub async fn receive(&mut self) -> Result<Incoming> {
        if let Some(payload) = self.payload.take() {
            return Ok(payload);
        }
        let mut bytes = Vec::new();
        while !self.read_packet(&mut bytes).await? {}
        Ok(Incoming::new(bytes, self.cursor()))
    }

    /// At the start of a message that arrives.
    pub(super) fn cursor(&self) -> Cursor {
        Cursor::new(self.encoding(), self.framing.secrets_decryptor())
    }

    /// Reads the answer to a query, ad by ad.
    pub fn receive_ads(&mut self) -> AdStream<'_> {
        AdStream::new(self)
    }

    /// Appends one packet's plaintext to `message`, and returns whether it was the last.
    pub(super) async fn read_packet(&mut self, message: &mut Vec<u8>) -> Result<bool> {
        loop {
            if let Some(is_last) = self.framing.read_packet(&mut self.inbound, message, self.message_limit)? {
                return Ok(is_last);
            }
            self.inbound.reserve(self.read_size);
            let read = async { transferred(self.stream.read_buf(&mut self.inbound).await) };
            if unless_displaced(self.close_signal.as_deref(), within(self.timeout, read)).await? >= self.read_size {
                self.read_size = (self.read_size * 2).min(MAX_READ);
            }
        }
    }

    pub(crate) async fn send_int(&mut self, value: impl Into<i64>) -> Result<()> {
        self.send(self.message().int(value)).await
    }

    pub(crate) async fn receive_int(&mut self) -> Result<i64> {
        self.receive().await?.int()
    }

    /// Leaves what went before out of the handshake's digests.
    pub(crate) fn restart_handshake(&mut self) {
        self.framing = Framing::new();
    }

    /// Starts to use the session's key, if it has one.
    pub(crate) fn end_handshake(&mut self, key: Option<&SessionKey>) -> Result<()> {
        match key {
            Some(key) => self.framing.use_key(key, random()?)?,
            None => self.framing = Framing::Clear,
        }
        self.protection = Protection::of(key);
        Ok(())
    }

    /// Makes reading and writing fail once `close_signal` is notified.
    pub(crate) fn end_on(&mut self, close_signal: Arc<Notify>) {
        self.close_signal = Some(close_signal);
    }

    pub(crate) fn set_peer_version(&mut self, version: Option<Version>) {
        self.peer_version = version;
    }

    /// Makes the rest of a raw command's message the next one received.
    pub(crate) fn keep_payload(&mut self, payload: Incoming) {
        self.payload = Some(payload).filter(Incoming::has_more);
    }
}

fn transferred(outcome: std::io::Result<usize>) -> Result<usize> {
    match outcome {
        Ok(0) => Err(Error::Closed),
        Err(error) if matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe) => Err(Error::Closed),
        other => Ok(other?),
    }
}

impl std::fmt::Debug for Connection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Connection").field("peer_address", &self.peer_address).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_flush_that_is_cancelled_repeats_nothing() {
        let (one, other) = tokio::io::duplex(10);
        let loopback = SocketAddr::from(([127, 0, 0, 1], 0));
        let mut sender = Connection::over(Box::new(one), loopback, loopback, Duration::MAX);
        let mut receiver = Connection::over(Box::new(other), loopback, loopback, Duration::MAX);
        sender.queue(sender.message().string("more than the pipe holds")).unwrap();
        tokio::select! {
            biased;
            _ = sender.flush() => panic!("it all went"),
            () = async {} => {}
        }
        let sending = tokio::spawn(async move { sender.send(sender.message().string("next")).await });
        for expected in ["more than the pipe holds", "next"] {
            assert_eq!(receiver.receive().await.unwrap().string().unwrap(), expected);
        }
        sending.await.unwrap().unwrap();
    }
}
