"""Partitionable slots with consumption policies, which the negotiator divides itself."""

import re
from collections import Counter

import pytest

from harness import Cycle, Pool, Pools, Release, wait_until_equal
from layouts import TWO_HOSTS, TWO_STARTDS, partitionable_slot

COMMON = """
MUST_MODIFY_REQUEST_EXPRS = false
CLAIM_WORKLIFE = 0
NEGOTIATOR_CONSIDER_PREEMPTION = false
"""
TOKENS = "CONSUMPTION_TOKENS = ifThenElse(target.RequestTokens isnt undefined, target.RequestTokens, 0)\n"
EXACT = "CLAIM_PARTITIONABLE_LEFTOVERS = false\n"
"""Keeps the schedd from starting jobs beyond those that were matched."""
PARENTS, CHILDREN = "PartitionableSlot =?= true", "DynamicSlot =?= true"
SMALL_JOB = "request_cpus = 1\nrequest_memory = 1\nrequest_disk = 1\n"


def first_cycle(pool: Pool, slots: int, description: str, jobs: int) -> Cycle:
    pool.submit(description, jobs)
    pool.wait_for_slots(slots)
    pool.wait_for_idle(jobs)
    return pool.one_cycle()


def values(pool: Pool, constraint: str, *expressions: str) -> list[str]:
    """For each slot, in order of name, the values of these expressions."""
    return pool.run("condor_status", "-constraint", constraint, "-sort", "Name", "-af", *expressions).splitlines()


def wait_for_charge(pool: Pool, cycle: Cycle, weight: int) -> None:
    wait_until_equal(lambda: pool.usage(cycle.matches[0].submitter), weight)


FOUR_POLICIES = (
    COMMON
    + TOKENS
    + """
    NUM_CPUS = 20
    MEMORY = 4096
    MACHINE_RESOURCE_tokens = 3
    CONSUMPTION_POLICY = true
    NUM_CLAIMS = 5
    SLOT_WEIGHT = Cpus
    CONSUMPTION_CPUS = quantize(target.RequestCpus, {1})
    CONSUMPTION_MEMORY = quantize(target.RequestMemory, {1})
    CONSUMPTION_DISK = quantize(target.RequestDisk, {100})
    CLAIM_PARTITIONABLE_LEFTOVERS = false
    MAXJOBRETIREMENTTIME = 3600
    PREEMPT = false
    RANK = 0
    START = (Cpus > 0) || (SlotType is "Dynamic")
    """
    + partitionable_slot(1, "cpus=5,memory=100,disk=25%,tokens=0", NUM_CLAIMS=10)
    + partitionable_slot(
        2,
        "cpus=5,memory=100,disk=25%,tokens=0",
        CONSUMPTION_MEMORY="quantize(target.RequestMemory, {25})",
        SLOT_WEIGHT="floor(Memory / 25)",
    )
    + partitionable_slot(
        3,
        "cpus=5,memory=100,disk=25%,tokens=3",
        CONSUMPTION_TOKENS=1,
        CONSUMPTION_CPUS=0,
        CONSUMPTION_MEMORY=0,
        CONSUMPTION_DISK=0,
        SLOT_WEIGHT="Tokens",
    )
    + partitionable_slot(
        4,
        "cpus=5,memory=100,disk=25%,tokens=0",
        CONSUMPTION_CPUS="Cpus",
        CONSUMPTION_MEMORY="Memory",
        CONSUMPTION_DISK="Disk",
        CONSUMPTION_TOKENS="Tokens",
    )
)


def test_thirteen_jobs_fill_four_slots_in_one_cycle(pools: Pools, release: Release) -> None:
    pool = pools.start(FOUR_POLICIES, release=release, negotiator=False)
    cycle = first_cycle(pool, 4, SMALL_JOB, 13)
    assert cycle.slots == ["slot1"] * 5 + ["slot2"] * 4 + ["slot3"] * 3 + ["slot4"]
    assert re.findall(r"Phase 4\.(\d+)", cycle.text) == ["1"]
    wait_for_charge(pool, cycle, 17)

    pool.wait_for_running(13)
    assets = ("int(SlotWeight)", "Cpus", "Memory", "Tokens")
    children = ["1 1 1 0"] * 5 + ["1 1 25 0"] * 4 + ["1 1 1 1"] * 3 + ["5 5 100 0"]
    wait_until_equal(lambda: values(pool, CHILDREN, *assets), children)
    parents = ["Unclaimed 0 0 95 0", "Unclaimed 0 1 0 0", "Unclaimed 0 2 97 0", "Unclaimed 0 0 0 0"]
    wait_until_equal(lambda: values(pool, PARENTS, "State", *assets), parents)
    assert len(pool.cycles()) == 1


@pytest.mark.parametrize(("consumption", "logged"), [("-47", "-47"), ("undefined", "-999")])
def test_a_bad_consumption_is_warned_of_and_matches_nothing(pools: Pools, consumption: str, logged: str) -> None:
    config = COMMON + f"NUM_CPUS = 5\nCONSUMPTION_POLICY = true\nCONSUMPTION_MEMORY = {consumption}"
    pool = pools.start(config + partitionable_slot(1, "cpus=5,memory=100"), negotiator=False)
    cycle = first_cycle(pool, 1, SMALL_JOB, 3)
    assert (cycle.slots, cycle.reasons) == ([], ["no match found"])
    assert "WARNING: consumption policy for ConsumptionMemory on resource slot1@localhost failed" in cycle.text
    assert f"WARNING: Consumption for asset Memory on resource slot1@localhost was negative: {logged}" in cycle.text
    assert values(pool, "true", "Cpus", "Memory") == ["5 100"]


ONE_CORE_EACH = (
    COMMON
    + "NUM_CPUS = 10\nCONSUMPTION_POLICY = true\nCONSUMPTION_CPUS = 1\nCONSUMPTION_MEMORY = 1"
    + partitionable_slot(1, "cpus=10,memory=100")
)


def test_consumption_counts_where_the_request_is_larger(pools: Pools) -> None:
    """The schedd checks all matches but a request's first against the request, and drops those that fail."""
    pool = pools.start(ONE_CORE_EACH, negotiator=False)
    assert first_cycle(pool, 1, "request_cpus = 3\nrequest_memory = 1", 10).slots == ["slot1"] * 10
    pool.wait_for_running(8)
    wait_until_equal(lambda: values(pool, "true", "Cpus", "Memory"), ["2 92"] + ["1 1"] * 8)

    pool.wait_for_idle(2)
    assert pool.one_cycle().slots == ["slot1"] * 2
    pool.wait_for_running(9)


def test_consumption_counts_where_the_request_exceeds_the_whole_slot(pools: Pools) -> None:
    pool = pools.start(ONE_CORE_EACH, negotiator=False)
    assert first_cycle(pool, 1, "request_cpus = 3", 10).slots == ["slot1"] * 10
    pool.wait_for_running(1)


def test_a_slot_is_matched_no_more_often_than_it_has_claim_ids(pools: Pools) -> None:
    pool = pools.start(ONE_CORE_EACH + "NUM_CLAIMS = 3", negotiator=False)
    cycle = first_cycle(pool, 1, SMALL_JOB, 10)
    assert (cycle.slots, cycle.reasons) == (["slot1"] * 3, ["no match found"])
    assert "slot1@localhost has no claim id" in cycle.text
    pool.wait_for_running(10)  # the schedd claims what is left over


def test_a_slot_is_filled_exactly_up_to_a_group_quota(pools: Pools) -> None:
    pool = pools.start(ONE_CORE_EACH + EXACT + "GROUP_NAMES = physics\nGROUP_QUOTA_physics = 6", negotiator=False)
    cycle = first_cycle(pool, 1, SMALL_JOB + "accounting_group = physics\naccounting_group_user = a", 10)
    assert cycle.slots == ["slot1"] * 6
    pool.wait_for_slots(6, 'Activity == "Busy" && RemoteGroup == "physics"')
    pool.wait_for_idle(4)
    assert pool.one_cycle().slots == []


def test_a_slot_is_filled_exactly_up_to_a_concurrency_limit(pools: Pools) -> None:
    pool = pools.start(ONE_CORE_EACH + EXACT + "LICENCE_LIMIT = 4", negotiator=False)
    cycle = first_cycle(pool, 1, SMALL_JOB + "concurrency_limits = licence", 10)
    assert (cycle.slots, cycle.reasons) == (["slot1"] * 4, ["concurrency limit licence reached"])
    pool.wait_for_slots(4, 'Activity == "Busy" && ConcurrencyLimits == "licence"')
    pool.wait_for_idle(6)
    cycle = pool.one_cycle()
    assert (cycle.slots, cycle.reasons) == ([], ["concurrency limit licence reached"])


def test_a_host_with_a_policy_and_one_without_share_a_cycle(pools: Pools) -> None:
    config = """
    NUM_CPUS = 5
    MEMORY = 2000
    CLAIM_PARTITIONABLE_LEFTOVERS = true
    H2.CONSUMPTION_POLICY = true
    H2.CONSUMPTION_CPUS = 2
    H2.CONSUMPTION_MEMORY = 32
    H2.CONSUMPTION_DISK = 128
    """
    config += COMMON + TWO_HOSTS + partitionable_slot(1, "100%", NUM_CLAIMS=20)
    pool = pools.start(config, daemons=TWO_STARTDS, negotiator=False)
    cycle = first_cycle(pool, 2, "", 10)
    assert (cycle.slots, cycle.reasons) == (["slot1@h1", "slot1@h2", "slot1@h2"], ["no match found"])
    wait_for_charge(pool, cycle, 5 + 2 + 2)
    pool.wait_for_running(7)
    wait_until_equal(lambda: Counter(values(pool, CHILDREN, "Cpus", "Memory")), Counter({"1 128": 5, "2 32": 2}))


FOUR_TYPES_ON_TWO_HOSTS = (
    COMMON
    + TWO_HOSTS
    + TOKENS
    + """
    NUM_CPUS = 40
    MEMORY = 4096
    MACHINE_RESOURCE_tokens = 6
    H1.CONSUMPTION_POLICY = true
    CLAIM_PARTITIONABLE_LEFTOVERS = true
    CONSUMPTION_CPUS = 2
    CONSUMPTION_MEMORY = quantize(target.RequestMemory, {15})
    SCHEDD_ENABLE_PER_USER_MATCH_LIMITS = false
    """
    + partitionable_slot(1, "cpus=10,memory=100,tokens=0", SLOT_WEIGHT="floor(Cpus / 2)")
    + partitionable_slot(
        2,
        "cpus=10,memory=100,tokens=0",
        SLOT_WEIGHT="floor(Memory / 33)",
        CONSUMPTION_MEMORY="quantize(target.RequestMemory, {33})",
    )
    + partitionable_slot(
        3,
        "cpus=10,memory=100,tokens=3",
        SLOT_WEIGHT="Tokens",
        CONSUMPTION_CPUS=0,
        CONSUMPTION_MEMORY=0,
        CONSUMPTION_TOKENS="ifThenElse(target.RequestTokens isnt undefined, quantize(target.RequestTokens, {1}), 1)",
    )
    + partitionable_slot(
        4,
        "cpus=10,memory=100,tokens=0",
        SLOT_WEIGHT="floor(Cpus / 10)",
        CONSUMPTION_CPUS="TotalSlotCpus",
        CONSUMPTION_MEMORY="TotalSlotMemory",
        CONSUMPTION_TOKENS=0,
    )
)


def test_four_slot_types_fill_type_by_type_with_and_without_a_policy(pools: Pools) -> None:
    pool = pools.start(FOUR_TYPES_ON_TWO_HOSTS, daemons=TWO_STARTDS, negotiator=False)
    cycle = first_cycle(pool, 8, "request_cpus = 3\nrequest_memory = 12", 100)
    matches_on_h1 = {"slot1": 5, "slot2": 3, "slot3": 3, "slot4": 1}
    assert cycle.slots == [f"{slot}@{host}" for slot, n in matches_on_h1.items() for host in ["h1"] * n + ["h2"]]
    wait_for_charge(pool, cycle, 24)

    # The schedd drops the fifth match of slot1@h1, whose ad shows two cores to a job that asks for three.
    children = Counter({"2 15 0": 4, "2 33 0": 3, "1 1 1": 3, "10 100 0": 1, "3 12 0": 12})
    wait_until_equal(lambda: Counter(values(pool, CHILDREN, "Cpus", "Memory", "Tokens")), children)
    wait_until_equal(lambda: values(pool, PARENTS, "Cpus"), ["2", "1", "4", "1", "7", "1", "0", "1"])
    assert pool.one_cycle().slots == ["slot1@h1"]
    pool.wait_for_slots(1, f"{PARENTS} && NumDynamicSlots == 5")
    assert pool.one_cycle().slots == []


@pytest.mark.parametrize("inform_startd", [False, True], ids=["claim-only", "match-info"])
def test_a_slot_fills_again_after_its_jobs_are_removed(pools: Pools, inform_startd: bool) -> None:
    config = f"""
    NUM_CPUS = 10
    CONSUMPTION_POLICY = true
    CONSUMPTION_CPUS = 2
    CONSUMPTION_MEMORY = quantize(target.RequestMemory, {{15}})
    NEGOTIATOR_INFORM_STARTD = {inform_startd}
    """
    config += COMMON + partitionable_slot(1, "cpus=10,memory=100", SLOT_WEIGHT="floor(Cpus / 2)")
    pool = pools.start(config, negotiator=False)
    full = ["Unclaimed 0 25"] + ["Claimed 2 15"] * 5
    for _ in range(2):
        assert first_cycle(pool, 1, "request_memory = 1", 10).slots == ["slot1"] * 5
        wait_until_equal(lambda: values(pool, "true", "State", "Cpus", "Memory"), full)
        pool.remove_jobs()
        wait_until_equal(lambda: values(pool, "true", "State", "Cpus", "Memory"), ["Unclaimed 10 100"])
    assert ("MATCH_INFO" in pool.log("StartLog")) == inform_startd
