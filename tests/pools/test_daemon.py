"""The negotiator as a process started by hand: options, signals, bad input, timing and logs."""

import os
import re
import signal
import socket
from collections.abc import Callable, Iterator

import pytest

from harness import Pool, Pools, Process, stock_is_under_test, wait_for, wait_until_equal

Start = Callable[..., Process]

FINISHED = "Finished Negotiation Cycle"
ON_REQUEST = "NEGOTIATOR_INTERVAL = 86400\nNEGOTIATOR_CYCLE_DELAY = 0\nNEGOTIATOR_MIN_INTERVAL = 0\n"
EAGER = "NEGOTIATOR_INTERVAL = 1\nNEGOTIATOR_CYCLE_DELAY = 0\nNEGOTIATOR_MIN_INTERVAL = 0\n"


@pytest.fixture(scope="module")
def pool(module_pools: Pools) -> Pool:
    return module_pools.start(daemons=["SCHEDD"], negotiator=False)


@pytest.fixture
def start(pool: Pool) -> Iterator[Start]:
    """Starts negotiators with this configuration and these arguments, and leaves no trace of them."""
    started: list[Process] = []

    def start(config: str = "", *arguments: str) -> Process:
        pool.configure(config)
        started.append(pool.spawn_negotiator(*arguments))
        return started[-1]

    yield start
    pool.configure("")
    for process in started:
        process.stop(signal.SIGQUIT)
    for path in [*pool.folder.glob("log/NegotiatorLog*"), *pool.folder.glob("spool/Accountantnew.log")]:
        path.unlink()
    wait_until_equal(lambda: pool.ads("-negotiator"), [])


def published(pool: Pool, attribute: str) -> object:
    ads = pool.ads("-negotiator")
    return ads[0].get(attribute) if ads else None


def reconfigure(pool: Pool, negotiator: Process, config: str) -> None:
    pool.configure(config)
    os.kill(negotiator.pid, signal.SIGHUP)


@pytest.mark.parametrize(("number", "word"), [(signal.SIGTERM, "graceful"), (signal.SIGQUIT, "fast")])
def test_a_signal_ends_it_without_leftovers(pool: Pool, start: Start, number: signal.Signals, word: str) -> None:
    pid_file, address_file = pool.folder / "run/negotiator.pid", pool.folder / "log/.negotiator_address"
    negotiator = start(f"NEGOTIATOR_ADDRESS_FILE = {address_file}", "-pidfile", str(pid_file))
    address = wait_for("its ad", lambda: published(pool, "MyAddress"))
    assert pid_file.read_text() == f"{negotiator.pid}\n"
    assert re.fullmatch(
        re.escape(str(address)) + r"\n\$CondorVersion: .*\$\n\$CondorPlatform: .*\$\n", address_file.read_text()
    )

    assert negotiator.stop(number) == 0

    assert re.search(f"Got {number.name}. +Performing {word} shutdown", pool.log())
    assert pool.log().endswith(f"pid {negotiator.pid} EXITING WITH STATUS 0\n")
    assert not pid_file.exists()
    assert not address_file.exists()
    wait_until_equal(lambda: pool.ads("-negotiator"), [])


def test_the_banner_says_what_runs_and_with_which_settings(pool: Pool, start: Start) -> None:
    negotiator = start("NEGOTIATOR_INTERVAL = 77\nPREEMPTION_RANK =")
    pool.wait_for_log(FINISHED)
    lines = [line.split(" ", 2)[-1] for line in pool.log().splitlines()]
    for expected in (
        "** condor_negotiator (CONDOR_NEGOTIATOR) STARTING UP",
        f"** {pool.program}",
        f"Using config source: {pool.folder}/condor_config",
        f"   {pool.folder}/config.d/50-more",
        "NEGOTIATOR_INTERVAL = 77 sec",
        "PREEMPTION_RANK = None",
    ):
        assert expected in lines
    assert f"** PID = {negotiator.pid} " in pool.log()


def test_a_good_reconfiguration_is_taken_and_a_bad_one_is_not(pool: Pool, start: Start) -> None:
    def painted(colour: str) -> str:
        return f'NEGOTIATOR_ATTRS = Colour\nColour = "{colour}"\n'

    negotiator = start(painted("red"))
    wait_until_equal(lambda: published(pool, "Colour"), "red")
    reconfigure(pool, negotiator, painted("green"))
    wait_until_equal(lambda: published(pool, "Colour"), "green")

    for mistake, cause in [("what is this", ""), ("PREEMPTION_RANK = 1 +", "PREEMPTION_RANK")]:
        since = len(pool.log())
        reconfigure(pool, negotiator, painted("blue") + mistake)
        complaint = pool.wait_for_log("ERROR.*previous configuration stays in force.*", since=since)[0]
        assert re.search(r"50-more, line 3", complaint)
        assert cause in complaint
        pool.configure("")  # for the tools
        pool.next_cycle()
        assert pool.run("condor_config_val", "-negotiator", "Colour") == '"green"\n'


def test_files_can_be_reread_before_each_cycle(pool: Pool, start: Start) -> None:
    start(EAGER + "NEGOTIATOR_READ_CONFIG_BEFORE_CYCLE = true\nLIC_LIMIT = 1")
    wait_for("its ad", lambda: published(pool, "Name"))
    pool.configure(EAGER + "NEGOTIATOR_READ_CONFIG_BEFORE_CYCLE = true\nLIC_LIMIT = 2")
    wait_until_equal(lambda: pool.run("condor_config_val", "-negotiator", "LIC_LIMIT"), "2\n")


@pytest.mark.skipif(stock_is_under_test(), reason="stock keeps its groups until a reconfiguration")
def test_fair_share_takes_the_files_that_are_reread(pool: Pool, start: Start) -> None:
    rereading = EAGER + "NEGOTIATOR_READ_CONFIG_BEFORE_CYCLE = true\n"
    start(rereading)
    pool.next_cycle()
    pool.configure(rereading + "GROUP_NAMES = late\nGROUP_QUOTA_late = 3\nGROUP_PRIO_FACTOR_late = 77")
    pool.wait_for_log(r"late +\d+ +3 +Y")


@pytest.mark.parametrize(
    ("mistake", "status", "cause"),
    [
        ("what is this", 1, ""),
        ("NEGOTIATOR_INTERVAL = soon", 4, "NEGOTIATOR_INTERVAL"),
        ("NEGOTIATOR_PRE_JOB_RANK = (Memory", 4, "NEGOTIATOR_PRE_JOB_RANK"),
    ],
)
def test_a_bad_configuration_stops_it(pool: Pool, start: Start, mistake: str, status: int, cause: str) -> None:
    negotiator = start(f"A = 1\n{mistake}")
    assert negotiator.wait() == status
    assert "50-more, line 2" in negotiator.output()
    assert cause in negotiator.output()
    # condor_master mails the end of the log, and gives the daemon no terminal.
    assert status == 1 or "50-more, line 2" in pool.log()


def test_a_log_that_cannot_be_written_stops_it(start: Start) -> None:
    negotiator = start("NEGOTIATOR_LOG = $(LOG)/missing/NegotiatorLog")
    assert negotiator.wait() == 44
    assert "missing/NegotiatorLog" in negotiator.output()


def test_an_unknown_option_stops_it(start: Start) -> None:
    negotiator = start("", "-x")
    assert negotiator.wait() == 1
    assert "-x" in negotiator.output()


def test_one_cycle_on_the_terminal(pool: Pool, start: Start) -> None:
    negotiator = start("", "-t", "-z")
    assert negotiator.wait() == 1
    assert negotiator.output().count(FINISHED) == 1
    assert pool.log() == ""


def test_in_the_background_and_stopped_by_its_pid_file(pool: Pool, start: Start) -> None:
    pid_file = pool.folder / "run/background.pid"
    assert start("", "-b", "-r", "3", "-pidfile", str(pid_file), "-a", "second", "-n", "other").wait() == 0
    try:
        wait_until_equal(lambda: published(pool, "Name"), "other@localhost")
        pool.wait_for_log(FINISHED, "NegotiatorLog.second")
    finally:
        pool.run(pool.program, "-k", pid_file)
    assert pool.log("NegotiatorLog.second").endswith("EXITING WITH STATUS 0\n")


@pytest.mark.parametrize("knob", ["DAEMON_SHUTDOWN", "DAEMON_SHUTDOWN_FAST"])
def test_it_shuts_itself_down(pool: Pool, start: Start, knob: str) -> None:
    config = f"{EAGER}NEGOTIATOR_UPDATE_AFTER_CYCLE = true\nNEGOTIATOR.{knob} = LastNegotiationCycleTime1 > 0"
    assert start(config).wait() == 99
    assert len(pool.cycles()) >= 2
    assert f"The {knob.title().replace('_', '')} expression" in pool.log()


def test_a_schedd_with_a_new_job_starts_a_cycle(pool: Pool, start: Start) -> None:
    start(ON_REQUEST)
    wait_for("its ad", lambda: published(pool, "Name"))
    pool.wait_for_log(FINISHED)
    pool.submit()
    # The schedd's request can overtake its ad, and is then repeated.
    wait_for("another cycle", lambda: pool.run("condor_reschedule") and "1 submitter" in pool.log())
    pool.remove_jobs()


def test_commands_and_signals_are_served_during_a_cycle(pool: Pool, start: Start) -> None:
    negotiator = start("INSERT_NEGOTIATOR_CYCLE_TEST_DURATION = 600")
    pool.wait_for_log("begin sleep")
    wait_for("its ad", lambda: published(pool, "Name"))
    pool.run("condor_userprio", "-setfactor", "ann@localdomain", "7")
    assert "ann@localdomain" in pool.run("condor_userprio", "-negotiator", "-allusers")
    reconfigure(pool, negotiator, "NEGOTIATOR_ATTRS = Answer\nAnswer = 42")
    wait_until_equal(lambda: published(pool, "Answer"), 42)
    assert FINISHED not in pool.log()
    assert negotiator.stop() == 0


def test_a_collector_that_never_answers_delays_no_other(pool: Pool, start: Start) -> None:
    with socket.create_server(("127.0.0.1", 0)) as silent:
        collectors = f"127.0.0.1:{silent.getsockname()[1]}, 127.0.0.1:{pool.port}"
        negotiator = start(f"NEGOTIATOR.COLLECTOR_HOST = {collectors}\nQUERY_TIMEOUT = 600")
        wait_for("its ad", lambda: published(pool, "Name"))
        pool.wait_for_log(FINISHED)
        assert negotiator.stop() == 0


def test_an_unreachable_collector_is_tried_again(pools: Pools) -> None:
    pool = pools.create(f"{EAGER}NEGOTIATOR.USE_SHARED_PORT = false\nDAEMON_LIST = MASTER COLLECTOR")
    pool.spawn_negotiator()
    wait_for("two attempts", lambda: pool.log().count("Aborting negotiation cycle") >= 2)
    assert "Couldn't fetch ads" in pool.log()
    assert pool.log().count("will keep trying") == 1

    pool.start()

    pool.wait_for_log(FINISHED)
    wait_for("its ad", lambda: published(pool, "Name"))


def test_logs_are_rotated(pool: Pool, start: Start) -> None:
    start(EAGER + "MAX_NEGOTIATOR_LOG = 3 Kb")
    pool.wait_for_log('Saving log file to ".*/NegotiatorLog.old"', "NegotiatorLog.old")
    pool.wait_for_log("Now in new log file")


def test_debug_levels_follow_a_reconfiguration(pool: Pool, start: Start) -> None:
    negotiator = start(EAGER + "NEGOTIATOR_DEBUG = D_CAT")
    pool.wait_for_log(rf"^\S+ \S+ \(D_ALWAYS\) -+ {FINISHED}")
    assert "(D_ALWAYS:2)" not in pool.log()
    reconfigure(pool, negotiator, EAGER + "NEGOTIATOR_DEBUG = D_CAT D_PID D_SUB_SECOND D_FULLDEBUG")
    pool.wait_for_log(rf"^\S+ \S+\.\d\d\d \(pid:{negotiator.pid}\) \(D_ALWAYS:2\) ")


def test_two_daemons_refuse_to_share_the_accountant_file(pool: Pool, start: Start) -> None:
    first = start()
    pool.wait_for_log(FINISHED)
    second = start("", "-local-name", "OTHER", "-t")
    assert second.wait() == 4
    assert "Accountantnew.log" in second.output()
    pool.next_cycle()
    assert first.stop() == 0
