"""The opt-in policies for sleeping machines and wide jobs, in real pools."""

from itertools import groupby

from accounts import records, running
from harness import Pool, Pools, wait_for
from sleepers import machine, offer, three_machines

FAST = "NEGOTIATOR_INTERVAL = 1\nNEGOTIATOR_CYCLE_DELAY = 1\n"


def why(pool: Pool, *question: str) -> str:
    return pool.run(pool.program, "why", *question)


def matched_in_turn(pool: Pool) -> list[str]:
    return [slot for slot, _ in groupby(slot for cycle in pool.cycles() for slot in cycle.slots)]


def test_dead_machines_are_tried_in_turn_only_with_a_timeout(pools: Pools) -> None:
    pool = pools.start(FAST, daemons=["SCHEDD"], negotiator=False)
    offer(pool, three_machines(pool), jobs=1)
    pool.start_negotiator()
    wait_for("more cycles than three time-outs take", lambda: len(pool.cycles()) > 10)
    assert matched_in_turn(pool) == ["slot1@h1"]

    pool.configure("NEGOTIATOR_WAKE_TIMEOUT = 3")
    pool.run("condor_reconfig", "-negotiator")
    pool.wait_for_log("machine h3 did not wake")
    assert matched_in_turn(pool)[:3] == ["slot1@h1", "slot1@h2", "slot1@h3"]

    pool.advertise(machine(pool, "h2", 2000, Offline="false", Requirements="false"))
    pool.wait_for_log("Machine h2 is online")


def test_stock_opens_an_accountants_file_with_the_policies_state(pools: Pools) -> None:
    pool = pools.start(daemons=["SCHEDD"], negotiator=False)
    offer(pool, three_machines(pool), jobs=1)
    pool.one_cycle("NEGOTIATOR_WAKE_TIMEOUT = 600")
    pool.run("condor_userprio", "-setfactor", "kept@localdomain", "7")
    pool.stop_negotiator()
    assert "Wake.h1 WakingSince" in (pool.folder / "spool/Accountantnew.log").read_text()

    with running(pool, pool.release.stock):
        assert records(pool)["kept@localdomain"]["PriorityFactor"] == 7


def test_jobs_wake_no_more_machines_than_they_fill_or_the_cap_allows(pools: Pools) -> None:
    pool = pools.start(daemons=["SCHEDD"], negotiator=False)
    offer(pool, three_machines(pool, Cpus=8, PartitionableSlot="true"), jobs=9)
    assert pool.one_cycle("NEGOTIATOR_PREFER_ONLINE = true").slots == ["slot1@h1", "slot1@h2"]
    assert "which is being woken and has room for it" in why(pool, "1.5")

    capped = pool.one_cycle("NEGOTIATOR_MAX_WAKES = 2")
    assert (capped.slots, capped.reasons) == (["slot1@h1", "slot1@h2"], ["no match found: machines are waking already"])


def test_a_failed_machine_is_not_left_to_boot_beyond_the_cap(pools: Pools) -> None:
    config = FAST + "NEGOTIATOR_MAX_WAKES = 1\nNEGOTIATOR_WAKE_TIMEOUT = 2"
    pool = pools.start(config, daemons=["SCHEDD"], negotiator=False)
    offer(pool, three_machines(pool), jobs=3)
    pool.start_negotiator()
    pool.wait_for_log("Machine h3 is to be woken")
    pool.remove_jobs()
    pool.wait_for_slots(3, "MachineMatchCount > 0 && !Unhibernate && slot1_MachineLastMatchTime =?= undefined")
    assert all(len(cycle.matches) <= 1 for cycle in pool.cycles())


class Stream:
    """Keeps four cores busy with one-core jobs, which end one at a time.

    Time is counted in steps of one job's end, so that a loaded machine cannot make them end together.
    """

    SMALL = "request_memory = 1\nrequest_disk = 1\nexecutable = short\narguments = $(Process)\nlog = small.log"

    def __init__(self, pools: Pools, config: str, wide_user: str = "wide") -> None:
        self.pool = pool = pools.start(f"NUM_CPUS = 4\nMEMORY = 4096\n{FAST}{config}")
        pool.write("short", f"#!/bin/sh\nuntil [ -e {pool.folder}/end.$1 ]; do sleep 0.3; done\n", mode=0o755)
        pool.submit(self.SMALL, 60, "small")
        pool.wait_for_running(4)
        pool.wait_for_slots(4, "DynamicSlot")
        # A schedd offers only a submitter's first 20 jobs.
        self.wide = pool.submit("request_cpus = 4\nrequest_memory = 1\nrequest_disk = 1\npriority = 1", 1, wide_user)
        pool.wait_for_log(rf"Rejected {self.wide}\.0 ")

    def step(self) -> None:
        for job in self.pool.jobs("JobStatus == 2 && RequestCpus == 1")[:1]:
            self.pool.write(f"end.{job['ProcId']}", "")
            wait_for("the job to end", lambda job=job: not self.pool.jobs(f'GlobalJobId == "{job["GlobalJobId"]}"'))
        for _ in range(2):
            self.pool.next_cycle()

    def steps_until_the_wide_job_starts(self, most: int) -> int | None:
        for steps in range(most):
            if self.pool.jobs(f"ClusterId == {self.wide} && JobStatus == 2"):
                return steps
            self.step()
        return None

    def events(self, text: str) -> int:
        return (self.pool.folder / "small.log").read_text().count(text)


RESERVE = "NEGOTIATOR_RESERVE_AFTER = 2\n"
NO_REUSE = "CLAIM_WORKLIFE = 0\n"


def test_a_whole_machine_job_starts_only_with_a_reservation(pools: Pools) -> None:
    reserving = Stream(pools, RESERVE + NO_REUSE)
    steps = reserving.steps_until_the_wide_job_starts(most=30)
    assert steps
    assert reserving.events("Job terminated") >= 4
    assert reserving.events("evicted") == 0
    assert "ends: the job was matched with slot1@localhost" in reserving.pool.log()
    reserving.pool.kill()

    plain = Stream(pools, NO_REUSE)
    assert plain.steps_until_the_wide_job_starts(most=3 * steps + 1) is None
    assert plain.events("Job terminated") > 2 * steps


def test_a_reservation_holds_against_the_submitters_own_jobs_and_ends_with_its_job(pools: Pools) -> None:
    stream = Stream(pools, RESERVE + NO_REUSE, wide_user="small")
    pool = stream.pool
    pool.wait_for_log("Reserving slot1@localhost for job 2.0")
    stream.step()
    pool.wait_for_log(r"Rejected 1\.\d+ .*: slot1@localhost is reserved for job 2.0")
    assert "slot1@localhost is reserved for it" in why(pool, "2.0")
    assert stream.events("Job executing") == 4

    pool.run("condor_rm", "2")
    pool.wait_for_log("ends: the job is no longer offered")
    pool.wait_for_running(4)


def test_a_reused_claim_keeps_a_reserved_slot_busy(pools: Pools) -> None:
    stream = Stream(pools, RESERVE)
    pool = stream.pool
    pool.wait_for_log("Reserving slot1@localhost")
    since = len(pool.log())
    stream.step()
    wait_for("a fifth job to start", lambda: stream.events("Job executing") == 5)
    assert " Matched " not in pool.log()[since:]
    assert "reuses a claim for 1200 seconds" in pool.run(pool.program, "check")
