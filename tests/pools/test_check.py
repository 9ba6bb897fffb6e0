"""`negotiator check` on real pools."""

import json
import subprocess
from typing import Any

from credentials import certificate, needs
from harness import Pool, Pools, Release, wait_for

TWO_SIZES = """
NUM_CPUS = 2
MEMORY = 3000
SLOT_TYPE_1 = cpus=1, memory=1000
SLOT_TYPE_2 = cpus=1, memory=2000
NUM_SLOTS_TYPE_1 = 1
NUM_SLOTS_TYPE_2 = 1
"""

MISTAKES = """
NEGOTIATOR_POST_JOB_RANK = Memroy + TARGET.Urgency
GROUP_NAMES = physics
GROUP_QUOTA_physics = 5
SECOND.NEGOTIATOR_TIMEOUT = never
"""


def check(pool: Pool, *arguments: str, status: int = 0, **variables: str) -> dict[str, Any]:
    done = pool.try_run(pool.program, "check", "--json", *arguments, env=variables)
    assert (done.returncode, done.stderr) == (status, ""), done
    report: dict[str, Any] = json.loads(done.stdout)
    return report


def rules(report: dict[str, Any]) -> list[tuple[str, int | None]]:
    return [(finding["rule"], finding["line"]) for finding in report["findings"]]


def test_a_pool_from_quiet_to_troubled(pools: Pools, release: Release) -> None:
    pool = pools.start(TWO_SIZES, release=release, negotiator=False)
    pool.wait_for_slots(2)
    pool.submit("request_memory = 1\nrequirements = false", 30)
    pool.wait_for_idle(30)
    pool.one_cycle()
    assert pool.run(pool.program, "check") == "Found nothing wrong in the configuration, 2 slots and 30 jobs.\n"
    # The collector keeps a worker for the negotiator, which a tool must not take.
    pool.wait_for_log(r"Query info: .* type=Submitter; .* from=TOOL;", "CollectorLog")

    pool.submit("request_memory = 1\nrequirements = false\nrank = Memory\n+Urgency = 1")
    pool.configure(MISTAKES)
    pool.run("condor_userprio", "-setfloor", "ann@localdomain", "1")
    wait_for("the floor", lambda: ("floor-adds", None) in rules(check(pool)))
    report = check(pool)
    assert rules(report) == [
        ("unknown-attribute", 1),
        ("static-quotas", 3),
        ("job-rank-overruled", None),
        ("floor-adds", None),
    ]
    assert report["findings"][0]["file"] == str(pool.folder / "config.d/50-more")
    assert report["findings"][0]["remedy"] == "Did you mean Memory?"
    assert rules(check(pool, "--local-name", "SECOND", status=1))[0] == ("bad-value", 4)

    pool.configure("")
    stranger = check(pool, _CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS="CLAIMTOBE")
    assert stranger["findings"][0]["rule"] == "collector-security"


def test_a_default_pool_with_gpus_and_running_jobs_has_no_findings(pools: Pools, release: Release) -> None:
    gpus = "MACHINE_RESOURCE_INVENTORY_GPUs = $(LIBEXEC)/condor_gpu_discovery -properties -extra -sim:4,2"
    pool = pools.start(f"NUM_CPUS = 4\n{gpus}", release=release)
    pool.submit("request_gpus = 1\ngpus_minimum_capability = 7.5", 3)
    pool.wait_for_slots(2, 'Activity == "Busy"')
    assert rules(check(pool)) == []

    pool.configure("DAEMON_LIST = $(DAEMON_LIST) GPU\nGPU = $(NEGOTIATOR)\nGPU.LOG = $(LOG)/gpu")
    assert sorted(rule for rule, _ in rules(check(pool, status=1))) == [
        "missing-folder",
        "shared-accounts",
        "shared-slots",
    ]


def test_a_pool_that_is_down_is_no_error(pools: Pools) -> None:
    pool = pools.create()
    skipped, found = pool.run(pool.program, "check").splitlines()
    assert skipped.startswith("The pool was not checked: ")
    assert found == "Found nothing wrong in the configuration."

    pool.configure("SEC_DEFAULT_AUTHENTICATION_METHODS = IDTOKENS")
    assert rules(check(pool, status=1)) == [("no-method", 1)]
    pool.write("passwords.d/POOL", "a key", mode=0o600)
    assert rules(check(pool)) == []

    pool.configure("AUTH_SSL_SERVER_CERTFILE = host.pem\nAUTH_SSL_SERVER_KEYFILE = host.key")
    certificate(pool, "host", "/CN=localhost")
    assert rules(check(pool)) == []
    pool.write("host.key", subprocess.check_output([needs("openssl"), "genrsa", "1024"]), mode=0o600)
    assert rules(check(pool)) == [("unusable-certificate", 1)]

    pool.configure("")
    pool.write("spool/Accountantnew.log", "107 1 CreationTimestamp 1\nnonsense\n105\n106\n")
    assert rules(check(pool, status=1)) == [("damaged-accounts", 2)]
