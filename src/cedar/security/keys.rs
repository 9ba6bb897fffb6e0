//! Random bytes, key derivation and the key exchange.

use base64::prelude::{BASE64_STANDARD, Engine};
use hkdf::Hkdf;
use p256::elliptic_curve::sec1::ToSec1Point;
use p256::{PublicKey, SecretKey};
use sha2::Sha256;
use zeroize::Zeroizing;

use super::{Cipher, Features, SessionKey};
use crate::{Error, Result};

pub fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| Error::Security(format!("no random numbers: {error}")))?;
    Ok(bytes)
}

/// Makes each resumed connection's handshake different, so that a recorded one cannot be played again.
pub fn nonce() -> Result<String> {
    Ok(BASE64_STANDARD.encode(random::<33>()?))
}

pub fn derive(secret: &[u8], salt: &[u8], purpose: &str) -> Zeroizing<[u8; 32]> {
    let mut key = Zeroizing::new([0; 32]);
    Hkdf::<Sha256>::new(Some(salt), secret).expand(purpose.as_bytes(), &mut *key).expect("HKDF can give 32 bytes");
    key
}

pub fn session_key(secret: &[u8]) -> Zeroizing<[u8; 32]> {
    derive(secret, b"htcondor", "keygen")
}

/// Our half of one ECDH exchange.
pub struct KeyExchange(pub(super) SecretKey);

impl KeyExchange {
    pub fn new() -> Result<Self> {
        loop {
            // One string in four billion is not a valid key.
            if let Ok(key) = SecretKey::from_slice(&*Zeroizing::new(random::<32>()?)) {
                return Ok(Self(key));
            }
        }
    }

    pub fn public_key(&self) -> String {
        BASE64_STANDARD.encode(self.0.public_key().to_sec1_point(false))
    }

    pub fn finish(self, peer_key: &str, cipher: Cipher, features: Features) -> Result<SessionKey> {
        let point = BASE64_STANDARD.decode(peer_key).ok().and_then(|bytes| PublicKey::from_sec1_bytes(&bytes).ok());
        let point = point.ok_or_else(|| Error::protocol("the peer's ECDHPublicKey is not a P-256 key"))?;
        let key = session_key(self.0.diffie_hellman(&point).raw_secret_bytes());
        let length = if cipher == Cipher::Aes { 32 } else { 24 };
        Ok(SessionKey::new(cipher, features, &key[..length]))
    }
}
