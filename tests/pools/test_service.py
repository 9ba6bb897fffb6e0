"""As a system service: started as root, by condor_master or by a service manager."""

import os
import pwd
import re
import secrets
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import REPOSITORY, Pool, Pools, wait_for, wait_until_equal
from harness.pool import ACCOUNT
from harness.waiting import DEADLINE_SECONDS

UNIT = REPOSITORY / "config" / "negotiator.service"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def write_for_root(pool: Pool, name: str, content: str) -> None:
    pool.write(name, "", 0o600)
    os.chown(pool.folder / name, 0, 0)
    (pool.folder / name).write_text(content)


def pool_with_a_root_only_key(pools: Pools, config: str) -> Pool:
    """The negotiator's only way to authenticate is by a key that root alone can read."""
    pool = pools.create(
        f"""
        NUM_CPUS = 1
        SEC_USE_FAMILY_SESSION = false
        SEC_DEFAULT_AUTHENTICATION_METHODS = FS, PASSWORD
        NEGOTIATOR.SEC_CLIENT_AUTHENTICATION_METHODS = PASSWORD
        SEC_PASSWORD_FILE = $(LOCAL_DIR)/passwords.d/POOL
        ALLOW_DAEMON = *@localdomain condor@*
        ALLOW_NEGOTIATOR = $(ALLOW_DAEMON)
        include ifexist : $(LOCAL_DIR)/$(SUBSYSTEM).private
        {config}
        """
    )
    write_for_root(pool, "passwords.d/POOL", secrets.token_hex(16))
    return pool


def works_as_the_account(pid: int) -> bool:
    """Whether every thread has the account's effective and file-system ids, and root's real ones."""
    account = pwd.getpwnam(ACCOUNT)
    expected = {f"Uid: 0 {account.pw_uid} 0 {account.pw_uid}", f"Gid: 0 {account.pw_gid} 0 {account.pw_gid}"}
    expected.add(f"Groups: {account.pw_gid}")
    try:
        statuses = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status")]
    except (FileNotFoundError, ProcessLookupError):  # a thread has just ended
        return False
    lines = {
        " ".join(line.split()) for status in statuses for line in re.findall("^(?:Uid|Gid|Groups):.*", status, re.M)
    }
    return lines == expected


def colour(pool: Pool) -> list[str]:
    return [ad.get("Colour") for ad in pool.ads("-negotiator")]


@needs_root
def test_under_a_master_that_runs_as_root(pools: Pools) -> None:
    pool = pool_with_a_root_only_key(pools, "NEGOTIATOR_ATTRS = Colour\nSECRET_LOG = $(SEC_PASSWORD_FILE)")
    write_for_root(pool, "NEGOTIATOR.private", 'Colour = "red"\n')
    pool.start(as_root=True)
    pool.submit()
    pool.wait_for_running(1)
    wait_until_equal(lambda: colour(pool), ["red"])

    write_for_root(pool, "NEGOTIATOR.private", 'Colour = "green"\n')
    pool.run("condor_reconfig")
    wait_until_equal(lambda: colour(pool), ["green"])

    pid = wait_for("the negotiator", pool.negotiator_pid)
    wait_for("the account's ids", lambda: works_as_the_account(pid))
    for name in ("log/NegotiatorLog", "log/MatchLog", "spool/Accountantnew.log"):
        assert (pool.folder / name).owner() == ACCOUNT, name
    fetched = pool.try_run("condor_fetchlog", "-negotiator", pool.ads("-negotiator")[0]["MyAddress"], "SECRET")
    assert (fetched.returncode != 0, fetched.stdout) == (True, "")


@needs_root
def test_alone_with_the_privileges_of_the_unit(pools: Pools) -> None:
    """The test plays the service manager."""
    pool = pool_with_a_root_only_key(pools, "")
    pool.start(negotiator=False, as_root=True)
    kept = re.findall(r"CAP_(\w+)", UNIT.read_text())
    bounds = "--bounding-set=-all," + ",".join(f"+{name.lower()}" for name in kept)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(pool.folder / "notify"))
        (pool.folder / "notify").chmod(0o777)
        manager.settimeout(DEADLINE_SECONDS)
        environment = {"NOTIFY_SOCKET": manager.getsockname()}
        service = pool.spawn("setpriv", "--nnp", bounds, pool.program, "-f", env=environment, as_root=True)

        assert manager.recv(4096) == b"READY=1"
        assert "command socket at" in pool.log()
        pool.submit()
        pool.wait_for_running(1)
        assert pool.run("condor_config_val", "-negotiator", "NUM_CPUS") == "1\n"
        wait_for("the account's ids", lambda: works_as_the_account(service.pid))
        os.kill(service.pid, signal.SIGHUP)
        assert manager.recv(4096).startswith(b"RELOADING=1")
        assert manager.recv(4096) == b"READY=1"
        assert service.stop() == 0
        assert manager.recv(4096) == b"STOPPING=1"


@needs_root
def test_root_needs_an_account_to_work_as(pools: Pools) -> None:
    pool = pools.create("CONDOR_IDS = condor")
    negotiator = pool.spawn(pool.program, "-f", as_root=True)
    assert negotiator.wait() == 1
    assert "CONDOR_IDS" in negotiator.output()
    assert pool.log() == ""


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_accepts_the_unit_and_rates_it_well(tmp_path: Path) -> None:
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/usr/libexec/negotiator/condor_negotiator", "/bin/true"))
    verdict = subprocess.run(["systemd-analyze", "verify", "--man=no", unit], capture_output=True, text=True)
    assert (verdict.returncode, UNIT.name in verdict.stderr) == (0, False), verdict.stderr
    subprocess.run(["systemd-analyze", "security", "--offline=true", "--threshold=30", unit], check=True)
