"""The real HTCondor programs, and the negotiator under test."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from . import ArenaError

_GET_HTCONDOR = Path(__file__).resolve().parents[2] / "lab" / "get-htcondor"


@dataclass(frozen=True)
class Program:
    path: Path
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Release:
    """One version of HTCondor, unpacked by the lab."""

    root: Path
    """The folder that holds bin and sbin."""

    @classmethod
    def of_suite(cls, suite: str) -> "Release":
        fetched = subprocess.run([_GET_HTCONDOR, suite], stdout=subprocess.PIPE, text=True, check=False)
        if fetched.returncode != 0:
            raise ArenaError(f"get-htcondor {suite} failed")
        return cls(Path(fetched.stdout.strip()))

    @property
    def collector(self) -> Path:
        return self.root / "sbin/condor_collector"

    @property
    def stock(self) -> Program:
        return Program(self.root / "sbin/condor_negotiator")

    def program(self, name: str) -> Program:
        """The negotiator that a command-line argument names."""
        if name == "stock":
            return self.stock
        found = shutil.which(os.path.abspath(name)) or shutil.which(name)
        if found is None:
            raise ArenaError(f"{name} is not an executable program")
        return Program(Path(found).absolute())
