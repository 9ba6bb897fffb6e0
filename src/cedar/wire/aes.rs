//! AES-GCM as CEDAR uses it: each packet sealed alone, and the first bound to the handshake before it.

use aes_gcm::aead::consts::U16;
use aes_gcm::aes::Aes256;
use aes_gcm::{AeadInOut, AesGcm, KeyInit};

use super::framing::Header;
use crate::{Error, Result};

pub(super) type Iv = [u8; 16];
pub(super) const IV_LENGTH: usize = 16;
pub(super) const TAG_LENGTH: usize = 16;

/// One direction of an encrypted connection.
pub(super) struct Aes {
    aes: AesGcm<Aes256, U16>,
    iv: Iv,
    packets: u32,
    /// The digests of what this direction's sender sent, then received, in the clear.
    handshake: [[u8; 32]; 2],
}

impl Aes {
    /// A receiving cipher takes its `iv` from the first packet instead.
    pub fn new(key: &[u8], iv: Iv, handshake: [[u8; 32]; 2]) -> Result<Self> {
        let aes = AesGcm::new_from_slice(key).map_err(|_| Error::wrong_key_length())?;
        Ok(Self { aes, iv, packets: 0, handshake })
    }

    /// What sealing adds to the next packet.
    pub fn overhead(&self) -> usize {
        if self.packets == 0 { IV_LENGTH + TAG_LENGTH } else { TAG_LENGTH }
    }

    /// Appends the body of a packet to `out`.
    pub fn seal(&mut self, header: &Header, plaintext: &[u8], out: &mut Vec<u8>) -> Result<()> {
        if self.packets == 0 {
            out.extend_from_slice(&self.iv);
        }
        let start = out.len();
        out.extend_from_slice(plaintext);
        let first = self.first_associated_data(header);
        let nonce = self.next_nonce()?;
        let associated = first.as_deref().unwrap_or(header);
        let tag = self.aes.encrypt_inout_detached(&nonce.into(), associated, (&mut out[start..]).into());
        out.extend_from_slice(&tag.map_err(|_| Error::protocol("a packet could not be encrypted"))?);
        Ok(())
    }

    /// Decrypts a packet's body in place, and returns the plaintext.
    pub fn open<'a>(&mut self, header: &Header, mut body: &'a mut [u8]) -> Result<&'a [u8]> {
        let too_short = || Error::protocol("an encrypted packet is too short");
        if self.packets == 0 {
            let (iv, rest) = body.split_first_chunk_mut().ok_or_else(too_short)?;
            self.iv = *iv;
            body = rest;
        }
        let (text, tag) = body.split_last_chunk_mut::<TAG_LENGTH>().ok_or_else(too_short)?;
        let first = self.first_associated_data(header);
        let nonce = self.next_nonce()?;
        let associated = first.as_deref().unwrap_or(header);
        self.aes
            .decrypt_inout_detached(&nonce.into(), associated, (&mut *text).into(), &(*tag).into())
            .map_err(|_| Error::security("a packet did not decrypt: the peer has another key, or it was altered"))?;
        Ok(text)
    }

    fn first_associated_data(&self, header: &Header) -> Option<Vec<u8>> {
        (self.packets == 0).then(|| [self.handshake.as_flattened(), header].concat())
    }

    fn next_nonce(&mut self) -> Result<Iv> {
        let [a, b, c, d, ..] = self.iv;
        let mut nonce = self.iv;
        nonce[..4].copy_from_slice(&u32::from_be_bytes([a, b, c, d]).wrapping_add(self.packets).to_be_bytes());
        self.packets =
            self.packets.checked_add(1).ok_or_else(|| Error::security("the connection has no nonce left"))?;
        Ok(nonce)
    }
}
