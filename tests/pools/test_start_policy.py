"""START expressions that meet undefined values and errors."""

from collections.abc import Iterator

import pytest

from harness import Cycle, Pool, Pools
from layouts import static_slots

FOUR_COMPARISONS = """
SLOT_TYPE_1_START = SlotID == 1 ? TARGET.Dept == "x" : SlotID == 2 ? TARGET.Dept != "x" : \
    SlotID == 3 ? TARGET.Dept =?= "x" : TARGET.Dept =!= "x"
"""


def match_jobs(pool: Pool, number: int, description: str = "", config: str = "") -> Cycle:
    """One cycle for as many jobs as the pool has slots."""
    pool.wait_for_slots(number)
    pool.submit(f"request_memory = 1\n{description}", number)
    pool.wait_for_idle(number)
    cycle = pool.one_cycle(config)
    pool.wait_for_slots(len(cycle.matches), 'Activity == "Busy"')
    return cycle


class TestFourComparisonsWithAJobAttribute:
    @pytest.fixture(scope="class")
    @classmethod
    def shared(cls, class_pools: Pools) -> Pool:
        return class_pools.start(static_slots(4) + FOUR_COMPARISONS, negotiator=False)

    @pytest.fixture
    def pool(self, shared: Pool) -> Iterator[Pool]:
        yield shared
        shared.remove_jobs()

    @pytest.mark.parametrize(
        ("description", "slots"),
        [
            pytest.param("", ["slot4"], id="undefined"),
            pytest.param('+Dept = "x"', ["slot1", "slot3"], id="equal"),
            pytest.param('+Dept = "X"', ["slot1", "slot4"], id="other-case"),
            pytest.param('+Dept = "y"', ["slot2", "slot4"], id="unequal"),
            pytest.param("+Dept = 7", ["slot4"], id="error"),
        ],
    )
    def test_only_slots_whose_start_is_true_match(self, pool: Pool, description: str, slots: list[str]) -> None:
        cycle = match_jobs(pool, 4, description)
        assert cycle.slots == slots
        assert cycle.reasons == ["no match found"]
        assert "Dept" in pool.jobs("JobStatus == 1")[0]["AutoClusterAttrs"].split(",")

    def test_a_match_expression_reaches_the_job(self, pool: Pool) -> None:
        match_jobs(pool, 4, '+Dept = "x"', 'NEGOTIATOR_MATCH_EXPRS = Site\nSite = "north"')
        pool.wait_for_running(2, 'MATCH_EXP_NegotiatorMatchExprSite == "north"')


@pytest.mark.parametrize("name", ["KeyboardIdle", "NoSuchAttribute"], ids=["false", "undefined"])
def test_a_slot_whose_own_start_is_not_true_stays_unclaimed(pools: Pools, name: str) -> None:
    """KeyboardIdle is the largest 32-bit number at most, as on a host that has no keyboard."""
    pool = pools.start(static_slots(3) + f"START = SlotID > 1 || {name} > 2147483647", negotiator=False)
    assert match_jobs(pool, 3).slots == ["slot2", "slot3"]
    assert [slot["State"] for slot in pool.slots()] == ["Unclaimed", "Claimed", "Claimed"]
