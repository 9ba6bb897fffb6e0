"""`demand` on a real pool, to which the machines that it wants are then added."""

import json
from pathlib import Path
from typing import Any

import pytest

from harness import Pool, Pools, Release, stock_is_under_test, wait_for, wait_until_equal
from status_page import Server
from test_simulated_devices import CONFIG as WITH_GPUS
from test_simulated_devices import INVENTORY
from test_simulated_devices import JOB as A100_JOB

pytestmark = pytest.mark.skipif(stock_is_under_test(), reason="stock has no demand")

MACHINE = "NUM_CPUS = 8\nMEMORY = 8000\n"
SMALL = "request_memory = 1\nrequest_disk = 1\n"


def add_machine(pool: Pool, name: str) -> None:
    """A further startd with the same configuration."""
    execute = pool.folder / f"execute-{name}"
    pool.run("mkdir", execute)
    own = {
        "STARTD_NAME": name,
        "EXECUTE": execute,
        "STARTD_LOG": pool.folder / "log" / f"StartLog.{name}",
        "STARTD_ADDRESS_FILE": pool.folder / f"address-{name}",
        "STARTD_CLAIM_ID_FILE": pool.folder / f"claim-{name}",
        "USE_SHARED_PORT": "false",
        "USE_PROCD": "false",
        "SEC_USE_FAMILY_SESSION": "false",
    }
    pool.spawn("condor_startd", "-f", env={f"_CONDOR_{knob}": str(value) for knob, value in own.items()})


def settle(pool: Pool, running: int) -> None:
    pool.wait_for_running(running)
    pool.wait_for_slots(running, 'Activity == "Busy"')
    wait_for("a cycle that leaves the rest idle", lambda: not pool.next_cycle().matches)
    assert len(pool.jobs("JobStatus == 2")) == running


def test_the_wanted_machines_start_the_promised_jobs_and_one_fewer_does_not(pools: Pools, program: Path) -> None:
    port = pools.port()
    pool = pools.start(f"{MACHINE}DB_LIMIT = 5\nNEGOTIATOR_HTTP_ADDRESS = {port}")
    pool.submit(SMALL + "request_cpus = 4\nconcurrency_limits = db", 30, "ann")
    pool.submit(SMALL + "request_cpus = 64", 3, "bob")
    settle(pool, 2)

    demand: dict[str, Any] = json.loads(pool.run(program, "demand", "--json"))
    assert [(each["like"], each["wanted"], each["jobs"]) for each in demand["machines"]] == [("slot1@localhost", 2, 3)]
    assert (demand["waiting_jobs"], demand["starting_jobs"], demand["unhelped_jobs"]) == (31, 0, 28)
    causes = {each["cause"]: each["jobs"] for each in demand["unhelped_causes"]}
    assert causes == {"concurrency_limit": 25, "never_fits": 3}
    pool.run(program, "snapshot", "saved")
    saved = json.loads(pool.run(program, "demand", "--json", "--snapshot", "saved"))
    assert {**saved, "time": demand["time"]} == demand
    server = Server(pool, port)
    wait_until_equal(lambda: server.metric("demand_machines_wanted"), {"slot1@localhost": 2})
    assert server.metric("demand_unhelped_jobs") == causes
    assert "added" not in pool.log()

    add_machine(pool, "second")
    settle(pool, 4)
    add_machine(pool, "third")
    settle(pool, 5)
    assert [each["wanted"] for each in json.loads(pool.run(program, "demand", "--json"))["machines"]] == [0]


def test_the_jobs_of_a_submit_file_are_added(pools: Pools, program: Path) -> None:
    pool = pools.start(MACHINE)
    pool.submit(SMALL + "request_cpus = 2")
    settle(pool, 1)
    pool.run(program, "snapshot", "saved")
    file = pool.write("more.sub", f"executable = /bin/sleep\r\n{SMALL}request_cpus = 2\r\nQueue 30\r\n")
    changes = ["--add-jobs", str(file), "--add-machines", "slot1_1@localhost=3"]
    played = json.loads(pool.run(program, "simulate", "--json", "--for", "5m", "saved", *changes))
    assert (played["before"]["jobs"]["queued"], played["jobs"]["queued"], played["jobs"]["started"]) == (0, 30, 15)


def test_a_copy_of_a_busy_and_draining_gpu_machine_has_all_its_gpus(
    pools: Pools, program: Path, release: Release
) -> None:
    pool = pools.create(WITH_GPUS + "MAXJOBRETIREMENTTIME = 3600", release=release)
    pool.write("gpus", INVENTORY)
    pool.start()
    pool.submit(A100_JOB, 7)
    settle(pool, 2)
    pool.run("condor_drain", "-graceful", "slot1@localhost")
    pool.wait_for_slots(3, "Draining")
    demand = json.loads(pool.run(program, "demand", "--json", "--like", "slot1_2@localhost"))
    assert [(each["wanted"], each["jobs"], each["gpus"]) for each in demand["machines"]] == [(3, 5, 4)]


def test_a_pool_without_machines_has_metrics_for_the_machine_of_a_file(pools: Pools) -> None:
    port = pools.port()
    knobs = f"NEGOTIATOR_HTTP_ADDRESS = {port}\nNEGOTIATOR_DEMAND_INTERVAL = 1\n"
    pool = pools.start(knobs + "NEGOTIATOR_DEMAND_MACHINES = $(LOCAL_DIR)/cloud.ad", daemons=["SCHEDD"])
    server = Server(pool, port)
    pool.submit(SMALL + '+Project = "x"', 50)
    pool.submit(SMALL, 3, "bob")
    wait_for("a warning", lambda: server.get("/metrics") and "no demand metrics: cannot read" in pool.log())
    assert server.metric("demand_waiting_jobs") == {}

    ad = """
    PartitionableSlot = true
    Arch = "{arch}"
    OpSys = "LINUX"
    CondorVersion = "$CondorVersion: 25.14.1 $"
    HasFileTransfer = true
    Cpus = 8
    Memory = 8000
    Disk = 1000000
    Requirements = TARGET.Project == "x" && Cpus > 0
    """
    file = pool.write("cloud.ad", ad.format(arch=pool.run("condor_config_val", "ARCH").strip()))
    wait_until_equal(lambda: server.metric("demand_machines_wanted"), {str(file): 7})
    assert server.metric("demand_unhelped_jobs") == {"never_fits": 3}
    pool.remove_jobs()
    wait_until_equal(lambda: server.metric("demand_machines_wanted"), {str(file): 0})
