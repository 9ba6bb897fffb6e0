"""Preemption on a partitionable slot, retirement time and draining."""

import pytest

from harness import Pool, Pools, wait_until_equal

RETIREMENT_FOR_LONG_JOBS = """
NUM_CPUS = 4
MEMORY = 4096
STARTD_PARTITIONABLE_SLOT_ATTRS = JobUniverse
ADVERTISE_PSLOT_ROLLUP_INFORMATION = true
MAXJOBRETIREMENTTIME = ifThenElse(TARGET.LongJob =?= true, 3600, 0)
RANK = ifThenElse(TARGET.Urgent =?= true, 1, 0)
"""
JOB = "request_memory = 1\n"
URGENT = JOB + "+Urgent = true\n"
LONG, SHORT = "LongJob =?= true", "LongJob =?= false"


@pytest.fixture
def pool(pools: Pools) -> Pool:
    """Its one slot is full: user a runs two long jobs, which may retire for an hour, and two short ones."""
    pool = pools.start(RETIREMENT_FOR_LONG_JOBS, negotiator=False)
    pool.submit(JOB + "+LongJob = $(Process) < 2", 4, "a")
    pool.wait_for_slots(1)
    pool.wait_for_idle(4)
    assert pool.one_cycle().slots == ["slot1"]
    pool.wait_for_slots(4, 'Activity == "Busy"')
    wait_until_equal(lambda: retiring_children(pool), [False, False, True, True])
    pool.wait_for_idle(0)
    return pool


def retiring_children(pool: Pool) -> list[bool]:
    [parent] = pool.slots("PartitionableSlot && ChildJobUniverse =!= undefined") or [{}]
    running = zip(parent.get("ChildRetirementTimeRemaining", []), parent.get("ChildJobUniverse", []))
    return sorted(seconds > 0 for seconds, universe in running if universe == 5)


def test_urgent_jobs_evict_short_jobs_and_wait_for_long_ones(pool: Pool) -> None:
    wide = pool.submit(URGENT + "request_cpus = 2", user="b")
    pool.wait_for_idle(1)
    cycle = pool.one_cycle()
    assert (cycle.slots, cycle.reasons) == ([], ["no match found"])
    assert "Trimmed out 2 startd ads due to NEGOTIATOR_CONSIDER_EARLY_PREEMPTION=False" in cycle.text
    assert {"LongJob", "Urgent"} <= set(pool.jobs(f"ClusterId == {wide}")[0]["AutoClusterAttrs"].split(","))

    cycle = pool.one_cycle("ALLOW_PSLOT_PREEMPTION = true")
    assert cycle.matches == [(f"{wide}.0", "b@localdomain", "2 dslots", "slot1@localhost", False)]
    assert "Preempting various_dSlot_users" in cycle.text
    pool.wait_for_running(1, f"ClusterId == {wide}")
    pool.wait_for_running(0, SHORT)
    pool.wait_for_running(2, LONG)
    pool.run("condor_rm", "-constraint", SHORT)
    pool.wait_for_slots(1, 'Name == "slot1_5@localhost" && Activity == "Busy" && Cpus == 2')
    pool.wait_for_slots(4)
    pool.wait_for_slots(1, "NumDynamicSlots == 3 && Cpus == 0")
    wait_until_equal(lambda: len(pool.jobs()), 3)
    pool.wait_for_idle(0)

    pool.submit(URGENT, user="c")
    pool.wait_for_idle(1)
    cycle = pool.one_cycle()
    assert (cycle.slots, cycle.reasons) == ([], ["PREEMPTION_REQUIREMENTS == False"])

    [match] = pool.one_cycle("NEGOTIATOR_CONSIDER_EARLY_PREEMPTION = true").matches
    assert match.slot in [job["RemoteHost"] for job in pool.jobs(LONG)]
    pool.wait_for_slots(1, f'Name == "{match.slot}" && State == "Claimed" && Activity == "Retiring"')
    pool.wait_for_running(2, LONG)


def test_free_cores_of_a_draining_machine_are_not_matched(pool: Pool) -> None:
    pool.run("condor_rm", "-constraint", SHORT)
    pool.run("condor_drain", "-graceful", "slot1@localhost")
    pool.wait_for_slots(1, 'Draining && State == "Drained" && Activity == "Retiring" && Cpus == 2')
    pool.wait_for_slots(2, 'Draining && State == "Claimed" && Activity == "Retiring"')
    pool.wait_for_slots(3)
    pool.submit(JOB, user="d")
    pool.wait_for_idle(1)
    cycle = pool.one_cycle()
    assert (cycle.slots, cycle.reasons) == ([], ["no match found"])


def test_a_wide_job_runs_once_condor_defrag_has_drained_the_machine(pools: Pools) -> None:
    pool = pools.start("NUM_CPUS = 2")
    pool.submit(JOB, 2)
    pool.wait_for_running(2)
    wide = pool.submit(JOB + "request_cpus = 2\npriority = 10")
    pool.wait_for_log(rf"Rejected {wide}\.0 .*: no match found")

    pool.configure("""
        DAEMON_LIST = $(DAEMON_LIST) DEFRAG
        DEFRAG_INTERVAL = 1
        DEFRAG_DRAINING_MACHINES_PER_HOUR = 3600
        DEFRAG_MAX_CONCURRENT_DRAINING = 1
        DEFRAG_MAX_WHOLE_MACHINES = 1
        DEFRAG_REQUIREMENTS = PartitionableSlot && NumDynamicSlots == 2
    """)
    pool.run("condor_reconfig")
    pool.wait_for_running(1, f"ClusterId == {wide}")
    assert "Initiating graceful draining of slot1@localhost" in pool.log("DefragLog")
