"""Machines that sleep: their ads are matched, and the match is noted in the collector for condor_rooster."""

import time
from collections.abc import Iterator

import pytest

from harness import Cycle, Pool, Pools, wait_for, wait_until_equal
from sleepers import machine, offer, three_machines


def four_cycles(pool: Pool, config: str = "") -> list[Cycle]:
    earlier = len(pool.cycles())
    pool.one_cycle(f"NEGOTIATOR_INTERVAL = 1\nNEGOTIATOR_CYCLE_DELAY = 1\n{config}")
    wait_for("four cycles", lambda: len(pool.cycles()) >= earlier + 4)
    return pool.cycles()[earlier : earlier + 4]


class TestWithoutAStartd:
    @pytest.fixture(scope="class")
    @classmethod
    def shared(cls, class_pools: Pools) -> Pool:
        return class_pools.start(daemons=["SCHEDD"], negotiator=False)

    @pytest.fixture
    def pool(self, shared: Pool) -> Iterator[Pool]:
        yield shared
        shared.stop_negotiator()
        everything = 'MyType = "Query"\nTargetType = "Machine"\nRequirements = true'
        shared.advertise(everything, command="INVALIDATE_STARTD_ADS")
        shared.wait_for_slots(0)
        shared.remove_jobs()

    def test_the_same_machine_is_matched_in_every_cycle(self, pool: Pool) -> None:
        offer(pool, three_machines(pool), jobs=1)
        began = int(time.time())
        cycles = four_cycles(pool)
        assert [cycle.slots for cycle in cycles] == [["slot1@h1"]] * 4
        assert all(cycle.matches[0].offline for cycle in cycles)
        assert "Successfully matched with slot1@h1 (offline)" in cycles[0].text

        [job] = pool.jobs()
        assert job["JobStatus"] == 1
        assert "LastMatchTime" not in job

        pool.wait_for_slots(1, f"MachineLastMatchTime > {began} && slot1_MachineLastMatchTime > {began}")
        [woken] = pool.slots("MachineLastMatchTime =!= undefined || slot1_MachineLastMatchTime =!= undefined")
        assert (woken["Name"], woken["MachineMatchCount"]) == ("slot1@h1", 1)
        [schedd] = pool.ads("-schedd")
        assert woken["OfflineMatches"] == [
            {"Scheduler": schedd["MyAddress"], "RequestCount": 1, "AutoclusterID": job["AutoClusterId"]}
        ]

    def test_a_rank_on_the_last_match_time_tries_each_machine_in_turn(self, pool: Pool) -> None:
        offer(pool, three_machines(pool), jobs=1)
        cycles = four_cycles(pool, "NEGOTIATOR_PRE_JOB_RANK = -1 * (time() - (MachineLastMatchTime ?: 0) < 300)")
        assert [cycle.slots for cycle in cycles] == [["slot1@h1"], ["slot1@h2"], ["slot1@h3"], ["slot1@h1"]]

    def test_each_machine_is_matched_once_and_told_of_the_whole_request(self, pool: Pool) -> None:
        offer(pool, three_machines(pool), jobs=5)
        cycle = pool.one_cycle()
        assert cycle.slots == ["slot1@h1", "slot1@h2", "slot1@h3"]
        assert cycle.reasons == ["no match found"]
        pool.wait_for_slots(3, "MachineMatchCount == 5")

    @pytest.mark.parametrize(("memory", "winner"), [(2000, "asleep"), (1000, "awake")])
    def test_a_machine_that_is_awake_wins_only_if_it_is_no_larger(self, pool: Pool, memory: int, winner: str) -> None:
        awake = machine(pool, "awake", memory, Offline="false", WantClaiming="false")
        offer(pool, [machine(pool, "asleep", 1000), awake], jobs=1)
        assert pool.one_cycle().slots == [f"slot1@{winner}"]

    def test_partitionable_slots_are_charged_whole(self, pool: Pool) -> None:
        offer(pool, three_machines(pool, Cpus=8, PartitionableSlot="true"), jobs=5)
        cycle = pool.one_cycle()
        assert cycle.slots == ["slot1@h1", "slot1@h2", "slot1@h3"]
        wait_until_equal(lambda: pool.usage(cycle.matches[0].submitter), 24)


def test_condor_rooster_wakes_the_matched_machine(pools: Pools) -> None:
    config = 'ROOSTER_INTERVAL = 1\nROOSTER_WAKEUP_CMD = "$(LOCAL_DIR)/wake"'
    pool = pools.create(config, daemons=["SCHEDD", "ROOSTER"])
    pool.write("wake", f"#!/bin/sh\ngrep '^Name = ' >>{pool.folder}/log/WakeLog\n", mode=0o755)
    pool.start(negotiator=False)
    offer(pool, three_machines(pool), jobs=1)
    assert pool.log("WakeLog") == ""
    assert pool.one_cycle().slots == ["slot1@h1"]
    wait_until_equal(lambda: set(pool.log("WakeLog").splitlines()), {'Name = "slot1@h1"'})
