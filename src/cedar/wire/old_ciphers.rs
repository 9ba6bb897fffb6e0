//! BLOWFISH and 3DES as CEDAR uses them: in CFB mode from an IV of zeros, which starts anew with each message.
//! Integrity is a separate MD5 digest in each packet's header.

use blowfish::Blowfish;
use cfb_mode::cipher::{InnerIvInit, KeyInit};
use cfb_mode::{BufDecryptor, BufEncryptor};
use des::TdesEde3;
use md5::{Digest, Md5};
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use crate::{Error, Result};

pub(super) const MAC_LENGTH: usize = 16;

/// A cipher with its key set up, which for BLOWFISH is too slow to repeat for each message.
pub(super) enum OldCipher {
    Blowfish(Box<Blowfish>),
    TripleDes(Box<TdesEde3>),
}

impl OldCipher {
    pub fn blowfish(key: &[u8]) -> Result<Self> {
        Ok(Self::Blowfish(Box::new(Blowfish::new_from_slice(key).map_err(|_| Error::wrong_key_length())?)))
    }

    /// The key of a capability is too short, and is repeated.
    pub fn triple_des(key: &[u8]) -> Result<Self> {
        let key = Zeroizing::new(key.iter().copied().cycle().take(24).collect::<Vec<_>>());
        Ok(Self::TripleDes(Box::new(TdesEde3::new_from_slice(&key).map_err(|_| Error::wrong_key_length())?)))
    }

    /// For one message.
    pub fn encryptor(&self) -> Encryptor {
        let iv = [0; 8].into();
        match self {
            Self::Blowfish(cipher) => {
                Encryptor::Blowfish(Box::new(InnerIvInit::inner_iv_init((**cipher).clone(), &iv)))
            }
            Self::TripleDes(cipher) => {
                Encryptor::TripleDes(Box::new(InnerIvInit::inner_iv_init((**cipher).clone(), &iv)))
            }
        }
    }

    /// For one message.
    pub fn decryptor(&self) -> Decryptor {
        let iv = [0; 8].into();
        match self {
            Self::Blowfish(cipher) => {
                Decryptor::Blowfish(Box::new(InnerIvInit::inner_iv_init((**cipher).clone(), &iv)))
            }
            Self::TripleDes(cipher) => {
                Decryptor::TripleDes(Box::new(InnerIvInit::inner_iv_init((**cipher).clone(), &iv)))
            }
        }
    }
}

pub(super) enum Encryptor {
    Blowfish(Box<BufEncryptor<Blowfish>>),
    TripleDes(Box<BufEncryptor<TdesEde3>>),
}

impl Encryptor {
    pub fn encrypt(&mut self, bytes: &mut [u8]) {
        match self {
            Self::Blowfish(stream) => stream.encrypt(bytes),
            Self::TripleDes(stream) => stream.encrypt(bytes),
        }
    }
}

pub(super) enum Decryptor {
    Blowfish(Box<BufDecryptor<Blowfish>>),
    TripleDes(Box<BufDecryptor<TdesEde3>>),
}

impl Decryptor {
    pub fn decrypt(&mut self, bytes: &mut [u8]) {
        match self {
            Self::Blowfish(stream) => stream.decrypt(bytes),
            Self::TripleDes(stream) => stream.decrypt(bytes),
        }
    }
}

/// The integrity check: a digest of the key and a packet's body as it travels.
pub(super) struct Mac {
    key: Zeroizing<Vec<u8>>,
}

impl Mac {
    pub fn new(key: &[u8]) -> Self {
        Self { key: key.to_vec().into() }
    }

    pub fn of(&self, body: &[u8]) -> [u8; MAC_LENGTH] {
        Md5::new().chain_update(&*self.key).chain_update(body).finalize().into()
    }

    pub fn check(&self, body: &[u8], claimed: &[u8]) -> Result<()> {
        if self.of(body).ct_eq(claimed).into() {
            return Ok(());
        }
        Err(Error::security("a packet failed its integrity check: the peer has another key, or it was altered"))
    }
}
