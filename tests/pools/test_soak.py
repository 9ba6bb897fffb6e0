"""Jobs flow while the pool's daemons are killed in turn. $SOAK_MINUTES sets for how long; -s shows the figures."""

import os
import re
import signal
import time
from collections import Counter
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import pytest

from harness import Pool, Pools, wait_for, wait_until_equal
from layouts import static_slots

MINUTES = float(os.environ.get("SOAK_MINUTES", 30))
OTHERS = ("collector", "schedd", "startd", "shared_port")
SLOTS = 2
CONFIG = """
MASTER_BACKOFF_CONSTANT = 1
MASTER_BACKOFF_CEILING = 2
NEGOTIATOR_DEBUG = D_MATCH
NEGOTIATOR_UPDATE_INTERVAL = 10
ACCOUNTANT_DATABASE_FILE = $(SPOOL)/Accountantnew.log
# A match that a killed daemon never took up must not hold its slot for minutes.
MATCH_TIMEOUT = 10
REQUEST_CLAIM_TIMEOUT = 20
"""
JOB = "arguments = 5\nlog = jobs.log\njob_lease_duration = 20\nrequest_memory = 1"
OLD_USERS = 5000
"""They make each cycle's record large. Else the memory of `why` would take an hour to fill, and look like a leak."""
PATIENCE = 600
"""Seconds. HTCondor's own daemons may take minutes to find each other again."""


class Footprint(NamedTuple):
    descriptors: int
    kilobytes: int

    @classmethod
    def of(cls, pid: int) -> "Footprint":
        resident = re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
        return cls(len(os.listdir(f"/proc/{pid}/fd")), int(resident[0]))


class Soak:
    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.jobs = 0
        self.kills: Counter[str] = Counter()
        self.longest_wait = 0.0

    def starts(self, daemon: str) -> list[int]:
        """The process ids that the pool's master has given this daemon."""
        return [int(pid) for pid in re.findall(rf'{daemon}", pid and pgroup = (\d+)', self.pool.log("MasterLog"))]

    def submit(self, count: int) -> int:
        """As a new user each time. A schedd that has just started may refuse."""

        def attempt() -> int | None:
            try:
                return self.pool.submit(JOB, count, f"user{self.jobs}")
            except AssertionError:
                return None

        cluster = wait_for("the schedd to take jobs", attempt, PATIENCE)
        self.jobs += count
        return cluster

    def completed(self) -> int:
        return len(set(re.findall(r"^005 \((\S+)\)", (self.pool.folder / "jobs.log").read_text(), re.M)))

    def kill_and_recover(self, daemon: str) -> None:
        """Kills it while jobs run and others wait, and waits until a job that came afterwards is matched."""
        self.submit(SLOTS)
        wait_for("room in the queue", lambda: self.jobs - self.completed() <= SLOTS + 1, PATIENCE)
        before, began = self.starts(daemon), time.monotonic()
        os.kill(before[-1], signal.SIGKILL)
        self.kills[daemon] += 1
        wait_for(f"a new {daemon}", lambda: self.starts(daemon) != before, PATIENCE)
        since = len(self.pool.log())
        matched = f" Matched {self.submit(1)}.0 "
        wait_for(f"a match without the old {daemon}", lambda: matched in self.pool.log()[since:], PATIENCE)
        self.longest_wait = max(self.longest_wait, time.monotonic() - began)
        assert len(self.starts("negotiator")) == 1 + self.kills["negotiator"], "the negotiator ended by itself"


@pytest.mark.slow
def test_matching_resumes_after_every_kill(pools: Pools) -> None:
    pool = pools.create(static_slots(SLOTS) + CONFIG)
    pool.write("spool/Accountantnew.log", "".join(f"101 Customer.old{number}@lab * *\n" for number in range(OLD_USERS)))
    pool.start()
    pool.wait_for_slots(SLOTS)
    soak, began = Soak(pool), time.monotonic()

    def elapsed() -> float:
        return (time.monotonic() - began) / (60 * MINUTES)

    while not soak.kills or elapsed() < 1 / 3:
        for daemon in (*OTHERS, "negotiator"):
            soak.kill_and_recover(daemon)

    # A leak shows only in a process that lives on, so from here on the negotiator is spared.
    footprints: list[Footprint] = []
    for daemon in cycle(OTHERS):
        if elapsed() >= 1 and len(footprints) >= 5 * len(OTHERS):
            break
        soak.kill_and_recover(daemon)
        footprints.append(Footprint.of(soak.starts("negotiator")[-1]))

    wait_until_equal(soak.completed, soak.jobs, PATIENCE)
    assert pool.negotiator_pid() == soak.starts("negotiator")[soak.kills["negotiator"]]
    assert "panicked" not in pool.log()

    middle = len(footprints) // 2
    early, late = footprints[:middle], footprints[-len(OTHERS) :]
    print(f"\n{soak.kills.total()} kills {dict(soak.kills)}, {soak.jobs} jobs, {len(pool.cycles())} cycles")
    print(f"longest time from a kill to a new job's match: {soak.longest_wait:.0f} s")
    print(f"descriptors after each kill: {[each.descriptors for each in footprints]}")
    print(f"private memory after each kill, KB: {[each.kilobytes for each in footprints]}")
    # The least of a round, since a cycle may be under way at any one look.
    assert min(each.descriptors for each in late) <= max(each.descriptors for each in early)
    assert min(each.kilobytes for each in late) <= 1.05 * max(each.kilobytes for each in early)
