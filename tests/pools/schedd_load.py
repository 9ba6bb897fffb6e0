"""Measures the share of its time that a real schedd with a long queue spends on prompt cycles.

    python tests/pools/schedd_load.py target/release/negotiator

The jobs are too large for the only slot, so they stay idle. Every timer is at its default.
"""

import argparse
import os
import time
from contextlib import ExitStack
from pathlib import Path

from harness import Pool, Pools
from latency import RELEASES, reachable_copy

USERS = 10
REQUESTS_PER_USER = 10
TOO_MUCH_MEMORY = 1_000_000
SUBMISSION_PAUSE = 5
SETTLING_SECONDS = 10


def cpu_seconds(pid: int) -> float:
    """With that of its finished children, which answer queries."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def fill_queue(pool: Pool, jobs: int) -> None:
    for user in range(USERS):
        megabytes = f"{TOO_MUCH_MEMORY} + $(Process) % {REQUESTS_PER_USER}"
        pool.submit(f"megabytes = {megabytes}\nrequest_memory = $INT(megabytes)", jobs // USERS, f"user{user}")
    # Left alone, a 25.14 schedd would report the later users only after five minutes.
    pool.run("condor_reconfig", "-daemon", "SCHEDD")
    pool.wait_for_idle(jobs // USERS * USERS)


def measure(pool: Pool, seconds: float, with_submissions: bool) -> tuple[float, int]:
    """The schedd's share of a core, and how often it negotiated for one user."""
    pid = int(pool.wait_for_log(r'condor_schedd", pid and pgroup = (\d+)', "MasterLog")[1])
    logged = len(pool.log("SchedLog"))
    cpu = cpu_seconds(pid)
    began = time.monotonic()
    while time.monotonic() < began + seconds:
        if with_submissions:
            pool.submit(f"request_memory = {TOO_MUCH_MEMORY}", user="user0")
        time.sleep(SUBMISSION_PAUSE)
    share = (cpu_seconds(pid) - cpu) / (time.monotonic() - began)
    return share, pool.log("SchedLog")[logged:].count("Finished negotiating for user0 ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program")
    parser.add_argument("--jobs", type=int, default=50_000)
    parser.add_argument("--seconds", type=float, default=60, help="for each row (default: 60)")
    parser.add_argument("--release", choices=RELEASES, default="25.14")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        pools = stack.enter_context(Pools(reachable_copy(arguments.program, stack)))
        pool = pools.start(release=RELEASES[arguments.release], negotiator=False, default_timers=True)
        pool.wait_for_slots(1)
        fill_queue(pool, arguments.jobs)
        print("| Queue | NEGOTIATOR_PROMPT_CYCLES | Schedd, % of a core | Negotiations for one user |")
        print("|---|---|---|---|")
        for prompt in ("false", "true"):
            pool.configure(f"NEGOTIATOR_PROMPT_CYCLES = {prompt}")
            pool.start_negotiator()
            time.sleep(SETTLING_SECONDS)
            for queue, with_submissions in (("unchanged", False), (f"a job every {SUBMISSION_PAUSE} s", True)):
                share, negotiations = measure(pool, arguments.seconds, with_submissions)
                print(f"| {queue} | {prompt} | {100 * share:.1f} | {negotiations} |", flush=True)
            pool.stop_negotiator()


if __name__ == "__main__":
    main()
