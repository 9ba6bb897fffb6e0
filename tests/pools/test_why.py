"""`negotiator why` names the true cause on real pools."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from harness import Pool, Pools, Release, wait_for, wait_until_equal
from layouts import SECOND_SCHEDD, TWO_HOSTS, TWO_STARTDS, partitionable_slot, static_slots
from test_offline import offer, three_machines
from test_preemption import RETIREMENT_FOR_LONG_JOBS, SHORT, URGENT, retiring_children
from test_ranking import LARGE_AND_SMALL_HOST, PREFERS_LARGE_HOST
from test_start_policy import FOUR_COMPARISONS

JOB = "request_memory = 1\nrequest_disk = 1\n"


def why(pool: Pool, *arguments: str) -> dict[str, Any]:
    """The JSON answer. The text is printed, for a failed test to show."""
    print(pool.run(pool.program, "why", *arguments))
    answer: dict[str, Any] = json.loads(pool.run(pool.program, "why", "--json", *arguments))
    return answer


def refusal(pool: Pool, *arguments: str) -> str:
    done = pool.try_run(pool.program, "why", *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done
    return done.stderr


def negotiate(pool: Pool, config: str = "") -> list[str]:
    """One cycle, by a negotiator that the collector then lists. Returns the slots that were matched."""
    pool.stop_negotiator()
    wait_until_equal(lambda: pool.ads("-negotiator"), [])
    slots = pool.one_cycle(config).slots
    wait_for("the negotiator's ad", lambda: pool.ads("-negotiator"))
    return slots


def queue(pool: Pool, description: str, count: int = 1, user: str | None = None) -> int:
    """Submits the only idle jobs."""
    cluster = pool.submit(JOB + description, count, user)
    pool.wait_for_idle(count)
    return cluster


def changes(answer: dict[str, Any]) -> list[tuple[str, str]]:
    """The knobs and job attributes that were tried and gave a match."""
    tried = (remedy for remedy in answer["remedies"] if remedy["effect"]["kind"] == "matches")
    return [(each.get("knob") or each["attribute"], each["value"]) for remedy in tried for each in remedy["changes"]]


def test_a_folder_is_asked_about_without_a_daemon(program: Path) -> None:
    def ask(*arguments: str) -> str:
        folder = Path(__file__).parents[2] / "config/pools/four-slots"
        return subprocess.check_output([program, "why", "--snapshot", folder, *arguments], text=True)

    assert ask("1.12").startswith("Job 1.12 was matched with slot4@node.example.org, the only slot")
    assert json.loads(ask("--slot", "slot2", "--json"))["matches"] == 4
    assert ask().startswith("The pool had 13 idle jobs in the last cycle, and each got a match.")


def test_a_job_is_told_that_its_rank_was_overruled(pools: Pools) -> None:
    pool = pools.start(LARGE_AND_SMALL_HOST, daemons=TWO_STARTDS, negotiator=False)
    pool.wait_for_slots(6)
    huge = pool.submit("request_memory = 9000", 2)
    cluster = pool.submit(f"{JOB}rank = {PREFERS_LARGE_HOST}", 2)
    pool.wait_for_idle(4)
    negotiate(pool, "NEGOTIATOR_INTERVAL = 1\nNEGOTIATOR_CYCLE_DELAY = 1\nNEGOTIATOR_MIN_INTERVAL = 1")
    pool.wait_for_running(2)
    pool.next_cycle()
    pool.next_cycle()

    answer = why(pool, f"{cluster}.1")
    assert answer["slot"] == pool.jobs(f"ClusterId == {cluster}")[1]["RemoteHost"]
    assert "@h2@" in answer["slot"] and "@h1@" in answer["overruled"]["favourite"]
    assert "because NEGOTIATOR_PRE_JOB_RANK counts first" in answer["sentence"]
    assert why(pool, "--slot", answer["slot"])["occupant"] is not None

    answer = why(pool, f"{huge}.1")
    assert answer["sentence"].endswith("ever run it: it asks for 9000 MB of memory, and the most on offer is 2012.")
    assert changes(answer) == [("RequestMemory", "2012")]
    wait_until_equal(lambda: [(each["cause"], each["jobs"]) for each in why(pool)["idle"]], [("never_fits", 2)])


class TestOnFourStaticSlots:
    @pytest.fixture(scope="class")
    @classmethod
    def shared(cls, class_pools: Pools) -> Pool:
        return class_pools.start(static_slots(4) + FOUR_COMPARISONS, negotiator=False)

    @pytest.fixture
    def pool(self, shared: Pool) -> Iterator[Pool]:
        shared.wait_for_slots(4)
        yield shared
        shared.remove_jobs()

    def test_undefined_and_error_are_told_from_false(self, pool: Pool) -> None:
        unset = pool.submit(JOB, 2)
        number = pool.submit(JOB + "+Dept = 7")
        pool.wait_for_idle(3)
        assert negotiate(pool) == ["slot4"]
        pool.wait_for_running(1)

        def start(answer: dict[str, Any]) -> tuple[object, ...]:
            clause = answer["requirements"]["clauses"][answer["requirements"]["culprit"]]
            return (
                clause["attribute"].lower(),
                clause["failed"],
                clause["undefined"],
                clause["errors"],
                clause["missing"],
            )

        answer = why(pool, f"{unset}.1")
        assert start(answer) == ("start", 1, 2, 0, [{"side": "job", "attribute": "Dept"}])
        assert changes(answer) == [("Dept", '"x"')]
        assert start(why(pool, f"{number}.0")) == ("start", 1, 0, 2, [])
        assert "refuses every job" in why(pool, "--slot", "slot1")["sentence"]

    def test_a_group_quota(self, pool: Pool) -> None:
        cluster = queue(pool, '+Dept = "x"\naccounting_group = physics', 3, "ann")
        assert len(negotiate(pool, "GROUP_NAMES = physics\nGROUP_QUOTA_physics = 1")) == 1
        pool.wait_for_running(1)
        sentence = why(pool, f"{cluster}.2")["sentence"]
        assert sentence.endswith("its group physics has reached its quota: it holds 1, and may hold 1.")
        assert [(each["cause"], each["jobs"]) for each in why(pool, "--group", "physics")["idle"]] == [
            ("group_quota", 2)
        ]

    def test_a_ceiling(self, pool: Pool) -> None:
        negotiate(pool)
        pool.run("condor_userprio", "-setceiling", "bob@localdomain", "1")
        pool.stop_negotiator()
        cluster = queue(pool, '+Dept = "x"', 3, "bob")
        assert len(negotiate(pool)) == 1
        pool.wait_for_running(1)
        assert why(pool, f"{cluster}.2")["cause"] == {"kind": "ceiling", "ceiling": 1, "usage": 1}
        assert [(each["cause"], each["jobs"]) for each in why(pool, "--user", "bob")["idle"]] == [("ceiling", 2)]


def test_consumption_policies(pools: Pools) -> None:
    """Each startd takes only the jobs that name it."""
    config = """
    NUM_CPUS = 4
    CONSUMPTION_POLICY = true
    CLAIM_PARTITIONABLE_LEFTOVERS = false
    NEGOTIATOR_CONSIDER_PREEMPTION = false
    H1.CONSUMPTION_MEMORY = -47
    """
    config += TWO_HOSTS + partitionable_slot(1, "100%", NUM_CLAIMS=2)
    pool = pools.start(config, daemons=TWO_STARTDS, negotiator=False)
    broken = pool.submit(JOB + 'requirements = regexp("@h1@", TARGET.Name)')
    many = pool.submit(JOB + 'requirements = regexp("@h2@", TARGET.Name)', 4)
    pool.wait_for_slots(2)
    pool.wait_for_idle(5)
    assert len(negotiate(pool)) == 2
    assert why(pool, f"{broken}.0")["sentence"].endswith("slot1@h1@localhost is broken: ConsumptionMemory is -47.")
    assert why(pool, f"{many}.3")["cause"] == {"kind": "no_claim_id", "slot": "slot1@h2@localhost"}


def test_a_concurrency_limit_and_what_the_schedd_is_told(pools: Pools, release: Release) -> None:
    pool = pools.start("NUM_CPUS = 8\nLIC_LIMIT = 2", release=release, negotiator=False)
    pool.wait_for_slots(1)
    cluster = queue(pool, "concurrency_limits = lic", 8)
    negotiate(pool)
    answer = why(pool, f"{cluster}.7")
    assert (answer["cause"]["kind"], answer["slots"][0]["standing"]) == ("one_at_a_time", "taken")
    pool.wait_for_slots(1, 'Activity == "Busy"')
    pool.wait_for_slots(1, "NumDynamicSlots == 1")
    pool.wait_for_idle(7)
    negotiate(pool, "NEGOTIATOR_EXPLAIN_REJECTIONS = true")
    answer = why(pool, f"{cluster}.7")
    assert answer["cause"] == {"kind": "concurrency_limit", "name": "lic", "in_use": 2, "asked": 1, "maximum": 2}
    wait_until_equal(
        lambda: pool.jobs(f"ClusterId == {cluster} && ProcId == 1")[0].get("LastRejMatchReason", "").strip(),
        "concurrency limit lic reached: 2 of 2 in use",
    )


def test_retirement_preemption_and_draining(pools: Pools) -> None:
    pool = pools.start(RETIREMENT_FOR_LONG_JOBS, negotiator=False)
    pool.wait_for_slots(1)
    queue(pool, "+LongJob = $(Process) < 2", 4, "a")
    negotiate(pool)
    pool.wait_for_slots(4, 'Activity == "Busy"')
    wait_until_equal(lambda: retiring_children(pool), [False, False, True, True])
    pool.wait_for_idle(0)

    wide = queue(pool, URGENT + "request_cpus = 2", user="b")
    negotiate(pool)
    answer = why(pool, f"{wide}.0")
    assert (answer["cause"]["kind"], changes(answer)) == ("busy", [])
    assert negotiate(pool, "ALLOW_PSLOT_PREEMPTION = true") == ["slot1"]
    pool.wait_for_running(1, f"ClusterId == {wide}")
    assert why(pool, f"{wide}.0")["preempted"] is not None
    pool.run("condor_rm", "-constraint", SHORT)
    pool.wait_for_slots(1, 'Activity == "Busy" && Cpus == 2')
    pool.wait_for_slots(4)
    pool.wait_for_slots(1, "NumDynamicSlots == 3 && Cpus == 0")
    pool.wait_for_idle(0)

    urgent = queue(pool, URGENT, user="c")
    negotiate(pool)
    answer = why(pool, f"{urgent}.0")
    assert "PREEMPTION_REQUIREMENTS does not let it preempt" in answer["sentence"]
    assert {each["standing"]: each["count"] for each in answer["slots"]} == {"full": 1, "protected": 1, "retiring": 2}
    assert changes(answer) == []

    pool.run("condor_rm", str(wide))
    pool.run("condor_drain", "-graceful", "slot1@localhost")
    pool.wait_for_slots(3, "Draining")
    pool.wait_for_slots(3)
    negotiate(pool)
    assert why(pool, f"{urgent}.0")["cause"]["kind"] == "draining"


class TestWithoutAStartd:
    @pytest.fixture(scope="class")
    @classmethod
    def pool(cls, class_pools: Pools) -> Pool:
        pool = class_pools.create(SECOND_SCHEDD, daemons=["SCHEDD", "SCHEDD_TWO"])
        pool.run("mkdir", "spool-two")
        pool.start(negotiator=False)
        wait_until_equal(lambda: len(pool.ads("-schedd")), 2)
        offer(pool, three_machines(pool), jobs=1)
        pool.submit("hold = true", 2, None, "-name", "two@")
        return pool

    def test_an_offline_machine_and_the_choice_of_schedd(self, pool: Pool) -> None:
        negotiate(pool)
        sentence = why(pool, "1.0", "--name", "localhost")["sentence"]
        assert (
            sentence == "Job 1.0 is idle because it was matched with slot1@h1, which is offline and has not woken up."
        )
        assert why(pool, "1.0", "--name", "two@")["state"]["kind"] == "held"
        assert why(pool, "1.1")["state"]["kind"] == "held"
        assert "several schedds have a job 1.0" in refusal(pool, "1.0")

    def test_what_is_unknown_gets_one_sentence(self, pool: Pool) -> None:
        negotiate(pool)
        assert "job 9.0 is not in the queue" in refusal(pool, "9.0")
        assert 'no schedd called "three"' in refusal(pool, "1.0", "--name", "three")
        assert 'no slot called "h9"' in refusal(pool, "--slot", "h9")
        assert 'no submitter called "eve"' in refusal(pool, "--user", "eve")
        assert 'no group called "art"' in refusal(pool, "--group", "art")
        assert "cannot read" in refusal(pool, "--snapshot", "nowhere")

    def test_a_caller_below_read_is_refused(self, pool: Pool) -> None:
        negotiate(pool, "NEGOTIATOR.DENY_READ = *")
        assert "needs READ authorization" in refusal(pool)
        pool.wait_for_log("PERMISSION DENIED.*NEGOTIATOR_WHY")

    def test_stock_or_no_negotiator_at_the_other_end(self, pool: Pool) -> None:
        pool.stop_negotiator()
        wait_until_equal(lambda: pool.ads("-negotiator"), [])
        assert "lists no negotiator" in refusal(pool)
        pool.configure("", "90-one-cycle")
        stock = pool.spawn("condor_negotiator", "-f", env={"_CONDOR_SEC_USE_FAMILY_SESSION": "false"})
        wait_for("its ad", lambda: pool.ads("-negotiator"))
        assert "is HTCondor's own condor_negotiator" in refusal(pool)
        stock.kill()
