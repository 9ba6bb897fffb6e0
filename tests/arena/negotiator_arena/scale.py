"""`arena scale`: how do the cycle's costs grow on a pool too large for a collector?"""

import json
import subprocess
import tempfile
import time
from pathlib import Path

from . import ArenaError, workloads
from .classad import Ad, lines
from .dump import job_ads, write_ads
from .scenario import Slot, Stage

_ACCOUNTING = (
    *("Name", "MyType", "State", "Activity", "StartdIpAddr", "AccountingGroup", "RemoteUser"),
    *("Cpus", "SlotWeight", "UpdateSequenceNumber"),
)
_RUNS = 3


def _as_fetched(slot: Slot) -> Ad:
    """With preemption off, claimed dynamic slots are fetched cut down to what accounting reads."""
    ad = slot.ad
    return {name: ad[name] for name in _ACCOUNTING if name in ad} if "RemoteUser" in ad else ad


def _write(folder: Path, scale: float) -> None:
    scenario = workloads.generate("national", 1, scale)
    cycle, stage = scenario.cycles[0], Stage(int(time.time()), 0, [0] * scenario.schedd_count)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "condor_config").write_text("\n".join([*lines(scenario.config), ""]))
    (folder / "Accountantnew.log").write_text(scenario.accountant_log(stage.now))
    write_ads(folder / "slots.ads", map(_as_fetched, cycle.slots), stage)
    write_ads(folder / "submitters.ads", (submitter.ad(stage) for submitter in cycle.submitters), stage)
    write_ads(folder / "jobs.ads", job_ads(cycle), stage)


def _measure(program: Path, folder: Path) -> dict[str, float]:
    """The median of each cost over a few runs."""
    runs = []
    for _ in range(_RUNS):
        finished = subprocess.run([program, folder], stdout=subprocess.PIPE, check=False)
        if finished.returncode != 0:
            raise ArenaError(f"{program} failed")
        runs.append(json.loads(finished.stdout))
    return {name: sorted(run[name] for run in runs)[_RUNS // 2] for name in runs[0]}


def scale(program: Path, factor: float, keep: Path | None) -> None:
    """Prints the costs of `national`, of `factor` times as much, and their ratios."""
    with tempfile.TemporaryDirectory(prefix="arena-") as scratch:
        costs = []
        for size in (1.0, factor):
            folder = (keep or Path(scratch)) / f"national-{size:g}"
            _write(folder, size)
            costs.append(_measure(program, folder))
    small, large = costs
    print(f"{'':<18}{'1x':>10}{f'{factor:g}x':>10}{'ratio':>8}")
    for name in small:
        print(f"{name:<18}{small[name]:>10.6g}{large[name]:>10.6g}{large[name] / small[name]:>8.1f}")
