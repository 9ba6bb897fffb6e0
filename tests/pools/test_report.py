"""`negotiator report` and the counters of usage, against what HTCondor itself notes of the jobs."""

import csv
import json
import time
from collections import Counter
from typing import Any

import pytest

from harness import Pool, Pools, stock_is_under_test, wait_for, wait_until_equal
from status_page import Server
from test_simulated_devices import CONFIG as GPU_MACHINE
from test_simulated_devices import INVENTORY

pytestmark = pytest.mark.skipif(stock_is_under_test(), reason="stock has no report")

CORES = 8
GPUS = 4
GROUPS = (
    "GROUP_NAMES = physics art\nGROUP_QUOTA_physics = 6\nGROUP_QUOTA_art = 2\nNEGOTIATOR_CONSIDER_PREEMPTION = false\n"
)
SMALL = "request_memory = 100\nrequest_disk = 1\n"


def report(pool: Pool, *options: str) -> Any:
    return json.loads(pool.run(pool.program, "report", "--json", "--since", "1h", *options))


def start(pools: Pools, config: str, *, default_timers: bool) -> Pool:
    pool = pools.create(GPU_MACHINE + config, default_timers=default_timers)
    pool.write("gpus", INVENTORY)
    pool.start(negotiator=False)
    pool.wait_for_slots(1, f"GPUs == {GPUS}")
    pool.start_negotiator()
    wait_for("a history", lambda: pool.try_run(pool.program, "report").returncode == 0)
    return pool


def submit(pool: Pool, name: str, count: int, seconds: str, description: str = "") -> None:
    """`seconds` is an expression over the job's number, `$(Process)`."""
    group, _, user = name.rpartition(".")
    lines = [f"seconds = {seconds}", "arguments = $INT(seconds)", f"accounting_group = {group}" if group else ""]
    pool.submit(SMALL + "\n".join([*lines, description]), count, user)


def wait_until_empty(pool: Pool, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while pool.jobs() and time.monotonic() < deadline:
        time.sleep(5)
    wait_until_equal(lambda: len(pool.jobs()), 0)
    pool.wait_for_slots(0, "DynamicSlot =?= true")


def used_by_history(pool: Pool, resource: str) -> Counter[str]:
    used: Counter[str] = Counter()
    for job in json.loads(pool.run("condor_history", "-json")):
        used[f"{job['AccountingGroup']}@localdomain"] += job.get(resource, 0) * job["RemoteWallClockTime"]
    return used


def check_capacity(figures: Any) -> None:
    assert figures["gaps"] == []
    for unit, size in (("core_seconds", CORES), ("gpu_seconds", GPUS)):
        capacity = figures["capacity"][unit]
        assert figures["used"][unit] + sum(each[unit] for each in figures["idle"]) == capacity
        assert capacity == pytest.approx(size * (figures["until"] - figures["since"]), rel=0.01, abs=size)
        assert sum(user[unit] for user in figures["users"]) == pytest.approx(figures["used"][unit], abs=20)


@pytest.mark.slow
@pytest.mark.parametrize("groups", ["", GROUPS], ids=["plain", "groups"])
def test_usage_is_reported_as_in_condor_history(pools: Pools, groups: str) -> None:
    pool = start(pools, groups, default_timers=True)
    prefix = {"physics": "physics.", "art": "art."} if groups else {"physics": "", "art": ""}
    submit(pool, prefix["physics"] + "ann", 28, "40 + $(Process) * 7 % 50")
    submit(pool, prefix["physics"] + "bob", 6, "70 + $(Process) * 11", "request_cpus = 2\nrequest_gpus = 1")
    submit(pool, prefix["art"] + "cy", 9, "95 - $(Process) * 5", "request_gpus = 2")
    time.sleep(500)
    # Nothing waits behind these, so no cycle is called for when they end.
    submit(pool, prefix["physics"] + "di", 3, "50 + $(Process) * 17")
    wait_until_empty(pool, 600)
    figures = report(pool)
    check_capacity(figures)
    for unit, resource in (("core_seconds", "RequestCpus"), ("gpu_seconds", "RequestGPUs")):
        reported = {user["name"]: user[unit] for user in figures["users"]}
        print(unit, reported, used_by_history(pool, resource))
        assert reported == pytest.approx(used_by_history(pool, resource), rel=0.05)
    assert sum(user["started_jobs"] for user in figures["users"]) == 46


def test_usage_and_the_causes_of_idle_cores(pools: Pools) -> None:
    port = pools.port()
    pool = start(pools, f"{GROUPS}NEGOTIATOR_HTTP_ADDRESS = {port}\n", default_timers=False)
    submit(pool, "physics.ann", 1, "12", "request_cpus = 3\nrequest_gpus = 2")
    # A limit keeps the schedd from starting jobs on leftovers, past the quota.
    submit(pool, "art.=bob", 4, "6", "concurrency_limits = plenty")
    never = pool.submit("request_memory = 900000\naccounting_group = physics", 1, "cy")
    wait_until_equal(lambda: len(pool.jobs()), 1)
    pool.run("condor_rm", str(never))
    wait_until_empty(pool, 0)

    figures = report(pool)
    check_capacity(figures)
    users = {user["name"]: user for user in figures["users"]}
    # The collector hears of a job's start and of its end up to two seconds late.
    for name, cores in (("physics.ann@localdomain", 3), ("art.=bob@localdomain", 4)):
        assert users[name]["core_seconds"] == pytest.approx(used_by_history(pool, "RequestCpus")[name], abs=3 * cores)
    ann = users["physics.ann@localdomain"]
    assert ann["gpu_seconds"] == pytest.approx(ann["core_seconds"] * 2 / 3, abs=2)
    assert users["physics.cy@localdomain"]["waiting"][0]["cause"] == "never_fits"
    idle = {each["cause"]: each["core_seconds"] for each in figures["idle"]}
    assert min(idle["no_demand"], idle["quota"], idle["jobs_fit_nowhere"]) > 2

    from_file = report(pool, "--history", "log/negotiator_history.db")
    assert [user["core_seconds"] for user in from_file["users"]] == [user["core_seconds"] for user in users.values()]
    rows = csv.DictReader(pool.run(pool.program, "report", "--csv").splitlines())
    assert {row["name"]: int(row["core_seconds"]) for row in rows if row["kind"] == "user"} == {
        name: user["core_seconds"] for name, user in users.items()
    }
    assert "which waited mostly because no slot can ever run them" in pool.run(pool.program, "report")
    counted = Server(pool, port).metric("submitter_gpu_seconds_total")
    assert counted["defaultphysics.ann@localdomain"] == pytest.approx(ann["gpu_seconds"], abs=2)

    for options, words in (
        (["--since", "soon"], '"soon"'),
        (["--since", "9d", "--until", "8d"], "history"),
        (["--since", "1h", "--until", "2h"], "after its end"),
        (["--history", "condor_config"], "condor_config"),
    ):
        done = pool.try_run(pool.program, "report", *options)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
        assert words in done.stderr
