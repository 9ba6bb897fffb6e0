//! CEDAR, the protocol that HTCondor's daemons speak: framing, addresses, shared port, CCB and security.
//!
//! A process has one [`Node`]. Its [`Client`] opens commands to other daemons, and a [`Server`] yields authorized
//! [`Request`]s. Both end in a [`Connection`], which carries [`Message`]s. Nothing here knows of negotiation.

mod address;
mod client;
mod error;
pub mod network;
mod node;
pub mod security;
mod server;
#[cfg(test)]
#[path = "../../tests/unit/cedar/tests/mod.rs"]
mod tests;
mod version;
mod wire;

// The program's tests share this helper, and know this crate by that name.
#[cfg(test)]
extern crate self as cedar;
#[cfg(test)]
#[path = "../../tests/support/open_security.rs"]
mod open_security;

pub use address::{Address, AddressError};
pub use client::{Client, Options};
pub use error::{Error, Result, within};
pub use network::{Inherited, Listen};
pub use node::{Node, Settings};
pub use security::Level;
pub use server::{Commands, Request, Server};
pub use version::{VERSION, Version};
pub use wire::{AdStream, Connection, Incoming, Message, RawAd, WrittenAd};

/// The numbers of the commands that belong to the protocol itself.
mod command {
    pub const CCB_REQUEST: i32 = 68;
    pub const CCB_REVERSE_CONNECT: i32 = 69;
    pub const SHARED_PORT_CONNECT: i32 = 75;
    pub const DC_AUTHENTICATE: i32 = 60010;
    pub const DC_INVALIDATE_KEY: i32 = 60014;
    pub const DC_SEC_QUERY: i32 = 60040;
}

/// Splits a list at commas and white space.
fn words(list: &str) -> impl Iterator<Item = &str> {
    list.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty())
}
