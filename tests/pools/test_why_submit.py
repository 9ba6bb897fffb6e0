"""`negotiator why --submit` foretells what real pools then do, and the advice of `why` starts jobs there."""

import json
import re
from typing import Any

from harness import Pool, Pools, Release, wait_for

GPUS_AND_GROUPS = """
NUM_CPUS = 4
MEMORY = 4000
MACHINE_RESOURCE_INVENTORY_GPUs = $(LIBEXEC)/condor_gpu_discovery -properties -extra -sim:4,2
GROUP_NAMES = lab, lab.bio, lab.art
GROUP_QUOTA_lab = 4
GROUP_QUOTA_lab.bio = 4
GROUP_QUOTA_lab.art = 0
LIC_LIMIT = 1
"""
SLEEP = "executable = /bin/sleep\narguments = 600\ntransfer_executable = false\naccounting_group = lab.bio\n"
SMALL = SLEEP + "request_memory = 100\n"


def foretold(pool: Pool, description: str, *options: str) -> dict[str, Any]:
    file = pool.write("job.sub", description)
    print(pool.run(pool.program, "why", "--submit", file, *options))
    answer: dict[str, Any] = json.loads(pool.run(pool.program, "why", "--json", "--submit", file, *options))
    return answer


def outlook(pool: Pool, description: str, *options: str) -> tuple[int, int, int]:
    """How many would start now, wait, and never run."""
    answer = foretold(pool, description, *options)
    return answer["start"], answer["wait"], answer["never"]


def start(pools: Pools, release: Release, config: str = "") -> Pool:
    pool = pools.start(GPUS_AND_GROUPS + config, release=release)
    pool.wait_for_slots(1)
    wait_for("the negotiator's ad", lambda: pool.ads("-negotiator"))
    pool.next_cycle()
    return pool


def edited(description: str, edits: list[dict[str, str]]) -> str:
    """The submit file as a reader of the advice would change it."""
    for edit in edits:
        if edit["kind"] == "set":
            description += f"{edit['command']} = {edit['value']}\n"
        elif edit["kind"] == "remove":
            description = re.sub(rf"(?m)^{edit['command']} =.*\n", "", description)
        else:
            assert edit["clause"] in description, edit
            description = description.replace(edit["clause"], edit.get("with", "true"))
    return description


def test_what_is_foretold_comes_true(pools: Pools, release: Release) -> None:
    pool = start(pools, release)
    assert foretold(pool, SMALL + "queue")["sentence"].startswith("The job would start now on slot1@")
    assert outlook(pool, SMALL + "concurrency_limits = lic\nqueue 3") == (1, 2, 0)
    assert outlook(pool, SMALL + "accounting_group = lab.art\nqueue") == (0, 0, 1)
    assert outlook(pool, SLEEP + "request_memory = $(size)\nqueue size in 3000, 3000, 9000") == (1, 1, 1)
    gpu_jobs = SMALL + "request_gpus = 1\ngpus_minimum_capability = 7.5\noutput = out.$(Process)\nqueue 3"
    assert outlook(pool, gpu_jobs) == (2, 1, 0)
    assert pool.jobs() == []

    pool.run("condor_submit", "job.sub")
    pool.wait_for_slots(2, 'Activity == "Busy"')
    pool.wait_for_slots(1, "PartitionableSlot && GPUs == 0")
    pool.wait_for_idle(1)
    pool.next_cycle()
    assert outlook(pool, gpu_jobs) == (0, 3, 0)
    assert outlook(pool, SMALL + "queue 3") == (2, 1, 0)

    pool.run(pool.program, "snapshot", "saved")
    assert outlook(pool, SMALL + "queue 3", "--snapshot", "saved") == (2, 1, 0)
    assert outlook(pool, pool.run("condor_submit", "-dry-run", "-", "job.sub"), "--snapshot", "saved") == (2, 1, 0)

    refused = pool.try_run(pool.program, "why", "--submit", pool.write("bad.sub", SMALL + "requirements = (\nqueue"))
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "condor_submit refuses" in refused.stderr and "Parse error" in refused.stderr


def test_jobs_that_follow_the_advice_start(pools: Pools, release: Release) -> None:
    pool = start(pools, release)
    hopeless = [
        "request_gpus = 1\ngpus_minimum_capability = 9.0\ngpus_minimum_memory = 80GB\ngpus_minimum_runtime = 99.1\n",
        "request_gpus = 1\nrequire_gpus = GPUs_Capability >= 7.0\n",
        'requirements = OpSys == "WINDOWS" && HasNothing\n',
        "request_memory = 64GB\nrequest_cpus = 64\nrequest_disk = 900000GB\nrequest_gpus = 3\n",
    ]
    for together in (hopeless[:3], hopeless[3:]):
        mended = []
        for lines in together:
            answer = foretold(pool, SMALL + lines + "queue")
            assert answer["never"] == 1
            mended.append(edited(SMALL + lines, answer["kinds"][0]["rest"]["remedies"][-1]["submit_file"]))
        for description in mended:
            pool.run("condor_submit", pool.write("job.sub", description + "queue"))
        pool.wait_for_running(len(together))
        pool.wait_for_slots(len(together), 'Activity == "Busy"')
        pool.remove_jobs()
        pool.wait_for_slots(1, "PartitionableSlot && GPUs == 2 && Cpus == 4")
        pool.next_cycle()


def test_a_parallel_job_needs_the_slots_of_its_own_schedd(pools: Pools, release: Release) -> None:
    dedicated = 'DedicatedScheduler = "DedicatedScheduler@ap@here"\nSTARTD_ATTRS = DedicatedScheduler\n'
    pool = start(pools, release, dedicated + "SCHEDD_NAME = ap@here")
    assert outlook(pool, SMALL + "universe = parallel\nmachine_count = 4\nqueue") == (1, 0, 0)
    assert outlook(pool, SMALL + "universe = parallel\nmachine_count = 5\nqueue") == (0, 0, 1)


def test_the_answer_is_not_as_old_as_the_last_regular_cycle(pools: Pools) -> None:
    pool = pools.start("NEGOTIATOR_INTERVAL = 3600\nNEGOTIATOR_PROMPT_CYCLES = true", daemons=(), default_timers=True)
    wait_for("the negotiator's ad", lambda: pool.ads("-negotiator"))
    job = 'ClusterId = 1\nProcId = 0\nOwner = "ann"\nRequirements = TARGET.Cpus > 1\n'
    assert outlook(pool, job) == (0, 1, 0)
    pool.advertise('MyType = "Machine"\nName = "a"\nMyAddress = "<127.0.0.1:1>"\nCpus = 1\nRequirements = true')
    pool.wait_for_slots(1)
    assert outlook(pool, job) == (0, 0, 1)
