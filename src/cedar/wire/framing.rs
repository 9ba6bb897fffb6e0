//! Messages into packets and back. It touches no socket, so a recorded conversation can be played through it.

use bytes::{Buf, BytesMut};
use sha2::{Digest, Sha256};

use super::aes::{Aes, IV_LENGTH, Iv, TAG_LENGTH};
use super::old_ciphers::{Decryptor, Encryptor, MAC_LENGTH, Mac, OldCipher};
use super::{Encoding, Message};
use crate::security::{Cipher, SessionKey};
use crate::{Error, Result};

/// The end flag and the body's length.
pub(super) type Header = [u8; 5];

/// The longest body that HTCondor accepts.
const MAX_BODY: usize = 1 << 20;
const MAX_PLAINTEXT: usize = MAX_BODY - IV_LENGTH - TAG_LENGTH;

pub(super) enum Framing {
    /// In the clear, until the key is known.
    Handshake {
        sent: Transcript,
        received: Transcript,
    },
    Clear,
    Aes {
        sending: Box<Aes>,
        receiving: Box<Aes>,
    },
    Old(OldFraming),
}

/// A digest of one direction's packets so far, if there were any.
#[derive(Default)]
pub(super) struct Transcript(Option<Sha256>);

impl Transcript {
    fn record(&mut self, header: &Header, body: &[u8]) {
        let digest = self.0.get_or_insert_default();
        digest.update(header);
        digest.update(body);
    }

    fn digest(&self) -> [u8; 32] {
        self.0.clone().map_or([0; 32], |digest| digest.finalize().into())
    }
}

/// Under BLOWFISH or 3DES.
pub(super) struct OldFraming {
    cipher: OldCipher,
    /// If false, only secrets are enciphered.
    encrypts_all: bool,
    mac: Option<Mac>,
    /// For the message, or the file, that is being sent.
    encryptor: Option<Encryptor>,
    /// For the message that is arriving.
    decryptor: Option<Decryptor>,
}

impl OldFraming {
    fn new(cipher: OldCipher, key: &SessionKey) -> Self {
        let mac = key.features.integrity.then(|| Mac::new(&key.bytes));
        Self { cipher, encrypts_all: key.features.encryption, mac, encryptor: None, decryptor: None }
    }

    fn write_bytes(&mut self, bytes: &[u8], out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(bytes);
        if self.encrypts_all {
            self.encryptor.get_or_insert_with(|| self.cipher.encryptor()).encrypt(&mut out[start..]);
        }
    }

    fn write_body(&mut self, plaintext: &[u8], is_last: bool, out: &mut Vec<u8>) {
        let mac_start = out.len();
        let body_start = mac_start + self.mac_length();
        out.resize(body_start, 0);
        self.write_bytes(plaintext, out);
        if let Some(mac) = &self.mac {
            let digest = mac.of(&out[body_start..]);
            out[mac_start..body_start].copy_from_slice(&digest);
        }
        if is_last {
            self.encryptor = None;
        }
    }

    /// Checks and decrypts what follows a packet's header, and returns the plaintext.
    fn open<'a>(&mut self, packet: &'a mut [u8], is_last: bool) -> Result<&'a [u8]> {
        let (claimed, body) = packet.split_at_mut(self.mac_length());
        if let Some(mac) = &self.mac {
            mac.check(body, claimed)?;
        }
        if self.encrypts_all {
            self.decryptor.get_or_insert_with(|| self.cipher.decryptor()).decrypt(body);
        }
        if is_last {
            self.decryptor = None;
        }
        Ok(body)
    }

    fn mac_length(&self) -> usize {
        if self.mac.is_some() { MAC_LENGTH } else { 0 }
    }
}

impl Framing {
    pub fn new() -> Self {
        Self::Handshake { sent: Transcript::default(), received: Transcript::default() }
    }

    pub fn encoding(&self) -> Encoding {
        match self {
            Self::Handshake { .. } | Self::Clear => Encoding::Plain,
            Self::Old(old) if !old.encrypts_all => Encoding::PlainWithSecrets,
            Self::Aes { .. } | Self::Old(_) => Encoding::Counted,
        }
    }

    /// Ends the handshake. Only AES uses `iv`.
    pub fn use_key(&mut self, key: &SessionKey, iv: Iv) -> Result<()> {
        let Self::Handshake { sent, received } = self else {
            return Err(Error::protocol("the handshake has ended already"));
        };
        *self = match key.cipher {
            Cipher::Aes => Self::Aes {
                sending: Box::new(Aes::new(&key.bytes, iv, [sent.digest(), received.digest()])?),
                receiving: Box::new(Aes::new(&key.bytes, Iv::default(), [received.digest(), sent.digest()])?),
            },
            Cipher::Blowfish => Self::Old(OldFraming::new(OldCipher::blowfish(&key.bytes)?, key)),
            Cipher::TripleDes => Self::Old(OldFraming::new(OldCipher::triple_des(&key.bytes)?, key)),
        };
        Ok(())
    }

    /// What deciphers the secrets of one message, if they alone are enciphered.
    pub fn secrets_decryptor(&self) -> Option<Decryptor> {
        match self {
            Self::Old(old) if !old.encrypts_all => Some(old.cipher.decryptor()),
            _ => None,
        }
    }

    /// Appends a message's packets to `out`; none if it is empty.
    pub fn write_message(&mut self, message: &Message, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Old(old) if !message.secrets.is_empty() => {
                let mut bytes = message.bytes.clone();
                let mut encryptor = old.cipher.encryptor();
                for secret in &message.secrets {
                    encryptor.encrypt(&mut bytes[secret.clone()]);
                }
                self.write_packets(&bytes, out)
            }
            _ => self.write_packets(&message.bytes, out),
        }
    }

    fn write_packets(&mut self, message: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let mut packets = message.chunks(MAX_PLAINTEXT).peekable();
        while let Some(plaintext) = packets.next() {
            self.write_packet(plaintext, packets.peek().is_none(), out)?;
        }
        Ok(())
    }

    pub fn write_packet(&mut self, plaintext: &[u8], is_last: bool, out: &mut Vec<u8>) -> Result<()> {
        let overhead = if let Self::Aes { sending, .. } = self { sending.overhead() } else { 0 };
        let [a, b, c, d] = ((plaintext.len() + overhead) as u32).to_be_bytes();
        let header = [u8::from(is_last), a, b, c, d];
        out.extend_from_slice(&header);
        match self {
            Self::Handshake { sent, .. } => {
                sent.record(&header, plaintext);
                out.extend_from_slice(plaintext);
            }
            Self::Clear => out.extend_from_slice(plaintext),
            Self::Aes { sending, .. } => sending.seal(&header, plaintext, out)?,
            Self::Old(old) => old.write_body(plaintext, is_last, out),
        }
        Ok(())
    }

    /// Appends bytes outside any packet, where they have no integrity check.
    pub fn write_unframed(&mut self, bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Handshake { .. } | Self::Clear => out.extend_from_slice(bytes),
            Self::Aes { .. } => return Err(Error::protocol("bare bytes cannot be sent under AES")),
            Self::Old(old) => old.write_bytes(bytes, out),
        }
        Ok(())
    }

    /// Moves one packet's plaintext from `input` to `message`, which may grow to about `limit` bytes. Returns whether
    /// it ended the message, or `None` if it has not all arrived.
    pub fn read_packet(&mut self, input: &mut BytesMut, message: &mut Vec<u8>, limit: usize) -> Result<Option<bool>> {
        let Some((&mut header, rest)) = input.split_first_chunk_mut() else { return Ok(None) };
        let [flag, a, b, c, d] = header;
        let body_length = u32::from_be_bytes([a, b, c, d]) as usize;
        if flag > 10 || !(1..=MAX_BODY).contains(&body_length) {
            return Err(Error::protocol("the peer does not speak CEDAR (bad packet header)"));
        }
        if message.len() + body_length > limit {
            return Err(Error::Protocol(format!("a message is longer than the limit of {limit} bytes")));
        }
        let is_last = flag != 0;
        let length = body_length + if let Self::Old(old) = self { old.mac_length() } else { 0 };
        let Some(packet) = rest.get_mut(..length) else { return Ok(None) };
        message.extend_from_slice(match self {
            Self::Handshake { received, .. } => {
                received.record(&header, packet);
                packet
            }
            Self::Clear => packet,
            Self::Aes { receiving, .. } => receiving.open(&header, packet)?,
            Self::Old(old) => old.open(packet, is_last)?,
        });
        input.advance(header.len() + length);
        Ok(Some(is_last))
    }
}
