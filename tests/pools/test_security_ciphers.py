"""Pools that allow only BLOWFISH or 3DES, and the choice among ciphers."""

import json
import re
from itertools import product

import pytest

from credentials import NO_INHERITED_SESSIONS, USER, identity, negotiator_address, ping, run_a_job, write_key
from harness import CURRENT, OLDER, Pool, Pools, Release, wait_for, wait_until_equal

slow = pytest.mark.slow

AS_PUPPET_WRITES = """
SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_READ_AUTHENTICATION = OPTIONAL
SEC_CLIENT_AUTHENTICATION = REQUIRED
SEC_DEFAULT_AUTHENTICATION_METHODS = FS,PASSWORD
SEC_DEFAULT_ENCRYPTION = REQUIRED
SEC_DEFAULT_INTEGRITY = REQUIRED
SEC_DEFAULT_CRYPTO_METHODS = BLOWFISH
"""
"""What HEP-Puppet's htcondor module sets by default, less its lists of hosts."""

MATCH_INFO = "NEGOTIATOR_INFORM_STARTD = true\nSTARTD_DEBUG = D_COMMAND\n"


def name(value: object) -> str | None:
    return value.series if isinstance(value, Release) else None


def features(encryption: str, integrity: str) -> str:
    return f"SEC_DEFAULT_ENCRYPTION = {encryption}\nSEC_DEFAULT_INTEGRITY = {integrity}\n"


def protection(pool: Pool, **knobs: object) -> tuple[str, str]:
    """The encryption and the integrity that a tool with these settings gets from the negotiator."""
    env = {f"_CONDOR_{knob}": str(value) for knob, value in knobs.items()}
    text = pool.run("condor_ping", "-verbose", "-address", negotiator_address(pool), "WRITE", env=env)
    fields = dict(re.findall(r"^(\w+): +(\S+)$", text, re.M))
    return fields["Encryption"], fields["Integrity"]


def start_a_job(pool: Pool) -> None:
    """Under BLOWFISH the shadow and the starter of these builds lose each other at once, also with stock's negotiator.

    So no job is seen running there, and the startd's word shows that the claim id arrived whole.
    """
    if pool.run("condor_config_val", "SEC_DEFAULT_CRYPTO_METHODS").startswith("BLOWFISH"):
        pool.submit("request_memory = 1\nrequest_disk = 1")
        pool.wait_for_log("claim-activation protocol successful", "StartLog")
    else:
        run_a_job(pool)


def use_every_connection(pool: Pool) -> None:
    """Runs a job, and each of the negotiator's and HTCondor's tools that talks to it."""
    pool.wait_for_log(r"Finished Negotiation Cycle")
    start_a_job(pool)
    pool.wait_for_log("match_info called", "StartLog")
    idle = pool.submit("request_memory = 1\nrequirements = false")
    pool.wait_for_log(rf"Rejected {idle}\.0")

    pool.run("condor_userprio", "-setfactor", "ann@localdomain", "7777")
    wait_for("the factor", lambda: "7777.00" in pool.run("condor_userprio", "-negotiator", "-allusers"))
    large = "".join(f"line {number}\n" for number in range(20_000))
    pool.write("log/NegotiatorLog.large", large)
    assert pool.run("condor_fetchlog", "-negotiator", negotiator_address(pool), "NEGOTIATOR.large") == large

    assert "Requirements" in pool.run(pool.program, "why", f"{idle}.0")
    report = json.loads(pool.try_run(pool.program, "check", "--json").stdout)
    assert ([finding["rule"] for finding in report["findings"]], report["jobs"]) == (["old-cipher"], 2)
    pool.run(pool.program, "snapshot", "saved")
    assert not re.search(r"\bERROR|DC_AUTHENTICATE: refused|PERMISSION DENIED|Failed", pool.log())


@pytest.mark.parametrize(
    ("cipher", "release"),
    [
        ("BLOWFISH", CURRENT),
        ("3DES", OLDER),
        pytest.param("BLOWFISH", OLDER, marks=slow),
        pytest.param("3DES", CURRENT, marks=slow),
    ],
    ids=name,
)
def test_a_pool_as_puppet_sets_it_up(pools: Pools, cipher: str, release: Release) -> None:
    config = AS_PUPPET_WRITES.replace("BLOWFISH", cipher) + MATCH_INFO + "MASTER_DEBUG = D_COMMAND"
    pool = pools.create(config, release=release)
    write_key(pool)
    pool.configure("ALLOW_WRITE = */127.0.0.1\nALLOW_ADMINISTRATOR = */127.0.0.1")
    pool.start()
    use_every_connection(pool)
    assert protection(pool) == (cipher, "MD5")
    assert "Return from HandleReq <HandleChildAliveCommand>" in pool.log("MasterLog")


QUICK = [("NEVER", "REQUIRED", "BLOWFISH", CURRENT, True), ("OPTIONAL", "OPTIONAL", "BLOWFISH", OLDER, False)]
FEATURES = [
    ("REQUIRED", "REQUIRED", "3DES"),
    # With BLOWFISH and encryption alone, the starter of 23.9 aborts in OpenSSL, under any negotiator.
    ("REQUIRED", "OPTIONAL", "3DES"),
    ("REQUIRED", "NEVER", "3DES"),
    ("OPTIONAL", "REQUIRED", "3DES"),
    ("OPTIONAL", "OPTIONAL", "BLOWFISH"),
    ("OPTIONAL", "NEVER", "3DES"),
    ("NEVER", "REQUIRED", "BLOWFISH"),
    ("NEVER", "OPTIONAL", "3DES"),
    ("NEVER", "NEVER", "3DES"),
]
MIXES = [(*row, release, inherits) for row, release, inherits in product(FEATURES, [CURRENT, OLDER], [True, False])]
MIXES.append(("REQUIRED", "NEVER", "BLOWFISH", CURRENT, True))


@pytest.mark.parametrize(
    ("encryption", "integrity", "cipher", "release", "inherits"),
    [pytest.param(*mix, marks=[] if mix in QUICK else [slow]) for mix in MIXES],
    ids=name,
)
def test_encryption_and_integrity_are_each_on_or_off(
    pools: Pools, encryption: str, integrity: str, cipher: str, release: Release, inherits: bool
) -> None:
    """Without encryption HTCondor still enciphers claim ids, and takes none that is not, so a job proves that."""
    config = f"SEC_DEFAULT_CRYPTO_METHODS = {cipher}\nSEC_FS_ENFORCE_CHANNEL_BINDING = {release == CURRENT}\n"
    config += features(encryption, integrity) + MATCH_INFO + ("" if inherits else NO_INHERITED_SESSIONS)
    pool = pools.start(config, release=release)
    use_every_connection(pool)
    assert protection(pool) == (
        cipher if encryption == "REQUIRED" else "none",
        "MD5" if integrity == "REQUIRED" else "none",
    )


@pytest.mark.parametrize("encryption", ["REQUIRED", "NEVER"])
def test_the_administration_capability_works(pools: Pools, encryption: str) -> None:
    """It reaches the collector as a private attribute, and the tool has no other way in."""
    config = """
        SEC_DEFAULT_CRYPTO_METHODS = BLOWFISH, 3DES
        NEGOTIATOR.ALLOW_ADMINISTRATOR = nobody@nowhere
        NEGOTIATOR_DEBUG = D_COMMAND
    """
    pool = pools.start(config + features(encryption, "REQUIRED"), daemons=[])
    negotiator_address(pool)
    pool.run("condor_userprio", "-setfloor", "ann@localdomain", "3")
    pool.wait_for_log(r"\(SET_FLOOR\) from collector-side@matchsession")


class TestChoice:
    """The pool lists AES last, so its own daemons use BLOWFISH."""

    @pytest.fixture(scope="class", params=[CURRENT, pytest.param(OLDER, marks=slow)], ids=name)
    @classmethod
    def pool(cls, class_pools: Pools, request: pytest.FixtureRequest) -> Pool:
        config = """
            SEC_DEFAULT_CRYPTO_METHODS = BLOWFISH, AES
            SEC_FS_ENFORCE_CHANNEL_BINDING = false
            NEGOTIATOR_DEBUG = $(NEGOTIATOR_DEBUG) D_COMMAND
            COLLECTOR_DEBUG = D_SECURITY:2
        """
        return class_pools.start(config, release=request.param)

    def test_the_family_may_call_with_its_first_cipher(self, pool: Pool) -> None:
        negotiator_address(pool)
        start_a_job(pool)
        pool.run("condor_reschedule")
        pool.wait_for_log(r"\(RESCHEDULE\) from condor@family")

    def test_a_caller_gets_aes_if_it_has_it(self, pool: Pool) -> None:
        assert protection(pool) == ("AES", "AES")
        assert protection(pool, SEC_CLIENT_CRYPTO_METHODS="3DES, BLOWFISH") == ("BLOWFISH", "MD5")

    def test_a_server_is_called_with_aes_if_it_has_it(self, pool: Pool) -> None:
        def ciphers_of_our_tool(**env: str) -> set[str]:
            since = len(pool.log("CollectorLog"))
            pool.try_run(pool.program, "check", env=env)
            pool.wait_for_log(r"Query info: .* from=TOOL", "CollectorLog", since)
            sessions = re.findall(r"added incoming session id .*\n((?:\w+ = .*\n)+)", pool.log("CollectorLog")[since:])
            return {re.findall(r'^CryptoMethods = "(\w+)"', ad, re.M)[0] for ad in sessions}

        assert ciphers_of_our_tool() == {"AES"}
        assert ciphers_of_our_tool(_CONDOR_SEC_CLIENT_CRYPTO_METHODS="BLOWFISH") == {"BLOWFISH"}

    def test_a_cipher_that_is_not_listed_is_refused(self, pool: Pool) -> None:
        assert ping(pool, SEC_CLIENT_CRYPTO_METHODS="3DES").returncode != 0
        pool.wait_for_log("no cipher in common: the client has '3DES', and we 'BLOWFISH,AES'")
        assert identity(pool) == f"{USER}@localdomain"


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("SEC_CLIENT_CRYPTO_METHODS = AES", "no cipher in common"),
        ("SEC_CLIENT_ENCRYPTION = REQUIRED", "conflicting SEC_ settings"),
    ],
    ids=["cipher", "encryption"],
)
def test_an_inherited_session_does_not_weaken_our_settings(pools: Pools, setting: str, cause: str) -> None:
    config = f"SEC_DEFAULT_CRYPTO_METHODS = BLOWFISH\n{features('NEVER', 'REQUIRED')}NEGOTIATOR.{setting}"
    pool = pools.start(config, daemons=[])
    pool.wait_for_log(cause)
    assert "Got ads" not in pool.log()
    pool.configure(f"NEGOTIATOR.{setting.partition('=')[0]}=")
    pool.run("condor_reconfig")
    wait_until_equal(lambda: len(pool.ads("-negotiator")), 1)


@slow
def test_3des_has_other_keys_under_fips(pools: Pools, release: Release) -> None:
    config = "FIPS = true\nSEC_DEFAULT_CRYPTO_METHODS = 3DES\nALLOW_NEGOTIATOR = nobody@nowhere"
    start_a_job(pools.start(config, release=release))
