"""More than one negotiator: dividing a pool, and standing by for one another."""

import pytest

from harness import Pool, Pools, wait_for, wait_until_equal
from harness.cycle import finished_cycles
from layouts import static_slots


def test_two_negotiators_divide_a_pool(pools: Pools) -> None:
    config = """
        GPU = $(NEGOTIATOR)
        GPU.ACCOUNTANT_DATABASE_FILE = $(SPOOL)/Accountantnew.gpu.log
        GPU.NEGOTIATOR_MATCH_LOG = $(LOG)/GpuMatchLog
        GPU.NEGOTIATOR_SLOT_CONSTRAINT = SlotID == 3
        GPU.NEGOTIATOR_SUBMITTER_CONSTRAINT = regexp("^gus@", Name)
        NEGOTIATOR_SLOT_CONSTRAINT = SlotID != 3
        NEGOTIATOR_SUBMITTER_CONSTRAINT = !regexp("^gus@", Name)
    """
    pool = pools.start(static_slots(3) + config, daemons=["SCHEDD", "STARTD", "GPU"])
    pool.submit(count=3, user="gus")
    pool.submit(count=3, user="ann")
    pool.wait_for_running(3)

    def matches(log: str) -> set[tuple[str, str]]:
        cycles = finished_cycles(pool.log(log))
        return {(match.submitter[:3], match.slot[:5]) for cycle in cycles for match in cycle.matches}

    wait_until_equal(lambda: matches("GpuLog"), {("gus", "slot3")})
    wait_until_equal(lambda: matches("NegotiatorLog"), {("ann", "slot1"), ("ann", "slot2")})
    assert [ad["Name"] for ad in pool.ads("-negotiator")] == ["GPU@localhost", "localhost"]

    def usage() -> set[tuple[str, str, int]]:
        users = pool.ads("-any", "-constraint", 'MyType == "Accounting" && !IsAccountingGroup')
        return {(ad["NegotiatorName"], ad["Name"][:3], ad["ResourcesUsed"]) for ad in users}

    wait_until_equal(usage, {("GPU@localhost", "gus", 1), ("localhost", "ann", 2)})


def central_managers(pools: Pools) -> list[Pool]:
    """Two, each with its own master, collector and spool. The first is the primary."""
    managers = [pools.create(daemons=["HAD", "REPLICATION"]) for _ in range(2)]
    had, replication = ([pools.port() for _ in managers] for _ in range(2))

    def addresses(ports: list[int]) -> str:
        return ", ".join(f"127.0.0.1:{port}" for port in ports)

    for index, manager in enumerate(managers):
        manager.configure(
            f"""
            COLLECTOR_HOST = {addresses([manager.port, managers[1 - index].port])}
            HAD_LIST = {addresses(had)}
            HAD_ARGS = -p {had[index]}
            HAD_USE_PRIMARY = true
            HAD_USE_REPLICATION = true
            HAD_CONNECTION_TIMEOUT = 1
            REPLICATION_LIST = {addresses(replication)}
            REPLICATION_ARGS = -p {replication[index]}
            REPLICATION_INTERVAL = 3
            STATE_FILE = $(SPOOL)/Accountantnew.log
            MASTER_NEGOTIATOR_CONTROLLER = HAD
            """
        )
    return managers


@pytest.mark.slow
def test_the_standby_takes_over_with_the_same_priorities(pools: Pools) -> None:
    primary, standby = central_managers(pools)
    primary.start()
    standby.start()
    wait_for("the primary's negotiator", lambda: primary.ads("-negotiator") and primary.negotiator_pid())
    primary.run("condor_userprio", "-setprio", "ann@localdomain", "40")
    primary.run("condor_userprio", "-setfactor", "ann@localdomain", "7777")
    copy = standby.folder / "spool/Accountantnew.log"
    wait_for("the copy", lambda: copy.exists() and "PriorityFactor 777" in copy.read_text())
    assert not standby.negotiator_pid()

    primary.kill()

    wait_for("the standby's negotiator", standby.negotiator_pid)
    standby.next_cycle()
    query = ("condor_userprio", "-negotiator", "-allusers", "-af", "Name", "Priority", "PriorityFactor")
    line = wait_for("ann", lambda: [line for line in standby.try_run(*query).stdout.splitlines() if "ann@" in line])[0]
    priority, factor = map(float, line.split()[1:])
    assert factor == pytest.approx(7777)
    assert priority == pytest.approx(40 * 7777, rel=0.01)
