//! Connections and messages that need no peer. This is a module of `cedar::wire`.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use classad::Ad;

use super::incoming::Cursor;
use super::{Connection, Encoding, Incoming, Message};
use crate::Result;

impl Connection {
    /// A connection whose peer is on loopback, sends `bytes`, and ignores what it is told.
    pub fn replaying(bytes: Vec<u8>) -> Self {
        let stream = tokio::io::join(std::io::Cursor::new(bytes), tokio::io::sink());
        let loopback = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        Self::over(Box::new(stream), loopback, loopback, Duration::MAX)
    }
}

impl Message {
    /// An empty message as for a connection in the clear.
    pub fn plain() -> Self {
        Self::new(Encoding::Plain)
    }

    /// An empty message as for an encrypted connection.
    pub fn counted() -> Self {
        Self::new(Encoding::Counted)
    }

    /// The number of bytes written.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }
}

impl Incoming {
    /// Reads an ad that lacks the two trailing type strings.
    pub fn ad_without_types(&mut self) -> Result<Ad> {
        self.scan(0)?.parse()
    }
}

impl From<Message> for Incoming {
    fn from(message: Message) -> Self {
        Self::new(message.bytes, Cursor::new(message.encoding, None))
    }
}
