"""With groups, the waits for a distant schedd overlap, and it gets the same answers as from stock."""

from contextlib import closing

import relay
from harness import Pools, Release, stock_is_under_test, wait_until_equal
from layouts import static_slots

GROUPS = [f"g{number}" for number in range(1, 17)]
HOPELESS = [f"{group} hopeless{number} false" for group in GROUPS[:-1] for number in range(4)]

CONFIG = f"""
GROUP_NAMES = {", ".join(GROUPS)}
GROUP_SORT_EXPR = int(substr(AccountingGroup, 1))
NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION = true
MAX_JOBS_RUNNING = 4
SCHEDD.USE_SHARED_PORT = false
SCHEDD.TCP_FORWARDING_HOST = {relay.ADDRESS}
""" + "".join(f"GROUP_QUOTA_{group} = 3\n" for group in GROUPS)

JOBS = """
executable = /bin/sleep
arguments = 900
transfer_executable = false
request_memory = 1
accounting_group = $(group)
accounting_group_user = $(name)
requirements = $(fits)
queue group, name, fits from (
{}
)
"""


def test_sixteen_groups_take_few_waits(pools: Pools, release: Release) -> None:
    port = pools.port()
    distance = pools.enter_context(closing(relay.Relay(port, delay=0.03)))
    pool = pools.start(CONFIG + f"SCHEDD_ARGS = -p {port}\n" + static_slots(6), release=release, negotiator=False)
    jobs = [*["g1 first true"] * 4, *["g16 last true"] * 3, *HOPELESS]
    pool.run("condor_submit", "-", stdin=JOBS.format("\n".join(jobs)))
    pool.wait_for_slots(6)
    pool.wait_for_idle(len(jobs))

    cycle = pool.one_cycle("GROUP_QUOTA_MAX_ALLOCATION_ROUNDS = 1")
    # The second spin's list starts at the next job. By the last group's turn, the schedd has room for one more.
    assert [match.job for match in cycle.matches] == ["1.0", "1.1", "1.1", "1.4"]
    rejected = 'ProcId > 6 && regexp("^no match found", LastRejMatchReason)'
    wait_until_equal(lambda: len(pool.jobs(rejected)), len(HOPELESS))
    pool.wait_for_running(4)
    assert "Can't receive" not in pool.log("SchedLog")
    assert distance.waits > len(HOPELESS) if stock_is_under_test() else distance.waits < len(HOPELESS) / 3
