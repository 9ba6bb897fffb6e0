"""`arena load`: what share of their time do the collector and the schedds give a negotiator that sets its own pace?"""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from . import workloads
from .cedar import Message
from .classad import Ad, make_ad
from .collector import Collector, start_collector
from .config import write_config
from .lab import Program, Release
from .ledger import Ledger
from .processes import Daemon, start_daemon
from .run import work_folder
from .scenario import Cycle, Stage, Submitter
from .schedds import Schedds

_UPDATE_INTERVAL = 300
"""A startd's default. In the busy pool every slot changes this often."""
_REFILL_SECONDS = 20
_SETTLING_SECONDS = 30
"""For the first fetch and cycle, which are not measured."""
_BASELINE_SECONDS = 15
_ROW = "{:<11}{:>13}{:>11}{:>14}{:>11}{:>9}{:>12}"
_HEADINGS = ("pool", "collector %", "schedds %", "negotiator %", "history %", "matches", "rejections")


@dataclass(frozen=True)
class Settings:
    scale: float
    seconds: float
    knobs: Ad


class _Tally(Ledger):
    """Only counts. No match is ever claimed, so a claim id may rightly come again."""

    def __init__(self) -> None:
        super().__init__(with_details=False)
        self.matches = 0
        self.rejections = 0

    def add_match(self, submitter: str, cluster: int, claims: list[str], slot_ad: Message) -> bool:
        self.matches += 1
        return True

    def add_rejection(self, submitter: str, cluster: int, reason: str) -> None:
        self.rejections += 1


@dataclass(frozen=True)
class _Shares:
    """Of one core."""

    collector: float
    schedds: float


class _Pool:
    def __init__(self, collector: Collector, schedds: Schedds, cycle: Cycle, stage: Stage) -> None:
        self._collector = collector
        self._schedds = schedds
        self._cycle = cycle
        self._stage = stage
        self._rng = Random(1)

    def queue(self, submitters: Sequence[Submitter]) -> None:
        self._schedds.replace_jobs(submitters)
        self._collector.send(Cycle([], submitters), self._stage)

    def run(self, seconds: float, busy: bool) -> _Shares:
        collector_cpu = self._collector.daemon.cpu_seconds()
        schedds_cpu = 0.0
        began = time.monotonic()
        for second in range(round(seconds)):
            if busy:
                self._change_slots()
            if busy and second % _REFILL_SECONDS == 0:
                self.queue(self._cycle.submitters)
            before = time.process_time()
            while (left := began + second + 1 - time.monotonic()) > 0:
                self._schedds.serve(left)
            schedds_cpu += time.process_time() - before
        elapsed = time.monotonic() - began
        return _Shares((self._collector.daemon.cpu_seconds() - collector_cpu) / elapsed, schedds_cpu / elapsed)

    def _change_slots(self) -> None:
        chosen = self._rng.sample(self._cycle.slots, max(1, len(self._cycle.slots) // _UPDATE_INTERVAL))
        changed = [replace(slot, ad={**slot.ad, **make_ad(LoadAvg=self._rng.random())}) for slot in chosen]
        self._collector.send(Cycle(changed, []), self._stage)


def _unmatchable(submitter: Submitter) -> Submitter:
    requests = [
        replace(request, ad={**request.ad, "Requirements": f"({request.ad['Requirements']}) && TARGET.Cpus < 0"})
        for request in submitter.requests
    ]
    return replace(submitter, requests=requests)


def _measure(pool: _Pool, negotiator: Daemon, tally: _Tally, seconds: float, busy: bool, baseline: float) -> None:
    pool.run(_SETTLING_SECONDS, busy)
    tally.matches = tally.rejections = 0
    cpu = negotiator.cpu_seconds()
    history_cpu = negotiator.thread_cpu_seconds("history")
    began = time.monotonic()
    shares = pool.run(seconds, busy)
    negotiator.check_alive()
    own = (negotiator.cpu_seconds() - cpu) / (time.monotonic() - began)
    history = (negotiator.thread_cpu_seconds("history") - history_cpu) / (time.monotonic() - began)
    percents = (f"{100 * share:.2f}" for share in (shares.collector - baseline, shares.schedds, own, history))
    print(_ROW.format("busy" if busy else "unchanged", *percents, tally.matches, tally.rejections), flush=True)


def load(program: Program, release: Release, settings: Settings, keep: Path | None) -> None:
    """Prints a row for an unchanged `national`, and one for a busy one."""
    scenario = workloads.generate("national", 1, settings.scale)
    cycle = scenario.cycles[0]
    tally = _Tally()
    with (
        work_folder(keep) as folder,
        closing(Schedds(scenario, tally, encrypt=False)) as schedds,
        start_collector(release, folder, {}) as collector,
    ):
        stage = Stage(int(time.time()), schedds.startd_port, schedds.ports)
        collector.advertise(cycle, stage)
        pool = _Pool(collector, schedds, cycle, stage)
        updates_alone = pool.run(_BASELINE_SECONDS, busy=True).collector
        pool.queue([_unmatchable(submitter) for submitter in cycle.submitters])

        knobs = {**scenario.config, **settings.knobs}
        write_config(folder / "condor_config", collector.port, knobs, default_timers=True)
        (folder / "spool" / "Accountantnew.log").write_text(scenario.accountant_log(stage.now))
        environment = {**program.environment, "CONDOR_CONFIG": str(folder / "condor_config")}
        with start_daemon("negotiator", [str(program.path), "-f"], environment, folder) as negotiator:
            print(_ROW.format(*_HEADINGS), flush=True)
            _measure(pool, negotiator, tally, settings.seconds, busy=False, baseline=0)
            _measure(pool, negotiator, tally, settings.seconds, busy=True, baseline=updates_alone)
