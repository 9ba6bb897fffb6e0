"""What latency.py measures. Each trial has a pool of its own, and gives one value for each of its runs."""

import random
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from harness import Pool, wait_for, wait_until_equal
from layouts import static_slots
from timed_jobs import Run, TimedJobs, busy_seconds

PATIENCE_SECONDS = 1800
STOCK_INTERVAL = 60
"""Runs last this long, or are spread over it, so that no figure depends on where in stock's pause they begin."""
UNTIL_REMOVED = 3600
LIMITED_JOBS = 15
LIMITED_JOBS_FOR_STOCK = 4
BUSY_CORES = 4
SHORT_JOB_SECONDS = 30

Values = Iterator[tuple[str, float]]
"""The name of a figure, and its value in one run."""


@dataclass(frozen=True)
class Trial:
    title: str
    config: str
    measure: Callable[[Pool, int], Values]


def wait_for_starts(jobs: TimedJobs, number: int) -> list[Run]:
    wait_for(f"{number} jobs to start", lambda: len(jobs.runs()) >= number, PATIENCE_SECONDS)
    return list(jobs.runs().values())[:number]


def clear(pool: Pool) -> None:
    pool.run("condor_rm", "-all")
    wait_until_equal(lambda: len(pool.jobs()), 0)
    pool.wait_for_slots(1)


def steady_submissions(pool: Pool, repeat: int) -> Values:
    """A run is a minute of submissions, 3 to 7 seconds apart. Its jobs stay, so that none inherits a claim."""
    pauses = random.Random(1)
    for run in range(repeat):
        jobs = TimedJobs(pool, f"run{run}")
        submitted = {}
        until = time.time() + STOCK_INTERVAL
        while (now := time.time()) < until:
            submitted[jobs.submit(UNTIL_REMOVED)] = now
            time.sleep(pauses.uniform(3, 7))
        wait_for_starts(jobs, len(submitted))
        waits = [started.start - submitted[name] for name, started in jobs.runs().items()]
        yield "median, s", statistics.median(waits)
        yield "longest, s", max(waits)
        clear(pool)


def single_submissions(pool: Pool, repeat: int) -> Values:
    """As a user who tries one job after another: each is submitted 3 to 7 seconds after the last one started."""
    pauses = random.Random(1)
    jobs = TimedJobs(pool, "jobs")
    jobs.submit(UNTIL_REMOVED)
    wait_for_starts(jobs, 1)
    for run in range(repeat):
        time.sleep(pauses.uniform(3, 7))
        submitted = time.time()
        jobs.submit(UNTIL_REMOVED)
        yield "s", wait_for_starts(jobs, run + 2)[-1].start - submitted


def limited_jobs(pool: Pool, repeat: int) -> Values:
    """Stock would need a quarter of an hour for each run, so only its pace is taken."""
    awaited = LIMITED_JOBS_FOR_STOCK if pool.program == pool.release.stock else LIMITED_JOBS
    for run in range(repeat):
        jobs = TimedJobs(pool, f"run{run}")
        time.sleep(5)
        submitted = time.time()
        jobs.submit(UNTIL_REMOVED, LIMITED_JOBS, "concurrency_limits = lic")
        started = wait_for_starts(jobs, awaited)
        yield "between starts, s", statistics.median(b.start - a.start for a, b in pairwise(started))
        if awaited == LIMITED_JOBS:
            yield "until all run, s", started[-1].start - submitted
        clear(pool)


def freed_slot(pool: Pool, repeat: int) -> Values:
    jobs = TimedJobs(pool, "jobs")
    for run in range(repeat):
        jobs.submit(STOCK_INTERVAL * (run + 0.5) / repeat)
    jobs.submit(UNTIL_REMOVED)
    for earlier, later in pairwise(wait_for_starts(jobs, repeat + 1)):
        assert earlier.end is not None, "two jobs ran on one core"
        yield "s", later.start - earlier.end


def utilisation(pool: Pool, repeat: int) -> Values:
    """The queue never empties. A run is one minute, and the first begins when the first job starts."""
    jobs = TimedJobs(pool, "jobs")
    jobs.submit(SHORT_JOB_SECONDS, BUSY_CORES * (repeat * STOCK_INTERVAL // SHORT_JOB_SECONDS + 2))
    first = wait_for_starts(jobs, 1)[0].start
    for run in range(repeat):
        since = first + run * STOCK_INTERVAL
        until = since + STOCK_INTERVAL
        time.sleep(max(0, until - time.time()))
        yield "% busy", 100 * busy_seconds(jobs.runs().values(), since, until) / (BUSY_CORES * STOCK_INTERVAL)


LARGE_SLOT = "NUM_CPUS = 64\nMEMORY = 65536\n"
BUSY_SLOT = f"NUM_CPUS = {BUSY_CORES}\n"
ONE_JOB_A_CLAIM = "CLAIM_WORKLIFE = 0\n"

TRIALS = {
    "steady": Trial("condor_submit to running, a submission every few seconds", LARGE_SLOT, steady_submissions),
    "single": Trial("condor_submit to running, one job after another", LARGE_SLOT, single_submissions),
    "limited": Trial(f"{LIMITED_JOBS} jobs under a limit", f"{LARGE_SLOT}LIC_LIMIT = {LIMITED_JOBS}", limited_jobs),
    "freed-static": Trial("a freed static slot to its next job", static_slots(1), freed_slot),
    "freed-dynamic": Trial("a freed dynamic slot to its next job", ONE_JOB_A_CLAIM + "NUM_CPUS = 1", freed_slot),
    "busy": Trial("30-second jobs, CLAIM_WORKLIFE = 0", BUSY_SLOT + ONE_JOB_A_CLAIM, utilisation),
    "busy-reused": Trial("30-second jobs, claims reused", BUSY_SLOT, utilisation),
}
