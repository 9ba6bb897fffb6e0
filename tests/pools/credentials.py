"""Keys, tokens and certificates for the tests of security, and a way to try them on the negotiator."""

import os
import pwd
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import Pool, wait_for
from harness.pool import ACCOUNT

USER = ACCOUNT if os.geteuid() == 0 else pwd.getpwuid(os.geteuid()).pw_name
"""The account of the pools."""

NO_INHERITED_SESSIONS = """
SEC_USE_FAMILY_SESSION = false
SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION = false
SEC_ENABLE_REMOTE_ADMINISTRATION = false
"""

_NEW_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")


def needs(program: str) -> str:
    """The path of one of this machine's programs. A pool's own PATH may lead to a copy that cannot run."""
    path = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")
    return path or pytest.skip(f"{program} is not installed")


def write_key(pool: Pool, name: str = "passwords.d/POOL", secret: str = "the pool password") -> Path:
    scrambled = bytes(byte ^ b"\xde\xad\xbe\xef"[index % 4] for index, byte in enumerate(secret.encode()))
    return pool.write(name, scrambled, 0o600)


def certificate(pool: Pool, name: str, subject: str, issuer: str = "", *extensions: str) -> None:
    """Makes `name`.pem and `name`.key. Without an issuer it signs itself, and can sign others."""
    files = ["-subj", subject, "-keyout", f"{name}.key", "-out", f"{name}.pem"]
    if issuer:
        files += ["-CA", f"{issuer}.pem", "-CAkey", f"{issuer}.key", "-addext", "basicConstraints=CA:FALSE"]
    pool.run(
        needs("openssl"), "req", "-x509", *_NEW_KEY, *files, *(f for text in extensions for f in ("-addext", text))
    )


def ssl_settings(pool: Pool) -> str:
    """Makes an authority `ca` and a certificate `host` for localhost, which all show. It maps to `daemon@ssl`."""
    certificate(pool, "ca", "/O=Test/CN=Authority")
    certificate(pool, "host", "/O=Test/CN=Central manager", "ca", "subjectAltName=DNS:localhost")
    pool.write("map", 'SSL "^/O=Test/CN=Central manager$" daemon@ssl\n')
    files = {"CAFILE": "ca.pem", "CERTFILE": "host.pem", "KEYFILE": "host.key"}
    lines = [f"AUTH_SSL_{side}_{knob} = $(LOCAL_DIR)/{files[knob]}" for side in ("CLIENT", "SERVER") for knob in files]
    others = [
        "COLLECTOR_HOST = localhost:$(COLLECTOR_PORT)",
        "CERTIFICATE_MAPFILE = $(LOCAL_DIR)/map",
        "SEC_SYSTEM_KNOWN_HOSTS = $(LOCAL_DIR)/known_hosts",
    ]
    return "\n".join(["", *lines, *others, ""])


def negotiator_address(pool: Pool) -> str:
    return str(wait_for("the negotiator's ad", lambda: pool.ads("-negotiator"))[0]["MyAddress"])


def ping(pool: Pool, level: str = "WRITE", **knobs: object) -> subprocess.CompletedProcess[str]:
    """Asks the negotiator whether a tool with these settings holds the level."""
    env = {f"_CONDOR_{knob}": str(value) for knob, value in knobs.items()}
    return pool.try_run("condor_ping", "-address", negotiator_address(pool), level, env=env)


def identity(pool: Pool, level: str = "WRITE", **knobs: object) -> str:
    """As whom the negotiator lets that tool in."""
    answer = ping(pool, level, **knobs)
    assert answer.returncode == 0 and " succeeded as " in answer.stdout, answer.stdout + answer.stderr
    return answer.stdout.partition(" succeeded as ")[2].split()[0]


def run_a_job(pool: Pool) -> None:
    pool.submit("request_memory = 1\nrequest_disk = 1")
    pool.wait_for_running(1)
