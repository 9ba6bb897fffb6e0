//! The ciphers, and what a session's key does for a connection.

use std::fmt;

use zeroize::Zeroizing;

/// An entry of `SEC_*_CRYPTO_METHODS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cipher {
    /// AES-256-GCM, which always gives both encryption and integrity.
    Aes,
    /// Blowfish, with MD5 for integrity.
    Blowfish,
    /// Triple DES, with MD5 for integrity.
    TripleDes,
}

impl Cipher {
    /// Reads any of a cipher's names, in any case.
    pub fn parse(name: &str) -> Option<Self> {
        match name.to_ascii_uppercase().as_str() {
            "AES" => Some(Self::Aes),
            "BLOWFISH" => Some(Self::Blowfish),
            "3DES" | "TRIPLEDES" => Some(Self::TripleDes),
            _ => None,
        }
    }

    pub(crate) fn wire_list(ciphers: &[Self]) -> String {
        ciphers.iter().map(Self::to_string).collect::<Vec<_>>().join(",")
    }

    /// AES wherever it stands in the list, and otherwise the first.
    pub(crate) fn best(ciphers: &[Self]) -> Option<Self> {
        if ciphers.contains(&Self::Aes) { Some(Self::Aes) } else { ciphers.first().copied() }
    }
}

impl fmt::Display for Cipher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Aes => "AES",
            Self::Blowfish => "BLOWFISH",
            Self::TripleDes => "3DES",
        })
    }
}

/// What is done to every message. With a key but no encryption, secrets are still enciphered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Features {
    pub encryption: bool,
    pub integrity: bool,
}

impl Features {
    pub const BOTH: Self = Self { encryption: true, integrity: true };

    pub fn any(self) -> bool {
        self.encryption || self.integrity
    }
}

/// How a connection is protected. The default is not at all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Protection {
    pub cipher: Option<Cipher>,
    pub features: Features,
}

impl Protection {
    pub fn of(key: Option<&SessionKey>) -> Self {
        key.map(|key| Self { cipher: Some(key.cipher), features: key.features }).unwrap_or_default()
    }
}

/// A key, and how it is used.
#[derive(Clone)]
pub struct SessionKey {
    pub cipher: Cipher,
    pub features: Features,
    pub bytes: Zeroizing<Vec<u8>>,
}

impl SessionKey {
    /// AES has both features, whichever were `agreed`.
    pub fn new(cipher: Cipher, agreed: Features, bytes: &[u8]) -> Self {
        let features = if cipher == Cipher::Aes { Features::BOTH } else { agreed };
        Self { cipher, features, bytes: bytes.to_vec().into() }
    }
}
