"""NEGOTIATOR_EXACT_SHARES in the daemon, on a machine whose schedd would fill the leftovers."""

import json
import re

from harness import Pools, Release, wait_for, wait_until_equal
from layouts import partitionable_slot

POOL = """
NUM_CPUS = 8
MEMORY = 8000
GROUP_NAMES = lab
GROUP_QUOTA_lab = 3
""" + partitionable_slot(1, "100%")
JOB = "accounting_group = lab\nrequest_memory = 1\nrequest_disk = 1\n"
EXACT = "NEGOTIATOR_EXACT_SHARES = true"
DYNAMIC = "DynamicSlot =?= true"


def test_a_strict_quota_holds_on_a_partitionable_slot(pools: Pools, release: Release) -> None:
    pool = pools.start(POOL, negotiator=False, release=release)
    cluster = pool.submit(JOB, 10, "ann")
    pool.wait_for_slots(1)
    pool.wait_for_idle(10)
    for running in (1, 2, 3):
        assert len(pool.one_cycle(EXACT).matches) == 1
        pool.wait_for_running(running)
        pool.wait_for_slots(running, f'{DYNAMIC} && State == "Claimed"')
        pool.wait_for_slots(1, f"PartitionableSlot =?= true && Cpus == {8 - running}")

    pool.stop_negotiator()
    wait_until_equal(lambda: pool.ads("-negotiator"), [])
    assert pool.one_cycle(EXACT).matches == []
    assert re.search(r"Exact shares: group lab: quota 3, demand \d+, due 3, holds 3,", pool.log())
    wait_for("the negotiator's ad", lambda: pool.ads("-negotiator"))
    print(pool.run(pool.program, "why", f"{cluster}.9"))
    cause = json.loads(pool.run(pool.program, "why", "--json", f"{cluster}.9"))["cause"]
    assert (cause["kind"], cause["usage"], cause["cap"], cause["exact"]) == ("group_quota", 3, 3, True)
    assert len(pool.slots(DYNAMIC)) == 3

    # As in stock, one match then gives the group the rest of the machine.
    assert len(pool.one_cycle("GROUP_QUOTA_lab = 4").matches) == 1
    pool.wait_for_running(8)
