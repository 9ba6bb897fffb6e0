"""The negotiator under condor_master, and the commands that every daemon serves."""

import json
import os
import re
import signal
import time
from pathlib import Path

import pytest

from harness import REPOSITORY, Ad, Pool, Pools, Release, wait_for, wait_until_equal

STATISTICS = """
    Time End Duration Period Phase1Duration Phase2Duration Phase3Duration Phase4Duration PrefetchDuration
    CpuTime Phase1CpuTime Phase2CpuTime Phase3CpuTime Phase4CpuTime PrefetchCpuTime TotalSlots TrimmedSlots
    CandidateSlots NumSchedulers ActiveSubmitterCount NumIdleJobs NumJobsConsidered Matches Rejections MatchRate
    MatchRateSustained Pies PieSpins SlotShareIter SubmittersFailed SubmittersOutOfTime SubmittersShareLimit
    ScheddsOutOfTime
"""


def negotiator_ad(pool: Pool, constraint: str = "true") -> Ad:
    return wait_for("the Negotiator ad", lambda: pool.ads("-negotiator", "-constraint", constraint))[0]


def has_ended(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


class TestCommands:
    @pytest.fixture(scope="class")
    @classmethod
    def pool(cls, class_pools: Pools) -> Pool:
        config = """
            Greeting = hello $(Whom)
            NEGOTIATOR.Whom = world
            NEGOTIATOR.NOT_RESPONDING_TIMEOUT = 60
            MASTER_DEBUG = D_DAEMONCORE
            ENABLE_RUNTIME_CONFIG = true
            SETTABLE_ATTRS_ADMINISTRATOR = *_LIMIT
            EMPTY_LOG = $(LOG)/Empty
        """
        pool = class_pools.start(config, daemons=[])
        negotiator_ad(pool)
        return pool

    def test_keep_alives_reach_the_master(self, pool: Pool) -> None:
        alive = f"received childalive, pid={pool.negotiator_pid()},"
        wait_for("several keep-alives", lambda: pool.log("MasterLog").count(alive) >= 3)

    def test_ping(self, pool: Pool) -> None:
        answer = pool.run("condor_ping", "-type", "NEGOTIATOR", "READ", "ADMINISTRATOR")
        assert len(re.findall("succeeded", answer)) == 2

    def test_config_val(self, pool: Pool) -> None:
        assert pool.run("condor_config_val", "-negotiator", "greeting") == "hello world\n"
        assert pool.run("condor_config_val", "-negotiator", "NoSuchKnob") == "Not defined\n"
        verbose = pool.run("condor_config_val", "-negotiator", "-verbose", "Whom", "Greeting", "NEGOTIATOR_INTERVAL")
        assert "NEGOTIATOR.WHOM = world" in verbose
        assert re.search(r"at: .*/20-test, line 1\n.*raw: GREETING = hello \$\(Whom\)", verbose)
        assert re.search(r"NEGOTIATOR_INTERVAL = 2\n.*\n.*\n # default: 60", verbose)
        dump = pool.run("condor_config_val", "-negotiator", "-dump", "greeti")
        assert [line.upper() for line in dump.splitlines() if line and line[0] != "#"] == ["GREETING = HELLO $(WHOM)"]

    def test_only_settable_knobs_are_set_at_run_time(self, pool: Pool) -> None:
        def value(knob: str) -> str:
            return pool.try_run("condor_config_val", "-negotiator", knob).stdout

        assert pool.try_run("condor_config_val", "-negotiator", "-rset", "Greeting = bye").returncode != 0
        pool.run("condor_config_val", "-negotiator", "-rset", "LIC_LIMIT = 3")
        pool.run("condor_reconfig", "-negotiator")
        wait_until_equal(lambda: value("LIC_LIMIT"), "3\n")
        assert value("Greeting") == "hello world\n"
        pool.run("condor_config_val", "-negotiator", "-runset", "LIC_LIMIT")
        pool.run("condor_reconfig", "-negotiator")
        wait_until_equal(lambda: value("LIC_LIMIT"), "Not defined\n")

    def test_fetchlog(self, pool: Pool) -> None:
        fetch = ("condor_fetchlog", "-negotiator", negotiator_ad(pool)["MyAddress"])
        assert pool.log()[:500] in pool.run(*fetch, "NEGOTIATOR")
        large = "".join(f"line {number}\n" for number in range(70_000))
        pool.write("log/NegotiatorLog.large", large)
        assert pool.run(*fetch, "NEGOTIATOR.large") == large
        pool.write("log/Empty", "")
        assert pool.run(*fetch, "EMPTY") == ""
        (pool.folder / "log/NegotiatorLog.d").mkdir()
        for name in ("NOTHING", "NEGOTIATOR.missing", "NEGOTIATOR.d", "NEGOTIATOR.d/../../condor_config"):
            refused = pool.try_run(*fetch, name)
            assert (refused.returncode != 0, refused.stdout) == (True, ""), name

    def test_a_direct_query_gives_no_capability(self, pool: Pool) -> None:
        direct = ("condor_status", "-negotiator", "-direct", negotiator_ad(pool)["MyAddress"], "-json")
        ad = wait_for(
            "statistics", lambda: [a for a in json.loads(pool.run(*direct)) if "LastNegotiationCycleEnd0" in a]
        )
        assert not [name for name in ad[0] if name.lower().startswith("_condor_priv")]

    def test_reconfig_through_the_master(self, pool: Pool) -> None:
        pool.configure("NEGOTIATOR_ATTRS = Answer\nAnswer = 6 * 7")
        pool.run("condor_reconfig")
        negotiator_ad(pool, "Answer == 42")
        assert "Got SIGHUP.  Re-reading config files." in pool.log()

    def test_off_on_and_restart(self, pool: Pool) -> None:
        first = pool.negotiator_pid()
        pool.stop_negotiator()
        assert f"The NEGOTIATOR (pid {first}) exited with status 0" in pool.log("MasterLog")
        wait_until_equal(lambda: pool.ads("-negotiator"), [])
        pool.start_negotiator()
        negotiator_ad(pool)
        second = pool.negotiator_pid()
        pool.run("condor_restart", "-negotiator")
        wait_for("a third process", lambda: pool.negotiator_pid() not in (None, second))
        pool.next_cycle()

    @pytest.mark.slow
    def test_it_ends_when_its_master_is_killed(self, pool: Pool) -> None:
        negotiator = wait_for("the negotiator", pool.negotiator_pid)
        children = [int(pid) for pid in re.findall(r"pid and pgroup = (\d+)", pool.log("MasterLog"))]
        others = [pid for pid in children if pid != negotiator and not has_ended(pid)]
        assert pool.master
        pool.master.stop(signal.SIGKILL)
        try:
            wait_for("the negotiator to end", lambda: has_ended(negotiator))
        finally:
            for pid in (pid for pid in (*others, negotiator) if not has_ended(pid)):
                os.kill(pid, signal.SIGKILL)
        assert "went away; shutting down fast" in pool.log()


def test_the_ad_is_like_stocks(pools: Pools) -> None:
    """The same pool, in which nothing can start, gives the same attributes and the same counts."""
    pool = pools.start("NUM_CPUS = 1\nNEGOTIATOR_UPDATE_AFTER_CYCLE = true", negotiator=False)
    pool.submit("requirements = false", 3)
    pool.wait_for_slots(1)
    pool.wait_for_idle(3)
    ads = []
    for program in (pool.release.stock, pool.program):
        began = int(time.time())
        process = pool.spawn(program, "-f", env={"_CONDOR_SEC_USE_FAMILY_SESSION": "false"})
        ads.append(negotiator_ad(pool, f"LastNegotiationCycleTime0 >= {began}"))
        assert process.stop() == 0
        wait_until_equal(lambda: pool.ads("-negotiator"), [])

    theirs, ours = ({name: value for name, value in ad.items() if not re.search("Cycle.*[12]$", name)} for ad in ads)
    assert {f"LastNegotiationCycle{name}0" for name in STATISTICS.split()} <= ours.keys()
    assert {name: type(value) for name, value in theirs.items()}.items() <= {
        n: type(v) for n, v in ours.items()
    }.items()
    varying = "Time|End|Duration|Period|Addr|Monitor|Duty|Condor|Update|Heard"
    assert {name: ours[name] for name in theirs if not re.search(varying, name)}.items() <= theirs.items()
    assert ours["LastNegotiationCycleRejections0"] == 1


@pytest.mark.slow
def test_without_shared_port(pools: Pools, release: Release) -> None:
    pool = pools.start("USE_SHARED_PORT = false\nNUM_CPUS = 1\nNEGOTIATOR_INTERVAL = 86400", release=release)
    assert "noUDP" in negotiator_ad(pool)["MyAddress"]
    pool.wait_for_slots(1)
    pool.submit()
    wait_for("the job", lambda: pool.run("condor_reschedule") and pool.jobs("JobStatus == 2"))


@pytest.mark.parametrize("shared_port", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_personal_pool_whose_collector_chooses_its_port(pools: Pools, shared_port: bool) -> None:
    pool = pools.start(f"COLLECTOR_HOST = 127.0.0.1:0\nUSE_SHARED_PORT = {shared_port}", daemons=[])
    negotiator_ad(pool)
    pool.next_cycle()


@pytest.mark.slow
def test_an_unreachable_schedd_is_tried_again(pools: Pools) -> None:
    pool = pools.start("NUM_CPUS = 1\nNEGOTIATOR_TIMEOUT = 2\nNEGOTIATOR_UPDATE_AFTER_CYCLE = true", negotiator=False)
    pool.submit()
    pool.wait_for_idle(1)
    schedd = int(re.findall(r'condor_schedd", pid and pgroup = (\d+)', pool.log("MasterLog"))[-1])
    os.kill(schedd, signal.SIGSTOP)
    pool.start_negotiator()
    negotiator_ad(pool, 'regexp("@", LastNegotiationCycleSubmittersFailed0)')
    os.kill(schedd, signal.SIGCONT)
    pool.wait_for_running(1)


@pytest.mark.slow
def test_a_restarted_collector_learns_of_it_again(pools: Pools) -> None:
    pool = pools.start(daemons=[])
    negotiator_ad(pool)
    since = len(pool.log("CollectorLog"))
    pool.run("condor_restart", "-collector")
    pool.wait_for_log("STARTING UP", "CollectorLog", since)
    wait_for("its ad", lambda: pool.try_run("condor_status", "-negotiator", "-af", "Name").stdout)


def as_condor_who_sees_it(pool: Pool) -> list[str]:
    """Whether the negotiator is alive, and its process id."""
    rows = [line.split() for line in pool.run("condor_who", "-daemons", "-log", pool.folder / "log").splitlines()]
    return next(row[1:3] for row in rows if row[:1] == ["Negotiator"])


def test_condor_who_knows_it_by_the_path_of_the_packaged_switch(pools: Pools, release: Release) -> None:
    """Under another name, it takes the exit of an earlier negotiator in MasterLog for the latest news."""
    (path,) = re.findall(r"^#NEGOTIATOR = /(.*)", (REPOSITORY / "config/90-negotiator.conf").read_text(), re.M)
    pool = pools.create(f"NEGOTIATOR = $(LOCAL_DIR)/{path}", release=release, daemons=[])
    (pool.folder / path).parent.mkdir(parents=True)
    (pool.folder / path).symlink_to(pool.program)
    pool.start(negotiator=False)
    for _ in range(2):
        pool.one_cycle()
    assert as_condor_who_sees_it(pool) == ["yes", str(pool.negotiator_pid())]
