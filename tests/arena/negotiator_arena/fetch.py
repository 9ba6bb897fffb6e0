"""`arena fetch`: what does fetching a changed pool cost the collector, and the negotiator?"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from random import Random

from . import ArenaError, workloads
from .classad import Ad, make_ad
from .collector import Collector, start_collector
from .config import write_config
from .cycle_log import CycleLog
from .lab import Program, Release
from .processes import Daemon, start_daemon
from .run import send_reschedule, work_folder
from .scenario import LONG_AGO, Cycle, Slot, Stage

_SLOTS_IN_CAMPUS = 20_000
"""At least, at scale 1."""
_SMALL_AD = ("MyType", "Name", "MyAddress", "StartdIpAddr", "State", "Activity", "Cpus", "UpdateSequenceNumber")
_TIMEOUT_SECONDS = 600
_POLL_SECONDS = 0.05
_AFTERMATH_SECONDS = 0.5
"""For the collector to log the last query and reap its worker."""
_ROW = "{:<15}{:>11}{:>9}{:>14}{:>11}{:>14}{:>8}"
_HEADINGS = ("fetch after", "updates s", "main s", "main/updates", "workers s", "negotiator s", "log KB")


@dataclass(frozen=True)
class Settings:
    slots: int
    shares: Sequence[float]
    pause: float
    """The least time between two cycles."""
    backdated: bool
    """The ads bring a LastHeardFrom of their own, which never moves."""
    small: bool
    """The ads have only a few attributes, as if written by hand."""
    knobs: Ad


class _Meter:
    """Prints a row for each cycle. There are no submitters, so a cycle does little but fetch."""

    def __init__(self, collector: Collector, negotiator: Daemon, folder: Path) -> None:
        self._collector = collector
        self._negotiator = negotiator
        self._collector_log = folder / "log" / "CollectorLog"
        self._cycle_log = CycleLog(folder / "log" / "NegotiatorLog")
        self._cycles = 0

    def await_cycle(self) -> None:
        self._cycles += 1
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while len(self._cycle_log.finished) < self._cycles:
            if time.monotonic() > deadline:
                raise ArenaError(f"no cycle finished in {_TIMEOUT_SECONDS} s")
            self._negotiator.check_alive()
            time.sleep(_POLL_SECONDS)
            self._cycle_log.poll()
        time.sleep(_AFTERMATH_SECONDS)

    def measure(self, label: str, send_updates: Callable[[], None], pause: float) -> None:
        daemon = self._collector.daemon
        before_updates = daemon.own_cpu_seconds()
        send_updates()
        updates = daemon.own_cpu_seconds() - before_updates
        time.sleep(max(0.0, self._cycle_log.finished[-1] + pause - time.monotonic()))

        main = -daemon.own_cpu_seconds()
        total = -daemon.cpu_seconds()
        negotiator = -self._negotiator.cpu_seconds()
        logged = -self._collector_log.stat().st_size
        send_reschedule(self._collector.negotiator_port())
        self.await_cycle()
        main += daemon.own_cpu_seconds()
        total += daemon.cpu_seconds()
        negotiator += self._negotiator.cpu_seconds()
        logged += self._collector_log.stat().st_size

        ratio = f"{main / updates:.2f}" if updates else "-"
        seconds = [f"{updates:.2f}", f"{main:.2f}", ratio, f"{total - main:.2f}", f"{negotiator:.2f}"]
        print(_ROW.format(label, *seconds, f"{logged / 1000:.1f}"), flush=True)


def _with(slot: Slot, changes: Ad) -> Slot:
    return replace(slot, ad={**slot.ad, **changes})


def fetch(program: Program, release: Release, settings: Settings, keep: Path | None) -> None:
    """Prints CPU seconds: the collector's main process taking the updates, and everyone's in the next cycle."""
    scenario = workloads.generate("campus", 1, settings.slots / _SLOTS_IN_CAMPUS)
    slots = list(scenario.cycles[0].slots[: settings.slots])
    if settings.small:
        slots = [replace(slot, ad={name: slot.ad[name] for name in _SMALL_AD}) for slot in slots]
    if settings.backdated:
        slots = [_with(slot, make_ad(LastHeardFrom=LONG_AGO + number)) for number, slot in enumerate(slots)]
    stage = Stage(int(time.time()), startd_port=1, schedd_ports=[])
    rng = Random(1)
    with work_folder(keep) as folder, start_collector(release, folder, make_ad(MAX_COLLECTOR_LOG=0)) as collector:

        def update(share: float) -> None:
            chosen = rng.sample(slots, round(share * len(slots)))
            collector.send(Cycle([_with(slot, make_ad(LoadAvg=rng.random())) for slot in chosen], []), stage)

        collector.advertise(Cycle(slots, []), stage)
        write_config(folder / "condor_config", collector.port, {**scenario.config, **settings.knobs})
        environment = {**program.environment, "CONDOR_CONFIG": str(folder / "condor_config")}
        with start_daemon("negotiator", [str(program.path), "-f"], environment, folder) as negotiator:
            meter = _Meter(collector, negotiator, folder)
            meter.await_cycle()
            print(_ROW.format(*_HEADINGS), flush=True)
            for share in settings.shares:
                meter.measure(f"{share:.0%} changed", partial(update, share), settings.pause)
            meter.measure("one merge", partial(collector.merge, slots[0], make_ad(Merged=True), stage), settings.pause)
