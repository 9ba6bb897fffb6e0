"""`negotiator why` on a real pool with simulated GPUs and nested groups."""

from harness import Pools, Release, wait_for
from test_refused_claims import GPU_JOB, REFUSED_JOB, TWO_GPUS
from test_why import JOB, why

CONFIG = """
NUM_CPUS = 8
GROUP_NAMES = lab, lab.bio, art
GROUP_QUOTA_lab = 6
GROUP_QUOTA_lab.bio = 6
GROUP_QUOTA_art = 2
"""
BIO = JOB + "accounting_group = lab.bio\n"
ART = JOB + "accounting_group = art\n"


def test_each_idle_job_is_told_its_causes(pools: Pools, release: Release) -> None:
    pool = pools.start(TWO_GPUS + CONFIG, release=release)
    pool.submit(ART + GPU_JOB, 2, "ann")
    pool.wait_for_running(2)
    pool.wait_for_slots(1, "PartitionableSlot && GPUs == 0")
    expected = [
        (BIO + GPU_JOB + "gpus_minimum_capability = 7.0", ["busy"], "1 GPU meeting its RequireGPUs, and slot1@"),
        (ART + GPU_JOB, ["group_quota", "busy"], "art has reached its quota: it holds 2, and may hold 2"),
        (
            BIO + GPU_JOB + "gpus_minimum_capability = 9.0",
            ["never_fits"],
            "Capability of 9, and the most on offer is 8",
        ),
        (BIO + "request_gpus = 3", ["never_fits"], "it asks for 3 GPUs, and the most on offer is 2."),
        (BIO + REFUSED_JOB, ["never_fits"], "no device defines GPUs_Capability"),
        (BIO + "cron_minute = 0\ncron_hour = 0\ncron_day_of_month = 29\ncron_month = 2", ["not_yet"], "deferred until"),
        (BIO + "deferral_time = 1000", ["never_fits"], "waiting will not make true"),
        (JOB + "universe = parallel\nmachine_count = 2", ["parallel"], "no slot has DedicatedScheduler"),
    ]
    jobs = [f"{pool.submit(description, user='ann')}.0" for description, _, _ in expected]

    for job, (_, kinds, words) in zip(jobs, expected):

        def is_right(job: str = job, kinds: list[str] = kinds, words: str = words) -> bool:
            answer = why(pool, job)
            found = [cause["kind"] for cause in [answer["cause"], *answer["further_causes"]]]
            return found == kinds and words in answer["sentence"]

        wait_for(f"job {job} to be told {kinds}: {words}", is_right)
    assert ["OpSys" in pool.run(pool.program, "why", *flags, jobs[2]) for flags in ([], ["--verbose"])] == [False, True]


def test_a_good_job_behind_twenty_that_never_match(pools: Pools) -> None:
    pool = pools.start("NUM_CPUS = 2", negotiator=False)
    bad = pool.submit(JOB + "request_cpus = 99", 25)
    good = pool.submit(JOB)
    pool.wait_for_idle(26)
    pool.start_negotiator()
    wait_for("the negotiator", lambda: pool.ads("-negotiator"))
    pool.next_cycle()
    expected = {"kind": "behind_others", "offered": 20, "idle": 26, "rejected": 20, "example": f"{bad}.0"}
    wait_for("why to name the jobs ahead", lambda: why(pool, f"{good}.0")["cause"] == expected)
    assert [(each["cause"], each["jobs"]) for each in why(pool)["idle"]] == [("never_fits", 20), ("behind_others", 6)]
