"""`snapshot --since` saves what a real pool ran, and `simulate --for` gives each group about the usage that it had."""

import json
import os
import random
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import Pool, Pools, stock_is_under_test, wait_for, wait_until_equal

pytestmark = pytest.mark.skipif(stock_is_under_test(), reason="stock has no history")

CORES = 32
CONFIG = f"""
NUM_CPUS = {CORES}
MEMORY = 32000
SLOT_TYPE_1 = 50%
SLOT_TYPE_1_PARTITIONABLE = true
NUM_SLOTS_TYPE_1 = 2
GROUP_NAMES = physics chemistry biology
GROUP_QUOTA_physics = 16
GROUP_QUOTA_chemistry = 10
GROUP_QUOTA_biology = 6
GROUP_ACCEPT_SURPLUS = true
GROUP_ACCEPT_SURPLUS_biology = false
"""
# Each user's group, the cores of its jobs, and the part of the pool that they would fill.
USERS = {
    "ann": ("physics", 1, 0.25),
    "bob": ("physics", 4, 0.15),
    "cy": ("chemistry", 2, 0.35),
    "di": ("biology", 1, 0.3),
}


@dataclass(order=True)
class Burst:
    """Jobs that are submitted together, so many seconds after the start."""

    time: float
    user: str
    run_times: list[int]


def workload(seconds: int, seed: int) -> list[Burst]:
    """Biology wants far more than its quota, and chemistry a little more.

    If all groups always had jobs waiting and took surplus, seconds would decide who keeps which claims, and the same
    hour would differ from itself by more than 10% from one run to the next.
    """
    draw = random.Random(seed)
    bursts = []
    for user, (_, cores, load) in USERS.items():
        moment = 0.0
        while moment < seconds:
            run_times = [round(draw.uniform(seconds / 60, seconds / 12)) for _ in range(draw.randint(4, 24) // cores)]
            bursts.append(Burst(moment, user, run_times))
            moment += sum(run_times) * cores / (load * CORES) * draw.uniform(0.3, 1.7)
    return sorted(bursts)


def submit(pool: Pool, user: str, run_times: list[int]) -> None:
    group, cores, _ = USERS[user]
    description = f"""
    executable = /bin/sleep
    transfer_executable = false
    arguments = $(seconds)
    accounting_group = {group}
    accounting_group_user = {user}
    request_cpus = {cores}
    request_memory = 100
    request_disk = 1
    queue seconds in {" ".join(map(str, run_times))}
    """
    pool.run("condor_submit", "-", stdin=description)


def real_usage(pool: Pool, since: int, until: int) -> dict[str, float]:
    """Each group's core seconds, as the schedd has them."""
    jobs = pool.jobs() + json.loads(pool.run("condor_history", "-json").strip() or "[]")
    usage: dict[str, float] = defaultdict(float)
    for job in {job["GlobalJobId"]: job for job in jobs if "JobCurrentStartDate" in job}.values():
        end = min(job.get("CompletionDate") or until, until)
        usage[job["AcctGroup"]] += job["RequestCpus"] * max(0, end - max(job["JobCurrentStartDate"], since))
    return dict(usage)


def replayed_usage(pool: Pool, program: Path, seconds: int, *options: str) -> dict[str, float]:
    played = json.loads(pool.run(program, "simulate", "--json", "--for", f"{seconds}s", "replay", *options))
    whole = played["utilisation"] * played["cores"] * seconds
    return {group["name"]: group["share"] * whole for group in played["groups"]}


def save(pool: Pool, program: Path, since: int) -> dict[str, int]:
    saved = json.loads(pool.run(program, "snapshot", "--json", "--since", str(since), "replay"))
    replay: dict[str, int] = saved["replay"]
    return replay


def test_a_few_jobs_are_replayed_under_any_policy(pools: Pools, program: Path) -> None:
    pool = pools.start(CONFIG)
    pool.wait_for_slots(2)
    submit(pool, "ann", [34])
    pool.wait_for_slots(1, 'Activity == "Busy"')
    since = int(time.time()) + 1
    wait_for("the period to begin", lambda: time.time() >= since)
    for user in ["bob", "cy", "di"]:
        submit(pool, user, [29, 31])
    wait_until_equal(lambda: len(pool.jobs()), 0)
    pool.wait_for_slots(0, "DynamicSlot")

    replay = save(pool, program, since)
    assert (replay["since"], replay["jobs"], replay["estimated_jobs"]) == (since, 7, 0)
    real = real_usage(pool, since, replay["until"])
    seconds = replay["until"] - since
    assert replayed_usage(pool, program, seconds) == pytest.approx(real, rel=0.1)
    assert replayed_usage(pool, program, seconds, "--set", "GROUP_QUOTA_biology=0")["biology"] == 0

    refused = pool.try_run(program, "snapshot", "--since", str(since + 86400), "later")
    assert refused.returncode == 1
    assert "is outside the history" in refused.stderr
    assert not (pool.folder / "later").exists()


@pytest.mark.slow
def test_a_replayed_hour_gives_each_group_its_usage(pools: Pools, program: Path) -> None:
    seconds = int(os.environ.get("REPLAY_SECONDS", "3600"))
    pool = pools.start(CONFIG, default_timers=True)
    pool.wait_for_slots(2)
    pool.wait_for_log("Finished Negotiation Cycle")
    since = int(time.time())
    for burst in workload(seconds, int(os.environ.get("REPLAY_SEED", "1"))):
        time.sleep(max(0.0, since + burst.time - time.time()))
        submit(pool, burst.user, burst.run_times)
    time.sleep(max(0.0, since + seconds - time.time()))

    replay = save(pool, program, since)
    real = real_usage(pool, replay["since"], replay["until"])
    replayed = replayed_usage(pool, program, replay["until"] - replay["since"])
    print(f"In {pool.folder}: {replay}, {len(pool.jobs('JobStatus == 1'))} idle, real {real}, replayed {replayed}")
    assert replayed == pytest.approx(real, rel=0.1)
