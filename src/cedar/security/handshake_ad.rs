//! The ads of a handshake, which come from a peer that we do not trust yet.

use std::time::Duration;

use classad::Ad;

use super::{Cipher, Requirement};
use crate::{Connection, Error, Incoming, Result, Version, words};

const MAX_ATTRIBUTES: usize = 100;

/// An ad of constants only, so that reading it evaluates nothing.
pub struct HandshakeAd(Ad);

impl HandshakeAd {
    pub fn read(message: &mut Incoming) -> Result<Self> {
        let raw = message.raw_ad()?;
        let count = raw.lines().len();
        if count > MAX_ATTRIBUTES {
            return Err(Error::Protocol(format!("a handshake ad has {count} attributes")));
        }
        let ad = raw.parse().map_err(|_| Error::protocol("a handshake ad does not parse"))?;
        Ok(Self(ad.iter().filter(|attribute| attribute.is_constant()).cloned().collect()))
    }

    pub async fn receive(connection: &mut Connection) -> Result<Self> {
        Self::read(&mut connection.receive().await?)
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.0.string(name)
    }

    pub fn boolean(&self, name: &str) -> Option<bool> {
        self.0.boolean(name)
    }

    pub fn command(&self, name: &str) -> Option<i32> {
        self.0.integer(name)?.try_into().ok()
    }

    /// A duration, which travels as a number or as a string.
    pub fn seconds(&self, name: &str) -> Option<Duration> {
        let seconds = self.0.integer(name).or_else(|| self.text(name)?.parse().ok())?;
        u32::try_from(seconds).ok().map(|seconds| Duration::from_secs(seconds.into()))
    }

    pub fn is_yes(&self, name: &str) -> bool {
        self.text(name).is_some_and(|text| text.starts_with(['Y', 'y']))
    }

    pub fn requirement(&self, name: &str) -> Option<Requirement> {
        Requirement::parse(&self.text(name)?)
    }

    pub fn list(&self, name: &str) -> Vec<String> {
        words(&self.text(name).unwrap_or_default()).map(String::from).collect()
    }

    /// Those in a list that we know.
    pub fn ciphers(&self, name: &str) -> Vec<Cipher> {
        self.list(name).iter().filter_map(|cipher| Cipher::parse(cipher)).collect()
    }

    pub fn version(&self) -> Option<Version> {
        Version::parse(&self.text("RemoteVersion")?)
    }
}
