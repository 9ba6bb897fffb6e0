"""`simulate` on a snapshot, or on what HTCondor's tools write, predicts the next real cycle."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from harness import CURRENT, OLDER, Pool, Pools, Release, stock_is_under_test, wait_for
from layouts import SECOND_SCHEDD, partitionable_slot

pytestmark = pytest.mark.skipif(stock_is_under_test(), reason="stock has no snapshot")

CONFIG = (
    SECOND_SCHEDD
    + """
TWO.SCHEDD_CLUSTER_INITIAL_VALUE = 100
NUM_CPUS = 10
MEMORY = 1000
CLAIM_PARTITIONABLE_LEFTOVERS = false
ALLOW_NEGOTIATOR = condor@family
NEGOTIATOR_CLASSAD_USER_MAP_NAMES = homes
CLASSAD_USER_MAPFILE_homes = $(LOCAL_DIR)/homes.map
"""
    + partitionable_slot(1, "cpus=4,memory=400,disk=20%", CONSUMPTION_POLICY="true")
    + partitionable_slot(2, "cpus=4,memory=400,disk=20%", CONSUMPTION_POLICY="true")
    + partitionable_slot(3, "cpus=2,memory=200,disk=20%")
    + "CONSUMPTION_MEMORY = TARGET.RequestMemory\n"
)
POLICY = """NEGOTIATOR_PRE_JOB_RANK = (string(SlotID) == userMap("homes", TARGET.Team, "none", "none")) * 10 - SlotID"""
JOB = "request_memory = 1\nrequest_disk = 1\n"
SECRETS = 'arguments = 900 0.31337\nenvironment = "KEY=hunter2"\n+ApiToken = "hunter2"\n'


@dataclass
class Scene:
    pool: Pool
    program: Path

    def simulate(self, folder: str) -> Any:
        done = self.pool.try_run(self.program, "simulate", "--json", folder)
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)

    def matches(self, folder: str) -> list[tuple[str, str, str]]:
        return [(made["submitter"], cluster(made["job"]), made["slot"]) for made in self.simulate(folder)["matches"]]


def cluster(job: str) -> str:
    """A log names the first job of a request for each of its matches."""
    return job.partition(".")[0]


@pytest.mark.parametrize("series", [CURRENT, OLDER], ids=lambda release: release.series, scope="class")
class TestAPoolThatWaitsForItsNextCycle:
    """Beside 25.14 runs stock's negotiator, and beside 23.9 ours."""

    @pytest.fixture(scope="class")
    @classmethod
    def scene(cls, class_pools: Pools, program: Path, series: Release) -> Scene:
        daemons = ["SCHEDD", "SCHEDD_TWO", "STARTD"]
        pool = class_pools.create(CONFIG, release=series, daemons=daemons, stock=series == CURRENT)
        pool.write("homes.map", "* /^red$/ 2\n")
        pool.run("mkdir", "spool-two")
        pool.start(negotiator=False)
        wait_for("both schedds", lambda: len(pool.ads("-schedd")) == 2)
        pool.one_cycle(POLICY)
        wait_for("the negotiator's ad", lambda: pool.ads("-negotiator"))
        pool.run("condor_userprio", "-setfactor", "bob@localdomain", "500")
        pool.run("condor_userprio", "-setprio", "ann@localdomain", "2")
        pool.submit(JOB + SECRETS + '+Team = "red"', 3, "ann")
        pool.submit(JOB + "priority = 5\nrequest_cpus = 2", 1, "ann")
        # 25.14 offers only the first 20 of these jobs.
        pool.submit(JOB + "request_memory = 9000", 19, "bob", "-name", "two@")
        pool.submit(JOB, 3, "bob", "-name", "two@")
        pool.submit(JOB + '+Team = "red"', 4, "cat")
        pool.wait_for_slots(3)
        pool.wait_for_idle(30)
        pool.run(program, "snapshot", "saved")
        return Scene(pool, program)

    def test_a_snapshot_holds_no_secret(self, scene: Scene) -> None:
        text = "".join(path.read_text() for path in (scene.pool.folder / "saved").iterdir())
        assert [
            word for word in ("hunter2", "31337", "ClaimId", "Capability", "SEC_", "/bin/sleep") if word in text
        ] == []
        assert [word for word in ("QDate", 'Team = "red"', "RequestMemory = 9000") if word not in text] == []

    def test_the_policy_is_the_daemons_and_not_this_hosts(self, scene: Scene) -> None:
        other = {"_CONDOR_NEGOTIATOR_PRE_JOB_RANK": "SlotID"}
        saved = json.loads(scene.pool.run(scene.program, "snapshot", "--json", "again", env=other))
        assert (saved["policy_from"], saved["priorities_from"], saved["idle_jobs"]) == ("negotiator", "negotiator", 30)
        assert scene.matches("again") == scene.matches("saved")

    def test_only_a_snapshot_is_overwritten(self, scene: Scene) -> None:
        scene.pool.run(scene.program, "snapshot", "twice")
        scene.pool.run(scene.program, "snapshot", "twice")
        refused = scene.pool.try_run(scene.program, "snapshot", "config.d")
        assert (refused.returncode, refused.stdout) == (1, "")
        assert "only an empty folder or an earlier snapshot" in refused.stderr

    def test_why_answers_from_a_snapshot(self, scene: Scene) -> None:
        assert "9000" in scene.pool.run(scene.program, "why", "--snapshot", "saved", "100.0")

    @pytest.mark.parametrize("form", ["-long", "-json", "-xml", "-long:new"])
    def test_the_files_of_htcondors_tools_give_the_same(self, scene: Scene, form: str) -> None:
        pool, folder = scene.pool, f"tools{form}"
        pool.run("mkdir", folder)
        pool.run("cp", "spool/Accountantnew.log", folder)
        pool.write(f"{folder}/condor_config", pool.run("condor_config_val", "-summary"))
        pool.write(f"{folder}/slots.ads", pool.run("condor_status", form))
        pool.write(f"{folder}/submitters.ads", pool.run("condor_status", "-submitters", form))
        pool.write(f"{folder}/jobs.ads", pool.run("condor_q", "-global", "-allusers", form))
        assert scene.simulate(folder) == scene.simulate("saved")

    def test_a_dead_schedd_costs_only_a_warning(self, scene: Scene, class_pools: Pools) -> None:
        dead = f'MyType = "Scheduler"\nName = "dead"\nMyAddress = "<127.0.0.1:{class_pools.port()}>"'
        scene.pool.advertise(dead, command="UPDATE_SCHEDD_AD")
        wait_for("its ad", lambda: len(scene.pool.ads("-schedd")) == 3)
        done = scene.pool.try_run(scene.program, "snapshot", "--json", "part")
        saved = json.loads(done.stdout)
        assert (done.returncode, saved["unreachable_schedds"], saved["idle_jobs"]) == (0, ["dead"], 30)
        assert 'warning: the jobs of the schedd "dead" are left out' in done.stderr

    def test_without_a_negotiator_the_files_of_this_host_serve(self, scene: Scene) -> None:
        scene.pool.stop_negotiator()
        saved = json.loads(scene.pool.run(scene.program, "snapshot", "--json", "alone"))
        assert (saved["policy_from"], saved["priorities_from"]) == ("files", "files")
        assert scene.matches("alone") == scene.matches("saved")

    def test_the_next_cycle_is_as_predicted(self, scene: Scene, series: Release) -> None:
        predicted = scene.matches("saved")
        real = [(made.submitter, cluster(made.job), made.slot) for made in scene.pool.one_cycle(POLICY).matches]
        assert predicted == real
        assert [len({made[column] for made in real}) for column in (0, 2)] == [3, 3]
        assert sum(made[0] == "bob@localdomain" for made in real) == (1 if series == CURRENT else 3)
