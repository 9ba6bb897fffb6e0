"""Fetching: what changes in a real collector reaches the next cycle, and another collector can take over."""

import os
import re
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from harness import Cycle, Pool, Pools, Release, wait_for, wait_until_equal
from layouts import static_slots

EVERY_SECOND = """
NEGOTIATOR_INTERVAL = 1
NEGOTIATOR_FULL_FETCH_INTERVAL = 86400
"""
PADDING = "\n    ".join(f"Padding{number} = 0" for number in range(100))
"""Makes an ad as large as a startd's. Of smaller ones, all are fetched after fewer changes."""
RED_JOB = """
requirements = TARGET.Color == "red" && TARGET.Arch != ""
should_transfer_files = yes
"""


def slot(name: str, color: str) -> str:
    """An ad as from a file that is edited and sent again: its time and its sequence number never move.

    It wants no claiming, so the schedd drops its matches and offers the same job in every cycle.
    """
    return f"""
    MyType = "Machine"
    Name = "{name}"
    MyAddress = "<127.0.0.1:1>"
    StartdIpAddr = "<127.0.0.1:1>"
    LastHeardFrom = 2000000000
    UpdateSequenceNumber = 1
    State = "Unclaimed"
    WantClaiming = false
    Color = "{color}"
    Arch = "any"
    CondorVersion = "$CondorVersion: 25.14.1 2026-10-16 $"
    OpSys = "LINUX"
    HasFileTransfer = true
    Cpus = 1
    Memory = 1000
    Disk = 1000000
    Requirements = true
    {PADDING}
    """


def paint(pool: Pool, **colors: str) -> None:
    pool.advertise(*(slot(name, color) for name, color in colors.items()))
    wait_for("the ads", lambda: colors.items() <= {ad["Name"]: ad["Color"] for ad in pool.slots()}.items())


def merge(pool: Pool, name: str, attribute: str, value: str) -> None:
    pool.advertise(f'Name = "{name}"\nMyAddress = "<127.0.0.1:1>"\n{attribute} = "{value}"', command="MERGE_STARTD_AD")
    pool.wait_for_slots(1, f'Name == "{name}" && {attribute} == "{value}"')


def wait_for_a_fetch_of_changes(pool: Pool) -> None:
    """With NEGOTIATOR_INTERVAL = 1 there is none unless the collector's statistics can be read."""
    wait_for("a fetch of changes", lambda: "Fetching every slot" not in pool.next_cycle().text)


@contextmanager
def paused(pid: int) -> Iterator[None]:
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def slots_fetched(cycle: Cycle) -> int:
    found = re.search(r"Public ads include \d+ submitter, (\d+) startd", cycle.text)
    return int(found[1]) if found else -1


def test_changes_deletions_and_a_restart_reach_the_next_cycle(pools: Pools, release: Release) -> None:
    pool = pools.start(EVERY_SECOND, release=release, daemons=["SCHEDD"])
    paint(pool, a="red", b="blue", c="blue", d="blue")
    pool.submit(RED_JOB)
    pool.wait_for_idle(1)
    assert pool.next_cycle().slots == ["a"]

    since = len(pool.log())
    paint(pool, a="blue", b="red")
    assert pool.next_cycle().slots == ["b"]
    assert re.search(r" [12] of 4 slots have changed", pool.log()[since:])

    gone = 'MyType = "Query"\nTargetType = "Machine"\nRequirements = Name == "b"'
    pool.advertise(gone, command="INVALIDATE_STARTD_ADS")
    pool.wait_for_slots(3)
    cycle = pool.next_cycle()
    assert (slots_fetched(cycle), cycle.slots) == (3, [])

    # The new collector counts updates from 1 again, so that c comes back with the very stamp that it had.
    negotiator = pool.negotiator_pid()
    assert negotiator
    with paused(negotiator):
        pool.run("condor_restart", "-daemon", "COLLECTOR")
        wait_for("an empty collector", lambda: not pool.try_run("condor_status", "-af", "Name").stdout.strip())
        wait_for("the schedd", lambda: "1" in pool.try_run("condor_status", "-submitters", "-af", "IdleJobs").stdout)
        paint(pool, a="blue", c="red", d="blue")
    wait_until_equal(lambda: pool.next_cycle().slots, ["c"])


@pytest.mark.parametrize("with_statistics", [True, False])
def test_a_merge_reaches_the_next_cycle(pools: Pools, release: Release, with_statistics: bool) -> None:
    config = EVERY_SECOND + "NEGOTIATOR_CONSIDER_PREEMPTION = false\n"
    if not with_statistics:
        config += 'COLLECTOR_REQUIREMENTS = MyType =!= "Collector"'
    pool = pools.start(config, release=release, daemons=["SCHEDD"])
    pool.advertise(slot("a", "red"), slot("b", "red").replace("Unclaimed", "Claimed"))
    pool.wait_for_slots(2)
    pool.submit(RED_JOB)
    pool.wait_for_idle(1)
    assert pool.next_cycle().slots == ["a"]
    if with_statistics:
        wait_for_a_fetch_of_changes(pool)

    merge(pool, "a", "Color", "blue")
    assert pool.next_cycle().slots == []
    merge(pool, "b", "State", "Unclaimed")
    assert pool.next_cycle().slots == ["b"]


def test_an_update_that_repeats_the_whole_stamp_reaches_the_next_cycle(pools: Pools, release: Release) -> None:
    """The ads are as from `condor_status -long`, with an UpdatesTotal that this collector leaves alone."""
    pool = pools.start(EVERY_SECOND + "COLLECTOR_DAEMON_STATS = false", release=release, daemons=["SCHEDD"])
    pool.submit(RED_JOB)
    pool.advertise(*(slot(name, "blue") + "UpdatesTotal = 7" for name in "abcd"))
    pool.wait_for_slots(4)
    pool.wait_for_idle(1)
    assert pool.next_cycle().slots == []

    pool.advertise(slot("a", "red") + "UpdatesTotal = 7")
    pool.wait_for_slots(1, 'Color == "red"')
    assert pool.next_cycle().slots == ["a"]


def test_a_claim_id_is_forgotten_when_its_private_ad_expires(pools: Pools, release: Release) -> None:
    lifetimes = """
    CLASSAD_LIFETIME = 2
    COLLECTOR_UPDATE_INTERVAL = 1
    UPDATE_INTERVAL = 1
    ClassAdLifetime = 86400
    STARTD_ATTRS = ClassAdLifetime
    """
    pool = pools.start(EVERY_SECOND + lifetimes, release=release, daemons=["STARTD"])
    pool.wait_for_log("Got ads: 1 public and 1 private")
    startd = pool.wait_for_log(r'condor_startd", pid and pgroup = (\d+)', "MasterLog")
    with paused(int(startd[1])):
        since = len(pool.log("CollectorLog"))
        pool.wait_for_log(r"Cleaning StartdPrivateAds.*\n.*Removing stale ad", "CollectorLog", since)
        assert "Got ads: 1 public and 0 private" in pool.next_cycle().text


@pytest.mark.parametrize("backdated", [False, True])
def test_many_changes_make_no_long_line_in_the_collectors_log(pools: Pools, release: Release, backdated: bool) -> None:
    def slots(count: int, color: str) -> list[str]:
        ads = [slot(f"slot{number}@node.pool.test", color) for number in range(count)]
        return ads if backdated else [ad.replace("LastHeardFrom = 2000000000", "Unused = 0") for ad in ads]

    pool = pools.start(EVERY_SECOND, release=release, daemons=[])
    pool.advertise(*slots(1000, "blue"))
    pool.wait_for_slots(1000)
    pool.next_cycle()
    wait_for_a_fetch_of_changes(pool)
    since = len(pool.log())
    pool.advertise(*slots(120, "red"))
    pool.wait_for_slots(120, 'Color == "red"')
    pool.next_cycle()

    log = pool.log()[since:]
    assert sum(map(int, re.findall(r" (\d+) of 1000 slots have changed", log))) == 120
    assert "Fetching every slot" not in log
    queries = [line for line in pool.log("CollectorLog").splitlines() if "Query info" in line]
    assert max(map(len, queries)) < 1000


def test_a_slot_runs_job_after_job_on_new_claim_ids(pools: Pools) -> None:
    config = EVERY_SECOND + static_slots(4) + "UPDATE_INTERVAL = 3600\nNEGOTIATOR_CONSIDER_PREEMPTION = false"
    pool = pools.start(config)
    pool.wait_for_slots(4, 'State == "Unclaimed"')
    for _ in range(2):
        pool.submit("requirements = SlotID == 1")
        pool.wait_for_running(1)
        pool.remove_jobs()
    assert " 1 of 4 slots have changed" in pool.log()
    assert "ClaimId from schedd" not in pool.log("StartLog")


def test_claimed_slots_are_fetched_without_what_no_cycle_reads(pools: Pools) -> None:
    pool = pools.start(EVERY_SECOND + "NEGOTIATOR_CONSIDER_PREEMPTION = false", daemons=[], negotiator=False)
    pool.advertise(slot("free", "red"), slot("busy", "x" * 100_000).replace("Unclaimed", "Claimed"))
    pool.wait_for_slots(2)
    cycle = pool.one_cycle()
    fetched = re.search(r"Fetched (\d+) bytes", cycle.text)
    assert fetched
    assert (slots_fetched(cycle), int(fetched[1]) < 100_000) == (2, True)


def test_a_dead_and_a_silent_collector_delay_nothing_and_a_spare_takes_over(pools: Pools) -> None:
    dead, spare = pools.port(), pools.port()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        pool = pools.start(daemons=[], negotiator=False)
        alone = {
            "_CONDOR_USE_SHARED_PORT": "false",
            "_CONDOR_SEC_USE_FAMILY_SESSION": "false",
            "_CONDOR_COLLECTOR_HOST": f"127.0.0.1:{spare}",
            "_CONDOR_COLLECTOR_LOG": str(pool.folder / "log" / "SpareLog"),
            "_CONDOR_COLLECTOR_ADDRESS_FILE": str(pool.folder / "log" / ".spare_address"),
        }
        first = pool.spawn("condor_collector", "-f", "-p", str(spare), env=alone)
        wait_for("a second collector", lambda: pool.try_run("condor_status", "-collector", env=alone).returncode == 0)
        paint(pool, a="red", b="red")

        ports = (dead, silent.getsockname()[1], spare, pool.port)
        pool.configure(f"""
            {EVERY_SECOND}
            NEGOTIATOR.COLLECTOR_HOST = {", ".join(f"127.0.0.1:{port}" for port in ports)}
            HAD_USE_PRIMARY = true
            QUERY_TIMEOUT = 86400
            """)
        pool.run("condor_advertise", "UPDATE_STARTD_AD", pool.write("one.ad", slot("z", "red")), env=alone)
        pool.spawn_negotiator()
        wait_for("a cycle on the first live collector", lambda: 1 in map(slots_fetched, pool.cycles()))

        first.stop(signal.SIGKILL)
        wait_until_equal(lambda: slots_fetched(pool.next_cycle()), 2)
        assert "Aborting negotiation cycle" not in pool.log()


def test_an_ad_that_the_collector_refuses_does_not_cost_those_behind_it(pools: Pools) -> None:
    groups = "GROUP_NAMES = a b c\nGROUP_QUOTA_a = 0\nGROUP_QUOTA_b = 0\nGROUP_QUOTA_c = 0\n"
    pool = pools.start(groups + 'COLLECTOR_REQUIREMENTS = Name =!= "a"', daemons=())
    wait_until_equal(lambda: [pool.usage(name) for name in "abc"], [None, 0, 0])
