"""Jobs run with each authentication method as the negotiator's only one, and under HTCondor's security templates."""

import os
import shutil
from pathlib import Path

import pytest

from credentials import NO_INHERITED_SESSIONS, USER, identity, needs, ping, run_a_job, ssl_settings, write_key
from harness import CURRENT, OLDER, Pool, Pools, Release, stock_is_under_test, wait_for
from harness.hosts import Host, private_folder

slow = pytest.mark.slow
CIPHERS = pytest.mark.parametrize("cipher", ["AES", pytest.param("BLOWFISH", marks=slow)])


def run_with(pool: Pool, method: str, expected: str, cipher: str) -> None:
    """The other daemons use FS among themselves, and take only `expected` for a negotiator."""
    pool.configure(NO_INHERITED_SESSIONS, "30-sessions")
    pool.configure(f"""
        SEC_DEFAULT_CRYPTO_METHODS = {cipher}
        SEC_DEFAULT_AUTHENTICATION_METHODS = FS, {method}
        NEGOTIATOR.SEC_DEFAULT_AUTHENTICATION_METHODS = {method}
        NEGOTIATOR.ALLOW_DAEMON = {expected}/*
        ALLOW_NEGOTIATOR = {expected}/*
    """)
    pool.start()
    if "needs a build with the cargo feature" in pool.wait_for_log("needs a build.*|Started Negotiation")[0]:
        pytest.skip(f"this build has no {method}")
    run_a_job(pool)
    assert identity(pool, "DAEMON") == expected


@pytest.mark.parametrize(
    ("method", "expected", "release"),
    [
        ("IDTOKENS", "condor@password", CURRENT),
        ("PASSWORD", "condor@password", OLDER),
        ("SSL", "daemon@ssl", CURRENT),
        pytest.param("IDTOKENS", "condor@password", OLDER, marks=slow),
        pytest.param("PASSWORD", "condor@password", CURRENT, marks=slow),
        pytest.param("SSL", "daemon@ssl", OLDER, marks=slow),
        pytest.param("FS", f"{USER}@localdomain", CURRENT, marks=slow),
        pytest.param("FS", f"{USER}@localdomain", OLDER, marks=slow),
        pytest.param("FS_REMOTE", f"{USER}@localdomain", CURRENT, marks=slow),
        pytest.param("CLAIMTOBE", f"{USER}@localdomain", CURRENT, marks=slow),
        pytest.param("ANONYMOUS", "CONDOR_ANONYMOUS_USER", CURRENT, marks=slow),
    ],
    ids=lambda value: value.series if isinstance(value, Release) else None,
)
@CIPHERS
def test_a_job_runs(pools: Pools, method: str, expected: str, release: Release, cipher: str) -> None:
    pool = pools.create("FS_REMOTE_DIR = $(LOCK)", release=release)
    write_key(pool)
    if method == "SSL":
        pool.configure(ssl_settings(pool), "40-ssl")
    run_with(pool, method, expected, cipher)


@slow
def test_a_job_runs_with_an_issued_token(pools: Pools, release: Release) -> None:
    """The negotiator has a token, and its own key is not the one that signed it."""
    pool = pools.create(release=release)
    write_key(pool, "passwords.d/site")
    pool.write("tokens.d/pool", pool.run("condor_token_create", "-key", "site", "-identity", "cm@site"), 0o600)
    pool.configure(NO_INHERITED_SESSIONS, "30-sessions")
    pool.configure("""
        NEGOTIATOR.SEC_DEFAULT_AUTHENTICATION_METHODS = IDTOKENS
        NEGOTIATOR.SEC_PASSWORD_DIRECTORY = $(LOCAL_DIR)/none
        NEGOTIATOR.SEC_TOKEN_POOL_SIGNING_KEY_FILE = $(LOCAL_DIR)/none/POOL
        ALLOW_NEGOTIATOR = cm@site
    """)
    pool.start()
    run_a_job(pool)


@CIPHERS
def test_a_job_runs_with_munge(pools: Pools, cipher: str) -> None:
    munged = needs("munged")
    pool = pools.create()
    key = pool.write("munge.key", os.urandom(128), 0o600)
    with private_folder("/run"):
        Path("/run/munge").mkdir()
        shutil.chown("/run/munge", USER)
        pool.spawn(munged, "--foreground", "--force", f"--key-file={key}", f"--seed-file={key}.seed")
        wait_for("munged", Path("/run/munge/munge.socket.2").exists)
        run_with(pool, "MUNGE", f"{USER}@localdomain", cipher)


def start_kdc(pool: Pool) -> None:
    """For the realm TEST, with host/localhost and ann in the keytabs `host.keytab` and `ann.keytab`."""
    profile = f"""
        [libdefaults]
        default_realm = TEST
        dns_lookup_kdc = false
        dns_lookup_realm = false
        dns_canonicalize_hostname = false
        qualify_shortname = ""
        [domain_realm]
        localhost = TEST
        [realms]
        TEST = {{
            kdc = 127.0.0.1:8888
            kdc_listen = 127.0.0.1:8888
            kdc_tcp_listen = 127.0.0.1:8888
            database_name = {pool.folder}/principals
            key_stash_file = {pool.folder}/stash
        }}
        [logging]
        kdc = FILE:{pool.folder}/log/KdcLog
    """
    pool.environment |= dict.fromkeys(("KRB5_CONFIG", "KRB5_KDC_PROFILE"), str(pool.write("krb5.conf", profile)))
    pool.environment |= {"KRB5CCNAME": f"{pool.folder}/tickets", "KRB5RCACHEDIR": str(pool.folder)}
    pool.run(needs("kdb5_util"), "create", "-s", "-P", "master password")
    for principal, name in (("host/localhost", "host"), ("HTTP/localhost", "host"), ("ann", "ann")):
        pool.run(needs("kadmin.local"), "addprinc", "-randkey", principal)
        pool.run(needs("kadmin.local"), "ktadd", "-k", f"{name}.keytab", principal)
    pool.spawn(needs("krb5kdc"), "-n")
    pool.wait_for_log("commencing operation", "KdcLog")


@CIPHERS
def test_a_job_runs_with_kerberos(pools: Pools, cipher: str) -> None:
    pool = pools.create("""
        KERBEROS_SERVER_KEYTAB = $(LOCAL_DIR)/host.keytab
        KERBEROS_SERVER_PRINCIPAL = host/localhost@TEST
        KERBEROS_MAP_FILE = $(LOCAL_DIR)/realms
    """)
    pool.write("realms", "TEST = realm\n")
    with Host() as host, host.entered():
        start_kdc(pool)
        pool.run(needs("kinit"), "-k", "-t", "host.keytab", "host/localhost")
        run_with(pool, "KERBEROS", "condor@realm", cipher)
        pool.run(needs("kinit"), "-k", "-t", "ann.keytab", "ann")
        assert identity(pool, "READ") == "ann@realm"

        if not stock_is_under_test():
            assert ping(pool, "READ", KERBEROS_SERVER_SERVICE="HTTP").returncode != 0
            pool.wait_for_log("KERBEROS: the ticket is for HTTP/localhost@TEST")

        pool.run(needs("kadmin.local"), "ktadd", "-k", "newer.keytab", "host/localhost")
        pool.run(needs("kinit"), "-k", "-t", "ann.keytab", "ann")
        assert ping(pool, "READ").returncode != 0
        pool.wait_for_log("KERBEROS: .*kvno 3")


@pytest.mark.parametrize(
    ("template", "release"),
    [
        ("security:recommended", CURRENT),
        pytest.param("role:get_htcondor_central_manager", CURRENT, marks=slow),
        pytest.param("security:recommended_v9_0", OLDER, marks=slow),
        pytest.param("role:get_htcondor_central_manager", OLDER, marks=slow),
    ],
    ids=lambda value: value.series if isinstance(value, Release) else None,
)
def test_a_job_runs_under_a_template(pools: Pools, template: str, release: Release) -> None:
    """The pool's account is not `condor`, so the template's lists let it in as a writer at most."""
    pool = pools.create(f"use {template}\nDAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD", release=release)
    if release == OLDER:
        # That release's role lets only its daemons submit.
        pool.configure("SCHEDD.ALLOW_WRITE = *")
    write_key(pool)
    pool.start()
    # A tool that can read the pool's key would otherwise make itself a daemon's token.
    pool.environment["_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS"] = "FS"
    run_a_job(pool)
    pool.wait_for_log("Matched 1.0")
    assert USER in pool.run("condor_userprio", "-negotiator", "-allusers")
    only_daemons_write = release == OLDER and template.startswith("role:")
    assert identity(pool, "READ" if only_daemons_write else "WRITE") == f"{USER}@localdomain"
    assert (ping(pool, "WRITE").returncode != 0) == only_daemons_write
    assert ping(pool, "ADMINISTRATOR").returncode != 0
    pool.write("tokens.d/pool", pool.run("condor_token_create", "-identity", "condor@127.0.0.1"), 0o600)
    assert identity(pool, "ADMINISTRATOR", SEC_CLIENT_AUTHENTICATION_METHODS="IDTOKENS") == "condor@127.0.0.1"


@slow
@pytest.mark.parametrize("wish", ["OPTIONAL", "NEVER"])
def test_a_job_runs_without_authentication(pools: Pools, release: Release, wish: str) -> None:
    features = "".join(f"NEGOTIATOR.SEC_DEFAULT_{f} = {wish}\n" for f in ("AUTHENTICATION", "ENCRYPTION", "INTEGRITY"))
    config = """
        SEC_DEFAULT_AUTHENTICATION = OPTIONAL
        SEC_DEFAULT_ENCRYPTION = OPTIONAL
        SEC_DEFAULT_INTEGRITY = OPTIONAL
        ALLOW_NEGOTIATOR = 127.0.0.1
        ALLOW_DAEMON = 127.0.0.1
    """
    pool = pools.start(NO_INHERITED_SESSIONS + features + config, release=release)
    run_a_job(pool)
    assert USER in pool.run("condor_userprio", "-negotiator", "-allusers")
    assert "DC_AUTHENTICATE: refused" not in pool.log()
