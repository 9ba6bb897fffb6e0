"""Fills the working folder for one fuzz target: a corpus from the project's own cases, and a dictionary."""

import contextlib
import hashlib
import json
import re
import ssl
import struct
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
VECTORS = json.loads((ROOT / "tests/cases/security-vectors.json").read_text())
ADS = sorted((ROOT / "classad/tests/cases/ads").iterdir())

# The words that a target's code compares its input with are the short string literals of these sources.
SOURCES = {
    "expression": ["classad/src/parse", "classad/src/functions", "classad/src/eval", "classad/src/operators.rs"],
    "forms": ["classad/src/forms", "classad/src/parse"],
    "config": ["src/config"],
    "frames": ["src/cedar/wire", "src/cedar/address.rs", "src/cedar/version.rs"],
    "handshake": ["src/cedar/server", "src/cedar/security"],
    "journal": ["src/engine/fairshare/journal", "src/engine/fairshare/accountant"],
}


def cases(path: str) -> list[dict]:
    return [json.loads(line) for line in (ROOT / path).read_text().splitlines()]


def number(value: int) -> bytes:
    return struct.pack(">q", value)


def blob(data: bytes) -> bytes:
    return number(len(data)) + data


def wire_ad(lines: list[bytes], counted: bool = False) -> bytes:
    strings = [line + b"\0" for line in [*lines, b"", b""]]
    return number(len(lines)) + b"".join(map(blob, strings) if counted else strings)


def expression() -> Iterator[bytes]:
    for case in cases("classad/tests/cases/classad.jsonl"):
        yield case["expr"].encode(errors="replace") + b'\nA = TARGET.B + 1\nB = {1, "x"}\nC = [a = A]\nD = C.a'


def forms() -> Iterator[bytes]:
    for path in ADS:
        text = path.read_bytes()
        yield text[:3000]
        yield text[:400] + text[-400:]


def config() -> Iterator[bytes]:
    for case in cases("tests/cases/config.jsonl") + cases("tests/cases/config-corners.jsonl"):
        yield from (text.encode(errors="replace") for text in case.get("files", {}).values())
    yield from (path.read_bytes() for path in ROOT.glob("config/**/*conf*") if path.is_file())
    yield b"GROUP_NAMES = a, a.b\nGROUP_QUOTA_a = 4\nALLOW_READ = a@b/10.1.*, [::1]/64\nNEGOTIATOR_DEBUG = D_ALL:2\n"


def frames() -> Iterator[bytes]:
    for lines in (path.read_bytes().splitlines()[:20] for path in ADS if path.suffix == ".ad"):
        yield b"\x1d" + (number(1) + wire_ad(lines)) * 2 + number(0)
        yield b"\xfe" + wire_ad(lines)
        yield b"\xff" + wire_ad(lines, counted=True)
    for packet in VECTORS["new_session"]["packets"]:
        yield b"\xa0" + bytes.fromhex(packet["wire"])
    for path in ADS:
        for name in re.findall(rb'"(<[^"]*>|\$CondorVersion[^"]*)"', path.read_bytes()):
            yield b"\x4a" + name + b"\0"


def handshake() -> Iterator[bytes]:
    Path("POOL").write_bytes(bytes.fromhex(VECTORS["signing_key"]["file"]))
    Path("POOL").chmod(0o600)
    certificate = "req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout host.key -out host.crt"
    subprocess.run(["openssl", *certificate.split()], check=True, capture_output=True)
    token, challenge = VECTORS["idtokens"]["token"].rsplit(".", 1)[0].encode(), blob(b"r" * 256)
    name, pool = (number(0) + blob(text + b"\0") for text in (b"condor@example.org", b"condor@password"))
    methods = {
        "TOKEN": [number(2048), name + token + b"\0" + challenge, name + challenge + blob(b"m" * 20)],
        "PASSWORD": [number(512), pool + challenge, pool + challenge + blob(b"m" * 20)],
        "SSL": [number(256), number(0), number(2) + blob(client_hello()), number(2) + blob(b"\x15\3\3\0\2\1\0")],
        "FS": [number(4), number(0)],
        "CLAIMTOBE": [number(2), number(1) + b"ann\0"],
        "ANONYMOUS": [number(128)],
    }
    key = f'ECDHPublicKey = "{VECTORS["new_session"]["client_ecdh_public"]}"'
    for command in ("Command = 5", "Command = 6", "Command = 60040"):
        usual = [command, "AuthCommand = 60020", 'RemoteVersion = "$CondorVersion: 25.14.0 2026-01-01 $"']
        resume = ['UseSession = "YES"', 'Sid = "family"', "ResumeResponse = true"]
        openings = [([*usual, *resume], [])]
        for method, messages in methods.items():
            lines = [*usual, f'AuthMethods = "{method}"', 'AuthenticationNew = "REQUIRED"', "SessionLease = 60"]
            openings += [
                (lines, messages),
                ([*lines, key, 'CryptoMethods = "AES"', 'Encryption = "REQUIRED"'], messages),
            ]
        for lines, messages in openings:
            yield b"\xfe".join([number(60010) + wire_ad([line.encode() for line in lines]), *messages, b"p" * 40])
    yield number(5) + b"payload"
    yield number(69) + wire_ad([b'ClaimId = "1"'])


def client_hello() -> bytes:
    out = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), out, server_hostname="h").do_handshake()
    return out.read().replace(b"\xfe", b"\xfd")


def journal() -> Iterator[bytes]:
    head = "107 3 CreationTimestamp 1798199077\n101 Accountant. * *\n103 Accountant. LastUpdateTime 1799990000\n"
    records = {
        "Customer.a.b.ann@x": (ROOT / "classad/tests/cases/ads/accounting.ad").read_text().splitlines()[:40],
        "Customer.a": ["Priority = 12.5", "PriorityFactor = 1000.0", "Floor = 8", "AccumulatedUsage = 1e9"],
        "Resource.slot1@h@<1.2.3.4:5>": ['RemoteUser = "a.b.ann@x"', "SlotWeight = 2.0", "StartTime = 1799000000"],
    }
    for key, lines in records.items():
        record = f"101 {key} * *\n" + "".join(f"103 {key} {line.replace(' = ', ' ', 1)}\n" for line in lines)
        yield (head + record).encode()
        yield f"{head}105 \n{record}106 \n104 {key} Floor\n105 \n102 {key}\n".encode()


def dictionary(target: str) -> str:
    paths = [path for source in SOURCES[target] for path in [ROOT / source, *(ROOT / source).rglob("*.rs")]]
    text = "".join(path.read_text() for path in paths if path.is_file())
    words = set(re.findall(r'"([^"\\\s]{1,48})"', text)) | {"9223372036854775807", "-2147483648", "1e308"}
    return "".join(f'"{word}"\n' for word in sorted(words) if word.isascii())


def main(target: str) -> None:
    Path("dictionary").write_text(dictionary(target))
    for seed in globals()[target]():
        Path("corpus", hashlib.sha1(seed).hexdigest()).write_bytes(seed)


if __name__ == "__main__":
    main(sys.argv[1])
