"""The committed tree, installed as a user would install it."""

import json
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness import REPOSITORY


@pytest.mark.slow
def test_the_installed_binary_runs_the_example_outside_the_checkout(tmp_path: Path) -> None:
    install = ["cargo", "install", "--locked", "--root", tmp_path, "--git", REPOSITORY.as_uri(), "negotiator"]
    subprocess.run(install, cwd=tmp_path, check=True)
    shutil.copytree(REPOSITORY / "config/pools/four-slots", tmp_path / "example")
    simulate = [tmp_path / "bin/negotiator", "simulate", "example", "--json"]
    report = json.loads(subprocess.check_output(simulate, cwd=tmp_path, env={}))
    assert list(Counter(match["slot"] for match in report["matches"]).values()) == [5, 4, 3, 1]
