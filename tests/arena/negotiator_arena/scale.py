"""`arena scale`: how do the cycle's costs grow on a pool too large for a collector?"""

import json
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from . import ArenaError, workloads
from .classad import Ad, lines
from .dump import job_ads, write_ads
from .scenario import Slot, Stage

_ACCOUNTING = (
    *("Name", "MyType", "State", "Activity", "StartdIpAddr", "AccountingGroup", "RemoteUser"),
    *("Cpus", "SlotWeight", "UpdateSequenceNumber"),
)


@dataclass(frozen=True)
class Settings:
    scale: float
    factor: float
    runs: int
    knobs: Ad


def _as_fetched(slot: Slot) -> Ad:
    """With preemption off, claimed dynamic slots are fetched cut down to what accounting reads."""
    ad = slot.ad
    return {name: ad[name] for name in _ACCOUNTING if name in ad} if "RemoteUser" in ad else ad


def _write(folder: Path, workload: str, scale: float, knobs: Ad) -> None:
    scenario = workloads.generate(workload, 1, scale)
    config = {**scenario.config, **knobs}
    preempts = config.get("NEGOTIATOR_CONSIDER_PREEMPTION", "true").lower() != "false"
    cycle, stage = scenario.cycles[0], Stage(int(time.time()), 0, [0] * scenario.schedd_count)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "condor_config").write_text("\n".join([*lines(config), ""]))
    (folder / "Accountantnew.log").write_text(scenario.accountant_log(stage.now))
    write_ads(folder / "slots.ads", (slot.ad if preempts else _as_fetched(slot) for slot in cycle.slots), stage)
    write_ads(folder / "submitters.ads", (submitter.ad(stage) for submitter in cycle.submitters), stage)
    write_ads(folder / "jobs.ads", job_ads(cycle), stage)


def _measure(program: Path, folder: Path, count: int) -> dict[str, float]:
    """The median of each cost over `count` runs."""
    runs = []
    for _ in range(count):
        finished = subprocess.run([program, folder], stdout=subprocess.PIPE, check=False)
        if finished.returncode != 0:
            raise ArenaError(f"{program} failed")
        runs.append(json.loads(finished.stdout))
    return {name: sorted(run[name] for run in runs)[count // 2] for name in runs[0]}


def scale(program: Path, workload: str, settings: Settings, keep: Path | None) -> None:
    """Prints the costs of a workload at one scale, at `factor` times that, and their ratios."""
    sizes = (settings.scale, settings.scale * settings.factor)
    with tempfile.TemporaryDirectory(prefix="arena-") as scratch:
        costs = []
        for size in sizes:
            folder = (keep or Path(scratch)) / f"{workload}-{size:g}"
            _write(folder, workload, size, settings.knobs)
            costs.append(_measure(program, folder, settings.runs))
    small, large = costs
    print(f"{workload:<18}{sizes[0]:>9g}x{sizes[1]:>9g}x{'ratio':>8}")
    for name in small:
        ratio = f"{large[name] / small[name]:.1f}" if small[name] else ""
        print(f"{name:<18}{small[name]:>10.6g}{large[name]:>10.6g}{ratio:>8}", flush=True)
