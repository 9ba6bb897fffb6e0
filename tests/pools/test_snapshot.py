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

    @pytest.mark.parametrize("listing", ["-dump", "-dump -expand", "-dump -verbose"])
    def test_other_listings_of_knobs_and_priorities_give_the_same(self, scene: Scene, listing: str) -> None:
        pool, folder = scene.pool, f"listing{listing.replace(' ', '')}"
        pool.run("mkdir", folder)
        pool.write(f"{folder}/condor_config", pool.run("condor_config_val", *listing.split()))
        pool.write(f"{folder}/slots.ads", "$ condor_status -long\n" + pool.run("condor_status", "-long"))
        pool.write(f"{folder}/jobs.ads", pool.run("condor_q", "-global", "-allusers", "-long"))
        pool.write(f"{folder}/priorities.ads", pool.run("condor_userprio", "-negotiator", "-allusers", "-long"))
        assert scene.matches(folder) == scene.matches("saved")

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


COPYING = """
NUM_CPUS = 3
CLAIM_PARTITIONABLE_LEFTOVERS = false
STARTD.STARTD_JOB_ATTRS = Note, Details, Team
STARTD.STARTD_SLOT_ATTRS = Note
STARTD.STARTD_PARTITIONABLE_SLOT_ATTRS = Note
STARTD_ATTRS = Rack
Rack = "r7"
START = TARGET.Team =!= "blue"
""" + partitionable_slot(1, "cpus=3")
NOTES = """
+Note = "open sesame"
+Details = [ words = { "sesame" } ]
+Formula = strcat("sesame", ProcId)
+Project = "telescope"
"""


class TestAPoolWhoseSlotsCopyTheirJobsStrings:
    """Only the negotiator knows of the user map, and only the startd of what it copies."""

    @pytest.fixture(scope="class")
    @classmethod
    def scene(cls, class_pools: Pools, program: Path) -> Scene:
        pool = class_pools.start(COPYING, negotiator=False, stock=True)
        pool.submit(JOB + NOTES + '+Team = "red"', 1, "ann")
        pool.wait_for_slots(1)
        pool.wait_for_idle(1)
        pool.write("private.map", "* ann sesame\n")
        pool.one_cycle("NEGOTIATOR_CLASSAD_USER_MAP_NAMES = m\nCLASSAD_USER_MAPFILE_m = $(LOCAL_DIR)/private.map")
        pool.wait_for_slots(1, 'Note == "open sesame" && Details isnt undefined')
        pool.wait_for_slots(1, 'member("open sesame", ChildNote)')
        wait_for("the negotiator's ad", lambda: pool.ads("-negotiator"))
        pool.configure("", "90-one-cycle")
        pool.submit(JOB + NOTES + '+Team = "blue"', 1, "ann")
        pool.submit(JOB + NOTES + '+Team = "red"', 1, "ann")
        pool.wait_for_idle(2)
        return Scene(pool, program)

    def test_no_stray_string_and_no_file_that_only_the_daemon_names_is_saved(self, scene: Scene) -> None:
        done = scene.pool.try_run(scene.program, "snapshot", "--json", "saved")
        text = "".join(path.read_text() for path in (scene.pool.folder / "saved").iterdir())
        assert [line for line in text.splitlines() if "sesame" in line or "telescope" in line] == []
        assert (text.count('Rack = "r7"'), text.count('Team = "blue"')) == (2, 1)
        assert (done.returncode, json.loads(done.stdout)["missing_user_maps"]) == (0, ["m"])
        assert "the user map m is not saved" in done.stderr

    def test_whoever_reads_the_snapshot_is_told_what_it_lacks(self, scene: Scene) -> None:
        scene.pool.run(scene.program, "snapshot", "lacking")
        rank = 'NEGOTIATOR_PRE_JOB_RANK=TARGET.Project == "a"'
        said = scene.pool.try_run(scene.program, "simulate", "lacking", "--set", rank).stderr
        assert "the snapshot lacks the user map m" in said
        assert "take it again with --keep Project" in said
        assert "lacks the user map m" in scene.pool.try_run(scene.program, "check", "--snapshot", "lacking").stdout

    def test_keep_saves_what_it_names(self, scene: Scene) -> None:
        scene.pool.run(scene.program, "snapshot", "--keep", "project", "kept")
        text = (scene.pool.folder / "kept/jobs.ads").read_text()
        assert (text.count('Project = "telescope"'), "sesame" in text) == (3, False)

    @pytest.mark.parametrize("umask", ["000", "277"])
    def test_only_its_owner_can_read_it(self, scene: Scene, umask: str) -> None:
        scene.pool.run("sh", "-c", f'umask {umask} && "$0" snapshot mask{umask}', scene.program)
        folder = scene.pool.folder / f"mask{umask}"
        assert folder.stat().st_mode & 0o777 == 0o700
        assert {path.stat().st_mode & 0o777 for path in folder.iterdir()} == {0o600}

    def test_the_next_cycle_is_as_predicted(self, scene: Scene) -> None:
        scene.pool.run(scene.program, "snapshot", "before")
        predicted = json.loads(scene.pool.run(scene.program, "simulate", "--json", "before"))["matches"]
        real = scene.pool.one_cycle().matches
        assert [(made["job"], made["slot"]) for made in predicted] == [(made.job, made.slot) for made in real]
        assert [made.job for made in real] == ["3.0"]
