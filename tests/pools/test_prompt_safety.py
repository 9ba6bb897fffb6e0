"""Cycles follow each other sooner than the collector shows their matches, and still every bound holds."""

import re
import time
from collections import Counter
from dataclasses import dataclass
from functools import partial

import pytest

from harness import CURRENT, Pool, Pools, Release, wait_for
from layouts import SECOND_SCHEDD, static_slots
from timed_jobs import Run, TimedJobs, most_at_once

BOUND = 2
CORES = 12
"""More than all the bounds allow, so that a job too many would find a slot."""
SHORTEST_JOB_SECONDS = 2
JOB_SECONDS = "$RANDOM_CHOICE(2, 2.4, 2.9, 3.5, 4.2)"

CONFIG = f"""
LIC_LIMIT = {BOUND}
GROUP_NAMES = physics
GROUP_QUOTA_physics = {BOUND}
CLAIM_WORKLIFE = 0
# The negotiator's and the startd's timers keep their defaults. These two make a schedd report each new submitter.
SCHEDD_INTERVAL = 2
SCHEDD_MIN_INTERVAL = 1

SCHEDD_DEBUG = D_MATCH
STARTD_DEBUG = D_FULLDEBUG
"""
SCHEDDS = {"one": (), "two": ("-name", "two@")}
JOBS = {
    "limit": "accounting_group_user = {schedd}\nconcurrency_limits = lic",
    "ceiling": "accounting_group_user = capped",
    "quota": "accounting_group_user = member_{schedd}\naccounting_group = physics",
}


@dataclass(frozen=True)
class Layout:
    config: str
    slots: int
    bounds: tuple[str, ...] = tuple(JOBS)
    """Those that stock holds there, at its own pace."""


PARTITIONABLE = f"""
NUM_CPUS = {CORES}
SLOT_TYPE_1 = cpus=2
SLOT_TYPE_1_PARTITIONABLE = true
NUM_SLOTS_TYPE_1 = {CORES // 2}
"""
NO_LEFTOVERS = "CLAIM_PARTITIONABLE_LEFTOVERS = false\n"
LAYOUTS = {
    "static": Layout(static_slots(CORES), CORES),
    "partitionable": Layout(PARTITIONABLE + NO_LEFTOVERS, CORES // 2),
    "consumption": Layout(PARTITIONABLE + NO_LEFTOVERS + "CONSUMPTION_POLICY = true", CORES // 2),
    # A schedd fills leftovers without asking a negotiator, except with jobs that have a concurrency limit.
    "leftovers": Layout(PARTITIONABLE, CORES // 2, ("limit",)),
}

CLAIM_REQUESTED = re.compile(r"Received ClaimId from schedd \((.*)\)")
SPENT_AT_STARTD = re.compile(
    r".*(?:can't find resource with ClaimId .*REQUEST_CLAIM|from schedd .* doesn't match|REQUEST_CLAIM while in).*"
)
MATCH_RECEIVED = r"(?:Handling|Received) match for job \d.*\n"
# Alone, "pre-existing" proves nothing: a 25.14 schedd also takes a static slot's own claim for leftovers.
SPENT_AT_SCHEDD = re.compile(MATCH_RECEIVED + r"(?:.*Rematched .*\n)?.*attempt to add pre-existing match.*")


def start_pool(pools: Pools, layout: Layout, release: Release) -> Pool:
    daemons = ["SCHEDD", "SCHEDD_TWO", "STARTD"]
    pool = pools.create(CONFIG + SECOND_SCHEDD + layout.config, release=release, daemons=daemons, default_timers=True)
    pool.run("mkdir", "spool-two")
    pool.start()
    wait_for("the negotiator", lambda: pool.ads("-negotiator"))
    pool.run("condor_userprio", "-setceiling", "capped@localdomain", str(BOUND))
    wait_for("the ceiling", lambda: f"Ceiling {BOUND}" in (pool.folder / "spool/Accountantnew.log").read_text())
    pool.stop_negotiator()
    wait_for("both schedds", lambda: len(pool.ads("-schedd")) == len(SCHEDDS))
    pool.wait_for_slots(layout.slots)
    return pool


def runs_of(sets: list[TimedJobs]) -> list[Run]:
    return [run for jobs in sets for run in jobs.runs().values()]


def claim_ids_sent_again(pool: Pool) -> list[str]:
    requests = Counter(CLAIM_REQUESTED.findall(pool.log("StartLog")))
    assert requests, "StartLog no longer names the claim ids that it receives"
    repeated = [f"{claim} was requested {times} times" for claim, times in requests.items() if times > 1]
    schedd_logs = pool.log("SchedLog") + pool.log("SchedLog.two")
    assert re.search(MATCH_RECEIVED, schedd_logs), "SchedLog no longer names the matches that it receives"
    return repeated + SPENT_AT_STARTD.findall(pool.log("StartLog")) + SPENT_AT_SCHEDD.findall(schedd_logs)


def check_short_jobs(pools: Pools, layout: Layout, release: Release, seconds: int) -> None:
    pool = start_pool(pools, layout, release)
    enough = BOUND * seconds // SHORTEST_JOB_SECONDS
    sets = {bound: [TimedJobs(pool, f"{bound}-{schedd}") for schedd in SCHEDDS] for bound in layout.bounds}
    for bound in layout.bounds:
        for jobs, (schedd, options) in zip(sets[bound], SCHEDDS.items()):
            jobs.submit(JOB_SECONDS, enough, JOBS[bound].format(schedd=schedd), *options)
    pool.wait_for_idle(enough * len(SCHEDDS) * len(sets))
    pool.start_negotiator()
    time.sleep(seconds)

    def peaks() -> dict[str, int]:
        return {bound: most_at_once(runs_of(sets[bound])) for bound in sets}

    wait_for("every bound to be reached", lambda: min(peaks().values()) >= BOUND)
    for schedd, its_sets in zip(SCHEDDS, zip(*sets.values())):
        wait_for(f"a job of schedd {schedd}", partial(runs_of, list(its_sets)))
    print("jobs started:", {bound: [len(jobs.runs()) for jobs in sets[bound]] for bound in sets})
    assert (peaks(), claim_ids_sent_again(pool)) == (dict.fromkeys(sets, BOUND), [])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_short_jobs_pass_no_bound_and_share_no_claim(pools: Pools, layout: str) -> None:
    check_short_jobs(pools, LAYOUTS[layout], CURRENT, seconds=20)


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_nor_do_they_in_ten_minutes(pools: Pools, layout: str, release: Release) -> None:
    check_short_jobs(pools, LAYOUTS[layout], release, seconds=600)
