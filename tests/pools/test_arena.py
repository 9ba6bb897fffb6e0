"""The same decisions as stock on made-up pools. tests/arena/README.md says how they are compared."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness import REPOSITORY
from harness.programs import program_under_test
from negotiator_arena import subpools
from negotiator_arena.families import FAMILIES


def arena(*arguments: str) -> None:
    done = subprocess.run(
        [sys.executable, REPOSITORY / "tests/arena/arena", *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("seeds", ["1-3", pytest.param("4-50", marks=pytest.mark.slow)])
@pytest.mark.parametrize("family", FAMILIES)
def test_decisions_are_those_of_stock(family: str, seeds: str) -> None:
    arena("compare", program_under_test(), family, "--strict", "--seeds", seeds)


@pytest.mark.parametrize("seeds", ["1", pytest.param("2-10", marks=pytest.mark.slow)])
def test_one_subpool_decides_as_stock(seeds: str) -> None:
    arena("compare", program_under_test(), "--strict", "--seeds", seeds, "--set", 'NEGOTIATOR_SUBPOOL="all"')


@pytest.mark.parametrize("seeds", ["1-2", pytest.param("3-10", marks=pytest.mark.slow)])
@pytest.mark.parametrize("family", subpools.FAMILIES)
def test_each_subpool_decides_as_a_stock_negotiator_of_its_own(family: str, seeds: str) -> None:
    arena("subpools", program_under_test(), family, "--seeds", seeds)


def test_the_benchmark_agrees_with_encryption_on() -> None:
    arena("bench", program_under_test(), "campus", "--scale", "0.01", "--encrypt", "--changed", "0.2")


@pytest.mark.parametrize("workload", ["devices", "licences", "hostlists", "reclaim", "roomy"])
def test_the_benchmarks_of_ordinary_policies_agree(workload: str) -> None:
    arena("bench", program_under_test(), workload, "--scale", "0.1")


def test_the_log_names_a_clause_that_dominates_a_cycle(tmp_path: Path) -> None:
    rank = "NEGOTIATOR_POST_JOB_RANK=eval(TARGET.Owner)"
    arena("bench", program_under_test(), "roomy", "--scale", "0.1", "--alone", "--set", rank, "--keep", str(tmp_path))
    (log,) = tmp_path.rglob("NegotiatorLog")
    named = (
        r"Slow clause: for the jobs of user\d+@\S+, this clause of NEGOTIATOR_POST_JOB_RANK .*: eval\(TARGET.Owner\)"
    )
    assert re.search(named, log.read_text())


def test_the_cost_of_fetching_can_be_measured() -> None:
    arena("fetch", program_under_test(), "--slots", "200", "--changed", "0.3", "--pause", "0")


@pytest.mark.slow
def test_the_arena_notices_a_negotiator_that_was_tampered_with() -> None:
    arena("selfcheck")
