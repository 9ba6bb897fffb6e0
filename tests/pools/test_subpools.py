"""Subpools on real pools."""

import json
import time
from collections import Counter
from typing import Any

import pytest
from playwright.sync_api import expect

from accounts import FILE, records, running
from harness import Pool, Pools, Release, stock_is_under_test, wait_for, wait_until_equal
from layouts import TWO_HOSTS, TWO_STARTDS
from status_page import Server, cells, chromium, opened
from test_why import JOB, why

pytestmark = pytest.mark.skipif(stock_is_under_test(), reason="stock has no subpools")

ANN, BOB = "ann@localdomain", "bob@localdomain"
CPUS_AND_GPUS = """
H1.NUM_CPUS = 4
H2.NUM_CPUS = 4
GPU_DISCOVERY = $(LIBEXEC)/condor_gpu_discovery -properties -extra -sim:4,4
STARTD_H2_ENVIRONMENT = "_CONDOR_MACHINE_RESOURCE_INVENTORY_GPUs='$(GPU_DISCOVERY)'"
H2.SLOT_TYPE_1 = cpus=1, gpus=1
H2.NUM_SLOTS_TYPE_1 = 4
H2.SLOT_TYPE_1_PARTITIONABLE = false
NEGOTIATOR_SUBPOOL = ifThenElse(TotalGPUs > 0, "gpu", "cpu")
SUBPOOL_gpu_SLOT_WEIGHT = GPUs
SUBPOOL_gpu_ACCOUNTING = separate
SUBPOOL_gpu_PRIORITY_HALFLIFE = 60
"""
TWO_SITES = """
NUM_CPUS = 4
SLOT_TYPE_1 = cpus=1
NUM_SLOTS_TYPE_1 = 4
SLOT_TYPE_1_PARTITIONABLE = false
H1.Site = "east"
H2.Site = "west"
STARTD_ATTRS = Site
NEGOTIATOR_SUBPOOL = Site
GROUP_NAMES = a b
GROUP_QUOTA_DYNAMIC_a = 0.5
GROUP_QUOTA_DYNAMIC_b = 0.5
DB_LIMIT = 2
"""


def shares(pool: Pool, *arguments: str) -> dict[str, dict[str, Any]]:
    print(pool.run(pool.program, "shares", *arguments))
    answer = json.loads(pool.run(pool.program, "shares", "--json", *arguments))
    return {subpool["name"]: subpool for subpool in answer["subpools"]}


def column(rows: list[dict[str, Any]], name: str) -> dict[str, Any]:
    return {row["name"]: row[name] for row in rows}


def holders(pool: Pool, attribute: str) -> Counter[tuple[str, Any]]:
    claimed = pool.slots('Activity == "Busy"')
    return Counter((slot["AccountingGroup"].partition("@")[0], slot.get(attribute) or 0) for slot in claimed)


def start_negotiating(pool: Pool, idle_jobs: int) -> None:
    pool.wait_for_idle(idle_jobs)
    pool.start_negotiator()
    wait_for("an answer", lambda: pool.try_run(pool.program, "shares").returncode == 0)


def test_a_heavy_user_of_the_cores_gets_half_of_the_gpus(pools: Pools, release: Release) -> None:
    pool = pools.start(TWO_HOSTS + CPUS_AND_GPUS, release=release, daemons=TWO_STARTDS, negotiator=False)
    now = int(time.time())
    weeks_on_the_cores = f"101 Customer.{ANN} * *\n103 Customer.{ANN} Priority 400.0\n"
    pool.write(FILE, f"101 Accountant. * *\n103 Accountant. LastUpdateTime {now}\n{weeks_on_the_cores}", 0o600)
    pool.wait_for_slots(5)
    # More than a 25.14 schedd offers at a time.
    pool.submit(JOB + "requirements = (TotalGPUs ?: 0) == 0", 40, "ann")
    for user in ("ann", "bob"):
        pool.submit(JOB + "request_gpus = 1", 6, user)
    start_negotiating(pool, 52)
    wait_until_equal(lambda: holders(pool, "GPUs"), {("ann", 0): 4, ("ann", 1): 2, ("bob", 1): 2})

    wait_until_equal(lambda: column(shares(pool)["gpu"]["users"], "usage"), {ANN: 2, BOB: 2})
    wait_for("the separate priorities to rise", lambda: column(shares(pool)["gpu"]["users"], "priority")[BOB] > 520)
    gpu = shares(pool)["gpu"]
    assert (gpu["accounting"], gpu["weight"]) == ("separate", 4)
    assert column(gpu["users"], "priority")[ANN] < 2001
    assert why(pool, "3.5")["subpool"] == "gpu"
    wait_until_equal(lambda: [records(pool)[name]["WeightedResourcesUsed"] for name in (ANN, BOB)], [4, 0])
    assert ANN in pool.run("condor_userprio")

    pool.run(pool.program, "snapshot", "saved")
    assert 520 < column(shares(pool, "--snapshot", "saved")["gpu"]["users"], "priority")[BOB] < 2001

    pool.stop_negotiator()
    assert f"Subpool.gpu%20{BOB}" in (pool.folder / FILE).read_text()
    with running(pool, release.stock):
        found = records(pool)
        assert found[ANN]["Priority"] > 390_000
        assert not [name for name in found if "Subpool" in name or "gpu" in name]
    pool.start_negotiator()
    wait_for("an answer", lambda: pool.try_run(pool.program, "shares").returncode == 0)
    assert column(shares(pool)["gpu"]["users"], "priority")[BOB] > 520


@pytest.mark.parametrize("preemption", [True, False])
def test_each_site_is_split_between_the_groups(pools: Pools, release: Release, preemption: bool) -> None:
    port = pools.port()
    config = f"{TWO_HOSTS}{TWO_SITES}NEGOTIATOR_CONSIDER_PREEMPTION = {preemption}\nNEGOTIATOR_HTTP_ADDRESS = {port}"
    pool = pools.start(config, release=release, daemons=TWO_STARTDS, negotiator=False, default_timers=True)
    pool.wait_for_slots(8)
    for group in "ab":
        pool.submit(JOB + f'accounting_group = {group}\nrank = Site == "east"', 30, "u")
    pool.run("condor_reschedule")
    pool.start_negotiator()
    wait_for("the negotiator", lambda: pool.ads("-negotiator"))
    expected = {(user, site): 2 for user in ("a.u", "b.u") for site in ("east", "west")}
    wait_until_equal(lambda: holders(pool, "Site"), expected)
    server = Server(pool, port)
    usage = {f"{site}{group}": 2 for site in ("east", "west") for group in "ab"}
    wait_until_equal(lambda: {key: n for key, n in server.metric("subpool_group_usage").items() if n}, usage)
    assert why(pool, "1.9")["cause"]["kind"] == "group_quota"
    assert "Subpool west: sharing out a slot weight of 4" in pool.log()
    assert sum(len(cycle.matches) for cycle in pool.cycles()) == 8


def test_the_page_shows_each_subpool(pools: Pools) -> None:
    port = pools.port()
    pool = pools.start(f"{TWO_HOSTS}{TWO_SITES}NEGOTIATOR_HTTP_ADDRESS = {port}", daemons=TWO_STARTDS)
    pool.wait_for_slots(8)
    pool.submit(JOB + 'accounting_group = a\nrequirements = Site == "west"', 3, "u")
    pool.wait_for_running(2)
    with chromium() as browser, opened(browser, f"http://127.0.0.1:{port}/") as page:
        expect(cells(page, "subpools", "west")).to_have_text(["2", "4", "4"])
        page.get_by_role("button", name="west", exact=True).click()
        expect(page.locator("#subpool-title")).to_have_text("In the subpool west")
        expect(cells(page, "subpool-groups", "a")).to_have_text(["2", "2", "2"])


def test_a_limit_holds_across_the_sites(pools: Pools, release: Release) -> None:
    pool = pools.start(TWO_HOSTS + TWO_SITES, release=release, daemons=TWO_STARTDS, negotiator=False)
    pool.wait_for_slots(8)
    for group, site in (("a", "east"), ("b", "west")):
        pool.submit(
            JOB + f'accounting_group = {group}\nconcurrency_limits = db\nrequirements = Site == "{site}"', 4, "u"
        )
    start_negotiating(pool, 8)
    pool.wait_for_running(2)
    pool.wait_for_slots(2, 'Activity == "Busy"')
    for _ in range(2):
        assert pool.next_cycle().matches == []
    assert len(pool.jobs("JobStatus == 2")) == 2
    assert sum(len(cycle.matches) for cycle in pool.cycles()) == 2
    assert "concurrency limit db reached" in {job.get("LastRejMatchReason", "").strip() for job in pool.jobs()}
