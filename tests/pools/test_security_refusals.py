"""Bad credentials are refused, in both directions, with a log line that says what was wrong."""

import base64
import ssl
import subprocess
from collections.abc import Callable, Iterator
from textwrap import dedent

import pytest

from credentials import (
    NO_INHERITED_SESSIONS,
    certificate,
    identity,
    needs,
    negotiator_address,
    ping,
    ssl_settings,
    write_key,
)
from harness import Pool, Pools, Process, wait_for


class TestCallers:
    @pytest.fixture(scope="class")
    @classmethod
    def pool(cls, class_pools: Pools) -> Pool:
        config = """
            SEC_DEFAULT_AUTHENTICATION_METHODS = FS, IDTOKENS, PASSWORD, SSL
            NEGOTIATOR.SEC_DEFAULT_AUTHENTICATION_METHODS = GSI, IDTOKEN, PASSWORD, SSL, ANONYMOUS
            NEGOTIATOR.ALLOW_WRITE = *@site daemon@ssl condor@password
            NEGOTIATOR.DENY_WRITE = eve@site
            SEC_TOKEN_REVOCATION_EXPR = sub == "left@site"
            NEGOTIATOR.SEC_DEFAULT_CRYPTO_METHODS = AES
        """
        pool = class_pools.create(config, daemons=[])
        pool.configure(ssl_settings(pool))
        write_key(pool)
        write_key(pool, "other.key", "another pool's password")
        pool.start()
        negotiator_address(pool)
        return pool

    @staticmethod
    def token(pool: Pool, subject: str, *options: str, key: str = "passwords.d/POOL") -> dict[str, object]:
        """The settings of a tool that has this token and no key."""
        env = {"_CONDOR_SEC_TOKEN_POOL_SIGNING_KEY_FILE": str(pool.folder / key)}
        path = pool.write("held/token", pool.run("condor_token_create", "-identity", subject, *options, env=env), 0o600)
        return {
            "SEC_CLIENT_AUTHENTICATION_METHODS": "IDTOKENS",
            "SEC_TOKEN_DIRECTORY": path.parent,
            "SEC_PASSWORD_DIRECTORY": pool.folder / "none",
        }

    @staticmethod
    def assert_refused(pool: Pool, line: str, knobs: dict[str, object], level: str = "WRITE") -> None:
        since = len(pool.log())
        assert ping(pool, level, **knobs).returncode != 0
        pool.wait_for_log(line, since=since)

    def test_good_credentials_get_in(self, pool: Pool) -> None:
        assert identity(pool, **self.token(pool, "ann@site")) == "ann@site"
        assert identity(pool, SEC_CLIENT_AUTHENTICATION_METHODS="PASSWORD") == "condor@password"
        assert identity(pool, SEC_CLIENT_AUTHENTICATION_METHODS="SSL") == "daemon@ssl"
        assert identity(pool, "READ", SEC_CLIENT_AUTHENTICATION_METHODS="ANONYMOUS") == "CONDOR_ANONYMOUS_USER"

    def test_a_wrong_token(self, pool: Pool) -> None:
        self.assert_refused(pool, "wrong token for 'ann@site'", self.token(pool, "ann@site", key="other.key"))

    def test_an_expired_token(self, pool: Pool) -> None:
        knobs = self.token(pool, "ann@site", "-lifetime", "1")
        wait_for("the token to expire", lambda: ping(pool, **knobs).returncode != 0)
        self.assert_refused(pool, "the token for 'ann@site' has expired", knobs)

    def test_a_revoked_token(self, pool: Pool) -> None:
        self.assert_refused(pool, "the token for 'left@site' is revoked", self.token(pool, "left@site"))

    def test_a_token_outside_its_scope(self, pool: Pool) -> None:
        knobs = self.token(pool, "ann@site", "-authz", "READ")
        assert identity(pool, "READ", **knobs) == "ann@site"
        self.assert_refused(pool, "PERMISSION DENIED to ann@site .* the token's scope", knobs)

    def test_a_denied_user(self, pool: Pool) -> None:
        self.assert_refused(pool, "PERMISSION DENIED to eve@site .* DENY_WRITE", self.token(pool, "eve@site"))

    def test_a_wrong_password(self, pool: Pool) -> None:
        knobs = {"SEC_CLIENT_AUTHENTICATION_METHODS": "PASSWORD", "SEC_PASSWORD_FILE": pool.folder / "other.key"}
        self.assert_refused(pool, "PASSWORD: wrong password", knobs)

    def test_an_untrusted_certificate(self, pool: Pool) -> None:
        certificate(pool, "stranger", "/O=Test/CN=Another authority")
        certificate(pool, "forged", "/O=Test/CN=Central manager", "stranger")
        knobs: dict[str, object] = {
            "SEC_CLIENT_AUTHENTICATION_METHODS": "SSL",
            "AUTH_SSL_CLIENT_CERTFILE": "forged.pem",
            "AUTH_SSL_CLIENT_KEYFILE": "forged.key",
        }
        self.assert_refused(pool, "untrusted certificate '/O=Test/CN=Central manager': no trusted authority", knobs)
        knobs["SEC_CLIENT_AUTHENTICATION_METHODS"] = "SSL,ANONYMOUS"
        assert identity(pool, "READ", **knobs) == "CONDOR_ANONYMOUS_USER"

    def test_a_trusted_host_is_no_authority(self, pool: Pool) -> None:
        certificate(pool, "pinned", "/O=Test/CN=Pinned", "ca")
        certificate(pool, "minted", "/O=Test/CN=Central manager", "pinned")
        pool.write("ca.pem", (pool.folder / "ca.pem").read_text() + (pool.folder / "pinned.pem").read_text())
        knobs: dict[str, object] = {
            "SEC_CLIENT_AUTHENTICATION_METHODS": "SSL",
            "AUTH_SSL_CLIENT_CERTFILE": "minted.pem",
            "AUTH_SSL_CLIENT_KEYFILE": "minted.key",
        }
        self.assert_refused(pool, "untrusted certificate '/O=Test/CN=Central manager'", knobs)

    def test_a_certificate_that_maps_to_nobody(self, pool: Pool) -> None:
        certificate(pool, "lookalike", r"/O=Test\/CN=Central manager", "ca")
        knobs: dict[str, object] = {
            "SEC_CLIENT_AUTHENTICATION_METHODS": "SSL",
            "AUTH_SSL_CLIENT_CERTFILE": "lookalike.pem",
            "AUTH_SSL_CLIENT_KEYFILE": "lookalike.key",
        }
        self.assert_refused(pool, "PERMISSION DENIED to ssl@unmapped", knobs)

    def test_no_method_in_common(self, pool: Pool) -> None:
        self.assert_refused(pool, "no authentication method in common", {"SEC_CLIENT_AUTHENTICATION_METHODS": "FS"})

    def test_no_cipher_in_common(self, pool: Pool) -> None:
        self.assert_refused(pool, "no cipher in common", {"SEC_CLIENT_CRYPTO_METHODS": "BLOWFISH"})

    def test_an_obsolete_method_is_named_once(self, pool: Pool) -> None:
        assert pool.log().count("GSI is obsolete") == 1


Start = Callable[[str], Process]


class TestServers:
    """The negotiator as a client of the collector."""

    @pytest.fixture(scope="class")
    @classmethod
    def pool(cls, class_pools: Pools) -> Pool:
        config = "SEC_DEFAULT_AUTHENTICATION_METHODS = FS, PASSWORD, SSL\nALLOW_NEGOTIATOR = daemon@ssl\n"
        pool = class_pools.create(NO_INHERITED_SESSIONS + config, daemons=[])
        pool.configure(ssl_settings(pool), "40-ssl")
        certificate(pool, "stranger", "/CN=Another authority")
        write_key(pool)
        pool.start(negotiator=False)
        return pool

    @pytest.fixture
    def start(self, pool: Pool) -> Iterator[Start]:
        started: list[Process] = []

        def start(config: str) -> Process:
            pool.configure("NEGOTIATOR.SEC_CLIENT_AUTHENTICATION_METHODS = SSL\n" + dedent(config))
            started.append(pool.spawn_negotiator())
            return started[-1]

        yield start
        for process in started:
            process.kill()
        for name in ("log/NegotiatorLog", "known_hosts"):
            (pool.folder / name).unlink(missing_ok=True)

    NO_AUTHORITY = "NEGOTIATOR.AUTH_SSL_CLIENT_CAFILE = $(LOCAL_DIR)/stranger.pem\n"

    @staticmethod
    def known_host(pool: Pool, name: str) -> str:
        der = ssl.PEM_cert_to_DER_cert((pool.folder / f"{name}.pem").read_text())
        return f"localhost SSL {base64.b64encode(der).decode()}\n"

    @pytest.mark.parametrize("known", ["host", "ca"])
    def test_a_known_host_needs_no_authority(self, pool: Pool, start: Start, known: str) -> None:
        start(self.NO_AUTHORITY)
        pool.wait_for_log("untrusted certificate '/O=Test/CN=Central manager': no trusted authority issued it")
        assert "Got ads" not in pool.log()
        pool.write("known_hosts", self.known_host(pool, known))
        pool.wait_for_log("Got ads")

    def test_the_last_authority_file_counts(self, pool: Pool, start: Start) -> None:
        files = "NEGOTIATOR.AUTH_SSL_CLIENT_CAFILE = $(LOCAL_DIR)/{}.pem, $(LOCAL_DIR)/{}.pem, $(LOCAL_DIR)/missing.pem"
        negotiator = start(files.format("ca", "stranger"))
        pool.wait_for_log("Aborting negotiation cycle")
        negotiator.kill()
        assert "Got ads" not in pool.log()
        start(files.format("stranger", "ca"))
        pool.wait_for_log("Got ads")

    def test_an_authority_in_a_folder_counts_by_its_hash(self, pool: Pool, start: Start) -> None:
        folder = pool.write("authorities/ca.pem", (pool.folder / "ca.pem").read_text()).parent
        start(self.NO_AUTHORITY + f"NEGOTIATOR.AUTH_SSL_CLIENT_CADIR = {folder}")
        pool.wait_for_log("untrusted certificate")
        subprocess.run([needs("openssl"), "rehash", folder], check=True)
        pool.wait_for_log("Got ads")

    def test_trust_on_first_use(self, pool: Pool, start: Start) -> None:
        start(self.NO_AUTHORITY + "BOOTSTRAP_SSL_SERVER_TRUST = true")
        pool.wait_for_log("Got ads")
        assert (pool.folder / "known_hosts").read_text().startswith("localhost SSL MII")

    def test_a_host_that_had_an_authority_is_not_new(self, pool: Pool, start: Start) -> None:
        negotiator = start("BOOTSTRAP_SSL_SERVER_TRUST = true")
        pool.wait_for_log("Got ads")
        negotiator.kill()
        start(self.NO_AUTHORITY + "BOOTSTRAP_SSL_SERVER_TRUST = true")
        pool.wait_for_log("untrusted certificate")

    @pytest.mark.parametrize(("mark", "known"), [("", "stranger"), ("!", "host")])
    def test_a_changed_or_refused_host_is_not_trusted(self, pool: Pool, start: Start, mark: str, known: str) -> None:
        pool.write("known_hosts", mark + self.known_host(pool, known))
        start(self.NO_AUTHORITY + "BOOTSTRAP_SSL_SERVER_TRUST = true")
        pool.wait_for_log("untrusted certificate")
        assert "Got ads" not in pool.log()

    def test_a_certificate_for_another_host(self, pool: Pool, start: Start) -> None:
        start("COLLECTOR_HOST = 127.0.0.1:$(COLLECTOR_PORT)?alias=elsewhere")
        pool.wait_for_log("untrusted certificate .* it is not for the host elsewhere")

    def test_a_server_that_is_not_allowed(self, pool: Pool, start: Start) -> None:
        start("NEGOTIATOR.ALLOW_CLIENT = somebody@else")
        pool.wait_for_log("we do not trust the server daemon@ssl: ALLOW_CLIENT has no match")

    def test_a_wrong_password(self, pool: Pool, start: Start) -> None:
        path = write_key(pool, "other.key", "another pool's password")
        start(f"NEGOTIATOR.SEC_CLIENT_AUTHENTICATION_METHODS = PASSWORD\nNEGOTIATOR.SEC_PASSWORD_FILE = {path}")
        pool.wait_for_log("PASSWORD: wrong password")

    def test_a_list_of_unknown_ciphers_stops_it(self, start: Start) -> None:
        negotiator = start("NEGOTIATOR.SEC_DEFAULT_CRYPTO_METHODS = RC4")
        assert negotiator.wait() != 0
        assert "expected AES, BLOWFISH or 3DES" in negotiator.output()
