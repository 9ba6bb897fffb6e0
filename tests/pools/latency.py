"""Measures on a real pool how soon jobs start with config/low-latency.conf.

    python tests/pools/latency.py PROGRAM|stock [--repeat N]

Stock runs with its own default pauses, which is what the file replaces.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from harness import REPOSITORY, Pool, Pools, wait_until_equal

LIMITED_JOBS = 15
PATIENCE_SECONDS = 3600

# Undoes what the harness does to make tests quick.
DEFAULTS = """
SCHEDD_INTERVAL = 300
SCHEDD_MIN_INTERVAL = 5
UPDATE_INTERVAL = 300
NEGOTIATOR_INTERVAL = 60
NEGOTIATOR_CYCLE_DELAY = 20
NEGOTIATOR_MIN_INTERVAL = 5
NEGOTIATOR_DEBUG = D_MATCH
"""
MACHINE = f"NUM_CPUS = 64\nMEMORY = 65536\nLIC_LIMIT = {LIMITED_JOBS}\n"


def seconds_until(done: Callable[[], bool], began: float) -> float:
    while not done():
        if time.monotonic() > began + PATIENCE_SECONDS:
            raise TimeoutError("the jobs did not start")
        time.sleep(0.01)
    return time.monotonic() - began


def newcomer() -> str:
    """The collector may still count the last run's jobs as idle, which would give its user a head start."""
    return f"user{time.monotonic_ns()}"


def submit_to_match(pool: Pool) -> float:
    began = time.monotonic()
    cluster = pool.submit(user=newcomer())
    return seconds_until(lambda: f"Matched {cluster}.0 " in pool.log("MatchLog"), began)


def limited_jobs_to_start(pool: Pool) -> float:
    pool.write("log/jobs", "")
    began = time.monotonic()
    pool.submit("concurrency_limits = lic\nlog = log/jobs", LIMITED_JOBS, newcomer())
    return seconds_until(lambda: pool.log("jobs").count("Job executing on host") >= LIMITED_JOBS, began)


def report(title: str, pool: Pool, measure: Callable[[Pool], float], repeat: int) -> None:
    times = []
    for run in range(repeat):
        time.sleep(2 + run / repeat)  # so that the runs begin at different points between two cycles
        times.append(measure(pool))
        pool.run("condor_rm", "-all")
        wait_until_equal(pool.jobs, [])
        pool.wait_for_slots(1)
    print(f"{title}: median {statistics.median(times):.2f} s of", *(f"{each:.2f}" for each in times), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program")
    parser.add_argument("--repeat", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        program, config = None, DEFAULTS + MACHINE
        if arguments.program != "stock":
            program = Path(shutil.copy(arguments.program, Path(folder, "negotiator")))
            config += (REPOSITORY / "config" / "low-latency.conf").read_text()
        with Pools(program) as pools:
            pool = pools.start(config)
            pool.wait_for_slots(1)
            report("condor_submit to match", pool, submit_to_match, arguments.repeat)
            report(f"{LIMITED_JOBS} jobs under a limit to start", pool, limited_jobs_to_start, arguments.repeat)


if __name__ == "__main__":
    main()
