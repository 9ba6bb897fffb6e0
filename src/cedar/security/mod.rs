//! Who the peer is, what it may do, and the key that protects the conversation.

mod access;
mod capability;
mod cipher;
mod credentials;
mod dns;
mod handshake_ad;
mod hosts;
mod keys;
mod level;
mod map_file;
pub(super) mod methods;
mod peer;
mod policy;
mod session;
mod settings;
#[cfg(test)]
#[path = "../../../tests/unit/cedar/security/tests.rs"]
mod tests;
mod threads;
mod token;

pub use access::{Access, Entry, EntryError};
pub use cipher::Cipher;
pub(super) use cipher::{Features, Protection, SessionKey};
pub(super) use handshake_ad::HandshakeAd;
pub use hosts::matches_pattern;
pub(super) use keys::{KeyExchange, nonce, random};
pub use level::Level;
pub use map_file::{MapFile, MapFileError};
pub use methods::{Method, certificate_fault, usable};
pub(super) use peer::Peer;
pub use policy::{Policy, Requirement};
pub(super) use session::{Session, Sessions};
pub use settings::{Certificates, FileSystem, Kerberos, Settings, Ssl, Tokens};
#[cfg(test)]
pub(super) use token::Token;
