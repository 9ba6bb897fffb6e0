"""The same decisions as stock on made-up pools. tests/arena/README.md says how they are compared."""

import subprocess
import sys

import pytest

from harness import REPOSITORY
from harness.programs import program_under_test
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


def test_the_benchmark_agrees_with_encryption_on() -> None:
    arena("bench", program_under_test(), "campus", "--scale", "0.01", "--encrypt", "--changed", "0.2")


def test_the_cost_of_fetching_can_be_measured() -> None:
    arena("fetch", program_under_test(), "--slots", "200", "--changed", "0.3", "--pause", "0")


@pytest.mark.slow
def test_the_arena_notices_a_negotiator_that_was_tampered_with() -> None:
    arena("selfcheck")
