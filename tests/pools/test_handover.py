"""One Accountantnew.log goes from stock to us and back; and what becomes of a damaged one."""

import re
import signal
import time

import pytest

from accounts import ANN, BOB, CAT, CLAIMS, CONFIG, DAN, FILE, advertise_site, history, records, running
from harness import CURRENT, Ad, Pool, Pools, Release, stock_is_under_test, wait_for, wait_until_equal

ONE_CYCLE = "NEGOTIATOR_INTERVAL = 86400\nNEGOTIATOR_CYCLE_DELAY = 86400\n"
KEPT = ("Priority", "PriorityFactor", "Floor", "Ceiling", "Remark", "BeginUsageTime")
USAGE = ("ResourcesUsed", "WeightedResourcesUsed", "HierWeightedResourcesUsed")


def start_site(pools: Pools, release: Release = CURRENT) -> Pool:
    pool = pools.start(CONFIG + ONE_CYCLE, daemons=(), negotiator=False, release=release)
    advertise_site(pool)
    return pool


def standing(found: dict[str, Ad]) -> dict[str, list[object]]:
    return {name: [ad.get(key) for key in KEPT] + [ad.get(key, 0) for key in USAGE] for name, ad in found.items()}


def last_update(pool: Pool) -> int:
    return int(re.findall(r"LastUpdateTime (\d+)", (pool.folder / FILE).read_text())[-1])


def assert_carried_over(before: dict[str, Ad], after: dict[str, Ad], seconds: int) -> None:
    assert standing(after) == standing(before)
    for name, weights in CLAIMS.items():
        billed = (after[name]["WeightedAccumulatedUsage"] - before[name]["WeightedAccumulatedUsage"]) / sum(weights)
        # Stock bills a slot from the second in which it reads its ad, which may be later than its update.
        assert seconds - 3 <= billed <= seconds


def change(pool: Pool, option: str, name: str, attribute: str, value: int) -> dict[str, Ad]:
    pool.run("condor_userprio", option, name, str(value))
    wait_until_equal(lambda: records(pool).get(name, {}).get(attribute), value)
    return records(pool)


def test_from_stock_to_us_and_back(pools: Pools, release: Release) -> None:
    pool = start_site(pools, release)
    pool.write(FILE, history(int(time.time()) - 7200), 0o600)
    with running(pool, release.stock):
        change(pool, "-setfactor", "newcomer@lab", "PriorityFactor", 64)
        left_by_stock = change(pool, "-setceiling", ANN, "Ceiling", 11)
    assert left_by_stock[ANN]["WeightedResourcesUsed"] == 6

    first = last_update(pool)
    wait_for("downtime worth billing", lambda: time.time() > first + 5)
    with running(pool, pool.program):
        found_by_us = records(pool)
        pool.run("condor_userprio", "-delete", "gone@lab")
        wait_for("the deletion", lambda: "gone@lab" not in records(pool))
        change(pool, "-setfactor", CAT, "PriorityFactor", 32)
        left_by_us = change(pool, "-setfloor", BOB, "Floor", 5)
    second = last_update(pool)
    assert_carried_over(left_by_stock, found_by_us, second - first)

    with running(pool, release.stock):
        found_by_stock = records(pool)
    assert_carried_over(left_by_us, found_by_stock, last_update(pool) - second)
    assert "FIXING" not in pool.log()


@pytest.fixture(scope="class")
def pool(class_pools: Pools) -> Pool:
    return start_site(class_pools)


@pytest.fixture
def past() -> str:
    return history(int(time.time()))


@pytest.mark.skipif(stock_is_under_test(), reason="stock is less careful with its file")
class TestDamage:
    def test_a_torn_tail_is_dropped_with_a_warning(self, pool: Pool, past: str) -> None:
        pool.write(FILE, f"{past}105 \n103 Customer.{DAN} Floor 9\n103 Customer.{DAN} Ceil", 0o600)
        with running(pool, pool.program):
            assert records(pool)[DAN]["Floor"] == 2
        assert f"what starts at line {len(past.splitlines()) + 1} is dropped" in pool.log()

    def test_damage_before_a_commit_stops_start_up_until_it_is_mended(self, pool: Pool, past: str) -> None:
        bad, rest = f"103 Customer.{DAN} Ceiling 4 +\n", f"105 \n103 Customer.{DAN} Floor 9\n106 \n"
        path = pool.write(FILE, past + bad + rest, 0o600)
        assert pool.spawn_negotiator().wait() == 4
        assert f"mend or delete line {len(past.splitlines()) + 1}" in pool.log()
        assert path.read_text() == past + bad + rest

        pool.write(FILE, past + rest, 0o600)
        with running(pool, pool.program):
            assert records(pool)[DAN]["Floor"] == 9

    def test_a_file_saved_by_a_windows_editor_goes_back_to_stock(self, pool: Pool, past: str) -> None:
        pool.write(FILE, past.replace("\n", "\r\n").encode("utf-8-sig"), 0o600)
        for program in (pool.program, pool.release.stock):
            with running(pool, program):
                assert [records(pool)[DAN][key] for key in ("Priority", "Remark")] == [2000, "kept"]

    def test_an_answered_change_survives_a_kill_and_a_second_daemon_is_refused(self, pool: Pool, past: str) -> None:
        pool.write(FILE, past, 0o600)
        with running(pool, pool.program) as first:
            pool.run("condor_userprio", "-setfactor", DAN, "16")
            assert pool.spawn_negotiator("-local-name", "SECOND").wait() == 4
            assert "another negotiator is using" in pool.log("SecondLog")
            first.stop(signal.SIGKILL)
        with running(pool, pool.program):
            assert records(pool)[DAN]["PriorityFactor"] == 16
