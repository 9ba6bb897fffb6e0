"""`why` tells when a job will start, and `report` whether that held."""

import json
from typing import Any

from harness import Pools, wait_for, wait_until_equal
from layouts import static_slots
from test_why import JOB, why


def test_an_estimate_is_given_and_scored_across_a_restart(pools: Pools) -> None:
    pool = pools.start(static_slots(1) + "NEGOTIATOR_JOB_RUN_TIME = AllowedExecuteDuration")
    cluster = pool.submit(f"{JOB}allowed_execute_duration = 1000", 30)
    pool.wait_for_slots(1, 'Activity == "Busy"')
    pool.wait_for_idle(29)
    pool.next_cycle()
    [began] = [slot["JobStart"] for slot in pool.slots()]

    def estimate(proc: int) -> dict[str, Any]:
        found: dict[str, Any] = why(pool, f"{cluster}.{proc}")["start_estimate"]
        return found

    # The running job is taken to be halfway to its limit. The schedd counts the jobs that it does not offer.
    first = wait_for("an estimate", lambda: (found := estimate(1))["kind"] == "estimated" and found)
    assert began + 400 < first["likely"] < first["bound"] <= began + 1200
    last = estimate(29)
    assert (first["jobs_ahead"], last["jobs_ahead"]) == (0, 28)
    assert 25 * 500 < last["likely"] - began < 32 * 500
    never = pool.submit("request_memory = 999999")
    assert why(pool, f"{never}.0")["start_estimate"] == {"kind": "unknown", "reason": "needs_a_change"}

    def held() -> int | None:
        done = pool.try_run(pool.program, "report", "--since", "1h", "--json")
        return None if done.returncode else int(json.loads(done.stdout)["start_estimates"]["held"])

    wait_until_equal(held, 0)
    pool.stop_negotiator()
    pool.start_negotiator()
    pool.run("condor_rm", f"{cluster}.0")
    wait_until_equal(held, 1)
    assert "The 90% bound held for 1 of 1" in pool.run(pool.program, "report", "--since", "1h")
