"""A job that every cycle can match and that the startd always refuses."""

import json

import pytest

from harness import Pools, Release, stock_is_under_test, wait_for

pytestmark = pytest.mark.skipif(stock_is_under_test(), reason="stock matches such a job for ever")

TWO_GPUS = """
MACHINE_RESOURCE_INVENTORY_GPUs = $(LIBEXEC)/condor_gpu_discovery -properties -extra -sim:4,2
SCHEDD_INTERVAL = 2
"""
GPU_JOB = "request_gpus = 1\n"
# The slot has GPUs_Capability. A single GPU, on which the startd tests this, has only Capability.
REFUSED_JOB = GPU_JOB + "require_gpus = GPUs_Capability >= 7.0\n"


def test_a_refused_job_makes_way_and_is_explained(pools: Pools, release: Release) -> None:
    pool = pools.start(TWO_GPUS, release=release, default_timers=True)
    wait_for("the negotiator", lambda: pool.ads("-negotiator"))
    pool.run("condor_userprio", "-setfactor", "bob@localdomain", "100000")
    pool.stop_negotiator()
    refused = f"{pool.submit(REFUSED_JOB, user='ann')}.0"
    other = pool.submit(GPU_JOB, user="bob")
    pool.wait_for_slots(1, "GPUs == 2")
    pool.wait_for_idle(2)

    pool.start_negotiator()
    wait_for("the other user's job", lambda: pool.jobs(f"ClusterId == {other} && JobStatus == 2"), timeout=60)
    assert next(match.job for cycle in pool.cycles() for match in cycle.matches) == refused
    assert [job["JobStatus"] for job in pool.jobs()] == [1, 2]

    def sentence() -> str:
        return str(json.loads(pool.run(pool.program, "why", "--json", refused))["sentence"])

    wait_for("why to tell of the failed matches", lambda: "no claim" in sentence())
    assert "matched" in sentence()
    warnings = [line for line in pool.log().splitlines() if "WARNING" in line and refused in line]
    assert len(warnings) == 1, warnings
