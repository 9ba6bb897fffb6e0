//! Messages into packets and back. It touches no socket, so a recorded conversation can be played through it.

use bytes::{Buf, BytesMut};
use sha2::{Digest, Sha256};

use super::Encoding;
use super::cipher::{Cipher, IV_LENGTH, Iv, TAG_LENGTH};
use crate::{Error, Result};

/// The end flag and the body's length.
pub(super) type Header = [u8; 5];

/// The longest body that HTCondor accepts.
const MAX_BODY: usize = 1 << 20;
const MAX_PLAINTEXT: usize = MAX_BODY - IV_LENGTH - TAG_LENGTH;

/// The state of one direction.
enum Protection {
    /// In the clear, with a digest of all packets so far, if there were any.
    Handshake(Option<Sha256>),
    Clear,
    Aes(Box<Cipher>),
}

impl Protection {
    fn record(&mut self, header: &Header, body: &[u8]) {
        if let Self::Handshake(digest) = self {
            let digest = digest.get_or_insert_default();
            digest.update(header);
            digest.update(body);
        }
    }

    fn digest(&self) -> [u8; 32] {
        match self {
            Self::Handshake(Some(digest)) => digest.clone().finalize().into(),
            _ => [0; 32],
        }
    }
}

pub(super) struct Framing {
    sending: Protection,
    receiving: Protection,
}

impl Framing {
    pub fn new() -> Self {
        Self { sending: Protection::Handshake(None), receiving: Protection::Handshake(None) }
    }

    pub fn encoding(&self) -> Encoding {
        match self.sending {
            Protection::Aes(_) => Encoding::Counted,
            _ => Encoding::Plain,
        }
    }

    pub fn encrypt(&mut self, key: &[u8; 32], iv: Iv) {
        let (sent, received) = (self.sending.digest(), self.receiving.digest());
        self.sending = Protection::Aes(Box::new(Cipher::new(key, iv, [sent, received])));
        self.receiving = Protection::Aes(Box::new(Cipher::new(key, Iv::default(), [received, sent])));
    }

    pub fn stay_clear(&mut self) {
        (self.sending, self.receiving) = (Protection::Clear, Protection::Clear);
    }

    /// Appends a message's packets to `out`; none if it is empty.
    pub fn write_message(&mut self, message: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let mut packets = message.chunks(MAX_PLAINTEXT).peekable();
        while let Some(plaintext) = packets.next() {
            self.write_packet(plaintext, packets.peek().is_none(), out)?;
        }
        Ok(())
    }

    pub fn write_packet(&mut self, plaintext: &[u8], is_last: bool, out: &mut Vec<u8>) -> Result<()> {
        let overhead = if let Protection::Aes(cipher) = &self.sending { cipher.overhead() } else { 0 };
        let [a, b, c, d] = ((plaintext.len() + overhead) as u32).to_be_bytes();
        let header = [u8::from(is_last), a, b, c, d];
        out.extend_from_slice(&header);
        if let Protection::Aes(cipher) = &mut self.sending {
            return cipher.seal(&header, plaintext, out);
        }
        self.sending.record(&header, plaintext);
        out.extend_from_slice(plaintext);
        Ok(())
    }

    /// Moves one packet's plaintext from `input` to `message`, which may grow to about `limit` bytes. Returns whether
    /// it ended the message, or `None` if it has not all arrived.
    pub fn read_packet(&mut self, input: &mut BytesMut, message: &mut Vec<u8>, limit: usize) -> Result<Option<bool>> {
        let Some((&mut header, rest)) = input.split_first_chunk_mut() else { return Ok(None) };
        let [flag, a, b, c, d] = header;
        let length = u32::from_be_bytes([a, b, c, d]) as usize;
        if flag > 10 || !(1..=MAX_BODY).contains(&length) {
            return Err(Error::protocol("the peer does not speak CEDAR (bad packet header)"));
        }
        if message.len() + length > limit {
            return Err(Error::Protocol(format!("a message is longer than the limit of {limit} bytes")));
        }
        let Some(body) = rest.get_mut(..length) else { return Ok(None) };
        self.receiving.record(&header, body);
        message.extend_from_slice(match &mut self.receiving {
            Protection::Aes(cipher) => cipher.open(&header, body)?,
            _ => body,
        });
        input.advance(header.len() + length);
        Ok(Some(flag != 0))
    }
}
