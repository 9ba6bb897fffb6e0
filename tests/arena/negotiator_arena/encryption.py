"""CEDAR's key exchange and AES-GCM, for the scripted schedds. Only this file needs the `cryptography` package."""

import base64
import secrets

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from .cedar import HEADER, ProtocolError

_IV_SIZE = _TAG_SIZE = 16


def agree_on_key(their_public_key: str) -> tuple[str, bytes]:
    """Our public key for the client, and the session's key."""
    ours = ec.generate_private_key(ec.SECP256R1())
    theirs = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), base64.b64decode(their_public_key))
    public_key = ours.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
    key = HKDF(SHA256(), 32, salt=b"htcondor", info=b"keygen").derive(ours.exchange(ec.ECDH(), theirs))
    return base64.b64encode(public_key).decode(), key


class AesCipher:
    """Both directions of one connection. The first packet each way also covers what went in the clear."""

    def __init__(self, key: bytes, sent_digest: bytes, received_digest: bytes) -> None:
        self._aes = AESGCM(key)
        self._sent_digest, self._received_digest = sent_digest, received_digest
        self._our_iv, self._their_iv = secrets.token_bytes(_IV_SIZE), b""
        self._sealed = self._opened = 0

    def seal(self, payload: bytes) -> bytes:
        """One whole message, with its header."""
        iv, digests = (b"", b"") if self._sealed else (self._our_iv, self._sent_digest + self._received_digest)
        header = HEADER.pack(True, len(iv) + len(payload) + _TAG_SIZE)
        nonce = _nonce(self._our_iv, self._sealed)
        self._sealed += 1
        return header + iv + self._aes.encrypt(nonce, payload, digests + header)

    def open(self, header: bytes, body: memoryview) -> bytes:
        if not self._opened:
            self._their_iv, body = bytes(body[:_IV_SIZE]), body[_IV_SIZE:]
            header = self._received_digest + self._sent_digest + header
        nonce = _nonce(self._their_iv, self._opened)
        self._opened += 1
        try:
            return self._aes.decrypt(nonce, body, header)
        except InvalidTag:
            raise ProtocolError("a packet does not decrypt") from None


def _nonce(iv: bytes, packet: int) -> bytes:
    return ((int.from_bytes(iv[:4]) + packet) % 2**32).to_bytes(4) + iv[4:]
