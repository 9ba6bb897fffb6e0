"""Timed reservations, in real pools with default timers and default claim reuse."""

import json
import time
from typing import Any

import pytest
from playwright.sync_api import expect

from harness import Pool, Pools, Release, stock_is_under_test, wait_for, wait_until_equal
from layouts import partitionable_slot, static_slots
from status_page import Server, chromium, opened
from timed_jobs import TimedJobs, most_at_once

pytestmark = pytest.mark.skipif(stock_is_under_test(), reason="stock has no reservations")

SMALL = "request_memory = 1\nrequest_disk = 1\n"
LEAD = 25
"""Seconds from a negotiator's start to a reservation's, in which the stream runs."""


def reserve(pool: Pool, lead: int, **knobs: str) -> int:
    """Starts the negotiator with one reservation, and returns when that begins."""
    start = int(time.time()) + lead
    lines = [f"RESERVATION_it_{ending} = {value}" for ending, value in {"START": str(start), **knobs}.items()]
    pool.configure("\n".join(["NEGOTIATOR_RESERVATIONS = it", *lines]))
    pool.start_negotiator()
    return start


def status(pool: Pool, *options: str) -> dict[str, Any]:
    reservation: dict[str, Any] = json.loads(pool.run(pool.program, "reservations", "--json", *options))[
        "reservations"
    ][0]
    return reservation


def test_a_class_gets_its_seats_under_a_stream_of_other_jobs(pools: Pools, release: Release) -> None:
    config = "NUM_CPUS = 4\nMEMORY = 4096\nGROUP_NAMES = bulk, course\nGROUP_QUOTA_bulk = 4\nGROUP_QUOTA_course = 0\n"
    pool = pools.start(config, release=release, negotiator=False, default_timers=True)
    stream, lesson = TimedJobs(pool, "stream"), TimedJobs(pool, "lesson")
    stream.submit(4, 100, "accounting_group = bulk\n")
    # The class's jobs stand behind more of the same submitter's than a schedd offers in a turn.
    pool.submit(SMALL + "accounting_group = course", 30)
    lesson.submit(900, 3, "accounting_group = course\n+Lesson = 1\n")
    pool.wait_for_slots(1)
    pool.wait_for_idle(133)
    start = reserve(pool, LEAD, JOBS="Lesson == 1", SEATS="2", DURATION="1h")
    wait_for("the stream", stream.finished)
    assert (status(pool)["state"], status(pool)["secured"]) == ("keeping", 2)

    wait_for("the class", lambda: len(lesson.runs()) == 2)
    assert all(run.start >= start for run in lesson.runs().values())
    assert most_at_once(stream.runs().values()) == 2

    pool.stop_negotiator()
    since = len(pool.log())
    pool.start_negotiator()
    pool.wait_for_log("Finished Negotiation Cycle", since=since)
    finished = stream.finished()
    wait_for("the stream to go on", lambda: stream.finished() > finished + 1)
    assert (status(pool)["in_use"], status(pool)["warning"], len(lesson.runs())) == (2, None, 2)
    assert "whose seats are all in use" in pool.run(pool.program, "why", "3.2")
    assert not pool.jobs("NumJobStarts > 1")
    pool.run(pool.program, "snapshot", "saved")
    assert status(pool, "--snapshot", "saved") == status(pool)


def test_a_maintenance_window_finds_its_machine_empty(pools: Pools, release: Release) -> None:
    pool = pools.start("NUM_CPUS = 2\nMEMORY = 4096", release=release, negotiator=False, default_timers=True)
    short, endless = TimedJobs(pool, "short"), TimedJobs(pool, "endless")
    short.submit(2, 15, "allowed_execute_duration = 8\n")
    endless.submit(900, 2)
    pool.wait_for_slots(1)
    pool.wait_for_idle(17)
    start = reserve(pool, LEAD, SLOTS='Machine == "localhost"', DURATION="8")
    wait_for("the window", lambda: time.time() > start)
    assert short.finished() == len(short.runs()) > 0
    assert not endless.runs()

    wait_for("the jobs to go on", lambda: any(run.start > start for run in (short.runs() | endless.runs()).values()))
    runs = [*short.runs().values(), *endless.runs().values()]
    assert all(run.start >= start + 8 or (run.end and run.end < start) for run in runs)
    assert status(pool)["state"] == "over"


@pytest.mark.parametrize("kind", ["partitionable", "static"])
def test_one_cycle_fills_all_slots_before_a_window_each_with_one_short_job(
    pools: Pools, release: Release, kind: str
) -> None:
    slots = "".join(partitionable_slot(number, "cpus=1") for number in (1, 2, 3))
    config = f"NUM_CPUS = 3\nMEMORY = 3072{slots}" if kind == "partitionable" else static_slots(3)
    pool = pools.start(config + "CLAIM_WORKLIFE = 1200", release=release, negotiator=False, default_timers=True)
    # These come first in the queue, so the schedd would give them any match or claim that admits them.
    endless, short = TimedJobs(pool, "endless"), TimedJobs(pool, "short")
    endless.submit(900, 2, "allowed_execute_duration = 7200\n")
    short.submit(3, 6, "allowed_execute_duration = 60\n")
    pool.wait_for_slots(3)
    pool.wait_for_idle(8)
    reserve(pool, 3600, SLOTS="true", DURATION="1h")
    wait_for("the short jobs", lambda: short.finished() == 6)
    assert most_at_once(short.runs().values()) == 3
    assert pool.log("MatchLog").count("Matched 2.") >= 6
    assert not endless.runs()


def test_seats_with_gpus_are_kept_and_shown(pools: Pools, release: Release) -> None:
    port = pools.port()
    config = f"""
    NEGOTIATOR_HTTP_ADDRESS = {port}
    NUM_CPUS = 4
    MEMORY = 4096
    MACHINE_RESOURCE_GPUs = GPU-a GPU-b GPU-c
    SLOT_TYPE_2 = cpus=1, memory=1024, gpus=1
    NUM_SLOTS_TYPE_2 = 1
    SLOT_TYPE_2_PARTITIONABLE = false
    """
    config += partitionable_slot(1, "cpus=3, memory=3072, gpus=2")
    pool = pools.start(config, release=release, negotiator=False, default_timers=True)
    stream, lesson = TimedJobs(pool, "stream"), TimedJobs(pool, "lesson")
    stream.submit(1, 100, "request_gpus = 1\nallowed_execute_duration = 6\n")
    pool.wait_for_slots(2)
    pool.wait_for_idle(100)
    start = reserve(pool, LEAD, JOBS="Lesson == 1", SEATS="3", SEAT="[ GPUs = 1 ]", DURATION="1h")
    wait_for("the start", lambda: time.time() > start)
    assert stream.finished() == len(stream.runs()) > 3

    lesson.submit(900, 3, "request_gpus = 1\n+Lesson = 1\n")
    wait_for("the class", lambda: len(lesson.runs()) == 3)
    assert all(run.start < start for run in stream.runs().values())
    wait_until_equal(lambda: Server(pool, port).metric("reservation_seats_in_use"), {"it": 3.0})
    with chromium() as browser, opened(browser, f"http://127.0.0.1:{port}/") as page:
        expect(page.locator("#timed")).to_contain_text("it (open): 3 of 3 seats secured")
