"""A site gets the defaults, templates and language of the HTCondor that it has installed."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

import pytest

from harness import CURRENT, OLDER, Pool, Pools, Release, stock_is_under_test, wait_until_equal
from harness.pool import ACCOUNT
from harness.programs import LAB

ours = pytest.mark.skipif(stock_is_under_test(), reason="stock has no subcommands")

NO_HTCONDOR = {"_CONDOR_BIN": "/nonexistent"}
# 25.14 keeps DiskUsage out of a job's request, and so never runs it.
SMALL_JOBS_ONLY = "NUM_CPUS = 1\nSTART = TARGET.DiskUsage < 1000000\n"
LANGUAGE = """
if version >= 24.0
    SERIES = new
elif version == 23.9
    SERIES = 23.9
endif
LIST = a
LIST +,= b
TIGHT = 5 ?: 2 + 10
SPACED = 5 ? : 2 + 10
SUMS = $INT(TIGHT) $EVAL(SPACED)
if defined REMOVE_SIGNIFICANT_ATTRIBUTES
    REMOVES = yes
endif
use ROLE:get_htcondor_central_manager
"""
LANGUAGE_KNOBS = ["SERIES", "LIST", "SUMS", "REMOVES", "ALLOW_WRITE", "SEC_READ_AUTHENTICATION_METHODS"]
CHANGED_DEFAULTS = ["CONDOR_VERSION", "SEC_CLAIMTOBE_INCLUDE_DOMAIN", "SYSTEM_STARTD_JOB_ATTRS", "DAGMAN_MAX_JOBS_IDLE"]


def shown(pool: Pool, knob: str, env: dict[str, str] | None = None) -> str:
    return pool.try_run(pool.program, "config", knob, env=env).stdout.strip()


def assert_read_alike(pool: Pool, knobs: list[str]) -> None:
    tool = ["condor_config_val", "-subsystem", "NEGOTIATOR"]
    expected = {knob: pool.try_run(*tool, knob).stdout.strip() for knob in knobs}
    assert any(expected.values())
    assert {knob: shown(pool, knob) for knob in knobs} == expected


def install(pool: Pool, version: str, edits: str = "") -> Path:
    """Programs that pass for another release: 25.14's, with `edits` made by sed to what they print."""
    for name in ("condor_config_val", "condor_version"):
        script = f"""
            #!/bin/sh
            echo "$(id -un) {name} $*" >>{pool.folder}/log/asked
            {CURRENT.root}/bin/{name} "$@" | sed -e 's/25\\.14\\.[0-9]*/{version}/' -e '{edits}'
            """
        pool.write(f"other/{name}", script, 0o755)
    return pool.folder / "other"


def simulated(pool: Pool, env: dict[str, str]) -> Any:
    return json.loads(pool.run(pool.program, "simulate", "--json", "saved", env=env))


def test_a_slot_may_read_a_jobs_disk_usage_as_in_its_release(pools: Pools, release: Release) -> None:
    pool = pools.start(SMALL_JOBS_ONLY, release=release, negotiator=False)
    pool.submit("request_memory = 1\nrequest_disk = 1\nrequirements = TARGET.Disk > 0 && TARGET.Memory > 0")
    pool.wait_for_slots(1)
    pool.wait_for_idle(1)
    assert pool.one_cycle().slots == (["slot1"] if release == OLDER else [])


def test_the_rank_has_the_releases_elvis_operator(pools: Pools, release: Release) -> None:
    """Bound tightly the rank is 3 * SlotID; bound loosely it is -SlotID."""
    slots = "NUM_CPUS = 2\nuse FEATURE : StaticSlots\nNEGOTIATOR_PRE_JOB_RANK = -SlotID ? : 0 + 4 * SlotID"
    pool = pools.start(slots, release=release, negotiator=False)
    pool.submit("request_memory = 1")
    pool.wait_for_slots(2)
    pool.wait_for_idle(1)
    assert pool.one_cycle().slots == (["slot1"] if release == OLDER else ["slot2"])


@ours
def test_the_language_and_the_defaults_are_the_releases(pools: Pools, release: Release) -> None:
    assert_read_alike(pools.create(LANGUAGE, release=release), LANGUAGE_KNOBS + CHANGED_DEFAULTS)


@ours
@pytest.mark.parametrize("daemon", ["stock", "ours"])
def test_an_ordinary_account_uses_the_tools_on_an_older_pool(pools: Pools, daemon: str) -> None:
    """The pool requires authentication, and the account has only FS. Its snapshot gives 23.9's result anywhere."""
    idle = "NEGOTIATOR_INTERVAL = 86400\nNEGOTIATOR_CYCLE_DELAY = 86400\nSEC_DEFAULT_AUTHENTICATION_METHODS = FS\n"
    pool = pools.start(SMALL_JOBS_ONLY + idle, release=OLDER, negotiator=False, stock=daemon == "stock")
    program = pools.create().program
    pool.one_cycle()
    pool.submit("request_memory = 1\nrequest_disk = 1\nrequirements = TARGET.Disk > 0 && TARGET.Memory > 0")
    pool.wait_for_slots(1)
    pool.wait_for_idle(1)
    assert json.loads(pool.try_run(program, "check", "--json").stdout)["slots"] == 1
    if daemon == "ours":
        pool.run(program, "why")
        assert pool.run("condor_config_val", "-negotiator", "SEC_FS_ENFORCE_CHANNEL_BINDING") == "false\n"
    insisting = pool.try_run(program, "snapshot", "saved", env={"_CONDOR_SEC_FS_ENFORCE_CHANNEL_BINDING": "true"})
    assert "does not name its address" in insisting.stderr
    assert json.loads(pool.run(program, "snapshot", "--json", "saved"))["policy_from"] == "negotiator"
    assert json.loads((pool.folder / "saved/snapshot.json").read_text())["htcondor_version"].startswith("23.9.")
    for elsewhere in (NO_HTCONDOR, {"_CONDOR_BIN": f"{CURRENT.root}/bin"}):
        report = json.loads(pool.run(program, "simulate", "--json", "saved", env=elsewhere))
        assert len(report["matches"]) == 1


@ours
@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_the_tools_log_in_as_condor_status_does(pools: Pools, release: Release) -> None:
    """The daemons have a method, a map and saved settings that are of no use to the account that asks."""
    config = """
        SEC_DEFAULT_AUTHENTICATION_METHODS = IDTOKENS, FS
        SEC_CLIENT_AUTHENTICATION_METHODS = IDTOKENS
        TOOL.SEC_CLIENT_AUTHENTICATION_METHODS = FS
        CERTIFICATE_MAPFILE = $(LOCAL_DIR)/closed.map
        ENABLE_PERSISTENT_CONFIG = true
        PERSISTENT_CONFIG_DIR = $(LOCAL_DIR)
        """
    pool = pools.create(config, release=release, daemons=())
    pool.write("closed.map", "SSL ann ann@site\n", 0o600)
    pool.write(".config.NEGOTIATOR", "RUNTIME_CONFIG_ADMIN =\n")
    pool.start()
    pool.next_cycle()
    wait_until_equal(lambda: len(pool.ads("-negotiator")), 1)
    saved = pool.folder / "saved"
    saved.mkdir()
    shutil.chown(saved, "nobody")

    def as_nobody(*command: str | Path) -> str:
        env = {"CONDOR_CONFIG": str(pool.folder / "condor_config")}
        return subprocess.check_output(command, env=env, cwd=pool.folder, user="nobody", text=True)

    assert as_nobody(release.root / "bin/condor_status", "-negotiator")
    assert as_nobody(pool.program, "why")
    assert "The pool was not checked" not in as_nobody(pool.program, "check")
    assert json.loads(as_nobody(pool.program, "snapshot", "--json", saved))["policy_from"] == "negotiator"


@ours
def test_a_folder_from_htcondors_tools_has_their_release(pools: Pools, release: Release) -> None:
    pool = pools.create(release=release)
    site = {"CONDOR_CONFIG": str(pool.write("site", "UID_DOMAIN = site\n"))}
    pool.write("saved/condor_config", pool.run("condor_config_val", "-summary", env=site))
    pool.write("saved/slots.ads", 'Name = "one"\nState = "Unclaimed"\nRequirements = TARGET.DiskUsage < 9\n')
    pool.write("saved/jobs.ads", 'Owner = "ann"\nDiskUsage = 1\nRequirements = true\n')
    for env in ({}, NO_HTCONDOR, {"_CONDOR_BIN": f"{CURRENT.root}/bin"}, {"_CONDOR_BIN": f"{OLDER.root}/bin"}):
        assert len(simulated(pool, env)["matches"]) == (release == OLDER), env


@ours
def test_a_snapshot_that_names_no_release_has_25_14s_defaults(pools: Pools) -> None:
    pool = pools.create(release=OLDER)
    shutil.copytree(Path(__file__).parents[1] / "cases/snapshot-1", pool.folder / "saved")
    other = install(pool, "26.0.1", "s/^NEGOTIATOR_PRE_JOB_RANK = .*/NEGOTIATOR_PRE_JOB_RANK = Memory/")
    assert simulated(pool, {"_CONDOR_BIN": str(other)})["matches"] == simulated(pool, NO_HTCONDOR)["matches"]
    assert not pool.log("asked")


@ours
@pytest.mark.parametrize(
    ("version", "binds", "sums"),
    [
        ("23.10.29", "false", "15 5"),
        ("24.0.21", "false", "15 5"),
        ("24.0.22", "true", "15 5"),
        ("24.1.1", "false", "15 5"),
        ("24.12.22", "true", "15 5"),
        ("25.0.11", "false", "15 5"),
        ("25.0.12", "true", "15 5"),
        ("25.11.0", "false", "15 5"),
        ("25.11.1", "true", "15 5"),
        ("25.13.2", "true", "15 15"),
        ("26.0.1", "true", "15 15"),
    ],
)
def test_what_no_program_tells_goes_by_the_version(pools: Pools, version: str, binds: str, sums: str) -> None:
    pool = pools.create(LANGUAGE)
    env = {"_CONDOR_BIN": str(install(pool, version))}
    assert [shown(pool, knob, env) for knob in ("SEC_FS_ENFORCE_CHANNEL_BINDING", "SUMS")] == [binds, sums]


@ours
class TestFindingTheRelease:
    NEWER = "if version >= 26.0\nSERIES = newer\nendif\n"

    def test_bin_may_be_set_after_it_is_needed_and_commands_run_once(self, pools: Pools) -> None:
        pool = pools.create(self.NEWER + "include command : $(LOCAL_DIR)/count")
        pool.write("count", "#!/bin/sh\necho ran >>log/runs\n", 0o755)
        pool.configure(f"BIN = {install(pool, '26.0.1')}", "99-last")
        assert (shown(pool, "SERIES"), pool.log("runs")) == ("newer", "ran\n")

    def test_a_command_may_set_bin(self, pools: Pools) -> None:
        pool = pools.create(self.NEWER)
        pool.configure(f"include command : /bin/echo BIN = {install(pool, '26.0.1')}")
        assert shown(pool, "SERIES") == "newer"

    def test_the_path_is_searched_if_bin_has_no_programs(self, pools: Pools) -> None:
        pool = pools.create(self.NEWER + "RELEASE_DIR = /nonexistent")
        assert shown(pool, "SERIES", {"PATH": f"{install(pool, '26.0.1')}:/usr/bin:/bin"}) == "newer"

    def test_the_sites_settings_are_not_taken_for_defaults(self, pools: Pools) -> None:
        pool = pools.create()
        answer = pool.run(pool.program, "config", "--json", "QUERY_TIMEOUT", env={"_condor_QUERY_TIMEOUT": "7"})
        assert (json.loads(answer)["value"], json.loads(answer)["default"]) == ("7", "60")

    def test_without_htcondor_25_14_applies_and_a_broken_one_is_named(self, pools: Pools) -> None:
        pool = pools.create(release=OLDER)
        none = pool.try_run(pool.program, "config", "CONDOR_VERSION", env={"_CONDOR_BIN": "/nonexistent"})
        assert (none.stdout, none.stderr) == ("25.14.1\n", "")
        program = pool.write("broken/condor_config_val", "#!/bin/sh\nexit 3\n", 0o755)
        broken = pool.try_run(pool.program, "config", "CONDOR_VERSION", env={"_CONDOR_BIN": str(program.parent)})
        assert broken.stdout == "25.14.1\n"
        assert f"{program}: exit status: 3; the defaults of 25.14.1 apply" in broken.stderr

    def test_a_new_default_and_a_new_template_apply(self, pools: Pools) -> None:
        pool = pools.create("use FEATURE : New(7)")
        edits = "s/^QUERY_TIMEOUT = 60/NEGOTIATOR_CYCLE_DELAY = 3/;"
        edits += r"s/^Not defined: use FEATURE:NEW/use FEATURE:New is\nA = $(1)/"
        env = {"_CONDOR_BIN": str(install(pool, "26.0.1", edits)), "_CONDOR_NEGOTIATOR_CYCLE_DELAY": ""}
        answer = json.loads(pool.try_run(pool.program, "config", "--json", "NEGOTIATOR_CYCLE_DELAY", env=env).stdout)
        assert (answer["default"], shown(pool, "A", env), shown(pool, "QUERY_TIMEOUT", env)) == ("3", "7", "60")
        assert "FEATURE:New is not a template of HTCondor 25.14" in pool.try_run(pool.program, "config", "A").stderr

    @pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
    def test_root_runs_another_accounts_programs_as_that_account(self, pools: Pools) -> None:
        pool = pools.create()
        env = {"CONDOR_CONFIG": "ONLY_ENV", "PATH": "/usr/bin:/bin", "_CONDOR_BIN": str(install(pool, "26.0.1"))}
        assert subprocess.check_output([pool.program, "config", "CONDOR_VERSION"], env=env) == b"26.0.1\n"
        assert {line.split()[0] for line in pool.log("asked").splitlines()} == {ACCOUNT}


@ours
def test_a_running_daemon_follows_an_upgrade(pools: Pools) -> None:
    pool = pools.create("NEGOTIATOR_READ_CONFIG_BEFORE_CYCLE = true\nNEGOTIATOR_INTERVAL = 1", daemons=())
    other = install(pool, "25.0.13")
    pool.configure(f"NEGOTIATOR.BIN = {other}")
    pool.start()
    pool.wait_for_log(re.escape(f"Using the defaults of HTCondor 25.0.13 ({other})"))
    asked = pool.log("asked")
    pool.next_cycle()
    assert pool.log("asked") == asked

    def timeout() -> str:
        return pool.try_run("condor_config_val", "-negotiator", "NEGOTIATOR_TIMEOUT").stdout

    install(pool, "26.0.1", "s/^NEGOTIATOR_TIMEOUT = 30/NEGOTIATOR_TIMEOUT = 45/")
    wait_until_equal(timeout, "45\n")

    pool.write("other/condor_config_val", "#!/bin/sh\nexit 127\n", 0o755)
    pool.run("condor_reconfig", "-daemon", "NEGOTIATOR")
    pool.wait_for_log("cannot ask the installed HTCondor: .* the defaults of 26.0.1 apply")
    assert timeout() == "45\n"
    for knob in ("NEGOTIATOR_NUM_THREADS", "NEGOTIATOR_RESERVE_TIMEOUT", "ALLOW_PSLOT_PREEMPTION"):
        assert pool.run("condor_config_val", "-negotiator", knob).strip() == shown(pool, knob) != ""


@pytest.mark.slow
class TestTheToolsOf24:
    @pytest.fixture(scope="class")
    @classmethod
    def tools(cls) -> Path:
        return Path(subprocess.check_output([LAB / "get-lts-tools"], text=True).strip())

    def test_they_administer_the_daemon(self, pools: Pools, tools: Path, release: Release) -> None:
        settable = "use FEATURE : REMOTE_RUNTIME_CONFIG(LIC_LIMIT)\nNUM_CPUS = 1"
        pool = pools.start(f"{settable}\nSEC_DEFAULT_AUTHENTICATION_METHODS = FS", release=release)
        pool.environment["PATH"] = f"{tools}/bin:{tools}/sbin:/usr/bin:/bin"
        assert pool.run("condor_version").startswith("$CondorVersion: 24.0.")
        pool.submit("request_memory = 1", user="ann")
        pool.wait_for_running(1)
        wait_until_equal(lambda: len(pool.ads("-negotiator")), 1)

        def user(attribute: str) -> str:
            query = ["-negotiator", "-allusers", "-constraint", 'Name == "ann@localdomain"', "-af", attribute]
            return pool.run("condor_userprio", *query).strip()

        pool.run("condor_userprio", "-setfactor", "ann@localdomain", "50")
        pool.run("condor_userprio", "-setceiling", "ann@localdomain", "7")
        pool.run("condor_userprio", "-setfloor", "ann@localdomain", "2")
        assert [float(user(name)) for name in ("PriorityFactor", "Ceiling", "Floor")] == [50, 7, 2]
        wait_until_equal(lambda: "slot1" in pool.run("condor_userprio", "-getreslist", "ann@localdomain"), True)
        wait_until_equal(lambda: "ann@localdomain" in pool.run("condor_userprio", "-allusers", "-all"), True)
        pool.run("condor_userprio", "-resetall")

        assert "succeeded" in pool.run("condor_ping", "-type", "NEGOTIATOR", "ADMINISTRATOR")
        pool.run("condor_config_val", "-negotiator", "-rset", "LIC_LIMIT = 3")
        # The package has no condor_reconfig.
        pool.run(release.root / "sbin/condor_reconfig", "-daemon", "NEGOTIATOR")
        wait_until_equal(lambda: pool.try_run("condor_config_val", "-negotiator", "LIC_LIMIT").stdout, "3\n")
        assert "LIC_LIMIT = 3" in pool.run("condor_config_val", "-negotiator", "-dump", "LIC_").upper()

    @ours
    def test_they_give_their_defaults_and_language(self, pools: Pools, tools: Path) -> None:
        pool = pools.create(f"{LANGUAGE}\nRELEASE_DIR = {tools}")
        pool.environment["PATH"] = f"{tools}/bin:/usr/bin:/bin"
        assert_read_alike(pool, LANGUAGE_KNOBS + CHANGED_DEFAULTS)
        assert shown(pool, "SUMS") == "15 5"


@ours
@pytest.mark.slow
def test_every_template_of_the_release_is_read_as_it_reads_it(pools: Pools, release: Release) -> None:
    knobs = ["DAEMON_LIST", "ALLOW_WRITE", "ALLOW_ADMINISTRATOR", "PREEMPTION_REQUIREMENTS", "PREEMPT"]
    pool = pools.create("ALL = " + "|".join(f"$({knob})" for knob in knobs), release=release)
    for category in ("ROLE", "SECURITY", "POLICY", "FEATURE"):
        for name in pool.run("condor_config_val", "use", category).split()[3:]:
            first = "MINUTE" if name.endswith("_IF") else "1"  # these take the name of a knob
            pool.configure(f"use {category} : {name}({first}, 2, 3, 4, 5)")
            assert_read_alike(pool, ["ALL"])


def test_a_chain_of_comparisons_may_be_as_long_as_in_its_release(pools: Pools, release: Release) -> None:
    pool = pools.start("NUM_CPUS = 2\nuse FEATURE : StaticSlots", release=release, negotiator=False)
    for length in (300, 3000):
        chain = " && ".join(f'TARGET.Machine != "node{number}"' for number in range(length))
        pool.submit(f"request_memory = 1\nrequirements = {chain}")
    pool.wait_for_slots(2)
    pool.wait_for_idle(2)
    assert len(pool.one_cycle().slots) == (2 if release == OLDER else 1)
