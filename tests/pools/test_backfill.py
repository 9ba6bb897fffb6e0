"""Backfill in real pools: what the schedd does with a match that is for one job."""

from harness import Pool, Pools, Release, wait_for

CONFIG = """
    NUM_CPUS = 4
    MEMORY = 4096
    NEGOTIATOR_INTERVAL = 1
    NEGOTIATOR_CYCLE_DELAY = 1
    NEGOTIATOR_RESERVE_AFTER = 1
    NEGOTIATOR_BACKFILL = true
"""
SMALL = "request_memory = 1\nrequest_disk = 1\n"


def until_told(pool: Pool, limit: int) -> str:
    """Jobs that end once the file `end.CLUSTER` exists."""
    pool.write("wait", f"#!/bin/sh\nuntil [ -e {pool.folder}/end.$1 ]; do sleep 0.3; done\n", mode=0o755)
    return f"{SMALL}executable = wait\narguments = $(Cluster)\nallowed_execute_duration = {limit}\n"


def why(pool: Pool, *question: str) -> str:
    return pool.run(pool.program, "why", *question)


def test_only_short_jobs_are_backfilled_each_on_a_claim_of_its_own(pools: Pools, release: Release) -> None:
    pool = pools.start(CONFIG, release=release)
    # The second of these starts on the leftovers, with no match.
    first = pool.submit(until_told(pool, 3000), 2, "ann")
    pool.wait_for_slots(2, 'DynamicSlot && Activity == "Busy"')
    wide = pool.submit(f"{SMALL}request_cpus = 4", 1, "bob")
    pool.wait_for_log(f"Reserving slot1@localhost for job {wide}.0")
    pool.stop_negotiator()
    pool.start_negotiator()

    # The long job is first in its submitter's queue, so the schedd would give it any leftovers or free claim.
    long = pool.submit(until_told(pool, 4000), 1, "cy")
    short = pool.submit(until_told(pool, 600), 4, "cy")
    pool.wait_for_running(2, f"ClusterId == {short}")
    pool.write(f"end.{short}", "")
    wait_for("the short jobs to end", lambda: not pool.jobs(f"ClusterId == {short}"))
    assert pool.log("MatchLog").count(f"Matched {short}.") >= 4
    answer = wait_for("room", lambda: "would do" in (text := why(pool, f"{long}.0")).splitlines()[0] and text)
    assert "It is taken to run for 4000 seconds, which is its limit." in answer
    assert "is to have room within" in why(pool, f"{wide}.0")

    pool.write(f"end.{first}", "")
    pool.wait_for_running(1, f"ClusterId == {wide}")
    assert [job["NumJobStarts"] for job in pool.jobs(f"ClusterId == {long}")] == [0]
