"""NegotiatorLog beside stock's, on one pool."""

import re
from pathlib import Path

from harness import Pool, Pools, Release

GROUPS = """
NUM_CPUS = 6
GROUP_NAMES = physics, physics.cms, chemistry
GROUP_QUOTA_physics = 4
GROUP_QUOTA_DYNAMIC_physics.cms = 0.75
GROUP_QUOTA_chemistry = 1
GROUP_ACCEPT_SURPLUS_chemistry = true
"""


def group_table(pool: Pool, program: Path) -> list[str]:
    since = len(pool.log())
    negotiator = pool.spawn(program, "-f", env={"_CONDOR_SEC_USE_FAMILY_SESSION": "false"})
    pool.wait_for_log("Finished Negotiation Cycle", since=since)
    negotiator.stop()
    lines = [re.sub(r"^\S+ \S+ ", "", line) for line in pool.log()[since:].splitlines()]
    start = lines.index("group quota: Quotas have been assigned to the following groups")
    return lines[start + 1 : start + 8]


def test_the_table_of_groups_is_stocks(pools: Pools, release: Release) -> None:
    pool = pools.start(GROUPS, release=release, negotiator=False)
    pool.submit("accounting_group = physics.cms\nrequirements = false", count=2)
    pool.wait_for_slots(1)
    pool.wait_for_idle(2)
    stocks = group_table(pool, release.stock)
    assert stocks[0].endswith("Allocatd")
    assert {line.split()[0] for line in stocks[3:]} == {"<none>", "physics", "physics.cms", "chemistry"}
    assert group_table(pool, pool.program) == stocks
