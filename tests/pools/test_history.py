"""`why --at` tells the past of a real pool: across a kill, after the jobs have left, and with no knob set for it."""

import os
import signal
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from harness import Pool, Pools, Release, wait_for, wait_until_equal
from layouts import static_slots
from test_why import JOB, refusal, why

FILE = "log/negotiator_history.db"
SECRET = "open-sesame"


def rows(file: Path, sql: str) -> list[Any]:
    """As another tool reads it, which makes the daemon write nothing."""
    try:
        with closing(sqlite3.connect(f"file:{file}?mode=ro", uri=True)) as history:
            return history.execute(sql).fetchall()
    except sqlite3.OperationalError:  # not there yet
        return []


def wait_for_the_history(pool: Pool, moment: int) -> None:
    wait_for("the history", lambda: rows(pool.folder / FILE, f"SELECT 1 FROM coverage WHERE end > {moment}"))


def wait_for_the_daemon(pool: Pool) -> None:
    wait_for("an answer", lambda: pool.try_run(pool.program, "why", "--at", "now").returncode == 0)


def test_the_causes_of_removed_jobs_outlast_a_kill(pools: Pools, release: Release) -> None:
    pool = pools.start("NUM_CPUS = 4\nDB_LIMIT = 1", release=release, default_timers=True)
    file = pool.folder / FILE
    pool.wait_for_slots(1)
    wait_for_the_daemon(pool)
    limited = pool.submit(f"{JOB}concurrency_limits = db\nenvironment = KEY={SECRET}", 3)
    huge = pool.submit("request_memory = 999999")
    # The schedd counts this one with the one before it, and never names it.
    unnamed = pool.submit("request_memory = 999999")
    pool.wait_for_running(1)
    holding = "SELECT cause FROM verdicts WHERE end IS NULL AND cluster IS NOT NULL ORDER BY 1"
    wait_until_equal(lambda: rows(file, holding), [("concurrency_limit",), ("never_fits",)])
    wait_for("the job's start", lambda: rows(file, "SELECT 1 FROM jobs"))
    assert "never_fits" in [each["kind"] for each in why(pool, f"{huge}.0")["waited"]["causes"]]
    moment = int(time.time())
    wait_for_the_history(pool, moment)

    killed = int(time.time())
    os.kill(wait_for("the negotiator", pool.negotiator_pid), signal.SIGKILL)
    assert rows(file, "SELECT max(end) FROM coverage")[0][0] >= killed - 10
    pool.run("condor_rm", "-all")
    wait_until_equal(pool.jobs, [])
    at = ("--at", str(moment))
    from_file = why(pool, f"{huge}.0", *at, "--history", str(file))
    assert "no slot can ever run it: it asks for 999999 MB of memory" in from_file["sentence"]
    assert "no trace of job" in refusal(pool, f"{unnamed}.0", *at, "--history", str(file))

    # condor_master starts it again after ten seconds.
    wait_for_the_daemon(pool)
    assert why(pool, f"{huge}.0", *at)["sentence"] == from_file["sentence"]
    answer = why(pool, f"{unnamed}.0", *at)
    assert (answer["cause"]["kind"], answer["basis"]) == ("never_fits", "alike")
    answer = why(pool, f"{limited}.2", *at)
    assert "the concurrency limit db is reached" in answer["sentence"]
    assert answer["waited"]["seconds"] == sum(each["seconds"] for each in answer["waited"]["causes"]) > 0
    assert why(pool, f"{limited}.0", *at)["state"] == "running"
    assert why(pool, f"{huge}.0", "--at", "now")["state"] == "removed"
    assert {each["cause"]["kind"] for each in why(pool, *at)["idle"]} == {"concurrency_limit", "never_fits"}

    assert "is in a gap of the history" in refusal(pool, "--at", str(killed + 2))
    assert "is outside the history" in refusal(pool, "--at", "8h ago")
    assert "is not a time" in refusal(pool, "--at", "last night")
    assert "No such file" in refusal(pool, "--history", "nothing.db")
    assert not any(SECRET.encode() in each.read_bytes() for each in file.parent.glob(f"{file.name}*"))


def test_a_job_whose_group_got_no_turn_is_told_so(pools: Pools) -> None:
    pool = pools.start(static_slots(2) + "GROUP_NAMES = g\nGROUP_QUOTA_g = 1")
    first = pool.submit(f"{JOB}accounting_group = g", user="ann")
    pool.wait_for_running(1)
    second = pool.submit(f"{JOB}accounting_group = g", user="ann")
    holding = "SELECT cause FROM verdicts WHERE end IS NULL"
    wait_until_equal(lambda: rows(pool.folder / FILE, holding), [("group_quota",)])
    moment = int(time.time())
    wait_for_the_history(pool, moment)
    pool.run("condor_rm", str(second))
    pool.wait_for_idle(0)
    wait_until_equal(lambda: [job["ClusterId"] for job in pool.jobs()], [first])
    assert why(pool, f"{second}.0", "--at", str(moment))["cause"]["kind"] == "group_quota"
    assert (
        "1 idle job because the group's quota is reached" in why(pool, "--group", "g", "--at", str(moment))["sentence"]
    )


def test_condor_preen_leaves_it_alone_and_a_damaged_one_too(pools: Pools, release: Release) -> None:
    pool = pools.start(release=release, daemons=("SCHEDD",), negotiator=False)
    pool.write(FILE, "This is no database, though it is long enough for one. " * 9, 0o600)
    stray = pool.write("spool/negotiator_history.db", "")
    pool.start_negotiator()
    wait_for_the_daemon(pool)
    pool.wait_for_log("the history .* is damaged. It is now .*damaged-")
    files = sorted((pool.folder / "log").glob("negotiator_history.db*"))
    assert len(files) >= 4
    pool.run("condor_preen", "-remove")
    assert not stray.exists()
    assert all(file.exists() for file in files)
