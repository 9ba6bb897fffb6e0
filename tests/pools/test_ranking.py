"""Which of several willing slots a job gets."""

from collections.abc import Iterator

import pytest

from harness import Pool, Pools
from layouts import TWO_HOSTS, TWO_STARTDS, static_slots

LARGE_AND_SMALL_HOST = TWO_HOSTS + static_slots(3) + "H1.MEMORY = 6036\nH2.MEMORY = 1500\n"
PREFERS_LARGE_HOST = '1000 * regexp("@h1@", TARGET.Name)'


def match_four_jobs(pool: Pool, rank: str, config: str = "") -> str:
    """The slots that they get, in order, each as number@host."""
    pool.wait_for_slots(6)
    pool.submit(f"request_memory = 1\nrank = {rank}", 4)
    pool.wait_for_idle(4)
    slots = pool.one_cycle(config).slots
    pool.wait_for_slots(len(slots), 'Activity == "Busy"')
    return " ".join(slot.removeprefix("slot") for slot in slots)


class TestOnALargeAndASmallHost:
    @pytest.fixture(scope="class")
    @classmethod
    def shared(cls, class_pools: Pools) -> Pool:
        return class_pools.start(LARGE_AND_SMALL_HOST, daemons=TWO_STARTDS, negotiator=False)

    @pytest.fixture
    def pool(self, shared: Pool) -> Iterator[Pool]:
        yield shared
        shared.remove_jobs()

    def test_the_small_host_fills_first(self, pool: Pool) -> None:
        assert match_four_jobs(pool, "0") == "1@h2 2@h2 3@h2 1@h1"

    def test_the_default_pre_job_rank_overrules_the_job(self, pool: Pool) -> None:
        assert match_four_jobs(pool, PREFERS_LARGE_HOST) == "1@h2 2@h2 3@h2 1@h1"

    def test_the_job_decides_once_the_pre_job_rank_ignores_size(self, pool: Pool) -> None:
        config = "NEGOTIATOR_PRE_JOB_RANK = (10000000 * My.Rank) + (1000000 * (RemoteOwner =?= UNDEFINED))"
        assert match_four_jobs(pool, PREFERS_LARGE_HOST, config) == "1@h1 2@h1 3@h1 1@h2"

    def test_the_post_job_rank_orders_equal_slots(self, pool: Pool) -> None:
        assert match_four_jobs(pool, "0", "NEGOTIATOR_POST_JOB_RANK = SlotID") == "3@h2 2@h2 1@h2 3@h1"


def test_the_rank_of_the_startd_comes_before_size(pools: Pools) -> None:
    pool = pools.start(LARGE_AND_SMALL_HOST + "RANK = SlotID", daemons=TWO_STARTDS, negotiator=False)
    assert match_four_jobs(pool, "0") == "3@h2 3@h1 2@h2 2@h1"


def test_a_job_of_negative_rank_is_evicted_by_anyone(pools: Pools) -> None:
    """With RANK unset, a 25.14 startd advertises the job's own rank as CurrentRank."""
    pool = pools.start(static_slots(1), negotiator=False)
    pool.submit("request_memory = 1\nrank = -5", user="a")
    pool.wait_for_slots(1)
    pool.wait_for_idle(1)
    assert pool.one_cycle().slots == ["slot1"]
    pool.wait_for_slots(1, 'Activity == "Busy" && CurrentRank == -5')
    pool.wait_for_idle(0)

    newcomer = pool.submit("request_memory = 1", user="b")
    pool.wait_for_idle(1)
    cycle = pool.one_cycle()
    assert [match.submitter for match in cycle.matches] == ["b@localdomain"]
    assert "Preempting a@localdomain (user prio=500." in cycle.text
    assert "startd rank=-5.00) on slot1@localhost for b@localdomain (user prio=500.00, startd rank=0.00)" in cycle.text
    pool.wait_for_running(1, f"ClusterId == {newcomer}")
