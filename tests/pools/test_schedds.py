"""What schedds ask of a negotiator, and what they learn from it."""

import re

from harness import Pools, Release, wait_for
from layouts import SECOND_SCHEDD, static_slots

JOB = "request_memory = 1\n"


def test_limited_jobs_start_one_a_cycle_on_a_plain_partitionable_slot(pools: Pools, release: Release) -> None:
    """The schedd does not use a slot's leftovers for jobs under a concurrency limit."""
    pool = pools.start("NUM_CPUS = 8\nLIC_LIMIT = 2", release=release, negotiator=False)
    pool.submit(JOB + "concurrency_limits = lic", 8)
    pool.wait_for_slots(1)
    for running, reason in enumerate(["no match found", "concurrency limit lic reached"]):
        pool.wait_for_idle(8 - running)
        cycle = pool.one_cycle()
        assert (cycle.slots, cycle.reasons) == (["slot1"], [reason])
        pool.wait_for_slots(running + 1, 'Activity == "Busy"')
        pool.wait_for_slots(1, f"NumDynamicSlots == {running + 1}")
    pool.wait_for_running(2)


def test_condor_q_shows_why_a_job_was_rejected(pools: Pools, release: Release) -> None:
    pool = pools.start("LIC_LIMIT = 0", release=release)
    cluster = pool.submit(JOB + "concurrency_limits = lic")
    wait_for("a rejection", lambda: pool.jobs("LastRejMatchReason =!= undefined"))
    analysis = pool.run("condor_q", "-better-analyze", f"{cluster}.0")
    assert "Reason for last match failure: concurrency limit lic reached" in analysis


def test_only_jobs_within_the_job_constraint_are_matched(pools: Pools) -> None:
    pool = pools.start(static_slots(3), negotiator=False)
    pool.submit(JOB + '+Project = "other"')
    wanted = pool.submit(JOB + '+Project = "wanted"')
    pool.submit(JOB)
    pool.wait_for_slots(3)
    pool.wait_for_idle(3)
    cycle = pool.one_cycle('NEGOTIATOR_JOB_CONSTRAINT = Project == "wanted"')
    assert ([match.job for match in cycle.matches], cycle.rejections) == ([f"{wanted}.0"], [])
    pool.wait_for_running(1, f"ClusterId == {wanted}")


def test_global_job_priorities_order_jobs_across_two_schedds(pools: Pools) -> None:
    config = SECOND_SCHEDD + "USE_GLOBAL_JOB_PRIOS = true\nTWO.SCHEDD_CLUSTER_INITIAL_VALUE = 100\n"
    pool = pools.create(config + static_slots(3), daemons=["SCHEDD", "SCHEDD_TWO", "STARTD"])
    pool.run("mkdir", "spool-two")
    pool.start(negotiator=False)
    wait_for("both schedds", lambda: len(pool.ads("-schedd")) == 2)
    clusters = {
        priority: pool.submit(JOB + f"priority = {priority}", 1, None, *schedd)
        for priority, schedd in [(1, []), (2, ["-name", "two@"]), (3, []), (4, ["-name", "two@"])]
    }
    pool.wait_for_slots(3)
    pool.wait_for_idle(4)
    assert [match.job for match in pool.one_cycle().matches] == [f"{clusters[priority]}.0" for priority in (4, 3, 2)]


def test_a_job_rejected_at_home_flocks_to_another_pool(pools: Pools) -> None:
    away = pools.start(static_slots(1), daemons=["STARTD"])
    home = pools.start(static_slots(1) + f"START = TARGET.Welcome\nFLOCK_TO = 127.0.0.1:{away.port}")
    cluster = home.submit(JOB)
    home.wait_for_running(1)
    away.wait_for_slots(1, 'Activity == "Busy"')
    away.wait_for_log(rf"Matched {cluster}\.0 ")
    assert re.search(rf"Rejected {cluster}\.0 .*: no match found", home.log())


def test_a_parallel_job_gets_its_slots_through_the_dedicated_scheduler(pools: Pools) -> None:
    config = """
    SCHEDD_NAME = ap@
    DedicatedScheduler = "DedicatedScheduler@ap@"
    STARTD_ATTRS = DedicatedScheduler
    RANK = Scheduler =?= $(DedicatedScheduler)
    """
    pool = pools.start(config + static_slots(2))
    pool.wait_for_slots(2)
    pool.submit(JOB + "universe = parallel\nmachine_count = 2")
    pool.wait_for_running(1)
    pool.wait_for_slots(2, 'Activity == "Busy"')
    matches = [match for cycle in pool.cycles() for match in cycle.matches]
    assert {match.submitter.partition("@")[0] for match in matches} == {"DedicatedScheduler"}


def test_no_claim_id_reaches_a_log_or_a_public_ad(pools: Pools) -> None:
    config = "NEGOTIATOR_DEBUG = D_ALL:2\nNEGOTIATOR_INFORM_STARTD = true\nSTARTD_SHOULD_WRITE_CLAIM_ID_FILE = true"
    pool = pools.start(static_slots(2) + config, negotiator=False)
    pool.submit(JOB, 3)
    pool.wait_for_slots(2)
    pool.wait_for_idle(3)
    secrets = [pool.log(f".startd_claim_id.slot{number}").strip().rpartition("]")[2] for number in (1, 2)]
    assert all(re.fullmatch("[0-9a-f]{32,}", secret) for secret in secrets)

    assert len(pool.one_cycle().matches) == 2
    pool.wait_for_slots(2, 'Activity == "Busy"')
    pool.one_cycle()
    published = pool.run("condor_status", "-any", "-long")
    pool.stop_negotiator()
    accounts = (pool.folder / "spool" / "Accountantnew.log").read_text()
    for text in (pool.log(), pool.log("MatchLog"), accounts, published):
        assert "slot1@localhost" in text
        assert not [secret for secret in secrets if secret in text]
        assert not re.search(r"#\[[^]]*\][0-9a-f]{32}", text)
