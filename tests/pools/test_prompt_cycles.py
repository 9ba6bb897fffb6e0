"""Prompt cycles: they run while jobs wait, and leave no trace if nothing happens."""

import re

from harness import REPOSITORY, Pool, Pools, Release, wait_for

LOW_LATENCY = (REPOSITORY / "config" / "low-latency.conf").read_text()
ACCOUNTING = ("-any", "-constraint", 'MyType == "Accounting"')
ONLY_EXTRA_CYCLES = """
NEGOTIATOR_INTERVAL = 86400
NEGOTIATOR_CYCLE_DELAY =
NEGOTIATOR_MIN_INTERVAL =
SCHEDD_SEND_RESCHEDULE = false
"""


def traces(pool: Pool) -> tuple[object, ...]:
    sequences = [ad["UpdateSequenceNumber"] for ad in (*pool.ads("-negotiator"), *pool.ads(*ACCOUNTING))]
    return pool.log(), pool.log("MatchLog"), (pool.folder / "spool/Accountantnew.log").read_text(), sequences


def cycles_at_the_schedd(pool: Pool) -> int:
    return pool.log("SchedLog").count("Finished negotiating for stuck")


def wait_for_cycles(pool: Pool, number: int) -> None:
    first = cycles_at_the_schedd(pool)
    wait_for(f"{number} cycles", lambda: cycles_at_the_schedd(pool) > first + number)


def stays_quiet_for_five_cycles(pool: Pool) -> bool:
    before = traces(pool)
    wait_for_cycles(pool, 5)
    return traces(pool) == before


def start_with_a_stuck_job(pools: Pools, config: str) -> Pool:
    pool = pools.start(LOW_LATENCY + config, negotiator=False)
    pool.submit("requirements = false", user="stuck")
    pool.wait_for_idle(1)
    pool.start_negotiator()
    return pool


def test_while_a_job_waits_cycles_run_unasked_and_only_changes_leave_a_trace(pools: Pools) -> None:
    config = "NEGOTIATOR_DEBUG = D_MATCH\nNUM_CPUS = 2\nNEGOTIATOR_UPDATE_AFTER_CYCLE = true\n"
    pool = start_with_a_stuck_job(pools, ONLY_EXTRA_CYCLES + config)
    pool.submit(user="ann")
    pool.wait_for_running(1)
    pool.wait_for_log("Rejected 1.0 ", "MatchLog")
    wait_for("silence", lambda: stays_quiet_for_five_cycles(pool))

    pool.run("condor_userprio", "-setfactor", "ann@localdomain", "7")
    wait_for("the new factor", lambda: [ad for ad in pool.ads(*ACCOUNTING) if round(ad["PriorityFactor"]) == 7])
    pool.submit(user="bob")
    pool.wait_for_running(2)
    matched = {match.submitter for cycle in pool.cycles() for match in cycle.matches}
    assert matched == {"ann@localdomain", "bob@localdomain"}


def test_one_cycle_in_each_interval_is_logged_unless_the_quiet_interval_is_longer(pools: Pools) -> None:
    pool = start_with_a_stuck_job(pools, ONLY_EXTRA_CYCLES + "NEGOTIATOR_INTERVAL = 2\nNUM_CPUS = 1\n")
    pool.wait_for_slots(1)
    for _ in range(3):
        assert not pool.next_cycle().matches
    pool.configure("NEGOTIATOR_QUIET_INTERVAL = 3600")
    pool.run("condor_reconfig", "-negotiator")
    wait_for("silence", lambda: stays_quiet_for_five_cycles(pool))


def test_the_slots_of_an_unchanged_pool_are_not_asked_for(pools: Pools, release: Release) -> None:
    config = "COLLECTOR_DEBUG = D_FULLDEBUG\nUPDATE_INTERVAL = 3600\nNUM_CPUS = 1\n"
    pool = pools.start(ONLY_EXTRA_CYCLES + config, release=release, negotiator=False)
    pool.submit("requirements = TARGET.Wanted =?= true", user="stuck")
    pool.wait_for_idle(1)
    pool.wait_for_slots(1)
    pool.start_negotiator()

    def two_cycles_ask_only_for_submitters() -> bool:
        since = len(pool.log("CollectorLog"))
        wait_for_cycles(pool, 2)
        return not re.search(r"QUERY_MULTIPLE.*Machine|type=Machine", pool.log("CollectorLog")[since:])

    pool.wait_for_log(r"QUERY_MULTIPLE.*Machine|type=Machine", "CollectorLog")
    wait_for("cheap cycles", two_cycles_ask_only_for_submitters)
    pool.configure("Wanted = true\nSTARTD_ATTRS = Wanted")
    pool.run("condor_reconfig", "-startd")
    pool.wait_for_running(1)
