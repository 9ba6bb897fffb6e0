"""Fixtures for tests on real pools. docs/testing.md lists the variables that steer them."""

import shutil
import subprocess
import tempfile
from collections.abc import Generator, Iterator
from pathlib import Path

import pytest

from harness import CURRENT, OLDER, Pools, Release
from harness.programs import program_under_test, stock_is_under_test


@pytest.fixture(scope="session")
def program() -> Iterator[Path | None]:
    """A copy of our binary that the pools' account can reach; None if stock stands in its place."""
    if stock_is_under_test():
        yield None
        return
    with tempfile.TemporaryDirectory(prefix="negotiator-") as folder:
        copy = Path(shutil.copy(program_under_test(), Path(folder, "negotiator")))
        for path in (copy, copy.parent):
            path.chmod(0o755)
        yield copy


def _pools(program: Path | None) -> Iterator[Pools]:
    with Pools(program) as pools:
        yield pools


pools = pytest.fixture(_pools, name="pools")
class_pools = pytest.fixture(_pools, name="class_pools", scope="class")
module_pools = pytest.fixture(_pools, name="module_pools", scope="module")


@pytest.fixture(params=[CURRENT, OLDER], ids=lambda release: release.series)
def release(request: pytest.FixtureRequest) -> Release:
    """Runs a test on each release."""
    assert isinstance(request.param, Release)
    return request.param


def pytest_report_header() -> list[str]:
    return [f"negotiator: {program_under_test()}", _version(CURRENT), _version(OLDER)]


def _version(release: Release) -> str:
    try:
        return release.version
    except subprocess.CalledProcessError:
        return f"HTCondor {release.series} is missing: the tests that need it will fail"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Tests that share a pool go to the same worker, in order."""
    for item in items:
        fixtures = getattr(item, "fixturenames", ())
        if "module_pools" in fixtures:
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
        elif "class_pools" in fixtures and item.parent:
            item.add_marker(pytest.mark.xdist_group(f"{item.path.stem}.{item.parent.name}"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed:
        report.sections += [(f"logs in {pool.folder}", pool.log_tails()) for pool in Pools.live]
    return report
