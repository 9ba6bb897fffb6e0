"""The .deb and the .rpm. They need the tools that .ci/package names, and `rpm`."""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import REPOSITORY, Pool, Pools, wait_for, wait_until_equal
from test_consumption import FOUR_POLICIES, SMALL_JOB
from test_daemon_master import as_condor_who_sees_it

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("packages")]

SNIPPET = Path("/etc/condor/config.d/90-negotiator.conf")


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


@pytest.fixture(scope="module")
def packages() -> tuple[Path, Path]:
    """Of a release build, unless $TEST_NEGOTIATOR names the program to pack."""
    subprocess.run([REPOSITORY / ".ci/package", *filter(None, [os.environ.get("TEST_NEGOTIATOR")])], check=True)
    (deb,), (rpm,) = ((REPOSITORY / "target/package").glob(pattern) for pattern in ("*.deb", "*.rpm"))
    return deb, rpm


@pytest.fixture
def installed(packages: tuple[Path, Path]) -> Iterator[None]:
    if os.geteuid() != 0:
        pytest.skip("needs root")
    if SNIPPET.parent.exists():
        pytest.skip("would touch this machine's own HTCondor")
    subprocess.run(["dpkg", "--install", packages[0]], check=True)
    yield
    subprocess.run(["dpkg", "--purge", "negotiator"], check=True)
    assert not SNIPPET.exists()


def test_both_hold_the_same_files(packages: tuple[Path, Path], tmp_path: Path) -> None:
    deb, rpm = packages
    subprocess.run(["dpkg-deb", "--extract", deb, tmp_path], check=True)
    in_deb = {f"/{path.relative_to(tmp_path)}" for path in tmp_path.rglob("*") if path.is_file()}
    in_rpm = set(output("rpm", "--query", "--package", "--list", rpm).split())
    # Debian's zsh looks in a folder of its own.
    assert {name.replace("vendor-completions", "site-functions") for name in in_deb} == in_rpm
    assert {"/usr/share/bash-completion/completions/negotiator", "/usr/share/doc/negotiator/install.md"} <= in_deb
    assert (tmp_path / "usr/libexec/negotiator/condor_negotiator").samefile(tmp_path / "usr/bin/negotiator")
    assert "local\\-name" in output("zcat", tmp_path / "usr/share/man/man1/negotiator.1.gz")
    assert output("rpm", "--query", "--package", "--configfiles", rpm) == f"{SNIPPET}\n"
    assert output("dpkg-deb", "--info", deb, "conffiles") == f"{SNIPPET}\n"

    symbols = output("objdump", "-T", tmp_path / "usr/bin/negotiator")
    for needs in (symbols, output("rpm", "--query", "--package", "--requires", rpm)):
        assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", needs)) <= 34


def switch(pool: Pool, snippet: str, *, ours: bool) -> None:
    """As docs/install.md says."""
    SNIPPET.write_text(snippet)
    pool.stop_negotiator()
    since = len(pool.log("MasterLog"))
    pool.run("condor_reconfig")
    pool.wait_for_log("Reconfiguring all managed daemons", "MasterLog", since)
    pool.run("condor_on", "-negotiator")
    wait_until_equal(lambda: ["NegotiatorVersion" in ad for ad in pool.ads("-negotiator")], [ours])


@pytest.mark.usefixtures("installed")
def test_install_switch_and_roll_back_under_a_root_master(pools: Pools) -> None:
    only_at_start = "NEGOTIATOR_INTERVAL = 86400\nNEGOTIATOR_CYCLE_DELAY = 86400\n"
    pool = pools.create(FOUR_POLICIES + only_at_start, stock=True)
    pool.configure(f"include : {SNIPPET}", "90-package")
    pool.start(as_root=True)
    wait_for("stock's cycle", pool.cycles)
    assert "NegotiatorVersion" not in wait_for("stock's ad", lambda: pool.ads("-negotiator"))[0]
    pool.submit(SMALL_JOB, 13)
    pool.wait_for_slots(4)
    pool.wait_for_idle(13)

    as_installed = SNIPPET.read_text()
    switch(pool, as_installed.replace("#NEGOTIATOR =", "NEGOTIATOR ="), ours=True)
    assert "** /usr/bin/negotiator" in pool.log()
    assert as_condor_who_sees_it(pool) == ["yes", str(pool.negotiator_pid())]
    pool.wait_for_running(13)
    assert pool.cycles()[-1].slots == ["slot1"] * 5 + ["slot2"] * 4 + ["slot3"] * 3 + ["slot4"]
    pool.run("condor_userprio", "-setfactor", "ann@localdomain", "7777")

    def factor_is_kept() -> bool:
        return "7777.00" in pool.run("condor_userprio", "-negotiator", "-allusers")

    wait_for("the factor", factor_is_kept)
    switch(pool, as_installed, ours=False)
    assert factor_is_kept()
    assert len(pool.jobs("JobStatus == 2 && NumShadowStarts == 1")) == 13
