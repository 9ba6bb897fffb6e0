"""Where HTCondor and the negotiator under test are."""

import os
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[3]
LAB = REPOSITORY / "tests" / "lab"


@dataclass(frozen=True)
class Release:
    """One series of HTCondor, fetched when first used."""

    series: str
    suite: str

    @cached_property
    def root(self) -> Path:
        """The folder that holds bin and sbin."""
        return Path(subprocess.check_output([LAB / "get-htcondor", self.suite], text=True).strip())

    @property
    def stock(self) -> Path:
        return self.root / "sbin" / "condor_negotiator"

    @cached_property
    def version(self) -> str:
        command = [self.root / "bin" / "condor_version"]
        return subprocess.check_output(command, env={"CONDOR_CONFIG": "ONLY_ENV"}, text=True).splitlines()[0]


CURRENT = Release("25.14", "forky")
OLDER = Release("23.9", "trixie")


def program_under_test() -> str:
    """A path, or the word "stock"."""
    build = Path(os.environ.get("CARGO_TARGET_DIR", REPOSITORY / "target"), "debug", "negotiator")
    return os.environ.get("TEST_NEGOTIATOR", str(build))


def stock_is_under_test() -> bool:
    """Whether condor_negotiator stands in our place, to prove the tests themselves."""
    return program_under_test() == "stock"
