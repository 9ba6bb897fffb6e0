"""`simulate` gives jobs the GPUs that a real startd gives them."""

import json
from pathlib import Path

import pytest

from harness import Pools, Release, stock_is_under_test, wait_for

pytestmark = pytest.mark.skipif(stock_is_under_test(), reason="stock has no simulate")

INVENTORY = """DetectedGPUs="GPU-d, GPU-a, GPU-c, GPU-b"
GPU_d=[ id="GPU-d"; DeviceName="T4"; Capability=7.5; ]
GPU_a=[ id="GPU-a"; DeviceName="A100"; Capability=8.0; ]
GPU_c=[ id="GPU-c"; DeviceName="T4"; Capability=7.5; ]
GPU_b=[ id="GPU-b"; DeviceName="A100"; Capability=8.0; ]
"""
CONFIG = """
NUM_CPUS = 8
MEMORY = 8000
MACHINE_RESOURCE_INVENTORY_GPUs = /bin/cat $(LOCAL_DIR)/gpus
"""
CONSUMPTION = "CONSUMPTION_POLICY = true\nCONSUMPTION_GPUs = TARGET.RequestGPUs\n"
JOB = "request_gpus = 1\nrequest_memory = 1\nrequest_disk = 1\ngpus_minimum_capability = 8.0\n"


@pytest.mark.parametrize(
    ("policy", "models"), [("", ["A100"]), (CONSUMPTION, ["A100", "T4"])], ids=["leftovers", "consumption"]
)
def test_a_dry_run_of_a100_jobs_is_played_as_they_then_run(
    pools: Pools, program: Path, release: Release, policy: str, models: list[str]
) -> None:
    pool = pools.create(CONFIG + policy, release=release)
    pool.write("gpus", INVENTORY)
    pool.start()
    pool.wait_for_slots(1, "GPUs == 4")
    pool.run("mkdir", "saved")
    pool.write("saved/condor_config", pool.run("condor_config_val", "-summary"))
    pool.write("saved/slots.ads", pool.run("condor_status", "-long"))
    description = f"executable = /bin/sleep\n{JOB}queue 4\n"
    pool.write("saved/jobs.ads", pool.run("condor_submit", "-dry-run", "-", "-", stdin=description))
    played = json.loads(pool.run(program, "simulate", "--json", "--for", "10m", "saved"))
    matches = json.loads(pool.run(program, "simulate", "--json", "saved"))["matches"]

    pool.submit(JOB, 4)
    pool.wait_for_running(2 * len(models))
    pool.wait_for_slots(2 * len(models), 'Activity == "Busy"')
    wait_for("a cycle that leaves the rest idle", lambda: not pool.next_cycle().matches)
    claimed = sorted(pool.slots("DynamicSlot"), key=lambda slot: str(slot["Name"]))
    assert sorted(slot["GPUs_DeviceName"] for slot in claimed) == sorted(2 * models)
    assert [each["model"] for each in played["devices"] if each["utilisation"] > 0] == models
    assert (played["jobs"]["running"], played["wrong_devices"]) == (len(claimed), len(claimed) - 2)
    assert matches
    assert [made["devices"] for made in matches] == [[slot["AssignedGPUs"]] for slot in claimed[: len(matches)]]
